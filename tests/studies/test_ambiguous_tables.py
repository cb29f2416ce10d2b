"""Files that could mean two things: each gives the right values, or asks, and takes an answer."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import custom_steps as cs

pytestmark = pytest.mark.filterwarnings("error")

COUNTS = [[12, 5], [3, 40], [7, 9]]
DATES = [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 1, 31)]


@pytest.fixture
def read(tmp_path):
    """Read text as a matrix, or as a table if its columns are given."""

    def read(text, *columns, encoding="utf-8", **options):
        path = tmp_path / "data.txt"
        path.write_text(text, encoding)
        return (cs.read_table if columns else cs.read_matrix)(path, *columns, **options)

    return read


def answered(read, question, answer):
    """The result with an answer, which must be needed just if there is a question."""
    if question:
        with pytest.raises(cs.DataError, match=question) as error:
            read()
        assert all(option in str(error.value) for option in answer)
    return read(**answer)


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t")])
def test_excels_text_files(read, encoding, separator):
    text = "Größe;°C\r\nZürich;1,5\r\n".replace(";", separator)
    table = read(text, {"größe": "label", "°C": "number"}, encoding=encoding)
    assert table.to_dict("list") == {"größe": ["Zürich"], "°C": [1.5]}


@pytest.mark.parametrize(
    ("text", "question", "answer"),
    [
        ("x;y\n0,5;1.199\n1;2.951", "'1.199' and '0,5' cannot both", {"decimal": ","}),
        ("x\ty\n0,5\t1.199\n1\t2.951", "'1.199' and '0,5' cannot both", {"decimal": ","}),
        ('x,y\n0.5,"1,199"\n1,"2,951"', "'1,199' and '0.5' cannot both", {"decimal": "."}),
        ("x\ty\n1\t1.199\n1\t2.951\n1\t950", "may be thousands", {"decimal": ","}),
        ("x;y\n0,5;1.199\n1.000,5;2.951", None, {}),
        ('y\n"1,199"\n"2,951.0"', None, {}),
        ("x;y\n0,5;1 199\n1;2'951", None, {}),
        ("x y\na 1\N{NO-BREAK SPACE}199\nb 2\N{NO-BREAK SPACE}951", None, {}),
        ("y\n1 199\n2 951", "may be one number or two", {"decimal": "."}),
        ('"y"\n"1" 1199\n"2" 2951', None, {}),
    ],
)
def test_thousands(read, text, question, answer):
    table = answered(partial(read, text, {"y": "number"}), question, answer)
    assert table["y"].tolist()[:2] == [1199, 2951]


def test_three_decimals_are_decimals_where_nothing_says_otherwise(read):
    for text in ("x\ty\n950\t1.199\n1\t2", "x,y\n0.5;1,1.199\n1,2", "x;y\n0,5;1,199\n1;2"):
        assert read(text, {"y": "number"})["y"].tolist() == [1.199, 2]


@pytest.mark.parametrize("text", ["x y\na 1 951\nb 2 340", "y\n1 951\n2 340"])
def test_a_space_may_part_thousands_or_follow_a_row_name(read, text):
    table = answered(partial(read, text, {"y": "count"}), "'1 951' may be", {"row_names": True})
    assert table["y"].tolist() == [951, 340]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene a b\ng 1 951 12\nh 2 340 7", "row 2: '1 951' may be one number or two"),
        ("a b\n1 951 2 100\n2 340 7 500", "row 2: '2 100' may be one number or two"),
        ("5 951 12\n2 040 7", "row 2: '2 040' may be one number or two"),
        ("a b\n3 4\n1 951 12\n5 6", "row 3: .* remove spaces between thousands"),
    ],
)
def test_spaced_thousands_in_a_matrix(read, text, message):
    with pytest.raises(cs.DataError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("top", "side", "question", "answer"),
    [
        ("gene,2019,2020", "g h i", None, {}),
        ("gene,0.5,1.5", "g h i", None, {}),
        (",0.5,1.5", "g h i", None, {}),
        ("id,2019,2020", "17 4 9", None, {}),
        ("RatID,a,b", "17 4 9", None, {}),
        (",0,1", "0 1 2", None, {}),
        ("town,2019,2020", "Ayr Ely Rye", "first row", {"header": True}),
        ("town,8,15", "t1 t2 t3", "first row", {"header": True}),
        ("rat,week1,week2", "17 4 9", "first column", {"row_names": True}),
        ("rat,a,b", "1 2 3", "first column", {"row_names": True}),
        ("year,a,b", "2001 1999 2008", "first column", {"row_names": True}),
        ("rat,8,15", "1 2 3", "first row", {"header": True}),
        ("0,1", "", "first row", {"header": True}),
        ("2019,2020", "", "first row", {"header": True}),
    ],
)
def test_names_that_are_numbers(read, top, side, question, answer):
    starts = [f"{name}," for name in side.split()] or [""] * 3
    text = top + "".join(f"\n{at}{a},{b}" for at, (a, b) in zip(starts, COUNTS, strict=True))
    also = {"row_names": True} if top == "rat,8,15" else {}
    matrix = answered(partial(read, text, **also), question, answer)
    assert matrix.to_numpy().tolist() == COUNTS
    assert list(matrix.columns) == top.split(",")[-2:]
    assert list(matrix.index) == (side or "1 2 3").split()


def test_numbers_that_are_values(read):
    assert read("12,5\n3,40\n7,9").to_numpy().tolist() == COUNTS
    assert read("1 2 3\n4 5 6\n7 8 9").shape == (3, 3)
    assert read("Field notes\n1.5 2 3\n4.5 5 6").shape == (2, 3)
    assert read("0,1\n1,0", header=False, row_names=False).to_numpy().tolist() == [[0, 1], [1, 0]]


def test_columns_of_text_in_a_matrix(read):
    with pytest.warns(cs.DataWarning, match="left out: 'note'"):
        matrix = read("a,b,gene,note\n12,5,g,ok\n3,40,h,\n7,9,i,ok")
    assert (matrix.to_numpy().tolist(), list(matrix.index)) == (COUNTS, list("ghi"))
    with pytest.raises(cs.DataError, match="'5 kg' is not a plain number"):
        read("gene,a,b\ng,12,5 kg\nh,3,40 kg")


@pytest.mark.parametrize("columns", [(), ({"a": "number", "b": "number"},)])
@pytest.mark.parametrize(
    "end",
    [
        "Mean,7.3,18\nSD,4.5,19.2",
        "\nMEAN (g),7.3,18\nStd. dev.,4.5,19.2\nn,3,3\nSource: made up,,",
        "Mean,7.3,18\nLower,2,-4\nUpper,12,40",
        "SD,4.5,19.2",
        "Min,3,5\nMax,12,40",
        ",22,54",
        "Weighed in spring",
    ],
)
def test_summaries_below_the_data(read, end, columns):
    text, footer = "rat,a,b\ng,12,5\nh,3,40\ni,7,9\n" + end, len(end.strip().split("\n"))
    found = answered(partial(read, text, *columns), f"footer={footer}", {"footer": footer})
    assert found.to_numpy().tolist() == COUNTS


def test_data_that_only_look_like_summaries(read):
    assert len(read("state,a,b\nND,12,5\nMN,3,40\nIA,7,9\nSD,8,1")) == 4
    assert len(read("score,a,b\npoor,12,5\naverage,3,40", footer=0)) == 2
    assert read("dead,sick,total\n12,5,30\n3,40,70").shape == (2, 3)


def test_a_column_of_means_in_a_matrix(read):
    with pytest.raises(cs.DataError, match="column 'Mean': it looks like a summary"):
        read("gene,a,b,Mean,SD\ng,12,5,8.5,4.9\nh,3,40,21.5,26.2")


@pytest.mark.parametrize(
    ("cells", "question", "answer"),
    [
        ("2024-02-01|2024-01-31T00:00:00", None, {}),
        ("20240201|2024/1/31", None, {}),
        ("01/02/2024|31/01/2024", None, {}),
        ("2/1/2024 12:00 AM|1/31/2024 0:00", None, {}),
        ("1.2.2024|2024-01-31", None, {}),
        ("1-FEB-2024|January 31, 2024", None, {}),
        ("2024-02-01T01:00+01:00|31jan2024", None, {}),
        ("01/02/2024|2024-01-31", "its day or its month first", {"date_format": "%d/%m/%Y"}),
        ("2/1/24|1/31/24", "a year of two digits", {"date_format": "%m/%d/%y"}),
    ],
)
def test_dates(read, cells, question, answer):
    text = "when;y\n" + "".join(f"{cell};1\n" for cell in cells.split("|"))
    assert (
        answered(partial(read, text, {"when": "date"}), question, answer)["when"].tolist() == DATES
    )


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        ("31/01/2024|01/31/2024", "date", "row 3: .* has its month first"),
        ("2024-02-30", "date", "is not a date"),
        ("today", "date", "is not a date"),
        ("2024", "date", "is not a date"),
        ("45296", "date", "count of days"),
        ("2024-01-31|NA", "date", "row 3: 'NA' is a missing date"),
        ("2024-01-31", "number", 'need the kind "date"'),
        ("31 Jan 2024", "number", 'need the kind "date"'),
    ],
)
def test_bad_dates(read, cells, kind, message):
    with pytest.raises(cs.DataError, match=message):
        read("when;y\n" + "".join(f"{cell};1\n" for cell in cells.split("|")), {"when": kind})


def test_a_workbooks_cells_keep_their_values_whatever_the_options(tmp_path):
    pd.DataFrame({"when": DATES, "y": [1.199, 2]}).to_excel(tmp_path / "book.xlsx")
    kinds = {"when": "date", "y": "number"}
    table = cs.read_table(tmp_path / "book.xlsx", kinds, decimal=",", date_format="%d.%m.%Y")
    assert table.to_dict("list") == {"when": DATES, "y": [1.199, 2]}


@pytest.mark.parametrize("seed", range(20))
def test_no_way_of_naming_counts_is_misread(read, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.poisson(30, rng.integers(3, 7, 2)))
    frame.columns += rng.choice([0, 1, 2019])
    frame.index += rng.choice([0, 1, 101])
    named = bool(rng.integers(2))
    text = frame.to_csv(sep=rng.choice([*",;\t"]), index=named, index_label=rng.choice(["", "rat"]))
    try:
        matrix = read(text)
    except cs.DataError as error:
        assert "may be names or values" in str(error)
        matrix = read(text, header=True, row_names=named)
    np.testing.assert_array_equal(matrix, frame)


@pytest.mark.parametrize("heading", ["Gewicht", "Gewicht, kg"])
@pytest.mark.parametrize("decimal", [None, ","])
def test_one_column_is_not_split_at_its_decimal_commas(read, heading, decimal):
    text = f"{heading}\n12,5\n9,25\n14,75\n"
    with pytest.raises(cs.DataError, match=r"'12,5' .* give read_table its whole heading"):
        read(text, decimal=decimal)
    assert read(text, {heading: "number"}, decimal=decimal)[heading].tolist() == [12.5, 9.25, 14.75]


def test_commas_that_may_be_separators_or_decimal_marks(read):
    for name in "xy":
        ask = partial(read, "x, y\n12,5\n3,40", {name: "count"})
        found = answered(ask, "decimal comma or two cells", {"decimal": "."})
        assert found[name].tolist() == {"x": [12, 3], "y": [5, 40]}[name]
    for text in ("x,y\n12,5\n3,40", "x, y\n12, 5\n3, 40", "Trial, May\nx,y\n12,5\n3,40"):
        assert read(text, {"x": "count"})["x"].tolist() == [12, 3]
    with pytest.raises(cs.DataError, match="decimal comma or two cells"):
        read("12,5\n9,05\n14,75")
    assert read("gene x\ng 1,5\nh 2,5")["x"].tolist() == [1.5, 2.5]
    assert read("g 1,5\nh 2,5", decimal=",")["1"].tolist() == [1.5, 2.5]
    assert read('a,b,c\n1,2,"2,5"', decimal=",").to_numpy().tolist() == [[1, 2, 2.5]]


@pytest.mark.parametrize(
    ("text", "kinds", "expected"),
    [
        ("Zeit;x\n8.30;1.200\n9.15;950", {"x": "number"}, [1200, 950]),
        ("Zeit;x\n8.30;1.200\n9.15;2.500", {"Zeit": "label", "x": "number"}, [1200, 2500]),
        ("Zeit\tx\n8.30\t1.201\n9.15\t950", {"x": "number"}, [1201, 950]),
        ("Ort\tx\na\t1.000\nb\t2.000\nc\t15", {"x": "count"}, [1000, 2000, 15]),
        ("Ort\tx\na\t1.000\nb\t2.000\nc\t15", {"x": "number"}, [1000, 2000, 15]),
        ("Ort,x\na,1.000\nb,2.000", {"x": "count outcome"}, [1000, 2000]),
    ],
)
def test_points_that_may_part_thousands(read, text, kinds, expected):
    table = answered(partial(read, text, kinds), "may be thousands", {"decimal": ","})
    assert table["x"].tolist() == expected


def test_counts_padded_like_the_other_numbers(read):
    table = read("x\tn\n0.500\t1.000\n0.250\t2.000", {"x": "number", "n": "count"})
    assert table["n"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "doses", ["0,5;1;2;4", "10;2,5;1;0", "0;0,25;0,75;2", "0,25;0,50;1,00;2,00"]
)
def test_a_header_of_doses(read, doses):
    text = f"Gen;{doses}\nTP53;7,41;6,88;7,02;6,51\nMYC;5,21;5,93;5,55;5,12"
    matrix = answered(partial(read, text), "first row", {"header": True})
    assert (list(matrix.index), list(matrix.columns)) == (["TP53", "MYC"], doses.split(";"))


@pytest.mark.parametrize(
    "end",
    [
        "Gesamtergebnis;14",
        "Overall;3,5",
        "Durchschnitt;3,5",
        "All;14",
        "Razem;14",
        "All;14\nSrednia;3,5",
    ],
)
def test_last_summaries_in_other_words(read, end):
    text, footer = "g;x\na;1,5\nb;2,5\nc;7\nd;3\n" + end, len(end.split("\n"))
    ask = partial(read, text, {"x": "number"})
    assert answered(ask, f"footer={footer}", {"footer": footer})["x"].tolist() == [1.5, 2.5, 7, 3]


@pytest.mark.parametrize("columns", [(), ({"a": "number", "b": "number"},)])
@pytest.mark.parametrize("top", ["Total,22,54", "Total,22.4,54", "Razem,22,54", "Snitt,7.33,18"])
def test_a_summary_above_the_data(read, top, columns):
    ask = partial(read, f"rat,a,b\n{top}\ng,12,5\nh,3,40\ni,7,9", *columns)
    assert len(answered(ask, "row 2: .* summary of the rows below", {"footer": 0})) == 4


@pytest.mark.parametrize("name", ["All", "Razem"])
def test_the_margins_of_a_crosstab(read, name):
    text = f"a,p,q,{name}\nu,3,5,8\nv,8,13,21\nw,9,2,11\n{name},20,20,40"
    with pytest.raises(cs.DataError, match=f"row 5: '{name}' looks like a summary"):
        read(text)
    with pytest.raises(cs.DataError, match=f"column '{name}': it looks like a summary"):
        read(text, footer=1)
    assert read(text, footer=0).shape == (4, 3)


@pytest.mark.parametrize("values", ["1 1 1 3", "3 5 8", "1000 3000 2000", "4.1 4.5 4.3", "0 0 0 0"])
def test_sums_and_means_that_may_well_be_chance(read, values):
    text = "g,x\n" + "".join(f"g{at},{value}\n" for at, value in enumerate(values.split()))
    assert read(text, {"x": "number"})["x"].tolist() == list(map(float, values.split()))


@pytest.mark.parametrize("columns", [(), ({"g": "label", "x": "number"},)])
@pytest.mark.parametrize(
    "text",
    [
        'g;x\na;1\n";2\n";3\nb;4',
        'g x\na 1\n" 2\nb 3\n" 4',
        'g,x\na,1\n"""",2',
        'x;y;g\n1;5;a\n2;6;"\n3;7;"',
    ],
)
def test_ditto_marks(read, text, columns):
    with pytest.raises(cs.DataError, match=r"row 3.* ditto mark"):
        read(text, *columns)


