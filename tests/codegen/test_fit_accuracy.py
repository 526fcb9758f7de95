"""Fits whose densities underflow or cancel, against SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import derive


def test_mixture_fit_tolerates_an_outlier_whose_density_underflows():
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.normal(0, 1, 600), rng.normal(4, 1, 600), [60]])
    model = "f(y) = exp(-y^2/2)/sqrt(2*pi)/2 + exp(-(y - b)^2/2)/sqrt(2*pi)/2"

    def compute_loss(b):
        components = [stats.norm.logpdf(y), stats.norm.logpdf(y, b)]
        return -special.logsumexp(components, axis=0, b=0.5).sum()

    expected = optimize.minimize_scalar(compute_loss, bracket=(3, 5), tol=1e-12)
    fit = derive.mle(model).fit({"y": y})
    assert fit.params["b"] == pytest.approx(expected.x, rel=1e-6)
    assert fit.loglik == pytest.approx(-expected.fun, rel=1e-12)


def test_truncated_normal_fit_in_the_far_tail():
    y = 50 + np.array([0.004, 0.01, 0.02, 0.05])

    def compute_loss(m):
        return -stats.truncnorm.logpdf(y, 50 - m, 51 - m, m).sum()

    expected = optimize.minimize_scalar(compute_loss, bracket=(-5, 5))
    fit = derive.mle("y ~ Truncated(Normal(m, 1), lower=50, upper=51)").fit({"y": y})
    assert fit.params["m"] == pytest.approx(expected.x, abs=1e-3)
    assert fit.loglik == pytest.approx(-expected.fun, rel=1e-9)


def test_loglik_of_a_gamma_fit_with_a_large_shape_equals_its_normal_limit():
    y = 1 + 1e-6 * np.array([-2.0, -1, 0, 1, 2])
    expected = stats.norm.logpdf(y, y.mean(), y.std()).sum()
    assert derive.mle("y ~ Gamma(k, b)").fit({"y": y}).loglik == pytest.approx(expected, rel=1e-8)
