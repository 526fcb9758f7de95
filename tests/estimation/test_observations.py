"""Models that state their data or summaries of them."""

import math

import numpy as np
import pytest
from scipy import stats

import derive

GENOTYPES = (
    "(X_1, X_2, X_3) ~ Multinomial(n, (1-t)^2, 2*t*(1-t), t^2); X_1 = 342; X_2 = 500; X_3 = 187"
)


@pytest.mark.parametrize(
    ("model", "expected", "result"),
    [
        ("X ~ Binomial(10, p); X = 6", {"p": 0.6}, "p̂ = 3/5 = 0.6"),
        ("X ~ Binomial(10, p); X = 0", {"p": 0}, "p̂ = 0"),
        ("x ~ Poisson(r); n = 20; xbar = 3.2", {"r": 3.2}, "r̂ = 3.2"),
        (r"x ~ Exponential(r); n = 5; \sum x_i = 20", {"r": 0.25}, "r̂ = 1/4 = 0.25"),
        ("x ~ Uniform(0, t); n = 5; max x_i = 7", {"t": 7}, "t̂ = 7"),
        (r"x ~ N(m, v); n = 10; \sum x_i = 20; \sum x_i^2 = 58", {"m": 2, "v": 1.8}, "m̂ = 2"),
        ("x ~ Normal(m, v); x = [5, 6, 4]", {"m": 5, "v": 2 / 3}, "v̂ ≈ 0.666667"),
        ("x ~ Laplace(m, b); x = [1, 2, 4]", {"m": 2, "b": 1}, "b̂ = 1"),
        (GENOTYPES, {"t": 874 / 2058}, "t̂ = 437/1029 ≈ 0.424684"),
        ("L(t) = t^6*(1-t)^4", {"t": 0.6}, "t̂ = 3/5 = 0.6"),
    ],
)
def test_page_and_fit_give_the_number(model, expected, result):
    estimator = derive.mle(model)
    assert estimator.fit().params == pytest.approx(expected)
    assert result in estimator.render()


def test_page_carries_the_numbers_through_each_step():
    page = derive.mle("X ~ Binomial(10, p); X = 6").render()
    assert "L(p) = 210p⁶(1 − p)⁴" in page
    assert "6/p − 4/(1 − p)" in page


def test_prior_applies_to_stated_data():
    fit = derive.map("X ~ Binomial(10, p); X = 6; p ~ Beta(2, 2)").fit()
    assert fit.params["p"] == pytest.approx(7 / 12)


def test_listed_data_without_a_closed_form_are_fitted():
    shape, _, scale = stats.gamma.fit([1, 2, 4], floc=0)
    estimator = derive.mle("x ~ Gamma(a, rate=b); x = [1, 2, 4]")
    assert estimator.fit().params == pytest.approx({"a": shape, "b": 1 / scale})
    assert f"{shape:.6g}" in estimator.render()


def test_summaries_give_the_standard_error_and_no_false_log_likelihood():
    fit = derive.mle("x ~ Poisson(r); n = 20; xbar = 3.2").fit()
    assert fit.stderr["r"] == pytest.approx(math.sqrt(3.2 / 20))
    assert fit.n == 20
    assert math.isnan(fit.loglik)


def test_complete_summaries_give_the_log_likelihood():
    x = np.array([1.0, 2.0, 6.0])
    fit = derive.mle(r"x ~ Normal(m, v); n = 3; xbar = 3; \sum x_i^2 = 41").fit()
    assert fit.loglik == pytest.approx(stats.norm.logpdf(x, 3, x.std()).sum())


def test_arguments_replace_stated_data():
    assert derive.mle("X ~ Binomial(10, p); X = 6").fit(X=[1, 2]).params["p"] == 0.15


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("X ~ Binomial(10, p); X = 12", "12"),
        ("x ~ Poisson(r); n = 3; xbar = -1", "impossible"),
        ("x ~ Normal(m, v); n = 10; xbar = 2", "also needs"),
        (r"x ~ Normal(m, v); n = 10; xbar = 2; \sum x_i^2 = 30", "violate"),
        ("x ~ Cauchy(m, 1); n = 10; xbar = 2", "more than these summaries"),
        ("x ~ Normal(m, v); x = [2, 2]", "no maximum"),
    ],
)
def test_impossible_or_insufficient_values_are_refused(model, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.mle(model).render()


def test_page_says_that_a_tied_estimate_is_one_of_several():
    page = derive.mle("x ~ Laplace(m, b); x = [1, 2, 4, 9]").render()
    assert "one of several maxima" in page