def test_a_note_of_several_lines(read):
    assert read('x,note\n1,"dry\nwarm, calm"\n2,', {"x": "count"})["x"].tolist() == [1, 2]


def test_counts_are_exact(read):
    assert read("x\n9007199254740991", {"x": "count"})["x"].tolist() == [2**53 - 1]
    with pytest.raises(cs.DataError, match="too large to read exactly"):
        read("x\n9007199254740993", {"x": "count"})


@pytest.mark.parametrize(
    ("corner", "side", "question"),
    [
        ("c", "5%|7%|9%", "first column"),
        ("c", "<0.1|<0.2|3.5", "first column"),
        ("c", "5 kg|7 kg|9 kg", "first column"),
        ("", "25%|50%|90%", None),
        ("name", "5%|7%|9%", None),
        ("c", "1007_at|3b|5-9", None),
    ],
)
def test_a_first_column_of_numbers_with_units(read, corner, side, question):
    names = side.split("|")
    text = f"{corner},a,b" + "".join(
        f"\n{x},{a},{b}" for x, (a, b) in zip(names, COUNTS, strict=True)
    )
    matrix = answered(partial(read, text), question, {"row_names": True} if question else {})
    assert (list(matrix.index), matrix.to_numpy().tolist()) == (names, COUNTS)


@pytest.mark.parametrize(("heading", "other"), [("dose 1.5", "dose 15"), ("CD4-", "CD4")])
def test_marks_that_change_a_headings_meaning(tmp_path, heading, other):
    (path := tmp_path / "cells.csv").write_text(f"{heading},weight\n3,4.5\n6,2.5\n")
    spelt = heading.upper().replace(" ", "_")
    assert list(cs.read_table(path, {spelt: "number"})[spelt]) == [3, 6]
    with pytest.raises(cs.DataError, match=other):
        cs.read_table(path, {other: "number"})
