"""Infer that an undefined letter abbreviates a statistic, as k does the number of successes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, permutations

from derive.checker.binding.context import Definition
from derive.checker.binding.nodes import format_symbol, get_free_indices, get_symbols, is_literal
from derive.checker.binding.targets import get_target
from derive.checker.diagnostics.verdicts import Attempt, build_confirmation
from derive.checker.obligations.relation import CheckResult, Obligation, Relation
from derive.checker.verification.evaluation import choices
from derive.checker.verification.tester import RandomTester
from derive.syntax.alphabet import GREEK
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Divide,
    Multiply,
    Node,
    Symbol,
    join_spans,
    walk,
)

_MAX_GUESSES = 12
_OF_A_SAMPLE = (r"\sum_i X_i", r"N - \sum_i X_i", r"\bar X", r"\sum_i X_i^2")


def infer_abbreviation(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    """Confirm the claim under a substitution for its new letters, and record that."""
    for obligation, result in () if get_target(relation.right.node) else attempts:
        if obligation.role not in ("identity", "likelihood") or not result.failures:
            continue
        evaluation = result.failures[0].evaluation
        before = {name.name for name in evaluation.left.names} | evaluation.left.sizes.keys()
        names = [
            s
            for s in dict.fromkeys(get_symbols(relation.right.node))
            if _is_open(relation, s, before)
        ]
        is_concrete = not (
            evaluation.left.ambiguous or any("()" in n.marks for n in evaluation.left.names)
        )
        if 0 < len(names) <= 2 and is_concrete and not result.is_partial:
            texts = dict.fromkeys(_iter_statistics(relation, before, names[0]))
            for guess in islice(permutations(texts, len(names)), _MAX_GUESSES):
                if check_result := _test_substitution(
                    relation, obligation, dict(zip(names, guess, strict=True))
                ):
                    return check_result
    return None


def _is_open(relation: Relation, symbol: Symbol, before: set[str]) -> bool:
    context = relation.context
    is_count = bool(symbol.indices) and symbol.name in context.scope.sizes
    is_taken = symbol.name in {
        *before,
        *context.scope.size_of_index.values(),
        *context.scope.counters,
    }
    is_usual = symbol.name in (*GREEK, "e", "x", "y", "I", "infinity") or bool(symbol.marks)
    has_meaning = context.get_definition(symbol) or any(
        context.iter_later_definitions(symbol, Symbol)
    )
    return (is_count or not is_taken) and not is_usual and not has_meaning


def _iter_statistics(relation: Relation, used: set[str], name: Symbol) -> Iterator[str]:
    operand, scope = relation.trusted, relation.context.scope
    text = operand.formula.text
    for node in walk(operand.node):
        match node:
            case Apply("indicator") if get_free_indices(name) & scope.running:
                yield rf"\sum_i {text[node.span.start : node.span.end]}"
            case BigOperator("sum") if not get_free_indices(node):
                yield text[node.span.start : node.span.end]
            case Add(terms) if all(isinstance(term, Symbol) for term in terms):
                yield text[node.span.start : node.span.end]
            case Multiply((scale, first, *rest)) if rest and _is_a_scale(scale):
                yield text[slice(*join_spans(first, rest[-1]))]
    for data in sorted(used & scope.indexed & {"x", "y", "t", "k", "z"}):
        yield from (s.replace("X", data).replace("N", scope.sample) for s in _OF_A_SAMPLE)


def _is_a_scale(node: Node) -> bool:
    return is_literal(node.numerator if isinstance(node, Divide) else node)


def _test_substitution(
    relation: Relation, obligation: Obligation, guess: dict[Symbol, str]
) -> CheckResult | None:
    context = replace(relation.context, symbols=dict(relation.context.symbols))
    for name, text in guess.items():
        if (body := relation.state.reader.parse_operand(text)) is None:
            return None
        context.define(Definition(name, body, relation.statement, relation.right))
    result = RandomTester(context, relation.tester.valuations, _MAX_GUESSES).search_interpretations(
        obligation.predicates,
        obligation.lefts[:2],
        obligation.rights[:2],
        frozenset([choices.DEFINITIONS]),
        obligation.barred,
        2,
    )
    if result.success is None or result.success.evaluation.vacuous:
        return None
    relation.context.symbols = context.symbols
    check_result = build_confirmation(relation, obligation, result.success)
    meanings = (f"${format_symbol(name)}$ is ${text}$" for name, text in guess.items())
    check_result.message += f", if {' and '.join(meanings)}"
    return check_result
