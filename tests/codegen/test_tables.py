"""A file as people save it gives the clean file's arrays, or a message that names the cause."""

import datetime
from functools import cache

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import derive
from derive.codegen.lowering.estimator import build_signature
from derive.data.columns import Request
from derive.data.selection import Selection

ONE, PAIRED = "x ~ Normal(mu, 1)", "y_i ~ Normal(b*t_i, 1)"
MATRIX = "y ~ Normal(X*beta, 1); matrix X"
X, T = [1.5, -2.25, 1234.5], [1, 2, 3]
CLEAN = "site,y,t\nKöln,1.5,1\nZürich,-2.25,2\nMálaga,1234.5,3\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@cache
def takes(model):
    return build_signature(derive.mle(model).derivation.model)


@pytest.fixture
def read(tmp_path):
    def selection(content, model=ONE, **request):
        path = tmp_path / "data"
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Selection(str(path), takes(model), Request(**request))

    return selection


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        with xlsxwriter.Workbook(tmp_path / "data") as book:
            for title, rows in sheets.items():
                sheet = book.add_worksheet(title)
                for place, row in enumerate(rows):
                    sheet.write_row(place, 1, row)

    return write


TABLES = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": 'site      y  t\nKöln    1.5  1\n"Zür ich" -2.25  2\n  Málaga 1234.5  3\n',
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": 'y,t\n"1,5",1\n"-2,25",2\n"1234,5",3',
    "comma in a heading": GERMAN.replace("site", "site, town"),
    "bom": CLEAN.encode("utf-8-sig"),
    "bom before a name": b"\xef\xbb\xbfy,t\n1.5,1\n-2.25,2\n1234.5,3\n",
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": GERMAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "title": "Trial 7, spring 2019\n\n" + CLEAN,
    "title with the names": "y;t\nsep=;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "header case and spaces": CLEAN.replace("y,t", ' Y ,"T"'),
    "header units": CLEAN.replace("y,t", "y (cm),t [s]"),
    "comments": "# made by hand\n" + CLEAN.replace("Zür", "# checked, twice, by, me\nZür"),
    "joined files": CLEAN.replace("Zür", "site,y,t\nZür"),
    "trailing delimiters": CLEAN.replace("1\n", "1,\n"),
    "line break in a cell": CLEAN.replace("Köln", '"Kö\nln"'),
    "stray quotes": CLEAN.replace("Köln", '5" nail').replace("Málaga", '3" nail'),
    "minus sign": CLEAN.replace("-", "−"),
    "accountant": CLEAN.replace("-2.25", "(2.25)"),
    "totals": CLEAN + "Total,1233.75,6\nMean,411.25,2\n",
    "everything": ("Messung\r\n;;\r\n" + GERMAN.upper().replace("\n", "\r\n")).encode("utf-16"),
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_the_clean_values(read, form):
    found = read(TABLES[form], PAIRED)
    assert (found.values["y"].tolist(), found.values["t"].tolist(), found.left_out) == (X, T, [])


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n-2.25\n1234.5",
        "1,5\n-2,25\n1234,5\n",
        "x\n1,5\n-2,25\n1234,5\n\n\n",
        "Body height\n1.5\n-2.25\n1234.5\n",
        "Heights, in cm\n\nX\n1.5\n-2.25\n1 234.5\n",
        ",value\n0,1.5\n1,-2.25\n2,1234.5\n",
        "1.5,-2.25,1234.5",
        "1.5 -2.25 1234.5\n",
        "[1.5, -2.25, 1234.5]",
        "1,5; -2,25; 1234,5",
        "1,5 -2,25 1234,5",
    ],
)
def test_a_lone_column_or_line(read, text):
    assert read(text).values["x"].tolist() == X


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\n1,234\n2,500\n", "row 2: x is 1,234, which has two readings: 1.234 and 1234"),
        ("x;n\n1.234;1\n987;2\n", "row 2: x is 1.234, which has two readings"),
        ("1,5", "two readings: one number, or 2"),
        ("x,X,x\n1,2,3\n", r"may be the columns #1 \(x\) and #3 \(x\)"),
        ("x,n\n1,2\n1,5,3\n", "row 3: it has 3 cells, but the header has 2"),
        ("n,x,\n1,2,\n3,1,5\n", "row 3: it has 3 cells, but the header has 2"),
        ("x\n1.5\n2.5\n2,5\n", "row 4: x must be a number, but it is '2,5'"),
        ("Title\n\nx,n\n1,1\n\nabc,2\n", "row 6: x must be a number, but it is 'abc'"),
        ('n,x\n"a\nb",1\nc,?\n', "row 4: x must be a number"),
        ("x\n1\n#DIV/0!\n2\n", "row 3: x must be a number"),
        ("n/a\n1\n2\n", "row 1: x must be a number"),
        ("1.5x\n1\n2\n", "row 1: x must be a number"),
        ("1 2 oops", "value 3: x must be a number"),
        ('n,x\n"a,1\nb,2\n', "row 2: a quotation mark is not closed"),
        ("id,height\n1,2\n", "has no column x: it has id, height"),
        ("1.5,2\n3.5,4\n", "no header to say which of its columns is x"),
        ("x\n", "has no rows of data"),
        ("x,n\n,1\n", "has no row with a value for x"),
        (" \n", "is empty"),
        (bytes(range(256)) * 4, "not a text file"),
        (b"PAR1 and no more", "as Parquet"),
        (b"PK\x03\x04 and no more", "as a workbook"),
        (None, "no such file"),
    ],
)
def test_a_refusal_names_the_cause(read, text, message):
    with pytest.raises(derive.DeriveError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "request_", "expected"),
    [
        ("x\n1,234\n2,500\n", {"decimal": ","}, [1.234, 2.5]),
        ("x\n1,234\n2,500\n", {"decimal": "."}, [1234, 2500]),
        ("x;n\n1,234;1\n2,500;2\n", {}, [1.234, 2.5]),
        ("x;n\n1.234;0,5\n987;2\n", {}, [1234, 987]),
        ("x;n\n1.234;0.5\n987;2\n", {}, [1.234, 987]),
        ("x\n1.234\n2.500\n", {}, [1.234, 2.5]),
        ("x\n" + "1\n" * 500 + "1,5\n", {}, [1] * 500 + [1.5]),
        ("X,x\n1,2\n", {}, [2]),
        ("x\nTRUE\nfalse\n", {}, [1, 0]),
        ("1.5,2\n3.5,4\n", {"columns": {"x": ["#2"]}}, [2, 4]),
        ("id;Mass, kg\n1;2\n", {"columns": {"x": ["mass, kg"]}}, [2]),
        ("id,x\n#1,5\ntotal,6\nb,7\n", {}, [5, 6, 7]),
    ],
)
def test_what_settles_a_reading(read, text, request_, expected):
    assert read(text, **request_).values["x"].tolist() == expected


