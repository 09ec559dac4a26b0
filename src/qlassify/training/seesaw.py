"""The see-saw: a Gaussian-process search over the phases, with Nelder-Mead on the observable.

It needs nothing but measured frequencies, and one pass over the data for each step.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

_RANDOM_STEPS, _CANDIDATES = 5, 2000


def fit_observable(p: np.ndarray, targets: np.ndarray, alpha: float) -> tuple[float, np.ndarray]:
    """Minimise |targets - p w|^2 / 2N + alpha |w|^2 by Nelder-Mead: the loss, and w."""
    gram = p.T @ p / len(p) + 2 * alpha * np.eye(p.shape[1])
    # Outcomes differ hugely in weight; in these coordinates the simplex does not collapse.
    values, vectors = np.linalg.eigh(gram)
    axes, columns, loss = vectors / np.sqrt(values.clip(1e-12)), [], 0.0
    for target in targets.T:
        curvature, slope, base = (
            axes.T @ gram @ axes,
            axes.T @ p.T @ target / len(p),
            np.mean(target**2) / 2,
        )
        simplex = 0.3 * np.eye(len(axes) + 1, len(axes), -1)
        found = optimize.minimize(
            lambda z, h=curvature, g=slope, c=base: c + z @ (h @ z / 2 - g),
            simplex[0],
            method="Nelder-Mead",
            options={"adaptive": True, "initial_simplex": simplex, "xatol": 0.01, "fatol": 1e-4},
        )
        columns.append(axes @ found.x)
        loss += found.fun
    return loss, np.column_stack(columns)


def next_phases(tried: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The phases with the highest expected improvement, after a few random ones."""
    candidates = math.tau * torch.rand(_CANDIDATES, tried.shape[1], dtype=torch.float64).numpy()
    if len(tried) < _RANDOM_STEPS:
        return candidates[0]
    near = torch.randn(_CANDIDATES, tried.shape[1]) * torch.rand(_CANDIDATES, 1)
    candidates = np.vstack([candidates, tried[losses.argmin()] + near.numpy()])

    def on_circle(phases: np.ndarray) -> np.ndarray:
        return np.hstack([np.cos(phases), np.sin(phases)])

    kernel = Matern(math.sqrt(tried.shape[1]) / 2, "fixed", nu=2.5)
    model = GaussianProcessRegressor(kernel, alpha=0.01, normalize_y=True).fit(
        on_circle(tried), losses
    )
    mean, spread = model.predict(on_circle(candidates), return_std=True)
    z = (losses.min() - mean) / spread.clip(1e-12)
    return candidates[np.argmax(spread * (z * stats.norm.cdf(z) + stats.norm.pdf(z)))]


def seesaw(
    measure: Callable[[np.ndarray], np.ndarray],
    phases: np.ndarray,
    targets: np.ndarray,
    alpha: float,
    steps: int,
    report: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray]:
    """The best phases found from `phases` on, and their observable. `report` gets each best loss."""
    tried = [phases]
    results: list[tuple[float, np.ndarray]] = []
    for step in range(steps):
        if step:
            tried.append(next_phases(np.array(tried), np.array([loss for loss, _ in results])))
        results.append(fit_observable(measure(tried[-1]), targets, alpha))
        report(min(loss for loss, _ in results))
    best = int(np.argmin([loss for loss, _ in results]))
    return tried[best], results[best][1]
