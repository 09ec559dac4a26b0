"""Turn a file, or the name of a known data set, into rows and their targets."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from qlassify._utils.errors import InputError, check_names, listing
from qlassify._utils.files import PathLike
from qlassify.data.cells import as_text, typed, where
from qlassify.data.identifiers import NO_GROUP, as_groups, link_ids, together_note
from qlassify.data.labels import as_labels
from qlassify.data.modalities import ANY, Modality
from qlassify.data.readers.images import SUFFIXES
from qlassify.data.readers.labelled import Expected, Found, Request, read_labelled
from qlassify.data.targets import check_not_measured


@dataclass(frozen=True)
class Dataset:
    """Rows, their targets, and notes for the user on how they were read."""

    X: Any
    y: pd.Series
    groups: np.ndarray | None = None  # rows of one group are never split up
    notes: list[str] = field(default_factory=list)
    is_test: np.ndarray | None = None  # where the data come with a split of their own
    grouped_by: str | None = None  # as `groups` would name it

    @property
    def modality(self) -> Modality:
        """The kind of data."""
        return next(kind for kind in ANY if kind.holds(self.X))

    @property
    def rows(self) -> Any:
        """`X` as its modality takes it."""
        return self.modality.rows(self.X)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> Self:
        """The rows at these positions."""
        groups, is_test = (None if v is None else v[rows] for v in (self.groups, self.is_test))
        X, y = _safe_indexing(self.X, rows), self.y.iloc[rows]
        return replace(self, X=X, y=y, groups=groups, is_test=is_test)

    def sides(self, is_test: np.ndarray) -> tuple[Self, Self]:
        """The training rows and the test rows."""
        return self.take(np.flatnonzero(~is_test)), self.take(np.flatnonzero(is_test))

    def overlap(self, test: "Dataset") -> list[str]:
        """Notes on the test rows that are no fair test of a model trained on these."""
        kind, shared = self.modality, {}
        if not kind.repeats_by_chance(self.rows):
            copies = np.isin(kind.keys(test.rows), kind.keys(self.rows))
            shared["are copies of training rows"] = copies.sum()
        if self.groups is not None and test.groups is not None:
            known = {group for group in self.groups if not group.startswith(NO_GROUP)}
            shared["share a group with training rows"] = sum(g in known for g in test.groups)
        return [
            f"{count:,} of the {len(test):,} test rows {what}, which flatters every model."
            for what, count in shared.items()
            if count
        ]


def load_dataset(
    source: PathLike,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    drop: Sequence[str] | None = None,
    groups: str | None = None,
    split: str | None = None,
    sheet: str | None = None,
    labels_from: PathLike | None = None,
    encoding: str | None = None,
    numeric_target: bool = False,
) -> Dataset:
    """Read labelled data as the command line does.

    Args:
        source: A table, a folder of images, an `.npz`, or a name such as "iris".
        target: The column that holds the classes. Without a header, columns are "1", "2", ...
        features: The columns to learn from; by default all but identifiers.
        drop: Columns to leave out.
        groups: What keeps rows together: a column, "COLUMN:PATTERN", a pattern on file names,
            "scaffold" or "none". By default, an ID that repeats.
        split: A column that says train, val or test.
        sheet: The sheet of a workbook that has several tables.
        labels_from: A table that names the images of a folder, and gives their labels.
        encoding: That of a text table, if not UTF-8, UTF-16 or Windows-1252.
        numeric_target: Whether the target is a measurement, for `bins` to cut into classes.

    Returns:
        A `Dataset`, with `X`, `y`, `groups`, `is_test`, and `notes` on how they were read.

    >>> flowers = load_dataset("iris")
    >>> flowers.X.shape, flowers.y.name
    ((150, 4), 'species')
    """
    for name, value in ("features", features), ("drop", drop):
        check_names(name, () if value is None else value)
    request = Request(
        target=None if target is None else str(target),
        features=None if features is None else list(map(str, features)),
        drop=None if drop is None else list(map(str, drop)),
        groups=None if groups is None else str(groups),
        split=None if split is None else str(split),
        sheet=None if sheet is None else str(sheet),
        labels_from=None if labels_from is None else os.fspath(labels_from),
        encoding=encoding,
        numeric_target=numeric_target,
    )
    return read_dataset(os.fspath(source), request)


def read_dataset(source: str, request: Request, like: Expected | None = None) -> Dataset:
    """Labelled rows: to train on, or to be read `like` those that were."""
    notes: list[str] = []
    found = read_labelled(source, request, like, notes)
    y = _targets(found, request, like, notes)
    dataset = Dataset(found.X, y, notes=notes, is_test=found.is_test)
    if like and dataset.modality != like.modality:
        raise InputError(
            f"{source} holds {dataset.modality.noun}, but {like.modality.noun} must be given."
        )
    dataset = _grouped(dataset, found, request, like)
    usable, complaint = dataset.modality.usable(dataset.rows)
    if complaint:
        notes.append(f"{complaint}, the first in {where(dataset.X, int(usable.argmin()))}.")
        dataset = dataset.take(np.flatnonzero(usable))
    if dataset.is_test is not None and not like:
        training, test = dataset.sides(dataset.is_test)
        notes += [
            f"The data are split: {len(test):,} rows are for testing.",
            *training.overlap(test),
        ]
    return dataset


def read_test_set(source: str, request: Request, training: Dataset) -> Dataset:
    """Rows to test on, read as the `training` rows were by `request`."""
    kind, numeric = training.modality, request.numeric_target
    classes = () if numeric else training.y.unique().tolist()
    like = Expected(
        kind, kind.columns_in(training.X), str(training.y.name), classes, training.grouped_by
    )
    # A test folder may have its classes in sub-folders, where the training folder has none.
    flat = any(path.suffix.lower() in SUFFIXES for path in Path(source).glob("*"))
    labels_from = request.labels_from if flat else None
    test = read_dataset(
        source,
        replace(
            request, features=None, drop=None, groups=None, split=None, labels_from=labels_from
        ),
        like,
    )
    if labels_from and test.y.index.isin(training.y.index).any():
        raise InputError(
            f"Rows of {labels_from} name both a training image and one in {source}; give them "
            "different names, or put the test images in a sub-folder for each class."
        )
    return replace(test, notes=[*test.notes, *training.overlap(test)])


def _grouped(dataset: Dataset, found: Found, request: Request, like: Expected | None) -> Dataset:
    """The data set with the groups that were asked for, or else with those of repeated IDs."""
    name = like.groups if like else request.groups
    if has_ids := found.ids.shape[1] and not like:
        dataset.notes.append(f"Left out as IDs that repeat: {listing(found.ids.columns)}.")
    groups = None if found.groups is None else as_groups(found.groups)
    if name is None and has_ids:
        classes = None if request.numeric_target else dataset.y
        groups, used = link_ids(found.ids, classes)
        if groups is not None:
            name = used[0]
            dataset.notes.append(f"{together_note(used, groups)} --groups none turns this off.")
    elif name not in (None, "none") and groups is None:
        groups = dataset.modality.named_groups(dataset.rows, str(name))
        if groups is None and not like:
            raise InputError(f"--groups {name} needs a column of SMILES, or a column of that name.")
    if request.groups and groups is not None and not like:
        dataset.notes.append(together_note([request.groups], groups))
    return replace(dataset, groups=groups, grouped_by=name)


def _targets(found: Found, request: Request, like: Expected | None, notes: list[str]) -> pd.Series:
    column = found.target
    if request.numeric_target:
        commas = like and "number ," in (like.columns.forms or ())
        y = typed(column.to_frame(), ["number ," if commas else "number"], found.notation).iloc[
            :, 0
        ]
        if column.dtype.kind == "O":  # >1000 lies past an edge at 1000
            y = y.mask(as_text(column).str.match(r">(?!=)"), np.nextafter(y, np.inf))
        return y
    if found.notation is None and column.dtype != object:  # an array's labels keep their type
        return column
    y = as_labels(column, notes, like.classes if like else ())
    if found.notation and not like:
        check_not_measured(y.unique(), len(y), f"The target {y.name!r}")
    return y
