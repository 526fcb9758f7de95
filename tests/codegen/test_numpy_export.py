"""The exported file stands alone, is clean, and gives what `fit` gives."""

import ast
import importlib.util
import re
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from support.closed_forms import ACCEPTED, EXTREME, REFUSED, assert_as_fit, estimator
from support.exports import Refused, load_module, run_in_python

import derive
from derive.codegen.source.bundling import index_helpers
from derive.codegen.source.layout import format_docstring, quote, wrap_statement

X = [0.7, 2.3, 1.1, 4.2, 0.4, 1.9, 3.0]
COUNTS = [0, 1, 7, 2, 0, 12, 3]
DESIGN = np.column_stack([np.ones(7), np.arange(7)])
CASES = {
    "normal": ("x ~ Normal(theta, sigma^2); theta ~ Normal(mu, 1)", {"x": X, "sigma": 2, "mu": 1}),
    "laplace": ("x ~ Laplace(mu, b)", {"x": X}),
    "series": ("x_i ~ Normal(phi*x_{i-1}, v)", {"x": X}),
    "samples": ("x_i ~ Normal(a, v); y_j ~ Normal(b, v)", {"x": X, "y": COUNTS[:4]}),
    "keyword": ("x ~ Gamma(k, lambda); known lambda", {"x": X, "lambda": 2}),
    "counts": ("x ~ NegativeBinomial(r, p)", {"x": COUNTS}),
    "linear": ("y ~ Normal(X*beta, v); matrix X", {"y": X, "X": DESIGN}),
    "poisson": ("y ~ Poisson(exp(X*beta)); matrix X", {"y": COUNTS, "X": DESIGN}),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory, estimators = tmp_path_factory.mktemp("exported"), {}
    for name, (model, _) in CASES.items():
        estimators[name] = (derive.map if name == "normal" else derive.mle)(model)
        (directory / f"{name}.py").write_text(estimators[name].export("numpy"), "utf-8")
    return directory, estimators


def import_path(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("name", CASES)
def test_the_file_and_the_function_agree_with_fit(exported, name):
    directory, estimators = exported
    values = CASES[name][1]
    expected = estimators[name].fit(values).params
    actual = import_path(directory / f"{name}.py").estimate(**values)
    assert list(actual) == list(expected)
    for key, value in expected.items():
        np.testing.assert_allclose(actual[key], value, rtol=1e-13)
    np.testing.assert_equal(dict(estimators[name].lambdify()(**values)), expected)


def test_the_files_import_only_numpy_and_scipy(exported):
    for path in exported[0].glob("*.py"):
        packages = set(re.findall(r"(?m)^\s*(?:from|import) (\w+)", path.read_text("utf-8")))
        assert packages - sys.stdlib_module_names <= {"numpy", "scipy"}


def test_the_files_are_clean_under_ruff(exported):
    pytest.importorskip("ruff")
    rules = ["--isolated", "--line-length=100", "--extend-select=E,F,W,I,B,UP,SIM,C4,RET,ANN"]
    command = [sys.executable, "-m", "ruff", "check", *rules, "--ignore=ANN401", exported[0]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_closed_form_is_headed_by_its_model_and_holds_no_solver(exported):
    source = (exported[0] / "normal.py").read_text("utf-8")
    assert CASES["normal"][0] in ast.get_docstring(ast.parse(source))
    assert "ThreadPoolExecutor" not in source
    assert len(source.splitlines()) < 100
    assert "scipy" not in source


def test_the_file_enforces_its_conditions(exported):
    module = import_path(exported[0] / "laplace.py")
    with pytest.raises(module.NoMaximum):
        module.estimate([3, 3, 3])
    with pytest.raises(module.DeriveError, match=r"x\[1\] is nan"):
        module.estimate([3, np.nan])


def test_no_two_helpers_have_one_name():
    sources = files("derive.runtime").rglob("*.py")
    nodes = [*ast.parse(path.read_text("utf-8")).body for path in sources]
    assert len(index_helpers()) == sum(
        not isinstance(n, ast.Import | ast.ImportFrom | ast.Expr) for n in nodes
    )


@pytest.mark.parametrize(
    "text", ['"""; import os #', "a\\", "\\N{x} \x00 \u2028 \u202e", "θ̂ " * 90]
)
def test_text_stays_text(text):
    assert (
        ast.literal_eval(wrap_statement(f"x = str({quote(text)})").removeprefix("x = str")) == text
    )
    (statement,) = ast.parse(format_docstring([text])).body
    assert statement.value.value.split() == text.split()


@pytest.mark.parametrize("kind", ACCEPTED | EXTREME)
def test_closed_form_equals_fit_with_and_without_weights(kind):
    model, values = (ACCEPTED | EXTREME)[kind]
    assert_as_fit(run_in_python(estimator(model), "numpy", values), model, values)
    factor, *others = estimator(model).derivation.model.likelihood
    if factor.plate and not others:
        row_count = len(next(iter(values.values())))
        weighted = values | {"weights": np.resize([2, 1, 0.5, 3], row_count)}
        assert_as_fit(run_in_python(estimator(model), "numpy", weighted), model, weighted)


@pytest.mark.parametrize("kind", REFUSED)
def test_closed_form_enforces_its_conditions(kind):
    model, values, message = REFUSED[kind]
    with pytest.raises(Refused, match=message):
        run_in_python(estimator(model), "numpy", values)


def test_row_of_weight_zero_is_ignored_and_keeps_its_index():
    module = load_module(derive.mle("x ~ Uniform(0, t)").export("numpy"))
    assert module.estimate([np.nan, 9, 2, 3], weights=[0, 0, 1, 1]) == {"t": 3}
    with pytest.raises(module.DeriveError, match=r"x\[2\] is -2"):
        module.estimate([np.nan, 9, -2, 3], weights=[0, 1, 1, 1])


@pytest.mark.parametrize(
    "given",
    [[1j, 2], np.ma.masked_equal([1, 2], 2), ["a"], [], np.array([1], "M8[D]"), [[1], [2, 3]]],
)
def test_values_that_are_not_real_numbers_are_refused(given):
    module = load_module(derive.mle("x ~ Poisson(r)").export("numpy"))
    with pytest.raises(module.DeriveError):
        module.estimate(given)


def test_interval_of_maxima_is_reported():
    estimates = load_module(derive.mle("x ~ Laplace(m, 1)").export("numpy")).estimate([1, 2, 4, 9])
    assert (estimates, estimates.unique, estimates.between) == ({"m": 3}, False, {"m": (2, 4)})
