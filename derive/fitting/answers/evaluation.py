"""The values of a derived estimator, and of any expression, on a data set."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sympy import Basic, Expr

from derive.algebra.array_evaluation import Array, ArrayEvaluator
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.estimation.observations.evaluation import Observations
from derive.fitting.answers.datasets import Dataset, get_lag
from derive.fitting.arguments import bind
from derive.fitting.functions import Functions
from derive.ir.axes import Axis
from derive.ir.reductions import LowerQuantile, Quantile, Reduce
from derive.models.model import Model


class Estimates(NamedTuple):
    values: Mapping[str, Any]
    is_unique: bool = True
    between: Mapping[str, tuple[Any, Any]] = frozendict()  # The intervals of maxima.


class Reference:
    """A derivation as a function of data sets."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation = derivation
        self._functions: dict[bool, Functions] = {}

    def estimate(self, dataset: Dataset) -> Estimates | None:
        """Return None if `dataset` is invalid, or has no maximum."""
        derivation = self.derivation
        is_summary = dataset.is_stated and not derivation.model.observed_data
        if is_summary not in self._functions:
            instance = is_summary and derivation.instance
            self._functions[is_summary] = Functions(instance or derivation)
        functions = self._functions[is_summary]
        try:
            arguments = bind(functions.program, functions.encode, (), dataset.values)
            result = functions.estimates(None, **arguments.data, **arguments.constants)
        except DeriveError:
            return None
        is_unique = bool(np.all(getattr(result, "unique", True)))
        return Estimates(dict(result), is_unique, getattr(result, "between", {}))


class _Evaluator(ArrayEvaluator):
    """Also evaluates the unweighted quantiles that make a median."""

    def _evaluate_aggregate(self, expr: Reduce) -> Array:
        if not isinstance(expr, Quantile):
            return super()._evaluate_aggregate(expr)
        method: Any = "lower" if isinstance(expr, LowerQuantile) else "higher"

        def compute_quantile(body: Array, **options: Any) -> Any:
            return np.quantile(body, float(expr.level), method=method, **options)

        return self._reduce(compute_quantile, self._evaluate(expr.body), expr.axis)


def evaluate_on(
    expr: Expr, axes: tuple[Axis, ...], model: Model, dataset: Dataset, estimates: Mapping[str, Any]
) -> Array:
    """Return `expr` along `axes`, with each parameter at its estimate.

    Raises `EvaluationError` if it needs data that stated summaries do not determine.
    """
    if dataset.is_stated and not model.observed_data:
        expr = Observations(model).evaluate(expr)
    named = {**dataset.values, **estimates}
    values = {name: np.asarray(value, float)[..., None] for name, value in named.items()}
    sizes: dict[Basic, int] = dict(dataset.sizes)
    if lag := get_lag(model):
        for name in (array.base for array in model.data):
            series = values[name]
            values |= {f"{name}[-{k}]": series[lag - k : -k] for k in range(1, lag + 1)}
            values[name] = series[lag:]
    try:
        return _Evaluator(values, sizes).evaluate(expr, axes)[..., 0]
    except np.linalg.LinAlgError, IndexError:  # A singular matrix, or x_3 in a sample of 2.
        return np.full(_Evaluator(values, sizes).get_shape(axes), np.nan)
