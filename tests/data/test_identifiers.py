"""Which columns name rows, group them or split them."""

import numpy as np
import pandas as pd
import pytest

import qlassify as ql
from qlassify.data.identifiers import repeated_ids


@pytest.fixture
def visits():
    """30 patients with 4 near-equal rows each."""
    random, patient = np.random.default_rng(0), np.repeat(np.arange(30), 4)
    values = random.normal(size=(30, 2))[patient] + 0.01 * random.normal(size=(120, 2))
    return pd.DataFrame(values, columns=["a", "b"]).assign(kind=patient % 3), patient


def same_partition(groups, expected):
    return (pd.factorize(groups)[0] == pd.factorize(expected)[0]).all()


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("patient_id", "{}"), ("PatientID", "P{:03}"), ("subject#", "{}"), ("who", "mouse-{}")],
)
def test_repeated_ids_stay_together_and_are_no_features(read, visits, name, spelling):
    table, patient = visits
    extra = {name: list(map(spelling.format, patient)), "visit_id": np.arange(120) % 7}
    content = table.assign(**extra).to_csv(index=False)
    found = read(content)
    assert found.X.columns.tolist() == ["a", "b"]
    assert same_partition(found.groups, patient)
    assert f"Rows that share {name!r} stay together, in 30 groups" in " ".join(found.notes)
    ungrouped = read(content, groups="none")
    assert (ungrouped.groups, ungrouped.X.shape[1]) == (None, 2)


@pytest.mark.parametrize(("name", "spelling"), [("patient", "{}"), ("who", "mouse-{}")])
def test_an_id_groups_rows_even_if_the_user_leaves_it_out(read, visits, name, spelling):
    table, patient = visits
    content = table.assign(**{name: list(map(spelling.format, patient))}).to_csv(index=False)
    for options in {"features": ["a"]}, {"drop": [name]}:
        assert same_partition(read(content, **options).groups, patient)
    assert read(content, features=["a", name]).X.columns.tolist() == ["a", name]


def test_ordinary_categories_are_no_ids(visits):
    table, patient = visits
    ordinary = table.assign(
        site=[f"S{p}" for p in patient],
        colour=np.resize(["red", "blue", "green", "pink", "grey", "teal"], 120),
        subject=np.resize(["maths", "art", "law", "music", "history"], 120),
        num=patient,
        patient_age=patient + 20,
        seen=[f"2024-01-{p + 1:02}" for p in patient],
        unique_id=range(120),
    )
    assert repeated_ids(ordinary) == []
    assert repeated_ids(ordinary.assign(donor=patient)) == [10]


def test_a_pattern_takes_the_subject_out_of_an_id(read, visits):
    table, patient = visits
    content = table.assign(scan=[f"{p + 300}_{i % 4}" for i, p in enumerate(patient)]).to_csv()
    found = read(content, groups=r"scan:^(\d+)(?:_)")
    assert same_partition(found.groups, patient)
    assert found.X.columns.tolist() == ["a", "b"]
    with pytest.raises(ql.InputError, match="matches nothing in '300_0'"):
        read(content, groups="scan:x")


def test_ids_with_gaps_that_pandas_wrote_as_floats(read, visits):
    table, patient = visits
    found = read(table.assign(patient_id=np.where(patient, patient, np.nan)).to_csv(index=False))
    assert (found.X.shape[1], len(set(found.groups))) == (2, 29 + 4)


def test_a_blank_is_no_group(read):
    found = read("a,g,kind\n1,u,x\n2,,y\n3,u,x\n4,,y\n5,NA,x\n6,NA,y\n", groups="g")
    assert same_partition(found.groups, np.array([0, 1, 0, 2, 3, 4]))


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("set", "Train val TEST train", [0, 0, 1, 0]),
        ("set", "training validation training training", [0, 1, 0, 0]),
        ("is_train", "1 0 1 1", [0, 1, 0, 0]),
    ],
)
def test_a_column_can_give_the_split(read, name, cells, expected):
    content = f"a,{name},kind\n" + "".join(f"1.5,{cell},x\n" for cell in cells.split())
    found = read(content, split=name)
    assert (found.is_test.tolist(), found.X.columns.tolist()) == (expected, ["a"])
    with pytest.raises(ql.InputError, match="line 6 says 'later'"):
        read(content + "1.5,later,x", split=name)


@pytest.mark.parametrize(
    ("name", "subjects", "rows", "classes"),
    [("patient_id", 4, 30, 2), ("subject", 9, 20, 5), ("tag", 30, 12, 2), ("pt", 12, 5, 2)],
)
def test_few_subjects_and_many_rows_of_each_stay_together(read, name, subjects, rows, classes):
    who = np.repeat(np.arange(subjects), rows)
    table = pd.DataFrame({name: who if name == "pt" else [f"M{i:02}" for i in who]})
    table = table.assign(a=np.random.default_rng(0).normal(size=len(who)), kind=who % classes)
    found = read(table.to_csv(index=False))
    assert found.X.columns.tolist() == ["a"]
    assert same_partition(found.groups, who)


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [("PT", 10, 25), ("household", 1, 8), ("NO", 5, 900), ("air quality index", 5, 400)],
)
def test_a_measurement_with_the_name_of_an_id_stays_a_feature(read, name, low, high):
    values = np.random.default_rng(0).integers(low, high, 200)
    found = read(pd.DataFrame({name: values, "kind": values % 2}).to_csv(index=False))
    assert (found.X.columns.tolist(), found.groups) == ([name], None)


@pytest.mark.parametrize(
    ("name", "cells", "is_feature"),
    [
        ("Serial Number", [*range(1001, 1200), 1100], False),
        ("pt", [*range(1, 81, 2), *range(30)] * 2 + [*range(60)], False),
        ("child_num", np.random.default_rng(0).integers(4, size=200), True),
        ("subject_name", np.resize(["Maths", "Art", "Law"], 200), True),
    ],
)
def test_a_name_and_its_values_together_tell_an_id(read, name, cells, is_feature):
    table = pd.DataFrame({name: cells, "a": np.linspace(0, 1, 200), "kind": np.arange(200) // 100})
    assert (name in read(table.to_csv(index=False)).X) == is_feature


def test_a_rare_class_does_not_make_numbered_categories_look_like_subjects():
    random = np.random.default_rng(0)
    shops = pd.DataFrame({"merchant": [f"M{k}" for k in random.integers(200, size=5000)]})
    assert repeated_ids(shops, random.random(5000) < 0.003) == []


def test_an_index_that_pandas_saved_is_no_feature_in_python(visits):
    table = visits[0].rename_axis("Unnamed: 0").reset_index()
    model = ql.make_model("logistic", tune=0).fit(table.drop(columns="kind"), table["kind"])
    assert model.feature_names_in_.tolist() == ["a", "b"]
