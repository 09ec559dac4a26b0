import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
import torch
from rdkit import Chem
from sklearn.pipeline import make_pipeline

import qlassify as ql
from qlassify.models.molecule import extractors
from qlassify.models.molecule.extractors import LSTMClassifier
from qlassify.report.html import Section
from qlassify.training import checkpoint
from qlassify.training.muon import WithMuon

CUT = {"bins": [0.4, 1.6, 4.0], "labels": ["NIR", "VIS"]}
OPTIONS = "--target", "gap", "--bins", "0.4,1.6,4.0", "--labels", "NIR,VIS"


@pytest.fixture(scope="module")
def model():
    data = samples.oligomers()
    return ql.make_model("polymer", extractor_epochs=15, epochs=20, random_state=0, **CUT).fit(
        data[["smile"]], data["gap"]
    )


def test_any_spelling_of_a_molecule_gives_the_same_answer(model):
    molecule = Chem.MolFromSmiles("CCOc1ccc(s1)c1ccc(o1)c1cnc(s1)C#N")
    spellings = [
        *Chem.MolToRandomSmilesVect(molecule, 5, 1),
        Chem.MolToSmiles(Chem.AddHs(molecule), kekuleSmiles=True),
    ]
    assert np.ptp(model.predict_proba(spellings), axis=0).max() < 1e-9
    assert model.score(*samples.oligomers().T.to_numpy()) > 0.95


def test_the_circuit_is_fitted_on_rows_that_the_extractor_never_saw(monkeypatch):
    calls, data = {}, samples.oligomers()

    def spy_on(method, original):
        def spy(self, X, *rest, **options):
            calls[method] = set(X)
            return original(self, X, *rest, **options)

        monkeypatch.setattr(ql.GraphExtractor, method, spy)

    spy_on("fit", ql.GraphExtractor.fit)
    spy_on("transform", ql.GraphExtractor.transform)
    ql.make_model("polymer", extractor_epochs=1, epochs=1, random_state=1, **CUT).fit(
        data["smile"], data["gap"]
    )
    assert not calls["fit"] & calls["transform"]
    assert calls["fit"] | calls["transform"] == set(data["smile"])


def test_predict_keeps_every_row_and_says_why_one_has_no_answer(cli, model):
    ql.save(model, "m.qlf")
    good, bad = (
        ["*c1ccc(s1)*", "c1ccc(s1)" * 60, "[U]c1ccc[te]1", "C"],
        ["c1ccc", "", "CC O", "C(C)(C)(C)(C)C", "C" * 6000],
    )
    pd.DataFrame({"id": range(9), "SMILES": bad[:2] + good + bad[2:]}).to_csv(
        "new.csv", index=False
    )
    cli("predict", "m.qlf", "new.csv", "--out", "p.csv")
    found = pd.read_csv("p.csv")
    assert found["id"].tolist() == list(range(9))
    assert (
        found["prediction"].notna().tolist()
        == found["reason"].isna().tolist()
        == [False] * 2 + [True] * 4 + [False] * 3
    )
    assert "valence" in found["reason"][7]


def test_the_column_that_was_trained_on_is_the_one_that_is_read(cli):
    data = samples.oligomers().rename(columns={"smile": "donor"}).assign(smiles="CCO")
    data.to_csv("d.csv", index=False)
    cli("train", "d.csv", *OPTIONS, "--features", "donor", "--model", "logistic", "--out", "m.qlf")
    cli("predict", "m.qlf", "d.csv", "--out", "p.csv")
    assert pd.read_csv("p.csv")["prediction"].nunique() == 2
    assert json.loads(cli("evaluate", "m.qlf", "d.csv", "--json"))["accuracy"] > 0.95
    assert ql.load("m.qlf").score(data, data["gap"]) > 0.95
    data["donor"].to_csv("bare.csv", index=False, header=False)
    assert "Wrote 160 predictions" in cli("predict", "m.qlf", "bare.csv", "--out", "p.csv")


