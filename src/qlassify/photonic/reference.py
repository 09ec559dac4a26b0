"""The PyTorch engine: the same plan and tables, for any device and any order of derivative."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qlassify.core.devices import OnDevice
from qlassify.photonic.fock import Basis
from qlassify.photonic.plan import MATRIX, PHASE, Plan


class _Moments(NamedTuple):
    """Operations grouped so that each group touches no mode twice, and runs as one update."""

    start: int
    stop: int
    tables: OnDevice  # partner mode, operation, and the cos and sin factors, each (moments, modes)


class ColumnsReference:
    """Runs a plan: (rows, inputs) -> (rows, modes, columns)."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @cached_property
    def _segments(self) -> list[_Moments]:
        return [self._schedule(segment.start, segment.stop) for segment in self.plan.segments]

    @cached_property
    def _steps(self) -> list[_Moments | int]:
        """The per-row operations: moments, and between them the numbers of segments."""
        steps: list[_Moments | int] = []
        ops, start = self.plan.ops, self.plan.segments[-1].stop
        for i in np.flatnonzero(ops[:, 0] == MATRIX).tolist():
            steps += [self._schedule(start, i), int(ops[i, 1])]
            start = i + 1
        return [*steps, self._schedule(start, len(ops))]

    def _schedule(self, start: int, stop: int) -> _Moments:
        modes, ops = self.plan.modes, self.plan.ops[start:stop].tolist()
        moments, busy = [], [0] * modes
        for _, a, b in ops:
            moments.append(max(busy[a], busy[b]))
            busy[a] = busy[b] = moments[-1] + 1
        partner = np.tile(np.arange(modes), (max(busy), 1))
        which = np.full_like(partner, len(ops))  # an idle mode reads an extra angle of zero
        factors = np.zeros(
            (2, *partner.shape, 2), complex
        )  # [cos or sin, moment, mode, own or other]
        factors[0, ..., 0] = 1
        for i, (moment, (gate, a, b)) in enumerate(zip(moments, ops, strict=True)):
            which[moment, [a, b]], partner[moment, [a, b]] = i, [b, a]
            if gate == PHASE:
                factors[1, moment, a, 0] = 1j
            else:
                factors[:, moment, a] = self.plan.gates[gate, :, 0]
                factors[:, moment, b] = self.plan.gates[gate, :, 1, ::-1]
        return _Moments(start, stop, OnDevice(partner, which, *factors))

    def _run(self, moments: _Moments, state: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        partner, which, on_cos, on_sin = moments.tables.like(x)
        angles = self.plan.angles.resolve(np.arange(moments.start, moments.stop), x, weight)
        angles = torch.nn.functional.pad(angles, (0, 1))[:, which, None]
        factors = angles.cos() * on_cos + angles.sin() * on_sin
        for factor, other in zip(factors.unbind(1), partner, strict=True):
            state = factor[..., :1] * state + factor[..., 1:] * state[:, other]
        return state

    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        dtype = torch.promote_types(x.dtype, torch.complex64)
        identity = torch.eye(self.plan.modes, dtype=dtype, device=x.device)[None]
        no_row = x.new_zeros(1, x.shape[1])
        state = self._run(self._segments[0], identity[..., self.plan.columns], no_row, weight)
        for step in self._steps:
            if isinstance(step, int):
                state = self._run(self._segments[step], identity, no_row, weight) @ state
            else:
                state = self._run(step, state, x, weight)
        return state.expand(len(x), -1, -1)


class SlosReference:
    """Amplitudes over `basis`, for amplitudes over input `patterns` of columns.

    It climbs the tree of the patterns' common beginnings from its leaves, a level at a time.
    """

    def __init__(self, basis: Basis, patterns: np.ndarray) -> None:
        self.basis, self.patterns = basis, patterns

    @cached_property
    def _levels(self) -> list[OnDevice]:
        ladder, modes, nodes, tables = self.basis.ladder, self.basis.modes, self.patterns, []
        for k in range(self.basis.photons):
            first, middle, last = ladder.levels[k : k + 3]
            edges = slice(ladder.starts[middle], ladder.starts[last])
            child = ladder.children[edges].astype(np.int64) - middle
            count, mode = np.divmod(ladder.child_entries[edges].astype(np.int64), modes)
            column = nodes[:, -1]
            norm = (nodes == column[:, None]).sum(1) ** -0.5
            opens = np.r_[True, (nodes[1:, :-1] != nodes[:-1, :-1]).any(1)]
            by_parent = (table.reshape(middle - first, -1) for table in (mode, np.sqrt(count + 1)))
            tables.append(OnDevice(child, *by_parent, column, norm, opens.cumsum() - 1))
            nodes = nodes[opens, :-1]
        return tables

    def __call__(self, matrix: Tensor, amplitudes: Tensor) -> Tensor:
        state, sizes = amplitudes[..., None], np.diff(self.basis.ladder.levels)
        for tables, size in zip(self._levels, sizes[1:], strict=True):
            child, mode, root, column, norm, parent = tables.like(matrix)
            photon = (matrix[..., column] * norm).transpose(1, 2)
            terms = (state[..., None] * photon[..., mode] * root).flatten(2)
            state = terms.new_zeros(*terms.shape[:2], size).index_add(2, child, terms)
            parents = int(tables.arrays[-1][-1]) + 1
            if parents < state.shape[1]:
                state = state.new_zeros(len(state), parents, size).index_add(1, parent, state)
        return state[:, 0]
