"""A covariance matrix: the scatter matrix of the residuals."""

from collections.abc import Iterator

from sympy import Add, Expr, Gt, S, Symbol, log

from derive.algebra.matrices import split_inverse_trace
from derive.algebra.rational import combine_fractions
from derive.derivation import ClosedFormStage, Condition, Step
from derive.display import (
    Det,
    Gradient,
    Inverse,
    Log,
    Math,
    Product,
    Relation,
    Sum,
    SumOver,
    Trace,
    Transpose,
    WholeArray,
    build_vector,
)
from derive.display.matrices import build_scatter
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.problem import Problem, Solution
from derive.estimation.strategies.arrays.squares import Square, find_squares
from derive.ir.axes import Axis
from derive.ir.reductions import Determinant, LinearSolve, ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather, contains_any


def solve_covariance(problem: Problem, matrix: Symbol) -> Solution | None:
    """−(m/2) log det Σ − ½ Σ rᵀΣ⁻¹r is largest where Σ is the sum of the r rᵀ over m."""
    if matrix not in problem.model.covariances or len(matrix.axes) != 2:
        return None
    count, squares, traces = _find_count_and_squares(problem, matrix)
    first, second = matrix.axes
    weights = [combine_fractions(square.split_precision()[0] / count) for square in squares]
    sums = (_sum_outer_products(square, first, second) for square in squares)
    value = Add(*(weight * each for weight, each in zip(weights, sums, strict=True)))
    outer_products = [_display_outer_products(square, first) for square in squares]
    if traces:
        value += Add(*traces) / count
        numerator = (
            Product(square.precision, shown)
            for square, shown in zip(squares, outer_products, strict=True)
        )
        formula: Math = Product(
            1 / count, Sum(*(build_scatter(each, first, second) for each in traces), *numerator)
        )
    elif len(set(weights)) == 1:
        formula = Product(weights[0], Sum(*outer_products))
    else:
        formula = Sum(*map(Product, weights, outer_products, strict=True))
    name = WholeArray(matrix)
    letter = make_fresh_symbol(problem.model, "S", "C", "A").name
    scatter = WholeArray(Gather(letter, *matrix.subscripts))
    ratio = Product(Inverse(name), scatter)
    eigenvalue = Symbol("t")
    reason = (
        t"In the eigenvalues {eigenvalue} of {ratio} the objective is, up to a constant, a "
        t"positive multiple of the sum of {Sum(Log(eigenvalue), -eigenvalue)}. That is largest "
        t"only where every {eigenvalue} is one, so {scatter} is the global maximum."
    )

    def explain() -> Iterator[Step]:
        half, gradient = count / 2, Gradient(problem.name, name)
        rest = Add(*(t for t in Add.make_args(problem.objective) if not contains_any(t, {matrix})))
        objective = Sum(rest, Product(-half, Log(Det(name))), Product(-half, Trace(ratio)))
        text = t"Each quadratic form is a trace, so the data enter through the matrix {scatter}."
        lines = (Relation(scatter, formula), Relation(problem.name, objective))
        yield Step("Scatter matrix", text, lines)
        terms = Sum(Product(-half, Inverse(name)), Product(half, ratio, Inverse(name)))
        lines = (
            Relation(gradient, terms),
            Relation(Relation(gradient, 0), Relation(name, scatter), "iff"),
        )
        text = t"Differentiate with respect to the matrix {name}, and set the gradient to zero."
        yield Step("Gradient", text, lines)
        yield Step("Maximum", reason)

    condition = Condition(
        Gt(Determinant(matrix, first, second), S.Zero, evaluate=False),
        "exists",
        t"{problem.add_hats(Relation(Det(name), 0, '>'))}",
        t"the observations lie in a flat subspace, and the {problem.noun} grows without bound as "
        t"{name} collapses onto it",
    )
    results = {matrix: (problem.add_hats(Relation(name, formula)),)}
    return Solution(
        (ClosedFormStage(matrix, value),), explain, reason, (condition,), results=results
    )


def _display_outer_products(square: Square, axis: Axis) -> Math:
    residual = build_vector(square.residual, axis) or square.residual
    product: Math = Product(square.split_precision()[1], residual, Transpose(residual))
    for rows in reversed(square.axes):
        product = SumOver(product, rows)
    return product


def _sum_outer_products(square: Square, first: Axis, second: Axis) -> Expr:
    total = square.split_precision()[1] * square.residual * reindex(square.residual, first, second)
    for rows in reversed(square.axes):
        total = ReduceSum(total, rows)
    return total


def _find_count_and_squares(
    problem: Problem, matrix: Gather
) -> tuple[Expr, list[Square], list[Expr]]:
    """Return the m of −(m/2) log det Σ, the quadratic forms in Σ⁻¹, and each A of −½ tr(Σ⁻¹A)."""
    log_determinant = log(Determinant(matrix, *matrix.axes))
    terms = Add.make_args(problem.objective)
    count = Add(*(-2 * term / log_determinant for term in terms if term.has(log_determinant)))
    terms = tuple(term for term in terms if not term.has(log_determinant))
    inverses = [term for term in terms if term.has(LinearSolve) and contains_any(term, {matrix})]
    traces = [split_inverse_trace(-2 * term, matrix) for term in inverses]
    if None in traces:
        raise NotApplicableError
    squares = find_squares(Add(*(t for t in terms if t not in inverses)), {matrix}, problem)
    inputs = [count, *traces, *(*(square.precision, square.residual) for square in squares)]
    if any(contains_any(part, problem.unknowns) for part in inputs):
        raise NotApplicableError
    if any(get_free_axes(square.precision) - set(square.axes) for square in squares):
        raise NotApplicableError
    if not problem.assumptions.is_positive(count):
        raise NotApplicableError
    return count, squares, traces
