"""Sums over the entries of arrays, in matrix notation: X_iᵀβ, ‖y − Xβ‖², (x_i − μ)ᵀΣ⁻¹(x_i − μ).

Vectors are columns, and X_i is the transpose of row i of the matrix X.
"""

from collections.abc import Collection, Container

from sympy import Abs, Add, Basic, Eq, Expr, Mul, Symbol

from derive.algebra.rational import multiply_factors
from derive.display.nodes import (
    ONES,
    Accented,
    Bracketed,
    Call,
    Inverse,
    Math,
    Power,
    Product,
    Subscripted,
    Sum,
    SumOver,
    Trace,
    Transpose,
    WholeArray,
    Word,
)
from derive.display.order import put_data_first, sort_terms
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import LinearSolve, Mahalanobis, ReduceMean, ReduceSum, Softmax
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather


def find_matrix_forms(
    expr: Basic, axes: Collection[Axis] = (), named: Container[Basic] = ()
) -> dict[Basic, Math]:
    """Return the matrix form of each outermost scalar in `expr` that has one and is not `named`.

    A sum has one if it holds a matrix, or if it runs along one of `axes`.
    """
    if isinstance(expr, ReduceMean) and expr not in named:
        expr = ReduceSum(*expr.args)
    if not expr.args or expr in named:
        return {}
    if form := _build_scalar(expr, axes):
        return {expr: form}
    return {**find_matrix_forms(part, axes, named) for part in expr.args}


def build_vector(expr: Expr, axis: Axis) -> Math | None:
    """Return the vector whose entry along `axis` is `expr`, if it is a combination of vectors."""
    if axis in get_free_axes(expr) and expr.is_Add:
        terms = [build_vector(term, axis) for term in sort_terms(expr)]
        return None if None in terms else Sum(*terms)
    factors = Mul.make_args(expr)
    varying = [factor for factor in factors if axis in get_free_axes(factor)]
    if varying[1:]:
        return None
    build = build_vector if varying and varying[0].is_Add else _build_single_vector
    vector = build(varying[0], axis) if varying else ONES
    scale = multiply_factors(*(factor for factor in factors if factor not in varying))
    return vector if vector is None or scale == 1 else Product(scale, vector)


def build_scatter(entry: Expr, row: Axis, column: Axis) -> Math:
    """Return the symmetric matrix with this `entry`: a sum of matrices and outer products."""
    if entry.is_Add:
        return Sum(*(build_scatter(term, row, column) for term in sort_terms(entry)))
    factors = Mul.make_args(entry)
    varying = [factor for factor in factors if get_free_axes(factor) & {row, column}]
    scale = multiply_factors(*(factor for factor in factors if factor not in varying))
    match varying:
        case [Gather() as array]:
            return Product(scale, WholeArray(array, (row, column)))
        case [Indicator()]:
            return Product(scale, Symbol("I"))
        case [ReduceSum() as total]:
            return Product(scale, SumOver(build_scatter(total.body, row, column), total.axis))
    left = Mul(*(factor for factor in varying if column not in get_free_axes(factor)))
    if Mul(*varying) == left * reindex(left, row, column):
        vector = _build_operand(_put_observed_first(left), row)
        return Product(scale, vector, Transpose(vector)) if vector else entry
    return entry


def _build_trace(part: Basic) -> Math | None:
    """Return tr(A B⁻¹) or tr(A), from the sum of the products of two matrices' entries."""
    if not (isinstance(part, ReduceSum) and isinstance(inner := part.body, ReduceSum)):
        return None
    axes, identity = (part.axis, inner.axis), Indicator(Eq(part.axis, inner.axis, evaluate=False))
    factors = Mul.make_args(inner.body)
    matrices = [
        WholeArray(f, axes) for f in factors if isinstance(f, Gather) and f.axes[-2:] == axes
    ]
    inverses = [
        Inverse(WholeArray(f.matrix, (f.axis, f.args[2])))
        for f in factors
        if isinstance(f, LinearSolve) and f.body == identity and isinstance(f.matrix, Gather)
    ]
    is_complete = len(factors) == 2 == len(matrices + inverses) + (identity in factors)
    return Trace(Product(*matrices, *inverses)) if is_complete and len(matrices) < 2 else None


def _build_operand(expr: Expr, axis: Axis) -> Math | None:
    vector = build_vector(expr, axis)
    return Bracketed(vector) if vector and (expr.is_Add or expr.is_Mul) else vector


