"""Rewrites of the terms of a loss: a row for each observation, no one-hot matrix, no overflow."""

from collections.abc import Collection, Sequence

from sympy import Abs, Add, Basic, Expr, Max, Mul, Symbol, exp, log, sign

from derive.algebra.labels import get_label
from derive.algebra.rewrites.primitives import Expm1, SaturatingExp, ScaledExp
from derive.codegen.lowering.segments import contract_indicators
from derive.codegen.lowering.sharing import make_temporary
from derive.codegen.names import Names
from derive.codegen.program import Let
from derive.ir.axes import Axis
from derive.ir.reductions import LogSumExp, Reduce, ReduceMax, ReduceSum, Softmax
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name


class TakeAtLabel(Reduce):
    """`TakeAtLabel(z_k, k, y)` is the entry of z at the label y."""


def select_labels(expr: Expr) -> Expr:
    """Rewrite Σ_k 1{y = k} f_k as f at the label y."""
    return expr.replace(lambda part: isinstance(part, ReduceSum), _take_at_label)


def _take_at_label(total: ReduceSum) -> Expr:
    for factor in Mul.make_args(total.body):
        if label := get_label(factor, total.axis):
            rest = total.body / factor
            entries = [e for e in rest.atoms(Gather) if total.axis in e.axes]
            if not rest.has(Reduce, total.axis):
                return rest.xreplace({e: TakeAtLabel(e, total.axis, label) for e in entries})
    return total


def gather_at_labels(expr: Expr, shared: Collection[str], batched: Collection[str]) -> Expr:
    """Rewrite Σ_k 1{y = k} f(A_k) as f(A[y]), where A is `shared` and f reads nothing `batched`."""

    def is_contractible(part: Basic) -> bool:
        if not isinstance(part, ReduceSum) or part.body.has(Reduce):
            return False
        names = {entry.base for entry in part.body.atoms(Gather) if part.axis in entry.axes}
        return not names.isdisjoint(shared) and names.isdisjoint(batched)

    return expr.replace(is_contractible, lambda part: contract_indicators(part, ()))


def split_matrix_product(expr: Basic, shared: Collection[str], rows: Axis) -> tuple[Gather, ...]:
    """Return (X, W) if `expr` is the product of data X_ij and a `shared` matrix W, else ()."""
    factors = Mul.make_args(expr.body) if isinstance(expr, ReduceSum) else ()
    if len(factors) != 2 or not all(isinstance(f, Gather) and not f.labels for f in factors):
        return ()
    design, matrix = sorted(factors, key=lambda factor: factor.base in shared)
    is_design = design.base not in shared and design.subscripts == (rows, expr.axis)
    is_matrix = (
        matrix.base in shared and len(matrix.free_axes - {rows}) == len(matrix.subscripts) == 2
    )
    return (design, matrix) if is_design and is_matrix and expr.axis in matrix.axes else ()


def find_row_variables(expr: Basic, shared: Collection[str], rows: Axis) -> dict[Expr, str]:
    """Return the gathers and matrix products through which a row reads `shared` parameters, each
    with the name of its parameter."""
    if isinstance(expr, Gather):
        return {expr: expr.base} if expr.base in shared and rows in expr.free_axes else {}
    if factors := split_matrix_product(expr, shared, rows):
        return {expr: factors[1].base}
    return {**find_row_variables(part, shared, rows) for part in expr.args}


def name_matrix_products(
    exprs: Sequence[Expr], shared: Collection[str], rows: Axis, names: Names
) -> tuple[list[Let], list[Expr]]:
    """Compute each product X W once, even where it occurs inside reductions."""
    sums = sorted(Basic(*exprs).atoms(ReduceSum), key=str)
    products = {
        each: Gather(names.make_unique("product"), rows, *(get_free_axes(each) - {rows}))
        for each in sums
        if split_matrix_product(each, shared, rows)
    }
    lets = [Let(symbol, value) for value, symbol in products.items()]
    return lets, [expr.xreplace(products) for expr in exprs]


def factor_exponential_differences(expr: Expr) -> Expr:
    """Rewrite exp(z + d) − exp(z) so that it is not ∞ − ∞. The result is not differentiable."""

    def is_difference(part: Basic) -> bool:
        terms = [term.as_coeff_Mul() for term in part.args] if part.is_Add else []
        signs = sorted(coefficient for coefficient, _ in terms)
        return signs == [-1, 1] and all(isinstance(each, SaturatingExp) for _, each in terms)

    def factor(part: Expr) -> Expr:
        terms = [term.as_coeff_Mul() for term in part.args]
        gap = Add(*(coefficient * each.args[0] for coefficient, each in terms))
        if len(Add.make_args(gap)) > 1:
            return part
        largest = Max(*(each.args[0] for _, each in terms), evaluate=False)
        return ScaledExp(-sign(gap, evaluate=False) * Expm1(-Abs(gap, evaluate=False)), largest)

    return expr.replace(is_difference, factor)


def add_row_axis(expr: Basic, arrays: Collection[str], rows: Axis) -> Basic:
    """Return `expr` with a first axis on each of `arrays`. A shared value has one row."""

    def add_axis(symbol: Symbol) -> Gather:
        subscripts = symbol.subscripts if isinstance(symbol, Gather) else ()
        return Gather(get_name(symbol), rows, *subscripts)

    return expr.xreplace({s: add_axis(s) for s in expr.free_symbols if get_name(s) in arrays})


def shift_logits(exprs: Sequence[Expr], names: Names) -> tuple[list[Let], list[Expr]]:
    """Compute each softmax and log-sum-exp from one array of exp(logit − largest logit)."""
    lets: list[Let] = []
    parts: dict[tuple[Expr, Axis], tuple[Symbol, Symbol, Symbol]] = {}

    def define(name_hint: str, value: Expr) -> Symbol:
        lets.append(Let(make_temporary(names.make_unique(name_hint), get_free_axes(value)), value))
        return lets[-1].symbol

    def define_parts(part: Reduce) -> tuple[Symbol, Symbol, Symbol]:
        logits, axis = part.body, part.axis
        if (logits, axis) not in parts:
            largest = define("largest", ReduceMax(logits, axis))
            odds = define("odds", exp(logits - largest))
            parts[logits, axis] = (largest, odds, define("total_odds", ReduceSum(odds, axis)))
        return parts[logits, axis]

    def shift(expr: Expr) -> Expr:
        expr = expr.replace(
            lambda e: isinstance(e, Softmax), lambda e: define_parts(e)[1] / define_parts(e)[2]
        )
        sums = sorted(expr.atoms(LogSumExp), key=str)
        expanded = expr.xreplace({s: define_parts(s)[0] + log(define_parts(s)[2]) for s in sums})
        if len(sums) != 1 or (weight := expr.coeff(sums[0])) == 0:
            return expanded
        gap = expr.xreplace({sums[0]: define_parts(sums[0])[0]})
        if (expr - weight * sums[0]).has(LogSumExp):
            return expanded
        # Large logits cancel first, so that the small log keeps its digits.
        return define("gap", gap) + weight * log(define_parts(sums[0])[2])

    return lets, list(map(shift, exprs))
