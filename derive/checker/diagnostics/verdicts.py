"""Turn the test results of a relation's obligations into its verdict.

A relation is confirmed if any obligation passes. It is wrong only if all fail, and one failure is
conclusive.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from derive.checker.binding.context import RecordedError
from derive.checker.binding.nodes import Density, get_names, is_literal, is_posterior, is_zero
from derive.checker.binding.statements import Operand
from derive.checker.claims import Verdict
from derive.checker.diagnostics.assumptions import check_whole_domain
from derive.checker.diagnostics.hypotheses import find_sufficient_hypothesis
from derive.checker.diagnostics.malformed import report_shape_mismatch, report_undefined_value
from derive.checker.fixes import structural_edits
from derive.checker.fixes.edits import Edit, Editor, describe_error
from derive.checker.fixes.search import Fix, find_fix
from derive.checker.obligations.relation import (
    CheckResult,
    ConclusivenessTest,
    Obligation,
    Relation,
    is_never_conclusive,
)
from derive.checker.verification.counterexamples import describe_counterexample
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.evaluator import Trace
from derive.checker.verification.predicates import Equal, Evaluation
from derive.checker.verification.proofs import is_identity
from derive.checker.verification.tester import SearchResult, TestCase, TestResult
from derive.syntax.tree import Derivative, Number, Power, Symbol, add, strip_groups

_MAX_FAILURES = 3
_REREAD = "it holds under one reading of how far its operators reach; brackets would settle that"

Attempt = tuple[Obligation, SearchResult]


def verify_obligation(relation: Relation, obligation: Obligation) -> SearchResult:
    return relation.tester.search_interpretations(
        obligation.predicates,
        obligation.lefts,
        obligation.rights,
        obligation.base,
        obligation.barred,
        obligation.max_interpretations,
    )


def build_confirmation(
    relation: Relation, obligation: Obligation, test_result: TestResult
) -> CheckResult:
    test_case, evaluation = test_result
    if _is_in_absent_variable(test_case, evaluation):
        return CheckResult("given", "set to zero", role="condition")
    if _is_value_lookup(relation, obligation, evaluation):
        return CheckResult("given", "it repeats a value", code="value")

    conditions = [
        choice.note for choice in sorted(test_case.interpretation - obligation.base) if choice.note
    ]
    message = ", ".join([obligation.confirmed(test_result), *conditions])
    is_as_written = test_case == (
        Equal(),
        obligation.lefts[0],
        obligation.rights[0],
        choices.DEFAULT_INTERPRETATION,
    )
    both = Trace().merge(evaluation.left).merge(evaluation.right)
    is_exact = is_as_written and not (evaluation.rounded or both.arrays or both.definitions)
    is_proved = is_exact and is_identity(test_case.left, test_case.right, relation.context.scope)
    notes = () if test_case.right in (obligation.rights[0], relation.right.node) else (_REREAD,)
    verdict: Verdict = "proved" if is_proved else "tested"
    check_result = CheckResult(
        verdict, message, notes, test_result=test_result, role=obligation.role
    )
    return check_whole_domain(relation, obligation, test_result, check_result)


def _is_value_lookup(relation: Relation, obligation: Obligation, evaluation: Evaluation) -> bool:
    """Return whether `name = value` passed only because another line states the same value."""
    left, right = relation.left.node, relation.right.node
    definitions = evaluation.left.definitions[:1]
    return (
        obligation.role == "identity"
        and len(relation.statement.operands) == 2
        and not relation.statement.implied
        and isinstance(left, Symbol)
        and (isinstance(right, Symbol) or is_literal(right))
        and not evaluation.right.definitions
        and any(item.body == right and not item.confirmed for item in definitions)
    )


def _is_in_absent_variable(test_case: TestCase, evaluation: Evaluation) -> bool:
    """Return whether a derivative is zero only because its body lacks the variable."""
    derivative = strip_groups(test_case.left)
    if not isinstance(derivative, Derivative) or not is_zero(test_case.right):
        return False
    bodies = [derivative.body, *(definition.body for definition in evaluation.left.definitions)]
    variables = {*get_names(variable) for variable in derivative.variables}
    return (
        not evaluation.left.families
        and bool(variables)
        and all(variables.isdisjoint(get_names(body)) for body in bodies)
    )


def detect_propagated_error(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    """Return `carried` if the claim follows from earlier errors as written."""
    for obligation, result in attempts if relation.context.errors else ():
        may_follow = (
            result.failures or not obligation.predicates or relation.left is not relation.trusted
        )
        written = replace(
            obligation,
            predicates=obligation.written_predicates,
            lefts=obligation.written_lefts,
            base=obligation.base | {choices.WRITTEN},
        )
        if may_follow and verify_obligation(relation, written).success:
            line = relation.context.errors[-1].operand.line
            return CheckResult(
                "carried", f"follows from the error on line {line}", role=obligation.role
            )
    return None


def _check_bracket_positions(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    """Return `unchecked` if the claim holds for another position of a missing bracket."""
    operands = (relation.right, *(obligation.earlier for obligation, _ in attempts))
    if not any(operand and operand.is_recovered for operand in operands):
        return None
    for obligation, failures in iter_conclusive_failures(relation, attempts):
        for operand in (relation.right, obligation.earlier):
            if (
                operand
                and operand.is_recovered
                and _search_fix(
                    relation, obligation, operand, structural_edits.iter_bracket_edits, failures
                )
            ):
                return CheckResult("unchecked", "it holds if the missing bracket stands elsewhere")
    return None


def report_with_small_fix(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    if suppressed := _check_bracket_positions(relation, attempts):
        return suppressed
    made = {error.edit for error in relation.context.errors}

    def iter_repeated_edits(editor: Editor) -> Iterator[Edit]:
        return (edit for edit in editor.iter_small_edits() if (edit.node, edit.text) in made)

    for obligation, failures in iter_conclusive_failures(relation, attempts):
        for edits in (
            (iter_repeated_edits, Editor.iter_small_edits) if made else (Editor.iter_small_edits,)
        ):
            for operand in (
                _list_candidate_operands(relation, obligation)
                if obligation.is_conclusive_with_small_fix is not is_never_conclusive
                else ()
            ):
                if check_result := report_with_fix(
                    relation,
                    obligation,
                    operand,
                    edits,
                    failures,
                    obligation.is_conclusive_with_small_fix,
                ):
                    return check_result
    return None


def report_without_small_fix(relation: Relation, attempts: Sequence[Attempt]) -> CheckResult | None:
    for obligation, result in attempts:
        if check_result := report_shape_mismatch(
            relation, obligation, result
        ) or report_undefined_value(relation, obligation, result):
            return check_result
    for obligation, failures in iter_conclusive_failures(relation, attempts):
        is_complete = any(other is obligation and result.is_complete for other, result in attempts)
        if check_result := _report_misspelt_density(
            relation, obligation, failures
        ) or _report_with_structural_fix(relation, obligation, failures, is_complete):
            return check_result
    return None


def _report_misspelt_density(
    relation: Relation, obligation: Obligation, failures: list[TestResult]
) -> CheckResult | None:
    """Return the density that was written out is not the one that is then named."""
    if not (relation.position and isinstance(relation.right.node, Density)):
        return None
    searches = [(relation.right, structural_edits.iter_exchanges)]
    searches += [(relation.left, structural_edits.iter_symbol_edits)] * (
        relation.left in _list_candidate_operands(relation, obligation)
    )
    result = (
        report_with_fix(
            relation, obligation, *search, failures, obligation.is_conclusive_with_small_fix
        )
        for search in searches
    )
    return next(filter(None, result), None)


def _report_with_structural_fix(
    relation: Relation, obligation: Obligation, failures: list[TestResult], is_complete: bool
) -> CheckResult | None:
    """Report the error with a structural fix, or with none if that is conclusive."""
    if obligation.role != "named":
        failures = [f for f in failures if f.evaluation.right.names <= f.evaluation.left.names]
    if obligation.is_conclusive_otherwise is is_never_conclusive or not failures:
        return None
    check_result = report_with_fix(
        relation,
        obligation,
        relation.right,
        structural_edits.iter_structural_edits,
        failures,
        obligation.is_conclusive_otherwise,
    )
    is_complete |= obligation.role in ("estimate", "named")
    if (
        not check_result
        and is_complete
        and (
            not relation.context.errors
            or not get_names(add(relation.left.node, relation.right.node))
        )
        and obligation.is_conclusive_otherwise(failures[0], None)
    ):
        check_result = build_error(relation, obligation, failures[0], None)
    if obligation.role in ("estimate", "named", "distribution", "posterior"):
        return check_result  # The model determines the values of the symbols.
    return find_sufficient_hypothesis(relation, failures[0]) or check_result


def iter_conclusive_failures(
    relation: Relation, attempts: Sequence[Attempt]
) -> Iterator[tuple[Obligation, list[TestResult]]]:
    """Yield each obligation with the failures whose sides share the most names."""
    is_unsolved = any(c.role == "step" and r.is_partial and not r.failures for c, r in attempts)
    for obligation, result in () if relation.statement.is_denied or is_unsolved else attempts:
        best: dict[object, TestResult] = {}
        for failure in sorted(_iter_usable_failures(obligation, result), key=_rank_failure):
            test_case, evaluation = failure
            key = (
                id(test_case.predicate),
                evaluation.quoted[:1],
                *evaluation.at,
                len(evaluation.right.definitions),
            )
            best.setdefault(key, failure)
        if best and not result.inconclusive_reason:
            yield obligation, list(best.values())[: max(_MAX_FAILURES, len(obligation.predicates))]


def _iter_usable_failures(obligation: Obligation, result: SearchResult) -> Iterator[TestResult]:
    """Yield the failures that do not depend on special values."""
    fits = any(
        f.test_case.interpretation == obligation.base and not _count_unshared_names(f)
        for f in result.failures
    )
    allowed = {choices.TOTALS} if fits else {choices.TOTALS, choices.AT_ESTIMATE}
    answered = {id(failure.test_case.predicate) for failure in result.failures}
    # A nearer equation that could not be solved may be the one that was meant.
    nearest = (
        set(takewhile(answered.__contains__, map(id, obligation.predicates)))
        if obligation.role == "step"
        else answered
    )
    for failure in result.failures:
        special = {choice for choice in failure.test_case.interpretation if choice.special}
        is_numeric = len(failure.evaluation.left.names | failure.evaluation.right.names) == 1
        is_posterior_update = is_numeric and is_posterior(failure.test_case.left)
        if (
            special <= (allowed | {choices.NUMBERS} if is_posterior_update else allowed)
            and id(failure.test_case.predicate) in nearest
            and obligation.is_relevant(failure)
        ):
            yield failure


def _rank_failure(failure: TestResult) -> tuple[int, bool]:
    """Return the sort key of a failure: fewest unshared names first, then stated sums."""
    is_informed = (
        {choices.TOTALS}
        <= failure.test_case.interpretation
        <= {choices.TOTALS, choices.DEFINITIONS}
    )
    return _count_unshared_names(failure), not is_informed


def _count_unshared_names(failure: TestResult) -> int:
    return len(failure.evaluation.left.names ^ failure.evaluation.right.names)


def _list_candidate_operands(relation: Relation, obligation: Obligation) -> list[Operand]:
    """Return the operands that may contain the error, most likely first."""
    check_result = (
        relation.state.check_results.get(obligation.earlier) if obligation.earlier else None
    )
    is_resolved = check_result and (
        check_result.is_false or (check_result.is_confirmed and not check_result.is_unnormalized)
    )
    is_resolved = is_resolved or not get_names(add(relation.left.node, relation.right.node))
    operands = (relation.right, None if is_resolved else obligation.earlier)
    order = -1 if check_result and check_result.is_suspect and relation.position else 1
    return [
        operand
        for operand in operands[::order]
        if operand and (operand is relation.right or not operand.is_recovered)
    ]


def report_with_fix(
    relation: Relation,
    obligation: Obligation,
    operand: Operand,
    edits: Callable[[Editor], Iterator[Edit]],
    failures: list[TestResult],
    is_conclusive: ConclusivenessTest,
) -> CheckResult | None:
    fix = _search_fix(relation, obligation, operand, edits, failures)
    if fix and fix.edit.kind == "subscript" and not _is_plain_working(relation, obligation, fix):
        return None
    if fix is None or not is_conclusive(fix.failure, fix):
        return None
    if _is_squaring_edit(fix.edit) and (
        suppressed := find_sufficient_hypothesis(relation, fix.failure)
    ):
        return suppressed
    if error := next(
        (error for error in relation.context.errors if error.edit == fix.change), None
    ):
        check_result = CheckResult(
            "carried",
            f"repeats the error on line {error.operand.line}",
            fix=fix,
            role=obligation.role,
        )
    else:
        check_result = build_error(relation, obligation, fix.failure, fix)
    return (
        _report_earlier_operand(relation, operand, check_result)
        if operand is not relation.right and operand in relation.state.check_results
        else check_result
    )


def _is_plain_working(relation: Relation, obligation: Obligation, fix: Fix) -> bool:
    """Elsewhere, words may say that two subscripted symbols are the same."""
    evaluation = fix.failure.evaluation
    names = evaluation.left.names
    is_row = (
        obligation.role == "identity" and relation.position > 0 and fix.operand is relation.right
    )
    return is_row and names == evaluation.right.names and not any("()" in n.marks for n in names)


def _is_squaring_edit(edit: Edit) -> bool:
    """Or takes its square away, which changes nothing for data that are 0 or 1."""
    match edit.node:
        case Power(Symbol(), Number("2")):
            return "^" not in edit.text
    return isinstance(edit.node, Symbol) and edit.text.endswith("^2")


def _search_fix(
    relation: Relation,
    obligation: Obligation,
    operand: Operand,
    edits: Callable[[Editor], Iterator[Edit]],
    failures: list[TestResult],
) -> Fix | None:
    """Return an edit of `operand` that makes one of `failures` pass, or None."""
    lacks = [
        (
            _has_extra_names(f.evaluation.left, f.evaluation.right),
            _has_extra_names(f.evaluation.right, f.evaluation.left),
        )
        for f in failures
    ]
    failures = [failure for failure, both in zip(failures, lacks, strict=True) if not all(both)]
    only_signs = all(is_new for _, is_new in lacks)
    editor = Editor(operand, obligation.neighbours, relation.context.scope.sample)
    candidates = (edit for edit in edits(editor) if edit.kind == "sign" or not only_signs)
    candidates = (
        edit for edit in candidates if not obligation.fix_kinds or edit.kind in obligation.fix_kinds
    )
    if not failures:
        return None
    return find_fix(
        relation.tester,
        relation.state.reader,
        operand,
        candidates,
        failures,
        on_left=operand is not relation.right,
        prepare=obligation.prepare,
    )


def _report_earlier_operand(
    relation: Relation, operand: Operand, check_result: CheckResult
) -> CheckResult:
    """Assign `check_result` to an earlier operand, and return the result of this one."""
    if check_result.error and operand.line != relation.right.line:
        check_result.message = describe_error(
            check_result.error, f"this disagrees with line {relation.right.line}"
        )
    relation.state.check_results[operand] = check_result
    record_error(relation, operand, check_result)
    role = check_result.role if relation.position else "definition"
    return CheckResult(
        "tested", f"agrees with line {operand.line}, once that is repaired", role=role
    )


def _has_extra_names(one: Trace, other: Trace) -> bool:
    return not {name.name for name in one.names} <= {name.name for name in other.names}


def record_error(relation: Relation, operand: Operand, check_result: CheckResult) -> None:
    if check_result.verdict == "wrong":
        change = check_result.fix.change if check_result.fix else None
        relation.context.errors.append(RecordedError(operand, relation.statement.section, change))


def build_error(
    relation: Relation, obligation: Obligation, failure: TestResult, fix: Fix | None
) -> CheckResult:
    kind = fix.edit.kind if fix else None
    example = describe_counterexample(relation.tester, failure)
    message = describe_error(kind, obligation.refuted(failure))
    return CheckResult("wrong", message, (), fix, example, kind, failure, obligation.role)
