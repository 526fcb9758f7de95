"""The coordinates of a parameter, in which no open bound of its range can be reached.

A parameter with an open bound has a log or logit coordinate. A closed bound remains a bound of the
coordinate, on which a maximum may lie. An array has a coordinate for each free entry.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from derive.runtime.checks import Array, require_maximum

MAX_LOG_COORDINATE = 230.0  # e^230 is 1e100, whose cube is still finite.


class Unknown(NamedTuple):
    """A parameter and its range. Arrays come after scalars."""

    name: str
    low: Array = -np.inf
    high: Array = np.inf
    low_closed: bool = False
    high_closed: bool = False
    dimensions: tuple[int, ...] = ()  # The shape of an array.
    integer: bool = False
    values: Sequence[float] = ()  # If given, the only possible values.
    is_shape: bool = False  # It is dimensionless, as a shape parameter is.
    kink: Array | None = None  # A non-differentiable point, at which the estimate may lie exactly.
    levels: Sequence[Any] = ()  # The `LevelCount` of each axis, or None.
    reference: tuple[int, float] | None = None  # An axis, and the fixed value of its first entries.
    # The Hessian of vectors with one `block` is diagonal, and is given as that diagonal.
    block: int | None = None


class Transform:
    """The coordinates of one parameter."""

    def __init__(self, unknown: Unknown, first: int) -> None:
        self.unknown = unknown
        self.is_array = bool(unknown.dimensions)
        self.free_entries: Array = np.arange(math.prod(unknown.dimensions))
        if unknown.reference:
            entries = self.free_entries.reshape(unknown.dimensions)
            self.free_entries = np.delete(entries, 0, unknown.reference[0]).ravel()
        self.indices = slice(first, first + len(self.free_entries))
        low, high = (
            self.flatten(bound) if np.ndim(bound) else bound
            for bound in (unknown.low, unknown.high)
        )
        low_closed, high_closed = unknown.low_closed, unknown.high_closed
        if unknown.integer:
            low = np.ceil(low) if low_closed else np.floor(low) + 1
            high = np.floor(high) if high_closed else np.ceil(high) - 1
            low_closed = high_closed = True
        is_nonempty = low <= high if low_closed and high_closed else low < high
        require_maximum(is_nonempty, f"no maximum: no value of {unknown.name} allows these data")
        self.low, self.high = low, high
        self.open_low = not low_closed and bool(np.isfinite(low).all())
        self.open_high = not high_closed and bool(np.isfinite(high).all())
        self.is_log = self.open_low or self.open_high
        self.lower = -np.inf if self.open_low else self.encode(low)
        self.upper = np.inf if self.open_high else self.encode(high)

    def flatten(self, values: Array) -> Array:
        """Return the free entries of `values`, which broadcast to the shape of the parameter."""
        if not self.is_array:
            return values
        return np.broadcast_to(values, self.unknown.dimensions).ravel()[self.free_entries]

    def unflatten(self, values: Array) -> Array:
        """Return the parameter whose free entries are `values`."""
        if not self.is_array:
            return values[0]
        if not self.unknown.reference:
            return values.reshape(self.unknown.dimensions)
        array = np.full(self.unknown.dimensions, float(self.unknown.reference[1]))
        array.flat[self.free_entries] = values
        return array

    def format_entry(self, position: int) -> str:
        """Return the name of the free entry at `position`, such as `a[elm]`."""
        if not self.is_array:
            return self.unknown.name
        index = np.unravel_index(self.free_entries[position], self.unknown.dimensions)
        levels = self.unknown.levels or [None] * len(index)
        labels = (
            k if axis is None else axis.values[k] for axis, k in zip(levels, index, strict=True)
        )
        name, space, remark = self.unknown.name.partition(" ")
        return f"{name}[{', '.join(map(str, labels))}]{space}{remark}"

    def encode(self, value: Array) -> Array:
        if not self.is_log:
            return value
        above = np.log(value - self.low) if self.open_low else 0
        return above - (np.log(self.high - value) if self.open_high else 0)

    def decode(self, u: Array) -> tuple[Array, Array, Array]:
        """Return the parameter, NaN if it rounds to an open bound, and its two derivatives."""
        if not self.is_log:
            return u, 1.0, 0.0
        if self.open_low and self.open_high:
            fraction, rest = 1 / (1 + np.exp(-u)), 1 / (1 + np.exp(u))
            width = self.high - self.low
            value = np.where(u < 0, self.low + width * fraction, self.high - width * rest)
            derivative, second_derivative = width * fraction * rest, rest - fraction
        elif self.open_low:
            derivative, second_derivative = np.exp(u), 1
            value = np.where(u >= self.upper, self.high, self.low + derivative)
        else:
            derivative, second_derivative = np.exp(-u), -1
            value = np.where(u <= self.lower, self.low, self.high - derivative)
        is_saturated = abs(u) > MAX_LOG_COORDINATE
        is_saturated |= (self.open_low & (value <= self.low)) | (
            self.open_high & (value >= self.high)
        )
        return np.where(is_saturated, np.nan, value), derivative, derivative * second_derivative


def build_transforms(unknowns: Sequence[Unknown]) -> list[Transform]:
    transforms: list[Transform] = []
    for unknown in unknowns:
        transforms.append(Transform(unknown, transforms[-1].indices.stop if transforms else 0))
    return transforms
