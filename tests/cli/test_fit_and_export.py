import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import derive

NORMAL, RATE = "x ~ Normal(mu, sigma^2)", "x ~ Exponential(lambda)"
X = [2.1, -0.4, 1.3, 3.7, 0.9]
GROUPS = "site,x\nb,1\na,2\nb,3\na,-4\nc,\nc,5\n"


@pytest.fixture
def fitted(run):
    def as_json(model, text, *options):
        status, out, err = run("fit", model, "-", "--format", "json", *options, stdin=text)
        assert status == 0, err
        return json.loads(out, parse_constant=pytest.fail)

    return as_json


def test_json_holds_every_figure(fitted):
    found = fitted(NORMAL, "\n".join(map(str, X)))
    mean, spread = np.mean(X), np.std(X)
    loglik, error = stats.norm.logpdf(X, mean, spread).sum(), spread / len(X) ** 0.5
    assert found["params"] == pytest.approx({"mu": mean, "sigma^2": spread**2})
    assert found["stderr"]["mu"] == pytest.approx(error)
    assert found["intervals"]["mu"] == pytest.approx(stats.norm.interval(0.95, mean, error))
    assert (found["loglik"], found["aic"]) == pytest.approx((loglik, 4 - 2 * loglik))


def test_text_says_how_the_model_was_read_and_what_was_left_out(run):
    status, out, _ = run("fit", RATE, "-", "--column", "x=wait", stdin="wait,n\n1,1\n,2\n3,3\n")
    assert status == 0
    for part in ("exponential with rate", "x is the column wait", "0.5", "0.3536", "AIC = "):
        assert part in out
    assert "1 row was left out for an empty cell: 3" in out


def test_a_prior_gives_the_map_with_constants_from_options_or_columns(fitted):
    model = "x ~ Normal(theta, sigma^2); theta ~ Normal(mu, 1)"
    found = fitted(model, "x,sigma\n1,2\n5,2\n", "--set", "mu=1/2")
    assert (found["method"], found["params"]["theta"]) == ("map", pytest.approx(8 / 6))


def test_skip_rows_accepts_ranges(fitted):
    assert fitted(RATE, GROUPS, "--skip-rows", "2,5-")["params"]["lambda"] == pytest.approx(0.4)


def test_weights_count_rows(fitted):
    found = fitted(RATE, "x,times\n1,3\n5,1\n", "--weights", "times")
    assert (found["params"]["lambda"], found["n"]) == (pytest.approx(0.5), 4)


def test_a_series_is_not_joined_across_a_gap(fitted):
    found = fitted("x_i ~ Normal(phi*x_{i-1}, 1)", "t,x\n1,1\n2,2\n3,\n4,10\n5,5\n")
    assert (found["params"]["phi"], found["n"]) == (pytest.approx(52 / 101), 2)


def test_coefficients_are_labelled_by_their_columns(run):
    model, text = "y ~ Normal(X*beta, 1); matrix X", "age,y\n0,1\n1,3\n2,5\n"
    _, out, _ = run("fit", model, "-", "--column", "X=1,age", "--format", "csv", stdin=text)
    found = {row["parameter"]: float(row["estimate"]) for row in csv.DictReader(io.StringIO(out))}
    assert found == pytest.approx({"beta[intercept]": 1, "beta[age]": 2})
    assert "for an intercept, give --column X=1,age" in run("fit", model, "-", stdin=text)[1]


def test_a_failed_group_is_reported_by_its_key_and_row(run, fitted):
    found = fitted(RATE, GROUPS, "--by", "site")
    assert (found["groups"], found["params"]["lambda"]) == (["a", "b", "c"], [None, 0.5, 0.2])
    problem = "standard input, row 5: x must be at least 0, but it is -4"
    assert found["failures"] == [{"group": "a", "problem": problem}]
    out = run("fit", RATE, "-", "--by", "site", stdin=GROUPS)[1]
    assert f"site = a was not fitted: {problem}" in out


def test_counts_across_columns_by_group(fitted):
    text = "g,a,b\nu,1,3\nv,1,1\nu,1,3\n"
    found = fitted("c ~ Multinomial(p)", text, "--column", "c=a,b", "--by", "g")
    assert found["params"]["p"] == [[0.25, 0.75], [0.5, 0.5]]


