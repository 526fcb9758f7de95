"""The objective of a fit, compiled for plotting by the code generator that made the fit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np
from sympy import Add, Basic, Expr, Symbol

from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.fitting import Functions
from derive.ir.domains import Domain
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name
from derive.models.model import Factor
from derive.printing import latex
from derive.syntax.unicode import to_unicode

Values = Mapping[str, Any]
Objective = Callable[[Values], float]

_DROP = 4.5  # A window reaches past where the log has fallen by this much: 3 standard errors.
_VALUES_READ = 1e8  # Grids get coarser as the data grow, to keep a picture within seconds.


class Fitted(Protocol):
    """What a picture needs of a fit."""

    derivation: Derivation
    params: dict[str, Any]
    data: dict[str, Any]
    constants: dict[str, Any]
    weights: Any
    loglik_trace: Any

    @property
    def latent(self) -> dict[str, Any]: ...

    @property
    def stderr(self) -> dict[str, Any]: ...

    @property
    def n(self) -> float: ...

    @property
    def levels(self) -> dict[str, list[Any]]: ...

    def intervals(self) -> dict[str, tuple[Any, Any]]: ...

    def predict(self, table: Any = None, /, **values: Any) -> Any: ...

    def distribution(self, table: Any = None, /, **values: Any) -> Any: ...

    def residuals(self, kind: str) -> Any: ...

    def build_surface(self) -> Any: ...


@dataclass(frozen=True)
class Coordinate:
    """One estimated number: a scalar parameter, or one entry of an array."""

    name: str
    index: tuple[int, ...]
    range: Domain
    on_simplex: bool

    @property
    def label(self) -> str:
        return format_label(Symbol(self.name)) + "".join(f"[{k}]" for k in self.index)

    def get_value(self, values: Values) -> float:
        return float(np.asarray(values[self.name])[self.index])

    def replace_value(self, values: Values, to: float) -> Values:
        """`values` with this entry changed. On a simplex the others keep their proportions."""
        array = np.array(values[self.name], dtype=float)
        if self.on_simplex:
            array *= (1 - to) / (1 - array[self.index])
        array[self.index] = to
        return {**values, self.name: array[()]}


def format_label(expr: Basic) -> str:
    return to_unicode(latex(expr))


def format_name(array: Gather) -> str:
    return format_label(Symbol(array.base))


class FitObjective:
    """The log-likelihood and the log prior around an estimate: −∞ where the model forbids."""

    def __init__(self, fit: Fitted) -> None:
        self.fit, self.model = fit, fit.derivation.model
        self.functions = Functions(fit.derivation)
        self.entries = list(self._iter_coordinates())
        ranges = (self.model.get_domain(p).build_relations(p) for p in self.model.parameters)
        limits = [*self.model.requirements, *(*pair for pair in ranges)]
        derivation, model = fit.derivation, self.model
        self.log_likelihood = self._compile_objective(
            derivation.log_likelihood, model.likelihood, limits
        )
        self.log_prior = self._compile_objective(derivation.log_prior, model.priors, [])

    def log_posterior(self, params: Values) -> float:
        return self.log_likelihood(params) + self.log_prior(params)

    def compile_at_estimate(self, expr: Expr) -> Callable[..., Any]:
        """`expr` at the estimate, as a function of any data that are to replace the fit's."""
        function, fit = self.functions.compile_evaluator({"value": expr}), self.fit
        values = fit.data | fit.constants | fit.params
        return lambda **data: function(None, **values | data)["value"]

    def find_window(
        self, entry: Coordinate, function: Objective, centre: Values
    ) -> tuple[float, float]:
        """The interval around `centre` that is worth drawing."""
        middle, error = entry.get_value(centre), np.nan_to_num(entry.get_value(self.fit.stderr))
        reaches = [
            max(1.1 * _find_half_width(entry, function, centre, side), 3.3 * error)
            for side in (-1, 1)
        ]
        least = 0.2 * max(reaches) or 1.0  # Also shows a little of the far side of a cliff.
        low, high = middle - max(reaches[0], least), middle + max(reaches[1], least)
        ends = entry.range.low, entry.range.high
        return (
            max(low, float(ends[0])) if ends[0].is_number else low,
            min(high, float(ends[1])) if ends[1].is_number else high,
        )

    def make_grid(self, entry: Coordinate, window: tuple[float, float], dimensions: int = 1) -> Any:
        affordable = _VALUES_READ / sum(map(np.size, self.fit.data.values()), 1)
        count = np.clip(affordable ** (1 / dimensions), 15, 400 if dimensions == 1 else 71)
        points, estimate = np.linspace(*window, int(count)), entry.get_value(self.fit.params)
        points[np.abs(points - estimate).argmin()] = estimate  # The peak may be a kink or a cliff.
        return np.unique(np.round(points) if entry.range.integer else points)

    def _iter_coordinates(self) -> Iterator[Coordinate]:
        for parameter in self.model.parameters:
            name, bounds = get_name(parameter), self.model.get_domain(parameter)
            if parameter not in self.model.covariances:
                for index in np.ndindex(np.shape(self.fit.params[name])):
                    yield Coordinate(name, index, bounds, parameter in self.model.simplexes)

    def _compile_objective(
        self, value: Expr, factors: tuple[Factor, ...], limits: list[Basic]
    ) -> Objective:
        limits = limits + [*factor.support.build_relations(factor.variable) for factor in factors]
        moving = (each for each in limits if each.free_symbols & set(self.model.parameters))
        breaches = (reduce(ReduceSum, get_free_axes(each), 1 - Indicator(each)) for each in moving)
        function = self.functions.compile_evaluator({"value": value, "breaches": Add(*breaches)})

        def evaluate(params: Values) -> float:
            try:
                found = function(self.fit.weights, **self.fit.data, **self.fit.constants, **params)
            except DeriveError:
                return -np.inf
            is_valid = found["breaches"] < 1e-9 and not np.isnan(found["value"])
            return float(found["value"]) if is_valid else -np.inf

        return evaluate


def evaluate_slice(entry: Coordinate, function: Objective, centre: Values, points: Any) -> Any:
    return np.array([function(entry.replace_value(centre, point)) for point in points])


def _find_half_width(entry: Coordinate, function: Objective, centre: Values, side: int) -> float:
    """How far one can go before the height has dropped, by bisection on a log scale."""
    middle, floor = entry.get_value(centre), function(centre) - _DROP
    near, far = 1e-13 * (abs(middle) or 1), 1e6 * max(abs(middle), 1)
    if function(entry.replace_value(centre, middle + side * far)) > floor:  # It never drops.
        return 2 * max(abs(middle), 1)
    for _ in range(12):
        step = np.sqrt(near) * np.sqrt(far)
        is_high = function(entry.replace_value(centre, middle + side * step)) > floor
        near, far = (step, far) if is_high else (near, step)
    return float(far)
