"""Models, values, and the same losses written with SciPy's densities."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

N = 7
_random = np.random.default_rng(0)
COLUMN, OUTPUTS, OTHERS = _random.normal(size=(3, N))
LOGITS, MATRIX = _random.normal(size=(N, 4)), _random.normal(size=(N, 3))
LABELS, BITS, COUNTS = (_random.integers(0, top, N) for top in (4, 2, 6))
TALLIES = _random.integers(0, 5, (N, 4))
BETA = np.array([0.5, -1.0, 0.25])
COVARIANCE = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1.5]])


class Case(NamedTuple):
    label: str
    model: str
    values: dict
    log_densities: Callable  # Of each observation, from the values in order.
    log_prior: Callable = lambda *values: 0

    def expected(self, **changed):
        values = (self.values | changed).values()
        logs = np.atleast_1d(self.log_densities(*values))
        return -(logs.sum() + np.sum(self.log_prior(*values))) / len(logs)


def slope_of(case, name):
    """A direction for one parameter, and the slope along it by central differences."""
    at = np.asarray(case.values[name], float)
    direction = np.random.default_rng(1).normal(size=at.shape)
    if name == "Sigma":
        direction += direction.T
    ahead, behind = (case.expected(**{name: at + h * direction}) for h in (1e-6, -1e-6))
    return direction, (ahead - behind) / 2e-6


def _categorical(y, z):
    return special.log_softmax(np.broadcast_to(z, (N, 4)), axis=1)[np.arange(N), y]


def _multinomial(c, z):
    return stats.multinomial.logpmf(c, c.sum(-1), special.softmax(z, axis=-1))


def _logistic(y, x, beta):
    return stats.bernoulli.logpmf(y, special.expit(x @ beta))


CASES = [
    Case("logits", "y ~ Categorical(softmax(z))", {"y": LABELS, "z": LOGITS}, _categorical),
    Case(
        "shared logits", "y ~ Categorical(softmax(z))", {"y": LABELS, "z": LOGITS[0]}, _categorical
    ),
    Case(
        "logits with a prior",
        "y ~ Categorical(softmax(z)); z ~ Normal(0, 4)",
        {"y": LABELS, "z": LOGITS},
        _categorical,
        lambda y, z: stats.norm.logpdf(z, 0, 2),
    ),
    Case(
        "probabilities",
        "y ~ Categorical(p); p ~ Dirichlet(alpha)",
        {"y": LABELS, "p": np.array([0.1, 0.2, 0.3, 0.4]), "alpha": 3},
        lambda y, p, alpha: np.log(p)[y],
        lambda y, p, alpha: special.gammaln(12) - 4 * special.gammaln(3) + 2 * np.log(p).sum(),
    ),
    Case(
        "listed probabilities",
        "y ~ Categorical([t/2, t/2, (1-t)/2, (1-t)/2])",
        {"y": LABELS, "t": 0.3},
        lambda y, t: np.log(np.where(y < 2, t, 1 - t) / 2),
    ),
    Case("counts", "c ~ Multinomial(softmax(z))", {"c": TALLIES[0], "z": LOGITS[0]}, _multinomial),
    Case(
        "rows of counts", "c ~ Multinomial(softmax(z))", {"c": TALLIES, "z": LOGITS}, _multinomial
    ),
    Case(
        "binary",
        "y ~ Bernoulli(sigmoid(z))",
        {"y": BITS, "z": OUTPUTS},
        lambda y, z: stats.bernoulli.logpmf(y, special.expit(z)),
    ),
    Case("coin", "y ~ Bernoulli(p)", {"y": BITS, "p": 0.3}, stats.bernoulli.logpmf),
    Case("squared", "y ~ Normal(z, 1)", {"y": COLUMN, "z": OUTPUTS}, stats.norm.logpdf),
    Case("absolute", "y ~ Laplace(z, 1)", {"y": COLUMN, "z": OUTPUTS}, stats.laplace.logpdf),
    Case(
        "Gaussian",
        "y ~ Normal(m, exp(s))",
        {"y": COLUMN, "m": OUTPUTS, "s": OTHERS},
        lambda y, m, s: stats.norm.logpdf(y, m, np.exp(s / 2)),
    ),
    Case(
        "shared variance",
        "y ~ Normal(m, sigma^2)",
        {"y": COLUMN, "m": OUTPUTS, "sigma^2": 2.0},
        lambda y, m, v: stats.norm.logpdf(y, m, np.sqrt(v)),
    ),
    Case(
        "Poisson",
        "y ~ Poisson(exp(z))",
        {"y": COUNTS, "z": OUTPUTS},
        lambda y, z: stats.poisson.logpmf(y, np.exp(z)),
    ),
    Case(
        "negative binomial",
        "y ~ NegativeBinomial(r, sigmoid(z))",
        {"y": COUNTS, "r": 2.5, "z": OUTPUTS},
        lambda y, r, z: stats.nbinom.logpmf(y, r, special.expit(z)),
    ),
    Case(
        "Student",
        "y ~ StudentT(nu, m, s)",
        {"y": COLUMN, "nu": 4.0, "m": OUTPUTS, "s": 1.5},
        stats.t.logpdf,
    ),
    Case(
        "uniform",
        "y ~ Uniform(0, b)",
        {"y": abs(COLUMN), "b": 5.0},
        lambda y, b: stats.uniform.logpdf(y, 0, b),
    ),
    Case(
        "typed",
        "f(x) = theta*x^(theta-1), 0 < x < 1; theta > 0",
        {"x": special.expit(COLUMN), "theta": 2.0},
        lambda x, theta: stats.beta.logpdf(x, theta, 1),
    ),
    Case(
        "censored",
        "y_i ~ Censored(Normal(m, 1), observed=d_i)",
        {"y": COLUMN, "d": BITS, "m": OUTPUTS},
        lambda y, d, m: np.where(d, stats.norm.logpdf(y, m), stats.norm.logsf(y, m)),
    ),
    Case(
        "ridge",
        "y ~ Normal(X*beta, sigma^2); beta ~ Normal(0, tau^2); matrix X",
        {"y": COLUMN, "X": MATRIX, "beta": BETA, "sigma": 2.0, "tau": 0.5},
        lambda y, x, beta, sigma, tau: stats.norm.logpdf(y, x @ beta, sigma),
        lambda y, x, beta, sigma, tau: stats.norm.logpdf(beta, 0, tau),
    ),
    Case(
        "sparse logistic",
        "y ~ Bernoulli(sigmoid(X*beta)); beta ~ Laplace(0, 2); matrix X",
        {"y": BITS, "X": MATRIX, "beta": BETA},
        _logistic,
        lambda y, x, beta: stats.laplace.logpdf(beta, 0, 2),
    ),
    Case(
        "shared mean with a prior",
        "y ~ Normal(m, 1); m ~ Normal(1, 4)",
        {"y": COLUMN, "m": 0.3},
        stats.norm.logpdf,
        lambda y, m: stats.norm.logpdf(m, 1, 2),
    ),
    Case(
        "vectors",
        "x ~ MVNormal(mu, Sigma)",
        {"x": MATRIX, "mu": LOGITS[:, :3], "Sigma": COVARIANCE},
        lambda x, mu, sigma: stats.multivariate_normal.logpdf(x - mu, cov=sigma),
    ),
    Case(
        "round vectors",
        "x ~ MVNormal(mu, v*I)",
        {"x": MATRIX, "mu": BETA, "v": 2.0},
        lambda x, mu, v: stats.norm.logpdf(x, mu, np.sqrt(v)).sum(1),
    ),
    Case(
        "two samples",
        "x_i ~ Normal(a, v); y_j ~ Normal(b, v)",
        {"x": COLUMN, "y": BETA, "a": OUTPUTS, "b": 0.5, "v": 2.0},
        lambda x, y, a, b, v: stats.norm.logpdf(np.r_[x - a, y - b], 0, np.sqrt(v)),
    ),
    Case(
        "pairs",
        "x_i ~ Normal(a, 1); y_i ~ Poisson(exp(a))",
        {"x": COLUMN, "y": COUNTS, "a": OUTPUTS},
        lambda x, y, a: stats.norm.logpdf(x, a) + stats.poisson.logpmf(y, np.exp(a)),
    ),
    Case(
        "series",
        "x_i ~ Normal(phi*x_{i-1}, 1)",
        {"x": COLUMN, "phi": 0.4},
        lambda x, phi: stats.norm.logpdf(x[1:], phi * x[:-1]),
    ),
]
