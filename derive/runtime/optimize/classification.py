"""Classifies an inconclusive optimizer result: a maximum, a flat ridge, or divergence.

Rounding error can imitate each of these in the derivatives, so objective values decide.
"""

from __future__ import annotations

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.diagnostics import (
    build_convergence_error,
    build_divergence_error,
    build_precision_error,
    build_undecided_error,
    format_names,
    is_rounding_dominant,
)
from derive.runtime.optimize.maxima import MAX_PROBED_COORDINATES, reject_asymptotes
from derive.runtime.optimize.newton import (
    FAR_LOG_DISTANCE,
    Iterate,
    compute_scales,
    has_vanishing_curvature,
    run_newton,
)
from derive.runtime.optimize.profiles import Profile, estimate_noise, scale_direction, trace_profile
from derive.runtime.optimize.space import SearchSpace

MAX_RESUMPTIONS = 5
DIVERGENCE_STRIDES = (1, 3, 9, 27, 81)


def confirm_maximum(
    space: SearchSpace, iterate: Iterate, fixed_mask: Array
) -> tuple[Iterate, str | None]:
    """Refine `iterate` to a maximum, with a note if that is not unique. Raise if there is none."""
    for _ in range(MAX_RESUMPTIONS):
        if iterate.is_maximum.all():
            return iterate, None
        noise = estimate_noise(space, iterate.point)
        direction = find_escape_direction(space, iterate, noise)
        if direction is None:
            direction = find_saturated_direction(space, iterate, fixed_mask)
        if direction is None:
            outcome = inspect_ridge(space, iterate, fixed_mask, noise)
            if isinstance(outcome, tuple):
                return outcome
            direction = outcome
        best = refute_divergence(space, iterate, direction, fixed_mask)
        resumed = run_newton(space, best.point, fixed_mask, is_precise_run=True)
        if not resumed.value.item() > iterate.value.item() + noise:
            break
        iterate = reject_asymptotes(space, resumed)
    if iterate.is_maximum.all():
        return iterate, None
    raise build_undecided_error(space, iterate, direction)


def refute_divergence(
    space: SearchSpace, iterate: Iterate, direction: Array, fixed_mask: Array
) -> Iterate:
    """Trace the profile along `direction`, and raise if it is verified never to decrease.
    Otherwise return the best point evaluated."""
    point, unit = iterate.point[0, 0], compute_scales(space, iterate)[0, 0]
    is_outward = space.is_log | (direction * point > 0)
    weights = abs(direction / unit)
    leads = sorted(
        np.flatnonzero(direction).tolist(), key=lambda k: (not is_outward[k], -weights[k])
    )
    best = iterate
    for lead in leads[:3]:
        step, fixed = (
            scale_direction(space, iterate, direction, lead),
            np.arange(len(point)) == lead,
        )
        profile = trace_profile(space, iterate, step, fixed_mask | fixed, DIVERGENCE_STRIDES)
        if not profile.decreases:
            has_limit = profile.path[-1].decrement.item() < 1e-2 * space.size.item()
            if profile.is_truncated and not (has_limit and len(profile.path) > 1):
                raise build_precision_error(space, iterate, direction)
            if len(profile.path) > 1:
                diverging = direction * (fixed | ~find_converging(space, profile, direction))
                raise build_divergence_error(space, iterate, diverging)
        best = max([best, *profile.path], key=lambda result: result.value.item())
    return best


def find_saturated_direction(
    space: SearchSpace, iterate: Iterate, fixed_mask: Array
) -> Array | None:
    """Return a coordinate direction along which the objective has converged to a limit: its
    curvature has vanished, and the objective is lower only towards the origin."""
    point = iterate.point[0, 0]
    has_vanished = iterate.curvature[0, 0] * point**2 < 1e-6 * space.size
    for index in np.flatnonzero(has_vanished & ~space.is_log & ~fixed_mask & (point != 0))[
        :MAX_PROBED_COORDINATES
    ]:
        direction = point * (np.arange(len(point)) == index)
        factors = np.array([-0.999, -0.9, 1, 9, 99])[:, None, None]
        changes = space.evaluate(space.clip(iterate.point + factors * direction)) - iterate.value
        if changes[:2].min() < -1e-3 * space.size and changes[2:].min() > -1e-11 * space.size:
            fixed = fixed_mask | (direction != 0)
            if trace_profile(space, iterate, -direction, fixed, (0.5, 0.9, 0.999)).decreases:
                return direction
    return None


