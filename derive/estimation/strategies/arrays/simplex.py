"""Probabilities that sum to one: a Lagrange multiplier."""

from collections.abc import Iterator

from sympy import Add, Expr, Ge, Gt, Mul, S, Symbol, log

from derive.algebra.labels import simplify_label_sums
from derive.algebra.sums import make_sum
from derive.derivation import ClosedFormStage, Condition, Step
from derive.display import Bracketed, Chain, Derivative, Product, Relation, Sum, WholeArray
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.problem import Problem, Solution
from derive.ir.axes import Axis
from derive.ir.domains import PROBABILITY
from derive.ir.reductions import ReduceSum
from derive.ir.variables import Gather, contains_any

_REASON = (
    "The objective is concave and the constraint is linear, so the stationary point of the "
    "Lagrangian is the global maximum."
)


def solve_simplex(problem: Problem, vector: Symbol) -> Solution | None:
    """Σ w_k log p_k is largest on the simplex where p is proportional to w."""
    if vector not in problem.model.simplexes or len(vector.axes) != 1:
        return None
    domain = problem.model.get_domain(vector)
    if domain.interior != PROBABILITY.interior or problem.is_constrained(vector):
        return None
    (axis,) = vector.axes
    weight = _find_weight(problem.objective, vector)
    if contains_any(weight, problem.unknowns):
        return None
    total = Add(*(_sum_over_categories(term, axis) for term in Add.make_args(weight)))
    total = ReduceSum(weight, axis) if len(total.atoms(ReduceSum)) > 1 else total

    def explain() -> Iterator[Step]:
        yield from _explain_multiplier(problem, vector, weight, total)
        boundary = t" Where {Relation(weight, 0)} it lies on the edge, at {Relation(vector, 0)}."
        is_interior = problem.assumptions.is_positive(weight)
        yield Step("Maximum", _REASON if is_interior else t"{_REASON}{boundary}")

    value = weight / total
    return Solution(
        (ClosedFormStage(vector, value),),
        explain,
        _REASON,
        tuple(_iter_conditions(problem, vector, weight, total)),
        results={vector: (problem.add_hats(Relation(vector, value)),)},
    )


def _find_weight(objective: Expr, vector: Gather) -> Expr:
    """Return the coefficient of log p_k, or decline."""
    weights = []
    for term in Add.make_args(objective):
        if contains_any(term, {vector}):
            total, *others = (f for f in Mul.make_args(term) if contains_any(f, {vector}))
            if others or not isinstance(total, ReduceSum):
                raise NotApplicableError
            if total.axis == vector.axes[0]:
                weights.append(term / total * (total.body / log(vector)))
            else:
                weights.append(
                    term / total * make_sum(_find_weight(total.body, vector), total.axis)
                )
    return Add(*weights)


def _sum_over_categories(weight: Expr, axis: Axis) -> Expr:
    """Return the sum of `weight` over `axis`. That of the counts is the sample size."""
    if isinstance(weight, ReduceSum):
        return make_sum(simplify_label_sums(make_sum(weight.body, axis)), weight.axis)
    return make_sum(weight, axis)


def _iter_conditions(
    problem: Problem, vector: Gather, weight: Expr, total: Expr
) -> Iterator[Condition]:
    includes_zero = problem.model.get_domain(vector).low_closed
    holds = (Ge if includes_zero else Gt)(weight, S.Zero, evaluate=False)
    if not problem.assumptions.can_prove(holds):
        behaviour = "grows without bound" if includes_zero else "keeps rising"
        yield Condition(
            holds,
            "exists",
            t"{holds} for every {vector.axes[0]}",
            t"the {problem.noun} {behaviour} as that {Relation(vector, 0, '->')}",
        )
    if not problem.assumptions.is_positive(total):
        holds = Gt(total, S.Zero, evaluate=False)
        otherwise = t"these data do not determine {WholeArray(vector)}"
        yield Condition(holds, "valid", t"{holds}", otherwise)


def _explain_multiplier(
    problem: Problem, vector: Gather, weight: Expr, total: Expr
) -> Iterator[Step]:
    (axis,) = vector.axes
    multiplier = make_fresh_symbol(problem.model, "lambda", "nu", "kappa")
    lagrangian = make_fresh_symbol(problem.model, "Lambda", "G", "M")
    text = (
        t"The entries of {WholeArray(vector)} must sum to one. Keep the terms that hold them, and "
        t"add that constraint with a multiplier {multiplier}."
    )
    constraint = Product(multiplier, Sum(1, -ReduceSum(vector, axis)))
    value = Sum(Bracketed(ReduceSum(weight * log(vector), axis), "[]"), constraint)
    yield Step("Lagrange multiplier", text, (Relation(lagrangian, value),))
    derivative = Derivative(lagrangian, vector)
    lines = (
        Relation(derivative, weight / vector - multiplier),
        Relation(Relation(derivative, 0), Relation(vector, weight / multiplier), "iff"),
    )
    yield Step("Differentiate", t"Set the derivative in each {vector} to zero.", lines)
    text = t"Sum over {axis}. The entries add up to one, which gives the multiplier."
    yield Step("Constraint", text, (Chain(multiplier, (ReduceSum(weight, axis), total)),))
