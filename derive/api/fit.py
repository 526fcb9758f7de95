"""An estimator applied to data: `Fit` for one sample, and `GroupedFit` for many."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from html import escape
from itertools import islice
from operator import methodcaller
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from derive.api import pickling
from derive.api.predictions import Predictions
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.fitting import Functions
from derive.fitting.arguments import Arguments, bind, count_observations
from derive.fitting.em import EmFunctions
from derive.fitting.groups import Function, Groups
from derive.fitting.indexing import (
    count_free_entries,
    find_axis_labels,
    get_axes,
    get_levels,
    iter_entries,
)
from derive.fitting.starts import bind_start
from derive.fitting.wald import compute_p_value, compute_z_values, describe_errors
from derive.inference.intervals import validate_request
from derive.ir.variables import get_name
from derive.rendering.figures import (
    ESTIMATE_HEADINGS,
    align_table,
    drop_empty_tests,
    format_estimate_row,
    format_number,
    format_totals,
)
from derive.runtime.checks import Array
from derive.runtime.optimize.starts import GIVEN_START
lazy from derive.fitting.intervals import compute_intervals
lazy from derive.fitting.posterior import FittedPosterior
lazy from derive.fitting.surface import Surface
lazy from derive.rendering.plots import plot_fit

_MAX_TABLE_ROWS = 20
_MAX_TABLE_COLUMNS = 12


class Estimate(NamedTuple):
    value: float
    stderr: float


class Fitter:
    """Fits one derivation to any number of data sets. `function` is the plain `estimate`."""

    def __init__(self, derivation: Derivation, general: Derivation | None = None) -> None:
        self._functions = (EmFunctions if derivation.fixed_point else Functions)(derivation)
        self._functions.general = general or derivation
        self.function = self._functions.standalone

    def fit(self, /, *data: Any, **values: Any) -> Fit | GroupedFit:
        """Estimate from arrays and constants, or from one table; `by`, `weights` and `start` are
        options."""
        program = self._functions.program
        start = values.pop("start" + "_" * ("start" in map(get_name, program.inputs)), None)
        arguments = bind(program, self._functions.encode, data, values)
        if start is not None:
            start = bind_start(self._functions.derivation.model, start)
            arguments = replace(arguments, start=start)
        return (GroupedFit if arguments.by else Fit)(self._functions, arguments)

    def load_fit(self, state: Mapping[str, Any]) -> Fit | GroupedFit:
        """Return the fit with the pickled `state`. Only groups are fitted again."""
        arguments = pickling.load_arguments(state["arguments"])
        if arguments.by:
            return GroupedFit(self._functions, arguments)
        fit = Fit(self._functions, arguments, pickling.load_estimates(state["estimates"]))
        vars(fit).update(state["totals"])
        return fit if state["sandwich"] is None else fit.replace_covariance(state["sandwich"])


class _Result:
    """The base of `Fit` and `GroupedFit`. Results other than the estimates are computed lazily."""

    params: dict[str, Any]
    stderr: dict[str, Any]
    loglik: Any
    n: Any
    estimator: Any = None  # The `Estimator` whose `fit` returned this.

    def __init__(self, functions: Functions, arguments: Arguments) -> None:
        self._functions = functions
        self._arguments = arguments
        self.derivation = functions.derivation
        self.data = arguments.data
        self.constants = arguments.constants
        self.weights = arguments.weights

    @cached_property
    def levels(self) -> dict[str, list[Any]]:
        """The levels of each array of labels. `data` holds their positions in these lists."""
        return get_levels(self._functions.program, self.constants)

    @property
    def aic(self) -> Any:
        return 2 * self.parameter_count - 2 * self.loglik

    @property
    def bic(self) -> Any:
        log_size = np.log(np.where(self.n > 0, self.n, np.nan))
        return _unwrap_scalar(self.parameter_count * log_size - 2 * self.loglik)

    @property
    def z_values(self) -> dict[str, Any]:
        """The Wald statistic for the value 0, or NaN where that is not inside the range."""
        found = compute_z_values(self.derivation.model, self.params, self.stderr)
        return {name: _unwrap_scalar(z) for name, z in found.items()}

    @property
    def p_values(self) -> dict[str, Any]:
        """The two-sided p-value of each of `z_values`."""
        return {name: _unwrap_scalar(compute_p_value(z)) for name, z in self.z_values.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        if self.estimator is None:
            raise DeriveError("only a fit that an estimator's `fit` returned can be pickled")
        return methodcaller("load_fit", self._dump_state()), (self.estimator,)

    def _dump_state(self) -> dict[str, Any]:
        arguments = pickling.dump_arguments(self._arguments)
        return {"version": pickling.FORMAT_VERSION, "arguments": arguments}

    def intervals(self, level: float = 0.95, method: str = "wald") -> dict[str, tuple[Any, Any]]:
        """Confidence intervals within each parameter's range: "wald", "profile" or "exact"."""
        validate_request(self.derivation, level, method)
        if method != "wald":
            return self._compute_intervals(level, method)
        reach, model = NormalDist().inv_cdf((1 + level) / 2), self.derivation.model
        found = {}
        for parameter in model.parameters:
            name, bounds = get_name(parameter), model.get_domain(parameter)
            least = float(bounds.low) if bounds.low.is_number else None
            most = float(bounds.high) if bounds.high.is_number else np.inf
            ends = (self.params[name] + side * reach * self.stderr[name] for side in (-1, 1))
            low, high = (_unwrap_scalar(np.clip(end, least, most)) for end in ends)
            found[name] = (low, high)
        return found

    def _compute_intervals(self, level: float, method: str) -> dict[str, tuple[Any, Any]]:
        raise NotImplementedError

    @property
    def parameter_count(self) -> int:
        """The number of free parameters."""
        model = self.derivation.model
        return sum(
            count_free_entries(model, p, self._get_shape(get_name(p))) for p in model.parameters
        )

    def _get_shape(self, name: str) -> tuple[int, ...]:
        return tuple(np.shape(self.params[name]))

    def entries(
        self, column_names: Mapping[str, Sequence[str]] | None = None
    ) -> Iterator[tuple[str, str, tuple[int, ...]]]:
        """Yield the label, such as `mu[elm]`, the name and the index of each estimated number.

        `column_names` has the headings of matrices that were passed without them.
        """
        for name in self.params:
            yield from self._iter_entries(name, column_names)

    def _iter_entries(
        self, name: str, column_names: Mapping[str, Sequence[str]] | None = None
    ) -> Iterator[tuple[str, str, tuple[int, ...]]]:
        program, columns = self._functions.program, column_names or self._arguments.column_names
        axes = zip(get_axes(program.results[name]), self._get_shape(name), strict=False)
        labels = [
            find_axis_labels(program, self.constants, columns, a) or range(n) for a, n in axes
        ]
        return iter_entries(name, labels)

    def _build_summary(self) -> tuple[list[list[str]], list[str]]:
        """Return a table whose first row is its header, and the lines that follow it."""
        raise NotImplementedError

    def __str__(self) -> str:
        table, lines = self._build_summary()
        return "\n".join([*align_table(table), "", *lines])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        (header, *rows), lines = self._build_summary()

        def format_row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        body = "".join(format_row(cells, "td") for cells in rows)
        table = f"<table><thead>{format_row(header, 'th')}</thead><tbody>{body}</tbody></table>"
        return f"{table}<p>{'<br>'.join(map(escape, lines))}</p>"


