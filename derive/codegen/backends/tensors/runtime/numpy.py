"""The helpers that are specific to NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from derive.errors import DeriveError, NoMaximum


def as_array(name: str, given: Any, ndim: int) -> Any:
    if given is None:
        raise DeriveError(f"no value was given for {name}")
    try:
        array: Any = np.ma.asarray(given)
        casting: Any = "unsafe" if array.dtype.kind in "OUT" else "same_kind"
        array = array.astype(np.float64, casting=casting, copy=False).filled(np.nan)
    except (TypeError, ValueError, OverflowError):
        raise DeriveError(f"{name} must be a rectangular array of real numbers") from None
    if ndim == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if ndim == 2 and array.ndim == 1:
        array = array[:, None]
    require(array.ndim == ndim, f"{name} must have {ndim} axes, but has the shape {array.shape}")
    require(array.size, f"{name} is empty")
    return array[()]


def as_vector(name: str, given: Any, size: int) -> Any:
    """Return a constant with `size` entries. A scalar is broadcast."""
    vector = as_array(name, given if np.ndim(given) or given is None else [given] * size, 1)
    require(len(vector) == size, f"{name} must have {size} entries, but it has {len(vector)}")
    return vector


def apply_weights(weights: Any, *columns: Any) -> list[Any]:
    """Return the weights and `columns`, with a valid row in place of each row of weight 0."""
    if weights is None:
        return [np.ones(len(columns[0])), *columns]
    weights = as_array("weights", weights, 1)
    require(len(weights) == len(columns[0]), "weights must have one value for each row")
    is_valid = (weights >= 0) & (weights < np.inf)
    require_each(is_valid, "weights", weights, "must be finite and at least 0")
    require(weights.any(), "every weight is zero")
    rows = np.where(weights > 0, np.arange(len(weights)), weights.argmax())
    return [weights, *(column[rows] for column in columns)]


def compute_weighted_mean(values: Any, weights: Any) -> Any:
    """Return the mean, which is exact for equal values, so that their variance is 0."""
    initial = np.average(values, 0, weights)
    return initial + np.nan_to_num(np.average(values - initial, 0, weights))


def require(holds: Any, message: str) -> None:
    if not np.all(holds):
        raise DeriveError(message)


def require_each(holds: Any, name: str, values: Any, problem: str) -> None:
    if not np.all(holds):
        index = np.argwhere(np.logical_not(holds))[0].tolist()
        value = np.broadcast_to(values, np.shape(holds))[tuple(index)]
        entry = f"{name}{index}" if index else "it"
        raise DeriveError(f"{name} {problem}, but {entry} is {value:.15g}")


def require_maximum(holds: Any, message: str) -> None:
    if not np.all(holds):
        raise NoMaximum(message)