def test_the_seesaw_comes_close_to_exact_gradients_on_real_polymers():
    data = pd.read_csv(samples.real("polymers/opv_sample.csv.gz"), nrows=4000)
    data = data[data["gap_extrapolated"].between(0.41, 4)].sample(frac=1, random_state=0)
    smiles, gaps = data["smile"], data["gap_extrapolated"]
    extractor = ql.GraphExtractor(bins=CUT["bins"], epochs=5, random_state=0).fit(
        smiles[:2000], gaps[:2000]
    )
    x, y = extractor.transform(smiles[2000:]), gaps[2000:].to_numpy() > 1.6
    scores = {
        preset: [
            ql.make_model("vqc", preset=preset, tune=0, random_state=seed)
            .fit(x[:557], y[:557])
            .score(x[557:], y[557:])
            for seed in range(5)
        ]
        for preset in ("default", "paper")
    }
    print(
        {
            preset: f"{np.mean(s):.4f} ± {np.std(s):.4f} on {len(y) - 557}"
            for preset, s in scores.items()
        }
    )
    assert np.mean(scores["paper"]) > np.mean(scores["default"]) - 0.02


def test_training_reports_what_it_leaves_out_and_ignores_leaky_columns(cli):
    data = samples.oligomers().assign(homo=lambda d: -d["gap"])
    data.loc[0, "smile"], data.loc[1, "gap"], data.loc[2, "gap"] = "not a molecule", np.nan, 0.1
    data.to_csv("d.csv.gz", index=False)
    printed = cli(
        "train",
        "d.csv.gz",
        *OPTIONS,
        "--groups",
        "scaffold",
        "--set",
        "extractor_epochs=2",
        "--out",
        "m.qlf",
    )
    for phrase in (
        "1 rows have an empty target",
        "1 rows have no valid SMILES",
        "1 rows have no value",
        "no other column",
        "polymer",
    ):
        assert phrase in printed
    assert json.loads(cli("evaluate", "m.qlf", "d.csv.gz", "--json"))["rows"] == 157


@pytest.mark.parametrize("name", ["logistic", "svm", "mlp", "trees"])
def test_the_baselines_learn_from_the_number_itself(name):
    data = samples.oligomers()
    fitted = ql.make_model(name, tune=0, random_state=0, **CUT).fit(data["smile"], data["gap"])
    assert np.corrcoef(fitted.embed(data["smile"])[:, 0], data["gap"])[0, 1] > 0.97
    assert fitted.score(data["smile"], data["gap"]) > 0.97


@pytest.mark.parametrize(
    "extractor", [ql.GraphExtractor(epochs=15), ql.LSTMExtractor(epochs=15, features=4)]
)
def test_an_extractor_can_feed_any_model(extractor):
    data = samples.oligomers()
    pipeline = make_pipeline(
        extractor.set_params(random_state=0), ql.make_model("kernel", steps=0, random_state=0)
    )
    assert (
        pipeline.fit(data["smile"], data["gap"] > 1.6).score(data["smile"], data["gap"] > 1.6) > 0.9
    )


def test_the_lstm_reads_a_long_smiles_to_its_end():
    data = samples.oligomers()
    extractor = ql.LSTMExtractor(epochs=1, random_state=0).fit(data["smile"], data["gap"] > 1.6)
    first, second = extractor._features(np.array(["C" * 200 + "O", "C" * 200 + "N"], object))
    assert (first != second).any()


