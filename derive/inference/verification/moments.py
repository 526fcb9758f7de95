"""Check the exact bias and variance of an estimate by seeded simulation."""

from collections.abc import Callable, Iterable
from operator import methodcaller

import numpy as np
from sympy import Basic, Expr, Symbol

from derive.algebra.array_evaluation import (
    Array,
    ArrayEvaluator,
    EvaluationError,
    get_indices,
    get_key,
)
from derive.derivation import ClosedFormStage, Derivation
from derive.inference.verification.comparison import (
    NoisyEvaluator,
    Verdict,
    combine_verdicts,
    compare_formula,
    run_check,
)
from derive.models.model import Factor, Model

_SAMPLE_COUNT = 10_000
# In standard errors. The first pass is strict, because failing it only causes a larger simulation.
_SCREENING_THRESHOLD = 2.5
_REJECTION_THRESHOLD = 5.5
_DISCRETIZATION_ERROR = 2e-3  # Relative to the standard deviation of the simulated values.
_MAX_OUTLIER_SHARE = 0.2


def compute_estimates(derivation: Derivation, valuation: ArrayEvaluator) -> ArrayEvaluator:
    """Return `valuation` with each parameter replaced by its estimate from the data in it."""
    for stage in derivation.stages:
        if not isinstance(stage, ClosedFormStage):
            raise EvaluationError(f"{stage.parameters} have no closed form")
        estimate = valuation.evaluate(stage.value, get_indices(stage.parameter))
        valuation = valuation.replace_values({get_key(stage.parameter): estimate})
    return valuation


def check_moments(
    model: Model,
    derivation: Derivation,
    parameter: Symbol,
    mean: Expr,
    bias: Expr,
    variance: Expr | None,
    conditions: Iterable[Basic],
) -> Verdict:
    """Compare the formulas for the estimate of `parameter` with its values on simulated data.

    `derivation` is the component of `model` with `parameter`. Only its variables are redrawn.
    """
    indices = get_indices(parameter)
    generator = np.random.default_rng(0)

    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        sample_count = _SAMPLE_COUNT * resolution
        threshold = _SCREENING_THRESHOLD if resolution == 1 else _REJECTION_THRESHOLD
        data = _draw_data(derivation.model.likelihood, valuation, sample_count, generator)
        batches = (
            {key: array[..., start : start + _SAMPLE_COUNT] for key, array in data.items()}
            for start in range(0, sample_count, _SAMPLE_COUNT)
        )
        fits = (compute_estimates(derivation, valuation.replace_values(each)) for each in batches)
        estimates = np.concatenate([fit.values[get_key(parameter)] for fit in fits], axis=-1)
        # A formula may read the number of multinomial trials from the data.
        valuation = valuation.replace_values({key: batch[..., :1] for key, batch in data.items()})
        noisy = compute_estimates(derivation, NoisyEvaluator(valuation.values, valuation.sizes))
        error = abs(noisy.values[get_key(parameter)] - estimates[..., :1])[..., 0]
        if not (error <= _DISCRETIZATION_ERROR * estimates.std(axis=-1)).all():
            return Verdict.UNDECIDED  # The covariates are nearly collinear at this valuation.
        squares = (estimates - estimates.mean(axis=-1, keepdims=True)) ** 2
        pairs = [(mean, estimates), (bias + parameter, estimates), (variance, squares)]
        return combine_verdicts(
            _compare_mean(methodcaller("evaluate", formula, indices), valuation, samples, threshold)
            for formula, samples in pairs
            if formula is not None
        )

    return run_check(f"bias and variance of {get_key(parameter)}", model, check, conditions)


def _draw_data(
    factors: Iterable[Factor],
    valuation: ArrayEvaluator,
    sample_count: int,
    generator: np.random.Generator,
) -> dict[str, Array]:
    """Return a batch of data sets. Factors on subsets each fill their own rows of a variable."""
    data: dict[str, Array] = {}
    for factor in factors:
        x, key = factor.variable, get_key(factor.variable)
        samples = factor.distribution.draw_samples(x, valuation, sample_count, generator)
        mask = valuation.evaluate_mask(get_indices(x))
        data[key] = np.where(mask, samples, data.get(key, valuation.values[key]))
    return data


def _compare_mean(
    formula: Callable[[ArrayEvaluator], Array],
    valuation: ArrayEvaluator,
    samples: Array,
    threshold: float,
) -> Verdict:
    mean = samples.mean(axis=-1)
    squares = (samples - mean[..., None]) ** 2
    if (squares.max(axis=-1) > _MAX_OUTLIER_SHARE * squares.sum(axis=-1)).any():
        return Verdict.UNDECIDED  # The tail is too heavy for a standard error to be reliable.
    factor = threshold / np.sqrt(samples.shape[-1]) + _DISCRETIZATION_ERROR
    tolerance = factor * np.sqrt(squares.mean(axis=-1)) + 1e-12 * abs(mean)
    return compare_formula(formula, valuation, mean[..., None], tolerance[..., None])
