"""What a column holds, and how its file writes it.

A column's *form* is a kind, then its convention if one is known: "number", "number ,", "number .",
"date", "date dmy", "date mdy", "text" or "text cased". Models store forms, to read new files by.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from qlassify._utils.errors import InputError
from qlassify.data import dates, numbers
from qlassify.data.text import differ_by_case, where


class _Kind(NamedTuple):
    """A kind of cell that two conventions may read differently."""

    readings: Callable[[str], dict[str, float]]
    conventions: tuple[str, str]
    doubt: str


_KINDS = {
    "number": _Kind(
        numbers.readings,
        (".", ","),
        "could be {0:.15g} or {1:.15g}; save the file without thousands separators, or write a "
        "number as 12.0 to show that it has none.",
    ),
    "date": _Kind(
        dates.readings,
        dates.ORDERS,
        "could have its day or its month first, and no other date says which; write dates as "
        "2024-03-01, or leave the column out.",
    ),
}
_MARK_OF = {";": ",", ",": "."}  # the decimal mark that usually goes with a separator

_MOST_LEVELS = 10  # so few whole numbers among text, as in 1, 2, 3, 4+, are categories
_MEASUREMENT = re.compile(r"-?\d+([.,]\d+\s?\D{0,8}|\s\D{1,8})|\([\d.,]+\)")  # 6.2 cm, or (6.2)
_CODE = re.compile(r"(?![OI]?[\d.,]+$)[A-Z].*\d.*|\d{3,}-?(?![OI]$)[A-Z]{1,2}\d*|\d{3,}(-\d+)+")
_CODE_NAME = re.compile(
    r"(?i)(.*[\W_])?(id|code|ticket|zip|postcode|icd\d*|serial|sku|accession|chr(om(osome)?)?)"
)
_SLIP = re.compile(r"[\d.,]*\D[\d.,]*|\d+[A-Z]{2}|.*[a-z]{3}.*")  # Q120, 120KG, or See note 2
_ESTIMATE = re.compile(r"(?i)(ca|approx|about|est|max|min|over|under)\b")


def form_of(column: pd.Series) -> str:
    """What the column is meant to hold, even if a stray cell is something else."""
    if column.dtype.kind in "iufM":
        return "date" if column.dtype.kind == "M" else "number"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _text_form(column.cat.categories)
    if pd.api.types.infer_dtype(column) == "boolean":
        return "text"
    codes, cells = _distinct(column)
    counts = np.bincount(codes, minlength=len(cells))
    filled = {j: str(cell) for j, cell in enumerate(cells) if not _is_empty(cell)}
    values = {j: _readings(cells[j], "number") for j in filled}
    strays = [j for j, found in values.items() if not found]
    limits = [j for j, found in values.items() if found and numbers.LIMIT.match(filled[j])]
    if not strays and not limits:
        plain = np.array([[min(found.values())] for found in values.values()]).reshape(-1, 1)
        return "date" if dates.are_digits(plain)[0] else "number"
    if any(dates.readings(filled[j]) for j in strays[:100]):
        dated = [j for j, text in filled.items() if dates.readings(text)]
        sure = counts[[j for j in dated if not dates.UNSURE.fullmatch(filled[j])]].sum()
        if 2 * sure > counts[list(filled)].sum() or (sure and len(dated) == len(filled)):
            return "date"
    texts, unsure = [filled[j] for j in strays], {*strays, *limits}
    exact = np.array([min(found.values()) for j, found in values.items() if j not in unsure])
    whole = bool((exact == exact.round()).all())
    with_units = sum(bool(_MEASUREMENT.fullmatch(text)) for text in texts)
    if len(texts) > _MOST_LEVELS and 2 * with_units > len(texts):
        return "number"
    levels = whole and len(exact) <= _MOST_LEVELS and (strays or len(exact) <= 1 or _is_rank(exact))
    mostly = 2 * counts[strays].sum() < counts[list(filled)].sum()
    mostly |= not whole and len(exact) > _MOST_LEVELS >= len(strays)  # as when most say "ND"
    if mostly and not levels and not _are_codes(texts, whole, str(column.name)):
        return "number"
    return _text_form(cells)


def _text_form(values: Sequence[object]) -> str:
    return "text cased" if differ_by_case(values) else "text"


def _is_rank(levels: np.ndarray) -> bool:
    """Whether the levels count up, as in 1, 2, 3, >3, where the limit is a level of its own."""
    return bool(np.ptp(levels) < len(levels))


def _are_codes(strays: list[str], whole: bool, name: str) -> bool:
    """Whether the text among numbers shows them to be codes, as B/7 2210 does, or is a typo."""
    codes = [text for text in strays if _CODE.fullmatch(text) and not _ESTIMATE.match(text)]
    sure = whole and not all(map(_SLIP.fullmatch, codes))
    named = bool(strays and _CODE_NAME.fullmatch(name))
    return named or (2 * len(codes) >= len(strays) and (sure or len(codes) >= 3))


class Notation:
    """Reads the numbers and dates of one file, piece by piece.

    A cell such as 9.500 or 1/3/2024 has two readings. The choice falls to the cells of its column
    that have only one, then to the form that a model remembers, then to the rest of the file.

    Args:
        separator: That of a text file, which hints at its decimal mark.
    """

    def __init__(self, separator: str = "") -> None:
        self.separator = separator
        self.for_model = False  # whose training rows have shown what kind of file to expect
        self.seen: set[str] = set()  # the conventions that the file has shown
        self._own: dict[Hashable, set[str]] = defaultdict(set)  # those of each column
        self._changed: set[str] = set()  # those that contradict what a model remembers
        self._with_commas: set[Hashable] = set()
        self._pointed: dict[Hashable, str] = defaultdict(lambda: "dmy")  # the order of 01.03.2024

    def bare(
        self, cells: np.ndarray, names: Sequence[Hashable], forms: Sequence[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The quick way: the numbers in these columns, and which columns hold nothing else."""
        text = numbers.joined(cells)
        points = "," not in self.seen and "number ," not in forms and not self._may_group(text)
        if points and (values := numbers.floats(cells, text, ".")) is not None:
            if "." not in self.seen and numbers.shows_mark(text, "."):
                self.seen.add(".")
            return values, ~dates.are_digits(values)
        texts = [numbers.joined(column) for column in cells.T]
        for name, form, text in zip(names, forms, texts, strict=True):
            if not self._own[name]:
                self._learn(name, form, {mark for mark in ".," if numbers.shows_mark(text, mark)})
        values, done = np.zeros(cells.shape, order="F"), np.zeros(len(names), bool)
        for k, (name, form, text) in enumerate(zip(names, forms, texts, strict=True)):
            mark, *others = self._conventions(name, form) or {"."}
            if (others and ("." in text or "," in text)) or self._may_group(text):
                continue
            if (found := numbers.floats(cells[:, k], text, mark)) is not None:
                values[:, k], done[k] = found, True
        return values, done & ~dates.are_digits(values)

    def read(self, columns: dict[int, tuple[pd.Series, str]]) -> dict[int, np.ndarray]:
        """The floats of columns of any spelling, given by position and with their forms."""
        timed = {j for j, (column, _) in columns.items() if column.dtype.kind == "M"}
        for j in columns.keys() - timed:
            self._survey(*columns[j])
        return {
            j: dates.of_timestamps(column) if j in timed else self._choose(column, form)
            for j, (column, form) in columns.items()
        }

    def form(self, name: Hashable, form: str) -> str:
        """The form with the convention that its column was read by."""
        kind = form.partition(" ")[0]
        if kind not in _KINDS:
            return form
        found = self._conventions(name, form)
        # A decimal point says nothing of how 1,234 is meant, unless there were thousands commas.
        if len(found) != 1 or (found == {"."} and name not in self._with_commas):
            return form
        return f"{kind} {min(found)}"

    def _may_group(self, text: str) -> bool:
        """Whether the points in these cells may well mark thousands, though nothing proves it."""
        is_likely = self.separator == ";" or (self.separator == "\t" and not self.for_model)
        is_open = is_likely and not self.seen & {".", ","}
        return is_open and numbers.may_group_by_points(text)

    def _learn(self, name: Hashable, form: str, shown: set[str]) -> None:
        self._own[name] |= shown
        self.seen |= shown
        if remembered := form.partition(" ")[2]:
            self._changed |= shown - {remembered}

    def _conventions(self, name: Hashable, form: str) -> set[str]:
        """Those that the column may follow."""
        kind, _, remembered = form.partition(" ")
        if own := self._own.get(name):
            return own
        if not remembered:
            return self.seen.intersection(_KINDS[kind].conventions)
        if changed := self._changed.intersection(_KINDS[kind].conventions):
            return changed
        usual = _MARK_OF.get(self.separator) if kind == "number" else None
        return {remembered} if remembered in self.seen or not usual else {remembered, usual}

    def _survey(self, column: pd.Series, form: str) -> None:
        name, kind, cells = column.name, form.partition(" ")[0], _distinct(column)[1]
        if kind == "date":
            is_new = form == kind and not self._own[name]
            if is_new and (cell := dates.may_start_with_years(map(str, cells))):
                raise InputError(
                    f"{cell!r} in the column {name!r} could have its year first "
                    "or last; write dates as 2024-03-01, or leave the column out."
                )
            found = ((str(cell), _readings(cell, kind)) for cell in cells)
            shown = {cell: min(each) for cell, each in found if len(each) == 1}
            self._learn(name, form, set(shown.values()))
            if {order for cell, order in shown.items() if dates.POINTED.match(cell)} == {"mdy"}:
                self._pointed[name] = "mdy"
            return
        text = numbers.joined(np.array(cells, object))
        self._learn(name, form, {mark for mark in ".," if numbers.shows_mark(text, mark)})
        if "," in text:
            self._with_commas.add(name)
            if self.separator == ";" and not self._conventions(name, form):
                self.seen.add(",")

    def _choose(self, column: pd.Series, form: str) -> np.ndarray:
        kind, (codes, cells) = form.partition(" ")[0], _distinct(column)
        possible, values = self._conventions(column.name, form), np.full(len(cells), np.nan)
        pointed = kind == "number" and not self._may_group(numbers.joined(np.array(cells, object)))
        for code, cell in enumerate(cells):
            if _is_empty(cell):
                continue
            found = _readings(cell, kind)
            if len(choices := set(found.values())) == 1:
                values[code] = choices.pop()
            elif found and kind == "date" and dates.POINTED.match(str(cell)):
                values[code] = found[self._pointed[column.name]]
            elif found and len(possible) == 1:
                values[code] = found[min(possible)]
            elif found and not possible and pointed and "," not in str(cell):
                values[code] = found["."]
            else:
                place = where(column, int((codes == code).argmax()))
                raise InputError(
                    f"{cell!r} in {place} {_KINDS[kind].doubt.format(*found.values())}"
                    if found
                    else f"Expected a {kind} in {place}, but found {cell!r}; correct the cell or "
                    "leave it empty." + _advice_on_units(cells)
                )
        if (bare := _lacks_per_cent(cells, values)) is not None:
            raise InputError(
                f"{cells[bare]!r} in {where(column, int((codes == bare).argmax()))} has no % sign, "
                "though others in its column do; write it on all of them, or on none."
            )
        return values[codes]


