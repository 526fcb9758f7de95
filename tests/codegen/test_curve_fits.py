"""Nonlinear regressions without starting values, and maxima that a symmetry duplicates."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize

import derive

mle = cache(derive.mle)
TWO_EXPONENTIALS = "y_i ~ Normal(a*exp(-b*t_i) + c*exp(-d*t_i), v)"
TIMES = np.linspace(0, 10, 60)


def simulate_decay(row_count=60):
    t = np.linspace(0, 10, row_count)
    return {
        "t": t,
        "y": np.random.default_rng(0).normal(9 * np.exp(-2 * t) + 2 * np.exp(-t / 5), 0.03),
    }


@pytest.mark.parametrize(
    ("formula", "function", "truth", "t", "noise", "is_unique"),
    [
        pytest.param(
            "a*sin(2*pi*t_i/p) + b*cos(2*pi*t_i/p) + c*sin(2*pi*t_i/q)",
            lambda t, a, b, c, p, q: (
                a * np.sin(2 * np.pi * t / p)
                + b * np.cos(2 * np.pi * t / p)
                + c * np.sin(2 * np.pi * t / q)
            ),
            [1, 2, 1, 7.3, 31],
            np.arange(150.0),
            1,
            False,
            id="periods",
        ),
        pytest.param(
            "a*(b + t_i)^(-1/c)",
            lambda t, a, b, c: a * (b + t) ** (-1 / c),
            [-2000, 40, 0.9],
            np.linspace(7, 13, 100),
            1e-3,
            True,
            id="ill-conditioned",
        ),
        pytest.param(
            "a*exp(b/(t_i + c))",
            lambda t, a, b, c: a * np.exp(b / (t + c)),
            [0.005, 6000, 340],
            np.linspace(50, 125, 16),
            2,
            True,
            id="badly-scaled",
        ),
        pytest.param(
            "a/(1 + ((t_i - m)/w)^2) + b/(1 + ((t_i - k)/u)^2)",
            lambda t, a, m, w, b, k, u: a / (1 + ((t - m) / w) ** 2) + b / (1 + ((t - k) / u) ** 2),
            [5, 1520, 3, 2, 1580, 8],
            np.linspace(1400, 1700, 200),
            0.2,
            False,
            id="narrow-peaks",
        ),
        pytest.param(
            "a*k/(k - r)*(exp(-r*t_i) - exp(-k*t_i))",
            lambda t, a, k, r: a * k / (k - r) * (np.exp(-r * t) - np.exp(-k * t)),
            [10, 1.5, 0.1],
            np.geomspace(0.25, 24, 11),
            0.3,
            False,
            id="exchangeable-rates",
        ),
    ],
)
def test_curve_fit_matches_scipy_started_at_truth(formula, function, truth, t, noise, is_unique):
    y = np.random.default_rng(1).normal(function(t, *truth), noise)
    expected = optimize.least_squares(
        lambda point: function(t, *point) - y, truth, method="lm", ftol=1e-15, xtol=1e-15
    )
    fit = mle(f"y_i ~ Normal({formula}, v)").fit(y=y, t=t)
    assert fit.params["v"] == pytest.approx(2 * expected.cost / len(t), rel=1e-6)
    assert fit.unique == is_unique


def test_nearly_exact_curve_recovers_rates():
    y = np.round(9 * np.exp(-2 * TIMES) + 2 * np.exp(-TIMES / 5), 11)
    fit = mle(TWO_EXPONENTIALS).fit(y=y, t=TIMES)
    assert sorted([fit.params["b"], fit.params["d"]]) == pytest.approx([0.2, 2], rel=1e-8)
    assert not fit.unique


def test_ordering_constraint_selects_one_labelling():
    fit = mle(TWO_EXPONENTIALS + "; b < d").fit(simulate_decay())
    assert fit.unique
    assert [fit.params["b"], fit.params["d"]] == pytest.approx([0.2, 2], rel=0.05)


def test_rate_and_time_constant_are_exchangeable():
    assert not mle("y_i ~ Normal(a*exp(-t_i/b) + c*exp(-d*t_i), v)").fit(simulate_decay()).unique


def test_exchangeable_components_are_detected_in_large_samples_and_groups():
    data = simulate_decay(20_000)
    assert not mle(TWO_EXPONENTIALS).fit(data).unique
    assert not mle(TWO_EXPONENTIALS).fit(simulate_decay(), by=np.arange(60) % 2).unique.any()


def test_sign_symmetry_returns_positive_width():
    y = np.random.default_rng(0).normal(np.exp(-((TIMES - 4) ** 2) / 2), 0.01)
    fit = mle("y_i ~ Normal(a/s*exp(-((t_i - m)/s)^2/2), v)").fit(y=y, t=TIMES)
    assert not fit.unique
    assert [fit.params[name] for name in "ams"] == pytest.approx([1, 4, 1], rel=0.02)


def test_unbounded_phase_is_not_unique():
    y = np.random.default_rng(0).normal(2 * np.sin(TIMES + 1), 0.1)
    model = "y_i ~ Normal(a*sin(t_i + c), v); a > 0"
    assert not mle(model).fit(y=y, t=TIMES).unique
    assert mle(model + "; 0 < c < 6").fit(y=y, t=TIMES).unique


EXPONENTIAL_MIXTURE = "f(x) = p*a*exp(-a*x) + (1-p)*b*exp(-b*x), x > 0; 0 < p < 1; a > 0; b > 0"


def test_mixture_labels_are_exchangeable():
    x = np.random.default_rng(0).exponential([1, 1, 20], (100, 3)).ravel()
    fit = mle(EXPONENTIAL_MIXTURE).fit(x)
    assert not fit.unique
    assert f"p = {1 - fit.params['p']:.6g}" in fit.notes[0]


def test_underdispersed_mixture_reduces_to_one_component():
    x = np.random.default_rng(0).gamma(3, 1, 50)
    fit = mle(EXPONENTIAL_MIXTURE).fit(x)
    assert not fit.unique
    assert fit.loglik == pytest.approx(-len(x) * (1 + np.log(x.mean())))


def test_phase_is_reduced_modulo_its_period():
    t = TIMES + 100
    y = np.random.default_rng(0).normal(2 * np.sin(3 * t + 1), 1e-3)
    fit = mle("y_i ~ Normal(a*sin(w*t_i + c), v); a > 0").fit(y=y, t=t)
    assert [fit.params[name] for name in "awc"] == pytest.approx([2, 3, 1], abs=0.02)


def test_constant_response_has_no_maximum():
    with pytest.raises(derive.NoMaximum, match="fits these data exactly"):
        mle("y_i ~ Normal(a*exp(-b*t_i) + c, v)").fit(y=np.full(60, 3.0), t=TIMES)


def test_least_absolute_deviations_curve_ignores_outlier():
    y = 5 * np.exp(-TIMES / 3) + 1 + 4 * (np.arange(60) == 20)
    fit = mle("y_i ~ Laplace(a*exp(-b*t_i) + c, s)").fit(y=y, t=TIMES)
    assert fit.params == pytest.approx({"a": 5, "b": 1 / 3, "c": 1, "s": 4 / 60}, rel=1e-6)
