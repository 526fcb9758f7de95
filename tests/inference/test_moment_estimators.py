import math

import numpy as np
import pytest
import sympy
from scipy import stats

import derive

X = np.random.default_rng(5).gamma(3, 1, 15)


def test_uniform_beside_the_mle():
    estimator, (n, theta) = derive.moments("x ~ Uniform(0, theta)"), (7, 2)
    fit = estimator.fit(X)
    assert fit.params["theta"] == pytest.approx(2 * X.mean())
    assert fit.stderr["theta"] == pytest.approx(2 * X.mean() / math.sqrt(3 * 15))
    expected = theta**2 / (3 * n), 2 * theta**2 / ((n + 1) * (n + 2))
    for each, value in zip((estimator, estimator.mle), expected, strict=True):
        formula = each.mse["theta"]
        point = {s: n if s.name == "n" else theta for s in formula.free_symbols}
        assert float(sympy.N(formula.subs(point))) == pytest.approx(value)
    assert "The MLE is the better one" in estimator.latex()
    assert estimator.fit([0.1, 0.1, 0.1, 5]).loglik == -math.inf


def test_standard_errors_agree_with_simulation():
    samples = np.random.default_rng(0).gamma(3, 1, (400, 500))
    fit = derive.moments("x ~ Gamma(a, b)").fit(x=samples.ravel(), by=np.arange(400).repeat(500))
    assert fit.params["a"] == pytest.approx(samples.mean(1) ** 2 / samples.var(1))
    assert fit.stderr["a"].mean() == pytest.approx(fit.params["a"].std(), rel=0.1)


def test_equations_without_a_closed_form():
    shape, scale = derive.moments("x ~ Weibull(shape=k, scale=s)").fit(X).params.values()
    actual = stats.weibull_min(shape, scale=scale).stats()
    assert actual == pytest.approx((X.mean(), X.var()), rel=1e-6)


def test_stated_summaries():
    estimator = derive.moments("f(x) = a*x^(a-1), 0 < x < 1; n = 10; xbar = 0.6")
    assert estimator.fit().params == pytest.approx({"a": 1.5})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("x ~ Cauchy(m, 1)", "infinite"),
        ("y_i ~ N(a + b*t_i, 1)", "one distribution"),
        ("x_i ~ N(m, 1); y_j ~ N(m, 2)", "share a parameter"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.moments(model)


@pytest.mark.parametrize(
    ("model", "data", "build", "cases"),
    [
        (
            "x ~ N(mu, sigma^2)",
            X,
            lambda p: stats.norm(p["mu"], p["sigma^2"] ** 0.5),
            {
                "P(1 < x <= 2)": lambda d: d.cdf(2) - d.cdf(1),
                "quantile(x, 0.95)": lambda d: d.ppf(0.95),
                "2*E[x]": lambda d: 2 * d.mean(),
            },
        ),
        (
            "x ~ Poisson(r)",
            [1, 0, 4],
            lambda p: stats.poisson(p["r"]),
            {"P(X >= 2)": lambda d: d.sf(1), "P(x = 3)": lambda d: d.pmf(3)},
        ),
        (
            "x ~ Uniform(0, b)",
            X,
            lambda p: stats.uniform(0, p["b"]),
            {"P(x < 99)": lambda d: d.cdf(99), "median(x)": lambda d: d.median()},
        ),
        (
            "x ~ Gamma(a, b)",
            X,
            lambda p: stats.gamma(p["a"], scale=1 / p["b"]),
            {"P(x > 2)": lambda d: d.sf(2)},
        ),
    ],
)
def test_probabilities_and_quantiles(model, data, build, cases):
    fit = derive.mle(model).fit(data)
    for text, compute in cases.items():
        assert fit.of(text).value == pytest.approx(compute(build(fit.params)))
