"""Initial values, which are equivariant in the location and scale of the data."""

from __future__ import annotations

import itertools
from contextvars import ContextVar

import numpy as np

from derive.runtime.checks import Array, require
from derive.runtime.optimize.newton import Iterate, run_newton
from derive.runtime.optimize.space import Hints, SearchSpace
from derive.runtime.optimize.transforms import Transform

# The initial values that the caller of a fit has given, by the name of their parameter.
GIVEN_START: ContextVar[dict[str, Array] | None] = ContextVar("given_start", default=None)


def run_from_given_start(space: SearchSpace) -> list[Iterate]:
    """Run the optimizer from `GIVEN_START`, after fitting the parameters that it leaves out."""
    start = GIVEN_START.get() or {}
    given = [transform for transform in space.transforms if transform.unknown.name in start]
    if not given:
        return []
    point = build_initial_guess(space, space.objective.hints())
    for transform in given:
        name, shape = transform.unknown.name, transform.unknown.dimensions
        if np.ndim(start[name]) and not shape:
            return []  # Each level has a search of its own.
        expected = f"start[{name!r}] must be one number or have the shape {shape}"
        require(np.shape(start[name]) in ((), shape), expected)
        point[..., transform.indices] = transform.encode(transform.flatten(start[name]))
    is_given = space.pack([transform in given for transform in space.transforms])[0] > 0
    return [run_newton(space, run_newton(space, space.clip(point), is_given).point)]


def replace_nan(values: Array) -> Array:
    return np.where(np.isnan(values), -np.inf, values)


def compute_group_quantiles(values: Array, levels: Array) -> Array:
    """Return each group's quantiles, with axes for the `levels`, the groups and one coordinate."""
    ordered = np.sort(np.atleast_2d(values), axis=-1)
    return ordered[:, (levels * ordered.shape[-1]).astype(int)].T[..., None]


