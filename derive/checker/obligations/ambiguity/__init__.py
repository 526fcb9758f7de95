"""Tests for a refuted identity that may be correct by a fact outside the formulas.

Any test that applies leaves the claim unchecked. `non_assertions` always count, `variants` count
if a small fix exists, and `underdetermined` count if none does.
"""

from derive.checker.binding.context import Definition
from derive.checker.fixes.search import Fix
from derive.checker.obligations.ambiguity.failure import (
    DETERMINED_FAMILIES,
    AmbiguityTest,
    FailureContext,
)
from derive.checker.obligations.ambiguity.non_assertions import NON_ASSERTIONS
from derive.checker.obligations.ambiguity.underdetermined import UNDERDETERMINED, depends_on_prose
from derive.checker.obligations.ambiguity.variants import INTENDED_VARIANTS
from derive.checker.obligations.relation import Relation
from derive.checker.verification.tester import TestResult


def is_model_determined(failure: TestResult) -> bool:
    """Return whether the model that it was tested against is unambiguous."""
    model = failure.evaluation.left
    return not (model.ambiguous or model.out_of_scope) and model.families <= DETERMINED_FAMILIES


def is_assertion_refuted(
    relation: Relation, restated: Definition | None, failure: TestResult
) -> bool:
    return _is_unambiguous(NON_ASSERTIONS, FailureContext(relation, restated, failure))


def is_conclusive_with_fix(
    relation: Relation, restated: Definition | None, failure: TestResult, fix: Fix | None
) -> bool:
    evidence = FailureContext(relation, restated, failure, fix)
    return evidence.is_arithmetic or _is_unambiguous(INTENDED_VARIANTS, evidence)


def is_conclusive_without_fix(
    relation: Relation, restated: Definition | None, failure: TestResult, fix: Fix | None
) -> bool:
    evidence = FailureContext(relation, restated, failure, fix)
    return not depends_on_prose(evidence) and (
        evidence.is_arithmetic or _is_unambiguous(UNDERDETERMINED, evidence)
    )


def _is_unambiguous(tests: tuple[AmbiguityTest, ...], evidence: FailureContext) -> bool:
    return not any(test(evidence) for test in tests)
