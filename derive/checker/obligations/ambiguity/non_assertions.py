"""Forms of a relation that do not assert an identity, whether or not a fix exists."""

import re

from derive.checker.binding import cues
from derive.checker.binding.nodes import (
    ONE,
    ZERO,
    Moment,
    get_free_indices,
    get_names,
    is_data_name,
    is_literal,
    is_probability,
    is_zero,
)
from derive.checker.obligations.ambiguity.failure import (
    DETERMINED_FAMILIES,
    OPERATIONS,
    AmbiguityTest,
    FailureContext,
)
from derive.checker.obligations.assertions import is_plug_in, is_variant_definition
from derive.checker.verification.evaluation import choices, values
from derive.syntax.tree import (
    Apply,
    Call,
    Collection,
    Divide,
    Multiply,
    Number,
    Power,
    Symbol,
    strip_groups,
    walk,
)

_MAX_ROUNDING = 0.3  # The relative error beyond which `≈` between numbers is wrong.
_ODD_FACTORS = (Symbol("Delta"), Symbol("delta"), Symbol("d"), Symbol("±"))


def _is_approximate(e: FailureContext) -> bool:
    quoted = e.failure.evaluation.quoted
    if e.relation.sign == "approx" and e.is_arithmetic and e.relation.position and len(quoted) == 2:
        return values.is_close(quoted[0], quoted[1], _MAX_ROUNDING)
    return e.relation.sign in ("approx", "=?") or not e.both.families <= DETERMINED_FAMILIES


def _is_substitution(e: FailureContext) -> bool:
    """`n = 10`, or a formula and then its value for numbers that the words gave."""
    is_filled_in = (
        (e.before.names or is_plug_in(e.relation))
        and not e.after.names
        and not isinstance(e.left, OPERATIONS)
    )
    is_filled_in = is_filled_in or (
        isinstance(e.left, Moment) and e.before.ambiguous and not get_names(e.right)
    )
    return bool(is_filled_in and not e.after.sizes) or (
        isinstance(e.left, Symbol) and is_literal(e.right)
    )


def _depends_on_observed_data(e: FailureContext) -> bool:
    """A moment given data that is not of a posterior."""
    moments = (node for node in e.nodes if isinstance(node, Moment))
    is_given_data = any(
        any(map(is_data_name, get_names(Collection(moment.given))))
        and (e.both.ambiguous or any(map(is_data_name, get_names(Collection(moment.arguments)))))
        for moment in moments
    )
    return is_given_data and bool(e.both.families)


def _has_ambiguous_notation(e: FailureContext) -> bool:
    """Δx and dx may be increments, ± may be in either order, and nobody means log 1."""
    factors = (*node.factors[:-1] for node in e.nodes if isinstance(node, Multiply))
    has_superscript_label = any(  # As in w^0 for a start value, and e^i for a residual.
        isinstance(node, Power)
        and isinstance(node.base, Symbol)
        and (node.exponent == ZERO or (e.is_arithmetic and isinstance(node.exponent, Symbol)))
        for node in e.nodes
    )
    return (
        has_superscript_label
        or any(f in _ODD_FACTORS for f in factors)
        or Apply("log", (ONE,)) in e.nodes
    )


def _has_other_sample_size(e: FailureContext) -> bool:
    """It may be for one observation, or for as many as the words gave."""
    size = e.relation.context.scope.sample
    is_single = "i" in get_free_indices(e.right) - get_free_indices(e.left)
    is_counted = any(isinstance(node, Number) and node.value > 4 for node in walk(e.right))
    is_unnamed = size not in get_names(e.left) | get_names(e.right)
    is_substituted = choices.NUMBERS in e.failure.test_case.interpretation
    return (
        not is_substituted and size in e.before.sizes and (is_single or (is_counted and is_unnamed))
    )


def _is_name_out_of_scope(e: FailureContext) -> bool:
    return e.name is not None and e.before.out_of_scope and not e.is_by_bayes


def _has_implicit_units(e: FailureContext) -> bool:
    """Degrees, mixed numbers, units, remainders, underflow, or values that were given elsewhere."""
    relation = e.relation
    is_mixed = any(
        isinstance(n, Multiply) and tuple(map(type, n.factors[:2])) == (Number, Divide)
        for n in e.nodes
    )
    return e.is_arithmetic and bool(
        e.both.definitions
        or relation.statement.remarks
        or cues.UNIT.match(relation.statement.trail)
        or (is_zero(e.right) and "^" in relation.left.text)
        or re.search(r"mod|\\(?:text|mathrm|mbox|sin|cos|tan)", relation.right.formula.text)
        or (is_mixed and not re.search("cdot|times", relation.left.text + relation.right.text))
        or (isinstance(e.left, Number) and isinstance(e.right, Number))
    )


def _is_independence_statement(e: FailureContext) -> bool:
    """p(y | a, b) = p(y | b) says something of the model, and no algebra can refute it."""
    return all(
        isinstance(operand, Call) and is_probability(operand.head) for operand in (e.left, e.right)
    )


def _is_call_read_as_product(e: FailureContext) -> bool:
    """That interpretation may confirm a claim, but is too unlikely to refute one."""
    return choices.PRODUCT in e.failure.test_case.interpretation


def _is_power_equation(e: FailureContext) -> bool:
    """Return whether the claim is `A = A^k`, which states a property of `A`."""
    return not e.relation.position and any(
        isinstance(power, Power) and strip_groups(power.base) == base
        for base, power in ((e.left, e.right), (e.right, e.left))
    )


def _is_divergence(e: FailureContext) -> bool:
    """Return whether the right side is infinite, which no finite sample point can refute."""
    return get_names(e.right) == {"infinity"}


def _is_second_value(e: FailureContext) -> bool:
    return is_variant_definition(e.relation)


NON_ASSERTIONS: tuple[AmbiguityTest, ...] = (
    _is_second_value,
    _is_power_equation,
    _is_divergence,
    _is_independence_statement,
    _is_call_read_as_product,
    _is_approximate,
    _is_substitution,
    _depends_on_observed_data,
    _has_ambiguous_notation,
    _has_other_sample_size,
    _is_name_out_of_scope,
    _has_implicit_units,
)
