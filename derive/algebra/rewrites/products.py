"""Products whose factors overflow or underflow although the product does not.

This is the last rewrite: its result is evaluated, and not differentiated symbolically.
"""

from functools import cache

from sympy import Add, Basic, Expr, Mul, S, exp

from derive.algebra.rewrites.logarithms import LogRewriter, replace_arguments, select
from derive.algebra.rewrites.primitives import Quotient, SaturatingExp, ScaledExp, Square
from derive.algebra.rewrites.ranges import can_overflow, has_exponential_range
from derive.ir.reductions import Reduce


class ProductRewriter:
    """Adds the exponents of the exponential factors of a product before exponentiating."""

    def __init__(self, logs: LogRewriter) -> None:
        self.logs = logs
        self.rewrite = cache(self._rewrite)

    def _rewrite(self, expr: Basic) -> Basic:
        if isinstance(expr, Reduce):
            return expr  # The printers match the products in a reduction to matrix products.
        if expr.is_Mul or expr.is_Pow or isinstance(expr, exp):
            return self._scale(expr, S.Zero)
        if expr.is_Add:
            return Add(*map(self.rewrite, _collect_exponentials(expr)))
        return replace_arguments(expr, tuple(map(self.rewrite, expr.args)))

    def _scale(self, expr: Expr, exponent: Expr) -> Expr:
        """Return the stable form of `expr`·exp(`exponent`)."""
        coefficient, factors = expr.as_coeff_mul()
        if exponent == 0 and not can_overflow(expr):
            return coefficient * self._multiply(list(factors))
        # The terms of a sum must round alike, so that equal terms cancel exactly.
        is_distributed, remaining = exponent != 0, []
        for factor in factors:
            if self._has_stable_log(factor):
                exponent += self.logs.rewrite_log(factor)
            else:
                remaining.append(factor)
        exponent = self.logs.cancel_logs(exponent)
        for factor in remaining:
            base, power = factor.as_base_exp()
            cofactor = Mul(*(other for other in remaining if other is not factor))
            if factor.is_Piecewise:
                branches = (
                    (self._scale(value * cofactor, exponent), self.rewrite(where))
                    for value, where in factor.args
                )
                return coefficient * select(*branches)
            if base.is_Add and power == 1 and (can_overflow(base) or _has_piecewise(base)):
                return coefficient * Add(*(self._scale(t * cofactor, exponent) for t in base.args))
        for factor in remaining:
            if factor.is_Pow and factor.exp == 2 and exponent != 0:
                cofactors = [other for other in remaining if other is not factor]
                root = self._scale(factor.base, exponent / 2)
                return coefficient * self._multiply(cofactors) * Square(root)
        product, exponent = self._multiply(remaining), self.rewrite(exponent)
        if exponent == 0 or product == 0:
            return coefficient * product
        if product.is_Number and not is_distributed:
            return coefficient * product * SaturatingExp(exponent)
        return coefficient * ScaledExp(product, exponent)

    def _has_stable_log(self, factor: Expr) -> bool:
        if factor.is_Add or not has_exponential_range(factor):
            return False
        return self.logs.is_log_safe(factor)

    def _multiply(self, factors: list[Expr]) -> Expr:
        """Multiply `factors`, with a²/b² as (a/b)² and a/b² as a/b/b."""
        powers = [factor.as_base_exp() if factor.is_Pow else (factor, S.One) for factor in factors]
        powers = [(self.rewrite(base), self.rewrite(power)) for base, power in powers]
        squares = [base for base, power in powers if power == 2]
        divisors = [(b, int(-power)) for b, power in powers if power.is_Integer and -5 < power < -1]
        product = Mul(*(base**power for base, power in powers))
        if not divisors or len(powers) == 1:
            return product
        divisor, count = divisors[0]
        product *= divisor**count
        if squares:
            product *= Square(squares[0] / divisor) / squares[0] ** 2
            count -= 2
        for _ in range(count):
            product = Quotient(product, divisor)
        return product


def _collect_exponentials(expr: Add) -> list[Expr]:
    """Return the terms of `expr`, with a·eᶻ + b·eᶻ as (a + b)·eᶻ, which cannot give ∞ − ∞."""
    coefficients: dict[Expr, list[Expr]] = {}
    terms = []
    for term in expr.args:
        exponential = Mul(*filter(can_overflow, Mul.make_args(term)))
        if exponential == 1:
            terms.append(term)
        else:
            coefficients.setdefault(exponential, []).append(term / exponential)
    return [*terms, *(Add(*group) * key for key, group in coefficients.items())]


def _has_piecewise(expr: Expr) -> bool:
    return any(factor.is_Piecewise for term in expr.args for factor in Mul.make_args(term))
