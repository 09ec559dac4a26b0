"""Circuits to Qiskit and OpenQASM 3."""

import contextlib
from collections.abc import Iterable
from typing import Any

from torch import Tensor

from qlassify._utils.errors import InputError, require
from qlassify.qubit.gates import gate_of, spelled_out
from qlassify.qubit.layer import Layer
from qlassify.sim.parts import Encoding, Measure, Part, flatten


def to_qiskit(layer: Layer, row: Tensor | None = None) -> Any:
    """The layer's circuit as a `QuantumCircuit`, at its present weights and one row of inputs.

    Feed-forward measures into a register called "mid". There are no final measurements.
    """
    return as_qiskit(layer.bound_parts(row), layer.simulator.wires)


def to_qasm(layer: Layer, row: Tensor | None = None) -> str:
    """The same as OpenQASM 3."""
    qasm3 = require("qiskit.qasm3", "qiskit")
    return str(qasm3.dumps(to_qiskit(layer, row), disable_constants=True))


def as_qiskit(parts: Iterable[Part], wires: int, channel: Any = None) -> Any:
    """Gates whose angles are numbers or Qiskit's parameters, as a `QuantumCircuit`.

    Args:
        channel: An instruction that follows each gate, on each wire that it touched.
    """
    qiskit, parts = require("qiskit", "qiskit"), list(flatten(parts))
    circuit = qiskit.QuantumCircuit(wires)
    if any(isinstance(part, Measure) for part in parts):
        circuit.add_register(qiskit.ClassicalRegister(wires, "mid"))
    library = require("qiskit.circuit.library", "qiskit")
    standard = library.get_standard_gate_name_mapping()

    def add(part: Part, after: Any = channel) -> None:
        if isinstance(part, Measure):
            circuit.measure(part.on, part.on)
            for outcome, branch in part.branches:
                with contextlib.ExitStack() as conditions:
                    for wire, result in zip(part.on, outcome, strict=True):
                        conditions.enter_context(circuit.if_test((circuit.clbits[wire], result)))
                    for inner in flatten(branch):
                        add(inner)
        elif isinstance(part, Encoding):
            circuit.compose(_preparation(part), part.on[::-1], inplace=True)
        elif part.matrix is not None:
            circuit.unitary(part.matrix, part.on[::-1])
        elif part.name == "MCX":
            circuit.mcx(list(part.on[:-1]), part.on[-1])
        elif name := gate_of(part).qiskit:
            circuit.append(standard[name].base_class(*part.angles), part.on)
        elif set(part.name) == set("RI"):
            circuit.global_phase -= part.angles[0] / 2
        else:
            for step in spelled_out(part):
                add(step, None)
        for wire in () if after is None or isinstance(part, Measure | Encoding) else part.on:
            circuit.append(after, [wire])

    for part in parts:
        add(part)
    return circuit


def _preparation(part: Encoding) -> Any:
    """In plain gates, since OpenQASM cannot hold the amplitudes themselves."""
    if part.amplitudes is None:
        raise InputError("encode_amplitudes has no gates until it is given a row of inputs.")
    if not abs(part.amplitudes).max() > 0:
        raise InputError(
            "A row of amplitudes that is all zeros, or has a NaN, is no state to prepare."
        )
    qiskit = require("qiskit", "qiskit")
    circuit = qiskit.QuantumCircuit(len(part.on))
    circuit.prepare_state(part.amplitudes, normalize=True)
    return qiskit.transpile(circuit, basis_gates=["u", "cx"], optimization_level=0)
