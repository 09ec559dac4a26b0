"""A methods paragraph, made from what was run."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from qlassify.comparison.foreign import most_tries
from qlassify.comparison.results import Comparison
from qlassify.comparison.runs import Record
from qlassify.comparison.statistics import LEVEL, POWER
from qlassify.estimators.metrics import METRICS
from qlassify.estimators.settings import MOST_TRIES
from qlassify.models.catalog import MODELS
from qlassify.report.tables import majority_scores, setting, tuning_choices

_SOURCES = {
    "folds": "C. Nadeau and Y. Bengio, Inference for the generalization error, "
    "Machine Learning 52, 239 (2003).",
    "auc": "E. R. DeLong, D. M. DeLong and D. L. Clarke-Pearson, Comparing the areas under two or "
    "more correlated receiver operating characteristic curves: a nonparametric approach, "
    "Biometrics 44, 837 (1988).",
    "ansatz": "S. Sim, P. D. Johnson and A. Aspuru-Guzik, Expressibility and entangling capability "
    "of parameterized quantum circuits for hybrid quantum-classical algorithms, "
    "arXiv:1905.10876 (2019).",
    "torch": "A. Paszke et al., PyTorch: an imperative style, high-performance deep learning "
    "library, arXiv:1912.01703 (2019).",
    "scikit-learn": "F. Pedregosa et al., Scikit-learn: machine learning in Python, "
    "Journal of Machine Learning Research 12, 2825 (2011).",
}
_WAYS = {
    "trained": "training at each value",
    "tested": "only testing at each value after training with the model's own",
}
_MOST_CLASSES_NAMED = 6


class Methods(NamedTuple):
    """A paragraph, and the numbered references that it cites."""

    text: str
    references: list[str]


def methods(result: Comparison) -> Methods:
    """Say what data, models and statistics a comparison used."""
    cited: dict[str, int] = {}

    def cite(source: str) -> str:
        return f"[{cited.setdefault(source, len(cited) + 1)}]"

    versions = result.setup["versions"]
    sentences = [
        *_data(result),
        *_models(result, cite),
        *_training(result),
        *_scoring(result),
        *_inference(result, cite),
        *_sweeps(result),
        f"We used qlassify {versions['qlassify']} with PyTorch {versions['torch']} {cite('torch')} "
        f"and scikit-learn {versions['scikit-learn']} {cite('scikit-learn')}, and the seed "
        f"{result.setup['seed']}.",
    ]
    return Methods(" ".join(sentences), [f"[{n}] {_SOURCES[key]}" for key, n in cited.items()])


def _listed(things: Iterable[object]) -> str:
    *others, last = map(str, things)
    return f"{', '.join(others)} and {last}" if others else last


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _with_role(result: Comparison, *roles: str) -> dict[str, Record]:
    return {k: m for k, m in result.models.items() if m["role"] in roles and "error" not in m}


def _data(result: Comparison) -> Iterator[str]:
    setup = result.setup
    sizes, repeats = setup["class_sizes"], setup["repeats"]
    spread = (
        f"{min(sizes):,} to {max(sizes):,} each" if len(set(sizes)) > 1 else f"{sizes[0]:,} each"
    )
    if len(sizes) <= _MOST_CLASSES_NAMED:
        spread = "; ".join(f"{n:,} of “{c}”" for c, n in zip(setup["classes"], sizes, strict=True))
    what = f"{setup['kind']}s"
    if setup["kind"] == "table":
        what = "rows" + (
            f" of {_counted(len(setup['features']), 'feature')}" if setup["features"] else ""
        )
    yield f"The data were {setup['rows']:,} {what} in {len(sizes)} classes ({spread})."
    if not setup["folds"]:
        shared = setup["test_rows_also_in_training"]
        yield (
            f"Every model was trained with {_counted(repeats, 'seed')} and scored on "
            f"{setup['test_rows']:,} given test rows"
            + f", of which {shared:,} also occur in training" * bool(shared)
            + "."
        )
        if related := setup["test_rows_grouped_with_training"]:
            yield f"{related:,}{' other' * bool(shared)} test rows share a group with training rows."
        return
    yield (
        f"Every model was scored by stratified {setup['folds']}-fold cross-validation"
        + f", repeated {repeats} times" * (repeats > 1)
        + ", on the same folds."
    )
    if setup["independent_units"] < setup["rows"]:
        yield (
            f"{'Rows of one group' if setup['grouped'] else 'Duplicate rows'} shared a fold, which "
            f"left {setup['independent_units']:,} independent units."
        )


def _models(result: Comparison, cite: Callable[[str], str]) -> Iterator[str]:
    def described(label: str, model: Record) -> str:
        settings = model["settings"]
        about = settings["model"]
        if about in MODELS:
            about = MODELS[about].model.about.splitlines()[0].rstrip(".")
            about = about[0].lower() + about[1:]
        facts = [" ".join(about.split())]
        if model["role"] == "quantum":
            facts += [f"a circuit of {layer}" for layer in dict.fromkeys(model.get("layers", ()))]
            if settings["model"] == "network" and model.get("modules"):
                facts.append(f"the modules {_listed(model['modules'])}")
        if "backbone" in settings:
            facts.append(f"on the features of {settings['backbone']}")
        if "ansatz" in settings and model["role"] == "quantum":
            facts.append(f"circuit {settings['ansatz']} of {cite('ansatz')}")
        if settings.get("shots") and model["role"] == "quantum":
            facts.append(f"{settings['shots']:,} shots a row")
        if "noise" in settings:
            facts.append(f"under {settings['noise']}")
        if model["role"] == "quantum" and model["parameters"]:
            facts.append(_counted(model["parameters"], "trained parameter") + " on average")
        return f"{label} ({'; '.join(facts)})"

    kinds = {"quantum": "quantum model", "custom": "other model", "classical": "classical baseline"}
    for role, kind in kinds.items():
        if models := _with_role(result, role):
            verb = "s were" if len(models) > 1 else " was"
            yield f"The {kind}{verb} {_listed(described(*each) for each in models.items())}."
    if controls := {m["control"]: m["about"] for m in _with_role(result, "control").values()}:
        each = "; ".join(f"“{name}”, {about}" for name, about in controls.items())
        yield f"The controls were: {each}."
    if failed := [
        k for k, model in result.models.items() if "error" in model and not model["point"]
    ]:
        yield f"We left out {_listed(failed)}, which failed to run."


def _training(result: Comparison) -> Iterator[str]:
    models = _with_role(result, "quantum", "custom", "classical", "control")
    tuned = [label for label, model in models.items() if tuning_choices(model)]
    fixed = [label for label in models if label not in tuned]
    yield "Preprocessing was fitted on each run's training rows alone."
    if result.setup["metric"] == "balanced_accuracy":
        yield (
            "Each model that allows it, and had no class weights or metric of its own, was set to "
            "treat the classes as equally common."
        )
    if not tuned:
        yield "No settings were tuned automatically."
        return
    who = f"every model but {_listed(fixed)}" if fixed else "every model"
    tries = {k: _tries(models[k], result.setup["tune"] or MOST_TRIES) for k in tuned}
    own = _listed(
        f"{count} for {k}" for k, count in tries.items() if models[k]["parent"] not in tries
    )
    each = f" ({own}{'; a control as many as its model' * any(models[k]['parent'] for k in tuned)})"
    yield (
        f"The main settings of {who if len(fixed) < len(tuned) else _listed(tuned)} were chosen "
        f"from at most {max(tries.values())} candidates{each * (len(set(tries.values())) > 1)}, by "
        f"{METRICS[result.setup['metric']]} on held-out parts of those rows."
    )


def _tries(model: Record, budget: int) -> int:
    if "tune" in model["settings"]:
        return model["settings"]["tune"] or budget
    return min(budget, most_tries(tuning_choices(model)))


def _sweeps(result: Comparison) -> Iterator[str]:
    for name, points in result.sweep.dropna(subset="accuracy").groupby("setting", sort=False):
        values = dict.fromkeys(setting(result.models[k]["point"]["value"]) for k in points.index)
        ways = ", and also ".join(_WAYS[way] for way in points["way"].unique())
        yield (
            f"We swept {'the training rows' if name == 'rows' else name} over {_listed(values)} "
            f"for {_listed(points['model'].unique())}, {ways}."
        )


def _is_pooled(result: Comparison) -> bool:
    ran = (model for model in result.models.values() if "error" not in model)
    return result.setup["metric"] != "roc_auc" or any(model["auc_is_pooled"] for model in ran)


def _scoring(result: Comparison) -> Iterator[str]:
    metric = result.setup["metric"]
    pooled = (
        f"{'pooled' if _is_pooled(result) else 'averaged'} over folds"
        + " and averaged over repeats" * (result.setup["repeats"] > 1)
        if result.setup["folds"]
        else "averaged over seeds"
    )
    if majority := majority_scores(result):
        yield (
            f"The main metric was {METRICS[metric]}, {pooled}; always answering the commonest "
            f"class scores {majority[metric]:.3f}. Metrics other than accuracy are unweighted "
            "means over classes, each against the rest."
        )


def _inference(result: Comparison, cite: Callable[[str], str]) -> Iterator[str]:
    if not any(model.get("questions") for model in result.models.values()):
        return
    claims = sum(bool(m["twin"]) or m["role"] == "quantum" for m in result.models.values())
    variance = "the sum of the variances over test rows and over seeds"
    if result.setup["folds"]:
        variance = (
            f"the variance corrected for overlapping training sets {cite('folds')}, or the "
            "sampling variance of the independent rows if that is larger"
        )
    yield (
        f"Paired differences have two-sided {LEVEL:.0%} t intervals, from {variance}"
        + f", with a Bonferroni correction for {claims} models" * (claims > 1)
        + "."
    )
    if result.setup["metric"] == "roc_auc":
        yield f"The variance of the AUC over rows follows {cite('auc')}."
    if result.helped:
        yield (
            "A quantum part was said to help only if the intervals against the classical twin, the "
            "no-quantum control and the best baseline all lay above zero."
        )
    yield f"The detectable gap is the true difference that would show with a power of {POWER:.0%}."
