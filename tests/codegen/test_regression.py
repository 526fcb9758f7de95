"""Estimates and standard errors of models with vectors, against statsmodels and NumPy."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import derive

LINEAR = "y ~ Normal(X*beta, sigma^2); matrix X"


@pytest.fixture(scope="module")
def linear():
    return derive.mle(LINEAR)


def design(rows):
    random = np.random.default_rng(5)
    X = np.column_stack([np.ones(rows), random.normal(size=(rows, 3)) * [1, 1e3, 1e-3]])
    return random, X, X @ [0.3, -0.5, 4e-4, 200]


@pytest.mark.parametrize("rows", [50, 40_000])
def test_least_squares(linear, rows):
    random, X, line = design(rows)
    y = random.normal(line)
    fit, peer = linear.fit(y=y, X=X), sm.OLS(y, X).fit()
    assert fit.params["beta"] == pytest.approx(peer.params, rel=1e-8)
    assert fit.params["sigma^2"] == pytest.approx(peer.ssr / rows)
    assert fit.stderr["beta"] == pytest.approx(peer.bse * np.sqrt(peer.df_resid / rows))
    assert fit.loglik == pytest.approx(peer.llf)


@pytest.mark.parametrize(
    ("distribution", "draw", "peer"),
    [
        ("Bernoulli(sigmoid(X*beta))", lambda r, z: r.binomial(1, special.expit(z)), sm.Logit),
        ("Poisson(exp(X*beta))", lambda r, z: r.poisson(np.exp(z)), sm.Poisson),
    ],
)
def test_generalised_linear_models(distribution, draw, peer):
    estimator = derive.mle(f"y ~ {distribution}; matrix X")
    for rows in (80, 40_000):
        random, X, line = design(rows)
        y = draw(random, line)
        fit, theirs = estimator.fit(y=y, X=X), peer(y, X).fit(disp=False)
        assert fit.params["beta"] == pytest.approx(theirs.params, rel=1e-7)
        assert fit.stderr["beta"] == pytest.approx(theirs.bse, rel=1e-6)
        assert fit.aic == pytest.approx(theirs.aic)
        assert np.transpose(fit.intervals()["beta"]) == pytest.approx(theirs.conf_int(), rel=1e-5)


def test_longley_meets_the_certified_values(linear):
    data = sm.datasets.longley.load()
    fit = linear.fit(y=data.endog, X=sm.add_constant(data.exog))
    # From NIST's Statistical Reference Datasets.
    certified = [-3482258.63459582, 15.0618722713733, -0.358191792925910e-1, -2.02022980381683]
    certified += [-1.03322686717359, -0.511041056535807e-1, 1829.15146461355]
    assert fit.params["beta"] == pytest.approx(certified, rel=1e-9)


def test_dependent_columns_are_named(linear):
    _, X, line = design(20)
    with pytest.raises(derive.DeriveError, match=r"rank 4 but 5 columns.* 1, 4"):
        linear.fit(y=line, X=np.column_stack([X, 0.1 * X[:, 1]]))


def test_points_on_a_line_leave_no_spread(linear):
    t = np.arange(7) / 10 + 100
    with pytest.raises(derive.NoMaximum):
        linear.fit(y=0.3 * t - 30, X=np.column_stack([np.ones(7), t]))
    with pytest.raises(derive.NoMaximum):
        derive.mle("y_i ~ Normal(a + b*t_i, v)").fit(y=0.3 * t - 30, t=t)


def test_ridge():
    random, X, line = design(30)
    y = random.normal(line)
    model = "y ~ Normal(X*beta, sigma^2); beta ~ Normal(0, tau^2); matrix X"
    fit = derive.map(model).fit(y=y, X=X, sigma=2, tau=0.5)
    assert fit.params["beta"] == pytest.approx(np.linalg.solve(X.T @ X + 16 * np.eye(4), X.T @ y))


def test_a_correlated_prior_on_the_coefficients():
    X, y = np.column_stack([np.ones(5), np.arange(5)]), np.array([1, 0, 2, 4, 7])
    centre, spread = np.array([0.5, 0]), np.array([[2, 0.3], [0.3, 0.1]])
    model = "y ~ Poisson(exp(X*beta)); beta ~ MVNormal(m, S); matrix X"
    fit = derive.map(model).fit(y=y, X=X, m=centre, S=spread)
    rates = np.exp(X @ fit.params["beta"])
    assert X.T @ (y - rates) == pytest.approx(np.linalg.solve(spread, fit.params["beta"] - centre))
    covariance = np.linalg.inv(X.T * rates @ X + np.linalg.inv(spread))
    assert fit.stderr["beta"] == pytest.approx(np.sqrt(np.diag(covariance)))


def test_multivariate_normal():
    X = design(30_000)[1][:, 1:] + 1e6
    estimator = derive.mle("X ~ MVNormal(mu, Sigma)")
    fit = estimator.fit(X)
    assert fit.params["Sigma"] == pytest.approx(np.cov(X.T, bias=True), rel=1e-6)
    assert fit.stderr["mu"] == pytest.approx(X.std(axis=0) / np.sqrt(len(X)))
    small = estimator.fit(Z := np.random.default_rng(0).normal(size=(9, 2)))
    peer = stats.multivariate_normal(*small.params.values()).logpdf(Z).sum()
    assert small.aic == pytest.approx(2 * 5 - 2 * peer)
    with pytest.raises(derive.NoMaximum):
        estimator.fit(np.column_stack([Z, Z @ [0.1, 0.7]]))


def test_categories_that_never_occur():
    estimator = derive.mle("y ~ Categorical(p)")
    fit = estimator.fit([0, 2, 2, 2], K=4)
    assert fit.params["p"].tolist() == [0.25, 0, 0.75, 0]
    assert fit.loglik == pytest.approx(np.log(0.25 * 0.75**3))
    assert estimator.fit([0, 1, 1, 1]).stderr["p"] == pytest.approx([np.sqrt(3) / 8] * 2)
