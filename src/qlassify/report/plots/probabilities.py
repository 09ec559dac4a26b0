"""Plots of the out-of-fold probabilities. A panel holds one model and its rivals."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sklearn.metrics import roc_curve

from qlassify.comparison.results import Comparison
from qlassify.comparison.statistics import LEVEL
from qlassify.report.plots.style import chosen, nth_colour, panels, short, styled

_DASHES = "-", "--", "-.", "-"
_RATES = np.linspace(0, 1, 401) ** 2  # denser where a ROC curve is steep
_FEWEST_IN_A_BIN = 5


class _Curve(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    score: float
    band: tuple[np.ndarray, ...] | None = None


@styled
def roc(result: Comparison, labels: Sequence[str] | None = None) -> Figure:
    """ROC curves: for the rarer of two classes, or the mean of each class against the rest."""
    positive = _positive(result)

    def curve(label: str) -> _Curve:
        truth, shares, sets = _answers(result, label)
        found = [
            np.interp(_RATES, *roc_curve(truth[rows] == code, shares[rows, code])[:2])
            for rows in (sets == number for number in np.unique(sets))
            for code in (np.unique(truth) if positive is None else [positive])
        ]
        area = result.models[label]["roc_auc"]
        return _Curve(np.append(0, _RATES), np.append(0, np.mean(found, 0)), area)

    names = "false positive rate", "true positive rate"
    return _beside_rivals(result, labels, "roc_auc", curve, "AUC", names)


@styled
def calibration(result: Comparison, labels: Sequence[str] | None = None) -> Figure:
    """How often a class is the true one, by the probability that it was given.

    That is the rarer of two classes, or else each row's likeliest. Bins of under five rows are not
    drawn, nor are models that give no probabilities. The band is the first model's Jeffreys interval.
    """
    positive = _positive(result)

    def curve(label: str) -> _Curve:
        truth, shares, _ = _answers(result, label)
        rows, repeats = np.arange(len(truth)), result.setup["repeats"]
        codes = shares.argmax(1) if positive is None else positive
        points = pd.DataFrame({"said": shares[rows, codes], "found": truth == codes})
        count = 10 if len(truth) >= 500 * repeats else 5
        bins = points.groupby((points["said"] * count // 1).clip(upper=count - 1))
        sizes = bins.size().to_numpy() / repeats
        said, found, sizes = np.c_[bins.mean(), sizes][sizes >= _FEWEST_IN_A_BIN].T
        band = tuple(
            stats.beta.ppf(tail, found * sizes + 0.5, (1 - found) * sizes + 0.5)
            for tail in ((1 - LEVEL) / 2, (1 + LEVEL) / 2)
        )
        errors = np.square(shares).sum(1) - 2 * shares[rows, truth] + 1
        brier = errors.mean() / (1 if positive is None else 2)
        return _Curve(said, found, brier, band)

    subject = "the likeliest class" if positive is None else result.setup["classes"][positive]
    names = f"probability of {short(subject)}", "observed frequency"
    return _beside_rivals(result, labels, "has_probabilities", curve, "Brier", names, marker="o")


def _beside_rivals(
    result: Comparison,
    labels: Sequence[str] | None,
    needs: str,
    curve: Callable[[str], _Curve],
    score: str,
    axis_names: tuple[str, str],
    **style: Any,
) -> Figure:
    """A panel for each of `labels`; by default for the models on trial, or all if there are none."""
    usable, curve = chosen(result, list(result.models), needs), functools.cache(curve)
    families = {
        label: dict.fromkeys([label, *(a["rival"] for a in model.get("questions", {}).values())])
        for label, model in chosen(
            result, labels or list(chosen(result, None, "questions")), needs
        ).items()
    } or {label: {label: None} for label in chosen(result, labels, needs)}
    figure, all_axes = panels(len(families), 3.2, across=2)
    for axes, family in zip(all_axes, families.values(), strict=True):
        axes.plot([0, 1], [0, 1], color="black", ls=":", lw=0.6)
        lines = []
        for i, (label, dashes) in enumerate(zip(family, _DASHES, strict=False)):
            if label in usable:
                x, y, value, band = curve(label)
                name = f" {short(label, 24)}: {value:.3f}"
                lines += axes.plot(
                    x, y, c=nth_colour(i), ls=dashes, label=name, zorder=4 - i / 2, **style
                )
                if band and i == 0:
                    axes.fill_between(x, band[0], band[1], color=nth_colour(0), alpha=0.12, lw=0)
        above: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
        axes.legend(handles=lines, title=score, alignment="left", labelspacing=0.25, **above)
        axes.set(xlabel=axis_names[0], ylabel=axis_names[1], xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    return figure


def class_numbers(result: Comparison, labels: pd.Series) -> np.ndarray:
    """The place of each label among the comparison's classes."""
    codes, names = pd.factorize(labels.to_numpy())
    return pd.Index(result.setup["classes"]).get_indexer(pd.Index(map(str, names)))[codes]


def _positive(result: Comparison) -> int | None:
    """The rarer of two classes, or None if there are more."""
    sizes = result.setup["class_sizes"]
    return int(sizes[1] <= sizes[0]) if len(sizes) == 2 else None


def _answers(result: Comparison, label: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The class number, the probabilities and the set of each row that the model was tested on.

    A set is the rows that one AUC is taken over: a fold, or all of a repeat's.
    """
    table = result.probabilities[label]
    truth = class_numbers(result, table["label"])
    shares = np.nan_to_num(table.iloc[:, 2:].to_numpy())
    levels = ["repeat"] if result.models[label]["auc_is_pooled"] else ["repeat", "fold"]
    return truth, shares, table.groupby(levels).ngroup().to_numpy()
