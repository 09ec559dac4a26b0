"""A photonic circuit as a PyTorch module."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from qlassify._utils.errors import InputError, check_int, check_type
from qlassify._utils.limits import check_memory
from qlassify._utils.precision import without_autocast
from qlassify.photonic import symbols
from qlassify.photonic.circuit import Circuit
from qlassify.photonic.detection import Detection
from qlassify.photonic.distribution import check_superposable
from qlassify.photonic.feed_forward import check_outcomes
from qlassify.photonic.fock import as_tuples, outcomes, space_size
from qlassify.photonic.noise import Noise
from qlassify.photonic.phases import check_shifters
from qlassify.photonic.plan import check_components, spectra
from qlassify.photonic.readouts import Amplitudes, MeanPhotons, Probabilities, Readout
from qlassify.photonic.simulator import PhotonicSimulator
from qlassify.sim.circuit import matrix_sizes
from qlassify.sim.diagram import Look
from qlassify.sim.layer import BaseLayer, Gradient
from qlassify.sim.parts import Encoding
from qlassify.sim.shift import Spectrum


class Layer(BaseLayer[Circuit]):
    """Sends photons through a circuit, and reads them out.

    The amplitude from pattern s to pattern t is perm(U[t, s]) / sqrt(prod s! prod t!), where U is
    the circuit's matrix for one row of inputs. Shapes: `(..., n_inputs) -> (..., n_outputs)`.

    Args:
        circuit: The layer keeps a snapshot of it.
        input_state: The number of photons that enter each mode. For a superposition of such
            states, call `layer(x, state=amplitudes)`, with the amplitudes in the order of
            `photonic.outcomes(modes, photons)` or of `layer.outcomes`. With that, or with
            `encode_amplitudes`, only the total counts.
        readout: `Probabilities(space)`, `MeanPhotons()` or `Amplitudes()`.
        noise: The source's flaws, loss and phase errors. Exact and differentiable.
        detection: The detectors, and which events are kept.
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
        noise: Noise | None = None,
        detection: Detection | None = None,
        shots: int | None = None,
        gradient: Gradient = "exact",
        dtype: torch.dtype | None = None,
    ) -> None:
        check_type("circuit", circuit, Circuit, "a photonic.Circuit, as from_perceval gives")
        check_type("readout", readout, Readout, "one of qlassify.photonic's readouts")
        noise = check_type("noise", Noise() if noise is None else noise, Noise, "a photonic.Noise")
        detection = Detection() if detection is None else detection
        self._detection = copy.deepcopy(
            check_type("detection", detection, Detection, "a photonic.Detection")
        )
        if isinstance(readout, Amplitudes) and (noise.acts_on_photons or detection != Detection()):
            raise InputError(
                "A noisy source or detectors leave no amplitudes; read Probabilities() instead."
            )
        occupation = _check_occupation(input_state, circuit.width)
        noise.check_fits(circuit.width, sum(occupation))
        super().__init__(circuit, dtype)
        check_components(self._parts)
        if noise.acts_on_phases:
            check_shifters(self._parts)
        self._matrix_sizes = matrix_sizes(circuit.parts)
        self._draws_errors = bool(noise.phase_error)
        readings = detection.on(circuit.width)
        check_outcomes(self._parts, readings.detectors)
        self._simulate_on(
            PhotonicSimulator(self._parts, self._angles, occupation, readout, noise, readings)
        )
        events = self.simulator.events
        self.row_size = circuit.width * sum(occupation) + 2 * sum(
            size**2 for size in self._matrix_sizes
        )
        if isinstance(readout, MeanPhotons):
            self.n_outputs = len(readings.merge) or circuit.width
        else:
            self.n_outputs, self.row_size = (
                events.size,
                self.row_size + max(events.simulated, events.size),
            )
        if self._encoding:
            check_superposable(noise, sum(occupation))
            self.row_size += 2 * self._basis_size(self._encoding)
        self.shots, self.gradient = shots, gradient

    def sample(
        self,
        x: Tensor | None = None,
        shots: int = 1,
        *,
        state: Tensor | None = None,
        matrices: Sequence[Tensor] = (),
        select: bool = True,
    ) -> Tensor:
        """Single events, as the count in each mode: `(..., shots, modes)`.

        It is exact. For a Fock input with no Gram matrix it holds no distribution, so it works in
        spaces of any size.

        Args:
            x, state, matrices: As for a call.
            shots: The number of events a row.
            select: Try until that many are kept. Otherwise give every attempt, kept or not.
        """
        self._check_simulated()
        with torch.no_grad(), without_autocast(self.weight):
            shape, rows, weight, states = self._rows(x, state, matrices)
            shots = check_int("shots", shots, 1)
            counts = self.simulator.sample(rows, weight, states, shots, select)
        return (
            torch.from_numpy(counts).to(rows.device, torch.int16).reshape(*shape, *counts.shape[1:])
        )

    def with_noise(self, noise: Noise | None) -> Self:
        """A copy, with weights of its own, under `noise` in place of this layer's.

        It keeps this layer's columns, as an experiment would: events that have no column are
        discarded and the rest renormalised, and columns that cannot occur are zeros. Mean counts
        are taken over the same events.
        """
        noise = check_type("noise", Noise() if noise is None else noise, Noise, "a photonic.Noise")
        events, detection = self.simulator.events, self._detection
        same = (noise.loses_photons, noise.g2 > 0) == (self.noise.loses_photons, self.noise.g2 > 0)
        if not same and events.space == "fock" and detection.photons is None:
            detection = replace(detection, photons=events.arriving)
        return self._carry_over(
            Layer(self._circuit, self.input_state, self.readout, noise=noise, detection=detection)
        )

    def without_quantum_effects(self) -> Self:
        """A copy, with weights of its own, whose photons are fully distinguishable."""
        return self.with_noise(
            replace(self.noise, indistinguishability=0.0, g2_distinguishable=True)
        )

    @property
    def noise(self) -> Noise:
        """The noise that it is simulated with."""
        return self.simulator.noise

    @property
    def detection(self) -> Detection:
        """Its detectors, and what it keeps."""
        return copy.deepcopy(self._detection)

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
        if isinstance(self.readout, MeanPhotons):
            return outcomes(self.n_outputs, 1)
        return as_tuples(self.simulator.events.outcomes)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, input_state={list(self.input_state)}, {self.readout}"

    def _ends(self) -> tuple[dict[int, Look], dict[int, Look]]:
        detected = not isinstance(self.readout, Amplitudes)
        detectors = symbols.detectors(self.simulator.readings) if detected else {}
        return symbols.photons(self.input_state), detectors

    def _check_measurable(self, option: str) -> None:
        if isinstance(self.readout, Amplitudes):
            raise InputError(f"Amplitudes cannot be measured, so they do not work with {option}.")

    def _spectra(self) -> list[Spectrum]:
        return spectra(self._circuit.parts, self.simulator.events.most)

    def _state_sizes(self) -> dict[str, int]:
        """The number of amplitudes in the Fock space, and in the readout's."""
        modes, photons = len(self.input_state), sum(self.input_state)
        return {s: space_size(modes, photons, s) for s in ("fock", self.simulator.events.space)}

    def _basis_size(self, encoding: Encoding) -> int:
        if encoding.on != tuple(range(len(self.input_state))):
            raise InputError(
                f"encode_amplitudes must span all modes in order, but is on {list(encoding.on)}."
            )
        sizes, columns = self._state_sizes(), len(encoding.columns)
        if columns > sizes["fock"]:
            raise InputError(
                f"encode_amplitudes can take at most {sizes['fock']} columns, one for each pattern of "
                f"input_state's photons, but got {columns}."
            )
        size = min(size for size in sizes.values() if size >= columns)
        check_memory(16 * size, "One row of encode_amplitudes", "use fewer modes or photons")
        return size

    def _check_state_width(self, width: int) -> None:
        modes, photons, sizes = len(self.input_state), sum(self.input_state), self._state_sizes()
        if width not in sizes.values():
            allowed = " or ".join(f"{size} ({space})" for space, size in sizes.items())
            raise InputError(
                f"A state of {photons} photons in {modes} modes has {allowed} amplitudes, "
                f"but state has {width}."
            )


def _check_occupation(input_state: Iterable[int], modes: int) -> tuple[int, ...]:
    if type(input_state).__name__.endswith(("State", "StateVector")) and "{" in str(input_state):
        raise InputError(
            f"input_state must be plain counts, but the photons of {input_state} have tags; give "
            "their overlaps as Noise(indistinguishability=gram)."
        )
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
