"""MerLin's `QuantumLayer`, with all weights in one tensor."""

import merlin
import numpy as np
import perceval
import torch

from benchmarks.contenders import TorchContender
from benchmarks.rows import PhotonicRow


def build(row: PhotonicRow, weights: np.ndarray) -> TorchContender:
    circuit = perceval.Circuit(row.modes)
    for i, (kind, mode) in enumerate(row.parts()):
        circuit.add(mode, perceval.BS() if kind == "bs" else perceval.PS(perceval.P(f"{kind}{i}")))
    space = merlin.ComputationSpace[row.space.upper()]
    layer = merlin.QuantumLayer(
        input_size=row.n_inputs,
        circuit=circuit,
        input_state=row.input_state,
        trainable_parameters=["weight"],
        input_parameters=["input"],
        measurement_strategy=merlin.MeasurementStrategy.probs(space),
        dtype=torch.float32,
    )
    (parameter,) = layer.parameters()
    parameter.data.copy_(torch.tensor(weights))
    return TorchContender(layer, [parameter])
