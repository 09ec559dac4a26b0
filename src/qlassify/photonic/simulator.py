"""The back end that simulates a circuit with one input state and one readout."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from qlassify.core.angles import AngleTable
from qlassify.core.backend import Measurement
from qlassify.core.circuit import Part
from qlassify.core.devices import OnDevice
from qlassify.core.engine import Engine, evaluate
from qlassify.core.selection import Conditional, acceptance_of, conditional
from qlassify.core.shots import sample_acceptance, sample_frequencies
from qlassify.photonic.engines import AmplitudeInput, FockInput, MeanCounts
from qlassify.photonic.fock import Basis, Space, basis
from qlassify.photonic.plan import Plan, compile_plan
from qlassify.photonic.readouts import Amplitudes, MeanPhotons, Probabilities, Readout

_NUMBERS_AT_ONCE = 2**24  # bounds the distribution that is held while sampling


@dataclass(frozen=True, eq=False)
class PhotonicSimulator:
    """Engines and tables are built when first needed, and are never pickled."""

    parts: tuple[Part, ...]
    angles: AngleTable
    occupation: tuple[int, ...]
    readout: Readout
    _by_width: dict[int, Engine] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, f.name) for f in fields(self) if f.init)

    @property
    def space(self) -> Space:
        """The patterns that count as an event."""
        return self.readout.space if isinstance(self.readout, Probabilities) else "fock"

    @cached_property
    def basis(self) -> Basis:
        """The patterns of `space`."""
        return basis(len(self.occupation), sum(self.occupation), self.space)

    def rebind(self, angles: AngleTable) -> Self:
        return replace(self, angles=angles)

    def exact(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        if state is None:
            return evaluate(self._readout_engine, x, weight, None)
        engine = self._distribution(state)
        y = evaluate(engine if self.space == "fock" else Conditional(engine), x, weight, state)
        return self._reduce(y)

    def acceptance(self, x: Tensor, weight: Tensor, state: Tensor | None) -> Tensor:
        if self.space == "fock":
            return x.new_ones(len(x))
        return acceptance_of(evaluate(self._distribution(state), x, weight, state))

    def measure(
        self, x: Tensor, weight: Tensor, state: Tensor | None, shots: int | None
    ) -> Measurement:
        if shots is None and self.space == "fock":
            return Measurement(self.exact(x, weight, state), x.new_ones(len(x)))
        step = max(1, _NUMBERS_AT_ONCE // self.basis.size)
        if len(x) > step:
            pieces = [
                self.measure(
                    x[i : i + step], weight, state if state is None else state[i : i + step], shots
                )
                for i in range(0, len(x), step)
            ]
            return Measurement(*(torch.cat(piece) for piece in zip(*pieces, strict=True)))
        p, acceptance = evaluate(self._distribution(state), x, weight, state), x.new_ones(len(x))
        if self.space != "fock":
            acceptance = acceptance_of(p)
            p = conditional(p, acceptance)
            acceptance = acceptance if shots is None else sample_acceptance(acceptance, shots)
        return Measurement(
            self._reduce(p if shots is None else sample_frequencies(p, shots)), acceptance
        )

    def _reduce(self, y: Tensor) -> Tensor:
        """From a distribution over patterns to the readout."""
        return y @ self._occupations.like(y)[0] if isinstance(self.readout, MeanPhotons) else y

    @cached_property
    def _occupations(self) -> OnDevice:
        return OnDevice(self.basis.occupations.astype(np.float32))

    @cached_property
    def _readout_engine(self) -> Engine:
        if isinstance(self.readout, MeanPhotons):
            return MeanCounts(self._plan, [count for count in self.occupation if count])
        engine = self._distribution(None)
        return engine if self.space == "fock" else Conditional(engine)

    @cached_property
    def _plan(self) -> Plan:
        occupied = [mode for mode, count in enumerate(self.occupation) if count]
        return compile_plan(len(self.occupation), self.parts, self.angles, occupied)

    def _distribution(self, state: Tensor | None) -> Engine:
        """The engine for the weight of each pattern, before any renormalisation."""
        width = 0 if state is None else state.shape[1]
        if width not in self._by_width:
            modes, squared = len(self.occupation), not isinstance(self.readout, Amplitudes)
            if state is None:
                counts = [count for count in self.occupation if count]
                self._by_width[width] = FockInput(self._plan, self.basis, counts, squared)
            else:
                space = self.space if width == self.basis.size else "fock"
                patterns = basis(modes, self.basis.photons, space).patterns
                plan = compile_plan(modes, self.parts, self.angles, range(modes))
                self._by_width[width] = AmplitudeInput(plan, self.basis, patterns, squared)
        return self._by_width[width]
