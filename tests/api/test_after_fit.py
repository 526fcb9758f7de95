"""Covariances, predictions, comparisons, initial values and pickles, against known formulas."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import derive

RNG = np.random.default_rng(5)
N = 90
X = np.column_stack([np.ones(N), RNG.normal(size=(N, 2))])
T = X[:, 1]
Y = X @ [1, 2, 0] + RNG.normal(size=N) * (1 + abs(T))
COUNTS = RNG.poisson(np.exp(0.5 + 0.4 * T))
GROUPS = RNG.choice(["ash", "elm", "red oak"], N)
LINEAR = derive.mle("y ~ Normal(X*beta, v); matrix X")
POISSON = derive.mle("y_i ~ Poisson(exp(a + b*t_i))")
MEANS = derive.mle("y_i ~ Normal(mu[g_i], v)")
GRAM_INVERSE = np.linalg.inv(X.T @ X)
BETA = GRAM_INVERSE @ X.T @ Y
RESIDUALS = Y - X @ BETA
VARIANCE = np.mean(RESIDUALS**2)
Z = stats.norm.ppf(0.975)


def test_linear_model_has_the_textbook_covariance_and_tests():
    fit = LINEAR.fit(y=Y, X=X)
    assert fit.covariance[:3, :3] == pytest.approx(VARIANCE * GRAM_INVERSE)
    assert fit.covariance[3] == pytest.approx([0, 0, 0, 2 * VARIANCE**2 / N], abs=1e-12)
    assert fit.bic == pytest.approx(4 * np.log(N) + N * np.log(2 * np.pi * np.e * VARIANCE))
    z = BETA / np.sqrt(VARIANCE * np.diag(GRAM_INVERSE))
    assert fit.p_values["beta"] == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert np.isnan(fit.z_values["v"])
    assert f"{z[2]:.2f}" in str(fit) and "maximum-likelihood variance" in str(fit)


def test_constrained_arrays_have_multinomial_and_wishart_covariances():
    p = np.array([2, 3, 5]) / 10
    covariance = derive.mle("c ~ Multinomial(p)").fit([2, 3, 5]).covariance
    assert covariance == pytest.approx((np.diag(p) - np.outer(p, p)) / 10)
    covariance = derive.mle("x ~ MVNormal(mu, Sigma)").fit(X[:, 1:]).covariance
    (a, b), (_, c) = sigma = np.cov(X[:, 1:].T, bias=True)
    assert N * covariance[:2, :2] == pytest.approx(sigma)
    assert N * covariance[3, 2:] == pytest.approx([2 * a * b, *[b * b + a * c] * 2, 2 * b * c])


def test_linear_predictions_have_the_textbook_intervals():
    fit, new = LINEAR.fit(y=Y, X=X), np.array([[1, 0.5, 2], [1, -3, 0]])
    leverage = np.sum(new @ GRAM_INVERSE * new, axis=1)
    assert fit.predict() == pytest.approx(X @ BETA)
    for interval, factor in (("confidence", leverage), ("prediction", 1 + leverage)):
        mean, _, high = fit.predict(X=new, interval=interval)
        assert mean == pytest.approx(new @ BETA)
        assert high - mean == pytest.approx(Z * np.sqrt(VARIANCE * factor))
    assert fit.residuals("quantile") == pytest.approx(RESIDUALS / np.sqrt(VARIANCE))


def test_new_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=["one", "age", "dose"]).assign(y=Y)
    fit = LINEAR.fit(frame, X=["one", "age", "dose"])
    assert fit.predict(frame.iloc[:2, ::-1]) == pytest.approx(X[:2] @ BETA)
    assert fit.predict(X=frame.iloc[:2, ::-1]) == pytest.approx(X[:2] @ BETA)
    value, error = fit.of("exp(beta[age])")
    assert value == pytest.approx(np.exp(BETA[1]))
    assert error == pytest.approx(value * np.sqrt(VARIANCE * GRAM_INVERSE[1, 1]))


def test_poisson_interval_is_on_the_link_scale():
    fit = POISSON.fit(y=COUNTS, t=T)
    beta, new = np.array([*fit.params.values()]), np.array([1, 2.0])
    mean = np.exp(X[:, :2] @ beta)
    error = np.sqrt(new @ np.linalg.inv(X[:, :2].T * mean @ X[:, :2]) @ new)
    _, low, high = fit.predict(t=2, interval="confidence")
    assert [*low, *high] == pytest.approx(np.exp(new @ beta + Z * error * np.array([-1, 1])))
    assert fit.residuals("pearson") == pytest.approx((COUNTS - mean) / np.sqrt(mean))
    assert fit.distribution().ppf(0.9) == pytest.approx(stats.poisson.ppf(0.9, mean))


def test_levels_are_predicted_and_contrasted_by_label():
    fit = MEANS.fit(y=Y, g=GROUPS)
    ash, oak = Y[GROUPS == "ash"], Y[GROUPS == "red oak"]
    assert fit.predict(g=["red oak", "ash"]) == pytest.approx([oak.mean(), ash.mean()])
    error = np.sqrt(fit.params["v"] * (1 / len(ash) + 1 / len(oak)))
    assert fit.of("mu[red oak] - μ['ash']") == pytest.approx((oak.mean() - ash.mean(), error))
    with pytest.raises(derive.DeriveError, match=r"g\[1\] is 'fir'"):
        fit.predict(g=["ash", "fir"])
    with pytest.raises(derive.DeriveError, match=r"mu\[0\] is not an entry"):
        fit.of("mu[0]")


def test_series_is_predicted_from_its_earlier_values():
    fit = derive.mle("x_i ~ Normal(phi*x_{i-1}, v)").fit(Y)
    phi = Y[1:] @ Y[:-1] / (Y[:-1] @ Y[:-1])
    assert fit.residuals() == pytest.approx(Y[1:] - phi * Y[:-1])
    assert fit.predict(x=[3, 5, 0]) == pytest.approx([3 * phi, 5 * phi])


def test_categorical_prediction_is_a_row_of_probabilities():
    fit = derive.mle("y ~ Categorical(softmax(X*W)); matrix X").fit(y=GROUPS, X=X)
    assert fit.predict(X=X[:4]) == pytest.approx(special.softmax(X[:4] @ fit.params["W"], axis=1))


@pytest.mark.parametrize(
    ("model", "data", "make_peer"),
    [
        ("x ~ GEV(m, s, xi)", {"x": Y}, lambda m, s, xi: stats.genextreme(-xi, m, s)),
        ("x ~ Gamma(k, b)", {"x": 1e-9 * Y**2}, lambda k, b: stats.gamma(k, scale=1 / b)),
        ("x ~ Cauchy(m, s)", {"x": Y}, stats.cauchy),
        ("x ~ Binomial(20, p)", {"x": COUNTS}, lambda p: stats.binom(20, p)),
        ("x ~ Hypergeometric(N, 50, 40)", {"x": [7]}, lambda N: stats.hypergeom(N, 50, 40)),
        ("f(x) = a*x^(a - 1), 0 < x < 1", {"x": special.expit(Y)}, stats.powerlaw),
        (
            "x_i ~ Censored(Exponential(b), observed=d_i)",
            {"x": abs(Y), "d": T > 0},
            lambda b: stats.expon(scale=1 / b),
        ),
    ],
)
def test_fitted_distribution_agrees_with_scipy(model, data, make_peer):
    fit = derive.mle(model).fit(**data)
    ours, peer = fit.distribution(), make_peer(*fit.params.values())
    levels = [0.001, 0.3, 0.9]
    points = [*peer.ppf(levels), -1e3, 1e3]
    density = "pmf" if hasattr(peer, "pmf") else "pdf"
    assert ours.ppf(levels) == pytest.approx(points[:3], rel=1e-8, abs=0)
    assert ours.cdf(points) == pytest.approx(peer.cdf(points))
    assert getattr(ours, density)(points) == pytest.approx(getattr(peer, density)(points))
    if np.isnan(peer.mean()):
        with pytest.raises(derive.DeriveError, match="infinite or has no formula"):
            fit.predict()
    else:
        assert fit.predict() == pytest.approx(peer.mean())
    assert np.mean(ours.rvs(400, 1) <= points[2]) == pytest.approx(peer.cdf(points[2]), abs=0.06)


def test_sandwich_errors_are_whites():
    fit = LINEAR.fit(y=Y, X=X)
    scores = X * RESIDUALS[:, None]
    clustered = np.array([scores[np.arange(N) % 9 == k].sum(axis=0) for k in range(9)])
    for cluster, totals in ((None, scores), (np.arange(N) % 9, clustered)):
        robust, expected = fit.robust(cluster), GRAM_INVERSE @ totals.T @ totals @ GRAM_INVERSE
        assert robust.covariance[:3, :3] == pytest.approx(expected, rel=1e-6)
        assert robust.of("2*beta[1]").stderr == pytest.approx(2 * np.sqrt(expected[1, 1]))
    assert "sandwich" in str(robust) and "sandwich" not in str(fit)


def test_sandwich_counts_a_weighted_row_as_repeated():
    weights = np.arange(N) % 3
    weighted = POISSON.fit(y=COUNTS, t=T, weights=weights).robust()
    repeated = POISSON.fit(y=COUNTS.repeat(weights), t=T.repeat(weights)).robust()
    assert weighted.covariance == pytest.approx(repeated.covariance, rel=1e-6)


def test_compare_tests_only_nested_models():
    large, small = LINEAR.fit(y=Y, X=X), LINEAR.fit(y=Y, X=X[:, :2] @ [[1, 1], [0, 2]])
    statistic = N * np.log(small.params["v"] / VARIANCE)
    comparison = derive.compare(large, small)
    assert (comparison.statistic, comparison.df) == pytest.approx((statistic, 1))
    assert comparison.p_value == pytest.approx(stats.chi2.sf(statistic, 1))
    assert comparison.aic == (large.aic, small.aic) and not comparison.notes
    other = derive.compare(large, LINEAR.fit(y=Y, X=X[:, :2] ** 3))
    assert other.p_value is None and "no likelihood-ratio test" in str(other)
    with pytest.raises(derive.DeriveError, match="different observations"):
        derive.compare(large, LINEAR.fit(y=Y + 1, X=X))


def test_compare_finds_nesting_across_families_and_on_a_boundary():
    def compare(x, *models):
        return derive.compare(*(derive.mle(f"x ~ {model}").fit(x) for model in models))

    assert compare(abs(Y), "Exponential(b)", "Weibull(k, s)").df == 1
    assert compare(abs(Y), "Exponential(b)", "LogLogistic(k, s)").df is None
    inflated = compare(COUNTS * (X[:, 2] > -0.5), "Poisson(m)", "ZeroInflated(Poisson(m), p)")
    assert inflated.df == 1 and "boundary" in inflated.notes[0]


def test_start_reaches_a_frequency_that_the_search_does_not_scan():
    t = np.sort(np.random.default_rng(1).uniform(0, 20, 40))
    estimator = derive.mle("y_i ~ Normal(a*sin(w*t_i), v); w > 0")
    y = 2 * np.sin(400 * t) + 0.05 * X[:40, 2]
    assert estimator.fit(y=y, t=t, start={"w": 400.02}).params["w"] == pytest.approx(400, abs=0.01)
    for start, message in (({"q": 1}, "not a parameter"), ({"w": -1}, "must be positive")):
        with pytest.raises(derive.DeriveError, match=message):
            estimator.fit(y=y, t=t, start=start)


def test_pickles_restore_fits_and_name_no_internal_class():
    fits = [
        MEANS.fit(y=Y, g=GROUPS).robust(),
        POISSON.fit(y=COUNTS, t=T, by=GROUPS, start={"b": 0}),
        derive.mle("k ~ Binomial(n, p)").fit([3, 1], n=[10, 5]),
        derive.mle("x ~ Poisson(m); n = 20; xbar = 3.2").fit(),
        derive.map("x ~ Laplace(m, 1); m ~ Uniform(0, 9)").fit([1, 2, 4, 9]),
    ]
    for fit in fits:
        pickled = pickle.dumps(fit)
        assert str(pickle.loads(pickled)) == str(fit)
        texts = {str(argument) for _, argument, _ in pickletools.genops(pickled)}
        modules = {text for text in texts if text.startswith(("derive", "sympy"))}
        assert modules == {"derive.api.estimator"}


def test_stored_version_1_pickle_loads():
    fit = pickle.loads((Path(__file__).parent / "fit_version_1.pickle").read_bytes())
    assert fit.levels == {"g": ["ash", "elm"]} and fit.predict(g="elm") == pytest.approx([7])
    assert fit.stderr["mu"] == pytest.approx(np.sqrt([0.5, 0.5]))
    assert fit.estimator.fit(y=[1, 5], g=[0, 0]).params["v"] == 4


def test_moment_fit_has_no_likelihood_theory():
    fit = derive.moments("x ~ Exponential(b)").fit(abs(Y))
    with pytest.raises(derive.DeriveError, match="moment estimate"):
        fit.robust()
    with pytest.raises(derive.DeriveError, match="maximum-likelihood fits only"):
        derive.compare(fit, fit)
