"""One level of a model with indexed parameters, as a model with scalar ones.

If an objective is a sum with one term for each level k, that term is an objective of its own, in
the entries at k and over the rows whose label is k.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from sympy import Basic, Symbol

from derive.ir.axes import Axis, Position
from derive.ir.substitution import substitute
from derive.ir.variables import Subscript


@dataclass(frozen=True)
class Partition:
    """The `axes` that are held at one position, and the subset of each plate that this selects."""

    axes: tuple[Axis, ...]
    subsets: Mapping[Axis, Axis]

    def specialize(self, expr: Basic) -> Basic:
        """Return `expr`, in which the axes and plates are free, at the fixed positions."""
        return substitute(expr, self._mapping)

    def generalize(self, expr: Basic) -> Basic:
        """Return `expr`, which is about the fixed positions, for every position."""
        return substitute(expr, {Position(axis): axis for axis in self.axes})

    @cached_property
    def _mapping(self) -> dict[Symbol, Subscript]:
        return {**{axis: Position(axis) for axis in self.axes}, **self.subsets}
