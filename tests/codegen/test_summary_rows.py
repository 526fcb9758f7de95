"""Summary rows are skipped or reported, and data rows that resemble them are fitted."""

from functools import cache

import numpy as np
import pytest
import xlsxwriter

import derive
from derive.codegen.lowering.estimator import build_signature
from derive.data.columns import Request
from derive.data.selection import Selection

VALUES = [12.1, 15.4, 9.8, 13.3, 11.6, 14.9, 10.2]
NAMES = ["Oulu", "Turku", "Espoo", "Lahti", "Pori", "Kotka", "Vaasa"]
STATISTICS = {
    "Total": np.sum,
    "Mean": np.mean,
    "Median": np.median,
    "Std. dev.": lambda values: np.std(values, ddof=1),
    "Variance": np.var,
    "Count": len,
    "Minimum": np.min,
    "Maximum": np.max,
}


@cache
def get_program():
    return build_signature(derive.mle("x ~ Normal(mu, 1)").derivation.model)


@pytest.fixture(params=["csv", "xlsx"])
def read_values(request, tmp_path):
    """Read x from a table given as rows of comma-separated cells, separated by " / "."""
    path = tmp_path / "data"

    def read_table(text, **options):
        lines = text.split(" / ")
        if request.param == "csv":
            path.write_text("\n".join(lines), "utf-8")
        else:
            with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as workbook:
                sheet = workbook.add_worksheet()
                for index, line in enumerate(lines):
                    sheet.write_row(index, 0, line.split(","))
        return Selection(str(path), get_program(), Request(**options)).values["x"].tolist()

    return read_table


def format_table(*footer):
    rows = [f"{name},{value}" for name, value in zip(NAMES, VALUES, strict=True)]
    return " / ".join(["site,x", *rows, *footer])


@pytest.mark.parametrize("label", STATISTICS)
def test_rounded_statistic_is_skipped(read_values, label):
    assert read_values(format_table(f"{label},{STATISTICS[label](VALUES):.2f}")) == VALUES


@pytest.mark.parametrize("template", ["{name}", "Takwimu {letter}", ""])
def test_footer_is_skipped_under_any_labels(read_values, template):
    footer = [
        f"{template.format(name=name, letter=letter * 2)},{function(VALUES):.2f}"
        for letter, (name, function) in zip("abcdefgh", STATISTICS.items(), strict=True)
    ]
    assert read_values(format_table(*footer)) == VALUES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("site,x / a,1 / b,2 / c,3 / Mean,2 / SD,1", [1, 2, 3]),
        ("site,x / a,1 / b,2 / c,3 / Average,2", [1, 2, 3]),
        ("site,x / a,1 / b,2 / c,3 / Итого,6 / Source: survey,", [1, 2, 3]),
        ("site,x / a,1 / b,2 / c,3 / Cyfanswm,6", [1, 2, 3]),
        ("site,x / a,1 / b,2 / c,3 / ,6", [1, 2, 3]),
        ("x,y / 1,10 / 2,25 / 4,31 / Jumla,66", [1, 2, 4]),
        ("x,y / 1.5,10 / 2.1,25 / 4.7,31 / 8.3,66", [1.5, 2.1, 4.7]),
        ("id,x,y / 1,3,10 / 2,5,25 / 3,9,31 / Overall,17,22", [3, 5, 9]),
        ("site,x / a,33.3 / b,33.3 / c,33.3 / Total,100.0", [33.3] * 3),
        ("site,x / a,1 / b, / c,3 / Mean,2 / N,2", [1, 3]),
        ("g,x / a,1 / a,2 / Subtotal,3 / b,4 / b,5 / Subtotal,9 / Total,12", [1, 2, 4, 5]),
        ("g,x / a,1 / a,2 / Jumla,3 / b,4 / b,5 / Jumla,9 / Zote,12", [1, 2, 4, 5]),
        ("g,x / a,1 / a,2 / ,3 / b,4 / b,5 / ,9 / ,12", [1, 2, 4, 5]),
        ("g,x / a,1 / a,2 / a Total,3 / b,4 / b Total,4 / Grand Total,7", [1, 2, 4]),
        ("g,x / a,5 / Total,5", [5]),
        ("g,x / a,1 / a,4 / Mean,2.5 / b,4 / b,8 / Mean,6", [1, 4, 4, 8]),
        ("g,x / Oulu,11 / Pori,23 / Jumla,34 / Kemi,42 / Salo,5 / Jumla,47", [11, 23, 42, 5]),
    ],
)
def test_summary_rows_are_skipped(read_values, text, expected):
    assert read_values(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "rating,x / Good,10 / Poor,2 / Good,12 / Average,6",
        "rating,x / Good,10 / Poor,2 / Average,6 / Good,12 / Average,9 / Poor,1",
        "rating,x / Good,10 / Poor,2 / Good,12 / Average,24",
        "rating,x / Good,10 / Average,10 / Poor,2",
        "g,x / a,1 / a,3 / a,2 / b,4 / b,5 / b,7",
        "name,x / Anna,5 / Bob,9 / Eve,4 / Max,7",
        "state,x / CA,5 / NY,9 / TX,4 / SD,7",
        "kind,x / total,190 / free,50 / bound,120 / total,210 / free,61 / bound,133",
        "site,x / a,1 / b,2 / c,3 / d,2",
        "site,x / a,1 / a,3 / b,2",
        "site,x / Oulu,2 / Pori,4 / Kemi,6 / Salo,4",
        "x / 1 / 2 / 3",
        "x / 1 / 3 / 2",
        "x / 10 / 20 / 30 / 20",
        "x / 1 / 2 / 3 / 2 / 1",
        "x / 5 / 5 / 5 / 5",
        "x / 0 / 1 / 0 / 0 / 1",
        "x / 0.5 / 1 / 2 / 4 / 8",
        "x / 1 / 1 / 2 / 3 / 5 / 8",
        "x / 1.2 / 1.4 / 1.6 / 1.4",
        "t,x / 0,3 / 1,5 / 2,7 / 3,5",
        "t,u,x / 1,10,3 / 3,30,7 / 5,50,11 / 3,30,7",
        "a,b,x / -1,-1,3.1 / 1,-1,5.2 / -1,1,4.4 / 1,1,8.3 / 0,0,5.1",
    ],
)
def test_data_row_resembling_summary_is_kept(read_values, text):
    assert read_values(text) == [float(row.split(",")[-1]) for row in text.split(" / ")[1:]]


