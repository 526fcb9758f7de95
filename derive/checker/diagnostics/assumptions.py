"""The assumptions under which a passed test is a confirmation, and the verdict without them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from derive.checker.binding.arrays import is_capital
from derive.checker.binding.conventions import POSITIVE_LETTERS, SYMMETRIC_LETTERS
from derive.checker.binding.declarations import REAL_FAMILIES
from derive.checker.binding.nodes import fold_case, format_symbol, get_names
from derive.checker.binding.preamble import EVERY_SECTION
from derive.checker.claims import Assumption
from derive.checker.obligations.relation import CheckResult, Obligation, Relation
from derive.checker.verification.counterexamples import describe_evaluation
from derive.checker.verification.evaluation import choices
from derive.checker.verification.evaluation.evaluator import BudgetExhaustedError, Trace
from derive.checker.verification.generalization import (
    Counterexample,
    Domain,
    find_counterexample,
    find_diagonal_counterexample,
    find_sign_sensitive_names,
)
from derive.checker.verification.maxima import Maximum
from derive.checker.verification.predicates import Equal
from derive.checker.verification.tester import RandomTester, TestCase, TestResult
from derive.syntax.tree import Apply, Symbol, walk

# Choices that apply only what the document has stated, and so add no assumption of their own.
_STATED_CHOICES = (choices.AT_ESTIMATE, choices.NUMBERS, choices.TOTALS, choices.INDEFINITE)


def check_whole_domain(
    relation: Relation, obligation: Obligation, test_result: TestResult, check_result: CheckResult
) -> CheckResult:
    """Return `check_result` with its assumptions, unless the whole domain has a counterexample."""
    test_case, evaluation = test_result
    trace = Trace().merge(evaluation.left).merge(evaluation.right)
    stated, unstated, assumptions = _partition_domain(relation, test_case, trace)
    tester = relation.tester
    if counterexample := (
        find_counterexample(tester, test_case, stated)
        or _find_undefined_value(relation, test_case, trace)
        or find_diagonal_counterexample(tester, test_case)
    ):
        if choices.PRODUCT in test_case.interpretation:
            return CheckResult("unchecked", "it depends on a function that is not defined")
        return _report_counterexample(relation, obligation, counterexample, trace)
    for domain, adjective in (
        (Domain(asymmetric=unstated.asymmetric), "symmetric"),
        (Domain(negative=unstated.negative), "positive"),
    ):
        if counterexample := find_counterexample(tester, test_case, domain):
            names = _minimize_domain(tester, test_case, domain)
            verb = "is" if len(names) == 1 else "are"
            listed = " and ".join(f"${format_symbol(Symbol(name))}$" for name in names)
            example = describe_evaluation(counterexample.failure.evaluation)
            return build_conditional(f"{listed} {verb} {adjective}", check_result, example)
    if failure := _find_dependent_failure(relation, test_case, trace):
        independence = _get_stated_independence(relation)
        if independence is None:
            return _report_dependence(relation, obligation, failure, check_result)
        assumptions.append(independence)
    for choice in sorted(test_case.interpretation - obligation.base - {choices.INDEPENDENT}):
        if choice is choices.BINARY:
            assumptions.append(Assumption(choice.name, "prose"))
        elif choice.note and choice not in _STATED_CHOICES:
            assumptions.append(Assumption(choice.note.removeprefix("if "), "convention"))
    _record_commitments(relation, test_case)
    assumptions += [*sorted(trace.assumptions, key=repr), *_list_distributions(relation, trace)]
    check_result.assumptions = tuple(dict.fromkeys([*check_result.assumptions, *assumptions]))
    return check_result


def build_conditional(hypothesis: str, base: CheckResult, example: str | None) -> CheckResult:
    message = f"it is false in general, and holds if {hypothesis}, which the text does not state"
    assumptions = (Assumption(hypothesis, "hypothesis"),)
    return replace(
        base,
        verdict="conditional",
        message=message,
        counterexample=example,
        assumptions=assumptions,
    )


def _partition_domain(
    relation: Relation, test_case: TestCase, trace: Trace
) -> tuple[Domain, Domain, list[Assumption]]:
    """Return the symbols stated to be unrestricted, those left open, and the restrictions."""
    context, declarations = relation.context, relation.context.scope.declarations
    assumptions: list[Assumption] = []
    real, signed, general, asymmetric = set(), set(), set(), set()
    # The parameters of most families are positive.
    bounded = {
        *get_names(model_factor.density)
        for model_factor in context.model_factors.values()
        if model_factor.density.family not in REAL_FAMILIES
    }
    array_names = {symbol.name for symbol in trace.arrays if is_capital(symbol)}
    for name in sorted(
        find_sign_sensitive_names(test_case, trace) - set(map(fold_case, array_names))
    ):
        model_factor = context.model_factors.get(name)
        if positive := declarations.get(name, "positive") or declarations.get(
            name.upper(), "positive"
        ):
            assumptions.append(positive)
        elif context.ranges.get(Symbol(name), (None, None)) != (None, None) or name in bounded:
            continue
        elif name in POSITIVE_LETTERS and not declarations.get(name, "real"):
            if isinstance(test_case.predicate, Equal):
                assumptions.append(
                    Assumption(f"${format_symbol(Symbol(name))}$ is positive", "convention")
                )
        elif declarations.get(name, "real") and name not in context.scope.sizes:
            real.add(name)
        elif (
            model_factor is None
            and not isinstance(test_case.predicate, Maximum)
            and not getattr(test_case.predicate, "positive_data", False)
        ):
            signed.add(name)
    for name in sorted(trace.square_matrices):
        if symmetric := declarations.get(name, "symmetric"):
            assumptions.append(symmetric)
        elif declarations.get(name, "general"):
            general.add(name)
        elif name in SYMMETRIC_LETTERS:
            assumptions.append(
                Assumption(f"${format_symbol(Symbol(name))}$ is symmetric", "convention")
            )
        else:
            asymmetric.add(name)
    stated = Domain(frozenset(real), frozenset(general))
    return stated, Domain(frozenset(signed), frozenset(asymmetric)), assumptions


def _find_undefined_value(
    relation: Relation, test_case: TestCase, trace: Trace
) -> Counterexample | None:
    """Find a symbol declared real at which only the left side exists, as in log x² = 2 log x."""
    context = relation.context
    if not isinstance(test_case.predicate, Equal) or not all(
        any(isinstance(node, Apply) and node.function == "log" for node in walk(operand))
        for operand in (test_case.left, test_case.right)
    ):
        return None
    names = {
        name.name
        for name in trace.names
        if (stated := context.scope.declarations.get(name.name, "real"))
        and stated.source != "distribution"
        and not any(bound is not None for bound in context.ranges.get(Symbol(name.name), ()))
    }
    return find_counterexample(
        relation.tester, test_case, Domain(frozenset(names)), requires_value=True
    )


def _minimize_domain(tester: RandomTester, test_case: TestCase, domain: Domain) -> list[str]:
    """Return the names in `domain` that refute `test_case` alone, or all of them if none does."""
    names = sorted(domain.negative | domain.asymmetric)
    if len(names) == 1:
        return names
    singles = (
        (name, Domain(domain.negative & {name}, domain.asymmetric & {name})) for name in names
    )
    return [
        name for name, single in singles if find_counterexample(tester, test_case, single)
    ] or names


def _report_counterexample(
    relation: Relation, obligation: Obligation, counterexample: Counterexample, trace: Trace
) -> CheckResult:
    failure, declarations = counterexample.failure, relation.context.scope.declarations
    if relation.statement.is_denied or relation.statement.hypothetical:
        return CheckResult("given", "a supposition", role="equation")
    stated = (
        declarations.get(name, property_name)
        for name in sorted({symbol.name for symbol in trace.names} | trace.square_matrices)
        for property_name in ("real", "general")
    )
    return CheckResult(
        "wrong",
        obligation.refuted(failure),
        counterexample=describe_evaluation(failure.evaluation),
        test_result=failure,
        role=obligation.role,
        assumptions=tuple(filter(None, stated)),
    )


def _find_dependent_failure(
    relation: Relation, test_case: TestCase, trace: Trace
) -> TestResult | None:
    """Return a failure with dependent variables, if the claim passed with independent ones."""
    tester = relation.tester
    if choices.INDEPENDENT in test_case.interpretation:
        dependent = test_case._replace(
            interpretation=test_case.interpretation - {choices.INDEPENDENT}
        )
        tester.reset_budget()
        return TestResult(dependent, tester.run_test(dependent)[1])
    if trace.has_independent_rows and isinstance(test_case.predicate, Equal):
        counterexample = find_counterexample(tester, test_case, Domain(is_correlated=True))
        return counterexample.failure if counterexample else None
    return None


def _get_stated_independence(relation: Relation) -> Assumption | None:
    """Return the statement of independence, unless a later one denies it."""
    declarations = relation.context.scope.declarations
    denial, stated = declarations.get("", "dependent"), declarations.get("", "independent")
    return None if denial and stated and (denial.line or 0) > (stated.line or 0) else stated


def _report_dependence(
    relation: Relation, obligation: Obligation, failure: TestResult, check_result: CheckResult
) -> CheckResult:
    denial = relation.context.scope.declarations.get("", "dependent")
    example = describe_evaluation(failure.evaluation)
    if denial and not relation.statement.is_denied and not relation.statement.hypothetical:
        message = f"{obligation.refuted(failure)} for dependent variables"
        return CheckResult(
            "wrong", message, counterexample=example, role=obligation.role, assumptions=(denial,)
        )
    return build_conditional(choices.INDEPENDENT.name, check_result, example)


def _record_commitments(relation: Relation, test_case: TestCase) -> None:
    """Fix each parameterization that the claim decides, so that no later claim can use another."""
    tester, commitments = relation.tester, relation.context.commitments
    has_symbols = bool(get_names(test_case.right))
    for choice in dict.fromkeys(tester.get_offered_choices(test_case.interpretation)):
        is_base = choice in (choices.BASE_2, choices.BASE_10)
        if not choice.is_persistent or (is_base and (has_symbols or "ln" in relation.left.text)):
            continue
        tester.reset_budget()
        with suppress(BudgetExhaustedError):
            if choice in test_case.interpretation:
                commitments[choice.name] = True
            elif not tester.is_satisfied(
                test_case._replace(interpretation=test_case.interpretation | {choice})
            ):
                commitments[choice.name] = False


def _list_distributions(relation: Relation, trace: Trace) -> Iterator[Assumption]:
    for model_factor in relation.context.model_factors.values():
        if model_factor.density.family in trace.families:
            name, family = format_symbol(model_factor.variable), model_factor.density.family
            text = f"${name}$ has a {family} distribution"
            line = (
                None
                if model_factor.statement.section == EVERY_SECTION
                else model_factor.statement.operands[0].line
            )
            yield Assumption(
                text, "prose" if model_factor.statement.is_from_prose else "declared", line
            )
