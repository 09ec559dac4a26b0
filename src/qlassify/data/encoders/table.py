"""From a table as people keep it to a matrix of well-scaled numbers."""

import itertools
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from qlassify._utils.errors import InputError, check_choice
from qlassify._utils.limits import check_memory
from qlassify._utils.stored import Stored
from qlassify.data.cells import find_columns, forms_of_typed, row_hashes, typed
from qlassify.data.rows import as_frame
from qlassify.data.text import FLAGS, spelling

MOST_CATEGORIES = 64  # a column's rarer ones share the code of an unseen one
_LINEAR_RANGE = 4.0  # in spreads from the median; beyond it values are compressed
_MOST_WHITENED, _FAINTEST = 256, 3e-3  # columns; the variance below which a direction stays faint
_SHARES = [0, 0.1, 0.5, 0.9, 1]

Scaling = Literal["standard", "whitened", "plain", "range", "symmetric", "shared", "none"]

# The centre and the scale of each column.
_SCALINGS = {
    "standard": lambda x: (x.mean(0), x.std(0)),
    "whitened": lambda x: (x.mean(0), x.std(0)),
    "plain": lambda x: (x.mean(0), x.std(0)),
    "range": lambda x: (x.min(0), np.ptp(x, axis=0)),
    "symmetric": lambda x: ((x.min(0) + x.max(0)) / 2, np.ptp(x, axis=0) / 2),
    "shared": lambda x: (x.mean(0), np.sqrt(x.var(0).sum() / max(x.shape[1], 1))),
    "none": lambda x: (np.zeros(x.shape[1]), 1.0),
}


