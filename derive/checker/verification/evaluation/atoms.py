"""The key under which a valuation stores the value of a symbol."""

from dataclasses import replace

from derive.checker.binding.nodes import (
    fold_case,
    is_estimate,
    strip_estimate_marks,
)
from derive.checker.verification.evaluation import choices, series
from derive.checker.verification.evaluation.valuation import Atom
from derive.syntax.tree import (
    Group,
    Symbol,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator


def canonicalize_symbol(ev: Evaluator, node: Symbol) -> Symbol:
    if node.name in ev.scope.in_both_fonts and not node.font:
        bold = replace(node, font="bold")
        if ev.scope.key(bold) in ev.scope.uses and ev.query_choice(choices.SAME_FONTS):
            node = bold
    if (
        (node.marks or node.indices)
        and is_estimate(node)
        and ev.query_choice(choices.SAME_HATS) | ev.query_choice(choices.AT_ESTIMATE)
    ):
        return strip_estimate_marks(node)
    return node


def get_atom(ev: Evaluator, node: Symbol) -> Atom:
    return build_atom(ev, canonicalize_symbol(ev, node))


def build_atom(ev: Evaluator, node: Symbol) -> Atom:
    if not node.indices:
        return Atom(node.name, node.marks, node.font)
    indices = tuple(series.evaluate_index(ev, index) for index in node.indices)
    marks = (*node.marks, "sorted") if isinstance(node.indices[0], Group) else node.marks
    return Atom(fold_case(node.name), marks, node.font, indices)
