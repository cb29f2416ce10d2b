import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import custom_steps as cs

pytestmark = pytest.mark.filterwarnings("error")

DATA = Path(__file__).parents[2] / "data"
KINDS = {"group": "label", "day": "count", "body_weight": "outcome"}
HEADER = "group,day,body_weight\n"


@pytest.fixture
def save(tmp_path):
    def save(text, name="data.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


def refusal(read, path, *args):
    with pytest.raises(cs.DataError) as error:
        read(path, *args)
    assert path.name in str(error.value)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "b 1,8,1.5\n007,15,-2\n",
        "\ufeffGroup;DAY; Body weight \r\nb 1;8;1,5\r\n;;\r\n007;15;-2\r\n",
        "Body_weight by day and group\n\nnote\tbody weight\tday\tgroup\n"
        "a, b\t1.5\t8\tb 1\n\t-2\t15.0\t007",
        '"group" "day" "Body.weight"\n"4" "b 1"   8 1.5\n"2" "007" 15 -2\n',
        '"group","day","body_weight"\n"1","b 1",8,1.5\n"2","007",15,-2\n',
        '"","group","day","body_weight"\n"1","b 1",8,"1,5"\n"2","007",15,-2\n',
        HEADER + "b 1, 8, 15e-1,\n007, 15, \N{MINUS SIGN}2,\n",
    ],
)
def test_one_table_however_it_is_saved(save, text):
    table = cs.read_table(save(text), KINDS)
    assert table.to_dict("list") == {
        "group": ["b 1", "007"],
        "day": [8, 15],
        "body_weight": [1.5, -2],
    }
    assert list(table["group"].cat.categories) == ["b 1", "007"]
    assert table["day"].dtype == int


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,-1,2", "column 'day', row 2: '-1' is not a count"),
        ("a,1.5,2", "column 'day', row 2: '1.5' is not a count"),
        ("a,1,2\n\nb,,2", "column 'day', row 4: the empty cell is a missing value"),
        ("NA,1,2", "column 'group', row 2: 'NA' is a missing label"),
        ("a,1,2 kg", "column 'body_weight', row 2: '2 kg' is not a plain number"),
        ("a,1,1e999", "too large"),
        ("a,1,NA", "every value is missing"),
        ('a,1,"1,234"', "may be thousands"),
        ('a,1,"1,234"\nb,2,1.5', "cannot both be decimals"),
        ("a,1,2\nb,2", "row 3: expected 3 cells but found 2"),
        ("a,1,2,5\nb,2,3,5", "row 2: expected 3 cells but found 4"),
        ('a,1,2\n"b,2,3\nc,3,4', "row 3 has a stray or unclosed quote"),
        ("a,1,2\nTotal,1,2", "row 3: 'Total' looks like a summary"),
        ("", "no rows of data"),
    ],
)
def test_impossible_rows_are_refused(save, rows, message):
    assert message in refusal(cs.read_table, save(HEADER + rows), KINDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (b"PK\x03\x04\x00\x00", "not plain text"),
        ("a,b\n1,2", "column 'x': not found"),
        ("x,x\n1,2", "more than once"),
        ("x\n1\n\n2", "row 3: a blank row may be a missing value"),
        ("x\n\n1\n2", "row 2: a blank row may be a missing value"),
        ("x;y\n1.234;1", "may be thousands"),
        ("x,y\n1,5,3\n2,5,4", "expected 2 cells but found 3"),
        ("x,y\n1,2\n2,5,4", "expected 2 cells but found 3"),
    ],
)
def test_ambiguous_files_are_refused(save, text, message):
    assert message in refusal(cs.read_table, save(text), {"x": "outcome"})


def test_unreadable_files_are_refused(save, tmp_path):
    assert "No such file" in refusal(cs.read_matrix, tmp_path / "absent.csv")
    assert "workbook" in refusal(cs.read_matrix, save("1,2", "data.xlsx"))


