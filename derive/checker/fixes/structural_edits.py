"""Edits that move, swap, remove or restore a part, which a fact in words could make needless."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

from derive.checker.binding.nodes import count_nodes, get_free_indices, get_symbols
from derive.checker.fixes.edits import (
    MAX_BORROWED,
    Edit,
    Editor,
    get_source_text,
    iter_editable_nodes,
)
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Divide,
    Group,
    Multiply,
    Negate,
    Node,
    Symbol,
    get_children,
    get_factors,
    get_terms,
    join_spans,
    strip_groups,
)


def iter_structural_edits(editor: Editor) -> Iterator[Edit]:
    rules = (
        _iter_extractions,
        iter_exchanges,
        _iter_removals,
        iter_symbol_edits,
        _iter_unit_terms,
        _iter_restored_parts,
    )
    return editor.iter_within_operand([partial(rule, editor) for rule in rules])


def _iter_extractions(editor: Editor) -> Iterator[Edit]:
    """Take out of a sum or a product what should count once, such as the prior."""
    for big in editor.nodes:
        match big, strip_groups(getattr(big, "body", big)):
            case BigOperator("sum"), Apply("log", (Group(Multiply() as whole),)):
                outside = "\\log {} + {}"
            case BigOperator("sum"), Add() as whole:
                outside = "{} + {}"
            case BigOperator("product"), Multiply() as whole:
                outside = "{} {}"
            case _:
                continue
        before = editor.source[big.span.start : whole.span.start]
        after = editor.source[whole.span.end : big.span.end]
        for part in get_children(whole):
            if not get_free_indices(part):
                rest = before + editor.without(whole, part, "").text + after
                text = outside.format(editor.text(part), rest)
                yield Edit("counted n times", big.span, text, big)


def iter_exchanges(editor: Editor) -> Iterator[Edit]:
    own = [node for node in editor.nodes if isinstance(node, Symbol)]
    for first, second in combinations(sorted(own, key=lambda node: node.span), 2):
        if first != second and len(own) <= 2 * MAX_BORROWED:
            between = editor.source[first.span.end : second.span.start]
            text = f"{editor.text(second)} {between.strip()} {editor.text(first)} "
            yield Edit("swapped symbols", join_spans(first, second), text, first)


def _iter_removals(editor: Editor) -> Iterator[Edit]:
    for node in editor.nodes:
        if isinstance(node, Add | Multiply):
            for part in get_children(node):
                yield editor.without(
                    node, part, "extra term" if isinstance(node, Add) else "factor"
                )


def iter_symbol_edits(editor: Editor) -> Iterator[Edit]:
    for symbol, other, text in editor.iter_substitutes():
        if other.name != symbol.name or (symbol.indices and other.indices):
            yield Edit("swapped symbols", symbol.span, text, symbol)


def _iter_unit_terms(editor: Editor) -> Iterator[Edit]:
    for node in editor.nodes:
        for change in (
            ("- 1", "+ 1") if isinstance(node, Add) and node is not editor.operand.node else ()
        ):
            yield Edit("dropped term", node.span, f"{editor.text(node)} {change}", node)


def _iter_restored_parts(editor: Editor) -> Iterator[Edit]:
    """Put back a term or a factor that a neighbouring line has."""
    terms: dict[Node, str] = {}
    factors: dict[Node, str] = {}
    insides = {node: editor.text(node) for node in editor.nodes if isinstance(node, Divide)}
    for operand in editor.neighbours:
        for node in iter_editable_nodes(operand.node):
            terms |= {
                t: get_source_text(operand, t) for t in get_terms(node) if isinstance(node, Add)
            }
            factors |= {
                f: get_source_text(operand, f)
                for f in get_factors(node)
                if isinstance(node, Multiply) and count_nodes(f) < 8
            }
    for term, text in list(terms.items())[:MAX_BORROWED]:
        sign = "" if isinstance(term, Negate) else "+ "
        yield Edit(
            "dropped term",
            editor.operand.span,
            f"{editor.operand.text} {sign}{text}",
            term,
            whole=True,
        )
    positions = [*get_factors(term) for term in editor.terms()]
    for inside, text in list(insides.items())[:MAX_BORROWED]:
        for node in editor.nodes:
            if isinstance(node, Apply) and (old := node.arguments[0]) in get_children(inside):
                yield Edit("dropped term", old.span, f"({text})", old)
    for factor, text in list(factors.items())[:MAX_BORROWED]:
        for position in positions[: 3 * MAX_BORROWED]:
            if (
                isinstance(factor, Group)
                and isinstance(position, Symbol)
                and position in get_symbols(factor)
            ):
                yield Edit("dropped term", position.span, text, position)
            yield Edit("factor", position.span, f"{text} {editor.text(position)}", position)


def iter_bracket_edits(editor: Editor) -> Iterator[Edit]:
    """Each place for the partner that a bracket lacks."""
    for node in editor.nodes:
        for text in (f"({editor.text(node)}", f"{editor.text(node)})"):
            yield Edit("bracket", node.span, text, node)
