"""Subsampled, compressed and perturbed copies of a sample."""

from __future__ import annotations

import copy

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.rows import Rows

MAX_COUNT_RANGE = 100_000


def subsample_rows(rows: Rows, length: int) -> Rows:
    """Return `length` random rows, weighted to have the size of `rows`."""
    if len(rows.row_indices) <= length:
        return rows
    probabilities = None if rows.weights is None else rows.weights / rows.size
    chosen = np.random.default_rng(0).choice(len(rows.row_indices), length, p=probabilities)
    return with_rows(
        rows, [each[chosen] for each in rows.columns], np.full(length, rows.size / length)
    )


def perturb_rows(rows: Rows, sign: int) -> Rows:
    """Shrink each value by a pseudo-random fraction below 2e-4, which is equal for equal values.

    Small integers, such as counts and indicators, are unchanged. `sign` mirrors the fractions.
    """
    columns = []
    for column in rows.to_floats():
        values, indices = np.unique(column, return_inverse=True)
        fractions = 1e-4 * (1 + sign * np.random.default_rng(0).uniform(-1, 1, len(values)))
        is_exact = (values == np.round(values)) & (abs(values) < 1e4)
        columns.append(np.where(is_exact, values, values * (1 - fractions))[indices])
    return with_rows(rows, columns, rows.weights)


def compress_counts(rows: Rows) -> Rows:
    """Return one column of integers as its distinct values, weighted by their frequencies."""
    (column,) = rows.columns
    if (
        rows.stacked
        or len(column) < 256
        or float(column.max()) - float(column.min()) > MAX_COUNT_RANGE
    ):
        return rows
    low, high = float(column.min()), float(column.max())

    def count(block: Array, values: Array) -> Array:
        return [
            (np.bincount((values - low).astype(np.intp), block.weights, int(high - low) + 1), sum)
        ]

    (frequencies,) = rows.reduce(count)
    observed = np.flatnonzero(frequencies)
    return with_rows(rows, [observed + low], frequencies[observed])


def with_rows(rows: Rows, columns: list[Array], weights: Array) -> Rows:
    other = copy.copy(rows)
    other.set_columns(columns, weights, range(len(columns[0])))
    return other
