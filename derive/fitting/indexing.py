"""The entries of array parameters: their labels, and which of them are free."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from sympy import Symbol

from derive.codegen.program import Program
from derive.ir.axes import Axis
from derive.ir.variables import Gather, get_name
from derive.models.model import Model
from derive.runtime.checks import Array


def get_axes(symbol: Symbol) -> tuple[Axis, ...]:
    return symbol.axes if isinstance(symbol, Gather) else ()


def get_levels(program: Program, constants: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the levels of each array of labels."""
    return {
        array.base: list(constants[group.keyword].values)
        for group in program.label_groups
        for array in group.arrays
    }


def find_axis_labels(
    program: Program,
    constants: Mapping[str, Any],
    column_names: Mapping[str, Sequence[str]],
    axis: Axis,
) -> Sequence[Any] | None:
    """Return the levels or the column names along `axis`, if it has either."""
    if group := program.find_label_group(axis):
        levels: Sequence[Any] = constants[group.keyword].values
        return levels
    matrices = (array for array in program.data if array.base in column_names)
    return next((column_names[m.base] for m in matrices if m.axes[-1].size == axis.size), None)


def iter_entries(
    name: str, axis_labels: Sequence[Sequence[Any]]
) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """Yield the label, the `name` and the index of each entry of a parameter."""
    for index in product(*(range(len(labels)) for labels in axis_labels)):
        texts = (str(labels[k]) for labels, k in zip(axis_labels, index, strict=True))
        subscripts = ", ".join(text if text.isprintable() else repr(text) for text in texts)
        yield f"{name}[{subscripts}]" if index else name, name, index


def mark_references(model: Model, parameter: Symbol, shape: tuple[int, ...]) -> Array:
    """Return a mask of the entries that the choice of a reference level fixes."""
    mask = np.zeros(shape, bool)
    for reference in model.references:
        if get_name(reference.parameter) == get_name(parameter):
            np.moveaxis(mask, reference.parameter.axes.index(reference.axis), 0)[0] = True
    return mask


def count_free_entries(model: Model, parameter: Symbol, shape: tuple[int, ...]) -> int:
    if parameter in model.covariances:
        return math.prod(shape[:-1]) * (shape[-1] + 1) // 2
    if parameter in model.simplexes:
        return math.prod(shape[:-1]) * (shape[-1] - 1)
    return math.prod(shape) - int(mark_references(model, parameter, shape).sum())
