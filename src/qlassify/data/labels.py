"""The columns of a file that say what each row is: its label, its group and its side of a split."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pandas as pd

from qlassify._utils.errors import InputError, listing
from qlassify.data import numbers
from qlassify.data.identifiers import words
from qlassify.data.text import FLAGS, as_text, differ_by_case, spelling, where

_SIDES = {
    "train": r"train(ing)?",
    "val": r"val(id|idation)?|dev",
    "test": r"test(ing)?|hold ?out|held ?out",
}
_NEVER_A_LABEL = {"", "#N/A", "<NA>", "NaN", "nan"}


def has_label(column: pd.Series, known: Collection[object] = ()) -> np.ndarray:
    """Which cells hold a label. NA holds none among numbers or TRUE and FALSE, but does among text."""
    codes, values = pd.factorize(as_text(column))
    lower = [value.lower() for value in values]
    others = {*lower, *(str(label).lower() for label in known)} - numbers.NO_VALUE
    coded = len(others) > 1 and all(v in ("true", "false") or numbers.readings(v) for v in others)
    if coded:
        return np.array([value not in numbers.NO_VALUE for value in lower], bool)[codes]
    are_signs = any(len(value) == 1 and not value.isalnum() for value in others)  # as "?" is
    blank = (_NEVER_A_LABEL if are_signs else _NEVER_A_LABEL | {"?"}) - set(map(str, known))
    return ~np.asarray(values.isin(blank))[codes]


def as_labels(column: pd.Series, notes: list[str], known: Collection[object] = ()) -> pd.Series:
    """Labels as typed, with other spellings of one merged into the `known` or the commonest."""
    text, given = as_text(column), [str(label) for label in known]
    counts = Counter(text.to_numpy(object))
    distinct = differ_by_case([*given, *counts])
    usual: dict[str, str] = {}
    for label in [*given, *(label for label, _ in counts.most_common())]:
        usual.setdefault(spelling(label, bool(distinct)), label)
        if label in given:  # pandas leaves the single quotes that a file may put around a label
            usual.setdefault(spelling(label.strip("'"), bool(distinct)), label)
    merged = {a: a if a in given else usual[spelling(a, bool(distinct))] for a in counts}
    notes += [f"The label {a!r} is read as {b!r}." for a, b in merged.items() if a != b][:10]
    if distinct:
        notes.append(case_note(column.name, distinct))
    return text.map(merged).astype(object)


def case_note(name: object, values: list[str]) -> str:
    return f"Case has meaning in {name!r}, so {listing(values, 4)} are kept apart."


def matching_parts(column: pd.Series, pattern: str) -> pd.Series:
    """The part of each cell that matches: the pattern's first group, if it has one."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(
            f"--groups must be a regular expression, but {pattern!r} is not: {error}."
        ) from None
    parts = []
    for row, cell in enumerate(as_text(column)):
        if not (match := compiled.search(cell)) and cell.lower() not in numbers.NO_VALUE:
            raise InputError(
                f"--groups {pattern!r} matches nothing in {cell!r} ({where(column, row)})."
            )
        parts.append(match[min(1, compiled.groups)] if match else "")
    return pd.Series(parts, column.index, object)


def held_out(column: pd.Series) -> np.ndarray | None:
    """Which rows a column of train, val and test holds out: val if none says test."""
    codes, values = pd.factorize(as_text(column))
    sides = [_side(spelling(value), column.name) for value in values]
    if None in sides:
        row = int((codes == sides.index(None)).argmax())
        raise InputError(
            f"A split must say train, val or test, but {where(column, row)} says "
            f"{column.iloc[row]!r}."
        )
    held = "test" if "test" in sides else "val"
    return np.array([side == held for side in sides])[codes] if len(set(sides)) > 1 else None


def _side(value: str, name: object) -> str | None:
    """A yes or a no counts too, in a column with a name such as is_test."""
    if value.lower() in FLAGS:
        named = {_side(word, "") for word in words(name).split()} - {None}
        side = named.pop() if len(named) == 1 else None
        return side and (side if FLAGS[value.lower()] else "test" if side == "train" else "train")
    return next((side for side, form in _SIDES.items() if re.fullmatch(form, words(value))), None)
