"""The Wishart families, against SciPy's densities."""

import numpy as np
import pytest
from scipy import stats

import derive

X = np.array([[0.3, -1.0], [1.4, 0.5], [-0.6, 0.2], [2.0, 1.7], [0.1, -0.4]])
SCALE = np.array([[2, 0.5], [0.5, 1]])
MATRICES = stats.wishart(5, SCALE).rvs(4, random_state=0)


@pytest.mark.parametrize("arguments", ["nu, Psi", "Psi, nu"])
def test_inverse_wishart_prior_gives_the_textbook_mode(arguments):
    estimator = derive.map(f"x ~ MVNormal(mu, Sigma); Sigma ~ InverseWishart({arguments})")
    fit = estimator.fit(x=X, mu=[0, 0], nu=4, Psi=SCALE)
    assert fit.params["Sigma"] == pytest.approx((SCALE + X.T @ X) / (4 + 5 + 2 + 1))
    with pytest.raises(derive.DeriveError, match=r"nu|ν"):
        estimator.fit(x=X, mu=[0, 0], nu=0.5, Psi=SCALE)


def test_normal_inverse_wishart_matches_the_textbook_update():
    model = "x ~ MVNormal(mu, Sigma); mu ~ MVNormal(0, Sigma/2); Sigma ~ InverseWishart(4, Psi)"
    fit = derive.map(model).fit(x=X, Psi=SCALE)
    df, count, mean, scale, log_densities = 4, 2, np.zeros(2), SCALE, []
    for row in X:  # The evidence is the product of the successive predictive densities.
        predictive = stats.multivariate_t(mean, scale * (count + 1) / count / (df - 1), df=df - 1)
        log_densities.append(predictive.logpdf(row))
        scale = scale + count / (count + 1) * np.outer(row - mean, row - mean)
        df, count, mean = df + 1, count + 1, (count * mean + row) / (count + 1)
    assert fit.log_evidence == pytest.approx(sum(log_densities))
    assert fit.posterior["Sigma"].mean() == pytest.approx(scale / (df - 3))
    assert fit.posterior["mu"].shape == pytest.approx(scale / count / (df - 1))
    assert fit.predictive.shape == pytest.approx(scale * (count + 1) / count / (df - 1))
    draws = stats.invwishart(df, scale).rvs(4000, random_state=0)[:, 1, 1]
    low, high = (end[1, 1] for end in fit.posterior.intervals(0.5)["Sigma"])
    assert [low, high] == pytest.approx(np.quantile(draws, [0.25, 0.75]), rel=0.04)


def test_wishart_data_give_the_mean_over_the_degrees_of_freedom():
    estimator = derive.mle("S ~ Wishart(5, V)")
    fit = estimator.fit(S=MATRICES)
    assert fit.params["V"] == pytest.approx(MATRICES.mean(axis=0) / 5)
    assert fit.loglik == pytest.approx(stats.wishart(5, fit.params["V"]).logpdf(MATRICES.T).sum())
    with pytest.raises(derive.DeriveError, match="S"):
        estimator.fit(S=-MATRICES)
