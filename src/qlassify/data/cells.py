"""From a table's cells to numbers and categories. Readers and models agree here."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from qlassify._utils.errors import InputError, listing
from qlassify.data import dates, numbers
from qlassify.data.notation import Notation, form_of
from qlassify.data.text import WHOLE_FLOAT, as_categories, as_text, spelling, where

__all__ = ["as_categories", "as_numbers", "as_text", "find_columns", "row_hashes", "typed", "where"]

FORMAT_1_TEXT = "text format-1"  # the form of categories in a model of that file format
_FORMS = "qlassify.forms"  # in a frame's attrs; as JSON, since pandas copies those at every step


def typed(
    frame: pd.DataFrame, forms: Sequence[str] | None = None, notation: Notation | None = None
) -> pd.DataFrame:
    """Turn each column into floats or categories. The result keeps its `written_forms`.

    Args:
        forms: What each column holds, if not what its cells suggest.
        notation: That of the file, if the frame is a piece of one.
    """
    in_file, notation = notation is not None, notation or Notation()
    names, known = frame.columns.to_numpy(object), list(forms or written_forms(frame))
    if not in_file and _is_plain(frame, known):
        return frame.copy(deep=False)
    kinds = [dtype.kind for dtype in frame.dtypes]
    ready = [
        j
        for j, (kind, form) in enumerate(zip(kinds, known, strict=True))
        if kind in "iuf"
        and not _is_text(form)
        and not (form.startswith("date") and dates.has_digits(frame.iloc[:, j]))
    ]
    blocks = [(ready, frame.iloc[:, ready].to_numpy(float, na_value=np.nan))]
    if loose := _may_be_bare(frame, known, inferring=forms is None):
        cells = frame.iloc[:, loose].to_numpy(object)
        values, done = notation.bare(cells, names[loose], [known[j] or "number" for j in loose])
        blocks.append((np.compress(done, loose).tolist(), values[:, done]))
    rest = set(range(len(known))).difference(*(positions for positions, _ in blocks))
    columns = {j: frame.iloc[:, j] for j in sorted(rest)}
    known = [
        form or (form_of(columns[j]) if j in rest else "number") for j, form in enumerate(known)
    ]
    spelled = {j: (column, known[j]) for j, column in columns.items() if not _is_text(known[j])}
    blocks += [([j], values[:, None]) for j, values in notation.read(spelled).items()]
    for positions, values in blocks:
        if (infinite := np.isinf(values)).any():
            row, k = np.argwhere(infinite)[0]
            raise InputError(
                f"Found an infinite value in {where(frame.iloc[:, positions[k]], row)}."
            )
    texts = {j: _categories(columns[j], known[j], in_file) for j in rest - spelled.keys()}
    parts = [pd.DataFrame(values, columns=at, copy=False) for at, values in blocks if at]
    result = assembled([*parts, pd.DataFrame(texts, pd.RangeIndex(len(frame)))])
    result.index, result.columns = frame.index, frame.columns
    return with_forms(result, list(map(notation.form, names, known)))


def _is_plain(frame: pd.DataFrame, forms: Sequence[str]) -> bool:
    """Whether it is typed already, as it is each time that a fit passes it on."""
    return (
        not frame.attrs
        and set(forms) <= {"", "number"}
        and set(frame.dtypes) == {np.dtype(float)}
        and not np.isinf(frame.to_numpy()).any()
    )


def assembled(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One frame from parts whose columns are named by their positions in it."""
    frame = pd.concat([part for part in parts if part.shape[1]] or parts, axis=1)
    return frame if frame.columns.is_monotonic_increasing else frame.sort_index(axis=1)


def written_forms(frame: pd.DataFrame) -> list[str]:
    """How each column of a `typed` frame was written, or "" where its cells must say."""
    noted = json.loads(frame.attrs.get(_FORMS, "{}"))
    return [noted.get(str(name), "") for name in frame.columns] if noted else [""] * frame.shape[1]


def forms_of_typed(frame: pd.DataFrame) -> list[str]:
    """The form of every column of a `typed` frame."""
    kinds = ("number" if dtype.kind == "f" else "text" for dtype in frame.dtypes)
    return [form or kind for form, kind in zip(written_forms(frame), kinds, strict=True)]


