"""A qubit circuit as a PyTorch module."""

import itertools
from typing import Self

import torch
from torch import Tensor

from qlassify._utils.errors import InputError, check_int, check_type
from qlassify._utils.limits import check_memory
from qlassify._utils.precision import without_autocast
from qlassify.qubit import symbols
from qlassify.qubit.circuit import Circuit
from qlassify.qubit.engine import check_vector
from qlassify.qubit.gates import gate_of
from qlassify.qubit.noise import Noise
from qlassify.qubit.readouts import Amplitudes, Expectation, Probabilities, Readout, label
from qlassify.qubit.simulator import QubitSimulator
from qlassify.qubit.unentangled import separated, side_by_side, unentangled
from qlassify.sim.arguments import padded
from qlassify.sim.diagram import Look
from qlassify.sim.layer import BaseLayer, Gradient
from qlassify.sim.parts import Encoding, Measure, rewritten, walk
from qlassify.sim.shift import Spectrum

_WIDEST = 1000  # wires; Pauli words spell out every one


class Layer(BaseLayer[Circuit]):
    """Runs a circuit on |0...0>, and reads it out: `(..., n_inputs) -> (..., n_outputs)`.

    To start from another state, begin the circuit with `encode_amplitudes`, or call
    `layer(x, state=amplitudes)` with 2^wires amplitudes a row.

    Args:
        circuit: The layer keeps a snapshot of it.
        readout: `Expectation(...)`, `ProbabilityOfZero(...)`, `Probabilities()` or `Amplitudes()`.
        noise: Exact and differentiable. Noise on the gates works up to 12 wires at a time.
        shots: Sample this many bit strings for each row and each measurement setting.
        gradient: "exact", or "shift" for the gradient that hardware would measure.
        dtype: The precision of the weights, by default PyTorch's.

    >>> Layer(Circuit(2).h(0).cnot(0, 1), Expectation(["ZZ", "YY"]))().round()
    tensor([ 1., -1.])
    """

    simulator: QubitSimulator

    def __init__(
        self,
        circuit: Circuit,
        readout: Readout = Expectation("Z"),  # noqa: B008
        *,
        noise: Noise | None = None,
        shots: int | None = None,
        gradient: Gradient = "exact",
        dtype: torch.dtype | None = None,
    ) -> None:
        check_type("circuit", circuit, Circuit, "a qubit.Circuit")
        check_type("readout", readout, Readout, "one of qlassify.qubit's readouts")
        noise = check_type("noise", Noise() if noise is None else noise, Noise, "a qubit.Noise")
        wires = circuit.width
        if wires > _WIDEST:
            check_vector(wires)
        super().__init__(circuit, dtype)
        self._spectra()  # which checks every gate
        if self._encoding:
            self._basis_size(self._encoding)
        self._simulate_on(QubitSimulator(self._parts, self._angles, wires, readout, noise))
        self.n_outputs, self.row_size = self.simulator.scheme.width, self.simulator.row_size
        if self._encoding:
            self.row_size = self.simulator.whole_size
            self.simulator.check_whole_state()
        self.shots, self.gradient = shots, gradient

    def sample(
        self, x: Tensor | None = None, shots: int = 1, *, state: Tensor | None = None
    ) -> Tensor:
        """Single measurements of every wire, whatever the readout: bits `(..., shots, wires)`.

        Args:
            x, state: As for a call. A row with a NaN, or with no amplitudes, gives -1 throughout.
            shots: The number of bit strings a row.
        """
        self._check_simulated()
        with torch.no_grad(), without_autocast(self.weight):
            shape, rows, weight, states = self._rows(x, state, ())
            bits = self.simulator.sample(rows, weight, states, check_int("shots", shots, 1))
        return bits.reshape(*shape, *bits.shape[1:])

    @property
    def readout(self) -> Readout:
        """What the layer returns."""
        return self.simulator.readout

    @property
    def noise(self) -> Noise:
        """The noise that it is simulated with."""
        return self.simulator.noise

    @property
    def outcomes(self) -> list[tuple[int, ...]] | list[str]:
        """The bits of each column or, for expectations and probabilities of zero, its observable."""
        if isinstance(self.readout, Probabilities | Amplitudes):
            bits = len(self.simulator.scheme.read)
            check_memory((56 + 8 * bits) << bits, "The list of outcomes", "read fewer wires")
            return list(itertools.product((0, 1), repeat=bits))
        return [label(terms) for terms in self.readout.sums(self.simulator.wires)]

    def with_noise(self, noise: Noise | None) -> Self:
        """A copy, with its own weights, under `noise` in place of its own."""
        return self._carry_over(Layer(self._circuit, self.readout, noise=noise))

    def without_quantum_effects(self) -> Self:
        """A copy, with its own weights, whose gates entangle nothing.

        Fixed gates that entangle are dropped, and such a rotation acts on its last wire alone.
        Encoded amplitudes become a product state, in which each wire keeps its Bloch direction.
        """
        circuit = self.circuit
        circuit.parts = list(rewritten(circuit.parts, unentangled))
        return self._carry_over(Layer(circuit, self.readout, noise=self.noise))

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, {self.readout}"

    def _ends(self) -> tuple[dict[int, Look], dict[int, Look]]:
        wires = self._circuit.width
        return symbols.starts(wires), symbols.meters(self.readout, wires)

    def _check_measurable(self, option: str) -> None:
        if isinstance(self.readout, Amplitudes):
            raise InputError(f"Amplitudes cannot be measured, so they do not work with {option}.")

    def _spectra(self) -> list[Spectrum]:
        gates = (gate_of(part) for part in walk(self._parts) if not isinstance(part, Measure))
        return [spectrum for gate in gates for spectrum in gate.spectra]

    def _basis_size(self, encoding: Encoding) -> int:
        wires, spare = divmod(len(encoding.on), check_int("copies", encoding.copies, 1))
        if spare:
            raise InputError(
                f"copies must divide the {len(encoding.on)} wires, but got {encoding.copies}."
            )
        if len(encoding.columns) > (size := 2**wires):
            raise InputError(
                f"{wires} wires hold {size} amplitudes, but encode_amplitudes has "
                f"{len(encoding.columns)} columns."
            )
        return size

    def _encoded(self, encoding: Encoding, x: Tensor) -> Tensor:
        state, on, wires = super()._encoded(encoding, x), encoding.on, self._circuit.width
        state = separated(state) if encoding.separable else state
        if encoding.copies > 1:
            state = side_by_side(state, encoding.copies)
        if on == tuple(range(wires)):
            return state
        others = [wire for wire in range(wires) if wire not in on]  # they start as |0>
        bits = padded(state, 2**wires).unflatten(-1, [2] * wires)
        moved = bits.movedim(
            tuple(range(-wires, 0)), tuple(wire - wires for wire in (*others, *on))
        )
        return moved.flatten(-wires)

    def _check_state_width(self, width: int) -> None:
        if width != 2**self.simulator.wires:
            raise InputError(
                f"A state of {self.simulator.wires} qubits has {2**self.simulator.wires} "
                f"amplitudes, but state has {width}."
            )
