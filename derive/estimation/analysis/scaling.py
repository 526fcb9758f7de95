"""Parameters that only scale the rest of an objective, as a variance does, can wait until last."""

from sympy import Add, Expr, S, Symbol, log

from derive.algebra.sums import separate
from derive.estimation.objective import get_plates
from derive.estimation.problem import Problem
from derive.ir.variables import contains_any


def find_scaled_part(problem: Problem, block: tuple[Symbol, ...]) -> Expr | None:
    """F, if the objective is g(block) + h(block) F(the others) for a positive h.

    A negative F, such as −Σr², has the units of the data, so −n log(−F) is given instead.
    """
    others = problem.get_other_unknowns(*block)
    terms = separate(problem.objective, block, problem.assumptions, expand=False)
    shared = [key for key, factor in terms.items() if contains_any(key * factor, others)]
    if len(shared) != 1 or shared[0] is S.One or contains_any(shared[0], others):
        return None
    if any(map(problem.is_constrained, block)) or not problem.assumptions.is_positive(shared[0]):
        return None
    part = terms[shared[0]]
    count = Add(*(index.size for index in get_plates(problem.model)))
    return -count * log(-part) if problem.assumptions.is_non_positive(part) else part
