"""The problem that is left once a block of parameters has been dealt with."""

from collections.abc import Mapping
from dataclasses import replace

from sympy import Add, Expr, Pow, S, Symbol, log

from derive.algebra.assumptions import Assumptions
from derive.algebra.logs import expand_logs
from derive.algebra.rational import combine_fractions, factorize
from derive.algebra.sums import hoist_from_sums, separate
from derive.derivation import ClosedFormStage
from derive.estimation.analysis.forms import collect_unknowns, select_scalars
from derive.estimation.problem import Problem, Solution
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any


def fix_block(problem: Problem, solution: Solution) -> Problem:
    """The problem in which a solved block stands for its estimates, which may lie on a bound."""
    block = solution.block
    unknowns = problem.get_other_unknowns(*block)
    met = (condition.holds for condition in solution.conditions if condition.kind != "unique")
    assumptions = problem.assumptions.assume(
        *met, ranges={p: problem.model.get_domain(p) for p in block}
    )
    constraints = (r for r in problem.constraints if not contains_any(r, block))
    unprofiled = problem.unprofiled and fix_block(problem.unprofiled, solution)
    return replace(
        problem,
        unknowns=unknowns,
        solved=problem.solved + block,
        assumptions=assumptions,
        constraints=(*constraints, *solution.constraints),
        unprofiled=unprofiled,
    )


def eliminate_block(problem: Problem, solution: Solution) -> Problem:
    """The problem with the block of `solution` at its best value for the other unknowns."""
    values = {s.parameter: s.value for s in solution.stages if isinstance(s, ClosedFormStage)}
    unknowns = problem.get_other_unknowns(*values)
    met = (condition.holds for condition in solution.conditions if condition.kind != "unique")
    assumptions = problem.assumptions.assume(*met)
    if solution.profile:
        objective = solution.profile()
    else:
        freed = hoist_from_sums(problem.objective, values, assumptions, expand=False)
        gathered = _collect_block(problem.reduce_sums(freed), problem, tuple(values))
        objective = _substitute_values(gathered, values, assumptions)
    objective = problem.reduce_sums(
        collect_unknowns(objective, select_scalars(unknowns), assumptions)
    )
    constraints = (r for r in problem.constraints if not contains_any(r, values))
    unprofiled = problem.unprofiled or problem
    depth = len(unprofiled.unknowns) - len(unknowns)
    return replace(
        problem,
        objective=objective,
        unknowns=unknowns,
        constraints=(*constraints, *solution.constraints),
        assumptions=assumptions,
        name=unprofiled.build_subscripted_name(depth),
        unprofiled=unprofiled,
    )


def _collect_block(objective: Expr, problem: Problem, block: tuple[Symbol, ...]) -> Expr:
    """One term for each function of `block`, so that its coefficient cancels against the value."""
    terms = separate(objective, block, problem.assumptions, expand=False)
    rest = terms.pop(S.One, S.Zero)
    return rest + Add(*(key * combine_fractions(factor) for key, factor in terms.items()))


def _substitute_values(expr: Expr, values: Mapping[Symbol, Expr], assumptions: Assumptions) -> Expr:
    """`expr` at `values`, with (u^(1/k))^k written u and log(1 − a/b) written log((b − a)/b)."""

    def denest(power: Pow) -> Expr:
        inner = power.base
        return (
            inner.base ** (inner.exp * power.exp)
            if assumptions.is_non_negative(inner.base)
            else power
        )

    def substitute_term(term: Expr) -> Expr:
        logs = (part for part in term.atoms(log) if contains_any(part, values))
        tidied = {
            part: log(factorize(part.args[0].xreplace(values), fully=True).expr)
            for part in logs
            if not get_free_axes(part)
        }
        term = term.xreplace({**values, **tidied})
        return expand_logs(term.replace(lambda e: e.is_Pow and e.base.is_Pow, denest), assumptions)

    return Add(*(substitute_term(t) if contains_any(t, values) else t for t in Add.make_args(expr)))


def restore_objective(problem: Problem, waiting: list[ClosedFormStage]) -> Problem:
    """Once every eliminated parameter is known, go back to the objective that names them."""
    if waiting or problem.unprofiled is None:
        return problem
    eliminated = problem.unprofiled.get_other_unknowns(*problem.unknowns)
    return replace(
        problem,
        objective=problem.unprofiled.objective,
        name=problem.unprofiled.name,
        solved=problem.solved + eliminated,
        assumptions=problem.assumptions.assume(
            ranges={p: problem.model.get_domain(p) for p in eliminated}
        ),
        unprofiled=None,
    )
