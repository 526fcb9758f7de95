"""The possible scopes of a sum, a logarithm, a slash or a derivative without brackets."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from derive.checker.binding.nodes import (
    ONE,
    Moment,
    get_bound_indices,
    get_free_indices,
    get_names,
    is_optimum,
)
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Chain,
    Derivative,
    Divide,
    Group,
    Multiply,
    Negate,
    Node,
    Power,
    Symbol,
    add,
    get_factors,
    get_terms,
    multiply,
    rebuild,
    swap,
    walk,
)

_MAX_PARSES = 12
_UNBRACKETED = ("log", "exp", "sin", "cos", "tan", "tanh", "det", "trace")


def resolve_exclusions(operand: Node) -> Node:
    """Rewrite a range `i ≠ j` as `j ≠ i` if only `i` is free outside the operator."""
    for big in walk(operand):
        match big:
            case BigOperator(
                below=Chain((Symbol() as first, Symbol() as second), ("!=",)) as below
            ):
                outside = get_free_indices(swap(operand, big, ONE))
                if first.name in outside and second.name in get_free_indices(big.body) - outside:
                    reversed_range = replace(below, members=(second, first))
                    return resolve_exclusions(swap(operand, below, reversed_range))
    return operand


def resolve_scopes(node: Node) -> Node:
    """Return the default parse, in which an operator extends as far as its index is used."""
    node = rebuild(node, resolve_scopes)
    if isinstance(node, Multiply) and isinstance(last := node.factors[-1], Multiply):
        node = replace(node, factors=(*node.factors[:-1], *last.factors))
    if isinstance(node, Add):
        for at, term in enumerate(node.terms):
            if isinstance(big := _get_trailing_operator(term), BigOperator):
                indices = get_bound_indices(big)
                using = [
                    k for k, t in enumerate(node.terms) if k > at and indices & get_free_indices(t)
                ]
                if using:
                    return resolve_scopes(_extend_scope(node, at, big, using[-1] + 1))
    if isinstance(node, BigOperator) and node.operator == "product":
        factors = get_factors(node.body)
        for cut in range(max(1, _find_last_use(node, factors)), len(factors)):
            if isinstance(factors[cut], BigOperator) or _has_inner_binding(
                factors[cut], get_bound_indices(node)
            ):
                return multiply(replace(node, body=multiply(*factors[:cut])), *factors[cut:])
    if isinstance(node, BigOperator) and node.operator in ("max", "min") and not is_optimum(node):
        terms = get_terms(node.body)
        if 0 < (cut := _find_last_use(node, terms)) < len(terms):
            return add(replace(node, body=add(*terms[:cut])), *terms[cut:])
    return node


def list_parses(node: Node) -> list[Node]:
    """Return `node` and its alternative parses, ordered by the number of differences."""
    result = [node]
    for tree in result:
        for other in islice(_iter_alternatives(tree), _MAX_PARSES):
            if other not in result:
                result.append(other)
        if len(result) >= _MAX_PARSES:
            break
    return result[:_MAX_PARSES]


def _iter_alternatives(tree: Node) -> Iterator[Node]:
    for node in walk(tree):
        for rule in _RULES:
            for other in rule(node):
                yield swap(tree, node, other)


def _find_last_use(big: BigOperator, parts: tuple[Node, ...]) -> int:
    indices = get_bound_indices(big)
    inner = (k for k, part in enumerate(parts, 1) if indices & _get_mentioned_names(part))
    return max(inner, default=0)


def _get_mentioned_names(part: Node) -> frozenset[str]:
    return get_names(part) - {
        name for name in get_names(part) if _has_inner_binding(part, {name})
    } | get_free_indices(part)


def _has_inner_binding(part: Node, indices: set[str]) -> bool:
    return any(
        isinstance(inner, BigOperator) and get_bound_indices(inner) & indices
        for inner in walk(part)
    )


def _get_trailing_operator(term: Node) -> BigOperator | Derivative | None:
    """Return the operator at the right edge of a term, which might take the terms after it."""
    while isinstance(term, Negate | Multiply):
        term = term.body if isinstance(term, Negate) else term.factors[-1]
    if (
        isinstance(term, BigOperator)
        and term.operator == "sum"
        and get_bound_indices(term) != {"…"}
    ):
        return term
    return term if isinstance(term, Derivative) and term.prefix else None


def _extend_scope(node: Add, at: int, operator: BigOperator | Derivative, end: int) -> Node:
    body = add(*get_terms(operator.body), *node.terms[at + 1 : end])
    term = swap(node.terms[at], operator, replace(operator, body=body))
    return add(*node.terms[:at], term, *node.terms[end:])


def _extend_over_terms(node: Node) -> Iterator[Node]:
    if isinstance(node, Add):
        for at, term in enumerate(node.terms[:-1]):
            operator = _get_trailing_operator(term)
            if operator is not None and not isinstance(operator.body, Group):
                for end in range(len(node.terms), at + 1, -1):
                    yield _extend_scope(node, at, operator, end)


def _restrict_to_factors(node: Node) -> Iterator[Node]:
    first = 1
    match node:
        case BigOperator("product", body):
            first = max(1, _find_last_use(node, get_factors(body)))
        case Derivative(body, _, True) | Divide(_, body, True):
            pass
        case Apply(function, (body, *_)) if function in _UNBRACKETED:
            pass
        case Moment(_, (body,)) if node.span.end == body.span.end:
            pass
        case _:
            return
    factors = get_factors(body)
    for cut in range(first, len(factors)):
        yield multiply(swap(node, body, multiply(*factors[:cut])), *factors[cut:])


def _extend_over_factors(node: Node) -> Iterator[Node]:
    factors = get_factors(node)
    for at, factor in enumerate(factors[:-1]):
        match factor:
            case Divide(_, body, True) | Apply("log", (body, *_)):
                if not isinstance(body, Group) or not isinstance(
                    factors[at + 1], BigOperator | Apply
                ):
                    longer = swap(factor, body, multiply(body, *factors[at + 1 :]))
                    yield multiply(*factors[:at], longer)


def _extend_over_suffix(node: Node) -> Iterator[Node]:
    """`log(x)^2`, `E(X − μ)^2` and `log a / b`."""
    match node:
        case Power(Apply("log", (body, *_)) | Moment("expectation", (Add() as body,)) as operator):
            yield swap(operator, body, replace(node, base=body))
        case Divide(Apply("log", (body, *_)) as operator, _, True) if not isinstance(body, Group):
            yield swap(operator, body, replace(node, numerator=body))


_RULES: tuple[Callable[[Node], Iterator[Node]], ...] = (
    _extend_over_terms,
    _restrict_to_factors,
    _extend_over_factors,
    _extend_over_suffix,
)
