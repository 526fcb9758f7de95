"""Exact sums: a polynomial times the terms of a known power series, by differentiating it."""

from collections import Counter
from collections.abc import Iterator

from sympy import (
    Add,
    Dummy,
    Expr,
    Mul,
    Poly,
    S,
    Symbol,
    bernoulli,
    binomial,
    exp,
    factorial,
    gamma,
    log,
)

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.integration.values import (
    Integral,
    NoRuleError,
    combine_integrals,
    require_positive,
)
from derive.algebra.rational import combine_fractions
from derive.ir.domains import Domain
from derive.ir.variables import contains_any

_MAX_TERMS = 60
_MAX_DEGREE = 8


def _list_members(bounds: Domain) -> tuple[Expr, ...] | None:
    """The values of a discrete range, if there are few enough to write out."""
    if bounds.values or not bounds.integer:
        return bounds.values or None
    first, last = bounds.integer_bounds
    count = last - first + 1
    is_small = count.is_Integer and count <= _MAX_TERMS
    return tuple(first + k for k in range(count)) if is_small else None


def sum_series(expr: Expr, x: Symbol, bounds: Domain, assumptions: Assumptions) -> Integral:
    if (values := _list_members(bounds)) is not None:
        return Integral(Add(*(expr.xreplace({x: value}) for value in values)))
    if not bounds.bounded_below:
        raise NoRuleError
    first, last = bounds.integer_bounds
    if first.is_Integer and 0 < first <= _MAX_TERMS and expr.has(factorial(x)):
        # A truncated series is the whole one less its first terms.
        head = Add(*(expr.xreplace({x: S(k)}) for k in range(first)))
        total = sum_series(expr, x, Domain(S.Zero, last, True, True, integer=True), assumptions)
        return Integral(total.value - head, total.conditions)
    terms = _iter_terms(expr.xreplace({x: x + first}), x)
    return combine_integrals(
        ((S.One, _sum_power_series(t, x, last - first, assumptions)) for t in terms), assumptions
    )


def _iter_terms(expr: Expr, x: Symbol) -> Iterator[Expr]:
    """`expr` with the brackets that are no polynomials multiplied out."""
    factors = Mul.make_args(expr)
    for index, factor in enumerate(factors):
        if factor.is_Add and not factor.is_polynomial(x):
            for term in factor.args:
                yield from _iter_terms(Mul(*factors[:index], term, *factors[index + 1 :]), x)
            return
    yield expr


def _sum_power_series(term: Expr, x: Symbol, last: Expr, assumptions: Assumptions) -> Integral:
    """Σ polynomial(x) · w(x) · q^x from 0 to `last`, where w is a ratio of gamma functions."""
    polynomial, ratio, gammas = _decompose_term(term, x)
    if ratio == 1 and not gammas and last is not S.Infinity:
        powers = enumerate(_list_coefficients(polynomial, x), 1)
        return Integral(
            Add(*(c * (bernoulli(k, last + 1) - bernoulli(k, S.Zero)) / k for k, c in powers))
        )
    q = Dummy("q")
    function, bounded = _find_generating_function(gammas, x, q, last)
    value = S.Zero
    for coefficient in _list_coefficients(polynomial, x):
        value += coefficient * function
        function = q * differentiate(function, q)
    value = value.xreplace({q: ratio})
    if bounded and not assumptions.is_non_negative(ratio):
        raise NoRuleError
    return require_positive(value, [combine_fractions(1 - ratio, None)] * bounded, assumptions)


def _decompose_term(term: Expr, x: Symbol) -> tuple[Expr, Expr, dict[Expr, int]]:
    """A term as a polynomial, the q of q^x, and the exponent of each Γ by its argument."""
    polynomial, ratio = S.One, S.One
    gammas: Counter[Expr] = Counter()
    for factor in Mul.make_args(term):
        base, power = factor.as_base_exp()
        if not contains_any(factor, (x,)) or factor.is_polynomial(x):
            polynomial *= factor
        elif not contains_any(base, (x,)) and not contains_any(
            slope := differentiate(power, x), (x,)
        ):
            polynomial *= base ** power.xreplace({x: S.Zero})
            ratio *= base**slope
        elif power.is_Integer:
            for point, k in _as_gammas(base):
                if contains_any(point, (x,)):
                    gammas[point] += k * int(power)
                else:
                    polynomial *= gamma(point) ** (k * power)
        else:
            raise NoRuleError
    return polynomial, ratio, {point: k for point, k in gammas.items() if k}


def _as_gammas(expr: Expr) -> list[tuple[Expr, int]]:
    if isinstance(expr, binomial):
        top, chosen = expr.args
        return [(top + 1, 1), (chosen + 1, -1), (top - chosen + 1, -1)]
    if isinstance(expr, gamma | factorial):
        return [(expr.args[0] + int(isinstance(expr, factorial)), 1)]
    return [(expr + 1, 1), (expr, -1)]


def _find_generating_function(
    gammas: dict[Expr, int], x: Symbol, q: Symbol, last: Expr
) -> tuple[Expr, bool]:
    """Σ w(x) q^x, and whether it needs q < 1."""
    if gammas == {x + 1: -1, last - x + 1: -1}:
        return (1 + q) ** last / gamma(last + 1), False
    if last is not S.Infinity:
        raise NoRuleError
    if gammas == {x + 1: -1}:
        return exp(q), False
    if gammas == {x + 1: 1, x + 2: -1}:
        return -log(1 - q) / q, True
    rest = {point - x: k for point, k in gammas.items() if point != x + 1}
    if not gammas or (gammas.get(x + 1) == -1 and list(rest.values()) == [1]):
        r = next(iter(rest), S.One)
        if not contains_any(r, (x,)):
            return gamma(r) * (1 - q) ** -r, True
    raise NoRuleError


def _list_coefficients(polynomial: Expr, x: Symbol) -> list[Expr]:
    """From the constant term up."""
    fixed, dependent = polynomial.as_independent(x, as_Add=False)
    if any(
        abs(power.exp) > _MAX_DEGREE
        for power in dependent.atoms(type(x**2))
        if power.exp.is_Integer
    ):
        raise NoRuleError
    return [fixed * c for c in reversed(Poly(dependent, x).all_coeffs())]