def find_converging(space: SearchSpace, profile: Profile, direction: Array) -> Array:
    """Return the mask of the coordinates that do not keep moving along `direction`."""
    increments = np.diff([result.point[0, 0] for result in profile.path], axis=0)
    increments = increments * np.sign(direction)
    is_inward = ~space.is_log & (profile.path[-1].point[0, 0] * direction < 0)
    return is_inward | (increments[-1] <= 0) | (increments[-1] < 0.5 * increments[0])


def inspect_ridge(
    space: SearchSpace, iterate: Iterate, fixed_mask: Array, noise: float
) -> tuple[Iterate, str | None] | Array:
    """Trace the profile both ways along the least determined direction. Return a maximum and its
    note, or else the direction in which the objective does not decrease."""
    size, unit, step = space.size[0], compute_scales(space, iterate)[0, 0], iterate.step[0, 0]
    direction = (
        step if abs(step / unit).max() > 1e-3 else iterate.min_eigenvector[0, 0] * ~fixed_mask
    )
    lead = int(abs(direction / unit).argmax())
    step = scale_direction(space, iterate, direction, lead)
    moving = drop_minor_components(step, unit)
    flat = f"the objective is flat along a ridge in {format_names(space, moving)}"
    fixed = fixed_mask | (np.arange(len(step)) == lead)

    is_precise = noise < 1e-9 * size
    # Close to an open bound, an objective that converges to its supremum is locally flat too.
    is_near_bound = (abs(iterate.point[0, 0]) > FAR_LOG_DISTANCE)[
        space.is_log & (moving != 0)
    ].any()
    if is_precise and not is_near_bound and not has_vanishing_curvature(space, iterate).any():
        nearby = [trace_profile(space, iterate, sign * step, fixed, (0.01,)) for sign in (1, -1)]
        threshold = iterate.value.item() + 1e-9 * size
        if not any(each.decreases or each.maximum > threshold for each in nearby):
            return iterate, flat
    forward, backward = (trace_profile(space, iterate, sign * step, fixed) for sign in (1, -1))
    if forward.decreases != backward.decreases:
        return -moving if forward.decreases else moving
    threshold = max(forward.maximum, backward.maximum) - 10 * noise - 1e-12 * size
    nearest = next(
        (each for each in forward.path + backward.path if each.value >= threshold), iterate
    )
    end = run_newton(space, nearest.point, fixed_mask, is_precise_run=True)
    slack = 10 * max(noise, estimate_noise(space, end.point)) + 1e-12 * size
    is_highest = end.value.item() >= max(forward.maximum, backward.maximum) - slack
    # Where two components coincide, the curvature in their weight is rounding error of any sign.
    is_level = not forward.decreases and min(len(forward.path), len(backward.path)) > 2
    is_stationary = is_level or (
        end.decrement.item() <= slack and end.min_eigenvalue.item() > -1e-6
    )
    if not (is_highest and is_stationary and (forward.decreases or is_precise)):
        raise build_convergence_error(space, end, moving)
    return end, None if forward.decreases and end.min_eigenvalue.item() > 1e-14 else flat


def find_escape_direction(space: SearchSpace, iterate: Iterate, noise: float) -> Array | None:
    """Return the direction in which the iterates appear to diverge, if there is one: they still
    ascend after a long distance, or the objective never decreases along their extrapolation."""
    point, value, size = iterate.point[0, 0], iterate.value.item(), space.size[0]
    displacement, unit = point - iterate.start[0, 0], compute_scales(space, iterate)[0, 0]
    far = space.is_log * np.where(
        abs(displacement) > FAR_LOG_DISTANCE, displacement, point * (abs(point) > 100)
    )
    if far.any() and is_rounding_dominant(space, iterate):
        raise build_precision_error(space, iterate, far)
    is_ascending = far.any() and not iterate.decrement.item() < 1e-5 * size
    if is_ascending and not space.evaluate(iterate.point + np.sign(far)).item() < value:
        return far
    for direction in (iterate.step[0, 0], displacement):
        line = iterate.point + np.array([-27, -9, -1, 0, 1, 3, 9, 27])[:, None, None] * direction
        if (space.clip(line[-1:]) == line[-1:]).all():
            values = space.evaluate(space.clip(line))[:, 0]
            has_increased = (values[:3] < value - 1e-6 * size - noise).any()
            increments = np.diff(values[3:])
            has_limit = (increments >= -noise).all() and increments[-1] < 1e-12 * size + noise
            if has_increased and has_limit:
                return drop_minor_components(direction, unit)
    return None


def drop_minor_components(direction: Array, unit: Array) -> Array:
    """Return `direction` with 0 for each component that is negligible relative to `unit`."""
    return direction * (abs(direction / unit) > 0.02 * abs(direction / unit).max())
