"""A relation between two maxima or minima, or an inequality."""

from derive.checker.binding import cues
from derive.checker.binding.nodes import (
    get_bound_variables,
    get_variable,
    is_optimum,
    strip_estimate_marks,
)
from derive.checker.binding.statements import Operand
from derive.checker.binding.targets import get_estimate, list_fallback_variable_sets
from derive.checker.diagnostics.refutations import is_reversed_inequality
from derive.checker.fixes.search import Fix
from derive.checker.obligations.relation import Obligation, Relation, is_never_conclusive
from derive.checker.verification.evaluation import choices
from derive.checker.verification.predicates import Ordered
from derive.checker.verification.solutions import SameOptimum
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    BigOperator,
    Derivative,
    Evaluated,
    Negate,
    Node,
    Symbol,
    strip_groups,
)


def get_optimum(node: Node) -> BigOperator | None:
    node = strip_groups(node.body if isinstance(node, Negate) else node)
    return node if isinstance(node, BigOperator) and is_optimum(node) else None


def is_argmax(relation: Relation) -> bool:
    """`max` is argmax only where it is equated to the parameter, or to an argmax."""
    optima = [big for operand in relation.statement.operands if (big := get_optimum(operand.node))]
    head = get_variable(relation.head.node)
    variables = {
        strip_estimate_marks(variable) for big in optima for variable in get_bound_variables(big)
    }
    is_parameter = head and (
        strip_estimate_marks(head) in variables or get_estimate(relation.head.node)
    )
    return bool(is_parameter) or any(big.operator.startswith("arg") for big in optima)


def _find_last_objective(relation: Relation) -> Operand | None:
    """Return the optimum that the same name was last equated to."""
    same = (
        p
        for p in relation.context.objectives[::-1]
        if p.statement.operands[0].node == relation.left.node
    )
    return next((premise.operand for premise in same), None)


def build_optimum_obligation(relation: Relation) -> Obligation | None:
    before = (
        relation.trusted if get_optimum(relation.trusted.node) else _find_last_objective(relation)
    )
    first, second = before and get_optimum(before.node), get_optimum(relation.right.node)
    if not before or not first or not second:
        return None
    head = get_variable(relation.head.node)
    variables: tuple[Symbol, ...] = (
        (strip_estimate_marks(head),)
        if head
        else next(iter(list_fallback_variable_sets(first.body, relation.context)), ())[:1]
    )
    position = is_argmax(relation)
    operands = [
        before,
        *(
            [relation.anchor]
            if relation.anchor is not relation.trusted and get_optimum(relation.anchor.node)
            else []
        ),
    ]
    predicate = SameOptimum(position, variables)

    def is_conclusive(failure: TestResult, fix: Fix | None) -> bool:
        if before is not relation.trusted and cues.REDEFINES.search(relation.statement.lead):
            return False
        return position or (fix is not None and fix.edit.kind == "sign")

    return Obligation(
        "optimum",
        [predicate],
        [*operand.parses for operand in operands],
        relation.right.parses,
        confirmed=lambda test_result: (
            "has its optimum in the same place" if position else "has the same optimal value"
        ),
        refuted=lambda test_result: (
            "this does not have its optimum in the same place"
            if position
            else "these optimal values differ, even if the same point attains them"
        ),
        is_conclusive_with_small_fix=is_conclusive,
        is_conclusive_otherwise=is_never_conclusive,
        written_predicates=[predicate],
        written_lefts=relation.left.parses,
        barred=frozenset([choices.AT_ESTIMATE, choices.NUMBERS, choices.NOISE]),
    )


def build_inequality_obligation(relation: Relation) -> Obligation:
    head = strip_groups(relation.head.node)
    head = strip_groups(head.body) if isinstance(head, Evaluated) else head
    is_curvature = (
        isinstance(head, Derivative) and len(head.variables) == 2 and relation.sign != "!="
    )

    def is_conclusive(failure: TestResult, fix: Fix | None) -> bool:
        first, second = failure.evaluation.left, failure.evaluation.right
        is_arithmetic = not (first.names or second.names or first.sizes or second.sizes)
        if fix is not None or first.out_of_scope or (first.definitions and is_arithmetic):
            return False
        if is_arithmetic or is_curvature:
            return not first.ambiguous
        return relation.sign != "!=" and is_reversed_inequality(relation, failure)

    return Obligation(
        "inequality",
        [Ordered(relation.sign, is_curvature)],
        relation.trusted.parses[:1],
        relation.right.parses[:1],
        confirmed=lambda test_result: "holds at every point tried",
        refuted=lambda test_result: "the inequality fails at every point tried",
        is_conclusive_with_small_fix=is_never_conclusive,
        is_conclusive_otherwise=is_conclusive,
        written_predicates=[Ordered(relation.sign, is_curvature)],
        written_lefts=relation.left.parses[:1],
        barred=choices.OF_NOTATION
        | {choices.SCALARS, choices.INSIDE, choices.BINARY, choices.WHOLE_NUMBERS},
        max_interpretations=6,
    )
