"""Each readout as an `Engine`: the plan's columns, then a kernel or PyTorch on top of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from qlassify.core.devices import OnDevice
from qlassify.core.engine import Gradients
from qlassify.core.limits import check_memory
from qlassify.photonic.fock import Basis
from qlassify.photonic.kernels.columns import Columns
from qlassify.photonic.kernels.mixture import MixtureKernel
from qlassify.photonic.kernels.slos import Slos
from qlassify.photonic.kernels.superposition import Superposition
from qlassify.photonic.mixture import Mixture
from qlassify.photonic.plan import Plan
from qlassify.photonic.reference import ColumnsReference, MixtureReference, SlosReference


class OnColumns:
    """An engine that reads the columns of the circuit's matrix."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.matrix = ColumnsReference(plan)
        self._compiled: dict[np.dtype, Columns] = {}

    def columns(self, dtype: np.dtype) -> Columns:
        if dtype not in self._compiled:
            self._compiled[dtype] = Columns(self.plan, dtype)
        return self._compiled[dtype]

    def output(self, x: np.ndarray, width: int) -> np.ndarray:
        size = len(x) * (width + 2 * self.plan.modes * len(self.plan.columns)) * x.itemsize
        check_memory(size, "The output for this batch", "pass fewer rows at a time")
        return np.empty((len(x), width), x.dtype)

    def unfold(self, planes: np.ndarray) -> np.ndarray:
        """The planes as [column, mode, real or imaginary, row]."""
        return planes.reshape(len(self.plan.columns), self.plan.modes, 2, planes.shape[1])


