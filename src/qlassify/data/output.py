"""Write tables in which text stays text."""

import re

import pandas as pd

# A spreadsheet runs a cell that starts with = + - or @, unless it is just a number or a sign.
_FORMULA = re.compile(r"(?![-+][\d.,]*(?:[eE][-+]?\d+)?%?\Z)\s*[-+=@]")


def defuse(cell: object) -> object:
    """Put an apostrophe, the spreadsheets' mark for text, before what would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def as_csv(frame: pd.DataFrame, header: bool = True) -> str:
    """The frame as CSV that is safe to open in a spreadsheet."""
    frame = frame.copy()
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            cells = [defuse(cell) for cell in frame.iloc[:, j].to_numpy(object)]
            frame.isetitem(j, pd.Series(cells, frame.index, object))
    frame.columns = pd.Index([defuse(name) for name in frame.columns])
    # With this line end, a lone carriage return in a cell gets quoted too.
    return frame.to_csv(index=False, header=header, lineterminator="\r\n")
