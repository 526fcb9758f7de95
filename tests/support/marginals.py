"""Models with one continuous latent variable, and their marginal likelihoods by quadrature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

GROUPS, ROWS = 12, 60
_STEP = 0.01
_LINE = np.arange(-14, 14, _STEP)[:, None]


class Case(NamedTuple):
    """`prior` and `conditional` take the parameters and data by name; the latter also `u`."""

    model: str
    truth: dict
    prior: Callable
    conditional: dict[str, Callable]  # By the name of each observed variable.
    is_grouped: bool = False
    covariates: str = ""

    @property
    def latent(self):
        return self.model.partition("latent ")[2].partition(";")[0]


def simulate(case, seed=0):
    random = np.random.default_rng(seed)
    groups = np.concatenate([np.arange(GROUPS), random.integers(GROUPS, size=ROWS - GROUPS)])
    columns = {
        "g": groups,
        "h": random.integers(3, size=ROWS),
        "t": random.uniform(0.5, 2, ROWS),
        "m": random.integers(8, 25, ROWS),
        "X": random.normal(size=(ROWS, 2)),
    }
    data = {name: columns[name] for name in case.covariates + "g" * case.is_grouped}
    values = case.truth | data
    latent = case.prior(**values).rvs(GROUPS if case.is_grouped else ROWS, random_state=random)
    values["u"] = latent[groups] if case.is_grouped else latent
    return data | {
        name: conditional(**values).rvs(random_state=random)
        for name, conditional in case.conditional.items()
    }


def integrate_numerically(case, parameters, data):
    """Return the marginal log-likelihood and the posterior means, by the trapezoidal rule."""
    values = parameters | data
    prior = case.prior(**values)
    low, high = (np.max(end) for end in prior.support())
    if low == -np.inf:
        grid, jacobian = prior.mean() + prior.std() * _LINE, prior.std()
    elif high == np.inf:
        grid = jacobian = np.exp(_LINE)
    else:
        grid = special.expit(_LINE)
        jacobian = grid * (1 - grid)
    rows = 0
    for name, conditional in case.conditional.items():
        frozen = conditional(**values, u=grid)
        rows = rows + (frozen.logpdf if hasattr(frozen, "pdf") else frozen.logpmf)(data[name])
    if case.is_grouped:
        rows = rows @ np.eye(GROUPS)[data["g"]]
    joint = rows + prior.logpdf(grid) + np.log(jacobian * _STEP)
    means = (special.softmax(joint, axis=0) * grid).sum(axis=0)
    return special.logsumexp(joint, axis=0).sum(), means


def make_normal(mean, variance):
    return stats.norm(mean, np.sqrt(variance))


def make_gamma(shape, rate):
    return stats.gamma(shape, scale=1 / rate)
