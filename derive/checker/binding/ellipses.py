"""`x_1 + … + x_n` as a sum, and likewise products and lists."""

from dataclasses import replace

from derive.syntax.tree import (
    BigOperator,
    Chain,
    Dots,
    Node,
    Number,
    Symbol,
    get_children,
    join_spans,
    multiply,
    rebuild,
)

_COUNTER = Symbol("…")


def fold_ellipses(items: tuple[Node, ...], operator: str) -> tuple[Node, ...]:
    """Return the items with each regular run that an ellipsis abridges as one `BigOperator`."""
    at = next((k for k, item in enumerate(items) if isinstance(item, Dots)), None)
    if at is None:
        return items
    widest = min(at, len(items) - at - 1) if operator == "product" else min(at, 1)
    for width in range(widest, 0, -1):
        end = at + 1 + width
        if end <= len(items) and (run := _match_run(items[:at], items[at + 1 : end], operator)):
            start, big = run
            return (*items[:start], big, *fold_ellipses(items[end:], operator))
    return items


def _match_run(
    before: tuple[Node, ...], last: tuple[Node, ...], operator: str
) -> tuple[int, BigOperator] | None:
    width, final = len(last), multiply(*last)
    start, low, result = len(before), 0, None
    while start >= width:
        ends: set[tuple[Node, Node]] = set()
        term = _extract_pattern(multiply(*before[start - width : start]), final, ends)
        if len(ends) != 1:
            break
        ((first, high),) = ends
        if not (isinstance(first, Number) and first.text.isdigit()):
            break
        if result and int(first.text) != low - 1:
            return None  # It does not count in ones.
        start, low, result = start - width, int(first.text), (term, first, high)
    if not result or (isinstance(result[2], Number) and result[2].value <= low):
        return None
    below = Chain((_COUNTER, result[1]), ("=",))
    return start, BigOperator(
        operator, result[0], below, result[2], span=join_spans(before[start], last[-1])
    )


def _extract_pattern(first: Node, last: Node, ends: set[tuple[Node, Node]]) -> Node:
    """Return `last` with a counter where it differs from `first`, adding those pairs to `ends`."""
    if first == last:
        return last
    others = get_children(first)
    if (
        others
        and len(others) == len(get_children(last))
        and _strip_children(first) == _strip_children(last)
    ):
        remaining = iter(others)
        return rebuild(last, lambda child: _extract_pattern(next(remaining), child, ends))
    ends.add((first, last))
    return replace(_COUNTER, span=last.span)


def _strip_children(node: Node) -> Node:
    return rebuild(node, lambda child: _COUNTER)
