import base64
import csv
import dataclasses
import io
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.datasets import make_blobs, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import qlassify as ql
from qlassify.report import html, tables
from qlassify.report.folder import check_folder
from qlassify.report.gallery import Picture
from qlassify.report.html import Section
from qlassify.report.methods import methods

CLASSES = ["<script>alert(1)</script>", r"=$\frac{$花"]
COLUMNS = ["<b>", "_dose", "$x^$", "age"]
MARGINS = "=svc_50% & [co]"
QUICK = {"folds": 2, "repeats": 1, "jobs": 1, "tune": 0}
HOSTILE = {
    "text.usetex": True,
    "text.latex.preamble": r"\nonsense",
    "axes.formatter.use_mathtext": True,
    "svg.image_inline": False,
    "svg.fonttype": "path",
    "pdf.use14corefonts": True,
    "figure.autolayout": True,
    "savefig.bbox": "tight",
    "font.size": 80,
}


@pytest.fixture(scope="module")
def result():
    """A rare class, awkward names, a sweep, another library's estimator and a model that fails."""
    X, y = make_classification(120, 4, weights=[0.85], flip_y=0, random_state=0)
    models = {
        "photonic": ql.make_model("photonic", epochs=2, modes=4, photons=2),
        MARGINS: LinearSVC(),
        "broken": MultinomialNB(),
    }
    return ql.compare(
        pd.DataFrame(X, columns=COLUMNS),
        np.array(CLASSES)[y],
        models,
        baselines=["logistic"],
        sweep={"shots": [1000, 10]},
        sweep_mode="both",
        **QUICK | {"repeats": 2},
    )


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    with mpl.rc_context(HOSTILE):
        return ql.write_report(result, tmp_path_factory.mktemp("report")).parent


@pytest.fixture
def one_figure(monkeypatch):
    """For tests of the files, which need not wait for the plots."""
    (figure := Figure()).add_axes((0, 0, 1, 1)).set_axis_off()
    monkeypatch.setattr(html, "pictures", lambda result: [Picture("scores", "", "", figure)])
    return figure


def read(path):
    return path.read_text(encoding="utf-8")


def texts(svg):
    return "".join(ElementTree.fromstring(svg).itertext())


def test_the_headline_answers_three_questions_with_their_intervals(result, folder):
    headline = read(folder / "report.html").split("<table")[0]
    assert result.findings_on("photonic")[0] in headline
    assert "judged by balanced accuracy" in headline
    answers = headline.split('class="answer')[1:]
    rivals = "its classical twin", "its no-quantum control", "the best baseline"
    found = result.models["photonic"]["questions"].values()
    for row, rival, answer in zip(answers, rivals, found, strict=True):
        numbers = re.findall(r"[-+]\d+\.\d", row.replace("\N{MINUS SIGN}", "-"))
        expected = [100 * answer[key] for key in ("difference", "low", "high")]
        assert list(map(float, numbers)) == pytest.approx(expected, abs=0.051)
        assert rival in row
        assert answer["verdict"] in row
        gap = f"a gap of {100 * answer['detectable']:.1f}"
        gap = gap if answer["detectable"] < 1 else "too few data"
        assert (gap in row) == (answer["verdict"] == "not distinguishable")


def test_the_page_is_self_contained_and_names_stay_text(folder):
    page = read(folder / "report.html")
    assert not re.search(r"<script|<b>|src=\"(?!data:)|href=", page)
    pictures = [base64.b64decode(data) for data in re.findall(r"base64,([^\"]+)", page)]
    assert set(pictures) == {path.read_bytes() for path in folder.glob("figures/*.svg")}
    assert all(name[:12] in texts(read(folder / "figures/confusions.svg")) for name in CLASSES)
    assert all(name in texts(read(folder / "figures/scales.svg")) for name in COLUMNS)