def with_forms(frame: pd.DataFrame, forms: Sequence[str]) -> pd.DataFrame:
    """The frame, which now keeps those forms that its converted cells no longer show."""
    named = zip(frame.columns, forms, strict=True)
    if noted := {str(name): form for name, form in named if form not in ("", "number", "text")}:
        frame.attrs[_FORMS] = json.dumps(noted)
    return frame


def as_numbers(column: pd.Series, notation: Notation | None = None) -> np.ndarray:
    """The cells as float64, with NaN for an empty one."""
    return typed(column.to_frame(column.name), ["number"], notation).to_numpy(copy=True)[:, 0]


def _is_text(form: str) -> bool:
    return form.startswith("text")


def _may_be_bare(frame: pd.DataFrame, forms: Sequence[str], inferring: bool) -> list[int]:
    """The columns of Python objects that may hold nothing but numbers."""
    found = [
        j
        for j, (dtype, form) in enumerate(zip(frame.dtypes, forms, strict=True))
        if dtype.kind == "O"
        and not isinstance(dtype, pd.CategoricalDtype)
        and (form or "number").startswith("number")
    ]
    if not inferring:
        return found
    cells = frame.iloc[:, found].to_numpy(object).T
    return [
        j for j, c in zip(found, cells, strict=True) if pd.api.types.infer_dtype(c) != "boolean"
    ]


def _categories(column: pd.Series, form: str, in_file: bool) -> pd.Categorical:
    codes, values = pd.factorize(column)
    cells = [*map(str, values), ""] if (codes < 0).any() else list(map(str, values))
    if form == FORMAT_1_TEXT:
        keys = [_format_1_spelling(cell, in_file) for cell in cells]
    else:
        keys = [spelling(cell, form == "text cased") for cell in cells]
    return pd.Categorical(np.array(keys, object))[codes]


def _format_1_spelling(cell: str, in_file: bool) -> str:
    """Those models told 1.0 from 1 and No from no, and saw a file's 50% as 0.5 even among text."""
    if in_file and re.search(r"[, '%$€£¥]", cell) and not numbers.LIMIT.match(cell):
        cell = numbers.plain(cell, ".") or numbers.plain(cell, ",") or cell
    is_short = len(spelling(cell, cased=True)) <= 2
    return cell.strip() if WHOLE_FLOAT.fullmatch(cell.strip()) else spelling(cell, is_short)


def header_key(name: Any) -> str:
    """One key for spellings of a column's name."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def find_columns(wanted: Iterable[Any], present: Iterable[Any]) -> list[int]:
    """The position of each wanted column. Failing an exact match, case and spaces are ignored."""
    names, wanted, positions = list(present), list(wanted), []
    exact: dict[Any, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
    if not all(name in exact for name in wanted):
        for position, name in enumerate(names):
            loose.setdefault(header_key(name), []).append(position)
    for name in wanted:
        found = exact.get(name) or loose.get(header_key(name), [])
        if not found:
            raise InputError(f"There is no column {name!r}; the columns are {listing(names)}.")
        if len(found) > 1:
            raise InputError(f"More than one column is called {name!r}; rename or remove one.")
        positions += found
    return positions


def row_hashes(rows: pd.DataFrame | Iterable[Any]) -> np.ndarray:
    """A 64-bit fingerprint of each row of a `typed` table, or of each array or text in a list."""
    if hasattr(type(rows), "digests"):  # files that were fingerprinted as they were checked
        return rows.digests  # type: ignore[union-attr]
    if isinstance(rows, pd.DataFrame):
        values = rows.select_dtypes("number").to_numpy("<f8") + 0.0  # no negative zero
        values[np.isnan(values)] = np.nan
        blocks = [values.view("<u8")]
        for _, column in rows.select_dtypes("category").items():
            blocks.append(row_hashes(column.cat.categories)[column.cat.codes.to_numpy(), None])
        rows = np.ascontiguousarray(np.hstack(blocks))
    items = (row.encode() if isinstance(row, str) else row.tobytes() for row in rows)
    digests = b"".join(hashlib.blake2b(item, digest_size=8).digest() for item in items)
    return np.frombuffer(digests, "<u8")
