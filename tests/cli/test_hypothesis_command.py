import json
from pathlib import Path

import pytest
from scipy import stats


def test_page_without_data(run):
    status, output, _ = run("test", "x ~ N(theta, 1)", "--null", "theta = 0")
    assert status == 0 and "Exact z test" in output


def test_numbers_from_a_file(run):
    Path("d.csv").write_text("y,age\n1,2\n3,3\n2,5\n6,7\n5,8\n")
    model, options = "y ~ N(X*b, v); matrix X", ("--column", "X=1,age", "--format", "json")
    _, output, _ = run("test", model, "d.csv", "--null", "b[age] = c", "--set", "c=0", *options)
    expected = stats.linregress([2, 3, 5, 7, 8], [1, 3, 2, 6, 5]).pvalue
    assert json.loads(output)["p_values"]["exact"] == pytest.approx(expected)


def test_missing_null(run):
    status, _, error = run("test", "x ~ N(theta, 1)")
    assert status == 2 and "no null hypothesis" in error


def test_exact_interval_of_a_fit(run):
    status, output, _ = run("fit", "x ~ Uniform(0, b)", "-", "--interval", "exact", stdin="1\n2\n")
    assert status == 0 and "2 to 8.94427" in output


def test_moment_estimate_from_a_file(run):
    _, output, _ = run("moments", "x ~ Uniform(0, b)", "-", "--format", "json", stdin="1\n2\n")
    assert json.loads(output)["params"] == {"b": 3}
