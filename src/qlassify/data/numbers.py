"""Numbers as people write them, with either decimal mark."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

# Ways of writing "no value" among numbers. Among categories they stay as typed.
NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "nat", "?", "-", "--", "."}
LIMIT = re.compile(r"(?m)^ *[<>≤≥]=? ?[-+]?[\d.,]")  # a lab's "<0.5", which is read as 0.5

_USUAL_NO_VALUE = ["", " ", "NA", "N/A", "#N/A", "NULL", "None", "?", "-", None, pd.NA]
_GAPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_OTHER = {".": ",", ",": "."}
_LAKHS = {".": r"[1-9]\d?(?:,\d\d)+,\d{3}|", ",": ""}  # as in India's 12,34,567
_FORMS = {
    mark: rf" *(?:[<>≤≥]=? ?)?([-+\N{{MINUS SIGN}}\N{{EN DASH}}]?)[$€£¥]? ?(?=[{mark}]?\d)"
    rf"([1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+|{_LAKHS[mark]}\d*)"
    rf"(?:[{mark}](\d*))?([eE][-+]?\d{{1,3}})? ?([%$€£¥]?) *"
    for mark, other in _OTHER.items()
}
_NUMBER = {mark: re.compile(form) for mark, form in _FORMS.items()}
_ONLY_WITH = {
    mark: re.compile(rf"(?m)^(?!{_FORMS[other]}$){_FORMS[mark]}$") for mark, other in _OTHER.items()
}


def readings(text: str) -> dict[str, float]:
    """The number that `text` is under each decimal mark that makes it one."""
    text = unicodedata.normalize("NFKC", text)
    if text.lstrip("+-").lower() in ("inf", "infinity"):
        return dict.fromkeys(_OTHER, -np.inf if text[0] == "-" else np.inf)
    return {mark: float(number) for mark in _OTHER if (number := plain(text, mark))}


def plain(text: str, mark: str) -> str | None:
    """`text` as Python writes a number, if it is one with this decimal mark."""
    if not (match := _NUMBER[mark].fullmatch(text)):
        return None
    sign, whole, part, power, unit = match.groups("")
    digits = whole if whole.isdigit() else re.sub(r"\D", "", whole)
    number = f"{'-' * (sign not in '+')}{digits}{'.' * bool(part)}{part}{power}"
    return str(Decimal(number) / 100) if unit == "%" else number


def shows_mark(lines: str, mark: str) -> bool:
    """Whether one of the lines is a number with this decimal mark, and not with the other."""
    if mark not in lines and not re.search(rf"[{_OTHER[mark]}]\d{{2,3}}[{_OTHER[mark]}]", lines):
        return False
    return bool(_ONLY_WITH[mark].search(lines))


def may_group_by_points(lines: str) -> bool:
    """Whether numbers such as 2.315 stand among whole ones such as 500, and none has other decimals."""
    both = r"(?m)^ *-?[1-9]\d{0,2}\.\d{3} *$", r"(?m)^ *-?[1-9]\d{0,2} *$"
    return "." in lines and not shows_mark(lines, ".") and all(re.search(f, lines) for f in both)


def joined(cells: np.ndarray) -> str:
    """The text among the cells, one to a line."""
    try:
        return "\n".join(cells.ravel().tolist())
    except TypeError:
        return "\n".join([cell for cell in cells.flat if isinstance(cell, str)])


def floats(cells: np.ndarray, text: str, mark: str) -> np.ndarray | None:
    """The cells, whose `joined` form is `text`, as floats if each is a bare number or empty."""
    if "_" in text or _OTHER[mark] in text:  # float("1_0") is 10
        return None
    if mark == ",":
        pointed = [c.replace(",", ".") if isinstance(c, str) else c for c in cells.flat]
        cells = np.fromiter(pointed, object).reshape(cells.shape)
    try:
        try:
            return cells.astype(float)
        except (ValueError, TypeError):
            empty = pd.Index(cells.ravel(), object).isin(_USUAL_NO_VALUE)
            return np.where(empty.reshape(cells.shape), np.nan, cells).astype(float)
    except (ValueError, TypeError, OverflowError):
        return None
