"""A generated model: its text, and its density in NumPy, which shares no code with derive.

A point is a flat vector of parameter entries, and every function accepts a batch of points with
shape `(..., dimension)`. An expression sees each parameter with shape `(..., size)` and each data
column with shape `(n,)`. A scalar has size 1 and broadcasts over the rows. A parameter with one
entry for each group has `shape=(group_count,)`, and its expression is `values[name][..., labels]`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .families import Family

RESPONSE = "y"
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Expression:
    """Model text, and a function from a mapping of names to the value of that text."""

    text: str
    evaluate: Callable


@dataclass(frozen=True)
class Parameter:
    """`is_closed` applies to both bounds. `true_value` generates the data."""

    name: str
    true_value: float | np.ndarray
    low: float = -np.inf
    high: float = np.inf
    is_closed: bool = True
    is_integer: bool = False
    shape: tuple[int, ...] = ()

    @property
    def size(self):
        return math.prod(self.shape)


@dataclass(frozen=True)
class RandomModel:
    """`constraints` evaluate to a non-negative slack, and `priors` to log densities."""

    text: str
    family: Family
    arguments: tuple[Expression, ...]
    parameters: tuple[Parameter, ...]
    data: dict[str, np.ndarray]
    constants: dict[str, float]
    constraints: tuple[Expression, ...] = ()
    priors: tuple[Expression, ...] = ()

    @property
    def row_count(self):
        return len(self.data[RESPONSE])

    @property
    def is_differentiable(self):
        """False with an integer parameter, a variable support or an absolute value."""
        is_continuous = not any(parameter.is_integer for parameter in self.parameters)
        return is_continuous and self.family.support is not None and "Laplace" not in self.text

    @property
    def entries(self):
        """The parameter to which each coordinate of a point belongs."""
        return [parameter for parameter in self.parameters for _ in range(parameter.size)]

    @property
    def true_point(self):
        return self.flatten({p.name: p.true_value for p in self.parameters})

    def flatten(self, values):
        """Convert a mapping shaped like `fit.params` to a point."""
        return np.concatenate([np.ravel(values[p.name]) for p in self.parameters]).astype(float)

    def unflatten(self, point):
        """Convert one point to a mapping shaped like `fit.params`."""
        values = self._bind_values(point)
        return {p.name: values[p.name].reshape(p.shape).tolist() for p in self.parameters}

    def evaluate_arguments(self, points):
        values = self._bind_values(points)
        shape = (*points.shape[:-1], self.row_count)
        return [np.broadcast_to(each.evaluate(values), shape) for each in self.arguments]

    def compute_log_densities(self, points, response=None):
        """Return one term for each row. `response` replaces the observed response."""
        response = self.data[RESPONSE] if response is None else response
        return self.family.compute_log_density(response, self.evaluate_arguments(points))

    def compute_loglik(self, points):
        return self.compute_log_densities(points).sum(axis=-1)

    def compute_objective(self, points):
        """Return the log-likelihood plus the log prior, or -inf at an infeasible point."""
        values = self._bind_values(points)
        objective = self.compute_loglik(points)
        for prior in self.priors:
            objective = objective + prior.evaluate(values).sum(axis=-1)
        is_valid = ~np.isnan(objective)
        for p in self.parameters:
            slack = np.minimum(values[p.name] - p.low, p.high - values[p.name])
            is_valid &= (slack >= 0 if p.is_closed else slack > 0).all(axis=-1)
        for constraint in self.constraints:
            is_valid &= (constraint.evaluate(values) >= -_ROUNDING_TOLERANCE).all(axis=-1)
        return np.where(is_valid, objective, -np.inf)

    def _bind_values(self, points):
        values = self.data | {name: np.array([v]) for name, v in self.constants.items()}
        offset = 0
        for parameter in self.parameters:
            values[parameter.name] = points[..., offset : offset + parameter.size]
            offset += parameter.size
        return values
