"""A Gaussian mixture against scikit-learn, a hidden Markov chain at ten times its length, and
random intercepts against statsmodels."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture
from statsmodels.regression.mixed_linear_model import MixedLM

import derive
from benchmarks.fitting import compare_with_peer, require_as_high
from benchmarks.timing import Row, measure_best

MIXTURE = "z_i ~ Categorical(pi); x_i ~ MVNormal(mu[z_i], Sigma[z_i]); latent z"
CHAIN = (
    "z_1 ~ Categorical([1/2, 1/2]); z_t ~ Categorical(A[z_{t-1}]); "
    "x_t ~ Normal(mu[z_t], v); latent z"
)
INTERCEPTS = "u ~ Normal(0, w); y_i ~ Normal(X*beta + u[g_i], v); latent u"
ROWS, COLUMNS, COMPONENTS = 100_000, 5, 4


def run() -> Iterator[Row]:
    yield from time_mixture()
    yield time_chain()
    yield from map(time_intercepts, (1_000, 10_000))


def time_mixture() -> Iterator[Row]:
    random = np.random.default_rng(1)
    means = 2 * random.normal(size=(COMPONENTS, COLUMNS))
    factors = np.eye(COLUMNS) + 0.4 * random.normal(size=(COMPONENTS, COLUMNS, COLUMNS))
    z = random.choice(COMPONENTS, ROWS, p=[0.4, 0.3, 0.2, 0.1])
    x = means[z] + np.einsum("ijl,il->ij", factors[z], random.normal(size=(ROWS, COLUMNS)))
    fit = partial(derive.mle(MIXTURE).fit, x=x, K=COMPONENTS)
    loglik = fit().loglik
    settings = {"its defaults": {}, "converged to 1e-10": {"tol": 1e-10, "max_iter": 1000}}
    for name, options in settings.items():
        peer = GaussianMixture(COMPONENTS, random_state=0, **options)
        work = f"Gaussian mixture, {ROWS:,} × {COLUMNS}, K = {COMPONENTS}"
        row, _ = compare_with_peer(work, fit, f"scikit-learn, {name}", partial(peer.fit, x), "3×")
        require_as_high(loglik, ROWS * peer.score(x))
        yield row


def time_chain() -> Row:
    random = np.random.default_rng(1)
    x = random.normal(2.5 * (np.cumsum(random.random(10 * ROWS) < 0.05) % 2))
    estimator = derive.mle(CHAIN)
    short, long = (measure_best(partial(estimator.fit, each), 2) for each in (x[:ROWS], x))
    return Row(f"Hidden Markov chain, n = {len(x):,}", long, "10 × a tenth of it", 10 * short, "1×")


def time_intercepts(group_count: int) -> Row:
    random = np.random.default_rng(1)
    g = random.integers(group_count, size=ROWS)
    X = np.column_stack([np.ones(ROWS), random.normal(size=(ROWS, COLUMNS - 1))])
    y = random.normal(X @ random.normal(size=COLUMNS) + random.normal(0, 0.7, group_count)[g])
    fit = partial(derive.mle(INTERCEPTS).fit, y=y, X=X, g=g)
    loglik = fit().loglik
    work = f"Random intercepts, {ROWS:,} × {COLUMNS}, {group_count:,} groups"
    row, fitted = compare_with_peer(
        work, fit, "statsmodels MixedLM", lambda: MixedLM(y, X, g).fit(reml=False), "10×"
    )
    require_as_high(loglik, fitted.llf)
    return row
