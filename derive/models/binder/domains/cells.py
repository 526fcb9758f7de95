"""Decomposition of a domain into points and open intervals of constant sign."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sympy import Expr, S, Symbol, sqrt

from derive.algebra.assumptions import Assumptions
from derive.algebra.evaluation import evaluate_float
from derive.algebra.monotone import find_monotone
from derive.algebra.rational import factorize, find_generators, get_coefficients
from derive.ir.domains import Domain
from derive.ir.variables import contains_any

_ROUNDING_TOLERANCE = 1e-12
_OUTLIER_DISTANCE = 97.0
# Irregular numbers, so that nothing cancels by accident.
_FRACTIONS = (0.62, 0.27)
_DISTANCES = (1.7, 0.62, 4.3)


@dataclass(frozen=True)
class Cell:
    """An open interval, or one point if its ends are equal."""

    low: Expr
    high: Expr

    @property
    def is_point(self) -> bool:
        return bool(self.low == self.high)

    @property
    def probes(self) -> list[float]:
        low, high = float(self.low), float(self.high)
        if self.is_point:
            return [low]
        if math.isinf(low) and math.isinf(high):
            return [*_DISTANCES[:2], -_DISTANCES[0]]
        if math.isinf(low) or math.isinf(high):
            return [low + gap if math.isinf(high) else high - gap for gap in _DISTANCES]
        return [low + share * (high - low) for share in _FRACTIONS]

    @property
    def outliers(self) -> list[float]:
        """Points near the ends of an interval."""
        low, high = float(self.low), float(self.high)
        gap = min((high - low) / _OUTLIER_DISTANCE, 1 / _OUTLIER_DISTANCE)
        first = low + gap if math.isfinite(low) else min(high, 0) - _OUTLIER_DISTANCE
        last = high - gap if math.isfinite(high) else max(low, 0) + _OUTLIER_DISTANCE
        return [] if self.is_point else [first, last]


def split_into_cells(bounds: Domain, points: Iterable[Expr]) -> list[Cell]:
    """Return the cells of `bounds` in order. A symbolic bound is treated as infinite."""
    low = bounds.low if bounds.low.is_number else S.NegativeInfinity
    high = bounds.high if bounds.high.is_number else S.Infinity
    values = {evaluate_float(point, {}): point for point in points}
    cuts = [values[v] for v in sorted(v for v in values if float(low) < v < float(high))]
    cells = [Cell(low, low)] if bounds.low_closed and low.is_finite else []
    for start, end in zip([low, *cuts], [*cuts, high], strict=True):
        cells += [Cell(start, end), Cell(end, end)]
    return cells if bounds.high_closed and high.is_finite else cells[:-1]


def compute_hull(cells: Sequence[Cell]) -> Domain:
    return Domain(cells[0].low, cells[-1].high, cells[0].is_point, cells[-1].is_point)


def is_satisfied_in(slack: Expr, strict: bool, symbol: Symbol, cell: Cell) -> bool:
    """Whether `slack`, which has one sign in the cell, is positive there, or not negative."""
    value = evaluate_float(slack, {symbol: cell.probes[0]})
    if cell.is_point and not _ROUNDING_TOLERANCE < abs(value) < 1 / _ROUNDING_TOLERANCE:
        return not strict and abs(value) <= _ROUNDING_TOLERANCE
    return value > 0 or (value == 0 and not strict)


def find_critical_points(expr: Expr, symbol: Symbol, assumptions: Assumptions) -> list[Expr] | None:
    """Return every zero and pole of `expr` in `symbol`, or None if they cannot be found."""
    if len(assumptions.get_evident_signs(expr)) == 1:
        return []
    if expr == symbol:
        return [S.Zero]
    points: list[Expr] = []
    for base in factorize(expr, None, fully=True).powers:
        base = base.base if base.is_Pow and not contains_any(base.exp, {symbol}) else base
        if (
            not contains_any(base, {symbol})
            or assumptions.is_positive(base)
            or assumptions.is_negative(base)
        ):
            continue
        roots = _find_roots(base, symbol, assumptions)
        if roots is None:
            return None
        points += roots
    return points


def _find_roots(factor: Expr, symbol: Symbol, assumptions: Assumptions) -> list[Expr] | None:
    if function := find_monotone(factor, symbol, assumptions):
        return [function.inverse(S.Zero)]
    if find_generators(factor, {symbol}) != [symbol]:
        return None
    match get_coefficients(factor, symbol, {symbol}):
        case [c, b, a]:
            return [(-b + side * sqrt(b**2 - 4 * a * c)) / (2 * a) for side in (1, -1)]
    return None
