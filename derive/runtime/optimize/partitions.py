"""Runs one small search for each level of some labels, many levels at a time where possible."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array
from derive.runtime.estimates import Estimates
from derive.runtime.inputs import Stack
from derive.runtime.levels import describe_levels
from derive.runtime.rows import Rows, map_in_threads
from derive.runtime.stacks import apply_to_stack, split_into_stacks, stack_rows

MAX_LEVEL_NOTES = 3
EMPTY_LEVEL_WEIGHT = 1e-250  # A level without rows gets one row, which changes no sum.


class LevelRows:
    """The rows of a sample, sorted by level.

    `codes` has the position on each axis of `shape`. They broadcast with `is_selected` to the first
    `ndim` axes of `columns`, and each position on those is one row. `weights` are along the first.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        codes: Sequence[Array],
        columns: Sequence[Array],
        ndim: int,
        weights: Array | None = None,
        is_selected: Array = True,
    ) -> None:
        levels = np.ravel_multi_index([np.asarray(each, np.intp) for each in codes], shape)
        columns = [np.array(each, np.float64, copy=None, ndmin=ndim) for each in columns]
        grid = np.broadcast_shapes(levels.shape, *(each.shape[:ndim] for each in columns))
        levels = np.broadcast_to(np.where(is_selected, levels, -1), grid).ravel()
        order = np.argsort(levels, kind="stable")[np.count_nonzero(levels < 0) :]
        self.sizes = np.bincount(levels[order], minlength=math.prod(shape))
        self.starts = np.cumsum(self.sizes) - self.sizes
        index = np.unravel_index(order, grid)
        self.columns = [np.broadcast_to(each, grid + each.shape[ndim:])[index] for each in columns]
        self.weights = None if weights is None else np.asarray(weights, np.float64)[index[0]]

    def get_rows(self, level: int) -> Rows:
        size = self.sizes[level]
        rows = slice(self.starts[level], self.starts[level] + size) if size else slice(1)
        weights = None if self.weights is None else self.weights[rows]
        columns = {str(k): column[rows] for k, column in enumerate(self.columns)}
        return Rows(columns, weights if size else np.array([EMPTY_LEVEL_WEIGHT]))

    def get_stack(self, levels: Array) -> Rows:
        starts, sizes = self.starts[levels], self.sizes[levels]
        columns, weights = stack_rows(self.columns, self.weights, starts, sizes)
        return Rows({str(k): column for k, column in enumerate(columns)}, Stack(weights))


def maximize_each_level(
    search: Callable[..., Sequence[Array]],
    shape: tuple[int, ...],
    samples: Sequence[LevelRows],
    inputs: Sequence[Array],
    estimates: Estimates,
    levels: Sequence[Any] = (),
    max_stack_values: int = 0,
    allows_empty: bool = False,
) -> list[Array]:
    """Return the results of `search(estimates, *rows, *inputs)`, with the axes of `shape` first.

    Each of `inputs` broadcasts to those axes. `levels` has their `LevelCount`s, for messages.
    """
    count, results = math.prod(shape), {}
    inputs = [np.array(each, np.float64, ndmin=len(shape)) for each in inputs]
    inputs = [np.broadcast_to(each, shape + each.shape[len(shape) :]) for each in inputs]
    inputs = [each.reshape(count, *each.shape[len(shape) :]) for each in inputs]

    def describe(level: int) -> str:
        index = tuple(map(int, np.unravel_index(level, shape)))
        unnamed = [
            k for axis, k in zip(levels or [None] * len(shape), index, strict=True) if axis is None
        ]
        return describe_levels(levels, index) + f" at index {', '.join(map(str, unnamed))}" * bool(
            unnamed
        )

    def search_stack(indices: Array) -> Sequence[Array]:
        return search(
            Estimates(), samples[0].get_stack(indices), *(each[indices, None] for each in inputs)
        )

    def store(indices: Array, values: Sequence[Array]) -> None:
        for k, value in enumerate(values):
            if k not in results:
                results[k] = np.empty((count, *np.shape(value)[1:]))
            results[k][indices] = value

    for level in np.flatnonzero(np.any([sample.sizes == 0 for sample in samples], axis=0)).tolist():
        if not (allows_empty and all(sample.sizes.any() for sample in samples)):
            raise DeriveError(f"there are no data{describe(level)}")
    is_pending, nonunique_count = np.ones(count, bool), 0
    stacks = (
        split_into_stacks(samples[0].sizes, is_pending, max_stack_values)
        if max_stack_values and estimates.warm_starts is None
        else []
    )
    for indices, values in map_in_threads(partial(apply_to_stack, search_stack), stacks):
        if len(indices):
            store(indices, [value[:, 0] for value in values])
            is_pending[indices] = False
    for level in np.flatnonzero(is_pending).tolist():
        own, rows = Estimates(), [sample.get_rows(level) for sample in samples]
        own.warm_starts = estimates.warm_starts
        try:
            values = search(own, *rows, *(each[level] for each in inputs))
        except DeriveError as error:
            raise type(error)(f"{error},{describe(level)}") from None
        store([level], [np.asarray(value)[None] for value in values])
        nonunique_count += not own.unique
        if not own.unique and nonunique_count <= MAX_LEVEL_NOTES:
            estimates.check_unique(False, f"{own.notes[0]}{describe(level)}")
    if nonunique_count > MAX_LEVEL_NOTES:
        estimates.check_unique(False, f"{nonunique_count} levels have more than one maximum")
    return [result.reshape(*shape, *result.shape[1:]) for result in results.values()]
