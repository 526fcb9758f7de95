"""Detect a claim that passes only under an unlikely interpretation.

If one small edit makes it pass under the default interpretation, it is reported as wrong.
"""

from collections.abc import Callable
from dataclasses import replace

from derive.checker.binding.nodes import get_names, get_symbols, is_estimate
from derive.checker.diagnostics.verdicts import report_with_fix, report_with_small_fix
from derive.checker.fixes.edits import Editor
from derive.checker.fixes.search import Fix
from derive.checker.obligations.relation import CheckResult, Obligation, Relation
from derive.checker.verification.evaluation import choices
from derive.checker.verification.predicates import UpToConstant
from derive.checker.verification.tester import SearchResult, TestCase, TestResult


def detect_coincidence(
    relation: Relation, obligation: Obligation, result: SearchResult
) -> CheckResult | None:
    assert result.success is not None
    passing = result.success.test_case
    kinds = {*kinds for test, kinds in _COINCIDENCES if test(relation, obligation, passing)}
    plain = [
        failure
        for failure in result.failures
        if failure.test_case.interpretation <= passing.interpretation - _UNLIKELY_CHOICES
        and type(failure.test_case.predicate) is type(passing.predicate)
        and failure.evaluation.left.names == failure.evaluation.right.names
    ]
    if not (relation.position and kinds and plain):
        return None

    def is_conclusive(failure: TestResult, fix: Fix | None) -> bool:
        is_error = fix is not None and fix.edit.kind in kinds and fix.operand is relation.right
        return is_error and obligation.is_conclusive_with_small_fix(failure, fix)

    return report_with_small_fix(
        relation,
        [
            (
                replace(obligation, is_conclusive_with_small_fix=is_conclusive),
                SearchResult(failures=plain[:2]),
            )
        ],
    )


def locate_inconsistent_operand(
    relation: Relation, obligation: Obligation, result: SearchResult
) -> None:
    """In a = b = c, c agrees with a and not with b, though it would after one edit to b."""
    assert result.success is not None
    middle, test_case = relation.trusted, result.success.test_case
    open_check_result = relation.state.check_results.get(middle)
    if (
        obligation.role != "identity"
        or not open_check_result
        or open_check_result.verdict != "unchecked"
    ):
        return
    own = obligation.lefts[: len(middle.parses)]
    if not any(test_case.left is node for node in own) and not result.success.evaluation.vacuous:
        failures = [f for f in result.failures if f.test_case == test_case._replace(left=own[0])]
        report_with_fix(
            relation,
            obligation,
            middle,
            Editor.iter_small_edits,
            failures,
            lambda failure, fix: True,
        )


def _has_no_estimate(relation: Relation) -> bool:
    return not any(
        is_estimate(s) for operand in relation.statement.operands for s in get_symbols(operand.node)
    )


def _needs_estimate(relation: Relation, obligation: Obligation, test_case: TestCase) -> bool:
    return choices.AT_ESTIMATE in test_case.interpretation and _has_no_estimate(relation)


def _needs_given_numbers(relation: Relation, obligation: Obligation, test_case: TestCase) -> bool:
    """If their symbols are still written, the numbers have not been put in."""
    return choices.NUMBERS in test_case.interpretation and bool(get_names(relation.right.node))


def _needs_later_definition(
    relation: Relation, obligation: Obligation, test_case: TestCase
) -> bool:
    return choices.LATER in test_case.interpretation and _has_no_estimate(relation)


def _needs_fewer_variables(relation: Relation, obligation: Obligation, test_case: TestCase) -> bool:
    first = next((q for q in obligation.predicates if isinstance(q, UpToConstant)), None)
    predicate = test_case.predicate
    if first is None or not isinstance(predicate, UpToConstant):
        return False
    return set(predicate.variables) < set(first.variables)


_UNLIKELY_CHOICES = frozenset([choices.AT_ESTIMATE, choices.NUMBERS, choices.LATER])
_ERRORS = ("sign", "power", "factor")
# Each with the errors that it may hide. A later line may well say that H² is H.
_COINCIDENCES: tuple[
    tuple[Callable[[Relation, Obligation, TestCase], bool], tuple[str, ...]], ...
] = (
    (_needs_estimate, _ERRORS),
    (_needs_given_numbers, _ERRORS),
    (_needs_later_definition, ("sign",)),
    (_needs_fewer_variables, _ERRORS),
)
