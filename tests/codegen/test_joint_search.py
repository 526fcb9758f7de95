"""Joint searches over labelled arrays and matrices, against statsmodels and SciPy."""

from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats

import derive
from derive.runtime.optimize import hessians

mle = cache(derive.mle)
TWO_WAY = "y_i ~ Poisson(exp(a[g_i] + b[h_i]))"
LOGISTIC = "y_i ~ Bernoulli(sigmoid(a[g_i] + b*t_i))"
PAIRED = "y_i ~ Bernoulli(sigmoid(s[u_i] - s[v_i]))"
SOFTMAX = "y ~ Categorical(softmax(X*W))"


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.fixture(params=["dense", "arrow"])
def layout(request, monkeypatch):
    if request.param == "arrow":
        monkeypatch.setattr(hessians, "MIN_ARROW_COORDINATES", 1)


def fit_glm(y, columns, family, **options):
    return sm.GLM(y, np.column_stack(columns), family, **options).fit(tol=1e-12).params


def test_case_specific_distributions_are_searched_on_their_rows(random):
    x, y = random.gamma(3, size=80), np.arange(80) % 2
    model = "x | y=0 ~ Gamma(a, b); x | y=1 ~ Weibull(k, s); y ~ Bernoulli(p)"
    params = mle(model).fit(x=x, y=y).params
    assert params["a"] == pytest.approx(stats.gamma.fit(x[::2], floc=0)[0])
    assert params["k"] == pytest.approx(stats.weibull_min.fit(x[1::2], floc=0)[0], rel=1e-4)


def test_two_factors_match_a_poisson_glm(random, layout):
    g, h = random.integers(6, size=200), random.integers(3, size=200)
    y, weights = random.poisson(np.exp(0.3 * g - 0.5 * h)), random.integers(1, 4, 200)
    fit = mle(TWO_WAY).fit(y=y, g=g, h=h, weights=weights)
    columns = [np.eye(6)[g], np.eye(3)[h, 1:]]
    expected = fit_glm(y, columns, sm.families.Poisson(), freq_weights=weights)
    assert fit.unique
    assert fit.params["b"][0] == 0
    assert [*fit.params["a"], *fit.params["b"][1:]] == pytest.approx(expected, abs=1e-7)


def test_factor_and_slope_match_a_logistic_glm(random, layout):
    g, t = random.integers(5, size=300), random.normal(size=300)
    y = random.binomial(1, special.expit(0.4 * g - 1 + t))
    fit = mle(LOGISTIC).fit(y=y, g=g, t=t)
    expected = fit_glm(y, [np.eye(5)[g], t], sm.families.Binomial())
    assert [*fit.params["a"], fit.params["b"]] == pytest.approx(expected, abs=1e-7)


def test_covariate_beside_a_factor_may_lie_far_from_zero(random):
    g, t = random.integers(3, size=200), random.integers(10, size=200)
    y = random.binomial(1, special.expit(0.4 * g - 2 + 0.4 * t))
    fit = mle(LOGISTIC).fit(y=y, g=g, t=t + 1.7e9)
    expected = fit_glm(y, [np.eye(3)[g], t], sm.families.Binomial())
    assert fit.unique
    assert fit.params["b"] == pytest.approx(expected[-1], rel=1e-5)


def test_level_with_one_outcome_is_named_beside_a_slope():
    g, t = np.repeat(["ash", "elm"], 4), np.tile([1, 2, 3, 4], 2)
    with pytest.raises(derive.NoMaximum, match=r"as a\[elm\] → ∞$"):
        mle(LOGISTIC).fit(y=[0, 1, 0, 1, 1, 1, 1, 1], g=g, t=t)


def test_two_vectors_beside_a_shared_parameter(random, layout):
    g, (t, u) = random.integers(3, size=300), random.normal(size=(2, 300))
    y = random.poisson(np.exp(0.3 * g + 0.2 * g * t - 0.5 * u))
    fit = mle("y_i ~ Poisson(exp(a[g_i] + b[g_i]*t_i + c*u_i))").fit(y=y, g=g, t=t, u=u)
    expected = fit_glm(y, [np.eye(3)[g], np.eye(3)[g] * t[:, None], u], sm.families.Poisson())
    actual = np.hstack([fit.params[name] for name in "abc"])
    assert actual == pytest.approx(expected, abs=1e-7)


def test_paired_comparisons_match_a_logistic_glm(random):
    u = random.integers(5, size=300)
    v = (u + random.integers(1, 5, 300)) % 5
    y = random.binomial(1, special.expit(0.5 * (u - v)))
    fit = mle(PAIRED).fit(y=y, u=u, v=v)
    expected = fit_glm(y, [(np.eye(5)[u] - np.eye(5)[v])[:, 1:]], sm.families.Binomial())
    assert fit.params["s"] == pytest.approx([0, *expected], abs=1e-7)


