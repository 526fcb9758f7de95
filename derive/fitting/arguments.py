"""Binds the arguments of `fit` to the names of a model."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from derive.codegen.column_names import (
    build_parameter_column_error,
    get_implicit_parameters,
    is_stored_index,
)
from derive.codegen.program import Program
from derive.errors import DeriveError, suggest_name
from derive.fitting.indexing import get_axes
from derive.ir.substitution import get_free_axes
from derive.ir.variables import get_name
from derive.models.model import Model
from derive.runtime.checks import build_value_error
from derive.runtime.inputs import as_numbers
from derive.runtime.labels import as_labels
from derive.runtime.rows import BLOCK_VALUES


@dataclass(frozen=True)
class Arguments:
    """Data as arrays and constants as given, by the model's names.

    Labels are integer codes, and `constants` has the `LevelCount` of each of their axes.
    """

    data: dict[str, Any]
    constants: dict[str, Any]
    weights: Any = None
    by: tuple[Any, ...] = ()  # Columns of keys.
    # Large arrays are not copied, so each is kept with some of its values, to notice a change.
    witnesses: tuple[tuple[Any, Any], ...] = ()
    column_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Of each matrix.
    # For each array that was given as one sequence for each group, the name of its labels.
    ragged: Mapping[str, str] = field(default_factory=dict)
    start: Mapping[str, Any] = field(default_factory=dict)  # Initial values of parameters.

    def locate_error(self, error: DeriveError) -> DeriveError:
        """Return an error about one value of a ragged array with its position in its group."""
        details = vars(error)
        if (name := details.get("array", "")) not in self.ragged or details["position"] is None:
            return error
        codes, row = self.data[self.ragged[name]], details["position"]
        index = (int(codes[row]), row - int(np.searchsorted(codes, codes[row])))
        return build_value_error(name, index, details["value"], details["problem"])

    def require_unchanged(self) -> None:
        if any(view.tobytes() != kept for view, kept in self.witnesses):
            raise DeriveError("the data have been changed since this fit was made, so fit again")


def bind(
    program: Program,
    encode: Callable[..., dict[str, Any]],
    positional: Sequence[Any],
    named: Mapping[str, Any],
) -> Arguments:
    """Data come in order, by name, or in one table, beside which a string names a column.

    If the model has its own `by` or `weights`, those options are `by_` and `weights_`. `encode` is
    the generated encoder of labels.
    """
    axes = {get_name(symbol): len(get_free_axes(symbol)) for symbol in program.inputs}
    data_names = [array.base for array in program.data]
    spellings = {program.names[name]: name for name in axes} | {name: name for name in axes}
    given = dict(named)
    by, weights = (given.pop(f"{key}_" if key in axes else key, None) for key in ("by", "weights"))
    table: Any = positional[0] if len(positional) == 1 and _is_table(positional[0], axes) else None
    in_order = () if table is not None else positional
    if len(in_order) > len(data_names):
        raise DeriveError(
            f"the data are {', '.join(data_names)}, but {len(in_order)} arguments were given",
            hint="give constants by name, as in sigma=2",
        )
    values = dict(zip(data_names, in_order, strict=False))
    optional = [group.keyword for group in program.label_groups]
    label_names, column_names = program.get_label_names(), {}
    for key, value in given.items():
        if key not in spellings and key not in optional:
            message = f"the model has no {key} to be given: it takes {', '.join(axes)}"
            raise DeriveError(message, hint=suggest_name(key, axes))
        if (name := spellings.get(key, key)) in values:
            raise DeriveError(f"{name} was given twice")
        if _is_column_list(table, value) and not (
            name in label_names and axes[name] == 1 < len(value)
        ):
            column_names[name] = list(value)
            read = as_labels if name in label_names else as_numbers
            values[name] = np.column_stack([read(each, table[each], 1) for each in value])
        else:
            values[name] = value if table is None else _select_column(table, value)
    # A column that happens to share the name of a size, such as k, does not count the levels.
    counts = [
        g.keyword for g in program.label_groups if not g.is_encoded or isinstance(table, Mapping)
    ]
    for spelling, name in [*spellings.items(), *zip(counts, counts, strict=True)]:
        if name not in values and table is not None and spelling in _get_column_names(table):
            values[name] = table[spelling]
    ragged = {
        column.base: group.arrays[0].base
        for group in program.label_groups
        if group.arrays[0].base not in values
        for column in program.find_ragged_columns(group)
    }
    if missing := [name for name in axes if name not in {*values, *ragged.values()}]:
        raise _build_missing_error(missing[0], table, missing[0] in data_names)
    for name in data_names:
        if hasattr(values.get(name), "columns"):
            column_names[name] = list(map(str, values[name].columns))
        for heading in filter(is_stored_index, getattr(values.get(name), "columns", ())):
            message = f"the column {heading} of {name} is a stored row index, and not data"
            raise DeriveError(message, hint="drop that column from the data frame")
    if program.label_groups:
        values = _encode_labels(program, encode, values)
    data = {
        name: _copy_if_small(as_numbers(name, values.pop(name), axes[name])) for name in data_names
    }
    constants = {
        name: _read_constant(name, value, axes.get(name, 0)) for name, value in values.items()
    }
    if weights is not None:
        weights = _copy_if_small(as_numbers("weights", _select_column(table, weights), 1))
    large = [each for each in (*data.values(), weights) if np.size(each) > BLOCK_VALUES]
    views = (array[:: max(len(array) // 1000, 1)] for array in large)
    witnesses = tuple((view, view.tobytes()) for view in views)
    return Arguments(
        data,
        constants,
        weights,
        () if by is None else _select_keys(table, by),
        witnesses,
        {name: names for name, names in column_names.items() if axes.get(name) == 2},
        ragged,
    )


def _encode_labels(
    program: Program, encode: Callable[..., dict[str, Any]], values: Mapping[str, Any]
) -> dict[str, Any]:
    """Return `values` with codes for labels, and with each constant in the order of its levels."""
    counts = {group.keyword for group in program.label_groups} & values.keys()
    values = {**values, **{name: _read_constant(name, values[name], 0) for name in counts}}
    encoded = encode(**{program.names[name]: value for name, value in values.items()})
    for array in program.inputs:
        axes = get_axes(array)
        if axes and (group := program.find_label_group(axes[0])):
            name = get_name(array)
            encoded[name] = _order_by_level(name, encoded[name], encoded[group.keyword])
    return encoded


def reject_parameter_columns(
    model: Model, positional: Sequence[Any], named: Mapping[str, Any]
) -> None:
    """Raise if the table has a column named like a parameter, unless an argument selects it."""
    if len(positional) != 1:
        return
    table = positional[0]
    axes = {get_name(symbol): len(get_free_axes(symbol)) for symbol in model.data + model.constants}
    if not _is_table(table, axes):
        return
    selected = {
        *(value if _is_column_list(table, value) else [value] * isinstance(value, str))
        for value in named.values()
    }
    headings = _get_column_names(table)
    for name in get_implicit_parameters(model):
        if name in headings and name not in selected:
            raise build_parameter_column_error("the table", name, name)


def find_row_values(
    names: Sequence[str], positional: Sequence[Any], named: Mapping[str, Any]
) -> tuple[str, ...]:
    """Return those of the constants `names` that are given as a sequence or as a column."""
    is_table = len(positional) == 1 and _is_table(positional[0], dict.fromkeys(names, 1))
    table = positional[0] if is_table else {}
    values = {name: table[name] for name in names if name in _get_column_names(table)} | dict(named)
    return tuple(
        name
        for name in names
        if isinstance(value := values.get(name, 0), str | Sequence) or np.ndim(value) > 0
    )


def count_observations(program: Program, arguments: Arguments) -> Any:
    """Return the number of observations, without the initial values of a series."""
    data, samples = arguments.data, program.samples
    if not program.data:
        return 0
    if not samples:  # One draw of a vector.
        draw = data[program.data[0].base]
        return draw.sum() if program.counts_draws else draw.size
    if arguments.weights is not None:
        return arguments.weights[samples[0].lag :].sum(dtype=np.float64)
    return sum(max(len(data[each.columns[0].base]) - each.lag, 0) for each in samples)


def _copy_if_small(array: Any) -> Any:
    """Copy a small `array`, since the caller may modify it before lazy results are computed."""
    return array.copy() if array.size <= BLOCK_VALUES else array


def _is_table(given: Any, axes: Mapping[str, int]) -> bool:
    """Whether `given` is a table. A frame with none of the model's names may be one array."""
    if not hasattr(given, "columns") and not getattr(getattr(given, "dtype", None), "names", None):
        return isinstance(given, Mapping)
    headings = _get_column_names(given)
    whole = next(iter(axes.values()), 0) == 2 or len(headings) == 1
    return not whole or any(name in headings for name in axes)


