"""Estimates, standard errors and information criteria of indexed models, against other sources."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

import derive

RANDOM = np.random.default_rng(1)
ROW_COUNT = 90
G, H = RANDOM.integers(0, 3, ROW_COUNT), RANDOM.integers(0, 4, ROW_COUNT)
T = RANDOM.normal(size=ROW_COUNT)
Y = G + T + RANDOM.normal(size=ROW_COUNT)
X = RANDOM.normal(size=(ROW_COUNT, 2)) + G[:, None]
COUNTS = RANDOM.poisson(2 + G)
G_DUMMIES, H_DUMMIES, LEVEL_SIZES = np.eye(3)[G], np.eye(4)[H], np.bincount(G)


def concatenate(values, *names):
    return np.hstack([values[name] for name in names])


@pytest.mark.parametrize(
    ("predictor", "design"),
    [
        ("a[g_i] + b*t_i", np.c_[G_DUMMIES, T]),
        ("a[g_i] + b[g_i]*t_i", np.c_[G_DUMMIES, G_DUMMIES * T[:, None]]),
    ],
)
def test_linear_models_match_ols(predictor, design):
    fit = derive.mle(f"y_i ~ Normal({predictor}, v)").fit({"y": Y, "g": G, "t": T})
    expected = sm.OLS(Y, design).fit()
    errors = expected.bse * np.sqrt(expected.df_resid / ROW_COUNT)
    assert concatenate(fit.params, "a", "b") == pytest.approx(expected.params)
    assert concatenate(fit.stderr, "a", "b") == pytest.approx(errors)
    assert fit.stderr["v"] == pytest.approx(fit.params["v"] * np.sqrt(2 / ROW_COUNT))
    assert fit.aic == pytest.approx(expected.aic + 2)


def test_crossed_factors_match_a_poisson_glm():
    fit = derive.mle("y_i ~ Poisson(exp(a[g_i] + b[h_i]))").fit(y=COUNTS, g=G, h=H)
    expected = sm.GLM(COUNTS, np.c_[G_DUMMIES, H_DUMMIES[:, 1:]], sm.families.Poisson()).fit()
    assert concatenate(fit.stderr, "a", "b") == pytest.approx(np.insert(expected.bse, 3, 0), 1e-5)
    assert fit.aic == pytest.approx(expected.aic)


def test_probit_uses_the_expected_information():
    y = (Y > 1).astype(int)
    fit = derive.mle("y_i ~ Bernoulli(Phi(a[g_i] + b*t_i))").fit(y=y, g=G, t=T)
    family = sm.families.Binomial(sm.families.links.Probit())
    expected = sm.GLM(y, np.c_[G_DUMMIES, T], family).fit(tol=1e-12)
    assert concatenate(fit.stderr, "a", "b") == pytest.approx(expected.bse, 1e-5)


def test_softmax_regression_matches_mnlogit():
    design = np.c_[np.ones(ROW_COUNT), X]
    fit = derive.mle("y ~ Categorical(softmax(X*W)); matrix X").fit(y=G, X=design)
    expected = sm.MNLogit(G, design).fit(disp=False)
    assert fit.stderr["W"] == pytest.approx(np.c_[np.zeros(3), expected.bse], 1e-5)
    assert fit.aic == pytest.approx(expected.aic)


def test_quadratic_discriminant_analysis():
    fit = derive.mle("y ~ Categorical(pi); x | y ~ MVNormal(mu[y], Sigma[y])").fit(y=G, x=X)
    loglik = 0
    for level, size in enumerate(LEVEL_SIZES):
        rows, share = X[level == G], size / ROW_COUNT
        covariance = np.cov(rows.T, bias=True)
        variances = np.diag(covariance)
        assert fit.params["Sigma"][level] == pytest.approx(covariance)
        assert fit.stderr["mu"][level] ** 2 == pytest.approx(variances / size)
        assert fit.stderr["pi"][level] ** 2 == pytest.approx(share * (1 - share) / ROW_COUNT)
        wishart = (covariance**2 + np.outer(variances, variances)) / size
        assert fit.stderr["Sigma"][level] ** 2 == pytest.approx(wishart)
        density = stats.multivariate_normal(rows.mean(0), covariance)
        loglik += density.logpdf(rows).sum() + size * np.log(share)
    assert fit.aic == pytest.approx(2 * (2 + 6 + 9) - 2 * loglik)


def test_subset_plates_share_a_covariance():
    y = (G > 0).astype(int)
    model = "y ~ Bernoulli(phi); x | y=0 ~ MVNormal(mu_0, Sigma); x | y=1 ~ MVNormal(mu_1, Sigma)"
    fit = derive.mle(model).fit(y=y, x=X)
    means = np.array([X[y == level].mean(0) for level in (0, 1)])
    covariance = np.cov((X - means[y]).T, bias=True)
    assert fit.stderr["mu_1"] ** 2 == pytest.approx(np.diag(covariance) / y.sum())
    loglik = stats.multivariate_normal(cov=covariance).logpdf(X - means[y]).sum()
    assert fit.loglik == pytest.approx(loglik + stats.bernoulli(y.mean()).logpmf(y).sum())
    assert fit.n == ROW_COUNT


def test_naive_bayes_has_no_error_only_on_a_bound():
    x = (X > 1).astype(int)
    x[G == 0, 1] = 0
    fit = derive.mle("x_{ij} ~ Bernoulli(theta[y_i, j])").fit(x=x, y=G)
    theta = G_DUMMIES.T @ x / LEVEL_SIZES[:, None]
    expected = np.where(theta > 0, theta * (1 - theta) / LEVEL_SIZES[:, None], np.nan)
    assert fit.stderr["theta"] ** 2 == pytest.approx(expected, nan_ok=True)
    assert fit.loglik == pytest.approx(stats.bernoulli(theta[G]).logpmf(x).sum())


def test_markov_chain():
    fit = derive.mle("x_t ~ Categorical(A[x_{t-1}])").fit(G)
    counts = G_DUMMIES[:-1].T @ G_DUMMIES[1:]
    totals = counts.sum(1, keepdims=True)
    transitions = counts / totals
    assert fit.stderr["A"] ** 2 == pytest.approx(transitions * (1 - transitions) / totals)
    assert fit.aic == pytest.approx(2 * 6 - 2 * (counts * np.log(transitions)).sum())
    assert fit.n == ROW_COUNT - 1


def test_parameter_for_each_observation_spans_several_blocks():
    x, y = np.random.default_rng(0).normal(size=(2, 70_000))
    fit = derive.mle("x_i ~ Normal(mu_i, v); y_i ~ Normal(mu_i, v); estimate mu").fit(x=x, y=y)
    variance = np.mean((x - y) ** 2) / 4
    assert np.allclose(fit.params["mu"], (x + y) / 2) and fit.params["v"] == pytest.approx(variance)
    assert np.allclose(fit.stderr["mu"], np.sqrt(variance / 2))


def test_generalized_least_squares():
    covariance = 0.6 ** abs(np.subtract.outer(*[np.arange(ROW_COUNT)] * 2))
    fit = derive.mle("y ~ MVNormal(X*beta, V); matrix X; known V").fit(y=Y, X=X, V=covariance)
    expected = sm.GLS(Y, X, covariance).fit()
    assert fit.params["beta"] == pytest.approx(expected.params)
    assert fit.stderr["beta"] ** 2 == pytest.approx(np.diag(expected.normalized_cov_params))
    density = stats.multivariate_normal(X @ expected.params, covariance)
    assert fit.loglik == pytest.approx(density.logpdf(Y)) and fit.n == ROW_COUNT


def test_several_outputs():
    outputs = np.c_[Y, T, COUNTS]
    fit = derive.mle("Y ~ MVNormal(X*B, Sigma); matrix X, B").fit(Y=outputs, X=X)
    assert fit.params["B"] == pytest.approx(np.linalg.lstsq(X, outputs)[0])
    expected = np.outer(np.diag(np.linalg.inv(X.T @ X)), np.diag(fit.params["Sigma"]))
    assert fit.stderr["B"] ** 2 == pytest.approx(expected)


def test_medians_by_level():
    fit = derive.mle("y_i ~ Laplace(mu[g_i], b)").fit(y=Y, g=G)
    assert fit.params["mu"] == pytest.approx([np.median(Y[level == G]) for level in range(3)])
    assert fit.stderr["mu"] == pytest.approx(fit.params["b"] / np.sqrt(LEVEL_SIZES))


def test_search_by_level_equals_separate_fits():
    y = np.exp(Y / 3)
    fit = derive.mle("y_i ~ Gamma(a[g_i], b[g_i])").fit(y=y, g=G)
    separate = derive.mle("y ~ Gamma(a, b)").fit(y, by=G)
    for name in "ab":
        assert fit.params[name] == pytest.approx(separate.params[name])
        assert fit.stderr[name] == pytest.approx(separate.stderr[name])


def test_delta_method_includes_the_border():
    fit = derive.mle("y_i ~ Normal(a[g_i] + b*t_i, v)").fit(y=Y, g=G, t=T)
    assert fit.of("2*b").stderr == pytest.approx(2 * fit.stderr["b"])


def test_typed_likelihood_needs_no_data():
    fit = derive.mle("L(p) = p^6*(1 - p)^4; 0 < p < 1").fit()
    assert fit.params["p"] == pytest.approx(0.6)
    assert fit.stderr["p"] == pytest.approx(np.sqrt(0.6 * 0.4 / 10))
    assert fit.loglik == pytest.approx(6 * np.log(0.6) + 4 * np.log(0.4))