def test_the_polymer_study_reads_the_whole_set_as_it_is_published(cli, monkeypatch):
    """That is three files, with molecule blocks in them and many rows that have no gap."""
    rows = samples.oligomers().rename(columns={"gap": "gap_extrapolated"})
    rows = pd.concat([rows, rows.assign(smile=rows["smile"] + "O")], ignore_index=True)
    rows.insert(0, "mol", "\n  RDKit  3D\n\n 1  0\nM  END\n")
    rows.loc[::4, "gap_extrapolated"] = np.nan
    rows.loc[1, "smile"] = "C" * 140
    monkeypatch.setattr(Section, "pictures", lambda section: [])  # they take longer than the runs
    Path("opv").mkdir()
    for i, name in enumerate(["train", "valid", "test"]):
        rows[i::3].to_csv(f"opv/smiles_{name}.csv.gz")
    quick = (
        "--set epochs=1 --set extractor_epochs=1 --repeats 1 --set tune=0 --no-controls --jobs 1"
    )
    cli("study", "polymers", "--data", "opv", "--preset", "paper", *quick.split(), "--out", "o")
    whole, curve, *table = json.loads(Path("o/results.json").read_bytes())["comparisons"]
    assert whole["setup"]["rows"] == 239
    everything = whole["tables"]["SMILES lengths"][-1]
    assert (everything[1], *everything[-2:]) == (240, 140, 1)
    assert "cannot be checked on this sample" in whole["notes"][0]
    sizes = sorted(model["training_rows"] for model in curve["models"].values())
    assert sizes == pytest.approx([215 / 2**n for n in range(4, -1, -1)], abs=2)
    assert table[2]["tables"]["The LSTM's own accuracy"][1][::3] == ["k = 2", "0.879"]
    assert {"Gaussian fits to the marginals", "Training and test accuracy"} < {*table[2]["tables"]}


def test_the_lstm_classifies_through_its_own_head():
    data = samples.oligomers()
    labels = np.where(data["gap"] > 1.6, "VIS", "NIR")
    model = LSTMClassifier(extractor_epochs=12, random_state=0).fit(data["smile"], labels)
    assert model.score(data["smile"], labels) > 0.9


def test_an_lstm_that_stalls_on_one_class_starts_afresh(monkeypatch):
    made, build = [], extractors.Recurrent

    def dead_at_first(*sizes):
        made.append(network := build(*sizes))
        if len(made) == 1:
            network.features[2].bias.detach().fill_(1e4)  # its tanh passes nothing on
        return network

    monkeypatch.setattr(extractors, "Recurrent", dead_at_first)
    monkeypatch.setattr(extractors, "_PATIENCE", 2)
    data = samples.oligomers()
    extractor = ql.LSTMExtractor(epochs=12, random_state=0).fit(data["smile"], data["gap"] > 1.6)
    assert extractor.network_ is made[-1] is not made[0]


def test_muon_takes_the_steps_of_pytorch_s_own():
    torch.manual_seed(0)
    start, bias = torch.randn(6, 20), torch.nn.Parameter(torch.zeros(6))
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimizers = (
        WithMuon([ours], [{"params": [ours]}, {"params": [bias]}], 0.01, weight_decay=0.2),
        torch.optim.Muon([theirs], 0.05, weight_decay=0.2),
    )
    for _ in range(4):
        ours.grad, bias.grad = torch.randn(6, 20), torch.ones(6)
        theirs.grad = ours.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)  # theirs is in bfloat16
    assert bias.tolist() == pytest.approx([-0.04] * 6, abs=1e-3)


def test_a_killed_graph_extractor_resumes_to_the_same_features(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_INTERVAL", 0)
    smiles, epochs = ["C" * n + end for n in range(1, 7) for end in "ON"], []

    def fit(**watch):
        extractor = ql.GraphExtractor(epochs=4, random_state=0)
        return extractor.fit(smiles, [0, 1] * 6, ql.Watch(**watch)).transform(smiles)

    with pytest.raises(ZeroDivisionError):
        fit(checkpoint=tmp_path / "run", progress=lambda done, _: 1 / (2 - done))
    resumed = fit(checkpoint=tmp_path / "run", progress=lambda done, _: epochs.append(done))
    assert epochs == [3, 4]
    assert (resumed == fit()).all()
