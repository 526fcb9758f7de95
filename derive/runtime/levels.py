"""The levels of an axis that labels index, and their description in messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class LevelCount(int):
    """The size of an axis, which also has the `name` of its labels and the `values` of its levels.

    Passed as that size, it marks the labels as already encoded.
    """

    name: str
    values: Sequence[Any]


def make_level_count(name: str, values: Sequence[Any]) -> LevelCount:
    count = LevelCount(len(values))
    count.name, count.values = name, values
    return count


def describe_levels(sizes: Sequence[Any], index: Sequence[int]) -> str:
    """Return " for g = 'elm'" for the entry at `index`, or "" if no axis in `sizes` has levels."""
    levels = [
        f"{size.name} = {size.values[position]!r}"
        for size, position in zip(sizes, index, strict=False)
        if isinstance(size, LevelCount)
    ]
    return f" for {', '.join(levels)}" if levels else ""
