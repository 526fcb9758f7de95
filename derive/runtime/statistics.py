"""Reductions over a sample. Each kernel returns one block's partial result and a merge function."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.functions import log_shortfall
from derive.runtime.rows import FEW_ROWS, Block, Partial

ONES = np.ones(FEW_ROWS)


def reduce_along_rows(operation: np.ufunc, values: Array, axis: int) -> Array:
    """Reduce the row axis. Stacked fits keep it with length 1, for broadcasting."""
    if values.ndim == 1:
        return operation.reduce(values)
    return operation.reduce(values, axis, keepdims=axis < 0)


def compute_weighted_sum(block: Block, values: Array, axis: int) -> Array:
    if block.weights is None:
        length = values.shape[-1]
        if length > FEW_ROWS or axis == 0:
            return reduce_along_rows(np.add, values, axis)
        # On short rows a product with ones takes half the time of `sum`.
        return values.dot(ONES[:length]) if values.ndim == 1 else values @ ONES[:length, None]
    if axis == 0:
        return np.tensordot(block.weights, values, 1)
    if block.weights.ndim == 1 and values.ndim > 1:
        return (values @ block.weights)[..., None]
    return reduce_along_rows(np.add, values * block.weights, axis)


def add_partials(partials: list[Array]) -> Array:
    return partials[0] if len(partials) == 1 else np.sum(partials, axis=0)


def reduce_sum(block: Block, values: Array, axis: int = -1) -> Partial:
    return compute_weighted_sum(block, values, axis), add_partials


def reduce_mean(block: Block, values: Array, axis: int = -1) -> Partial:
    """Reduce to the mean, which is exact for equal values, so that their variance is 0."""
    size = (
        len(block.row_indices)
        if block.weights is None
        else reduce_along_rows(np.add, block.weights, -1)
    )
    centre = compute_weighted_sum(block, values, axis) / size
    first = values[0] if values.ndim == 1 or axis == 0 else values[..., :1]
    close = abs(centre - first) < 1e-9 * abs(first)
    if close is not np.False_ and close.any():
        exact = first + compute_weighted_sum(block, values - first, axis) / size
        centre = np.where(close, exact, centre)[()]
    return (centre, size), merge_means


def merge_means(partials: list[tuple[Array, Array]]) -> Array:
    first = partials[0][0]
    if len(partials) == 1:
        return first
    offset = add_partials([(centre - first) * size for centre, size in partials])
    pooled = first + offset / sum(size for _, size in partials)
    return np.where(np.isinf(first), first, pooled)[()]


def reduce_log_gap(block: Block, values: Array) -> Partial:
    """Reduce to log(mean) − mean(log), without cancellation for nearly equal values."""
    size = (
        len(block.row_indices)
        if block.weights is None
        else reduce_along_rows(np.add, block.weights, -1)
    )
    centre = compute_weighted_sum(block, values, -1) / size
    gap = np.log(centre) - compute_weighted_sum(block, np.log(values), -1) / size
    if np.any(gap < 1e-4 * (1 + abs(np.log(centre)))):
        (centre, _), _ = reduce_mean(block, values)
        gap = compute_weighted_sum(block, log_shortfall(values / centre), -1) / size
    return (gap, centre, size), merge_log_gaps


def merge_log_gaps(partials: list[tuple[Array, Array, Array]]) -> Array:
    whole = merge_means([result[1:] for result in partials])
    gaps = [(gap + log_shortfall(centre / whole)) * size for gap, centre, size in partials]
    return add_partials(gaps) / sum(size for _, _, size in partials)


def reduce_max(block: Block, values: Array, axis: int = -1) -> Partial:
    return reduce_along_rows(np.maximum, values, axis), partial(reduce, np.maximum)


def reduce_min(block: Block, values: Array, axis: int = -1) -> Partial:
    return reduce_along_rows(np.minimum, values, axis), partial(reduce, np.minimum)


def reduce_product(block: Block, values: Array, axis: int = -1) -> Partial:
    powers = values if block.weights is None else values**block.weights
    return reduce_along_rows(np.multiply, powers, axis), partial(reduce, np.multiply)


def reduce_log_sum_exp(block: Block, logs: Array, axis: int = -1) -> Partial:
    """Reduce to log Σ exp(`logs`), without overflow."""
    top = reduce_along_rows(np.maximum, logs, axis)
    top = np.where(np.isfinite(top), top, 0.0)
    result = top + np.log(compute_weighted_sum(block, np.exp(logs - top), axis))
    return result, partial(reduce, np.logaddexp)


def reduce_dot(block: Block, left: Array, right: Array) -> Partial:
    """Reduce to `left @ right`, whose inner axis is the row axis."""
    return (left if block.weights is None else left * block.weights) @ right, add_partials


def reduce_outer(block: Block, left: Array, right: Array, order: list[int]) -> Partial:
    """Sum the outer products of the rows of `left` and `right`, and put the axes in `order`."""
    if block.weights is not None:
        left = left * block.weights.reshape(-1, *[1] * (left.ndim - 1))
    return np.tensordot(left, right, (0, 0)).transpose(order), add_partials


def reduce_batched_outer(block: Block, left: Array, right: Array, order: list[int]) -> Partial:
    """Like `reduce_outer`, for each position on the second axis, which both operands have."""
    if block.weights is not None:
        left = left * block.weights[:, None, None]
    return (left.transpose(1, 2, 0) @ right.transpose(1, 0, 2)).transpose(order), add_partials


def count_labels(block: Block, labels: Array, categories: int) -> Partial:
    return np.bincount(labels.astype(np.intp), block.weights, categories).astype(
        np.float64
    ), add_partials


def select_quantiles(
    block: Block, values: Array, level: Array, weights: Array | None = None
) -> Partial:
    """Reduce to the lower and upper quantile at `level`. The merge needs all the values."""
    if block.weights is not None:
        weights = block.weights if weights is None else weights * block.weights
    return (values, weights), partial(merge_quantiles, level)


def select_level_quantiles(block: Block, values: Array, level: Array, weights: Array) -> Partial:
    """`select_quantiles` as a kernel of `Segments.map`, which repeats `level` in each row."""
    return select_quantiles(block, values, level[0], None if (weights == 1).all() else weights)


def merge_quantiles(level: Array, partials: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    pieces = [result[0] for result in partials]
    values = np.concatenate(pieces, axis=-1) if len(pieces) > 1 else pieces[0].copy()
    if partials[0][1] is None and values.ndim == 1 and 1e-9 < level < 1 - 1e-9:
        below = float(level) * len(values)
        tied = abs(below - round(below)) <= 1e-15 * below
        index = round(below) if tied else int(below)
        values.partition(index)
        return values[values[:index].argmax()] if tied else values[index], values[index]
    if partials[0][1] is None:
        values.sort()
        passed = np.arange(1.0, values.shape[-1] + 1)
    else:
        order = values.argsort()
        weights = np.concatenate([result[1] for result in partials], axis=-1)
        values = np.take_along_axis(values, order, -1)
        passed = np.take_along_axis(weights, order, -1).cumsum(axis=-1)
    # Beyond the data lie infinities, and sums that differ only by rounding are a tie.
    beyond = np.full((*values.shape[:-1], 1), np.inf)
    values = np.concatenate([-beyond, values, beyond], axis=-1)
    passed = np.concatenate([np.zeros_like(passed[..., :1]), passed], axis=-1)
    expected, slack = level * passed[..., -1:], 1e-14 * passed[..., -1:]
    indices = [(passed < expected + side).sum(axis=-1, keepdims=True) for side in (-slack, slack)]
    low, high = (
        np.take_along_axis(values, index + np.zeros_like(beyond, int), -1) for index in indices
    )
    return (low[0], high[0]) if values.ndim == 1 else (low, high)
