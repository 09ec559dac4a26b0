"""One run: tune, fit and predict one model on one split. This is what a worker executes."""

import base64
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline

from qlassify._utils.threads import one_thread
from qlassify.comparison.entries import Entry, seeded_clone
from qlassify.comparison.foreign import answers, fit_as_ours
from qlassify.data.encoders.pretrained import Prepared, lent
from qlassify.data.examples import Examples
from qlassify.data.splits import assign
from qlassify.estimators.classifier import Classifier
from qlassify.estimators.layers import quantum_layers
from qlassify.estimators.simulate import simulate
from qlassify.sim.diagram import drawing
from qlassify.training.loop import Watch

Record: TypeAlias = dict[str, Any]  # plain JSON

_SHOWN_ROWS, _SHOWN_FEATURES, _SHOWN_MODULES = 500, 30, 12


@dataclass(frozen=True, eq=False)
class Problem:
    """The data of a comparison, and the rules that hold for every model."""

    examples: Examples
    metric: str
    tune: int  # the most settings that another library's estimator may try
    prepared: Sequence[Prepared] = ()  # the features of pretrained backbones


@dataclass(frozen=True, eq=False)
class Split:
    """Which rows a run trains and tests on, and its seed."""

    repeat: int
    train: np.ndarray
    test: np.ndarray
    seed: int
    showcase: bool  # whether the report shows this run's circuit and features


def run(problem: Problem, entry: Entry, split: Split, memo: dict[str, Any]) -> Record:
    """The run's record, or {"error": why} if the model failed. Runs on one split share `memo`."""
    try:
        with one_thread(), lent(problem.prepared):
            return _run(problem, entry, split, memo)
    except Exception as error:  # one model's failure must not cost the others their results
        return {"error": f"{type(error).__name__}: {error}"}


def probabilities_of(record: Record) -> np.ndarray:
    """A run's probabilities for its test rows: (rows, classes)."""
    numbers = np.frombuffer(base64.b64decode(record["probabilities"]), "<f8")
    return numbers.reshape(len(record["predicted"]), -1)


def _run(problem: Problem, entry: Entry, split: Split, memo: dict[str, Any]) -> Record:
    examples, rows = problem.examples, _training_rows(problem.examples, entry, split)
    if (key := f"model {entry.parent if entry.tested else entry.label}") not in memo:
        start = time.perf_counter()
        memo[key] = *_fitted(problem, entry, split, rows, memo), time.perf_counter() - start
    model, tuned, seconds = memo[key]
    model, start = simulate(model, **entry.tested) if entry.tested else model, time.perf_counter()
    codes, probabilities = answers(model, examples.take(split.test).X, examples.classes)
    record = {
        "predicted": codes.tolist(),
        "probabilities": base64.b64encode(probabilities.astype("<f8").tobytes()).decode(),
        "has_probabilities": hasattr(model, "predict_proba"),
        "seconds": seconds + time.perf_counter() - start,
        "training_rows": len(rows),
        "tuned": tuned,
    }
    seen = np.random.default_rng(0).permutation(rows)[:_SHOWN_ROWS]
    own = answers(model, examples.take(seen).X, examples.classes)[0]
    record["training_accuracy"] = float((own == examples.codes[seen]).mean())
    if isinstance((steps := _steps(model))[-1], Classifier):
        record |= _details(steps[-1])
        record |= _showcase(examples, steps, split) if split.showcase and not entry.point else {}
    return record


def _details(model: Classifier) -> Record:
    stages = model.model.search.stages if model.settings_["tune"] > 1 else ()
    searched = {name for stage in stages for candidate in stage for name in candidate}
    searched -= set(model.given_settings())
    return {
        "parameters": model.n_parameters,
        "history": model.history_,
        "settings": {"model": model.name, **model.settings_},
        "replacements": model.replacements_,
        "tuned": {name: value for name, value in model.settings_.items() if name in searched},
    }


def _training_rows(examples: Examples, entry: Entry, split: Split) -> np.ndarray:
    """The split's, or for a learning curve a share of each class among them."""
    if entry.rows is None:
        return split.train
    share = entry.rows if entry.rows <= 1 else entry.rows / len(split.train)
    if share >= 1:
        return split.train
    units = np.unique(examples.units[split.train], return_inverse=True)[1]
    return split.train[
        assign(examples.codes[split.train], units, [share, 1 - share], split.seed) == 0
    ]


def _steps(model: Any) -> list[Any]:
    """What a row goes through in a fitted model, within any pipelines and searches."""
    if isinstance(model, Pipeline):
        used = (step for _, step in model.steps if step not in (None, "passthrough"))
        return [inner for step in used for inner in _steps(step)]
    return _steps(model.best_estimator_) if hasattr(model, "best_estimator_") else [model]


def _fitted(
    problem: Problem, entry: Entry, split: Split, rows: np.ndarray, memo: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """The trained model, and the settings that were chosen for it here."""
    model, training = seeded_clone(entry.estimator, split.seed), problem.examples.take(rows)
    if isinstance(model, Classifier):
        followed = np.random.default_rng(0).permutation(split.test)[: 2 * _SHOWN_ROWS]
        held = problem.examples.take(followed)
        watch = Watch(held_out=(held.X, held.y), memo=memo)
        own = "none" if training.groups is None else training.groups
        return model.fit(training.X, training.y, watch=watch, groups=own), {}
    if isinstance(model, Pipeline) and isinstance(model[-1], Classifier):
        groups = {f"{model.steps[-1][0]}__groups": training.units}
        return model.fit(training.X, training.labels, **groups), {}
    return fit_as_ours(model, training, problem.tune, problem.metric, split.seed)


def _about(layer: Any) -> str:
    """A layer, in the words of a methods paragraph."""
    circuit, readout = layer.circuit, re.sub("(?<=.)([A-Z])", r" \1", type(layer.readout).__name__)
    photons = f"{sum(layer.input_state)} photons in " if hasattr(layer, "input_state") else ""
    return (
        f"{photons}{circuit.width} {'modes' if photons else 'qubits'}, {layer.n_inputs:,} inputs, "
        f"{len(layer.weights):,} weights and {layer.n_outputs:,} outputs ({readout.lower()})"
    )


def _showcase(examples: Examples, steps: list[Any], split: Split) -> Record:
    random = np.random.default_rng(0)
    test = random.permutation(split.test)[:_SHOWN_ROWS]
    rows = np.concatenate([test, random.permutation(split.train)])[:_SHOWN_ROWS]
    X, model = examples.take(rows).X, steps[-1]
    for step in steps[:-1]:
        X = step.transform(X) if hasattr(step, "transform") else X  # a resampler only trains
    features = np.nan_to_num(model.embed(X).real)
    if min(features.shape) > _SHOWN_FEATURES:
        features = PCA(_SHOWN_FEATURES, random_state=0).fit_transform(features)
    scales, modules = model.input_scales(), [type(m).__name__ for m in model.network_.children()]
    names: Any = getattr(model.encoder_, "get_feature_names_out", list)()
    return {
        "features": {
            "values": features[:, : 4 * _SHOWN_FEATURES].astype(np.float32).tolist(),
            "classes": examples.codes[rows].tolist(),
            "held_out": len(test),
        },
        "circuits": [drawing(layer) for layer in quantum_layers(model.network_)],
        "layers": list(map(_about, quantum_layers(model.network_))),
        "modules": modules if len(modules) <= _SHOWN_MODULES else [],
        "scales": scales,
        "scale_names": [str(name) for name in names] if len(names) == len(scales) else None,
    }
