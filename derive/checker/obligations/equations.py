"""A relation as a step in solving: an equation with the solutions of an earlier one."""

from collections.abc import Iterator
from functools import partial

from derive.checker.binding import cues
from derive.checker.binding.context import Premise
from derive.checker.binding.nodes import (
    MAP_TAGS,
    MLE_TAGS,
    Moment,
    contains,
    get_symbols,
    get_tag,
    get_variable,
    is_data_name,
    is_estimate,
    is_literal,
    is_posterior,
    is_zero,
    strip_estimate_marks,
)
from derive.checker.binding.targets import EQUALITIES, get_estimate, get_target
from derive.checker.fixes.search import Fix
from derive.checker.obligations.assertions import is_variant_definition
from derive.checker.obligations.relation import Obligation, Relation
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.functions import CONVENTIONAL
from derive.checker.verification.solutions import SameSolution
from derive.checker.verification.tester import TestResult
from derive.syntax.alphabet import GREEK
from derive.syntax.tree import Add, Apply, BigOperator, Call, Derivative, Group, Node, Symbol, walk

_MAXIMA = MLE_TAGS | MAP_TAGS | {"", "new"}
_MAX_PREMISES = 4
_MAX_SKIPPED = 25  # Statements.


def build_solution_obligation(relation: Relation) -> Obligation | None:
    head, right = relation.head.node, relation.right.node
    target = get_target(head)
    if (
        relation.sign not in EQUALITIES
        or relation.sign == ":="
        or isinstance(head, Derivative | Moment)
    ):
        return None
    if (target and isinstance(target.name, Call) and target.name.head.name not in CONVENTIONAL) or (
        relation.position and not is_zero(head) and not is_zero(right)
    ):
        return None
    is_worked_number = is_literal(right) and not (
        is_zero(right) or target or relation.statement.implied
    )
    if is_worked_number and not relation.right.formula.display:
        return None
    if (get_estimate(head) and _is_extreme(right)) or (target and relation.statement.hypothetical):
        return None
    if (
        isinstance(head, Symbol)
        and head.name != "I"
        and not is_estimate(head)
        and relation.context.is_new(head)
    ):
        return None
    premises = [
        p
        for p in reversed(relation.context.premises)
        if relation.statement.number - p.statement.number < _MAX_SKIPPED
        and p.statement is not relation.statement
        and not (relation.context.is_out_of_scope(p.statement) and target and is_literal(right))
    ]
    premises[:2] = sorted(premises[:2], key=lambda p: _is_unworked(p, premises[:2]))
    clean, propagated = (
        [*_iter_properties(relation, p) for p in premises if p.propagated == flag][:_MAX_PREMISES]
        for flag in (False, True)
    )
    if not clean and not propagated:
        return None
    left = relation.trusted if is_zero(right) else relation.head
    return Obligation(
        "step",
        clean,
        left.parses,
        relation.right.parses,
        confirmed=lambda test_result: f"follows from {_describe_premise(relation, test_result)}",
        refuted=lambda test_result: (
            f"this does not have the solutions of {_describe_premise(relation, test_result)}"
        ),
        is_conclusive_with_small_fix=partial(_is_conclusive, relation, True),
        is_conclusive_otherwise=partial(_is_conclusive, relation, False),
        neighbours=[*p.statement.operands[-2:] for p in premises[:3]],
        written_predicates=[*propagated, *clean],
        written_lefts=left.parses,
        base=frozenset([choices.SAME_HATS]),
        barred=choices.OF_NOTATION | {choices.WHOLE_NUMBERS},
        is_relevant=lambda f: _is_applicable(_get_premise(f), premises[0], relation),
        max_interpretations=7,
        earlier=left,
    )


def _is_applicable(premise: Premise, latest: Premise, relation: Relation) -> bool:
    """A posterior is as often followed by its mean as by its mode."""
    is_of_posterior = not premise.asserted and any(map(is_posterior, walk(premise.left)))
    is_current = not relation.context.is_out_of_scope(premise.statement)
    return (not premise.solved or premise is latest) and is_current and not is_of_posterior


def _is_extreme(node: Node) -> bool:
    """An estimate such as the sample's minimum lies on an edge, and solves no equation."""
    match node:
        case Symbol(_, (Group(),)) | Apply("max" | "min") | BigOperator("max" | "min"):
            return True
    return False


def _is_unworked(premise: Premise, others: list[Premise]) -> bool:
    """`dℓ/dθ = 0` says what the worked-out derivative says, at greater cost."""
    is_twin = (o is not premise and o.unknown == premise.unknown and not o.asserted for o in others)
    return contains(premise.left, Derivative) and any(is_twin)


def _describe_premise(relation: Relation, test_result: TestResult) -> str:
    line = _get_premise(test_result).operand.line
    return "the equation before it" if line == relation.right.line else f"line {line}"


