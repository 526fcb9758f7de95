"""Separable objectives, which are searched one level at a time, against SciPy."""

from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import derive

mle, posterior = cache(derive.mle), cache(derive.map)
GAMMA = "y_i ~ Gamma(a[g_i], rate=b[g_i])"
CAUCHY = "y_i ~ Cauchy(m[g_i], s[g_i])"


@pytest.fixture
def random():
    return np.random.default_rng(2)


def fit_gamma(y):
    shape, _, scale = stats.gamma.fit(y, floc=0)
    return shape, 1 / scale


def minimize(function, start):
    options = {"xatol": 1e-9, "fatol": 1e-13}
    return optimize.minimize(function, start, method="Nelder-Mead", options=options).x


def test_gamma_levels_of_unequal_size_match_scipy(random):
    g = random.permutation(np.repeat(np.arange(6), [5, 6, 6, 40, 45, 5000]))
    y = random.gamma(1 + g, 2.0**g)
    fit = mle(GAMMA).fit(y=y, g=g)
    expected = np.array([fit_gamma(y[g == k]) for k in range(6)])
    assert np.column_stack([fit.params["a"], fit.params["b"]]) == pytest.approx(expected)


def test_weights_count_as_repeated_rows(random):
    g, y, weights = np.arange(40) % 3, random.gamma(2, size=40), random.integers(4, size=40)
    fit = mle(GAMMA).fit(y=y, g=g, weights=weights)
    expected = [fit_gamma(np.repeat(y, weights * (g == k)))[0] for k in range(3)]
    assert fit.params["a"] == pytest.approx(expected)


def test_cauchy_levels_match_scipy_in_the_export_too(random):
    g = random.integers(4, size=100)
    y = 100 * g + (1 + g) * random.standard_cauchy(100)
    namespace = {}
    exec(mle(CAUCHY).export("numpy"), namespace)
    for params in (mle(CAUCHY).fit(y=y, g=g).params, namespace["estimate"](y=y, g=g)):
        for k in range(4):
            expected = minimize(lambda x, k=k: stats.cauchy.nnlf(x, y[g == k]), [100 * k + 1, 2])
            assert [params["m"][k], params["s"][k]] == pytest.approx(expected, abs=1e-5)


def test_prior_with_a_constant_for_each_level(random):
    g, y, centers = np.arange(30) % 3, random.logistic(size=30), np.array([-2.0, 0, 3])
    model = "y_i ~ Logistic(m[g_i], 1); m_k ~ Normal(c_k, w)"
    fit = posterior(model).fit(y=y, g=g, c=centers, w=0.5)
    for k in range(3):
        expected = minimize(
            lambda x, k=k: stats.logistic.nnlf((x[0], 1), y[g == k]) + (x[0] - centers[k]) ** 2,
            [0.1],
        )
        assert fit.params["m"][k] == pytest.approx(expected[0], abs=1e-6)


def test_empty_cell_has_the_mode_of_its_prior():
    data = {"y": [1, 2, 4, 3], "g": [0, 0, 1, 1], "h": [0, 1, 0, 0]}
    fit = posterior("y_i ~ Logistic(m[g_i, h_i], 1); m ~ Normal(7, 100)").fit(**data)
    assert fit.params["m"][1, 1] == pytest.approx(7)
    with pytest.raises(derive.DeriveError, match="g = 1, h = 1"):
        mle("y_i ~ Logistic(m[g_i, h_i], 1)").fit(**data)


def test_each_class_and_column_is_a_level(random):
    y, x = np.arange(40) % 2, random.gamma(3, size=(40, 3))
    fit = mle("x_{ij} ~ Gamma(a[y_i, j], rate=b[y_i, j])").fit(x=x, y=y)
    expected = [[fit_gamma(x[y == k, j])[0] for j in range(3)] for k in range(2)]
    assert fit.params["a"] == pytest.approx(np.array(expected))


def test_ragged_groups(random):
    y = [random.gamma(2, size=size) for size in (5, 9, 20)]
    fit = mle("y_{ij} ~ Gamma(a_i, rate=b_i), i = 1, ..., k, j = 1, ..., n_i").fit(y=y)
    assert fit.params["a"] == pytest.approx([fit_gamma(each)[0] for each in y])


def test_logistic_regression_for_each_level(random):
    g, t = np.arange(200) % 2, random.normal(5, size=200)
    y = random.binomial(1, special.expit((t - 5) * (1 + g)))
    X = sm.add_constant(t)
    expected = np.array([sm.Logit(y[g == k], X[g == k]).fit(disp=False).params for k in range(2)])
    scalars = mle("y_i ~ Bernoulli(sigmoid(a[g_i] + b[g_i]*t_i))").fit(y=y, g=g, t=t).params
    assert np.column_stack([scalars["a"], scalars["b"]]) == pytest.approx(expected)
    vectors = mle("y_i ~ Bernoulli(sigmoid(w[g_i]^T x_i))").fit(y=y, g=g, x=X).params
    assert vectors["w"] == pytest.approx(expected)


def test_curve_for_each_level_matches_scipy(random):
    g, t = np.arange(40) % 2, random.uniform(0, 500, 40)
    y = 30 * (1 + g) * np.exp(-0.01 * t) + random.normal(size=40)
    fit = mle("y_i ~ Normal(a[g_i]*exp(-b[g_i]*t_i), v[g_i])").fit(y=y, g=g, t=t)
    for k in range(2):
        expected, _ = optimize.curve_fit(
            lambda t, a, b: a * np.exp(-b * t), t[g == k], y[g == k], [30, 0.01]
        )
        assert [fit.params["a"][k], fit.params["b"][k]] == pytest.approx(expected, rel=1e-4)


def test_level_without_a_maximum_is_named():
    g, t = np.repeat(["ash", "elm"], 4), np.tile([1, 2, 3, 4], 2)
    model = "y_i ~ Bernoulli(sigmoid(a[g_i] + b[g_i]*t_i))"
    with pytest.raises(derive.NoMaximum, match=r"b → ∞.* for g = 'elm'$"):
        mle(model).fit(y=[0, 1, 0, 1, 0, 0, 1, 1], g=g, t=t)


def test_level_with_two_maxima_is_named():
    fit = mle("y_i ~ Cauchy(m[g_i], 1)").fit(y=[0, 0.5, -5, 5], g=["ash", "ash", "elm", "elm"])
    assert not fit.unique
    assert [fit.params["m"][0], abs(fit.params["m"][1])] == pytest.approx([0.25, 24**0.5])
    assert any(note.endswith("for g = 'elm'") for note in fit.notes)
