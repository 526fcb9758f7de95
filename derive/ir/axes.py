"""Axes, and the subsets of an axis that labels select.

Each node is a SymPy atom, so that it is a variable to every polynomial. Its structure is held in
fields; its `name` is only the key by which SymPy hashes and sorts it.
"""

from functools import cache
from typing import Any, NamedTuple, Self

from sympy import Expr, Integer, Symbol


class Atom(Symbol):
    """A symbol that is built from fields, and is pickled as them."""

    __slots__ = ("_fields",)

    @classmethod
    def create(cls, key: str, *fields: Any) -> Self:
        atom: Self = Symbol.__xnew__(cls, key)
        atom._fields = fields
        return atom

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._rebuild, self._fields

    @classmethod
    def _rebuild(cls, *fields: Any) -> Self:
        return cls(*fields)


class Selection(NamedTuple):
    """The rows at which `label` equals `level`, which is a position on `axis`."""

    label: Symbol
    level: Symbol | int
    axis: Axis


class Axis(Atom):
    """An axis, such as i over n observations. As a value it is the position, counted from 0.

    With `selections` it runs over those rows of its `parent` that they select, as in
    Σ_{i: g_i = k}. With an `outer` axis it is ragged: it runs over every pair (i, j) of y_ij.
    """

    __slots__ = ("letter", "outer", "parent", "selections", "size")
    letter: str
    size: Expr
    parent: Axis
    selections: tuple[Selection, ...]
    outer: Axis | None

    def __new__(
        cls,
        letter: str,
        size: Expr | str | int,
        outer: Axis | None = None,
        parent: Axis | None = None,
        selections: tuple[Selection, ...] = (),
    ) -> Axis:
        if isinstance(size, str | int):
            size = Symbol(size) if isinstance(size, str) else Integer(size)
        return _create_axis(letter, size, outer, parent, selections)

    def select(self, *selections: Selection) -> Axis:
        """Return the subset of this axis that also meets `selections`."""
        return self.replace_selections(self.selections + selections)

    def replace_selections(self, selections: tuple[Selection, ...]) -> Axis:
        return Axis(self.letter, self.parent.size, self.outer, self.parent, selections)

    def rename(self, letter: str) -> Axis:
        """Return an axis over the same positions, for a second index."""
        return Axis(letter, self.parent.size, self.outer, self.parent, self.selections)


@cache
def _create_axis(
    letter: str,
    size: Expr,
    outer: Axis | None,
    parent: Axis | None,
    selections: tuple[Selection, ...],
) -> Axis:
    key = f"{letter}:{size}" + (f"<{outer.name}" if outer else "") + _format_key(selections)
    axis = Axis.create(key, letter, size, outer, parent, selections)
    axis.letter, axis.outer, axis.selections = letter, outer, selections
    axis.parent = parent or axis
    axis.size = Count(axis.parent, selections) if selections else size
    return axis


class Count(Atom):
    """The number of rows of `axis` that `selections` select, such as n_k."""

    __slots__ = ("axis", "selections")
    axis: Axis
    selections: tuple[Selection, ...]

    def __new__(cls, axis: Axis, selections: tuple[Selection, ...]) -> Count:
        count = cls.create(f"{axis.size}{_format_key(selections)}", axis, selections)
        count.axis, count.selections = axis, selections
        return count

    @property
    def rows(self) -> Axis:
        return self.axis.select(*self.selections)


class Position(Atom):
    """One fixed but arbitrary position on `axis`. Nothing varies along it."""

    __slots__ = ("axis",)
    axis: Axis

    def __new__(cls, axis: Axis) -> Position:
        position = cls.create(f"@{axis.name}", axis)
        position.axis = axis
        return position

    @property
    def letter(self) -> str:
        return self.axis.letter


def _format_key(selections: tuple[Selection, ...]) -> str:
    return "".join(
        f"|{label.name}={getattr(level, 'name', level)}" for label, level, _ in selections
    )
