"""One self-contained HTML page, beside the same results as files for a paper and for programs."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from qlassify._utils.files import PathLike, replacing
from qlassify.comparison.results import QUESTIONS, Comparison
from qlassify.comparison.runs import Record
from qlassify.comparison.statistics import LEVEL, POWER
from qlassify.data.output import as_csv
from qlassify.estimators.metrics import METRICS
from qlassify.report import tables
from qlassify.report.exhibits import Exhibit, Table
from qlassify.report.figures import Write, embedded
from qlassify.report.folder import PAGE, RESULTS, check_folder, safe_name, updating
from qlassify.report.gallery import Picture, pictures
from qlassify.report.methods import methods
from qlassify.report.plots.style import own_style

_INDENTED_LEVELS = 5  # of results.json: down to one line for each field of a model


@dataclass(frozen=True)
class Section:
    """One comparison in a report."""

    result: Comparison
    title: str = ""
    notes: Sequence[str] = ()
    published: Mapping[str, str] = field(default_factory=dict)  # by label
    exhibits: Sequence[Exhibit] = ()  # a picture replaces any usual one of its name

    @property
    def tables(self) -> list[Table]:
        """The exhibits that are tables with something in them."""
        return [each for each in self.exhibits if isinstance(each, Table) and len(each.rows) > 1]

    def pictures(self) -> Iterator[Picture]:
        """The usual figures, then its own."""
        own = {each.name: each for each in self.exhibits if isinstance(each, Picture)}
        yield from (own.pop(picture.name, picture) for picture in pictures(self.result))
        yield from own.values()


def write_report(
    results: Comparison | Sequence[Section],
    folder: PathLike,
    *,
    title: str = "Did the quantum part help?",
    command: str = "",
) -> Path:
    """Write report.html and results.json into `folder`, and return the path of the first.

    Beside them go the tables as CSV and LaTeX, the out-of-fold probabilities, the methods
    paragraph, and each figure as PDF and SVG. None of these replaces a file of your own.
    """
    sections = [Section(results)] if isinstance(results, Comparison) else results
    check_folder(folder := Path(folder))
    document = {"title": title, "command": command, "comparisons": list(map(_record, sections))}
    with replacing(folder / RESULTS) as stream:
        stream.write(_as_json(_plain(document)).encode() + b"\n")
    with updating(folder) as write, own_style():
        parts = [
            _publish(section, f"{number}-" * (len(sections) > 1), write)
            for number, section in enumerate(sections, start=1)
        ]
        loader = jinja2.PackageLoader("qlassify.report", "")
        pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        pages.globals.update(
            tables=tables, metrics=METRICS, questions=QUESTIONS, level=LEVEL, power=POWER
        )
        page = pages.get_template("report.html.jinja").render(
            title=title, command=command, parts=parts
        )
        with replacing(folder / PAGE) as stream:
            stream.write(_encoded(page))
    return folder / PAGE


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _publish(section: Section, prefix: str, write: Write) -> Record:
    """Write a section's files, and return what the page needs to know of them."""
    result = section.result
    figures = embedded(section.pictures(), prefix, write)
    files = {
        write(prefix + name, map(_encoded, text)): about for name, about, text in _texts(section)
    }
    return {"section": section, "methods": methods(result), "figures": figures, "files": files}


def _texts(section: Section) -> Iterator[tuple[str, str, Iterable[str]]]:
    """The name, the description and the pieces of each text file."""
    result, published = section.result, section.published
    yield "table.csv", "Every score and interval", [tables.table_csv(result, published)]
    yield "table.tex", "The main scores", [tables.as_latex(tables.score_rows(result, published), 1)]
    if len(verdicts := tables.verdict_rows(result)) > 1:
        yield "verdicts.tex", "The leads and their intervals", [tables.as_latex(verdicts, 3)]
    if result.probabilities:
        yield (
            "probabilities.csv",
            "Each model's answers on held-out rows",
            tables.probabilities_csv(result),
        )
    for table in section.tables:
        cells = pd.DataFrame(table.rows[1:], columns=table.rows[0])
        yield f"{safe_name(table.title)}.csv", table.title, [as_csv(cells)]
    text, references = methods(result)
    yield "methods.txt", "The methods paragraph", ["\n".join([text, "", *references, ""])]


def _record(section: Section) -> Record:
    """What results.json says of a section. What is only there to be drawn is left out or rounded."""
    result = section.result
    models = {
        label: {
            key: _envelopes(value) if key == "curves" else value
            for key, value in model.items()
            if key not in ("features", "circuits")
        }
        for label, model in result.models.items()
    }
    return {
        "title": section.title,
        "notes": section.notes,
        "published": section.published,
        "tables": {table.title: table.rows for table in section.tables},
        "verdicts": result.verdicts,
        "helped": result.helped,
        "setup": result.setup,
        "models": models,
    }


def _envelopes(curves: Record) -> Record:
    return {
        name: {how: _plain(values, digits=5) for how, values in curve.items() if how != "runs"}
        for name, curve in curves.items()
    }


def _plain(value: Any, digits: int = 17) -> Any:
    """In the types of strict JSON, which has no NaN or infinity."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if isinstance(value, Mapping):
        return {str(key): _plain(each, digits) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, digits) for each in value]
    if isinstance(value, float):
        return float(f"{value:.{digits}g}") if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else repr(value)


def _as_json(value: Any, level: int = 0) -> str:
    """Indented only at the top, since a line for each number would multiply its size."""
    if value and isinstance(value, dict) and level < _INDENTED_LEVELS:
        ends, items = "{}", [f"{json.dumps(k)}: {_as_json(v, level + 1)}" for k, v in value.items()]
    elif value and isinstance(value, list) and level == 1:
        ends, items = "[]", [_as_json(each, level + 1) for each in value]
    else:
        return json.dumps(value)
    start = "\n" + " " * level
    return f"{ends[0]}{start} " + f",{start} ".join(items) + start + ends[1]
