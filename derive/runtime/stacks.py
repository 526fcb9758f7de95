"""Groups of rows of nearly equal size, padded to one length so that one call fits them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array

MAX_STACKED_ROWS = 4096
MAX_PADDING = 1.3  # The groups of a stack differ in size by at most this factor.


def split_into_stacks(sizes: Array, is_eligible: Array, max_values: int) -> list[Array]:
    """Return the indices of the groups of each stack, which has about `max_values` rows at most."""
    is_eligible = is_eligible & (sizes > 0) & (sizes <= MAX_STACKED_ROWS)
    classes = np.where(is_eligible, np.log(np.maximum(sizes, 1)) // np.log(MAX_PADDING), -1)
    stacks = []
    for size_class in np.unique(classes[is_eligible]):
        groups = np.flatnonzero(classes == size_class)
        stacks += np.array_split(groups, min(len(groups), 1 + sizes[groups].sum() // max_values))
    return stacks


def stack_rows(
    columns: Sequence[Array], weights: Array | None, starts: Array, sizes: Array
) -> tuple[list[Array], Array | None]:
    """Return `columns` and `weights` with a row for each slice of `sizes` values from `starts`.

    A short group repeats its last value, with weight 0.
    """
    offsets = np.arange(sizes.max())
    is_padded = sizes.min() < len(offsets)
    indices: Array
    if not is_padded and (np.diff(starts) == len(offsets)).all():
        indices = slice(starts[0], starts[-1] + len(offsets))
    else:
        indices = np.minimum(offsets, sizes[:, None] - 1)
        indices += starts[:, None]
    if weights is not None:
        weights = weights[indices].reshape(len(starts), -1)
    if is_padded:
        weights = (offsets < sizes[:, None]) * (1.0 if weights is None else weights)
    return [column[indices].reshape(len(starts), -1) for column in columns], weights


def apply_to_stack(function: Callable[[Array], Any], groups: Array) -> tuple[Array, Any]:
    """Return those of `groups` for which `function` succeeds, and its result for them.

    The caller fits the others one at a time, which gives each its own error.
    """
    while len(groups):
        try:
            return groups, function(groups)
        except DeriveError as error:
            failed = getattr(error, "failed", False)
            if np.ndim(failed) < 2:
                break
            groups = groups[~np.any(failed, axis=-1)]
    return groups[:0], None