def test_text_in_a_csv_cannot_become_a_formula(run):
    keys = ["=1+1", "+SUM(A1)", "@x", "-2+3", "a;=b", "-5"]
    text = "=g,x\n" + "".join(f"{key},-1\n" for key in keys)
    run("fit", "x ~ Normal(mu, 1)", "-", "--by", "=g", "-o", "out.csv", stdin=text)
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert header[0] == "'=g"
    assert {row[0] for row in rows} == {"'=1+1", "'+SUM(A1)", "'@x", "'-2+3", "a;'=b", "-5"}
    assert {row[2] for row in rows} == {"-1.0"}


def test_plot(run):
    pytest.importorskip("matplotlib")
    assert run("fit", RATE, "-", "--plot", "fit.svg", stdin="1 2 4")[0] == 0
    assert "<svg" in Path("fit.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", RATE, "d.csv"), "d.csv, row 5: x must be at least 0, but it is -4"),
        (("fit", RATE, "d.csv", "--weights", "x"), "row 5: weights must be finite and at least 0"),
        (("fit", "x ~ Normal(mu, s^2); known s", "d.csv"), "give --set s="),
        (("fit", "x ~ Normal(mu, s^2); known s", "d.csv", "--set", "s=1,5"), "takes a number"),
        (("fit", RATE, "d.csv", "--set", "lambda=1"), "--set takes nothing"),
        (("fit", RATE, "d.csv", "--column", "x"), "NAME=VALUE"),
        (("fit", RATE, "d.csv", "--by", "sight"), "did you mean site"),
        (("fit", RATE, "d.csv", "-o", "d.csv"), "would be overwritten"),
        (("fit", "x ~ Beta(2, b)", "d.csv", "--by", "site"), "no group could be fitted"),
        (("fit", "x ~ Normal(a + b, 1)", "d.csv"), "not identifiable"),
        (("fit", "y ~ Normal(x, 1)", "d.csv"), "estimate x"),
        (("fit", RATE, "d.csv", "--skip-rows", "5-2"), "expected row numbers"),
        (("fit", RATE, "d.csv", "--skip-rows", "99"), "has no row of data 99"),
        (("fit", "-", "-"), "not both"),
        (("export", RATE, "--to", "pytorch"), "did you mean torch"),
        (("export", RATE, "--by", "site"), "option of the sql target"),
        (("export", RATE, "--to", "sql", "--dialect", "postgresql"), "did you mean postgres"),
        (("export", "x ~ Gamma(a, b)", "-o", "gamma.sql"), "closed forms only"),
    ],
)
def test_bad_input(run, arguments, message):
    Path("d.csv").write_text(GROUPS)
    status, _, err = run(*arguments)
    assert (status, message in err) == (2, True), err
    assert [path.name for path in Path().iterdir()] == ["d.csv"]


def test_export_chooses_its_target_by_the_suffix(run):
    estimator = derive.mle(RATE)
    assert run("export", RATE)[1] == estimator.export("numpy")
    run("export", RATE, "-o", "rate.R")
    assert Path("rate.R").read_text("utf-8") == estimator.export("r")


def test_export_passes_the_options_of_a_query(run):
    model = "x_i ~ Normal(a, s^2); y_j ~ Normal(b, s^2); known s"
    options = "--to sql --dialect mysql --table old --table y=new --column x=u --by g --set s=2"
    assert run("export", model, *options.split())[1] == derive.mle(model).export(
        "sql",
        dialect="mysql",
        table={"x": "old", "y": "new"},
        columns={"x": "u"},
        by="g",
        constants={"s": 2},
    )


def test_binomial_trial_count_is_a_column_or_a_constant(fitted, run):
    model = "k ~ Binomial(n, p)"
    assert fitted(model, "k,n\n3,10\n,7\n1,5\n")["params"]["p"] == pytest.approx(4 / 15)
    assert fitted(model, "k\n3\n1\n", "--set", "n=10")["params"]["p"] == pytest.approx(4 / 20)
    assert "--set n=" in run("fit", model, "-", stdin="k\n3\n1\n")[2]
