"""Reads an objective as Σ f(η_i) and a rest, where η_i = X_iᵀβ + … is the linear predictor."""

from collections.abc import Mapping
from dataclasses import dataclass

from sympy import Add, Expr, Mul, S, Symbol

from derive.algebra.curvature import is_affine, is_concave, is_smooth
from derive.algebra.differentiation import differentiate
from derive.algebra.rewrites.logistic import rewrite_in_logits
from derive.estimation.explanation.arrays import shorten_derivative
from derive.estimation.problem import Problem
from derive.ir.axes import Axis
from derive.ir.reductions import Mahalanobis, ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, select_terms

ETA = Symbol("<predictor>")


@dataclass(frozen=True)
class Predictor:
    rows: Axis
    line: Expr  # η_i, less any offset.
    columns: Mapping[Symbol, Expr]  # What multiplies each unknown in it.
    summand: Expr  # f, in terms of `ETA`.
    rest: Expr  # The terms outside the sum over rows, such as a log prior.

    @property
    def is_smooth(self) -> bool:
        return is_smooth(self.summand, ETA)

    def differentiate(self, symbol: Symbol = ETA, order: int = 1) -> Expr:
        """Return a derivative of the term of one observation."""
        derivative = self.summand
        for _ in range(order):
            derivative = shorten_derivative(differentiate(derivative, symbol))
        return self.restore(derivative)

    def restore(self, expr: Expr) -> Expr:
        return expr.xreplace({ETA: self.line})

    def is_concave(self, problem: Problem) -> bool:
        """By the rules of composition, or because f″ ≤ 0 and f holds no other unknown."""
        unknowns, assumptions = problem.unknowns, problem.assumptions
        if not is_evidently_concave(self.rest, problem):
            return False
        if is_concave(self.restore(self.summand), unknowns, assumptions):
            return True
        alone = self.is_smooth and not contains_any(self.summand, unknowns)
        return alone and assumptions.is_non_positive(self.differentiate(order=2))


def is_evidently_concave(expr: Expr, problem: Problem) -> bool:
    """Apply the composition rules, treating a known covariance as the identity."""
    unknowns = problem.unknowns
    plain = {
        distance: ReduceSum(distance.body**2, distance.axis)
        for distance in expr.atoms(Mahalanobis)
        if is_affine(distance.body, unknowns) and not contains_any(distance.args[3], unknowns)
    }
    return is_concave(expr.xreplace(plain), unknowns, problem.assumptions)


def find_predictor(problem: Problem, vector: Gather) -> Predictor | None:
    products = [
        part for part in problem.objective.atoms(ReduceSum) if is_matrix_product(part, vector)
    ]
    if len(products) != 1:
        return None
    (product,) = products
    (rows,) = get_free_axes(product)
    inside, rest = [], []
    for term in Add.make_args(problem.objective):
        if (summand := _extract_summand(term, rows, problem)) is not None:
            inside.append(summand)
        elif term.has(product):
            return None
        else:
            rest.append(term)
    whole = rewrite_in_logits(Add(*inside))
    for line in (*_find_linear_predictors(product, whole, problem), product):
        columns = {u: differentiate(line, u) for u in problem.unknowns if contains_any(line, {u})}
        summand = whole.xreplace({product: ETA - (line - product)})
        if contains_any(summand, columns):  # So that a y + y (η − a) cancels.
            summand = Add(*(term.expand(deep=False) for term in Add.make_args(summand)))
        if not contains_any(summand, columns):
            return Predictor(rows, line, columns, summand, Add(*rest))
    return None


def _extract_summand(term: Expr, rows: Axis, problem: Problem) -> Expr | None:
    """The summand, if the term is a sum over the rows, even one that was carried out: n a ȳ."""
    sums = [
        f for f in Mul.make_args(term) if isinstance(f, ReduceSum | ReduceMean) and f.axis == rows
    ]
    carried_out = rows.size in Mul.make_args(term) and not term.has(ReduceSum)
    if not contains_any(term, problem.unknowns) or sums[1:] or not (sums or carried_out):
        return None
    whole, body = (sums[0], sums[0].body) if sums else (S.One, S.One)
    factor = term / whole / (1 if isinstance(whole, ReduceSum) else rows.size)
    return None if contains_any(factor, {rows.size}) else factor * body


def is_matrix_product(part: ReduceSum, vector: Gather) -> bool:
    matrix = part.body / vector
    is_matrix = isinstance(matrix, Gather) and matrix.subscripts[1:] == (part.axis,)
    return is_matrix and len(get_free_axes(part)) == 1


def _find_linear_predictors(product: ReduceSum, expr: Expr, problem: Problem) -> list[Expr]:
    """The product with the other unknown terms that are added to it, such as an intercept."""
    sums = sorted(expr.atoms(Add), key=str)
    signed = (sign * each for each in sums for sign in (1, -1) if sign * product in each.args)
    lines = (select_terms(each, problem.unknowns) for each in signed)
    return [line for line in lines if is_affine(line, problem.unknowns)]
