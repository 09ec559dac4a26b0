"""What takes the steps that the loop schedules."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from qlassify.training.alternate import Alternator
from qlassify.training.inference import run_in_batches
from qlassify.training.muon import WithMuon
from qlassify.training.objectives import Batch
from qlassify.training.recipe import Recipe


class Learner:
    """A network, its training rows, and the state of its optimiser."""

    def __init__(
        self, network: nn.Module, x: Tensor, y: Tensor, weights: Tensor | None, recipe: Recipe
    ) -> None:
        self.network, self.x, self.y, self.weights, self.recipe = network, x, y, weights, recipe
        self.losses: list[Any] = []
        self.scores: list[Any] = []

    @contextlib.contextmanager
    def attached(self) -> Iterator[Self]:
        """The block in which it may take steps."""
        yield self

    def step(self, rows: Tensor, rate: float, epoch: int, number: int, batches: int) -> None:
        """Train on the rows at these positions, which are batch `number` of an epoch's `batches`."""
        raise NotImplementedError

    def results(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The loss of each step since the last call and, for classes, each row's best before it."""
        losses, scores, self.losses, self.scores = self.losses, self.scores, [], []
        if isinstance(losses[0], Tensor):  # in one transfer each, from a GPU
            losses = torch.stack(losses).tolist()
            scores = [] if self.y.is_floating_point() else [torch.cat(scores).numpy(force=True)]
        return np.array(losses), np.concatenate(scores).argmax(1) if scores else None

    def score(self, x: Tensor, y: Tensor) -> tuple[float, np.ndarray]:
        """The cross-entropy on other rows, and their best classes. It leaves the run as it was."""
        devices = [] if x.is_cpu else [x.device]
        with torch.random.fork_rng(devices, device_type=x.device.type):  # shots draw from it
            scores = run_in_batches(self.network, x)
        return nn.functional.cross_entropy(scores, y).item(), scores.argmax(1).numpy(force=True)

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint needs besides the network."""
        raise NotImplementedError

    def resume(self, state: dict[str, Tensor]) -> None:
        """Take up such a state."""
        raise NotImplementedError

    def _batch(self, inputs: Tensor, rows: Tensor, epoch: int) -> Batch:
        weights = None if self.weights is None else self.weights.index_select(0, rows)
        return Batch(inputs, self.y.index_select(0, rows), weights, epoch)

    def _note(self, loss: Tensor, scores: Tensor) -> None:
        self.losses.append(loss.detach())
        self.scores.append(scores.detach())


class Autograd(Learner):
    """For any network, recipe and device, with PyTorch's optimisers."""

    def __init__(self, *job: Any) -> None:
        super().__init__(*job)
        self.optimizer, plan = _optimizer(self.network, self.recipe), self.recipe.alternation
        self.parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.alternator = plan and Alternator(self.network, plan, self.recipe.objective)

    def step(self, rows: Tensor, rate: float, epoch: int, number: int, batches: int) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        inputs, augment = self.x.index_select(0, rows), self.recipe.augment
        batch = self._batch(augment(inputs) if augment else inputs, rows, epoch)
        if self.alternator:
            loss, scores = self.alternator.step(self.optimizer, batch, number, batches)
        else:
            loss, scores = self.recipe.objective(self.network, batch)
            for parameter in self.parameters:
                parameter.grad = None
            if loss.requires_grad:
                loss.backward()
                self.optimizer.step()
        self._note(loss, scores)

    def state(self) -> dict[str, Tensor]:
        each = self.optimizer.state_dict()["state"].items()
        return {f"{number}/{name}": value for number, own in each for name, value in own.items()}

    def resume(self, state: dict[str, Tensor]) -> None:
        each: dict[int, Any] = {}
        for key, value in state.items():
            number, name = key.split("/")
            if name != "step":  # fused optimisers need a moment laid out as its parameter is
                value = torch.empty_like(self.parameters[int(number)]).copy_(value)
            each.setdefault(int(number), {})[name] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": each})


def _optimizer(network: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    groups = [
        {"params": group, "weight_decay": decay}
        for group, decay in zip(recipe.trained(network), (recipe.weight_decay, 0.0), strict=True)
        if group
    ]
    fused = not any(parameter.is_complex() for parameter in network.parameters())
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, recipe.learning_rate, fused=fused)
    if recipe.muon:
        return WithMuon(recipe.muon, groups, recipe.learning_rate, recipe.betas, fused=fused)
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return kind(groups, recipe.learning_rate, recipe.betas, fused=fused)
