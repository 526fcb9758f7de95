"""Supports whose bound depends on several parameters and on a covariate."""

import numpy as np
import pytest
from scipy import optimize

import derive

COVARIATE = np.array([0.5, 1.0, 1.5, 2.0, 3.0, 4.0])
RESPONSE = np.array([2.4, 2.1, 4.9, 3.3, 7.5, 6.1])


def test_pareto_minimum_with_a_covariate_solves_a_linear_program():
    design = np.column_stack([np.ones(6), np.log(COVARIATE)])
    log_a, b = optimize.linprog(
        -design.sum(axis=0), design, np.log(RESPONSE), bounds=(None, None)
    ).x
    fit = derive.mle("y_i ~ Pareto(a*t_i^b, 3); a > 0; t_i > 0").fit(y=RESPONSE, t=COVARIATE)
    assert fit.params == pytest.approx({"a": np.exp(log_a), "b": b}, rel=1e-6)


def test_uniform_regression_minimizes_the_range_of_the_residuals():
    rows = np.column_stack([np.ones(6), COVARIATE, np.zeros(6)])
    constraints = np.vstack([rows, -rows - [0, 0, 1]])
    expected = optimize.linprog(
        [0, 0, 1], constraints, np.r_[RESPONSE, -RESPONSE], bounds=(None, None)
    ).x
    fit = derive.mle("y_i ~ Uniform(a + b*t_i, a + b*t_i + w)").fit(y=RESPONSE, t=COVARIATE)
    assert [fit.params[name] for name in "abw"] == pytest.approx(expected, rel=1e-6)
