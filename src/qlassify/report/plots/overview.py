"""Plots that set the models side by side."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qlassify._utils.errors import check_choice
from qlassify.comparison.results import Comparison
from qlassify.comparison.statistics import LEVEL
from qlassify.estimators.metrics import METRICS
from qlassify.report.plots.style import (
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    chosen,
    nth_colour,
    panels,
    short,
    styled,
)
from qlassify.report.tables import majority_scores, way_of

_VERDICTS = {"better": GREEN, "worse": ORANGE}
_MOST_VALUES_NAMED = 8


@styled
def verdicts(result: Comparison) -> Figure:
    """Each model's lead over its twin, its no-quantum control and the best baseline, with intervals."""
    models = chosen(result, None, "questions")
    answers = [(label, a) for label, model in models.items() for a in model["questions"].values()]
    figure, all_axes = panels(min(len(answers), 1), 0.6 + 0.19 * len(answers), across=1)
    for axes in all_axes:
        places = [i + list(models).index(label) / 2 for i, (label, _) in enumerate(answers)]
        for y, (_, answer) in zip(places, answers, strict=True):
            ends = [100 * answer[key] for key in ("low", "difference", "high")]
            colour = _VERDICTS.get(answer["verdict"], GREY)
            axes.plot(ends, 3 * [y], "o-", markevery=[1], color=colour)
        names = [f"{short(label, 24)} against {short(a['rival'], 32)}" for label, a in answers]
        axes.set_yticks(places, names)
        axes.axvline(0, color="black", lw=0.6)
        metric = METRICS[result.setup["metric"]]
        axes.set_xlabel(f"lead in {metric}, in points, with its {LEVEL:.0%} interval")
        axes.set_ylim(places[-1] + 0.7, -0.7)
        axes.grid(axis="x")
    return figure


@styled
def scores(result: Comparison, metric: str | None = None) -> Figure:
    """Each model's pooled score, over the scores of its single runs, and the majority line.

    Args:
        metric: The verdict's by default, or "accuracy".
    """
    known = dict.fromkeys([result.setup["metric"], "accuracy"])
    metric = check_choice("metric", metric or result.setup["metric"], known)
    models = chosen(result, None, f"{metric}_by_run")
    figure, all_axes = panels(min(len(models), 1), 0.8 + 0.19 * len(models), across=1)
    for axes in all_axes:
        for i, model in enumerate(models.values()):
            runs, colour = model[f"{metric}_by_run"], COLOURS[model["role"]]
            axes.scatter(runs, i + np.linspace(-0.2, 0.2, len(runs)), 9, colour, alpha=0.5, lw=0)
            axes.plot([model[metric]] * 2, [i - 0.3, i + 0.3], color=colour, lw=2.2)
        axes.legend(
            handles=[_majority_line(axes.axvline, result, metric)],
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderaxespad=0,
        )
        axes.set_yticks(range(len(models)), [short(label, 44) for label in models])
        axes.set(xlabel=METRICS[metric], ylim=(len(models) - 0.4, -0.6))
        axes.grid(axis="x")
    return figure


def accuracies(result: Comparison) -> Figure:
    """Each model's pooled accuracy, over the accuracy of its single runs."""
    return scores(result, "accuracy")


@styled
def sweep(result: Comparison) -> Figure:
    """The verdict's metric along each swept setting, with its deviation over runs.

    Points on a solid line were trained at their value. Hollow ones, on a dashed line, were
    trained with the model's own and only tested at theirs.
    """
    metric, table = result.setup["metric"], result.sweep
    table["value"] = pd.Series(
        {k: result.models[k]["point"]["value"] for k in table.index}, dtype=object
    )
    table = table.dropna(subset=metric)
    settings, owners = table.groupby("setting", sort=False), list(table["model"].unique())
    most_lines = max((len(p.groupby(["model", "way"])) for _, p in settings), default=0)
    figure, all_axes = panels(len(settings), 2.4 + 0.14 * most_lines, across=2)
    for axes, (setting, points) in zip(all_axes, settings, strict=True):
        places, lines = _place_values(axes, str(setting), list(points["value"].unique())), []
        for (label, way), line in points.groupby(["model", "way"], sort=False):
            line = line.assign(x=[places[value] for value in line["value"]]).sort_values("x")
            lines.append(
                axes.errorbar(
                    line["x"],
                    line[metric],
                    line[f"{metric}_std"],
                    fmt="o--" if way == "tested" else "o-",
                    mfc="white" if way == "tested" else None,
                    color=nth_colour(owners.index(label)),
                    elinewidth=2.5 if way == "tested" else 0.6,
                    ecolor=(nth_colour(owners.index(label)), 0.25 if way == "tested" else 1),
                    capsize=0 if way == "tested" else 2,
                    label=f" {short(label)}, {way_of(way)}",
                )
            )
        lines.append(_majority_line(axes.axhline, result, metric))
        axes.legend(handles=lines, loc="lower left", bbox_to_anchor=(0, 1), handlelength=3)
        axes.set(xlabel=setting, ylabel=METRICS[metric])
        axes.grid(axis="y")
        if axes is not all_axes[0]:
            axes.sharey(all_axes[0])
            axes.autoscale(axis="y")
    return figure


def _majority_line(draw: Any, result: Comparison, metric: str) -> Any:
    score = majority_scores(result)[metric]
    return draw(score, color="black", ls=":", lw=0.9, label=f" majority class: {score:.3f}")


def _place_values(axes: Axes, setting: str, values: list[Any]) -> dict[Any, float]:
    """Where each value goes along x: numbers to scale, and anything else in the order given."""
    if all(type(value) in (int, float) and np.isfinite(value) for value in values):
        places = {value: value for value in values}
        names = {value: f"{value:.7g}" for value in values}
        if setting == "shots" and 0 in values:  # which stands for endlessly many
            places[0], names[0] = 10 * max(*values, 1), "exact"
        sizes = [place for place in places.values() if place > 0]
        if sizes and max(sizes) >= 30 * min(sizes) and min(values) >= 0:
            axes.set_xscale("symlog", linthresh=min(sizes))
            axes.minorticks_off()
        named = sorted(values, key=places.__getitem__)
        named = named[:: -1 - (len(values) - 1) // _MOST_VALUES_NAMED]
    else:
        places, named = {value: i for i, value in enumerate(values)}, values
        names = dict(zip(values, _differences(list(map(str, values))), strict=True))
    slant: Any = {"rotation": 25, "ha": "right"} if sum(len(names[v]) for v in named) > 40 else {}
    axes.set_xticks([places[value] for value in named], [names[value] for value in named], **slant)
    return places


def _differences(texts: list[str]) -> list[str]:
    """Short names for values such as noise models: the arguments that they do not all share."""
    arguments = [re.findall(r"\w+=[^,)]+", text) for text in texts]
    calls = [each for each in arguments if each]
    own = ([a for a in each if not all(a in other for other in calls)] for each in arguments)
    return [short(", ".join(each) or text, 30) for each, text in zip(own, texts, strict=True)]
