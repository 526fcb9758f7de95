"""Conversion of arguments to arrays, with validation of their shapes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array, build_value_error, require, require_each

MAX_CATEGORIES = 1_000_000


class Stack(NamedTuple):
    """Many samples of one length, one to a row, to be fitted at once."""

    samples: Array


def as_numbers(name: str, given: Any, dimensions: int) -> Array:
    """Convert `given` to a real array with `dimensions` axes, without copying if possible."""
    if type(given) is np.ndarray and given.ndim == dimensions and given.dtype.kind in "fiub":
        return given
    if isinstance(given, Stack):
        return given.samples
    if given is None:
        raise DeriveError(f"no value was given for {name}")
    if isinstance(given, np.ma.MaskedArray):
        given = np.ma.filled(given.astype(np.float64), np.nan)
    try:
        array = np.asarray(given)
    except ValueError:
        raise DeriveError(f"the rows of {name} differ in length") from None
    array = match_dimensions(name, given, array, dimensions, "numbers")
    return array if array.dtype.kind in "fiub" else convert_to_floats(name, array)


def match_dimensions(name: str, given: Any, array: Array, dimensions: int, kind: str) -> Array:
    """Return `array` with `dimensions` axes. A column serves as a vector, and conversely."""
    if dimensions == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if dimensions == 2 and array.ndim == 1:
        array = array[:, None]
    if array.ndim != dimensions:
        shapes = {0: "a single number", 1: f"a sequence of {kind}", 2: "a matrix"}
        expected = shapes.get(dimensions, f"an array with {dimensions} axes")
        actual = f"has the shape {array.shape}" if array.ndim else f"is {given!r:.40}"
        raise DeriveError(f"{name} must be {expected}, but it {actual}")
    return array


def convert_to_floats(name: str, array: Array) -> Array:
    if array.dtype.kind not in "OUT":
        raise DeriveError(f"{name} must hold real numbers, not {array.dtype}")
    numbers = np.empty(array.shape)
    for index, value in np.ndenumerate(array.astype(object)):
        try:
            numbers[index] = float(value)
        except (TypeError, ValueError, OverflowError):
            raise build_value_error(name, index, value, "must be a number") from None
    return numbers


def as_floats(name: str, given: Any, dimensions: int = 0) -> Array:
    """Convert a constant, or an array that is not read in blocks, to finite float64."""
    if dimensions == 0 and type(given) in (int, float) and abs(given) < 1e308:
        return np.float64(given)
    values = as_numbers(name, given, dimensions).astype(np.float64)
    require(values.size > 0, f"{name} is empty")
    require_each(np.isfinite(values), name, values, "must be finite")
    return values[()]


def as_vector(name: str, given: Any, size: int) -> Array:
    """Convert a constant to `size` entries. A scalar is broadcast."""
    if np.isscalar(given):
        return np.full(size, as_floats(name, given))
    values = as_floats(name, given, 1)
    require_size(name, len(values), size)
    return values


def require_size(name: str, found: int, expected: int) -> None:
    if found != expected:
        raise DeriveError(f"{name} has {found} entries along an axis where {expected} are needed")


def count_categories(name: str, labels: Array, given: Any, each: Any = None) -> int:
    """Return `given`, or the length of the vector `each`, or the largest label plus 1."""
    if given is not None:
        count = as_floats("the number of categories", given)
        whole = count == np.floor(count) and 1 <= count <= MAX_CATEGORIES
        require(whole, f"there cannot be {count:g} categories")
        return int(count)
    if np.ndim(each):
        return len(each)
    problem = f"must be a label from 0 to {MAX_CATEGORIES}"
    require_each((labels >= 0) & (labels <= MAX_CATEGORIES), name, labels, problem)
    return int(labels.max(initial=0)) + 1


def require_simplex(name: str, probabilities: Array) -> None:
    sums = probabilities.sum(axis=-1)
    for index in np.argwhere(abs(sums - 1) > 1e-6)[:1].tolist():
        raise build_value_error(
            name, tuple(index), probabilities[tuple(index)].tolist(), "must sum to 1"
        )


def require_covariance(name: str, matrix: Array) -> None:
    require(
        np.allclose(matrix, matrix.swapaxes(-1, -2), rtol=1e-9, atol=0), f"{name} must be symmetric"
    )
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise DeriveError(f"{name} must be positive definite") from None


def build_unknown_argument_error(others: dict[str, Any], known: str) -> DeriveError:
    return DeriveError(f"the model has no {next(iter(others))}: it takes {known}")
