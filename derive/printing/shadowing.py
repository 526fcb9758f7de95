"""Renames a bound index whose letter already has a meaning where it is printed."""

from collections.abc import Container

from sympy import Basic

from derive.algebra.rational import multiply_factors
from derive.algebra.sums import is_column
from derive.display.nodes import Math, Node, SumOver, WholeArray
from derive.ir.axes import Axis, Position
from derive.ir.reductions import (
    LogSumExp,
    Reduce,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProduct,
    ReduceSum,
)
from derive.ir.substitution import find_subscripts, get_free_axes, make_fresh_axis, reindex
from derive.printing.symbols import drop_axes

_BIG_OPERATORS = (ReduceSum, ReduceProduct, ReduceMean, ReduceMax, ReduceMin, LogSumExp)


def find_free_letters(math: Math) -> frozenset[str]:
    """Return the letters of the free axes and the fixed positions in `math`."""
    if isinstance(math, WholeArray):
        return find_free_letters(drop_axes(math.entry, math.axes))
    if isinstance(math, SumOver):
        return find_free_letters(math.body) - {math.axis.letter}
    if isinstance(math, Node):
        return frozenset().union(*map(find_free_letters, math.iter_children()))
    if not isinstance(math, Basic):
        return frozenset()
    positions = (each for each in find_subscripts(math) if isinstance(each, Position))
    return frozenset(each.letter for each in (*get_free_axes(math), *positions))


def rename_shadowing_axes(expr: Basic, letters: frozenset[str], named: Container[Basic]) -> Basic:
    """Return `expr`, in which no reduction binds one of `letters` or an enclosing one's letter."""

    def rename(part: Basic, outer: frozenset[str]) -> Basic:
        if not part.args or part in named:
            return part
        if _has_printed_index(part) and part.axis.letter in outer:
            axis = make_fresh_axis(part.axis, expr, *(Axis(letter, 1) for letter in outer))
            part = part.func(reindex(part.body, part.axis, axis), axis)
        inner = outer.union(a.letter for a in part.binds) if isinstance(part, Reduce) else outer
        parts = tuple(rename(each, inner) for each in part.args)
        if parts == part.args:
            return part
        return (multiply_factors if part.is_Mul else part.func)(*parts)

    return rename(expr, letters)


def _has_printed_index(expr: Basic) -> bool:
    """Return whether `expr` is a reduction that is printed with its index, unlike x̄."""
    if isinstance(expr, ReduceMean) and is_column(expr.body, expr.axis):
        return False
    return type(expr) in _BIG_OPERATORS
