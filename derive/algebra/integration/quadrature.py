"""Integrals and sums in plain floating point: a millisecond each, with nothing to import."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

from sympy import Abs, Basic, Expr, Max, Min, Symbol
from sympy.core.relational import Relational

from derive.algebra.evaluation import Curve, FloatValuation, compile_curve, evaluate_float
from derive.ir.domains import Domain
from derive.ir.variables import contains_any

_RELATIVE_TOLERANCE = 1e-7
_MAX_REFINEMENTS = 6
_MAX_ABSCISSA = 6.0  # Of the double-exponential rule's variable: nodes as far out as 1e±137.
_NEGLIGIBLE = 1e-17
_MAX_TAIL_TERM = 2e-5  # Relative to the integral. The mass beyond such a term is smaller still.
_HUGE_TERM = 1e12  # Large enough to show divergence when an overflow leaves few terms.
_DIRECT_TERM_COUNT = 160  # Below where a factorial overflows.
_MAX_TERMS = 20_000


def integrate_numerically(
    expr: Expr, variable: Symbol, bounds: Domain, point: FloatValuation
) -> float:
    """The integral of `expr` over `bounds`, or its sum if they are discrete, to about 7 digits.

    The result is infinite if it evidently diverges, and NaN if it does not converge.
    """
    f = compile_curve(expr, variable, point)
    if bounds.values:
        return sum(f(evaluate_float(value, point)) for value in bounds.values)
    low, high = evaluate_bounds(bounds, point)
    if not low <= high:
        return math.nan
    if bounds.integer:
        return _sum_series(f, low, high)
    gaps = (
        compile_curve(gap, variable, point)
        for gap in set(_iter_breakpoint_expressions(expr))
        if contains_any(gap, {variable})
    )
    breakpoints = sorted(
        {float(f"{root:.14g}") for gap in gaps for root in _iter_roots(gap, low, high)}
    )
    if not breakpoints and math.isinf(low) and math.isinf(high):
        breakpoints = [0.0]
    return sum(_integrate_interval(f, a, b) for a, b in pairwise([low, *breakpoints, high]))


def evaluate_bounds(bounds: Domain, point: FloatValuation) -> tuple[float, float]:
    """Return the bounds of a domain as numbers; for integers, its first and last members."""
    low, high = evaluate_float(bounds.low, point), evaluate_float(bounds.high, point)
    if bounds.integer and math.isfinite(low):
        low = math.ceil(low) if bounds.low_closed else math.floor(low) + 1
    if bounds.integer and math.isfinite(high):
        high = math.floor(high) if bounds.high_closed else math.ceil(high) - 1
    return low, high


def _iter_breakpoint_expressions(expr: Basic) -> Iterator[Expr]:
    """The parts at whose roots the integrand may be non-smooth or have a mode."""
    for part in expr.args:
        yield from _iter_breakpoint_expressions(part)
    if isinstance(expr, Relational | Min | Max):
        yield expr.args[0] - expr.args[1]
    elif isinstance(expr, Abs) or (expr.is_Pow and expr.exp == 2):
        yield expr.args[0]


def _iter_roots(gap: Curve, low: float, high: float) -> Iterator[float]:
    """The changes of sign between the points of a coarse grid, by bisection."""
    origin = next((end for end in (low, high) if math.isfinite(end)), 0.0)
    geometric = [origin + side * 4.0**k for side in (1, -1) for k in range(-12, 20)]
    uniform = [low + (high - low) * (k / 8 - 1e-9) for k in range(1, 9)]
    grid = sorted(x for x in (*geometric, *uniform) if low < x < high)
    for (left, before), (right, after) in pairwise((x, y) for x in grid if (y := gap(x))):
        if before * after < 0:
            while left < (middle := (left + right) / 2) < right and gap(middle) != 0:
                left, right = (middle, right) if gap(middle) * before > 0 else (left, middle)
            yield middle


def _integrate_interval(f: Curve, low: float, high: float) -> float:
    """The double-exponential rule, with its step halved until two results agree."""
    map_node = _make_node_map(low, high)
    sides = [_evaluate_coarse_terms(f, map_node, side) for side in (1, -1)]
    if any(terms is None for terms, _ in sides):
        return max(edge for _, edge in sides if not math.isfinite(edge))
    (right, last), (left, first) = sides
    step, total = 0.5, sum(right or ()) + sum((left or ())[1:])
    for level in range(_MAX_REFINEMENTS):
        count = round((last + first) / step)
        new_terms = [_evaluate_term(f, map_node, -first + (k + 0.5) * step) for k in range(count)]
        before, step = total * step, step / 2
        total += sum(term for term in new_terms if math.isfinite(term))
        if level and total and abs(total * step - before) <= _RELATIVE_TOLERANCE * abs(before):
            # If the outermost terms are large, there is mass beyond the range of floats.
            finite = [abs(term) for term in new_terms if math.isfinite(term)] or [0.0]
            is_truncated = max(finite[0], finite[-1]) > _MAX_TAIL_TERM * abs(total * step)
            return math.nan if is_truncated else total * step
    return math.nan if total else 0.0


def _make_node_map(low: float, high: float) -> Callable[[float], tuple[float, float]]:
    """The map from the rule's variable to a point and its weight."""

    def map_node(t: float) -> tuple[float, float]:
        gap, derivative = math.exp(math.pi / 2 * math.sinh(t)), math.pi / 2 * math.cosh(t)
        if math.isinf(low) or math.isinf(high):
            x, weight = (low + gap if math.isinf(high) else high - gap), gap * derivative
        else:
            odds = min(gap, 1 / gap) ** 2
            near = (high - low) * odds / (1 + odds)
            x, weight = (high - near if t > 0 else low + near), 2 * derivative * near / (1 + odds)
        return x, weight if low < x < high else math.nan

    return map_node


