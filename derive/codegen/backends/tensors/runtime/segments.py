"""Statistics for each level of some labels, in time and memory proportional to the rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as xp
from jax import Array

from derive.codegen.backends.tensors.runtime.common import log_determinant
from derive.codegen.backends.tensors.runtime.jax import as_codes, as_tensor, scatter_reduce


class Segments:
    """For each row, the index in `codes` of its segment in a flattened array of `shape`."""

    def __init__(self, codes: Array, shape: Sequence[int]) -> None:
        self.codes, self.shape = codes, tuple(shape)

    def reduce(self, operation: str, values: Any, row_shape: Sequence[int] = ()) -> Array:
        """Return the "sum", "max" or "min" of `values` in each segment, along one axis."""
        values = xp.broadcast_to(as_tensor(values), (len(self.codes), *row_shape))
        return scatter_reduce(operation, values, self.codes, math.prod(self.shape))

    def unflatten(self, values: Array) -> Array:
        return values.reshape(*self.shape, *values.shape[1:])


def make_segments(labels: Sequence[Array], shape: Sequence[int]) -> Segments:
    codes = as_codes(labels[0])
    for label, size in zip(labels[1:], shape[1:], strict=True):
        codes = codes * size + as_codes(label)
    return Segments(codes, shape)


def compute_segment_sum(segments: Segments, values: Any, row_shape: Sequence[int] = ()) -> Array:
    return segments.unflatten(segments.reduce("sum", values, row_shape))


def compute_segment_max(segments: Segments, values: Any, row_shape: Sequence[int] = ()) -> Array:
    return segments.unflatten(segments.reduce("max", values, row_shape))


def compute_segment_min(segments: Segments, values: Any, row_shape: Sequence[int] = ()) -> Array:
    return segments.unflatten(segments.reduce("min", values, row_shape))


def compute_segment_mean(segments: Segments, values: Any, row_shape: Sequence[int] = ()) -> Array:
    """Return the means, which are exact for equal values, and 0 for a segment without rows."""
    counts = xp.clip(segments.reduce("sum", 1, [1] * len(row_shape)), 1, None)
    means = segments.reduce("sum", values, row_shape) / counts
    corrections = segments.reduce("sum", values - means[segments.codes], row_shape) / counts
    return segments.unflatten(means + xp.where(xp.isfinite(corrections), corrections, 0))


def compute_segment_log_sum_exp(
    segments: Segments, logs: Array, row_shape: Sequence[int] = ()
) -> Array:
    largest = segments.reduce("max", logs, row_shape)
    largest = xp.where(xp.isfinite(largest), largest, 0)
    totals = segments.reduce("sum", xp.exp(logs - largest[segments.codes]), row_shape)
    return segments.unflatten(largest + xp.log(totals))


def select_segment_quantile(
    segments: Segments, values: Array, level: Any, weights: Any, side: int
) -> Array:
    """Return `select_quantile` of each segment, or NaN for a segment without rows."""
    order = xp.argsort(values)
    order = order[xp.argsort(segments.codes[order], stable=True)]
    level, cumulative = ((each * xp.ones_like(values))[order] for each in (level, weights))
    segments, values = Segments(segments.codes[order], segments.shape), values[order]
    # A segmented prefix sum, so that no segment inherits the rounding errors of the earlier ones.
    for shift in (2**power for power in range((len(values) - 1).bit_length())):
        earlier = cumulative[:-shift] * (segments.codes[shift:] == segments.codes[:-shift])
        cumulative = xp.concatenate([cumulative[:shift], cumulative[shift:] + earlier])
    totals = segments.reduce("max", cumulative)
    tolerance = side * max(1e-14, float(xp.finfo(values.dtype).eps))
    targets = (level + tolerance) * totals[segments.codes]
    candidates = xp.where(targets <= 0, -xp.inf, xp.where(cumulative >= targets, values, xp.inf))
    return segments.unflatten(xp.where(totals >= 0, segments.reduce("min", candidates), xp.nan))


def solve_segment_least_squares(
    segments: Segments, y: Array, matrix: Array, weights: Any, penalty: Any, center: Any
) -> Array:
    """Return `solve_least_squares` of each segment, by the normal equations with refinement."""
    weighted, width = matrix * (weights * xp.ones_like(y))[:, None], matrix.shape[1]
    gram = segments.reduce("sum", weighted[:, :, None] * matrix[:, None], (width, width))
    gram = gram + xp.diag(penalty * xp.ones_like(matrix[0]))
    gram = xp.where(xp.isfinite(log_determinant(gram))[:, None, None], gram, xp.nan)
    solution = xp.zeros_like(gram[:, 0])
    for _ in range(4):
        residuals = y - xp.sum(matrix * solution[segments.codes], 1)
        gradient = segments.reduce("sum", weighted * residuals[:, None], (width,))
        gradient = gradient + penalty * (center - solution)
        solution = solution + xp.linalg.solve(gram, gradient[..., None])[..., 0]
    return segments.unflatten(solution)
