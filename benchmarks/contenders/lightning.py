"""PennyLane's `lightning.qubit` in single precision, with adjoint gradients on the device."""

import numpy as np
import pennylane as qml

from benchmarks.contenders import TorchContender
from benchmarks.contenders.pennylane import on_device
from benchmarks.rows import QubitRow


def build(row: QubitRow, weights: np.ndarray) -> TorchContender:
    device = qml.device(
        "lightning.qubit", wires=row.wires, c_dtype=np.result_type(weights, np.complex64).type
    )
    if row.shift:
        return on_device(row, weights, device, diff_method="parameter-shift")
    return on_device(row, weights, device, diff_method="adjoint", device_vjp=True)
