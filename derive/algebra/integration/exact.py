"""Exact integrals: split the domain where the integrand changes, and try a few changes of variable.

Unlike SymPy's `integrate`, this always ends, in milliseconds, and knows the ranges of symbols.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from sympy import (
    Abs,
    Add,
    Basic,
    Dummy,
    Expr,
    Mul,
    Pow,
    S,
    Symbol,
    default_sort_key,
    exp,
    log,
    sign,
)
from sympy.core.relational import Relational

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.integration.kernels import Expansion, integrate_kernel
from derive.algebra.integration.series import sum_series
from derive.algebra.integration.values import (
    Integral,
    NoRuleError,
    combine_integrals,
    simplify_value,
)
from derive.algebra.rational import combine_fractions
from derive.ir.domains import OPEN_UNIT, POSITIVE, REAL, Domain
from derive.ir.functions import Sigmoid, Softplus
from derive.ir.variables import contains_any


class _Substitution(NamedTuple):
    """x as a function of u, and |dx/du|. u runs over (0, 1) if `bounded`, else over (0, ∞)."""

    x: Expr
    jacobian: Expr
    bounded: bool = False


def integrate_exactly(
    expr: Expr, x: Symbol, bounds: Domain, assumptions: Assumptions
) -> Integral | None:
    """The integral of `expr` over `bounds`, or its sum if they are discrete; None if not found."""
    variable = Dummy("x")  # An entry of an array would be taken for its neighbours.
    try:
        method = sum_series if bounds.discrete else _integrate_continuous
        result = method(expr.xreplace({x: variable}), variable, bounds, assumptions)
    except NoRuleError:
        return None
    if result.value is not S.Infinity and result.value.has(S.NaN, S.ComplexInfinity, S.Infinity):
        return None
    return replace(
        result, value=simplify_value(result.value, assumptions.assume(*result.conditions))
    )


def _integrate_continuous(
    expr: Expr, x: Symbol, bounds: Domain, assumptions: Assumptions
) -> Integral:
    bounds = Domain(bounds.low, bounds.high)
    inside = assumptions.assume(ranges={x: bounds})
    expr = _resolve_conditions(expr, x, inside)
    steps = [relation.lhs - relation.rhs for relation in expr.atoms(Relational)]
    for _, split_point in _find_linear_parts(steps + _collect_arguments(expr, Abs, sign), x):
        if all(map(inside.can_prove, bounds.build_relations(split_point))):
            return _integrate_split(expr, x, bounds, split_point, assumptions)
    with suppress(NoRuleError):
        return _integrate_by_substitution(expr, x, bounds, assumptions)
    if bounds == REAL:
        for centre in dict.fromkeys((*_find_centres(expr, x), S.Zero)):
            with suppress(NoRuleError):
                return _integrate_split(expr, x, bounds, centre, assumptions)
    elif bounds == POSITIVE and expr.has(log(x)):
        z = Dummy("z")
        return _integrate_continuous(
            expr.xreplace({log(x): z, x: exp(z)}) * exp(z), z, REAL, assumptions
        )
    elif bounds.bounded_below and bounds.bounded_above:
        return _subtract_tails(expr, x, bounds, assumptions)
    raise NoRuleError


def _integrate_split(
    expr: Expr, x: Symbol, bounds: Domain, split_point: Expr, assumptions: Assumptions
) -> Integral:
    halves = (replace(bounds, high=split_point), replace(bounds, low=split_point))
    return combine_integrals(
        ((S.One, _integrate_continuous(expr, x, half, assumptions)) for half in halves), assumptions
    )


def _subtract_tails(expr: Expr, x: Symbol, bounds: Domain, assumptions: Assumptions) -> Integral:
    """An integral over an interval, as the difference of two that run from 0 or to ∞."""
    pairs = [(Domain(bounds.low), Domain(bounds.high))]
    if assumptions.is_positive(bounds.low):
        pairs.append((Domain(S.Zero, bounds.high), Domain(S.Zero, bounds.low)))
    for pair in pairs:
        with suppress(NoRuleError):
            larger, smaller = (
                _integrate_by_substitution(expr, x, part, assumptions) for part in pair
            )
            if not any(part.conditions or part.value.is_infinite for part in (larger, smaller)):
                return Integral(larger.value - smaller.value)
    raise NoRuleError


def _integrate_by_substitution(
    expr: Expr, x: Symbol, bounds: Domain, assumptions: Assumptions
) -> Integral:
    u = Dummy("u")
    for substitution in _iter_substitutions(expr, x, u, bounds, assumptions):
        within = assumptions.assume(ranges={u: OPEN_UNIT if substitution.bounded else POSITIVE})
        with suppress(NoRuleError):
            kernels = Expansion(u, within).expand(
                expr.xreplace({x: substitution.x}) * substitution.jacobian
            )
            parts = (
                (c, integrate_kernel(k, substitution.bounded, assumptions))
                for k, c in kernels.items()
            )
            return combine_integrals(parts, assumptions)
    raise NoRuleError


def _iter_substitutions(
    expr: Expr, x: Symbol, u: Symbol, bounds: Domain, assumptions: Assumptions
) -> Iterator[_Substitution]:
    low, high = bounds.low, bounds.high
    if bounds.bounded_below and bounds.bounded_above:
        yield _Substitution(low + (high - low) * u, high - low, bounded=True)
        yield _Substitution(high - (high - low) * u, high - low, bounded=True)
        return
    if bounds != REAL:
        yield _Substitution(low + u if bounds.bounded_below else high - u, S.One)
    if bounds.bounded_below and assumptions.is_positive(low):
        yield _Substitution(low / u, low / u**2, bounded=True)
    # Take an exponential in the integrand as the variable.
    for rate, root in _find_linear_parts(_collect_arguments(expr, exp, Sigmoid, Softplus), x):
        magnitude = (
            rate
            if assumptions.is_positive(rate)
            else -rate
            if assumptions.is_negative(rate)
            else None
        )
        if magnitude is not None and bounds == REAL:
            yield _Substitution(root + log(u) / magnitude, 1 / (magnitude * u))
        elif magnitude is not None and bounds.bounded_below:
            yield _Substitution(low - log(u) / magnitude, 1 / (magnitude * u), bounded=True)


def _find_linear_parts(candidates: Iterable[Expr], x: Symbol) -> list[tuple[Expr, Expr]]:
    """The slope and the root of each candidate that is linear in x."""
    slopes = ((line, differentiate(line, x)) for line in candidates)
    linear = (
        (line, slope) for line, slope in slopes if slope != 0 and not contains_any(slope, (x,))
    )
    result = {
        (slope, combine_fractions(-line.xreplace({x: S.Zero}) / slope, None))
        for line, slope in linear
    }
    return sorted(result, key=default_sort_key)


def _collect_arguments(expr: Expr, *kinds: type) -> list[Expr]:
    return [part.args[0] for part in expr.atoms(*kinds)]


def _find_centres(expr: Expr, x: Symbol) -> list[Expr]:
    """Points about which the integrand may be a kernel: a Gaussian's mode, a square's root."""
    whole = Add(*(part.args[0] for part in Mul.make_args(expr) if isinstance(part, exp)))
    slopes = [differentiate(exponent, x) for exponent in _collect_arguments(expr, exp)]
    squared = [power.base for power in expr.atoms(Pow) if power.exp == 2]
    return [
        root
        for _, root in _find_linear_parts([differentiate(whole, x)], x)
        + _find_linear_parts(slopes + squared, x)
    ]


def _resolve_conditions(expr: Basic, x: Symbol, assumptions: Assumptions) -> Basic:
    """`expr` with each case, indicator and absolute value resolved that `assumptions` decide."""
    if not expr.args or not contains_any(expr, (x,)):
        return expr
    if isinstance(expr, Relational):
        return (
            S.true
            if assumptions.can_prove(expr)
            else S.false
            if assumptions.can_prove(expr.negated)
            else expr
        )
    parts = tuple(_resolve_conditions(part, x, assumptions) for part in expr.args)
    if isinstance(expr, Abs | sign) and (side := assumptions.get_signs(parts[0])) in ({1}, {-1}):
        return min(side) * (parts[0] if isinstance(expr, Abs) else S.One)
    return expr if parts == expr.args else expr.func(*parts)
