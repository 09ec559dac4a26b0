"""From the records of the runs to scores and verdicts."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qlassify.comparison.entries import Entry
from qlassify.comparison.results import Comparison
from qlassify.comparison.runs import Problem, Record, Split, probabilities_of
from qlassify.comparison.statistics import difference, largest_step
from qlassify.data.examples import Examples
from qlassify.estimators.metrics import METRICS, by_row, class_scores, confusion, scores


class Answers(NamedTuple):
    """What a model said of some rows. The last three fields are the arguments of a metric."""

    rows: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray


def summarise(
    problem: Problem,
    splits: Sequence[Split],
    entries: Sequence[Entry],
    records: dict[str, list[Record]],
    setup: Record,
) -> Comparison:
    """`records` has one list a label, in the order of `splits`."""
    examples, models, values, predictions, probabilities = problem.examples, {}, {}, {}, {}
    ends = np.cumsum([len(split.test) for split in splits])[:-1]
    for entry in entries:
        runs = records[entry.label]
        model = models[entry.label] = _describe(entry, runs)
        if errors := [run["error"] for run in runs if "error" in run]:
            model["error"] = errors[0]  # a score from the other runs alone would flatter it
            continue
        each = [
            Answers(
                s.test, examples.codes[s.test], np.array(run["predicted"]), probabilities_of(run)
            )
            for s, run in zip(splits, runs, strict=True)
        ]
        folds = len(splits) // (splits[-1].repeat + 1)
        pooled = [
            Answers(*map(np.concatenate, zip(*each[i : i + folds], strict=True)))
            for i in range(0, len(each), folds)
        ]
        model |= _measure(each, pooled, len(examples.classes), problem.metric) | _follow(runs)
        scored = _ranked_together(each, pooled) if problem.metric == "roc_auc" else pooled
        rows = np.concatenate([by_row(problem.metric, *answers[1:]) for answers in scored])
        values[entry.label] = np.split(rows, ends)
        table = probabilities[entry.label] = _out_of_fold(examples, each, folds)
        predictions[entry.label] = table["prediction"].droplevel("fold").unstack("repeat")
    _judge(problem, splits, entries, models, values)
    return Comparison(models, setup, predictions, probabilities)


def _judge(
    problem: Problem,
    splits: Sequence[Split],
    entries: Sequence[Entry],
    models: dict[str, Record],
    values: dict[str, list[np.ndarray]],
) -> None:
    """Give each model on trial its intervals, its verdict and its answers to the three questions."""
    step = largest_step(problem, splits)
    baselines = [e.label for e in entries if e.role == "classical" and e.label in values]
    best = max(baselines, key=lambda label: models[label][problem.metric] or 0, default=None)
    judged = [entry for entry in entries if entry.twin or entry.role == "quantum"]
    for entry in (entry for entry in judged if entry.label in values):
        controls = {e.control: e.label for e in entries if e.control and e.parent == entry.label}
        questions = {"twin": entry.twin, "no-quantum": controls.get("no-quantum"), "baseline": best}
        against = {
            rival: difference(
                [a - b for a, b in zip(values[entry.label], values[rival], strict=True)],
                splits,
                problem.examples.units,
                len(judged),
                step,
            )
            for rival in (entry.twin, *controls.values(), best)
            if rival in values
        }
        model = models[entry.label]
        model["against"] = {rival: interval[:3] for rival, interval in against.items()}
        model["questions"] = {
            question: {
                "rival": rival,
                "verdict": against[rival].verdict,
                **against[rival]._asdict(),
            }
            for question, rival in questions.items()
            if rival in against
        }
        if "twin" in model["questions"]:
            model["verdict"] = model["questions"]["twin"]["verdict"]
        if entry.role == "quantum":
            model["helped"] = [q["verdict"] for q in model["questions"].values()] == 3 * ["better"]


def _describe(entry: Entry, runs: list[Record]) -> Record:
    """Where tuning chose differently from run to run, `settings` has its commonest choice."""
    own = [run["settings"] for run in runs if "settings" in run] or [
        {"model": repr(entry.estimator)}
    ]
    settings = dict(Counter(tuple(each.items()) for each in own).most_common(1)[0][0])
    if (noise := getattr(entry.estimator, "noise", None)) is not None:
        settings["noise"] = repr(noise)
    names = "role", "about", "parent", "twin", "control", "point"
    return {**{name: getattr(entry, name) for name in names}, "settings": settings}


def _ranked_together(each: list[Answers], pooled: list[Answers]) -> list[Answers]:
    """The sets of rows that an AUC is taken over: single folds, unless one of them lacks a class.

    Pooling ranks one model's probabilities against another's, which lowers the area if their
    calibrations differ.
    """
    classes = len(np.unique(pooled[0].truth))
    return each if all(len(np.unique(a.truth)) == classes for a in each) else pooled


def _measure(each: list[Answers], pooled: list[Answers], classes: int, metric: str) -> Record:
    by_run, by_repeat = (
        pd.DataFrame([scores(*answers[1:]) for answers in group], dtype=float)
        for group in (each, pooled)
    )
    found: dict[str, Any] = by_repeat.mean().to_dict()
    if not (is_pooled := _ranked_together(each, pooled) is pooled):
        found["roc_auc"] = np.average(by_run["roc_auc"], weights=[len(a.rows) for a in each])
    found |= by_run[list(METRICS)].std().fillna(0).add_suffix("_std").to_dict()
    matrix = sum(confusion(answers.truth, answers.predicted, classes) for answers in pooled)
    return {
        **{name: None if np.isnan(value) else value for name, value in found.items()},
        **{f"{name}_by_run": by_run[name].dropna().tolist() for name in {"accuracy", metric}},
        "auc_is_pooled": is_pooled,
        "accuracy_by_repeat": by_repeat["accuracy"].tolist(),
        "confusion": np.asarray(matrix).tolist(),
        "by_class": {name: v.tolist() for name, v in class_scores(np.asarray(matrix)).items()},
    }


def _follow(runs: list[Record]) -> Record:
    """What the runs cost, chose and went through."""
    counts = [run["parameters"] for run in runs if "parameters" in run]
    curves: Record = {}
    for name in dict.fromkeys(name for run in runs for name in run.get("history", {})):
        table = pd.DataFrame(each := [run["history"].get(name, []) for run in runs])
        table = table.ffill(axis=1)  # or the mean would jump wherever a run ends
        curves[name] = {how: table.agg(how).tolist() for how in ("mean", "min", "max")}
        curves[name]["runs"] = each
    means = "seconds", "training_accuracy", "training_rows"
    shown = (
        "features",
        "circuits",
        "layers",
        "modules",
        "scales",
        "scale_names",
        "replacements",
        "has_probabilities",
    )
    return {
        "parameters": round(float(np.mean(counts))) if counts else None,
        **{name: float(np.mean([run[name] for run in runs])) for name in means},
        "tuned": [run["tuned"] for run in runs],
        "curves": curves,
        **{name: runs[0][name] for name in shown if name in runs[0]},
    }


def _out_of_fold(examples: Examples, each: list[Answers], folds: int) -> pd.DataFrame:
    rows, truth, predicted, probabilities = map(np.concatenate, zip(*each, strict=True))
    runs = np.repeat(np.arange(len(each)), [len(answers.rows) for answers in each])
    places = [examples.positions[rows], *np.divmod(runs, folds)]
    index = pd.MultiIndex.from_arrays(places, names=["row", "repeat", "fold"])
    table = pd.DataFrame(probabilities, index, [f"p_{label}" for label in examples.classes])
    table.insert(0, "prediction", examples.classes[predicted])
    table.insert(0, "label", examples.classes[truth])
    return table.sort_index()