def test_one_column_with_decimal_commas(save):
    assert cs.read_table(save("x\n1,5\n2,25\n"), {"x": "number"})["x"].tolist() == [1.5, 2.25]


def test_columns_that_differ_only_in_case(save):
    table = cs.read_table(save("N,n\n9,1\n"), {"n": "count", "N": "count"})
    assert table.to_dict("list") == {"n": [1], "N": [9]}


def test_missing_outcomes_are_kept_and_reported(save):
    with pytest.warns(cs.DataWarning, match=r"'body_weight': 2 of 3 .* \(row 2, 4\)"):
        table = cs.read_table(save(HEADER + "a,1,\na,2,3\na,3,NA"), KINDS)
    np.testing.assert_array_equal(table["body_weight"], [np.nan, 3, np.nan])


def test_labels_that_look_alike_are_reported(save):
    with pytest.warns(cs.DataWarning, match="differ in case"):
        table = cs.read_table(save(HEADER + "Aa,1,1\nAA,1,1"), KINDS)
    assert table["group"].cat.codes.tolist() == [0, 1]


def test_the_sheet_with_the_data_is_found_but_never_guessed(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="a", index=False)
        pd.DataFrame({"x": [1.234], "y": [2]}).to_excel(book, sheet_name="b", startrow=2)
        pd.DataFrame({"y": [3]}).to_excel(book, sheet_name="c")
    assert cs.read_table(path, {"x": "number"})["x"].tolist() == [1.234]
    assert "2 sheets" in refusal(cs.read_table, path, {"y": "number"})


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("1.5 2 3\n4.5 5.5 6.5\n", "1 2", "1 2 3"),
        ("Study of 2020 in Oslo\n\n  1.5\t2  3\n4.5 5.5 6.5\n", "1 2", "1 2 3"),
        ('"a" "b" "c"\n1.5 2 3\n4.5 5.5 6.5\n', "1 2", "a b c"),
        ('"a" "b" "c"\n"17" 1.5 2 3\n"4" 4.5 5.5 6.5\n', "17 4", "a b c"),
        ('"1" 1.5 2 3\n"2" 4.5 5.5 6.5\n', "1 2", "1 2 3"),
        ('"7" "8" "9"\n"g" 1.5 2 3\n"h" 4.5 5.5 6.5\n', "g h", "7 8 9"),
        ("0,1,2\n1.5,2,3\n4.5,5.5,6.5\n", "1 2", "0 1 2"),
        (",0,1,2\n0,1.5,2,3\n1,4.5,5.5,6.5\n", "0 1", "0 1 2"),
        ("Title;;;\ngene;a;b;c\ng;1,5;2;3\nh;4,5;5,5;6,5\n", "g h", "a b c"),
        (",gene,a,b,c,\n,g,1.5,2,3,\n,h,4.5,5.5,6.5,\n", "g h", "a b c"),
    ],
)
def test_one_matrix_however_it_is_saved(save, text, rows, columns):
    matrix = cs.read_matrix(save(text))
    assert matrix.to_numpy().tolist() == [[1.5, 2, 3], [4.5, 5.5, 6.5]]
    assert (list(matrix.index), list(matrix.columns)) == (rows.split(), columns.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\n3 4 5\n6 7 8", "row 1: expected 3 cells but found 2"),
        ("1.5 2 3\n4.5 5\n6.5 7 8", "row 2: expected 3 cells but found 2"),
        ("1.5 x y\n4.5 5 6\n6.5 7 8", "row 1: 'x' is not a plain number"),
        ("1.5 2.5\n2.x 3.5\n4.5 5.5", "row 2: '2.x' is not a plain number"),
        ("rat,a,b\n7157,1.5,2.5\n4609,3.5,4.5", "may be names or values"),
        ("g 1.5 2.5\ng 3.5 4.5", "row 2: 'g' names an earlier row too"),
        ("a,b,c\n1.5,,2\n2.5,,3", "column 'b': every value is missing"),
        ("a b c", "found no matrix"),
    ],
)
def test_bad_matrices_are_refused(save, text, message):
    assert message in refusal(cs.read_matrix, save(text))