def test_softmax_regression_matches_statsmodels(random):
    X = np.column_stack([np.ones(400), random.normal(size=(400, 2))])
    y = (X @ random.normal(size=(3, 4)) + random.gumbel(size=(400, 4))).argmax(axis=1)
    fit = mle(SOFTMAX).fit(y=y, X=X)
    expected = sm.MNLogit(y, X).fit(disp=False).params
    assert fit.unique
    assert not fit.params["W"][:, 0].any()
    assert fit.params["W"][:, 1:] == pytest.approx(expected, abs=1e-6)


def test_shared_shape_solves_the_profile_equation(random):
    g = random.integers(4, size=120)
    y = random.gamma(2.5, 1 + g)
    means = np.bincount(g, y) / np.bincount(g)
    gap = np.log(means[g] / y).mean()
    shape = optimize.brentq(lambda k: np.log(k) - special.digamma(k) - gap, 0.1, 100)
    fit = mle("y_i ~ Gamma(k, rate=b[g_i])").fit(y=y, g=g)
    assert fit.params["k"] == pytest.approx(shape)
    assert fit.params["b"] == pytest.approx(shape / means)


def test_distant_locations_with_a_shared_scale(random, layout):
    g, centers = np.arange(90) % 3, np.array([-4e3, 10, 7e5])
    y = centers[g] + random.standard_cauchy(90)
    fit = mle("y_i ~ Cauchy(m[g_i], s)").fit(y=y, g=g)
    expected = optimize.minimize(
        lambda x: -stats.cauchy.logpdf(y - centers[g], x[g], np.exp(x[3])).sum(), np.zeros(4)
    ).x
    assert fit.params["m"] - centers == pytest.approx(expected[:3], abs=1e-4)
    assert fit.params["s"] == pytest.approx(np.exp(expected[3]), rel=1e-4)


def test_more_levels_than_a_dense_hessian_allows(random):
    count = hessians.MAX_DENSE_COORDINATES + 500
    g, t = np.repeat(np.arange(count), 6), random.normal(size=6 * count)
    y = np.where(
        np.arange(len(g)) % 6 < 2, np.arange(len(g)) % 2, t + random.logistic(size=len(g)) > 0
    )
    fit = mle(LOGISTIC).fit(y=y, g=g, t=t)
    residuals = y - special.expit(fit.params["a"][g] + fit.params["b"] * t)
    assert abs(np.append(np.bincount(g, residuals), residuals @ t)).max() < 1e-6


def test_too_many_coupled_entries_are_refused():
    u = np.arange(5000)
    with pytest.raises(derive.DeriveError, match="4,999 entries of s jointly"):
        mle(PAIRED).fit(y=u % 2, u=u, v=np.roll(u, 1))


def test_level_with_only_zero_counts_is_named(layout):
    g, h = np.repeat(["ash", "elm", "oak"], 4), np.tile([0, 1], 6)
    with pytest.raises(derive.NoMaximum, match=r"as a\[elm\] → −∞$"):
        mle(TWO_WAY).fit(y=[1, 3, 2, 4, 0, 0, 0, 0, 5, 2, 2, 6], g=g, h=h)


def test_undefeated_player_is_named():
    u, v = ["ann", "ann", "bob", "bob", "cy", "cy"], ["bob", "bob", "cy", "cy", "ann", "ann"]
    with pytest.raises(derive.NoMaximum, match=r"as s\[cy\] → ∞$"):
        mle(PAIRED).fit(y=[1, 0, 0, 0, 1, 1], u=u, v=v)


def test_separated_class_has_no_maximum():
    X = np.column_stack([np.ones(9), np.arange(9.0)])
    with pytest.raises(derive.NoMaximum, match=r"W\[1, 2\] → ∞"):
        mle(SOFTMAX).fit(y=[0, 1, 0, 1, 1, 0, 2, 2, 2], X=X)


def test_factor_confounded_with_a_covariate_is_not_unique(random, layout):
    g = np.arange(60) % 3
    assert not mle(LOGISTIC).fit(y=random.integers(2, size=60), g=g, t=g**2).unique


def test_scale_of_a_known_covariance_matches_scipy(random):
    V = np.ones((3, 3)) + 0.1 * np.eye(3)
    x = random.multivariate_normal(np.zeros(3), 2 * V, 40)
    model = "x ~ MVNormal(mu, s*V); known V; s ~ Weibull(3, 1)"
    fit = derive.map(model).fit(x=x, V=V, mu=np.zeros(3))

    def compute_loss(s):
        log_likelihood = stats.multivariate_normal.logpdf(x, cov=s * V).sum()
        return -log_likelihood - stats.weibull_min.logpdf(s, 3)

    expected = optimize.minimize_scalar(compute_loss, bounds=(0.1, 10)).x
    assert fit.params["s"] == pytest.approx(expected, rel=1e-4)