def _get_column_names(table: Any) -> list[Any]:
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    return list(table if isinstance(table, Mapping) else table.columns)


def _select_column(table: Any, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if table is None:
        raise DeriveError(f"{value!r} can name a column only if the data are given as one table")
    if value not in _get_column_names(table):
        hint = suggest_name(value, map(str, _get_column_names(table)))
        raise DeriveError(f"the table has no column {value!r}", hint=hint)
    return table[value]


def _is_column_list(table: Any, value: Any) -> bool:
    if table is None or not isinstance(value, list | tuple) or not value:
        return False
    headings = _get_column_names(table)
    return len(value) <= len(headings) and all(isinstance(v, str) and v in headings for v in value)


def _order_by_level(name: str, value: Any, levels: Any) -> Any:
    """Return a mapping or a pandas Series that is keyed by level as a list in level order."""
    if not hasattr(value, "keys") or hasattr(value, "columns"):
        return value
    keys = set(value.keys())
    if missing := [level for level in levels.values if level not in keys]:
        if not isinstance(value, Mapping) and list(value.keys()) == list(range(len(value))):
            return value
        raise DeriveError(f"{name} has no value for {levels.name} = {missing[0]!r}")
    return [value[level] for level in levels.values]


def _select_keys(table: Any, by: Any) -> tuple[Any, ...]:
    return tuple(
        _select_column(table, each) for each in (by if _is_column_list(table, by) else [by])
    )


def _read_constant(name: str, value: Any, axes: int) -> Any:
    """Return a constant. In a data frame it is a column that repeats one value."""
    if isinstance(value, int):
        return value
    if axes or not hasattr(value, "to_numpy"):
        return copy.deepcopy(value)
    distinct = np.unique(as_numbers(name, value, 1))
    if len(distinct) != 1:
        hint = f"if it differs from row to row, write {name}_i in the model"
        raise DeriveError(f"{name} is a constant, but has {len(distinct)} values", hint=hint)
    return distinct[0]


def _build_missing_error(name: str, table: Any, is_data: bool) -> DeriveError:
    if table is None or not is_data:
        kind = "the data" if is_data else "the constant"
        return DeriveError(f"no value was given for {kind} {name}", hint=f"pass {name}=…")
    headings = list(map(str, _get_column_names(table)))
    hint = suggest_name(name, headings) or f'name its column, as in {name}="…"'
    return DeriveError(f"the table has no {name}: it has {', '.join(headings):.200}", hint=hint)
