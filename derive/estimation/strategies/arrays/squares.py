"""Reads an objective as a sum of squares, the form that the closed forms for arrays share."""

from collections.abc import Collection
from dataclasses import dataclass

from sympy import Add, Expr, Mul, S, Symbol

from derive.display import Inverse, Math, WholeArray
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.problem import Problem
from derive.ir.axes import Axis
from derive.ir.domains import REAL
from derive.ir.reductions import Mahalanobis, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any

IDENTITY = Symbol("I")


@dataclass(frozen=True)
class Square:
    """The term −½ Σ precision · residual², over `axes`.

    With a `metric` S, the square is residualᵀ S⁻¹ residual along the first axis of S.
    """

    precision: Expr
    residual: Expr
    axes: tuple[Axis, ...]
    metric: Gather | None = None

    def split_precision(self) -> tuple[Expr, Expr]:
        """Return the constant factor of `precision`, and the weight that varies along `axes`."""
        factors = Mul.make_args(self.precision)
        weights = [each for each in factors if not get_free_axes(each).isdisjoint(self.axes)]
        return Mul(*(each for each in factors if each not in weights)), Mul(*weights)


def find_squares(objective: Expr, block: Collection[Symbol], problem: Problem) -> list[Square]:
    """Return the terms that hold `block`. Decline unless each is a square with a negative sign."""
    terms = (term for term in Add.make_args(objective) if contains_any(term, block))
    squares = [_read_square(term, block) for term in terms]
    if not all(problem.assumptions.is_positive(square.precision) for square in squares):
        raise NotApplicableError
    return squares


def is_unconstrained(problem: Problem, parameter: Symbol) -> bool:
    model = problem.model
    is_tied = parameter in model.simplexes + model.covariances or problem.is_constrained(parameter)
    return model.get_domain(parameter) == REAL and not is_tied


def get_centre(square: Square, parameter: Symbol) -> Expr:
    """Return the m of a residual ±(`parameter` − m), or decline."""
    for difference in (square.residual, -square.residual):
        if not contains_any(centre := parameter - difference, {parameter}):
            return centre
    raise NotApplicableError


def display_precision(metric: Gather | None) -> Math:
    """Return the inverse of the covariance `metric`, or the identity if there is none."""
    return Inverse(WholeArray(metric)) if metric else IDENTITY


def _read_square(term: Expr, block: Collection[Symbol]) -> Square:
    precision = S(-2)
    axes: tuple[Axis, ...] = ()
    while True:
        factor, *others = (each for each in Mul.make_args(term) if contains_any(each, block))
        precision *= Mul(*(each for each in Mul.make_args(term) if each != factor))
        if others:
            raise NotApplicableError
        if isinstance(factor, Mahalanobis):
            metric = factor.args[3]
            if isinstance(metric, Gather) and metric.axes == factor.binds and not metric.labels:
                return Square(precision, factor.body, axes, metric)
        if factor.is_Pow and factor.exp == 2:
            return Square(precision, factor.base, axes)
        if not isinstance(factor, ReduceSum):
            raise NotApplicableError
        term, axes = factor.body, (*axes, factor.axis)