def _evaluate_term(f: Curve, map_node: Callable[[float], tuple[float, float]], t: float) -> float:
    x, weight = map_node(t)
    return f(x) * weight


def _evaluate_coarse_terms(
    f: Curve, map_node: Callable[[float], tuple[float, float]], side: int
) -> tuple[list[float] | None, float]:
    """The coarse terms on one side and their extent; or None, and infinity or NaN."""
    terms: list[float] = []
    for k in range(int(2 * _MAX_ABSCISSA) + 1):
        term = _evaluate_term(f, map_node, side * k / 2)
        if not math.isfinite(term):  # Overflow, or a node that has rounded onto an end.
            break
        terms.append(term)
        if k > 4 and abs(term) + abs(terms[-2]) < _NEGLIGIBLE * max(map(abs, terms)):
            break
    if len(terms) < 3:
        return None, math.nan
    if (
        terms[-1]
        and abs(terms[-1]) >= abs(terms[-2])
        and (terms[4:] or abs(terms[-1]) > _HUGE_TERM)
    ):
        # Small terms that rise until an overflow may be the tail of a distant mode.
        return None, math.inf if abs(terms[-1]) > _MAX_TAIL_TERM else math.nan
    return terms, len(terms) / 2


def _sum_series(f: Curve, low: float, high: float) -> float:
    if math.isinf(low):
        return _sum_series(lambda x: f(-x), -min(high, 0), math.inf) + (
            _sum_series(f, 1, high) if high > 0 else 0
        )
    if high - low < _MAX_TERMS:
        return sum(f(low + k) for k in range(int(high - low) + 1))
    total = term = 0.0
    nonzero_count = 0
    for k in range(_DIRECT_TERM_COUNT):
        previous, term = term, f(low + k)
        total += term
        nonzero_count += term != 0
        # Terms that rise, or that underflow after one point mass, may precede a distant mode.
        is_decaying = k > 8 and nonzero_count > 2 and abs(term) <= abs(previous)
        if not math.isfinite(total) or (is_decaying and abs(term) < _NEGLIGIBLE * abs(total)):
            return total
    # A long tail is its integral, by Euler and Maclaurin.
    start = low + _DIRECT_TERM_COUNT
    return total + _integrate_interval(f, start - 0.5, high + 0.5) + (f(start) - f(start - 1)) / 24
