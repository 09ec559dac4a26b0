"""Steps without autograd must be the very steps that PyTorch would take."""

import copy

import pytest
import torch
from torch import nn

import qlassify as ql
from qlassify import photonic, qubit
from qlassify.nn.heads import Headed, LinearHead, LogProbabilities, OneLogit
from qlassify.nn.scores import BiasedSign, Fidelities, Sign
from qlassify.nn.stand_in import StandIn
from qlassify.training import loop
from qlassify.training.direct import stages
from qlassify.training.objectives import own_loss
from qlassify.training.recipe import Recipe


def optics(readout=None, **options):
    circuit = photonic.Circuit(4).mesh().encode(3).mesh()
    return photonic.Layer(circuit, [1, 0, 1, 0], readout or photonic.Probabilities(), **options)


def gates(**options):
    circuit = qubit.Circuit(3)
    for wire in range(3):
        circuit.ry(wire, ql.Weight() * ql.Input(wire) + ql.Weight())
    return qubit.Layer(circuit.ansatz(19), qubit.Expectation(["ZII", "IZI", "IIZ"]), **options)


def shared():
    linear, layer = nn.Linear(3, 3), gates()
    return nn.Sequential(linear, layer, nn.Softsign(), linear, layer, nn.Linear(3, 2, bias=False))


def twin(layer):
    return nn.Sequential(ql.Scale(3), StandIn.like(layer, 3), nn.Linear(layer.n_outputs, 2))


class Own(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.head = gates(), nn.Linear(6, 2)

    def forward(self, x):
        return self.head(torch.cat([self.layer(x), x], 1))


class Idle(Own):
    """One matrix is never reached by a gradient, and another is in some steps."""

    def __init__(self):
        super().__init__()
        self.pretrained, self.sometimes = nn.Linear(3, 3), nn.Linear(3, 3)

    def forward(self, x):
        with torch.no_grad():
            x = self.pretrained(x)
        return super().forward(self.sometimes(x) if torch.rand(()) < 0.5 else x)


class MaxNorm(nn.Linear):
    def forward(self, x):
        self.weight.data = self.weight.data.renorm(2, 0, 0.25)
        return super().forward(x)


def untracked():
    norm = nn.BatchNorm1d(3)
    norm.track_running_stats = False
    return nn.Sequential(norm, nn.Linear(3, 2))


DIRECT = {
    "photonic": lambda: nn.Sequential(ql.Scale(3), optics(), LinearHead(10, 2)),
    "frozen": lambda: Headed(optics().requires_grad_(False), LinearHead(10, 2)),
    "lexicographic": lambda: nn.Sequential(optics(), ql.LexGrouping(10, 2), LogProbabilities()),
    "modular": lambda: nn.Sequential(ql.Scale(3, 2, learn=False), optics(), ql.ModGrouping(10, 2)),
    "shared": shared,
    "own class": Own,
    "idle weights": Idle,
    "idle stages": lambda: nn.Sequential(nn.Linear(3, 3), Idle()),
    "assigned weights": lambda: nn.Sequential(gates(), MaxNorm(3, 2)),
    "untracked statistics": untracked,
    "in place": lambda: nn.Sequential(nn.Linear(3, 3), nn.ELU(inplace=True), Own()),
    "shots": lambda: nn.Sequential(ql.Scale(3), gates(shots=100), nn.Linear(3, 2)),
    "counts": lambda: nn.Sequential(optics(shots=30), nn.Dropout(0.2), LinearHead(10, 2)),
    "one logit": lambda: nn.Sequential(gates(), nn.Tanh(), nn.Linear(3, 1), OneLogit()),
    "classical": lambda: nn.Sequential(
        *(nn.Flatten(), nn.Linear(3, 6), nn.ReLU(), nn.Dropout(0.3), nn.BatchNorm1d(6)),
        *(nn.GELU(), nn.Identity(), nn.BatchNorm1d(6).eval(), nn.Sigmoid(), nn.Linear(6, 2)),
    ),
    "twin of probabilities": lambda: twin(optics()),
    "twin of means": lambda: twin(optics(photonic.MeanPhotons())),
    "twin of expectations": lambda: twin(gates()),
    "twin of zeros": lambda: twin(qubit.Layer(gates().circuit, qubit.ProbabilityOfZero())),
}


def trained(network, **changes):
    torch.manual_seed(1)
    x = torch.randn(50, 3, dtype=torch.float64)
    y, weights = (x.prod(1) > 0).long(), 2 * torch.rand(40, dtype=torch.float64)
    recipe, watch = Recipe(3, 16, 0.02, 0.1, **changes), ql.Watch(held_out=(x[40:], y[40:]))
    history = loop.train(network.double(), x[:40], y[:40], recipe, watch, weights)
    return history, network.state_dict()


@pytest.mark.parametrize("name", DIRECT)
def test_a_direct_run_is_the_run_that_autograd_gives(name, monkeypatch):
    network = DIRECT[name]()
    with monkeypatch.context() as patch:
        patch.setattr(loop, "Autograd", None)
        direct = trained(copy.deepcopy(network))
    monkeypatch.setattr(loop.Direct, "suits", lambda *job: False)
    torch.testing.assert_close(direct, trained(network), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("head", [Sign(), BiasedSign(), Fidelities(3)])
def test_a_heads_own_loss_takes_the_steps_that_autograd_would(head, monkeypatch):
    network = Headed(gates(), head)
    with monkeypatch.context() as patch:
        patch.setattr(type(head), "loss", None)
        direct = trained(copy.deepcopy(network), objective=own_loss)
    monkeypatch.setattr(loop.Direct, "suits", lambda *job: False)
    torch.testing.assert_close(direct, trained(network, objective=own_loss), atol=1e-6, rtol=1e-6)


def test_every_direct_module_is_checked():
    checked = {type(module) for make in DIRECT.values() for module in make().modules()}
    assert checked >= set(stages._STAGES)


@pytest.mark.parametrize(
    ("network", "message"),
    [(nn.Linear(3, 1), "must return 2 logits"), (nn.BatchNorm1d(2), "takes 2 columns, but got 3")],
)
def test_a_network_of_the_wrong_width_is_refused(network, message):
    with pytest.raises(ql.InputError, match=message):
        trained(network)


def test_each_weight_has_its_own_memory_afterwards():
    _, weights = trained(DIRECT["photonic"]())
    assert all(w.untyped_storage().nbytes() == w.nbytes for w in weights.values())


@pytest.mark.parametrize("hook", ["register_forward_hook", "register_full_backward_hook"])
def test_a_users_hook_sees_every_step(hook):
    network, calls = DIRECT["photonic"](), []
    getattr(network[1], hook)(lambda module, *_: calls.extend([1] * module.training))
    trained(network)
    assert len(calls) == 9


def test_a_hook_on_a_parameter_masks_its_gradient():
    linear = nn.Linear(3, 2).double()
    linear.bias.register_hook(lambda gradient: gradient * torch.tensor([0, 1]))
    before = linear.bias.detach().clone()
    trained(linear)
    assert (linear.bias == before).tolist() == [True, False]
