"""Totals and means over the indices that a table's symbol leaves out: n_{i+}, ȳ_{i·} and ȳ_i."""

from collections.abc import Sequence

from derive.checker.binding.nodes import fold_case
from derive.checker.verification.evaluation import mp, series, values
from derive.checker.verification.evaluation.choices import Choice
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import Value
from derive.syntax.tree import BigOperator, Node, Symbol
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_A_NAME = Choice("a dot may mark a row, and a bar any mean", 2)
_LEFT_OUT = (Symbol("+"), Symbol("·"))


def evaluate_margin(ev: Evaluator, node: Symbol, atom: Atom) -> Value | None:
    cell = ev.scope.cells.get(fold_case(node.name))
    is_mean = node.marks == ("bar",)
    if cell is None or not (is_mean or not node.marks) or ev.scope.shapes.infer_shape(node):
        return None
    written = dict(zip(node.indices, atom.indices, strict=True))
    if len(node.indices) == len(cell.indices) and not written.keys().isdisjoint(_LEFT_OUT):
        pairs = zip(cell.indices, node.indices, strict=True)
        kept = {letter: written[index] for letter, index in pairs if index not in _LEFT_OUT}
    elif is_mean and written.keys() < set(cell.indices):
        kept = written
    else:
        return None
    if not all(isinstance(position, int) for position in kept.values()) or ev.query_choice(_A_NAME):
        return None
    ev.trace.ambiguous = True
    sums = [_sum_over(ev, cell, letter) for letter in cell.indices if letter not in kept]
    positions = {
        Atom(k.name): mp.mpf(position) for k, position in kept.items() if isinstance(k, Symbol)
    }
    with ev.binding(positions):
        terms = _list_cells(ev, cell, sums)
    total = values.sum_values(terms, ev.noise)
    return values.multiply_values(total, mp.one / len(terms)) if is_mean else total


def _sum_over(ev: Evaluator, cell: Symbol, letter: Node) -> BigOperator:
    """Return the document's own, since a group may have a size of its own."""
    plain = BigOperator("sum", cell, letter)
    return ev.scope.sums.get(letter) or ev.context.cache.setdefault(plain, plain)


def _list_cells(ev: Evaluator, cell: Symbol, sums: Sequence[BigOperator]) -> list[Value]:
    if not sums:
        return [ev.value(cell)]
    terms = []
    for point in series.iter_index_bindings(ev, sums[0]):
        with ev.binding(point):
            terms += _list_cells(ev, cell, sums[1:])
    return terms
