"""A derived E step and M step, bound to data."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array
from derive.runtime.estimates import WarmStarts
from derive.runtime.inputs import as_floats
from derive.runtime.latent.posteriors import ClassPosterior, apply_bayes_rule, run_forward_backward
from derive.runtime.rows import BLOCK_VALUES

MAX_CLASSES = 100


def as_class_count(name: str, given: Any) -> int:
    count = float(as_floats(name, given))
    if not (count.is_integer() and 1 <= count <= MAX_CLASSES):
        raise DeriveError(
            f"{name} must be a whole number from 1 to {MAX_CLASSES}, but is {count:g}"
        )
    return int(count)


class EmState(NamedTuple):
    """Parameter values, and the result of the E step at them."""

    parameters: dict[str, Array]
    posterior: ClassPosterior
    loglik: float
    objective: float  # The log-likelihood plus any log prior.
    search_points: Sequence[Array] = ()  # Where the searches of the M step ended.


class EmSteps(NamedTuple):
    compute_log_densities: Callable[..., dict[str, Array]]
    run_m_step: Callable[..., dict[str, Array]]
    # The M step's arguments: weights, responsibilities, and for a chain first state and counts.
    keywords: Sequence[str]
    closed_bounds: Mapping[str, tuple[float, float]]  # Rounding must not cross them.
    is_continuous: bool  # A response has a density, which can grow without bound.
    is_closed_form: bool  # The M step needs no search.
    lag: int = 0  # The number of first rows that serve only as earlier values.


class EmProblem:
    def __init__(
        self,
        steps: EmSteps,
        data: Mapping[str, Array],
        constants: Mapping[str, Any],
        class_count: Any,
        weights: Any = None,
    ) -> None:
        self.steps, self.constants, self.class_count = steps, constants, int(class_count)
        # In column-major order the rows are the inner loop of every broadcast, which is faster.
        self.data = {name: np.asfortranarray(column, np.float64) for name, column in data.items()}
        self.is_chain = len(steps.keywords) > 2
        self.is_series = self.is_chain or steps.lag > 0
        self.weights = None if weights is None else np.asarray(weights, np.float64)
        if self.weights is not None:
            if self.is_series:
                raise DeriveError("frequency weights cannot be used with a latent time series")
            self.keep_rows(self.weights > 0)

    @property
    def row_count(self) -> int:
        return len(next(iter(self.data.values()))) - self.steps.lag

    def keep_rows(self, rows: Array) -> None:
        self.data = {name: np.asfortranarray(column[rows]) for name, column in self.data.items()}
        self.weights = None if self.weights is None else self.weights[rows]

    def draw_subsample(self, row_count: int) -> EmProblem:
        """Return the problem for `row_count` rows. Those of a series come in a few long runs."""
        run_length = row_count // 10 if self.is_series else 1
        rng = np.random.default_rng(0)
        runs = rng.choice(self.row_count // run_length, row_count // run_length, replace=False)
        subsample = copy.copy(self)
        subsample.keep_rows((np.sort(runs)[:, None] * run_length + np.arange(run_length)).ravel())
        return subsample

    def sum_rows(self, values: Array) -> Array:
        return values.sum(axis=0) if self.weights is None else self.weights @ values

    def compute_logs(self, parameters: dict[str, Array]) -> dict[str, Array]:
        """Return the log densities, computed in blocks of rows whose temporaries stay in cache."""
        width = max(column[0].size for column in self.data.values()) * self.class_count
        length, blocks = max(BLOCK_VALUES // width, 1024), []
        for start in range(0, self.row_count, length):
            rows = slice(start, start + length + self.steps.lag)
            data = {name: column[rows] for name, column in self.data.items()}
            blocks.append(self.steps.compute_log_densities(**data, **self.constants, **parameters))
        return blocks[0] | {"rows": np.hstack([block["rows"].T for block in blocks]).T}

    @np.errstate(all="ignore")
    def run_e_step(self, parameters: dict[str, Array]) -> EmState:
        """Return the state at `parameters`. Its objective is −∞ if they are invalid."""
        try:
            logs = self.compute_logs(parameters)
        except (DeriveError, np.linalg.LinAlgError):
            return EmState(parameters, ClassPosterior(None, None), -np.inf, -np.inf)
        if self.is_chain:
            posterior = run_forward_backward(logs["initial"], logs["transition"], logs["rows"])
        else:
            posterior = apply_bayes_rule(logs["rows"])
        loglik = float(self.sum_rows(posterior.row_logliks))
        objective = loglik + float(logs.get("prior", 0.0))
        is_valid = np.isfinite(objective) and np.isfinite(posterior.responsibilities.sum())
        return EmState(parameters, posterior, loglik, objective if is_valid else -np.inf)

    def build_m_step_inputs(self, posterior: ClassPosterior, weights: Array) -> dict[str, Any]:
        responsibilities = padded = posterior.responsibilities
        if self.steps.lag:
            padded = np.pad(responsibilities, [(self.steps.lag, 0), (0, 0)])
            weights = None if weights is None else np.pad(weights, (self.steps.lag, 0))
        values = weights, padded, responsibilities[0], posterior.transition_counts
        return {**self.data, **self.constants, **dict(zip(self.steps.keywords, values))}  # noqa: B905

    def update_state(
        self, posterior: ClassPosterior, weights: Array = None, search_points: Sequence[Array] = ()
    ) -> EmState:
        """Run the M step and then the E step. Raise if the result is degenerate.

        `weights` replace the frequency weights, and any searches start from `search_points`.
        """
        inputs = self.build_m_step_inputs(posterior, self.weights if weights is None else weights)
        warm_starts = WarmStarts(search_points)
        if not self.steps.is_closed_form:
            inputs["warm_starts"] = warm_starts
        parameters = dict(self.steps.run_m_step(**inputs))
        for name, (low, high) in self.steps.closed_bounds.items():
            parameters[name] = np.clip(parameters[name], low, high)
        state = self.run_e_step(parameters)
        if state.objective == -np.inf:
            raise DeriveError("the log-likelihood is not finite after an M step")
        return state._replace(search_points=warm_starts.points)
