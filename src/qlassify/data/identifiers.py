"""Tell the columns that name rows, or the subjects behind them, from those that measure them."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from qlassify._utils.errors import listing
from qlassify.data.notation import form_of
from qlassify.data.rows import smiles_columns
from qlassify.data.splits import linked
from qlassify.data.text import as_categories

_SUBJECTS = (
    "patient|subject|subj|participant|person|individual|donor|animal|mouse|rat|speaker|student|user"
    "|customer|child|proband|pat|pt|volunteer|writer"
)
# These match a name as `words` spells it.
_SUBJECT = re.compile(rf"({_SUBJECTS}) ?(id|no|nr|nbr|num|number|code|name|key)?|pid|mrn|u?subjid")
_ID = re.compile(
    r"(.* )?(id|uid|uuid|identifier)( \d+)?|id .*"
    r"|(sample|specimen|case|record|lesion|family|household) ?(id|no|nr|num|number|code|name)?"
    r"|sample code number"
)
_CATEGORY = re.compile(
    r"(.* )?(site|colou?r|class|category|type|kind|label|species|group|treatment|condition|region"
    r"|country|state|city|batch|plate|well|zip|postcode|code|diagnosis|icd|model|grade|stage|source"
    r"|cent(er|re)|strain|variety|gene|drug|location|station|status|\w+type|error|fault"
    r"|product)( id| \d+)?"
)
_ROW_ID = re.compile(
    r"(.* )?(id|idx|index|key|no|nr|num|number|row|uid|uuid|sample|subject|patient)"
)
_SURE_SUBJECT = re.compile(rf"(?!child|person)({_SUBJECTS}) ?(id|no|nr)")
_MAY_MEASURE = re.compile(r"pt|pat|(child|person|household|family)( num| number)?")  # head counts
_QUANTITY = re.compile(
    r"(reynolds|mach|atomic|mass|copy|wave|acid|iodine|octane|cetane|cell|chromosome) number"
    r"|(.* )?(quality|mass|refractive|glyca?emic|uv|heat|price|area|fire|severity|viscosity) index"
)
_UNNAMED = re.compile(r"|Unnamed: \d+|level_0|#")

NO_GROUP = "(alone) "  # starts the name of a blank's own group

_FEWEST_ROWS = 10  # in a smaller table, distinct values are no sign of an identifier
FEWEST_GROUPS = 5  # fewer could not fill the folds of a comparison
_FEWEST_SUBJECTS = 3  # under a name such as patient_id, which leaves no doubt
_MANY = 20  # values; an ordinary category seldom has more


def words(name: object) -> str:
    """A column's name as lower-case words: PatientID and patient_id are both "patient id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()


def named_as_id(name: object) -> bool:
    """Whether the name is that of a subject or a sample, and not of a category such as site_id."""
    text = words(name)
    return bool(_SUBJECT.fullmatch(text) or (_ID.fullmatch(text) and not _CATEGORY.fullmatch(text)))


def repeated_ids(frame: pd.DataFrame, labels: Any = None) -> list[int]:
    """The positions of the columns that name a subject or a sample which has several rows."""
    labels = _labels_of(frame, labels)
    return [
        j
        for j, (name, dtype) in enumerate(frame.dtypes.items())
        if (dtype.kind == "O" or (isinstance(name, str) and named_as_id(name)))
        and _is_repeated_id(frame, j, labels)
    ]


def saved_indexes(frame: pd.DataFrame) -> list[int]:
    """The positions of the row numbers that pandas has saved, and read back as "Unnamed: 0"."""
    return [
        j
        for j, (name, dtype) in enumerate(frame.dtypes.items())
        if dtype.kind == "i" and str(name).startswith("Unnamed: 0") and frame.iloc[:, j].is_unique
    ]


