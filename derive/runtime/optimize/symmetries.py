"""Maps a maximum to the other maxima that a symmetry of the objective implies."""

from __future__ import annotations

import itertools

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.newton import Iterate, refine_results, run_newton
from derive.runtime.optimize.space import SearchSpace

MAX_SIGN_FLIPS = 255


def apply_symmetries(space: SearchSpace, points: Array) -> tuple[Array, Array]:
    """Return the in-range images of `points` under the proposed symmetries, and for each image
    the mask of the coordinates that its symmetry sets."""
    values = [value for value, _, _ in space.decode(points)]
    images, masks = [points[:0]], [np.zeros(points[:0].shape, bool)]
    for symmetry in space.objective.symmetries(*values) if space.objective.symmetries else ():
        image, mask = points.copy(), np.zeros(points.shape, bool)
        for index, value in symmetry.items():
            transform = space.transforms[index]
            image[..., transform.indices], mask[..., transform.indices] = (
                transform.encode(value),
                True,
            )
        in_range = (np.isfinite(image) & (space.clip(image) == image)).all(axis=-1)
        images.append(np.where(in_range[..., None], image, points)[in_range.any(axis=-1)])
        masks.append(mask[in_range.any(axis=-1)])
    return np.concatenate(images), np.concatenate(masks)


def list_reflections(space: SearchSpace, point: Array) -> Array:
    """Return `point` with each subset of its signed parameters negated, smallest subsets first,
    and with the first two entries of all its vectors exchanged."""
    signed = [
        transform
        for transform in space.transforms
        if np.any(transform.low < 0) and np.any(transform.high > 0)
    ]
    subsets = itertools.chain.from_iterable(
        itertools.combinations(signed, size) for size in range(1, len(signed) + 1)
    )
    images = []
    for subset in itertools.islice(subsets, MAX_SIGN_FLIPS):
        images.append(point.copy())
        for transform in subset:
            images[-1][..., transform.indices] = transform.encode(
                -transform.decode(point[..., transform.indices])[0]
            )
    offsets = [
        transform.indices.start for transform in space.transforms if len(transform.free_entries) > 1
    ]
    if offsets:
        first = np.array(offsets)
        images.append(point.copy())
        images[-1][..., [first, first + 1]] = point[..., [first + 1, first]]
    return np.concatenate([point[:0], *images])


def maximize_from_images(space: SearchSpace, best: Iterate) -> list[Iterate]:
    """Run the optimizer from the images of `best` under label swaps, period shifts and sign flips.

    After a swap, the other coordinates, such as mixture weights, are re-estimated first.
    """
    starts, fixed_masks = apply_symmetries(space, best.point)
    starts = list(starts[:, None])
    for index, fixed in enumerate(fixed_masks[:, 0]):
        if not fixed.all():
            starts[index] = run_newton(space, starts[index], fixed).point
    reflections = space.clip(list_reflections(space, best.point))
    if len(reflections):
        # The threshold only screens the candidates. The caller compares the converged values.
        is_level = space.evaluate(reflections) >= best.value - 1e-6 * space.size
        starts += list(reflections[is_level.any(axis=-1), None][:16])
    return [refine_results(space, run_newton(space, np.concatenate(starts)))] if starts else []
