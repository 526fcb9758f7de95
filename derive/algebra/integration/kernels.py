"""An integrand on u > 0 as a sum of kernels, and the integrals of those.

The gamma and beta integrals, with their derivatives in the exponents, cover nearly every density
and moment of a textbook once the right variable is chosen.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

from sympy import Abs, Add, Dummy, Expr, Mul, Pow, S, Symbol, exp, gamma, log, sign

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.integration.values import Integral, NoRuleError, require_positive
from derive.algebra.rational import combine_fractions
from derive.ir.functions import Sigmoid, Softplus, beta_function
from derive.ir.variables import contains_any

_MAX_KERNELS = 200
_MAX_EXPONENT = 8


@dataclass(frozen=True)
class Binomial:
    """1 + scale · u^order."""

    scale: Expr
    order: Expr


@dataclass(frozen=True)
class Exponential:
    """exp(u^order)."""

    order: Expr


@dataclass(frozen=True)
class Log:
    """The log of a binomial, or of u."""

    inside: Binomial | None


# A product of powers of u (written None), binomials, exponentials and logs; and a sum of those.
Kernel = frozenset[tuple[Any, Expr]]
Kernels = dict[Kernel, Expr]
_ONE: Kernel = frozenset()


class Expansion:
    """Multiplies an expression in the positive variable `u` out into kernels."""

    def __init__(self, u: Symbol, assumptions: Assumptions) -> None:
        self.u, self.assumptions = u, assumptions

    def expand(self, expr: Expr) -> Kernels:
        if not contains_any(expr, (self.u,)):
            return {_ONE: expr} if expr != 0 else {}
        if type(expr) not in _RULES and expr != self.u:
            raise NoRuleError
        return _make_monomial(None) if expr == self.u else _RULES[type(expr)](self, expr)

    def expand_power(self, base: Expr, exponent: Expr) -> Kernels:
        if contains_any(exponent, (self.u,)):
            return self.expand_exponential(exponent * log(base))
        terms = self.expand(base)
        if len(terms) > 1 and exponent.is_Integer and 0 < exponent <= _MAX_EXPONENT:
            return reduce(_multiply_sums, [terms] * int(exponent))
        kernel, factor = self.as_product(terms)
        if not exponent.is_Integer and not self.assumptions.is_non_negative(factor):
            raise NoRuleError
        return {_make_kernel({part: k * exponent for part, k in kernel}): factor**exponent}

    def as_product(self, terms: Kernels) -> tuple[Kernel, Expr]:
        """One kernel, or two that differ by a power of u and so make a binomial."""
        if len(terms) == 1:
            return next(iter(terms.items()))
        if len(terms) != 2:
            raise NoRuleError
        (first, a), (second, b) = terms.items()
        ratio = dict(_multiply_kernels(second, frozenset((part, -k) for part, k in first)))
        if set(ratio) != {None}:
            raise NoRuleError
        order = ratio[None]
        if self.assumptions.is_negative(order):
            first, a, b, order = second, b, a, -order
        return _multiply_kernels(
            first, frozenset({(Binomial(combine_fractions(b / a), order), S.One)})
        ), a

    def expand_exponential(self, inside: Expr) -> Kernels:
        powers: dict[Any, Expr] = {}
        terms = self.expand(inside)
        shift = terms.pop(_ONE, S.Zero)
        for kernel, factor in terms.items():
            (part, k), *others = kernel
            if others or not (part is None or (isinstance(part, Log) and k == 1)):
                raise NoRuleError
            powers[Exponential(k) if part is None else part.inside] = factor
        return {_make_kernel(powers): exp(shift)}

    def expand_logarithm(self, inside: Expr) -> Kernels:
        kernel, factor = self.as_product(self.expand(inside))
        if not self.assumptions.is_non_negative(factor) or any(
            isinstance(p, Log) for p, _ in kernel
        ):
            raise NoRuleError
        logs = (
            _make_monomial(None, part.order, k)
            if isinstance(part, Exponential)
            else _make_monomial(Log(part), S.One, k)
            for part, k in kernel
        )
        return _add_sums({_ONE: log(factor)}, *logs)

    def expand_signed(self, expr: Abs | sign) -> Kernels:
        (inside,) = expr.args
        size = inside if isinstance(expr, Abs) else S.One
        if self.assumptions.is_non_negative(inside) or self.assumptions.is_non_positive(inside):
            return self.expand(size if self.assumptions.is_non_negative(inside) else -size)
        terms = self.expand(inside)
        if len(terms) == 1 and all(part is None for part, _ in next(iter(terms))):
            ((kernel, factor),) = terms.items()
            side = (
                1
                if self.assumptions.is_positive(factor)
                else -1
                if self.assumptions.is_negative(factor)
                else None
            )
            if side:
                return {kernel: side * factor} if isinstance(expr, Abs) else {_ONE: S(side)}
        raise NoRuleError


_RULES: dict[type, Callable[[Expansion, Any], Kernels]] = {
    Add: lambda expansion, expr: _add_sums(*map(expansion.expand, expr.args)),
    Mul: lambda expansion, expr: reduce(_multiply_sums, map(expansion.expand, expr.args)),
    Pow: lambda expansion, expr: expansion.expand_power(*expr.args),
    exp: lambda expansion, expr: expansion.expand_exponential(*expr.args),
    log: lambda expansion, expr: expansion.expand_logarithm(*expr.args),
    Sigmoid: lambda expansion, expr: expansion.expand(1 / (1 + exp(-expr.args[0]))),
    Softplus: lambda expansion, expr: expansion.expand_logarithm(1 + exp(expr.args[0])),
    Abs: Expansion.expand_signed,
    sign: Expansion.expand_signed,
}


def _make_kernel(powers: Mapping[Any, Expr]) -> Kernel:
    simplified = (
        (part, k if k.is_Atom else combine_fractions(k, None)) for part, k in powers.items()
    )
    return frozenset((part, k) for part, k in simplified if k != 0)


def _make_monomial(part: Any, power: Expr = S.One, factor: Expr = S.One) -> Kernels:
    return {frozenset({(part, power)}): factor}


def _multiply_kernels(left: Kernel, right: Kernel) -> Kernel:
    if not (left and right):
        return left or right
    powers = dict(left)
    for part, k in right:
        powers[part] = powers.get(part, S.Zero) + k
    return _make_kernel(powers)


def _add_sums(*summands: Kernels) -> Kernels:
    merged: Kernels = {}
    for terms in summands:
        for kernel, factor in terms.items():
            merged[kernel] = (
                combine_fractions(merged[kernel] + factor, None) if kernel in merged else factor
            )
    if len(merged) > _MAX_KERNELS:
        raise NoRuleError
    return {kernel: factor for kernel, factor in merged.items() if factor != 0}


def _multiply_sums(left: Kernels, right: Kernels) -> Kernels:
    return _add_sums(
        *({_multiply_kernels(k, m): a * b} for k, a in left.items() for m, b in right.items())
    )


def integrate_kernel(kernel: Kernel, bounded: bool, assumptions: Assumptions) -> Integral:
    """The integral of a kernel over u > 0, or over 0 < u < 1 if `bounded`."""
    powers = dict(kernel)
    logs = Counter({part.inside: powers.pop(part) for part, _ in kernel if isinstance(part, Log)})
    if not all(S(count).is_Integer and 0 < count <= _MAX_EXPONENT for count in logs.values()):
        raise NoRuleError
    shifted_exponent = powers.pop(None, S.Zero) + 1
    others = set(powers) | (set(logs) - {None})
    if len(others) > 1:
        raise NoRuleError
    other = others.pop() if others else None
    # A log is the derivative of a power with respect to its exponent.
    a, b = Dummy("a"), Dummy("b")
    exponent = powers.get(other, S.Zero)
    value, slacks = _integrate_standard_form(
        other, a, b if logs[other] and other else exponent, bounded, assumptions
    )
    for inside, count in logs.items():
        for _ in range(count):
            value = differentiate(value, b if inside else a)
    actual = {a: shifted_exponent, b: exponent}
    convergence = require_positive(
        S.One, (combine_fractions(m.xreplace(actual), None) for m in slacks), assumptions
    )
    return (
        Integral(value.xreplace(actual), convergence.conditions)
        if convergence.value == 1
        else convergence
    )


def _integrate_standard_form(
    other: Any, a: Expr, b: Expr, bounded: bool, assumptions: Assumptions
) -> tuple[Expr, list[Expr]]:
    """∫ u^(a−1) other^b du, and what must be positive for it to converge."""
    if other is None:
        return (1 / a, [a]) if bounded else (S.Infinity, [S.Zero])
    is_increasing = assumptions.is_positive(other.order)
    if not (is_increasing or assumptions.is_negative(other.order)):
        raise NoRuleError
    shape, width = a / other.order, other.order if is_increasing else -other.order
    if isinstance(other, Exponential) and not bounded:
        return gamma(shape) * (-b) ** -shape / width, [shape, -b]
    if isinstance(other, Binomial) and bounded and other.scale == -1 and is_increasing:
        return beta_function(shape, b + 1) / width, [shape, b + 1]
    if isinstance(other, Binomial) and not bounded and assumptions.is_non_negative(other.scale):
        return other.scale**-shape * beta_function(shape, -b - shape) / width, [shape, -b - shape]
    raise NoRuleError