def _is_repeated_id(frame: pd.DataFrame, position: int, labels: Any) -> bool:
    column = frame.iloc[:, position]
    name = words(column.name)
    fewest = _FEWEST_SUBJECTS if _SURE_SUBJECT.fullmatch(name) else FEWEST_GROUPS
    if len(column.unique()) < fewest:
        return False
    cells = pd.Series(as_categories(column), dtype=object)
    values = pd.Series(cells[cells != ""].unique(), dtype=object)
    if not fewest <= len(values) < (filled := int((cells != "").sum())):
        return False
    if values.str.fullmatch(r"-?\d+[.,]\d+").mean() > 0.5:  # a measurement
        return False
    shapes = values.str.replace(r"\d+", "0", regex=True).value_counts()
    coded = "0" in shapes.index[0] and shapes.iloc[0] >= 0.9 * len(values)  # P01, P02, ...
    if named_as_id(column.name):
        if _MAY_MEASURE.fullmatch(name) and values.str.fullmatch(r"-?\d+").all():
            return _run_as_ids(cells[cells != ""].astype(float))
        # A `subject` may be maths or history, and a `sample` blood or urine.
        plain = name in ("subject", "sample", "specimen", "case", "animal", "family")
        return not plain or len(values) >= _MANY or values.str.contains(r"\d").mean() > 0.5
    lettered = re.search(r"[^\W\d]|_", shapes.index[0])
    if len(values) < _MANY or not lettered or _CATEGORY.fullmatch(name):
        return False
    if filled < 2 * len(values) or smiles_columns(frame.iloc[:, [position]]):
        return False
    if not form_of(column).startswith("text"):  # such as dates
        return False
    if coded and (filled <= 10 * len(values) or _hold_one_class(cells, labels)):
        return True
    return _rows_are_alike(frame, cells)


def _labels_of(frame: pd.DataFrame, labels: Any) -> np.ndarray | None:
    """One for each row, or None. Labels that do not fit are refused elsewhere."""
    return None if labels is None or np.size(labels) != len(frame) else np.ravel(labels)


def _run_as_ids(numbers: pd.Series) -> bool:
    """Whether they are very many, follow each other, or have about as many rows each, as visits do."""
    counts = numbers.value_counts()
    in_runs = (numbers != numbers.shift()).sum() <= 2 * len(counts)
    counts_up = numbers.min() <= 1 and len(counts) >= 15 and counts.max() <= 4 * counts.median()
    return bool(len(counts) >= 2 * _MANY or in_runs or counts_up or np.ptp(counts) <= 1)


def _hold_one_class(ids: pd.Series, labels: np.ndarray | None) -> bool:
    """Whether nearly every value has rows of one class alone, which a model could learn by heart.

    Values with nothing but the commonest class do not count: by chance, most may be so.
    """
    if labels is None:
        return False
    codes = pd.Series(pd.factorize(labels)[0])
    telling = ids[codes != codes.mode()[0]].unique()
    return bool((codes.groupby(ids).nunique()[telling] == 1).mean() >= 0.9)


def _rows_are_alike(frame: pd.DataFrame, ids: pd.Series) -> bool:
    """Whether most measurements hardly vary among the rows of one ID."""
    numbers = frame.select_dtypes("number").iloc[:, :50].reset_index(drop=True)
    numbers = numbers.loc[:, (numbers.var() > 0).to_numpy()]
    within = numbers.groupby(ids).var().mean().to_numpy(float) / numbers.var().to_numpy(float)
    return len(within) > 1 and bool(np.median(within) < 0.1)


def as_groups(column: pd.Series) -> np.ndarray:
    """A group for each row. A blank is no group, so each such row gets one of its own."""
    groups = as_categories(column, cased=True)
    folded = as_categories(pd.Series(groups, dtype=object))
    usual = dict(zip(folded[::-1], groups[::-1], strict=True))
    blank = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
    named = (None if key.lower() in blank else usual[key] for key in folded)
    return np.array([name or f"{NO_GROUP}{row}" for row, name in enumerate(named)], object)


def together_note(names: Sequence[str], groups: np.ndarray) -> str:
    return f"Rows that share {listing(names)} stay together, in {len(set(groups)):,} groups."


