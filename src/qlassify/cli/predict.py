"""`qlassify predict`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from qlassify.cli import options
from qlassify.cli.terminal import progress_bar, say


def predict(
    file: options.ModelFile,
    data: options.Data,
    out: Annotated[Path, Option(metavar="CSV", help="Where to write the predictions.")],
    encoding: options.Encoding = None,
    device: options.Device = "cpu",
) -> None:
    """Write each row's predicted class and class probabilities, then its own columns."""
    import pandas as pd

    from qlassify.core.files import check_output, replacing
    from qlassify.data.datasets import read_batches
    from qlassify.data.output import as_csv
    from qlassify.models.storage import load

    check_output(out, file, Path(data))
    model, rows = load(file).set_params(device=device), 0
    names = [f"p_{label}" for label in model.classes_]
    with (
        replacing(out, "w", encoding="utf-8", newline="") as stream,
        progress_bar("Rows") as progress,
    ):
        for number, batch in enumerate(read_batches(data, options.features_of(model), encoding)):
            probabilities = model.predict_proba(batch.X)
            answers = pd.DataFrame(probabilities.round(8), batch.shown.index, names)
            answers.insert(0, "prediction", model.classes_[probabilities.argmax(1)])
            shown = batch.shown
            while (taken := shown.columns.isin(answers.columns)).any():
                shown = shown.set_axis(
                    shown.columns.where(~taken, "input_" + shown.columns), axis=1
                )
            stream.write(as_csv(pd.concat([answers, shown], axis=1), header=not number))
            progress(rows := rows + len(answers), None)
        progress(rows, rows)
    if out.is_file():
        say(f"Wrote {rows:,} predictions to {out}.")
