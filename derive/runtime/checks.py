"""Runtime checks, and the errors that they raise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from derive.errors import DeriveError, NoMaximum
from derive.runtime.levels import describe_levels

# A number, or an array of them: generated code serves both.
Array: TypeAlias = Any


def annotate_error(error: DeriveError, **details: Any) -> DeriveError:
    """Return `error` with `details` as attributes, for callers that catch it."""
    vars(error).update(details)
    return error


def is_all_true(holds: Array) -> bool:
    return holds is np.True_ or (holds is not np.False_ and bool(np.all(holds)))


def describe_failure(holds: Array, message: str, sizes: Sequence[Any]) -> str:
    """Return `message` with the first level at which `holds` is false. `sizes` are its axes'."""
    failures = np.argwhere(np.logical_not(holds))
    if len(sizes) != np.ndim(holds) or not (level := describe_levels(sizes, list(failures[0]))):
        return message
    others = f" (and {len(failures) - 1} more)" * (len(failures) > 1)
    connective = ", which fails" * message.endswith(")")  # After "(a maximum needs …)".
    return f"{message}{connective}{level}{others}"


def require(holds: Array, message: str, sizes: Sequence[Any] = ()) -> None:
    if not is_all_true(holds):
        error = DeriveError(describe_failure(holds, message, sizes))
        raise annotate_error(error, failed=np.logical_not(holds))


def require_maximum(holds: Array, message: str, sizes: Sequence[Any] = ()) -> None:
    if holds is not np.True_ and not is_all_true(holds):
        error = NoMaximum(describe_failure(holds, message, sizes))
        raise annotate_error(error, failed=np.logical_not(holds))


def build_value_error(
    name: str, index: tuple[int, ...], value: object, problem: str
) -> DeriveError:
    """Return the error for the invalid `value` at `index` of the array `name`."""
    shown = f"{value:.15g}" if isinstance(value, float) else repr(value)
    entry = f"{name}[{', '.join(map(str, index))}]" if index else "it"
    error = DeriveError(f"{name} {problem}, but {entry} is {shown}")
    position = index[0] if index else None
    return annotate_error(
        error, array=name, position=position, index=index, value=value, problem=problem
    )


def require_each(holds: Array, name: str, values: Array, problem: str) -> None:
    if not is_all_true(holds):
        index = tuple(map(int, np.argwhere(np.logical_not(holds))[0]))
        value = float(np.broadcast_to(values, np.shape(holds))[index])
        raise build_value_error(name, index, value, problem)
