"""The value of an integral, with its convergence conditions."""

from collections.abc import Iterable
from dataclasses import dataclass

from sympy import Add, Basic, Expr, Gt, Mul, Rational, S, exp, factorial, gamma, log, polygamma

from derive.algebra.assumptions import Assumptions
from derive.algebra.logs import expand_logs
from derive.algebra.rational import factorize

_MAX_RECURRENCE_STEPS = 12


@dataclass(frozen=True)
class Integral:
    """`value`, provided that the `conditions` hold. It is infinite if the integral diverges."""

    value: Expr
    conditions: tuple[Basic, ...] = ()


class NoRuleError(Exception):
    """No integration rule matches the integrand."""


DIVERGENT = Integral(S.Infinity)


def require_positive(value: Expr, slacks: Iterable[Expr], assumptions: Assumptions) -> Integral:
    """An integral that converges exactly when all of `slacks` are positive."""
    unproved = [slack for slack in slacks if not assumptions.is_positive(slack)]
    if any(map(assumptions.is_non_positive, unproved)):
        return DIVERGENT
    return Integral(value, tuple(Gt(slack, 0, evaluate=False) for slack in unproved))


def combine_integrals(parts: Iterable[tuple[Expr, Integral]], assumptions: Assumptions) -> Integral:
    """A sum of multiples of integrals. Infinite terms may cancel, unless they have one sign."""
    parts = [(factor, part) for factor, part in parts if factor != 0]
    infinite = [factor for factor, part in parts if part.value.is_infinite]
    if infinite and all(map(assumptions.is_positive, infinite)):
        return DIVERGENT
    if infinite:
        raise NoRuleError
    conditions = dict.fromkeys(*part.conditions for _, part in parts)
    return Integral(Add(*(factor * part.value for factor, part in parts)), tuple(conditions))


def simplify_value(expr: Expr, assumptions: Assumptions) -> Expr:
    """A value in lowest terms: Γ(a + 1)/Γ(a) is a, and s^k · s^(−k) is 1."""
    if expr.is_Atom:
        return expr
    expr = _reduce_gamma_arguments(_split_powers(expand_logs(expr, assumptions), assumptions))
    return _join_powers(factorize(expr, None, fully=True).expr)


def _reduce_gamma_arguments(expr: Expr) -> Expr:
    """Write each Γ and ψ through the lowest one that is offset from it by an integer."""
    expr = expr.xreplace({f: gamma(f.args[0] + 1) for f in expr.atoms(factorial)})
    calls = expr.atoms(gamma, polygamma)
    points = {call: call.args[-1].expand() for call in calls}
    changes = {}
    for call, point in points.items():
        gaps = [point - other for other in points.values()]
        steps = max(gap for gap in gaps if gap.is_Integer and gap <= _MAX_RECURRENCE_STEPS)
        arguments = [point - step for step in range(1, steps + 1)]
        if isinstance(call, gamma):
            changes[call] = gamma(point - steps) * Mul(*arguments)
        else:
            order = call.args[0]
            increment = (
                (-1) ** order * factorial(order) * Add(*(r ** -(order + 1) for r in arguments))
            )
            changes[call] = polygamma(order, point - steps) + increment
    return expr.xreplace(changes)


def _split_powers(expr: Expr, assumptions: Assumptions) -> Expr:
    """Share each symbolic or fractional power among the positive factors of its base."""
    if not expr.args or not isinstance(expr, Expr):
        return expr
    expr = expr.func(*(_split_powers(part, assumptions) for part in expr.args))
    if isinstance(expr, exp):
        terms = Add.make_args(factorize(expr.args[0], None).expr.expand())
        return Mul(*(_build_exponential(term, assumptions) for term in terms))
    if not expr.is_Pow or expr.exp.is_Integer:
        return expr
    base = factorize(expr.base, None, fully=True)
    signed = [(b, k) if assumptions.is_non_negative(b) else (-b, k) for b, k in base.powers.items()]
    flips = sum(k for b, k in signed if b not in base.powers)
    number = base.coefficient * (-1) ** (flips % 2)
    if number <= 0 or not all(assumptions.is_non_negative(b) for b, _ in signed):
        return expr
    signed += [(Rational(number.p), 1), (Rational(number.q), -1)]
    return Mul(*(_build_power(b, k * expr.exp, assumptions) for b, k in signed))


def _build_exponential(term: Expr, assumptions: Assumptions) -> Expr:
    logs = [factor for factor in Mul.make_args(term) if isinstance(factor, log)]
    return (
        _build_power(logs[0].args[0], term / logs[0], assumptions) if len(logs) == 1 else exp(term)
    )


def _build_power(base: Expr, exponent: Expr, assumptions: Assumptions) -> Expr:
    # (b^k)^e = b^(k·e) fails for a negative b, which only an integer k admits.
    is_nested = base.is_Pow and (not base.exp.is_Integer or assumptions.is_non_negative(base.base))
    if is_nested or isinstance(base, exp):
        base, inner = base.as_base_exp()
        exponent *= inner
    return base ** exponent.expand()


def _join_powers(expr: Expr) -> Expr:
    """One power for each base in a product."""
    exponents: dict[Expr, Expr] = {}
    for factor in Mul.make_args(expr):
        base, exponent = (factor, S.One) if factor.is_Number else factor.as_base_exp()
        exponents[base] = exponents.get(base, S.Zero) + exponent
    return Mul(*(base**exponent for base, exponent in exponents.items()))