def _build_scalar(part: Basic, axes: Collection[Axis]) -> Math | None:
    if trace := _build_trace(part):
        return trace
    if isinstance(part, Mahalanobis) and isinstance(part.args[3], Gather):
        side, metric = _build_operand(part.body, part.axis), WholeArray(part.args[3], part.binds)
        return side and Product(Transpose(side), Inverse(metric), side)
    if isinstance(part, Softmax) and (logits := build_vector(part.body, part.axis)):
        return Subscripted(Call(Word("softmax"), logits), part.axis)
    if isinstance(part, ReduceSum) and (part.axis in axes or _has_matrix(part, part.axis)):
        return _build_norm(part.body, part.axis) or _build_inner_product(part.body, part.axis)
    return None


def _build_norm(body: Expr, axis: Axis) -> Math | None:
    if not (isinstance(body, Abs) or (body.is_Pow and body.exp == 2)):
        return None
    if vector := build_vector(_put_observed_first(body.args[0]), axis):
        norm = Bracketed(vector, "norm")
        return Power(norm, 2) if body.is_Pow else Subscripted(norm, 1)
    return None


def _build_inner_product(body: Expr, axis: Axis) -> Math | None:
    if body.is_Mul and len(body.args) == 2 and all(axis in get_free_axes(f) for f in body.args):
        # The row of a matrix goes first, and a matrix times a vector last.
        pair = sorted(body.args, key=lambda f: (f.has(ReduceSum), -len(get_free_axes(f))))
        if all(isinstance(factor, Gather) and len(factor.axes) == 2 for factor in pair):
            row, column = sorted(pair, key=lambda factor: factor.subscripts[-1] != axis)
            if row.subscripts[-1] == axis == column.subscripts[0]:
                return Product(Transpose(WholeArray(row, (axis,))), WholeArray(column, (axis,)))
        if body.has(Indicator) and body.has(ReduceSum):
            return None
        left, right = (_build_operand(factor, axis) for factor in pair)
        if left and right and not pair[0].has(ReduceSum) and len(get_free_axes(body)) < 3:
            return Product(Transpose(left), right)
    return None


def _build_single_vector(part: Expr, axis: Axis) -> Math | None:
    if isinstance(part, Gather) and not part.lag and part.subscripts[-1] == axis:
        return WholeArray(part, (axis,))
    if isinstance(part, ReduceMean) and isinstance(part.body, Gather):
        return Accented(part.body, "bar")
    if isinstance(part, ReduceSum):
        return _build_matrix_product(part, axis) or _build_weighted_sum(part, axis)
    if isinstance(part, Softmax) and (logits := build_vector(part.body, axis)):
        return Call(Word("softmax"), logits)
    if isinstance(part, LinearSolve) and isinstance(part.matrix, Gather):
        right = _build_operand(part.body, axis)
        return right and Product(Inverse(WholeArray(part.matrix)), right)
    if isinstance(part, Indicator) and isinstance(part.args[0], Eq):
        labels = [side for side in part.args[0].args if side != axis]
        if len(labels) == 1 and isinstance(labels[0], Gather):
            return Call(Word("onehot"), labels[0])
    return None


def _build_matrix_product(part: ReduceSum, axis: Axis) -> Math | None:
    """Return Xβ or Xᵀr. A sum over a subset of the rows has no such form."""
    if part.axis.selections:
        return None
    for entry in Mul.make_args(part.body):
        rest = part.body / entry
        is_matrix = isinstance(entry, Gather) and set(entry.subscripts) == {axis, part.axis}
        if is_matrix and axis not in get_free_axes(rest):
            matrix, right = WholeArray(entry), _build_operand(rest, part.axis)
            is_transposed = entry.subscripts[1] == axis
            return right and Product(Transpose(matrix) if is_transposed else matrix, right)
    return None


def _build_weighted_sum(part: ReduceSum, axis: Axis) -> Math | None:
    """Return Σ_i r_ik x_i, whose weights are no named vector."""
    factors = Mul.make_args(part.body)
    is_plain = len(factors) == 2 and all(isinstance(factor, Gather) for factor in factors)
    vector = build_vector(part.body, axis) if is_plain and not part.axis.selections else None
    return vector and SumOver(vector, part.axis)


def _put_observed_first(difference: Expr) -> Expr:
    """Return x_i − μ and y − Xβ, rather than their negatives."""
    rows = [t for t in Add.make_args(difference) if isinstance(-t, Gather) and (-t).axes[1:]]
    if rows or any(isinstance(t, Gather) and t.axes[1:] for t in Add.make_args(difference)):
        return -difference if rows else difference
    return put_data_first(difference)


def _has_matrix(expr: Basic, axis: Axis) -> bool:
    """Return whether `expr` holds an entry of a matrix, and `axis` is not a subset of rows."""
    if isinstance(expr, Gather):
        return len(expr.axes) == 2 and not axis.selections
    return any(_has_matrix(part, axis) for part in expr.args)
