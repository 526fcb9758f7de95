"""Terms with a weight of zero, which vanish even where their other factors are infinite."""

from collections.abc import Collection

from sympy import Abs, Basic, Expr, Mul, Ne, Piecewise, S, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.rewrites.logarithms import replace_arguments, select
from derive.ir.functions import Sigmoid, Softplus
from derive.ir.reductions import Reduce
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_variable


def guard_zero_weights(
    expr: Basic, parameters: Collection[Symbol], assumptions: Assumptions
) -> Basic:
    """Define y·f as zero where the data y are zero, even if f is infinite, as 1/p is at p = 0."""
    if expr.is_Relational or (isinstance(expr, Reduce) and not expr.has(Piecewise)):
        return expr
    expr = replace_arguments(
        expr, tuple(guard_zero_weights(part, parameters, assumptions) for part in expr.args)
    )
    if not expr.is_Mul:
        return expr
    varying = [f for f in expr.args if any(contains_variable(f, p) for p in parameters)]
    weight = Mul(*(f for f in expr.args if f not in varying and get_free_axes(f)))
    if all(map(_is_finite, varying)) or 0 not in assumptions.get_signs(weight):
        return expr
    return select((expr, Ne(weight, 0, evaluate=False)), (S.Zero, True))


def _is_finite(expr: Expr) -> bool:
    """Whether `expr` is finite for all finite inputs of moderate size."""
    if expr.is_Pow:
        return bool(expr.exp.is_positive) and _is_finite(expr.base)
    if expr.is_Add or expr.is_Mul or isinstance(expr, Softplus | Abs):
        return all(map(_is_finite, expr.args))
    return expr.is_Atom or isinstance(expr, Sigmoid | Reduce)
