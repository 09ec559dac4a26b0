"""`torch.func` gives what a loop gives, and on the kernels."""

import contextlib
import weakref

import gates
import optics
import pytest
import torch
from hypothesis import given, settings, strategies as st
from torch import nn
from torch.func import functional_call, grad, hessian, jacfwd, jacrev, jvp, vjp, vmap
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import qlassify as ql
from qlassify import photonic, qubit
from qlassify.sim import engine, members, transforms

X, W, V = ql.Input(0), ql.Weight(), ql.Weight()
FORMULAS = W * X, (W * V).sin(), ql.Input(1) ** 2 + V.tanh()

# Each makes a layer with two inputs.
MAKERS = {
    "qubit": gates.small_layer,
    "amplitudes": lambda: gates.small_layer(qubit.Amplitudes()),
    "two settings": lambda: gates.small_layer(qubit.Expectation(["XYZ", "ZZI"])),
    "gate noise": lambda: gates.small_layer(noise=qubit.Noise(0.1, 0.1, 0.1, 0.1)),
    "arithmetic": lambda: qubit.Layer(qubit.Circuit(2).h(0).rot(0, *FORMULAS).crx(0, 1, 2 * V)),
    "encoded state": lambda: qubit.Layer(qubit.Circuit(2).encode_amplitudes(2, pad=1).ansatz(6)),
    "wide": lambda: qubit.Layer(qubit.Circuit(30).encode(2).ansatz(2)),
    "photonic": optics.small_layer,
    "source noise": lambda: optics.small_layer(
        photonic.MeanPhotons(),
        noise=photonic.Noise(indistinguishability=0.8, transmittance=0.7),
        detection=photonic.Detection("threshold", min_detected=1),
    ),
    "rounded phases": lambda: photonic.Layer(
        photonic.Circuit(3).mesh().encode(2).mesh(),
        [1, 1, 0],
        noise=photonic.Noise(phase_imprecision=0.1),
    ),
}


@pytest.fixture(params=MAKERS, scope="module")
def layer(request):
    return MAKERS[request.param]().double()


@pytest.fixture
def kernels_only(monkeypatch):
    def reaches(x):
        assert transforms.reaches_kernels(x)
        return True

    monkeypatch.setattr(engine, "reaches_kernels", reaches)
    monkeypatch.setattr(members.Members, "reference", None)


def rand(*shape):
    return torch.rand(shape, dtype=torch.float64)


def loss_of(module):
    def loss(weight, x, **options):
        return functional_call(module, {"weight": weight}, (x,), options).abs().add(1).pow(3).sum()

    return loss


def plain_gradients(loss, *arguments):
    arguments = [t.detach().requires_grad_() for t in arguments]
    return torch.autograd.grad(loss(*arguments), arguments)


def stacked(results):
    return tuple(map(torch.stack, zip(*results, strict=True)))


@pytest.mark.usefixtures("kernels_only")
def test_each_row_gets_its_own_gradients(layer):
    loss, weight, x = loss_of(layer), layer.weight.detach(), rand(5, 2)
    expected = stacked(plain_gradients(loss, weight, row) for row in x)
    assert_close(vmap(grad(loss, (0, 1)), (None, 0))(weight, x), expected)
    assert_close(vmap(grad(loss, 1), (None, 1))(weight, x.T), expected[1])
    assert_close(grad(loss)(weight, x), expected[0].sum(0))
    assert_close(jacrev(vmap(loss, (None, 0)))(weight, x), expected[0])


@pytest.mark.usefixtures("kernels_only")
@pytest.mark.parametrize("rows", [3, 20])
def test_an_ensemble_trains_as_its_models_would(layer, rows, monkeypatch):
    monkeypatch.setattr(members, "_WEIGHTS_FOR_A_CALL", 0)  # so 20 rows take a call each
    loss, weights, x = loss_of(layer), rand(3, len(layer.weight)), rand(rows, 2)
    d_weights, d_x = stacked(plain_gradients(loss, weight, x) for weight in weights)
    found = plain_gradients(lambda *given: vmap(loss, (0, None))(*given).sum(), weights, x)
    assert_close(found, (d_weights, d_x.sum(0)))


