"""qlassify, through its public layers."""

import numpy as np
import torch

from benchmarks.contenders import TorchContender
from benchmarks.rows import Row
from qlassify import photonic


def build(row: Row, weights: np.ndarray) -> TorchContender:
    circuit = photonic.Circuit(row.modes).mesh().encode(row.n_inputs, wrap=True).mesh()
    layer = photonic.Layer(circuit, row.input_state, photonic.Probabilities(row.space))
    layer.load_state_dict({"weight": torch.tensor(weights)})
    return TorchContender(layer, layer.parameters())
