"""Rewrites sums over levels so that each costs one pass over the rows, with no one-hot matrix."""

from collections.abc import Collection

from sympy import Basic, Eq, Expr, Mul, Ne, Or, Symbol

from derive.algebra.labels import get_label
from derive.codegen.program import Segment
from derive.ir.axes import Axis, Selection
from derive.ir.functions import Indicator
from derive.ir.reductions import Reduce, ReduceSum
from derive.ir.substitution import get_free_axes, reindex, substitute
from derive.ir.variables import Subscript


def contract_indicators(expr: Basic, plates: Collection[Axis]) -> Basic:
    """Return Σ_k 1{y_i = k} f_k as f[y_i], and Σ_i 1{y_i = k} f_i as the sum over that subset."""
    if not isinstance(expr, ReduceSum):
        return expr
    factors = Mul.make_args(expr.body)
    for factor in factors:
        rest = Mul(*(other for other in factors if other is not factor))
        label = get_label(factor, expr.axis)
        if label and expr.axis not in label.free_axes and expr.axis.parent not in plates:
            return reindex(rest, expr.axis, label)
        # Plain counts have a kernel of their own.
        if expr.axis.parent in plates and (expr.axis.selections or rest != 1):
            for level in get_free_axes(factor) - {expr.axis}:
                if (label := get_label(factor, level)) and label.free_axes == {expr.axis}:
                    label = reindex(label, expr.axis, expr.axis.parent)
                    rows = expr.axis.select(Selection(label, level, level))
                    if level not in (each.level for each in expr.axis.selections):
                        body = reindex(rest, expr.axis, rows)
                        return contract_indicators(ReduceSum(body, rows), plates)
    return expr


def contract_all_indicators(expr: Basic, plates: Collection[Axis]) -> Basic:
    """Apply `contract_indicators` throughout `expr`, before other rewrites hide the factors."""
    if not expr.has(Indicator):
        return expr
    operands = tuple(contract_all_indicators(operand, plates) for operand in expr.args)
    return contract_indicators(expr if operands == expr.args else expr.func(*operands), plates)


def split_segments(reduction: Reduce) -> tuple[Expr, tuple[Segment, ...], list[Subscript]]:
    """Return a reduction over a subset as one over all rows, the segments into which it falls, and
    the position of that subset among them."""
    rows = reduction.axis
    segments, positions = [], []
    for number, (label, level, axis) in enumerate(rows.selections):
        if isinstance(level, int):
            selected = Indicator(Eq(label, level, evaluate=False))
            segments.append(Segment(selected, Axis(f"selected{number}", 2)))
        else:
            segments.append(Segment(label, axis.parent.rename(f"level{number}")))
        positions.append(1 if isinstance(level, int) else level)
    mapping = _map_to_rows(rows)
    parts = (substitute(part, mapping) for part in reduction.args)
    return reduction.func(*parts), tuple(segments), positions


def extend_to_all_rows(condition: Basic) -> Basic:
    """Return a condition on each row of a subset as one on each row of its plate."""
    for rows in (axis for axis in get_free_axes(condition) if axis.selections):
        literals = (each for each in rows.selections if isinstance(each.level, int))
        exempt = [Ne(label, level, evaluate=False) for label, level, _ in literals]
        condition = Or(substitute(condition, _map_to_rows(rows)), *exempt)
    return condition


def _map_to_rows(rows: Axis) -> dict[Symbol, Subscript]:
    levels = {level: label for label, level, _ in rows.selections if not isinstance(level, int)}
    return {rows: rows.parent, **levels}
