import gates
import numpy as np
import pytest
import qiskit
import torch
from hypothesis import given, settings, strategies as st
from qiskit.circuit import Parameter, library
from qiskit.primitives import StatevectorSampler
from qiskit.quantum_info import Statevector
from qiskit_aer import noise
from qiskit_aer.primitives import SamplerV2
from torch.testing import assert_close

import qlassify as ql
from qlassify import qubit

X = torch.tensor([[0.1, 0.5], [1.0, 2.0], [2.5, 0.3]])


def probabilities(circuit, x=None):
    return qubit.Layer(circuit, qubit.Probabilities(), dtype=torch.float64)(x).detach()


@settings(max_examples=6)
@given(seed=st.integers(0, 2**31))
def test_a_round_trip_through_qasm_keeps_the_probabilities(seed):
    layer, x = (
        qubit.Layer(gates.Pair(seed, 4).circuit, qubit.Probabilities(), dtype=torch.float64),
        torch.rand(3).double(),
    )
    loaded = qiskit.qasm3.loads(qubit.to_qasm(layer, x))
    np.testing.assert_allclose(
        Statevector(loaded).reverse_qargs().probabilities(), layer(x).detach(), atol=1e-9
    )
    for circuit in loaded, qubit.to_qiskit(layer, x):
        assert_close(probabilities(qubit.from_qiskit(circuit)), layer(x), atol=1e-9, rtol=0)


def test_library_circuits_come_over_with_their_parameters():
    circuit = library.z_feature_map(3).compose(library.efficient_su2(3, reps=1))
    circuit.ccx(0, 1, 2)
    circuit.cp(2 * Parameter("w") + 1, 2, 0)
    circuit.h(0)
    layer = qubit.Layer(
        qubit.from_qiskit(circuit.measure_all(inplace=False), ["x[2]", "x[0]", "x[1]"]),
        qubit.Probabilities(),
    ).double()
    values = {w.name: v for w, v in zip(layer.weights, layer.weight.tolist(), strict=True)} | {
        "x[2]": 0.25,
        "x[0]": 0.5,
        "x[1]": 1,
    }
    expected = Statevector(circuit.assign_parameters(values)).reverse_qargs().probabilities()
    np.testing.assert_allclose(layer(torch.tensor([0.25, 0.5, 1])).detach(), expected, atol=1e-9)


@pytest.mark.parametrize("readout", gates.readouts(3)[:4], ids=str)
@pytest.mark.parametrize(
    "sampler", [SamplerV2(seed=0), StatevectorSampler(seed=0)], ids=["aer", "reference"]
)
def test_a_sampler_gives_the_simulated_columns(readout, sampler):
    layer = gates.small_layer(readout)
    assert_close(ql.run_on(layer, sampler, shots=8000)(X), layer(X), atol=0.045, rtol=0)


def test_a_noisy_sampler_matches_our_noise():
    model = noise.NoiseModel()
    model.add_all_qubit_quantum_error(noise.amplitude_damping_error(0.2), "ry")
    model.add_all_qubit_readout_error([[0.9, 0.1], [0.1, 0.9]])
    layer = qubit.Layer(
        qubit.Circuit(2).encode(2), noise=qubit.Noise(amplitude_damping=0.2, readout_error=0.1)
    )
    sampler = SamplerV2(seed=0, options={"backend_options": {"noise_model": model}})
    assert_close(ql.run_on(layer, sampler, shots=20_000)(X), layer(X), atol=0.025, rtol=0)


@pytest.mark.parametrize("measures", [False, True])
def test_aer_by_name_takes_the_noise_of_the_layer(measures):
    circuit = qubit.Circuit(3).encode(2).cnot(0, 1).pauli_rot("XZY", 0.7, on=[2, 0, 1])
    if measures:
        circuit.measure([0], then={1: qubit.Circuit(3).ry(2, 1.2)})
    words = qubit.Expectation(["ZII", "IXI", "IIZ", "IZY"])
    layer = qubit.Layer(circuit, words, noise=qubit.Noise(0.05, 0.1, 0.1, 0.05))
    torch.manual_seed(0)
    assert_close(ql.run_on(layer, "aer", shots=10_000)(X[:2]), layer(X[:2]), atol=0.035, rtol=0)


def test_shift_gradients_and_models_run_on_aer(flowers):
    layer = ql.run_on(
        qubit.Layer(
            qubit.Circuit(2).h(0).crx(0, 1, ql.Weight(1.0)),
            qubit.Expectation("XI"),
            gradient="shift",
        ),
        "aer",
    )
    layer().backward()
    assert layer.weight.grad.item() == pytest.approx(-0.23971, abs=0.03)
    y = flowers.pop("species")
    model = ql.QubitClassifier(epochs=20, shots=2000, random_state=0).fit(flowers, y)
    assert ql.run_on(model, SamplerV2(seed=0)).score(flowers[::5], y[::5]) > 0.85
    with pytest.raises(ql.InputError, match="max_shots=1,000"):
        ql.run_on(model, "aer", max_shots=1000).predict(flowers)


def test_counts_too_long_to_list_are_refused_before_anything_is_sent():
    with pytest.raises(ql.TooLargeError, match="read fewer wires together"):
        ql.run_on(qubit.Layer(qubit.Circuit(50).encode(50)), SamplerV2(), shots=10)
