"""Run a check at several valuations, and report a disagreement."""

import warnings
from collections.abc import Callable, Iterable
from enum import Enum, auto
from itertools import islice

import numpy as np
from sympy import Basic

from derive.algebra.array_evaluation import Array, ArrayEvaluator, EvaluationError
from derive.errors import VerificationWarning
from derive.inference.verification.valuations import generate_valuations
from derive.ir.reductions import Reduce
from derive.models.model import Model

REJECTION_REASON = "the derived formula disagrees with a numerical evaluation"

_VALUATION_COUNT = 3
_MAX_VALUATIONS = 8
_REFINEMENT = 8
_ROUNDING_NOISE = 1e-13
_MAX_ROUNDING_ERROR = 0.01


class Verdict(Enum):
    AGREES = auto()
    DISAGREES = auto()
    UNDECIDED = auto()


# Takes a valuation and a multiplier for the number of nodes or samples.
Check = Callable[[ArrayEvaluator, int], Verdict]


class NoisyEvaluator(ArrayEvaluator):
    """Perturbs each sum and product, to show how far rounding errors can move a result."""

    def _evaluate_node(self, expr: Basic) -> Array:
        value = np.asarray(super()._evaluate_node(expr))
        if not (expr.is_Add or expr.is_Mul or isinstance(expr, Reduce)):
            return value
        noise = np.random.default_rng(len(self._cache)).standard_normal(value.shape)
        return np.asarray(value * (1 + _ROUNDING_NOISE * noise))


def compare_values(actual: Array, expected: Array, tolerance: Array | float) -> Verdict:
    """Compare a formula's value, `actual`, with a numerical one. NaN in `actual` disagrees."""
    if not (np.isfinite(expected).all() and np.isfinite(tolerance).all()):
        return Verdict.UNDECIDED
    return Verdict.AGREES if (abs(actual - expected) <= tolerance).all() else Verdict.DISAGREES


def compare_formula(
    formula: Callable[[ArrayEvaluator], Array],
    valuation: ArrayEvaluator,
    expected: Array,
    tolerance: Array | float,
) -> Verdict:
    """Like `compare_values`, but undecided if rounding in `formula` can explain a disagreement."""
    actual = formula(valuation)
    verdict = compare_values(actual, expected, tolerance)
    if verdict is not Verdict.DISAGREES:
        return verdict
    perturbed = formula(NoisyEvaluator(valuation.values, valuation.sizes))
    if np.isfinite(actual).all() or np.isfinite(perturbed).all():
        error = abs(perturbed - actual)
        is_stable = error <= _MAX_ROUNDING_ERROR * abs(actual)
        if not (is_stable & (abs(actual - expected) > tolerance + error)).any():
            return Verdict.UNDECIDED
    return verdict


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """Return DISAGREES if any verdict does, and otherwise AGREES if any does."""
    distinct = set(verdicts)
    ranked = (Verdict.DISAGREES, Verdict.AGREES)
    return next((verdict for verdict in ranked if verdict in distinct), Verdict.UNDECIDED)


def run_check(
    subject: str, model: Model, check: Check, conditions: Iterable[Basic] = ()
) -> Verdict:
    """Run `check` at valuations of `model` that satisfy `conditions`.

    A disagreement counts only if it persists at a higher resolution. It then emits a
    `VerificationWarning` that names `subject`.
    """
    agreement_count = 0
    try:
        with np.errstate(all="ignore"):
            for valuation in islice(generate_valuations(model, conditions), _MAX_VALUATIONS):
                verdict = check(valuation, 1)
                if verdict is Verdict.DISAGREES:
                    verdict = check(valuation, _REFINEMENT)
                if verdict is Verdict.DISAGREES:
                    message = f"the {subject} of {model.text!r} is withheld: {REJECTION_REASON}"
                    warnings.warn(message, VerificationWarning, stacklevel=2)
                    return verdict
                agreement_count += verdict is Verdict.AGREES
                if agreement_count == _VALUATION_COUNT:
                    break
    except EvaluationError, np.linalg.LinAlgError:
        pass
    return Verdict.AGREES if agreement_count else Verdict.UNDECIDED
