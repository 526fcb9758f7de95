"""Searches with kinks or constraints: feasibility, uniqueness, and suprema at open bounds."""

import numpy as np
import pytest
from scipy import optimize, stats

import derive


def minimize_on_interval(function, low, high):
    options = {"xatol": 1e-11}
    return optimize.minimize_scalar(function, bounds=(low, high), options=options).x


def test_maximum_created_by_smoothing_is_not_a_tie():
    y = np.array([1.95, 1.01, 1.03, 1.11, 1.15, 1.72, 0.63, 1.06, 1.4, 1.3, 0.9, 2.1, 1.2, 1.5, 1])
    fit = derive.map("y_i ~ InverseGaussian(1 + (a - 1)^2, 3); a ~ Laplace(0, 1/2)").fit(y=y)

    def compute_loss(a):
        return 2 * abs(a) - stats.invgauss.logpdf(y, (1 + (a - 1) ** 2) / 3, scale=3).sum()

    assert fit.unique
    assert fit.params["a"] == pytest.approx(minimize_on_interval(compute_loss, 0, 1), abs=1e-6)


def test_inflection_point_is_not_a_tie():
    model = "f(y_i) = exp(-(y_i - a^3)/(b*t_i))/(b*t_i), y_i >= a^3; t_i > 0; b > 0"
    t = [0.865, 0.863, 2.341, 1.304, 2.304, 0.506, 0.873, 0.705]
    y = [1.2232, 3.371, 8.7698, 1.7971, 2.0776, 0.8067, 1.0482, 0.7174]
    fit = derive.mle(model).fit(t=t, y=y)
    assert fit.unique
    assert fit.params["a"] ** 3 == pytest.approx(min(y))


def test_failed_continuation_of_a_lower_candidate_is_ignored():
    model = "y_i ~ Uniform(a^3, a^3 + 1 + b); 0 < b; a ~ Laplace(0, 1/2); b ~ Gamma(3, 2)"
    y = np.linspace(0.22183, 3.61807, 30)
    fit = derive.map(model).fit(y=y)
    assert fit.params == pytest.approx({"a": y[0] ** (1 / 3), "b": np.ptp(y) - 1})


def test_supremum_at_open_bound_with_kinks_has_no_maximum():
    # The spread is in proportion to t², so the intercept of the scale would be negative.
    t = np.repeat([0.5, 1, 2, 3], 2)
    y = t**2 * np.tile([1, -1], 4)
    with pytest.raises(derive.NoMaximum, match="c → 0"):
        derive.mle("y_i ~ Laplace(a, c + b*t_i); 0 < b; 0 < c").fit(y=y, t=t)


def test_joint_divergence_to_open_bounds_has_no_maximum():
    # The likelihood depends on b/(1 - c) alone, and the prior of b decreases.
    model = (
        "y_i ~ Normal(a, precision=sqrt(b/(1 - c))); 0 < a; 0 < b < 1; 0 < c < 1; "
        "a ~ InverseGamma(2, 3); b ~ Beta(1, 2); c ~ Uniform(0, 1); b <= a"
    )
    with pytest.raises(derive.NoMaximum, match="b → 0"):
        derive.map(model).fit(y=[1.3303, 1.3852, 2.1133, 1.1489])


def test_divergence_beside_an_integer_has_no_maximum():
    t, u = np.arange(1.0, 9), np.array([1, -1, -1, 1, 1, -1, -1, 1])
    model = "y_i ~ Normal(a*u_i + c*t_i/(w + t_i), sd=2); 1 < w; a integer"
    with pytest.raises(derive.NoMaximum, match="w → ∞"):
        derive.mle(model).fit(y=2 * u + t + t**2 / 20, t=t, u=u)


@pytest.mark.parametrize("curve", ["a + b*log(t_i)", "a*t_i/(b + t_i)", "b*(t_i - a)^2"])
def test_constant_objective_finds_a_feasible_point(curve):
    functions = {
        "a + b*log(t_i)": lambda a, b: a + b * np.log(t),
        "a*t_i/(b + t_i)": lambda a, b: a * t / (b + t),
        "b*(t_i - a)^2": lambda a, b: b * (t - a) ** 2,
    }
    random = np.random.default_rng(0)
    t = random.uniform(0.3, 2.5, 60)
    y = functions[curve](7.3, 1.9) + random.random(60)
    fit = derive.mle(f"y_i ~ Uniform({curve}, {curve} + 1); b > 0").fit(y=y, t=t)
    residuals = y - functions[curve](**fit.params)
    assert not fit.unique
    assert 0 <= residuals.min() <= residuals.max() <= 1


def test_infeasible_constraints_are_refused():
    with pytest.raises(derive.DeriveError, match="found no value of a, b"):
        derive.mle("y_i ~ Uniform(a + b*t_i, a + b*t_i + 1)").fit(y=[0, 5, 0], t=[1, 2, 3])


@pytest.mark.parametrize("t", [0.3, 2, 50])
def test_exponent_of_a_constant_covariate_is_not_unique(t):
    y = [1, 2, 3, 2.5, 1.2, 2.2]
    fit = derive.mle("y_i ~ Normal(a*t_i^b, v)").fit(y=y, t=np.full(6, t))
    assert not fit.unique
    assert fit.params["a"] * t ** fit.params["b"] == pytest.approx(np.mean(y))
