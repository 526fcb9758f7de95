"""Obligations for Bayes' rule and the chain rule, whose symbols need no definitions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from derive.checker.binding.nodes import contains, get_arguments, is_probability
from derive.checker.claims import Assumption
from derive.checker.fixes.search import Fix
from derive.checker.obligations.relation import Obligation, Relation, is_never_conclusive
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.arguments import get_argument_name
from derive.checker.verification.evaluation.evaluator import Evaluator, Trace
from derive.checker.verification.evaluation.values import UnsupportedError
from derive.checker.verification.predicates import Equal, Evaluation
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    Add,
    BigOperator,
    Blank,
    Call,
    Derivative,
    Divide,
    Dots,
    Node,
    Symbol,
    get_factors,
    get_terms,
    rebuild,
    strip_groups,
    walk,
)


def build_bayes_obligation(relation: Relation) -> Obligation | None:
    """Build the obligation of p(a | b) = p(b | a) p(a) / p(b), for any density letters."""
    head, right = relation.head.node, relation.right.node
    if (
        not (isinstance(head, Call) and is_probability(head.head) and head.given)
        or relation.sign != "="
    ):
        return None
    if not isinstance(right, Divide) or not set(relation.statement.signs[: relation.position]) <= {
        "="
    }:
        return None
    calls = [node for node in walk(right) if isinstance(node, Call)]
    if len(calls) < 3 or not all(
        is_probability(call.head) and not call.head.marks for call in calls
    ):
        return None
    if any(call.head.name == "q" or call.head.indices for call in calls):
        return None
    variables = {get_argument_name(part) for call in (head, *calls) for part in get_arguments(call)}
    has_plain_arguments = all(
        isinstance(part, Symbol) and not part.indices
        for call in (head, *calls)
        for part in get_arguments(call)
    )
    is_closed = (
        len(variables) == 2 and has_plain_arguments and not contains(right, BigOperator, Add, Dots)
    )

    def is_conclusive(failure: TestResult, fix: Fix | None) -> bool:
        return is_closed and not relation.statement.hypothetical

    return Obligation(
        "named",
        [Equal()],
        [_unify_density_names(head)],
        [_unify_density_names(right)],
        confirmed=lambda test_result: "is Bayes' rule",
        refuted=lambda test_result: "this does not follow from Bayes' rule",
        is_conclusive_with_small_fix=is_never_conclusive,
        is_conclusive_otherwise=is_conclusive,
        base=frozenset([choices.ABSTRACT, choices.SINGLE]),
        barred=choices.OF_NOTATION,
        prepare=_unify_density_names,
        max_interpretations=3,
    )


def _unify_density_names(node: Node) -> Node:
    node = rebuild(node, _unify_density_names)
    is_density = isinstance(node, Call) and is_probability(node.head)
    return replace(node, head=Symbol("p")) if isinstance(node, Call) and is_density else node


def build_chain_rule_obligation(relation: Relation) -> Obligation | None:
    """Build the obligation of dz/dx = dz/dy · dy/dx, for variables that nothing defines."""
    left, paths = strip_groups(relation.trusted.node), _list_paths(relation.right.node)
    factors = [strip_groups(factor) for factor in (left, *chain.from_iterable(paths))]

    if relation.sign != "=" or any(len(path) < 2 for path in paths):
        return None
    if not all(map(_is_first_derivative, factors)):
        return None
    return Obligation(
        "marginal",
        [_DifferentialsCancel()],
        [left],
        [relation.right.node],
        confirmed=lambda test_result: "is the chain rule, for the intermediate variables written",
        refuted=lambda test_result: "the differentials do not cancel",
        is_conclusive_with_small_fix=is_never_conclusive,
        is_conclusive_otherwise=is_never_conclusive,
        is_relevant=lambda failure: False,
        max_interpretations=1,
    )


def _list_paths(node: Node) -> list[tuple[Node, ...]]:
    """Return the factors of each term, one term for each intermediate variable."""
    node = node.body if isinstance(node, BigOperator) and node.operator == "sum" else node
    return [get_factors(term) for term in get_terms(node)]


def _is_first_derivative(node: Node) -> bool:
    node = strip_groups(node)
    return isinstance(node, Derivative) and len(node.variables) == 1 and not contains(node, Blank)


class _DifferentialsCancel:
    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        paths = _list_paths(right)
        if len(set(paths)) < len(paths) or not all(
            _has_cancelling_differentials(left, path) for path in paths
        ):
            raise UnsupportedError("the differentials do not cancel")
        assumption = Assumption("the chain rule lists every intermediate variable", "convention")
        return Evaluation(True, Trace(assumptions={assumption}), Trace())


def _has_cancelling_differentials(total: Node, path: Sequence[Node]) -> bool:
    balance: Counter[Node] = Counter()
    for sign, factor in ((-1, total), *((1, factor) for factor in path)):
        derivative = strip_groups(factor)
        assert isinstance(derivative, Derivative)
        for part, exponent in ((derivative.body, sign), (derivative.variables[0], -sign)):
            name = strip_groups(part)
            balance[name.head if isinstance(name, Call) else name] += exponent
    return not any(balance.values())
