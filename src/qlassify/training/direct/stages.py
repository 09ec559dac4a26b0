"""Each module that can be trained directly, as a function on arrays with its backward pass."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch
from numpy import ndarray
from scipy.special import ndtr
from torch import Tensor, nn

from qlassify import photonic, qubit
from qlassify._utils.errors import InputError
from qlassify._utils.torch_internals import has_hooks
from qlassify.nn.heads import LinearHead
from qlassify.nn.scale import Scale
from qlassify.nn.stand_in import StandIn
from qlassify.training.direct import kernels

# Adds to the weights' slopes, and gives the input's gradient. It may overwrite the output's.
Back: TypeAlias = Callable[[ndarray], ndarray]
# From rows, and whether a step is being taken, to the output and the way back.
Stage: TypeAlias = Callable[[ndarray, bool], tuple[ndarray, Back]]


class Weights(NamedTuple):
    """A module's tensor, and where its gradient is summed."""

    values: ndarray
    slopes: ndarray

    def credit(self, gradient: ndarray) -> None:
        np.add(self.slopes, gradient, self.slopes)


Finder: TypeAlias = Callable[[Tensor], Weights]


def split(module: nn.Module, find: Finder) -> tuple[list[Stage], nn.Module | None]:
    """Stages for as much of the module as has them, from its start, and what is left after those."""
    if has_hooks(module) or "forward" in vars(module):
        return [], module
    if type(module) is nn.Sequential:
        stages: list[Stage] = []
        for i, child in enumerate(children := list(module)):
            own, rest = split(child, find)
            stages += own
            if rest is not None:
                return stages, nn.Sequential(rest, *children[i + 1 :])
        return stages, None
    found = _STAGES[type(module)](module, find) if type(module) in _STAGES else None
    return ([], module) if found is None else (found, None)


def run(stages: Sequence[Stage], x: ndarray, training: bool) -> tuple[ndarray, Back]:
    """The stages in turn, which is itself a stage."""
    backs = []
    for stage in stages:
        x, back = stage(x, training)
        backs.append(back)

    def back_through_all(d: ndarray) -> ndarray:
        for back in reversed(backs):
            d = back(d)
        return d

    return x, back_through_all


def _product(matrix: Weights, x: ndarray, training: bool) -> tuple[ndarray, Back]:
    def back(d: ndarray) -> ndarray:
        matrix.credit(d.T.dot(x))
        return d.dot(matrix.values)

    return x.dot(matrix.values.T), back


def _shift(bias: Weights, x: ndarray, training: bool) -> tuple[ndarray, Back]:
    def back(d: ndarray) -> ndarray:
        bias.credit(np.add.reduce(d))
        return d

    return x + bias.values, back


def _scale(factors: Weights, x: ndarray, training: bool) -> tuple[ndarray, Back]:
    def back(d: ndarray) -> ndarray:
        factors.credit(np.add.reduce(d * x))
        return d * factors.values

    return x * factors.values, back


def _times(factor: float | ndarray, x: ndarray, training: bool) -> tuple[ndarray, Back]:
    return x * factor, lambda d: d * factor


def _pointwise(function: Callable[..., ndarray], slope: Callable[..., ndarray]) -> Stage:
    """`slope` takes the input and the output."""
    return lambda x, training: (y := function(x), lambda d: d * slope(x, y))


def _softmax(x: ndarray, training: bool) -> tuple[ndarray, Back]:
    y = np.exp(x - x.max(1, keepdims=True))
    y /= y.sum(1, keepdims=True)
    return y, lambda d: y * (d - np.vecdot(d, y)[:, None])


def _gelu(x: ndarray, training: bool) -> tuple[ndarray, Back]:
    below = ndtr(x)
    return x * below, lambda d: d * (below + x * np.exp(-0.5 * x * x) * math.tau**-0.5)


_TANH = _pointwise(np.tanh, lambda x, y: 1 - y * y)
_SIGMOID = _pointwise(lambda x: 0.5 + 0.5 * np.tanh(0.5 * x), lambda x, y: y * (1 - y))
_RELU = _pointwise(lambda x: np.maximum(x, 0), lambda x, y: x > 0)
_SOFTSIGN = _pointwise(lambda x: x / (1 + abs(x)), lambda x, y: (1 - abs(y)) ** 2)


def _linear(linear: nn.Linear, find: Finder) -> list[Stage]:
    shifts = [] if linear.bias is None else [partial(_shift, find(linear.bias))]
    return [partial(_product, find(linear.weight)), *shifts]


def _dropout(dropout: nn.Dropout, find: Finder) -> list[Stage]:
    def stage(x: ndarray, training: bool) -> tuple[ndarray, Back]:
        ones = torch.from_numpy(np.ones_like(x))
        return _times(torch.dropout(ones, dropout.p, training).numpy(), x, training)

    return [stage] if dropout.training else []


