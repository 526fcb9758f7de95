"""Which block of parameters to solve for next, and by which strategy."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from sympy import Add, Pow, Symbol, Tuple

from derive.algebra.curvature import is_affine
from derive.algebra.rational import ExpansionError
from derive.derivation import ClosedFormStage
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.analysis.scaling import find_scaled_part
from derive.estimation.objective import get_plates
from derive.estimation.problem import Answer, Problem, Solution
from derive.estimation.solver.levels import iter_level_solutions
from derive.estimation.solver.profiles import eliminate_block
from derive.estimation.strategies import ARRAY_STRATEGIES, SCALAR_STRATEGIES
from derive.estimation.strategies.arrays.optimization import search_arrays
from derive.estimation.strategies.linear_system import MAX_BLOCK_SIZE
from derive.estimation.strategies.optimization import solve_numerically
from derive.ir.reductions import ReduceSum, count_nodes
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, get_name, iter_references

# Eliminating a ratio of sums that holds more unknowns than this makes every later formula swell.
_MAX_CARRIED_UNKNOWNS = 2


def choose_solution(problem: Problem, solve: Callable[[Problem], Answer]) -> Solution:
    """Return a solution that needs no other unknown, else the cleanest elimination, else a search.

    `solve` is for the problem of one level.
    """
    eliminations = []
    for solution in _iter_solutions(problem, solve):
        if not solution.depends_on(problem.get_other_unknowns(*solution.block)):
            return solution
        eliminations.append(solution)
    if arrays := [unknown for unknown in problem.unknowns if isinstance(unknown, Gather)]:
        by_level = [s for s in eliminations if s.profile and _is_compact(problem, s)]
        return (
            _choose_elimination(problem, by_level)
            if by_level
            else search_arrays(problem, arrays[0])
        )
    scales = {
        solution.block: find_scaled_part(problem, solution.block) for solution in eliminations
    }
    useful = [s for s in eliminations if scales[s.block] is None and _is_compact(problem, s)]
    if useful:
        return _choose_elimination(problem, useful)
    # A parameter that only scales the rest, as a variance does, can wait until after the search.
    for block, part in scales.items():
        if part is not None:
            return solve_numerically(
                replace(problem, unknowns=problem.get_other_unknowns(*block), unprofiled=None), part
            )
    return solve_numerically(problem)


def _iter_solutions(problem: Problem, solve: Callable[[Problem], Answer]) -> Iterator[Solution]:
    coefficients = _find_wide_predictor_coefficients(problem)
    labelled = {entry.base for entry in iter_references(problem.objective) if entry.labels}
    tied = {reference.parameter.base for reference in problem.model.references}
    for unknown in (unknown for unknown in problem.unknowns if unknown not in coefficients):
        is_by_row = not get_free_axes(unknown).isdisjoint(get_plates(problem.model))
        if get_name(unknown) not in labelled and not is_by_row:
            yield from _iter_closed_forms(problem, [unknown])
        if isinstance(unknown, Gather) and unknown.base not in tied:
            yield from iter_level_solutions(problem, unknown, solve, _iter_closed_forms)


def _iter_closed_forms(problem: Problem, unknowns: Iterable[Symbol]) -> Iterator[Solution]:
    for unknown in unknowns:
        for strategy in ARRAY_STRATEGIES if isinstance(unknown, Gather) else SCALAR_STRATEGIES:
            try:
                solution = strategy(problem, unknown)
            except NotApplicableError, ExpansionError:
                continue
            if solution:
                yield solution


def _find_wide_predictor_coefficients(problem: Problem) -> set[Symbol]:
    """The coefficients of data in a line that holds too many to be solved by a formula."""
    found = set()
    for line in problem.objective.atoms(Add):
        products = (term for term in line.args if term.is_Mul and get_free_axes(term))
        coefficients = {
            factor for term in products for factor in term.args if factor in problem.unknowns
        }
        if len(coefficients) > MAX_BLOCK_SIZE:
            found |= coefficients
    return found


def _get_values(solution: Solution) -> Tuple:
    return Tuple(*(stage.value for stage in solution.stages if isinstance(stage, ClosedFormStage)))


def _count_carried_unknowns(problem: Problem, solution: Solution) -> int:
    return sum(contains_any(_get_values(solution), {unknown}) for unknown in problem.unknowns)


def _is_compact(problem: Problem, solution: Solution) -> bool:
    values = _get_values(solution)
    radicals = (part for part in values.atoms(Pow) if part.base.is_Add and not part.exp.is_Integer)
    if any(contains_any(radical.base, problem.unknowns) for radical in radicals):
        return False
    return _count_carried_unknowns(problem, solution) <= _MAX_CARRIED_UNKNOWNS or not values.has(
        ReduceSum
    )


def _choose_elimination(problem: Problem, eliminations: list[Solution]) -> Solution:
    """An intercept, which centres the data, or else the one that leaves the shortest profile."""
    linear = [
        s for s in eliminations if all(is_affine(v, problem.unknowns) for v in _get_values(s))
    ]
    if linear or len(eliminations) == 1:
        return min(linear or eliminations, key=lambda solution: count_nodes(_get_values(solution)))
    return min(
        eliminations, key=lambda solution: count_nodes(eliminate_block(problem, solution).objective)
    )
