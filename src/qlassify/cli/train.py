"""`qlassify train`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from qlassify.cli import options
from qlassify.cli.terminal import progress_bar, say


def train(
    data: options.Data,
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the model.")],
    model: Annotated[str, Option(metavar="NAME", help="See `qlassify models`.")] = "photonic",
    target: options.Target = None,
    features: options.Features = None,
    groups: options.Groups = None,
    bins: options.Bins = None,
    labels: options.Labels = None,
    test_size: Annotated[float, Option(help="The share of rows held out; 0 for none.")] = 0.2,
    preset: options.Preset = "default",
    settings: options.Settings = None,
    seed: options.Seed = 0,
    encoding: options.Encoding = None,
    device: options.Device = "cpu",
) -> None:
    """Train a model, print its score on held-out rows, and save that very model."""
    from qlassify.core.files import check_output
    from qlassify.data.splits import fingerprints, hold_out, linked
    from qlassify.models.catalog import make_model
    from qlassify.models.evaluation import score_rows
    from qlassify.models.storage import save
    from qlassify.models.targets import find_classes, to_labels
    from qlassify.training.loop import Watch

    check_output(out, Path(data))
    cut = options.binning(bins, labels)
    common = {"preset": preset, "random_state": seed, "device": device, **cut}
    estimator = make_model(model, **common | options.settings(settings))
    dataset = options.read_labelled(data, target, features, groups, encoding, cut)
    _, classes = find_classes(to_labels(dataset.y, **cut)[0])
    held = dataset.is_test
    if held is None or not test_size:
        held = hold_out(classes, linked(fingerprints(dataset.X), dataset.groups), test_size, seed)
    training, test = dataset.sides(held)

    checkpoint = out.with_name(f"{out.name}.checkpoint")
    with progress_bar("Training") as progress:
        estimator.fit(training.X, training.y, Watch(progress=progress, checkpoint=checkpoint))
    say(f"Trained {model} on {len(training):,} rows, with {estimator.n_parameters:,} parameters.")
    if len(test):
        found = score_rows(estimator, test.X, test.y)
        say(
            f"Held-out accuracy: {found['accuracy']:.3f} on {len(test):,} rows (macro F1 "
            f"{found['f1']:.3f})."
        )
    save(estimator, out)
    checkpoint.unlink(missing_ok=True)
    say(f"Saved {out}.")
