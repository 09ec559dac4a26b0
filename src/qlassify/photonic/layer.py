"""A photonic circuit as a PyTorch module."""

from collections.abc import Iterable

import torch

from qlassify.core.errors import InputError, check_int, check_type
from qlassify.core.layer import BaseLayer, Gradient
from qlassify.core.shift import Spectrum
from qlassify.photonic.circuit import Circuit
from qlassify.photonic.fock import outcomes, space_size
from qlassify.photonic.plan import spectra
from qlassify.photonic.readouts import Amplitudes, MeanPhotons, Probabilities, Readout
from qlassify.photonic.simulator import PhotonicSimulator


class Layer(BaseLayer[Circuit]):
    """Sends photons through a circuit, and reads them out.

    The amplitude from pattern s to pattern t is perm(U[t, s]) / sqrt(prod s! prod t!), where U is
    the circuit's matrix for one row of inputs. Shapes: `(..., n_inputs) -> (..., n_outputs)`.

    Args:
        circuit: The layer keeps a snapshot of it.
        input_state: The number of photons that enter each mode. For a superposition of such
            states, call `layer(x, state=amplitudes)`, with the amplitudes in the order of
            `photonic.outcomes(modes, photons)` or of `layer.outcomes`.
        readout: `Probabilities(space)`, `MeanPhotons()` or `Amplitudes()`.
        shots: Sample this many kept events a row, instead of returning exact values.
        gradient: "exact", or "shift" for the gradient that hardware would measure.
        dtype: The precision of the weights, by default PyTorch's.

    >>> layer = Layer(Circuit(2).bs(0, 1), [1, 1])
    >>> layer.outcomes, layer()
    ([(2, 0), (1, 1), (0, 2)], tensor([0.5000, 0.0000, 0.5000]))
    """

    simulator: PhotonicSimulator

    def __init__(
        self,
        circuit: Circuit,
        input_state: Iterable[int],
        readout: Readout = Probabilities(),  # noqa: B008
        *,
        shots: int | None = None,
        gradient: Gradient = "exact",
        dtype: torch.dtype | None = None,
    ) -> None:
        check_type("circuit", circuit, Circuit, "a photonic.Circuit, as from_perceval gives")
        check_type("readout", readout, Readout, "one of qlassify.photonic's readouts")
        occupation = _check_occupation(input_state, circuit.width)
        super().__init__(circuit, dtype)
        self.simulator = PhotonicSimulator(tuple(circuit.parts), self._angles, occupation, readout)
        self.backend = self.simulator
        means = isinstance(readout, MeanPhotons)
        self.n_outputs = circuit.width if means else self.simulator.basis.size
        self.row_size = max(self.n_outputs, circuit.width * sum(occupation))
        self.shots, self.gradient = shots, gradient

    @property
    def input_state(self) -> tuple[int, ...]:
        """The number of photons that enter each mode."""
        return self.simulator.occupation

    @property
    def readout(self) -> Readout:
        """What the layer returns."""
        return self.simulator.readout

    @property
    def outcomes(self) -> list[tuple[int, ...]]:
        """The occupation tuple of each column; for mean counts, a 1 marks the column's mode."""
        photons = 1 if isinstance(self.readout, MeanPhotons) else sum(self.input_state)
        return outcomes(len(self.input_state), photons, self.simulator.space)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, input_state={list(self.input_state)}, {self.readout}"

    def _check_measurable(self, option: str) -> None:
        if isinstance(self.readout, Amplitudes):
            raise InputError(f"Amplitudes cannot be measured, so they do not work with {option}.")

    def _spectra(self) -> list[Spectrum]:
        return spectra(self._circuit.parts, sum(self.input_state))

    def _check_state_width(self, width: int) -> None:
        modes, photons = len(self.input_state), sum(self.input_state)
        sizes = {s: space_size(modes, photons, s) for s in ("fock", self.simulator.space)}
        if width not in sizes.values():
            allowed = " or ".join(f"{size} ({space})" for space, size in sizes.items())
            raise InputError(
                f"A state of {photons} photons in {modes} modes has {allowed} amplitudes, "
                f"but state has {width}."
            )


def _check_occupation(input_state: Iterable[int], modes: int) -> tuple[int, ...]:
    if isinstance(input_state, torch.Tensor):
        input_state = input_state.tolist()
    try:
        counts = tuple(check_int("A photon count in input_state", n) for n in input_state)
    except TypeError:
        raise InputError(
            f"input_state must be a list of counts, but got {input_state!r}."
        ) from None
    if len(counts) != modes:
        raise InputError(f"input_state has {len(counts)} modes, but the circuit has {modes}.")
    if not any(counts):
        raise InputError("input_state must hold at least one photon.")
    return counts