def compute_level_medians(values: Array, labels: Array, count: int) -> Array:
    """Return a median of the `values` of each of `count` levels, or NaN if it has none."""
    values, sizes = (
        np.broadcast_to(values, labels.shape),
        np.bincount(labels.astype(np.intp), minlength=count),
    )
    middles = np.minimum(np.cumsum(sizes) - (sizes + 1) // 2, len(values) - 1)
    return np.where(sizes > 0, values[np.lexsort((values, labels))[middles]], np.nan)


def build_initial_guess(space: SearchSpace, hints: dict[str, Hints]) -> Array:
    """Return a point with each parameter at the median of its hints, or else at a default."""
    parts = []
    for transform in space.transforms:
        inward = np.where(
            transform.lower >= 0, transform.lower + 1, np.minimum(transform.upper - 1, 0)
        )
        middle = (transform.lower + transform.upper) / 2
        part = np.where((transform.lower < 0) & (transform.upper > 0), 0, inward)
        part = np.where(np.isfinite(middle), middle, part)
        own_hints = hints.get(transform.unknown.name, Hints())
        sizes = [
            abs(unit) for unit in own_hints.units if transform.open_low and not transform.open_high
        ]
        for centers in [*own_hints.centers, *sizes][:1]:
            if own_hints.labels is None:
                median = transform.encode(compute_group_quantiles(centers, np.array([0.5])))
            else:
                medians = compute_level_medians(
                    centers, own_hints.labels, *transform.unknown.dimensions
                )
                median = transform.encode(transform.flatten(medians))
            part = np.where((median > transform.lower) & (median < transform.upper), median, part)
        parts.append(part)
    point = space.pack(parts, (1,))
    is_log = [
        transform for transform in space.transforms if transform.is_log and not transform.is_array
    ]
    for shape in (False, True):  # A scale, and not a shape, must take up the units of the data.
        indices = [
            transform.indices.start for transform in is_log if transform.unknown.is_shape == shape
        ]
        point = rescale_coordinates(space, point, indices)
    return point


def rescale_coordinates(space: SearchSpace, point: Array, scalars: list[int]) -> Array:
    """Return `point` after a greedy search for the order of magnitude of each of `scalars`."""
    if not scalars:
        return point
    value = replace_nan(space.evaluate(point))
    axes = 1.0 * (np.array(scalars)[:, None] == np.arange(space.shape[1]))
    directions = np.concatenate([axes, -axes])[:, None]
    for _ in range(8 * len(scalars)):
        # Each stride must gain much, so that none ends in the rounding noise of a flat tail.
        ends, best_values = (
            np.repeat(point, len(directions), axis=0),
            np.repeat(value, len(directions), axis=0),
        )
        is_active = np.ones(best_values.shape, bool)
        for stride in (2, 2, 4, 8, 16, 32, 64):
            trials = space.clip(ends + stride * directions)
            values = replace_nan(space.evaluate(trials))
            is_active &= (values > best_values + 0.25 * space.size) | np.isneginf(best_values)
            if not is_active.any():
                break
            ends, best_values = (
                np.where(is_active[..., None], trials, ends),
                np.where(is_active, values, best_values),
            )
        best, best_value = best_values.argmax(axis=0), best_values.max(axis=0)
        if not (best_value > value).any():
            break
        point = np.where((best_value > value)[..., None], ends[best, np.arange(len(best))], point)
        value = np.maximum(best_value, value)
    return point


def sample_coordinate(transform: Transform, own_hints: Hints, guess: Array, levels: Array) -> Array:
    """Map `levels` in [0, 1) to the plausible coordinates of one parameter. Each source of hints
    gets an equal part of that interval."""
    sources = [*own_hints.centers, *[None] * (not own_hints.has_row_centers)]
    which, within = np.divmod(levels * len(sources), 1)
    signed = (2 * within - 1)[:, None, None]
    if np.isfinite(transform.upper - transform.lower).all():
        uninformed = transform.lower + (transform.upper - transform.lower) * (signed + 1) / 2
    elif transform.is_log:
        uninformed = guess + 2 * signed + 6 * signed**5
    else:
        sizes = [
            compute_group_quantiles(abs(unit), np.array([0.5]))
            for unit in (*own_hints.units, *own_hints.centers)
        ]
        sizes = [np.where((size > 0) & (size < np.inf), size, 1) for size in sizes] or [1.0]
        minimum, maximum = np.min(sizes, axis=0) / 30, np.max(sizes, axis=0) * 100
        uninformed = guess + np.sign(signed) * minimum * (maximum / minimum) ** abs(signed)
    chosen = uninformed + 0 * guess
    for k, centers in enumerate(own_hints.centers):
        centered = transform.encode(compute_group_quantiles(centers, within))
        chosen = np.where((which == k)[:, None, None] & np.isfinite(centered), centered, chosen)
    return chosen


def sample_starts(
    space: SearchSpace, hints: dict[str, Hints], guess: Array, starts: int, trial_count: int
) -> Array:
    """Return the best of `trial_count` candidates in each of `starts` strata of one coordinate."""
    scalars = [transform for transform in space.transforms if not transform.is_array]
    if not scalars:
        return guess[:0]
    own_hints = {transform: hints.get(transform.unknown.name, Hints()) for transform in scalars}
    primary = max(
        scalars, key=lambda transform: (not transform.is_log, own_hints[transform].has_row_centers)
    )
    random = np.random.default_rng(0)
    levels = (np.arange(starts * trial_count) + 0.5) / (starts * trial_count)
    pool = np.repeat(guess, len(levels), axis=0)
    for transform in scalars:
        own = levels if transform is primary else random.permutation(levels)
        pool[..., transform.indices] = sample_coordinate(
            transform, own_hints[transform], guess[..., transform.indices], own
        )
    pool = space.clip(pool)
    best = replace_nan(space.evaluate(pool)).reshape(starts, trial_count, -1).argmax(axis=1)
    return pool[best + trial_count * np.arange(starts)[:, None], np.arange(space.shape[0])]


def sample_all_scales(space: SearchSpace, guess: Array) -> Array:
    """Return starts of either sign and any magnitude, which do not depend on the data."""
    uninformed = {
        transform.unknown.name: Hints(units=(1e-9, 1e9)) for transform in space.transforms
    }
    return sample_starts(space, uninformed, 0 * guess, 4, 64)


def list_swapped_starts(space: SearchSpace, point: Array) -> Array:
    """Return `point`, and copies with two logarithmic coordinates exchanged, as in a mixture."""
    scalars = [
        transform.indices.start
        for transform in space.transforms
        if transform.is_log and not transform.is_array
    ]
    copies = [point]
    for pair in itertools.islice(itertools.combinations(scalars, 2), 6):
        copies.append(point.copy())
        copies[-1][..., pair] = point[..., pair[::-1]]
    return space.clip(np.concatenate(copies))


def sample_near(space: SearchSpace, best: Iterate, count: int) -> Array:
    """Return points about as far from `best` as single observations would put the estimate."""
    *_, hessian = space.differentiate(best.point)
    scale = np.sqrt(abs(space.layout.get_diagonal(hessian)[0, 0]))
    draws = np.random.default_rng(0).normal(size=(count, len(scale)))
    draws *= np.geomspace(0.5, 20, count)[:, None] * np.sqrt(space.size)
    if space.layout.is_dense:
        scaled = np.nan_to_num(-hessian[0, 0] / scale / scale[:, None])
        eigenvalues, eigenvectors = np.linalg.eigh(scaled)
        draws = draws / np.sqrt(abs(eigenvalues)) @ eigenvectors.T
    else:
        draws /= np.sqrt(len(scale))  # Each level has only its own observations.
    steps = np.nan_to_num(draws / scale, posinf=0, neginf=0)
    steps = np.where(space.is_log, np.clip(steps, -1, 1), steps)
    return space.clip(best.point + steps[:, None, :])
