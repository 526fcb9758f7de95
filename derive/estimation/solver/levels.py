"""Indexed parameters: solve for one level with the ordinary strategies, then for every level."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from sympy import Expr, Gt, Symbol

from derive.algebra.sums import is_column
from derive.derivation import ClosedFormStage, Condition, OptimizationStage, Stage, Step
from derive.display import Math, Relation, Rows, Sum, SumOver, list_phrases
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import list_variables
from derive.estimation.problem import Answer, Problem, Solution
from derive.estimation.solver.profiles import eliminate_block
from derive.estimation.solver.separation import Separation, find_separation
from derive.ir.partition import Partition
from derive.ir.reductions import ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, iter_references


def iter_level_solutions(
    problem: Problem,
    unknown: Gather,
    solve: Callable[[Problem], Answer],
    iter_closed_forms: Callable[[Problem, Iterable[Symbol]], Iterator[Solution]],
) -> Iterator[Solution]:
    """Yield solutions for every level of `unknown`, if the objective separates over its levels.

    Levels that share no unknown are solved completely. Otherwise each closed form for one level is
    a candidate, in terms of the shared unknowns.
    """
    separation = find_separation(problem, unknown)
    if separation is None or not separation.entries:
        return
    level = separation.level
    if level.unknowns == separation.entries:
        answer = solve(level)
        if answer.stages:
            results = dict.fromkeys(separation.entries, answer.results)
            solution = Solution(
                answer.stages,
                lambda: answer.steps,
                answer.reason,
                answer.conditions,
                answer.guarantee,
                results=results,
                remark=lambda: answer.remarks,
            )
            yield _generalize_solution(solution, separation, problem)
        return
    for solution in iter_closed_forms(level, separation.entries):
        if set(solution.block) <= set(separation.entries) and not _is_coupled(solution, level):
            general = _generalize_solution(solution, separation, problem)
            yield replace(general, profile=partial(_build_profile, solution, separation))


def _is_coupled(solution: Solution, level: Problem) -> bool:
    """Return whether the solution reads an unknown through a second label."""
    values = (s.value for s in solution.stages if isinstance(s, ClosedFormStage))
    references = (*iter_references(value) for value in values)
    return any(each.labels and contains_any(each, level.unknowns) for each in references)


def _build_profile(solution: Solution, separation: Separation) -> Expr:
    profile = eliminate_block(separation.level, solution).objective
    return separation.rest + separation.sum_over_levels(profile)


def _generalize_solution(solution: Solution, separation: Separation, problem: Problem) -> Solution:
    partition, level = separation.partition, separation.level
    conditions = [
        _generalize_condition(condition, partition)
        for condition in (*_require_rows(separation), *solution.conditions)
    ]

    def explain() -> Iterator[Step]:
        yield _explain_separation(separation, problem)
        yield from solution.explain()

    results = {**solution.results, **dict(_expand_means(solution, level))}
    return replace(
        solution,
        stages=tuple(_generalize_stage(stage, partition) for stage in solution.stages),
        explain=explain,
        conditions=tuple(conditions),
        constraints=tuple(map(partition.generalize, solution.constraints)),
        results={partition.generalize(entry): lines for entry, lines in results.items()},
    )


def _generalize_condition(condition: Condition, partition: Partition) -> Condition:
    holds = partition.generalize(condition.holds)
    axes = [axis for axis in partition.axes if axis in get_free_axes(holds)]
    every = t" for every {list_phrases(axes)}" if axes else ""
    return replace(condition, holds=holds, statement=t"{condition.statement}{every}")


def _generalize_stage(stage: Stage, partition: Partition) -> Stage:
    if isinstance(stage, ClosedFormStage):
        general = replace(stage, parameter=partition.generalize(stage.parameter))
        return general.map_expressions(partition.generalize)
    assert isinstance(stage, OptimizationStage)
    return replace(
        stage, parameters=tuple(map(partition.generalize, stage.parameters)), partition=partition
    )


def _require_rows(separation: Separation) -> Iterator[Condition]:
    """Without a prior, nothing determines the entry of a level that has no rows."""
    if not separation.level.model.priors:
        otherwise = t"there are no data for {list_variables(separation.entries)}"
        for subset in separation.partition.subsets.values():
            holds = Gt(subset.size, 0, evaluate=False)
            yield Condition(holds, "valid", t"{holds}", otherwise)


def _expand_means(solution: Solution, level: Problem) -> Iterator[tuple[Symbol, tuple[Math]]]:
    """State an estimate that is the mean of a level both by its name and as its sum."""
    for stage in solution.stages:
        if isinstance(stage, ClosedFormStage) and not get_free_axes(stage.parameter):
            value = stage.shown
            is_mean = isinstance(value, ReduceMean) and is_column(value.body, value.axis)
            if is_mean and not solution.results:
                spelled = Relation(value, ReduceSum(*value.args) / value.axis.size)
                yield stage.parameter, (Relation(level.add_hats(stage.parameter), spelled),)


def _explain_separation(separation: Separation, problem: Problem) -> Step:
    partition, level = separation.partition, separation.level
    text = t"The objective has one term for each {list_phrases(partition.axes)}"
    if subsets := [Rows(rows) for rows in partition.subsets.values() if not rows.outer]:
        text += t", which holds the observations with {list_phrases(subsets)}"
    text += (
        t". No other term holds {list_variables(separation.entries)}, "
        t"so each is maximised on its own."
    )
    total = level.name
    for axis in reversed(partition.axes):
        total = SumOver(total, axis)
    lines = (
        Relation(problem.name, Sum(separation.rest, total)),
        Relation(level.name, level.objective),
    )
    return Step("Separate", text, tuple(apply_matrix_notation(line, level.model) for line in lines))
