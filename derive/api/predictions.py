"""What a fit computes from its covariance and its fitted distribution."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from derive.errors import DeriveError
from derive.fitting import Functions
from derive.fitting.arguments import Arguments
from derive.inference import derive_transformed
from derive.ir.variables import get_name
from derive.runtime.checks import Array
lazy from derive.fitting import entries
lazy from derive.fitting.covariance import MAX_ENTRIES, compute_sandwich
lazy from derive.fitting.covariates import bind_covariates
lazy from derive.fitting.evaluation import RowEvaluator, unflatten
lazy from derive.fitting.frozen import FrozenDistribution
lazy from derive.fitting.response import Response

_INTERVALS = (None, "confidence", "prediction")


class Predictions:
    """A base class of `Fit`."""

    params: dict[str, Any]
    stderr: dict[str, Any]
    is_robust = False  # Whether `covariance` and `stderr` come from the sandwich.
    _functions: Functions
    _arguments: Arguments

    def _get_values(self) -> dict[str, Any]:
        raise NotImplementedError

    def entries(self) -> Iterator[tuple[str, str, tuple[int, ...]]]:
        raise NotImplementedError

    @cached_property
    def covariance(self) -> Array:
        """The covariance matrix of the estimates. Its rows follow `params`, flattened."""
        if (count := sum(map(np.size, self.params.values()))) > MAX_ENTRIES:
            message = f"a covariance matrix may have {MAX_ENTRIES:,} rows, but this has {count:,}"
            raise DeriveError(message)
        return self._functions.compute_covariance(self._arguments.weights, **self._get_values())

    def robust(self, cluster: Any = None) -> Self:
        """This fit with sandwich errors. `cluster` has a label for each row."""
        rows, weights = self.build_row_evaluator(), self._arguments.weights
        derivation = self._functions.derivation
        return self.replace_covariance(
            compute_sandwich(derivation, rows, self.covariance, weights, cluster)
        )

    def replace_covariance(self, sandwich: Array) -> Self:
        result = object.__new__(type(self))
        vars(result).update(vars(self))
        result.covariance, result.is_robust = sandwich, True
        result.stderr = unflatten(np.sqrt(np.diag(sandwich)), self.params)
        return result

    def predict(self, table: Any = None, /, **values: Any) -> Any:
        """The mean of the response at new covariates, or by default in the fitted rows.

        With `interval="confidence"` or `"prediction"` and a `level`, also the interval's ends.
        """
        interval, level = self._pop(values, "interval"), self._pop(values, "level", 0.95)
        if interval not in _INTERVALS:
            message = f'interval must be "confidence" or "prediction", but it is {interval!r}'
            raise DeriveError(message)
        if not (isinstance(level, int | float) and 0 < level < 1):
            raise DeriveError(f"level must lie between 0 and 1, but it is {level!r}")
        response, rows = self._bind_response(table, values)
        if interval == "confidence":
            return response.compute_confidence_interval(rows, self.covariance, level)
        if interval == "prediction":
            return response.compute_prediction_interval(rows, self.covariance, level)
        return response.compute_mean(rows)

    def distribution(self, table: Any = None, /, **values: Any) -> FrozenDistribution:
        """The fitted distribution of the response, at covariates that are given as to `predict`."""
        response, rows = self._bind_response(table, values)
        return response.freeze(rows)

    def residuals(self, kind: str = "response", response: str | None = None) -> Array:
        """The residual of each row: "response", "pearson" or "quantile"."""
        model = self._functions.derivation.model
        return Response(model, response).compute_residuals(self.build_row_evaluator(), kind)

    def build_row_evaluator(self) -> RowEvaluator:
        """An evaluator of the model's expressions in each fitted row."""
        return RowEvaluator(self._functions.derivation.model, self._get_values())

    def _estimate_function(self, text: str) -> tuple[float, float]:
        derivation = self._functions.derivation
        has_entries = entries.has_entries(text, derivation.model) and not derivation.model.priors
        if not (has_entries or self.is_robust):
            weights = self._arguments.weights
            return self._functions.estimate_function(text, weights, **self._get_values())
        covariance, labels = self.covariance, [label for label, _, _ in self.entries()]
        function = (
            entries.bind_entries(text, derivation.model, labels)
            if has_entries
            else derive_transformed(derivation, text).function
        )
        return entries.estimate_function(function, self.build_row_evaluator(), labels, covariance)

    def _bind_response(self, table: Any, values: dict[str, Any]) -> tuple[Response, RowEvaluator]:
        model, program = self._functions.derivation.model, self._functions.program
        response = Response(model, self._pop(values, "response"))
        if table is None and not values:
            return response, self.build_row_evaluator()
        response.validate_new_rows()
        new = bind_covariates(model, program, self._arguments, response.covariates, table, values)
        return response, RowEvaluator(model, new | self.params)

    def _pop(self, values: dict[str, Any], option: str, default: Any = None) -> Any:
        """Remove an option, which takes an underscore if the model has an input of that name."""
        is_taken = option in map(get_name, self._functions.program.inputs)
        return values.pop(option + "_" * is_taken, default)
