"""Variable projection: nonlinear least squares with the linear parameters solved exactly."""

from __future__ import annotations

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.samples import subsample_rows
from derive.runtime.optimize.space import Residual, SearchSpace

MAX_PROJECTION_ROWS = 1024
MAX_BATCH_VALUES = 32_768


class Projection:
    """The residual vector as a function of the nonlinear parameters, at many points at once."""

    def __init__(self, space: SearchSpace, residual: Residual) -> None:
        rows = subsample_rows(residual.rows, MAX_PROJECTION_ROWS)
        self.residual, self.columns = residual, rows.to_floats()
        self.row_count = len(rows.row_indices)
        self.frequency_weights = 1.0 if rows.weights is None else rows.weights
        self.bounds = np.array([get_bounds(space, index) for index in residual.nonlinear]).T
        self.linear_bounds = [get_bounds(space, index) for index in residual.linear]

    def solve(self, points: Array) -> tuple[Array, Array]:
        """Return the weighted residuals and the linear parameters for each row of `points`."""
        batch_size = max(1, MAX_BATCH_VALUES // self.row_count)
        batches = [points[k : k + batch_size] for k in range(0, len(points), batch_size)]
        residuals, coefficients = zip(*map(self.solve_batch, batches), strict=True)
        return np.concatenate(residuals), np.concatenate(coefficients)

    def evaluate_terms(self, points: Array) -> list[Array]:
        """Return the weighted offset of the residual, then the column of each linear parameter."""
        weight, *terms = self.residual.terms(*self.columns, *points.T[..., None])
        scale = np.sqrt(weight * self.frequency_weights) * np.ones((len(points), self.row_count))
        return [scale * term for term in terms]

    def solve_batch(self, points: Array) -> tuple[Array, Array]:
        """Apply modified Gram-Schmidt, which gives a dependent column the coefficient 0."""
        offset, *basis = self.evaluate_terms(points)
        triangle = np.zeros((len(basis), len(basis), len(points)))
        coefficients = np.zeros((len(basis), len(points)))
        remainder = offset
        orthonormal: list[Array] = []
        for k, column in enumerate(basis):
            threshold = 1e-10 * np.sqrt(compute_row_dot(column, column))
            for j, previous in enumerate(orthonormal):
                triangle[j, k] = compute_row_dot(previous, column)
                column = column - triangle[j, k, :, None] * previous
            norm = np.sqrt(compute_row_dot(column, column))
            triangle[k, k] = np.where(norm > threshold, norm, np.inf)
            orthonormal.append(column / triangle[k, k, :, None])
            coefficients[k] = -compute_row_dot(orthonormal[k], remainder)
            remainder = remainder + coefficients[k, :, None] * orthonormal[k]
        for k in reversed(range(len(basis))):
            known = (triangle[k, k + 1 :] * coefficients[k + 1 :]).sum(axis=0)
            solution = (coefficients[k] - known) / triangle[k, k]
            coefficients[k] = np.clip(solution, *self.linear_bounds[k])
            offset = offset + coefficients[k, :, None] * basis[k]
        return offset, coefficients.T

    def compute_costs(self, points: Array) -> Array:
        return sum_squared_residuals(self.solve(points)[0])

    def minimize(
        self, starts: Array, scales: Array, is_location: Array, max_iterations: int, rtol: float
    ) -> tuple[Array, Array]:
        """Run Levenberg-Marquardt from each of `starts`. Return the points and costs, best first.

        A finite-difference step is relative to `scales` for a location, else to the value too.
        """
        points, residuals = starts.copy(), self.solve(starts)[0]
        costs, damping = sum_squared_residuals(residuals), np.full(len(starts), 1e-2)
        active = np.flatnonzero(np.isfinite(costs))
        count = points.shape[1]
        for _ in range(max_iterations):
            if not len(active):
                break
            point, residual = points[active], residuals[active]
            deltas = 1e-7 * (scales + abs(point) * np.where(is_location, 1e-6, 1))
            probes = point[:, None] + deltas[:, None] * np.eye(count)
            changes = self.solve(probes.reshape(-1, count))[0].reshape(len(active), count, -1)
            changes = np.nan_to_num(changes - residual[:, None], posinf=0, neginf=0)
            norms = np.sqrt(compute_row_dot(changes, changes))
            norms = np.where(norms > 1e-14 * np.sqrt(costs[active, None]), norms, np.inf)
            jacobian = changes / norms[..., None]
            eigenvalues, vectors = np.linalg.eigh(jacobian @ jacobian.swapaxes(1, 2))
            gradient = (jacobian @ residual[..., None]).swapaxes(1, 2) @ vectors
            dampings = damping[active, None] * np.array([0.03, 1, 30])
            lengths = gradient / (abs(eigenvalues[:, None]) + dampings[..., None])
            trials = point[:, None] - lengths @ vectors.swapaxes(1, 2) * (deltas / norms)[:, None]
            clipped = np.clip(trials, *self.bounds)
            trials = np.where(clipped == trials, trials, 0.9 * clipped + 0.1 * point[:, None])
            trials = trials.reshape(-1, count)
            trial_residuals = self.solve(trials)[0]
            trial_costs = sum_squared_residuals(trial_residuals)
            best = trial_costs.reshape(-1, 3).argmin(axis=1) + 3 * np.arange(len(active))
            decrease = 1 - trial_costs[best] / costs[active]
            accepted = decrease > 0
            damping[active] = np.where(accepted, dampings.ravel()[best], 1e3 * damping[active])
            rows, best = active[accepted], best[accepted]
            points[rows], residuals[rows] = trials[best], trial_residuals[best]
            costs[rows] = trial_costs[best]
            stalled = (abs(decrease) < rtol) | (damping[active] > 1e5)
            active = active[~stalled]
        order = np.argsort(costs, kind="stable")
        return points[order], costs[order]


def has_dependent_columns(space: SearchSpace, residual: Residual, point: Array) -> bool:
    """Return whether the linear parameters are collinear at `point`, if any is profiled out.
    The Hessian of the objective cannot show that."""
    if None not in residual.linear or len(residual.rows.row_indices) > MAX_PROJECTION_ROWS:
        return False
    values = np.hstack(space.get_parameters(point[0]))[None, residual.nonlinear]
    basis = np.concatenate(Projection(space, residual).evaluate_terms(values)[1:])
    basis = np.nan_to_num(basis / abs(basis).max(axis=1, keepdims=True), posinf=0, neginf=0)
    return bool(np.linalg.matrix_rank(basis) < len(basis))


def get_bounds(space: SearchSpace, index: int | None) -> tuple[float, float]:
    """Return the bounds of unknown `index`. None stands for a parameter that is profiled out."""
    if index is None:
        return -np.inf, np.inf
    return float(space.transforms[index].low), float(space.transforms[index].high)


def compute_row_dot(first: Array, second: Array) -> Array:
    return np.einsum("...i,...i->...", first, second)


def sum_squared_residuals(residuals: Array) -> Array:
    """Sum the squares along the last axis, with infinity in place of NaN."""
    costs = compute_row_dot(residuals, residuals)
    return np.where(np.isnan(costs), np.inf, costs)
