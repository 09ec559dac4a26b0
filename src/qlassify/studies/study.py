"""What a study is, and how one is run."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from qlassify.comparison.compare import compare
from qlassify.report.html import Section


@dataclass(frozen=True)
class Experiment:
    """One call of `compare`, and what the report says about it."""

    title: str
    X: Any
    y: Any
    models: Mapping[str, Any]
    options: Mapping[str, Any] = field(default_factory=dict)  # for `compare`
    published: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    extras: Callable[[Section], Mapping[str, Any]] | None = None  # further fields of the section


@dataclass(frozen=True)
class Study:
    """`experiments` takes the path of the user's data, if any, and a preset."""

    title: str
    experiments: Callable[[str | None, str], Iterator[Experiment]]

    def run(
        self, data: str | None, presets: Sequence[str], settings: Mapping[str, Any], **options: Any
    ) -> list[Section]:
        """`settings` go to the models that have them, and `options` override those for `compare`."""
        sections = []
        for experiment in (e for preset in presets for e in self.experiments(data, preset)):
            logging.getLogger("qlassify").info(experiment.title)
            for model in experiment.models.values():
                model.set_params(**{k: v for k, v in settings.items() if k in model.get_params()})
            result = compare(
                experiment.X, experiment.y, experiment.models, **{**experiment.options, **options}
            )
            section = Section(result, experiment.title, experiment.notes, experiment.published)
            sections.append(
                replace(section, **experiment.extras(section)) if experiment.extras else section
            )
        return sections
