"""Confidence intervals from the profile likelihood, and from pivots."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize, stats
from sympy import Symbol

from derive.errors import DeriveError
from derive.fitting.surface import Surface
from derive.fitting.tails import compute_tails
from derive.inference.intervals import find_exact_method, require_profile
from derive.inference.linear_models import LinearModel
from derive.inference.pivots import Pivot
from derive.ir.variables import get_name
from derive.runtime.checks import Array

_MAX_EXPANSIONS = 64
_MAX_RETREATS = 12
_ROOT_TOLERANCE = 1e-11

type Interval = tuple[float, float]
type Excess = Callable[[float], float]  # Negative inside an interval, and positive outside it.


class _UndefinedError(Exception):
    """A function has no value inside the bracket of its root."""


def compute_intervals(
    surface: Surface, stderr: Mapping[str, Any], level: float, method: str
) -> dict[str, tuple[Any, Any]]:
    """Return the "profile" or "exact" interval of each parameter, or NaN where it has none."""
    derivation, errors = surface.functions.general, surface.flatten(stderr)
    ends = np.full((2, surface.estimate.size), np.nan)
    if method == "profile":
        require_profile(derivation)
    exact = {
        p: method == "exact" and find_exact_method(derivation, p) for p in surface.model.parameters
    }
    if method == "exact" and not any(exact.values()):
        raise DeriveError("no pivot is known for this model", hint="use the profile interval")
    for parameter, pivot in exact.items():
        for position, index in np.ndenumerate(surface.get_indices(parameter)):
            entry = _Entry(surface, parameter, int(index), errors[index])
            if isinstance(pivot, LinearModel):
                ends[:, index] = entry.compute_linear_interval(pivot, level)
            elif isinstance(pivot, Pivot):
                ends[:, index] = entry.invert_pivot(pivot, position, level)
            elif method == "profile":
                ends[:, index] = entry.compute_profile_interval(level)
    lows, highs = map(surface.unflatten, ends)
    return {
        name: (lows[name], highs[name]) if shape else (float(lows[name]), float(highs[name]))
        for name, shape in surface.shapes.items()
    }


class _Entry:
    """One number among the parameters."""

    def __init__(self, surface: Surface, parameter: Symbol, index: int, stderr: float) -> None:
        self._surface, self._name, self._index = surface, get_name(parameter), index
        self._estimate, self._stderr = float(surface.estimate[index]), stderr
        domain = surface.model.get_domain(parameter)
        self._bounds = {
            side: float(bound) if bound.is_number else side * math.inf
            for side, bound in ((-1, domain.low), (1, domain.high))
        }

    def compute_linear_interval(self, linear: LinearModel, level: float) -> Interval:
        quantile = stats.norm.isf((1 - level) / 2)
        if linear.scale is not None:
            sizes = [linear.row_count, linear.residual_df]
            rows, df = self._surface.evaluate_scalars(sizes, self._surface.estimate)
            quantile = stats.t.isf((1 - level) / 2, df) * math.sqrt(rows / df) if df > 0 else np.nan
        return self._estimate - quantile * self._stderr, self._estimate + quantile * self._stderr

    def invert_pivot(self, pivot: Pivot, position: tuple[int, ...], level: float) -> Interval:
        def compute_excess(side: int, alpha: float, value: float) -> float:
            point, shape = self._move_to(value), self._surface.shapes[self._name]
            statistic, *arguments = (
                np.broadcast_to(self._surface.evaluate({self._name: e}, point)[self._name], shape)[
                    position
                ]
                for e in (pivot.statistic, *pivot.arguments)
            )
            return (
                alpha - compute_tails(pivot.kind, statistic, arguments)[side * pivot.direction > 0]
            )

        if pivot.kind == "uniform":  # The likelihood is zero on the other side of the estimate.
            end = self._find_end(
                partial(compute_excess, -pivot.direction, 1 - level), -pivot.direction
            )
            return (end, self._estimate) if pivot.direction > 0 else (self._estimate, end)
        low, high = (
            self._find_end(partial(compute_excess, side, (1 - level) / 2), side) for side in (-1, 1)
        )
        return low, high

    def compute_profile_interval(self, level: float) -> Interval:
        surface, threshold = self._surface, stats.chi2.ppf(level, 1) / 2
        if not surface.basis[self._index].any():  # A reference level.
            return self._estimate, self._estimate
        maximum = surface.compute_loglik(surface.estimate)
        row, solved = np.eye(1, surface.estimate.size, self._index), [surface.estimate]

        def compute_excess(value: float) -> float:
            point: Array | None = self._move_to(value)
            if surface.estimate.size > 1 and value != self._estimate:
                start = min(solved, key=lambda each: abs(each[self._index] - value))
                point = surface.maximize(row, np.array([value]), start)
            if point is None:
                return math.nan
            solved.append(point)
            return float(maximum - surface.compute_loglik(point) - threshold)

        return self._find_end(compute_excess, -1), self._find_end(compute_excess, 1)

    def _move_to(self, value: float) -> Array:
        point = self._surface.estimate.copy()
        point[self._index] = value
        return point

    def _find_end(self, excess: Excess, side: int) -> float:
        """Return the root of `excess` at the end on `side`, or the bound if it has none."""
        inner = self._estimate
        step = self._stderr if self._stderr > 0 else abs(inner) / 4 or 1.0
        if is_outside := excess(inner) > 0:  # An equal-tailed interval can miss the estimate.
            side = -side
        bound, retreats = self._bounds[side], 0
        for _ in range(_MAX_EXPANSIONS):
            outer = inner + side * step
            outer = outer if side * outer < side * bound else (inner + bound) / 2
            if outer in (inner, bound):
                break
            if math.isnan(value := excess(outer)):
                if (retreats := retreats + 1) > _MAX_RETREATS:
                    return math.nan
                step = abs(outer - inner) / 2
            elif (value > 0) != is_outside:
                return _solve_bracket(excess, inner, outer)
            else:
                inner, step = outer, 2 * step
        return bound


def _solve_bracket(excess: Excess, inner: float, outer: float) -> float:
    def evaluate(value: float) -> float:
        if math.isnan(result := excess(value)):
            raise _UndefinedError
        return min(result, 1e100)

    try:
        tolerance = _ROOT_TOLERANCE * 1e-6 * abs(outer - inner)
        return float(optimize.brentq(evaluate, inner, outer, xtol=tolerance, rtol=_ROOT_TOLERANCE))
    except _UndefinedError:
        return math.nan
