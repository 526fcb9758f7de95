import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import derive

RNG = np.random.default_rng(3)
X = RNG.gamma(3, 1, 12)
TAILS = np.array([0.975, 0.025])


def test_exact_intervals_of_a_regression():
    design = np.column_stack([np.ones(12), RNG.normal(size=12)])
    expected = sm.OLS(X, design).fit()
    actual = derive.mle("y ~ N(X*b, v); matrix X").fit(y=X, X=design).intervals(method="exact")
    assert np.transpose(actual["b"]) == pytest.approx(expected.conf_int())
    assert actual["v"] == pytest.approx(expected.ssr / stats.chi2.ppf(TAILS, 10))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("x ~ Exponential(mean=theta)", 2 * X.sum() / stats.chi2.ppf(TAILS, 24)),
        ("x ~ Uniform(0, theta)", [X.max(), X.max() / 0.05 ** (1 / 12)]),
        ("f(x) = exp(theta - x), x >= theta", [X.min() + np.log(0.05) / 12, X.min()]),
    ],
)
def test_exact_interval_from_a_pivot(model, expected):
    estimator = derive.mle(model)
    assert estimator.fit(X).intervals(method="exact")["theta"] == pytest.approx(expected)
    assert "an exact 95" in estimator.intervals(method="exact").latex()


@pytest.mark.parametrize("successes", [0, 6, 20])
def test_clopper_pearson(successes):
    actual = derive.mle("x ~ Binomial(20, p)").fit([successes]).intervals(0.9, "exact")["p"]
    assert actual == pytest.approx(tuple(stats.binomtest(successes, 20).proportion_ci(0.9)))


def test_exact_interval_of_each_level():
    fit = derive.mle("y_i ~ Poisson(r[g_i])").fit(y=[1, 4, 0, 0], g=["a", "a", "b", "b"])
    low, high = fit.intervals(method="exact")["r"]
    assert low == pytest.approx([stats.chi2.ppf(0.025, 10) / 4, 0])
    assert high == pytest.approx(stats.chi2.ppf(0.975, [12, 2]) / 4)


def test_stated_summaries():
    estimator = derive.mle("x ~ Exponential(mean=theta); n = 20; xbar = 3.2")
    expected = 128 / stats.chi2.ppf(TAILS, 40)
    assert estimator.fit().intervals(method="exact")["theta"] == pytest.approx(expected)
    assert f"{expected[0]:.4f}".rstrip("0") in estimator.intervals(method="exact").latex()


def test_profile_with_a_nuisance_parameter():
    def compute_profile(shape):
        return stats.gamma.logpdf(X, shape, scale=X.mean() / shape).sum()

    fit = derive.mle("x ~ Gamma(a, b)").fit(X)
    threshold = fit.loglik - stats.chi2.ppf(0.95, 1) / 2
    expected = [
        optimize.brentq(lambda a: compute_profile(a) - threshold, fit.params["a"], end)
        for end in (0.01, 100)
    ]
    assert fit.intervals(method="profile")["a"] == pytest.approx(expected)


def test_profile_at_a_boundary_and_by_group():
    fit = derive.mle("x ~ Poisson(r)").fit(x=[0, 0, 0, 0, 0], by=[1, 1, 1, 1, 2])
    low, high = fit.intervals(method="profile")["r"]
    assert list(low) == [0, 0]
    assert high == pytest.approx(stats.chi2.ppf(0.95, 1) / np.array([8, 2]))


def test_coverage():
    estimator = derive.mle("x ~ Rayleigh(s)")
    fit = estimator.fit(x=RNG.rayleigh(2, 600), by=np.arange(600) // 3)
    low, high = fit.intervals(0.5, "exact")["s"]
    assert stats.binomtest(int(np.sum((low < 2) & (high > 2))), 200).pvalue > 0.01


@pytest.mark.parametrize(
    ("model", "method", "message"),
    [
        ("x ~ Uniform(0, theta)", "profile", "support"),
        ("x ~ Gamma(a, b)", "exact", "no pivot"),
        ("x ~ Exponential(r)", "bootstrap", "wald, profile, exact"),
    ],
)
def test_unavailable_interval(model, method, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.mle(model).fit(X).intervals(method=method)
