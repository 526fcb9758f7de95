"""Rescaling of data whose squares would underflow or overflow."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array, build_value_error, require
from derive.runtime.rows import Rows

ORDINARY = 1e30  # Data from its reciprocal up to this size need no other unit.


def is_extreme(size: Array) -> Array:
    return (size > ORDINARY) | ((size < 1 / ORDINARY) & (size > 0))


def has_extreme_values(column: Array, stacked: bool = False) -> bool:
    """Test a few rows of `column`. In a stack, raise for the extreme groups, which must be fitted
    separately."""
    rows = column.T if stacked else column
    size = abs(rows[:: len(rows) // 3 + 1]).max(axis=0)
    if not size.all():
        size = np.maximum(abs(rows.max(axis=0)), abs(rows.min(axis=0)))
    if stacked:
        require(~is_extreme(size)[:, None], "this group needs a unit of its own")
    return bool(is_extreme(size).any())


def may_need_units(*samples: Rows) -> bool:
    for rows in samples:  # A plain loop, since a small fit would notice a generator.
        if not rows.ordinary and any(
            has_extreme_values(each, rows.stacked) for each in rows.columns
        ):
            return True
    return False


def choose_units(*kinds: Sequence[Array]) -> list[float]:
    """Return a power of two for each of `kinds`, so that scaling is exact; or [] if all are 1."""
    units = []
    for arrays in kinds:
        sizes = [abs(each[each != 0]) for each in map(np.atleast_1d, arrays)]
        usual = max((np.median(each) for each in sizes if each.size), default=1.0)
        unit = 2.0 ** np.floor(np.log2(usual))
        exact = is_extreme(usual) and all((each / unit * unit == each).all() for each in sizes)
        units.append(unit if exact else np.float64(1))
    return units if any(unit != 1 for unit in units) else []


def call_in_units(
    function: Callable[..., dict[str, Any]],
    inputs: Mapping[str, Any],
    units: Sequence[float],
    powers: Mapping[str, Sequence[float]],
) -> dict[str, Any]:
    """Call `function` with `inputs` rescaled to `units`, and convert its results back."""
    factors = {name: 2.0 ** np.dot(np.log2(units), each) for name, each in powers.items()}
    scaled = {name: inputs[name] / factors[name] for name in inputs.keys() & factors}
    aside = f" (in units of {', '.join(f'{unit:.6g}' for unit in units)})"
    try:
        found = function(**{**inputs, **scaled})
    except DeriveError as error:
        if (details := vars(error)).get("array") is None:
            raise type(error)(f"{error}{aside}") from None
        value = details["value"] * factors.get(details["array"], 1)
        raise build_value_error(
            details["array"], details["index"], value, details["problem"]
        ) from None
    for name in found.keys() & factors:
        given, value = found[name], found[name] * factors[name]
        size = np.max(abs(value))
        lost = size == np.inf or (size < np.finfo(float).tiny and np.any(given))
        require(not lost, f"{name} is beyond floating point; give the data in another unit")
        found[name] = value if np.ndim(value) else float(value)
    between, notes = getattr(found, "between", {}), getattr(found, "notes", [])
    for name in between.keys() & factors:
        ends = (end * factors[name] for end in between[name])
        between[name] = tuple(end if np.ndim(end) else float(end) for end in ends)
    notes[:] = [note + aside for note in notes]
    return found
