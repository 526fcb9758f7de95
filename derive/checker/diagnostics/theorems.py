"""A result that is stated first is compared with the one that is then derived."""

from collections import Counter
from collections.abc import Sequence

from derive.checker.binding import cues
from derive.checker.binding.nodes import is_literal
from derive.checker.binding.statements import Operand, Statement
from derive.checker.binding.targets import get_estimate, get_target
from derive.checker.fixes import structural_edits
from derive.checker.fixes.edits import Editor, describe_error
from derive.checker.fixes.search import find_fix
from derive.checker.obligations.relation import CheckerState, CheckResult, Relation
from derive.checker.verification.counterexamples import describe_counterexample
from derive.checker.verification.evaluation import choices
from derive.checker.verification.predicates import Equal
from derive.checker.verification.tester import TestResult

_SPECIAL = frozenset([choices.AT_ESTIMATE, choices.NUMBERS, choices.SCALARS])


def check_stated_estimate(relation: Relation, check_result: CheckResult) -> None:
    """An estimate that was stated at the top and has now been solved for."""
    estimate = get_estimate(relation.head.node)
    earlier = estimate and check_result.role == "step" and relation.context.get_definition(estimate)
    if (
        not earlier
        or earlier.target != estimate
        or relation.context.is_out_of_scope(earlier.statement)
    ):
        return
    stated = relation.state.check_results.get(earlier.operand)
    if stated is None or stated.verdict not in ("given", "unchecked"):
        return
    if earlier.statement.operands[0].node != relation.head.node:
        return
    result = relation.tester.search_interpretations(
        [Equal()], [relation.right.node], earlier.operand.parses
    )
    is_same_kind = stated.verdict == "unchecked" and not cues.OTHER_ESTIMATOR.search(
        earlier.statement.lead
    )
    if result.success:
        relation.state.check_results[earlier.operand] = _confirm_derived(relation)
    elif is_same_kind:
        _refute(relation, earlier.operand, result.failures[:1])


def pair_conclusions(
    state: CheckerState, statements: Sequence[Statement]
) -> list[tuple[Operand, Relation]]:
    """Pair each undecided claim of a theorem with its proof's last chain of that left side."""
    claims = [s for s in statements if s.stage == "theorem" and s.signs == ["="]]
    heads = Counter(claim.operands[0].node for claim in claims)
    proof = {
        s.operands[0].node: s for s in statements if s.stage == "proof" and set(s.signs) == {"="}
    }
    resolved = []
    for claim in claims:
        head, result = claim.operands
        last = proof.get(head.node)
        is_open = state.check_results[result].verdict in ("given", "unchecked")
        if (
            last
            and is_open
            and heads[head.node] == 1
            and not (claim.hypothetical or last.hypothetical)
        ):
            left = last.operands[-2]
            resolved.append((result, Relation(state, last, len(last.signs) - 1, left, left)))
    return resolved


def check_conclusion(stated: Operand, relation: Relation) -> None:
    check_results = relation.state.check_results
    chain = [check_results[operand] for operand in relation.statement.operands[1:]]
    if not chain[-1].is_confirmed or chain[-1].is_special or relation.context.errors:
        return
    result = relation.tester.search_interpretations(
        [Equal()], relation.right.parses, stated.parses, barred=_SPECIAL
    )
    if result.success:
        # Each line of the proof must stand without the theorem.
        traces = (f.test_result.evaluation.left for f in chain if f.test_result)
        is_circular = any(d.operand is stated for trace in traces for d in trace.definitions)
        is_whole = all(check_result.verdict != "unchecked" for check_result in chain)
        if check_results[stated].verdict == "unchecked" and is_whole and not is_circular:
            check_results[stated] = _confirm_derived(relation)
    elif not (
        result.inconclusive_reason or is_literal(stated.node) or _is_another_obligation(relation)
    ):
        unify_forms = (
            f for f in result.failures if f.evaluation.left.names >= f.evaluation.right.names
        )
        _refute(
            relation, stated, sorted(unify_forms, key=lambda f: len(f.evaluation.left.names))[:2]
        )


def _is_another_obligation(relation: Relation) -> bool:
    is_named = get_target(relation.head.node) is not None
    return is_named and bool(cues.NARROWS.search(relation.statement.lead))


def _confirm_derived(relation: Relation) -> CheckResult:
    return CheckResult("tested", f"is derived on line {relation.right.line}")


def _refute(relation: Relation, stated: Operand, failures: Sequence[TestResult]) -> None:
    editor = Editor(stated, [relation.right], relation.context.scope.sample)
    for edits in (editor.iter_small_edits(), structural_edits.iter_structural_edits(editor)):
        if fix := find_fix(relation.tester, relation.state.reader, stated, edits, failures):
            kind = fix.edit.kind
            message = describe_error(
                kind, f"this is not the result derived on line {relation.right.line}"
            )
            example = describe_counterexample(relation.tester, fix.failure)
            relation.state.check_results[stated] = CheckResult(
                "wrong", message, (), fix, example, kind
            )
            return
