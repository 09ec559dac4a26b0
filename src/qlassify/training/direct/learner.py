"""The `Learner` that runs stages, with all weights in one array."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from qlassify._utils.errors import InputError
from qlassify._utils.threads import serial_blas
from qlassify._utils.torch_internals import has_gradient_hooks, has_hooks
from qlassify.nn.heads import Headed
from qlassify.training.direct import kernels
from qlassify.training.direct.losses import LOSSES, Loss
from qlassify.training.direct.stages import Stage, Weights, run, split
from qlassify.training.inference import batch_rows
from qlassify.training.learner import Learner
from qlassify.training.objectives import own_loss, prediction_error
from qlassify.training.recipe import Recipe

_MOST_WEIGHTS = 2**17  # past this the arithmetic dominates, and PyTorch spreads it over the cores


class Direct(Learner):
    """AdamW on the stages of a network, and through autograd on the `rest` of it, if there is any."""

    @staticmethod
    def suits(network: nn.Module, x: Tensor, recipe: Recipe) -> bool:
        """Whether it can take this run."""
        numbers = (t for t in (*network.parameters(), *network.buffers()) if t.dtype != torch.int64)
        return (
            (recipe.optimizer == "adamw" or (recipe.optimizer, recipe.weight_decay) == ("adam", 0))
            and not (recipe.augment or recipe.alternation or recipe.muon)
            and (x.is_cpu and x.ndim == 2 and x.dtype in (torch.float32, torch.float64))
            and all(tensor.dtype == x.dtype for tensor in numbers)
            and not any(map(has_gradient_hooks, network.parameters()))
            and sum(parameter.numel() for parameter in network.parameters()) <= _MOST_WEIGHTS
        )

    def __init__(self, *job: Any) -> None:
        super().__init__(*job)
        weights = self.x.new_ones(len(self.x)) if self.weights is None else self.weights
        self.arrays = [tensor.numpy(force=True) for tensor in (self.x, self.y, weights)]
        self.classes = int(self.arrays[1].max()) + 1
        matrices, others = self.recipe.trained(self.network)
        ends = np.cumsum(sizes := [parameter.numel() for parameter in matrices + others])
        self.table = np.zeros((4, ends[-1]), self.arrays[0].dtype)  # both as `adamw` takes them
        self.tensors = np.c_[ends - sizes, ends, np.arange(len(ends)) < len(matrices), 0 * ends]
        pieces = np.split(self.table[:2], ends[:-1], axis=1)
        self.places: dict[Tensor, Weights] = {
            parameter: Weights(*(row.reshape(parameter.shape) for row in piece))
            for parameter, piece in zip(matrices + others, pieces, strict=True)
        }
        self._found: set[Tensor] = set()
        self.stages, self.rest = self._split()
        self.own_loss = self._own_loss()
        self.staged = np.array([parameter in self._found for parameter in self.places])
        self.stages_learn = bool(self.staged.any())
        left = set() if self.rest is None else set(self.rest.parameters())
        self.left = [
            (number, parameter, place, place.values.ctypes.data)
            for number, (parameter, place) in enumerate(self.places.items())
            if parameter in left
        ]
        self.rows_at_once = batch_rows(self.network, self.x)

    @contextlib.contextmanager
    def attached(self) -> Iterator[Self]:
        """Within the block, the network's parameters are views of the table."""
        for parameter, place in self.places.items():
            _move(parameter, place)
        try:
            with serial_blas(), np.errstate(all="ignore"):  # the loop reports a divergence
                yield self
        finally:
            for parameter in self.places:
                parameter.data, parameter.grad = parameter.detach().clone(), None

    def step(self, rows: Tensor, rate: float, epoch: int, number: int, batches: int) -> None:
        at, recipe, (x, y, weights) = rows.numpy(), self.recipe, self.arrays
        (z, back), used = run(self.stages, x.take(at, 0), True), self.staged
        if self.rest is None:
            if z.shape[1] < self.classes:  # the kernel would read past them
                raise InputError(
                    f"The network must return {self.classes} logits a row, but gives {z.shape[1]}."
                )
            d = np.empty_like(z)
            self.losses.append(kernels.cross_entropy(z, y.take(at), weights.take(at), d))
            self.scores.append(z)
            back(d)
        elif self.own_loss:
            signs = (2 * y.take(at) - 1).astype(z.dtype)
            value, score, d = self.own_loss(z, signs, weights.take(at) / len(at))
            self.losses.append(value)
            self.scores.append(np.multiply.outer(score, (-1, 1)))
            back(d)
        else:
            start = torch.from_numpy(z).requires_grad_(self.stages_learn)
            loss, scores = recipe.objective(self.rest, self._batch(start.clone(), rows, epoch))
            self._note(loss, scores)
            if not loss.requires_grad:
                return
            used = self._pull_back(loss)
            if start.grad is not None:
                back(start.grad.numpy())
                used |= self.staged
        kernels.adamw(self.table, self.tensors, used, rate, recipe.betas, recipe.weight_decay)

    def score(self, x: Tensor, y: Tensor) -> tuple[float, np.ndarray]:
        if self.rest is not None:
            return super().score(x, y)
        rows, step = np.ascontiguousarray(x.numpy()), self.rows_at_once
        starts = range(0, len(x), step)
        with torch.random.fork_rng([]):  # shots draw from it
            pieces = [run(self.stages, rows[i : i + step], False)[0] for i in starts]
        scores = np.concatenate(pieces)
        ones, unused = np.ones(len(x), scores.dtype), np.empty_like(scores)
        return kernels.cross_entropy(scores, y.numpy(), ones, unused), scores.argmax(1)

    def state(self) -> dict[str, Tensor]:
        return {"moments": torch.tensor(self.table[2:]), "tensors": torch.tensor(self.tensors)}

    def resume(self, state: dict[str, Tensor]) -> None:
        self.table[2:], self.tensors[:] = state["moments"].numpy(), state["tensors"].numpy()

    def _pull_back(self, loss: Tensor) -> np.ndarray:
        """Add autograd's gradients to the table, and return which tensors have one."""
        for _, parameter, *_ in self.left:
            parameter.grad = None
        loss.backward()
        used = np.zeros(len(self.staged), bool)
        for number, parameter, place, address in self.left:
            if parameter.data_ptr() != address:  # `forward` has assigned to its `data`
                _move(parameter, place)
            if (gradient := parameter.grad) is not None:
                place.credit(gradient.numpy())
                used[number] = True
        return used

    def _split(self) -> tuple[list[Stage], nn.Module | None]:
        """An objective that is not known may reach into the network, so it gets all of it."""
        network, objective = self.network, self.recipe.objective
        if objective not in (prediction_error, own_loss) or has_hooks(network):
            return [], network
        if type(network) is Headed:
            stages, rest = split(network.front, self._find)
            return stages, Headed(nn.Identity() if rest is None else rest, network.head)
        stages, rest = split(network, self._find)
        return stages, nn.Identity() if rest is None and self.y.is_floating_point() else rest

    def _own_loss(self) -> Loss | None:
        """That of the head, if the stages lead right up to one whose loss is known."""
        rest = self.rest
        if self.recipe.objective is not own_loss or type(rest) is not Headed or has_hooks(rest):
            return None
        make = LOSSES.get(type(rest.head)) if type(rest.front) is nn.Identity else None
        return make(rest.head, self._find) if make and not has_hooks(rest.head) else None

    def _find(self, tensor: Tensor) -> Weights:
        self._found.add(tensor)
        values = tensor.detach().contiguous().numpy()
        return self.places.get(tensor) or Weights(values, np.zeros_like(values))


def _move(parameter: Tensor, place: Weights) -> None:
    parameter.data = torch.from_numpy(place.values).copy_(parameter.detach())
