"""Strictly monotone functions of one symbol, as compositions of invertible functions."""

from collections.abc import Callable
from dataclasses import dataclass

from sympy import Abs, Expr, S, Symbol, exp, log

from derive.algebra.assumptions import MINUS, PLUS, Assumptions
from derive.algebra.rational import combine_fractions
from derive.ir.functions import Sigmoid, Softplus
from derive.ir.variables import contains_any

Map = Callable[[Expr], Expr]


@dataclass(frozen=True)
class Monotone:
    """A function and its inverse. `forward` also accepts infinite values."""

    forward: Map
    inverse: Map
    direction: int

    def compose(self, inner: Monotone) -> Monotone:
        return Monotone(
            lambda value: self.forward(inner.forward(value)),
            lambda value: inner.inverse(self.inverse(value)),
            self.direction * inner.direction,
        )


IDENTITY = Monotone(lambda value: value, lambda value: value, 1)


def find_monotone(expr: Expr, symbol: Symbol, assumptions: Assumptions) -> Monotone | None:
    """`expr` as a function of `symbol`, if it is evidently strictly monotone."""
    if expr == symbol:
        return IDENTITY
    dependent = [part for part in expr.args if contains_any(part, {symbol})]
    if len(dependent) != 1:
        return None
    outer = _invert_outer_function(expr, dependent[0], assumptions)
    inner = outer and find_monotone(dependent[0], symbol, assumptions)
    return outer.compose(inner) if outer and inner else None


def _invert_outer_function(expr: Expr, inside: Expr, assumptions: Assumptions) -> Monotone | None:
    if expr.is_Add or expr.is_Mul:
        fixed = expr.func(*(part for part in expr.args if part != inside))
        return _make_shift(fixed) if expr.is_Add else _make_scaling(fixed, assumptions)
    if expr.is_Pow and inside == expr.base:
        return _make_power(expr.exp, assumptions) if assumptions.is_non_negative(inside) else None
    if expr.is_Pow:
        rate = _make_scaling(log(expr.base), assumptions)
        return rate and _FUNCTIONS[exp].compose(rate)
    if isinstance(expr, Abs):
        return IDENTITY if assumptions.is_non_negative(inside) else None
    return _FUNCTIONS.get(type(expr))


def _get_direction(expr: Expr, assumptions: Assumptions) -> int:
    return {PLUS: 1, MINUS: -1}.get(assumptions.get_signs(expr), 0)


def _is_infinite(value: Expr) -> bool:
    return value is S.Infinity or value is S.NegativeInfinity


def _make_shift(amount: Expr) -> Monotone:
    return Monotone(lambda v: v if _is_infinite(v) else v + amount, lambda v: v - amount, 1)


def _make_scaling(factor: Expr, assumptions: Assumptions) -> Monotone | None:
    direction = _get_direction(factor, assumptions)

    def apply(value: Expr) -> Expr:
        return value * (direction if _is_infinite(value) else factor)

    return Monotone(apply, lambda value: value / factor, direction) if direction else None


def _make_power(exponent: Expr, assumptions: Assumptions) -> Monotone | None:
    direction = _get_direction(exponent, assumptions)

    def apply(value: Expr) -> Expr:
        if value is S.Zero or value is S.Infinity:
            return S.Infinity if (value is S.Infinity) == (direction > 0) else S.Zero
        return value**exponent

    return Monotone(apply, lambda v: v ** (1 / exponent), direction) if direction else None


def _apply_log(value: Expr) -> Expr:
    return S.NegativeInfinity if value is S.Zero else log(value)


def _apply_sigmoid(value: Expr) -> Expr:
    return {S.NegativeInfinity: S.Zero, S.Zero: S.Half, S.Infinity: S.One}.get(
        value, Sigmoid(value)
    )


def _apply_softplus(value: Expr) -> Expr:
    return {S.NegativeInfinity: S.Zero, S.Infinity: S.Infinity}.get(value, Softplus(value))


def _apply_logit(probability: Expr) -> Expr:
    top, bottom = probability.as_numer_denom()
    return log(top / combine_fractions(bottom - top))


_FUNCTIONS: dict[type, Monotone] = {
    exp: Monotone(exp, _apply_log, 1),
    log: Monotone(_apply_log, exp, 1),
    Sigmoid: Monotone(_apply_sigmoid, _apply_logit, 1),
    Softplus: Monotone(_apply_softplus, lambda value: log(exp(value) - 1), 1),
}
