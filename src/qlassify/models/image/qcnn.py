"""Convolution and pooling inside one circuit, which starts with the image as its amplitudes.

On qubits after Cong, Choi and Lukin (2019), with the gates of Hur, Kim and Park (2022). On photons
after Monbroussou et al. (2025).
"""

import itertools
import math
from dataclasses import replace
from typing import Literal

from torch import Tensor, nn

from qlassify import photonic, qubit
from qlassify._utils.errors import check_int
from qlassify.estimators.layers import count_parameters
from qlassify.estimators.model import Shape
from qlassify.estimators.settings import QuantumSettings, setting
from qlassify.estimators.task import Task
from qlassify.models.image.settings import (
    PIXEL_SCALING,
    ImageDescent,
    PixelScaling,
    image_epochs,
    image_model,
)
from qlassify.nn.grouping import ModGrouping
from qlassify.nn.heads import LinearHead, LogProbabilities
from qlassify.nn.pooling import PooledLayer
from qlassify.sim.expressions import Weight
from qlassify.training.loop import Recipe

_MOST_WIRES, _MOST_MODES = 16, 256
_GAIN = 2.0


class Qcnn(nn.Module):
    """Pads images to `side`, and gives their pixels to a circuit and its head."""

    def __init__(self, body: nn.Module, channels: int, side: int, classes: int) -> None:
        super().__init__()
        self.body, self.channels, self.side, self.classes = body, channels, side, classes

    def forward(self, x: Tensor) -> Tensor:
        margin = self.side - x.shape[-1]
        return self.body(nn.functional.pad(x, 2 * (margin // 2, margin - margin // 2)).flatten(1))

    def classical_twin(self) -> nn.Module:
        """A convolutional network with as many parameters as the circuit and its head."""
        return small_cnn(self.channels, self.classes, count_parameters(self))


def small_cnn(channels: int, classes: int, parameters: int) -> nn.Sequential:
    """Two pooled convolutions and a head: the widest within 5% of `parameters`, or the nearest."""

    def rank(plan: tuple[int, int, int]) -> tuple[float, float]:
        first, second, grid = plan
        count = 9 * first * (channels + second) + classes * (second * grid**2 + 1)
        return max(abs(count / parameters - 1), 0.05), -min(first, second) * grid

    widths = range(1, math.isqrt(parameters) + 2)
    first, second, grid = min(itertools.product(widths, widths, (2, 3, 4)), key=rank)

    def unit(inputs: int, outputs: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs, affine=False), nn.GELU()]

    return nn.Sequential(
        *(*unit(channels, first), nn.MaxPool2d(2), *unit(first, second)),
        *(nn.AdaptiveAvgPool2d(grid), nn.Flatten(), nn.Linear(second * grid**2, classes)),
    )


class QcnnSettings(ImageDescent, QuantumSettings):
    """The "paper" preset has the published circuits, but our way of training them."""

    size: int = setting("The side that images are resized to", 16, low=4, high=64)
    scaling: PixelScaling = setting(PIXEL_SCALING, "standard", paper="range")
    batch_size: int = setting("Images in a step", 64, low=2)
    epochs: int = setting("Passes over the data", image_epochs(1000), low=1)
    learning_rate: float = setting("The first step size", 0.03)
    weight_decay: float = setting("Pull of the head's weights towards 0", 0.0)
    augment: Literal["flips", "shifts", "none"] = setting("Changes to training images", "none")

    def recipe(self, task: Task) -> Recipe:
        return replace(super().recipe(task), optimizer="adamw", final_rate=0)


class QubitQcnnSettings(QcnnSettings):
    layers: int = setting("Convolutions before each pooling", 6, low=1, high=50, paper=1)


def qubit_network(shape: Shape, classes: int, s: QubitQcnnSettings) -> nn.Module:
    """The wires hold a pixel's channel, row and column. Pooling leaves just enough for the classes."""
    channels, bits, plain = shape[0], (shape[-1] - 1).bit_length(), s.design == "plain"
    wires = (channels - 1).bit_length() + 2 * bits
    check_int("The number of qubits for these channels and size", wires, 1, _MOST_WIRES)
    circuit, line = qubit.Circuit(wires).encode_amplitudes(channels * 4**bits), list(range(wires))
    fewest = (classes - 1 if plain else classes).bit_length()
    while len(line) > fewest:
        _convolve(circuit, line, s.layers)
        line = _pool(circuit, line, len(line) - fewest)
    if len(line) > 1:
        _convolve(circuit, line, s.layers)
    layer = qubit.Layer(circuit, qubit.Probabilities(line))
    head: list[nn.Module] = [LinearHead(layer.n_outputs, classes, _GAIN)]
    if plain:
        check_int("The number of classes for these channels and size", classes, 1, 2**wires)
        head = [ModGrouping(layer.n_outputs, classes), LogProbabilities()]
    return Qcnn(nn.Sequential(layer, *head), channels, 2**bits, classes)


def _convolve(circuit: qubit.Circuit, line: list[int], layers: int) -> None:
    """Each layer puts one general two-qubit gate on every two neighbours of a ring."""
    pairs = list(itertools.pairwise([*line, line[0]] if len(line) > 2 else line))
    for _ in range(layers if len(line) > 2 else 1):  # on two wires, one such gate can do all
        w = [Weight() for _ in range(15)]
        gate = qubit.Circuit(2).u3(0, *w[:3]).u3(1, *w[3:6]).cnot(0, 1).ry(0, w[6]).rz(1, w[7])
        gate.cnot(1, 0).ry(0, w[8]).cnot(0, 1).u3(0, *w[9:12]).u3(1, *w[12:])
        for pair in (*pairs[::2], *pairs[1::2]):
            circuit.append(gate, on=pair)


def _pool(circuit: qubit.Circuit, line: list[int], most: int) -> list[int]:
    """Measure up to `most` odd wires, each to turn its neighbour. Return the wires that are left."""
    pairs = list(zip(line[::2], line[1::2], strict=False))[-most:]
    on_zero, on_one = Weight(), Weight()
    for kept, measured in pairs:
        zero, one = qubit.Circuit(circuit.width), qubit.Circuit(circuit.width)
        circuit.measure([measured], then={0: zero.rx(kept, on_zero), 1: one.rz(kept, on_one)})
    return sorted(set(line) - {measured for _, measured in pairs})


class PhotonicQcnnSettings(QcnnSettings):
    size: int = setting("The side that images are resized to", 16, low=4, high=64, paper=8)
    window: int = setting("Modes that one filter joins", 4, low=2, high=64, paper=2)


def photonic_network(shape: Shape, classes: int, s: PhotonicQcnnSettings) -> nn.Module:
    """One photon is spread over the rows of every channel, and the other over the columns."""
    channels, side, plain = shape[0], shape[-1] + shape[-1] % 2, s.design == "plain"
    modes = check_int(
        "The modes for these channels and size", (channels + 1) * side, 4, _MOST_MODES
    )
    window, convolution = min(s.window, side), photonic.Circuit(modes)
    down, across = _mixer(window, plain), _mixer(window, plain)
    for start in range(0, modes, side):
        mixer = down if start < channels * side else across
        for first in range(start, start + side - window + 1, window):
            convolution.append(mixer, on=range(first, first + window))
    layer = PooledLayer(convolution, _mixer(modes // 2, plain), rows=channels * side)
    head = LinearHead(layer.n_outputs, classes, _GAIN)
    return Qcnn(nn.Sequential(layer, head), channels, side, classes)


def _mixer(modes: int, plain: bool) -> photonic.Circuit:
    """A whole mesh or, in the plain design, a triangle of splitters alone."""
    circuit = photonic.Circuit(modes)
    if not plain:
        return circuit.mesh()
    for top in (top for diagonal in range(modes - 1) for top in range(diagonal, -1, -1)):
        circuit.bs(top, top + 1, Weight())
    return circuit


QCNN = image_model(
    "qcnn",
    "An image as the amplitudes of qubits, which shared gates convolve and measurements pool.",
    QubitQcnnSettings,
    qubit_network,
)
PHOTONIC_QCNN = image_model(
    "photonic-qcnn",
    "An image as the amplitudes of two photons, with shared filters and adaptive pooling.",
    PhotonicQcnnSettings,
    photonic_network,
)
