"""Text in cells: when two spellings are one category, and how a cell is named in a message."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_GENOTYPE = re.compile(r"(?i)(?:([a-z])\1){2,}")  # such as AABB
_LETTER_PAIRS = {"m", "f"}, {"y", "n"}, {"t", "f"}  # answers, in whichever case they are typed
_LETTERS, _NEITHER = set[str]().union(*_LETTER_PAIRS), {"", "u", "x", "o", "?", "-"}


def where(column: pd.Series, position: int) -> str:
    """Name a cell for a message. Readers index rows by their line in the file."""
    return f"column {column.name!r}, {column.index.name or 'row'} {column.index[position]}"


def as_text(column: pd.Series) -> pd.Series:
    """The cells as trimmed text, with "" for an empty one."""
    return column.astype(str).where(column.notna(), "").str.strip()


def spelling(text: str, cased: bool = False) -> str:
    """One key for spellings of the same category: Red, red. and RED, or 1 and 1.0.

    Case counts if the column is `cased`, and in words as short as Aa and AA, but for No or M.
    """
    text = re.sub(
        r"(?<=[^\W\d]{3})\.$|\0", "", unicodedata.normalize("NFKC", " ".join(text.split()))
    )
    if whole := WHOLE_FLOAT.fullmatch(text):
        return whole[1]
    if not cased and text in _LETTERS:
        return text.upper()
    is_word = len(text) > 2 or text.lower() in ("no", "ok")
    return text.lower() if not cased and is_word and _usual_case(text) else text


def differ_by_case(values: Iterable[object]) -> list[str]:
    """Values such as AABB, AaBb and aabb, which show that case has meaning in their column."""
    families: dict[str, set[str]] = {}
    for text in (spelling(str(value), cased=True) for value in values):
        families.setdefault(text.lower(), set()).add(text)
    is_alphabet = all(len(key) <= 1 for key in families)
    telling = _LETTERS if is_alphabet and families.keys() - _NEITHER not in _LETTER_PAIRS else set()
    for key, family in families.items():
        # nORTH is a slip of the caps lock.
        odd = (t != key and not (_usual_case(t) or t.swapcase().istitle()) for t in family)
        if len(family) > 1 and (any(odd) or key in telling or _GENOTYPE.fullmatch(key)):
            return sorted(family)
    return []


def as_categories(column: pd.Series, cased: bool = False) -> np.ndarray:
    """The `spelling` of each cell."""
    codes, values = pd.factorize(column)
    return np.array([*(spelling(str(value), cased) for value in values), ""], object)[codes]


def _usual_case(text: str) -> bool:
    return text in (text.upper(), text.title(), text.capitalize())