class Fit(_Result, Predictions):
    """The estimates for one data set.

    If `unique` is False they are one maximum of several, and `between` holds the interval of
    maxima where there is one. `notes` says why, and why any standard error is NaN.
    """

    def __init__(
        self, functions: Functions, arguments: Arguments, found: Mapping[str, Any] | None = None
    ) -> None:
        """`found` has the estimates, if they are known already."""
        super().__init__(functions, arguments)
        try:
            with GIVEN_START.set(dict(arguments.start)):
                found = found or functions.estimates(self.weights, **self.data, **self.constants)
        except DeriveError as error:
            raise arguments.locate_error(error) from None
        self._uniqueness_notes: list[str] = getattr(found, "notes", [])
        self.params, self._estimates = dict(found), found
        self.loglik_trace: Array | None = getattr(found, "loglik_trace", None)
        self.unique = bool(np.all(getattr(found, "unique", True)))
        self.between: dict[str, tuple[float, float]] = getattr(found, "between", {})

    @cached_property
    def n(self) -> int | float:
        size = float(count_observations(self._functions.program, self._arguments))
        return int(size) if size.is_integer() else size

    @cached_property
    def loglik(self) -> float:
        return float(self._functions.compute_loglik(self.weights, **self._get_values())["loglik"])

    @cached_property
    def stderr(self) -> dict[str, Any]:  # type: ignore[override]
        found = self._functions.compute_stderr(self.weights, **self._get_values())
        return {name: _unwrap_scalar(found[name]) for name in self.params}

    @cached_property
    def latent(self) -> dict[str, Array]:
        """The posterior of each latent variable: class probabilities, or means if continuous."""
        return self._functions.compute_latent(self.weights, **self._get_values())

    @property
    def notes(self) -> list[str]:
        spans = [
            f"every {label} from {low:.10g} to {high:.10g} is a maximum"
            for label, low, high in islice(self._iter_intervals_of_maxima(), _MAX_TABLE_ROWS)
        ]
        notes = [f"not unique: {note}" for note in spans or self._uniqueness_notes]
        missing = [name for name, error in self.stderr.items() if np.isnan(error).any()]
        return notes + self._functions.explain_stderr(missing, self.weights, **self._get_values())

    def of(self, function: str) -> Estimate:
        """The MLE of a function of the parameters, such as "exp(-lambda)" or "mu[a] - mu[b]", with
        its standard error by the delta method."""
        return Estimate(*self._estimate_function(function))

    def build_surface(self) -> Surface:
        """The log-likelihood of these data as a function of the parameters."""
        self._arguments.require_unchanged()
        inputs = self.data | self.constants
        return Surface(self._functions.surface, self.weights, inputs, self.params)

    @cached_property
    def posterior(self) -> FittedPosterior:
        """For a MAP, each parameter's marginal posterior as a frozen SciPy distribution."""
        return FittedPosterior(self, self._functions, self._arguments)

    @property
    def predictive(self) -> Any:
        """The posterior predictive distribution of one new observation."""
        return self.posterior.predict()

    @property
    def log_evidence(self) -> float:
        """log p(data). It is the Laplace approximation if `posterior.method` says so."""
        return self.posterior.log_evidence

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """The data with the fitted density, and the log-likelihood with the estimate marked."""
        return plot_fit(self, path)

    def _compute_intervals(self, level: float, method: str) -> dict[str, tuple[Any, Any]]:
        if self.is_robust:
            raise DeriveError(f"{method} intervals assume the model, so a robust fit has none")
        return compute_intervals(self.build_surface(), self.stderr, level, method)

    def _iter_intervals_of_maxima(self) -> Iterator[tuple[str, float, float]]:
        for name, ends in self.between.items():
            lows, highs = np.broadcast_arrays(*ends)
            for label, _, index in self._iter_entries(name):
                if lows[index] < highs[index]:
                    yield label, lows[index], highs[index]

    def _dump_state(self) -> dict[str, Any]:
        return super()._dump_state() | {
            "estimates": pickling.dump_estimates(self._estimates),
            "totals": {name: vars(self)[name] for name in ("n", "loglik") if name in vars(self)},
            "sandwich": self.covariance if self.is_robust else None,
        }

    def _get_values(self) -> dict[str, Any]:
        self._arguments.require_unchanged()
        return self.data | self.constants | self.params

    def _build_summary(self) -> tuple[list[list[str]], list[str]]:
        table = [list(ESTIMATE_HEADINGS)]
        intervals, z_values = self.intervals(), self.z_values
        for name, estimate in self.params.items():
            figures = (estimate, self.stderr[name], *intervals[name], z_values[name])
            arrays = list(map(np.asarray, figures))
            for label, _, index in islice(self._iter_entries(name), _MAX_TABLE_ROWS):
                table.append(format_estimate_row(label, *(float(each[index]) for each in arrays)))
            if (omitted := np.size(estimate) - _MAX_TABLE_ROWS) > 0:
                table.append([f"… {omitted:,} more of {name}", *[""] * (len(table[0]) - 1)])
        totals = format_totals(self.n, self.loglik, self.aic, self.bic)
        remarks = describe_errors(self.derivation.model, self.is_robust)
        return drop_empty_tests(table), [totals, *remarks, *self.notes]


