"""Concavity by the rules of composition, as in disciplined convex programming."""

from collections.abc import Collection

from sympy import (
    Abs,
    Add,
    Expr,
    Max,
    Min,
    Mul,
    Piecewise,
    S,
    Symbol,
    binomial,
    cosh,
    exp,
    log,
    loggamma,
)

from derive.algebra.assumptions import Assumptions
from derive.algebra.sums import separate
from derive.ir.functions import NormalCdf, Sigmoid, Softplus
from derive.ir.reductions import LogSumExp, ReduceMean, ReduceSum
from derive.ir.variables import contains_any

CONCAVE, CONVEX = -1, 1

_CONVEX_FUNCTIONS = (Abs, cosh, loggamma)
_CONVEX_INCREASING_FUNCTIONS = (exp, Softplus, LogSumExp)
_LOG_CONCAVE = (Sigmoid, NormalCdf)


def is_concave(expr: Expr, symbols: Collection[Symbol], assumptions: Assumptions) -> bool:
    """True only if `expr` is shown to be concave in `symbols` jointly."""
    return _Curvature(set(symbols), assumptions).has_curvature(expr, CONCAVE)


def is_affine(expr: Expr, symbols: Collection[Symbol]) -> bool:
    if not contains_any(expr, symbols) or expr.is_Symbol:
        return True
    if isinstance(expr, ReduceSum | ReduceMean):
        return is_affine(expr.body, symbols)
    if expr.is_Add:
        return all(is_affine(term, symbols) for term in expr.args)
    keys = separate(expr, symbols, Assumptions({}), expand=False) if expr.is_Mul else {expr: S.One}
    return all(key is S.One or key.is_Symbol or _is_affine_sum(key, symbols) for key in keys)


def is_smooth(expr: Expr, symbol: Symbol) -> bool:
    """Whether `expr` is differentiable in `symbol`."""
    return not any(contains_any(part, {symbol}) for part in expr.atoms(Abs, Max, Min, Piecewise))


def _is_affine_sum(expr: Expr, symbols: Collection[Symbol]) -> bool:
    return isinstance(expr, ReduceSum | ReduceMean) and is_affine(expr.body, symbols)


class _Curvature:
    def __init__(self, symbols: set[Symbol], assumptions: Assumptions) -> None:
        self.symbols = symbols
        self.assumptions = assumptions

    def has_curvature(self, expr: Expr, curvature: int) -> bool:
        if is_affine(expr, self.symbols):
            return True
        if expr.is_Add:
            return all(self.has_curvature(term, curvature) for term in expr.args)
        if isinstance(expr, ReduceSum | ReduceMean):
            return self.has_curvature(expr.body, curvature)
        if expr.is_Mul:
            return self._is_curved_product(expr, curvature)
        if expr.is_Pow:
            return self._is_curved_power(expr.base, expr.exp, curvature)
        if isinstance(expr, log):
            return self._is_curved_log(expr.args[0], curvature)
        if curvature == CONVEX and isinstance(expr, _CONVEX_INCREASING_FUNCTIONS):
            return self.has_curvature(expr.args[0], CONVEX)
        convex = curvature == CONVEX and isinstance(expr, _CONVEX_FUNCTIONS)
        return convex and is_affine(expr.args[0], self.symbols)

    def _is_curved_product(self, product: Mul, curvature: int) -> bool:
        dependent = [factor for factor in product.args if contains_any(factor, self.symbols)]
        fixed = Mul(*(factor for factor in product.args if factor not in dependent))
        sign = (
            1
            if self.assumptions.is_non_negative(fixed)
            else -1
            if self.assumptions.is_non_positive(fixed)
            else 0
        )
        if len(dependent) == 1:
            return sign != 0 and self.has_curvature(dependent[0], curvature * sign)
        if sign * curvature != CONVEX:
            return False
        if all(map(self._is_log_convex, dependent)):
            return True
        # β² (x − α/β)² is the square of an affine function, and so is a sum of such.
        parts = Mul.make_args(Mul(*(f.body if isinstance(f, ReduceSum) else f for f in dependent)))
        squares = [part for part in parts if contains_any(part, self.symbols)]
        weight = Mul(*(part for part in parts if part not in squares))
        if self.assumptions.is_non_negative(weight) and all(
            s.is_Pow and s.exp == 2 for s in squares
        ):
            return is_affine(Mul(*(square.base for square in squares)), self.symbols)
        return False

    def _is_curved_power(self, base: Expr, exponent: Expr, curvature: int) -> bool:
        if contains_any(exponent, self.symbols):
            return curvature == CONVEX and self._is_log_convex(base**exponent)
        assumptions, is_affine_base = self.assumptions, is_affine(base, self.symbols)
        if exponent.is_Integer and exponent > 0 and exponent % 2 == 0:
            return curvature == CONVEX and is_affine_base
        if (
            curvature == CONVEX
            and assumptions.is_non_negative(base)
            and assumptions.is_non_negative(exponent - 1)
        ):
            return self.has_curvature(base, CONVEX)
        return (
            is_affine_base
            and assumptions.is_positive(base)
            and assumptions.is_non_negative(curvature * exponent * (exponent - 1))
        )

    def _is_curved_log(self, inside: Expr, curvature: int) -> bool:
        if curvature == CONVEX:
            return self._is_log_convex(inside)
        if isinstance(inside, binomial):
            return is_affine(inside.args[0], self.symbols) and not contains_any(
                inside.args[1], self.symbols
            )
        for function in (inside, 1 - inside):
            if isinstance(function, _LOG_CONCAVE):
                return is_affine(function.args[0], self.symbols)
        return self.has_curvature(inside, CONCAVE)

    def _is_log_convex(self, expr: Expr) -> bool:
        """Sums and products of exponentials of affine functions."""
        if not contains_any(expr, self.symbols):
            return self.assumptions.is_non_negative(expr)
        if isinstance(expr, Add | Mul):
            return all(map(self._is_log_convex, expr.args))
        if isinstance(expr, ReduceSum | ReduceMean):
            return self._is_log_convex(expr.body)
        if isinstance(expr, exp):
            return self.has_curvature(expr.args[0], CONVEX)
        if not expr.is_Pow or contains_any(expr.base, self.symbols):
            return False
        return self.assumptions.is_non_negative(expr.base) and is_affine(expr.exp, self.symbols)
