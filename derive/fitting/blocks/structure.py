"""The axes along which an objective separates, and the layout of the parameters by block."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from sympy import Expr, Symbol

from derive.fitting.indexing import get_axes
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce, ReduceSum
from derive.ir.variables import Gather, get_name
from derive.runtime.checks import Array


def find_separable_axes(objective: Expr, parameters: Sequence[Symbol]) -> list[tuple[Axis, ...]]:
    """Return each set of axes such that no second derivative links two positions on them.

    Only the parameters that have all of those axes count. The empty set is always included.
    """
    candidates = dict.fromkeys(
        axes
        for own in map(get_axes, parameters)
        for count in range(1, len(own) + 1)
        for axes in combinations(own, count)
    )

    def find_positions(axes: tuple[Axis, ...]) -> dict[str, list[int]]:
        members = (each for each in parameters if set(axes) <= set(get_axes(each)))
        return {get_name(each): list(map(get_axes(each).index, axes)) for each in members}

    return [(), *(axes for axes in candidates if _is_separable(objective, find_positions(axes)))]


def _is_separable(expr: Expr, positions: Mapping[str, Sequence[int]]) -> bool:
    """Whether each term of `expr` has one tuple of subscripts at the `positions` of the arrays."""

    def find_entries(part: Expr) -> list[Gather]:
        return [entry for entry in part.atoms(Gather) if entry.base in positions]

    if not (entries := find_entries(expr)):
        return True
    operands = [operand for operand in expr.args if find_entries(operand)]
    if expr.is_Add or isinstance(expr, ReduceSum) or (expr.is_Mul and len(operands) == 1):
        return all(_is_separable(operand, positions) for operand in operands)
    blocks = {tuple(entry.subscripts[k] for k in positions[entry.base]) for entry in entries}
    bound = {axis for reduction in expr.atoms(Reduce) for axis in reduction.binds}
    return len(blocks) == 1 and bound.isdisjoint(Gather("block", *blocks.pop()).free_axes)


class BlockLayout:
    """Packs parameters into `blocks`, with a row for each position on `axes`, and a `border`."""

    def __init__(self, shapes: Mapping[Symbol, tuple[int, ...]], axes: Sequence[Axis]) -> None:
        members = [p for p in shapes if axes and set(axes) <= set(get_axes(p))]
        columns = []
        self._offsets = offsets = np.cumsum([0, *map(math.prod, shapes.values())])
        self._shapes = {get_name(p): shape for p, shape in shapes.items()}
        border = [np.zeros(0, np.intp)]
        for (parameter, shape), offset in zip(shapes.items(), offsets, strict=False):
            indices = offset + np.arange(math.prod(shape)).reshape(shape)
            if parameter in members:
                positions = list(map(get_axes(parameter).index, axes))
                count = math.prod(shape[k] for k in positions)
                columns.append(np.moveaxis(indices, positions, range(len(axes))).reshape(count, -1))
            else:
                border.append(np.ravel(indices))
        # Positions in the vector of all entries.
        self.blocks: Array = np.hstack(columns) if columns else np.zeros((0, 0), np.intp)
        self.border: Array = np.concatenate(border)

    @property
    def width(self) -> int:
        """The number of products with a vector that determine the information."""
        return int(self.blocks.shape[1] + len(self.border))

    def pack(self, values: Mapping[str, Array]) -> Array:
        """Return the vector of all entries. A missing parameter is 0."""
        arrays = (np.broadcast_to(values.get(name, 0.0), s) for name, s in self._shapes.items())
        return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])

    def unpack(self, vector: Array) -> dict[str, Array]:
        pieces = zip(self._shapes.items(), np.split(vector, self._offsets[1:]), strict=False)
        return {name: piece.reshape(shape) for (name, shape), piece in pieces}
