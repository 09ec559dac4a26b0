"""Muon (Jordan et al., 2024): steps along the momentum, with its singular values all near 1.

PyTorch's own works in bfloat16, which takes ten times as long on a CPU that has no such arithmetic.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_RATE = 5.0  # times that of AdamW
_QUINTIC = 3.4445, -4.775, 2.0315  # its iterates take any value in (0, 1] close to 1


class WithMuon(torch.optim.AdamW):
    """Muon on `matrices`, which are hidden layers of one shape, and AdamW on the other weights."""

    def __init__(self, matrices: Sequence[nn.Parameter], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.matrices = matrices
        for matrix in matrices:  # AdamW expects each state to have a step
            self.state[matrix] = {"step": torch.zeros(()), "momentum": torch.zeros_like(matrix)}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group, ahead = self.param_groups[0], []
        for matrix in self.matrices:
            gradient: Any = matrix.grad
            momentum = self.state[matrix]["momentum"].mul_(_MOMENTUM).add_(gradient)
            ahead.append(gradient + _MOMENTUM * momentum)
            matrix.grad = None  # so that AdamW passes it over
        rate = _RATE * group["lr"]
        for matrix, direction in zip(self.matrices, orthogonal(torch.stack(ahead)), strict=True):
            matrix.mul_(1 - rate * group["weight_decay"]).sub_(direction, alpha=rate)
        super().step()


def orthogonal(matrices: Tensor) -> Tensor:
    """Roughly U V^T for each U S V^T, by five Newton-Schulz steps. Wide matrices cost least."""
    x, (a, b, c) = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7), _QUINTIC
    for _ in range(5):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x
