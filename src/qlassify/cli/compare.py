"""`qlassify compare` and `qlassify study`"""

import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from qlassify.cli import choosing, options
from qlassify.cli.reading import TrainingRows, unbundled
from qlassify.cli.terminal import fail, progress_bar, say, show_table

if TYPE_CHECKING:
    from qlassify.report.html import Section

Folder = Annotated[
    Path, Option(metavar="DIR", help="Gets the report, its files and the runs to resume from.")
]
Jobs = Annotated[int | None, Option(min=1, help="Worker processes; by default one a core.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]

_MADE_FOR = {"engineered": ("kernel",)}  # data sets that come with their models


@unbundled
def compare(
    data: options.Data,
    out: Folder,
    reading: TrainingRows,
    models: Annotated[
        str | None,
        Option(metavar="A,B", help="Names, or file.py:name; by default those that suit the data."),
    ] = None,
    folds: int = 5,
    repeats: int = 3,
    metric: choosing.Metric = None,
    tune: choosing.Tune = None,
    sweep: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=A,B,C", help="Also run at these values of a setting, noise.NAME or rows."
        ),
    ] = None,
    sweep_mode: Annotated[
        str, Option(help="For noise and shots: train under each value, only test, or both.")
    ] = "train",
    preset: choosing.Preset = "default",
    settings: choosing.Settings = None,
    seed: options.Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
    device: options.Device = "cpu",
) -> None:
    """Compare quantum models with their controls and with classical baselines, and write a report."""
    from qlassify.comparison import compare as comparing
    from qlassify.report.html import Section

    named, cut = options.names(models) or [], reading.cut
    _prepare(out, *reading.files(data), *choosing.files_of(named))
    chosen = choosing.estimators(named, preset, settings, device=device) if named else None
    dataset, test = reading.load(data)
    usual = _MADE_FOR.get(data, dataset.modality.models)
    chosen = chosen or choosing.estimators(usual, preset, settings, device=device)
    held = None if test is None else (test.X, test.y, test.groups)
    notes = list(dict.fromkeys([*dataset.notes, *([] if test is None else test.notes)]))
    with progress_bar("Runs") as progress:
        result = comparing.compare(
            dataset.X, dataset.y, chosen, folds=folds, repeats=repeats, test=held,
            groups="none" if dataset.groups is None else dataset.groups, metric=metric, tune=tune,
            sweep=choosing.sweeps(sweep), sweep_mode=sweep_mode, seed=seed, out=out, jobs=jobs,
            cluster=cluster, progress=progress, **cut,
        )  # fmt: skip
    _finish([Section(result, notes=notes)], out, jobs)


def study(
    name: Annotated[str, Argument(help="benchmark, iris, mnist, plankton or polymers.")],
    out: Folder,
    data: Annotated[str | None, Option(metavar="PATH", help="The study's data.")] = None,
    preset: Annotated[
        str | None, Option(help="paper or default; if left out both, or for benchmark paper.")
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, help="Repeats, in place of the study's own.")
    ] = None,
    models: Annotated[
        str | None,
        Option(
            metavar="A,B", help="For benchmark: only these names, and any file.py:name to join."
        ),
    ] = None,
    wires: Annotated[
        int | None, Option(min=1, help="For benchmark: skip circuits wider than this, or than 14.")
    ] = None,
    controls: Annotated[bool, Option(help="Run every control, or only the twins.")] = True,
    settings: choosing.Settings = None,
    seed: options.Seed = 0,
    jobs: Jobs = None,
    cluster: Cluster = None,
    device: options.Device = "cpu",
) -> None:
    """Run a published study, and report its figures beside ours."""
    from qlassify._utils.errors import InputError, check_choice
    from qlassify.models.catalog import MODELS
    from qlassify.studies.catalog import STUDIES

    check_choice("The study", name, ["benchmark", *STUDIES])
    presets = ["paper", "default"]
    presets = [check_choice("The preset", preset, presets)] if preset else presets
    changes = {"device": device, **choosing.settings(settings, MODELS.values())}
    extra: dict[str, Any] = {"seed": seed, "jobs": jobs, "cluster": cluster}
    extra |= {"repeats": repeats} if repeats else {}
    extra |= {} if controls else {"controls": ["classical"]}
    named = options.names(models) or []
    _prepare(out, *([Path(data)] if data else []), *choosing.files_of(named))
    if name == "benchmark":
        extra |= {"wires": wires} if wires else {}
        _benchmark(data, named, out, preset=presets[0], settings=changes, **extra)
        return
    if named or wires:
        raise InputError(f"--models and --wires are for the study benchmark, but this is {name}.")
    with progress_bar("Runs") as progress:
        sections = STUDIES[name].run(data, presets, changes, out=out, progress=progress, **extra)
    _finish(sections, out, jobs, title=STUDIES[name].title)


def _benchmark(data: str | None, named: list[str], out: Path, **extra: Any) -> None:
    from qlassify._utils.errors import InputError
    from qlassify.studies import benchmark

    if data is None:
        raise InputError("benchmark needs --data, a folder of *_train.csv and *_test.csv files.")
    specs = named if len(named) > len(choosing.files_of(named)) else [*benchmark.MODELS, *named]
    specs = list(dict.fromkeys([*specs, *benchmark.BASELINES]))
    made = choosing.estimators(specs, "default", None, device=extra["settings"]["device"])
    # A built-in model stays a name, which gets each table's own settings.
    chosen = {
        label: label if ":" not in spec else made[label]
        for label, spec in zip(made, specs, strict=True)
    }
    with progress_bar("Runs") as progress:
        results = benchmark.run(data, chosen, out=out, progress=progress, **extra)
    for table in reversed(list(results.tables())):  # the ranking comes last, and stays in view
        say("", f"{table.title}. {table.caption}")
        show_table(table.rows)
    say("", *results.notes())
    failed = results.scores.dropna(subset="error")["model"].unique()
    _conclude(partial(benchmark.write_report, results, out), extra["jobs"], list(failed))


def _prepare(out: Path, *inputs: Path) -> None:
    from qlassify.report.folder import check_folder

    check_folder(out, *inputs)


def _finish(sections: Sequence["Section"], out: Path, jobs: int | None, **title: str) -> None:
    from qlassify.report.html import write_report
    from qlassify.report.tables import score_rows

    for section in sections:
        say("", *filter(None, [section.title]))
        show_table(score_rows(section.result, section.published))
        for table in section.tables:
            say("", table.title)
            show_table(table.rows)
        say("", *section.result.findings())
    failed = [k for s in sections for k, model in s.result.models.items() if "error" in model]
    _conclude(partial(write_report, sections, out, **title), jobs, failed)


def _conclude(write: Callable[..., Path], jobs: int | None, failed: list[str]) -> None:
    import joblib

    with joblib.parallel_config(n_jobs=jobs or -1):  # for the figures
        report = write(command=shlex.join(["qlassify", *sys.argv[1:]]))
    say("", f"Wrote {report}.", "Its tables and figures are beside it.")
    if failed:
        fail(f"{', '.join(failed)} failed; the report holds the other models.")