def test_an_empty_cell_is_left_out_and_never_zero(read):
    found = read("y,t,note\n1,2,\n,3,a\n4,NA,b\n5\n6,7,c\n", PAIRED)
    assert (found.values["y"].tolist(), found.values["t"].tolist()) == ([1, 6], [2, 7])
    assert found.left_out == [3, 4, 5]
    assert read("x\n1\n\n2\n\n").left_out == [3]


def test_samples_side_by_side_keep_their_own_lengths(read):
    found = read("x,y\n1,4\n,5\n2,6\n,7\n", "x_i ~ Normal(a, 1); y_j ~ Normal(b, 1)")
    assert (found.values["x"].tolist(), found.values["y"].tolist()) == ([1, 2], [4, 5, 6, 7])
    assert found.left_out == [3]


def test_a_matrix_takes_the_columns_that_are_left_or_named(read):
    assert read("a,y,b\n1,2,3\n", MATRIX).values["X"].tolist() == [[1, 3]]
    assert read("id,y,X1,X2\n9,2,3,4\n", MATRIX).values["X"].tolist() == [[3, 4]]
    assert read("a,y,b\n5,2,3\n", MATRIX, columns={"X": ["1", "b"]}).values["X"].tolist() == [
        [1, 3]
    ]


def test_an_incomplete_first_row_is_not_the_header(read):
    found = read("X1,X2,who\n1,,al\n2,3,bo\n4,5,cy\n", "X ~ MVNormal(mu, Sigma)")
    assert (found.values["X"].tolist(), found.left_out) == ([[2, 3], [4, 5]], [2])


