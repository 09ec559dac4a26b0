"""The report's tables, for the page, the terminal, CSV and LaTeX."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from qlassify.comparison.results import QUESTIONS, Comparison
from qlassify.comparison.runs import Record
from qlassify.comparison.statistics import LEVEL
from qlassify.data.output import as_csv
from qlassify.estimators.metrics import METRICS, class_scores

MAJORITY = "(majority class)"
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # each means more after a line break or a "!"
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "\N{MINUS SIGN}": "$-$",
}


def majority_scores(result: Comparison) -> dict[str, float]:
    """Every metric for always answering the commonest tested class. Empty if no model ran."""
    counts = next((m["confusion"] for m in result.models.values() if "confusion" in m), None)
    if counts is None:
        return {}
    sizes, matrix = np.sum(counts, 1), np.zeros_like(counts)
    matrix[:, sizes.argmax()] = sizes
    means = {name: float(each[sizes > 0].mean()) for name, each in class_scores(matrix).items()}
    rate = float(sizes.max() / sizes.sum())
    return {"accuracy": rate, "balanced_accuracy": means["recall"], "roc_auc": 0.5, **means}


def leading_metrics(result: Comparison) -> list[str]:
    """The verdict's metric, then those that are always shown."""
    return [*dict.fromkeys([result.setup["metric"], "accuracy", "balanced_accuracy", "roc_auc"])]


def score(value: float | None) -> str:
    """A score as it is printed. An undefined one is a dash."""
    return "-" if value is None else f"{value:.3f}"


def mean_and_spread(values: Any, decimals: int = 3) -> str:
    """The mean over runs, with their standard deviation if there are several."""
    spread = f" ± {np.std(values, ddof=1):.{decimals}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{decimals}f}{spread}"


def points(gap: float) -> str:
    """A difference of scores, in signed hundredths."""
    return f"{100 * gap:+z.1f}".replace("-", "\N{MINUS SIGN}")


def way_of(way: str) -> str:
    """How a point of a sweep came by its value."""
    return "only tested at this value" if way == "tested" else "trained at this value"


def score_rows(result: Comparison, published: Mapping[str, str]) -> list[list[str]]:
    """A header, then each model's main scores. The verdict's has its spread over runs."""
    first, *others = names = leading_metrics(result)
    rows = [["model", *(METRICS[name] for name in names), "parameters", "published"]]
    for label, model in result.models.items():
        if "error" in model:
            cells = ["failed", *("" for _ in names)]
        else:
            lead = f"{score(model[first])} ± {score(model[f'{first}_std'])}"
            count = f"{model['parameters']:,}" if model["parameters"] else ""
            cells = [lead, *(score(model[name]) for name in others), count]
        rows.append([label, *cells, published.get(label, "")])
    if majority := majority_scores(result):
        rows.append([MAJORITY, *(score(majority[name]) for name in names), "", ""])
    return rows if published else [row[:-1] for row in rows]


def verdict_rows(result: Comparison) -> list[list[str]]:
    """A header, then each model's lead over each of its rivals, in points."""
    lead = f"lead in {METRICS[result.setup['metric']]} (points)"
    return [["model", "rival", "verdict", lead, f"{LEVEL:.0%} interval", "detectable"]] + [
        [
            label,
            answer["rival"],
            answer["verdict"],
            points(answer["difference"]),
            f"{points(answer['low'])} to {points(answer['high'])}",
            f"{100 * answer['detectable']:.1f}" if answer["detectable"] < 1 else "none",
        ]
        for label, model in result.models.items()
        for answer in model.get("questions", {}).values()
    ]


def as_latex(rows: Sequence[Sequence[str]], names: int) -> str:
    """A booktabs `tabular` whose first `names` columns are flush left. Every cell stays text."""

    def escaped(cell: str) -> str:
        text = "".join(_LATEX.get(c, c) if c.isprintable() else " " for c in str(cell))
        return re.sub(r"-(?=-)", "-{}", text)

    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    columns = "l" * names + "r" * (len(rows[0]) - names)
    lines = f"\\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body
    return "\n".join(
        [r"% Needs \usepackage{booktabs}.", *lines, r"\bottomrule", r"\end{tabular}", ""]
    )


def table_csv(result: Comparison, published: Mapping[str, str]) -> str:
    """`result.table` in full, with the answers to the three questions and any sweep's points."""
    table = result.table
    for question in QUESTIONS:
        answers = {k: m.get("questions", {}).get(question) for k, m in result.models.items()}
        found = pd.DataFrame.from_dict({k: a for k, a in answers.items() if a}, "index")
        table = table.join(found.add_prefix(f"{question.replace('-', '_')}_"))
    if len(sweep := result.sweep):
        table = table.join(sweep[["model", "setting", "value", "way"]].add_prefix("sweep_"))
    if published:
        table["published"] = pd.Series(published)
    return as_csv(table.reset_index(names="model"))


def probabilities_csv(result: Comparison) -> Iterator[str]:
    """Every model's out-of-fold answers, by line. Shares that only rank the rows are left blank."""

    @functools.lru_cache(maxsize=None, typed=True)
    def cell(text: object) -> str:
        return as_csv(pd.DataFrame([[text]]), header=False).removesuffix("\r\n")

    for number, (label, table) in enumerate(result.probabilities.items()):
        if number == 0:
            yield as_csv(pd.DataFrame(columns=["model", *table.index.names, *table.columns]))
        # One format for a whole line is three times as fast as pandas on these long tables.
        share = ",%.10g" if result.models[label]["has_probabilities"] else ",%.0s"
        line = "%s,%d,%d,%d,%s,%s" + share * (table.shape[1] - 2) + "\r\n"
        for place, truth, predicted, *shares in table.itertuples(name=None):
            yield line % (cell(label), *place, cell(truth), cell(predicted), *shares)


def setting(value: Any) -> str:
    """A setting's value as it is printed."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def tuning_choices(model: Record) -> dict[str, list[tuple[str, int]]]:
    """For each setting that was tuned, its values and the runs that chose each, commonest first."""
    choices: dict[str, Counter[str]] = {}
    for run in model.get("tuned", []):
        for name, value in run.items():
            choices.setdefault(name, Counter())[setting(value)] += 1
    return {name: counts.most_common() for name, counts in choices.items()}
