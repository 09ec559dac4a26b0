"""A photonic classifier for tables."""

import math
from dataclasses import dataclass
from typing import Any

from torch import nn

from qlassify import photonic
from qlassify.models.heads import LogProbabilities, linear_head
from qlassify.models.quantum import QuantumClassifier, feature_groups
from qlassify.models.settings import AUTO, setting
from qlassify.models.tabular import TableNetwork
from qlassify.nn.grouping import LexGrouping, ModGrouping
from qlassify.nn.scale import Scale
from qlassify.photonic.fock import space_size

_GROUPINGS = {"lexicographic": LexGrouping, "modular": ModGrouping}


def spread_photons(modes: int, photons: int) -> list[int]:
    """One photon in every other mode from the first, then in the modes between."""
    order = [*range(0, modes, 2), *range(1, modes, 2)]
    return [len(range(order.index(mode), photons, modes)) for mode in range(modes)]


def interleaved_circuit(
    modes: int, features: int, uploads: int, first: int = 0
) -> photonic.Circuit:
    """Meshes, with up to `modes - 1` features between each two.

    No feature shares a phase with another, and one mode is left as the phase reference.
    """
    circuit = photonic.Circuit(modes).mesh()
    for columns in feature_groups(features, modes - 1, uploads, modes * (modes - 1)):
        circuit.encode(columns, on=range(first, modes)).mesh()
    return circuit


@dataclass(kw_only=True, eq=False, repr=False)
class PhotonicClassifier(TableNetwork, QuantumClassifier, name="photonic"):
    """Features set phases between trainable meshes; a head reads the photons' probabilities.

    It takes arrays and DataFrames, with text columns and empty cells, and scales them itself.
    """

    head: str | None = setting(
        "From outcomes to classes", "linear", choices=("linear", *_GROUPINGS)
    )
    modes: int | str | None = setting("Optical modes", AUTO, low=2, high=256)
    photons: int | None = setting("Photons", 3, low=1, high=64)
    space: str | None = setting("Outcomes that are kept", AUTO, choices=(AUTO, "fock", "unbunched"))
    uploads: int | str | None = setting(
        "Times each feature is encoded", AUTO, low=1, high=100, paper=1
    )
    design: str | None = setting(
        "Learned input scales and a normalised head, or the study's plain network",
        "tuned",
        choices=("tuned", "plain"),
        paper="plain",
    )

    def _network(self, s: Any, shape: tuple[int, ...], classes: int) -> nn.Sequential:
        (features,), plain, linear = shape, s.design == "plain", s.head == "linear"
        space: Any = ("unbunched" if plain and linear else "fock") if s.space == AUTO else s.space
        modes = s.modes
        if modes == AUTO:
            modes = 6 + linear if plain else min(max(features + 1, 6), 10)
            while space_size(modes, s.photons, space) < 4 * classes and modes < 256:
                modes += 1
        # Few features, or many classes for a head with no weights, need a deeper circuit.
        phases = 4 if linear else min(max(4, classes), 64)
        uploads = math.ceil(phases / features) if s.uploads == AUTO else s.uploads
        circuit = interleaved_circuit(modes, features, uploads, max(modes - features, 0) // 2)
        layer = photonic.Layer(
            circuit, spread_photons(modes, s.photons), photonic.Probabilities(space)
        )
        outcomes = layer.n_outputs
        if plain:
            nn.init.normal_(layer.weight, std=math.pi)
            head = nn.Linear if linear else _GROUPINGS[s.head]
            return nn.Sequential(
                Scale(features, math.pi, learn=False), layer, head(outcomes, classes)
            )
        # Small angles start the model off nearly linear; training bends it as far as the data ask.
        scale = Scale(features, 0.7 / math.sqrt(features))
        if linear:
            return nn.Sequential(scale, layer, *linear_head(outcomes, classes))
        return nn.Sequential(
            scale, layer, _GROUPINGS[s.head](outcomes, classes), LogProbabilities()
        )
