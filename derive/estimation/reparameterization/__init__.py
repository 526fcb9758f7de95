"""Models that are easier in other parameters: solve in those, and translate the answer back."""

from derive.estimation.preparation import build_problem
from derive.estimation.problem import Answer, Problem
from derive.estimation.reparameterization.coefficients import solve_with_coefficient_vector
from derive.estimation.reparameterization.references import solve_with_references
from derive.estimation.reparameterization.substitution import solve_by_substitution
from derive.estimation.solver.identifiability import explain_unidentifiability, iter_level_models
from derive.estimation.solver.stages import solve_in_stages


def solve(problem: Problem) -> Answer:
    for level in iter_level_models(problem.model):
        if diagnosis := explain_unidentifiability(build_problem(level)):
            return Answer((diagnosis,), diagnosis.text)
    if problem.model.references:
        return solve_with_references(problem, solve_in_stages)
    answer = solve_with_coefficient_vector(problem) or solve_in_stages(problem)
    return solve_by_substitution(problem, answer.searched) or answer
