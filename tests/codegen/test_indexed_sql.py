"""Closed forms of indexed models in SQL, run on each available database engine."""

import numpy as np
import pytest
import sqlglot
from support.databases import CONNECTORS
from support.indexed_forms import CASES, DEGENERATE, NAMES

import derive
from derive.codegen.backends.sql.dialects import DIALECTS

SQL_CASES = [name for name in CASES if name != "gls"]


@pytest.fixture(scope="module", params=CONNECTORS)
def database(request):
    with CONNECTORS[request.param]() as connection:
        yield connection


def run_query(database, case, table, **options):
    database.create_table("data", table)
    return database.fetch_rows(case.estimator.export("sql", dialect=database.dialect, **options))


def build_table(values):
    """Return the arrays of `values` as a table, and the options of a query that reads it."""
    table, columns = {}, {}
    for name, value in values.items():
        if isinstance(value, np.ndarray) and value.ndim == 2:
            columns[name] = [f"{name} {index}" for index in range(value.shape[1])]
            table.update(zip(columns[name], value.T.tolist(), strict=True))
        elif isinstance(value, np.ndarray):
            table[name] = value.tolist()
    constants = {name: value for name, value in values.items() if name not in table | columns}
    table["position"] = list(range(len(next(iter(table.values())))))
    return table, {"columns": columns, "constants": constants, "order": "position"}


def assert_rows_match_fit(rows, case):
    fit = case.estimator.fit(**case.text_values)
    assert {row["problem"] for row in rows} == {None}
    label_columns = [key for key, value in rows[0].items() if value in list(NAMES)]
    levels = [tuple(list(NAMES).index(row[key]) for key in label_columns) for row in rows]
    assert levels == list(np.ndindex(*(max(each) + 1 for each in zip(*levels, strict=True))))
    for name, expected in fit.params.items():
        for row, level in zip(rows, levels, strict=True):
            actual = [value for key, value in row.items() if key.rstrip("_0123456789") == name]
            is_shared = len(actual) == np.size(expected)
            np.testing.assert_allclose(
                actual, np.ravel(expected if is_shared else expected[level]), 1e-8, 1e-12
            )


@pytest.mark.parametrize("name", [name for name in SQL_CASES if name != "each observation"])
def test_rows_match_fit(database, name):
    table, options = build_table(CASES[name].text_values)
    assert_rows_match_fit(run_query(database, CASES[name], table, **options), CASES[name])


@pytest.mark.parametrize("name", ["ancova", "medians", "reference level", "markov chain"])
def test_each_group_has_its_own_levels(database, name):
    case = CASES[name]
    (label,) = case.labels
    subset = {key: value[case.values[label] < 2] for key, value in case.values.items()}
    groups = {"north": case, None: case._replace(values=subset)}
    (first, options), (second, _) = (build_table(each.text_values) for each in groups.values())
    table = {key: first[key] + second[key] for key in first}
    table["site"] = ["north"] * len(first[label]) + [None] * len(second[label])
    rows = run_query(database, case, table, by="site", **options)
    for site, expected in groups.items():
        assert_rows_match_fit([row for row in rows if row["site"] == site], expected)


def test_parameter_of_each_observation_has_a_row_each(database):
    case = CASES["each observation"]
    table, options = build_table(case.values)
    rows = run_query(database, case, table, **options)
    expected = sorted(
        zip(table["y"], case.estimator.fit(**case.values).params["theta"], strict=True)
    )
    np.testing.assert_allclose(sorted((row["y"], row["theta"]) for row in rows), expected)


def test_given_level_count_gives_a_column_for_each_code(database):
    case = CASES["ancova"]
    table, options = build_table(case.values | {"K": 3})
    assert_rows_match_fit(run_query(database, case, table, **options), case._replace(labels=()))


def test_failed_condition_names_the_level_and_withholds_all_estimates(database):
    rows = run_query(database, DEGENERATE, build_table(DEGENERATE.text_values)[0])
    assert [(row["g"], row["mu"]) for row in rows] == [("ash", None), ("elm", None), ("oak", None)]
    assert all(row["problem"].endswith("for g = elm") for row in rows)


def test_rows_with_a_missing_label_or_value_are_left_out(database):
    table = {"y": [1.0, 3.0, 9.0, 9.0, None, 5.0], "g": ["a", "a", None, "", "b", "c"]}
    rows = run_query(database, CASES["means"], table)
    actual = [(row["g"], row["mu"], row["n"], row["left_out"]) for row in rows]
    assert actual == [("a", 2, 3, 3), ("c", 5, 3, 3)]


def test_numeric_labels_are_sorted_as_numbers(database):
    table = {"y": [1.0, 5.0, 3.0, 9.0], "g": [10, 9, 10, 9]}
    rows = run_query(database, CASES["reference level"], table)
    assert [(row["g"], row["b"]) for row in rows] == [(9, 0), (10, -5)]


def test_empty_table_gives_one_row_with_the_reason(database):
    types = {"y": database.double_type, "g": database.text_type}
    database.create_table("data", {"y": [], "g": []}, types)
    (row,) = database.fetch_rows(CASES["means"].estimator.export("sql", dialect=database.dialect))
    assert (row["mu"], row["problem"]) == (None, "y is empty")


def test_constants_must_have_an_entry_for_each_level(database):
    case = CASES["known variances"]
    table, options = build_table(case.text_values | {"v": [1, 2]})
    assert (
        "g must have 2 distinct labels" in run_query(database, case, table, **options)[0]["problem"]
    )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_query_parses_in_each_dialect(dialect):
    estimator = CASES["markov chain"].estimator
    assert sqlglot.parse_one(estimator.export("sql", dialect=dialect, order="t", by="s"), dialect)


def test_covariance_between_rows_is_refused():
    with pytest.raises(derive.DeriveError, match="the sql target cannot express a covariance"):
        CASES["gls"].estimator.export("sql", columns={"X": ["a", "b"]})
