"""The return value of an estimator."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from derive.runtime.checks import Array, describe_failure, is_all_true, require


def validate_estimates(
    values: dict[str, Array],
    whole: Sequence[str] = (),
    sizes: Mapping[str, Sequence[Any]] | None = None,
) -> dict[str, Any]:
    """Return the estimates as plain numbers or arrays, or raise if one is not finite.

    `whole` names the integers, and `sizes` has the axis sizes of the arrays that have levels.
    """
    for name, value in values.items():
        if not (isinstance(value, float) and math.isfinite(value)):
            message = f"the estimate of {name} is not finite for these data"
            require(np.isfinite(value), message, (sizes or {}).get(name, ()))
            if np.ndim(value):
                continue
        values[name] = round(float(value)) if name in whole else float(value)
    return values


class WarmStarts:
    """The points at which the searches of one M step ended, in order, and those of the last."""

    def __init__(self, previous: Sequence[Array] = ()) -> None:
        self.previous = iter(previous)
        self.points: list[Array] = []


class Estimates(dict[str, Any]):
    """The estimates by name. If they are only one of several maxima, `unique` is False, `notes`
    says why, and `between` holds the interval of maxima for each estimate that has one.
    `levels` has the levels of each array of labels."""

    def __init__(self) -> None:
        self.unique: Array = True
        self.notes: list[str] = []
        self.between: dict[str, tuple[Array, Array]] = {}
        self.loglik_trace: Array = None  # After each iteration of EM.
        self.warm_starts: Any = None  # Set in an M step, whose searches are then local.
        self.levels: dict[str, list[Any]] = {}

    def check_unique(self, holds: Array, otherwise: str, sizes: Sequence[Any] = ()) -> None:
        if not is_all_true(holds):
            is_stacked = not sizes and getattr(holds, "shape", ())[1:] == (1,)
            self.unique = self.unique & (holds if is_stacked else False)
            self.notes.append(describe_failure(holds, otherwise, sizes))

    def record_interval(
        self, name: str, low: Array, high: Array, sizes: Sequence[Any] = ()
    ) -> None:
        narrow = np.float64(high - low) < 2e-16 * abs(low + high) + 5e-324
        if not is_all_true(narrow):
            self.between[name] = (low, high) if narrow.ndim else (float(low), float(high))
            self.check_unique(narrow, f"{name} may be anywhere in an interval", sizes)