@pytest.mark.usefixtures("kernels_only")
@settings(max_examples=25)
@given(
    axes=st.lists(st.tuples(*[st.sampled_from([None, 0, 1])] * 3), min_size=2, max_size=2).filter(
        lambda axes: all(own != (None, None, None) for own in axes)
    ),
    inside=st.integers(0, 2),
)
def test_nested_maps_over_any_axes_of_weights_inputs_and_states(axes, inside):
    layer = qubit.Layer(qubit.Circuit(2).encode(2).rot(0, *FORMULAS).cnot(0, 1))

    def looped(function, own):
        def run(*given):
            size = next(t.shape[a] for t, a in zip(given, own, strict=True) if a is not None)
            pairs = list(zip(given, own, strict=True))
            each = ([t if a is None else t.select(a, i) for t, a in pairs] for i in range(size))
            found = [function(*member) for member in each]
            return stacked(found) if isinstance(found[0], tuple) else torch.stack(found)

        return run

    def build(mapping, gradients):
        function = lambda weight, x, state: loss_of(layer)(weight, x, state=state)  # noqa: E731
        for own in axes[:inside]:
            function = mapping(function, own)
        total = gradients(lambda *given, inner=function: inner(*given).square().sum())
        for own in axes[inside:]:
            total = mapping(total, own)
        return total

    shapes = [[2], [3, 2], [3, 4]]
    for size, own in zip((2, 3), axes, strict=True):
        for shape, axis in zip(shapes, own, strict=True):
            if axis is not None:
                shape.insert(axis, size)
    given = rand(*shapes[0]), rand(*shapes[1]), torch.randn(shapes[2], dtype=torch.complex128)
    expected = build(looped, lambda loss: lambda *given: plain_gradients(loss, *given))(*given)
    assert_close(build(vmap, lambda loss: grad(loss, (0, 1, 2)))(*given), expected)


@pytest.mark.usefixtures("kernels_only")
def test_whole_networks_with_a_convolution_stack_and_give_gradients_by_image():
    def make():
        window = qubit.Layer(qubit.Circuit(2).encode(2).ansatz(6))
        return nn.Sequential(ql.QuantumConv2d(window, (1, 2)), nn.Flatten(), nn.Linear(12, 1))

    networks, images = [make() for _ in range(3)], torch.rand(4, 1, 3, 3)

    def loss(parameters, images):
        return functional_call(networks[0], parameters, (images,)).square().sum()

    parameters, _ = torch.func.stack_module_state(networks)
    vmap(loss, (0, None))(parameters, images).sum().backward()
    for i, network in enumerate(networks):
        own = dict(network.named_parameters())
        by_image = vmap(grad(loss), (None, 0))(own, images[:, None])
        network(images).square().sum().backward()
        for name, parameter in own.items():
            assert_close(parameters[name].grad[i], parameter.grad)
            assert_close(by_image[name].sum(0), parameter.grad)


@pytest.mark.usefixtures("kernels_only")
def test_input_matrices_and_acceptance_take_weights_by_row():
    circuit = photonic.Circuit(3).mesh().ps(0, W * X).ps(1, V * W).unitary(ql.InputMatrix(0))
    layer = photonic.Layer(circuit, [1, 1, 0], photonic.Probabilities("unbunched"))
    weight, x = layer.weight.detach().double(), rand(4, 1)
    matrices = torch.linalg.qr(torch.randn(4, 3, 3, dtype=torch.complex128))[0]

    def loss(weight, x, matrix):
        return loss_of(layer)(weight, x, matrices=[matrix])

    def check():
        expected = stacked(
            plain_gradients(loss, weight, *own) for own in zip(x, matrices, strict=True)
        )
        found = vmap(grad(loss, (0, 1, 2)), (None, 0, 0))(weight, x, matrices)
        assert_close(found, expected)

    check()
    layer.forward = layer.acceptance
    check()


