"""Random changes to training images that leave their classes alone."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

_SAMPLE, _SIDE, _TOLERANCE = 1000, 12, 0.02


@dataclass(frozen=True)
class Jitter:
    """A small shift, turn and zoom for each image and, with `flips`, a mirror on either axis."""

    flips: bool
    strength: float = 1.0

    def __call__(self, x: Tensor) -> Tensor:
        draws = 2 * torch.rand(len(x), 2, 4, device=x.device, dtype=x.dtype) - 1
        linear = torch.eye(2, device=x.device) + 0.12 * self.strength * draws[..., :2]
        if self.flips:
            linear = linear * draws[..., 3:4].sign()
        motion = torch.cat([linear, 0.12 * self.strength * draws[..., 2:3]], dim=2)
        grid = nn.functional.affine_grid(motion, list(x.shape), align_corners=False)
        return nn.functional.grid_sample(x, grid, padding_mode="border", align_corners=False)


def orientation_is_free(x: Tensor, y: Tensor) -> bool:
    """Whether a flipped image keeps its class, as a cell does and a digit does not.

    It does if nearest neighbours classify about as well among flipped images as among upright ones.
    """
    rows = torch.randperm(len(x))[:_SAMPLE]
    small, y = nn.functional.adaptive_avg_pool2d(x[rows], _SIDE), y[rows]

    def accuracy(others: Tensor) -> float:
        distances = torch.cdist(small.flatten(1), others.flatten(1)).fill_diagonal_(torch.inf)
        return (y[distances.argmin(1)] == y).float().mean().item()

    flipped = (accuracy(small.flip(2)) + accuracy(small.flip(3))) / 2
    return flipped >= accuracy(small) - _TOLERANCE - len(rows) ** -0.5