@dataclass(kw_only=True, eq=False, repr=False)
class TableEncoder(TransformerMixin, Stored, name="table-encoder", auto_wrap_output_keys=None):
    """Fills empty cells, scales numbers, and turns categories into 0/1 columns.

    An empty number becomes the column's median, and a 0/1 column marks it if training saw any.
    `forms_` remembers how each column was written, so that 9.500 later means what it meant then.

    Args:
        scaling: "standard" compresses outliers, then gives zero mean and unit variance;
            "whitened" then also undoes the correlations, if there are rows enough to know them; "plain"
            is "standard" without the compression; "range" maps the training range onto [0, 1], and
            "symmetric" onto [-1, 1]; "shared" centres each column and divides all by one spread,
            which keeps distances; "none" keeps the numbers' own units.
        clip: Whether a number outside the training range counts as the nearest end of it. Angles
            wrap around, so in a circuit a far value would otherwise land on some unrelated class.
    """

    scaling: Scaling = "standard"
    clip: bool = True

    def fit(self, X: Any, y: Any = None) -> Self:
        frame = as_frame(X)
        self.n_features_in_ = frame.shape[1]
        if all(isinstance(name, str) for name in frame.columns):
            find_columns(frame.columns, frame.columns)  # refuses a name that is there twice
            self.feature_names_in_ = frame.columns.to_numpy(object)
        frame = typed(frame)
        self.forms_ = forms_of_typed(frame)
        self.categories_ = [
            _common_categories(frame.iloc[:, j]) if form.startswith("text") else None
            for j, form in enumerate(self.forms_)
        ]
        numbers = frame.select_dtypes(float).to_numpy()
        self.has_gaps_ = np.isnan(numbers).any(0)
        check_memory(5 * numbers.nbytes, "Scaling the table", "use fewer rows or columns")
        numbers = np.where(np.isnan(numbers).all(0), 0, numbers)
        quantiles = np.quantile(numbers, _SHARES, axis=0).reshape(len(_SHARES), -1)
        if self.has_gaps_.any():  # this is far slower
            quantiles[:, self.has_gaps_] = np.nanquantile(numbers[:, self.has_gaps_], _SHARES, 0)
        self.low_, tenth, self.median_, ninth, self.high_ = quantiles
        spread = np.where(ninth > tenth, (ninth - tenth) / 2.563, self.high_ - self.low_)
        self.spread_ = np.where(spread > 0, spread, 1)  # a normal's deviation, if it is normal
        values = self._compress(numbers)
        centre, scale = _SCALINGS[check_choice("scaling", self.scaling, _SCALINGS)](values)
        self.centre_, self.scale_ = centre, np.where(self.high_ > self.low_, scale, 1)
        if self.scaling == "whitened":
            self.mixing_, self.reach_ = _whitening((values - self.centre_) / self.scale_)
        if not self.shape[0]:
            raise InputError("No feature is usable: each one is text that differs in every row.")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one encoded row."""
        categories = sum(len(found) for found in self.categories_ if found is not None)
        return (len(self.median_) + int(self.has_gaps_.sum()) + categories,)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """A name for each encoded column, such as "dose", "dose is empty" or "site=north"."""
        unnamed = [f"x{j}" for j in range(self.n_features_in_)]
        own = getattr(self, "feature_names_in_", unnamed)
        columns = list(
            zip(own if input_features is None else input_features, self.categories_, strict=True)
        )
        numbers = [name for name, found in columns if found is None]
        marks = [f"{name} is empty" for name in itertools.compress(numbers, self.has_gaps_)]
        levels = [
            f"{name}={value}" if value else f"{name} is empty"
            for name, found in columns
            for value in found or ()
        ]
        return np.array([*numbers, *marks, *levels], object)

    def transform(self, X: Any) -> np.ndarray:
        frame = self._select(X)
        check_memory(32 * len(frame) * self.shape[0], "The encoded table", "use fewer rows")
        numbers = frame.select_dtypes(float).to_numpy()
        scaled = (self._compress(numbers) - self.centre_) / self.scale_
        if self.scaling == "whitened" and self.mixing_ is not None:
            reach = self.reach_ if self.clip else np.inf
            scaled = (scaled @ self.mixing_).clip(-reach, reach)
        blocks = [scaled]
        blocks.append(np.isnan(numbers[:, self.has_gaps_]))
        for j, found in enumerate(self.categories_):
            if found is not None:
                blocks.append(self._codes(frame, j)[:, None] == np.arange(len(found)))
        return np.hstack(blocks, dtype=np.float64)

    def outside(self, X: Any) -> np.ndarray:
        """Whether each cell is an unknown category, or beyond its training range by over its width."""
        numbers = (frame := self._select(X)).select_dtypes(float).to_numpy()
        margin = np.where(self.high_ > self.low_, self.high_ - self.low_, np.inf)
        far = np.zeros((len(numbers), self.n_features_in_), bool)
        is_number = np.array([found is None for found in self.categories_])
        far[:, is_number] = (numbers < self.low_ - margin) | (numbers > self.high_ + margin)
        for j in np.flatnonzero(~is_number).tolist():
            far[:, j] = (self._codes(frame, j) < 0) & (frame.iloc[:, j] != "")
        return far

    def hashes(self, X: Any) -> np.ndarray:
        """A fingerprint of each row's features."""
        return row_hashes(self._select(X))

    def _select(self, X: Any) -> pd.DataFrame:
        """The training columns, by name if both tables have names, typed as in training."""
        frame = as_frame(X)
        if hasattr(self, "feature_names_in_") and any(isinstance(c, str) for c in frame.columns):
            frame = frame.iloc[:, find_columns(self.feature_names_in_, frame.columns)]
        elif frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} features, but qlassify is expecting "
                f"{self.n_features_in_} features as input."
            )
        return typed(frame, self.forms_)

    def _codes(self, frame: pd.DataFrame, position: int) -> np.ndarray:
        """Each cell's place among its column's categories, or -1."""
        column, known = frame.iloc[:, position].cat, self.categories_[position] or []
        places = {name: place for place, name in enumerate(known)}
        if self.forms_[position] == "text":
            places = _with_other_spellings(places)
        # Training may have seen a value in single quotes.
        found = [places.get(value, places.get(f"'{value}'", -1)) for value in column.categories]
        return np.array(found, int)[column.codes]

    def _compress(self, numbers: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(numbers), self.median_, numbers)
        clipped = self.clip | (self.low_ == self.high_)  # a constant column has taught nothing
        np.clip(filled, self.low_, self.high_, out=filled, where=clipped)
        if self.scaling not in ("standard", "whitened"):
            return filled
        return np.arcsinh((filled - self.median_) / self.spread_ / _LINEAR_RANGE)


def _with_other_spellings(places: dict[str, int]) -> dict[str, int]:
    """Each category's place under its `spelling` too and, for a yes or a no, under all `FLAGS`."""
    spelled = {spelling(name): place for name, place in places.items()}
    answers, places = spelled.keys() - {""}, spelled | places
    if answers not in ({"true", "false"}, {"yes", "no"}):
        return places
    truth = {FLAGS[name]: places[name] for name in answers}
    return places | {flag: truth[value] for flag, value in FLAGS.items()}


def _whitening(x: np.ndarray) -> tuple[np.ndarray | None, float]:
    """The matrix that decorrelates standardised columns and moves them least, and its largest output.

    A signal that hides in the small differences between correlated columns then stands out.
    """
    if not 1 < x.shape[1] <= min(len(x) / 3, _MOST_WHITENED) or not x.any():
        return None, 0.0
    variances, axes = np.linalg.eigh(x.T @ x / len(x))
    mixing = axes / np.sqrt(variances.clip(0) + _FAINTEST) @ axes.T
    mixing /= (x @ mixing).std()
    return mixing, float(abs(x @ mixing).max())


def _common_categories(column: pd.Series) -> list[str]:
    """The categories worth a column of their own: one that occurs once teaches nothing."""
    counts = (
        column.astype(object)
        .value_counts()
        .sort_index()
        .sort_values(ascending=False, kind="stable")
    )
    counts = counts if len(column) < 20 else counts[counts > 1]
    return sorted(counts.index[:MOST_CATEGORIES])
