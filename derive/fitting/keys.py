"""Sorts rows into groups by their keys."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array, build_value_error
from derive.runtime.labels import factorize, is_missing


class Grouping(NamedTuple):
    """Group g has the key `keys[g]`, and the rows `order[starts[g]:][:sizes[g]]`."""

    keys: list[Any]
    order: Array | None  # None if the rows need no sorting.
    starts: Array
    sizes: Array

    def sort_column(self, column: Array) -> Array:
        return column if self.order is None else column.take(self.order, axis=0)

    def get_rows(self, group: int) -> slice:
        """Return the slice of `group` in a sorted column."""
        return slice(self.starts[group], self.starts[group] + self.sizes[group])

    def get_original_row(self, group: int, index: int) -> int:
        row = self.starts[group] + index
        return int(row if self.order is None else self.order[row])


def build_grouping(columns: Sequence[Any], length: int) -> Grouping:
    """Return the groups in key order. Keys are tuples if there are several `columns`."""
    keys, codes, sizes = _encode_keys(columns[0], length)
    if len(columns) > 1:
        keys, codes = [(key,) for key in keys], _expand_runs(codes, sizes)
        for column in columns[1:]:
            more, inner, sizes = _encode_keys(column, length)
            pairs, codes = factorize("by", codes * len(more) + _expand_runs(inner, sizes))
            keys = [(*keys[pair // len(more)], more[pair % len(more)]) for pair in pairs]
        sizes = None
    if sizes is not None and len(codes) == len(keys):
        runs = np.argsort(codes)
        return Grouping(keys, None, (np.cumsum(sizes) - sizes)[runs], sizes[runs])
    codes = _expand_runs(codes, sizes)
    sizes = np.bincount(codes)
    return Grouping(keys, _sort_stably(codes), np.cumsum(sizes) - sizes, sizes)


def _sort_stably(codes: Array) -> Array:
    """Return the row indices, sorted stably by `codes`."""
    # Each code with its row packed under it sorts at twice the speed of a stable `argsort`.
    bits = len(codes).bit_length()
    order = codes.astype(np.int64) << bits
    order |= np.arange(len(codes))
    order.sort()
    order &= (1 << bits) - 1
    return order


def _expand_runs(codes: Array, runs: Array | None) -> Array:
    return codes if runs is None else np.repeat(codes, runs)


def _convert_to_array(column: Any) -> Array:
    """Convert keys to NumPy without merging distinct values."""
    dtype: Any = getattr(column, "dtype", None)
    if hasattr(dtype, "is_nested"):  # A polars Series.
        if dtype.is_nested():
            raise DeriveError(f"by must hold scalar keys, but its type is {dtype}")
        if str(dtype) == "Time" and (column.dt.nanosecond() % 1000 != 0).any():
            column = column.dt.to_string("%H:%M:%S%.f")  # `datetime.time` has no nanoseconds.
        elif str(dtype) in ("Int128", "UInt128"):
            column = column.to_list()
    return np.asarray(column, dtype=object if isinstance(column, list | tuple) else None)


def _encode_keys(column: Any, length: int) -> tuple[list[Any], Array, Array | None]:
    """Return the distinct keys, the code of each row or run, and the run lengths if any."""
    values = _convert_to_array(column)
    if values.shape != (length,):
        raise DeriveError(f"by must have one key for each of the {length} rows, not {values.size}")
    try:
        changes = values[1:] != values[:-1]
    except TypeError:  # pandas's missing value cannot be compared.
        changes = np.ones(length, bool)
    in_runs = np.count_nonzero(changes) < length / 2
    firsts = np.append(0, np.flatnonzero(changes) + 1) if in_runs else np.zeros(0, int)
    heads = values[firsts] if in_runs else values
    keys, codes = factorize("by", heads)
    for code, key in enumerate(() if values.dtype.kind in "iub" else keys):
        if is_missing(key):
            index = int(np.argmax(codes == code))
            raise build_value_error(
                "by", (int(firsts[index]) if in_runs else index,), key, "must be a key"
            )
    return keys, codes, np.diff(firsts, append=length) if in_runs else None