def test_every_figure_is_a_vector_file_whatever_the_users_settings(folder):
    names = {path.stem for path in folder.glob("figures/*.svg")}
    assert {"scores", "verdicts", "sweep", "roc", "calibration", "circuit-of-photonic"} < names
    for name in names:
        pdf = (folder / f"figures/{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert not re.search(rb"/Subtype /(Image|Type3)", pdf)


def test_the_page_has_resolved_settings_and_what_replaced_what(result, folder):
    page = re.sub(r"<style>.*</style>|base64,[^\"]+", "", read(folder / "report.html"), flags=re.S)
    assert "modes=4" in page
    assert not re.search(r"=auto", page)
    assert result.models["photonic [classical]"]["replacements"][0] in page
    assert "broken failed. ValueError" in page


def test_the_probabilities_give_back_the_table(result, folder):
    table = pd.read_csv(folder / "table.csv", index_col="model")
    rows = pd.read_csv(folder / "probabilities.csv")
    assert len(rows) == 120 * 2 * (len(result.models) - 1)
    own = rows[rows["model"] == "photonic"].groupby(["repeat", "fold"])
    areas = [metrics.roc_auc_score(r["label"] == CLASSES[0], r[f"p_{CLASSES[0]}"]) for _, r in own]
    assert np.mean(areas) == pytest.approx(table.loc["photonic", "roc_auc"])
    assert table.loc["photonic", "twin_low"] == pytest.approx(
        result.models["photonic"]["questions"]["twin"]["low"]
    )
    assert rows.loc[rows["model"] == f"'{MARGINS}", f"p_{CLASSES[0]}"].isna().sum() == 240


def test_names_are_no_formulas_and_no_latex(folder):
    for name in "table.csv", "probabilities.csv":
        cells = [cell for row in csv.reader(io.StringIO(read(folder / name))) for cell in row]
        assert f"'{MARGINS}" in cells
        assert not any(cell.startswith("=") for cell in cells)
    assert "\n" + r"=svc\_50\% \& {[}co{]} & " in read(folder / "table.tex")
    assert tables.as_latex([["a"], ["\\input{x}\n--~"]], 1).splitlines()[5] == (
        r"\textbackslash{}input\{x\} -{}-\textasciitilde{} \\"
    )


def test_the_methods_say_what_was_run(result, folder):
    text, _, *references = read(folder / "methods.txt").splitlines()
    for fact in (
        "120 rows of 4 features in 2 classes",
        "2-fold cross-validation, repeated 2 times",
        "metric was balanced accuracy",
        "No settings were tuned",
        "a circuit of 2 photons in 4 modes, 4 inputs, 36 weights and 10 outputs (probabilities)",
        "shots over 1000 and 10 for photonic, training at each value, and also only testing",
        "left out broken",
    ):
        assert fact in text
    assert re.findall(r"\[\d\]", text) == [line[:3] for line in references]
    assert "Nadeau" in references[0]


def test_the_majority_line_is_what_a_constant_answer_scores(result):
    answers = result.probabilities["photonic"]
    truth = answers["label"].to_numpy()
    constant = DummyClassifier().fit(truth[:, None], truth).predict(truth[:, None])
    majority = tables.majority_scores(result)
    assert majority["f1"] == pytest.approx(metrics.f1_score(truth, constant, average="macro"))
    lines = {"balanced accuracy": 0.5, "accuracy": (truth == constant).mean()}
    for plot, (name, line) in zip(
        (ql.plots.scores, ql.plots.accuracies), lines.items(), strict=True
    ):
        (axes,) = plot(result).axes
        assert (axes.get_xlabel(), axes.lines[-1].get_xdata()[0]) == (name, pytest.approx(line))


def test_the_sweep_plot_tells_trained_from_tested(result):
    (axes,) = ql.plots.sweep(result).axes
    for drawn, way, suffix in zip(
        axes.containers, ("trained", "only tested"), ("", ", tested only"), strict=True
    ):
        scores = [
            result.models[f"photonic [shots={n}{suffix}]"]["balanced_accuracy"] for n in (10, 1000)
        ]
        assert way in drawn.get_label()
        np.testing.assert_allclose(drawn[0].get_xydata(), np.c_[[10, 1000], scores])


@pytest.mark.parametrize(
    ("setting", "values", "ticks"),
    [
        ("shots", [0, 10], ["10", "exact"]),
        ("noise.g2", [0.1, 0], ["0", "0.1"]),
        ("noise", [repr(ql.photonic.Noise(g2=g2)) for g2 in (0.2, 0.1)], ["g2=0.2", "g2=0.1"]),
    ],
)
def test_the_values_of_a_sweep_are_named_in_order(result, setting, values, ticks):
    point = result.models["photonic [shots=10]"]
    models = {
        str(value): point | {"point": {"setting": setting, "value": value, "way": "trained"}}
        for value in values
    }
    (axes,) = ql.plots.sweep(dataclasses.replace(result, models=models)).axes
    labels = sorted(axes.get_xticklabels(), key=lambda label: label.get_position())
    assert [label.get_text() for label in labels] == ticks


@pytest.mark.parametrize("classes", [2, 3])
def test_curves_have_their_area_and_a_true_model_is_calibrated(classes):
    X, y = make_blobs(6000, 2, centers=np.eye(3, 2)[:classes] * 2, random_state=0)
    result = ql.compare(X, y, [GaussianNB()], baselines=False, **QUICK)
    area = metrics.auc(*ql.plots.roc(result).axes[0].lines[-1].get_data())
    assert area == pytest.approx(result.table["roc_auc"].iloc[0], abs=0.002)
    said, found = ql.plots.calibration(result).axes[0].lines[-1].get_data()
    assert len(said) >= 6
    assert found == pytest.approx(said, abs=0.1)


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", sorted(set(ql.plots.__all__) - {"circuit"}))
def test_a_plot_can_be_saved_under_usetex(result, name):
    only = {} if name in ("accuracies", "scores", "sweep", "verdicts") else {"labels": ["photonic"]}
    with mpl.rc_context({key: HOSTILE[key] for key in list(HOSTILE)[:3]}):
        figure = getattr(ql.plots, name)(result, **only)
        figure.savefig(svg := io.StringIO(), format="svg")
    assert len(figure.axes) == 1
    assert "mathdefault" not in svg.getvalue()


def test_results_are_strict_json(result, one_figure, tmp_path):
    odd = {"loss": {"mean": [np.nan, 1 / 3, np.inf]}}
    models = result.models | {"photonic": result.models["photonic"] | {"curves": odd}}
    changed = dataclasses.replace(result, models=models, setup=result.setup | {"seed": np.int64(3)})
    ql.write_report(changed, tmp_path)
    (found,) = json.loads(read(tmp_path / "results.json"), parse_constant=pytest.fail)[
        "comparisons"
    ]
    assert found["models"]["photonic"]["curves"] == {"loss": {"mean": [None, 0.33333, None]}}
    assert found["models"]["photonic"]["accuracy"] == result.models["photonic"]["accuracy"]
    assert (found["setup"]["seed"], found["helped"]) == (3, result.helped)


def test_stale_files_go_and_the_users_stay(result, one_figure, tmp_path):
    extra = [Picture(name, name, "", one_figure) for name in ("../Old: one", "old one", "edited")]
    ql.write_report([Section(result, exhibits=extra), Section(result)], tmp_path)
    assert {path.stem for path in tmp_path.glob("figures/*.pdf")} == {
        "1-scores", "1-old-one", "1-old-one-2", "1-edited", "2-scores"
    }  # fmt: skip
    theirs = [
        tmp_path / name for name in ("figures/1-edited.svg", "figures/scores.pdf", "table.tex")
    ]
    for path in theirs:
        path.write_text("mine")
    for _ in range(2):
        page = read(ql.write_report(result, tmp_path))
        assert [read(path) for path in theirs] == 3 * ["mine"]
        assert {path.name for path in tmp_path.glob("figures/*")} == {
            "1-edited.svg", "scores.pdf", "scores-2.pdf", "scores.svg"
        }  # fmt: skip
        assert "table-2.tex" in page
        assert not list(tmp_path.glob("[12]-*"))


def test_no_file_of_the_report_may_be_an_input(folder, cli):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with pytest.raises(ql.InputError, match="overwrite an input"):
            check_folder(folder, path)
    check_folder(folder, folder.parent)  # a folder of images may hold its own report
    assert "overwrite an input" in cli("compare", folder / "table.csv", "--out", folder, fails=True)


def test_a_hundred_classes_and_a_given_test_set(tmp_path):
    X, y = make_blobs(900, 3, centers=100, shuffle=False, random_state=0)
    models, test = {"knn": KNeighborsClassifier()}, (X[::3], y[::3])
    result = ql.compare(X, y, models, baselines=False, test=test, **QUICK | {"tune": 3})
    page = read(ql.write_report(result, tmp_path))
    assert "300 given test rows, of which 300 also occur in training" in page
    chosen = result.models["knn"]["tuned"][0]["n_neighbors"]
    assert f"n_neighbors={chosen}&nbsp;<small>(1)" in page
    assert "at most 3 candidates" in methods(result).text
    assert (tmp_path / "results.json").stat().st_size < 80_000


def test_a_report_is_written_when_every_model_fails(tmp_path):
    X, y = make_blobs(30, random_state=0)
    result = ql.compare(-abs(X), y, [MultinomialNB()], baselines=False, **QUICK)
    assert "MultinomialNB failed" in read(ql.write_report(result, tmp_path))


def test_the_iris_study_has_the_published_sizes(cli, one_figure):
    options = "--preset paper --repeats 1 --set epochs=2 --set tune=0 --out out"
    printed = cli("study", "iris", *options.split())
    (comparison,) = json.loads(read(Path("out/results.json")))["comparisons"]
    labels = "mlp", "linear head", "lexicographic grouping", "modular grouping"
    assert [comparison["models"][label]["parameters"] for label in labels] == [67, 192, 60, 60]
    assert "0.947 ± 0.027" in printed
    assert "0.947 ± 0.027" in read(Path("out/report.html"))
    assert re.search(r"\(majority class\) +0\.\d+ +0\.333 +0\.500", printed)


@pytest.mark.parametrize("name", ["results.json", "report.html"])
def test_a_report_never_replaces_a_file_of_the_user_s_with_its_name(result, tmp_path, name):
    (tmp_path / name).write_text("my thesis")
    with pytest.raises(ql.InputError, match="is not from an earlier report"):
        ql.write_report(result, tmp_path)
    assert read(tmp_path / name) == "my thesis"
