"""No closed form: state the equations that remain, and say whether their root is unique."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Abs, Add, Basic, Expr, Function, Mul, Symbol, log

from derive.algebra.curvature import is_smooth
from derive.algebra.rational import (
    combine_fractions,
    factorize,
    find_common_factors,
    find_generators,
    get_coefficients,
)
from derive.algebra.sums import hoist_from_sums
from derive.derivation import Guarantee, OptimizationStage, Step
from derive.display import Math, Relation, Sentence, Sum
from derive.display.simplification import collect_terms, measure_size, simplify_for_display
from derive.estimation.analysis.bounds import Side, find_bounds, has_pole
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.analysis.unimodality import prove_unimodal
from derive.estimation.explanation.common import balance_equation, explain_derivative
from derive.estimation.explanation.optimality import build_optimality_rule, qualify_interior
from derive.estimation.objective import get_plates
from derive.estimation.problem import Problem, Solution
from derive.estimation.score import drop_signed_factors
from derive.ir.domains import Domain
from derive.ir.reductions import ReduceSum, count_nodes
from derive.ir.variables import Gather, contains_any, select_terms

_NO_PROOF = (
    "There may be several local maxima. The estimate is the highest of them, which is found by "
    "comparing them numerically."
)
_MAX_POLYNOMIAL_DEGREE = 4


def solve_numerically(problem: Problem, objective: Expr | None = None) -> Solution:
    """Over every unknown. `objective`, if given, has the same maximisers as the problem's own."""
    unknowns = problem.unknowns
    proof = prove_unimodal(problem)
    ranges, requirements = _find_region(problem)
    essential = _drop_constant_terms(problem.objective if objective is None else objective, problem)
    stage = OptimizationStage(unknowns, essential, ranges, proof is not None, requirements)
    listable = all(problem.model.get_domain(unknown).members for unknown in unknowns)
    if listable:
        reason: Sentence = "Compare every admissible value. The best is the global maximum."
    else:
        reason = t"{proof}, so any local maximum is the global one." if proof else _NO_PROOF
    continuous = [u for u in unknowns if not problem.model.get_domain(u).discrete]
    scores = {unknown: _shorten_score(problem, unknown) for unknown in continuous}
    # log |u| is −∞ at its kink, so no maximum lies there.
    unsigned = problem.objective.replace(log, lambda u: log(u.args[0] if isinstance(u, Abs) else u))
    smooth = [unknown for unknown in continuous if is_smooth(unsigned, unknown)]
    interior = smooth == list(unknowns) and not _may_attain_boundary(stage, problem)

    def explain() -> Iterator[Step]:
        yield from (explain_derivative(problem, u, final=score) for u, score in scores.items())
        if smooth:
            text = "Set to zero, " if interior else "At a maximum inside the admissible region, "
            text += "these give equations" if smooth[1:] else "this gives an equation"
            equations = {u: _build_equation(scores[u], problem, u) for u in smooth}
            lines = (
                Relation(Relation(problem.build_derivative(u), 0), equation, "iff")
                for u, equation in equations.items()
            )
            yield Step("Numerical solution", f"{text} to be solved numerically.", tuple(lines))
        yield Step("Maximum", reason)

    results = {
        u: (problem.add_hats(_build_equation(scores[u], problem, u)),)
        if u in smooth
        else build_optimality_rule(problem, u)
        for u in unknowns
    }
    if smooth and _may_attain_boundary(stage, problem):
        results[smooth[-1]] = qualify_interior(results[smooth[-1]])
    guarantee: Guarantee = "global" if proof or listable else "numerical"
    return Solution((stage,), explain, reason, guarantee=guarantee, results=results)


def _may_attain_boundary(stage: OptimizationStage, problem: Problem) -> bool:
    reachable = any(
        closed and not has_pole(problem.objective, unknown, end)
        for unknown, bounds in stage.ranges.items()
        for end, closed, _ in bounds.finite_bounds
    )
    return reachable or any(getattr(r, "rel_op", "") not in "<>" for r in stage.requirements)


def _shorten_score(problem: Problem, unknown: Symbol) -> Expr:
    score = problem.score(unknown)
    terms = Add.make_args(min(score.freed, problem.reduce_sums(score.raw), key=count_nodes))
    rational = Add(*(term for term in terms if not term.has(Function, ReduceSum)))
    return Add(*terms) - rational + min(rational, combine_fractions(rational), key=count_nodes)


def _build_equation(score: Expr, problem: Problem, unknown: Symbol) -> Math:
    """The score equation, divided by the sample size where that turns sums into means."""
    if polynomial := _build_polynomial_equation(score, problem, unknown):
        return polynomial
    terms = Add.make_args(collect_terms(score, problem.unknowns))
    scale = Mul(
        *(
            factor
            for factor in find_common_factors(terms)
            if problem.assumptions.is_positive(factor)
        )
    )
    terms = tuple(term / scale for term in terms)
    for count in (index.size for index in get_plates(problem.model)[:1]):
        if any(count in Mul.make_args(term) for term in terms):
            terms = tuple(term / count for term in terms)
    return balance_equation(Add(*terms), unknown)


def _build_polynomial_equation(score: Expr, problem: Problem, unknown: Symbol) -> Math | None:
    """Return a rational score equation in one unknown with its denominators cleared."""
    if problem.unknowns[1:] or find_generators(score, {unknown}) != [unknown]:
        return None
    numerator = drop_signed_factors(factorize(score, {unknown}), unknown, problem.assumptions)
    if numerator is None or find_generators(numerator, {unknown}) != [unknown]:
        return None
    coefficients = get_coefficients(numerator, unknown, {unknown})
    sign = -1 if coefficients[-1].could_extract_minus_sign() else 1
    terms = [simplify_for_display(sign * each) for each in coefficients]
    is_short = sum(map(measure_size, terms)) <= measure_size(score)
    if len(terms) > _MAX_POLYNOMIAL_DEGREE + 1 or not is_short:
        return None
    powers = (c * unknown**k for k, c in reversed([*enumerate(terms)]) if c != 0)
    return Relation(Sum(*powers), 0)


def _drop_constant_terms(objective: Expr, problem: Problem) -> Expr:
    """The objective in terms of statistics, less the terms that hold no unknown."""
    unknowns = problem.unknowns
    freed = hoist_from_sums(objective, unknowns, problem.assumptions, expand=False)
    return select_terms(problem.reduce_sums(freed), unknowns)


def _find_region(problem: Problem) -> tuple[dict[Symbol, Domain], tuple[Basic, ...]]:
    """A range for each unknown, and the constraints that no range can express."""
    ranges: dict[Symbol, Domain] = {}
    used: set[Basic] = set()
    for unknown in problem.unknowns:
        own = problem.model.get_domain(unknown)
        alone = [
            r
            for r in problem.constraints
            if not contains_any(r, problem.get_other_unknowns(unknown))
        ]
        ranges[unknown] = own
        if own.values or isinstance(unknown, Gather):
            continue
        try:
            bounds = find_bounds(replace(problem, constraints=tuple(alone)), unknown)
        except NotApplicableError:
            continue
        used.update(relation for relation in alone if contains_any(relation, {unknown}))
        low, high = bounds.sides
        ranges[unknown] = Domain(
            low.limit, high.limit, _is_closed(low), _is_closed(high), own.integer
        )
    return ranges, tuple(relation for relation in problem.constraints if relation not in used)


def _is_closed(side: Side) -> bool:
    return side.attainable is not None or any(excluded.closed for excluded in side.excluded)
