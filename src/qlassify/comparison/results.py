"""What a comparison found, as tables and as sentences."""

from dataclasses import dataclass, field

import pandas as pd

from qlassify.comparison.runs import Record
from qlassify.estimators.metrics import METRICS

QUESTIONS = {
    "twin": "its classical twin",
    "no-quantum": "its no-quantum control",
    "baseline": "the best baseline",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found.

    Attributes:
        models: Everything about each model, by label, as in results.json.
        setup: The data, metric, splits, seeds and versions.
        predictions: For each model, its predicted label of each tested row, one column a repeat.
        probabilities: For each model, the label, prediction and probabilities of each tested row
            in each repeat, from the fold that was not trained on it.
    """

    models: dict[str, Record]
    setup: Record
    predictions: dict[str, pd.DataFrame]
    probabilities: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """One row a model. Scores are pooled over folds; each `_std` is the spread over runs."""
        scores = [name + end for name in METRICS for end in ("", "_std")]
        numbers = [*scores, "majority_rate", "parameters", "seconds"]
        names = "role", *numbers, "verdict", "helped", "error"
        rows = [{name: model.get(name) for name in names} for model in self.models.values()]
        table = pd.DataFrame(rows, pd.Index(list(self.models), name="model"))
        return table.astype(dict.fromkeys(numbers, float) | {"parameters": "Int64"})

    @property
    def verdicts(self) -> dict[str, str]:
        """For each model with a twin: "better", "worse" or "not distinguishable"."""
        return {k: model["verdict"] for k, model in self.models.items() if "verdict" in model}

    @property
    def helped(self) -> dict[str, bool]:
        """For each quantum model: whether it won on all three questions."""
        return {k: model["helped"] for k, model in self.models.items() if "helped" in model}

    @property
    def sweep(self) -> pd.DataFrame:
        """One row a point: its model, setting and value, whether it was "trained" or only "tested"."""
        points = {
            k: {"of": m["parent"], **m["point"]} for k, m in self.models.items() if m["point"]
        }
        places = pd.DataFrame.from_dict(points, "index", columns=["of", "setting", "value", "way"])
        scores = self.table.drop(columns=["role", "verdict", "helped"])
        return places.join(scores).rename(columns={"of": "model"})

    def findings(self) -> list[str]:
        """Each model's verdict and the answers behind it, the best classical score, any failures."""
        lines = [line for label in self.models for line in self.findings_on(label)]
        metric = self.setup["metric"]
        scores = self.table[metric].dropna()
        quantum = scores[[self.models[label]["role"] == "quantum" for label in scores.index]]
        classical = scores[[_is_classical(self.models[label]) for label in scores.index]]
        if len(quantum) and len(classical):
            lines.append(
                f"The best classical model, {classical.idxmax()}, scores {classical.max():.3f}; "
                f"the best quantum one, {quantum.idxmax()}, scores {quantum.max():.3f} "
                f"({METRICS[metric]})."
            )
        return lines + [f"{k} failed. {m['error']}" for k, m in self.models.items() if "error" in m]

    def findings_on(self, label: str) -> list[str]:
        """Whether one model's quantum part helped, then a sentence for each question."""
        model = self.models[label]
        questions, lines = model.get("questions", {}), []
        if "helped" in model:
            lines.append(f"{label}: {_conclusion(model)}, by {METRICS[self.setup['metric']]}.")
        for question, answer in questions.items():
            gap, low, high = (f"{100 * answer[key]:+.1f}" for key in ("difference", "low", "high"))
            verdict = answer["verdict"]
            relation = f"{verdict} {'from' if verdict.startswith('not') else 'than'}"
            rival = QUESTIONS[question] + f", {answer['rival']}" * (question == "baseline")
            lines.append(f"{label} is {relation} {rival}: {gap} points ({low} to {high}).")
        if open_ := [a["detectable"] for a in questions.values() if a["verdict"].startswith("not")]:
            lines.append(
                f"These data could have shown a gap of about {100 * max(open_):.1f} points or more."
                if max(open_) < 1
                else "These data and runs are too few to be sure of showing even the largest gap."
            )
        return lines

    def __repr__(self) -> str:
        metric = self.setup["metric"]
        shown = "role", "accuracy", "balanced_accuracy", "roc_auc", metric, f"{metric}_std"
        table = self.table[[*dict.fromkeys(shown), "majority_rate", "parameters", "seconds"]]
        return "\n".join([*self.findings(), "", table.round(3).to_string()])


def _is_classical(model: Record) -> bool:
    return model["role"] == "classical" or model["control"] == "classical"


def _conclusion(model: Record) -> str:
    verdicts = [answer["verdict"] for answer in model["questions"].values()]
    if model["helped"]:
        return "the quantum part helped"
    if "worse" in verdicts:
        return "the quantum part did not help"
    if "not distinguishable" in verdicts:
        return "there is no evidence that the quantum part helps"
    missing = [name for question, name in QUESTIONS.items() if question not in model["questions"]]
    named = ", ".join(missing[:-1]) + " and " * (len(missing) > 1) + missing[-1]
    return f"whether the quantum part helps is open without {named}"
