"""Differentiate and solve: the derivative changes sign once, from positive to negative."""

from collections.abc import Iterator

from sympy import Add, Expr, Piecewise, Symbol, ceiling, exp, floor

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import combine_fractions, factorize, find_generators, get_coefficients
from derive.algebra.sums import hoist_from_sums
from derive.derivation import ClosedFormStage, Step
from derive.display import Bracketed, Chain, Intermediate, Items, Relation, Sentence
from derive.display.simplification import collect_terms
from derive.estimation.analysis.bounds import find_bounds
from derive.estimation.analysis.conditions import NotApplicableError, SideConditions
from derive.estimation.analysis.roots import ROOT_RULES, Equation, Root
from derive.estimation.explanation.common import (
    balance_equation,
    describe_dependence,
    explain_derivative,
)
from derive.estimation.explanation.optimality import build_optimality_rule
from derive.estimation.explanation.shrinkage import explain_weighted_average
from derive.estimation.problem import Problem, Solution
from derive.estimation.score import drop_signed_factors
from derive.ir.variables import contains_any, select_terms


def solve_stationary(problem: Problem, parameter: Symbol) -> Solution | None:
    own = problem.model.get_domain(parameter)
    score = problem.score(parameter)
    if score.core is None or own.values or score.raw.has(Piecewise):
        return None
    equation, root = _find_root(problem, parameter, score.core)
    side_conditions = equation.needs
    equation.bounds.require_nonempty(side_conditions)
    formula = ClosedFormStage(parameter, root.value, textbook=root.textbook)
    clipped = formula.shown != root.free
    if (clipped or own.integer) and contains_any(root.value, side_conditions.others):
        return None  # The profile would be non-differentiable.
    results = {}
    if own.integer:
        neighbours = Items(Bracketed(formula.shown, "floor"), Bracketed(formula.shown, "ceiling"))
        pair = Relation(problem.add_hats(parameter), Bracketed(neighbours, "{}"), "in")
        results[parameter] = (pair, *build_optimality_rule(problem, parameter))
        formula = _choose_neighbour(problem, formula)
    reason = t"The derivative in {parameter} is positive below its one root and negative above it"

    def explain() -> Iterator[Step]:
        yield explain_derivative(problem, parameter)
        forms = (
            Intermediate(Relation(combine_fractions(score.freed, {parameter}), 0)),
            Intermediate(Relation(equation.core, 0)),
            balance_equation(equation.core, parameter),
            Relation(parameter, root.free),
        )
        line = Chain(Relation(problem.build_derivative(parameter), 0), forms, "iff")
        dependence = describe_dependence(problem, root.free, parameter)
        yield Step("Solve", t"{_describe_solving(root, parameter)}{dependence}", (line,))
        yield _explain_maximum(problem, parameter, side_conditions.assumptions, reason, clipped)
        if own.integer:
            text = (
                t"{parameter} is a whole number, so the best is one of the two next to that root."
            )
            yield Step("Round", text)

    def explain_remarks() -> Iterator[Step]:
        if root.kind == "linear" and not clipped and not own.integer:
            yield from explain_weighted_average(problem, parameter, equation.core)

    return Solution(
        (formula,),
        explain,
        t"{reason}.",
        side_conditions.conditions,
        constraints=side_conditions.constraints,
        results=results,
        remark=explain_remarks,
    )


def _describe_solving(root: Root, parameter: Symbol) -> Sentence:
    if root.kind == "quadratic":
        return (
            t"Set the derivative to zero. That is a quadratic equation, and only one of its roots "
            t"is an admissible value of {parameter} at which the derivative turns negative."
        )
    text = t"Set the derivative to zero and solve for {parameter}"
    if root.kind == "Lambert":
        w = Symbol("w")
        text += t" with Lambert's function {Symbol('W')}, the inverse of {w * exp(w)}"
    return t"{text}."


def _find_root(problem: Problem, parameter: Symbol, core: Expr) -> tuple[Equation, Root]:
    bounds = find_bounds(problem, parameter)
    core = _simplify_core(core, parameter, problem.assumptions)
    for rule in ROOT_RULES:
        equation = Equation(core, parameter, bounds, SideConditions(problem, parameter))
        if root := rule(equation):
            return equation, root
    raise NotApplicableError


def _simplify_core(core: Expr, parameter: Symbol, assumptions: Assumptions) -> Expr:
    """The core, with any further factors of known sign removed unless it is already linear."""
    atoms = find_generators(core, {parameter})
    if len(atoms) == 1 and len(get_coefficients(core, atoms[0], {parameter})) > 2:
        smaller = drop_signed_factors(
            factorize(core, {parameter}, fully=True), parameter, assumptions
        )
        core = core if smaller is None else smaller
    return core


def _explain_maximum(
    problem: Problem, parameter: Symbol, assumptions: Assumptions, reason: Sentence, clipped: bool
) -> Step:
    point = "the admissible point nearest to that root" if clipped else "that root"
    best = (
        t"the best {parameter}" if problem.get_other_unknowns(parameter) else "the global maximum"
    )
    ending = t"so {point} is {best}."
    second = problem.reduce_sums(differentiate(problem.score(parameter).freed, parameter))
    if all(map(assumptions.is_non_positive, Add.make_args(second))) and assumptions.is_negative(
        second
    ):
        second = collect_terms(second, problem.model.parameters)
        line = Relation(problem.build_derivative(parameter, 2), Relation(second, 0, "<"))
        return Step("Maximum", t"The second derivative is negative everywhere, {ending}", (line,))
    return Step("Maximum", t"{reason}, {ending}")


def _choose_neighbour(problem: Problem, formula: ClosedFormStage) -> ClosedFormStage:
    """The objective is unimodal, so the best integer is next to its maximizer. The two may tie."""
    below, above = floor(formula.value, evaluate=False), ceiling(formula.value, evaluate=False)
    parameter = formula.parameter
    objective = hoist_from_sums(
        select_terms(problem.objective, {parameter}), {parameter}, problem.assumptions
    )
    low, high = (objective.xreplace({parameter: point}) for point in (below, above))
    gain = drop_signed_factors(
        factorize(problem.reduce_sums(high - low)), None, problem.assumptions
    )
    if gain is None or contains_any(gain, problem.get_other_unknowns(parameter)):
        raise NotApplicableError
    first = Piecewise((above, gain > 0), (below, True))
    last = Piecewise((below, gain < 0), (above, True))
    return ClosedFormStage(parameter, first, between=(first, last))
