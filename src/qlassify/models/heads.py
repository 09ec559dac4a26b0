"""From what a circuit measures to one logit a class."""

import math

import torch
from torch import Tensor, nn

from qlassify.nn.scale import Scale


def linear_head(outputs: int, classes: int, gain: float = 0.4) -> list[nn.Module]:
    """Standardise each of a circuit's outputs, then weigh them.

    Probabilities are tiny and of very unequal size, so a plain linear layer learns slowly. The
    fixed scale makes one learning rate suit any number of outputs.
    """
    linear = nn.Linear(outputs, classes)
    nn.init.zeros_(linear.weight)
    normalise = nn.BatchNorm1d(outputs, eps=1e-5 / outputs**2, affine=False)
    return [normalise, Scale(outputs, gain / math.sqrt(outputs), learn=False), linear]


class LogProbabilities(nn.Module):
    """Logits from class probabilities, with a learned sharpness."""

    def __init__(self) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.tensor(4.0))

    def forward(self, probabilities: Tensor) -> Tensor:
        return self.sharpness * (probabilities + 1e-4).log()
