"""The interval in which one parameter may move, given its range, the data and the constraints."""

from dataclasses import dataclass
from typing import Any

from sympy import Abs, Add, Basic, Expr, Max, Min, S, Symbol, ceiling, floor, log, loggamma
from sympy.core.relational import Relational

from derive.algebra.assumptions import Assumptions, get_slack
from derive.algebra.monotone import find_monotone
from derive.algebra.rational import combine_fractions, is_zero
from derive.algebra.sums import make_extremum, separate
from derive.estimation.analysis.conditions import IMPOSSIBLE, NotApplicableError, SideConditions
from derive.estimation.problem import Problem
from derive.ir.reductions import Reduce, ReduceMax, ReduceMin
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any

LOW, HIGH = -1, 1


@dataclass(frozen=True)
class ExcludedBound:
    """A bound that the estimate cannot attain: it is open, or the objective has a pole."""

    value: Expr
    closed: bool


@dataclass(frozen=True)
class Side:
    """One side of the interval. The estimate may equal `attainable`, if that is set."""

    direction: int
    attainable: Expr | None
    excluded: tuple[ExcludedBound, ...]

    @property
    def limit(self) -> Expr:
        """The tightest bound."""
        ends = [excluded.value for excluded in self.excluded] + [self.attainable] * (
            self.attainable is not None
        )
        return select_innermost(ends, self.direction) if ends else S.Infinity * self.direction

    def get_slack(self, value: Expr, end: Expr) -> Expr:
        """How far `value` is inside `end`."""
        return end - value if self.direction == HIGH else value - end


@dataclass(frozen=True)
class Bounds:
    low: Side
    high: Side
    constrained: bool  # By more than the parameter's own range.

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.low, self.high

    def clip(self, value: Expr, assumptions: Assumptions) -> Expr:
        """The point nearest to `value` between the attainable bounds."""
        for side in self.sides:
            if side.attainable is not None and not assumptions.is_non_negative(
                side.get_slack(value, side.attainable)
            ):
                beyond = assumptions.is_non_positive(side.get_slack(value, side.attainable))
                value = (
                    side.attainable
                    if beyond
                    else select_innermost([value, side.attainable], side.direction)
                )
        return value

    def require_nonempty(self, side_conditions: SideConditions) -> None:
        """Require that some value lies between the attainable bounds."""
        if self.low.attainable is not None and self.high.attainable is not None:
            side_conditions.require_feasible(
                self.high.attainable - self.low.attainable, IMPOSSIBLE, strict=False
            )


def require_inside(
    side: Side, estimate: Expr, side_conditions: SideConditions, parameter: Symbol
) -> None:
    for excluded in side.excluded:
        otherwise = side_conditions.describe_divergence(parameter, excluded.value)
        side_conditions.require_feasible(
            side.get_slack(estimate, excluded.value), otherwise, strict=not excluded.closed
        )


def select_innermost(ends: list[Expr], direction: int) -> Expr:
    return (Min if direction == HIGH else Max)(*ends, evaluate=False) if ends[1:] else ends[0]


def find_bounds(problem: Problem, parameter: Symbol) -> Bounds:
    """Declines if a constraint on `parameter` cannot be solved for it."""
    own = problem.model.get_domain(parameter)
    constraints = [r for r in problem.constraints if contains_any(r, {parameter})]
    ends = [
        solve_inequality(r, parameter, problem.assumptions)
        for r in (*own.build_relations(parameter), *constraints)
    ]
    if own.integer:
        ends = [(d, _round_inward(problem, d, value, closed), True) for d, value, closed in ends]
    low, high = (
        _build_side(problem, parameter, direction, [end[1:] for end in ends if end[0] == direction])
        for direction in (LOW, HIGH)
    )
    return Bounds(low, high, constrained=bool(constraints))


