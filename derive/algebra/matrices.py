"""Identities, inverses and determinants."""

from sympy import Add, Eq, Expr, Matrix, Mul, S

from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import (
    LinearSolve,
    Mahalanobis,
    ReduceSum,
)
from derive.ir.substitution import make_fresh_axis, reindex
from derive.ir.variables import Gather, contains_variable


def compute_determinant(matrix: Matrix) -> Expr:
    """Return the determinant of a small explicit `matrix` by cofactors, unexpanded."""
    minors = (matrix.minor_submatrix(0, column) for column in range(matrix.cols))
    terms = (
        (-1) ** k * matrix[0, k] * compute_determinant(minor) for k, minor in enumerate(minors)
    )
    return Add(*terms) if matrix.rows else S.One


def build_identity(row: Axis, column: Axis) -> Expr:
    """Return the entry of the identity matrix at `row` and `column`."""
    return Indicator(Eq(row, column, evaluate=False))


def build_inverse(matrix: Expr, row: Axis, column: Axis) -> Expr:
    """Return the entry at `row` and `column` of the inverse of `matrix`, which has those axes."""
    inner = make_fresh_axis(column, matrix, row)
    return LinearSolve(build_identity(row, column), row, inner, reindex(matrix, column, inner))


def split_inverse_trace(term: Expr, matrix: Gather) -> Expr | None:
    """Return the entries of A, if `term` is tr(`matrix`⁻¹ A). A Mahalanobis distance is one too."""
    row, column = matrix.axes
    if isinstance(term, Mahalanobis) and term.args[3] == matrix:
        residual: Expr = term.body
        return (
            None
            if contains_variable(residual, matrix)
            else residual * reindex(residual, row, column)
        )
    if isinstance(term, LinearSolve):
        is_inverse = term.body == build_identity(row, column) and term.axis == row
        return (
            S.One if is_inverse and reindex(term.matrix, term.args[2], column) == matrix else None
        )
    if isinstance(term, ReduceSum):
        inner = split_inverse_trace(term.body, matrix)
        if inner is None or term.axis in matrix.axes:
            return inner
        return ReduceSum(inner, term.axis)
    dependent = [factor for factor in Mul.make_args(term) if contains_variable(factor, matrix)]
    if not term.is_Mul or len(dependent) != 1:
        return None
    inner = split_inverse_trace(dependent[0], matrix)
    return None if inner is None else term / dependent[0] * inner
