"""Lowers a numerical search: its objective, exact derivatives and initial-value hints."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sympy import Add, Basic, Expr, Gt, Min, Rational, S, Symbol, exp, floor, log
from sympy.core.relational import Relational

from derive.algebra.assumptions import Assumptions, get_slack
from derive.algebra.rewrites.formulas import Shift, guard_zero_logs, stabilize
from derive.codegen.lowering.cancellation import cancel_stirling_terms
from derive.codegen.lowering.optimization.centering import iter_centered_predictors
from derive.codegen.lowering.optimization.curves import plan_residual
from derive.codegen.lowering.optimization.derivatives import compute_derivatives
from derive.codegen.lowering.optimization.hints import find_hints, find_level_location, is_shape
from derive.codegen.lowering.optimization.kinks import find_kink, smooth_kinks
from derive.codegen.lowering.optimization.levels import Localizer
from derive.codegen.lowering.optimization.problem import SearchProblem, build_search_problem
from derive.codegen.lowering.optimization.separability import find_diagonal_blocks
from derive.codegen.lowering.optimization.symmetries import propose_symmetries
from derive.codegen.lowering.optimization.zero_rows import guard_zero_row_logs, mark_zero_rows
from derive.codegen.lowering.scheduling import Schedule
from derive.codegen.lowering.sharing import depends_on
from derive.codegen.program import Levels, Pass, Routine, Solve, Unknown
from derive.derivation import OptimizationStage
from derive.ir.axes import Axis
from derive.ir.functions import Indicator
from derive.ir.reductions import Quantile, Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from derive.ir.substitution import get_free_axes, substitute_variables
from derive.ir.variables import Gather, get_name
from derive.models.model import Model

_BARRIER_WEIGHT = Rational(1, 100)


def add_search(
    outer: Schedule, stage: OptimizationStage, model: Model, assumptions: Assumptions
) -> None:
    """Add the search of `stage` to a schedule, after the statistics that it needs."""
    problem = build_search_problem(stage, model, assumptions)
    if stage.partition is None:
        _schedule_search(outer, problem)
        return
    localizer = Localizer(outer, stage.partition, problem)
    local_problem = localizer.localize_problem()
    samples = localizer.build_samples()
    inner = Schedule([each.sample.axis for each in samples], outer.names)
    _schedule_search(inner, local_problem)
    steps = inner.build_steps()
    ((position, search),) = ((k, step) for k, step in enumerate(steps) if isinstance(step, Solve))
    levels = Levels(
        axes=stage.partition.axes,
        samples=samples,
        inputs=localizer.get_inputs(),
        results={localizer.localize(stage.partition.specialize(p)): p for p in stage.parameters},
        before=steps[:position],
        after=steps[position + 1 :],
        allows_empty=problem.has_priors and not _has_order_statistics(problem),
    )
    outer.solve(replace(search, levels=levels))


def _has_order_statistics(problem: SearchProblem) -> bool:
    """Return whether a bound, constraint or statistic depends on a row whatever its weight."""
    bounds = (*(each.low, each.high) for each in problem.ranges.values())
    parts = Basic(problem.objective, *bounds, *problem.constraints)
    is_rowwise = any(axis.selections for axis in get_free_axes(parts))
    return is_rowwise or parts.has(ReduceMax, ReduceMin, Quantile)


def _schedule_search(outer: Schedule, problem: SearchProblem) -> None:
    parameters = list(problem.ranges)
    objective = cancel_stirling_terms(problem.objective, parameters)
    objective = stabilize(objective, problem.assumptions, parameters)
    objective = _normalize_simplexes(objective, problem.simplexes)
    predictors = []
    if not problem.constraints:
        predictors = list(
            iter_centered_predictors(objective, problem.ranges, outer, problem.references)
        )
    for predictor in predictors:
        objective = objective.xreplace({predictor.written: predictor.centered})
        objective = substitute_variables(
            objective, {predictor.intercept: predictor.level - predictor.offset}
        )
    intercepts = {each.intercept: each.level for each in predictors}
    ranges = {intercepts.get(key, key): bounds for key, bounds in problem.ranges.items()}
    labels = {
        each.level: f"{problem.labels[each.intercept]} (at the mean covariate)"
        for each in predictors
    }
    centered = replace(
        problem, objective=objective, ranges=ranges, labels={**problem.labels, **labels}
    )
    search = _lower_search(centered, outer)
    read = {step.axis for step in search.value.steps if isinstance(step, Pass)}
    search = replace(search, count_samples=tuple(read & problem.count_samples))
    if not problem.unimodal:
        search = replace(search, symmetries=_plan_symmetries(problem, intercepts))
        if read and not any(isinstance(each, Gather) for each in problem.parameters):
            substitutions = {each.intercept: each.level - each.offset for each in predictors}
            substitutions |= {each.written: each.centered for each in predictors}
            search = replace(search, residual=plan_residual(centered, substitutions))
    outer.solve(search)
    for predictor in predictors:
        intercept, residual = predictor.level - predictor.offset, search.residual
        if residual and residual.is_exact and (period := residual.periods.get(predictor.level)):
            intercept -= period * floor(intercept / period + S.Half)
        outer.define(predictor.intercept, intercept)


def _plan_symmetries(
    problem: SearchProblem, intercepts: Mapping[Symbol, Symbol]
) -> tuple[dict[Symbol, Expr], ...]:
    """Propose symmetries of the unknowns, in terms of the centered `intercepts`."""
    exprs = [*(factor.density for factor in problem.likelihood), problem.objective]
    available = {*problem.ranges, *problem.constants}
    return tuple(
        {intercepts.get(key, key): value.xreplace(intercepts) for key, value in symmetry.items()}
        for symmetry in propose_symmetries(exprs, problem.ranges)
        if all(value.free_symbols <= available for value in symmetry.values())
    )


def _lower_search(problem: SearchProblem, outer: Schedule) -> Solve:
    exact, ranges, assumptions = problem.objective, problem.ranges, problem.assumptions
    requirements = problem.constraints
    parameters = list(ranges)
    smoothing = Symbol(outer.names.make_unique("smoothing"))
    zero_rows = {relation: mark_zero_rows(relation, parameters) for relation in requirements}
    objective = guard_zero_row_logs(exact, parameters) if any(zero_rows.values()) else exact
    objective = smooth_kinks(objective, parameters, smoothing) + _build_barrier(
        zero_rows, smoothing
    )
    is_smoothed = smoothing in objective.free_symbols
    blocks = find_diagonal_blocks(objective, parameters)

    # Where the objective reads a sample, it may be given part of one, with its own statistics.
    sums = [part for part in objective.atoms(Reduce) if part.axis.parent in outer.samples]
    read = any(depends_on(part, parameters) for part in sums)
    setup = Schedule(outer.samples, outer.names) if read else outer

    def build_routine(exprs: Sequence[Expr]) -> Routine:
        return Schedule(outer.samples, outer.names, setup, [*parameters, smoothing]).build_routine(
            exprs
        )

    def build_routines(function: Expr) -> tuple[Routine, Routine]:
        """Return the routines for the terms of `function`, and for those with its derivatives."""
        terms, gradient, hessian, axes = compute_derivatives(
            function, parameters, assumptions, blocks
        )
        terms = [guard_zero_logs(term, assumptions) for term in terms]
        value, derivatives = build_routine(terms), build_routine(terms + gradient + hessian)
        return value, replace(derivatives, axes=((),) * len(terms) + tuple(axes))

    level_entry = find_level_location(exact, ranges, outer.samples)

    def build_unknown(parameter: Symbol) -> Unknown:
        bounds = ranges[parameter]
        is_located = level_entry is not None and level_entry.base == get_name(parameter)
        entry = level_entry if is_located else parameter
        centers, units = find_hints(entry, exact.replace(Shift, ReduceMax), ranges, outer.samples)
        kink = find_kink(parameter, exact, parameters, outer.samples)
        return Unknown(
            parameter,
            problem.labels[parameter],
            replace(bounds, low=outer.lower(bounds.low), high=outer.lower(bounds.high)),
            tuple(map(setup.lower, centers)),
            tuple(map(setup.lower, units)),
            is_shape(parameter, exact),
            None if kink is None else outer.lower(kink),
            center_labels=entry.labels[0] if is_located and entry else None,
            reference=problem.references.get(get_name(parameter)),
            block=blocks.get(parameter),
        )

    strict = [relation for relation in requirements if get_slack(relation)[1]]
    least = [_reduce_all(ReduceMin, get_slack(relation)[0]) for relation in strict]
    value, derivatives = build_routines(objective)
    margins = build_routine(least) if strict else None
    penalty = build_routines(_build_penalty(zero_rows, smoothing)) if requirements else None
    axes = _collect_axes(objective)
    return Solve(
        unknowns=tuple(map(build_unknown, parameters)),
        setup=setup.build_steps() if read else (),
        value=value,
        derivatives=derivatives,
        broadcasts=axes <= set(outer.samples) and not any(map(get_free_axes, parameters)),
        smoothing=smoothing if is_smoothed else None,
        unimodal=problem.unimodal,
        barriers=bool(requirements),
        strict_constraints=tuple(requirements[relation] for relation in strict),
        margins=margins,
        penalty=penalty,
        is_constant=not depends_on(exact, parameters),
    )


def _normalize_simplexes(objective: Expr, simplexes: Sequence[Gather]) -> Expr:
    """Return an objective of unconstrained weights, which at its maximum sum to one."""
    for simplex in simplexes:
        total = ReduceSum(simplex, simplex.axes[-1])
        objective = substitute_variables(objective, {simplex: simplex / total})
        objective -= _reduce_all(ReduceSum, (total - 1) ** 2)
    return objective


def _build_barrier(zero_rows: Mapping[Relational, Expr], smoothing: Symbol) -> Expr:
    """Return a barrier that is bounded above: log(slack) alone draws a search to infinity."""
    slacks = (_get_stable_slack(each) + is_zero_row for each, is_zero_row in zero_rows.items())
    logs = Add(*(_reduce_all(ReduceMean, log(slack) - log(1 + slack)) for slack in slacks))
    return Min(smoothing, 1) * _BARRIER_WEIGHT * logs


def _build_penalty(zero_rows: Mapping[Relational, Expr], margin: Symbol) -> Expr:
    """Return minus the sum of the squared relative amounts by which slacks are below `margin`."""
    shortfalls = (
        (1 - _get_stable_slack(each) / margin, is_zero_row)
        for each, is_zero_row in zero_rows.items()
    )
    squares = (
        each**2 * Indicator(Gt(each, 0, evaluate=False)) * (1 - is_zero_row)
        for each, is_zero_row in shortfalls
    )
    return -Add(*(_reduce_all(ReduceSum, each) for each in squares))


def _get_stable_slack(requirement: Relational) -> Expr:
    """Return the slack, with e^u − e^v as u − v, which has the same sign and does not overflow."""
    slack, _ = get_slack(requirement)
    terms = sorted(Add.make_args(slack), key=lambda term: term.could_extract_minus_sign())
    sides = (terms[0], -terms[-1])
    if len(terms) != 2 or not all(side == 1 or isinstance(side, exp) for side in sides):
        return slack
    greater, lesser = (S.Zero if side == 1 else side.args[0] for side in sides)
    return greater - lesser


def _reduce_all(reduction: type[Reduce], expr: Expr) -> Expr:
    for index in sorted(get_free_axes(expr), key=str):
        expr = reduction(expr, index)
    return expr


def _collect_axes(expr: Basic) -> set[Axis]:
    return set(expr.atoms(Axis)).union(*map(get_free_axes, expr.atoms(Gather)))
