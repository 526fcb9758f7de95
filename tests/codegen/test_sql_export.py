"""The SQL export, run on each available database engine."""

import math

import numpy as np
import pytest
import sqlglot
from support.closed_forms import ACCEPTED, EXTREME, LINEAR, REFUSED, assert_as_fit, estimator
from support.databases import CONNECTORS
from support.exports import Refused, fit_in_database

import derive
from derive.codegen.backends.sql.dialects import DIALECTS

NORMAL, MEDIAN = "x ~ Normal(mu, sigma^2)", "x ~ Laplace(mu, b)"
MEAN = "x ~ Normal(mu, 1)"
SERIES = "x_i ~ Normal(phi*x_{i-1}, 1)"


@pytest.fixture(scope="module", params=CONNECTORS)
def database(request):
    with CONNECTORS[request.param]() as connection:
        yield connection


def export_query(model, **options):
    return estimator(model).export("sql", **options)


def run_query(database, model, data, types=None, **options):
    database.create_table(options.get("table", "data"), data, types)
    return database.fetch_rows(export_query(model, dialect=database.dialect, **options))


def require_dialect(database, *dialects):
    if database.dialect not in dialects:
        pytest.skip(f"specific to {', '.join(dialects)}")


@pytest.mark.parametrize("kind", ACCEPTED)
def test_estimates_match_fit(database, kind):
    model, values = ACCEPTED[kind]
    assert_as_fit(fit_in_database(database, estimator(model), values), model, values)


@pytest.mark.parametrize("kind", [*REFUSED, "underflow"])
def test_violated_condition_is_reported(database, kind):
    model, values, message = REFUSED.get(kind) or (*EXTREME["tiny"], "x is too small or too large")
    expected_error = Refused
    if database.dialect == "postgres" and kind in ("no such variance", "underflow"):
        from psycopg.errors import NumericValueOutOfRange

        expected_error, message = NumericValueOutOfRange, "underflow"
    with pytest.raises(expected_error, match=message):
        fit_in_database(database, estimator(model), values)


@pytest.mark.parametrize("function", [math.sinh, math.cosh, math.tanh, math.exp, math.log])
def test_function_has_double_precision(database, function):
    t = [1e-9, 9e-4, 2e-3, 0.7, 30.0]
    model = f"y_i ~ Normal(b*{function.__name__}(t_i), 1)"
    rows = run_query(database, model, {"t": t, "y": [1.0] * 5}, by="t")
    assert [row["b"] for row in rows] == pytest.approx(
        [1 / function(x) for x in t], rel=1e-12, abs=0
    )


def test_groups_are_independent(database):
    data = {"n": ["a", "a", "a", "b", "b", None, None, "c"], "x": [1, None, 4, 2, 2, 5, 9, None]}
    rows = {row["n"]: row for row in run_query(database, MEDIAN, data, by="n")}
    names = ("mu", "b", "is_unique", "n_2", "left_out", "problem")
    assert [rows["a"][name] for name in names] == [2.5, 1.5, 0, 2, 1, None]
    assert (rows[None]["mu"], rows["b"]["mu"], rows["c"]["problem"]) == (7, None, "x is empty")
    assert rows["b"]["problem"].startswith("no maximum")


def test_null_keys_differ_from_empty_and_zero_keys(database):
    keys = [(None, None), (None, 0), ("", None), ("", 0)]
    g, h = zip(*keys * 2, strict=True)
    rows = run_query(database, NORMAL, {"g": g, "h": h, "x": [0] * 4 + [2, 4, 6, 8]}, by=["g", "h"])
    actual = {(row["g"], row["h"]): row["sigma^2"] for row in rows}
    assert actual == dict(zip(keys, [1, 4, 9, 16], strict=True))


def test_incomplete_row_is_left_out(database):
    data = {"y": [2, None, 4, 50], "t": [1, 70, 2, None]}
    (row,) = run_query(database, "y_i ~ Normal(b*t_i, 1)", data)
    assert (row["b"], row["n"], row["left_out"]) == (2, 2, 2)


@pytest.mark.parametrize("model", [NORMAL, SERIES])
def test_empty_table_is_reported(database, model):
    (row,) = run_query(database, model, {"x": [], "t": []}, order="t")
    assert (row["n"], row["left_out"], row["problem"]) == (0, 0, "x is empty")


