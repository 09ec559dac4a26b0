"""Convolutional networks with up to two quantum layers, after Shi et al. (2023).

The study's figures were not available, so the widths and strides of the plain design are ours.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor, nn

from qlassify import qubit
from qlassify._utils.errors import check_int
from qlassify.estimators.model import EVERY_CONTROL, Model, Shape
from qlassify.estimators.settings import QuantumSettings, setting
from qlassify.estimators.task import Task
from qlassify.models.image.settings import ImageDescent, block, image_model, smoothed
from qlassify.nn.conv import QuantumConv2d
from qlassify.training.recipe import Recipe


class Residual(nn.Module):
    """ReLU of a main path plus a shortcut."""

    def __init__(self, path: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.path, self.shortcut = path, shortcut

    def forward(self, x: Tensor) -> Tensor:
        # PyTorch's strided 1 x 1 convolution writes out of bounds on a few channels-last channels.
        plain = x.clone(memory_format=torch.contiguous_format) if x.shape[1] < 16 else x
        return (self.path(x) + self.shortcut(plain)).relu()


class ConvSettings(ImageDescent):
    design: Literal["tuned", "centred", "plain"] = setting(  # type: ignore[assignment]
        "Our network, the study's with circuits that SGD can train, or the study's to the letter",
        "tuned",
        paper="centred",
    )
    width: int = setting(
        "Channels of the tuned design's first classical layer", 32, low=4, high=512
    )

    def recipe(self, task: Task) -> Recipe:
        recipe = super().recipe(task)
        return replace(recipe, objective=smoothed) if self.design == "tuned" else recipe


class QuantumConvSettings(ConvSettings, QuantumSettings):
    ansatz: int = setting("The circuit of Sim et al.; 6 is all-to-all", 6, low=1, high=19)
    layers: int = setting("Repeats of the ansatz", 1, low=1, high=50)
    shots: int = setting("Samples a window; 0 gives exact values", 0, high=10**12, paper=1500)


class TwoCircuitSettings(QuantumConvSettings):
    """The study's step sizes run from 0.05 to 0.1. At the lower, two circuits converge slowly."""

    learning_rate: float = setting("The first step size", 0.006, paper=0.1)


def network(
    residual: bool, circuits: int, shape: Shape, classes: int, s: ConvSettings
) -> nn.Module:
    """Two units and a head. The first `circuits` units open with a quantum convolution."""
    name, size = "crop" if s.crop else "size", shape[1]
    check_int(f"{name}, as a multiple of 4,", size / 4 if size % 4 else size // 4, 2)
    if s.design != "tuned":
        body, side = _plain(residual, circuits, shape[0], s), size // 4 - (not residual)
        head = nn.Linear(9 * side**2, 32), nn.ReLU(), nn.Linear(32, classes)
        return nn.Sequential(*body, nn.Flatten(), *head)
    body = [*_tuned(residual, circuits, shape[0], s), *block(2 * s.width, 2 * s.width)]
    pooled = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1)
    return nn.Sequential(*body, *pooled, nn.Linear(2 * s.width, classes))


def _plain(residual: bool, circuits: int, channels: int, s: ConvSettings) -> list[nn.Module]:
    def opening(
        unit: int, inputs: int, outputs: int, stride: int, side: int = 3
    ) -> list[nn.Module]:
        padding = int(stride > 1)
        if unit <= circuits:
            layer = _study_layer(s, side**2, outputs, circuits == 2, unit == 2 and not residual)
            return [QuantumConv2d(layer, side, stride, padding * (side % 2))]
        return [nn.Conv2d(inputs, outputs, 3, stride, padding), nn.ReLU()]

    if not residual:
        return [*opening(1, channels, 4, 2, side=2), *opening(2, 4, 9, 1), nn.MaxPool2d(2)]
    return [
        _halving(a, b, *opening(unit, a, b, 2), nn.Conv2d(b, b, 3, padding=1))
        for unit, a, b in [(1, channels, 3), (2, 3, 9)]
    ]


