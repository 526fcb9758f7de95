"""Solving in stages.

A parameter whose best value needs no other unknown is solved first, and keeps its name in what
follows. Failing that, one is eliminated, and its value is computed once the others are known.
"""

from dataclasses import replace

from derive.algebra.rational import combine_fractions
from derive.derivation import (
    ClosedFormStage,
    Condition,
    Guarantee,
    Stage,
    Step,
)
from derive.display import Call, Relation, WholeArray, join_sentences
from derive.estimation.analysis.conditions import SideConditions
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.closing import build_results
from derive.estimation.explanation.common import list_variables
from derive.estimation.problem import Answer, Problem, Solution
from derive.estimation.solver.choice import choose_solution
from derive.estimation.solver.identifiability import explain_unidentifiability
from derive.estimation.solver.profiles import eliminate_block, fix_block, restore_objective
from derive.estimation.solver.relaxation import relax_conditions
from derive.ir.reductions import count_nodes
from derive.ir.variables import Gather, contains_any

_WEAKEST_FIRST: tuple[Guarantee, ...] = ("numerical", "local", "global")


def solve_in_stages(whole_problem: Problem) -> Answer:
    problem = whole_problem
    solutions: list[Solution] = []
    steps: list[Step] = []
    stages: list[Stage] = []
    waiting: list[ClosedFormStage] = []
    conditions: list[Condition] = []
    eliminations: list[tuple[Problem, Solution]] = []
    examined = False
    while problem.unknowns:
        solution = choose_solution(problem, solve_in_stages)
        is_suspect = not examined and not _is_independent(problem, solution)
        if is_suspect and (diagnosis := explain_unidentifiability(whole_problem)):
            return Answer((diagnosis,), diagnosis.text)
        examined |= is_suspect
        solutions.append(solution)
        steps += solution.explain()
        conditions += solution.conditions
        if solution.depends_on(problem.get_other_unknowns(*solution.block)):
            waiting = [s for s in solution.stages if isinstance(s, ClosedFormStage)] + waiting
            eliminations.append((problem, solution))
            problem = eliminate_block(problem, solution)
            steps.append(_explain_profile(problem, solution))
        else:
            stages += solution.stages
            problem = fix_block(problem, solution)
            while waiting and not contains_any(waiting[0].value, problem.unknowns):
                stages.append(_simplify_stage(waiting.pop(0), stages))
            problem = restore_objective(problem, waiting)
    for earlier, solution in eliminations:
        relaxed = relax_conditions(earlier, solution, stages)
        conditions = [relaxed.get(condition, condition) for condition in conditions]
    conditions += _require_unused_constraints(problem)
    stated = {p: lines for solution in solutions for p, lines in solution.results.items()}
    return Answer(
        tuple(steps),
        join_sentences(solution.reason for solution in solutions),
        min((solution.guarantee for solution in solutions), key=_WEAKEST_FIRST.index),
        tuple(stages),
        tuple(dict.fromkeys(conditions)),
        build_results(problem.model, stages, stated),
        tuple(*solution.remark() for solution in solutions),
    )


def _is_independent(problem: Problem, solution: Solution) -> bool:
    """Whether it is one formula in the data, which shows that the data determine its parameter."""
    formula = isinstance(solution.stages[0], ClosedFormStage) and len(solution.block) == 1
    return formula and not solution.depends_on(problem.get_other_unknowns(*solution.block))


def _simplify_stage(formula: ClosedFormStage, stages: list[Stage]) -> ClosedFormStage:
    """A waiting formula, with the estimates that it names written out if that makes it shorter."""
    known = {s.parameter: s.value for s in stages if isinstance(s, ClosedFormStage)}
    if formula.textbook is not None or isinstance(formula.parameter, Gather):
        return formula
    direct = combine_fractions(formula.value.xreplace(known))
    return (
        replace(formula, value=direct)
        if count_nodes(direct) < count_nodes(formula.value)
        else formula
    )


def _explain_profile(profile: Problem, solution: Solution) -> Step:
    text = (
        t"Put this value of {list_variables(solution.block)} into the objective. "
        t"What is left, the profile, depends on {list_variables(profile.unknowns)} alone."
    )
    line = Relation(Call(profile.name, *map(WholeArray, profile.unknowns)), profile.objective)
    return Step("Profile", text, (apply_matrix_notation(line, profile.model),))


def _require_unused_constraints(problem: Problem) -> tuple[Condition, ...]:
    """Constraints that no strategy used must hold at the estimates."""
    side_conditions = SideConditions(problem)
    for relation in problem.constraints:
        side_conditions.add(relation, "exists", f"the {problem.noun} is zero at the only candidate")
    return side_conditions.conditions
