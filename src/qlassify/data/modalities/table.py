"""Tables, whose rows are a DataFrame."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from qlassify._utils.errors import listing
from qlassify.data.cells import (
    find_columns,
    forms_of_typed,
    row_hashes,
    typed,
    with_forms,
    written_forms,
)
from qlassify.data.columns import Columns, describe, usable_columns
from qlassify.data.encoders.table import TableEncoder
from qlassify.data.identifiers import link_ids, repeated_ids, saved_indexes, together_note
from qlassify.data.modalities.base import Modality, configured
from qlassify.data.notation import Notation
from qlassify.data.rows import as_frame


class Tables(Modality):
    name, noun = "table", "a table"
    models, baselines = ("photonic", "qubit"), ("logistic", "svm", "mlp", "trees")
    doubtful_rows = "a value far outside the training range, or a rare or unknown category"

    def rows(self, X: Any) -> pd.DataFrame:
        return as_frame(X)

    def rows_in(self, frame: pd.DataFrame, column: str | None) -> pd.DataFrame:
        return frame

    def holds(self, rows: Any) -> bool:
        return isinstance(rows, pd.DataFrame)

    def encoder(self, **options: Any) -> TableEncoder:
        return configured(TableEncoder(), options)

    def features(self, rows: pd.DataFrame) -> list[str]:
        return [str(name) for name in rows.columns]

    def chosen(
        self, table: pd.DataFrame, asked_for: bool, notation: Notation, notes: list[str]
    ) -> pd.DataFrame:
        cells = table if asked_for and table.shape[1] else usable_columns(table, notes)
        rows = typed(cells, notation=notation)
        notes += describe(cells, rows)
        return rows

    def read(self, table: pd.DataFrame, columns: Columns, notation: Notation) -> pd.DataFrame:
        if columns.names is not None:
            table = table.iloc[:, find_columns(columns.names, table.columns)]
        if columns.forms is None or len(columns.forms) != table.shape[1]:
            return table  # for the model to interpret, or to refuse
        return typed(table, columns.forms, notation)

    def columns_in(self, X: pd.DataFrame) -> Columns:
        return Columns(self.features(X), forms_of_typed(X))

    def columns_read_by(self, encoder: TableEncoder, column: str | None) -> Columns:
        names = getattr(encoder, "feature_names_in_", None)
        return Columns(None if names is None else list(names), encoder.forms_)

    def doubts(self, encoder: TableEncoder, rows: Any) -> np.ndarray:
        far = encoder.outside(rows)
        names = getattr(encoder, "feature_names_in_", range(1, far.shape[1] + 1))
        doubts = np.full(len(far), "", object)
        is_text = np.array([found is not None for found in encoder.categories_])
        kinds = {"far outside the training range": ~is_text, "rare or unknown category": is_text}
        for row in np.flatnonzero(far.any(1)):
            found = {why: np.flatnonzero(far[row] & kind) for why, kind in kinds.items()}
            doubts[row] = "; ".join(
                f"{why}: {listing((names[j] for j in at), 3)}"
                for why, at in found.items()
                if len(at)
            )
        return doubts

    def grouped(self, rows: pd.DataFrame, labels: Any) -> tuple[pd.DataFrame, np.ndarray | None]:
        log = logging.getLogger("qlassify").warning
        if 0 < len(numbered := saved_indexes(rows)) < rows.shape[1]:
            log(f"Left out as row numbers: {listing(rows.columns[numbered])}.")
            rows = rows.drop(columns=rows.columns[numbered])
        if not (ids := repeated_ids(rows, labels)):
            return rows, None
        groups, used = link_ids(rows.iloc[:, ids], labels)
        note = "" if groups is None else together_note(used, groups)
        log(f"Left out as IDs that repeat: {listing(rows.columns[ids])}. {note}".strip())
        return rows.iloc[:, [j for j in range(rows.shape[1]) if j not in ids]], groups

    def settled(self, rows: pd.DataFrame) -> pd.DataFrame:
        return typed(rows)

    def keys(self, rows: pd.DataFrame) -> np.ndarray:
        return row_hashes(typed(rows))

    def repeats_by_chance(self, rows: pd.DataFrame) -> bool:
        # Keeping such rows together would test a model on nothing but unseen combinations.
        most, combinations = len(rows) / 4, 1
        for _, column in rows.items():
            if (combinations := combinations * column.nunique(dropna=False)) > most:
                return False
        return True

    def copies(self, rows: pd.DataFrame, keys: np.ndarray, grouped: bool) -> np.ndarray:
        # Even a few chance matches, as between answers to a survey, would chain groups together.
        apart = self.repeats_by_chance(rows) or (grouped and _match_by_chance(rows, keys))
        return np.arange(len(rows)) if apart else keys

    def stacked(self, first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
        second = second.iloc[:, find_columns(first.columns, second.columns)]
        both = pd.concat([first, second.set_axis(first.columns, axis=1)], ignore_index=True)
        return with_forms(both, written_forms(first))


def _match_by_chance(rows: pd.DataFrame, keys: np.ndarray) -> bool:
    """Whether about as many rows are equal as would be if each column were drawn on its own."""

    def pairs(values: Any) -> float:
        counts = pd.Series(values).value_counts(dropna=False).to_numpy(float)
        return float(counts @ (counts - 1) / 2)

    expected = every = max(len(rows) * (len(rows) - 1) / 2, 1)
    for _, column in rows.items():
        is_measured = column.nunique() > len(rows) / 4  # its repeats are the copies themselves
        if is_measured or (expected := expected * pairs(column) / every) < 0.1:
            return False
    return pairs(keys) <= 20 * expected + 3  # answers that go together match more often
