"""A qubit classifier for tables."""

import math
from dataclasses import dataclass
from typing import Any

from torch import nn

from qlassify import qubit
from qlassify.models.heads import linear_head
from qlassify.models.quantum import QuantumClassifier, feature_groups
from qlassify.models.settings import AUTO, setting
from qlassify.models.tabular import TableNetwork
from qlassify.nn.scale import Scale


@dataclass(kw_only=True, eq=False, repr=False)
class QubitClassifier(TableNetwork, QuantumClassifier, name="qubit"):
    """Features set rotations between trainable gates; a linear head reads the bits' probabilities.

    It takes arrays and DataFrames, with text columns and empty cells, and scales them itself.
    """

    wires: int | str | None = setting("Qubits", AUTO, low=1, high=16)
    ansatz: int | None = setting("The circuit of Sim et al.", 19, low=1, high=19)
    layers: int | None = setting(
        "Repeats of the ansatz after each group of features", 1, low=1, high=50
    )
    uploads: int | str | None = setting("Times each feature is encoded", AUTO, low=1, high=100)

    def _network(self, s: Any, shape: tuple[int, ...], classes: int) -> nn.Sequential:
        (features,) = shape
        enough = min(max(features, 4), 7), math.ceil(math.log2(4 * classes))
        wires = max(enough) if s.wires == AUTO else s.wires
        uploads = math.ceil(4 / features) if s.uploads == AUTO else s.uploads
        circuit = qubit.Circuit(wires).ansatz(s.ansatz, s.layers)
        for columns in feature_groups(features, wires, uploads, s.layers * wires * (wires + 3)):
            circuit.encode(columns).ansatz(s.ansatz, s.layers)
        layer = qubit.Layer(circuit, qubit.Probabilities())
        return nn.Sequential(
            Scale(features, 0.7 / math.sqrt(features)),
            layer,
            *linear_head(layer.n_outputs, classes),
        )
