"""Labelled rows that are fit to learn from. `fit`, `train` and `compare` all start here."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, check_consistent_length

from qlassify.data.modalities import Modality
from qlassify.data.splits import linked
from qlassify.data.targets import find_classes, to_labels


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows that have a label and no problem."""

    modality: Modality
    X: Any
    y: np.ndarray  # as it was given: the labels, or the numbers that bins cut into them
    labels: np.ndarray
    groups: np.ndarray | None
    positions: np.ndarray  # of the rows, among all that were given

    @classmethod
    def of(
        cls,
        modality: Modality,
        rows: Any,
        y: Any,
        bins: Sequence[float] | None = None,
        labels: Sequence[Any] | None = None,
        groups: Any = None,
    ) -> Self:
        """Leave out the rows that have no class, and those that have a problem."""
        names, kept = to_labels(y, bins, labels)
        check_consistent_length(rows, kept, groups)
        usable, complaint = modality.usable(rows, kept)
        if complaint:
            logging.getLogger("qlassify").warning(f"{complaint}.")
            names, kept = names[usable[kept]], kept & usable
        at = np.flatnonzero(kept)
        X = rows if kept.all() else _safe_indexing(rows, at)
        groups = None if groups is None else np.ravel(np.asarray(groups, object))[at]
        return cls(modality, X, np.ravel(np.asarray(y))[at], names, groups, at)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> Self:
        """The examples at these positions."""
        return replace(
            self,
            X=_safe_indexing(self.X, rows),
            y=self.y[rows],
            labels=self.labels[rows],
            groups=None if self.groups is None else self.groups[rows],
            positions=self.positions[rows],
        )

    def in_memory(self) -> Self:
        """The same, for a machine that cannot read the files that `X` may stand for."""
        return replace(self, X=list(self.X)) if isinstance(self.X, Sequence) else self

    @cached_property
    def _classes_and_codes(self) -> tuple[np.ndarray, np.ndarray]:
        return find_classes(self.labels)

    @property
    def classes(self) -> np.ndarray:
        """The distinct labels, sorted."""
        return self._classes_and_codes[0]

    @property
    def codes(self) -> np.ndarray:
        """The class number of each row."""
        return self._classes_and_codes[1]

    @cached_property
    def keys(self) -> np.ndarray:
        """A number for each row, the same for duplicates."""
        return self.modality.keys(self.X)

    @cached_property
    def units(self) -> np.ndarray:
        """A number for each row, shared with its copies and its group. Splits keep each unit whole."""
        copies = self.modality.copies(self.X, self.keys, self.groups is not None)
        if self.groups is None:
            return linked(copies)
        numbers = pd.factorize(self.groups)[0]  # a missing value is no group
        return linked(copies, np.where(numbers < 0, -1 - np.arange(len(self)), numbers))
