"""Our expressions in SymPy's own terms, for users who want to work on with them."""

from collections.abc import Callable
from typing import Any

from sympy import (
    Basic,
    Eq,
    Expr,
    Function,
    IndexedBase,
    KroneckerDelta,
    Mul,
    Product,
    S,
    Sum,
    Symbol,
    exp,
    log,
)

from derive.ir.axes import Axis, Count, Position
from derive.ir.functions import Indicator
from derive.ir.reductions import (
    LinearSolve,
    LogSumExp,
    Reduce,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProduct,
    ReduceSum,
)
from derive.ir.substitution import get_free_axes, make_fresh_axis, reindex
from derive.ir.variables import Indexed

_FUNCTION_NAMES = {ReduceMax: "Largest", ReduceMin: "Smallest", LinearSolve: "Solved"}
_REDUCTIONS: dict[type, Callable[[Expr, Any], Expr]] = {
    ReduceSum: Sum,
    ReduceProduct: Product,
    LogSumExp: lambda body, limits: log(Sum(exp(body), limits)),
}


def to_sympy(expr: Basic, enclosing: tuple[Axis, ...] = ()) -> Basic:
    """Return `expr` with `Sum`s over 1 … n of `Indexed` entries. A reduction that SymPy has no node
    for, such as a maximum over the sample, becomes an undefined function of that name.

    A label counts from 0, so it is 1 less than the subscript that it selects.
    """
    enclosing = enclosing or tuple(get_free_axes(expr))
    if isinstance(expr, Indexed):
        first, *rest = (to_sympy(S(each)) + 1 for each in expr.subscripts)
        return IndexedBase(Symbol(expr.base))[(first - expr.lag, *rest)]
    if isinstance(expr, Axis | Position):
        return Symbol(expr.letter) - 1
    if isinstance(expr, Count):
        return _convert_reduction(ReduceSum(S.One, expr.rows), enclosing)
    if isinstance(expr, Reduce):
        return _convert_reduction(expr, enclosing)
    parts = [to_sympy(part, enclosing) for part in expr.args]
    if isinstance(expr, Indicator) and isinstance(parts[0], Eq):
        return KroneckerDelta(*parts[0].args)  # `Sum` would move a `Piecewise` out of an inner sum.
    return getattr(expr, "definition", expr.func)(*parts) if parts else expr


def _convert_reduction(expr: Reduce, enclosing: tuple[Axis, ...]) -> Expr:
    if isinstance(expr, ReduceMean):
        return _convert_reduction(ReduceSum(*expr.args), enclosing) / to_sympy(expr.axis.size)
    axis, parts = expr.axis, [part for part in expr.args if not isinstance(part, Axis)]
    if axis.letter in {each.letter for each in enclosing}:  # SymPy would capture the inner index.
        axis = make_fresh_axis(axis, expr, *enclosing)
        parts = [reindex(part, expr.axis, axis) for part in parts]
    parts = [to_sympy(part, (*enclosing, axis)) for part in parts]
    selected = [
        Eq(to_sympy(reindex(label, axis.parent, axis)), to_sympy(S(level)))
        for label, level, _ in axis.selections
    ]
    if type(expr) not in _REDUCTIONS:
        return Function(_FUNCTION_NAMES.get(type(expr), type(expr).__name__))(*parts, *selected)
    weight = Mul(*(KroneckerDelta(*equation.args) for equation in selected))
    body = parts[0] ** weight if isinstance(expr, ReduceProduct) else parts[0] * weight
    return _REDUCTIONS[type(expr)](body, (Symbol(axis.letter), 1, axis.parent.size))
