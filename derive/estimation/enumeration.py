"""Rewrites that enumerate the values of data with a finite domain."""

import math
from collections.abc import Collection
from dataclasses import replace
from itertools import product

from sympy import Add, Basic, Eq, Expr, Mul, S, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.logs import expand_logs
from derive.algebra.sums import separate
from derive.ir.axes import Axis, Count
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.binder.domains.solver import DomainSolver
from derive.models.model import Model

_MAX_JOINT_OUTCOMES = 16


def group_by_counts(
    body: Expr, axis: Axis, parameters: Collection[Symbol], assumptions: Assumptions
) -> Expr | None:
    """Return Σ f(x_i, y_i) as Σ_uv n_uv f(u, v), if only that separates the parameters."""
    outcomes = _enumerate_outcomes(body, parameters, assumptions)
    if not outcomes or not any(map(get_free_axes, separate(body, parameters, assumptions, axis))):
        return None
    terms = []
    for outcome in outcomes:
        value = expand_logs(body.xreplace(outcome), assumptions)
        if len(outcome) > 1 and value.has(S.NaN, S.ComplexInfinity):
            return None
        indicator = Mul(*(Indicator(Eq(datum, level)) for datum, level in outcome.items()))
        terms.append(ReduceSum(indicator, axis) * value)
    return Add(*terms)


def merge_counts(expr: Expr, assumptions: Assumptions) -> Expr:
    """Return `expr` with n_0 f + n_1 f as n f, where 0 and 1 are all the values of a label."""
    groups: dict[tuple[Axis, Symbol, Expr], dict[Basic, Expr]] = {}
    for term in Add.make_args(expr):
        for count in Mul.make_args(term):
            if isinstance(count, Count) and len(count.selections) == 1:
                label, level, _ = count.selections[0]
                groups.setdefault((count.axis, label, term / count), {})[level] = term
    for (axis, label, factor), terms in groups.items():
        if set(terms) == set(assumptions.get_domain(label).members):
            expr += axis.size * factor - Add(*terms.values())
    return expr


def enumerate_requirements(model: Model) -> Model:
    """Return `model` with each requirement on discrete random data imposed for all their values.

    A distribution that is conditional on such data must be valid for each value that they can take,
    so 0 ≤ p (1 − x) + q x ≤ 1 confines both p and q to [0, 1].
    """
    drawn = {get_name(factor.variable) for factor in model.likelihood}
    assumptions, solver = Assumptions(model.ranges), DomainSolver(model.parameters)
    solver.ranges.update(model.ranges)
    kept = []
    for relation in model.requirements:
        outcomes = _enumerate_outcomes(relation, model.parameters, assumptions)
        is_inequality = getattr(relation, "rel_op", "==") not in ("==", "!=")
        if is_inequality and outcomes and {datum.base for datum in outcomes[0]} <= drawn:
            for outcome in outcomes:
                solver.require(relation.xreplace(outcome), model.likelihood[0].span)
        else:
            kept.append(relation)
    if len(kept) == len(model.requirements):
        return model
    solver.solve()
    return replace(model.replace_domains(solver.ranges), requirements=(*kept, *solver.requirements))


def _enumerate_outcomes(
    expr: Basic, parameters: Collection[Symbol], assumptions: Assumptions
) -> list[dict[Gather, Expr]]:
    """Return each combination of values of the arrays in `expr`, if all are finite data."""
    data = sorted((s for s in expr.free_symbols if isinstance(s, Gather)), key=str)
    if not data or any(contains_any(datum, parameters) or datum.labels for datum in data):
        return []
    members = [assumptions.get_domain(datum).members for datum in data]
    if data[1:] and (
        math.prod(map(len, members)) > _MAX_JOINT_OUTCOMES or len(get_free_axes(expr)) > 1
    ):
        return []
    return [dict(zip(data, values, strict=True)) for values in product(*members)]
