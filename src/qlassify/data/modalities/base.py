"""What the rest of the library may ask about a kind of data."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from qlassify.data.cells import row_hashes
from qlassify.data.columns import Columns
from qlassify.data.notation import Notation


@dataclass(frozen=True)
class Modality:
    """One kind of data. `rows` stands for data in the form that the method `rows` gives."""

    name: ClassVar[str]
    noun: ClassVar[str]  # for messages
    models: ClassVar[tuple[str, ...]]  # the quantum models to use when none is named
    baselines: ClassVar[tuple[str, ...]]
    bad_rows: ClassVar[str] = ""  # what rows with a problem lack
    doubtful_rows: ClassVar[str] = ""  # what rows with `doubts` have
    # Whether baselines learn the number behind a binned target, because the quantum models do.
    learns_numbers: ClassVar[bool] = False

    def rows(self, X: Any) -> Any:
        """`X` in a form whose rows can be counted and picked, or None if it is another kind."""
        raise NotImplementedError

    def rows_in(self, frame: pd.DataFrame, column: str | None) -> Any:
        """The rows in a frame, for a model that takes only this kind, or None if it has none."""
        return None

    def holds(self, rows: Any) -> bool:
        """Whether the rows are of this kind."""
        raise NotImplementedError

    def encoder(self, **options: Any) -> Any:
        """The usual preprocessing, unfitted, with those of the `options` that it has."""
        raise NotImplementedError

    def column(self, X: Any) -> str | None:
        """The name of the column that holds the data, if just one does."""
        return None

    def features(self, rows: Any) -> list[str] | None:
        """The names of the features, if they have any."""
        return None

    def chosen(
        self, table: pd.DataFrame, asked_for: bool, notation: Notation, notes: list[str]
    ) -> Any:
        """What there is of this kind to learn from in a file's columns, or None.

        Args:
            asked_for: Whether the user has named the columns, so that none may be left out.
            notes: Gets lines for the user on what was done.
        """
        return None

    def read(self, table: pd.DataFrame, columns: Columns, notation: Notation) -> Any:
        """What a model that reads these columns takes from a file, or from a piece of one."""
        return table

    def columns_in(self, X: Any) -> Columns:
        """The columns that `chosen` took."""
        return self.columns_read_by(None, self.column(X))

    def columns_read_by(self, encoder: Any, column: str | None) -> Columns:
        """Those of a fitted encoder, whose training data had this `column`."""
        return Columns([column] if column else None)

    def named_groups(self, rows: Any, name: str) -> np.ndarray | None:
        """The groups that this kind of data has under the name, if it knows the name."""
        return None

    def grouped(self, rows: Any, labels: Any) -> tuple[Any, np.ndarray | None]:
        """The rows without any IDs in them, and the groups that those IDs make."""
        return rows, None

    def settled(self, rows: Any) -> Any:
        """The rows with their meaning fixed, so that any subset is read as the whole is."""
        return rows

    def problems(self, rows: Any) -> np.ndarray:
        """Why each row cannot be used, or "" if it can."""
        return np.full(len(rows), "")

    def usable(self, rows: Any, among: Any = True) -> tuple[np.ndarray, str]:
        """Which rows have no problem. A phrase says how many `among` them have one, if any has."""
        fine = self.problems(rows) == ""
        count = (among & ~fine).sum()
        return fine, f"{count:,} rows have no {self.bad_rows} and are left out" if count else ""

    def doubts(self, encoder: Any, rows: Any) -> np.ndarray:
        """Why each row's prediction deserves little trust, or ""."""
        return np.full(len(rows), "")

    def keys(self, rows: Any) -> np.ndarray:
        """A number for each row, the same for duplicates."""
        return row_hashes(rows)

    def repeats_by_chance(self, rows: Any) -> bool:
        """Whether equal rows are separate observations, and not copies of one."""
        return False

    def copies(self, rows: Any, keys: np.ndarray, grouped: bool) -> np.ndarray:
        """A number for each row, shared by those that no split may part. `keys` are the rows' own."""
        return keys

    def stacked(self, first: Any, second: Any) -> Any:
        """One set of rows after another."""
        alike = isinstance(first, np.ndarray) and isinstance(second, np.ndarray)
        if alike and (first.shape[1:], first.dtype) == (second.shape[1:], second.dtype):
            return np.concatenate([first, second])
        return [*first, *second]


def configured(encoder: Any, options: dict[str, Any]) -> Any:
    """The encoder, with those of the options that are its parameters."""
    return encoder.set_params(**{k: options[k] for k in encoder.get_params() if k in options})
