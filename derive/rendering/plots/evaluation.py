"""What a fitted distribution gives at single rows of the data."""

from typing import Any

import numpy as np
from sympy import Expr

from derive.ir.reductions import ReduceSum
from derive.ir.substitution import get_free_axes
from derive.models.model import Factor
from derive.rendering.plots.objective import FitObjective

MAX_POINTS = 3_000


def evaluate_means(objective: FitObjective, factor: Factor, rows: Any) -> Any:
    """Return the fitted mean of the observation in each of `rows`."""
    assert factor.distribution.mean is not None
    return _evaluate_rows(objective, factor, factor.distribution.mean, rows)


def trace_ellipse(objective: FitObjective, factor: Factor, mass: float, row: int = 0) -> Any:
    """Return the region with `mass` of the first two columns of a multivariate normal at `row`."""
    mean, covariance = (
        _evaluate_rows(objective, factor, value, [row])[0] for value in factor.arguments.values()
    )
    if np.ndim(covariance) < 2:
        covariance = np.diag(np.resize(covariance, 2))
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = np.linalg.cholesky(covariance[:2, :2]) @ [np.cos(angles), np.sin(angles)]
    return np.resize(mean, 2)[:, None] + np.sqrt(-2 * np.log(1 - mass)) * circle


def _evaluate_rows(objective: FitObjective, factor: Factor, expr: Expr, rows: Any) -> Any:
    assert factor.plate
    data, lag = objective.fit.data, max((each.lag for each in factor.lagged), default=0)
    plate = factor.plate.parent
    if not any(axis.parent == plate for axis in get_free_axes(expr)):
        return np.array([objective.compile_at_estimate(expr)()] * len(rows))
    function = objective.compile_at_estimate(ReduceSum(expr, factor.plate))
    columns = [each.base for each in objective.model.data if each.axes[0].parent == plate]
    return np.array(
        [function(**{name: data[name][row - lag : row + 1] for name in columns}) for row in rows]
    )
