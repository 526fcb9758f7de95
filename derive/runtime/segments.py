"""Statistics for each level of some labels, in time and memory proportional to the rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array
from derive.runtime.levels import describe_levels
from derive.runtime.rows import Block, Partial
from derive.runtime.statistics import add_partials


class Segments:
    """The rows of a block by level. Each of `labels` is a column of codes and their number.

    `values` have the rows on the first of `ndim` axes, which the level axes replace in the result.
    """

    def __init__(self, block: Block, labels: Sequence[tuple[Array, int]]) -> None:
        self.weights = block.weights
        self.shape = tuple(size for _, size in labels)
        self.codes = np.zeros(len(block.row_indices), np.intp)
        for codes, size in labels:
            self.codes = self.codes * size + codes.astype(np.intp)

    def sum(self, values: Array, ndim: int) -> Partial:
        if self.weights is not None:
            values = values * self.weights.reshape(-1, *[1] * (ndim - 1))
        return self.scatter(np.add, values, ndim, 0.0), add_partials

    def mean(self, values: Array, ndim: int) -> Partial:
        """The mean, which is 0 for a level without rows, and exact for equal values."""
        largest, smallest = self.max(values, ndim)[0], self.min(values, ndim)[0]
        count = self.sum(1.0, 1)[0].reshape(*self.shape, *[1] * (ndim - 1))
        return (self.sum(values, ndim)[0], count, smallest, largest), merge_segment_means

    def max(self, values: Array, ndim: int) -> Partial:
        return self.scatter(np.maximum, values, ndim, -np.inf), partial(reduce, np.maximum)

    def min(self, values: Array, ndim: int) -> Partial:
        return self.scatter(np.minimum, values, ndim, np.inf), partial(reduce, np.minimum)

    def scatter(self, operation: np.ufunc, values: Array, ndim: int, initial: float) -> Array:
        values = self.broadcast_rows(values, ndim)
        inner = values.shape[1:]
        width = math.prod(inner)
        # `ufunc.at` is fast only for a single axis.
        cells = self.codes if width == 1 else self.codes[:, None] * width + np.arange(width)
        result = np.full(math.prod(self.shape) * width, initial)
        operation.at(result, cells.ravel(), values.ravel())
        return result.reshape((*self.shape, *inner))

    def broadcast_rows(self, values: Array, ndim: int) -> Array:
        shape = (1,) * (ndim - np.ndim(values)) + np.shape(values)
        return np.broadcast_to(np.asarray(values, np.float64), (len(self.codes), *shape[1:]))

    def map(
        self,
        kernel: Callable[..., Partial],
        arguments: Sequence[tuple[Array, int]],
        vector_axis: int = -1,
    ) -> Partial:
        """Apply `kernel(block, *arguments)` to the rows of each level. An empty level gives NaN.

        Each argument comes with its ndim. Every position along the further axes of the first is a
        separate problem. If `kernel` returns a vector, that lies along `vector_axis` of the result.
        """
        arrays = [self.broadcast_rows(*argument) for argument in arguments]
        merge = partial(map_segments, kernel, self.shape, vector_axis)
        return (self.codes, self.weights, *arrays), merge


def merge_segment_means(partials: list[tuple[Array, ...]]) -> Array:
    sums, counts, lows, highs = zip(*partials, strict=True)
    count = add_partials(list(counts))
    low, high = reduce(np.minimum, lows), reduce(np.maximum, highs)
    return np.where(count > 0, np.clip(add_partials(list(sums)) / count, low, high), 0.0)


def group_rows(codes: Array, count: int) -> list[Array]:
    """Return the indices of the rows of each of `count` levels, in their original order."""
    codes = codes.astype(np.intp)
    ends = np.cumsum(np.bincount(codes, minlength=count))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])


def map_segments(
    kernel: Callable[..., Partial],
    shape: tuple[int, ...],
    vector_axis: int,
    partials: list[tuple[Array, ...]],
) -> Array:
    codes, weights, *arrays = (
        None if parts[0] is None else np.concatenate(parts) for parts in zip(*partials, strict=True)
    )
    columns: list[Array] = arrays
    ndim = columns[0].ndim
    inner = np.broadcast_shapes(*(each.shape[1:ndim] for each in columns))
    columns = [np.broadcast_to(each, (len(each), *inner, *each.shape[ndim:])) for each in columns]
    result: Any = None
    for level, rows in zip(np.ndindex(shape), group_rows(codes, math.prod(shape)), strict=True):
        block = Block(None if weights is None else weights[rows], rows)
        for index in np.ndindex(inner) if len(rows) else ():
            try:
                result_part, merge = kernel(block, *(each[(rows, *index)] for each in columns))
                value = merge([result_part])
            except DeriveError as error:
                suffix = describe_levels(shape, level)
                raise type(error)(f"{error},{suffix}" if suffix else str(error)) from None
            if result is None:
                result = np.full((*shape, *inner, *np.shape(value)), np.nan)
            result[(*level, *index)] = value
    return np.moveaxis(result, -1, vector_axis)
