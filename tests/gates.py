"""Random qubit circuits, built twice: here and, independently, in PennyLane."""

import numpy as np
import pennylane as qml
import torch
from scipy.stats import unitary_group

import qlassify as ql
from qlassify import qubit

FIXED = {
    "h": qml.H,
    "x": qml.X,
    "y": qml.Y,
    "z": qml.Z,
    "s": qml.S,
    "t": qml.T,
    "cnot": qml.CNOT,
    "cz": qml.CZ,
    "swap": qml.SWAP,
}
TURNED = {
    **{name: getattr(qml, name.upper()) for name in ["rx", "ry", "rz", "crx", "cry", "crz"]},
    **{f"r{axes}": getattr(qml, f"Ising{axes.upper()}") for axes in ["xx", "yy", "zz"]},
}


def readouts(wires):
    random = np.random.default_rng(wires)
    words = ["".join(random.choice(list("IXYZ"), wires)) for _ in range(4)]
    return [
        qubit.Expectation("Z"),
        qubit.Expectation(words),
        qubit.ProbabilityOfZero([wires - 1, 0]),
        qubit.Probabilities(),
        qubit.Amplitudes(),
    ]


class Pair:
    """`circuit` has three inputs. `steps` holds (PennyLane's gate, its angle or matrix, wires)."""

    def __init__(self, seed, wires, gates=25, names=(*FIXED, *TURNED, "unitary", "ring")):
        random, weights = np.random.default_rng(seed), [ql.Weight()]
        self.wires, self.circuit = (
            wires,
            qubit.Circuit(wires).ry(0, ql.Input(2)).rx(wires - 1, weights[0]),
        )
        self.steps = [(qml.RY, ql.Input(2), [0]), (qml.RX, weights[0], [wires - 1])]
        for name in random.choice(names, gates):
            on = random.permutation(wires).tolist()
            if name == "ring":
                for a in on:
                    self._add("rz", qml.RZ, ql.Weight(), [a])
                for a, b in zip(on, np.roll(on, 1).tolist(), strict=True):
                    self._add("cnot", qml.CNOT, None, [a, b])
            elif name == "unitary":
                on = on[: random.integers(1, 4)]
                self.circuit.unitary(
                    matrix := unitary_group.rvs(2 ** len(on), random_state=random), on
                )
                self.steps.append((qml.QubitUnitary, matrix, on))
            elif name in FIXED:
                self._add(name, FIXED[name], None, on[: FIXED[name].num_wires])
            else:
                choices = [
                    random.uniform(-7, 7),
                    ql.Weight(),
                    weights[0],
                    ql.Input(int(random.integers(3)), 1.5),
                ]
                self._add(
                    name, TURNED[name], choices[random.integers(4)], on[: TURNED[name].num_wires]
                )

    def _add(self, name, gate, angle, on):
        getattr(self.circuit, name)(*on, *([] if angle is None else [angle]))
        self.steps.append((gate, angle, on))

    def pennylane(self, layer, row, state=None):
        """The layer's output for one row, differentiable in its weights, the row and the state."""
        noise, readout, wires = layer.noise, layer.readout, range(self.wires)
        mixed = noise != qubit.Noise()

        @qml.qnode(qml.device("default.mixed" if mixed else "default.qubit", wires=self.wires))
        def run(measure, basis=()):
            if state is not None:
                qml.StatePrep(state / state.norm(), wires=wires)
            for gate, angle, on in self.steps:
                if isinstance(angle, ql.Weight):
                    angle = layer.weight[layer.weights.index(angle)]
                elif isinstance(angle, ql.Input):
                    angle = angle.scale * row[angle.column]
                gate(*([] if angle is None else [angle]), wires=on)
                for wire in on * noise.acts_on_gates:
                    qml.DepolarizingChannel(noise.depolarizing, wire)
                    qml.AmplitudeDamping(noise.amplitude_damping, wire)
                    qml.PhaseDamping(noise.phase_damping, wire)
            for gate in basis:
                qml.apply(gate)
            for wire in wires if mixed else ():
                qml.BitFlip(noise.readout_error, wire)
            return measure()

        if isinstance(readout, qubit.Amplitudes):
            return run(qml.state)
        if isinstance(readout, qubit.Probabilities):
            return run(lambda: qml.probs(wires))
        if isinstance(readout, qubit.ProbabilityOfZero):
            return torch.stack([run(lambda w=w: qml.probs([w]))[0] for w in readout.wires])
        means = []
        for word in layer.outcomes:
            basis = qml.pauli.string_to_pauli_word(word).diagonalizing_gates()
            parity = qml.pauli.string_to_pauli_word(word.replace("X", "Z").replace("Y", "Z"))
            means.append(run(lambda parity=parity: qml.expval(parity), basis).double())
        return torch.stack(means)


def small_layer(readout=qubit.Expectation("Z"), **options):  # noqa: B008
    circuit = qubit.Circuit(3).encode(2).ansatz(6).crx(0, 2, ql.Input(0, 0.5)).ansatz(15)
    return qubit.Layer(circuit, readout, **options)
