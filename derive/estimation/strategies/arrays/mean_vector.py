"""The mean of vectors of observations, alone or shrunk towards the mean of a prior."""

from collections.abc import Iterator
from typing import NamedTuple

from sympy import Add, Expr, Symbol

from derive.algebra.matrices import build_identity
from derive.algebra.rational import combine_fractions
from derive.derivation import ClosedFormStage, Step
from derive.display import (
    Gradient,
    Inverse,
    Math,
    Product,
    Relation,
    Sum,
    SumOver,
    WholeArray,
    build_vector,
)
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.objective import get_plates
from derive.estimation.problem import Problem, Solution
from derive.estimation.strategies.arrays.squares import (
    display_precision,
    find_squares,
    get_centre,
    is_unconstrained,
)
from derive.ir.axes import Axis
from derive.ir.reductions import LinearSolve, ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather, contains_any


class _Quadratic(NamedTuple):
    """The term −½ size · (v − centre)ᵀ metric⁻¹ (v − centre), up to a constant."""

    size: Expr
    metric: Gather | None
    centre: Expr

    def display_times(self, entry: Expr, axis: Axis) -> Math:
        """Return the precision matrix times the vector with the entries `entry`."""
        precision = self.metric and display_precision(self.metric)
        return Product(self.size, precision, build_vector(entry, axis) or entry)


def solve_mean_vector(problem: Problem, vector: Symbol) -> Solution | None:
    """Minimize the squared distances from `vector` to the observations and to a prior mean."""
    is_vector = isinstance(vector, Gather) and len(vector.axes) == 1
    if not (is_vector and is_unconstrained(problem, vector)):
        return None
    (axis,), quadratics = vector.axes, _find_quadratics(problem, vector)
    value = _average_centres(quadratics, axis)
    if contains_any(value, problem.unknowns):
        return None
    name, formula = WholeArray(vector), build_vector(value, axis)
    if value.has(LinearSolve) or formula is None:
        left = Sum(*(Product(each.size, display_precision(each.metric)) for each in quadratics))
        right = Sum(*(q.display_times(q.centre, axis) for q in quadratics if q.centre != 0))
        formula = Product(Inverse(left), right)
    reason = (
        t"The objective is a strictly concave quadratic in {name}, so its one stationary point "
        t"is the global maximum."
    )

    def explain() -> Iterator[Step]:
        gradient = Gradient(problem.name, name)
        text = t"Differentiate with respect to the vector {name}."
        terms = Sum(*(each.display_times(each.centre - vector, axis) for each in quadratics))
        yield Step("Gradient", text, (Relation(gradient, terms),))
        text = t"Set the gradient to zero."
        if others := [q.metric for q in quadratics if q.metric in problem.unknowns]:
            text = t"{text} The answer does not depend on {WholeArray(others[0])}."
        line = Relation(Relation(gradient, 0), Relation(name, formula), "iff")
        yield Step("Solve", text, (line,))
        hessian = Sum(*(Product(-q.size, display_precision(q.metric)) for q in quadratics))
        line = Relation(Gradient(problem.name, name, 2), hessian)
        yield Step("Maximum", t"The Hessian is negative definite. {reason}", (line,))

    is_level_mean = isinstance(value, ReduceMean) and value.axis.selections
    shown = Relation(formula, _display_mean(value, axis)) if is_level_mean else formula
    results = {vector: (problem.add_hats(Relation(name, shown)),)}
    return Solution((ClosedFormStage(vector, value),), explain, reason, results=results)


def _display_mean(mean: ReduceMean, axis: Axis) -> Math:
    return Product(1 / mean.axis.size, SumOver(build_vector(mean.body, axis), mean.axis))


def _find_quadratics(problem: Problem, vector: Gather) -> list[_Quadratic]:
    """Return those of the samples, and then that of any prior."""
    plates, (axis,) = get_plates(problem.model), vector.axes
    fits, priors = [], []
    for square in find_squares(problem.objective, {vector}, problem):
        centre, rows = get_centre(square, vector), [a for a in square.axes if a != axis]
        scale, weight = square.split_precision()
        if axis in get_free_axes(weight) or (axis in square.axes) == bool(square.metric):
            raise NotApplicableError
        if not rows:
            priors.append(_Quadratic(square.precision, square.metric, centre))
        elif isinstance(centre, Gather) and len(rows) == 1 and rows[0] in plates:
            total, mean = rows[0].size, ReduceMean(centre, rows[0])
            if weight != 1:
                total = ReduceSum(weight, rows[0])
                mean = ReduceSum(weight * centre, rows[0]) / total
            fits.append(_Quadratic(total * scale, square.metric, mean))
        else:
            raise NotApplicableError
    quadratics = fits + priors
    if not fits or (quadratics[2:] and len({each.metric for each in quadratics}) > 1):
        raise NotApplicableError
    return quadratics


def _average_centres(quadratics: list[_Quadratic], axis: Axis) -> Expr:
    """Return the average of the centres, weighted by their precisions."""
    if len({each.metric for each in quadratics}) == 1:
        total = Add(*(each.size for each in quadratics))
        return Add(*(combine_fractions(q.size / total) * q.centre for q in quadratics))
    # As x̄ − A (A + B)⁻¹ (x̄ − m), for the covariances A and B, it needs no inverse of either.
    column = next(each.metric.axes[1] for each in quadratics if each.metric)
    first, second = ((q.metric or build_identity(axis, column)) / q.size for q in quadratics)
    mean, prior_mean = (each.centre for each in quadratics)
    # Both matrices are symmetric, so their axes may be swapped.
    solved = LinearSolve(reindex(mean - prior_mean, axis, column), column, axis, first + second)
    return mean - ReduceSum(first * solved, column)