def test_text_is_parsed_and_missing_markers_are_left_out(database):
    numbers = ["10", " 11 ", "+1.2e1", "-.5", "5.", "007", "TRUE", "false"]
    markers = ["", "  ", "NA", "#N/A", "NaN", "NULL", r"\N", None]
    (row,) = run_query(database, MEAN, {"x": numbers + markers})
    assert (row["mu"], row["n"], row["left_out"], row["problem"]) == (45.5 / 8, 8, 8, None)


def test_invalid_text_fails_only_its_group(database):
    cells = ["2", "abc", "12abc", "1,5", "1 000", "-", ".", "1e", "0x10", "5d", "<3", "2024-01-31"]
    keys = list(range(len(cells)))
    data = {"g": keys * 2, "y": [6] * 2 * len(cells), "dose": cells + ["2"] * len(cells)}
    valid, *invalid = run_query(
        database, "y_i ~ Normal(b*t_i, 1)", data, by="g", columns={"t": "dose"}
    )
    assert valid["b"] == 3
    expected = (None, "column dose has a value that is not a number")
    assert [(row["b"], row["problem"]) for row in invalid] == [expected] * (len(cells) - 1)


def test_nan_is_left_out(database):
    (row,) = run_query(database, MEAN, {"x": [1.0, math.nan, 4.0]})
    assert (row["mu"], row["left_out"]) == (2.5, 1)


def test_boolean_column(database):
    (row,) = run_query(database, "x ~ Bernoulli(p)", {"x": [True, False, None, True, True]})
    assert (row["p"], row["left_out"]) == (0.75, 1)


@pytest.mark.parametrize("column_type", ["DECIMAL(12, 2)", "FLOAT", "INTEGER"])
def test_numeric_types_keep_their_digits(database, column_type):
    (row,) = run_query(database, NORMAL, {"x": [1234567, 1234568]}, {"x": column_type})
    assert (row["mu"], row["sigma^2"]) == (1234567.5, 0.25)


@pytest.mark.parametrize(
    ("column_type", "cells"), [("BIT(1)", [1, 0, 1, 1]), ("ENUM('1', '0')", ["1", "0", "1", "1"])]
)
def test_mysql_flag_types(database, column_type, cells):
    require_dialect(database, "mysql")
    (row,) = run_query(database, MEAN, {"x": cells}, {"x": column_type})
    assert row["mu"] == 0.75


@pytest.mark.parametrize("options", [{"columns": {"x": "typo"}}, {"by": "typo"}, {"order": "typo"}])
def test_missing_column_is_an_error(database, options):
    with pytest.raises(Exception, match="typo"):
        run_query(database, SERIES, {"x": [1, 2], "t": [1, 2]}, **{"order": "t"} | options)


def test_identifiers_are_quoted(database):
    table, column, key = 'my "own"; table --', "it's `x`\\\ny", "select"
    data = {column: [1, 3], key: ["k", "k"]}
    (row,) = run_query(database, NORMAL, data, table=table, columns={"x": column}, by=key)
    assert (row[key], row["mu"], row["sigma^2"]) == ("k", 2, 1)


@pytest.mark.parametrize("name", ["parsed", "source", "pass", "left_out", "mu"])
def test_user_names_do_not_collide_with_generated_names(database, name):
    (row,) = run_query(database, NORMAL, {name: [7, 7], "x": [1, 3]}, table=name, by=name)
    assert list(row.values()) == [7, 2, 1, 2, 0, None]


def test_unset_constant_is_a_parameter(database):
    database.create_table("sample", {"x": [1, 3]})
    model = "x ~ Gamma(lambda, select); known lambda"
    query = export_query(model, table="sample", dialect=database.dialect)
    if database.dialect == "mysql":  # PyMySQL has its own syntax for named parameters.
        query = query.replace(":lambda", "%(lambda)s")
    (row,) = database.fetch_rows(query, {"lambda": 3})
    assert row["select"] == 1.5


def test_two_samples_in_two_tables(database):
    database.create_table("old", {"g": [1, 1, 2], "x": [1, 3, 5]})
    database.create_table("new", {"g": [1, 1], "y": [4, 6]})
    options = {"table": {"x": "old", "y": "new"}, "by": "g", "dialect": database.dialect}
    first, second = database.fetch_rows(export_query(ACCEPTED["two samples"][0], **options))
    assert (first["a"], first["b"], first["v"], second["problem"]) == (2, 5, 1, "y is empty")