class _Distribution(OnColumns):
    """Probabilities over a basis if `squared`, not renormalised; otherwise amplitudes."""

    def __init__(self, plan: Plan, basis: Basis, patterns: np.ndarray, squared: bool) -> None:
        super().__init__(plan)
        self.squared, self.width = squared, basis.size * (1 if squared else 2)  # in real numbers
        self.amplitudes = SlosReference(basis, patterns)

    def typed(self, y: np.ndarray) -> np.ndarray:
        return y if self.squared else y.view(np.result_type(y, np.complex64))

    def reference(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        state = x.new_ones(len(x), 1) if state is None else state
        y = self.amplitudes(self.matrix(x, weight), state)
        return y.real.square() + y.imag.square() if self.squared else y


class FockInput(_Distribution):
    """For one Fock state, with `counts[c]` photons entering by the plan's column c."""

    def __init__(self, plan: Plan, basis: Basis, counts: Sequence[int], squared: bool) -> None:
        # Taking the columns in turn keeps rounding errors from growing with bunched inputs.
        order = sorted(((k + 0.5) / n, c, k + 1) for c, n in enumerate(counts) for k in range(n))
        columns = np.array([column for _, column, _ in order], np.int64)
        norms = np.array([count for *_, count in order]) ** -0.5
        super().__init__(plan, basis, columns[None], squared)
        self.slos = Slos(basis, columns, norms, squared)

    def forward(
        self, x: np.ndarray, weight: np.ndarray, state: np.ndarray | None, keep: bool
    ) -> tuple[np.ndarray, Any]:
        y = self.output(x, self.width)
        planes = self.columns(x.dtype).forward(x, weight)
        return self.typed(y), (planes, self.slos.forward(planes, y, keep))

    def backward(
        self,
        x: np.ndarray,
        weight: np.ndarray,
        state: np.ndarray | None,
        kept: Any,
        d_y: np.ndarray,
    ) -> Gradients:
        planes, amplitudes = kept
        d_planes = self.slos.backward(planes, amplitudes, d_y.view(x.dtype))
        return *self.columns(x.dtype).backward(x, weight, planes, d_planes), None


class AmplitudeInput(_Distribution):
    """For a state with one amplitude for each of `patterns`."""

    def __init__(self, plan: Plan, basis: Basis, patterns: np.ndarray, squared: bool) -> None:
        super().__init__(plan, basis, patterns, squared)
        self.walk = Superposition(basis, patterns, squared)

    def forward(
        self, x: np.ndarray, weight: np.ndarray, state: np.ndarray | None, keep: bool
    ) -> tuple[np.ndarray, Any]:
        assert state is not None
        y = self.output(x, self.width)
        planes = self.columns(x.dtype).forward(x, weight)
        self.walk.run(planes, state.view(x.dtype), y)
        return self.typed(y), planes

    def backward(
        self,
        x: np.ndarray,
        weight: np.ndarray,
        state: np.ndarray | None,
        kept: Any,
        d_y: np.ndarray,
    ) -> Gradients:
        assert state is not None
        d_planes, d_state = np.zeros_like(kept), np.empty_like(state)
        self.walk.run(kept, state.view(x.dtype), d_y.view(x.dtype), d_planes, d_state.view(x.dtype))
        return *self.columns(x.dtype).backward(x, weight, kept, d_planes), d_state


class NoisyInput(OnColumns):
    """The probabilities of a `Mixture`'s output levels, over its gain."""

    def __init__(self, plan: Plan, basis: Basis, mixture: Mixture) -> None:
        super().__init__(plan)
        self.width = mixture.width
        self.kernel, self.steps = MixtureKernel(basis, mixture), MixtureReference(basis, mixture)

    def forward(
        self, x: np.ndarray, weight: np.ndarray, state: np.ndarray | None, keep: bool
    ) -> tuple[np.ndarray, Any]:
        y, planes = self.output(x, self.width), self.columns(x.dtype).forward(x, weight)
        self.kernel.run(planes, y)
        return y, planes

    def backward(
        self,
        x: np.ndarray,
        weight: np.ndarray,
        state: np.ndarray | None,
        kept: Any,
        d_y: np.ndarray,
    ) -> Gradients:
        self.kernel.run(kept, d_y, d_planes := np.zeros_like(kept))
        return *self.columns(x.dtype).backward(x, weight, kept, d_planes), None

    def reference(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        return self.steps(self.matrix(x, weight))


class MatrixColumns(OnColumns):
    """The columns themselves: complex, (rows, modes, columns)."""

    def forward(
        self, x: np.ndarray, weight: np.ndarray, state: np.ndarray | None, keep: bool
    ) -> tuple[np.ndarray, Any]:
        planes = self.columns(x.dtype).forward(x, weight)
        parts = self.unfold(planes)[..., : len(x)].transpose(3, 1, 0, 2)
        y = np.empty(parts.shape[:3], np.result_type(x, np.complex64))
        y.real, y.imag = parts[..., 0], parts[..., 1]
        return y, planes

    def backward(
        self,
        x: np.ndarray,
        weight: np.ndarray,
        state: np.ndarray | None,
        kept: Any,
        d_y: np.ndarray,
    ) -> Gradients:
        d_planes = np.zeros_like(kept)
        self.unfold(d_planes)[..., : len(x)] = d_y[..., None].view(x.dtype).transpose(2, 1, 3, 0)
        return *self.columns(x.dtype).backward(x, weight, kept, d_planes), None

    def reference(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        return self.matrix(x, weight)


class MeanCounts(OnColumns):
    """sum_c counts[c] |U[i, c]|^2, which needs no distribution."""

    def __init__(self, plan: Plan, counts: Sequence[float]) -> None:
        super().__init__(plan)
        self.counts = OnDevice(np.array(counts, np.float64))
        self._by_column = self.counts.arrays[0][:, None, None, None]

    def forward(
        self, x: np.ndarray, weight: np.ndarray, state: np.ndarray | None, keep: bool
    ) -> tuple[np.ndarray, Any]:
        planes = self.columns(x.dtype).forward(x, weight)
        parts, counts = self.unfold(planes), self._by_column.astype(x.dtype)
        means = np.einsum("cipr,cipr->ir", parts * counts, parts)
        return np.ascontiguousarray(means[:, : len(x)].T), planes

    def backward(
        self,
        x: np.ndarray,
        weight: np.ndarray,
        state: np.ndarray | None,
        kept: Any,
        d_y: np.ndarray,
    ) -> Gradients:
        parts, counts = self.unfold(kept), self._by_column.astype(x.dtype)
        d_means = np.zeros((self.plan.modes, 1, kept.shape[1]), x.dtype)
        d_means[:, 0, : len(x)] = d_y.T
        d_planes = (parts * (2 * counts) * d_means).reshape(kept.shape)
        return *self.columns(x.dtype).backward(x, weight, kept, d_planes), None

    def reference(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        matrix = self.matrix(x, weight)
        return (matrix.real.square() + matrix.imag.square()) @ self.counts.like(x)[0]
