"""Sums of indicators, such as Σ 1{x_{t-1} = 0} 1{x_t = 1}, as the counts that they are."""

from collections.abc import Iterable

from sympy import Basic, Eq, Expr, Mul, Symbol

from derive.ir.axes import Axis, Count, Position, Selection
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceSum
from derive.ir.variables import Gather
from derive.printing.symbols import format_symbol, get_levels


def match_count(expr: Basic) -> Count | None:
    """Return the count that `expr` is, if it sums indicators that data equal levels."""
    if not isinstance(expr, ReduceSum):
        return None
    rows, selections = expr.axis, []
    for factor in Mul.make_args(expr.body):
        if not (isinstance(factor, Indicator) and isinstance(factor.args[0], Eq)):
            return None
        datum, level = sorted(factor.args[0].args, key=lambda side: not isinstance(side, Gather))
        if not (isinstance(datum, Gather) and datum.subscripts == (rows,)):
            return None
        datum = datum.replace_axis(rows, rows.parent)
        if isinstance(level, Axis) and level != rows:
            selections.append(Selection(datum, level, level))
        elif isinstance(level, Position):
            selections.append(Selection(datum, level, level.axis))
        elif level.is_Integer and level >= 0:
            selections.append(Selection(datum, int(level), rows.parent))
        else:
            return None
    selections.sort(key=lambda each: (-each.label.lag, each.label.name))
    return Count(rows.parent, rows.selections + tuple(selections))


def is_name_free(count: Count, printed: Iterable[Basic]) -> bool:
    """Return whether no other symbol in `printed` has the printed name of `count`."""
    name = format_symbol(count)
    return not any(
        format_symbol(each) == name and not _has_same_labels(each, count)
        for each in set(printed)
        if isinstance(each, Symbol)
    )


def _has_same_labels(symbol: Symbol, count: Count) -> bool:
    labels = [each.label for each in count.selections]
    return isinstance(symbol, Count) and [each.label for each in symbol.selections] == labels


def expand_count(count: Count) -> Expr:
    """Return `count` as a sum of indicators."""
    pairs = zip(count.selections, get_levels(count.rows), strict=True)
    indicators = (Indicator(Eq(each.label, level, evaluate=False)) for each, level in pairs)
    return ReduceSum(Mul(*indicators), count.axis)
