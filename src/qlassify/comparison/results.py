"""From the records of the runs to a table and verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qlassify.comparison.entries import Entry
from qlassify.comparison.runs import Problem, Record, Split
from qlassify.comparison.statistics import difference
from qlassify.models.base import Classifier
from qlassify.models.metrics import METRICS, class_scores, confusion, scores
from qlassify.models.settings import resolve


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found.

    Attributes:
        models: Everything about each model, by label, as in results.json.
        setup: The data, splits, seeds and versions.
        predictions: For each model, its predicted label of each tested row, one column a repeat.
    """

    models: dict[str, Record]
    setup: Record
    predictions: dict[str, pd.DataFrame]

    @property
    def table(self) -> pd.DataFrame:
        """One row a model. Scores are pooled over folds; each `_std` is the spread over runs."""
        names = [
            "role",
            *(n + end for n in METRICS for end in ("", "_std")),
            "parameters",
            "seconds",
        ]
        rows = [
            {name: model.get(name) for name in (*names, "verdict", "error")}
            for model in self.models.values()
        ]
        table = pd.DataFrame(rows, pd.Index(list(self.models), name="model"))
        return table.astype(dict.fromkeys(names[1:], float) | {"parameters": "Int64"})

    @property
    def verdicts(self) -> dict[str, str]:
        """For each model with a twin: "better", "worse" or "not distinguishable"."""
        return {
            label: model["verdict"] for label, model in self.models.items() if "verdict" in model
        }

    def findings(self) -> list[str]:
        """The verdicts as sentences, then the best classical score, then any failures."""
        lines = []
        for label, verdict in self.verdicts.items():
            twin = self.models[label]["twin"]
            gap, low, high = (f"{100 * v:+.1f}" for v in self.models[label]["against"][twin])
            relation = (
                "not distinguishable from" if verdict.startswith("not") else f"{verdict} than"
            )
            lines.append(
                f"{label} is {relation} its classical twin: {gap} points ({low} to {high})."
            )
        table = self.table.dropna(subset="accuracy")
        quantum = table.loc[table["role"] == "quantum", "accuracy"]
        is_twin = table.index.str.endswith("[classical]")
        classical = table.loc[(table["role"] == "classical") | is_twin, "accuracy"]
        if len(quantum) and len(classical):
            lines.append(
                f"The best classical model, {classical.idxmax()}, scores {classical.max():.3f}; "
                f"the best quantum one, {quantum.idxmax()}, scores {quantum.max():.3f}."
            )
        return lines + [f"{k} failed. {m['error']}" for k, m in self.models.items() if "error" in m]

    def __repr__(self) -> str:
        table = self.table[["role", "accuracy", "accuracy_std", "f1", "parameters", "seconds"]]
        return "\n".join([*self.findings(), "", table.round(3).to_string()])


def summarise(
    problem: Problem,
    splits: Sequence[Split],
    entries: Sequence[Entry],
    records: dict[str, list[Record]],
    setup: Record,
) -> Comparison:
    """`records` has one list a label, in the order of `splits`."""
    models, right, predictions = {}, {}, {}
    for entry in entries:
        runs = records[entry.label]
        model = models[entry.label] = _describe(entry)
        if errors := [run["error"] for run in runs if "error" in run]:
            model["error"] = errors[0]  # a score from the other runs alone would flatter it
            continue
        model |= _measure(problem, splits, runs)
        pairs = [
            (split, np.array(run["predicted"])) for split, run in zip(splits, runs, strict=True)
        ]
        right[entry.label] = [(guess == problem.codes[s.test]).astype(int) for s, guess in pairs]
        pieces = [
            pd.DataFrame({"row": s.test, "repeat": s.repeat, "label": problem.classes[guess]})
            for s, guess in pairs
        ]
        predictions[entry.label] = pd.concat(pieces).pivot(
            index="row", columns="repeat", values="label"
        )
    judged = [entry for entry in entries if entry.twin]
    for entry in (e for e in judged if e.label in right and e.twin in right):
        rivals = [e.label for e in entries if e.label == entry.twin or e.parent == entry.label]
        intervals = {}
        for rival in filter(right.__contains__, rivals):
            gains = [a - b for a, b in zip(right[entry.label], right[rival], strict=True)]
            intervals[rival] = difference(gains, splits, problem.units, len(judged))
        models[entry.label] |= {"against": intervals, "verdict": intervals[str(entry.twin)].verdict}
    return Comparison(models, setup, predictions)


def _describe(entry: Entry) -> Record:
    model = entry.estimator
    settings = (
        {"model": model.name, **resolve(model)}
        if isinstance(model, Classifier)
        else {"model": repr(model)}
    )
    return {key: getattr(entry, key) for key in ("role", "about", "parent", "twin")} | {
        "settings": settings
    }


def _measure(problem: Problem, splits: Sequence[Split], runs: list[Record]) -> Record:
    classes = len(problem.classes)
    matrices = np.array(
        [
            confusion(problem.codes[split.test], np.array(run["predicted"]), classes)
            for split, run in zip(splits, runs, strict=True)
        ]
    )
    repeats = matrices.reshape(splits[-1].repeat + 1, -1, classes, classes).sum(1)
    pooled, each = (pd.DataFrame(map(scores, group)) for group in (repeats, matrices))
    found: dict[str, Any] = pooled.mean().to_dict()
    found |= each.std().fillna(0).add_suffix("_std").to_dict()
    counts = [run["parameters"] for run in runs if "parameters" in run]
    curves: Record = {}
    for name in runs[0].get("history", {}):
        table = pd.DataFrame([run["history"].get(name, []) for run in runs])
        curves[name] = {how: table.agg(how).tolist() for how in ("mean", "min", "max")}
    return {
        **found,
        "parameters": round(float(np.mean(counts))) if counts else None,
        **{k: float(np.mean([run[k] for run in runs])) for k in ("seconds", "training_accuracy")},
        "accuracy_by_run": each["accuracy"].tolist(),
        "accuracy_by_repeat": pooled["accuracy"].tolist(),
        "tuned": [run["tuned"] for run in runs],
        "confusion": repeats.sum(0).tolist(),
        "by_class": {name: v.tolist() for name, v in class_scores(repeats.sum(0)).items()},
        "curves": curves,
        **{key: runs[0][key] for key in ("features", "circuits", "scales") if key in runs[0]},
    }
