"""Extend a passed test from positive numbers and symmetric matrices to the whole domain.

The default valuations are positive and symmetric, because most formulas are defined there. A claim
that passes in them is tested again with every symbol that no assumption restricts.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from derive.checker.binding.nodes import fold_case, get_names, get_symbols
from derive.checker.verification.evaluation import choices, mp
from derive.checker.verification.evaluation.evaluator import BudgetExhaustedError, Evaluator, Trace
from derive.checker.verification.evaluation.values import UnsupportedError
from derive.checker.verification.maxima import Maximum
from derive.checker.verification.predicates import Equal, Evaluation, Ordered
from derive.checker.verification.tester import RandomTester, TestCase, TestResult
from derive.syntax.tree import Apply, Divide, Group, Power, walk

_VALUATION_COUNT = 4
_SIGN_SENSITIVE_FUNCTIONS = ("abs", "sqrt", "sign", "max", "min", "norm")


class Domain(NamedTuple):
    """The symbols that may be negative or asymmetric, and whether observations are correlated."""

    negative: frozenset[str] = frozenset()
    asymmetric: frozenset[str] = frozenset()
    is_correlated: bool = False


class Counterexample(NamedTuple):
    failure: TestResult
    tester: RandomTester  # It samples the domain on which the claim fails.


def find_sign_sensitive_names(test_case: TestCase, trace: Trace) -> set[str]:
    """Return the free symbols of `test_case` whose sign can change its result.

    An identity between analytic functions extends from the positive numbers, so only the
    arguments of roots, absolute values and extrema count. An inequality does not extend.
    """
    free_names = {name.name for name in trace.names if "()" not in name.marks}
    if not isinstance(test_case.predicate, Equal):
        return free_names if isinstance(test_case.predicate, Ordered | Maximum) else set()
    names: set[str] = set()
    for root in (test_case.left, test_case.right, *(used.body for used in trace.definitions)):
        for node in walk(root):
            match node:
                case Apply(function) if function in _SIGN_SENSITIVE_FUNCTIONS:
                    names |= get_names(node)
                case Power(Group(Power() as base), Divide()):
                    names |= get_names(base)
    return set(map(fold_case, names)) & free_names


def find_counterexample(
    tester: RandomTester, test_case: TestCase, domain: Domain, *, requires_value: bool = False
) -> Counterexample | None:
    """Return a failure of `test_case` in `domain`, if a sample of it has one.

    With `requires_value`, a right side that is undefined where the left is defined is a failure.
    """
    if not any(domain):
        return None
    valuations = [
        replace(
            valuation,
            negative=domain.negative,
            asymmetric=domain.asymmetric,
            is_correlated=domain.is_correlated,
        )
        for valuation in tester.valuations[: _VALUATION_COUNT if domain.negative else 2]
    ]
    general = RandomTester(tester.context, valuations)
    general.reset_budget()
    with suppress(UnsupportedError, BudgetExhaustedError):
        for valuation in valuations:
            evaluation = next(general.iter_evaluations(test_case, [valuation]), None)
            if evaluation is None and requires_value:
                evaluation = _test_definedness(
                    general.get_evaluator(valuation, test_case.interpretation), test_case
                )
            if evaluation and not evaluation.holds:
                return Counterexample(TestResult(test_case, evaluation), general)
    return None


def find_diagonal_counterexample(
    tester: RandomTester, test_case: TestCase
) -> Counterexample | None:
    """Test a claim with a Kronecker delta where its free indices are equal, too."""
    nodes = (node for root in (test_case.left, test_case.right) for node in get_symbols(root))
    if not any(node.name in ("delta", "I") and len(node.indices) == 2 for node in nodes):
        return None
    diagonal = test_case._replace(interpretation=test_case.interpretation | {choices.SAME_INDICES})
    tester.reset_budget()
    with suppress(UnsupportedError, BudgetExhaustedError):
        holds, evaluation = tester.run_test(diagonal)
        if holds is False:
            return Counterexample(TestResult(diagonal, evaluation), tester)
    return None


def _test_definedness(ev: Evaluator, test_case: TestCase) -> Evaluation | None:
    try:
        value, trace = ev.measure(test_case.left)
    except mp.UNDEFINED:
        return None
    template = "the left side is {} and the right side is not defined"
    return Evaluation(False, trace, Trace(), template, (value,))
