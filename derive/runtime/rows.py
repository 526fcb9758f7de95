"""A sample, read in blocks that fit the processor's cache.

Rows run along the last axis of every array but a matrix of data. Any axes before it belong to many
fits that are made at once: a stack of groups, or the starts of a search.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array, annotate_error, build_value_error, require, require_each
from derive.runtime.inputs import Stack, as_numbers

BLOCK_VALUES = 65_536
FEW_ROWS = 1024
MIN_BLOCKS_PER_THREAD = 4
MAX_THREADS = 8
# Past this many multiplications BLAS starts threads of its own. For a narrow matrix they gain
# nothing, and on a busy machine they make a fit ten times slower.
UNTHREADED_PRODUCT = 240_000

# One block's share of a statistic, and the function that joins the shares of all blocks.
Partial: TypeAlias = tuple[Any, Callable[[list[Any]], Any]]


class Block:
    """Rows that are processed together, with their frequency weights and input row indices."""

    def __init__(self, weights: Array | None, row_indices: Array) -> None:
        self.weights = weights
        self.row_indices = row_indices

    def require(self, holds: Array, name: str, values: Array, problem: str, lag: int = 0) -> None:
        """Raise for the first of `values` at which `holds` is false."""
        if not holds.item(holds.argmin()):  # Much quicker than `all` on a few values.
            row, *column = first = tuple(map(int, np.argwhere(~holds)[0]))
            position = int(self.row_indices[min(row, len(self.row_indices) - 1)]) - lag
            value = float(np.broadcast_to(values, holds.shape)[first])
            raise annotate_error(
                build_value_error(name, (position, *column), value, problem), failed=~holds
            )


class Rows(Block):
    """The columns of one sample, which are checked to be finite by the end of the first reading.

    `lags` names earlier values that are to be columns too. A small sample is its own only block.
    A block has at least `min_block_rows` rows, so that it outweighs its statistics by level.
    """

    size: Array  # The number of rows, or the sum of their weights.
    stacked = False
    ordinary = False  # Its values are known to be neither tiny nor huge.
    block_rows = 0  # If there are several blocks.
    min_block_rows = 0
    unchecked: Sequence[tuple[str, int]] = ()
    extended: Sequence[str] = ()  # The columns that may have infinite values.

    def __init__(
        self,
        data: dict[str, Array],
        weights: Any = None,
        lags: Sequence[tuple[str, int]] = (),
        min_block_rows: int = 0,
        extended: Sequence[str] = (),
    ) -> None:
        self.weights = None
        if weights is None and not lags and len(data) == 1:
            # The commonest case, for which the general one would double the time of a small fit.
            (column,) = data.values()
            if column.ndim == 1 and 0 < (length := len(column)) <= FEW_ROWS:
                column = np.asarray(column, np.float64)
                if 1e-60 < float(column.dot(column)) < 1e60:
                    self.columns, self.row_indices = [column], range(length)
                    self.size, self.ordinary = np.float64(length), True
                    return
        self.min_block_rows, self.extended = min_block_rows, extended
        self.unchecked = [(name, 0) for name in data] + list(lags)
        if isinstance(weights, Stack):
            self.stack(list(data.values()), weights.samples)
        else:
            self.align(data, None if weights is None else as_numbers("weights", weights, 1))
        self.set_columns(self.columns, self.weights, self.row_indices)

    def stack(self, columns: list[Array], weights: Array | None) -> None:
        groups, length = columns[0].shape
        self.stacked = True
        self.columns, self.weights, self.row_indices = columns, weights, range(length)
        self.size = np.full((groups, 1), float(length))
        if weights is not None:
            self.size = weights.sum(axis=-1, keepdims=True, dtype=np.float64)

    def align(self, data: dict[str, Array], weights: Array | None) -> None:
        lengths = {name: len(column) for name, column in data.items()}
        require_one_length(lengths if weights is None else lengths | {"weights": len(weights)})
        length, skipped = max(lengths.values()), max(lag for _, lag in self.unchecked)
        for name, column in data.items():
            if length <= skipped or not column.size:
                raise DeriveError(
                    f"{name} is {'too short for its lags' if column.size else 'empty'}"
                )
        self.columns = [data[name][skipped - lag : length - lag] for name, lag in self.unchecked]
        self.row_indices, self.size = range(skipped, length), np.float64(length - skipped)
        if weights is None:
            return
        if not (weights.min() >= 0 and weights.max() < np.inf):
            valid = (weights >= 0) & (weights < np.inf)
            require_each(valid, "weights", weights, "must be finite and at least 0")
        self.weights = weights = weights[skipped:]
        self.size = weights.sum(dtype=np.float64)
        require(self.size > 0, "every weight is zero")
        if not weights.all():
            kept = np.flatnonzero(weights)
            self.columns = [column[kept] for column in self.columns]
            self.weights, self.row_indices = weights[kept], kept + skipped

    def set_columns(self, columns: list[Array], weights: Array | None, row_indices: Array) -> None:
        """Store the rows, and choose the block size. A single block is validated immediately."""
        self.columns, self.weights, self.row_indices = columns, weights, row_indices
        width = max(column.size for column in columns) // len(row_indices)
        self.block_rows = max(BLOCK_VALUES // width, 4 * width)
        if width <= 16:
            self.block_rows = min(self.block_rows, UNTHREADED_PRODUCT // width**2)
        self.block_rows = max(self.block_rows, self.min_block_rows)
        if self.stacked or len(row_indices) <= self.block_rows:
            block, self.columns = self.read_block(slice(None))
            self.weights, self.block_rows, self.unchecked = block.weights, 0, []

    def read_block(self, rows: slice) -> tuple[Block, list[Array]]:
        weights = None if self.weights is None else np.asarray(self.weights[rows], np.float64)
        block = Block(weights, self.row_indices[rows])
        columns = [np.asarray(column[rows], np.float64) for column in self.columns]
        for (name, lag), column in zip(self.unchecked, columns, strict=False):
            if name in self.extended:
                block.require(~np.isnan(column), name, column, "must be a number or infinite", lag)
            else:
                block.require(np.isfinite(column), name, column, "must be finite", lag)
        return block, columns

    def reduce(self, kernel: Callable[..., Sequence[Partial]]) -> list[Any]:
        """Merge the partial results that `kernel(block, *columns)` returns for each block."""
        if not self.block_rows:
            return [merge([result]) for result, merge in kernel(self, *self.columns)]

        def read(start: int) -> Sequence[Partial]:
            block, columns = self.read_block(slice(start, start + self.block_rows))
            return kernel(block, *columns)

        blocks = map_in_threads(read, list(range(0, len(self.row_indices), self.block_rows)))
        self.unchecked = []
        return [each[0][1]([result for result, _ in each]) for each in zip(*blocks, strict=True)]

    def require_finite(self) -> None:
        self.reduce(lambda *_: [])

    def to_floats(self) -> list[Array]:
        return [np.asarray(column, np.float64) for column in self.columns]


def require_one_length(lengths: dict[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} has {length}" for name, length in lengths.items())
        raise DeriveError(f"these must have the same number of values, but {sizes}")


def map_in_threads(work: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """Apply `work` to each of `items` in a thread pool, and keep their order."""

    def run(some: list[Any]) -> list[Any]:
        with np.errstate(all="ignore"):
            return [work(item) for item in some]

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, MAX_THREADS, len(items) // MIN_BLOCKS_PER_THREAD)
    if threads < 2:
        return run(items)
    each = -(-len(items) // threads)
    with ThreadPoolExecutor(threads - 1) as pool:
        rest = pool.map(run, [items[k : k + each] for k in range(each, len(items), each)])
        return run(items[:each]) + [result for results in rest for result in results]
