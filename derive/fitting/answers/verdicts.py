"""The verdict on each equation of an answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Literal

import numpy as np
from sympy import Number, Rational, Tuple

from derive.algebra.array_evaluation import Array, EvaluationError
from derive.derivation import Derivation
from derive.fitting.answers.alternatives import iter_alternatives
from derive.fitting.answers.datasets import Dataset, build_stated_dataset, generate_datasets
from derive.fitting.answers.evaluation import Estimates, Reference, evaluate_on
from derive.ir.variables import contains_any, get_name
from derive.models.binder.answers import Equation, Interpretation

AnswerVerdict = Literal["tested", "conditional", "unchecked", "wrong"]

_CASE_COUNT = 90
_SEARCH_CASE_COUNT = 30  # Each needs a numerical optimization.
_MIN_CASE_COUNT = 10
_NAMING_CASE_COUNT = 8
_CLOSED_FORM_TOLERANCE, _SEARCH_TOLERANCE = 1e-8, 1e-5
_PERTURBATION = 1e-7


@dataclass(frozen=True)
class Comparison:
    dataset: Dataset
    estimates: Estimates
    expected: Array
    actual: Array


@dataclass(frozen=True)
class EquationResult:
    interpretation: Interpretation
    verdict: AnswerVerdict
    case_count: int = 0
    is_stated: bool = False  # It was compared on the data of the model text alone.
    is_unique: bool = True
    assumptions: tuple[str, ...] = ()
    reason: str = ""  # Why it is unchecked.
    counterexample: Comparison | None = None
    name: str | None = None  # What a wrong answer is instead.


def check_equations(derivation: Derivation, equations: Sequence[Equation]) -> list[EquationResult]:
    reference = Reference(derivation)
    return [_check_equation(reference, equation) for equation in equations]


def _check_equation(reference: Reference, equation: Equation) -> EquationResult:
    """If the interpretations differ in their verdicts, the right one is conditional."""
    results = [_Tester(reference, each).run() for each in equation]
    right = [each for each in results if each.verdict in ("tested", "conditional")]
    if not right:
        return min(results, key=lambda each: each.verdict == "wrong")
    if len(right) == len(results):
        return right[0]
    assumptions = right[0].interpretation.ambiguities + right[0].assumptions
    return replace(right[0], verdict="conditional", assumptions=assumptions)


class _Tester:
    def __init__(self, reference: Reference, claim: Interpretation) -> None:
        self.reference, self.claim, self.model = reference, claim, reference.derivation.model
        self.is_closed = reference.derivation.form == "closed"

    def run(self) -> EquationResult:
        claim, model = self.claim, self.model
        if self.reference.derivation.form == "unidentifiable":
            return EquationResult(claim, "unchecked", reason="the model is not identifiable")
        if self.reference.derivation.fixed_point:
            reason = "the estimate is the limit of EM iterations, and has no formula"
            return EquationResult(claim, "unchecked", reason=reason)
        is_stated = not model.data or (
            model.has_observed_values and not contains_any(claim.value, model.data)
        )
        try:
            comparisons = list(self._iter_comparisons(is_stated))
        except EvaluationError as error:
            return EquationResult(claim, "unchecked", reason=f"it cannot be evaluated: {error}")
        result = EquationResult(claim, "tested", len(comparisons), is_stated)
        if failures := [each for each in comparisons if not self._is_match(each)]:
            if not self.is_closed and not is_stated and 10 * len(failures) < len(comparisons):
                reason = "it differs from a numerical optimum on a few data sets"
                return replace(result, verdict="unchecked", reason=reason)
            smallest, name = min(failures, key=_rank_counterexample), self._find_name(comparisons)
            return replace(result, verdict="wrong", counterexample=smallest, name=name)
        if len(comparisons) < (1 if is_stated else _MIN_CASE_COUNT):
            reason = "too few data sets were found on which both it and the estimate are defined"
            return replace(result, verdict="unchecked", reason=reason)
        return replace(
            result,
            verdict="conditional" if claim.assumptions else "tested",
            assumptions=claim.assumptions,
            is_unique=all(each.estimates.is_unique for each in comparisons),
        )

    def _iter_datasets(self, is_stated: bool) -> Iterator[Dataset]:
        model = self.model
        bounds = (*(d.low, d.high) for d in map(model.get_domain, model.parameters))
        numbers = Tuple(self.claim.value, *bounds).atoms(Number)
        thresholds = sorted(float(n) for n in numbers if n.is_finite and 1e-6 < abs(n) < 1e6)
        row_count = 1 if self.claim.is_for_one_row else None
        datasets = generate_datasets(model, thresholds, row_count)
        if model.observed_data or (is_stated and model.data):
            is_complete = all(array.base in model.observed_data for array in model.data)
            is_fixed = not model.constants and (is_complete or not model.observed_data)
            for dataset in islice(datasets, None if is_stated and not is_fixed else 1):
                yield build_stated_dataset(model, dataset)
        if not (is_stated and model.data):
            yield from islice(datasets, None if model.data or model.constants else 1)

    def _iter_comparisons(self, is_stated: bool) -> Iterator[Comparison]:
        remaining = _CASE_COUNT if self.is_closed else _SEARCH_CASE_COUNT
        for dataset in self._iter_datasets(is_stated):
            estimates = self.reference.estimate(dataset)
            if estimates and (comparison := self._compare(dataset, estimates)):
                yield comparison
                if not (remaining := remaining - 1):
                    return

    def _compare(self, dataset: Dataset, estimates: Estimates) -> Comparison | None:
        """Return None if `dataset` can neither confirm nor refute the claim."""
        claim = self.claim
        expected = self._evaluate_target(dataset, estimates)
        actual = evaluate_on(claim.value, claim.axes, self.model, dataset, estimates.values)
        if not np.isfinite(expected).all():
            return None
        if not np.isfinite(actual).all() and not self._is_undefined_nearby(dataset, estimates):
            return None
        bounds = claim.target.is_Symbol and estimates.between.get(get_name(claim.target))
        if bounds:
            low, high = bounds
            nearest = np.clip(np.where(np.isnan(actual), expected, actual), low, high)
            expected = np.asarray((nearest, low, high)[claim.side])
        comparison = Comparison(dataset, estimates, expected, actual)
        is_decisive = estimates.is_unique or bounds or self._is_match(comparison)
        return comparison if is_decisive else None

    def _evaluate_target(self, dataset: Dataset, estimates: Estimates) -> Array:
        claim = self.claim
        return evaluate_on(claim.target, claim.axes, self.model, dataset, estimates.values)

    def _is_undefined_nearby(self, dataset: Dataset, estimates: Estimates) -> bool:
        """Whether a non-finite value is due to more than an overflow or a coincidence like 0/0."""
        generator, labels = np.random.default_rng(0), set(map(get_name, self.model.labels))
        values = {
            name: value + generator.uniform(0, _PERTURBATION, value.shape) * (name not in labels)
            for name, value in dataset.values.items()
        }
        has_rows = all(size > 2 for size in dataset.sizes.values())
        is_discrete = any(self.model.get_domain(each).discrete for each in self.model.data)
        nearby = replace(dataset, values=values)
        value = evaluate_on(self.claim.value, self.claim.axes, self.model, nearby, estimates.values)
        return dataset.is_round and has_rows and not is_discrete and not np.isfinite(value).all()

    def _is_match(self, comparison: Comparison) -> bool:
        relative = _CLOSED_FORM_TOLERANCE if self.is_closed else _SEARCH_TOLERANCE
        largest = max((np.abs(v).max() for v in comparison.dataset.values.values()), default=1)
        absolute = 1e-13 * largest**2 + (1e-13 if self.is_closed else relative)
        for text in self.claim.decimals:
            half_unit = 0.500001 * 10.0 ** int(Decimal(text).as_tuple().exponent)
            if abs(self.claim.value) == Rational(text) and _count_digits(text) > 1:
                absolute += half_unit
            elif _count_digits(text) > 2:
                relative += half_unit / float(text)
        return bool(np.allclose(comparison.actual, comparison.expected, relative, absolute))

    def _find_name(self, comparisons: Sequence[Comparison]) -> str | None:
        """Return the first alternative estimator that the answer equals wherever it is defined."""
        sample = [each for each in comparisons if each.dataset.is_round][: 2 * _NAMING_CASE_COUNT]
        for name, estimate in iter_alternatives(self.reference.derivation, self.claim.target):
            matches = []
            for each in sample:
                with np.errstate(all="ignore"):
                    values = estimate(each.dataset, each.estimates.values)
                if values is None:
                    continue
                expected = self._evaluate_target(each.dataset, Estimates(values))
                if np.isfinite(expected).all():
                    matches.append(self._is_match(replace(each, expected=expected)))
                if False in matches:
                    break
            if all(matches) and len(matches) >= min(len(sample) or 1, _NAMING_CASE_COUNT // 2):
                return name
        return None


def _count_digits(decimal: str) -> int:
    return len(Decimal(decimal).as_tuple().digits)


def _rank_counterexample(comparison: Comparison) -> tuple[int, ...]:
    """Prefer the stated data, then round numbers that differ visibly, then three or more rows."""
    dataset = comparison.dataset
    size = max((np.size(value) for value in dataset.values.values()), default=0)
    is_close = np.allclose(comparison.actual, comparison.expected, 1e-3, 0)
    is_finite = np.isfinite(comparison.actual).all()
    return not dataset.is_stated, is_close, not is_finite, not dataset.is_round, size < 3, size