@pytest.mark.parametrize("name", ["qubit", "gate noise", "arithmetic", "photonic"])
def test_higher_derivatives_and_forward_mode_are_right(name):
    layer = MAKERS[name]().double()
    weight, x, step = layer.weight.detach(), rand(2, 2), 1e-6 * rand(len(layer.weight))
    loss = loss_of(layer)
    each = vmap(grad(loss), (None, 0))
    change = (each(weight + step, x) - each(weight - step, x)) * 5e5  # by finite differences
    slope, total = 1e6 * step, change.sum(0)
    assert_close(jvp(lambda w: each(w, x), (weight,), (slope,))[1], change)
    assert_close(
        vmap(grad(lambda w, row: grad(loss)(w, row) @ slope), (None, 0))(weight, x), change
    )
    assert_close(torch.autograd.grad((each(layer.weight, x) @ slope).sum(), layer.weight)[0], total)
    if name == "arithmetic":
        assert_close(hessian(loss)(weight, x) @ slope, total)
        assert_close(jacrev(jacrev(loss))(weight, x) @ slope, total)
        assert_close(jacfwd(layer)(x), jacrev(layer)(x))
        y, pull_back = vjp(layer, x)
        assert_close(jvp(pull_back, (y,), (y,))[1], pull_back(y))
        torch.autograd.gradgradcheck(each, (layer.weight, x), fast_mode=True)
        torch.autograd.gradcheck(
            vmap(loss), (rand(2, 2).requires_grad_(), x), check_batched_grad=True
        )


def test_grad_modes_checkpoints_and_changes_in_place_are_respected():
    layer, x = MAKERS["two settings"](), torch.rand(3, 2)
    expected = torch.autograd.grad(2 * layer(x).sum(), layer.weight)
    for y in vmap(layer)(x), checkpoint(vmap(layer), x, use_reentrant=False).clone():
        total = y.mul_(2).sum()
        for _ in range(2):
            assert_close(torch.autograd.grad(total, layer.weight, retain_graph=True), expected)
    for mode in contextlib.nullcontext, torch.no_grad:
        with mode():
            slopes = grad(lambda x: layer(x).sum())(x)
        assert slopes.any()
        assert slopes.requires_grad == (mode is not torch.no_grad)
    assert not grad(lambda x: torch.no_grad()(layer)(x).sum() + 0 * x.sum())(x).any()
    assert_close(torch.func.functionalize(vmap(layer))(x), layer(x))


def test_nothing_to_map_over_and_nothing_to_differentiate():
    layer = gates.small_layer()
    each = vmap(grad(loss_of(layer)), (None, 0))
    assert not each(layer.weight, torch.rand(3, 0, 2)).any()
    fixed = qubit.Layer(
        qubit.Circuit(2).rx(1, X), qubit.Expectation(["ZI"]), noise=qubit.Noise(0.1)
    )
    assert not vmap(grad(lambda x: fixed(x).sum()))(torch.rand(3, 1)).any()
    assert vmap(layer)(torch.rand(0, 2)).shape == (0, 3)


def test_phase_errors_and_shots_follow_the_randomness_of_vmap():
    circuit, x = photonic.Circuit(3).mesh().encode(2).mesh(), torch.ones(2, 2)
    layer = photonic.Layer(circuit, [1, 1, 0], noise=photonic.Noise(phase_error=0.3))
    each = grad(loss_of(layer))
    assert torch.equal(*vmap(each, (None, 0), randomness="same")(layer.weight, x))
    assert not torch.equal(*vmap(each, (None, 0), randomness="different")(layer.weight, x))
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(layer)(x)
    layer = photonic.Layer(circuit, [1, 1, 0], shots=50)
    each = grad(lambda w, x: functional_call(layer, {"weight": w}, (x,))[0])
    sampled = vmap(each, (None, 0), randomness="different")(layer.weight, x)
    layer.shots = None
    assert_close(sampled[1], each(layer.weight, x[1]))


def test_a_layers_engine_is_its_forward_pass_or_there_is_none(layer):
    x = rand(3, 2)
    if layer.engine:
        y = layer.engine.forward(x.numpy(), layer.weight.detach().numpy(), None, False)[0]
        assert_close(torch.from_numpy(y), layer(x))
    with layer.register_forward_hook(lambda *_: None):
        assert layer.engine is None
    assert gates.small_layer().engine
    assert gates.small_layer(gradient="shift").engine is None


def test_a_dropped_layer_frees_its_tables_at_once():
    layer = MAKERS["arithmetic"]()
    vmap(layer)(torch.rand(2, 2))
    simulator = weakref.ref(layer.simulator)
    del layer
    assert simulator() is None
