"""Closed forms of indexed models, with data whose labels are integer codes."""

from functools import cache
from typing import NamedTuple

import numpy as np

import derive

_random = np.random.default_rng(0)
N = 24
G = _random.permutation(np.repeat([0, 1, 2], [7, 8, 9]))
BITS = _random.permutation(np.arange(N) % 2)
Y, T = _random.gamma(3, size=N).round(2), _random.uniform(0.5, 2, N).round(2)
COUNTS, OUTCOMES = _random.poisson(3, N), _random.permutation(np.arange(N) % 4)
POINTS, DESIGN = _random.normal(size=(2, N, 2)).round(2)
FLAGS = _random.integers(0, 2, (N, 4))
STATES = np.array([0, 1, 1, 2, 0, 0, 1, 2, 2, 0, 1, 1, 0])  # There is no transition from 0 to 2.
NAMES = np.array(["ash", "elm", "oak", "yew"])  # Sorted, so that they rank like their codes.


class IndexedCase(NamedTuple):
    model: str
    values: dict
    labels: tuple[str, ...] = ("g",)  # Those that may be text.
    method: str = "mle"

    @property
    def estimator(self):
        return _derive_estimator(self.model, self.method)

    @property
    def text_values(self):
        return self.values | {name: NAMES[self.values[name]] for name in self.labels}

    def assert_matches_fit(self, actual):
        expected = self.estimator.fit(**self.values).params
        assert actual.keys() == expected.keys()
        for name, value in expected.items():
            np.testing.assert_allclose(np.ravel(actual[name]), np.ravel(value), 1e-8, 1e-12)


@cache
def _derive_estimator(model, method):
    return getattr(derive, method)(model)


GROUPS = {"y": Y, "g": G}
CLASSES = {"y": G, "x": POINTS}
CASES = {
    "means": IndexedCase("y_i ~ Normal(mu[g_i], v)", GROUPS),
    "variances": IndexedCase("y_i ~ Normal(mu[g_i], v[g_i])", GROUPS | {"y": Y + 1e7}),
    "ancova": IndexedCase("y_i ~ Normal(a[g_i] + b*t_i, v)", GROUPS | {"t": T}),
    "maxima": IndexedCase("y_i ~ Uniform(0, theta[g_i])", GROUPS),
    "medians": IndexedCase("y_i ~ Laplace(mu[g_i], b)", GROUPS),
    "weighted medians": IndexedCase("y_i ~ Laplace(b[g_i]*t_i, 1)", GROUPS | {"t": T}),
    "log-sum-exp": IndexedCase("y_i ~ Gumbel(m[g_i], s); known s", GROUPS | {"s": 0.01}),
    "rates": IndexedCase("y_i ~ Poisson(r[g_i]*t_i)", {"y": COUNTS, "g": G, "t": T}),
    "shrinkage": IndexedCase(
        "y_i ~ Normal(mu[g_i], v); mu ~ Normal(m, w)",
        GROUPS | {"v": 2, "m": 1, "w": 0.5},
        method="map",
    ),
    "known variances": IndexedCase(
        "y_i ~ Normal(mu, v[g_i]); known v", GROUPS | {"v": [1.0, 2.0, 4.0]}
    ),
    "reference level": IndexedCase("y_i ~ Normal(a + b[g_i], v)", GROUPS),
    "two labels": IndexedCase("y_i ~ Normal(mu[g_i, h_i], v)", GROUPS | {"h": BITS}, ("g", "h")),
    "ragged": IndexedCase(
        "y_{ij} ~ Normal(theta_i, v), i = 1, ..., k, j = 1, ..., n_i", {"y": Y, "i": G}, ("i",)
    ),
    "lda": IndexedCase("y ~ Categorical(phi); x | y ~ MVNormal(mu_y, Sigma)", CLASSES, ("y",)),
    "qda": IndexedCase("y ~ Categorical(phi); x | y ~ MVNormal(mu_y, Sigma_y)", CLASSES, ("y",)),
    "binary lda": IndexedCase(
        "y ~ Bernoulli(phi); x | y ~ MVNormal(mu_y, Sigma)", {"y": BITS, "x": POINTS}, ("y",)
    ),
    "naive bayes": IndexedCase(
        "y_i ~ Categorical(phi); x_{ij} ~ Bernoulli(theta[y_i, j])", {"y": G, "x": FLAGS}, ("y",)
    ),
    "markov chain": IndexedCase("x_t ~ Categorical(A[x_{t-1}])", {"x": STATES}, ("x",)),
    "smoothed chain": IndexedCase(
        "x_t ~ Categorical(A[x_{t-1}]); A ~ Dirichlet(alpha)",
        {"x": STATES, "alpha": 2},
        ("x",),
        "map",
    ),
    "conditional table": IndexedCase(
        "y_i ~ Categorical(p[g_i])", {"y": OUTCOMES, "g": G}, ("g", "y")
    ),
    "subsets": IndexedCase(
        "y ~ Bernoulli(phi); x | y=0 ~ Laplace(m, b); x | y=1 ~ Normal(mu, v)",
        {"y": BITS, "x": Y - 3 * BITS},
        (),
    ),
    "each observation": IndexedCase(
        "y_i ~ Normal(theta_i, v); theta_i ~ Normal(m, w); estimate theta",
        {"y": Y, "v": 2, "m": 1, "w": 0.5},
        (),
        "map",
    ),
    "level effects": IndexedCase("y_i ~ Normal(a[g_i] + w^T x_i, v)", GROUPS | {"x": DESIGN}),
    "regression by level": IndexedCase("y_i ~ Normal(w[g_i]^T x_i, v)", GROUPS | {"x": DESIGN}),
    "several outputs": IndexedCase(
        "Y ~ MVNormal(X*B, Sigma); matrix X, B", {"Y": POINTS, "X": DESIGN}, ()
    ),
    "gls": IndexedCase(
        "y ~ MVNormal(X*beta, v*V); matrix X, V; known V",
        {"y": Y, "X": DESIGN, "V": 0.5 ** abs(np.arange(N) - np.arange(N)[:, None])},
        (),
    ),
}
# Level 1 has one observation, so its variance has no maximum.
DEGENERATE = CASES["variances"]._replace(
    values={"y": np.array([1.0, 2, 5, 3, 7]), "g": np.array([0, 0, 1, 2, 2])}
)
