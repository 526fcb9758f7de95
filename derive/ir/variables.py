"""References to the variables of a model.

A scalar is a plain `Symbol`, named in plain letters: `theta`, `mu_1`, or `sigma^2` where the square
is the parameter. An array is referred to by a `Gather`. No symbol carries SymPy assumptions, which
cannot say 0 < p < 1; signs are the business of `algebra.assumptions`.
"""

from collections.abc import Collection, Iterator
from functools import lru_cache, partial
from typing import Any, Self, cast

from sympy import Add, Basic, Expr, Symbol

from derive.ir.axes import Atom, Axis, Position

# An axis, a fixed position, or a label: the g_i of mu[g_i].
type Subscript = Axis | Position | Indexed | int


class Indexed(Atom):
    """The entry of the array `base` at `subscripts`, `lag` rows earlier on its first axis."""

    __slots__ = ("axes", "base", "free_axes", "labels", "lag", "subscripts")
    base: str
    subscripts: tuple[Subscript, ...]
    lag: int
    axes: tuple[Axis, ...]  # The subscripts that are axes.
    labels: tuple[Indexed, ...]  # The subscripts that are data.
    free_axes: frozenset[Axis]  # `axes`, and those of the labels.

    def __new__(cls, base: str, *subscripts: Subscript, lag: int = 0) -> Self:
        return cast("Self", _create_indexed(base, subscripts, lag))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return partial(Gather, lag=self.lag), (self.base, *self.subscripts)

    def replace_axis(self, old: Axis, new: Subscript) -> Gather:
        """Return the entry with `new` for each subscript that is `old`."""
        subscripts = (new if each == old else each for each in self.subscripts)
        return Gather(self.base, *subscripts, lag=self.lag)


class Gather(Indexed):
    """An entry of an array: x_i, x_{i-1}, X_ij, beta_j, mu_{g_i}, or c at a literal position."""

    __slots__ = ()


class Entry(Indexed):
    """An entry at fixed `Position`s, which varies along no axis and is therefore a scalar."""

    __slots__ = ()


@lru_cache(maxsize=65_536)
def _create_indexed(base: str, subscripts: tuple[Subscript, ...], lag: int) -> Indexed:
    axes = tuple(each for each in subscripts if isinstance(each, Axis))
    labels = tuple(each for each in subscripts if isinstance(each, Indexed))
    free_axes = frozenset(axes).union(*(label.free_axes for label in labels))
    is_fixed = not free_axes and not all(isinstance(each, int) for each in subscripts)
    inside = ",".join(str(getattr(each, "name", each)) for each in subscripts)
    entry = (Entry if is_fixed else Gather).create(f"{base}[{inside}]{lag or ''}")
    entry.base, entry.subscripts, entry.lag = base, subscripts, lag
    entry.axes, entry.labels, entry.free_axes = axes, labels, free_axes
    return entry


def get_name(symbol: Symbol) -> str:
    """Return the name by which users pass or receive the value of `symbol`."""
    return symbol.base if isinstance(symbol, Indexed) else str(symbol.name)


def iter_references(expr: Basic) -> Iterator[Indexed]:
    """Yield each reference to an array in `expr`, including the labels that subscript others."""
    for entry in expr.atoms(Indexed):
        yield entry
        for label in entry.labels:
            yield from iter_references(label)


def contains_any(expr: Basic, symbols: Collection[Basic]) -> bool:
    """Return whether `expr` holds one of `symbols`. An array counts under any subscripts."""
    if expr.args:
        return any(contains_any(part, symbols) for part in expr.args)
    if expr in symbols:
        return True
    return isinstance(expr, Gather) and (
        any(_is_same_array(expr, symbol) for symbol in symbols)
        or any(contains_any(label, symbols) for label in expr.labels)
    )


def contains_variable(expr: Basic, symbol: Symbol) -> bool:
    """Return whether `expr` holds `symbol`, or any entry of the array of that name."""
    return get_name(symbol) in map(get_name, expr.free_symbols)


def _is_same_array(entry: Gather, symbol: Basic) -> bool:
    if not (isinstance(symbol, Gather) and symbol.base == entry.base):
        return False
    return symbol.lag == entry.lag and bool(symbol.free_axes)


def select_terms(expr: Expr, symbols: Collection[Basic]) -> Expr:
    """Return the sum of the terms of `expr` that hold one of `symbols`."""
    return Add(*(term for term in Add.make_args(expr) if contains_any(term, symbols)))
