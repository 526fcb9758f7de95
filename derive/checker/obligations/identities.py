"""A relation as an identity: both sides have the same value, or the same up to a constant."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from derive.checker.binding.nodes import (
    Density,
    Moment,
    contains,
    get_names,
    get_symbols,
    is_estimate,
    is_likelihood,
    is_zero,
    strip_estimate_marks,
)
from derive.checker.binding.statements import Operand
from derive.checker.binding.targets import bind_density_point, get_estimate, list_variable_sets
from derive.checker.obligations import ambiguity, constants
from derive.checker.obligations.definitions import find_restated_definition, is_fresh
from derive.checker.obligations.relation import Obligation, Relation
from derive.checker.verification.asymptotics import EqualToOrder, find_remainder
from derive.checker.verification.evaluation import choices
from derive.checker.verification.predicates import Equal, Predicate, UpToConstant
from derive.checker.verification.probability.statistics import is_risk
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    BigOperator,
    Call,
    Derivative,
    Evaluated,
    Integral,
    Node,
    Number,
    Symbol,
    get_children,
    strip_groups,
    walk,
)


def build_identity_obligation(relation: Relation) -> Obligation | None:
    left, right = relation.trusted, relation.right
    if is_fresh(relation, left) or (is_zero(left.node) and relation.position):
        return None
    if get_estimate(right.node) and is_fresh(relation, right) and not relation.position:
        return None
    operands = [left] if relation.anchor is left else [left, relation.anchor]
    predicates: list[Predicate] = list(constants.iter_constant_properties(relation))
    if remainder := find_remainder(left.node, right.node):
        predicates = [EqualToOrder(remainder)]
    elif relation.sign != "propto":
        predicates.insert(0, Equal(roughly=relation.sign == "approx"))

    are_model_factors = all(isinstance(operand.node, Density) for operand in (left, right))

    def prepare(node: Node) -> Node:
        node = bind_density_point(node, relation.head.node)
        if isinstance(node, Density) and node.point is None and are_model_factors:
            node = replace(node, point=Symbol("x"))
        return constants.strip_constant(node, relation)

    lefts = [prepare(node) for operand in operands for node in operand.parses]
    rights = list(map(prepare, right.parses))
    restated = find_restated_definition(relation)
    is_condition = is_zero(left.node) or (
        is_zero(right.node) and contains(relation.head.node, Derivative)
    )
    return Obligation(
        "identity",
        predicates,
        lefts,
        rights,
        confirmed=partial(_describe_success, relation),
        refuted=partial(_describe_failure, relation),
        is_conclusive_with_small_fix=partial(ambiguity.is_conclusive_with_fix, relation, restated),
        is_conclusive_otherwise=partial(ambiguity.is_conclusive_without_fix, relation, restated),
        neighbours=[
            left,
            *([restated.operand] if restated else []),
            *_iter_indexed_definitions(relation),
        ],
        written_predicates=predicates,
        written_lefts=list(map(prepare, relation.left.parses)),
        barred=frozenset(_iter_excluded_choices(relation)),
        is_relevant=partial(ambiguity.is_assertion_refuted, relation, restated),
        prepare=prepare,
        max_interpretations=4
        if is_condition or (restated and relation.context.is_out_of_scope(restated.statement))
        else 24,
        earlier=restated.operand if restated else left,
    )


def build_constant_obligation(relation: Relation) -> Obligation | None:
    """Authors drop the constants of a likelihood without a word."""
    head, obligation = relation.head.node, build_identity_obligation(relation)
    if not obligation or not constants.is_logarithm(head) or relation.sign not in ("=", "approx"):
        return None
    kinds = ["term", "factor"] if is_likelihood(head) else ["term"]
    sets = list_variable_sets(head, relation.context)[:1]
    predicates = [
        UpToConstant(kind, constants.complete_variables(relation, part))
        for kind in kinds
        for part in sets
    ]
    return replace(obligation, predicates=predicates, max_interpretations=4)


def _iter_indexed_definitions(relation: Relation) -> Iterator[Operand]:
    """Where N_k was defined, if the line has an N."""
    written = set(get_symbols(relation.right.node))
    for key, definition in relation.context.symbols.items():
        if key.indices and replace(key, indices=()) in written:
            yield definition.statement.operands[0]


def _iter_excluded_choices(relation: Relation) -> Iterator[choices.Choice]:
    left, right = relation.trusted.node, relation.right.node
    moments = (inner for node in (left, right) for inner in walk(node) if isinstance(inner, Moment))
    is_random = any(
        isinstance(n, Call) and is_risk(n) for node in (left, right) for n in walk(node)
    )
    is_random |= any(map(is_estimate, (*get_symbols(moment) for moment in moments)))
    if is_random or _has_estimate_and_parameter(left) or _has_estimate_and_parameter(right):
        yield from (choices.SAME_HATS, choices.AT_ESTIMATE)
    if not isinstance(left, Integral) or contains(right, Integral):
        yield choices.INDEFINITE
    if is_zero(left) or is_zero(right) or relation.statement.hypothetical:
        yield choices.LATER  # The solution below would confirm its own equation.
    if not relation.context.numbers.keys().isdisjoint(get_symbols(right)):
        yield choices.NUMBERS  # A symbol that is still written has not been given its value.
    has_decimals = any(isinstance(node, Number) and "." in node.text for node in walk(right))
    if get_names(right) and not has_decimals and not relation.context.scope.has_log_bases:
        yield from (choices.BASE_2, choices.BASE_10)


def _has_estimate_and_parameter(node: Node) -> bool:
    """θ̂ and θ in one operand are two things."""
    waiting, seen = [node], set()
    while waiting:
        inner = waiting.pop()
        if isinstance(inner, Symbol):
            seen.add(inner)
        else:
            waiting += (
                [inner.body]
                if isinstance(inner, Derivative | Evaluated | BigOperator)
                else get_children(inner)
            )
    return any(is_estimate(symbol) and strip_estimate_marks(symbol) in seen for symbol in seen)


def _describe_reference(relation: Relation, test_result: TestResult) -> str:
    if relation.position and relation.trusted.line != relation.right.line:
        return f"line {relation.trusted.line}"
    definitions = test_result.evaluation.left.definitions
    if definitions and definitions[0].operand.line != relation.right.line:
        return f"the left side, given line {definitions[0].operand.line}"
    return "the left side"


def _describe_success(relation: Relation, test_result: TestResult) -> str:
    predicate = test_result.test_case.predicate
    if isinstance(predicate, EqualToOrder):
        return f"equals {_describe_reference(relation, test_result)}, to the stated order"
    if isinstance(predicate, UpToConstant):
        return f"equals {_describe_reference(relation, test_result)}, up to a constant"
    return (
        f"equals {_describe_reference(relation, test_result)}"
        + ", after rounding" * test_result.evaluation.rounded
    )


def _describe_failure(relation: Relation, test_result: TestResult) -> str:
    predicate, left = test_result.test_case.predicate, strip_groups(relation.trusted.node)
    if isinstance(predicate, UpToConstant):
        reference = _describe_reference(relation, test_result)
        return f"this differs from {reference} by more than a constant"
    if isinstance(left, Derivative):
        return "this is not the derivative on the left"
    if (
        families := test_result.evaluation.left.families
        if isinstance(left, Call | Density)
        else None
    ):
        return f"this is not the density that the {' and '.join(sorted(families))} model gives"
    return f"this does not equal {_describe_reference(relation, test_result)}"