def _get_premise(test_result: TestResult) -> Premise:
    assert isinstance(test_result.test_case.predicate, SameSolution)
    return test_result.test_case.predicate.premise


def _iter_properties(relation: Relation, premise: Premise) -> Iterator[SameSolution]:
    here = dict.fromkeys(
        *_iter_free_symbols(operand.node, relation) for operand in (relation.head, relation.right)
    )
    there = {
        strip_estimate_marks(s)
        for part in (premise.left, premise.right)
        for s in _iter_free_symbols(part, relation)
    }
    unknown, solved = _get_unknown(premise), _get_solved_symbol(relation)
    if unknown and unknown in map(strip_estimate_marks, here):
        yield SameSolution(premise, unknown)
        if not solved or strip_estimate_marks(solved) == unknown:
            return
    shared = [
        s
        for s in here
        if strip_estimate_marks(s) in there and premise.asserted and solved in (None, s)
    ]
    shared.sort(key=lambda s: (not is_estimate(s), s.name not in GREEK, is_data_name(s.name)))
    yield from (SameSolution(premise, strip_estimate_marks(s)) for s in shared[:1])


def _get_unknown(premise: Premise) -> Symbol | None:
    variable = get_variable(premise.unknown) if premise.unknown else None
    return strip_estimate_marks(variable) if variable else None


def _get_solved_symbol(relation: Relation) -> Symbol | None:
    target = get_target(relation.head.node)
    return target.name if target and isinstance(target.name, Symbol) else None


def _iter_free_symbols(node: Node, relation: Relation) -> Iterator[Symbol]:
    scope = relation.context.scope
    for symbol in get_symbols(node):
        is_fixed = (
            symbol.name in scope.sizes | {"i", "j", "e", "pi"}
            and not symbol.indices
            and not symbol.marks
        )
        if not is_fixed and "bar" not in symbol.marks and Symbol("i") not in symbol.indices:
            yield symbol


def _is_conclusive(
    relation: Relation, is_small: bool, failure: TestResult, fix: Fix | None
) -> bool:
    premise, statement = _get_premise(failure), relation.statement
    if is_variant_definition(relation):
        return False
    before, after = failure.evaluation.left, failure.evaluation.right
    is_guess = (
        before.ambiguous or after.ambiguous or after.piecewise or not after.names <= before.names
    )
    if (
        is_guess
        or (relation.position and not is_zero(relation.head.node))
        or not _is_continuation(relation, premise, is_small)
    ):
        return False
    if (
        is_literal(relation.right.node)
        and _get_solved_symbol(relation)
        and (premise.unknown is None or len(before.names) > 1)
    ):
        return False  # A value that is chosen, or that data given in words lead to.
    cancelled = (
        before.names - after.names if statement.is_concluded_from(premise.statement) else set()
    )
    is_same = after.names == before.names - {name for name in cancelled if name.name == "sigma"}
    is_closed = is_same and not relation.context.scope.may_depend_on_prose(statement)
    if fix is not None:
        is_drawn = statement.implied or statement.is_concluded_from(premise.statement)
        is_system = premise.unknown is None and not is_drawn
        return (is_small or is_closed) and not is_system
    unknowns = {p.unknown for p in relation.context.premises[-_MAX_PREMISES:]}
    is_plain = (
        len(unknowns) == 1
        and len(failure.test_case.interpretation) == 1
        and not (before.out_of_scope or before.piecewise or before.arrays)
    )
    return (
        is_closed
        and is_plain
        and (statement.implied or _get_result_symbol(relation, premise) is not None)
    )


def _get_result_symbol(relation: Relation, premise: Premise) -> Symbol | None:
    solved = _get_solved_symbol(relation)
    is_unknown = premise.asserted and solved == _get_unknown(premise)
    return (
        get_estimate(relation.head.node)
        or get_estimate(relation.right.node)
        or (solved if is_unknown else None)
    )


def _is_an_update(relation: Relation) -> bool:
    """θ_{t+1} = … is a rule, of which a text may give several."""
    head = relation.head.node
    return isinstance(head, Symbol) and any(isinstance(index, Add) for index in head.indices)


def _is_continuation(relation: Relation, premise: Premise, is_small: bool) -> bool:
    """Return whether the line is meant to follow from the premise, and is not another estimator."""
    statement, latest = relation.statement, relation.context.premises[-1].statement
    is_stacked = (
        latest.operands[-1].formula is statement.formula and latest.number >= statement.number - 2
    )
    if _is_an_update(relation) and not statement.implied:
        return False
    if statement.implied or is_stacked or statement.is_concluded_from(premise.statement):
        return True
    is_open = premise.unknown is not None and not premise.solved
    if result := _get_result_symbol(relation, premise):
        return (
            is_open
            and get_tag(result) in _MAXIMA
            and not cues.OTHER_ESTIMATOR.search(statement.lead)
        )
    return is_open and is_small and not _get_solved_symbol(relation)
