"""Two letters are a product in TeX, but a document may use them as one name: LR, BF, se."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from derive.checker.binding.nodes import get_symbols
from derive.syntax.tree import (
    Group,
    Multiply,
    Node,
    Symbol,
    get_factors,
    join_spans,
    multiply,
    rebuild,
    walk,
)


def find_letter_runs(members: Sequence[Node], left_operands: Sequence[Node]) -> set[str]:
    """Return the letter pairs that are assigned a value and have a letter used nowhere else."""
    result = set()
    for factors in map(get_factors, left_operands):
        if len(factors) == 2 or (len(factors) == 3 and isinstance(factors[2], Group)):
            result.add(_join_pair(*factors[:2]))
    if not result - {""}:
        return set()
    letters = Counter(symbol.name for member in members for symbol in get_symbols(member))
    pairs = (pair for m in members for node in walk(m) for pair in pairwise(get_factors(node)))
    together = Counter(_join_pair(*pair) for pair in pairs)
    return {run for run in result if any(letters[letter] == together[run] for letter in run)}


def join_letter_runs(node: Node, runs: set[str]) -> Node:
    node = rebuild(node, lambda child: join_letter_runs(child, runs))
    if not isinstance(node, Multiply):
        return node
    done: list[Node] = []
    for factor in node.factors:
        if done and isinstance(factor, Symbol) and (run := _join_pair(done[-1], factor)) in runs:
            done[-1] = replace(factor, name=run, span=join_spans(done[-1], factor))
        else:
            done.append(factor)
    return node if len(done) == len(node.factors) else multiply(*done)


def _join_pair(first: Node, second: Node) -> str:
    match first, second:
        case Symbol(one, (), (), ""), Symbol(other, _, (), "") if (
            first.span.end == second.span.start
        ):
            is_alike = (one + other).isupper() or (one + other).islower()
            is_operator = one in ("E", "V", "d") or other in ("X", "Y", "x", "y")
            return one + other if len(one + other) == 2 and is_alike and not is_operator else ""
    return ""
