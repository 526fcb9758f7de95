"""What `fit` takes, and what a fit reports."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import derive

mle = cache(derive.mle)
X = [0.7, 2.3, 1.1, 4.2, 0.4, 1.9, 3.0]
NORMAL = "x ~ Normal(mu, v)"
KNOWN = "x ~ Normal(mu, sigma^2); known sigma"


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: fit(X, sigma=2),
        lambda fit: fit(x=tuple(X), sigma=np.float32(2)),
        lambda fit: fit(np.array(X)[:, None], sigma=2),
        lambda fit: fit({"x": X, "sigma": 2, "other": None}),
        lambda fit: fit(pd.Series(X, index=range(7, 0, -1), dtype="Float64"), sigma=2),
        lambda fit: fit(pd.DataFrame({"x": X, "sigma": 2})),
        lambda fit: fit(pd.DataFrame({"height": X}), sigma=2),
        lambda fit: fit(pl.Series(X), sigma=2),
        lambda fit: fit(pl.DataFrame({"height": X, "age": X[::-1]}), x="height", sigma=2),
    ],
)
def test_data_come_in_many_forms(call):
    fit = call(mle(KNOWN).fit)
    assert fit.params == {"mu": pytest.approx(np.mean(X))}
    assert fit.stderr == {"mu": pytest.approx(2 / np.sqrt(7))}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit([], sigma=2), "x is empty"),
        (lambda fit: fit(X), "no value was given for the constant sigma"),
        (lambda fit: fit(X, sigam=2), "did you mean sigma"),
        (lambda fit: fit(X, sigma=-1), "sigma must be positive, but it is -1"),
        (lambda fit: fit(X, sigma=[1, 2]), "sigma must be a single number"),
        (lambda fit: fit(X, 2), "give constants by name"),
        (lambda fit: fit([1, None], sigma=2), r"x\[1\] is None"),
        (lambda fit: fit([1, "two"], sigma=2), r"x\[1\] is 'two'"),
        (lambda fit: fit([1j], sigma=2), "real numbers"),
        (lambda fit: fit(pl.Series([1, None]), sigma=2), r"x\[1\] is nan"),
        (lambda fit: fit(np.ma.array([1, 2], mask=[0, 1]), sigma=2), r"x\[1\] is nan"),
        (lambda fit: fit([X, X], sigma=2), r"shape \(2, 7\)"),
        (lambda fit: fit({"y": X}, sigma=2), "the table has no x"),
        (lambda fit: fit(X, sigma=2, weights=[1, 2]), "x has 7, weights has 2"),
        (lambda fit: fit([1, 2], sigma=2, weights=[1, -2]), r"weights\[1\] is -2"),
        (lambda fit: fit([1, 2], sigma=2, weights=[0, 0]), "every weight is zero"),
        (lambda fit: fit([1, 2], sigma=2, by=["a", None]), r"by\[1\] is None"),
        (lambda fit: fit([1, 2], sigma=-1, by=["a", "b"]), "sigma must be positive"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, message):
    with pytest.raises(derive.DeriveError, match=message):
        call(mle(KNOWN).fit)


def test_a_value_outside_the_support_is_refused_with_its_position():
    with pytest.raises(derive.DeriveError, match=r"whole number .* x\[2\] is 1.5") as caught:
        mle("x ~ Poisson(lambda)").fit([1, 4, 1.5], weights=[0, 1, 1])
    assert (caught.value.array, caught.value.position) == ("x", 2)


@pytest.mark.parametrize("name", ["lambda", "by", "weights", "np", "select", "total", "self"])
def test_a_constant_may_have_any_name(name):
    estimator = derive.mle(f"x ~ Gamma({name}, b); known {name}")
    expected = {"b": pytest.approx(3 / np.mean(X))}
    assert estimator.fit(X, **{name: 3}).params == expected
    assert estimator.lambdify()(X, **{name: 3}) == expected


@pytest.mark.parametrize("family", ["Normal", "Laplace", "Pareto", "Weibull", "Cauchy"])
def test_weights_repeat_rows(family):
    weights, estimator = [2, 1, 3, 1, 0, 2, 2], mle(f"x ~ {family}(a, b)")
    weighted, repeated = estimator.fit(X, weights=weights), estimator.fit(np.repeat(X, weights))
    assert weighted.params == pytest.approx(repeated.params)
    assert weighted.stderr == pytest.approx(repeated.stderr, nan_ok=True)
    assert (weighted.n, weighted.loglik) == (11, pytest.approx(repeated.loglik))


def test_the_figures_of_a_normal_fit():
    fit, v = mle(NORMAL).fit(X), np.var(X)
    assert fit.stderr == pytest.approx({"mu": np.sqrt(v / 7), "v": v * np.sqrt(2 / 7)})
    assert fit.aic == pytest.approx(4 - 2 * stats.norm.logpdf(X, np.mean(X), np.sqrt(v)).sum())
    expected = stats.norm.interval(0.8, np.mean(X), np.sqrt(v / 7))
    assert fit.intervals(0.8)["mu"] == pytest.approx(expected)
    assert fit.intervals()["v"][0] == 0
    assert fit.unique
    assert "1.94286" in str(fit)


def test_a_function_of_the_parameters_has_a_delta_method_error():
    mean, spread = np.mean(X), np.std(X)
    ratio = spread / mean
    expected = (ratio, ratio * np.sqrt((0.5 + ratio**2) / 7))
    assert mle(NORMAL).fit(X).of("sqrt(v)/mu") == pytest.approx(expected)


def test_reusing_an_array_cannot_change_a_fit():
    small, large = np.array(X), np.tile(X, 10_000)
    fits = [mle(NORMAL).fit(x) for x in (small, large)]
    small *= 2
    large *= 2
    assert fits[0].loglik == mle(NORMAL).fit(X).loglik
    with pytest.raises(derive.DeriveError, match="changed"):
        str(fits[1])


def test_a_series_is_conditional_on_its_first_value():
    fit = mle("x_i ~ Normal(phi*x_{i-1}, v)").fit(X)
    mean, spread = fit.params["phi"] * np.array(X[:-1]), np.sqrt(fit.params["v"])
    assert (fit.n, fit.loglik) == (6, pytest.approx(stats.norm.logpdf(X[1:], mean, spread).sum()))


def test_all_heads_is_certain_and_has_no_standard_error():
    fit = mle("x ~ Bernoulli(p)").fit([True] * 5)
    assert (fit.params, fit.loglik) == ({"p": 1}, 0)
    assert np.isnan(fit.stderr["p"])
    assert "end of its range" in str(fit)


def test_a_moving_support_withholds_the_standard_error():
    fit = mle("x ~ Uniform(0, theta)").fit(X)
    assert np.isnan(fit.stderr["theta"])
    assert "support" in fit.notes[0]


def test_an_interval_of_maxima_is_shown():
    fit = mle("x ~ Laplace(a, b)").fit([1, 2, 4, 9])
    assert (fit.unique, fit.between) == (False, {"a": (2, 4)})
    assert "from 2 to 4" in str(fit)


@pytest.mark.parametrize("family", ["Normal", "Laplace", "Pareto", "Gamma", "Weibull", "Cauchy"])
@pytest.mark.parametrize("weighted", [False, True])
def test_groups_agree_with_separate_fits(family, weighted):
    random = np.random.default_rng(2)
    keys = random.permutation(np.repeat(np.arange(12) * 3, random.integers(9, 16, 12)))
    x = random.gamma(3, 1 + keys)
    weights = random.integers(0, 30, len(x)) if weighted else None
    estimator = mle(f"x ~ {family}(a, b)")
    fits = estimator.fit(x, by=keys, weights=weights)
    assert fits.groups == sorted(set(keys))
    for k, key in enumerate(fits.groups):
        one = estimator.fit(x[keys == key], weights=weights[keys == key] if weighted else None)
        for name in "ab":
            assert fits.params[name][k] == pytest.approx(one.params[name], rel=1e-9)
            assert fits.stderr[name][k] == pytest.approx(one.stderr[name], nan_ok=True)
        assert fits.loglik[k] == pytest.approx(one.loglik)
        assert (fits.unique[k], fits.n[k]) == (one.unique, one.n)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_a_group_that_fails_does_not_spoil_the_others(frame):
    sites = ["<b>", "<b>", "a", "a", "c", "c"]
    fits = mle(NORMAL).fit(frame({"site": sites, "x": [5.0, 5, 1, 3, 2, np.inf]}), by="site")
    assert fits.groups == ["<b>", "a", "c"]
    np.testing.assert_equal(fits.params["mu"], [np.nan, 2, np.nan])
    assert isinstance(fits.failures["<b>"], derive.NoMaximum)
    assert fits.failures["c"].position == 5
    assert fits["a"].loglik == pytest.approx(fits.loglik[1])
    assert "2 not fitted" in str(fits)
    assert "<b>" not in fits._repr_html_()


def test_groups_by_two_columns_of_a_model_with_a_vector():
    table = {"u": list("aabbab"), "w": [1, 1, 1, 1, 2, 1], "y": [0, 1, 2, 2, 0, 0]}
    fits = mle("y ~ Categorical(p)").fit(table, by=["u", "w"])
    assert fits.groups == [("a", 1), ("a", 2), ("b", 1)]
    assert fits.params["p"] == pytest.approx(np.array([[3, 3, 0], [6, 0, 0], [2, 0, 4]]) / 6)
