"""`compare`: folds x seeds x models."""

import itertools
import logging
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_consistent_length

from qlassify import __version__
from qlassify._utils.errors import InputError, check_choice, check_int
from qlassify._utils.files import PathLike
from qlassify._utils.identity import digest, own_code
from qlassify.comparison import sweeps
from qlassify.comparison.entries import Entry, Models, enter
from qlassify.comparison.fanout import Job, Ledger, execute
from qlassify.comparison.prepared import identified, prepare
from qlassify.comparison.results import Comparison
from qlassify.comparison.runs import Problem, Record, Split
from qlassify.comparison.summary import summarise
from qlassify.data.examples import Examples
from qlassify.data.modalities import recognise
from qlassify.data.splits import folds_of
from qlassify.estimators.metrics import GOALS, usual_goal
from qlassify.estimators.settings import MOST_TRIES

_log = logging.getLogger("qlassify")


def compare(
    X: Any,
    y: Any,
    models: Models | None = None,
    *,
    folds: int = 5,
    repeats: int = 3,
    groups: Any = None,
    test: tuple[Any, ...] | None = None,
    bins: Sequence[float] | None = None,
    labels: Sequence[Any] | None = None,
    metric: str | None = None,
    tune: int | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    sweep_mode: str = "train",
    controls: bool | Sequence[str] = True,
    baselines: bool | Sequence[str] = True,
    twins: Mapping[str, str] | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Score models on the same splits, and say of each quantum one whether its quantum part helped.

    Args:
        X: A table, images or SMILES.
        y: The labels, or numbers for `bins` and `labels` to cut into classes.
        models: Names, networks or scikit-learn estimators, or a dict of them by label. By
            default, the quantum models that suit the data. A classical one counts as a baseline.
        folds: Stratified folds. Duplicate rows always share one.
        repeats: Times that the folds are drawn anew or, with `test`, the number of seeds.
        groups: A value for each row; rows that share one share a fold. By default, a table's
            column of repeated IDs, if it has one; "none" for no groups.
        test: Inputs and targets to score on, in place of folds, and perhaps their groups.
        metric: "accuracy", "balanced_accuracy", "roc_auc" or "f1", for tuning and the verdict. By
            default accuracy, or balanced accuracy if a class has under a fifth of another's rows.
        tune: The most settings that each model may try on its training rows; 0 for none.
        sweep: Values to run the models at as well, by setting, such as `{"shots": [100, 1000]}`.
            "noise.NAME" is one kind of noise, and "rows" the number or share of training rows.
        sweep_mode: For noise and shots: "train" under each value, only "test" under it, or "both".
        controls: Whether to add each quantum model's controls, or which ones.
        baselines: Whether to add the classical baselines, or which ones.
        twins: For estimators of your own, the label that each is judged against.
        seed: Decides the folds and every model's seed.
        out: A folder that keeps each finished run. The same call then resumes from it.
        jobs: Worker processes; by default one a core, unless the work is tiny.
        cluster: The address of a Dask scheduler to run on instead.
        progress: Called with the runs done and their total.
    """
    one = plan(
        X, y, models, folds=folds, repeats=repeats, groups=groups, test=test, bins=bins,
        labels=labels, metric=metric, tune=tune, sweep=sweep, sweep_mode=sweep_mode,
        controls=controls, baselines=baselines, twins=twins, seed=seed,
    )  # fmt: skip
    return carry_out([one], out, jobs, cluster, progress)[0]


class Plan(NamedTuple):
    """A comparison that has not been run."""

    problem: Problem
    splits: list[Split]
    entries: list[Entry]
    runs: dict[str, list[Job]]  # by label, in the order of the splits
    setup: Record


def plan(
    X: Any,
    y: Any,
    models: Models | None,
    *,
    folds: int = 5,
    repeats: int = 3,
    groups: Any = None,
    test: tuple[Any, ...] | None = None,
    bins: Sequence[float] | None = None,
    labels: Sequence[Any] | None = None,
    metric: str | None = None,
    tune: int | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    sweep_mode: str = "train",
    controls: bool | Sequence[str] = True,
    baselines: bool | Sequence[str] = True,
    twins: Mapping[str, str] | None = None,
    seed: int = 0,
    showcase: bool = True,
) -> Plan:
    """The runs that `compare` would make. Without `showcase`, none keeps features or circuits."""
    check_int("seed", seed)
    examples, given = _examples(X, y, groups, test, bins, labels)
    metric = metric or usual_goal(examples.codes[~given])
    shared: dict[str, Any] = {"metric": check_choice("metric", metric, GOALS)}
    shared |= {} if tune is None else {"tune": check_int("tune", tune, 0, MOST_TRIES)}
    shared |= {} if bins is None else {"bins": bins, "labels": labels}
    problem = Problem(examples, shared["metric"], shared.get("tune", MOST_TRIES))
    splits = _splits(examples, given, folds, check_int("repeats", repeats, 1), seed)
    splits = splits if showcase else [replace(split, showcase=False) for split in splits]
    _check_classes(examples, splits, problem.metric)
    entries = enter(
        models, examples, shared, controls=controls, baselines=baselines, twins=twins or {}
    )
    entries += sweeps.points(entries, examples, splits, sweep or {}, sweep_mode)
    entries = [identified(entry, examples) for entry in entries]
    setup = _about_the_data(examples, given) | {
        "metric": problem.metric,
        "folds": None if given.any() else folds,
        "repeats": repeats,
        "tune": tune,
        "seed": seed,
        "run_seeds": [split.seed for split in splits],
        "versions": _versions(),
    }
    common = [setup["data_hash"], setup["versions"], shared, own_code()]
    runs = {entry.label: _jobs(entry, entries, splits, common) for entry in entries}
    return Plan(problem, splits, entries, runs, setup)


def carry_out(
    plans: Sequence[Plan],
    out: PathLike | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Comparison]:
    """Each plan's result. Their runs share the workers, in order, unless `out` has them already."""
    ledger = Ledger(None if out is None else Path(out) / "runs")
    every, problems = dict[str, Job](), dict[str, Problem]()
    for each in plans:
        own = {job.key: job for job in itertools.chain(*zip(*each.runs.values(), strict=True))}
        left = [job for job in own.values() if not ledger.has(job.key)]
        prepared = prepare((job.entry for job in left), each.problem.examples, each.splits)
        problems |= dict.fromkeys((j.key for j in left), replace(each.problem, prepared=prepared))
        every |= own
    pending = [every[key] for key in problems]
    done = len(every) - len(pending)
    size = f"{len(every):,} runs in {len(plans)} comparisons"
    if len(plans) == 1:
        size = f"{len(plans[0].runs)} models x {len(plans[0].splits)} runs"
    _log.info(size + (f", of which {done:,} are already done." if done else "."))

    def finish(key: str, record: Record) -> None:
        ledger.add(key, record)
        if progress:
            progress(len(ledger.records), len(every))

    def result(each: Plan) -> Comparison:
        records = {k: [ledger.records[job.key] for job in runs] for k, runs in each.runs.items()}
        return summarise(each.problem, each.splits, each.entries, records, each.setup)

    execute(problems, pending, finish, jobs, cluster)
    return list(map(result, plans))


def _about_the_data(examples: Examples, given: np.ndarray) -> Record:
    repeated = np.isin(examples.keys[given], examples.keys[~given])
    related = np.isin(examples.units[given], examples.units[~given]) & ~repeated
    return {
        "kind": examples.modality.name,
        "rows": len(examples),
        "classes": [str(label) for label in examples.classes],
        "class_sizes": np.bincount(examples.codes).tolist(),
        "features": examples.modality.features(examples.X),
        "test_rows": int(given.sum()),
        "test_rows_also_in_training": int(repeated.sum()),
        "test_rows_grouped_with_training": int(related.sum()),
        "independent_units": int(examples.units.max()) + 1,
        "grouped": examples.groups is not None,
        "data_hash": digest([examples.keys, examples.y, examples.units, _column_kinds(examples.X)]),
    }


def _examples(
    X: Any, y: Any, groups: Any, test: tuple[Any, ...] | None, bins: Any, labels: Any
) -> tuple[Examples, np.ndarray]:
    """The usable rows, and which of them were given as the test set."""
    modality, rows = recognise(X)
    if as_given := isinstance(groups, str):
        if groups != "none":
            raise InputError(f'groups must be a value for each row, or "none", but got {groups!r}.')
        groups = None
    check_consistent_length(rows, y, groups)
    training_rows = len(rows)
    if test is not None:
        test_X, test_y, test_groups = test[0], test[1], test[2] if len(test) > 2 else None
        check_consistent_length(test_X, test_y, test_groups)
        rows = modality.stacked(
            rows, recognise(test_X, [modality], who="The test set, like the rest,")[1]
        )
        y = np.concatenate([np.asarray(y), np.asarray(test_y)])
        if groups is not None:
            groups = [*groups, *([None] * len(test_y) if test_groups is None else test_groups)]
    if not as_given:
        rows, found = modality.grouped(rows, y if bins is None else None)
        groups = found if groups is None else groups
    examples = Examples.of(modality, modality.settled(rows), y, bins, labels, groups)
    given = examples.positions >= training_rows
    if test is not None and len(set(given)) < 2:
        raise InputError(
            "The training set and the test set must each have a row with a usable target."
        )
    if bins is not None and len(examples) < len(rows):
        _log.warning(
            f"{len(rows) - len(examples):,} rows are left out, "
            f"{len(rows) - training_rows - given.sum():,} of them test rows."
        )
    return examples, given


def _splits(
    examples: Examples, given: np.ndarray, folds: int, repeats: int, seed: int
) -> list[Split]:
    splits: list[Split] = []
    for repeat in range(repeats):
        draw, *seeds = (
            np.random.SeedSequence([seed, repeat])
            .generate_state(1 + check_int("folds", folds, 2))
            .tolist()
        )
        sides = [given]
        if not given.any():
            sides = folds_of(examples.codes, examples.units, folds, draw)
            if not all(side.any() for side in sides):
                raise InputError(
                    f"{examples.units.max() + 1} independent groups of rows cannot fill {folds} "
                    "folds; use fewer folds, or other groups."
                )
        for side, own in zip(sides, seeds, strict=False):
            splits.append(
                Split(repeat, np.flatnonzero(~side), np.flatnonzero(side), own, not splits)
            )
    return splits


def _check_classes(examples: Examples, splits: Sequence[Split], metric: str) -> None:
    """Raise if a run would train on one class, or if the test rows can have no AUC."""
    for split in splits:
        if len(left := np.unique(examples.codes[split.train])) < 2:
            raise InputError(
                "Each run must have two classes to train on, but one would have only "
                f"{examples.classes.tolist()[left[0]]!r}; another class needs training rows in "
                "at least two independent groups."
            )
    tested = np.concatenate([split.test for split in splits])
    if metric == "roc_auc" and len(np.unique(examples.codes[tested])) < 2:
        raise InputError("The metric roc_auc needs two classes in the test set, but it has one.")


def _jobs(
    entry: Entry, entries: Sequence[Entry], splits: Sequence[Split], common: Any
) -> list[Job]:
    """A run's key covers the estimator as it was given, with any code of the user's in it."""
    model = digest(
        [common, entry.estimator, entry.drafts, entry.rows, entry.tested, bool(entry.point)]
    )
    family = entry.parent or entry.label
    # A model is trained once for all that are only tested, and a costly encoder once for its controls.
    reused = entry.tested or any(other.tested and other.parent == entry.label for other in entries)
    costly = getattr(getattr(entry.estimator, "model", None), "reserve", None)
    return [
        Job(digest([model, vars(split)]), entry, split, family if reused or costly else None)
        for split in splits
    ]


def _column_kinds(X: Any) -> list[str]:
    return [f"{name} {dtype}" for name, dtype in getattr(X, "dtypes", {}).items()]


def _versions() -> dict[str, str]:
    libraries = {
        name: metadata.version(name) for name in ("torch", "numba", "numpy", "scikit-learn")
    }
    return {"qlassify": __version__, "python": platform.python_version(), **libraries}
