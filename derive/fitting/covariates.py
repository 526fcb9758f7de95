"""Binds new values of the covariates, for predictions from a fit."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from derive.codegen.lowering.wording import describe_domain
from derive.codegen.program import Program
from derive.errors import DeriveError, suggest_name
from derive.fitting.arguments import Arguments
from derive.fitting.indexing import get_axes, get_levels
from derive.ir.domains import Domain
from derive.ir.variables import get_name
from derive.models.model import Model
from derive.runtime.checks import Array, build_value_error, require_each
from derive.runtime.inputs import as_floats, require_size
from derive.runtime.labels import as_labels, factorize_labels
from derive.runtime.rows import require_one_length


def bind_covariates(
    model: Model,
    program: Program,
    arguments: Arguments,
    needed: Collection[str],
    table: Any,
    named: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the data called `needed`, with labels encoded as in `arguments`, and the constants.

    A value comes from `named` or from `table`, and a single one is repeated in every row.
    """
    symbols = {get_name(each): each for each in model.data + model.constants}
    spellings = {program.names[name]: name for name in symbols}
    given = {spellings.get(key, key): value for key, value in named.items()}
    for name in given.keys() - symbols.keys():
        listed = ", ".join(needed) or "no covariates"
        message = f"the model has no {name} to be given: a prediction takes {listed}"
        raise DeriveError(message, hint=suggest_name(name, symbols))
    if table is not None and not (isinstance(table, Mapping) or hasattr(table, "columns")):
        hint = f"pass {next(iter(needed), 'x')}=…"
        raise DeriveError("new data must be a table, or be given by name", hint=hint)
    constants = dict(arguments.constants)
    for symbol in (each for each in model.constants if get_name(each) in given):
        name = get_name(symbol)
        constants[name] = as_floats(name, given[name], len(get_axes(symbol)))
    levels, data = get_levels(program, arguments.constants), {}
    for name in needed:
        fitted = arguments.data[name]
        value = _select_value(name, given, table, arguments.column_names.get(name))
        if np.ndim(value) == fitted.ndim - 1 and (fitted.ndim == 1 or fitted.shape[1] > 1):
            value = [value]
        if name in levels:
            data[name] = _encode_known_labels(name, value, fitted.ndim, levels[name])
        else:
            data[name] = as_floats(name, value, fitted.ndim)
        for found, expected in zip(data[name].shape[1:], fitted.shape[1:], strict=True):
            require_size(name, found, expected)
    lengths = {name: len(column) for name, column in data.items() if len(column) > 1}
    require_one_length(lengths)
    row_count = max(lengths.values(), default=1)
    data = {name: np.broadcast_to(a, (row_count, *a.shape[1:])) for name, a in data.items()}
    for name in (*needed, *given.keys() & constants.keys()):
        if name not in levels:
            validate_range(name, (constants | data)[name], model.get_domain(symbols[name]))
    return constants | data


def _select_value(
    name: str, given: Mapping[str, Any], table: Any, fitted_columns: Sequence[str] | None
) -> Any:
    headings = [] if table is None else list(getattr(table, "columns", table))
    value = given.get(name, name if name in headings else fitted_columns)
    if isinstance(value, str) and value in headings:
        return table[value]
    is_names = isinstance(value, list | tuple) and all(isinstance(v, str) for v in value)
    if fitted_columns and is_names and set(value) <= set(headings):
        return np.column_stack([table[heading] for heading in value])
    if name not in given:
        raise DeriveError(f"no value was given for the covariate {name}", hint=f"pass {name}=…")
    if fitted_columns and hasattr(value, "columns"):
        columns = dict(zip(map(str, value.columns), value.columns, strict=True))
        if missing := [heading for heading in fitted_columns if heading not in columns]:
            raise DeriveError(f"{name} has no column {missing[0]!r}, which the fit used")
        return np.column_stack([value[columns[heading]] for heading in fitted_columns])
    return value


def _encode_known_labels(name: str, value: Any, dimensions: int, levels: Sequence[Any]) -> Array:
    distinct, codes = factorize_labels(name, as_labels(name, value, dimensions))
    positions = {level: position for position, level in enumerate(levels)}
    encoded = np.array([positions.get(label, -1) for label in distinct])[codes]
    for index in map(tuple, np.argwhere(encoded < 0)[:1].tolist()):
        raise build_value_error(name, index, distinct[codes[index]], "must be a level of the fit")
    return encoded


def validate_range(name: str, values: Array, domain: Domain) -> None:
    """Raise for the first of `values` outside `domain`, if its bounds are numbers."""
    if domain.free_symbols:
        return
    low, high = float(domain.low), float(domain.high)
    is_inside = (values > low) | (domain.low_closed & (values == low))
    is_inside &= (values < high) | (domain.high_closed & (values == high))
    if domain.integer:
        is_inside &= values == np.floor(values)
    require_each(is_inside, name, values, f"must be {describe_domain(domain)}")
