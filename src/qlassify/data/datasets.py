"""Turn a file, or the name of a known data set, into rows and their targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import datasets as bundled
from sklearn.utils import _safe_indexing

from qlassify.core.cells import as_numbers, as_text, find_columns, spelling, typed, where
from qlassify.core.errors import InputError, listing
from qlassify.core.molecules import problems, scaffolds
from qlassify.core.rows import smiles_column
from qlassify.data.columns import as_labels, describe, without_identifiers
from qlassify.data.decimals import Decimals
from qlassify.data.images import (
    SUFFIXES,
    folder_labels,
    image_files,
    name_groups,
    read_archive,
    read_image,
)
from qlassify.data.mnist import SPLITS, load_part
from qlassify.data.tables import Table

_IMAGES_AT_ONCE = 256

# These come with scikit-learn, so they need no download.
BUNDLED = {
    "iris": (bundled.load_iris, "species"),
    "wine": (bundled.load_wine, "cultivar"),
    "breast-cancer": (bundled.load_breast_cancer, "diagnosis"),
}


@dataclass(frozen=True)
class Dataset:
    """Rows, their targets, and notes for the user on how they were read."""

    X: Any
    y: pd.Series
    groups: np.ndarray | None = None  # rows of one group are never split up
    notes: list[str] = field(default_factory=list)
    is_test: np.ndarray | None = None  # where the data come with a split of their own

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


@dataclass(frozen=True)
class Batch:
    """Rows to predict: what a model takes, and the columns to show beside its answers."""

    X: Any
    shown: pd.DataFrame


def load_dataset(
    source: str,
    *,
    target: str | None = None,
    features: Sequence[str] | None = None,
    groups: str | None = None,
    numeric_target: bool = False,
    as_typed: bool = False,
    smiles_name: str | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read labelled data. With `as_typed`, a fitted model will say what its columns hold."""
    if _is_folder(source):
        return _load_folder(Path(source), groups)
    if source in SPLITS and not Path(source).is_file():
        (x, y), (test_x, test_y) = map(load_part, SPLITS[source])
        digits, is_test = (
            pd.Series(np.concatenate([y, test_y]), name="digit"),
            np.arange(len(y) + len(test_y)) >= len(y),
        )
        return Dataset(np.concatenate([x, test_x]), digits, is_test=is_test)
    if Path(source).suffix.lower() == ".npz":
        return _load_archive(Path(source), groups, numeric_target)
    pieces, table = _pieces(source, encoding)
    frame = pd.concat(list(pieces))
    if not len(frame):
        raise InputError(f"{source} has a header but no rows.")
    if target is None and table is not None:
        raise InputError(
            f"Say with --target which column holds the classes: {listing(frame.columns)}."
        )
    (at,) = find_columns([target or BUNDLED[source][1]], frame.columns)
    notes: list[str] = []
    labelled = (as_text(frame.iloc[:, at]) != "").to_numpy()
    if not labelled.all():
        notes.append(f"{(~labelled).sum():,} rows have an empty target and are left out.")
        frame = frame[labelled]
    by_scaffold = groups == "scaffold" and groups not in frame.columns
    groups = None if by_scaffold else groups
    reserved = [at, *find_columns([groups] if groups else [], frame.columns)]
    if features:
        chosen = find_columns(features, frame.columns)
        if at in chosen:
            raise InputError(f"{frame.columns[at]!r} is the target, so it cannot be a feature too.")
    else:
        chosen = [j for j in range(frame.shape[1]) if j not in reserved]
    smiles = None if as_typed else smiles_column(frame.iloc[:, chosen], smiles_name)
    if smiles is not None:
        smiles = chosen[smiles]
        if features and len(chosen) > 1:
            raise InputError(
                f"{frame.columns[smiles]!r} holds SMILES, so it must be the only feature."
            )
        notes.append(f"Feature: the SMILES in {frame.columns[smiles]!r}, and no other column.")
        valid = problems(as_text(frame.iloc[:, smiles])) == ""
        if not valid.all():
            notes.append(
                f"{(~valid).sum():,} rows have no valid SMILES and are left out, the first in "
                f"{where(frame.iloc[:, smiles], int(valid.argmin()))}."
            )
        frame, chosen = frame[valid], []
    elif by_scaffold:
        raise InputError(f"--groups scaffold needs a column of SMILES, and {source} has none.")
    plain = frame.iloc[:, chosen + [at] * numeric_target]
    plain = Decimals().plain(plain, table.delimiter) if table else plain
    if smiles is not None:
        X = as_text(frame.iloc[:, smiles]).astype(object)
    else:
        X = plain.iloc[:, : len(chosen)]
        X = X if features or as_typed else without_identifiers(X, notes)
        if not X.shape[1]:
            raise InputError(f"{source} has no column to learn from; name some with --features.")
        if not as_typed:
            notes += describe(X := typed(X))
    if numeric_target:
        y = pd.Series(as_numbers(plain.iloc[:, -1]), frame.index, name=frame.columns[at])
    else:
        y, merged = as_labels(frame.iloc[:, at])
        notes += merged
        _check_not_measured(y)
    together = as_labels(frame.iloc[:, reserved[1]])[0].to_numpy() if groups else None
    return Dataset(X, y, scaffolds(X) if by_scaffold else together, notes)


