"""What is maximised, and what is known while doing it."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from sympy import Add, Basic, Expr, Ge, Gt

from derive.algebra.assumptions import Assumptions
from derive.algebra.logs import take_log
from derive.distributions.typed import Jeffreys
from derive.errors import DeriveError
from derive.ir.axes import Axis
from derive.ir.domains import NATURAL
from derive.ir.reductions import ReduceMax, ReduceMean, ReduceMin, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.model import Factor, Model


def get_plates(model: Model) -> tuple[Axis, ...]:
    """The axes along which observations are drawn."""
    return tuple(
        dict.fromkeys(factor.plate for factor in model.likelihood if factor.plate is not None)
    )


def collect_assumptions(model: Model, interior: bool = True) -> Assumptions:
    """Return the domains and inequalities of `model`; with `interior`, open for parameters."""
    ranges = dict(model.ranges)
    for symbol in model.symbols:
        axes = symbol.axes if isinstance(symbol, Gather) else ()
        ranges.update({axis.size: NATURAL for axis in axes if axis.size.is_Symbol})
    if interior:
        ranges.update({symbol: model.get_domain(symbol).interior for symbol in model.parameters})
    relations = [*model.requirements]
    for factor in filter(model.has_moving_support, model.factors):
        relations += _require_nonempty_support(factor)
        relations += [
            *factor.support.build_relations(value) for value in _list_support_members(factor)
        ]
        ordered = _list_support_members(factor)[1:]
        relations += [Ge(above, below, evaluate=False) for below, above in pairwise(ordered)]
    return Assumptions(ranges, relations)


def collect_constraints(model: Model) -> tuple[Basic, ...]:
    """The inequalities outside of which the objective is −∞: requirements and moving supports.

    A density may be changed at one point, so an end that moves counts as part of the support.
    """
    relations = [r for r in model.requirements if contains_any(r, model.parameters)]
    for factor in filter(model.has_moving_support, model.factors):
        support = factor.support
        if not support.discrete:
            support = replace(support, low_closed=True, high_closed=True)
        for relation in (
            *support.build_relations(factor.variable),
            *_require_nonempty_support(factor),
        ):
            relations += [relation] * contains_any(relation, model.parameters)
    by_ranges_alone = Assumptions(model.ranges)
    return tuple(r for r in dict.fromkeys(relations) if not by_ranges_alone.can_prove(r))


def build_log_density(factors: Iterable[Factor], assumptions: Assumptions) -> Expr:
    """The log of the joint density, as one unreduced sum for each sample."""
    factors = tuple(factors)
    if any(isinstance(factor.distribution, Jeffreys) for factor in factors):
        raise DeriveError("a Jeffreys prior is not supported here")
    logs = ((take_log(factor.density, assumptions), factor.plate) for factor in factors)
    return Add(*(term if index is None else ReduceSum(term, index) for term, index in logs))


def has_moving_support(model: Model) -> bool:
    return any(map(model.has_moving_support, model.likelihood))


def _require_nonempty_support(factor: Factor) -> list[Basic]:
    """That the support is not empty."""
    support = factor.support
    if not (support.bounded_below and support.bounded_above):
        return []
    return [(Ge if support.discrete else Gt)(support.high - support.low, 0, evaluate=False)]


def _list_support_members(factor: Factor) -> list[Expr]:
    """The observation, and the statistics that lie in any interval that holds every observation."""
    if (
        factor.plate is None
        or get_free_axes(factor.support.low)
        or get_free_axes(factor.support.high)
    ):
        return [factor.variable]
    return [
        factor.variable,
        *(kind(factor.variable, factor.plate) for kind in (ReduceMin, ReduceMean, ReduceMax)),
    ]