def test_missing_values_in_a_matrix(save):
    path = save("NA 1.5 NA\n2.5 3.5 4.5")
    with pytest.warns(cs.DataWarning, match="2 of 6"):
        np.testing.assert_array_equal(cs.read_matrix(path).iloc[0], [np.nan, 1.5, np.nan])
    assert "row 1: 'NA' is a missing value" in refusal(cs.read_matrix, path, False)


def test_matrices_must_line_up(save):
    named = cs.read_matrix(save("g 1.5\nh 2.5", "x.txt"))
    unnamed = cs.read_matrix(save("1.5 2.5\n3.5 4.5"))
    assert list(cs.check_aligned(unnamed, named)) == ["g", "h"]
    with pytest.raises(cs.DataError, match=r"y.txt, row names: number 1 is 'h', but in .*x.txt"):
        cs.check_aligned(unnamed, named, cs.read_matrix(save("h 1.5\ng 2.5", "y.txt")))
    with pytest.raises(cs.DataError, match=r"z.txt: has 1 rows, but .*x.txt has 2"):
        cs.check_aligned(named, cs.read_matrix(save("g 1.5", "z.txt")))


def test_bundled_data():
    rats = cs.read_table(DATA / "rats.csv", {"rat": "label", "day": "count", "weight": "outcome"})
    assert (rats["rat"].nunique(), rats["weight"].sum()) == (30, 36398)
    x, y = (cs.read_matrix(DATA / f"golub_{group}.txt") for group in ("all", "aml"))
    assert (len(cs.check_aligned(x, y)), x.shape[1], y.shape[1]) == (3051, 27, 11)
    np.testing.assert_allclose(x.join(y).std(), 1, atol=1e-4)  # each patient is standardised


styles = st.fixed_dictionaries(
    {
        "sep": st.sampled_from(",;\t "),
        "decimal": st.sampled_from(".,"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\n\n"]),
        "index": st.booleans(),
        "index_label": st.sampled_from([False, "id"]),
    }
)
starts = st.sampled_from(["", "\ufeff", "Field notes\n\n"])
repeatable = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def saved_and_read(frame, start, style, read):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.txt")
        path.write_bytes((start + frame.to_csv(**style)).encode())
        return read(path)


@repeatable
@given(
    st.lists(st.from_regex(r"[a-z0-9é]([a-z,;<'\"]| [a-z]){0,3}", fullmatch=True), min_size=1),
    st.integers(0, 99),
    starts,
    styles,
)
@pytest.mark.filterwarnings("ignore:.*differ in case")
def test_any_saved_table_reads_back_exactly(labels, seed, start, style):
    # Between commas, unquoted row names without a heading look like decimal commas: refused.
    assume(style["sep"] != "," or style["index_label"] or style["quoting"] == csv.QUOTE_ALL)
    rng = np.random.default_rng(seed)
    size = len(labels)
    weights = rng.normal(size=size) * 10.0 ** rng.integers(-9, 9, size)
    frame = pd.DataFrame({"group": labels, "day": rng.poisson(9, size), "body_weight": weights})
    frame.index += 1
    table = saved_and_read(frame, start, style, lambda path: cs.read_table(path, KINDS))
    assert table.to_dict("list") == frame.to_dict("list")


@repeatable
@given(st.tuples(st.integers(1, 6), st.integers(2, 6)), st.booleans(), starts, styles)
def test_any_saved_matrix_reads_back_exactly(shape, header, start, style):
    frame = pd.DataFrame(np.random.default_rng(shape).normal(size=shape))
    frame = frame.add_prefix("gene ", axis=0).add_prefix("V", axis=1)
    matrix = saved_and_read(frame, start, style | {"header": header}, cs.read_matrix)
    np.testing.assert_array_equal(matrix, frame)
    assert matrix.index.equals(frame.index) == style["index"]
