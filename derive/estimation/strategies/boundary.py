"""An objective that is monotone or flat in a parameter, so that its bounds decide."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Expr, Max, Piecewise, Symbol, Tuple, floor

from derive.algebra.assumptions import MINUS, PLUS
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import combine_fractions, find_generators, get_coefficients
from derive.derivation import ClosedFormStage, Step
from derive.display import Estimate, Membership, Relation
from derive.estimation.analysis.bounds import Bounds, find_bounds, require_inside
from derive.estimation.analysis.conditions import IMPOSSIBLE, SideConditions, build_no_maximum_error
from derive.estimation.explanation.common import describe_dependence, explain_derivative
from derive.estimation.problem import Problem, Solution
from derive.ir.domains import POSITIVE, Domain
from derive.ir.reductions import ReduceMax, ReduceMin
from derive.ir.variables import contains_any


def solve_at_boundary(problem: Problem, parameter: Symbol) -> Solution | None:
    core = problem.score(parameter).core
    constrained = problem.is_constrained(parameter)
    if core is None or (contains_any(core, {parameter}) and not constrained):
        return None
    if core == 0:
        return (
            _solve_flat(problem, parameter, find_bounds(problem, parameter))
            if constrained
            else None
        )
    direction = {PLUS: 1, MINUS: -1}.get(problem.assumptions.get_signs(core))
    if direction:
        return _solve_monotone(problem, parameter, direction)
    return (
        None
        if contains_any(core, problem.unknowns)
        else _solve_at_either_bound(problem, parameter, core)
    )


def _solve_monotone(problem: Problem, parameter: Symbol, direction: int) -> Solution | None:
    bounds, side_conditions = find_bounds(problem, parameter), SideConditions(problem, parameter)
    side = bounds.high if direction > 0 else bounds.low
    if side.attainable is None:
        if contains_any(side.limit, side_conditions.others):
            return None
        raise build_no_maximum_error(side_conditions.describe_divergence(parameter, side.limit))
    if any(
        contains_any(statistic, side_conditions.others)
        for statistic in side.attainable.atoms(ReduceMax, ReduceMin)
    ):
        return None  # The profile would be non-differentiable; the search takes the constraints.
    bounds.require_nonempty(side_conditions)
    for each in bounds.sides:
        require_inside(each, side.attainable, side_conditions, parameter)
    behaviour, end = ("increases", "largest") if direction > 0 else ("decreases", "smallest")
    reason = (
        t"The {problem.noun} {behaviour} with {parameter}, so the {end} admissible value is best."
    )

    def explain() -> Iterator[Step]:
        yield from _explain_support(problem, parameter, bounds)
        yield explain_derivative(problem, parameter, (">" if direction > 0 else "<", 0))
        dependence = describe_dependence(problem, side.attainable, parameter)
        text = t"The derivative is never zero. {reason}{dependence}"
        yield Step("Boundary", text, (Relation(Estimate(parameter), side.attainable),))

    formula = ClosedFormStage(parameter, side.attainable)
    return Solution(
        (formula,),
        explain,
        reason,
        side_conditions.conditions,
        constraints=side_conditions.constraints,
    )


def _solve_at_either_bound(problem: Problem, parameter: Symbol, slope: Expr) -> Solution | None:
    """The objective is monotone, but the data or the constants decide which way."""
    bounds, side_conditions = find_bounds(problem, parameter), SideConditions(problem, parameter)
    low, high = bounds.low.attainable, bounds.high.attainable
    if low is None or high is None or bounds.low.excluded or bounds.high.excluded:
        return None
    if contains_any(Tuple(low, high), side_conditions.others):
        return None
    bounds.require_nonempty(side_conditions)
    first = Piecewise((high, slope > 0), (low, True))
    last = Piecewise((low, slope < 0), (high, True))
    reason = (
        t"The derivative has the sign of {slope} whatever {parameter} is, so the "
        t"maximum is at an end. If that is zero, every admissible value is a maximum."
    )

    def explain() -> Iterator[Step]:
        yield from _explain_support(problem, parameter, bounds)
        yield explain_derivative(problem, parameter)
        yield Step("Boundary", reason)

    formula = ClosedFormStage(parameter, first, between=(first, last))
    return Solution((formula,), explain, reason, side_conditions.conditions)


def _solve_flat(problem: Problem, parameter: Symbol, bounds: Bounds) -> Solution | None:
    side_conditions = SideConditions(problem, parameter)
    low, high = bounds.low.limit, bounds.high.limit
    if bounds.low.attainable is None and not bounds.low.excluded:
        return None
    if (bounds.high.attainable is None and not bounds.high.excluded) or contains_any(
        Tuple(low, high), side_conditions.others
    ):
        return None
    side_conditions.require_feasible(
        high - low, IMPOSSIBLE, strict=bool(bounds.low.excluded or bounds.high.excluded)
    )
    middle = (low + high) / 2
    middle = floor(middle) if problem.model.get_domain(parameter).integer else middle
    reason = (
        t"The {problem.noun} is the same for every admissible {parameter}, "
        t"so each of them is a maximum."
    )

    def explain() -> Iterator[Step]:
        yield from _explain_support(problem, parameter, bounds)
        yield Step("Flat", t"{reason} Where one value is needed, we take the midpoint.")

    interval = problem.add_hats(Membership(parameter, _to_domain(bounds)))
    formula = ClosedFormStage(parameter, middle, between=(low, high))
    return Solution(
        (formula,), explain, reason, side_conditions.conditions, results={parameter: (interval,)}
    )


def solve_at_crossing(problem: Problem, parameter: Symbol) -> Solution | None:
    """An objective that falls with the larger of two lines is best where they cross."""
    maxima = [m for m in problem.objective.atoms(Max) if contains_any(m, {parameter})]
    if len(maxima) != 1 or len(maxima[0].args) != 2:
        return None
    (maximum,), placeholder = maxima, Symbol("<maximum>")
    if any(find_generators(line, {parameter}) != [parameter] for line in maximum.args):
        return None
    lines = [get_coefficients(line, parameter, {parameter}) for line in maximum.args]
    outer = problem.objective.xreplace({maximum: placeholder})
    assumptions = problem.assumptions.assume(ranges={placeholder: POSITIVE})
    if contains_any(outer, {parameter}) or not assumptions.is_negative(
        differentiate(outer, placeholder)
    ):
        return None
    if any(len(line) != 2 for line in lines) or not assumptions.is_negative(
        lines[0][1] * lines[1][1]
    ):
        return None
    # A constraint on that maximum alone, such as a width being positive, is tested at the estimate.
    on_maximum = [r for r in problem.constraints if r.has(maximum)]
    if any(contains_any(r.xreplace({maximum: placeholder}), problem.unknowns) for r in on_maximum):
        return None
    if any(contains_any(r, {parameter}) for r in problem.constraints if r not in on_maximum):
        return None
    bounds, side_conditions = (
        find_bounds(replace(problem, constraints=()), parameter),
        SideConditions(problem, parameter),
    )
    for relation in on_maximum:
        side_conditions.add(
            relation, "exists", f"the {problem.noun} keeps rising as the support shrinks"
        )
    if bounds.low.excluded or bounds.high.excluded or problem.model.get_domain(parameter).discrete:
        return None
    (a, b), (c, d) = lines
    value = bounds.clip(combine_fractions((c - a) / (b - d)), assumptions)
    reason = (
        t"The {problem.noun} is largest where {maximum} is least, which is where its rising "
        t"and its falling line in {parameter} cross."
    )
    step = Step("Crossing", reason, (Relation(Estimate(parameter), value),))
    return Solution(
        (ClosedFormStage(parameter, value),), lambda: [step], reason, side_conditions.conditions
    )


def _explain_support(problem: Problem, parameter: Symbol, bounds: Bounds) -> Iterator[Step]:
    if bounds.constrained:
        interval = Membership(parameter, _to_domain(bounds))
        text = t"The {problem.noun} is positive only where {interval}."
        yield Step("Support", text)


def _to_domain(bounds: Bounds) -> Domain:
    low, high = (
        side.limit if side.attainable is None else side.attainable for side in bounds.sides
    )
    return Domain(low, high, bounds.low.attainable is not None, bounds.high.attainable is not None)
