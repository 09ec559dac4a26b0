"""Verdicts are rarely false, and real gaps are found."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import metrics
from standins import NearestMean

import qlassify as ql
from qlassify.comparison import runs

RIVALS = {name: NearestMean((i, i + 4)) for i, name in enumerate("abct")}


@pytest.fixture(autouse=True)
def _no_thread_limits(monkeypatch):
    monkeypatch.setattr(runs, "_one_thread", nullcontext)


def judge(X, y, models, **options):
    twins = {name: "t" for name in models if name != "t"}
    return ql.compare(X, y, models, twins=twins, baselines=False, jobs=1, **options)


@pytest.mark.parametrize("fixed_test_set", [False, True])
def test_shuffled_labels_rarely_give_a_verdict(fixed_test_set):
    random, false = np.random.default_rng(0), 0
    X = random.normal(size=(150, 8))
    for seed in range(100):
        y = random.permutation(np.arange(150) % 3)
        data = (X[:100], y[:100]) if fixed_test_set else (X, y)
        result = judge(
            *data, RIVALS, seed=seed, test=(X[100:], y[100:]) if fixed_test_set else None
        )
        false += set(result.verdicts.values()) != {"not distinguishable"}
    print(f"{false} of 100 shuffles gave a false verdict")
    assert false <= 10


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_gap_of_ten_points_is_found(seed):
    y = np.arange(1000) % 2
    X = np.random.default_rng(seed).normal(size=(1000, 3)) + 2 * y[:, None] * norm.ppf(
        [0.9, 0.8, 0.7]
    )
    models = {"a": NearestMean((0,)), "t": NearestMean((1,)), "b": NearestMean((2,))}
    assert judge(X, y, models).verdicts == {"a": "better", "b": "worse"}


def test_every_real_model_scores_at_chance_on_shuffled_labels(flowers):
    y = np.random.default_rng(0).permutation(flowers.pop("species"))
    result = ql.compare(flowers, y, repeats=1, jobs=1)
    assert result.table["accuracy"].between(0.21, 0.45).all()
    assert set(result.verdicts.values()) == {"not distinguishable"}


def test_metrics_are_those_of_the_pooled_predictions(flowers):
    y = flowers.pop("species")
    result = judge(flowers, y, {"t": NearestMean((1,))}, repeats=1)
    row, guess = result.table.loc["t"], result.predictions["t"][0]
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(y, guess, average="macro")
    specificity = np.mean([metrics.recall_score(y != c, guess != c) for c in set(y)])
    expected = [
        (y == guess).mean(),
        precision,
        recall,
        f1,
        specificity,
        1 - specificity,
        1 - precision,
        1 - recall,
    ]
    names = ["accuracy", "precision", "recall", "f1", "specificity", "fpr", "fdr", "fnr"]
    assert row[names].tolist() == pytest.approx(expected)


def test_duplicates_and_groups_never_cross_a_fold(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 1))[np.arange(80) % 40])
    judge(X, np.arange(80) % 2, {"t": NearestMean(log=tmp_path / "log")}, groups=np.arange(80) // 2)
    folds = [set(map(int, line.split())) for line in (tmp_path / "log").read_text().splitlines()]
    assert len(folds) == 15
    assert all({row ^ 1, (row + 40) % 80} <= fold for fold in folds for row in fold)


def test_tuning_gives_each_model_the_same_budget_on_training_rows(flowers, caplog):
    y = flowers.pop("species")
    models = {"weak": ql.make_model("svm", C=0.01), "net": ql.make_model("mlp", epochs=5)}
    with caplog.at_level("INFO", "qlassify"):
        result = ql.compare(flowers, y, models, tune=3, repeats=1, folds=2, baselines=False, jobs=1)
    assert "2 models x 2 runs: 16 fits to make." in caplog.text
    assert all(tuned["C"] in (0.002, 0.01, 0.05) for tuned in result.models["weak"]["tuned"])


def test_the_controls_do_what_they_say(flowers):
    y = flowers.pop("species")
    fitted = {
        control: ql.PhotonicClassifier(control=control, epochs=epochs, random_state=0).fit(
            flowers, y
        )
        for control, epochs in [("none", 2), ("frozen", 2), ("classical", 2)]
    }
    longer = ql.PhotonicClassifier(control="frozen", epochs=4, random_state=0).fit(flowers, y)
    assert longer.network_[1].weight.equal(fitted["frozen"].network_[1].weight)
    assert not longer.network_[1].weight.equal(fitted["none"].network_[1].weight)
    assert fitted["classical"].n_parameters == pytest.approx(fitted["none"].n_parameters, rel=0.03)
    assert not any(isinstance(m, ql.photonic.Layer) for m in fitted["classical"].network_.modules())