def test_series_is_sorted_within_each_group(database):
    data = {"g": [1, 2, 1, 2, 1], "t": [2, 1, 0, 1, 1], "x": [4, 1, 1, 2, 2]}
    first, second = run_query(database, SERIES, data, by="g", order="t")
    assert (first["phi"], first["left_out"]) == (2, 0)
    assert second["problem"] == "the order has ties or NULLs"


@pytest.mark.parametrize(
    ("order", "types", "expected"),
    [
        (["10", "8", "9"], None, 2),
        (["2025-01-01", "2024-02-01", "2024-11-30"], {"t": "DATE"}, 2),
        ([2**60 + 2, 2**60, 2**60 + 1], None, 2),
        (["10", "", "9"], None, None),
    ],
)
def test_series_order_types(database, order, types, expected):
    (row,) = run_query(database, SERIES, {"t": order, "x": [4, 1, 2]}, types, order="t")
    assert row["phi"] == expected


def test_least_squares_is_accurate_far_from_zero(database):
    t = 1e5 + np.arange(20.0)
    y = 3 + 0.5 * t + np.sin(t)
    (row,) = run_query(
        database, LINEAR, {"y": y.tolist(), "t": t.tolist()}, columns={"X": [1, "t"]}
    )
    assert row["beta_1"] == pytest.approx(np.cov(t, y)[0, 1] / t.var(ddof=1), rel=1e-9)


def test_least_squares_with_many_columns(database):
    # The other engines take several seconds to plan a query with the maximum of 30 columns.
    column_count = 30 if database.dialect in ("sqlite", "postgres", "mysql") else 12
    generator = np.random.default_rng(0)
    values = {"X": generator.normal(size=(80, column_count)), "y": generator.normal(size=80)}
    actual = fit_in_database(database, estimator(LINEAR), values)["beta"]
    np.testing.assert_allclose(actual, np.linalg.lstsq(values["X"], values["y"])[0], rtol=1e-9)


def test_integers_neither_overflow_nor_truncate(database):
    x = [2**62, 2**62 + 2**40, 2**61 + 1]
    (row,) = run_query(database, NORMAL, {"x": x})
    assert (row["mu"], row["sigma^2"]) == pytest.approx((np.mean(x, dtype=float), np.var(x)))


def test_postgres_joins_groups_without_nested_loop(database):
    require_dialect(database, "postgres")
    database.create_table("data", {name: list(range(2000)) for name in "xghk"})
    query = export_query(MEDIAN, dialect="postgres", by=["g", "h", "k"])
    plan = str(database.fetch_rows(f"EXPLAIN {query}"))
    assert "Join" in plan
    assert "Nested Loop" not in plan


def test_bigquery_query_translates_to_another_dialect():
    query = export_query(MEDIAN, dialect="bigquery", by="g")
    (translation,) = sqlglot.transpile(query, read="bigquery", write="duckdb")
    with CONNECTORS["duckdb"]() as database:
        database.create_table("data", {"g": [None] * 4, "x": ["1", "NA", "2", "6"]})
        (row,) = database.fetch_rows(translation)
    assert (row["mu"], row["b"], row["left_out"]) == (2, pytest.approx(5 / 3), 1)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_query_parses_in_its_dialect(dialect):
    (tree,) = sqlglot.parse(export_query(MEDIAN, dialect=dialect, by="site"), dialect)
    assert tree.named_selects == ["site", "mu", "b", "is_unique", "n", "left_out", "problem"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SERIES, {}, "a series needs one"),
        (LINEAR, {}, "X has several columns"),
        ("y ~ Categorical(p)", {}, "it needs K"),
        (NORMAL, {"tabel": "a"}, "did you mean table"),
        (NORMAL, {"dialect": "oracle"}, "unsupported SQL dialect 'oracle'; the dialects are"),
        (NORMAL, {"columns": {"y": "a"}}, "no data y"),
        ("x ~ Weibull(k, s); known k", {"constants": {"k": "1); --"}}, "must be a number"),
    ],
)
def test_invalid_options_are_refused(model, options, message):
    with pytest.raises(derive.DeriveError, match=message):
        export_query(model, **options)