class GroupedFit(_Result):
    """A fit for each key of `groups`: every figure is an array whose first axis is the groups.

    A group that could not be fitted has NaN there, and its error in `failures`. `fit[key]` is the
    `Fit` of one group.
    """

    def __init__(self, functions: Functions, arguments: Arguments) -> None:
        super().__init__(functions, arguments)
        self._groups = Groups(functions.program, arguments)
        with GIVEN_START.set(dict(arguments.start)):
            self._outcome = self._groups.apply(functions.estimates)
        self.groups = self._groups.grouping.keys
        self.unique = self._outcome.unique
        self.failures = {self.groups[k]: error for k, error in self._outcome.failures.items()}
        self.params = self._index_by_name(self._outcome.values)

    def __getitem__(self, key: Any) -> Fit:
        if key not in self.groups:
            raise KeyError(key)
        if key in self.failures:
            raise self.failures[key]
        fit = Fit(self._functions, self._groups.get_arguments(self.groups.index(key)))
        fit.estimator = self.estimator
        return fit

    @cached_property
    def n(self) -> Array:
        return self._groups.count_observations()

    @cached_property
    def loglik(self) -> Array:
        found = self._apply_to_groups(self._functions.compute_loglik)
        return found.get("loglik", np.full(len(self.groups), np.nan))

    @cached_property
    def stderr(self) -> dict[str, Any]:  # type: ignore[override]
        return self._index_by_name(self._apply_to_groups(self._functions.compute_stderr))

    def _compute_intervals(self, level: float, method: str) -> dict[str, tuple[Any, Any]]:
        ends = {name: np.full((2, *np.shape(each)), np.nan) for name, each in self.params.items()}
        for index, key in enumerate(self.groups):
            for name, pair in (
                {} if key in self.failures else self[key].intervals(level, method)
            ).items():
                ends[name][:, index] = pair
        return {name: (low, high) for name, (low, high) in ends.items()}

    def _apply_to_groups(self, function: Function) -> dict[str, Array]:
        self._arguments.require_unchanged()
        return self._groups.apply(function, self._outcome).values

    def _index_by_name(self, values: dict[str, Array]) -> dict[str, Array]:
        names = self._functions.program.results
        return {name: values.get(name, np.full(len(self.groups), np.nan)) for name in names}

    def _get_shape(self, name: str) -> tuple[int, ...]:
        return tuple(np.shape(self.params[name])[1:])

    @property
    def parameter_count(self) -> int:
        return super().parameter_count if len(self.failures) < len(self.groups) else 0

    def _build_summary(self) -> tuple[list[list[str]], list[str]]:
        entries = list(islice(self.entries(), _MAX_TABLE_COLUMNS))
        table = [["group", "n", *(label for label, _, _ in entries)]]
        for k, key in enumerate(self.groups[:_MAX_TABLE_ROWS]):
            values = (self.params[name][(k, *index)] for _, name, index in entries)
            table.append([str(key), f"{self.n[k]:.10g}", *map(format_number, values)])
        counts = {
            "not shown": max(len(self.groups) - _MAX_TABLE_ROWS, 0),
            "with an estimate that is not unique": int((~self.unique).sum()) - len(self.failures),
            "not fitted": len(self.failures),
        }
        total = f"{len(self.groups)} group{'s' * (len(self.groups) != 1)}"
        lines = [
            ", ".join([total, *(f"{count} {what}" for what, count in counts.items() if count)])
        ]
        if omitted := sum(math.prod(self._get_shape(name)) for name in self.params) - len(entries):
            lines.append(f"{omitted:,} more estimates of each group are not shown")
        failures = islice(self.failures.items(), _MAX_TABLE_ROWS)
        return table, lines + [f"{key}: {error.message}" for key, error in failures]


def _unwrap_scalar(value: Array) -> Any:
    return value if np.ndim(value) else float(value)
