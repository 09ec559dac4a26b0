"""`qlassify predict`"""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from qlassify.cli import choosing, options
from qlassify.cli.processor import DryRun, MaxShots, Processor, Shots, on_processor
from qlassify.cli.reading import Rows, expected_by, unbundled
from qlassify.cli.terminal import fail, progress_bar, say

if TYPE_CHECKING:
    import pandas as pd

    from qlassify.data.readers.batches import Batch


@unbundled
def predict(
    file: options.ModelFile,
    data: options.Data,
    out: Annotated[Path, Option(metavar="CSV", help="Where to write the predictions.")],
    reading: Rows,
    network: choosing.Network = None,
    device: options.Device = "cpu",
    processor: Processor = None,
    shots: Shots = None,
    max_shots: MaxShots = None,
    dry_run: DryRun = False,
) -> None:
    """Write each row's predicted class and class probabilities, then its own columns."""
    from qlassify._utils.files import check_output
    from qlassify.data.output import write_pieces
    from qlassify.data.readers.batches import read_batches

    check_output(out, file, Path(data), *choosing.files_of([network]))
    if out.suffix.lower() in (".xlsx", ".xls", ".parquet", ".tsv", ".gz", ".zip"):
        fail(f"Predictions are written as plain CSV, so {out} should end in .csv.")
    model = choosing.stored_model(file, network, device)
    batches = read_batches(data, expected_by(model), reading.encoding, reading.sheet)
    counts: Counter[str] = Counter()
    with on_processor(model, processor, out, shots, max_shots, dry_run) as model:
        if dry_run:
            for batch in batches:
                model.predict_proba(batch.X)
            return
        with_reasons = bool(processor or model.modality.bad_rows)
        write_pieces(out, _pieces(model, batches, with_reasons, counts), late="warning")
    if out.is_file():
        say(f"Wrote {counts['rows']:,} predictions to {out}.")
    warn = logging.getLogger("qlassify").warning
    if blank := counts["blank"]:
        warn(f"{_rows_have(blank)} no prediction; see the column `reason`.")
    if doubtful := counts["doubtful"]:
        warn(f"{_rows_have(doubtful)} {model.modality.doubtful_rows}; see the column `warning`.")
    if leaning := counts["leaning"]:
        warn(
            f"{_rows_have(leaning)} a prediction that is not the most probable class, since the "
            "model weighs rare classes up; train with --metric accuracy to turn that off."
        )


def _rows_have(count: int) -> str:
    return "1 row has" if count == 1 else f"{count:,} rows have"


def _pieces(
    model: Any, batches: Iterable["Batch"], with_reasons: bool, counts: Counter[str]
) -> Iterator["pd.DataFrame"]:
    """The output for each batch. It has the column `warning` once some row has needed it."""
    with progress_bar("Rows") as progress:
        for batch in batches:
            probabilities, doubts = model.predict_proba(batch.X), _doubts(model, batch)
            answers = _answers(model, batch, probabilities, with_reasons)
            counts["leaning"] += (
                model.decision_.codes(probabilities) != probabilities.argmax(1)
            ).sum()
            blank = answers["prediction"].isna().sum()
            counts.update(rows=len(answers), blank=blank, doubtful=(doubts != "").sum())
            if counts["doubtful"]:
                answers["warning"] = doubts
            yield _beside(answers, batch.shown)
            progress(counts["rows"], None)
        progress(counts["rows"], counts["rows"])


def _answers(model: Any, batch: "Batch", probabilities: Any, with_reasons: bool) -> "pd.DataFrame":
    import pandas as pd

    names = [f"p_{label}" for label in model.classes_]
    answers = pd.DataFrame(probabilities.round(8), batch.shown.index, names)
    answers.insert(0, "prediction", model.decide(probabilities))
    if with_reasons:
        answers["reason"] = model.problems(batch.X).astype(object)
        unexplained = answers["prediction"].isna() & (answers["reason"] == "")
        answers.loc[unexplained, "reason"] = "the processor returned no events"
    return answers


def _doubts(model: Any, batch: "Batch") -> Any:
    from qlassify.data.modalities import recognise

    modality, rows = recognise(batch.X, [model.modality], model.column_, f"This {model.name} model")
    return modality.doubts(model.encoder_, rows)


def _beside(answers: "pd.DataFrame", shown: "pd.DataFrame") -> "pd.DataFrame":
    """The answers, then the input's columns under names of their own."""
    import pandas as pd

    while (taken := shown.columns.isin(answers.columns)).any():
        shown = shown.set_axis(shown.columns.where(~taken, "input_" + shown.columns), axis=1)
    return pd.concat([answers, shown], axis=1)