def _tuned(residual: bool, circuits: int, channels: int, s: ConvSettings) -> list[nn.Module]:
    width, count = s.width, 4 * channels if circuits else s.width // 2
    if circuits:
        opening = [_stacked(s, side=2, padding=0), nn.BatchNorm2d(count)]
    else:
        opening = block(channels, count, stride=2)
    if circuits < 2:
        middle, wide = block(width, 2 * width, stride=2), 2 * width
    else:  # nine qubits on every channel would be slow, so a few mixtures stand in for them
        squeeze = [nn.Conv2d(width, 3, 1), nn.BatchNorm2d(3, affine=False)]
        middle, wide = [*squeeze, _stacked(s, side=3, padding=1), nn.BatchNorm2d(27)], 27
    *first, relu = [*opening, *block(count, width)]
    *second, last_relu = [*middle, *block(wide, 2 * width)]
    if not residual:
        return [*first, relu, *second, last_relu, nn.MaxPool2d(2)]
    return [_halving(channels, width, *first), _halving(width, 2 * width, *second), nn.MaxPool2d(2)]


def _halving(inputs: int, outputs: int, *path: nn.Module) -> Residual:
    return Residual(nn.Sequential(*path), nn.Conv2d(inputs, outputs, 1, stride=2))


def _circuit(s: ConvSettings, wires: int, scale: float) -> qubit.Circuit:
    assert isinstance(s, QuantumConvSettings)
    return qubit.Circuit(wires).encode(wires, scale=scale).ansatz(s.ansatz, s.layers)


def _study_layer(
    s: ConvSettings, wires: int, read: int, deep: bool, after_circuit: bool
) -> qubit.Layer:
    """A circuit of the study's, in a network that has two of them if it is `deep`.

    P(0) stays close to 1/2, which leaves SGD a large offset and little signal, so the centred design
    passes on 2 P(0) - 1. Two random circuits still lose the signal, so they start near the identity.
    One that comes straight after another spreads its inputs over a whole turn.
    """
    zero = qubit.ProbabilityOfZero(range(read))
    if s.design == "plain":
        return qubit.Layer(_circuit(s, wires, 1.0), zero)
    centred = qubit.Expectation([word for ((word, _),) in zero.sums(wires)])
    layer = qubit.Layer(_circuit(s, wires, math.pi if after_circuit else 1.0), centred)
    if deep:
        nn.init.normal_(layer.weight, std=0.1)
    return layer


def _stacked(s: ConvSettings, side: int, padding: int) -> QuantumConv2d:
    """A quantum convolution that halves the image, and keeps each channel's outputs apart."""
    circuit = _circuit(s, side**2, 0.5)  # standardised pixels must not wrap around
    layer = qubit.Layer(circuit, qubit.ProbabilityOfZero(range(side**2)))
    return QuantumConv2d(layer, side, 2, padding, combine="stack")


def _entry(name: str, residual: bool, circuits: int, about: str) -> Model[Any]:
    settings = (ConvSettings, QuantumConvSettings, TwoCircuitSettings)[circuits]
    controls = EVERY_CONTROL if circuits else ()
    return image_model(
        name, about, settings, partial(network, residual, circuits), controls=controls
    )


QUANTUM = [
    _entry("qccnn-1", False, 1, "The convolutional network, with a quantum first layer."),
    _entry("qccnn-2", False, 2, "The convolutional network, with a 4-qubit and a 9-qubit layer."),
    _entry("qcresnet-1", True, 1, "The residual network, with a quantum layer in its first unit."),
    _entry("qcresnet-2", True, 2, "The residual network, with a quantum layer in both units."),
]
CLASSICAL = [
    _entry("cnn", False, 0, "A small convolutional network."),
    _entry("resnet", True, 0, "A small residual network."),
]
