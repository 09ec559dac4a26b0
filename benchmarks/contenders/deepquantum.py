"""DeepQuantum's Fock back end."""

import math

import deepquantum
import numpy as np
import torch

from benchmarks.contenders import TorchContender
from benchmarks.rows import PhotonicRow


def build(row: PhotonicRow, weights: np.ndarray) -> TorchContender:
    circuit = deepquantum.QumodeCircuit(row.modes, row.input_state, basis=True)
    values = iter(weights.tolist())
    for kind, mode in row.parts():
        if kind == "bs":
            circuit.bs_rx([mode, mode + 1], math.pi / 2)
        else:
            circuit.ps(mode, encode=kind == "input")
    for parameter in circuit.parameters():
        parameter.data.fill_(next(values))

    def probabilities(x: torch.Tensor) -> torch.Tensor:
        found = {
            tuple(k.state.tolist()): p for k, p in circuit(x, is_prob=True, sort=False).items()
        }
        kept = [k for k in sorted(found, reverse=True) if row.space == "fock" or max(k) == 1]
        y = torch.stack([found[k].reshape(-1) for k in kept], dim=1)
        return y if row.space == "fock" else y / y.sum(1, keepdim=True)

    return TorchContender(probabilities, circuit.parameters())
