"""Two parameters under an order restriction: their free estimates, or else one pooled estimate."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Ge, Gt, Le, Lt, Piecewise, Symbol

from derive.algebra.assumptions import Assumptions
from derive.derivation import ClosedFormStage, Condition, Step
from derive.display import Relation, Sentence
from derive.estimation.analysis.conditions import NotApplicableError, SideConditions
from derive.estimation.problem import Problem, Solution
from derive.estimation.strategies.stationary import solve_stationary


def solve_order_restriction(problem: Problem, parameter: Symbol) -> Solution | None:
    """If each parameter is unimodal and the maximizers are out of order, the two are equal."""
    order, *others = problem.constraints or (None,)
    if others or not isinstance(order, Le | Ge | Lt | Gt) or order.lts != parameter:
        return None
    low, high = parameter, order.gts
    if high not in problem.unknowns or problem.model.get_domain(low) != problem.model.get_domain(
        high
    ):
        return None
    free = replace(problem, constraints=(), assumptions=Assumptions(problem.assumptions.ranges))
    maxima = [_solve_unconstrained(free, low), _solve_unconstrained(free, high)]
    reason = (
        t"The objective has one peak in each of {low} and {high}, so if those "
        t"peaks are out of order, "
    )
    solve = _solve_strict if isinstance(order, Lt | Gt) else _solve_pooled
    return solve(free, maxima, reason)


def _solve_strict(free: Problem, maxima: list[Solution], reason: Sentence) -> Solution:
    (low,), (high,) = (solution.block for solution in maxima)
    reason = t"{reason}it keeps rising as the two draw together."
    side_conditions = SideConditions(free, low, high)
    side_conditions.add(
        Lt(low, high, evaluate=False), "exists", side_conditions.describe_divergence(low, high)
    )

    def explain() -> Iterator[Step]:
        yield from (*maxima[0].explain(), *maxima[1].explain(), Step("Order", reason))

    stages = maxima[0].stages + maxima[1].stages
    return Solution(
        stages, explain, reason, _collect_conditions(maxima) + side_conditions.conditions
    )


def _solve_pooled(free: Problem, maxima: list[Solution], reason: Sentence) -> Solution:
    (low,), (high,) = (solution.block for solution in maxima)
    reason = t"{reason}the maximum lies where the two are equal."
    tied = replace(
        free,
        objective=free.objective.xreplace({high: low}),
        unknowns=free.get_other_unknowns(high),
        name=free.build_subscripted_name(0),
    )
    parts = [*maxima, _solve_unconstrained(tied, low)]
    first, second, pooled = (
        s.value for part in parts for s in part.stages if isinstance(s, ClosedFormStage)
    )
    stages = tuple(
        ClosedFormStage(symbol, Piecewise((value, first - second <= 0), (pooled, True)))
        for symbol, value in ((low, first), (high, second))
    )

    def explain() -> Iterator[Step]:
        yield from (*maxima[0].explain(), *maxima[1].explain())
        line = Relation(tied.name, tied.objective)
        yield Step("Order", t"{reason} There the objective is", (line,))
        yield from parts[2].explain()

    return Solution(stages, explain, reason, _collect_conditions(parts))


def _collect_conditions(maxima: list[Solution]) -> tuple[Condition, ...]:
    """A missing maximum leaves the question open, since the restriction may supply one."""
    return tuple(replace(c, kind="valid") for solution in maxima for c in solution.conditions)


def _solve_unconstrained(problem: Problem, parameter: Symbol) -> Solution:
    solution = solve_stationary(problem, parameter)
    if (
        solution is None
        or solution.results
        or solution.depends_on(problem.get_other_unknowns(parameter))
    ):
        raise NotApplicableError
    return solution
