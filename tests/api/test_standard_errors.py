"""Standard errors under constraints and ill-conditioning, and the reasons for a NaN."""

import numpy as np
import pytest
import statsmodels.api as sm

from derive import mle
from derive.fitting import extended_precision

GENERATOR = np.random.default_rng(0)
TIMES = np.arange(30.0)
RESPONSE = 2 + 0.3 * TIMES + GENERATOR.normal(size=30)
LABELS = (GENERATOR.random(30) < TIMES / 30) * 1.0
LINE = "y_i ~ Normal(a + b*t_i, v)"
OFFSET = 1e9


def compute_coefficient_stderr(times, response):
    residuals = response - np.polyval(np.polyfit(times, response, 1), times)
    return np.sqrt(np.mean(residuals**2) / np.sum((times - times.mean()) ** 2))


def test_stderr_under_sum_constraint():
    model = "c ~ Multinomial([p^2 + 2*p*r, q^2 + 2*q*r, 2*p*q, r^2]); p + q + r = 1"
    fit = mle(model).fit([186, 38, 13, 284])
    p, q = fit.params["p"], fit.params["q"]
    r = 1 - p - q
    cells = np.array([p * p + 2 * p * r, q * q + 2 * q * r, 2 * p * q, r * r])
    jacobian = 2 * np.array([[r, -p], [-q, r], [q, p], [-r, -r]])
    covariance = np.linalg.inv(521 * jacobian.T @ (jacobian / cells[:, None]))
    assert list(fit.stderr.values()) == pytest.approx(np.sqrt(np.diag(covariance)))
    assert fit.of("r").stderr == pytest.approx(np.sqrt(covariance.sum()))


def test_covariate_offset_does_not_change_stderr():
    fit = mle(LINE).fit(y=RESPONSE, t=TIMES + OFFSET)
    assert fit.stderr["b"] == pytest.approx(compute_coefficient_stderr(TIMES, RESPONSE))
    prediction = fit.of("a + b*1000000014.5")  # At the mean of t.
    assert prediction.stderr == pytest.approx(np.sqrt(fit.params["v"] / 30), rel=1e-5)


def test_ill_conditioned_fit_with_weights():
    weights = np.arange(30) % 3 + 1
    fit = mle(LINE).fit(y=RESPONSE, t=TIMES + OFFSET, weights=weights)
    expected = compute_coefficient_stderr(TIMES.repeat(weights), RESPONSE.repeat(weights))
    assert fit.stderr["b"] == pytest.approx(expected)


def test_ill_conditioned_fit_by_group():
    groups = np.arange(30) % 4
    fit = mle(LINE).fit(y=RESPONSE, t=TIMES + OFFSET * (groups > 0), by=groups)
    expected = [
        compute_coefficient_stderr(TIMES[groups == k], RESPONSE[groups == k]) for k in range(4)
    ]
    assert fit.stderr["b"] == pytest.approx(expected)


def test_ill_conditioned_design_matrix():
    design = sm.add_constant(TIMES)
    fit = mle("y ~ Bernoulli(sigmoid(X*beta)); matrix X").fit(
        y=LABELS, X=design + np.array([0, 1e7])
    )
    assert fit.stderr["beta"][1] == pytest.approx(sm.Logit(LABELS, design).fit(disp=0).bse[1])


def test_ill_conditioned_observed_information():
    estimator = mle("y_i ~ Censored(Exponential(exp(a + b*t_i)), observed=d_i)")
    fit = estimator.fit(y=abs(RESPONSE), d=LABELS, t=TIMES + 1e7)
    # The same likelihood, up to a constant, as a Poisson regression with exposure y.
    reference = sm.Poisson(LABELS, sm.add_constant(TIMES), exposure=abs(RESPONSE)).fit(disp=0)
    assert fit.stderr["b"] == pytest.approx(reference.bse[1])


def test_ill_conditioned_series():
    fit = mle("x_i ~ Normal(c + phi*x_{i-1}, v)").fit(RESPONSE + OFFSET)
    expected = compute_coefficient_stderr(RESPONSE[:-1], RESPONSE[1:])
    assert fit.stderr["phi"] == pytest.approx(expected)


def test_singular_information_is_reported():
    fit = mle("y_i ~ Normal(a*t_i^b, 1)").fit(y=[1, 2, 3], t=[2, 2, 2])
    assert np.isnan(fit.stderr["b"])
    assert "the information is singular, to the precision" in fit.notes[-1]


def test_undecided_inversion_is_not_called_singular(monkeypatch):
    monkeypatch.setattr(extended_precision, "_MAX_TERMS", 10)
    fit = mle(LINE).fit(y=RESPONSE, t=TIMES + OFFSET)
    assert np.isnan(fit.stderr["b"])
    assert "could not decide" in fit.notes[-1]


def test_active_constraint_is_not_called_singular():
    fit = mle("x ~ Normal(a, 1); y ~ Normal(b, 1); a <= b").fit(x=[3, 4], y=[1, 2])
    expected = "no standard error for a, b: the estimate is on the boundary of a constraint"
    assert fit.notes == [expected]
