"""`qlassify evaluate`"""

import json
from typing import Annotated

from typer import Option

from qlassify.cli import choosing, options
from qlassify.cli.reading import LabelledRows, expected_by, unbundled
from qlassify.cli.terminal import say, show_table


@unbundled
def evaluate(
    file: options.ModelFile,
    data: options.Data,
    reading: LabelledRows,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    network: choosing.Network = None,
    device: options.Device = "cpu",
) -> None:
    """Score a model on labelled data, and apart on the rows that it was not trained on."""
    from qlassify._utils.errors import listing
    from qlassify.data.datasets import read_dataset
    from qlassify.estimators.evaluation import score_rows
    from qlassify.estimators.metrics import METRICS

    model = choosing.stored_model(file, network, device)
    dataset = read_dataset(data, reading.request(model.bins is not None), expected_by(model))
    found = score_rows(model, dataset.X, dataset.y)
    if as_json:
        print(json.dumps(found | {"notes": dataset.notes}, indent=2))
        return
    say(*dataset.notes)
    if found["rows_outside_bins"]:
        say(f"{found['rows_outside_bins']:,} rows have no value within the bins and are left out.")
    if found["unknown_labels"]:
        say(f"The model never saw {listing(found['unknown_labels'])}; those rows count as errors.")
    columns = {"all rows": found}
    if found["training_rows"]:
        say(f"{found['training_rows']:,} of these rows were trained on, or equal rows that were.")
        columns |= {"unseen rows": found["unseen"]} if found["unseen"] else {}
    show_table(
        [
            ["", *columns],
            ["rows", *(f"{scores['rows']:,}" for scores in columns.values())],
            *(
                [name, *(f"{s[name]:.3f}" if s[name] is not None else "" for s in columns.values())]
                for name in ("majority_rate", *METRICS)
            ),
        ]
    )