def link_ids(frame: pd.DataFrame, labels: Any = None) -> tuple[np.ndarray | None, list[str]]:
    """The groups of a frame of IDs, and the IDs that make them. The first one names each group.

    Subjects come first. Another ID joins their groups only if many are left: visit_id, which
    every patient shares, would leave one. An ID that is just another name for the class is none.
    """
    found = {j: as_groups(frame.iloc[:, j]) for j in range(frame.shape[1])}
    if (labels := _labels_of(frame, labels)) is not None:
        classes = len(set(labels))
        pairs = {j: len(set(zip(groups, labels, strict=True))) for j, groups in found.items()}
        found = {j: groups for j, groups in found.items() if pairs[j] > classes}
    ranks = {
        j: (bool(_SUBJECT.fullmatch(words(frame.columns[j]))), len(set(groups)))
        for j, groups in found.items()
    }
    groups, used = None, list[str]()
    for j in sorted(found, key=ranks.__getitem__, reverse=True):
        joined = found[j]
        if groups is not None:
            units = linked(groups, joined)
            joined = groups[np.unique(units, return_index=True)[1][units]]
        if groups is None or len(set(joined)) >= _MANY:
            groups, used = joined, [*used, frame.columns[j]]
    return groups, used


def not_features(frame: pd.DataFrame, forms: Sequence[str]) -> dict[int, str]:
    """Why columns with these forms would teach nothing that holds for new rows, by position."""
    floats = np.flatnonzero([dtype.kind == "f" for dtype in frame.dtypes])
    values = frame.iloc[:2000, floats].to_numpy(float, na_value=np.nan)
    # Few columns of a wide table deserve a closer look.
    steps = np.diff(values, axis=0)
    spans = values.max(0) - values.min(0)
    counting = (steps > 0).all(0) | (steps < 0).all(0) | (spans == len(frame) - 1)
    counting |= (len(frame) > len(values)) & (spans < len(frame))
    doubtful = (counting & (values == values.round()).all(0)) | np.isnan(values).all(0)
    plain = set(floats[~doubtful].tolist())
    reasons = {
        j: _not_a_feature(frame.iloc[:, j], forms[j])
        for j, name in enumerate(frame.columns)
        if j not in plain or _UNNAMED.fullmatch(name) or _ROW_ID.fullmatch(words(name))
    }
    return {j: why for j, why in reasons.items() if why}


def _not_a_feature(column: pd.Series, form: str) -> str | None:
    filled = column[column.notna() & (column != "")]
    distinct, name = filled.nunique(), words(column.name)
    if not distinct or (distinct == 1 and not str(filled.iloc[0]).strip()):
        return "empty"
    if _UNNAMED.fullmatch(str(column.name)):
        return "it has no name"
    if len(column) < _FEWEST_ROWS or form.startswith("date"):
        return None
    if form.startswith("text"):
        if distinct == 2 and set(as_categories(filled.drop_duplicates())) == {"train", "test"}:
            return "a split, which --split would follow"
        varied = distinct > max(len(filled) / 2, _MANY) or distinct >= len(filled)
        return "text that differs in most rows" if varied else None
    if distinct <= len(column) / 2 and not re.fullmatch(r"(?i)(.*[\W_])?id", str(column.name)):
        return None
    numbers = pd.to_numeric(filled, errors="coerce").to_numpy(float, na_value=np.nan)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < _FEWEST_ROWS or (numbers != numbers.round()).any():
        return None
    steps = np.diff(numbers)
    is_gas = column.name == "NO" and distinct < 0.98 * len(numbers) and np.median(steps) != 1
    is_measured = is_gas or _QUANTITY.fullmatch(name)
    if (_ROW_ID.fullmatch(name) and not is_measured) or named_as_id(column.name):
        return "an identifier"
    if len(numbers) < len(column):
        return None
    in_order = ((steps > 0).all() or (steps < 0).all()) and np.median(abs(steps)) <= 3
    return "a row number" if in_order or (np.diff(np.sort(numbers)) == 1).all() else None