def load_test_set(source: str, like: Dataset, encoding: str | None) -> Dataset:
    """Read more rows with the columns, and the spelling of the labels, of `like`."""
    table = isinstance(like.X, pd.DataFrame)
    features, numeric = list(like.X.columns) if table else None, like.y.dtype == float
    found = load_dataset(
        source,
        target=str(like.y.name),
        features=features,
        numeric_target=numeric,
        as_typed=table,
        smiles_name=getattr(like.X, "name", None) if not table else None,
        encoding=encoding,
    )
    X = typed(found.X, (like.X.dtypes == "float64").tolist()) if table else found.X
    known = {} if numeric else {spelling(str(label)): label for label in like.y.unique()}
    return replace(found, X=X, y=found.y.map(lambda label: known.get(spelling(str(label)), label)))


def read_batches(
    source: str, features: Sequence[str] | None, encoding: str | None, smiles: bool = False
) -> Iterator[Batch]:
    """Read rows to predict, a bounded number at a time."""
    path = Path(source)
    if _is_folder(source) or path.suffix.lower() in SUFFIXES:
        files, base = (image_files(path), path) if path.is_dir() else ([path], path.parent)
        for some in (files[i : i + _IMAGES_AT_ONCE] for i in range(0, len(files), _IMAGES_AT_ONCE)):
            names = [file.relative_to(base).as_posix() for file in some]
            yield Batch(
                [read_image(file) for file in some], pd.DataFrame({"file": names}, dtype=object)
            )
        return
    if path.suffix.lower() == ".npz":
        (x,) = read_archive(path, "x")
        for start in range(0, len(x) or 1, 16 * _IMAGES_AT_ONCE):
            rows = x[start : start + 16 * _IMAGES_AT_ONCE]
            yield Batch(rows, pd.DataFrame({"row": np.arange(len(rows)) + start}))
        return
    (pieces, table), decimals = _pieces(source, encoding), Decimals()
    column = None
    for frame in pieces:
        if smiles:
            column = (
                smiles_column(frame, features[0] if features else None)
                if column is None
                else column
            )
            if column is None and frame.shape[1] > 1:
                raise InputError(f"{source} has no column of SMILES; call it 'smiles'.")
            yield Batch(as_text(frame.iloc[:, column or 0]).to_numpy(object), frame)
            continue
        X = frame if features is None else frame.iloc[:, find_columns(features, frame.columns)]
        yield Batch(decimals.plain(X, table.delimiter) if table else X, frame)


def _is_folder(source: str) -> bool:
    """A folder with a known data set's name but no images, such as a study's output, is not meant."""
    path, known = Path(source), source in BUNDLED or source in SPLITS
    return path.is_dir() and not (
        known and all(p.suffix.lower() not in SUFFIXES for p in path.rglob("*"))
    )


def _load_folder(folder: Path, pattern: str | None) -> Dataset:
    files = image_files(folder)
    names, is_test = folder_labels(folder, files)
    groups = name_groups(files, pattern) if pattern else None
    y, notes = as_labels(pd.Series(names, name="class"))
    if is_test is not None:
        notes.append(f"The folder is split: {is_test.sum():,} of its images are for testing.")
    return Dataset([read_image(file) for file in files], y, groups, notes, is_test)


def _load_archive(path: Path, groups: str | None, numeric_target: bool) -> Dataset:
    x, y = read_archive(path, "xy")
    if groups:
        raise InputError(f"{path} has no columns or file names for --groups to use.")
    if x.ndim < 2 or y.shape not in ((len(x),), (len(x), 1)):
        raise InputError(
            f"{path} must hold one y for each row of x, but their shapes are {y.shape} and "
            f"{x.shape}."
        )
    target = pd.Series(
        y.ravel().astype(float if numeric_target else str if y.dtype.kind == "S" else y.dtype),
        name="y",
    )
    return Dataset(typed(pd.DataFrame(x)) if x.ndim == 2 else x, target)


def _pieces(source: str, encoding: str | None) -> tuple[Iterator[pd.DataFrame], Table | None]:
    if Path(source).is_file():
        return iter(table := Table(Path(source), encoding)), table
    if source not in BUNDLED:
        raise InputError(
            f"There is no file {source}, nor a data set of that name: "
            f"{listing([*BUNDLED, *SPLITS])}."
        )
    load, target = BUNDLED[source]
    known = load(as_frame=True)
    return iter([known.data.assign(**{target: known.target_names[known.target]})]), None


def _check_not_measured(y: pd.Series) -> None:
    values = pd.Series(y.unique())
    if len(values) > 20 and values.str.fullmatch(r"[-+]?\d*[.,]\d+([eE].*)?").mean() > 0.5:
        raise InputError(
            f"The target {y.name!r} holds measurements, such as {listing(values[:3])}; "
            "give --bins to cut it into classes."
        )
