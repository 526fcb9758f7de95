"""Symbols whose unstated properties could make a refuted claim true."""

from derive.checker.binding.nodes import (
    Density,
    contains,
    count_nodes,
    get_symbols,
    is_data_name,
    is_estimate,
    is_literal,
    is_probability,
    is_word,
)
from derive.checker.obligations.ambiguity.failure import (
    AmbiguityTest,
    FailureContext,
    has_operand_equation,
)
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.values import get_max_magnitude
from derive.checker.verification.predicates import UpToConstant
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Derivative,
    Integral,
    Number,
    Symbol,
    get_terms,
    strip_groups,
)

_SHARES = frozenset(["pi", "p", "w", "n", "N", "x", "y"])
_ORDINARY = frozenset([choices.DEFINITIONS, choices.LATER, choices.SAME_HATS, choices.SINGLE])


def depends_on_prose(e: FailureContext) -> bool:
    is_guessed = (
        e.both.ambiguous
        or e.both.out_of_scope
        or e.both.piecewise
        or not e.failure.test_case.interpretation <= _ORDINARY
    )
    return is_guessed or e.relation.context.scope.may_depend_on_prose(e.relation.statement)


def _has_constrained_symbols(e: FailureContext) -> bool:
    """Estimates solve equations, a bar is some mean, priors may be equal, matrices orthogonal."""
    is_special = any(
        is_estimate(n)
        or not {"bar", "tilde", "star"}.isdisjoint(n.marks)
        or is_word(n.name)
        or n.font == "macro"
        or ("()" in n.marks and is_probability(n) and e.edit != "counted n times")
        for n in e.both.names
    )
    return is_special or (bool(e.both.arrays) and e.edit != "swapped symbols")


def _is_function_property(e: FailureContext) -> bool:
    """F(−z) = 1 − F(z) and f′ = −z f may be true of the function that the author has in mind."""
    before, after = e.get_undefined_calls(e.left), e.get_undefined_calls(e.right)
    return before != after or (
        isinstance(e.left, Derivative) and strip_groups(e.left.body) in before
    )


def _has_undefined_mean(e: FailureContext) -> bool:
    """A mean may have been given its value, or be of something that is written out, as d̄ is."""
    before, after = ({s for s in get_symbols(n) if "bar" in s.marks} for n in (e.left, e.right))
    written = {s.name for s in e.nodes if isinstance(s, Symbol) and "bar" not in s.marks}
    is_replaced = bool(before - after) and not is_data_name(min(s.name for s in before - after))
    return is_replaced or any(s.name not in {"x", "y", "X", "Y", *written} for s in after)


def _has_partition(e: FailureContext) -> bool:
    """π_0 and π_1 may sum to one, and n_1 and n_2 to n."""
    symbols = {s for s in e.nodes if isinstance(s, Symbol) and s.name in _SHARES}
    numbered = [s.name for s in symbols if s.indices and isinstance(s.indices[0], Number)]
    return len(numbered) > len(set(numbered))


def _has_boundary_terms(e: FailureContext) -> bool:
    """Return the term before the first, or the last, is often fixed by convention."""
    positions = [*n.indices for n in e.nodes if isinstance(n, Symbol)]
    positions += [n.above for n in e.nodes if isinstance(n, BigOperator) and n.above]
    return any(isinstance(position, Add) for position in positions)


def _has_absorbing_constant(e: FailureContext) -> bool:
    symbols = list(get_symbols(e.right))
    return any(
        isinstance(t, Symbol) and t.name in "kKcCAZ" and symbols.count(t) == 1
        for t in get_terms(e.right)[1:]
    )


def _depends_on_distant_definition(e: FailureContext) -> bool:
    is_pinned_down = e.edit in ("swapped symbols", "dropped term") and not e.rescales
    is_remote = e.is_remote and not (is_pinned_down and _is_differentiation(e))
    return e.name is not None or is_literal(e.right) or is_remote


def _has_different_symbols(e: FailureContext) -> bool:
    before, after = e.before.names, e.after.names
    if _is_differentiation(
        e
    ):  # One that vanishes was of something whose dependence is told in words.
        is_within = after == before or (after < before and not e.relation.context.estimates)
        return not is_within or not get_max_magnitude(e.failure.evaluation.quoted[0])
    if isinstance(e.failure.test_case.predicate, UpToConstant):
        before = {name for name in before if "()" not in name.marks}
    return before != after or not e.after.sizes.keys() <= {
        *e.before.sizes,
        e.relation.context.scope.sample,
    }


def _is_plain_equation(e: FailureContext) -> bool:
    """Two operands alone are an equation, unless the first is an operation that one carries out."""
    match e.left:
        case Integral() | Density() | BigOperator("product"):
            is_operation = True
        case other:
            is_operation = (
                isinstance(other, Apply)
                and other.function == "log"
                and contains(other, BigOperator)
            )
    return not (
        e.relation.position or _is_differentiation(e) or (is_operation and count_nodes(e.right) > 4)
    )


def _is_differentiation(e: FailureContext) -> bool:
    return isinstance(e.left, Derivative) and not contains(e.right, Derivative)


UNDERDETERMINED: tuple[AmbiguityTest, ...] = (
    _has_constrained_symbols,
    _is_function_property,
    _has_undefined_mean,
    _has_partition,
    _has_boundary_terms,
    has_operand_equation,
    _has_absorbing_constant,
    _depends_on_distant_definition,
    _has_different_symbols,
    _is_plain_equation,
)
