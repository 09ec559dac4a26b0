"""MerLin's `QuantumLayer`, with all weights in one tensor."""

import merlin
import numpy as np
import perceval
import torch
from merlin.core.state_vector import StateVector

from benchmarks.contenders import DEVICE, TorchContender
from benchmarks.rows import PhotonicRow, amplitudes


def circuit_of(row: PhotonicRow) -> perceval.Circuit:
    """Its parameters are named in order, "weight..." or "input..."."""
    circuit = perceval.Circuit(row.modes)
    for i, (kind, mode) in enumerate(row.parts()):
        circuit.add(mode, perceval.BS() if kind == "bs" else perceval.PS(perceval.P(f"{kind}{i}")))
    return circuit


def build(row: PhotonicRow, weights: np.ndarray) -> TorchContender:
    source: dict[str, object] = {"circuit": circuit_of(row), "input_state": row.input_state}
    if row.noise:
        source["noise"] = perceval.NoiseModel(**row.noise)
    if row.threshold:
        source["experiment"] = experiment = perceval.Experiment(source.pop("circuit"))
        for mode in range(row.modes):
            experiment.detectors[mode] = perceval.Detector.threshold()
    layer = merlin.QuantumLayer(
        input_size=row.n_inputs * row.uploads,
        trainable_parameters=["weight"],
        input_parameters=["input"],
        measurement_strategy=merlin.MeasurementStrategy.probs(
            merlin.ComputationSpace[row.space.upper()]
        ),
        dtype=getattr(torch, row.dtype),
        device=DEVICE,
        **source,
    )
    (parameter,) = layer.parameters()
    parameter.data.copy_(torch.tensor(weights))
    if row.superposed:  # MerLin takes one state for the whole batch, which is less work
        state = torch.tensor(amplitudes(row, layer.output_size)[0], device=DEVICE)
        layer.set_input_state(
            StateVector.from_tensor(state, n_modes=row.modes, n_photons=row.photons)
        )

    def run(x: torch.Tensor) -> torch.Tensor:
        if row.window:
            return (
                layer(torch.nn.functional.unfold(x, row.window).mT.flatten(0, 1))
                .unflatten(0, (len(x), -1))
                .mT
            )
        shots = None if torch.is_grad_enabled() else row.shots  # it does not sample when it trains
        return (
            layer.train(shots is None)(x.repeat(1, row.uploads), shots=shots)
            if shots or row.uploads > 1
            else layer(x)
        )

    contender = TorchContender(run, [parameter])
    if row.keyed:
        keys = layer.output_keys  # under g2, one list for each number of photons
        contender.outcomes = (
            keys if isinstance(keys[0][0], int) else [k for group in keys for k in group]
        )
    return contender
