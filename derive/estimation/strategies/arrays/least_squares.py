"""An objective that is quadratic in Xβ: ordinary, weighted, generalized or ridge least squares."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from sympy import Add, And, Basic, Eq, Expr, Ge, Gt, S, Symbol

from derive.algebra.matrices import build_identity, build_inverse
from derive.algebra.sums import make_sum
from derive.derivation import ClosedFormStage, Condition
from derive.estimation.problem import Problem, Solution
from derive.estimation.strategies.arrays.normal_equations import NormalEquations
from derive.estimation.strategies.arrays.regression import (
    Projection,
    Regression,
    Term,
    project_first_term,
    read_regression,
)
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import Determinant, LeastSquares, LinearSolve, ReduceSum
from derive.ir.substitution import make_fresh_axis, reindex
from derive.ir.variables import Gather

# A sum of squares this small, relative to that of the data, is rounding error.
_RELATIVE_ROUNDING = S.One / 10**27


def solve_least_squares(problem: Problem, vector: Symbol) -> Solution | None:
    if not isinstance(vector, Gather):
        return None
    regression = remainder = read_regression(problem, vector)
    projections: list[Projection] = []
    conditions: list[Condition] = []
    while not (remainder.terms[0].features or remainder.row_covariance):
        projections.append(project_first_term(remainder))
        conditions += _iter_projection_conditions(remainder.terms[0], regression, projections[-1])
        remainder = projections[-1].remainder
    stack = _Stack(remainder)
    solution, tests = _solve_stacked(remainder, stack)
    for term in remainder.terms if projections else ():
        tests += _iter_column_tests(term, regression, regression.rows)
    stages = [ClosedFormStage(t.parameter, stack.extract(solution, t)) for t in remainder.terms]
    stages += (projection.stage for projection in reversed(projections))
    explanation = NormalEquations(problem, regression, projections)
    return Solution(
        tuple(stages),
        explanation.iter_steps,
        explanation.reason,
        (*conditions, *_iter_conditions(regression, tests, explanation)),
        results=explanation.results,
    )


class _Stack:
    """The coefficients of all terms, end to end along one `axis`."""

    def __init__(self, regression: Regression) -> None:
        self.terms = regression.terms
        widths = [_get_width(term) for term in self.terms]
        self.offsets = dict(zip(self.terms, accumulate(widths, initial=S.Zero), strict=False))
        parts = [*(t.parameter, t.column, t.penalty.metric) for t in self.terms]
        self.used = Basic(regression.target, *filter(None, (*parts, regression.row_covariance)))
        single = None if self.terms[1:] else self.terms[0].features
        self.axis = single or make_fresh_axis(Axis("m", Add(*widths)), self.used)

    def select(self, term: Term) -> Expr:
        """Return the indicator that a position on `axis` is the position within `term`."""
        position = self.offsets[term] + (term.features or 0)
        return Indicator(Eq(self.axis, position, evaluate=False))

    def embed(self, value: Expr, term: Term) -> Expr:
        """Return the stacked vector that is `value` for `term`, and zero elsewhere."""
        if not self.terms[1:] or value == 0:
            return value
        return term.multiply(self.select(term), value)

    def join(self, get_value: Callable[[Term], Expr]) -> Expr:
        return Add(*(self.embed(get_value(term), term) for term in self.terms))

    def extract(self, stacked: Expr, term: Term) -> Expr:
        return ReduceSum(self.select(term) * stacked, self.axis) if self.terms[1:] else stacked


def _get_width(term: Term) -> Expr:
    return term.features.size if term.features else S.One


def _solve_stacked(regression: Regression, stack: _Stack) -> tuple[Expr, list[Basic]]:
    """Return the stacked coefficients, and what must hold for them to be determined."""
    rows, terms = regression.rows, regression.terms
    design, centre = stack.join(lambda t: t.column), stack.join(lambda t: t.penalty.centre)
    if not (regression.row_covariance or any(term.penalty.metric for term in terms)):
        sizes = stack.join(lambda term: term.penalty.size)
        return LeastSquares(regression.target, rows, design, regression.weight, sizes, centre), []
    first, second = stack.axis, make_fresh_axis(stack.axis, stack.used)

    def multiply_transposed(values: Expr) -> Expr:
        """Return XᵀW times `values`."""
        if covariance := regression.row_covariance:
            values = LinearSolve(values, *covariance.axes, covariance)
        return ReduceSum(regression.weight * design * values, rows)

    gram = multiply_transposed(reindex(design, first, second))
    target = regression.target - (make_sum(design * centre, first) if centre != 0 else S.Zero)
    right_side, penalty = multiply_transposed(target), terms[0].penalty
    if penalty.metric and not terms[1:]:
        # Multiplied through by the prior covariance, the equations need no inverse of it.
        inner = make_fresh_axis(first, stack.used, second)
        covariance_row = penalty.metric.replace_axis(penalty.metric.axes[1], inner)
        gram, right_side = (
            ReduceSum(covariance_row * reindex(part, first, inner), inner)
            for part in (gram, right_side)
        )
        matrix = gram + penalty.size * build_identity(first, second)
        return centre + LinearSolve(right_side, first, second, matrix), []
    ridge = Add(*(_build_penalty_matrix(term, stack, second) for term in terms))
    solution = LinearSolve(right_side, first, second, gram + ridge)
    # The normal equations square the condition number. One step of iterative refinement, on the
    # residuals of the data, recovers the digits that this loses.
    gradient = multiply_transposed(target - ReduceSum(design * solution, first))
    if ridge != 0:
        gradient -= ReduceSum(ridge * reindex(solution, first, second), second)
    solution += LinearSolve(gradient, first, second, gram + ridge)
    is_regular = Gt(Determinant(gram + ridge, first, second), S.Zero, evaluate=False)
    return centre + solution, [] if all(term.is_penalized for term in terms) else [is_regular]


def _build_penalty_matrix(term: Term, stack: _Stack, second: Axis) -> Expr:
    """Return the entry (`stack.axis`, `second`) of the Hessian of half the penalty of `term`."""
    size, metric = term.penalty.size, term.penalty.metric
    if metric is None:
        return stack.embed(size, term) * build_identity(stack.axis, second)
    row, column = metric.axes
    selected = reindex(reindex(stack.select(term), row, column), stack.axis, second)
    return size * stack.embed(
        ReduceSum(build_inverse(metric, row, column) * selected, column), term
    )


def _iter_column_tests(term: Term, original: Regression, rows: Axis) -> Iterator[Basic]:
    """Yield that the projections left more of the column of `term` than rounding error."""
    (column,) = (each.column for each in original.terms if each.parameter == term.parameter)
    if not (term.is_penalized or term.column.is_number):
        kept, total = (
            ReduceSum(reindex(each, original.rows, rows) ** 2, rows)
            for each in (term.column, column)
        )
        yield Gt(kept, _RELATIVE_ROUNDING * total, evaluate=False)


def _iter_projection_conditions(
    term: Term, original: Regression, projection: Projection
) -> Iterator[Condition]:
    """These are tested before the projection divides by the length of the column."""
    statement = t"a column for {term.parameter} that adds to the rank"
    for test in _iter_column_tests(term, original, projection.rows):
        yield Condition(test, "valid", statement, t"these data do not determine {term.parameter}")


def _iter_conditions(
    regression: Regression, tests: list[Basic], explanation: NormalEquations
) -> Iterator[Condition]:
    free = [term for term in regression.terms if not term.is_penalized]
    if any(term.features for term in free):
        tests = [Ge(regression.rows.size, Add(*map(_get_width, free)), evaluate=False), *tests]
    statement = t"linearly independent columns in {explanation.design}"
    if tests:
        otherwise = "these data do not determine the coefficients"
        yield Condition(And(*tests), "valid", statement, otherwise)
