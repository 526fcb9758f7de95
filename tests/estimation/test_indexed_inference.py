"""Inference for indexed models, against textbook formulas and planted errors."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from scipy import stats
from sympy import Indexed, Integer, Rational, Sum, Symbol, sympify

import derive

ANOVA = "y_i ~ Normal(mu[g_i], v)"
LDA = "g ~ Categorical(pi); x | g ~ MVNormal(mu[g], Sigma)"
NAIVE_BAYES = "g_i ~ Categorical(pi); x_{ij} ~ Bernoulli(p[g_i, j])"
CASES = "z ~ Bernoulli(phi); x | z=0 ~ Normal(a, v); x | z=1 ~ Normal(b, v)"
MARKOV = "g_t ~ Categorical(A[g_{t-1}])"
ARRAYS = {
    "g": np.array([0, 1, 1, 2, 2, 2, 1, 2, 2]),
    "z": np.array([0, 1, 1, 0, 1, 1, 1, 0, 1]),
    "y": np.array([1, 0, 1, 1, 1, 0, 0, 1, 1]),
    "mu": np.array([1, 2, 3]),
    "r": np.array([2, 3, 7]),
    "alpha": np.array([2, 3, 4]),
    "Sigma": np.array([[2, 1], [1, 3]]),
}
SCALARS = {"n": 9, "K": 3, "k": 3, "l": 3, "j": 2, "v": 2, "a": 2, "b": 5}  # Level 3 has 5 rows.


def evaluate(expr, **values):
    """Evaluate a formula from the public interface, whose subscripts count from 1."""
    scalars = {Symbol(name): value for name, value in (SCALARS | values).items()}
    expr = sympify(expr).subs(scalars).replace(Sum, lambda *parts: Sum(*parts).doit())
    return float(
        expr.replace(
            lambda part: isinstance(part, Indexed),
            lambda part: Integer(ARRAYS[str(part.base)][*(int(k) - 1 for k in part.indices)]),
        )
    )


@pytest.mark.parametrize(
    ("model", "attribute", "key", "expected"),
    [
        (ANOVA, "information", ("mu", "mu"), 5 / 2),
        (ANOVA, "information", ("v", "v"), 9 / 8),
        (ANOVA, "cramer_rao", "mu", 2 / 5),
        (ANOVA, "bias", "v", -3 * 2 / 9),
        (ANOVA, "variance", "v", 2 * 4 * (9 - 3) / 81),
        ("y_i ~ Exponential(r[g_i])", "bias", "r", 7 / 4),
        ("y_i ~ Uniform(0, r[g_i])", "bias", "r", -7 / 6),
        ("y_i ~ Laplace(mu[g_i], v)", "stderr", "mu", 2 / 5**0.5),
        ("y_i ~ Normal(m + c[g_i], v)", "bias", "v", -3 * 2 / 9),
        ("y_i ~ Normal(m[g_i] + c[g_i]*t_i, v)", "bias", "v", -6 * 2 / 9),
        (CASES, "cramer_rao", "a", 2 / 3),
        (CASES, "bias", "v", -2 * 2 / 9),
        (LDA, "stderr", "mu", (3 / 5) ** 0.5),
    ],
)
def test_formula_matches_textbook(model, attribute, key, expected):
    assert evaluate(getattr(derive.mle(model), attribute)[key]) == pytest.approx(expected)


def test_information_between_levels_is_zero():
    assert evaluate(derive.mle(ANOVA).information["mu", "mu"], l=1) == 0


def test_pooled_covariance_loses_one_degree_of_freedom_for_each_class():
    assert evaluate(derive.mle(LDA).bias["Sigma"], l=1) == pytest.approx(-3 * 1 / 9)


def test_each_level_has_a_beta_posterior():
    posterior = derive.map("y_i ~ Bernoulli(p[g_i]); p ~ Beta(a, b)").posterior["p"]
    assert posterior.family == "Beta"
    assert [*map(evaluate, posterior.arguments.values())] == [2 + 4, 5 + 1]
    assert evaluate(posterior.mean) == pytest.approx(stats.beta(6, 6).mean())


def test_each_row_has_a_dirichlet_posterior():
    posterior = derive.map("y_i ~ Categorical(p[g_i]); p ~ Dirichlet(alpha)").posterior["p"]
    sizes = {str(size): 2 for size in posterior.mean.free_symbols if str(size).isupper()}
    assert posterior.family == "Dirichlet"
    assert evaluate(posterior.mean, l=2, **sizes) == pytest.approx(
        stats.dirichlet([3, 7]).mean()[1]
    )


def test_sufficient_statistics_are_level_sums_and_one_sum_of_squares():
    assert [*map(evaluate, derive.mle(ANOVA).sufficient)] == [4, 6]


def test_counts_of_drawn_labels_are_among_the_sufficient_statistics():
    statistics = derive.mle("z_t ~ Bernoulli(p[z_{t-1}])").sufficient
    pairs = [(ARRAYS["z"][t - 1], ARRAYS["z"][t]) for t in range(9)]
    expected = {pairs.count((1, 1)), pairs.count((1, 0)) + pairs.count((1, 1))}
    assert {evaluate(statistic, k=2) for statistic in statistics} == expected


def test_markov_chain_has_standard_errors_but_no_bound_or_bias():
    estimator = derive.mle(MARKOV)
    assert set(estimator.stderr) == {"A"}
    assert estimator.cramer_rao == estimator.bias == {}
    assert estimator.withheld["bias"] == {"A": "the observations depend on each other"}


@pytest.mark.parametrize(
    "model",
    [
        "y_i ~ Poisson(exp(a[g_i] + b[h_i]))",
        "y_i ~ Normal(mu[g_i], v[h_i])",
        "y ~ Categorical(softmax(X*W)); matrix X, W",
    ],
)
def test_coupled_levels_are_withheld_with_a_reason(model):
    estimator = derive.mle(model)
    assert estimator.stderr == estimator.bias == {}
    assert estimator.withheld["information"].keys() == estimator.withheld["bias"].keys()
    assert "Standard error" in [step.rule for step in estimator.page(full=True).steps]


def test_typed_likelihood_has_only_observed_information():
    estimator = derive.mle("L(p) = p^6*(1-p)^4; 0 < p < 1")
    assert estimator.information == estimator.cramer_rao == estimator.bias == {}
    assert estimator.sufficient == []
    assert evaluate(estimator.stderr["p"], p=0.6) == pytest.approx((0.6 * 0.4 / 10) ** 0.5)


def test_information_does_not_invert(monkeypatch):
    monkeypatch.delattr("derive.inference.precision.invert_information")
    assert derive.mle("x ~ Exponential(r)").information["r", "r"] == Symbol("n") / Symbol("r") ** 2


def scale_entries(entries):
    return {key: Rational(21, 20) * entry for key, entry in dict(entries).items()}


def scale_variance(moments):
    return moments._replace(variance=moments.variance * Rational(8, 9))


def scale_mean(posterior):
    return replace(posterior, mean=Rational(21, 20) * posterior.mean)


@pytest.mark.parametrize(
    ("model", "target", "corrupt", "attribute"),
    [
        (ANOVA, "information._derive_expected", scale_entries, "information"),
        (CASES, "information._derive_expected", scale_entries, "information"),
        (NAIVE_BAYES, "information._derive_expected", scale_entries, "information"),
        (MARKOV, "information._iter_constrained_variances", scale_entries, "stderr"),
        (ANOVA, "precision.invert_information", scale_entries, "stderr"),
        (ANOVA, "accuracy.derive_moments", scale_variance, "variance"),
        (CASES, "accuracy.derive_moments", scale_variance, "variance"),
        (
            f"{MARKOV}; A ~ Dirichlet(alpha)",
            "posterior.conditionals._build_posterior",
            scale_mean,
            "posterior",
        ),
        (
            "y_i ~ Poisson(r[g_i]); r ~ Gamma(a, b)",
            "posterior.conditionals._build_posterior",
            scale_mean,
            "posterior",
        ),
    ],
)
def test_planted_error_is_withheld(model, target, corrupt, attribute, monkeypatch):
    module_name, function_name = target.rsplit(".", 1)
    module = import_module(f"derive.inference.{module_name}")
    original = getattr(module, function_name)
    monkeypatch.setattr(module, function_name, lambda *args: corrupt(original(*args)))
    estimator = (derive.map if attribute == "posterior" else derive.mle)(model)
    with pytest.warns(derive.VerificationWarning):
        assert getattr(estimator, attribute) == {}
