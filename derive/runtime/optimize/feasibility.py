"""Finds a starting point that satisfies the constraints: phase I of the barrier method."""

from __future__ import annotations

import copy

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.newton import run_newton
from derive.runtime.optimize.space import Hints, Objective, SearchSpace
from derive.runtime.optimize.starts import replace_nan, sample_starts

MAX_MARGIN_STAGES = 12
TINY_MARGIN = 1e-100


def find_feasible_start(space: SearchSpace, hints: dict[str, Hints], guess: Array) -> Array:
    """Return `guess` if the objective is finite there, and else such a point if one is found."""
    if np.isfinite(space.evaluate(guess)).all():
        return guess
    pool = np.concatenate([sample_starts(space, hints, guess, 1, 512), guess])
    # For Xβ > 0, the entry of an intercept will do, or all of them if X is positive.
    masks = [transform.is_array for transform in space.transforms]
    is_entry = space.pack(masks)[0] > 0
    single_entries = np.flatnonzero(is_entry)[:64, None] == np.arange(len(is_entry))
    directions = np.vstack([single_entries, is_entry])[:, None]
    for size in (0.5, -0.5, 1e-3, 1e-6) if is_entry.any() else ():
        pool = np.concatenate([pool, space.clip(guess + size * directions)])
    values = replace_nan(space.evaluate(pool))[:, 0]
    if values.max() == -np.inf and space.objective.penalty:
        pool = minimize_violation(
            space, Objective(*space.objective.penalty, space.objective.size), hints, guess
        )
        values = replace_nan(space.evaluate(pool))[:, 0]
    return pool[[values.argmax()]]


def minimize_violation(
    space: SearchSpace, penalty: Objective, hints: dict[str, Hints], guess: Array
) -> Array:
    """Return points that minimize the squared amounts by which slacks fall short of a margin.

    The margin shrinks until one point is feasible. For linear constraints each stage is convex.
    """
    relaxed = copy.copy(space)
    relaxed.objective = penalty._replace(broadcasts=space.objective.broadcasts, is_smoothed=True)
    relaxed.smoothing = TINY_MARGIN
    points = np.concatenate([guess, sample_starts(relaxed, hints, guess, 12, 8)])
    violation = TINY_MARGIN * np.sqrt(-replace_nan(relaxed.evaluate(points)).max() / space.size[0])
    relaxed.smoothing = violation if 10 * TINY_MARGIN < violation < np.inf else 1.0
    for _ in range(MAX_MARGIN_STAGES):
        points = run_newton(relaxed, points).point
        if np.isfinite(space.evaluate(points)).any():
            break
        relaxed.smoothing /= 10
    return points
