"""One estimator of each kind of closed form, with data that it accepts and data that it refuses."""

from functools import cache

import numpy as np

import derive

X = [0.7, 2.3, 1.1, 4.2, 0.4, 1.9]
T = [1.0, 0.0, -2.0, 3.5, 2.0, 1.5]
COUNTS = [3, 1, 7, 2, 1, 4]
DESIGN = np.column_stack([np.ones(6), T, np.square(T)])
LINEAR = "y ~ Normal(X*beta, v); matrix X"

ACCEPTED = {
    "far from zero": ("x ~ Normal(mu, sigma^2)", {"x": np.add(X, 1e7)}),
    "logs": ("x ~ Pareto(m, alpha)", {"x": X}),
    "powers": ("x ~ Weibull(k, s); known k", {"x": X, "k": 700}),
    "quadratic": ("x ~ Normal(theta, theta)", {"x": X}),
    "lambert": ("x ~ Truncated(Poisson(lambda), lower=1)", {"x": COUNTS}),
    "omega": ("x ~ Poisson(exp(eta)); eta ~ Normal(m, u)", {"x": COUNTS, "m": 1, "u": 90}),
    "log-sum-exp": ("x ~ Gumbel(m, s); known s", {"x": X, "s": 1e-4}),
    "gamma": ("x ~ Weibull(k, m/gamma(1 + 1/k)); known k", {"x": X, "k": 3}),
    "angle": ("x ~ VonMises(mu, 2)", {"x": [0.3, -1.2, 2.9]}),
    "median": ("x ~ Laplace(mu, b)", {"x": X}),
    "weighted median": ("y_i ~ Laplace(b*t_i, 1)", {"y": X, "t": T}),
    "clipped": ("x ~ Bernoulli(p); 0 <= p <= 1/2", {"x": [1, 1, 0]}),
    "threshold": ("x ~ Normal(theta, 1); theta ~ Laplace(0, b)", {"x": X, "b": 0.5}),
    "line": ("y_i ~ Normal(a + b*t_i, v)", {"y": X, "t": T}),
    "two samples": ("x_i ~ Normal(a, v); y_j ~ Normal(b, v)", {"x": X, "y": T[:4]}),
    "series": ("x_i ~ Normal(a*x_{i-1} + b*x_{i-2}, v)", {"x": X}),
    "least squares": (LINEAR, {"y": X, "X": DESIGN}),
    "ridge": (
        "y ~ Normal(X*beta, 1); beta ~ Normal(0, tau^2); matrix X",
        {"y": X[:2], "X": DESIGN[:2], "tau": 2},
    ),
    "simplex": ("c ~ Multinomial(p); p ~ Dirichlet(alpha)", {"c": COUNTS, "alpha": 2}),
    "cells": ("c ~ Multinomial([q^2, 2*q*(1-q), (1-q)^2])", {"c": COUNTS[:3]}),
    "labels": ("y ~ Categorical(p)", {"y": [0, 2, 2, 3]}),
    "covariance": ("x ~ MVNormal(mu, Sigma)", {"x": np.column_stack([X, T, COUNTS])}),
    "shrunk centre": (
        "x ~ MVNormal(mu, Sigma); mu ~ Normal(0, 1)",
        {"x": np.column_stack([X, T]), "Sigma": [[2, 0.5], [0.5, 1]]},
    ),
    "keywords": (
        "select_i ~ Normal(lambda*T_i + function, np*x_1*c); known np, x_1, c",
        {"select": X, "T": T, "np": 2, "x_1": 3, "c": 1},
    ),
    "our own words": (
        "mean_i ~ Normal(torch + problem*N_i + jnp, valid); known jnp",
        {"mean": X, "N": T, "jnp": 2},
    ),
}
# Their squares are beyond floating point. A query refuses them, and the other targets fit them.
EXTREME = {
    "tiny": ("x ~ Normal(mu, sigma)", {"x": np.multiply(X, 1e-200)}),
    "huge": ("x ~ Normal(mu, sigma); known mu", {"x": np.multiply(X, 1e200), "mu": 1e200}),
    "tiny line": (
        "y_i ~ Normal(b*t_i, sd=s)",
        {"y": np.multiply(X, 1e-170), "t": np.multiply(T, 1e-180)},
    ),
}
REFUSED = {
    "no such variance": ("x ~ Normal(mu, v)", {"x": np.multiply(X, 1e-200)}, "floating point"),
    "support": ("x ~ Pareto(m, alpha)", {"x": [1, -2]}, "x must be positive"),
    "infinite": ("x ~ Laplace(mu, b)", {"x": [1, np.inf]}, "x must be finite"),
    "constant": ("x ~ Weibull(k, s); known k", {"x": X, "k": 0}, "k must be positive"),
    "no spread": ("x ~ Normal(mu, sigma^2)", {"x": [0.1] * 7}, "no maximum"),
    "rank": (LINEAR, {"y": X, "X": DESIGN[:, [0, 1, 1]]}, "linearly dependent"),
    "singular": ("x ~ MVNormal(mu, Sigma)", {"x": np.column_stack([X, X])}, "no maximum"),
}


@cache
def estimator(model):
    return derive.mle(model) if model.count("~") == 1 or "_j" in model else derive.map(model)


def assert_as_fit(found, model, values):
    expected = estimator(model).fit(**values).params
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(np.ravel(found[name]), np.ravel(value), rtol=1e-8)