def solve_inequality(
    relation: Basic, parameter: Symbol, assumptions: Assumptions
) -> tuple[int, Expr, bool]:
    """An inequality, for every observation, as `(side, bound, closed)` on `parameter`."""
    if not isinstance(relation, Relational) or relation.rel_op in ("==", "!="):
        raise NotApplicableError
    gap, strict = get_slack(relation)
    terms = separate(gap, {parameter}, assumptions)
    fixed = terms.pop(S.One, S.Zero)
    if len(terms) != 1:
        raise NotApplicableError
    ((key, factor),) = terms.items()
    function, rising = find_monotone(key, parameter, assumptions), assumptions.is_positive(factor)
    if function is None or not (rising or assumptions.is_negative(factor)):
        raise NotApplicableError
    level = combine_fractions(-fixed / factor) if get_free_axes(factor) else -fixed / factor
    if (
        key != parameter
        and assumptions.is_non_negative(key)
        and not assumptions.is_non_negative(level)
    ):
        raise NotApplicableError  # The bound may be one that the function never reaches.
    for index in get_free_axes(level):
        level = make_extremum(ReduceMax if rising else ReduceMin, level, index, assumptions)
    if get_free_axes(bound := function.inverse(level)):
        raise NotApplicableError
    return (LOW if rising else HIGH) * function.direction, bound, not strict


def _build_side(problem: Problem, parameter: Symbol, direction: int, ends: list[Any]) -> Side:
    assumptions = problem.assumptions
    kept: list[tuple[Expr, bool]] = []
    for end in dict.fromkeys(ends):
        if not any(_is_tighter(other, end, direction, assumptions) for other in kept):
            kept = [
                other for other in kept if not _is_tighter(end, other, direction, assumptions)
            ] + [end]
    stops = [v for v, closed in kept if closed and not has_pole(problem.objective, parameter, v)]
    excluded_bounds = tuple(
        ExcludedBound(value, closed) for value, closed in kept if value not in stops
    )
    return Side(direction, _merge_bounds(stops, direction) if stops else None, excluded_bounds)


def _is_tighter(
    inner: tuple[Expr, bool], outer: tuple[Expr, bool], side: int, assumptions: Assumptions
) -> bool:
    """Whether whatever satisfies the `inner` bound satisfies the `outer` one.

    The assumptions include the constraints, so only the signs of the bounds may be used: to reason
    from a ≤ x_i ≤ b that one of those constraints is needless would be circular.
    """
    gap = side * (outer[0] - inner[0])
    plain = Assumptions(assumptions.ranges)
    return plain.is_positive(gap) or (plain.is_non_negative(gap) and (outer[1] or not inner[1]))


def _merge_bounds(stops: list[Expr], direction: int) -> Expr:
    """The tightest bound, with max(max x, −min x) written max |x|."""
    for stop in stops:
        mirror = -ReduceMin(*stop.args) if isinstance(stop, ReduceMax) else None
        if direction == LOW and mirror in stops:
            rest = [other for other in stops if other not in (stop, mirror)]
            return select_innermost([ReduceMax(Abs(stop.body), stop.axis), *rest], direction)
    return select_innermost(stops, direction)


def has_pole(objective: Expr, parameter: Symbol, value: Expr) -> bool:
    """Whether a log or a denominator of the objective vanishes at `value`, for some observation."""
    candidates = [value.body, value] if isinstance(value, ReduceMax | ReduceMin) else [value]
    for inside in _find_singular_arguments(objective, parameter):
        if any(is_zero(inside.xreplace({parameter: point})) for point in candidates):
            return True
    return False


def _find_singular_arguments(expr: Basic, parameter: Symbol) -> list[Expr]:
    if not contains_any(expr, {parameter}):
        return []
    pole = isinstance(expr, log | loggamma) or (expr.is_Pow and expr.exp.as_coeff_Mul()[0] < 0)
    found = [expr.args[0]] if pole else []
    return found + [*_find_singular_arguments(part, parameter) for part in expr.args]


def _round_inward(problem: Problem, direction: int, value: Expr, closed: bool) -> Expr:
    """The outermost integer within the bound `value`."""
    if _is_integer(value, problem):
        return value if closed else value - direction
    if direction == HIGH:
        return floor(value) if closed else ceiling(value) - 1
    return ceiling(value) if closed else floor(value) + 1


def _is_integer(value: Expr, problem: Problem) -> bool:
    if value.is_Symbol or isinstance(value, Gather):
        return problem.assumptions.get_domain(value).integer
    if isinstance(value, Reduce):
        return isinstance(value, ReduceMax | ReduceMin) and _is_integer(value.body, problem)
    if isinstance(value, Add) or value.is_Mul:
        return all(_is_integer(part, problem) for part in value.args)
    return bool(value.is_Integer)
