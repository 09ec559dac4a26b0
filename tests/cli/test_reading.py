"""The options that say how to read data, from `train` through `predict` and `evaluate`."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples
from PIL import Image

import qlassify as ql
from qlassify.cli import main
from qlassify.data.readers import tables

QUICK = "--model", "logistic", "--tune", 0, "--out", "m.qlf"


def predictions(cli, content):
    Path("new.csv").write_text(content)
    cli("predict", "m.qlf", "new.csv", "--out", "p.csv")
    return pd.read_csv("p.csv", keep_default_na=False)


def test_a_model_reads_new_numbers_as_its_training_file_wrote_them(cli):
    rows = [f"{t}.345,6;{t % 4};{'heavy' if t > 5 else 'light'}" for t in [*range(1, 13)] * 2]
    Path("t.csv").write_text("\n".join(["mass;n;kind", *rows]))
    cli("train", "t.csv", "--target", "kind", "--test-size", 0, *QUICK)
    for content in "mass;n\n9.500;3", "mass;n\n9500;3", "mass,n\n9500.25,3":
        assert predictions(cli, content)["prediction"].tolist() == ["heavy"]
    assert predictions(cli, "mass;n\n9.500;3\n0.25;3")["prediction"].tolist() == ["light"] * 2
    Path("new.csv").write_text("mass,n\n9.500,3")
    assert "could be 9.5 or 9500" in cli("predict", "m.qlf", "new.csv", "--out", "p", fails=True)
    Path("new.csv").write_text("mass;n;kind\n9.500;3;heavy")
    assert json.loads(cli("evaluate", "m.qlf", "new.csv", "--json"))["accuracy"] == 1


def test_a_table_with_no_header_is_trained_on_and_predicted_whole(cli, flowers):
    flowers.to_csv("t.data", sep=" ", header=False, index=False)
    assert "150 rows: setosa (50)" in cli("train", "t.data", "--target", 5, *QUICK)
    found = predictions(cli, "5.1,3.5,1.4,0.2")
    assert (found["prediction"].tolist(), found.columns[-1]) == (["setosa"], "4")


def test_predict_marks_and_counts_rows_far_outside_the_training_range(
    cli, flowers, monkeypatch, capsys
):
    flowers.to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "species", *QUICK)
    monkeypatch.setattr(tables, "_CELLS_AT_ONCE", 10)
    new = flowers.iloc[[50] * 6].assign(**{"petal l": [4.7] * 4 + [20, 200]})
    new.to_csv("new.csv", index=False)
    with pytest.raises(SystemExit):
        main(["predict", "m.qlf", "new.csv", "--out", "p.csv"])
    assert "2 rows have a value far outside the training range" in capsys.readouterr().err
    found = pd.read_csv("p.csv", keep_default_na=False)
    assert found["warning"].tolist() == [""] * 4 + ["far outside the training range: 'petal l'"] * 2
    assert found["p_versicolor"][4] > found["p_versicolor"][5]  # a baseline does not clip


def test_train_scores_a_test_file_and_counts_its_overlap(cli, flowers):
    table = flowers.assign(plant_id=np.arange(150) // 3)
    table[::2].to_csv("t.csv", index=False)
    test = table[[i % 10 == 1 or i == 0 for i in range(150)]]
    test.assign(species=test["species"].str.upper()).iloc[:, ::-1].to_csv("test.csv", sep=";")
    printed = cli("train", "t.csv", "--target", "species", "--test", "test.csv", *QUICK)
    assert "Trained logistic on 75 rows" in printed
    assert re.search(r"accuracy: (1\.000|0\.9\d+) on 16 rows", printed)
    assert "of the 16 test rows are copies" in printed
    assert "16 of the 16 test rows share a group" in printed
    overwriting = "--test", "test.csv", "--out", "test.csv"
    assert "overwrite" in cli("train", "t.csv", "--target", "species", *overwriting, fails=True)


def test_split_drop_and_sheet(cli, flowers):
    table = flowers.assign(
        part=np.resize(["train", "train", "test"], 150), leak=np.arange(150) // 50
    )
    with pd.ExcelWriter("t.xlsx") as book:
        flowers[::2].to_excel(book, sheet_name="Old", index=False)
        table.to_excel(book, sheet_name="New", index=False)
    options = "t.xlsx", "--sheet", "New", "--target", "species", "--split", "part", "--drop", "leak"
    printed = cli("train", *options, *QUICK)
    assert "Features: 'sepal l', 'sepal w', 'petal l', 'petal w'." in printed
    assert "on 50 rows" in printed
    assert "Wrote 75" in cli("predict", "m.qlf", "t.xlsx", "--sheet", "Old", "--out", "p.csv")
    assert json.loads(cli("evaluate", "m.qlf", "t.xlsx", "--sheet", "Old", "--json"))["rows"] == 75


def test_repeated_ids_do_not_leak_into_the_held_out_score(cli):
    random, patient = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    values = random.normal(size=(60, 40))[patient] + 0.01 * random.normal(size=(300, 40))
    table = pd.DataFrame(values).add_prefix("x").assign(patient_id=patient, kind=patient % 3)
    table.to_csv("t.csv", index=False)

    def accuracy(*options):
        printed = cli("train", "t.csv", "--target", "kind", *QUICK, *options)
        return float(re.search(r"accuracy: ([\d.]+)", printed)[1])

    assert accuracy() < 0.6 < 0.9 < accuracy("--groups", "none")


def write_images(folder, names):
    for name, image in zip(names, samples.stripes(len(names), classes=2)[0], strict=True):
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(folder, name))


def test_overlap_between_train_and_test_folders_is_counted(cli):
    names = [f"{'train' if i < 8 else 'test'}/{'ab'[i % 2]}/day{i // 3}_{i}.png" for i in range(12)]
    write_images("cells", names)
    shutil.copy("cells/train/a/day0_0.png", "cells/test/a/day9_0.png")
    printed = cli("train", "cells", "--groups", r"day(\d)", *QUICK)
    assert "1 of the 5 test rows are copies of training rows" in printed
    assert "1 of the 5 test rows share a group with training rows" in printed


def test_a_flat_folder_with_a_table_of_labels(cli):
    write_images("flat", [f"{i}.png" for i in range(20)])
    pd.DataFrame({"file": range(20), "kind": ["across", "down"] * 10})[::-1].to_csv("labels.csv")
    given = "flat", "--labels-from", "labels.csv"
    assert "accuracy: 1.000" in cli("train", *given, *QUICK)
    assert json.loads(cli("evaluate", "m.qlf", *given, "--json"))["accuracy"] == 1
    shutil.copytree("flat", "other")
    assert "name both" in cli("train", *given, "--test", "other", *QUICK, fails=True)


def test_a_very_long_smiles_gets_its_own_answer(cli):
    data = samples.oligomers()
    ql.save(ql.make_model("logistic", tune=0).fit(data["smile"], data["gap"] > 2), "m.qlf")
    found = predictions(cli, "\n".join(["smiles", "CCO", "c1ccc(s1)" * 500, "C" * 6000, "CCN"]))
    assert (found["prediction"] != "").tolist() == [True, True, False, True]
    assert "longer than" in found["reason"][2]


def test_a_format_1_model_keeps_its_reading_of_text():
    model = ql.load(Path(__file__).parents[1] / "models/format_1/logistic.qlf")
    encoder, at = model.encoder_, model.encoder_.categories_.index(None, 1) + 1
    encoder.categories_[at] = ["1.0", "2024-03-01", "aabb"]
    cells = ["2024-03-01", "1/3/2024", "AABB", "AaBb", "1.0", "1"]
    found = encoder.transform(pd.DataFrame({"a": 0.0, "b": 0.0, "c": cells}))[:, -3:]
    assert (found @ [1, 2, 3]).tolist() == [2, 0, 3, 0, 1, 0]
    assert encoder.clip


def test_a_model_fitted_on_what_pandas_read_scores_the_same_file_alike(cli):
    rows = [
        f"{i % 5}.5,'{['no loan', 'a loan'][i % 2]}','{['good', 'bad'][i % 2]}'" for i in range(30)
    ]
    Path("t.csv").write_text("\n".join(["a,b,kind", *rows]))
    table = pd.read_csv("t.csv")
    ql.save(ql.make_model("logistic", tune=0).fit(table[["a", "b"]], table["kind"]), "m.qlf")
    assert json.loads(cli("evaluate", "m.qlf", "t.csv", "--json"))["accuracy"] == 1


def test_data_of_another_kind_are_named_as_such(cli):
    write_images("cells", ["a/1.png", "b/2.png"])
    cli("train", "iris", *QUICK)
    assert "takes a table, but got images" in cli(
        "predict", "m.qlf", "cells", "--out", "p", fails=True
    )
    for command in ("evaluate", "m.qlf", "cells"), ("train", "iris", "--test", "cells", *QUICK):
        assert "cells holds images, but a table" in cli(*command, fails=True)


def test_the_engineered_table_is_known_by_name():
    data = ql.load_dataset("engineered")
    assert (data.y.name, data.y.nunique(), data.X.shape[1]) == ("label", 2, 7)


def test_new_rows_with_no_header_need_no_column_for_the_target(cli, flowers):
    flowers.iloc[:, [0, 4, 1, 2, 3]].to_csv("t.data", header=False, index=False)
    cli("train", "t.data", "--target", 2, *QUICK)
    found = predictions(cli, "5.1,3.5,1.4,0.2\n6.5,3.0,5.8,2.2")
    assert found["prediction"].tolist() == ["setosa", "virginica"]
    assert found.columns[-4:].tolist() == ["1", "3", "4", "5"]


def test_predict_reads_its_input_once_and_keeps_every_cell(cli, flowers, monkeypatch):
    flowers.to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "species", *QUICK)
    monkeypatch.setattr(tables, "_CELLS_AT_ONCE", 12)
    passes, pieces = [], tables.Table._pieces
    monkeypatch.setattr(tables.Table, "_pieces", lambda self: passes.append(1) or pieces(self))
    new = flowers[:6].assign(warning='a, "b"\nc')
    assert predictions(cli, new.to_csv(index=False)).columns[4:].tolist() == list(new)
    found = predictions(cli, new.assign(**{"petal l": [1, 1, 1, 99, 1, 1]}).to_csv(index=False))
    assert (found["warning"] != "").tolist() == [0, 0, 0, 1, 0, 0]
    assert (found["input_warning"].tolist(), len(passes)) == (new["warning"].tolist(), 2)


def test_the_checkpoint_never_takes_the_place_of_an_input(cli, flowers):
    flowers.to_csv("m.qlf.checkpoint", index=False)
    said = cli("train", "m.qlf.checkpoint", "--target", "species", *QUICK, fails=True)
    assert "would overwrite an input" in said
    assert len(pd.read_csv("m.qlf.checkpoint")) == 150


def test_na_is_no_label_for_a_model_of_0_and_1_though_one_of_them_is_absent(cli):
    Path("t.csv").write_text("a,kind\n" + "".join(f"{i}.5,{int(i > 9)}\n" for i in range(20)))
    cli("train", "t.csv", "--target", "kind", *QUICK)
    Path("new.csv").write_text("a,kind\n18,1\n17,NA")
    assert json.loads(cli("evaluate", "m.qlf", "new.csv", "--json"))["rows"] == 1


def test_predict_says_when_it_names_a_rare_class_that_is_not_the_likeliest(cli, capsys):
    random = np.random.default_rng(0)
    rare = np.arange(300) < 30
    pd.DataFrame({"a": rare + random.normal(size=300), "rare": rare}).to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "rare", *QUICK)
    with pytest.raises(SystemExit):
        main(["predict", "m.qlf", "t.csv", "--out", "p.csv"])
    found = pd.read_csv("p.csv")
    leaning = (found["prediction"] & (found["p_True"] < 0.5)).sum()
    assert f"{leaning} rows have a prediction that is not the most" in capsys.readouterr().err
