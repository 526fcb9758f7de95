import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import derive

RNG = np.random.default_rng(7)
X, Y = RNG.gamma(3, 1, 12), RNG.gamma(3, 1.5, 9)
GROUPS = np.array(["elm", "oak", "red ash"] * 4)
DESIGN = np.column_stack([np.ones(40), RNG.normal(size=(40, 2))])
RESPONSE = DESIGN @ [0.3, 0.5, 0] + RNG.normal(size=40)


def assert_exact(result, expected):
    actual = result.statistics["exact"], result.p_values["exact"]
    assert actual == pytest.approx((expected.statistic, expected.pvalue), rel=1e-7)


def test_one_sample_t_test_and_its_size():
    test = derive.hypothesis_test("x ~ N(theta, sigma^2); H0: theta = theta_0")
    assert_exact(test.fit(x=X, theta_0=2), stats.ttest_1samp(X, 2))
    assert r"t_{n - 1}" in test.latex()
    samples = np.random.default_rng(1).normal(2, 3, (200, 4))
    p_values = [test.fit(x=each, theta_0=2).p_values["exact"] for each in samples]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("null", "alternative"),
    [("a = b", "two-sided"), ("a >= b", "less"), ("H0: a = b vs H1: b < a", "greater")],
)
def test_two_sample_t_test(null, alternative):
    result = derive.hypothesis_test("x_i ~ N(a, v); y_j ~ N(b, v)", null).fit(x=X, y=Y)
    assert_exact(result, stats.ttest_ind(X, Y, alternative=alternative))
    assert result.df == {"lr": 1, "wald": 1, "score": 1, "exact": 19}


def test_equal_levels_is_analysis_of_variance():
    result = derive.hypothesis_test("y_i ~ N(mu[g_i], v)", "mu_1 = ... = mu_K").fit(y=X, g=GROUPS)
    assert_exact(result, stats.f_oneway(*(X[each == GROUPS] for each in set(GROUPS))))
    assert result.df["exact"] == (2, 9)


def test_contrast_of_labeled_entries():
    test = derive.hypothesis_test("y_i ~ N(mu[g_i], v)", "mu[elm] = mu[red ash]")
    expected = sm.OLS(X, np.eye(3)[[0, 1, 2] * 4]).fit().t_test([1, 0, -1])
    assert test.fit(y=X, g=GROUPS).statistics["exact"] == pytest.approx(expected.tvalue.item())
    with pytest.raises(derive.DeriveError, match=r"no entry mu\[elm\]"):
        test.fit(y=X, g=[1, 2] * 6)


def test_logistic_regression_agrees_with_statsmodels():
    labels = (RESPONSE > 0) * 1
    test = derive.hypothesis_test("y ~ Bernoulli(sigmoid(X*b)); matrix X", "b[1] = b[2] = 0")
    full, null = (
        sm.GLM(labels, d, sm.families.Binomial()).fit(tol=1e-13) for d in (DESIGN, DESIGN[:, :1])
    )
    expected = {
        "lr": 2 * (full.llf - null.llf),
        "wald": full.wald_test(np.eye(3)[1:], scalar=True).statistic,
        "score": null.score_test(DESIGN[:, 1:])[0].item(),
    }
    result = test.fit(y=labels, X=DESIGN)
    assert result.statistics == pytest.approx(expected, rel=1e-5)
    assert result.df["lr"] == 2


@pytest.mark.parametrize("successes", [0, 3, 6, 14])
def test_proportion(successes):
    result = derive.hypothesis_test("x ~ Binomial(20, p)", "p = 0.3").fit(x=[successes])
    assert result.p_values["exact"] == pytest.approx(stats.binomtest(successes, 20, 0.3).pvalue)
    assert result.statistics["score"] == pytest.approx((successes - 6) ** 2 / 4.2, abs=1e-12)


def test_goodness_of_fit():
    counts, expected = [10, 0, 30], [10, 10, 20]
    result = derive.hypothesis_test("c ~ Multinomial(p)", "p = [1/4, 1/4, 1/2]").fit(c=counts)
    assert result.p_values["score"] == pytest.approx(stats.chisquare(counts, expected).pvalue)
    assert result.statistics["lr"] == pytest.approx(
        stats.power_divergence(counts, expected, lambda_=0)[0]
    )


def test_two_exponential_means():
    model = "x_i ~ Exponential(mean=theta); y_j ~ Exponential(mean=mu); test theta = mu"
    result, share = derive.hypothesis_test(model).fit(x=X, y=Y), X.sum() / (X.sum() + Y.sum())
    ratio = 21**21 * share**12 * (1 - share) ** 9 / (12**12 * 9**9)
    assert result.statistics["lr"] == pytest.approx(-2 * math.log(ratio))
    assert result.p_values["exact"] == pytest.approx(2 * stats.beta.cdf(share, 12, 9))


def test_stated_summaries():
    model = r"x ~ N(mu, sigma^2); n = 20; xbar = 3.2; \sum (x_i - xbar)^2 = 76"
    test = derive.hypothesis_test(model, "sigma <= 1.5")
    assert test.fit().p_values["exact"] == pytest.approx(stats.chi2.sf(76 / 2.25, 19))
    assert "33.778" in test.latex()


def test_moving_support_has_no_chi_squared_p_value():
    test = derive.hypothesis_test("x ~ Uniform(0, theta)", "theta = 10")
    result = test.fit(x=[2, 7, 5])
    assert math.isnan(result.p_values["lr"]) and "support" in result.notes[0]
    assert result.p_values["exact"] == pytest.approx(0.7**3)
    assert test.fit(x=[2, 11]).p_values["exact"] == 0
    assert r"\chi" not in test.latex()


@pytest.mark.parametrize(
    ("model", "null"), [("x ~ N(mu, 1); mu >= 0", "mu = 0"), ("x ~ N(mu, 1); mu >= 0", "mu = m")]
)
def test_boundary_has_no_chi_squared_p_value(model, null):
    result = derive.hypothesis_test(model, null).fit(
        x=X, **({"m": 0} if "m" in null.split() else {})
    )
    assert np.isnan(list(result.p_values.values())).all() and "boundary" in result.notes[0]


@pytest.mark.parametrize(
    ("null", "message"),
    [
        ("sigma = 0", "impossible"),
        ("sigma = -1", "impossible|no unique solution"),
        ("mu = 1, mu = 2", "contradict"),
        ("nu = 0", "restricts no parameter"),
        ("mu^2 = 4", "no unique solution"),
        ("mu != 0", "cannot have"),
        ("x = 0", "is data"),
        ("mu", "equation is expected"),
        ("mu = 0 vs mu = 1", "not a supported alternative"),
    ],
)
def test_invalid_null(null, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.hypothesis_test("x ~ N(mu, sigma^2)", null)
