"""Classical baselines. scikit-learn fits two of them; all predict through a small network."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from torch import Tensor, nn

from qlassify.core.rows import KINDS
from qlassify.models.base import Classifier
from qlassify.models.settings import setting
from qlassify.models.tabular import TableNetwork
from qlassify.training.loop import History, Watch


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticClassifier(Classifier, name="logistic"):
    """Multinomial logistic regression with an L2 penalty."""

    C: float | None = setting("Inverse strength of the penalty", 1.0, low=1e-9)

    takes = tuple(KINDS)
    tuned = "C", 10

    def _network(self, s: Any, shape: tuple[int, ...], classes: int) -> nn.Sequential:
        return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))

    def _learn(self, x: Tensor, y: Tensor, watch: Watch) -> tuple[nn.Sequential, History]:
        fitted = LogisticRegression(C=self._settings().C, max_iter=2000)
        fitted.fit(x.flatten(1).numpy(force=True), y.numpy(force=True))
        weight, bias = torch.as_tensor(fitted.coef_), torch.as_tensor(fitted.intercept_)
        if len(bias) == 1:  # two classes share one row of coefficients
            weight, bias = torch.cat([-weight, weight]) / 2, torch.cat([-bias, bias]) / 2
        network = self.build_network()
        network.load_state_dict({"1.weight": weight, "1.bias": bias})
        return network, {}


@dataclass(kw_only=True, eq=False, repr=False)
class MLPClassifier(TableNetwork, name="mlp"):
    """A network with one hidden layer of rectified units."""

    hidden: int | None = setting("Hidden units", 64, low=1, high=2**16, paper=8)
    dropout: float | None = setting("Share of hidden units dropped in training", 0.1, high=0.99)

    takes = tuple(KINDS)

    def _network(self, s: Any, shape: tuple[int, ...], classes: int) -> nn.Sequential:
        return nn.Sequential(
            nn.Flatten(),
            nn.Linear(math.prod(shape), s.hidden),
            nn.ReLU(),
            nn.Dropout(s.dropout),
            nn.Linear(s.hidden, classes),
        )


class GaussianKernel(nn.Module):
    """exp(-gamma |x - c|^2) for each of the stored centres c."""

    def __init__(self, centres: int, features: int) -> None:
        super().__init__()
        self.row_size = centres
        self.centres = nn.Buffer(torch.zeros(centres, features))
        self.gamma = nn.Buffer(torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        return torch.exp(-self.gamma * torch.cdist(x, self.centres).square())


class Margins(nn.Module):
    """A support vector machine's head: each class's smallest margin against another class."""

    def __init__(self, counts: list[int]) -> None:
        super().__init__()
        self.counts = counts  # support vectors of each class, which come in class order
        self.weight = nn.Parameter(torch.zeros(len(counts) - 1, sum(counts)))
        self.bias = nn.Parameter(torch.zeros(math.comb(len(counts), 2)))

    def copy_from(self, fitted: SVC) -> None:
        """Take the coefficients, with the signs that scikit-learn uses for many classes."""
        sign = -1 if len(self.counts) == 2 else 1
        values = {"weight": sign * fitted.dual_coef_, "bias": sign * fitted.intercept_}
        self.load_state_dict({name: torch.as_tensor(value) for name, value in values.items()})

    def forward(self, kernel: Tensor) -> Tensor:
        pieces = zip(kernel.split(self.counts, 1), self.weight.split(self.counts, 1), strict=True)
        sums = torch.stack([k @ weight.T for k, weight in pieces], 1)  # (rows, class, rival)
        i, j = np.array(list(itertools.combinations(range(len(self.counts)), 2))).T
        margins = kernel.new_full((len(kernel), len(self.counts), len(self.counts)), math.inf)
        margins[:, i, j] = sums[:, i, j - 1] + sums[:, j, i] + self.bias
        margins[:, j, i] = -margins[:, i, j]
        return 1.5 * margins.amin(2)  # a row on the margin gets a probability of about 0.95


@dataclass(kw_only=True, eq=False, repr=False)
class SVMClassifier(Classifier, name="svm"):
    """A support vector machine with a Gaussian kernel. Its probabilities are not calibrated."""

    C: float | None = setting("Cost of a margin violation", 3.0, low=1e-9, paper=1.0)
    gamma: float | None = setting(
        "Kernel sharpness, over the features' total variance", 1.0, low=1e-9
    )

    takes = tuple(KINDS)
    tuned = "C", 5

    def _network(self, s: Any, shape: tuple[int, ...], classes: int) -> nn.Sequential:
        kernel = GaussianKernel(sum(self.n_support_), math.prod(shape))
        return nn.Sequential(nn.Flatten(), kernel, Margins(self.n_support_))

    def _learn(self, x: Tensor, y: Tensor, watch: Watch) -> tuple[nn.Sequential, History]:
        s, rows = self._settings(), x.flatten(1).numpy(force=True)
        gamma = s.gamma / (float(rows.var(0).sum()) or 1)
        fitted = SVC(C=s.C, gamma=gamma, cache_size=500).fit(rows, y.numpy(force=True))
        self.n_support_: list[int] = fitted.n_support_.tolist()
        network = self.build_network()
        _, kernel, head = network
        kernel.load_state_dict(
            {
                "centres": torch.as_tensor(fitted.support_vectors_),
                "gamma": torch.tensor(np.float64(gamma)),
            }
        )
        assert isinstance(head, Margins)
        head.copy_from(fitted)
        return network, {}
