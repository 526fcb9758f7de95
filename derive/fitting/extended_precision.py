"""Invert an information matrix that is too ill-conditioned for float64.

Forming the matrix squares the condition number of the design, so its entries are recomputed from
the data in extended precision as well.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from mpmath import mp
from sympy import Basic, Symbol

from derive.algebra.array_evaluation import (
    Array,
    ArrayEvaluator,
    EvaluationError,
    get_indices,
    get_key,
)
from derive.algebra.differentiation import differentiate
from derive.algebra.evaluation import evaluate_precisely, find_mpmath_function
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.estimation.objective import get_plates
from derive.inference.flattening import Entries, evaluate_matrix, shift_parameters
from derive.inference.information import derive_observed_information
from derive.ir.reductions import Reduce, ReduceMean, ReduceSum
from derive.ir.variables import get_name
from derive.models.model import Model

_DIGITS = 50
_MAX_TERMS = 500_000
# A pivot of the matrix with unit diagonal is a squared relative distance between score columns.
_SINGULAR_PIVOT = 1e-29
_STABILITY_TOLERANCE = 1e-2

_UNDECIDED = "could not decide whether the information is singular"
_NOT_FINITE = "the information is not finite at the estimate"

_convert_to_mpf = np.vectorize(mp.mpf, otypes=[object])


class InversionError(Exception):
    """The information has no usable inverse. The message is the reason, as a clause."""


class PrecisionUnavailableError(InversionError):
    """The information could not be evaluated in extended precision."""


class _PreciseEvaluator(ArrayEvaluator):
    """Evaluates arrays of mpmath numbers. `weights` maps an axis size to frequency weights."""

    weights: Mapping[Basic, Array] = {}

    def _convert_number(self, number: Basic) -> Any:
        return mp.mpf(float(number)) if number.is_Float else +evaluate_precisely(number, {})

    def _find_function(self, name: str) -> Callable[..., Any] | None:
        function = find_mpmath_function(name)
        return function and np.vectorize(function, otypes=[object])

    def _evaluate_symbol(self, symbol: Symbol) -> Any:
        if symbol in self.weights:
            return self.weights[symbol].sum()
        return super()._evaluate_symbol(symbol) * mp.one

    def _evaluate_aggregate(self, expr: Reduce) -> Array:
        if not isinstance(expr, ReduceSum | ReduceMean):
            raise EvaluationError(f"{type(expr).__name__} has no extended-precision implementation")
        if (weights := self.weights.get(expr.axis.size)) is None:
            return super()._evaluate_aggregate(expr)
        terms = self._evaluate(expr.body) * weights[self._get_positions(expr.axis)]
        total = self._reduce(np.sum, terms, expr.axis)
        return total / weights.sum() if isinstance(expr, ReduceMean) else total


class PreciseInformation:
    """The information of `parameters`: `expected`, or the observed information if that is None."""

    def __init__(
        self, derivation: Derivation, parameters: Sequence[Symbol], expected: Entries | None
    ) -> None:
        self._derivation, self._parameters, self._expected = derivation, parameters, expected

    def factor_covariance(self, is_free: Array, weights: Any, values: Mapping[str, Any]) -> Array:
        """Return F with F Fᵀ the inverse among the `is_free` entries, or raise `InversionError`."""
        try:
            with mp.workdps(_DIGITS):
                point = _build_evaluator(self._derivation.model, weights, values, len(is_free))
                if self._expected is not None:
                    return self._factor_at(self._expected, point, is_free).astype(float)
                return self._factor_observed(point, is_free).astype(float)
        except ZeroDivisionError:
            raise InversionError(_NOT_FINITE) from None
        except EvaluationError, DeriveError, TypeError, ValueError:
            reason = f"{_UNDECIDED}: it cannot be inverted in floating point"
            raise PrecisionUnavailableError(reason) from None

    @cached_property
    def _observed(self) -> Entries:
        return derive_observed_information(self._derivation.model, tuple(self._parameters))

    def _factor_at(self, entries: Entries, point: ArrayEvaluator, is_free: Array) -> Array:
        matrix = evaluate_matrix(entries, self._parameters, point)
        return _factor_inverse(matrix[np.ix_(is_free, is_free)])

    def _factor_observed(self, point: ArrayEvaluator, is_free: Array) -> Array:
        """Accept the inverse only if one more Newton step leaves the variances unchanged.

        On a curved ridge, the smallest curvature is only the error of the estimate.
        """
        factor = self._factor_at(self._observed, point, is_free)
        objective = self._derivation.log_likelihood + self._derivation.log_prior
        derivatives = ((differentiate(objective, p), get_indices(p)) for p in self._parameters)
        gradient = np.hstack([point.evaluate(*each).ravel() for each in derivatives])
        step = np.zeros((len(is_free), 1), object)
        step[is_free, 0] = factor @ (gradient[is_free] @ factor)
        shifted = shift_parameters(point, self._parameters, step)
        with suppress(InversionError):
            refined = self._factor_at(self._observed, shifted, is_free)
            ratios = (refined**2).sum(axis=1) / (factor**2).sum(axis=1)
            if max(abs(ratios - 1)) < _STABILITY_TOLERANCE:
                return refined
        raise InversionError(f"{_UNDECIDED}: its inverse changes within the estimate's error")


def _build_evaluator(
    model: Model, weights: Any, values: Mapping[str, Any], parameter_count: int
) -> _PreciseEvaluator:
    lagged = {element for factor in model.likelihood for element in factor.lagged}
    arrays, sizes = {}, dict[Basic, int]()
    for symbol in (*model.symbols, *lagged):
        array, indices = np.asarray(values[get_name(symbol)], float), get_indices(symbol)
        if not indices:
            array = array.reshape(())
        elif array.ndim:
            array = array.reshape(len(array), *[-1] * (len(indices) - 1))
            # The first rows of a series serve only as lagged values.
            lags = [e.lag for e in lagged if e.axes[0] == indices[0]]
            lag = getattr(symbol, "lag", 0)
            array = array[max(lags, default=0) - lag : len(array) - lag]
            sizes |= zip((index.size for index in indices), array.shape, strict=True)
        arrays[symbol] = array
    row_count = max((sizes[index.size] for index in get_plates(model)), default=1)
    if (row_count + parameter_count) * parameter_count**2 > _MAX_TERMS:
        reason = "it is ill-conditioned, and too large to recompute in extended precision"
        raise PrecisionUnavailableError(f"{_UNDECIDED}: {reason}; center and scale the covariates")
    for symbol, array in arrays.items():
        shape = [sizes.get(index.size, 1) for index in get_indices(symbol)]
        arrays[symbol] = _convert_to_mpf(np.broadcast_to(array, shape))[..., None]
    symbolic = {size: value for size, value in sizes.items() if size.is_Symbol}
    evaluator = _PreciseEvaluator({get_key(s): array for s, array in arrays.items()}, symbolic)
    if weights is not None:
        rows = _convert_to_mpf(np.asarray(weights, float).ravel()[-row_count:])
        evaluator.weights = {index.size: rows for index in get_plates(model)}
    return evaluator


def _factor_inverse(matrix: Array) -> Array:
    """Return F such that F Fᵀ is the inverse of `matrix`, by Gaussian elimination."""
    size = len(matrix)
    if not all(map(mp.isfinite, matrix.flat)):
        raise InversionError(_NOT_FINITE)
    augmented = np.hstack([matrix, np.eye(size)]) * mp.one
    for k in range(size):
        pivot = augmented[k, k]
        if abs(pivot) <= _SINGULAR_PIVOT * abs(matrix[k, k]):
            raise InversionError("the information is singular, to the precision of the data")
        if pivot < 0:
            raise InversionError("the information is not positive definite at the estimate")
        augmented[k + 1 :] -= np.outer(augmented[k + 1 :, k] / pivot, augmented[k])
        augmented[k] /= mp.sqrt(pivot)
    return np.asarray(augmented[:, size:].T)
