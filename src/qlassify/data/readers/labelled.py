"""Read rows together with the columns that label, group and split them."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qlassify._utils.errors import InputError, listing
from qlassify.data import numbers
from qlassify.data.cells import find_columns, header_key, typed, where
from qlassify.data.columns import Columns
from qlassify.data.identifiers import named_as_id, repeated_ids
from qlassify.data.labels import has_label, held_out, matching_parts
from qlassify.data.mnist import SPLITS, load_part
from qlassify.data.modalities import ANY, Modality
from qlassify.data.notation import Notation
from qlassify.data.readers.archives import read_parts
from qlassify.data.readers.folders import (
    class_folders,
    find_masks,
    image_files,
    match_files,
    related_files,
)
from qlassify.data.readers.gather import gather
from qlassify.data.readers.images import ImageFiles
from qlassify.data.readers.sources import container_of, open_table
from qlassify.data.readers.tables import WORKBOOKS, Table

_FILE = " file "  # no table has it, since names are trimmed


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user says about labelled data; `load_dataset` explains each field."""

    target: str | None = None
    features: Sequence[str] | None = None
    drop: Sequence[str] | None = None
    groups: str | None = None
    split: str | None = None
    sheet: str | None = None
    labels_from: str | None = None
    encoding: str | None = None
    numeric_target: bool = False


@dataclass(frozen=True)
class Expected:
    """How a model, or a training set, reads rows. Further rows must be read alike."""

    modality: Modality
    columns: Columns
    target: str | None = None
    classes: Sequence[Any] = ()
    groups: str | None = None  # used where the further rows have the column


@dataclass
class Found:
    """Rows, and beside them the cells that say what each is."""

    X: Any
    target: pd.Series
    groups: pd.Series | None = None
    is_test: np.ndarray | None = None
    ids: pd.DataFrame = field(default_factory=pd.DataFrame)  # repeated ones
    notation: Notation | None = None  # of a file, whose labels are text as typed


def read_labelled(source: str, request: Request, like: Expected | None, notes: list[str]) -> Found:
    """The rows of `source` that have a target."""
    container = container_of(source)
    read, unused = _READERS[
        "labels" if container == "folder" and request.labels_from else container
    ]
    for option in unused if like is None else ():
        if getattr(request, option) not in (None, "none"):
            raise InputError(f"--{option.replace('_', '-')} does not apply to {source}.")
    return read(source, request, like, notes)


@dataclass(frozen=True)
class _Roles:
    """The positions of the columns that are not features."""

    target: int
    group: int | None
    pattern: str | None
    split: int | None

    @classmethod
    def of(cls, names: pd.Index, target: str, request: Request) -> "_Roles":
        group, pattern = _grouping(names, request.groups)
        split = find_columns([request.split], names)[0] if request.split else None
        return cls(find_columns([target], names)[0], group, pattern, split)

    def positions(self) -> set[int]:
        return {j for j in (self.target, self.group, self.split) if j is not None}

    def found(self, X: Any, column: Callable[[int], pd.Series], **more: Any) -> Found:
        groups = None if self.group is None else column(self.group)
        groups = matching_parts(groups, self.pattern) if self.pattern else groups
        is_test = None if self.split is None else held_out(column(self.split))
        if self.split is not None and is_test is None:
            name = column(self.split).name
            raise InputError(f"--split needs rows on two sides, but {name!r} puts all on one.")
        return Found(X, column(self.target), groups, is_test, **more)


def _grouping(names: pd.Index, groups: str | None) -> tuple[int | None, str | None]:
    """The column and the pattern in COLUMN or COLUMN:PATTERN, either of which may hold a colon."""
    if groups is None or groups == "none" or (groups == "scaffold" and groups not in names):
        return None, None
    ends = [len(groups), *(i for i, letter in enumerate(groups) if letter == ":")]
    for end in ends:
        if _has_column(names, groups[:end]):
            return find_columns([groups[:end]], names)[0], groups[end + 1 :] or None
    return find_columns([groups.partition(":")[0]], names)[0], None


def _has_column(names: Iterable[str], name: str) -> bool:
    return header_key(name) in map(header_key, names)


def _with_groups(request: Request, like: Expected | None, names: pd.Index) -> Request:
    """Further rows are grouped as the training rows were, if they have the column for it."""
    if like and like.groups and _has_column(names, like.groups.partition(":")[0]):
        return replace(request, groups=like.groups)
    return request


