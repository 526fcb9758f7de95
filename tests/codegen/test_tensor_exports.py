"""The PyTorch and JAX exports, run in those libraries."""

import subprocess
import sys

import numpy as np
import pytest
from support.closed_forms import ACCEPTED, EXTREME, REFUSED, X, assert_as_fit, estimator
from support.exports import Refused, load_module, run_in_python

import derive

NORMAL = "x ~ Normal(mu, sigma^2)"
CASES = ACCEPTED | EXTREME


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    jax.config.update("jax_enable_x64", True)
    return jax


def load_estimate(model, target):
    return load_module(estimator(model).export(target)).estimate


def differentiate_numerically(model, values, name, result):
    def fit_shifted(step):
        return estimator(model).fit(values | {name: values[name] + step}).params[result]

    steps = np.eye(len(values[name])) * 1e-6
    return [(np.sum(fit_shifted(step)) - np.sum(fit_shifted(-step))) / 2e-6 for step in steps]


@pytest.mark.parametrize("kind", CASES)
def test_torch_gives_what_fit_gives(torch, kind):
    model, values = CASES[kind]
    assert_as_fit(run_in_python(estimator(model), "torch", values), model, values)


@pytest.mark.parametrize("kind", CASES)
def test_jax_gives_it_under_jit(jax, kind):
    model, values = CASES[kind]
    static = {"K": 4} if kind == "labels" else {}
    function = jax.jit(load_estimate(model, "jax"), static_argnames=list(static))
    arrays = {name: np.asarray(value) for name, value in values.items()}
    assert_as_fit(function(**arrays, **static), model, values)


@pytest.mark.parametrize("kind", REFUSED)
def test_torch_enforces_the_conditions(torch, kind):
    model, values, message = REFUSED[kind]
    with pytest.raises(Refused, match=message):
        run_in_python(estimator(model), "torch", values)


def test_jax_in_single_precision_fits_the_mass_of_an_atom(jax):
    with jax.enable_x64(False):
        actual = load_estimate("x ~ Normal(mu, sigma)", "jax")(np.multiply(X, 1e-27))
    np.testing.assert_allclose(actual["sigma"], np.std(X) * 1e-27, rtol=1e-6)


def test_jax_raises_if_it_can_and_else_gives_nan(jax):
    function = load_estimate(NORMAL, "jax")
    with pytest.raises(ValueError, match="no maximum"):
        function([0.1] * 3)
    actual = jax.jit(jax.vmap(function))(np.array([[1.0, 2, 3], [0.1] * 3]))
    np.testing.assert_allclose(actual["mu"], [2, np.nan])


@pytest.mark.parametrize(
    ("kind", "name", "result"),
    [("logs", "x", "alpha"), ("weighted median", "y", "b"), ("least squares", "y", "beta")],
)
def test_torch_gradients(torch, kind, name, result):
    model, values = ACCEPTED[kind]
    given = torch.tensor(values[name], dtype=torch.float64, requires_grad=True)
    load_estimate(model, "torch")(**values | {name: given})[result].sum().backward()
    expected = differentiate_numerically(model, values, name, result)
    np.testing.assert_allclose(given.grad, expected, atol=1e-7)


def test_jax_gradient(jax):
    function = load_estimate(NORMAL, "jax")
    gradient = jax.jit(jax.grad(lambda x: function(x)["sigma^2"]))(np.array(X))
    np.testing.assert_allclose(gradient, 2 * (X - np.mean(X)) / len(X))


def test_the_files_are_clean(tmp_path):
    for count, (model, _) in enumerate(ACCEPTED.values()):
        for target in ("torch", "jax"):
            (tmp_path / f"{target}_{count}.py").write_text(estimator(model).export(target), "utf-8")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "E4,E7,F,B,I"]
    process = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("target", ["torch", "jax", "r", "sql"])
def test_a_target_without_a_solver_says_so(target):
    with pytest.raises(derive.DeriveError, match=f"the {target} target takes closed forms only"):
        estimator("x ~ Gamma(a, b)").export(target)
