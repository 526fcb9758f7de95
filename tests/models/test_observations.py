"""Observed values and typed likelihoods in the model text."""

import pytest
from sympy import Rational, S, Symbol

import derive
from derive.ir.reductions import ReduceMax, ReduceMean, ReduceMin, ReduceSum
from derive.models.binder import bind_model


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("X ~ Binomial(n, p); n = 10; X = 6", {"X": (6,)}),
        ("X ~ Binomial(n, p); n = [10, 5]; X = [6, 2]", {"X": (6, 2), "n": (10, 5)}),
        ("x ~ Exp(b); x = (0.1, 1/3)", {"x": (Rational(1, 10), Rational(1, 3))}),
        ("x ~ N(m, 1); x_2 = -3; x_1 = 2", {"x": (2, -3)}),
        ("(X_1, X_2) ~ Multinomial(n, p, 1 - p); X_1 = 3; X_2 = 4", {"X": (3, 4)}),
        ("P(X=0) = p; P(X=1) = 1 - p; x = (1, 0, 1)", {"X": (1, 0, 1)}),
        ("y ~ N(b*x, 1); x = [1, 2]; y = [3, 5]", {"x": (1, 2), "y": (3, 5)}),
        ("y_{ij} ~ N(mu_i, 1); y = [[1, 2], [3]]", {"y": ((1, 2), (3,))}),
        ("x ~ MVNormal(mu, I); x = [1, 2]", {"x": ((1, 2),)}),
        ("x ~ Bernoulli(p); x = 0, 1", {}),
    ],
)
def test_observed_data(text, expected):
    assert bind_model(text).observed_data == expected


@pytest.mark.parametrize(
    ("statement", "reduction", "power"),
    [
        ("xbar = 3", ReduceMean, 1),
        (r"\bar{x} = 3", ReduceMean, 1),
        (r"\sum x_i = 3", ReduceSum, 1),
        ("sum(x^2) = 3", ReduceSum, 2),
        (r"\sum_{i=1}^n x_i^2 = 3", ReduceSum, 2),
        ("max x_i = 3", ReduceMax, 1),
        ("x_{(1)} = 3", ReduceMin, 1),
    ],
)
def test_observed_statistic(statement, reduction, power):
    model = bind_model(f"x ~ N(mu, v); n = 20; {statement}")
    (x,) = model.data
    assert model.observed_statistics == {Symbol("n"): 20, reduction(x**power, x.axes[0]): 3}


def test_numeric_sample_size_is_a_statistic():
    assert bind_model("x_1, ..., x_10 ~ Exp(b)").observed_statistics == {Symbol("n"): 10}


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [
        ("L(t) = t^6*(1 - t)^4", 0, 1),
        ("L(t) = t^3*(1 - 2*t)^2", 0, Rational(1, 2)),
        ("L(t) = t^6*exp(-2*t)", 0, S.Infinity),
        ("L(t) = exp(-(t - 3)^2)", S.NegativeInfinity, S.Infinity),
        ("L(t) = (t - 1)^2*exp(-t^2); -2 < t < 2", -2, 2),
        (r"\ell(t) = 6*log(t) + 4*log(1 - t)", 0, 1),
        ("log L(t) = 6*log(t) - t", 0, S.Infinity),
    ],
)
def test_typed_likelihood_domain(text, low, high):
    model = bind_model(text)
    domain = model.get_domain(Symbol("t"))
    assert (model.data, model.likelihood[0].plate, domain.low, domain.high) == ((), None, low, high)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x ~ N(mu, v); n = 10; xbar = 2; s^2 = 4", "ambiguous"),
        ("x ~ Exp(b); x_1 = 2; x_3 = 4", "have no value"),
        ("x ~ Exp(b); x = 2; x = 3", "given twice"),
        ("x ~ Exp(b); n = 3; x = [1, 2]", "length 2"),
        ("x ~ Exp(b); n = 2.5", "positive integer"),
        (r"x ~ Exp(b); \sum_{i=2}^n x_i = 3", "whole sample"),
        (r"x ~ Exp(b); \sum b*x_i = 3", "not a statistic"),
        ("x ~ Exp(b); ybar = 3", "never used"),
        ("x ~ N(t, 1); t ~ N(0, 1); t = 2", "has a prior"),
        ("c ~ Multinomial(10, p); c = [3, 3, 3]", "sum to 9"),
        ("L(t) = (t - 1)^2*exp(-t^2)", "not evident"),
    ],
)
def test_observation_is_refused(text, message):
    with pytest.raises(derive.DeriveError, match=message):
        bind_model(text)


def test_fit_checks_the_multinomial_total():
    estimator = derive.mle("c ~ Multinomial(10, p)")
    assert estimator.fit(c=[3, 3, 4]).params["p"] == pytest.approx([0.3, 0.3, 0.4])
    with pytest.raises(derive.DeriveError, match="= 10"):
        estimator.fit(c=[3, 3, 3])