def _table(source: str, request: Request, like: Expected | None, notes: list[str]) -> Found:
    features = like.columns.names if like else request.features
    target = request.target or (like.target if like else None)
    if request.sheet and not like and Path(source).suffix.lower() not in WORKBOOKS:
        raise InputError(f"--sheet does not apply to {source}, which is no workbook.")
    wanted = [name for name in (target, request.split, *(features or ())) if name]
    table = open_table(source, request.encoding, request.sheet, wanted)
    table.notation.for_model, pieces = like is not None, iter(table)
    names = (first := next(pieces)).columns
    if not len(first):
        raise InputError(f"{source} has a header but no rows.")
    if not table.has_header:
        notes.append(f"{source} has no header, so its columns are called 1 to {len(names):,}.")
    if not (target := target or table.target):
        raise InputError(f"Say with --target which column holds the classes: {listing(names)}.")
    roles = _Roles.of(names, target, _with_groups(request, like, names))
    dropped = set(find_columns(request.drop or (), names))
    others = sorted(set(range(len(names))) - roles.positions())
    chosen = [j for j in others if j not in dropped]
    if request.features:
        chosen = [j for j in find_columns(request.features, names) if j not in dropped]
        if roles.target in chosen:
            raise InputError(f"{target!r} is the target, so it cannot be a feature too.")
    elif like and like.columns.names:
        chosen = [j for j in range(len(names)) if j != roles.target]
    # An ID keeps its rows together even if the user has left it out of the features.
    ids = [] if like else _may_be_ids(first, others, set(chosen))
    forms = dict(zip(chosen, _forms(names[chosen], like), strict=True))
    forms |= dict.fromkeys([*roles.positions(), *ids], "text")

    frame = gather(first, pieces, table, forms, table.notation)
    frame = _with_target(frame, sorted(forms).index(roles.target), source, like, notes)
    places = {j: place for place, j in enumerate(sorted(forms))}

    def columns(positions: Iterable[int]) -> pd.DataFrame:
        return frame.iloc[:, [places[j] for j in positions]]

    if like:
        X, repeated = like.modality.read(columns(chosen), like.columns, table.notation), []
    else:
        known, asked = sorted({*chosen, *ids}), set(chosen if request.features else ())
        labels = None if request.numeric_target else columns([roles.target])
        repeated = [known[j] for j in repeated_ids(columns(known), labels) if known[j] not in asked]
        cells = columns(j for j in chosen if j not in repeated)
        X = _choose(cells, bool(request.features), table.notation, notes)
    return roles.found(
        X, lambda j: frame.iloc[:, places[j]], ids=columns(repeated), notation=table.notation
    )


def _may_be_ids(piece: pd.DataFrame, positions: list[int], chosen: set[int]) -> list[int]:
    """The columns that are named as IDs, and those not `chosen` that start with text."""
    names, top = piece.columns.tolist(), piece.iloc[:1].to_numpy(object)[0]
    return [
        j
        for j in positions
        if named_as_id(names[j]) or (j not in chosen and not numbers.readings(str(top[j])))
    ]


def _forms(names: pd.Index, like: Expected | None) -> list[str]:
    """What to expect in each column. Those that a model does not read cost least as numbers."""
    if like is None:
        return ["number"] * len(names)
    if like.columns.forms is None or like.columns.names is None:
        return ["text"] * len(names)
    known = dict(zip(find_columns(like.columns.names, names), like.columns.forms, strict=True))
    return [known.get(j, "number") for j in range(len(names))]


def _choose(cells: pd.DataFrame, asked_for: bool, notation: Notation, notes: list[str]) -> Any:
    """The rows of the most special kind of data that the columns hold."""
    found = (kind.chosen(cells, asked_for, notation, notes) for kind in reversed(ANY))
    return next(rows for rows in found if rows is not None)


def _with_target(
    frame: pd.DataFrame, at: int, source: str, like: Expected | None, notes: list[str]
) -> pd.DataFrame:
    labelled = has_label(frame.iloc[:, at], like.classes if like else ())
    if not labelled.any():
        raise InputError(f"The target {frame.columns[at]!r} is empty in every row of {source}.")
    if labelled.all():
        return frame
    notes.append(f"{(~labelled).sum():,} rows have an empty target and are left out.")
    return frame[labelled]


