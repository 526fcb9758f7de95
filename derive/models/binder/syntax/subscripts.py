"""Square brackets as subscripts: the grammar parses `mu[g_i]` as a product or as a call."""

from dataclasses import replace

from derive.distributions import find_family
from derive.errors import Span
from derive.models.binder.syntax.applications import INDICATORS
from derive.syntax import tree

_FUNCTIONS = frozenset([*INDICATORS, "E", "P", "Phi", "softmax", "sigmoid", "sum", "mean"])


def rewrite_brackets(node: tree.Node, source: str) -> tree.Node:
    """Return `node` with `mu[g_i]`, `theta[y_i, j]` and `A[g][h]` as subscripted symbols."""
    if isinstance(node, tree.Chain) and "~" in node.signs and _is_family_call(node.members[-1]):
        *left, call = node.members  # The brackets of `U[a, b]` hold arguments.
        arguments = tree.rebuild(call, lambda child: rewrite_brackets(child, source))
        return replace(node, members=(*(rewrite_brackets(m, source) for m in left), arguments))
    node = tree.rebuild(node, lambda child: rewrite_brackets(child, source))
    if isinstance(node, tree.Call) and not node.given:
        span = Span(node.head.span.end, node.span.end)
        bracket = tree.Collection(node.arguments, "[]", span=span)
        return _attach_subscripts(node.head, bracket, source) or node
    if not isinstance(node, tree.Multiply):
        return node
    factors = list(node.factors[:1])
    for factor in node.factors[1:]:
        joined = _attach_subscripts(factors[-1], factor, source)
        factors[-1:] = [joined] if joined else [factors[-1], factor]
    return replace(node, factors=tuple(factors)) if factors[1:] else factors[0]


def _is_family_call(node: tree.Node) -> bool:
    return isinstance(node, tree.Call) and find_family(node.head.name) is not None


def _attach_subscripts(head: tree.Node, bracket: tree.Node, source: str) -> tree.Node | None:
    """Return `head` subscripted by the contents of `bracket`, or None if that is no indexing."""
    if not source.startswith(("[", r"\left["), head.span.end):
        return None
    span = tree.join_spans(head, bracket)
    match head, bracket:
        case _, tree.Power(base, exponent):
            inner = _attach_subscripts(head, base, source)
            return inner and tree.Power(inner, exponent, span=span)
        case tree.Power(base, tree.Number("2") as two), _:  # sigma^2[g_i]
            inner = _attach_subscripts(replace(base, span=head.span), bracket, source)
            return inner and tree.Power(inner, two, span=span)
        case tree.Power(base, exponent), _ if exponent.span.end == head.span.end:
            inner = _attach_subscripts(exponent, bracket, source)
            return inner and tree.Power(base, inner, span=span)
        case tree.Symbol(name), tree.Group(_, "[") | tree.Collection(_, "[]"):
            items = (bracket.body,) if isinstance(bracket, tree.Group) else tree.get_items(bracket)
            if name not in _FUNCTIONS and all(map(_is_subscript, items)):
                return replace(head, indices=(*head.indices, *map(_mark, items)), span=span)
    return None


def _is_subscript(node: tree.Node) -> bool:
    match node:
        case tree.Symbol() | tree.Add((tree.Symbol(_, ()), tree.Negate(tree.Number()))):
            return True
    return False


def _mark(node: tree.Node) -> tree.Node:
    """Keep the brackets around a plain name, so that it cannot become part of the array's name."""
    is_plain = isinstance(node, tree.Symbol) and node != tree.Symbol("i")
    return tree.Group(node, "[", span=node.span) if is_plain else node
