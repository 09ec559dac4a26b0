"""qlassify, through its public layers."""

import numpy as np
import torch

import qlassify as ql
from benchmarks.contenders import TorchContender
from benchmarks.rows import PhotonicRow, QubitRow, Row
from qlassify import photonic, qubit


def _photonic(row: PhotonicRow) -> photonic.Layer:
    circuit = photonic.Circuit(row.modes).mesh().encode(row.n_inputs, wrap=True).mesh()
    return photonic.Layer(circuit, row.input_state, photonic.Probabilities(row.space))


def _qubit(row: QubitRow) -> qubit.Layer:
    circuit = qubit.Circuit(row.wires).encode(row.wires)
    for name, wires in row.gates():
        getattr(circuit, name)(*wires, *([] if name == "cnot" else [ql.Weight()]))
    return qubit.Layer(circuit)


def build(row: Row, weights: np.ndarray) -> TorchContender:
    layer = _qubit(row) if isinstance(row, QubitRow) else _photonic(row)
    layer.load_state_dict({"weight": torch.tensor(weights)})
    return TorchContender(layer, layer.parameters())
