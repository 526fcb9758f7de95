"""Maximizes an objective with kinks or constraints by smoothing continuation."""

from __future__ import annotations

import numpy as np

from derive.errors import NoMaximum
from derive.runtime.checks import Array
from derive.runtime.estimates import Estimates
from derive.runtime.optimize.diagnostics import (
    build_convergence_error,
    build_divergence_error,
    build_undecided_error,
)
from derive.runtime.optimize.newton import FAR_LOG_DISTANCE, Iterate, compute_scales, run_newton
from derive.runtime.optimize.space import NO_SMOOTHING, SearchSpace

SMOOTHING_DECAY = 0.1
MAX_CONTINUATION_STAGES = 40


def evaluate_unsmoothed(space: SearchSpace, points: Array) -> Array:
    smoothing, space.smoothing = space.smoothing, NO_SMOOTHING
    values = space.evaluate(points)
    space.smoothing = smoothing
    return values


def compute_smoothing_error(space: SearchSpace, points: Array) -> Array:
    """Return the absolute difference between the smoothed and the exact objective."""
    return abs(space.evaluate(points) - evaluate_unsmoothed(space, points))


def choose_smoothing(space: SearchSpace, point: Array) -> None:
    """Set `space.smoothing` to the least value that has a significant effect at `point`."""
    for space.smoothing in np.geomspace(1e-30, 1e30, 61):
        if compute_smoothing_error(space, point).item() > 0.1 * np.sqrt(space.size.item()):
            return
    space.smoothing = 1.0


def run_continuation(
    space: SearchSpace, iterate: Iterate, fixed_mask: Array, perturbation: Array = 0.0
) -> tuple[Iterate, Array]:
    """Track `iterate` as the smoothing goes to 0. Also return the points of the previous stage."""
    first, exact_stages = space.smoothing, np.zeros(iterate.value.shape)
    before, is_valid = iterate.point, np.ones(iterate.value.shape, bool)
    for _ in range(MAX_CONTINUATION_STAGES):
        space.smoothing *= SMOOTHING_DECAY
        # Near a kink or a barrier, the maximum moves in proportion to the smoothing.
        ahead = space.clip(iterate.point + SMOOTHING_DECAY * (iterate.point - before))
        is_improved = space.evaluate(ahead) >= space.evaluate(iterate.point)
        start = np.where(is_improved[..., None], ahead, iterate.point)
        before, iterate = (
            iterate.point,
            run_newton(space, start, fixed_mask, is_precise_run=True, perturbation=perturbation),
        )
        gap = compute_smoothing_error(space, iterate.point)
        is_valid &= iterate.decrement <= gap + 1e-8 * space.size
        # Twice, since a barrier also vanishes where a margin happens to be one.
        exact_stages = (exact_stages + 1) * (gap < 1e-9 + 1e-12 * space.size + 4 * iterate.rounding)
        if (~is_valid | (exact_stages > 1)).all():
            break
    space.smoothing = first
    values = evaluate_unsmoothed(space, iterate.point)
    return iterate._replace(value=values, is_maximum=is_valid & (exact_stages > 1)), before


def compare_unsmoothed(space: SearchSpace, candidates: Iterate, fixed_mask: Array) -> Iterate:
    """Give each of `candidates` the exact objective value that its continuation reaches.

    Smoothing can create local maxima. Of those whose continuations merge, only the first is kept.
    """
    ends, before = run_continuation(space, candidates, fixed_mask)
    # The last step of a continuation that fails may leave the feasible set.
    earlier = [evaluate_unsmoothed(space, points) for points in (before, candidates.point)]
    values = np.where(np.isnan(ends.value), np.fmax(*earlier), ends.value)
    scales = compute_scales(space, candidates)[0]
    is_same = (abs(ends.point - ends.point[:, 0]) <= 1e-3 * scales).all(axis=-1)
    return candidates._replace(value=values).select(~np.tril(is_same, -1).any(axis=1))


def find_exact_maximum(
    space: SearchSpace, smoothed: Iterate, fixed_mask: Array, estimates: Estimates
) -> Array:
    """Return the maximum of the exact objective to which continuation leads from `smoothed`."""
    # A small linear term barely moves a unique maximum, but selects an extreme of a flat one.
    *_, hessian = space.differentiate(smoothed.point)
    scale = np.sqrt(np.maximum(abs(np.diagonal(hessian[0, 0])), 1e-300))
    sizes, directions = np.linalg.eigh(np.nan_to_num(-hessian[0, 0] / scale / scale[:, None]))
    metric = (directions * np.sqrt(abs(sizes))).T * scale
    gradient_offset = 1e-6 * np.sqrt(np.arange(1.0, len(sizes) + 1)) @ metric
    perturbations = np.array([0, -1, 1])[:, None, None] * gradient_offset
    ends, before = run_continuation(space, smoothed.select([0, 0, 0]), fixed_mask, perturbations)
    displacement = (ends.point[0, 0] - smoothed.point[0, 0]) * space.is_log
    escape = np.sign(displacement) * (abs(displacement) > FAR_LOG_DISTANCE)
    if escape.any() and is_nondecreasing(space, ends.select([0]), escape):
        raise build_divergence_error(space, ends.select([0]), escape)
    if not ends.is_maximum[0, 0]:
        raise build_convergence_error(space, ends.select([0]), np.ones(len(sizes)))
    point = ends.point[:1]
    require_margins(space, point[0], before[0])
    if np.linalg.norm(metric @ (ends.point[2, 0] - ends.point[1, 0])) <= 1e-3:
        return round_to_kinks(space, point, before[:1])
    if escape.any():
        raise build_undecided_error(space, ends.select([0]), escape)
    if len(sizes) == 1:
        (low,), (high,) = (space.get_parameters(end) for end in ends.point[1:])
        estimates.record_interval(space.transforms[0].unknown.name, low, high)
    else:
        estimates.check_unique(False, "the objective is flat at its maximum")
    return point


def is_nondecreasing(space: SearchSpace, end: Iterate, direction: Array) -> bool:
    """Return whether the exact objective does not decrease from `end` along `direction`."""
    values = evaluate_unsmoothed(space, end.point + np.array([1, 3, 9])[:, None, None] * direction)
    is_lower = values < end.value - 1e-9 * space.size - 4 * end.rounding
    return bool(np.isfinite(end.value).all() and not is_lower.any())


def require_margins(space: SearchSpace, point: Array, before: Array) -> None:
    """Raise `NoMaximum` if the slack of a strict constraint shrinks with the barrier weight."""
    if space.objective.margins:
        now, then = (
            space.objective.margins(*space.get_parameters(each)) for each in (point, before)
        )
        for constraint, margin in now.items():
            if margin < 0.5 * then[constraint]:
                raise NoMaximum(f"no maximum: the objective keeps rising until {constraint} fails")


def round_to_kinks(space: SearchSpace, point: Array, before: Array) -> Array:
    """Return `point`, with each coordinate that converges to its kink set exactly to it."""
    given = [transform.unknown.kink for transform in space.transforms]
    pairs = zip(space.transforms, given, strict=True)
    kinks = space.pack(
        [np.nan if kink is None else each.encode(each.flatten(kink)) for each, kink in pairs]
    )
    return np.where(abs(point - kinks) <= 100 * abs(before - point), kinks, point)
