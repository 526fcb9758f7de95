"""Labels, which are numbers or text, as integer codes from 0."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array, build_value_error, require
from derive.runtime.inputs import as_floats, as_numbers, count_categories, match_dimensions
from derive.runtime.levels import LevelCount, make_level_count


def encode_labels(labels: Mapping[str, tuple[Any, int]], count: Any = None) -> list[Any]:
    """Return the codes of each array of `labels`, given with its ndim, and their `LevelCount`.

    The levels are the sorted distinct values of all the arrays. If `count` is given, numbers are
    codes already.
    """
    if count is not None:
        return encode_categories(labels, count)
    arrays = {name: as_labels(name, *value) for name, value in labels.items()}
    factors = [factorize_labels(name, array) for name, array in arrays.items()]
    levels = factors[0][0]
    if len(factors) > 1:
        levels = sort_levels(" and ".join(labels), {v for own, _ in factors for v in own})
        ranks = {value: rank for rank, value in enumerate(levels)}
        factors = [(levels, np.array([ranks[v] for v in own])[codes]) for own, codes in factors]
    if all(isinstance(value, float) and value.is_integer() for value in levels):
        levels = list(map(int, levels))
    return [*(codes for _, codes in factors), make_level_count(next(iter(labels)), levels)]


def encode_categories(
    labels: Mapping[str, tuple[Any, int]], count: Any = None, per_category: Any = None
) -> list[Any]:
    """Like `encode_labels`, but numbers are their own codes, so only text is encoded.

    The number of categories is `count`, the length of `per_category`, or the largest code plus 1.
    """
    try:
        arrays = {name: as_numbers(name, *value) for name, value in labels.items()}
    except DeriveError:
        *codes, levels = encode_labels(labels)
        if count is not None and as_floats("the number of levels", count) != levels:
            examples = ", ".join(map(repr, levels.values[:5])) + ", …" * (levels > 5)
            message = f"{levels.name} must have {count} distinct labels, but it has {levels}"
            raise DeriveError(f"{message}: {examples}") from None
        return [*codes, levels]
    if not isinstance(count, LevelCount):
        # A negative or missing code is rejected when its row is read.
        largest = {k: a if a.min(initial=0) >= 0 else np.fmax(a, 0) for k, a in arrays.items()}
        size = max(count_categories(*each, count, per_category) for each in largest.items())
        count = make_level_count(next(iter(labels)), range(size))
    return [*arrays.values(), count]


def as_labels(name: str, given: Any, dimensions: int) -> Array:
    """Convert labels to an array without turning a number or a missing value into text."""
    if given is None:
        raise DeriveError(f"no value was given for {name}")
    if isinstance(given, np.ma.MaskedArray):
        given = np.where(np.ma.getmaskarray(given), np.array(None), given.data.astype(object))
    array = np.asarray(given, dtype=object if isinstance(given, list | tuple) else None)
    array = match_dimensions(name, given, array, dimensions, "labels")
    require(array.size > 0, f"{name} is empty")
    return array


def factorize_labels(name: str, labels: Array) -> tuple[list[Any], Array]:
    """Return the sorted levels and the codes of `labels`, or raise at the first missing label."""
    levels, codes = factorize(name, labels.ravel())
    is_invalid = np.array([is_missing(v) or v in ("", math.inf, -math.inf) for v in levels])
    if is_invalid.any():
        first = int(np.argmax(is_invalid[codes]))
        index = tuple(map(int, np.unravel_index(first, labels.shape)))
        raise build_value_error(name, index, levels[codes[first]], "must have no missing label")
    sort_levels(name, levels)
    return levels, codes.reshape(labels.shape)


def sort_levels(name: str, levels: Any) -> list[Any]:
    try:
        return sorted(levels)
    except TypeError:
        examples = ", ".join(map(repr, {type(value): value for value in levels}.values()))
        raise DeriveError(f"the labels in {name} must have one type; got {examples}") from None


def is_missing(value: Any) -> bool:
    is_equal = value == value
    return value is None or not (isinstance(is_equal, bool | np.bool_) and is_equal)


def factorize(name: str, values: Array) -> tuple[list[Any], Array]:
    """Return the sorted distinct `values`, and the index of each value among them."""
    kind = values.dtype.kind
    if kind in "iu" and int(values.max()) - int(low := values.min()) <= 4 * len(values):
        offsets = np.subtract(values, low, dtype=np.intp, casting="unsafe") if low else values
        present = np.zeros(int(offsets.max()) + 1, bool)
        present[offsets] = True
        keys = (np.flatnonzero(present).astype(values.dtype) + low).tolist()
        codes = offsets if present.all() else (np.cumsum(present) - 1)[offsets]
        return keys, codes.astype(np.intp, copy=False)
    if kind in "iufbMm":
        distinct, codes = np.unique(values, return_inverse=True)
        if values.dtype in ("datetime64[ns]", "timedelta64[ns]"):  # `tolist` gives integers.
            microseconds = distinct.astype(f"{kind}8[us]")
            is_exact = np.array_equal(microseconds, distinct)
            return microseconds.tolist() if is_exact else list(distinct), codes
        return distinct.tolist(), codes
    items = values.tolist()
    try:
        keys = list(dict.fromkeys(items))
    except TypeError:
        raise DeriveError(f"{name} must hold hashable values, such as numbers or text") from None
    try:
        keys = sorted(keys)
    except TypeError:
        keys = sorted(keys, key=str)
    ranks = {key: rank for rank, key in enumerate(keys)}
    codes = np.fromiter(map(ranks.__getitem__, items), np.intp, len(items))
    return [key.item() if isinstance(key, np.generic) else key for key in keys], codes


def flatten_ragged(columns: Mapping[str, Any], name: str, labels: Any, count: Any) -> list[Any]:
    """Return each of `columns` as one long array, then the `labels` of its rows and their `count`.

    Without `labels`, a column is a list of sequences or a mapping from each level to a sequence.
    """
    if labels is not None:
        return [*columns.values(), labels, count]
    groups = {key: split_groups(key, value, name) for key, value in columns.items()}
    first, *others = groups
    lengths = {level: len(group) for level, group in groups[first].items()}
    for other in others:
        is_aligned = lengths == {level: len(group) for level, group in groups[other].items()}
        require(is_aligned, f"{first} and {other} must have groups of the same lengths")
    if count is not None:
        require(count == len(lengths), f"{first} has {len(lengths)} groups; expected {count}")
    codes = np.repeat(np.arange(len(lengths)), list(lengths.values()))
    arrays = [np.concatenate(list(each.values())) for each in groups.values()]
    return [*arrays, codes, make_level_count(name, list(lengths))]


def split_groups(name: str, given: Any, label_name: str) -> dict[Any, Array]:
    """Return the numbers of each group of a ragged array, by level."""
    if given is None:
        raise DeriveError(f"no value was given for {name}")
    if hasattr(given, "columns"):
        raise DeriveError(
            f"{name} is a data frame, whose groups may be its rows or its columns; "
            "pass a list with one sequence for each group"
        )
    if hasattr(given, "keys") and hasattr(given, "to_dict") and given.index.is_unique:
        given = given.to_dict()  # A pandas Series of sequences, indexed by level.
    if isinstance(given, Mapping):
        groups = {level: given[level] for level in sort_levels(name, given)}
    else:
        rows = given if isinstance(given, Sequence) else np.atleast_1d(given)
        groups = dict(enumerate(rows))
    require(len(groups) > 0, f"{name} is empty")
    if any(isinstance(each, str) or not hasattr(each, "__len__") for each in groups.values()):
        raise DeriveError(
            f"{name} must be a list with one sequence for each group, "
            f"or one sequence with the group of each value in {label_name}"
        )
    return {level: as_numbers(f"{name}[{level!r}]", each, 1) for level, each in groups.items()}
