"""Test a predicate in several valuations, under each relevant interpretation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from typing import NamedTuple

from derive.checker.binding.arrays import is_capital
from derive.checker.binding.context import Context
from derive.checker.binding.shapes import is_array_notation
from derive.checker.verification.evaluation import choices, mp
from derive.checker.verification.evaluation.choices import (
    DEFAULT_INTERPRETATION,
    Choice,
    Interpretation,
)
from derive.checker.verification.evaluation.evaluator import Budget, BudgetExhaustedError, Evaluator
from derive.checker.verification.evaluation.series import get_size
from derive.checker.verification.evaluation.valuation import Valuation
from derive.checker.verification.evaluation.values import ShapeError, UnsupportedError
from derive.checker.verification.maxima import Maximum
from derive.checker.verification.predicates import Evaluation, Ordered, Predicate
from derive.syntax.tree import Node, Symbol, get_factors, walk

# Step budgets: for the likely interpretations of an obligation, for the others, for finishing a
# test that has begun to pass, and for all searches for a fix.
_STEPS, _UNLIKELY_STEPS, _CONFIRMATION_STEPS, _FIX_STEPS = 60_000, 15_000, 60_000, 160_000
_LIKELY_INTERPRETATIONS = 4
_BUDGET_DECAY = 4  # After a search that runs out of steps, later ones get this many times fewer.
_MAX_INTERPRETATION_COST = 6
_DISCRETE_CHOICES = (choices.BINARY, choices.LABELS, choices.ANY_BINARY, choices.ANY_SIGNS)
TIMEOUT_MESSAGE = "it would take too much work to decide"
ONLY_AS_NUMBERS = "it holds for numbers, and what is known of the matrices does not settle it"
UNDEFINED_MESSAGE = "no values were found at which it is defined"


class TestCase(NamedTuple):
    predicate: Predicate
    left: Node
    right: Node
    interpretation: Interpretation


class TestResult(NamedTuple):
    test_case: TestCase
    evaluation: Evaluation


@dataclass
class SearchResult:
    success: TestResult | None = None
    failures: list[TestResult] = field(default_factory=list)
    inconclusive_reason: str = ""  # Why failures are not conclusive.
    reason: str = ""  # Why the plainest interpretation has no value.
    mismatch: str = ""
    is_partial: bool = False  # The work ran out before the interpretations did.
    gaps: set[Interpretation] = field(default_factory=set)  # Readings that had no value.

    @property
    def is_complete(self) -> bool:
        """Whether everything that the document defines could be brought to bear."""
        return not self.is_partial and not self.gaps & {
            frozenset([choices.DEFINITIONS]),
            frozenset([choices.LATER]),
        }


class RandomTester:
    """Runs the tests of one claim, within one step budget."""

    def __init__(
        self, context: Context, valuations: Sequence[Valuation], cost_factor: int = 1
    ) -> None:
        self.context = context
        self.valuations = valuations
        self.budget = Budget()
        self.fix_steps = _FIX_STEPS
        self._cost_factor = cost_factor  # The budget of a search is divided by it.
        self._evaluators: dict[tuple[Valuation, Interpretation], Evaluator] = {}

    def get_evaluator(self, valuation: Valuation, interpretation: Interpretation) -> Evaluator:
        if (valuation, interpretation) not in self._evaluators:
            self._evaluators[valuation, interpretation] = Evaluator(
                self.context, valuation, interpretation, self.budget
            )
        return self._evaluators[valuation, interpretation]

    def iter_evaluations(
        self, test_case: TestCase, valuations: Sequence[Valuation] | None = None
    ) -> Iterator[Evaluation]:
        for valuation in valuations or self.valuations:
            try:
                yield test_case.predicate.evaluate(
                    self.get_evaluator(valuation, test_case.interpretation),
                    test_case.left,
                    test_case.right,
                )
            except mp.UNDEFINED:
                continue

    def run_test(self, test_case: TestCase) -> tuple[bool | None, Evaluation]:
        """Return whether it holds in all the valuations tried, in none, or (None) in some."""
        seen: list[Evaluation] = []
        for evaluation in self.iter_evaluations(test_case):
            seen.append(evaluation)
            if evaluation.holds != seen[0].holds:
                is_refuted = (
                    isinstance(test_case.predicate, Maximum) and test_case.predicate.is_global
                )
                return (False if is_refuted else None), evaluation
            if evaluation.holds and len(seen) == 1 and not evaluation.vacuous:
                self.budget.steps += _CONFIRMATION_STEPS
            is_thorough = (
                isinstance(test_case.predicate, Ordered)
                or evaluation.left.piecewise
                or evaluation.right.piecewise
                or (evaluation.holds and not test_case.interpretation.isdisjoint(_DISCRETE_CHOICES))
            )
            if not is_thorough and (len(seen) > 1 or not evaluation.holds):
                break
        if not seen or (len(seen) == 1 and seen[0].holds):
            raise UnsupportedError(UNDEFINED_MESSAGE)
        return seen[0].holds, next((a for a in seen if not a.vacuous), seen[0])

    def is_satisfied(self, test_case: TestCase) -> bool:
        try:
            holds, evaluation = self.run_test(test_case)
        except UnsupportedError:
            return False
        return bool(holds) and not evaluation.vacuous

    def search_interpretations(
        self,
        predicates: Sequence[Predicate],
        lefts: Sequence[Node],
        rights: Sequence[Node],
        base: Interpretation = DEFAULT_INTERPRETATION,
        barred: frozenset[Choice] = DEFAULT_INTERPRETATION,
        max_count: int = 24,
    ) -> SearchResult:
        result, tried = SearchResult(), set()
        self.budget.steps = _STEPS // self._cost_factor
        is_likely = True
        try:
            # The likeliest trees under the likeliest interpretations come before any of the others.
            for count, trees in ((min(max_count, _LIKELY_INTERPRETATIONS), 1), (max_count, None)):
                if trees is None:
                    self.budget.steps, is_likely = _UNLIKELY_STEPS // self._cost_factor, False
                for interpretation in islice(
                    self._iter_interpretations(base, barred, result), count
                ):
                    for predicate, right, left in product(
                        predicates, rights[:trees], lefts[:trees]
                    ):
                        key = (id(predicate), id(left), id(right), interpretation)
                        if key not in tried and self._try(
                            TestCase(predicate, left, right, interpretation), result, base
                        ):
                            return result
                        tried.add(key)
        except BudgetExhaustedError:
            if is_likely:
                self._cost_factor *= _BUDGET_DECAY
                self.fix_steps //= 2
            result.is_partial = True
            result.reason = result.reason or TIMEOUT_MESSAGE
        return result

    def reset_budget(self) -> None:
        self.budget.steps = _STEPS

    def _iter_interpretations(
        self, base: Interpretation, barred: frozenset[Choice], result: SearchResult
    ) -> Iterator[Interpretation]:
        """Yield interpretations by increasing cost, adding the choices that tests offer."""
        waiting, tried = [base], {base}
        while waiting:
            # Arrays that do not fit were probably never arrays.
            waiting.sort(
                key=lambda r: (
                    _compute_cost(r) - 5 * (choices.SCALARS in r and bool(result.mismatch))
                )
            )
            yield (interpretation := waiting.pop(0))
            for choice in self.get_offered_choices(interpretation):
                wider = interpretation | {choice}
                if (
                    choice not in barred
                    and wider not in tried
                    and _compute_cost(wider - base) <= _MAX_INTERPRETATION_COST
                ):
                    tried.add(wider)
                    waiting.append(wider)

    def describe_sizes(self, names: set[str]) -> str:
        ev = self.get_evaluator(self.valuations[0], DEFAULT_INTERPRETATION)
        return ", ".join(f"${name}$ = {get_size(ev, name)}" for name in sorted(names))

    def get_offered_choices(self, interpretation: Interpretation) -> list[Choice]:
        mine = (ev for (_, other), ev in self._evaluators.items() if other == interpretation)
        return [*ev.met for ev in mine]

    def _try(self, test_case: TestCase, result: SearchResult, base: Interpretation) -> bool:
        extra = test_case.interpretation - base
        is_special = any(choice.special for choice in extra) or choices.SAME_HATS in extra
        try:
            holds, evaluation = self.run_test(test_case)
        except UnsupportedError as error:
            result.gaps.add(test_case.interpretation)
            result.reason = result.reason or str(error)
            if isinstance(error, ShapeError) and not extra:
                result.mismatch = str(error)
            return False
        if holds is None:
            if not is_special:
                result.inconclusive_reason = (
                    result.inconclusive_reason or "it holds for some values and not for others"
                )
        elif not holds:
            result.failures.append(TestResult(test_case, evaluation))
        elif choices.INSIDE in extra and evaluation.left.indicators and evaluation.right.indicators:
            pass  # The indicators themselves are what is claimed.
        elif choices.SCALARS in extra and any(
            map(_needs_arrays, (test_case.left, test_case.right))
        ):
            if extra <= {choices.SCALARS, choices.SAME_HATS}:  # As numbers, a fit has no residual.
                result.inconclusive_reason = ONLY_AS_NUMBERS
        elif not evaluation.vacuous or extra <= {choices.DEFINITIONS, choices.LATER}:
            result.success = TestResult(test_case, evaluation)
        return result.success is not None


def _needs_arrays(member: Node) -> bool:
    """Return whether it says more of matrices than of numbers, which commute."""
    for node in walk(member):
        capitals = (f for f in get_factors(node) if isinstance(f, Symbol) and is_capital(f))
        if (is_array_notation(node) and not isinstance(node, Symbol)) or len(list(capitals)) > 1:
            return True
    return False


def _compute_cost(interpretation: Interpretation) -> int:
    return sum(choice.cost for choice in interpretation)