def _batch_norm(norm: Any, find: Finder) -> list[Stage] | None:
    if not norm.track_running_stats or norm.running_mean is None or norm.momentum is None:
        return None
    mean, variance, batches = (buffer.numpy() for buffer in norm.buffers())

    def stage(x: ndarray, training: bool) -> tuple[ndarray, Back]:
        if x.shape[1] != len(mean):
            raise InputError(f"BatchNorm1d takes {len(mean)} columns, but got {x.shape[1]}.")
        if not (training and norm.training):
            return _times(1 / np.sqrt(variance + norm.eps), x - mean, training)
        y, work = np.empty_like(x), np.zeros((4, len(mean)), x.dtype)
        kernels.standardise(x, norm.eps, norm.momentum, mean, variance, y, work)
        batches[()] += 1

        def back(d: ndarray) -> ndarray:
            kernels.unstandardise(y, work[1], d, work[2:])
            return d

        return y, back

    affine = [(_scale, norm.weight), (_shift, norm.bias)]
    return [stage, *(partial(how, find(own)) for how, own in affine if own is not None)]


def _circuit(layer: Any, find: Finder) -> list[Stage] | None:
    if (engine := layer.engine) is None or isinstance(layer.readout, _AMPLITUDES):
        return None
    weight = find(layer.weight)

    def stage(x: ndarray, training: bool) -> tuple[ndarray, Back]:
        def back(d: ndarray) -> ndarray:
            d_x, d_weight, _ = engine.backward(x, weight.values, None, kept, d)
            weight.credit(d_weight)
            return d_x

        y, kept = engine.forward(x, weight.values, None, training)
        if layer.shots:  # measured values, with the exact gradient
            with torch.no_grad():
                y = layer(torch.from_numpy(x)).numpy()
        return y, back

    return [stage]


_AMPLITUDES = photonic.Amplitudes, qubit.Amplitudes
_RANGES: dict[str, list[Stage]] = {
    "Probabilities": [partial(_times, 2.0), _softmax],
    "MeanPhotons": [_softmax],
    "ProbabilityOfZero": [_SIGMOID],
    "Expectation": [_TANH],
}


def _stand_in(twin: StandIn, find: Finder) -> list[Stage] | None:
    """Its two dense layers, whose entries are laid out anew from its weights for each call."""
    if twin.readout not in _RANGES:
        return None
    own, entries = find(twin.weight), torch.cat([twin.weight.detach(), twin.rest])
    pieces = [piece.t().numpy() for piece in twin.dense(torch.arange(len(entries)))]
    order = np.concatenate([piece.ravel() for piece in pieces])
    values, trained = entries.numpy()[order], order.argsort()[: twin.n_weights]
    slopes, ends = np.zeros_like(values), np.cumsum([piece.size for piece in pieces])
    bias, first, second, offset = (
        Weights(*(flat[end - piece.size : end].reshape(piece.shape) for flat in (values, slopes)))
        for piece, end in zip(pieces, ends, strict=True)
    )

    def lay_out(x: ndarray, training: bool) -> tuple[ndarray, Back]:
        values[trained] = own.values
        return x, collect

    def collect(d: ndarray) -> ndarray:
        own.credit(slopes.take(trained))
        slopes.fill(0)
        return d

    hidden: list[Stage] = [partial(_product, first), partial(_shift, bias), _TANH]
    output: list[Stage] = [partial(_product, second), partial(_shift, offset)]
    total = [partial(_times, twin.total)] * (twin.total != 1)
    return [lay_out, *hidden, *output, *_RANGES[twin.readout], *total]


def _linear_head(head: LinearHead, find: Finder) -> list[Stage] | None:
    (before, first), (after, second) = (split(part, find) for part in (head.normalise, head.linear))
    whole = first is None and second is None
    return [*before, partial(_times, head.factor), *after] if whole else None


# An entry gives None for a module whose settings it does not cover.
_STAGES: dict[type, Callable[[Any, Finder], list[Stage] | None]] = {
    nn.Identity: lambda module, find: [],
    nn.Flatten: lambda module, find: [] if module.start_dim == 1 else None,
    nn.Linear: _linear,
    nn.BatchNorm1d: _batch_norm,
    nn.Dropout: _dropout,
    nn.ReLU: lambda module, find: [_RELU],
    nn.GELU: lambda module, find: [_gelu] if module.approximate == "none" else None,
    nn.Tanh: lambda module, find: [_TANH],
    nn.Sigmoid: lambda module, find: [_SIGMOID],
    nn.Softsign: lambda module, find: [_SOFTSIGN],
    photonic.Layer: _circuit,
    qubit.Layer: _circuit,
    StandIn: _stand_in,
    Scale: lambda scale, find: [partial(_scale, find(scale.weight))],
    LinearHead: _linear_head,
}
