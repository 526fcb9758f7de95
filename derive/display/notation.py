"""Notation that holds on a whole page."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from sympy import Basic, Rational, Symbol

from derive.ir.axes import Axis

type Detail = Literal["result", "steps", "all"]
DETAILS: tuple[Detail, ...] = ("result", "steps", "all")

_DECIMAL = re.compile(r"(?<![\w.])\d{0,15}\.\d{1,15}(?!\d|[eE][-+]?\d)")


@dataclass(frozen=True)
class Notation:
    """`names` replace subexpressions, and `decimals` are the numbers that were typed as such."""

    names: Mapping[Basic, Symbol] = field(default_factory=dict)
    decimals: frozenset[Rational] = frozenset()
    singleton_axes: tuple[Axis, ...] = ()  # The plates that have exactly one observation.


def find_decimals(text: str) -> frozenset[Rational]:
    """Return the non-integers that `text` writes with a decimal point."""
    numbers = map(Rational, _DECIMAL.findall(text))
    return frozenset(number for number in numbers if not number.is_Integer)
