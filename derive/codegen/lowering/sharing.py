"""Common subexpression elimination."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sympy import Basic, Dummy, Expr, Mul, Symbol, cse, log, numbered_symbols

from derive.codegen.names import Names
from derive.codegen.program import Let, Pass
from derive.ir.axes import Axis
from derive.ir.reductions import Determinant, Reduce, ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name


def make_temporary(name: str, axes: Iterable[Axis]) -> Symbol:
    """Return the symbol for a value that varies along `axes`."""
    ordered = sorted(axes, key=str)
    return Gather(name, *ordered) if ordered else Symbol(name)


def depends_on(expr: Basic, parameters: Collection[Symbol]) -> bool:
    """Whether a parameter, or any entry of one, occurs in `expr`."""
    return not set(map(get_name, parameters)).isdisjoint(map(get_name, expr.free_symbols))


def extract_subexpressions(exprs: Sequence[Basic], names: Names) -> tuple[list[Let], list[Basic]]:
    """The shared parts of `exprs`, in the order to compute them, and `exprs` in terms of those.

    An aggregate is shared whole or not at all: its summand may be far larger than its value.
    """
    stand_ins: dict[Basic, Symbol] = {}

    def close(expr: Basic) -> Basic:
        # A determinant can overflow where its log does not.
        is_log_determinant = isinstance(expr, log) and isinstance(expr.args[0], Determinant)
        if isinstance(expr, Reduce) or is_log_determinant:
            return stand_ins.setdefault(expr, Dummy())
        parts = tuple(map(close, expr.args))
        return expr if parts == expr.args else expr.func(*parts)

    found, reduced = cse(list(map(close, exprs)), numbered_symbols(cls=Dummy), order="none")
    lets: list[Let] = []
    final: dict[Basic, Basic] = {}
    for stand_in, value in [*((dummy, whole) for whole, dummy in stand_ins.items()), *found]:
        value = value.xreplace(final)
        if isinstance(value, Expr) and not (-value).is_Symbol:
            lets.append(Let(make_temporary(names.make_unique("part"), get_free_axes(value)), value))
            value = lets[-1].symbol
        final[stand_in] = value
    return lets, [expr.xreplace(final) for expr in reduced]


def extract_row_subexpressions(reading: Pass, names: Names) -> Pass:
    """The pass with what its statistics have in common computed once for each row.

    In Σ w_i X_ij X_il only w_i is looked at, so that the rest remains a product of matrices.
    """
    pieces = [_split_summand(let.value) for let in reading.statistics]
    shared, reduced = extract_subexpressions([*group for group in pieces], names)
    remaining = iter(reduced)
    statistics = []
    for let, group in zip(reading.statistics, pieces, strict=True):
        body = Mul(*(next(remaining) for _ in group))
        statistics.append(replace(let, value=let.value.func(body, *let.value.args[1:])))
    return replace(reading, shared=tuple(shared), statistics=tuple(statistics))


def group_by_axes(product: Expr) -> dict[frozenset[Axis], Expr]:
    """Return the factors of `product`, grouped by their free axes."""
    groups: dict[frozenset[Axis], list[Expr]] = {}
    for factor in Mul.make_args(product):
        groups.setdefault(get_free_axes(factor), []).append(factor)
    return {axes: Mul(*factors) for axes, factors in groups.items()}


def _split_summand(statistic: Reduce) -> list[Expr]:
    if isinstance(statistic, ReduceSum | ReduceMean) and get_free_axes(statistic):
        return list(group_by_axes(statistic.body).values())
    return [statistic.body]
