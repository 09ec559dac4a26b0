"""The three kinds of data, and the one form that each takes inside the library."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from qlassify.core.errors import InputError

KINDS = {"table": "a table", "image": "images", "smiles": "SMILES"}


def as_rows(X: Any) -> Any:
    """A DataFrame for a table, a list or an array of images, or an array of SMILES strings."""
    if isinstance(X, list | tuple | pd.Series) or (isinstance(X, np.ndarray) and X.ndim == 1):
        present = (row for row in X if not (pd.api.types.is_scalar(row) and pd.isna(row)))
        first: Any = next(present, None)
        if isinstance(first, str) or (first is None and len(X) and np.asarray(X).dtype == object):
            return np.array([row if isinstance(row, str) else "" for row in X], object)
        if np.ndim(first) >= 2:
            return [np.asarray(row) for row in X]
    return np.asarray(X) if getattr(X, "ndim", 0) > 2 else as_frame(X)


def kind_of(rows: Any) -> str:
    """Which of KINDS the result of `as_rows` is."""
    if isinstance(rows, pd.DataFrame):
        return "table"
    return "smiles" if isinstance(rows, np.ndarray) and rows.ndim == 1 else "image"


def as_frame(X: Any) -> pd.DataFrame:
    """A DataFrame as it is, or any other two-dimensional array as one."""
    if isinstance(X, pd.DataFrame):
        if not X.shape[1]:
            raise InputError("The table has no feature columns.")
        return X
    if hasattr(X, "columns"):  # another library's frame keeps its names
        return pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
    array = check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    if array.dtype == object:
        for cell in {type(cell): cell for cell in array.flat}.values():
            if not (cell is None or cell is pd.NA or isinstance(cell, str)):
                float(cell)  # raises the TypeError that scikit-learn's users expect
    return pd.DataFrame(array)
