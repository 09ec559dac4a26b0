"""Plots with a panel for each model."""

import re
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.manifold import TSNE

from qlassify._utils.errors import check_choice
from qlassify.comparison.results import Comparison
from qlassify.report.plots.style import (
    COLOURS,
    GREY,
    MOST_TICKS,
    ORANGE,
    PAGE,
    chosen,
    name_ticks,
    nth_colour,
    panels,
    short,
    styled,
)

_MOST_POINTS, _MOST_SCALES = 300, 30
_SIDES = {"": ("training", GREY), "held_out_": ("held-out", ORANGE)}  # by the prefix of a curve
CURVES = {
    prefix + metric: f"{side} {metric}"
    for metric in ("loss", "accuracy")
    for prefix, (side, _) in _SIDES.items()
}
_DASHES = "-", "--", ":"  # once the colours run out


@styled
def curves(
    result: Comparison, metric: str = "accuracy", labels: Sequence[str] | None = None
) -> Figure:
    """The "accuracy" or "loss" by epoch: the mean over runs, within their envelope.

    A network's second path, such as GLASE's surrogate, is dashed.
    """
    models = {k: m for k, m in chosen(result, labels, "curves").items() if metric in m["curves"]}
    figure, all_axes = panels(len(models), 1.6)
    named: set[str] = set()
    for axes, (label, model) in zip(all_axes, models.items(), strict=True):
        for key, curve in model["curves"].items():
            if not (found := re.fullmatch(rf"(held_out_)?(?:(\w+)_)?{metric}", key)):
                continue
            (name, colour), path = _SIDES[found[1] or ""], found[2]
            epochs = np.arange(len(curve["mean"])) + 1
            axes.fill_between(epochs, curve["min"], curve["max"], color=colour, alpha=0.2, lw=0)
            name += f", {path} path" if path else ""
            axes.plot(epochs, curve["mean"], "--" if path else "-", color=colour, label=name)
        axes.set(title=short(label, 32), xlabel="epoch", ylabel=metric)
        if not named.issuperset(names := axes.get_legend_handles_labels()[1]):
            named.update(names)
            axes.legend(fontsize=6, labelspacing=0.2, frameon=True, edgecolor="none")
        if axes is not all_axes[0]:
            axes.sharey(all_axes[0])
            axes.autoscale()
    return figure


