"""Newton's method with safeguards, from many starts and for many groups at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.space import SearchSpace

MAX_ITERATIONS = 400
MAX_LOG_STEP = 3.0
MAX_LOG_DISPLACEMENT = 60.0
FAR_LOG_DISTANCE = 12.0  # A logarithmic coordinate that moves this far may be diverging.
STEP_TOLERANCE = 1e-6  # Relative to the scales. The error after it is about its square.


class Iterate(NamedTuple):
    """The state of the optimizer. The first two axes are the starts and the groups."""

    point: Array
    value: Array
    rounding: Array
    gradient: Array
    step: Array  # The next Newton step.
    decrement: Array  # The squared Newton decrement: twice the predicted increase.
    curvature: Array  # Along each coordinate that is free to move; otherwise infinite.
    max_curvature: Array  # The largest curvature so far, which sets the scale of a coordinate.
    min_eigenvalue: Array  # Of the negated Hessian, scaled to a unit diagonal.
    min_eigenvector: Array
    start: Array
    is_maximum: Array  # It has converged to a strict local maximum.

    def select(self, which: Array) -> Iterate:
        return Iterate(*(field[which] for field in self))


def compute_scales(space: SearchSpace, iterate: Iterate) -> Array:
    """Return the standard error of each coordinate for a single observation."""
    unit = np.sqrt(space.size[:, None] / iterate.max_curvature)
    unit = np.where(iterate.max_curvature > 0, unit, np.maximum(abs(iterate.point), 1))
    return np.where(space.is_log, np.minimum(unit, 1), unit)


def has_vanishing_curvature(space: SearchSpace, iterate: Iterate) -> Array:
    """Return whether a curvature is negligible, as it is towards an asymptote."""
    usual = np.maximum(iterate.max_curvature, space.is_log * space.size[:, None])
    return (iterate.curvature <= 1e-6 * usual).any(axis=-1)


def compute_newton_step(
    space: SearchSpace, point: Array, fixed_mask: Array, perturbation: Array
) -> Iterate:
    """Evaluate the objective, its gradient and an ascent step at `point`."""
    value, rounding, gradient, hessian = space.differentiate(point)
    value, gradient = value + (perturbation * point).sum(axis=-1), gradient + perturbation
    is_at_bound = np.where(
        gradient < 0, point <= space.lower, (point >= space.upper) & (gradient > 0)
    )
    is_held = fixed_mask | is_at_bound
    gradient = np.where(is_held, 0, gradient)
    layout = space.layout
    information = np.where(is_held[..., None] | layout.gather_columns(is_held), 0, -hessian)
    is_undefined = ~np.isfinite(value + gradient.sum(axis=-1) + information.sum(axis=(-1, -2)))
    information[is_undefined] = gradient[is_undefined] = 0
    diagonal = layout.get_diagonal(information)
    curvature = abs(diagonal)
    damping = is_held + space.is_log * np.maximum(abs(gradient) / MAX_LOG_STEP - curvature, 0)
    layout.add_to_diagonal(information, damping)
    diagonal += damping
    scale = np.where(diagonal != 0, np.sqrt(abs(diagonal)), 1)
    scaled = information / scale[..., None] / layout.gather_columns(scale)
    step, min_eigenvalue, min_eigenvector = layout.solve(scaled, gradient / scale)
    step = np.where(is_held, 0, step / scale)
    step /= np.maximum((abs(step) * space.is_log).max(-1, keepdims=True) / MAX_LOG_STEP, 1)
    decrement = np.where(is_undefined, np.nan, (gradient * step).sum(axis=-1))
    return Iterate(
        point=point,
        value=value,
        rounding=rounding,
        gradient=gradient,
        step=step,
        decrement=decrement,
        curvature=np.where(is_held, np.inf, curvature),
        max_curvature=curvature,
        min_eigenvalue=min_eigenvalue,
        min_eigenvector=min_eigenvector / scale,
        start=point,
        is_maximum=np.zeros(value.shape, bool),
    )


def run_newton(
    space: SearchSpace,
    start: Array,
    fixed_mask: Array = False,
    is_precise_run: bool = False,
    perturbation: Array = 0.0,
) -> Iterate:
    """Iterate from each start until the step vanishes, the line search fails, or progress stalls.

    With `is_precise_run` the tolerance is rounding error. `perturbation` is added to the gradient.
    """
    min_decrement, min_step = (1e-16, 1e-12) if is_precise_run else (1e-7, STEP_TOLERANCE)
    perturbation = np.broadcast_to(perturbation, start.shape)
    iterate = compute_newton_step(space, start, fixed_mask, perturbation)
    length, stall_count = np.ones(iterate.value.shape), np.zeros(iterate.value.shape)
    for _ in range(MAX_ITERATIONS):
        resolved = abs(iterate.step) > 2 * np.spacing(abs(iterate.point))
        stride = (abs(iterate.step) * resolved / compute_scales(space, iterate)).max(axis=-1)
        has_diverged = (abs(iterate.point - start) * space.is_log).max(
            axis=-1
        ) > MAX_LOG_DISPLACEMENT
        is_active = (
            (stride > min_step) & (stride * length > 1e-15) & (stall_count < 4) & ~has_diverged
        )
        starts = np.flatnonzero(is_active.any(axis=-1))
        if not len(starts):
            break
        selection = slice(None) if len(starts) == len(start) else starts
        old = iterate.select(selection)
        target = space.clip(old.point + length[selection][..., None] * old.step)
        new = compute_newton_step(space, target, fixed_mask, perturbation[selection])
        new = new._replace(
            max_curvature=np.maximum(old.max_curvature, new.max_curvature), start=old.start
        )
        is_accepted = is_progress(space, old, new) & is_active[selection]
        is_rejected = is_active[selection] & ~is_accepted
        length[selection] = np.where(is_accepted, 1, length[selection])
        if is_rejected.any():
            length[selection] = np.where(
                is_rejected,
                reduce_step_length(space, old, new, length[selection]),
                length[selection],
            )
        is_stalled = new.decrement < np.maximum(min_decrement * space.size, new.rounding)
        stall_count[selection] = np.where(
            is_accepted, (stall_count[selection] + 1) * is_stalled, stall_count[selection]
        )
        if len(starts) == len(start) and is_accepted.all():
            iterate = new
            continue
        iterate = Iterate(*map(np.array, iterate))
        for field, old_values, new_values in zip(iterate, old, new, strict=True):
            field[selection] = np.where(
                is_accepted if new_values.ndim == 2 else is_accepted[..., None],
                new_values,
                old_values,
            )
    is_stationary = (stride <= STEP_TOLERANCE) & np.isfinite(iterate.decrement)
    # At an extreme logarithmic coordinate, rounding alone can make the gradient vanish.
    is_extreme = (abs(iterate.point) * space.is_log).max(axis=-1) > 23
    is_maximum = (
        is_stationary
        & (iterate.min_eigenvalue > 100 * stride + 1e-11)
        & ~has_vanishing_curvature(space, iterate)
        & ~is_extreme
    )
    last = space.clip(
        iterate.point + iterate.step * (is_stationary & (iterate.min_eigenvalue > 1e-11))[..., None]
    )
    return iterate._replace(point=last, is_maximum=is_maximum)


def refine_results(space: SearchSpace, results: Iterate) -> Iterate:
    """Converge the stationary but unconfirmed `results` to the limit of rounding error.

    An ill-conditioned or nearly exact least-squares fit never meets the absolute step tolerance.
    It is a maximum if the Hessian is definite and the step is negligible relative to the point.
    """
    is_pending = (
        ~results.is_maximum
        & (results.decrement < 1e-3 * space.size)
        & (results.min_eigenvalue > 1e-11)
    )
    residual = space.objective.residual
    if space.stacked or not is_pending.any() or not (residual and residual.is_exact):
        return results
    indices = np.flatnonzero(is_pending)
    refined = run_newton(space, results.point[indices], is_precise_run=True)
    refined = refined._replace(
        start=results.start[indices],
        max_curvature=np.maximum(refined.max_curvature, results.max_curvature[indices]),
    )
    is_converged = (abs(refined.step) <= 1e-8 * abs(refined.point)).all(axis=-1)
    is_converged &= (refined.decrement < 1e-3 * space.size) & (refined.min_eigenvalue > 1e-10)
    refined = refined._replace(
        is_maximum=(refined.is_maximum | is_converged) & ~has_vanishing_curvature(space, refined)
    )
    results = Iterate(*map(np.array, results))
    for field, values in zip(results, refined, strict=True):
        field[indices] = values
    return results


def measure_step(old: Iterate, new: Iterate) -> tuple[Array, Array, Array]:
    """Return the increase over a step, and the directional derivatives at its two ends."""
    moved = new.point - old.point
    before, after = (old.gradient * moved).sum(axis=-1), (new.gradient * moved).sum(axis=-1)
    return new.value - old.value, before, after


def is_progress(space: SearchSpace, old: Iterate, new: Iterate) -> Array:
    increase, before, after = measure_step(old, new)
    # Near the maximum the increase is lost in rounding, but the derivative still shows progress.
    rounding = 1e-7 * space.size + 4 * old.rounding
    is_flattening = (abs(after) < 0.9 * before) & (increase > -rounding) & (before < 100 * rounding)
    return np.isfinite(new.decrement) & ((increase > 1e-4 * np.maximum(before, 0)) | is_flattening)


def reduce_step_length(space: SearchSpace, old: Iterate, new: Iterate, length: Array) -> Array:
    """Return the step length to try after a rejected step. A clipped step ends at its bound."""
    increase, before, after = measure_step(old, new)
    parabola = np.fmax(before / (2 * (before - increase)), 0.1)
    intersection = (increase - after) / (before - after)  # Of the two tangents.
    fraction = np.minimum(
        np.where(intersection > 1e-6, np.minimum(intersection, parabola), parabola), 0.5
    )
    slack = (np.where(old.step > 0, space.upper, space.lower) - old.point) / old.step
    bound_length = np.where(slack > 0, slack, np.inf).min(axis=-1) * (1 + 1e-15)
    return np.where(bound_length < length * 0.99, bound_length, length * fraction)
