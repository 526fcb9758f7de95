"""The values that a symbol may take."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sympy import Basic, Expr, Ge, Gt, Integer, Le, Lt, S

from derive.ir.variables import Indexed

_MAX_LISTED_MEMBERS = 12


@dataclass(frozen=True)
class Domain:
    """An interval, its integers, or a list of values. The bounds may be symbolic."""

    low: Expr = S.NegativeInfinity
    high: Expr = S.Infinity
    low_closed: bool = False
    high_closed: bool = False
    integer: bool = False
    values: tuple[Expr, ...] = ()  # If given, only these; `low` and `high` are the extremes.

    @property
    def discrete(self) -> bool:
        return self.integer or bool(self.values)

    @property
    def members(self) -> tuple[Expr, ...]:
        """Every value, if they are few enough to list, and else none."""
        if self.values or not (self.integer and self.low.is_Integer and self.high.is_Integer):
            return self.values
        first, last = self.integer_bounds
        return (
            tuple(map(Integer, range(first, last + 1)))
            if last - first < _MAX_LISTED_MEMBERS
            else ()
        )

    @property
    def interior(self) -> Domain:
        return self if self.discrete else Domain(self.low, self.high)

    @property
    def bounded_below(self) -> bool:
        return self.low is not S.NegativeInfinity

    @property
    def bounded_above(self) -> bool:
        return self.high is not S.Infinity

    @property
    def free_symbols(self) -> set[Basic]:
        return set(self.low.free_symbols | self.high.free_symbols)

    @property
    def finite_bounds(self) -> list[tuple[Expr, bool, int]]:
        """Each finite bound, whether it is closed, and its side: 1 if lower, −1 if upper."""
        sides = (1,) * self.bounded_below + (-1,) * self.bounded_above
        return [(*self.get_bound(side), side) for side in sides]

    @property
    def integer_bounds(self) -> tuple[Expr, Expr]:
        """The first and the last integer, if the bounds are integers."""
        return self.low + int(not self.low_closed), self.high - int(not self.high_closed)

    def get_bound(self, side: int) -> tuple[Expr, bool]:
        """Return the lower (`side` 1) or upper (−1) bound, and whether it is closed."""
        return (self.low, self.low_closed) if side > 0 else (self.high, self.high_closed)

    def replace_bound(self, side: int, end: Expr, closed: bool) -> Domain:
        if side > 0:
            return replace(self, low=end, low_closed=closed)
        return replace(self, high=end, high_closed=closed)

    def build_relations(self, value: Expr) -> tuple[Basic, ...]:
        """Return the inequalities that put `value` between the bounds."""
        above = (Ge if self.low_closed else Gt)(value, self.low, evaluate=False)
        below = (Le if self.high_closed else Lt)(value, self.high, evaluate=False)
        return (above,) * self.bounded_below + (below,) * self.bounded_above


def find_domain(domains: Mapping[Any, Domain], symbol: Basic) -> Domain:
    """Return the domain of `symbol`. All entries of an array share one, unless its bounds vary."""
    if symbol in domains:
        return domains[symbol]
    if not isinstance(symbol, Indexed):
        return REAL
    shared = (d for s, d in domains.items() if isinstance(s, Indexed) and s.base == symbol.base)
    return next((domain for domain in shared if not domain.free_symbols), REAL)


def make_interval(low: Expr, high: Expr, integer: bool = False) -> Domain:
    return Domain(low, high, low_closed=True, high_closed=True, integer=integer)


def make_finite_domain(values: Iterable[Expr]) -> Domain:
    """Return the domain whose only members are `values`."""
    ordered = tuple(sorted(set(values)))
    return replace(make_interval(ordered[0], ordered[-1]), values=ordered)


REAL = Domain()
EXTENDED_REAL = Domain(low_closed=True, high_closed=True)  # For data that may be infinite.
POSITIVE = Domain(S.Zero)
NON_NEGATIVE = Domain(S.Zero, low_closed=True)
OPEN_UNIT = Domain(S.Zero, S.One)
PROBABILITY = make_interval(S.Zero, S.One)
INTEGER = Domain(integer=True)
BINARY = make_interval(S.Zero, S.One, integer=True)
NATURAL = Domain(S.One, low_closed=True, integer=True)
COUNT = Domain(S.Zero, low_closed=True, integer=True)
