"""Closed forms of indexed models in PyTorch, JAX and R."""

import shutil
import subprocess

import numpy as np
import pytest
from support.exports import load_module, run_in_python, run_in_r
from support.indexed_forms import CASES, DEGENERATE, G, Y

from derive.codegen.lowering.estimator import lower_derivation

JAX_CASES = ("ancova", "maxima", "weighted medians", "qda", "markov chain", "subsets", "gls")


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="PyTorch is not installed")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax", reason="JAX is not installed")
    with jax.enable_x64():
        yield jax


@pytest.fixture(scope="module")
def r_directory(tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    return tmp_path_factory.mktemp("r")


@pytest.fixture(scope="module")
def r_results(r_directory):
    calls = [(case.estimator, case.text_values) for case in CASES.values()]
    return dict(zip(CASES, run_in_r(calls, r_directory), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_torch_matches_fit(torch, name):
    case = CASES[name]
    case.assert_matches_fit(run_in_python(case.estimator, "torch", case.values))


@pytest.mark.parametrize("name", JAX_CASES)
def test_jax_matches_fit_under_jit(jax, name):
    case = CASES[name]
    labels = lower_derivation(case.estimator.derivation).labels
    sizes = {size.name: int(case.values[label.base].max()) + 1 for size, label in labels.items()}
    function = jax.jit(
        load_module(case.estimator.export("jax")).estimate, static_argnames=list(sizes)
    )
    case.assert_matches_fit(function(**case.values, **sizes))


@pytest.mark.parametrize("name", CASES)
def test_r_matches_fit(r_results, name):
    assert isinstance(r_results[name], dict), r_results[name]
    CASES[name].assert_matches_fit(r_results[name])


@pytest.mark.parametrize("target", ["torch", "jax"])
def test_failed_condition_names_the_level(target):
    pytest.importorskip(target)
    module = load_module(DEGENERATE.estimator.export(target))
    with pytest.raises(module.NoMaximum, match=r"for g = 1$"):
        module.estimate(**DEGENERATE.values)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 0, 2, 2], "no data .* for g = 1"),
        ([0, -1, 1, 1], "g must be a whole number"),
        ([0, 0.5, 1, 1], "g must be a whole number"),
        (["a", "a", "b", "b"], "give labels as codes"),
    ],
)
def test_torch_refuses_invalid_codes(torch, labels, message):
    module = load_module(CASES["means"].estimator.export("torch"))
    with pytest.raises(module.DeriveError, match=message):
        module.estimate(y=[1.0, 2, 3, 5], g=labels)


def test_code_beyond_the_level_count_gives_nan_under_jit(jax):
    function = jax.jit(
        load_module(CASES["means"].estimator.export("jax")).estimate, static_argnames="K"
    )
    assert np.isnan(function(y=Y, g=G, K=2)["mu"]).all()


def test_group_means_are_differentiable(torch):
    y = torch.tensor(Y, requires_grad=True)
    load_module(CASES["means"].estimator.export("torch")).estimate(y=y, g=G)["mu"][1].backward()
    np.testing.assert_allclose(y.grad, (G == 1) / np.sum(G == 1), atol=1e-15)


def test_r_names_results_and_failures_by_level(r_directory):
    script = f"""
{CASES["reference level"].estimator.export("r")}
dose <- factor(c("low", "high", "low", "high"), c("unused", "low", "high"))
stopifnot(identical(estimate(y = c(1, 5, 3, 9), g = dose)$b, c(low = 0, high = 5)))
stopifnot(identical(estimate(y = c(1, 5, 3, 9), g = c(10, 9, 10, 9))$b, c(`9` = 0, `10` = -5)))
message <- tryCatch(estimate(y = c(1, 5, 3), g = c("a", NA, "b")), error = conditionMessage)
stopifnot(message == "g must have no missing label")
{CASES["markov chain"].estimator.export("r")}
stopifnot(estimate(c("sun", "sun", "rain", "sun"))$A["sun", "rain"] == 0.5)
{CASES["known variances"].estimator.export("r")}
stopifnot(estimate(y = c(0, 4), g = c("a", "b"), v = c(b = 3, a = 1))$mu == 1)
{DEGENERATE.estimator.export("r")}
message <- tryCatch(estimate(y = c(1, 2, 5), g = c("a", "a", "b")), no_maximum = conditionMessage)
stopifnot(endsWith(message, "for g = b"))
"""
    (path := r_directory / "levels.R").write_text(script, "utf-8")
    result = subprocess.run(["Rscript", "--vanilla", path], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
