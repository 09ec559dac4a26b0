"""PennyLane's `default.qubit`, with backpropagation on the whole batch."""

import numpy as np
import pennylane as qml
import torch

from benchmarks.contenders import TorchContender
from benchmarks.rows import QubitRow


def on_device(
    row: QubitRow, weights: np.ndarray, device: object, **options: object
) -> TorchContender:
    parameter = torch.tensor(weights, requires_grad=True)

    @qml.qnode(device, interface="torch", **options)
    def circuit(x: torch.Tensor) -> list[object]:
        for wire in range(row.wires):
            qml.RY(x[:, wire], wire)
        angles = iter(parameter)
        for name, wires in row.gates():
            getattr(qml, name.upper())(*([] if name == "cnot" else [next(angles)]), wires=wires)
        return [qml.expval(qml.Z(wire)) for wire in range(row.wires)]

    return TorchContender(lambda x: torch.stack(circuit(x), dim=-1), [parameter])


def build(row: QubitRow, weights: np.ndarray) -> TorchContender:
    return on_device(
        row, weights, qml.device("default.qubit", wires=row.wires), diff_method="backprop"
    )
