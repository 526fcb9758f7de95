"""Searches for parameters that take only integer or listed values."""

from __future__ import annotations

import itertools

import numpy as np

from derive.errors import DeriveError, NoMaximum
from derive.runtime.checks import Array
from derive.runtime.optimize.classification import confirm_maximum
from derive.runtime.optimize.diagnostics import build_convergence_error
from derive.runtime.optimize.maxima import get_tie_tolerance, select_best
from derive.runtime.optimize.newton import Iterate, run_newton
from derive.runtime.optimize.space import SearchSpace
from derive.runtime.optimize.transforms import Transform

MAX_DISCRETE_VALUES = 512


def is_discrete(transform: Transform) -> bool:
    return transform.unknown.integer or bool(transform.unknown.values)


def search_discrete(space: SearchSpace, relaxed: Iterate, fixed_mask: Array) -> Iterate:
    """Optimize with the discrete parameters fixed at each candidate value near `relaxed`."""
    transforms = [transform for transform in space.transforms if is_discrete(transform)]
    if any(transform.is_array for transform in transforms):
        raise DeriveError("cannot search for a vector of whole numbers")
    if any(
        not transform.unknown.values and transform.high - transform.low == np.inf
        for transform in transforms
    ):
        try:
            relaxed, _ = confirm_maximum(space, relaxed, np.zeros_like(fixed_mask))
        except NoMaximum as error:
            # If only continuous parameters diverge, an integer nearby may still have a maximum.
            if (vars(error).get("direction", 1) * fixed_mask).any():
                raise
    point: Array = (
        relaxed.point
        if relaxed.is_maximum.all()
        else np.where(fixed_mask, relaxed.point, relaxed.start)
    )
    for _ in range(100):
        choices = [
            list_discrete_values(transform, point[0, 0, transform.indices.start], len(transforms))
            for transform in transforms
        ]
        starts = np.repeat(point, np.prod(list(map(len, choices))), axis=0)
        starts[:, 0, fixed_mask] = list(itertools.product(*choices))
        results = run_newton(space, starts, fixed_mask)
        best = select_best(space, results)
        here = abs(starts - point)[..., fixed_mask].sum(axis=-1).argmin()
        if results.value[here] >= best.value[0] - get_tie_tolerance(space, best.value[0]) > -np.inf:
            return results
        point = best.point
    raise build_convergence_error(space, best, fixed_mask)


def list_discrete_values(transform: Transform, value: float, others: int) -> Array:
    if transform.unknown.values:
        return np.array(transform.unknown.values)
    radius = max(1, int(MAX_DISCRETE_VALUES ** (1 / others)) // 2)
    values = np.round(value) + np.arange(-radius, radius + 1)  # Beyond 2⁵³ they coincide.
    return np.unique(np.clip(values, transform.low, transform.high))
