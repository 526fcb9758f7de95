"""Functions and indicators that the grammar parses as products."""

from derive.syntax import tree

INDICATORS = ("I", "1", "Ind", "ind", "indicator", "Indicator")


def rewrite_calls(node: tree.Node, source: str) -> tree.Node:
    """Rewrite Φ(z), I_0(z), 𝟙{x > 0}, 1_{x > 0} and I_{(0, 1)}(x) as calls or conditions."""
    node = tree.rebuild(node, lambda child: rewrite_calls(child, source))
    if _is_indicator(node) and len(below := _get_subscripts(node)) == 1:
        return tree.Group(below[0], span=node.span) if isinstance(below[0], tree.Chain) else node
    if not isinstance(node, tree.Multiply):
        return node
    factors = list(node.factors[:1])
    for factor in node.factors[1:]:
        between = source[factors[-1].span.end : factor.span.start]
        call = None if "*" in between or "dot" in between else _as_call(factors[-1], factor, source)
        factors[-1:] = [call] if call else [factors[-1], factor]
    return tree.Multiply(tuple(factors), span=node.span) if factors[1:] else factors[0]


def _as_call(head: tree.Node, after: tree.Node, source: str) -> tree.Node | None:
    span = tree.join_spans(head, after)
    if isinstance(after, tree.Power) and (call := _as_call(head, after.base, source)):
        return tree.Power(call, after.exponent, span=span)
    if not isinstance(after, tree.Group):
        return None
    if _is_indicator(head) and isinstance(after.body, tree.Chain):
        return after
    if _is_indicator(head) and len(ends := _get_subscripts(head)) == 2:
        written = source[head.span.start : head.span.end]
        brackets = ("[" if "[" in written else "(") + ("]" if "]" in written else ")")
        interval = tree.Collection(ends, brackets, span=head.span)
        return tree.Group(tree.Chain((after.body, interval), ("in",), span=span), span=span)
    if head in (tree.Symbol("Phi"), tree.Symbol("I", (tree.Number("0"),))):
        return tree.Apply("I_0" if _get_subscripts(head) else "Phi", (after.body,), span=span)
    return None


def _is_indicator(node: tree.Node) -> bool:
    node = node.base if isinstance(node, tree.Subscript) else node
    return node == tree.Number("1") or (isinstance(node, tree.Symbol) and node.name in INDICATORS)


def _get_subscripts(node: tree.Node) -> tuple[tree.Node, ...]:
    return tuple(map(tree.strip_groups, getattr(node, "indices", ())))
