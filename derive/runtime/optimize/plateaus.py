"""Distinguishes an objective that becomes constant from one that converges to an asymptote.

Both are eventually constant in floating point. In the opposite direction, the first starts to
decrease at a definite point, and the second gradually.
"""

from __future__ import annotations

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.space import NO_SMOOTHING, SearchSpace

PLATEAU_DEPTHS = (1e-12, 1e-9, 1e-6)  # For each observation.


def is_plateau(space: SearchSpace, point: Array, direction: Array) -> bool:
    """Return whether the objective is eventually constant along the coordinate of `direction`."""
    smoothing, space.smoothing = space.smoothing, NO_SMOOTHING
    # For large θ, θ + |θ| is only rounding error, so also try smaller θ with the same value.
    nearer = np.where(direction != 0, point * 0.1 ** np.arange(12.0)[:, None, None], point)
    nearer = space.clip(nearer)
    values = space.evaluate(nearer)[:, 0]
    candidates = nearer[values >= values[0] - PLATEAU_DEPTHS[-1] * space.size]
    has_plateau = any(
        has_breakpoint(space, candidate[None], np.sign(direction)) for candidate in candidates
    )
    space.smoothing = smoothing
    return has_plateau


def has_breakpoint(space: SearchSpace, point: Array, direction: Array) -> bool:
    best_value = space.evaluate(point).item()

    def compute_decreases(distances: Array) -> Array:
        points = space.clip(point - distances[:, None, None] * direction)
        return (best_value - space.evaluate(points)[:, 0]) / space.size.item()

    grid = (abs(point * direction).max() or 1.0) * 2.0 ** np.arange(-4, 30)
    if not abs(compute_decreases(-grid[:5])).max() < PLATEAU_DEPTHS[0]:
        return False
    if not (has_decreased := compute_decreases(grid) > PLATEAU_DEPTHS[-1]).any():
        return False
    near, far = np.zeros(3), np.full(3, grid[has_decreased.argmax()])
    for _ in range(55):
        middle = (near + far) / 2
        below = compute_decreases(middle) > PLATEAU_DEPTHS
        near, far = np.where(below, near, middle), np.where(below, middle, far)
    return bool(far[1] - far[0] <= 0.15 * (far[2] - far[1]))
