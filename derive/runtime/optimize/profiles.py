"""Evaluates the profile of the objective along a direction, with a bound on the rounding error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.newton import Iterate, compute_scales, run_newton
from derive.runtime.optimize.space import SearchSpace


class Profile(NamedTuple):
    """The objective along one coordinate, maximized over the others."""

    decreases: bool  # It falls below an earlier value by more than rounding, or meets a bound.
    maximum: float  # The largest value, less its rounding error.
    path: list[Iterate]  # The initial point, then each point that is not lower up to rounding.
    is_truncated: bool = False  # Overflow or rounding error ended the trace.


def scale_direction(space: SearchSpace, iterate: Iterate, direction: Array, lead: int) -> Array:
    """Scale `direction` to a step of 1 in coordinate `lead` if that is logarithmic, and otherwise
    to a step of the coordinate's own magnitude."""
    magnitude = max(compute_scales(space, iterate)[0, 0, lead], abs(iterate.point[0, 0, lead]))
    return direction * (1.0 if space.is_log[lead] else magnitude) / abs(direction[lead])


def trace_profile(
    space: SearchSpace,
    iterate: Iterate,
    step: Array,
    fixed: Array,
    strides: Sequence[float] = (1, 3, 9, 27),
) -> Profile:
    """Move the `fixed` coordinates by each of `strides` times `step`, and maximize the others."""
    initial_noise = estimate_noise(space, iterate.point)
    maximum, point, distance, path = (
        iterate.value.item() - initial_noise,
        iterate.point,
        0.0,
        [iterate],
    )
    for stride in strides:
        target = point + (stride - distance) * step
        clipped = space.clip(target)
        if (clipped != target)[..., fixed].any():
            return Profile(True, maximum, path)
        # The free coordinates start extrapolated, unchanged, and scaled inversely to the fixed one.
        starts = [clipped, np.where(fixed, clipped, point)]
        lead = int((abs(step) * fixed).argmax())
        ratio = np.nan_to_num(point[0, 0, lead] / clipped[0, 0, lead])
        if (
            not space.is_log[lead]
            and (shrinks := ~fixed & ~space.is_log & (step * point < 0)).any()
        ):
            starts.append(space.clip(np.where(shrinks, point * ratio, clipped)))
        results = run_newton(space, np.concatenate(starts), fixed)
        if np.isnan(results.value).all():
            return Profile(not space.is_log[fixed].any(), maximum, path, is_truncated=True)
        best = results.select([np.nanargmax(results.value)])
        value, noise = best.value.item(), estimate_noise(space, best.point)
        if value == -np.inf or value + noise + 10 * np.nan_to_num(best.decrement.item()) < maximum:
            return Profile(True, maximum, path)
        is_precise = noise < 1e-3 * space.size.item()
        if is_precise and value + noise + 1e-6 * space.size.item() >= maximum:
            path.append(best)
        if noise > max(1e-5 * space.size.item(), 2 * initial_noise):
            return Profile(False, maximum, path, is_truncated=True)
        maximum, point, distance = max(maximum, value - noise), best.point, stride
    return Profile(False, maximum, path)


def estimate_noise(space: SearchSpace, point: Array) -> float:
    """Return a bound on the objective's rounding error, from the residuals of a local quadratic."""
    # Near a bound other than 0, a logarithmic coordinate is far finer than its parameter.
    spacings = [np.spacing(abs(value)) / derivative for value, derivative, _ in space.decode(point)]
    resolution = space.pack(spacings, point.shape[:1])
    log_steps = np.where(resolution > 1e-11, -resolution * np.sign(point), 1e-11)
    steps = np.where(space.is_log, log_steps, 1e-11 * abs(point))
    offsets = np.sqrt(np.arange(8.0))[:, None, None] * steps
    values = space.evaluate(space.clip(point + offsets))[:, 0]
    if not np.isfinite(values).all():
        return 0.0
    powers = np.vander(np.sqrt(np.arange(8.0)), 3)
    rough = values - values[0] - powers @ np.linalg.lstsq(powers, values - values[0])[0]
    return float(8 * abs(rough).max() + 4 * space.differentiate(point)[1].item())
