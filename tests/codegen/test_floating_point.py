"""Maxima at the edges of floating point: very small or large data, and data that nearly agree."""

import mpmath
import numpy as np
import pytest
from scipy import stats
from support.closed_forms import X, estimator
from support.exports import run_in_python

import derive

X = np.array(X)
GAMMA = "x ~ Gamma(k, b)"


@pytest.mark.parametrize("unit", [1e-200, 1e-160, 1e200])
def test_a_normal_in_any_unit(unit):
    normal = estimator("x ~ Normal(mu, sigma)")
    fit, expected = normal.fit(X * unit), {"mu": X.mean() * unit, "sigma": X.std() * unit}
    assert fit.params == pytest.approx(expected, rel=1e-14, abs=0)
    exported = run_in_python(normal, "numpy", {"x": X * unit})
    assert exported == pytest.approx(expected, rel=1e-14, abs=0)
    assert fit.stderr["mu"] == pytest.approx(expected["sigma"] / np.sqrt(6), rel=1e-14, abs=0)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(X * unit, *expected.values()).sum())


@pytest.mark.parametrize(
    "model", ["x ~ Cauchy(m, s)", "x ~ Rayleigh(s)", "x ~ InverseGaussian(m, s)"]
)
def test_each_group_has_its_own_unit(model):
    units = np.array([1, 1e-200, 1e180])
    fits = estimator(model).fit(np.outer(units, X).ravel(), by=np.repeat([0, 1, 2], 6))
    for figures in (*fits.params.values(), *fits.stderr.values()):
        np.testing.assert_allclose(figures / units, figures[0], rtol=1e-9)
    np.testing.assert_allclose(fits.loglik + 6 * np.log(units), fits.loglik[0])


def test_what_cannot_be_represented_is_not_called_no_maximum():
    with pytest.raises(derive.DeriveError, match="v is beyond floating point"):
        estimator("x ~ Normal(mu, v)").fit(X * 1e-200)
    with pytest.raises(derive.NoMaximum):
        estimator("x ~ Normal(mu, v)").fit([1e-200] * 3)
    with pytest.raises(derive.DeriveError, match=r"x\[1\] is -2e-200"):
        estimator(GAMMA).fit([1e-200, -2e-200])


@pytest.mark.parametrize(("spread", "copies"), [(1e-2, 1), (1e-6, 1), (1e-6, 30_000), (1e-9, 1)])
def test_a_gamma_whose_data_nearly_agree(spread, copies):
    x = 3 + spread * X
    fit = estimator(GAMMA).fit(np.repeat(x, copies))
    with mpmath.workdps(60):
        exact, log = list(map(mpmath.mpf, x)), mpmath.log
        mean, mean_log = sum(exact) / 6, sum(map(log, exact)) / 6
        gap = log(mean) - mean_log
        k = 1 / mpmath.findroot(
            lambda r: (-log(r) - mpmath.digamma(1 / r)) / gap - 1, (gap, 2 * gap)
        )
        each = k * log(k / mean) + (k - 1) * mean_log - k - mpmath.loggamma(k)
    assert fit.params["k"] == pytest.approx(float(k), rel=1e-10 + 1e-15 / spread)
    # Each x/mean - 1 is of the order of `spread`, with a rounding error of 2e-16.
    assert fit.loglik / fit.n == pytest.approx(float(each), rel=max(1e-7, 2e-16 / spread))


def test_a_gamma_of_equal_values_has_no_maximum():
    with pytest.raises(derive.NoMaximum, match="k → ∞"):
        estimator(GAMMA).fit([0.1] * 7)


def test_the_error_of_a_large_concentration():
    fit = estimator("x ~ VonMises(mu, k)").fit(X * 1e-4)
    assert fit.stderr["k"] == pytest.approx(fit.params["k"] * np.sqrt(2 / 6), rel=1e-5)


@pytest.mark.parametrize("model", ["x ~ Beta(a, b)", "x ~ VonMises(mu, k)"])
def test_a_maximum_that_rounding_hides_is_not_denied(model):
    for spread in (1e-8, 1e-13):
        with pytest.raises(derive.DeriveError, match="cannot locate") as caught:
            estimator(model).fit(0.3 + spread * X)
        assert not isinstance(caught.value, derive.NoMaximum)
    with pytest.raises(derive.NoMaximum, match="all equal"):
        estimator(model).fit([0.3] * 4)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_the_error_of_a_function_in_any_unit(unit):
    mean = estimator("x ~ Exponential(r)").fit(X * unit).of("1/r")
    assert np.divide(mean, unit) == pytest.approx(X.mean() / np.sqrt([1, 6]))
    top = estimator("x ~ Normal(mu, sigma)").fit([-unit, unit]).of("mu + 2*sigma")
    assert np.divide(top, unit) == pytest.approx([2, np.sqrt(1 / 2 + 4 / 4)])
