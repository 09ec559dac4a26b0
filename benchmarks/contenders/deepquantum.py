"""DeepQuantum's state-vector and Fock back ends."""

import math

import deepquantum
import numpy as np
import torch

from benchmarks.contenders import DEVICE, TorchContender
from benchmarks.rows import PhotonicRow, QubitRow, Row


def build(row: Row, weights: np.ndarray) -> TorchContender:
    return _qubit(row, weights) if isinstance(row, QubitRow) else _photonic(row, weights)


def _qubit(row: QubitRow, weights: np.ndarray) -> TorchContender:
    circuit = deepquantum.QubitCircuit(row.wires)
    circuit.rylayer(encode=True)
    for name, wires in row.gates():
        getattr(circuit, name)(*wires)
    for parameter, value in zip(circuit.parameters(), weights.tolist(), strict=True):
        parameter.data.fill_(value)
    for wire in range(row.wires):
        circuit.observable(wire)
    circuit.to(DEVICE)

    def expectations(x: torch.Tensor) -> torch.Tensor:
        circuit(x)
        return circuit.expectation()

    return TorchContender(expectations, circuit.parameters())


def _photonic(row: PhotonicRow, weights: np.ndarray) -> TorchContender:
    circuit = deepquantum.QumodeCircuit(row.modes, row.input_state, basis=True)
    values = iter(weights.tolist())
    for kind, mode in row.parts():
        if kind == "bs":
            circuit.bs_rx([mode, mode + 1], math.pi / 2)
        else:
            circuit.ps(mode, encode=kind == "input")
    for parameter in circuit.parameters():
        parameter.data.fill_(next(values))
    circuit.to(DEVICE)

    def probabilities(x: torch.Tensor) -> torch.Tensor:
        found = {
            tuple(k.state.tolist()): p for k, p in circuit(x, is_prob=True, sort=False).items()
        }
        kept = [k for k in sorted(found, reverse=True) if row.space == "fock" or max(k) == 1]
        y = torch.stack([found[k].reshape(-1) for k in kept], dim=1)
        return y if row.space == "fock" else y / y.sum(1, keepdim=True)

    return TorchContender(probabilities, circuit.parameters())
