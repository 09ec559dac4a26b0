"""The PyTorch engine, for any device and any order of derivative, and for mixed states.

A pure state is a tensor with two values a wire, and a gate is its matrix. A mixed state has four:
the expectations of I, X, Y and Z, on which a noisy gate is a real matrix.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qlassify.core.angles import INPUT, AngleTable
from qlassify.core.circuit import Part, flatten
from qlassify.core.devices import OnDevice
from qlassify.qubit.gates import PAULIS, matrix_terms, pauli_matrix
from qlassify.qubit.noise import Noise


class _Family(NamedTuple):
    """Gates whose matrices are built together: sum_k wave_k(angle) terms[k]."""

    terms: OnDevice
    positions: np.ndarray  # of their angles
    per_row: bool


class _Evolution:
    """Applies each gate's matrix, after multiplying together those on the same wires."""

    def __init__(
        self,
        wires: int,
        parts: Sequence[Part],
        angles: AngleTable,
        terms_of: Callable[[Part], np.ndarray],
    ) -> None:
        self.wires, self.angles = wires, angles
        members: dict[tuple[object, bool], list[tuple[Part, int]]] = {}
        self.blocks: list[tuple[tuple[int, ...], list[tuple[int, int]]]] = []
        latest: dict[int, int] = {}  # the last block on each wire
        position = 0
        for part in flatten(parts):
            per_row = bool(part.angles) and angles.kind[position] == INPUT
            family = members.setdefault(
                key := (part.name if part.matrix is None else part, per_row), []
            )
            last = {latest.get(wire, -1) for wire in part.on}
            if len(last) > 1 or (at := last.pop()) < 0 or self.blocks[at][0] != part.on:
                at = len(self.blocks)
                self.blocks.append((part.on, []))
                latest.update(dict.fromkeys(part.on, at))
            self.blocks[at][1].append((list(members).index(key), len(family)))
            family.append((part, position if part.angles else -1))
            position += len(part.angles)
        self.families = [
            _Family(OnDevice(terms_of(family[0][0])), np.array([at for _, at in family]), per_row)
            for (_, per_row), family in members.items()
        ]

    def matrices(self, x: Tensor, weight: Tensor) -> Iterator[tuple[tuple[int, ...], Tensor]]:
        """Each block's wires, and its matrix: (rows or 1, size, size)."""
        built = []
        for family in self.families:
            (terms,) = family.terms.like(x)
            if len(terms) == 1:
                built.append([terms] * len(family.positions))
                continue
            rows = x if family.per_row else x.new_zeros(1, x.shape[1])
            half = self.angles.resolve(family.positions, rows, weight) / 2
            waves = [
                f(k * half) for k in range(1, len(terms) // 2 + 1) for f in (torch.cos, torch.sin)
            ]
            weights = torch.stack([torch.ones_like(half), *waves], dim=-1).to(terms.dtype)
            built.append(list(torch.tensordot(weights, terms, 1).unbind(1)))
        for on, gates in self.blocks:
            yield on, functools.reduce(lambda m, g: g @ m, (built[f][i] for f, i in gates))

    def run(self, x: Tensor, weight: Tensor, first: Tensor, state: Tensor | None) -> Tensor:
        """Evolve `state`, or the product state with the values `first` on every wire."""
        blocks = self.matrices(x, weight)
        if state is None:
            factors, rest, joined = [first[None, :, None]] * self.wires, [], set[int]()
            for on, matrix in blocks:
                if len(on) == 1 and on[0] not in joined:
                    factors[on[0]] = matrix @ factors[on[0]]
                else:
                    rest.append((on, matrix))
                    joined.update(on)
            state = functools.reduce(lambda s, f: (s * f.mT).flatten(1)[..., None], factors)[..., 0]
            blocks = iter(rest)
        for on, matrix in blocks:
            state = apply(matrix, on, state, self.wires)
        return state.expand(len(x), -1)


def apply(matrix: Tensor, on: Sequence[int], state: Tensor, wires: int) -> Tensor:
    """`matrix` (rows or 1, size, size) on some wires of `state` (rows or 1, values)."""
    values, size = round(matrix.shape[-1] ** (1 / len(on))), matrix.shape[-1]
    edges = [-1, *sorted(on), wires]
    gaps = [values ** (b - a - 1) for a, b in itertools.pairwise(edges)]
    shape = [n for gap in gaps for n in (gap, values)][:-1]
    axes, front = [2 + 2 * sorted(on).index(wire) for wire in on], list(range(1, len(on) + 1))
    moved = state.reshape(len(state), *shape).movedim(axes, front)
    out = matrix @ moved.reshape(len(state), size, state.shape[1] // size)
    return (
        out.reshape(len(out), *moved.shape[1:])
        .movedim(front, axes)
        .reshape(len(out), state.shape[1])
    )


def on_each_wire(matrices: Sequence[Tensor], state: Tensor) -> Tensor:
    """Apply one matrix to each wire; they may change the number of values that a wire has."""
    for matrix in matrices:  # each step takes the first wire, and puts it last
        state = (
            state.unflatten(1, (matrix.shape[1], state.shape[1] // matrix.shape[1])).mT @ matrix.mT
        ).flatten(1)
    return state


def parities(p: Tensor, masks: Sequence[int]) -> Tensor:
    """The mean sign of the bits under each mask, for probabilities `p` of bit strings."""
    low = (p.shape[1].bit_length() - 1 + 1) // 2
    upper, lower = _signs(p.shape[1] >> low, low, tuple(masks)).like(p)
    return ((p.unflatten(1, (len(upper), len(lower))) @ lower) * upper).sum(1)


@functools.lru_cache(64)
def _signs(highs: int, low: int, masks: tuple[int, ...]) -> OnDevice:
    halves = np.arange(highs) << low, np.arange(2**low)
    return OnDevice(*(1.0 - 2 * (np.bitwise_count(half[:, None] & masks) % 2) for half in halves))


class PureReference(_Evolution):
    """The amplitudes: (rows, 2^wires)."""

    def __init__(self, wires: int, parts: Sequence[Part], angles: AngleTable) -> None:
        super().__init__(wires, parts, angles, matrix_terms)
        self.zero = OnDevice(np.array([1, 0j]))

    def __call__(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        return self.run(x, weight, self.zero.like(x)[0], state)


class MixedReference(_Evolution):
    """The expectation of every Pauli word, in the order of IXYZ as digits: (rows, 4^wires)."""

    def __init__(self, wires: int, parts: Sequence[Part], angles: AngleTable, noise: Noise) -> None:
        super().__init__(wires, parts, angles, functools.partial(_transfer_terms, noise.channel()))
        traces = np.array([pauli.T.ravel() for pauli in PAULIS.values()])
        self.tables = OnDevice(np.array([1.0, 0, 0, 1]), traces)

    def __call__(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        zero, traces = self.tables.like(x)
        if state is not None:
            # The density matrix, with each wire's row and column bit side by side.
            bits = torch.arange(4**self.wires, device=x.device)
            row, column = (
                sum((bits >> 2 * k + side & 1) << k for k in range(self.wires)) for side in (1, 0)
            )
            state = on_each_wire(
                [traces] * self.wires, state[:, row] * state[:, column].conj()
            ).real
        return self.run(x, weight, zero, state)


def _transfer_terms(channel: np.ndarray, part: Part) -> np.ndarray:
    """The noisy gate's matrix on Pauli expectations, as a Fourier series in half its angle."""
    terms, size = matrix_terms(part), len(part.on)
    paulis = np.array([pauli_matrix("".join(w)) for w in itertools.product(PAULIS, repeat=size)])
    half = np.arange(2 * len(terms) - 1) * 2 * np.pi / (2 * len(terms) - 1)
    waves = np.stack([half**0, *(f(k * half) for k in (1, 2) for f in (np.cos, np.sin))], axis=1)
    gates = np.tensordot(waves[:, : len(terms)], terms, 1)[:, None]
    turned = (gates @ paulis @ gates.conj().mT).reshape(len(half), len(paulis), -1)
    samples = (paulis.reshape(len(paulis), -1).conj() @ turned.mT).real / 2**size
    noisy = functools.reduce(np.kron, [channel] * size) @ samples
    return np.tensordot(np.linalg.inv(waves[:, : len(half)]), noisy, 1)
