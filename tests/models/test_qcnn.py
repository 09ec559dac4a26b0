"""The two models that convolve and pool inside one circuit."""

import numpy as np
import pennylane as qml
import pytest
import samples
import torch

import qlassify as ql
from qlassify.estimators.layers import count_parameters, quantum_layers

BOTH = pytest.mark.parametrize("name", ["qcnn", "photonic-qcnn"])


def noise(count, shape, classes):
    return np.random.default_rng(0).random((count, *shape)), np.arange(count) % classes


def test_the_papers_circuit_is_pennylanes_with_measurements_in_the_middle():
    network = ql.make_model("qcnn", preset="paper", size=4).draft(*noise(4, (4, 4), 2)).double()
    (layer,) = quantum_layers(network)
    first, pool, second, last_pool = np.split(layer.weight.detach().numpy(), [15, 17, 32])
    x = torch.rand(16).double()

    def convolve(w, a, b):
        qml.U3(*w[:3], a), qml.U3(*w[3:6], b), qml.CNOT([a, b]), qml.RY(w[6], a), qml.RZ(w[7], b)
        qml.CNOT([b, a]), qml.RY(w[8], a), qml.CNOT([a, b]), qml.U3(*w[9:12], a), qml.U3(*w[12:], b)

    def pooling(w, kept, measured):
        result = qml.measure(measured)
        qml.cond(result == 0, qml.RX)(w[0], kept), qml.cond(result, qml.RZ)(w[1], kept)

    @qml.qnode(qml.device("default.qubit"), mcm_method="tree-traversal")
    def theirs():
        qml.AmplitudeEmbedding(x.numpy(), range(4), normalize=True)
        for pair in (0, 1), (2, 3), (1, 2), (3, 0):
            convolve(first, *pair)
        pooling(pool, 0, 1), pooling(pool, 2, 3), convolve(second, 0, 2), pooling(last_pool, 0, 2)
        return qml.probs(0)

    np.testing.assert_allclose(layer(x).detach(), theirs(), atol=1e-9)


@pytest.mark.parametrize(("name", "weights"), [("qcnn", 51), ("photonic-qcnn", 2 + 28)])
def test_the_papers_circuits_share_their_weights(name, weights):
    (layer,) = quantum_layers(ql.make_model(name, preset="paper").draft(*noise(4, (9, 9), 2)))
    assert len(layer.weights) == weights


@BOTH
@pytest.mark.parametrize(
    ("shape", "size", "classes"), [((28, 28), 16, 10), ((9, 13, 3), 7, 2), ((5, 6, 6), 4, 19)]
)
def test_any_images_and_classes_fit_and_the_twin_is_a_cnn_of_like_size(name, shape, size, classes):
    X, y = noise(2 * classes, shape, classes)
    model = ql.make_model(name, size=size, epochs=1, random_state=0).fit(X, y)
    assert model.predict_proba(X).shape == (len(X), classes)
    twin = model.network_.classical_twin()
    assert twin(torch.as_tensor(model.encoder_.transform(X))).shape == (len(X), classes)
    assert isinstance(twin[0], torch.nn.Conv2d)
    assert count_parameters(twin) == pytest.approx(model.n_parameters, rel=0.05)


@BOTH
@pytest.mark.parametrize("control", ["none", "classical"])
def test_they_and_their_twins_learn(name, control):
    X, y = samples.stripes(60)
    model = ql.make_model(name, size=8, epochs=15, control=control, random_state=0)
    assert model.fit(X[:30], y[:30]).score(X[30:], y[30:]) > 0.9


@BOTH
def test_too_many_channels_are_refused_before_any_circuit_is_built(name):
    with pytest.raises(ql.InputError, match="for these channels and size"):
        ql.make_model(name, size=64).fit(*noise(2, (20, 64, 64), 2))


def test_the_published_qcnn_refuses_more_classes_than_its_qubits_can_name():
    with pytest.raises(ql.InputError, match=r"The number of classes .* 17"):
        ql.make_model("qcnn", preset="paper", size=4).fit(*noise(34, (4, 4), 17))
