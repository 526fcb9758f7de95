"""Rewrites that bring a log density into the form that the strategies recognise."""

from collections.abc import Collection

from sympy import Abs, Add, Basic, Expr, Max, Min, Mul, S, Symbol
from sympy.core.relational import Relational

from derive.algebra.assumptions import Assumptions, get_slack
from derive.algebra.curvature import is_affine
from derive.algebra.labels import group_by_category
from derive.algebra.rational import combine_fractions, factorize
from derive.algebra.sums import map_sums, reduce_sums
from derive.errors import DeriveError
from derive.estimation.enumeration import group_by_counts, merge_counts
from derive.estimation.explanation.opening import name_objective
from derive.estimation.objective import (
    build_log_density,
    collect_assumptions,
    collect_constraints,
    get_plates,
)
from derive.estimation.problem import Problem
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceSum, count_nodes
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any
from derive.models.model import Model
from derive.printing.text import format_unicode


def build_problem(
    model: Model, objective: Expr | None = None, assumptions: Assumptions | None = None
) -> Problem:
    """The problem that a model poses. What has been worked out already may be passed in."""
    assumptions = assumptions or collect_assumptions(model)
    if objective is None:
        objective = reduce_to_statistics(
            build_log_density(model.factors, assumptions), model, assumptions
        )
    constraints, name = collect_constraints(model), name_objective(model)
    return Problem(model, objective, model.parameters, constraints, assumptions, name)


def reduce_to_statistics(log_density: Expr, model: Model, assumptions: Assumptions) -> Expr:
    ready = prepare_log_density(log_density, model.parameters, assumptions)
    if ready.has(S.NaN, S.ComplexInfinity, S.ImaginaryUnit):
        raise DeriveError(
            "the density has no finite log for some of its values",
            hint="look for a probability of exactly 0 or 1, or a spread that can be 0",
        )
    reduced = group_by_category(reduce_sums(ready, get_plates(model)), model.parameters)
    return merge_counts(reduced, assumptions)


def prepare_log_density(
    log_density: Expr, parameters: Collection[Symbol], assumptions: Assumptions
) -> Expr:
    def rewrite(part: ReduceSum) -> Expr:
        body = _combine_like_terms(
            _remove_indicators(part.body, parameters, assumptions), parameters
        )
        counted = group_by_counts(body, part.axis, parameters, assumptions)
        return counted or part.func(body, part.axis)

    with_corners = map_sums(_rewrite_extrema(log_density, parameters, assumptions), rewrite)
    return _remove_indicators(with_corners, parameters, assumptions)


def _rewrite_extrema(
    expr: Basic, parameters: Collection[Symbol], assumptions: Assumptions
) -> Basic:
    """Write max and min by absolute values, and move what has a known sign out of those."""
    if not expr.args or not contains_any(expr, parameters):
        return expr
    parts = tuple(_rewrite_extrema(part, parameters, assumptions) for part in expr.args)
    if isinstance(expr, Max | Min) and len(parts) == 2:
        side = 1 if isinstance(expr, Max) else -1
        return (
            Add(*parts)
            + side * _build_absolute_value(combine_fractions(parts[0] - parts[1]), assumptions)
        ) / 2
    if isinstance(expr, Abs):
        return _build_absolute_value(parts[0], assumptions)
    return expr if parts == expr.args else expr.func(*parts)


def _build_absolute_value(expr: Expr, assumptions: Assumptions) -> Expr:
    factors = Mul.make_args(expr)
    signed = {
        f: 1 if assumptions.is_non_negative(f) else -1 if assumptions.is_non_positive(f) else 0
        for f in factors
    }
    outside = Mul(*(side * factor for factor, side in signed.items() if side))
    return outside * Abs(Mul(*(factor for factor, side in signed.items() if not side)))


def _remove_indicators(
    expr: Expr, parameters: Collection[Symbol], assumptions: Assumptions
) -> Expr:
    """A function defined by cases that meet is P + Q·|u|, where u changes sign between them."""

    def may_vanish(divisor: Expr) -> bool:
        signed = assumptions.is_positive(divisor) or assumptions.is_negative(divisor)
        return bool(get_free_axes(divisor)) or (contains_any(divisor, parameters) and not signed)

    steps = [step for step in expr.atoms(Indicator) if contains_any(step, parameters)]
    if not steps:
        return expr
    relations = [step.args[0] for step in steps]
    if all(isinstance(r, Relational) and r.rel_op not in ("==", "!=") for r in relations):
        edge = get_slack(relations[0])[0]
        sides = [combine_fractions(get_slack(relation)[0] / edge) for relation in relations]
        if all(assumptions.is_positive(side) or assumptions.is_negative(side) for side in sides):
            above = {
                s: S(int(assumptions.is_positive(side)))
                for s, side in zip(steps, sides, strict=True)
            }
            upper = expr.xreplace(above)
            lower = expr.xreplace({step: 1 - value for step, value in above.items()})
            jump = factorize((upper - lower) / (2 * edge), None)
            if not any(k < 0 and may_vanish(base) for base, k in jump.powers.items()):
                return combine_fractions(
                    (upper + lower) / 2, None
                ) + jump.expr * _build_absolute_value(edge, assumptions)
    raise DeriveError(
        f"the density changes its formula where {format_unicode(relations[0])}, which depends "
        "on a parameter, in a way that derive cannot maximise reliably"
    )


def _combine_like_terms(body: Expr, parameters: Collection[Symbol]) -> Expr:
    """Join the terms that share a function of the parameters, where that shortens them."""
    groups: dict[Expr, list[Expr]] = {}
    for term in Add.make_args(body):
        varying = [factor for factor in Mul.make_args(term) if contains_any(factor, parameters)]
        functions = [factor for factor in varying if not is_affine(factor, parameters)]
        groups.setdefault(Mul(*(functions or varying)), []).append(term)
    return Add(*(_factor_if_shorter(key, terms) for key, terms in groups.items()))


def _factor_if_shorter(key: Expr, terms: list[Expr]) -> Expr:
    if len(terms) == 1 or key is S.One:
        return Add(*terms)
    factor = combine_fractions(Add(*(term / key for term in terms)))
    simpler = count_nodes(factor) < max(count_nodes(term / key) for term in terms)
    return key * factor if simpler else Add(*terms)
