"""Finds the data that are labels, and how each may be given."""

from collections.abc import Iterator

from sympy import Basic, Eq, Tuple

from derive.codegen.program import LabelGroup
from derive.ir.axes import Axis
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, iter_references
from derive.models.model import Model


def group_labels(model: Model) -> tuple[LabelGroup, ...]:
    """Return the subscripts of indexed arrays and the categorical responses, by axis."""
    axes: dict[Basic, Axis] = {}
    members: dict[Basic, list[Gather]] = {}
    densities = Tuple(*(factor.density for factor in model.likelihood + model.priors))
    subscripts = dict(_find_subscripts(model, densities))
    labels = dict(_find_categorical_data(model)) | subscripts | dict(model.labels)
    for array, axis in labels.items():
        key = axis.size if axis.size.is_Symbol else axis
        axes.setdefault(key, axis)
        members.setdefault(key, []).append(array)
    numeric = set(_find_numeric_uses(densities))
    return tuple(
        LabelGroup(
            axes[key],
            tuple(arrays),
            is_encoded=key != axes[key]
            and any(array in model.labels for array in arrays)
            and numeric.isdisjoint(array.base for array in arrays),
            accepts_text=all(array in subscripts or array.base not in numeric for array in arrays),
        )
        for key, arrays in members.items()
    )


def _find_subscripts(model: Model, densities: Basic) -> Iterator[tuple[Gather, Axis]]:
    """Yield the data that subscript an array, with its axis. A binary response can be one."""
    declared = {each.base: each for each in model.symbols if isinstance(each, Gather)}
    for entry in sorted(iter_references(densities), key=str):
        for subscript, axis in zip(
            entry.subscripts, declared.get(entry.base, entry).subscripts, strict=True
        ):
            if isinstance(subscript, Gather) and isinstance(axis, Axis):
                yield declared[subscript.base], axis


def _find_categorical_data(model: Model) -> Iterator[tuple[Gather, Axis]]:
    """Yield the data whose range ends at the size of an axis that no other data have."""
    measured = {axis.size for array in model.data for axis in array.axes}
    axes = {
        axis.size: axis
        for symbol in model.parameters + model.constants
        for axis in sorted(get_free_axes(symbol), key=str)
    }
    for array in model.data:
        for size in model.get_domain(array).high.free_symbols & axes.keys() - measured:
            yield array, axes[size]


def _find_numeric_uses(expr: Basic) -> Iterator[str]:
    """Yield the names of the arrays whose values `expr` uses other than to select a level."""
    if isinstance(expr, Gather):
        yield expr.base
    elif not (isinstance(expr, Eq) and any(isinstance(side, Axis) for side in expr.args)):
        for operand in expr.args:
            yield from _find_numeric_uses(operand)
