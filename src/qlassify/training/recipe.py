"""The choices that make up a training run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from torch import Tensor, nn

from qlassify.training.alternate import Alternation
from qlassify.training.objectives import Objective, prediction_error

History: TypeAlias = dict[str, list[float]]


@dataclass(frozen=True)
class Recipe:
    """How to train."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    muon: Sequence[nn.Parameter] = ()  # matrices of one shape that take Muon's steps, with "adamw"
    betas: tuple[float, float] = (0.9, 0.999)
    final_rate: float = 0.0  # the rate falls to this share of itself along a cosine
    objective: Objective = prediction_error
    augment: Callable[[Tensor], Tensor] | None = None
    alternation: Alternation | None = None  # in place of gradients through the circuit
    draws: int = 0  # if given, an epoch is this many batches that are drawn with replacement
    stop: Callable[[History], bool] | None = None  # asked after each epoch
    observe: Callable[[Any, Any], dict[str, float]] | None = None  # more curves: (network, watch)

    def rate(self, epoch: float) -> float:
        """The step size after so many epochs."""
        cosine = (1 + math.cos(math.pi * epoch / self.epochs)) / 2
        return self.learning_rate * (self.final_rate + (1 - self.final_rate) * cosine)

    @staticmethod
    def trained(network: nn.Module) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        """The matrices, on which weight decay acts, and the angles, scales and biases."""
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        return [p for p in trained if p.ndim > 1], [p for p in trained if p.ndim <= 1]
