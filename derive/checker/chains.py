"""Check a statement's relations in order, tracking both the written and the corrected values."""

from collections.abc import Callable, Sequence
from functools import partial

from derive import limits
from derive.checker.binding.nodes import is_zero
from derive.checker.binding.statements import Statement
from derive.checker.diagnostics.dispatch import check_relation
from derive.checker.diagnostics.theorems import check_conclusion, pair_conclusions
from derive.checker.obligations.relation import CheckerState, CheckResult, Relation
from derive.checker.recording.facts import update_context
from derive.checker.verification.tester import TIMEOUT_MESSAGE

INTERNAL_ERROR_MESSAGE = "derive failed on this formula"
_RESTARTS = ("<", "<=", ">", ">=", "!=", "~", "in", "to", "other")


def check_statement(state: CheckerState, statement: Statement) -> None:
    trusted = anchor = statement.operands[0]
    definition = None
    for position, sign in enumerate(statement.signs):
        relation = Relation(state, statement, position, trusted, anchor, definition)
        check_result = state.check_results[relation.right] = _run_guarded(
            partial(_check_and_record, relation)
        )
        definition = None if sign in _RESTARTS else relation.definition
        is_correct = not check_result.is_false or (
            check_result.fix and check_result.fix.operand is not relation.right
        )
        is_passed_over = check_result.role == "unread" or (
            is_zero(relation.right.node) and check_result.role == "condition"
        )
        if (
            is_correct
            or check_result.role in ("redefinition", "step", "estimate", "likelihood", "named")
        ) and not is_passed_over:
            trusted = relation.right
            is_anchor = check_result.verdict != "unchecked" or sign in _RESTARTS
            anchor = trusted if is_anchor else anchor


def check_theorem(state: CheckerState, statements: Sequence[Statement]) -> None:
    """Compare a theorem with the end of its proof, once all `statements` are checked."""
    for stated, relation in pair_conclusions(state, statements):
        _run_guarded(partial(check_conclusion, stated, relation))


def _check_and_record(relation: Relation) -> CheckResult:
    check_result = check_relation(relation)
    update_context(relation, check_result)
    return check_result


def _run_guarded[SearchResult](work: Callable[[], SearchResult]) -> SearchResult | CheckResult:
    """Run `work`, turning a timeout or an internal error into an `unchecked` result."""
    try:
        return limits.run_with_timeout(limits.CLAIM_SECONDS, work)
    except limits.DeriveTimeoutError:
        return CheckResult("unchecked", TIMEOUT_MESSAGE)
    except Exception as error:  # A defect of ours must not cost the rest of a whole course.
        return CheckResult(
            "unchecked", f"{INTERNAL_ERROR_MESSAGE} ({type(error).__name__})", code="internal-error"
        )