def _advice_on_units(cells: list[object]) -> str:
    """Advice for a column in which no single cell is at fault."""
    with_unit = sum(
        bool(_MEASUREMENT.fullmatch(str(c)) and not _readings(c, "number")) for c in cells
    )
    return " Many have a unit: move it to the header." * (with_unit > _MOST_LEVELS)


def _lacks_per_cent(cells: list[object], values: np.ndarray) -> int | None:
    """A cell such as 40 beside 41%. One such as 0.4 is the same kind of number, written otherwise."""
    signed = np.array([isinstance(cell, str) and cell.endswith("%") for cell in cells])
    if not signed.any():
        return None
    large = abs(values) > max(1, 2 * abs(values[signed]).max())
    return int(large.argmax()) if large.any() else None


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Each cell's place among the distinct cells, which are numbers or trimmed text."""
    codes, cells = pd.factorize(column.to_numpy(object))
    cells = [c if isinstance(c, int | float | np.number) else str(c).strip() for c in cells]
    return np.where(codes < 0, len(cells), codes), [*cells, ""]


def _is_empty(cell: object) -> bool:
    return isinstance(cell, str) and (cell.lower() in numbers.NO_VALUE or cell == "0000-00-00")


def _readings(cell: object, kind: str) -> dict[str, float]:
    if isinstance(cell, str):
        return _KINDS[kind].readings(cell)
    number = float(cell)  # type: ignore[arg-type]
    written = dates.readings(f"{number:.17g}") if kind == "date" else {}  # such as 20240301
    return written or dict.fromkeys(_KINDS[kind].conventions, number)