def test_counts_go_down_a_column_or_across_rows(read):
    model, across = "c ~ Multinomial(p)", {"c": ["a", "b"]}
    assert read("kind,c\nred,3\nblue,4\n", model).values["c"].tolist() == [3, 4]
    assert read("red,blue\n3,4\n", model).values["c"].tolist() == [3, 4]
    assert read("a,b\n1,3\n2,1\n", model, columns=across).values["c"].tolist() == [3, 4]
    with pytest.raises(derive.DeriveError, match="row 2: a cell is empty"):
        read("kind,c\nred,\nblue,4\n", model)
    with pytest.raises(derive.DeriveError, match=r"row 3: .* must be a count"):
        read("a,b\n5,3\n-2,1\n", model, columns=across)


def test_keys_are_text_in_natural_order(read):
    found = read("g,x\ns10,1\n s2 ,2\nNA,3\n,4\ns2,5\n", by=["G"])
    assert found.keys == [("NA",), ("s2",), ("s10",)]
    assert (found.codes.tolist(), found.left_out) == ([2, 1, 0, 1], [5])


def test_parquet(read, tmp_path):
    days = [datetime.date(2020, 1, day) for day in (2, 1, 1)]
    table = pl.DataFrame({"X": [2**53, None, 7], "day": days})
    table.write_parquet(tmp_path / "data")
    found = read(None, by=["day"])
    assert (found.values["x"].tolist(), found.left_out) == ([2.0**53, 7], [2])
    assert found.keys == [("2020-01-01",), ("2020-01-02",)]
    with pytest.raises(derive.DeriveError, match="not values of the type Date"):
        read(None, columns={"x": ["day"]})


def test_a_workbook_keeps_every_digit(read, workbook):
    rows = [["Trial"], [], [" Y", "t"], [1.234567890123e-9, 1], [], ["2,5", 2], [None, 3]]
    workbook(Notes=[["Read me"]], Data=rows)
    found = read(None, PAIRED)
    assert (found.values["y"].tolist(), found.left_out) == ([1.234567890123e-9, 2.5], [7])


def test_an_error_cell_is_named_where_the_model_needs_it(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "data") as book:
        book.add_worksheet("Notes").write_formula("A1", "=a", value="#NAME?")
        sheet = book.add_worksheet("Data")
        for place, row in enumerate([["x", "y", "t"], [1, 2, 3], [None, 4, 5], [6, 7]], 2):
            sheet.write_row(place, 1, row)
        sheet.write_formula("B5", "=NA()", value="#N/A")
        sheet.write_formula("D6", "=1/0", value="#DIV/0!")
    assert read(None).left_out == [5]
    with pytest.raises(derive.DeriveError, match="row 6: t must be a number, but it is '#DIV/0!'"):
        read(None, PAIRED)


@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [("1,5", "1.234", 1234), ("1.5", "1,234", 1234), ("1", "2.5", 2.5), ("1.5", " −2", -2)],
)
def test_a_late_cell_is_read_as_an_early_one_would_be(read, usual, last, expected):
    assert read("n;x\n" + f"1;{usual}\n" * 300 + f"1;{last}\n").values["x"][-1] == expected


def test_keys_keep_their_zeros_but_not_their_blanks(read):
    assert read("g,x\n01,1\n1,2\n", by=["#1"]).keys == [("01",), ("1",)]
    assert read("g,x\na b,1\na\u00a0b,2\na  b,3\n", by=["g"]).keys == [("a b",)]
    assert read("g,x\n\u00e9,1\ne\u0301,2\n", by=["g"]).keys == [("\u00e9",)]


def test_sheets(read, workbook):
    workbook(May=[["x"], [1]], June=[["x"], [2], ["soon"]], July=[[3], [4]])
    with pytest.raises(derive.DeriveError, match="several sheets: May, June"):
        read(None)
    with pytest.raises(derive.DeriveError, match="sheet June, row 3: x must be a number"):
        read(None, sheet="June")
    assert read(None, sheet="July").values["x"].tolist() == [3, 4]


def test_a_long_file_reads_back_exactly(read):
    x = np.random.default_rng(0).normal(size=5000) * 1e3
    text = "n;x\n" + "".join(f"{k};{v!r}\n" for k, v in enumerate(x.tolist())).replace(".", ",")
    assert np.array_equal(read(text).values["x"], x)