@styled
def overlay(
    result: Comparison,
    labels: Sequence[str] | None = None,
    names: Sequence[str] = ("held_out_accuracy",),
) -> Figure:
    """The mean curves of several models on shared axes.

    Args:
        names: A panel each: "loss", "accuracy", "held_out_loss" or "held_out_accuracy".
    """
    models = chosen(result, labels, "curves")
    for name in names:
        check_choice("A curve", name, CURVES)
    names = [name for name in names if any(name in model["curves"] for model in models.values())]
    figure, all_axes = panels(len(names), 2.0, across=2)
    lines = {}
    for axes, name in zip(all_axes, names, strict=True):
        for i, (label, model) in enumerate(models.items()):
            if curve := model["curves"].get(name):
                epochs, dashes = np.arange(len(curve["mean"])) + 1, _DASHES[i // 8 % len(_DASHES)]
                (lines[label],) = axes.plot(epochs, curve["mean"], dashes, c=nth_colour(i), lw=1)
        axes.set(xlabel="epoch", ylabel=CURVES[name])
        axes.grid(axis="y")
    if lines:
        keys, columns = [f" {short(label, 24)}" for label in lines], 3 * min(len(names), 2)
        figure.legend(lines.values(), keys, loc="outside lower center", ncols=columns)
    return figure


@styled
def confusions(
    result: Comparison, labels: Sequence[str] | None = None, errors: bool = False
) -> Figure:
    """Confusion matrices, in rows for one repeat. `errors` adds each count's Poisson error."""
    models, classes = chosen(result, labels, "confusion"), result.setup["classes"]
    letters = len(classes) * max(map(len, classes))
    across = 4 if len(classes) <= 3 and letters <= 24 else 3 if len(classes) <= 6 else 2
    figure, all_axes = panels(len(models), 0.95 * PAGE / across, across)
    edges, size = np.arange(len(classes) + 1) - 0.5, min(7.5, 140 / len(classes))
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if letters > 24 else {}
    slant = {"rotation": 90} if len(classes) > 10 else slant
    for axes, (label, model) in zip(all_axes, models.items(), strict=True):
        counts = np.array(model["confusion"]) / result.setup["repeats"]
        shares = counts / counts.sum(1, keepdims=True).clip(1e-9)
        axes.pcolormesh(
            edges, edges, shares, cmap="Purples", vmin=0, vmax=1, rasterized=len(classes) > 20
        )
        for (i, j), count in np.ndenumerate(counts) if len(classes) <= 12 else ():
            text = f"{round(count, 1 if count < 100 else 0):.9g}" + errors * f" ± {count**0.5:.0f}"
            colour = "white" if shares[i, j] > 0.6 else "black"
            axes.text(j, i, text if count else "", ha="center", va="center", color=colour, size=6.5)
        name_ticks(axes.xaxis, classes, size=size, **slant)
        _name_rows(axes, classes, "true", size=size)
        axes.set(title=short(label, 24), xlabel="predicted", ylim=edges[[-1, 0]])
    return figure


@styled
def class_scores(result: Comparison, labels: Sequence[str] | None = None) -> Figure:
    """Precision, recall and F1 of each class."""
    models, classes = chosen(result, labels, "by_class"), result.setup["classes"]
    size = 4 if len(classes) <= MOST_TICKS else 2
    figure, all_axes = panels(
        len(models), 0.8 + 0.14 * (len(classes) if len(classes) <= MOST_TICKS else 12)
    )
    for axes, (label, model) in zip(all_axes, models.items(), strict=True):
        for name, marker in {"precision": "<", "recall": ">", "f1": "o"}.items():
            axes.plot(
                model["by_class"][name], range(len(classes)), marker, ms=size, alpha=0.8, label=name
            )
        _name_rows(axes, classes, "class")
        axes.set(title=short(label, 32), ylim=(len(classes) - 0.5, -0.5))
        axes.grid(axis="x")
        if axes is not all_axes[0]:
            axes.sharex(all_axes[0])
            axes.autoscale(axis="x")
    if all_axes:
        figure.legend(
            *all_axes[0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=3,
        )
    return figure


@styled
def features(result: Comparison, labels: Sequence[str] | None = None) -> Figure:
    """t-SNE of what each model's last layer reads. Training rows are faint."""
    models, classes = chosen(result, labels, "features"), result.setup["classes"]
    figure, all_axes = panels(len(models), 2.1, across=4 if len(models) % 4 == 0 else 3)
    palette = mpl.colormaps["tab10" if len(classes) <= 10 else "tab20"]
    for axes, (label, model) in zip(all_axes, models.items(), strict=True):
        values, codes = (np.array(model["features"][key]) for key in ("values", "classes"))
        rows = np.linspace(0, len(codes) - 1, min(len(codes), _MOST_POINTS)).round().astype(int)
        values, codes = values[rows], codes[rows]
        points = np.pad(values, [(0, 0), (0, 1)])
        if values.shape[1] > 2 and values.std(0).any():
            perplexity = min(30, (len(values) - 1) / 3)
            tsne = TSNE(perplexity=perplexity, max_iter=300, angle=0.8, random_state=0)
            points = tsne.fit_transform(values)
        alpha: Any = np.where(rows < model["features"]["held_out"], 0.95, 0.3)
        colours = palette(codes % palette.N, alpha)
        axes.scatter(points[:, 0], points[:, 1], 8, colours, lw=0)
        axes.set(title=short(label, 24), xticks=[], yticks=[])
    if all_axes and len(classes) <= palette.N:
        keys = [Rectangle((0, 0), 1, 1, color=palette(i)) for i in range(len(classes))]
        names = [f" {short(name)}" for name in classes]
        columns = int(figure.get_figwidth() / (0.6 + 0.06 * max(map(len, names))))
        figure.legend(keys, names, loc="outside lower center", ncols=columns)
        figure.set_figheight(figure.get_figheight() + 0.16 * (len(names) // columns))
    return figure


@styled
def scales(result: Comparison, labels: Sequence[str] | None = None) -> Figure:
    """The factor that each model learned for each input of its circuit; of many, the 30 largest."""
    models = chosen(result, labels, "scales")
    longest = max((len(model["scales"]) for model in models.values()), default=0)
    figure, all_axes = panels(len(models), 0.7 + 0.14 * min(longest, _MOST_SCALES), across=2)
    for axes, (label, model) in zip(all_axes, models.items(), strict=True):
        values = np.array(model["scales"])
        names = model.get("scale_names") or [f"input {i}" for i in range(len(values))]
        shown = np.sort(np.argsort(-abs(values))[:_MOST_SCALES])
        axes.barh(range(len(shown)), values[shown], color=COLOURS[model["role"]])
        axes.set_yticks(range(len(shown)), [short(names[i], 28) for i in shown])
        part = f" (the {len(shown)} largest of {len(values):,})" * (len(shown) < len(values))
        axes.set(title=short(label, 32), xlabel=f"scale{part}", ylim=(len(shown) - 0.4, -0.6))
    return figure


def _name_rows(axes: Axes, classes: Sequence[str], title: str, **style: Any) -> None:
    """Only the panels on the left name the classes, which leaves the others more room."""
    if (place := axes.get_subplotspec()) and place.is_first_col():
        name_ticks(axes.yaxis, classes, **style)
        axes.set_ylabel(title)
    else:
        axes.set_yticks([])
