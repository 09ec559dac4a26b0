"""Molecules, whose rows are an array of SMILES."""

import re
from typing import Any

import numpy as np
import pandas as pd

from qlassify._utils.errors import InputError, listing
from qlassify.data.cells import as_text, row_hashes
from qlassify.data.columns import Columns
from qlassify.data.encoders.fingerprints import FingerprintEncoder
from qlassify.data.modalities.base import Modality, configured
from qlassify.data.molecules import canonical, problems, scaffolds, warnings
from qlassify.data.notation import Notation
from qlassify.data.rows import as_smiles, check_header, smiles_column, smiles_columns


class Molecules(Modality):
    name, noun = "smiles", "SMILES"
    models, baselines = ("polymer",), ("logistic", "svm", "mlp", "trees")
    bad_rows, learns_numbers = "valid SMILES", True

    def rows(self, X: Any) -> np.ndarray | None:
        return as_smiles(X)

    def rows_in(self, frame: pd.DataFrame, column: str | None) -> np.ndarray | None:
        if (at := smiles_column(frame, column)) is None and frame.shape[1] != 1:
            return None
        return as_smiles(frame.iloc[:, at or 0].astype(object))

    def holds(self, rows: Any) -> bool:
        return getattr(rows, "ndim", 0) == 1

    def encoder(self, **options: Any) -> FingerprintEncoder:
        return configured(FingerprintEncoder(), options)

    def column(self, X: Any) -> str | None:
        if isinstance(X, pd.DataFrame) and (at := smiles_column(X)) is not None:
            X = X.iloc[:, at]
        return X.name if isinstance(X, pd.Series) and isinstance(X.name, str) else None

    def chosen(
        self, table: pd.DataFrame, asked_for: bool, notation: Notation, notes: list[str]
    ) -> pd.Series | None:
        names = table.columns[smiles_columns(table)]
        if asked_for and len(names) and table.shape[1] > 1:
            raise InputError(
                f"There are SMILES in {listing(names)}, and a column of them must be the only "
                "feature; name just one with --features."
            )
        if (at := smiles_column(table)) is None:
            return None
        rows = as_text(table.iloc[:, at]).astype(object)
        notes.append(f"Feature: the SMILES in {rows.name!r}, and no other column.")
        if others := [name for name in names if name != rows.name]:
            notes.append(f"There are SMILES in {listing(others)} too; --features chooses a column.")
        if found := warnings(rows):
            notes.append(
                f"RDKit read {len(found):,} molecules with a warning, such as {found[0]!r}."
            )
        return rows

    def read(self, table: pd.DataFrame, columns: Columns, notation: Notation) -> pd.Series:
        at = smiles_column(table, columns.names[0] if columns.names else None)
        if at is None and table.shape[1] > 1:
            raise InputError(f"None of {listing(table.columns)} holds SMILES; call one 'smiles'.")
        check_header(table.columns[at or 0])
        return as_text(table.iloc[:, at or 0]).astype(object)

    def named_groups(self, rows: np.ndarray, name: str) -> np.ndarray | None:
        return scaffolds(rows) if name == "scaffold" else None

    def problems(self, rows: np.ndarray) -> np.ndarray:
        return problems(rows)

    def keys(self, rows: np.ndarray) -> np.ndarray:
        return row_hashes(canonical(rows))

    def copies(self, rows: np.ndarray, keys: np.ndarray, grouped: bool) -> np.ndarray:
        # Neither fingerprints nor graphs tell stereoisomers apart.
        return self.keys(np.array([re.sub(r"[@/\\]", "", text) for text in rows], object))