def _image_names(folder: Path, notes: list[str]) -> list[str]:
    """The paths within the folder of its images, but not of their masks."""
    if not folder.is_dir():
        raise InputError(f"{folder} is one image; name a folder with a sub-folder for each class.")
    names = [file.relative_to(folder).as_posix() for file in image_files(folder)]
    return list(itertools.compress(names, ~find_masks(folder, names, notes)))


def _name_groups(names: Sequence[str], pattern: str | None) -> pd.Series | None:
    if pattern is None or pattern == "none":
        return None
    files = pd.Series([name.rpartition("/")[2] for name in names], dtype=object, name="file")
    pattern = pattern.removeprefix("file:")
    try:
        return matching_parts(files, pattern)
    except InputError:  # it may be meant for the folders
        return matching_parts(pd.Series(names, dtype=object, name="file"), pattern)


def _folder(source: str, request: Request, like: Expected | None, notes: list[str]) -> Found:
    folder = Path(source)
    names = _image_names(folder, notes)
    about = class_folders(folder, names)
    groups = _name_groups(names, pattern := like.groups if like else request.groups)
    if pattern is None and not like:
        groups = related_files(about, notes)
    is_test = held_out(about["split"]) if "split" in about else None
    return Found(
        ImageFiles.checked(folder / name for name in names), about["class"], groups, is_test
    )


def _labels(source: str, request: Request, like: Expected | None, notes: list[str]) -> Found:
    """A folder of images, with a table that names them."""
    folder, path = Path(source), str(request.labels_from)
    names, target = _image_names(folder, notes), request.target or (like.target if like else None)
    if not Path(path).is_file():
        raise InputError(f"--labels-from must name a table, but there is no file {path}.")
    frame = pd.concat(
        Table(Path(path), request.encoding, request.sheet, [target] if target else [])
    )
    at, files = match_files(frame, names, notes)
    others = [name for j, name in enumerate(frame.columns) if j != at and name]
    if len(others) == 1 and not request.target:
        target = others[0]
    if not target:
        raise InputError(f"Say with --target which column holds the classes: {listing(others)}.")
    groups = like.groups if like else request.groups
    by_column = groups and _has_column(frame.columns, groups.partition(":")[0])
    roles = _Roles.of(frame.columns, target, replace(request, groups=groups if by_column else None))
    frame = _with_target(
        frame.assign(**{_FILE: files})[files >= 0], roles.target, path, like, notes
    )
    frame = frame[~pd.DataFrame({0: frame[_FILE], 1: frame.iloc[:, roles.target]}).duplicated()]
    if (twice := frame[_FILE].duplicated().to_numpy()).any():
        place = where(frame.iloc[:, at], int(twice.argmax()))
        raise InputError(f"The image in {place} of {path} already has another label.")
    names = [names[i] for i in frame.pop(_FILE)]
    rest = frame.iloc[:, [j for j in range(frame.shape[1]) if j not in {at, *roles.positions()}]]
    found = roles.found(
        ImageFiles.checked(folder / name for name in names),
        lambda j: frame.iloc[:, j],
        ids=rest.iloc[:, [j for j in repeated_ids(rest) if named_as_id(rest.columns[j])]],
    )
    return found if by_column else replace(found, groups=_name_groups(names, groups))


def _archive(source: str, request: Request, like: Expected | None, notes: list[str]) -> Found:
    parts = read_parts(Path(source))
    x, y = (np.concatenate(a) if len(a) > 1 else a[0] for a in zip(*parts.values(), strict=True))
    sides = pd.Series(np.repeat(list(parts), [len(part[0]) for part in parts.values()]))
    target = pd.Series(y.ravel().astype(str if y.dtype.kind == "S" else y.dtype), name="y")
    X = typed(pd.DataFrame(x)) if x.ndim == 2 else x
    return Found(X, target, is_test=held_out(sides) if len(parts) > 1 else None)


def _digits(source: str, request: Request, like: Expected | None, notes: list[str]) -> Found:
    training, test = map(load_part, SPLITS[source])
    x, y = (np.concatenate(pair) for pair in zip(training, test, strict=True))
    return Found(x, pd.Series(y, name="digit"), is_test=np.arange(len(y)) >= len(training[1]))


# Each container's reader, and the options that would be ignored there.
_READERS = {
    "table": (_table, ["labels_from"]),
    "folder": (_folder, ["drop", "split", "sheet"]),
    "labels": (_labels, ["drop"]),
    "archive": (_archive, ["groups", "drop", "split", "sheet", "labels_from"]),
    "digits": (_digits, ["groups", "drop", "split", "sheet", "labels_from"]),
}
