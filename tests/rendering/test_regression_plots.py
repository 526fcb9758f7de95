"""The curves of regression plots, against their formulas."""

import numpy as np
import pytest

import derive

T = np.array([0.0, 1, 2, 3, 4, 5])
Y = np.array([0.5, 0.9, 2.6, 2.8, 4.4, 4.6])


def test_linear_fit_has_a_curve_profiles_and_a_quantile_plot():
    curve, _, slope_profile, _, quantiles = (
        derive.mle("y_i ~ Normal(a + b*t_i, v)").fit(y=Y, t=T).plot().axes
    )
    line = np.polyfit(T, Y, 1)
    grid, means = curve.lines[1].get_data()
    assert len(grid) == 200 and means == pytest.approx(np.polyval(line, grid))
    slopes, levels = slope_profile.lines[0].get_data()
    variances = np.var(Y - slopes[:, None] * T, axis=1)
    assert levels == pytest.approx(-3 * np.log(2 * np.pi * np.e * variances), abs=0.02)
    residuals = np.sort(Y - np.polyval(line, T))
    assert quantiles.lines[0].get_ydata() == pytest.approx(residuals / residuals.std())


def test_binary_responses_are_drawn_as_proportions():
    fit = derive.mle("y_i ~ Bernoulli(sigmoid(b*t_i))").fit(y=[0, 1, 1, 1, 0], t=[1, 1, 2, 2, 2])
    points = fit.plot().axes[0].collections[0].get_offsets()
    assert np.asarray(points) == pytest.approx(np.array([[1, 1 / 2], [2, 2 / 3]]))


def test_censored_regression_has_its_median():
    model = "y_i ~ Censored(Exponential(exp(b*t_i)), observed=d_i)"
    fit = derive.mle(model).fit(y=Y, t=T, d=Y < 4)
    _, censored, median = fit.plot().axes[0].lines
    assert list(censored.get_ydata()) == [4.4, 4.6]
    grid, values = median.get_data()
    assert values == pytest.approx(np.log(2) * np.exp(-fit.params["b"] * grid))
