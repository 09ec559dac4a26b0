"""Which figures a report shows, and what it says under each."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from qlassify.comparison.results import Comparison
from qlassify.comparison.statistics import LEVEL
from qlassify.report import plots


class Picture(NamedTuple):
    """A figure, with the name of its files."""

    name: str
    title: str
    caption: str
    figure: Figure | Callable[[], Figure]  # a function, so that a worker can draw it
    zoom: float = 1.45  # on the page, over its size in print


def pictures(result: Comparison) -> Iterator[Picture]:
    """Every figure of a comparison. One that has nothing to show has no axes."""
    models, two = result.models, len(result.setup["classes"]) == 2
    main = [k for k, m in models.items() if m["role"] != "sweep" and not m["parent"]]
    quantum = [label for label in main if models[label]["role"] == "quantum"]
    twins = [models[label]["twin"] for label in quantum]
    paired = [label for label in models if label in quantum + twins] or main
    shown = list(dict.fromkeys(paired + main))
    yield Picture(
        "scores",
        "Scores",
        "The bar is the pooled score, and each dot is a run.",
        partial(plots.scores, result),
    )
    yield Picture(
        "verdicts",
        "Leads and their intervals",
        "A model is better than its rival where the whole interval lies above zero.",
        partial(plots.verdicts, result),
    )
    yield Picture(
        "sweep",
        "Sweeps",
        "Filled points were trained at their value. Hollow ones were trained without the change, "
        "and only tested under it. Bars are the standard deviation over runs.",
        partial(plots.sweep, result),
    )
    yield Picture(
        "roc",
        "ROC curves",
        f"On held-out rows, {'for the rarer class' if two else 'for each class against the rest'}, "
        f"averaged over {'runs' if two else 'classes and runs'}.",
        partial(plots.roc, result),
    )
    yield Picture(
        "calibration",
        "Calibration",
        "On the diagonal, probabilities mean what they say. Bins of under five rows are left out. "
        f"The band is the first model's {LEVEL:.0%} interval. A lower Brier score is better.",
        partial(plots.calibration, result),
    )
    yield Picture(
        "confusions",
        "Confusion matrices",
        "Held-out rows, as a mean over repeats. The shade is the share of the true class.",
        partial(plots.confusions, result, shown),
    )
    yield Picture(
        "class-scores",
        "Scores by class",
        "Each class against the rest.",
        partial(plots.class_scores, result, shown),
    )
    for curve in "loss", "accuracy":
        yield Picture(
            f"{curve}-by-epoch",
            f"{curve.title()} by epoch",
            "The mean and the envelope over runs; one that has ended keeps its last value. Nothing "
            "is chosen by the held-out curves.",
            partial(plots.curves, result, curve, shown),
        )
    drawn: list[Any] = []
    for label in quantum:
        for number, plan in enumerate(circuits := models[label].get("circuits", []), start=1):
            if plan not in drawn:
                drawn.append(plan)
                title = f"Circuit{f' {number}' * (len(circuits) > 1)} of {label}"
                yield Picture(
                    title, title, "In the first run.", partial(plots.circuit, plan), zoom=1.1
                )
    yield Picture(
        "scales",
        "Learned input scales",
        "The factor on each input of the circuit, in the first run.",
        partial(plots.scales, result, quantum or main),
    )
    yield Picture(
        "features",
        "Learned features",
        "t-SNE of what the last layer reads, in the first run. Training rows are faint.",
        partial(plots.features, result, paired),
    )
