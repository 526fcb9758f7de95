"""Models that are solved in other parameters, and answered in the user's own."""

import numpy as np
import pytest

import derive


def regression(count, variance="v"):
    slopes = " + ".join(f"b_{k}*t{k}_i" for k in range(count))
    return f"y_i ~ Normal(a + {slopes}, {variance})"


def test_named_slopes_are_least_squares_even_far_from_the_origin():
    random = np.random.default_rng(0)
    columns, y = random.integers(0, 50, (30, 6)), random.normal(size=30)
    estimator = derive.mle(regression(6))
    fit = estimator.fit({"y": y} | {f"t{k}": columns[:, k] + 1e8 for k in range(6)})
    expected, squares, *_ = np.linalg.lstsq(np.c_[np.ones(30), columns], y)
    assert (estimator.form, estimator.guarantee) == ("closed", "global")
    assert [fit.params[f"b_{k}"] for k in range(6)] == pytest.approx(expected[1:], rel=1e-6)
    assert fit.params["v"] == pytest.approx(squares[0] / 30, rel=1e-6)


def test_named_slopes_are_fitted_by_group():
    columns = np.random.default_rng(2).normal(size=(5, 24))
    data = dict(zip(("y", "t0", "t1", "t2", "t3"), columns, strict=True))
    fits = derive.mle(regression(4)).fit(data | {"site": [0] * 12 + [1] * 12}, by="site")
    expected = np.linalg.lstsq(np.c_[np.ones(12), columns[1:, 12:].T], columns[0, 12:])[0]
    assert fits.params["b_3"][1] == pytest.approx(expected[4])


def test_a_slope_in_sympy_names_its_columns_and_its_place():
    model = "y_i ~ Normal(b*t_i + c*u_i + d*w_i + g*z_i, 1)"
    assert (
        str(derive.mle(model).expr["c"])
        == "Coefficient(y[i], (t[i], u[i], w[i], z[i]), 1, 0, 0, 2)"
    )


def test_dependent_columns_are_refused():
    columns = np.random.default_rng(1).normal(size=(5, 12))
    data = dict(zip(("y", "t0", "t1", "t2"), columns, strict=False)) | {"t3": 2 * columns[1]}
    with pytest.raises(derive.DeriveError, match="not determine"):
        derive.mle(regression(4)).fit(data)


def test_the_page_grows_in_step_with_the_slopes():
    few, many = (len(derive.mle(regression(count)).latex()) for count in (4, 40))
    assert many < 10 * few


@pytest.mark.parametrize(
    "model",
    [
        "y_i ~ Normal(b*t_i + c*u_i + d*w_i + g*(t_i + u_i), 1)",
        "y_i ~ Bernoulli(Phi((b*t_i + c*u_i + d*w_i + g*z_i)/s)); s > 0",
        regression(5, "u + v") + "; u > 0; v > 0",
    ],
)
def test_many_slopes_can_still_be_unidentifiable(model):
    assert derive.mle(model).form == "unidentifiable"


@pytest.mark.parametrize(
    "model",
    ["x_i ~ Poisson(a); y_j ~ Poisson(b); a < b", "x_i ~ Poisson(a); y_j ~ Poisson(a + exp(b))"],
)
def test_a_strict_order_that_the_data_reverse_has_no_maximum(model):
    with pytest.raises(derive.NoMaximum, match="keeps rising"):
        derive.mle(model).fit(x=[3, 5], y=[1, 2, 0])


def test_a_parameter_that_a_zero_hides_is_refused():
    estimator = derive.mle("x_i ~ Bernoulli(p); y_j ~ Bernoulli(p*q); 0 <= q <= 1")
    assert estimator.fit(x=[1, 1, 0, 1], y=[0, 1]).params == pytest.approx({"p": 0.75, "q": 2 / 3})
    with pytest.raises(derive.DeriveError, match="do not determine q"):
        estimator.fit(x=[0, 0], y=[0])


def test_an_equation_defines_its_last_unknown_name():
    estimator = derive.mle("x ~ Multinomial([a, b, c]); a + b + c = 1")
    assert estimator.fit([2, 3, 5]).params == pytest.approx({"a": 0.2, "b": 0.3})
    assert r"\hat{c} &= 1 - \hat{a} - \hat{b}" in estimator.latex()
    assert str(estimator.of("c").function) == "-a - b + 1"
    shifted = derive.mle("x ~ Normal(a, 1); y ~ Normal(b, 1); a + b + c = 9; known c")
    assert shifted.fit(x=[4], y=[3], c=1).params == pytest.approx({"a": 4.5})


def test_the_checker_accepts_the_page():
    derive.assert_valid(derive.mle(regression(4)).latex())


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("offset", [0, -20, 2000])
def test_vertex_form_matches_polynomial_least_squares(sign, offset):
    x = np.arange(9.0)
    y = sign * (x - 3.3) ** 2 + np.random.default_rng(0).normal(size=9)
    curvature, slope, intercept = np.polyfit(x, y, 2)
    vertex = -slope / (2 * curvature)
    estimator = derive.mle("y_i ~ Normal(a + b*(x_i - c)^2, v)")
    params = estimator.fit(y=y, x=x + offset).params
    assert (estimator.form, estimator.guarantee) == ("closed", "global")
    assert [params["a"], params["b"], params["c"] - offset] == pytest.approx(
        [intercept - curvature * vertex**2, curvature, vertex], rel=1e-6
    )


@pytest.mark.parametrize(
    "model",
    [
        "y_i ~ Normal(a + b*I(g_i = 2), v)",
        "y_i ~ Normal(a + b*I(g_i = 2) + c*I(g_i = 3), v)",
        "y_i ~ Normal(a + b*I(t_i > 1000)*I(t_i < 1001), v)",
        "y_i ~ Normal(a + b*exp(-1000*t_i) + c*exp(-2000*t_i), v)",
        "y_i ~ Normal(a + b*floor(t_i/100), v)",
        "y_i ~ Normal(a + b*max(t_i - 7*pi, 0), v)",
        "y_i ~ Normal(a*t_i + b*|t_i|, v)",
        "x ~ Normal(k + a, 1); k integer; 0 < a < 1",
    ],
)
def test_identifiable_model_is_not_called_unidentifiable(model):
    assert derive.mle(model).form != "unidentifiable"


@pytest.mark.parametrize(
    "model",
    [
        "y_i ~ Normal(a + (b + c)*I(g_i = 2), v)",
        "y_i ~ Laplace(a*b*t_i, s)",
        "y_i ~ Normal(a*b*max(t_i - 50, 0), v)",
        "x ~ Categorical([a*b, 1 - a*b]); 0 < a < 1; 0 < b < 1",
    ],
)
def test_piecewise_model_can_be_unidentifiable(model):
    assert derive.mle(model).form == "unidentifiable"


def test_each_statistic_has_its_own_name():
    steps = derive.mle("y_i ~ Normal(a + b*t_i + c*t_i^2, v)").steps
    (lines,) = (step.lines for step in steps if step.rule == "Statistics")
    names = [line.partition("&")[0] for line in lines]
    assert len(set(names)) == len(names) == 5


def test_estimate_at_a_transformed_bound_is_that_bound():
    model = "y_i ~ Exponential(rate=b^(3/2)); 0.78 <= b <= 0.98"
    assert derive.mle(model).fit([0.1, 0.2]).params["b"] == 0.98
