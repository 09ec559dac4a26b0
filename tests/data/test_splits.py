import numpy as np
import pytest
from hypothesis import given, strategies as st

from qlassify.data.examples import Examples
from qlassify.data.modalities import recognise
from qlassify.data.splits import assign, hold_out, linked


@given(
    sizes=st.lists(st.integers(1, 60), min_size=2, max_size=6),
    folds=st.integers(2, 6),
    seed=st.integers(0, 99),
)
def test_folds_are_stratified_and_even(sizes, folds, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    parts = assign(labels, np.arange(len(labels)), [1 / folds] * folds, seed)
    for label in range(len(sizes)):
        assert np.ptp(np.bincount(parts[labels == label], minlength=folds)) <= 1
    assert np.ptp(np.bincount(parts, minlength=folds)) <= 1


@given(seed=st.integers(0, 999))
def test_groups_stay_together_and_spread_over_the_folds(seed):
    random = np.random.default_rng(seed)
    labels, units = random.integers(3, size=400), linked(random.integers(40, size=400))
    parts = assign(labels, units, [0.2] * 5, seed)
    assert all(len(set(parts[units == unit])) == 1 for unit in set(units))
    assert np.bincount(parts).min() > 55


def test_duplicates_join_groups():
    assert linked(np.array([1, 1, 2, 3]), np.array(["a", "b", "b", "c"])).tolist() == [0, 0, 0, 1]


def test_a_tiny_class_always_stays_in_training():
    labels = np.array([0] * 20 + [1] * 2)
    units = np.array([*range(20), 20, 20])
    for seed in range(20):
        assert not hold_out(labels, units, 0.5, seed)[20:].any()


@pytest.mark.parametrize(("answers", "units"), [(5, 200), (10**6, 199)])
def test_copies_join_groups_but_chance_matches_do_not(answers, units):
    rows = np.random.default_rng(0).integers(answers, size=(1200, 5))
    rows[6], who = rows[0], np.arange(1200) // 6
    assert len(set(Examples.of(*recognise(rows), who % 2, groups=who).units)) == units


def test_stereoisomers_stay_on_one_side():
    smiles = ["C[C@H](N)C(=O)O", "N[C@H](C)C(O)=O", "CC(N)C(=O)O", "C/C=C/C", "C/C=C\\C", "CCCC"]
    assert Examples.of(*recognise(smiles), [0, 1] * 3).units.tolist() == [0, 0, 0, 1, 1, 2]
