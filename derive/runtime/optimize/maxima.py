"""Compares the results of the optimizer from several starts."""

from __future__ import annotations

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.newton import Iterate, compute_scales
from derive.runtime.optimize.profiles import estimate_noise
from derive.runtime.optimize.space import Hints, SearchSpace
from derive.runtime.optimize.starts import replace_nan

MAX_PROBED_COORDINATES = 16


def concatenate_iterates(first: Iterate, second: Iterate) -> Iterate:
    return Iterate(*map(np.concatenate, zip(first, second, strict=True)))


def get_tie_tolerance(space: SearchSpace, value: Array) -> Array:
    """Return the difference below which two objective values are equal."""
    return 1e-11 * space.size + 1e-14 * abs(value)


def select_best(space: SearchSpace, results: Iterate) -> Iterate:
    """Return the best result for each group. A confirmed maximum wins a tie."""
    values = replace_nan(results.value)
    best = (
        values + np.where(results.is_maximum, 100 * get_tie_tolerance(space, values), 0)
    ).argmax(axis=0)
    return results.select((best[None], np.arange(len(best))[None]))


def is_tied(space: SearchSpace, results: Iterate, best: Iterate) -> Array:
    """Return the mask of the `results` whose objective value equals the best up to rounding."""
    deficit = best.value - results.value - get_tie_tolerance(space, best.value)
    if ((deficit > 0) & (deficit < 1e-3 * space.size)).any():
        deficit = deficit - estimate_noise(space, best.point)
    return deficit <= 0


def select_canonical(space: SearchSpace, results: Iterate) -> Iterate:
    """Return the best result. Of tied maxima, prefer positive values, above all for the nonlinear
    parameters of a regression, and then the earliest start."""
    best = select_best(space, results)
    if (best.max_curvature == 0).any() and (is_equal := is_tied(space, results, best)).any():
        # The objective is constant along a coordinate, and early starts are far from overflow.
        return results.select(np.flatnonzero(is_equal)[:1])
    if not best.is_maximum.all() or not (results.is_maximum & is_apart(space, results, best)).any():
        return best
    indices = np.flatnonzero(results.is_maximum & is_tied(space, results, best))
    penalties = 1.0 * ~space.is_log
    if residual := space.objective.residual:
        for position, index in enumerate(residual.nonlinear):
            penalties[index] *= 0 if position in (residual.periods or {}) else len(penalties)
    return results.select(indices[[((results.point[indices, 0] < 0) @ penalties).argmin()]])


def is_apart(space: SearchSpace, results: Iterate, best: Iterate) -> Array:
    return (abs(results.point - best.point) > 1e-3 * compute_scales(space, best)).any(axis=-1)


def select_distinct(space: SearchSpace, results: Iterate, margin: float = np.inf) -> Iterate:
    """Return the best result, and one for each other local maximum within `margin` of it."""
    best_results = select_best(space, results)
    best = best_results
    while True:
        others = (
            results.is_maximum
            & is_apart(space, results, best)
            & (results.value > best_results.value[0] - margin)
        )
        if not others.any():
            return best_results
        results = results.select(others[:, 0])
        best = select_best(space, results)
        best_results = concatenate_iterates(best_results, best)


def drop_symmetric_copies(space: SearchSpace, results: Iterate) -> Iterate:
    """Keep two of each set of tied `results`, which suffices to show that they are not unique."""
    if len(results.point) <= 2:
        return results
    results = concatenate_iterates(canonical := select_canonical(space, results), results)
    results = results.select(
        (np.arange(len(results.point)) == 0) | is_apart(space, results, canonical)[:, 0]
    )
    values = results.value[:, 0]
    ties = abs(values[:, None] - values) <= 100 * get_tie_tolerance(space, values)
    return results.select(np.tril(ties).sum(axis=1) <= 2)


def reject_asymptotes(space: SearchSpace, results: Iterate) -> Iterate:
    """Clear `is_maximum` for the `results` along one of whose coordinates the objective is flat.

    Such a run has met no curvature but rounding error, so every step seems negligible.
    """
    scales, is_maximum = compute_scales(space, results), results.is_maximum
    is_suspect = is_maximum[..., None] & ~space.is_log & (scales > 1e3 * abs(results.point))
    threshold = results.value - get_tie_tolerance(space, results.value)
    max_curvature = results.max_curvature.copy()
    order = np.argsort(-np.where(is_suspect, scales, 0).max(axis=(0, 1)))
    for k in order[: min(np.count_nonzero(is_suspect.any(axis=(0, 1))), MAX_PROBED_COORDINATES)]:
        direction, overflows = np.arange(space.shape[1]) == k, is_suspect[..., k]
        for sign in (1, -1):
            probes = results.point + sign * 0.01 * scales * direction
            values, is_inside = space.evaluate(probes), (space.clip(probes) == probes).all(axis=-1)
            is_maximum = is_maximum & ~(is_suspect[..., k] & is_inside & (values >= threshold))
            overflows = overflows & ~(np.isfinite(values) & is_inside)
        if overflows.any():
            step = 0.1 * np.maximum(abs(results.point), 1) * direction
            ahead, behind = (space.evaluate(results.point + sign * step) for sign in (1, -1))
            is_constant = overflows & (np.fmax(ahead, behind) >= threshold)
            is_maximum = is_maximum & ~is_constant
            max_curvature[is_constant, k] = 0
    return results._replace(is_maximum=is_maximum, max_curvature=max_curvature)


def drop_singularities(space: SearchSpace, hints: dict[str, Hints], results: Iterate) -> Iterate:
    """Drop the results that collapse a scale onto a few observations, if any others remain.

    Student's t and every normal mixture are unbounded in that way on any data, so the conventional
    estimate is the best of the other local maxima.
    """
    is_singular = np.zeros(len(results.point), bool)
    for transform, (values, _, _) in zip(
        space.transforms, space.decode(results.point), strict=True
    ):
        hint = hints.get(transform.unknown.name, Hints())
        if hint.has_row_centers and not transform.is_log:
            centers = hint.centers[0]
            radius = 1e-7 * np.ptp(centers) + 4 * np.spacing(abs(centers).max())
            hits = np.array(
                [np.count_nonzero(abs(centers - value) <= radius) for value in values[:, 0]]
            )
            is_singular |= (hits > 0) & (hits < len(centers) / 2)
    is_singular &= ~(results.decrement[:, 0] < 1e-5 * space.size)
    return results if is_singular.all() else results.select(~is_singular)
