"""The domain that a factor's support implies for its variable."""

from collections.abc import Collection
from dataclasses import replace

from sympy import S, Symbol

from derive.algebra.assumptions import Assumptions
from derive.errors import DeriveError, Span
from derive.ir.domains import Domain
from derive.ir.variables import contains_any
from derive.models.binder.domains.conditions import OBSERVED_VALUES_HINT, Condition, Membership
from derive.models.model import Factor


def drop_estimated_bounds(support: Domain, parameters: Collection[Symbol]) -> Domain:
    """Return `support` without any bound that depends on `parameters`."""
    for side in (1, -1):
        if contains_any(support.get_bound(side)[0], parameters):
            support = support.replace_bound(side, -side * S.Infinity, closed=False)
    return support


def get_prior_domain(factor: Factor, parameters: Collection[Symbol]) -> Domain:
    """Include each bound at which the prior may be positive, so that the mode can lie there."""
    support, family = factor.support, factor.entry
    if family and family.may_reach_ends:
        support = replace(support, low_closed=True, high_closed=support.bounded_above)
    return drop_estimated_bounds(support, parameters)


def close_reachable_bounds(factor: Factor, assumptions: Assumptions) -> Factor:
    """Include a bound at which the density is positive and finite, as Beta(1, b) is at 0."""
    family, support = factor.entry, factor.support
    if not (
        family and family.may_reach_ends and any(a.is_Number for a in factor.arguments.values())
    ):
        return factor
    for side in (1, -1):
        end = support.get_bound(side)[0]
        if end.is_Rational and assumptions.is_positive(
            factor.density.xreplace({factor.variable: end})
        ):
            support = support.replace_bound(side, end, closed=True)
    return replace(factor, support=support)


def add_sign_bounds(bounds: Domain, support: Domain, assumptions: Assumptions) -> Domain:
    """Add the sign that a bound implies: x ≥ m with an unknown m > 0 gives x > 0."""
    for side in (1, -1):
        end, closed = support.get_bound(side)
        if bounds.get_bound(side)[0].is_infinite and assumptions.is_non_negative(side * end):
            bounds = bounds.replace_bound(
                side, S.Zero, closed and not assumptions.is_positive(side * end)
            )
    return bounds


def validate_covers_support(
    factor: Factor, condition: Condition, span: Span, assumptions: Assumptions
) -> None:
    """Raise if `condition` excludes part of the support, which would change the density."""
    inside = factor.support.interior
    assumptions = assumptions.assume(
        *inside.build_relations(factor.variable), ranges={factor.variable: inside}
    )
    is_set = isinstance(condition, Membership)
    if is_set and condition.bounds.values and condition.bounds.values != factor.support.members:
        message = "these values are not the support of the distribution"
        raise DeriveError(message, span=span, hint=OBSERVED_VALUES_HINT)
    if is_set and condition.bounds.discrete and not factor.support.discrete:
        hint = "use a family on the integers, or leave this out"
        raise DeriveError("a continuous distribution has no separate values", span=span, hint=hint)
    relations = condition.bounds.build_relations(condition.value) if is_set else (condition,)
    if not all(map(assumptions.can_prove, relations)):
        hint = "if only such values are seen, write Truncated(…, lower=…, upper=…)"
        raise DeriveError(
            "could not show that this holds on the whole support", span=span, hint=hint
        )
