"""Faults that the random models found, each reduced to a small model."""

import numpy as np
import pytest
from scipy import optimize, stats

import derive
from derive.algebra import rational

COVARIATE = np.array([0.5, 1.0, 1.5, 2.0, 3.0, 4.0])
COUNTS = np.array([1.0, 4.0, 2.0, 5.0, 3.0, 9.0])


def test_parameter_that_is_both_intercept_and_coefficient_is_fitted():
    expected = optimize.brentq(
        lambda a: (1 + COVARIATE) @ (COUNTS - np.exp(a + a * COVARIATE)), 0, 2
    )
    fit = derive.mle("y_i ~ Poisson(exp(a + a*t_i))").fit(y=COUNTS, t=COVARIATE)
    assert fit.params["a"] == pytest.approx(expected)


def test_strategy_declines_a_score_that_exceeds_the_expansion_limit(monkeypatch):
    monkeypatch.setattr(rational, "_MAX_TERMS", 2)
    estimator = derive.mle("y ~ Normal(a, a); a > 0")
    expected = (np.sqrt(1 + 4 * np.mean(COUNTS**2)) - 1) / 2
    assert estimator.form == "implicit"
    monkeypatch.undo()
    assert estimator.fit(COUNTS).params["a"] == pytest.approx(expected)


def test_gumbel_with_an_inverse_scale_is_fitted():
    location, scale = stats.gumbel_r.fit(COUNTS)
    fit = derive.mle("y ~ Gumbel(a, 1/b); b > 0").fit(COUNTS)
    assert fit.params == pytest.approx({"a": location, "b": 1 / scale})
