"""What a column means: numbers, dates, categories and labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import qlassify as ql
from qlassify.data.encoders.table import TableEncoder


@pytest.fixture
def column(read):
    """Load a table with this one feature."""

    def load(cells, name="a"):
        table = pd.DataFrame({name: cells, "kind": np.resize(["x", "y"], len(cells))})
        return read(table.to_csv(index=False), features=[name])

    return load


@pytest.mark.parametrize(
    ("values", "count"),
    [
        (["AABB", "aabb", "AaBb"], 3),
        (["AABB", "aabb"], 2),
        (["CoA", "COA", "other"], 3),
        (["North", "north", "NORTH", "nORTH"], 2),
    ],
)
def test_case_counts_where_the_column_shows_that_it_does(column, read, values, count):
    found = column(values * 30)
    assert found.X["a"].nunique() == count
    assert any("Case has meaning" in note for note in found.notes) == (count == len(values))
    assert read("a,kind\n" + "".join(f"1,{value}\n" for value in values)).y.nunique() == count


def test_a_model_remembers_that_case_has_meaning():
    encoder = TableEncoder().fit(pd.DataFrame({"a": ["CAT", "cat", "cAt"] * 3}))
    alone = [encoder.transform(pd.DataFrame({"a": [v]}))[0] for v in ("CAT", "cAt", "cat")]
    np.testing.assert_array_equal(alone, np.eye(3))


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        ("12.345,6", ["9.500"], [9500]),
        ("12.345,6", ["9.500", "0.25"], [9.5, 0.25]),
        ("12,345.6", ["9,500"], [9500]),
        ("12345.6", ["9.500"], [9.5]),
        ("13/3/2024", ["1/3/2024"], [45352]),
        ("3/13/2024", ["1/3/2024", "45352"], [45294, 45352]),
        ("3/13/2024", ["1/3/2024", "31/3/2024"], [45352, 45382]),
    ],
)
def test_a_model_remembers_how_its_columns_were_written(column, trained, later, expected):
    encoder = TableEncoder(scaling="none", clip=False)
    other = "3/3/2020" if "/" in trained else "1"
    encoder.fit(column([trained, other, other]).X.iloc[[0, 1]])
    assert encoder.transform(pd.DataFrame({"a": later})).ravel().tolist() == expected


@given(
    st.lists(st.dates(pd.Timestamp("1935").date(), pd.Timestamp("2034").date()), max_size=4),
    st.sampled_from(
        [
            *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%m-%Y"),
            *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %B %Y", "%Y-%m-%dT00:00:00Z"),
            *("%m/%d/%Y 12:00 AM", "%Y-%m-%d 02:00:00+02:00"),
        ]
    ),
)
def test_a_date_in_any_usual_spelling_is_one_number(column, days, spelling):
    days = [pd.Timestamp("2024-03-31"), *map(pd.Timestamp, days)]
    serials = [(day - pd.Timestamp("1899-12-30")).days for day in days]
    assert column([day.strftime(spelling) for day in days]).X["a"].tolist() == serials


def test_dates_of_workbooks_parquet_and_pandas_agree(tmp_path):
    moments = pd.to_datetime(["2024-03-01 00:00", None, "2024-03-02 18:00"])
    table = pd.DataFrame({"a": moments, "kind": list("xyx")})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    table.to_parquet(tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        found = ql.load_dataset(path, target="kind")
        np.testing.assert_array_equal(found.X["a"], [45352, np.nan, 45353.75])
    assert TableEncoder().fit(table[["a"]]).high_ == 45353.75


def test_an_order_of_day_and_month_that_nothing_settles_is_a_message(column, read):
    with pytest.raises(ql.InputError, match=r"'1/3/2024' in column 'a', line 3 could have its day"):
        column(["2024-03-01", "1/3/2024"])
    assert read("a,b,kind\n1/3/2024,13/3/2024,x\n").X.to_numpy().tolist() == [[45352, 45364]]


NUMBERS = [str(113803 + 37 * i) for i in range(40)]


@pytest.mark.parametrize(
    "codes", [["B/7 2210"], ["PC 17599", "LINE", "A/5 21171"], ["85123A", "84406B", "C5363"]]
)
def test_codes_among_numbers_are_text(column, codes):
    assert column(NUMBERS + codes).X["a"].dtype == "category"


@pytest.mark.parametrize(
    "typos", [["1138o3"], ["11O803"], ["12x", "unknown"], ["ca. 120"], ["Approx 120"], ["E12"]]
)
def test_a_typo_among_measurements_is_an_error(column, typos):
    with pytest.raises(ql.InputError, match=f"line 42, but found '{typos[0]}'"):
        column(NUMBERS + typos)


def test_a_lab_s_limits_are_numbers_but_bands_are_categories(column):
    found = column(["<0.5", "3.2", "> 1000", "<0.5", "≤ 0.5", "7"])
    assert found.X["a"].tolist() == [0.5, 3.2, 1000, 0.5, 0.5, 7]
    assert "4 cells in 'a' give a limit" in found.notes[-1]
    for bands in ["<30", ">=30"], ["<30", "30-60", ">60"], ["1", "2", "3", ">3"]:
        assert column(bands * 5).X["a"].nunique() == len(bands)


@pytest.mark.parametrize(
    ("labels", "kept"), [("0 1 NA 1", 3), ("TRUE NA FALSE ?", 2), ("EU NA EU ASIA", 4)]
)
def test_na_is_no_label_among_numbers_but_is_one_among_text(read, labels, kept):
    assert len(read("a,kind\n" + "".join(f"1.5,{label}\n" for label in labels.split()))) == kept


def test_a_label_written_as_a_float_is_the_same_label(read):
    assert read("a,kind\n5,1\n6,1.0\n7,1\n8,0\n").y.tolist() == ["1", "1", "1", "0"]


def test_a_column_can_be_dropped(read):
    content = "a,b,when,kind\n1,2,1/3/2024,x\n"
    assert read(content, drop=["B", "when"]).X.columns.tolist() == ["a"]
    with pytest.raises(ql.InputError, match="no column 'c'"):
        read(content, drop=["c"])


@pytest.mark.parametrize(
    "cells",
    [
        ["01MAR2024", "15mar2024:00:00:00"],
        ["20240301", "20240315"],
        ["2024年3月1日", "2024. 03. 15."],
        ["1st of March 2024", "15MAR24"],
    ],
)
def test_dates_of_other_programs_and_countries(read, cells):
    found = read("day,kind\n" + "".join(f"{cell},{k}\n" for cell in cells for k in "ab"))
    assert found.X["day"].tolist() == [45352, 45352, 45366, 45366]


def test_eight_digits_are_a_date_only_if_all_of_their_column_are(read):
    days = pd.date_range("2024-03-01", periods=20).strftime("%Y%m%d")
    found = read("day,n,kind\n" + "".join(f"{d},{int(d) + 20},{int(d) % 2}\n" for d in days),
                 features=["day", "n"])  # fmt: skip
    assert found.X.iloc[0].tolist() == [45352, 20240321]
    encoder = TableEncoder(scaling="none").fit(found.X)
    for day in 20240302, "2024-03-02", 45353:
        assert encoder.transform(pd.DataFrame({"day": [day], "n": [0]}))[0, 0] == 45353


def test_a_birth_year_of_two_digits_is_not_in_the_future(read):
    short, full = read("a,b,kind\n15/3/55,1955-03-15,x\n15/3/24,2024-03-15,y").X.T.to_numpy()
    assert short.tolist() == full.tolist()


def test_chromosomes_are_categories(read):
    names = [*map(str, range(1, 23)), "X", "Y"] * 3
    found = read("#CHROM,kind\n" + "".join(f"{name},{len(name)}\n" for name in names))
    assert found.X["#CHROM"].tolist() == names


def test_lakhs_and_a_typeset_minus(read):
    found = read('n,kind\n"12,34,567",a\n"12,345",b\n\N{EN DASH}3,a')
    assert found.X["n"].tolist() == [1234567, 12345, -3]


def test_columns_with_no_header_can_be_named_by_integers(read):
    found = read("0.5,7,train,a\n1.5,8,test,b\n2.5,7,train,a", target=4, groups=2, split=3)
    assert (found.groups.tolist(), found.is_test.tolist()) == (["7", "8", "7"], [0, 1, 0])


@pytest.mark.parametrize(
    "cells",
    [
        ["01.03.2024", "12.15.2024"],
        ["03.01.2024", "15.12.2024"],
        ["03.01.2024", "12/15/2024"],
        ["3.1.24", "15.12.24"],
    ],
)
def test_with_points_the_day_comes_first_unless_such_a_date_shows_otherwise(column, cells):
    assert column(cells).X["a"].tolist() == [45294, 45641]


@pytest.mark.parametrize("mark", "-/")
def test_a_short_year_that_may_come_first_is_never_read_as_a_day(column, mark):
    days = pd.date_range("2023-11-01", periods=40, freq="5D")
    with pytest.raises(ql.InputError, match="year first"):
        column(days.strftime(mark.join(["%y", "%m", "%d"])))
    last = column(days.strftime(mark.join(["%d", "%m", "%y"]))).X["a"]
    assert (np.diff(last) == 5).all()


def test_versions_are_no_dates(column):
    for cells in ["1.2.10", "1.3.11"], ["1.2.10", "1.0.11", "10.11.12"]:
        assert column(cells * 2).X["a"].dtype == "category"


@pytest.mark.parametrize("slip", ["120KG", "See note 2"])
def test_a_remark_among_whole_measurements_is_no_code(column, slip):
    with pytest.raises(ql.InputError, match=slip):
        column([*NUMBERS, slip])


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ("Yes yes No no NO", 2),
        ("M m F f", 2),
        ("Y n y N", 2),
        ("T t", 2),
        ("M m F f G g", 6),
        ("M m F f U", 3),
        ("Y y Yes yes No no", 3),
    ],
)
def test_short_answers_are_one_value_in_any_case_but_letters_are_not(column, read, values, count):
    assert column(values.split() * 9).X["a"].nunique() == count
    assert read("a,kind\n" + "".join(f"1,{v}\n" for v in values.split())).y.nunique() == count


@pytest.mark.parametrize("trained", [[True, False], ["Yes", "No"], ["yes", "no"]])
def test_an_answer_is_known_however_it_is_written_later(trained):
    encoder = TableEncoder().fit(pd.DataFrame({"a": trained * 3}))
    later = pd.DataFrame({"a": ["TRUE", "NO", "1", "0", "maybe", ""]})
    expected = encoder.transform(pd.DataFrame({"a": trained * 2}))
    np.testing.assert_array_equal(encoder.transform(later)[:4], expected)
    assert encoder.outside(later)[:, 0].tolist() == [0, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("labels", "kept"),
    [("ill #N/A well ? NaN", 2), ("ill NA well", 3), ("a ? !", 3), ("Y ? N", 2), ("Nan Loei", 2)],
)
def test_marks_that_only_mean_no_value_are_no_class(read, labels, kept):
    assert len(read("a,kind\n" + "".join(f"1.5,{label}\n" for label in labels.split()))) == kept


@pytest.mark.parametrize("gap", ";\t")
def test_points_that_may_mark_thousands_are_never_taken_for_decimals(read, gap):
    def prices(*cells):
        return read(f"a{gap}kind\n" + "".join(f"{cell}{gap}x\n" for cell in cells)).X["a"].tolist()

    with pytest.raises(ql.InputError, match=r"'2\.315' .* could be 2\.315 or 2315"):
        prices("500", "2.315", "654")
    assert prices("500", "2.315", "0.5") == [500, 2.315, 0.5]
    assert prices("500", "2.315", "1.000.000") == [500, 2315, 1e6]
    assert prices("1.500", "2.315") == [1.5, 2.315]


def test_a_missing_per_cent_sign_is_an_error(column):
    assert column(["41%", "0.4", "0"]).X["a"].tolist() == [0.41, 0.4, 0]
    with pytest.raises(ql.InputError, match=r"'40' .* line 3 has no % sign"):
        column(["41%", "40"])


def test_measurements_do_not_become_categories_when_most_cells_are_a_word(column):
    with pytest.raises(ql.InputError, match="but found 'ND'"):
        column([*np.linspace(0.55, 0.95, 20).round(2).astype(str), *["ND"] * 30])
