"""Initial values for a nonlinear regression, from a global search of its least-squares problem.

Only the nonlinear parameters are searched. Each is sampled in proportion to how fast it changes
the residual vector, which adapts the samples to the units of the data.
"""

from __future__ import annotations

import numpy as np

from derive.runtime.checks import Array, require_maximum
from derive.runtime.optimize.projection import (
    Projection,
    compute_row_dot,
    sum_squared_residuals,
)
from derive.runtime.optimize.space import Hints, Residual, SearchSpace

MAX_FREQUENCIES = 8192
MAX_RESTART_ROUNDS = 10
MAX_CURVE_STARTS = 4


class CurveSearch:
    """Multistart Levenberg-Marquardt, followed by restarts that resample part of the best point."""

    def __init__(self, projection: Projection, hints: list[Hints]) -> None:
        self.projection = projection
        self.random = np.random.default_rng(0)
        list_phase_terms = projection.residual.frequencies
        self.frequencies = list_phase_terms(*projection.columns) if list_phase_terms else {}
        self.periods = projection.residual.periods or {}
        self.grids = [self.build_grid(index, hint) for index, hint in enumerate(hints)]
        self.is_location = np.array([hint.has_row_centers for hint in hints])
        # A uniform share covers values that matter only where the other parameters differ.
        self.masses = [np.full(len(grid) - 1, 0.1 / len(grid)) for grid in self.grids]
        self.point = np.array(list(map(choose_initial_value, self.grids, hints)))
        self.scan_minima = self.point[None]
        for _ in range(min(len(hints), 2)):
            for index in range(len(hints)):
                self.scan_coordinate(index)
        self.scales = 1e-3 * np.quantile(abs(self.sample_points(32)), 0.1, axis=0)
        for index in np.flatnonzero(self.is_location).tolist():
            self.scales[index] = np.ptp(hints[index].centers[0]) or 1.0
        for index, period in self.periods.items():
            self.scales[index] = period

    def build_grid(self, index: int, hint: Hints) -> Array:
        """Return the sorted values at which nonlinear parameter `index` is scanned."""
        low, high = self.projection.bounds[:, index]
        if period := self.periods.get(index):
            start = max(low, min(-period / 2, high - period))
            return np.linspace(start, min(start + period, high), 34)[1:-1]
        sizes = [np.median(abs(each)) for each in (*hint.units, *hint.centers)]
        sizes += [
            abs(column).max() ** sign for column in self.projection.columns for sign in (2, -2)
        ]
        decades = np.log10([1.0, *(size for size in sizes if 1e-60 < size < 1e60)])
        magnitudes = 10 ** np.arange(decades.min() - 4, decades.max() + 4, 0.25)
        parts = [magnitudes, -magnitudes, low + magnitudes[::4], high - magnitudes[::4]]
        parts.append(np.linspace(low, high, 17))
        for centers in hint.centers:
            lowest, greatest = float(np.min(centers)), float(np.max(centers))
            parts.append(lowest + (greatest - lowest) * np.linspace(-0.5, 1.5, 65))
            parts.append(np.quantile(centers, np.linspace(0.01, 0.99, 64)))
        grid = np.concatenate(parts)
        if index in self.frequencies:
            exponent, times = self.frequencies[index]
            positive = list_frequencies(times) ** exponent
            # The sign of a frequency rarely matters, so negative ones get a coarser grid.
            periodic = np.concatenate([positive, -positive[:: 4 if high > 0 else 1]])
            if np.count_nonzero((periodic > low) & (periodic < high)) > 1:
                grid = periodic
        return np.unique(grid[(grid > low) & (grid < high)])

    def scan_coordinate(self, index: int) -> None:
        """Move `point` to the best grid value of one coordinate, and update its sampling masses."""
        points = np.repeat(self.point[None], len(self.grids[index]), axis=0)
        points[:, index] = self.grids[index]
        residuals = self.projection.solve(points)[0]
        costs = sum_squared_residuals(residuals)
        directions = np.diff(residuals / np.sqrt(costs)[:, None], axis=0)
        lengths = np.nan_to_num(np.sqrt(compute_row_dot(directions, directions)), posinf=0)
        # Intervals with a far worse fit, such as those around poles, get less mass.
        lengths *= np.nan_to_num(costs.min() / np.maximum(costs[1:], costs[:-1])) ** 0.25
        if lengths.sum() > 1e-6:
            self.masses[index] += lengths / lengths.sum() * (index not in self.periods)
            self.scan_minima = points[find_local_minima(costs)[:4]]
            self.point = points[costs.argmin()]

    def sample_points(self, count: int) -> Array:
        coordinates = []
        for grid, mass in zip(self.grids, self.masses, strict=True):
            cumulative = np.concatenate([[0], np.cumsum(mass)])
            levels = (self.random.permutation(count) + self.random.random(count)) / count
            coordinates.append(np.interp(levels * cumulative[-1], cumulative, grid))
        return np.column_stack(coordinates)

    def propose_restarts(self, point: Array) -> Array:
        """For each coordinate, return the best copies of `point` that resample it, alone or
        together with others."""
        restarts = []
        for index, grid in enumerate(self.grids):
            samples = self.sample_points(len(grid) if index in self.frequencies else 48)
            samples[:, index] = grid if index in self.frequencies else np.sort(samples[:, index])
            for probability in (0, 1.5 / len(point)):
                resampled = self.random.random(samples.shape) < probability
                resampled[:, index] = True
                resampled[:, list(self.periods)] |= index in self.frequencies
                candidates = np.where(resampled, samples, point)
                minima = find_local_minima(self.projection.compute_costs(candidates))
                restarts.append(candidates[minima[:2]])
        return np.concatenate(restarts)

    def minimize(self, starts: Array, max_iterations: int, rtol: float) -> tuple[Array, Array]:
        return self.projection.minimize(starts, self.scales, self.is_location, max_iterations, rtol)

    def find_minima(self) -> Array:
        """Return the best distinct local minimizers, best first."""
        count, starts = len(self.point), self.scan_minima
        if count > 1:
            samples = self.sample_points(64 * count)
            order = np.argsort(self.projection.compute_costs(samples))
            starts = np.concatenate([starts, samples[order[: 3 * count]], samples[: 3 * count]])
        points, costs = self.minimize(starts, 30, 1e-4)
        failure_count = 0
        for _ in range(MAX_RESTART_ROUNDS):
            if failure_count >= min(2 * count - 2, 3):
                break
            distinct_indices = find_distinct_costs(costs, 1e-2)
            parent = points[distinct_indices[min(failure_count // 2, len(distinct_indices) - 1)]]
            starts = np.concatenate([points[:1], self.propose_restarts(parent)])
            new_points, new_costs = self.minimize(starts, 30, 1e-4)
            failure_count = 0 if new_costs[0] < 0.99 * costs[0] else failure_count + 1
            costs = np.concatenate([costs, new_costs])
            order = np.argsort(costs, kind="stable")
            points, costs = np.concatenate([points, new_points])[order], costs[order]
        points = points[find_distinct_costs(costs, 1e-3)[:MAX_CURVE_STARTS]]
        points, costs = self.minimize(points, 200, 1e-9)
        return self.remove_aliases(points[costs <= 2 * costs[0]])

    def remove_aliases(self, points: Array) -> Array:
        """Reduce each phase modulo its period, and fold each frequency below the Nyquist
        frequency if the times are equally spaced."""
        folded = points.copy()
        for index, period in self.periods.items():
            folded[:, index] -= period * np.round(points[:, index] / period)
        for index, (exponent, times) in self.frequencies.items():
            period = 2 * np.pi / np.diff(np.unique(times)).min(initial=np.inf)
            frequency = points[:, index] ** exponent
            folded[:, index] = (frequency - period * np.round(frequency / period)) ** exponent
        if not (self.frequencies or self.periods):
            return points
        costs = self.projection.compute_costs
        in_range = (np.clip(folded, *self.projection.bounds) == folded).all(axis=1)
        is_alias = in_range & (costs(folded) <= costs(points) * (1 + 1e-6))
        return np.where(is_alias[:, None], folded, points)


def list_frequencies(times: Array) -> Array:
    """Return angular frequencies up to the Nyquist limit, 8 per cycle over the span of `times`."""
    gaps = np.diff(np.unique(times))
    if not len(gaps):
        return gaps
    count = np.clip(4 * gaps.sum() / np.quantile(gaps, 0.1), 8, MAX_FREQUENCIES)
    return np.arange(0.5, count) * np.pi / 4 / gaps.sum()


def choose_initial_value(grid: Array, hint: Hints) -> float:
    """Return the grid value nearest to the first usable hint, or else to 1."""
    values = [*map(np.median, hint.centers), *(np.median(abs(each)) for each in hint.units), 1.0]
    value = next(each for each in values if np.isfinite(each))
    return float(grid[abs(grid - value).argmin()])


def find_local_minima(costs: Array) -> Array:
    """Return the indices of the local minima of a sequence, lowest first."""
    padded = np.concatenate([[np.inf], costs, [np.inf]])
    indices = np.flatnonzero((costs < padded[:-2]) & (costs <= padded[2:]))
    return indices[np.argsort(costs[indices], kind="stable")]


def find_distinct_costs(costs: Array, rtol: float) -> Array:
    """Return the indices of the sorted `costs` that exceed their predecessor by `rtol`."""
    return np.flatnonzero(np.concatenate([[True], costs[1:] > costs[:-1] * (1 + rtol)]))


def find_curve_starts(
    space: SearchSpace, residual: Residual, hints_by_name: dict[str, Hints], guess: Array
) -> tuple[Array, Array]:
    """Return copies of `guess` with the regression parameters at least-squares minimizers, and
    the mask of those parameters."""
    projection = Projection(space, residual)
    names = [space.transforms[index].unknown.name for index in residual.nonlinear]
    search = CurveSearch(projection, [hints_by_name.get(name, Hints()) for name in names])
    points = search.find_minima()
    mask = np.zeros(space.shape[1], bool)
    if not len(points):
        return guess[:0], mask
    residuals, coefficients = projection.solve(points)
    # A preview of a large sample may fit exactly where the sample does not.
    is_unconstrained = len(residual.rows.row_indices) < 512 and not space.objective.barriers
    is_continuous = not any(
        transform.unknown.integer or transform.unknown.values for transform in space.transforms
    )
    if residual.has_free_variance and is_unconstrained and is_continuous:
        response_size = abs(projection.evaluate_terms(points[:1])[0]).max()
        require_maximum(
            abs(residuals[0]).max() > 1e-15 * response_size,
            "no maximum: the curve fits these data exactly, so the likelihood is unbounded as the "
            "variance → 0",
        )
    values = np.hstack([points, coefficients])
    starts = np.repeat(guess, len(points), axis=0)
    for index, column in zip([*residual.nonlinear, *residual.linear], values.T, strict=True):
        if index is not None:
            encoded = space.transforms[index].encode(column)
            starts[:, 0, index] = np.where(np.isfinite(encoded), encoded, starts[:, 0, index])
            mask[index] = True
    return space.clip(starts), mask
