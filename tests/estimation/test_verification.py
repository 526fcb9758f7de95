"""Each numerical check accepts the derived formula, and rejects a planted wrong one."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from sympy import Abs, Rational, Symbol, symbols

import derive
from derive.inference.verification.comparison import REJECTION_REASON, Verdict

ERROR_FACTOR = Rational(21, 20)
SAMPLE = [0.5, 1.0, 2.5, 4.0]


def import_inference_module(name):
    return import_module(f"derive.inference.{name}")


@pytest.fixture
def plant_error(monkeypatch):
    """Return a function that passes each result of an inference function through `corrupt`."""

    def plant(module_name, function_name, corrupt):
        module = import_inference_module(module_name)
        original = getattr(module, function_name)
        monkeypatch.setattr(module, function_name, lambda *args: corrupt(original(*args)))

    return plant


def scale_entries(entries):
    return {key: ERROR_FACTOR * entry for key, entry in entries.items()}


def expect_rejection(subject):
    return pytest.warns(derive.VerificationWarning, match=f"the {subject} of")


@pytest.mark.parametrize(
    "model",
    [
        "x ~ Laplace(m, s)",
        "x ~ Poisson(1000*r)",
        "x ~ Normal(1000 + m, 0.0001)",
        "x ~ Pareto(m, a)",
        "x ~ Dirichlet(alpha)",
        "x_i ~ Normal(phi*x_{i-1}, v)",
        "y ~ Bernoulli(sigmoid(X*beta)); matrix X",
        "c ~ Multinomial([p^2, 2*p*(1-p), (1-p)^2])",
    ],
)
def test_wrong_expected_information_is_withheld(model, plant_error):
    plant_error("information", "_derive_expected", scale_entries)
    estimator = derive.mle(model)
    with expect_rejection("information"):
        assert estimator.information == {}
    assert REJECTION_REASON in estimator.withheld["information"].values()
    assert not estimator.cramer_rao


def test_fit_uses_observed_information_after_rejection(plant_error):
    plant_error("information", "_derive_expected", scale_entries)
    estimator = derive.mle("x ~ Exponential(r)")
    with expect_rejection("information"):
        assert estimator.fit(SAMPLE).stderr["r"] == pytest.approx(0.5 / np.sqrt(4))
    assert "No formula" in [step.rule for step in estimator.page(full=True).steps]


def test_disagreement_fails_the_test_suite(plant_error):
    plant_error("information", "_derive_expected", scale_entries)
    with pytest.raises(derive.VerificationWarning):
        derive.mle("x ~ Exponential(r)").fit(SAMPLE).intervals()


def test_formula_that_is_wrong_only_for_negative_values_is_withheld(plant_error):
    m = Symbol("m")
    plant_error(
        "information", "_derive_expected", lambda e: {k: v * m / Abs(m) for k, v in e.items()}
    )
    with expect_rejection("information"):
        assert derive.mle("x ~ Normal(m, 1)").information == {}


@pytest.mark.parametrize("model", ["y ~ Categorical(p)", "x ~ MVNormal(mu, Sigma)"])
def test_wrong_constrained_variance_is_withheld(model, plant_error):
    plant_error(
        "information", "_iter_constrained_variances", lambda pairs: scale_entries(dict(pairs))
    )
    estimator = derive.mle(model)
    with expect_rejection("information"):
        assert estimator.stderr == {}
    assert set(estimator.withheld["information"].values()) == {REJECTION_REASON}


@pytest.mark.parametrize(
    ("function_name", "corrupt", "subject"),
    [
        ("assemble_matrix", scale_entries, "observed information"),
        ("invert_information", scale_entries, "inverse information"),
        ("take_square_root", lambda stderr: ERROR_FACTOR * stderr, "inverse information"),
    ],
)
def test_wrong_stderr_formula_is_withheld(function_name, corrupt, subject, plant_error):
    plant_error("precision", function_name, corrupt)
    estimator = derive.mle("x_i ~ Censored(Exponential(r), observed=d_i)")
    with expect_rejection(subject):
        assert estimator.stderr == {}
    assert estimator.withheld["information"] == {"r": REJECTION_REASON}
    assert estimator.fit(x=SAMPLE, d=[1, 1, 0, 0]).stderr["r"] == pytest.approx(0.25 / np.sqrt(2))


@pytest.mark.parametrize("moment", ["mean", "variance"])
@pytest.mark.parametrize(
    "model",
    [
        "x ~ Exponential(r)",
        "x ~ Uniform(0, t)",
        "x ~ Poisson(r)",
        "y_i ~ Normal(b*I(g_i = 2), 1/100)",
        "c ~ Multinomial(p)",
        "x ~ MVNormal(mu, Sigma)",
    ],
)
def test_moment_with_wrong_degrees_of_freedom_is_withheld(model, moment, plant_error):
    def corrupt(moments):
        return moments._replace(**{moment: getattr(moments, moment) * Rational(8, 9)})

    plant_error("accuracy", "derive_moments", corrupt)
    estimator = derive.mle(model)
    with expect_rejection("bias and variance"):
        assert estimator.bias == estimator.variance == {}
    assert set(estimator.withheld["bias"].values()) == {REJECTION_REASON}


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda law: replace(law, mean=ERROR_FACTOR * law.mean),
        lambda law: replace(
            law, distribution=law.distribution.map_expressions(ERROR_FACTOR.__mul__)
        ),
    ],
    ids=["mean", "arguments"],
)
@pytest.mark.parametrize(
    "model",
    [
        "x ~ Poisson(t); t ~ Gamma(a, b)",
        "x ~ Uniform(0, t); t ~ Pareto(1/2, 3)",
        "y ~ Categorical(t); t ~ Dirichlet(alpha)",
    ],
)
def test_wrong_posterior_is_withheld(model, corrupt, plant_error):
    plant_error("posterior.conditionals", "_build_posterior", corrupt)
    estimator = derive.map(model)
    with expect_rejection("posterior"):
        assert estimator.posterior == {}
    assert estimator.withheld["posterior"] == {"t": REJECTION_REASON}


@pytest.mark.parametrize(
    ("function_name", "subject"),
    [
        ("differentiate", "delta-method gradient"),
        ("_build_delta_variance", "delta-method standard error"),
    ],
)
def test_wrong_delta_method_is_withheld(function_name, subject, plant_error):
    plant_error("invariance", function_name, lambda expr: ERROR_FACTOR * expr)
    estimator = derive.mle("x ~ Poisson(r)")
    with expect_rejection(subject):
        quantity, estimate = estimator.of("exp(-r)"), estimator.fit([1, 3]).of("exp(-r)")
    assert (quantity.stderr, quantity.withheld) == (None, REJECTION_REASON)
    assert estimate.stderr == pytest.approx(np.exp(-2))


@pytest.mark.parametrize(
    "mean",
    ["a + b*exp(-1000*t_i) + c*exp(-2000*t_i)", "a + b*exp(t_i/10000) + c*exp(t_i/20000)"],
)
def test_rounding_error_in_a_check_rejects_nothing(mean):
    bias = derive.mle(f"y_i ~ Normal({mean}, 1)").bias
    assert bias == {"a": 0, "b": 0, "c": 0}


def test_narrow_density_far_from_zero_is_sampled_accurately():
    assert derive.mle("x ~ Normal(1000000*m, 1)").bias == {"m": 0}


@pytest.mark.parametrize(
    "model", ["x ~ Poisson(r/10000000 + 5)", "y_i ~ Normal(sin(100000*b*t_i), 1)"]
)
def test_finite_difference_error_rejects_nothing(model):
    estimator = derive.mle(model)
    assert estimator.information
    assert "information" not in estimator.withheld


def test_regression_moments_are_decided():
    derivation = derive.mle("y ~ Normal(X*beta, v); matrix X").derivation
    check_moments = import_inference_module("verification.moments").check_moments
    n, p, v = symbols("n p v")
    assert (
        check_moments(derivation.model, derivation, v, v - p * v / n, -p * v / n, None, ())
        is Verdict.AGREES
    )
    with expect_rejection("bias and variance"):
        assert (
            check_moments(derivation.model, derivation, v, v - v / n, -v / n, None, ())
            is Verdict.DISAGREES
        )


@pytest.mark.parametrize(
    "model",
    [
        "x ~ Bernoulli(p); p ~ Beta(1/2, 1/2)",
        "x ~ Poisson(r); r ~ Gamma(1/2, 1)",
        "x ~ Bernoulli(p); 0 < p < 1",
        "x ~ Normal(m, 1); m < 100",
        "x ~ Exponential(r); r < 5",
    ],
)
def test_bias_is_withheld_if_a_sample_has_no_estimate(model):
    estimator = (derive.map if model.count("~") > 1 else derive.mle)(model)
    assert estimator.bias == estimator.variance == {}
    assert list(estimator.withheld["bias"].values()) == ["some samples may have no estimate"]


def test_bias_states_when_every_sample_has_an_estimate():
    a, b = symbols("a b")
    estimator = derive.map("x ~ Bernoulli(p); p ~ Beta(a, b)")
    assert set(estimator.moment_conditions["p"]) == {a >= 1, b >= 1}
