"""The inputs of a query: its tables, columns and constants, each bound to an identifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sympy import Expr, S, Symbol

from derive.codegen.backends.sql.printer import Identifiers
from derive.codegen.program import LabelGroup, Program, Sample
from derive.errors import DeriveError, suggest_name
from derive.ir.axes import Axis
from derive.ir.variables import Gather, get_name
from derive.models.model import Model
from derive.runtime.inputs import as_floats

Key = tuple[str, int, tuple[int, ...]]  # A name, a lag, and an index on each unrolled axis.

MAX_ENTRIES = 30
DRAWS = Axis("row", "rows")  # The rows that hold counts, which are added up.


class Column(NamedTuple):
    """A column of a table, shifted by `lag` rows."""

    heading: str
    lag: int
    is_label: bool = False  # If so, it is not converted to a number.


@dataclass(frozen=True)
class Dimension:
    """A `label` whose levels are rows of the result, under `heading`."""

    label: Gather
    group: LabelGroup
    heading: str
    column: Symbol  # In the sample: the code of the row's level, or NULL in an incomplete row.
    code: Symbol  # The grouping key, which is never NULL.
    level: Symbol  # In the result: the label as the table has it.

    @property
    def size(self) -> Expr:
        return self.group.axis.size


@dataclass
class SampleColumns:
    """One sample: its table and its columns."""

    name: str
    table: str
    lag: int
    columns: dict[Symbol, Column] = field(default_factory=dict)

    @property
    def first(self) -> Symbol:
        """A column that is NULL exactly in the incomplete rows."""
        return next(iter(self.columns))


class Source:
    def __init__(
        self,
        program: Program,
        table: str | Mapping[str, str],
        columns: Mapping[str, str | Sequence[str | int]],
        by: str | Sequence[str],
        order: str | None,
        constants: Mapping[str, Any],
        model: Model,
    ) -> None:
        if not program.samples and program.covariances:
            message = "the sql target cannot express a covariance between the rows of a table"
            raise DeriveError(message, hint="the other targets export generalized least squares")
        data = [array.base for array in program.data]
        _require_among(columns, data, "data")
        _require_among({} if isinstance(table, str) else table, data, "data")
        _require_among(
            constants, [*map(get_name, (*program.constants, *program.labels))], "constant"
        )
        self.identifiers = Identifiers()
        self.values: dict[Key, Expr] = {}
        self.sizes: dict[Expr, int] = {}
        self.constants: dict[Symbol, float | None] = {}  # None for a parameter of the query.
        self.order = order
        self.broadcast_constants: dict[str, Symbol] = {}  # Arrays with one value for all levels.
        self.dimensions: list[Dimension] = []
        self._headings = columns
        self._label_groups = _select_dimension_labels(program, constants, model)
        self.keys = {
            self.identifiers.create_symbol(k): k for k in ([by] if isinstance(by, str) else by)
        }
        self.tie = (
            self.identifiers.create_symbol("tie") if any(s.lag for s in program.samples) else None
        )
        if self.tie and not order:
            message = "a table has no order of its own, and a series needs one"
            raise DeriveError(message, hint="name the column that sorts it, as in --order time")
        samples = program.samples or (Sample(DRAWS, program.data),)
        self.samples = {each.axis: self._bind_sample(each, table) for each in samples}
        self.dimensions.sort(key=lambda each: -each.label.lag)
        for size in program.labels.keys() & map(Symbol, constants):
            self._record_size(
                size, int(_parse_numbers(size.name, constants[size.name], 1)[0]), size.name
            )
        for symbol in program.constants:
            self._bind_constant(symbol, constants.get(get_name(symbol)))

    def get_size(self, axis: Axis) -> int:
        if missing := min(axis.size.free_symbols - self.sizes.keys(), key=str, default=None):
            hint = f"give it as a constant, as in --set {missing}=3"
            raise DeriveError(
                f"a query has a fixed set of columns, so it needs {missing}", hint=hint
            )
        return int(axis.size.xreplace(self.sizes))

    def find_dimension(self, label: object) -> Dimension | None:
        return next((each for each in self.dimensions if each.label == label), None)

    def _record_size(self, size: Expr, count: int, name: str) -> None:
        expected = int(size) if size.is_number else self.sizes.setdefault(size, count)
        if count != expected:
            raise DeriveError(f"{name} has {count} entries where {expected} are needed")
        if not 1 <= count <= MAX_ENTRIES:
            raise DeriveError(f"in a query a vector has 1 to {MAX_ENTRIES} entries, not {count}")

    def _bind_sample(self, sample: Sample, tables: str | Mapping[str, str]) -> SampleColumns:
        names = [array.base for array in sample.columns]
        given = {tables} if isinstance(tables, str) else {tables[n] for n in names if n in tables}
        if len(given) > 1:
            raise DeriveError(f"{' and '.join(names)} are paired, so they must be in one table")
        rows = SampleColumns(names[0], given.pop() if given else "data", sample.lag)
        for array in (*sample.columns, *sample.lagged):
            for indices, heading in self._list_headings(array, sample.axis):
                key = (array.base, array.lag, indices)
                if str(heading) == "1":
                    self.values[key] = S.One
                    continue
                name_hint = "_".join(
                    [array.base, *map(str, indices), *[f"lag{array.lag}"] * bool(array.lag)]
                )
                self.values[key] = symbol = self.identifiers.create_symbol(name_hint)
                rows.columns[symbol] = Column(heading, array.lag, array.base in self._label_groups)
                if array.base in self._label_groups:
                    self._add_dimension(array, heading, symbol)
        if not rows.columns:
            raise DeriveError(f"{names[0]} needs a column of the table")
        return rows

    def _add_dimension(self, label: Gather, heading: str, column: Symbol) -> None:
        code, level = (self.identifiers.create_symbol(f"{column}_{s}") for s in ("code", "level"))
        heading += f"_lag{label.lag}" * bool(label.lag)
        group = self._label_groups[label.base]
        self.dimensions.append(Dimension(label, group, heading, column, code, level))

    def _list_headings(self, array: Gather, rows: Axis) -> list[tuple[tuple[int, ...], Any]]:
        """Return the heading of the column for each entry of one observation."""
        name, across = array.base, [axis for axis in array.axes if axis != rows]
        given = self._headings.get(name)
        headings = [given] if isinstance(given, str) else list(given or ())
        if not across:
            if len(headings) > 1:
                raise DeriveError(f"{name} is one column, but {len(headings)} were named")
            return [((), headings[0] if headings else name)]
        if not headings and across[0].size.is_number:
            headings = [f"{name}_{index}" for index in range(int(across[0].size))]
        if not headings:
            message = f"{name} has several columns, and a query needs their names"
            raise DeriveError(message, hint=f"name them, as in --column {name}=a,b,c")
        self._record_size(across[0].size, len(headings), name)
        return [((index,), heading) for index, heading in enumerate(headings)]

    def _bind_constant(self, symbol: Symbol, given: Any) -> None:
        name, axes = get_name(symbol), symbol.axes if isinstance(symbol, Gather) else ()
        if any(d.group.has_axis(a) for d in self.dimensions for a in axes) and not np.ndim(given):
            self.broadcast_constants[name] = entry = self.identifiers.create_symbol(name)
            self.constants[entry] = None if given is None else _parse_numbers(name, given, 1)[0]
            return
        for axis, length in zip(axes, np.shape(given), strict=False):
            self._record_size(axis.size, length, name)
        positions = list(product(*(range(self.get_size(axis)) for axis in axes)))
        numbers = None if given is None else _parse_numbers(name, given, len(positions))
        for count, indices in enumerate(positions):
            entry = self.identifiers.create_symbol("_".join([name, *map(str, indices)]))
            self.values[name, 0, indices] = entry
            self.constants[entry] = None if numbers is None else numbers[count]


def _select_dimension_labels(
    program: Program, constants: Mapping[str, Any], model: Model
) -> dict[str, LabelGroup]:
    """Return the labels whose levels the query finds, each with its group.

    The others are integer codes. Under a prior, the estimate for a categorical outcome depends on
    the categories that were not observed, so their number must be given.
    """
    return {
        array.base: group
        for group in program.label_groups
        if group.accepts_text and group.keyword not in constants
        if group.is_encoded or group.axis.size.is_number or (model.labels and not model.priors)
        if all(len(each.subscripts) == 1 for each in group.arrays)
        for array in group.arrays
    }


def _parse_numbers(name: str, given: Any, count: int) -> list[float]:
    """Return `count` numbers, from a nested list or from a scalar that is broadcast."""
    numbers = as_floats(name, given, np.ndim(given)).ravel().tolist()
    if len(numbers) not in (1, count):
        raise DeriveError(f"{name} has {len(numbers)} entries where {count} are needed")
    return list(numbers * (count // len(numbers)))


def _require_among(given: Mapping[str, Any], names: Sequence[str], kind: str) -> None:
    for name in given:
        if name not in names:
            raise DeriveError(f"the model has no {kind} {name}", hint=suggest_name(name, names))
