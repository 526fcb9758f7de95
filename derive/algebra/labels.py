"""Sums over observations and categories, gathered by category."""

from collections.abc import Collection

from sympy import Basic, Eq, Expr, Mul, S, Symbol

from derive.algebra.sums import make_sum, map_sums
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import Reduce, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any


def get_label(factor: Basic, axis: Axis) -> Gather | None:
    """The y of 1{y = k}, for the axis k of the categories."""
    if isinstance(factor, Indicator) and isinstance(factor.args[0], Eq):
        for label, other in (factor.args[0].args, factor.args[0].args[::-1]):
            if other == axis and isinstance(label, Gather):
                return label
    return None


def simplify_label_sums(expr: Expr) -> Expr:
    """Σ_k 1{y = k} is 1, since each observation has one label."""

    def simplify_sum(part: Reduce) -> Expr:
        if isinstance(part, ReduceSum) and get_label(part.body, part.axis):
            return S.One
        return part.axis.size if isinstance(part, ReduceSum) and part.body is S.One else part

    return map_sums(expr, simplify_sum) if expr.has(Indicator) else expr


def group_by_category(expr: Expr, parameters: Collection[Symbol]) -> Expr:
    """Σ_i Σ_k g_ik f_k as Σ_k f_k Σ_i g_ik, where only f holds parameters."""

    def swap_sums(outer: Reduce) -> Expr:
        inner = outer.body
        if not (isinstance(outer, ReduceSum) and isinstance(inner, ReduceSum)):
            return outer
        factors = Mul.make_args(inner.body)
        data = Mul(*(factor for factor in factors if outer.axis in get_free_axes(factor)))
        if contains_any(data, parameters) or not contains_any(inner, parameters):
            return outer
        if isinstance(data, Gather):  # The rows of Xβ stay whole.
            return outer
        rest = (factor for factor in factors if outer.axis not in get_free_axes(factor))
        return ReduceSum(Mul(make_sum(data, outer.axis), *rest), inner.axis)

    return map_sums(simplify_label_sums(expr), swap_sums)
