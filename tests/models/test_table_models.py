"""What is particular to `vqc`, `kernel`, `reservoir` and `qubit`."""

import numpy as np
import pytest
import torch
from sklearn import datasets
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_score

import qlassify as ql
from qlassify.models.vqc import Observable
from qlassify.training.seesaw import fit_observable


@pytest.mark.parametrize("data", ["iris", "wine"])
@pytest.mark.parametrize(
    ("name", "settings", "floor"),
    [
        ("kernel", {}, 0.95),
        ("kernel", {"circuit": "qubit"}, 0.93),
        ("reservoir", {}, 0.95),
        ("qubit", {}, 0.94),
        ("vqc", {}, 0.93),
    ],
)
def test_five_fold_accuracy(data, name, settings, floor):
    X, y = getattr(datasets, f"load_{data}")(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    score = cross_val_score(ql.make_model(name, random_state=0, **settings), X, y, cv=folds).mean()
    print(f"{name} {settings} on {data}: {score:.3f}")
    assert score >= floor


def test_both_ways_of_fitting_the_observable_are_ridge_regression():
    p, y = torch.rand(200, 8).softmax(1).double() ** 2, torch.arange(200) % 2
    p[:, 0] += 0.01 * y
    observable = Observable(8, 2).double()
    observable.solve(p, y, 1e-6)
    targets = observable.targets(y).numpy()
    expected = Ridge(2e-6 * 200, fit_intercept=False).fit(p, targets).predict(p).ravel()
    np.testing.assert_allclose((p @ observable.values.detach()).ravel(), expected, atol=1e-8)
    np.testing.assert_allclose(
        (p.numpy() @ fit_observable(p.numpy(), targets, 1e-6)[1]).ravel(), expected, atol=0.08
    )


def test_the_seesaw_needs_only_sampled_counts(monkeypatch):
    X, y = datasets.make_classification(
        500, 4, n_redundant=0, n_clusters_per_class=1, random_state=1
    )
    monkeypatch.setattr(ql.photonic.simulator.PhotonicSimulator, "exact", None)
    model = ql.make_model("vqc", preset="paper", epochs=8, random_state=0).fit(X[:250], y[:250])
    assert model.score(X[250:], y[250:]) > 0.92
    assert model.history_["loss"] == sorted(model.history_["loss"], reverse=True)
