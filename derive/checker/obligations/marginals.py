"""Total probability: a variable is summed out, or a density must have a mass of one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from derive.checker.binding import cues
from derive.checker.binding.nodes import (
    ONE,
    ZERO,
    Density,
    Moment,
    contains,
    get_arguments,
    get_bound_indices,
    get_names,
    is_probability,
)
from derive.checker.fixes.search import Fix
from derive.checker.obligations.relation import Obligation, Relation, is_never_conclusive
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.arguments import get_argument_name, get_value_part
from derive.checker.verification.evaluation.evaluator import Evaluator, Trace
from derive.checker.verification.evaluation.series import INFINITY
from derive.checker.verification.evaluation.values import DomainError
from derive.checker.verification.predicates import Against, Equal, Evaluation
from derive.checker.verification.tester import TestResult
from derive.syntax.tree import (
    Apply,
    BigOperator,
    Call,
    Cases,
    Integral,
    Negate,
    Node,
    Symbol,
    strip_groups,
    walk,
)


def build_marginal_obligation(relation: Relation) -> Obligation | None:
    """`p(y) = ∫ p(y | θ) p(θ) dθ`: what is under the sign must be the joint density."""
    left, body = relation.trusted.node, _strip_sums(relation.right.node)
    if not (_is_density(left) and isinstance(left, Call)) or body is relation.right.node:
        return None
    own = set(map(get_argument_name, get_arguments(left)))
    parts = (*node.arguments for node in walk(body) if _is_density(node))  # type: ignore[attr-defined]
    others = {get_argument_name(part): part for part in parts if get_argument_name(part) not in own}
    if not others or not all(
        get_names(part) & _get_summed_names(relation.right.node) for part in others.values()
    ):
        return None
    joint = replace(left, arguments=(*left.arguments, *others.values()))
    return Obligation(
        "marginal",
        [Against(joint)],
        [left],
        [body],
        confirmed=lambda test_result: "is the law of total probability",
        refuted=lambda test_result: "this is not the law of total probability",
        is_conclusive_with_small_fix=is_never_conclusive,
        is_conclusive_otherwise=is_never_conclusive,
        max_interpretations=8,
    )


def _is_density(node: Node) -> bool:
    return isinstance(node, Call) and is_probability(node.head)


def _strip_sums(node: Node) -> Node:
    while isinstance(node, Integral) or (isinstance(node, BigOperator) and node.operator == "sum"):
        node = strip_groups(node.body)
    return node


def _get_summed_names(node: Node) -> set[str]:
    if isinstance(node, Integral):
        return _get_summed_names(strip_groups(node.body)) | get_names(node.variable)
    return (
        get_bound_indices(node) | _get_summed_names(strip_groups(node.body))
        if isinstance(node, BigOperator)
        else set()
    )


def build_normalization_obligation(relation: Relation) -> Obligation | None:
    """A density that is written out with its constant has no row above it, but it has a mass."""
    left, right = relation.left.node, relation.right.node
    if (
        relation.position
        or relation.sign != "="
        or not (_is_density(left) and isinstance(left, Call))
    ):
        return None
    point = get_value_part(left.arguments[0]) if len(left.arguments) == 1 else None
    is_named = left.head.name != "f" or left.given or cues.DENSITY.search(relation.statement.lead)
    heads = {node.head.name for node in walk(right) if isinstance(node, Call)}
    has_support = any(
        operand.node == point for s in relation.statement.conditions for operand in s.operands
    )
    is_explicit = not heads and cues.DENSITY.search(relation.statement.lead) and has_support
    has_constant = heads == {"Gamma"} or (not heads and "pi" in get_names(right)) or is_explicit
    shapes = relation.context.scope.shapes
    if not (isinstance(point, Symbol) and is_named and has_constant) or shapes.infer_shape(point):
        return None
    is_count = any(isinstance(n, Apply) and n.function in _OF_COUNTS for n in walk(right))
    if (
        is_count
        or contains(right, BigOperator, Integral, Moment, Density, Cases)
        or relation.context.scope.sample in get_names(right)
    ):
        return None
    return Obligation(
        "density",
        [HasUnitMass(point, find_support(relation, point))],
        [left],
        relation.right.parses[:3],
        confirmed=lambda test_result: "integrates to one",
        refuted=lambda test_result: "this density does not integrate to one",
        is_conclusive_with_small_fix=_is_inner,
        fix_kinds=("sign", "power"),
        is_conclusive_otherwise=is_never_conclusive,
        barred=frozenset([*choices.OF_NOTATION, choices.AT_ESTIMATE, choices.WHOLE_NUMBERS]),
        max_interpretations=7,
    )


_OF_COUNTS = ("factorial", "binomial", "indicator")


@dataclass(frozen=True)
class HasUnitMass:
    point: Symbol
    supports: tuple[tuple[Node, Node], ...]

    def evaluate(self, ev: Evaluator, left: Node, right: Node) -> Evaluation:
        trace, masses = ev.measure(right)[1], []
        for low, high in self.supports:
            mass = ev.context.cache.setdefault(key := Integral(right, self.point, low, high), key)
            with suppress(DomainError):
                if (evaluation := Equal().evaluate(ev, mass, ONE)).holds:
                    return evaluation
                masses.append(replace(evaluation, template="its integral is {} and not {}"))
        return (
            masses[0]
            if masses
            else Evaluation(False, trace, Trace(), "its integral does not converge")
        )


def find_support(relation: Relation, point: Symbol) -> tuple[tuple[Node, Node], ...]:
    """Return the bounds stated beside the density, or else the usual supports."""
    low: Node | None = None
    high: Node | None = None
    for condition in relation.statement.conditions:
        for sign, operands in zip(condition.signs, pairwise(condition.operands), strict=True):
            if sign[0] in "<>":
                smaller, larger = (
                    operand.node for operand in operands[:: 1 if sign[0] == "<" else -1]
                )
                low = smaller if larger == point else low
                high = larger if smaller == point else high
    right = relation.right.node
    is_bell = "pi" in get_names(right) and not any(
        isinstance(node, Call) or (isinstance(node, Apply) and node.function == "log")
        for node in walk(right)
    )
    if low is None and high is None and not is_bell:
        return (Negate(INFINITY), INFINITY), (ZERO, INFINITY), (ZERO, ONE)
    return ((low or Negate(INFINITY), high or INFINITY),)


def is_named_density(relation: Relation) -> bool:
    """Return whether the text names a family or a transformation for the density."""
    recent = [
        s
        for s in relation.context.scope.statements
        if 0 <= relation.statement.number - s.number < 6
    ]
    has_model = any(contains(operand.node, Density) for s in recent for operand in s.operands)
    words = " ".join(s.formula.before for s in recent)
    return (
        has_model
        or bool(relation.context.model_factors)
        or bool(cues.NAMES_A_DENSITY.search(words))
    )


def _is_inner(failure: TestResult, fix: Fix | None) -> bool:
    """A half of a density, or its reciprocal, may be meant."""
    return fix is not None and not fix.edit.whole and fix.edit.kind in ("sign", "power")
