"""What quantum classifiers share: shots, and the controls that test whether the circuit helps."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import nn

from qlassify.core.layer import BaseLayer
from qlassify.models.base import Classifier, count_parameters
from qlassify.models.settings import setting

CONTROLS = {
    "classical": "a classical layer of like size in place of the circuit",
    "frozen": "the circuit frozen at random values",
}


@dataclass(kw_only=True, eq=False, repr=False)
class QuantumClassifier(Classifier):
    """A classifier whose network holds a quantum layer."""

    shots: int | None = setting("Samples a row; 0 gives exact values", 0, high=10**12)
    gradient: str | None = setting("The circuit's gradient", "exact", choices=("exact", "shift"))
    control: str | None = setting(
        "A control in place of the model", "none", choices=("none", *CONTROLS)
    )

    controls: ClassVar[tuple[str, ...]] = ("classical", "frozen")

    def build_network(self) -> nn.Sequential:
        s, network = self._settings(), super().build_network()
        if s.control == "classical":
            return self._twin(s, network).to(self.dtype)
        for layer in network.modules():
            if isinstance(layer, BaseLayer):
                layer.shots, layer.gradient = s.shots or None, s.gradient
                layer.requires_grad_(s.control != "frozen" and len(layer.weight) > 0)
        return network

    def _twin(self, s: Any, network: nn.Sequential) -> nn.Sequential:
        """The classical twin: here, one hidden layer with as many parameters as `network`.

        The whole network is matched, not the circuit alone. A circuit turns few weights into many
        outputs, and a classical layer of that shape would be a bottleneck that is easy to beat.
        """
        inputs, classes = math.prod(self.encoder_.shape), len(self.classes_)
        hidden = max(2, round((count_parameters(network) - classes) / (inputs + 1 + classes)))
        return nn.Sequential(
            nn.Flatten(), nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, classes)
        )