@pytest.mark.parametrize(
    ("text", "row_number"),
    [
        ("x / 1 / 2 / 3 / 6", 5),
        ("x / 1 / 2 / 3 / 4 / 2.5", 6),
        ("x / 12.1 / 13.4 / 11.8 / 12.9 / 12.55 / 0.73", 6),
        ("site,x / a,1 / b,2 / c,3 / Wastani,2", 5),
        ("site,x / a,1 / b,2 / c,3 / ,2", 5),
        ("site,x / a,1 / b,2 / c,3 / Average,6", 5),
        ("site,x / a,12 / b,21 / c,17 / Pienin,12 / Suurin,21", 5),
        ("site,x / a,12 / b,21 / c,17 / d,11 / e,19 / Mediaani,17", 7),
        ("site,x / Mean,16.7 / a,12 / b,21 / c,17", 2),
        ("year,x / 2001,12 / 2005,21 / 2009,18 / ,17", 5),
        ("rating,x / Good,10 / Poor,2 / Average,6 / Good,12", 4),
        ("site,x / a,1 / b,2 / c,4 / Total,9", 5),
        ("site,x / Total,7 / a,1 / b,2 / c,4", 2),
        ("rating,x / Good,10 / Poor,2 / Good,7 / Average,6", 5),
        ("g,x / a,1 / a,2 / Subtotal,3 / b,4 / b,5 / Subtotal,11", 7),
        (format_table("Mean,12.47", "Skewness,0.13"), 10),
    ],
)
def test_ambiguous_row_is_reported(read_values, text, row_number):
    with pytest.raises(derive.DeriveError, match=f"row {row_number}: this row may be a summary"):
        read_values(text)


def test_subtotals_with_group_labels_are_skipped(read_values):
    text = "g,x / a,12 / a,21 / a,17 / a,50 / b,41 / b,5 / b,13 / b,59"
    assert read_values(text) == [12, 21, 17, 41, 5, 13]


def test_row_options_resolve_ambiguity(read_values):
    assert read_values("x / 1 / 2 / 3 / 6", skip_rows=[range(5, 6)]) == [1, 2, 3]
    assert read_values("x / 1 / 2 / 3 / 6", keep_rows=[range(5, 6)]) == [1, 2, 3, 6]
    assert read_values("g,x / a,1 / b,2 / Total,3", keep_rows=[range(4, 5)]) == [1, 2, 3]


def test_subtotals_in_long_table_are_skipped(read_values):
    groups = np.random.default_rng(0).integers(1, 500, (80, 4))
    rows = ["g,x"]
    for index, group in enumerate(groups):
        rows += [*(f"G{index},{value}" for value in group), f"Jumla,{group.sum()}"]
    assert read_values(" / ".join([*rows, f"Zote,{groups.sum()}"])) == groups.ravel().tolist()
