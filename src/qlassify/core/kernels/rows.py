"""Renormalise each row of a matrix of probabilities, and differentiate that."""

import numpy as np

from qlassify.core.kernels.jit import summing_kernel


@summing_kernel
def normalise(y: np.ndarray, rounding: int, copy: np.ndarray, scale: np.ndarray) -> bool:
    """Scale the rows of `y` to sum to one, into `copy` too. Say whether any had to be zeroed."""
    floor, any_empty = (rounding * np.finfo(y.dtype).eps) ** 2, False
    for row in range(len(y)):
        total = 0.0
        for j in range(y.shape[1]):
            total += y[row, j]
        any_empty |= total <= floor
        scale[row] = 0 if total <= floor else 1 / total
        factor = scale[row]
        for j in range(y.shape[1]):
            y[row, j] *= factor
        for j in range(y.shape[1]):
            copy[row, j] = y[row, j]
    return any_empty


@summing_kernel
def normalise_backward(y: np.ndarray, scale: np.ndarray, d_y: np.ndarray, out: np.ndarray) -> None:
    """The gradient with respect to the rows as they were before `normalise`."""
    for row in range(len(y)):
        mean = 0.0
        for j in range(y.shape[1]):
            mean += y[row, j] * d_y[row, j]
        centre, factor = y.dtype.type(mean), scale[row]
        for j in range(y.shape[1]):
            out[row, j] = (d_y[row, j] - centre) * factor
