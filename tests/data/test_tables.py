"""A table gives the same rows however it was saved."""

import gzip
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given, strategies as st

import qlassify as ql
from qlassify._utils import limits
from qlassify.data.datasets import load_dataset
from qlassify.data.output import as_csv
from qlassify.data.readers import tables

LABELS = ["NA", "None", "007", "größe"] * 6


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    mass = random.uniform(1, 3000, 24).round(3)
    mass[3] = np.nan
    colours = ["red", "blue, dark", "red"] * 8
    return pd.DataFrame(
        {"mass": mass, "size": random.normal(size=24).round(2), "colour": colours, "kind": LABELS}
    )


def text(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def assert_same(dataset, frame):
    assert dataset.y.tolist() == LABELS
    np.testing.assert_array_equal(dataset.X.iloc[:, :2], frame[["mass", "size"]])
    assert dataset.X.iloc[:, 2:].to_numpy().ravel().tolist() == frame["colour"].tolist()


FORMS = {
    "clean": text,
    "tabs": lambda f: text(f, sep="\t"),
    "semicolons and decimal commas": lambda f: text(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: text(f, decimal=","),
    "thousands marks": lambda f: text(f.assign(mass=f["mass"].map("{:,.3f}".format))),
    "byte-order mark": lambda f: text(f).encode("utf-8-sig"),
    "utf-16": lambda f: text(f, sep="\t").encode("utf-16"),
    "windows": lambda f: text(f, lineterminator="\r\n").encode("cp1252"),
    "old mac": lambda f: text(f, lineterminator="\r"),
    "title": lambda f: "Survey, 2024\n\n" + text(f),
    "padded title": lambda f: "Survey,,,\nBy:,me,on,\n,,,\n" + text(f),
    "separator hint": lambda f: "sep=;\n" + text(f, sep=";"),
    "empty rows": lambda f: text(f).replace("\n", "\n\n,,,\n"),
    "empty columns": lambda f: text(f).replace("\n", ",,\n"),
    "loose header": lambda f: text(f.rename(columns=lambda name: f" {name.upper()} ")),
    "saved index": lambda f: text(f.set_axis(range(100, 52, -2)), index=True),
    "row numbers": lambda f: text(f.assign(n=range(1, 25))),
    "identifiers": lambda f: text(
        f.assign(sample_id=np.arange(24) * 7 % 31, name=[f"s{i}" for i in range(24)])
    ),
    "missing marks": lambda f: text(f, na_rep="N/A"),
    "spaces": lambda f: text(f, sep=" ", na_rep="NA"),
    "single quotes": lambda f: text(f, quotechar="'"),
    "R's write.table": lambda f: (
        text(f.set_axis(list(map(str, range(24)))), sep=" ", na_rep="NA", index=True, quoting=2)
        .removeprefix('"" ')
        .replace('"NA" ', "NA ")
    ),
    "R's row names": lambda f: text(f.set_axis(list("abcdefghijklmnopqrstuvwx")), index=True)[1:],
    "title above spaces": lambda f: "Survey, 2024\n" + text(f, sep=" ", na_rep="NA"),
    "units": lambda f: text(f).replace("\n", "\nkg,cm,,\n", 1),
    "totals": lambda f: text(f) + "Total,12.5,,\n",
    "pasted twice": lambda f: text(f[:9]) + text(f[9:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(frame, read, form, monkeypatch):
    monkeypatch.setattr(tables, "_CELLS_AT_ONCE", 40)
    assert_same(read(FORMS[form](frame)), frame)


def test_compressed_excel_and_parquet(frame, tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(text(frame).encode()))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", text(frame))
    with pd.ExcelWriter(tmp_path / "t.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"About": ["a survey"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, startrow=2, startcol=1)
    frame.set_axis(np.arange(24) ** 2).to_parquet(tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        assert_same(load_dataset(str(path), target="kind"), frame)


def test_another_code_page_can_be_named(read):
    dataset = read("a,kind\n1,синий\n2,красный\n".encode("cp1251"), encoding="cp1251")
    assert dataset.y.tolist() == ["синий", "красный"]


def test_the_notes_say_what_was_done(frame, read):
    frame.loc[0, "kind"], frame.loc[1, "kind"] = "", "NONE "
    notes = " ".join(read(text(frame.assign(id=range(24)))).notes)
    for phrase in (
        "1 rows have an empty target",
        "'id' (an identifier)",
        "categories",
        "'NONE' is read as 'None'",
    ):
        assert phrase in notes
    assert "1 empty cells in 'mass'" in notes


def test_a_column_that_is_asked_for_is_used(frame, read):
    dataset = read(text(frame.assign(id=range(24))), features=["ID", "size"])
    assert dataset.X.columns.tolist() == ["id", "size"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,kind\n", "no rows"),
        ('a,note,kind\n1,"big,x\n2,ok,y\n3,"big,x\n', "Line 2 .* stray quote"),
        ("a,kind\n" + "".join(f"{i % 3},{18 + i % 40}\n" for i in range(200)), "--bins"),
        ("1.5,0\n2.5,1\n", "no column 'kind'; the columns are '1', '2'"),
        ("a,b\n1,2\n", "no column 'kind'; the columns are 'a', 'b'"),
        ("a,kind,kind\n1,x,y\n", "More than one column is called 'kind'"),
        ("a,kind\n1,x\n2,y\n3,5,x\n", "Line 4 .* has 3 cells, but the header has 2"),
        ("a,b,kind\n1,2,x\n2,y\n3,4,x\n", "Line 3 .* has 2 cells"),
        ("a,kind\n1.5,x\n2.5,y\ninf,x\n", "infinite value in column 'a', line 4"),
        ("a,kind\n1.5,x\n2.5,y\n0..1,x\n", "column 'a', line 4, but found '0..1'"),
        ("a\tkind\n1,234\tx\n5\ty\n", "'1,234' in column 'a', line 2 could be 1234 or 1.234"),
        ("a,kind\n" + "".join(f"{i % 3},{i}.5\n" for i in range(30)), "--bins"),
        ("a,kind\n" + "".join(f"{i}.5 cm,{i % 2}\n" for i in range(30)), "found '0.5 cm'"),
        (bytes(range(256)) * 9, "not a text file"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(read, content, message):
    with pytest.raises(ql.InputError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet", "t.zip"])
def test_a_broken_container_is_named(read, name):
    with pytest.raises(ql.InputError, match=f"{name} cannot be read"):
        read("a,kind\n1,x\n", name)


def test_text_stays_text_in_a_spreadsheet():
    cells = ["=1+1", "@SUM(A1)", "-2+3", " +cmd", "-1.5", "+", "a\r=b"]
    found = as_csv(pd.DataFrame({"=head": cells})).split("\r\n")
    assert found == ["'=head", "'=1+1", "'@SUM(A1)", "'-2+3", "' +cmd", "-1.5", "+", '"a\r=b"', ""]


def test_cells_of_any_type_are_written_as_pandas_writes_them():
    frame = pd.DataFrame({"a": [0.1, np.nan], "n": [1, 2], "yes": True, "t": ["x,y", None]})
    frame = frame.assign(b=np.float32(0.1), day=pd.to_datetime(["2024-03-01", None]))
    for part in frame, frame[["a", "n"]], frame[:0]:
        assert as_csv(part) == part.to_csv(index=False, lineterminator="\r\n")


@pytest.mark.parametrize("pattern", ["P{:05}", "S-001-{}", "C{}"])
def test_identifiers_and_a_column_called_smile_are_not_molecules(frame, read, pattern):
    extra = frame.assign(patient=[pattern.format(i) for i in range(24)], smile=["yes", "no"] * 12)
    assert read(text(extra)).X.columns.tolist() == ["mass", "size", "colour", "smile"]


def test_a_table_sorted_by_a_measurement_keeps_it(frame, read):
    extra = frame.assign(income=np.arange(24) ** 2 * 50, patient_number=np.arange(24) * 7 % 31)
    assert read(text(extra)).X.columns.tolist() == ["mass", "size", "colour", "income"]


def test_an_empty_cell_of_a_single_column_is_a_row(tmp_path):
    (tmp_path / "t.csv").write_text('smiles\nCCO\n""\n\nCCN\n')
    assert next(iter(tables.Table(tmp_path / "t.csv")))["smiles"].tolist() == ["CCO", "", "CCN"]


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "   "])
@pytest.mark.parametrize(
    "rows",
    [
        [[f"{i}.25", f"{-i * i}.5", "'-1'" if i % 3 else "'1'"] for i in range(12)],
        [["?" if i % 5 == 0 else f"{i}.5", "abc"[i % 3], "xy"[i % 2]] for i in range(12)],
        [[["low", "high"][i % 2], "abc"[i % 3], ["yes", "no"][i // 6]] for i in range(12)],
        [[f"animal{'s' * i}", f"{i % 2}", f"{i % 3}"] for i in range(12)],
    ],
)
def test_a_table_with_no_header_keeps_its_first_row(read, rows, separator):
    found = read("\n".join(map(separator.join, rows)), "t.data", target=3, features=["1", "2"])
    assert found.y.tolist() == [row[2].strip("'") for row in rows]
    assert "no header" in found.notes[0]


@pytest.mark.parametrize(
    ("header", "target"), [("400,402.5,kind", "kind"), ("0,1,2", "2"), ("2019,2020,2021", "2021")]
)
def test_numbers_can_be_names(read, header, target):
    found = read(header + "".join(f"\n0.{i},1.{i},{i % 2}" for i in range(8)), target=target)
    assert (len(found), found.X.columns.tolist()) == (8, header.split(",")[:2])


def test_real_tables_without_a_header_and_with_thousands_of_columns():
    found = load_dataset(samples.real("real/mammography.csv.gz"), target="7")
    assert found.y.value_counts().to_dict() == {"-1": 10923, "1": 260}
    assert load_dataset(samples.real("real/golub.csv.gz"), target="leukaemia").X.shape == (72, 7129)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"quoting": 1}])
def test_a_line_may_be_very_long(read, options):
    values = np.random.default_rng(0).normal(size=(4, 7500))
    content = text(pd.DataFrame(values).add_prefix("g").assign(kind=list("abab")), **options)
    assert len(content.splitlines()[1]) > 2**17
    np.testing.assert_array_equal(read(content).X, values)


@pytest.mark.parametrize(
    ("header", "row", "cell"),
    [
        ("tags,kind", "a|b|c|d,x", "a|b|c|d"),
        ("tags,kind", "1;2;3,x", "1;2;3"),
        ('"tags" "kind"', '"a, b" "x"', "a, b"),
        ("tags kind", "1,5 x", 1.5),
        ("tags\tkind", "a b\tx", "a b"),
        ("tags,kind", "5' end,x", "5' end"),
    ],
)
def test_a_mark_within_cells_is_no_separator(read, header, row, cell):
    assert read("\n".join([header] + [row] * 9)).X["tags"].tolist() == [cell] * 9


def test_spaces_within_cells_are_no_separator_in_a_ragged_file(read):
    rows = "".join(f"2024-03-0{i} 12:00,x{',' * (i % 3)}\n" for i in range(1, 9))
    assert read("when,kind\n" + rows).X["when"].tolist() == [45352.5 + i for i in range(8)]


def test_a_class_given_as_the_target_does_not_move_the_header(frame, read):
    with pytest.raises(ql.InputError, match="no column 'None'; the columns are 'mass'"):
        read(text(frame), target="None")


def test_a_file_name_is_no_pattern(frame, read):
    read("a,kind\n1,x\n", "t1.csv")
    assert_same(read(text(frame), "t[1]*.csv"), frame)


def test_what_a_later_piece_shows_holds_for_the_earlier_ones(read, monkeypatch):
    monkeypatch.setattr(tables, "_CELLS_AT_ONCE", 6)
    found = read("a\tcode\tkind\n" + "9.500\t007\tx\n" * 5 + "12.345,6\tB/7 2210\ty\n")
    assert found.X["a"].tolist() == [9500] * 5 + [12345.6]
    assert found.X["code"][:5].tolist() == ["007"] * 5


def test_parquet_s_flags_and_categories_stay_categories(tmp_path):
    table = pd.DataFrame({"a": [True, None, False], "b": pd.Categorical(["1", "2", "1"])})
    table.assign(kind=list("xyx")).to_parquet(tmp_path / "t.parquet")
    found = load_dataset(tmp_path / "t.parquet", target="kind").X
    assert found.to_dict("list") == {"a": ["true", "", "false"], "b": ["1", "2", "1"]}


@pytest.mark.parametrize("pilot", [12, 2])
def test_a_sheet_can_be_chosen(frame, tmp_path, pilot):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine="openpyxl") as book:
        frame[:pilot].to_excel(book, sheet_name="Pilot", index=False)
        frame.to_excel(book, sheet_name="Main study", index=False)
    assert_same(load_dataset(path, target="kind", sheet="main study"), frame)
    for sheet, message in (None, "'Pilot', 'Main study'; choose one"), ("x", "no sheet 'x'"):
        with pytest.raises(ql.InputError, match=message):
            load_dataset(path, target="kind", sheet=sheet)


def test_a_summary_of_the_table_is_no_second_table(frame, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine="openpyxl") as book:
        frame.describe()[:2].to_excel(book, sheet_name="Summary")
        frame.to_excel(book, sheet_name="Data", index=False)
    assert_same(load_dataset(path, target="kind"), frame)


def test_a_workbook_s_own_numbers_have_no_thousands_marks(tmp_path):
    table = pd.DataFrame({"a": [9.125, 1.375], "b": ["1,5", "2,25"], "kind": ["x", "y"]})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    found = load_dataset(tmp_path / "t.xlsx", target="kind")
    assert found.X.to_numpy().tolist() == [[9.125, 1.5], [1.375, 2.25]]


ARFF = """% Made up
@RELATION plants
@ATTRIBUTE 'leaf size' REAL
@attribute colour {'pale, green', red}
@attribute class {"it's",b}
@data
1.5, 'pale, green', "it's"
% a comment
?,red,b
{0 2.5, 2 b}
{1 red}
"""


@pytest.mark.parametrize("name", ["t.arff", "t.ARFF.gz"])
def test_arff(read, name):
    found = read(gzip.compress(ARFF.encode()) if "gz" in name else ARFF, name, target=None)
    np.testing.assert_array_equal(found.X["leaf size"], [1.5, np.nan, 2.5, 0])
    assert found.X["colour"].tolist() == ["pale, green", "red"] * 2
    assert found.y.tolist() == ["it's", "b", "b", "it's"]


def test_a_table_too_large_for_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(limits, "free_memory", lambda: 10**6)
    for content in "a,b,kind\n" + "1,2,x\n" * 30_000, "kind" + ",a" * 300_000:
        with pytest.raises(ql.TooLargeError, match="would need"):
            read(content)


@given(
    st.lists(st.floats(-1e9, 1e9).map(lambda x: round(x, 2)), min_size=2, max_size=8),
    st.sampled_from(["\t.", ";,", ";.", "|,", ",.", ",,"]),
    st.sampled_from(["", ",", " "]),
)
def test_any_way_of_writing_numbers_reads_back(read, values, marks, thousands):
    separator, mark = marks
    swap = str.maketrans({".": mark, ",": thousands if thousands == " " else ",."[mark == ","]})
    cells = [f"{value:{',' * bool(thousands)}.2f}".translate(swap) for value in values]
    content = text(pd.DataFrame({"a": cells, "b": cells[::-1], "kind": "x"}), sep=separator)
    assert read(content).X["a"].tolist() == values


def test_numpy_s_header(read):
    assert read("# a b kind\n1.5 2 0\n2.5 3 1\n").X.columns.tolist() == ["a", "b"]


def test_an_unquoted_decimal_comma_is_no_row_name(read):
    with pytest.raises(ql.InputError, match=r"Line 2 .* has 4 cells"):
        read("mass,n,kind\n5,1,3,a\n6,4,2,b\n")
    assert read('"n","kind"\n"1",3,a\n"2",2,b\n').X["n"].tolist() == [3, 2]


def test_reading_does_without_pytorch():
    code = "import sys, qlassify; qlassify.load_dataset('iris'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("title", "separator"),
    [("|1x3 Cross validator", ", "), ("# run 3 of 4", " "), ("# my own data file", " ")],
)
def test_a_title_above_a_table_with_no_header(read, title, separator):
    rows = [separator.join([str(i), "red", f"{i}.5", "ab"[i % 2]]) for i in range(8)]
    assert read("\n".join([title, *rows]), target=4).X["3"].tolist() == [i + 0.5 for i in range(8)]


def test_a_target_may_have_the_name_of_one_of_its_classes(read):
    found = read("colour,spam\n" + "red,spam\nblue,ham\n" * 3, target="spam")
    assert found.X.shape == (6, 1)


def test_a_damaged_first_row_is_no_title(read):
    with pytest.raises(ql.InputError):
        read("1.5,2,3,4,5,a\n" + "2.5,3,4,b\n3.5,3,4,a\n" * 3, target=4)
