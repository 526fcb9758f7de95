"""Which columns of a file a model's names mean."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from derive.codegen.column_names import build_parameter_column_error, is_stored_index
from derive.codegen.program import Program
from derive.data.grid import Decimal, Grid, ReadOptions
from derive.data.headings import POSITION, find_columns_named, resolve_heading
from derive.data.keys import read_keys, read_labels
from derive.data.numbers import is_number, parse_numbers
from derive.errors import DeriveError, suggest_name
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name

ONES = "1"  # In a matrix, the column of an intercept.

_IDENTIFIER_HEADING = re.compile(r"(?i)index|idx|(.*[ _.])?id|row([ _.]?(id|n[a-z]*))?|obs|no\.?|#")


class Column(NamedTuple):
    heading: str
    values: pl.Series


@dataclass(frozen=True)
class Request:
    """What the user has said about a file."""

    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # Headings, by data name.
    constants: Collection[str] = ()  # Those that have a value, and so need no column.
    by: Sequence[str] = ()
    weights: str | None = None
    sheet: str | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    skip_rows: Sequence[range] = ()  # Row numbers that are not data.
    parameters: Collection[str] = ()  # Estimated names, which no unused column may have.
    keep_rows: Sequence[range] = ()  # Row numbers that are data, even if they look like summaries.

    def list_headings(self, program: Program) -> list[str]:
        """Every heading that is asked for. A matrix that is given none takes what is left."""
        own = (self.columns.get(a.base, [a.base] * (len(a.axes) < 2)) for a in program.data)
        every = [*(*some for some in own), *self.by, self.weights]
        return [each for each in dict.fromkeys(every) if each and each != ONES]

    def build_read_options(self, program: Program) -> ReadOptions:
        headings = self.list_headings(program)
        alone = len(program.data) == 1 and headings == [program.data[0].base]
        names = [each for each in headings if not POSITION.fullmatch(each)]
        labels = (*self.columns.get(name, [name]) for name in program.get_label_names())
        return ReadOptions(
            names, alone, [*self.by, *labels], self.sheet, self.decimal, self.encoding
        )


class Columns:
    """The columns that a fit needs, read as numbers, but for the keys of its groups."""

    def __init__(self, grid: Grid, program: Program, request: Request) -> None:
        self._grid, self._request, self._program = grid, request, program
        self._asked = request.list_headings(program)
        self._used: set[int] = set()
        groups = (group for group in program.label_groups if group.accepts_text)
        self._label_groups = {array.base: group for group in groups for array in group.arrays}
        self.notes: list[str] = []
        self._reject_parameter_columns()
        self.keys = [self._read_keys(heading) for heading in request.by]
        self.weights = self._read_numbers("weights", request.weights) if request.weights else None
        self.constants = {
            name: self._read_numbers(name, name).values.drop_nulls()
            for name in (get_name(each) for each in program.constants if not get_free_axes(each))
            if name not in request.constants
            and find_columns_named(name, grid.headings, self._asked)
        }
        last = sorted(program.data, key=lambda a: len(a.axes) > 1 and a.base not in request.columns)
        self.arrays = {array.base: self._read_array(array) for array in last}

    def _reject_parameter_columns(self) -> None:
        """Raise if a column that was not asked for is named like an estimated parameter."""
        headings = self._grid.headings
        if len(headings) == 1:  # A lone column is the data under any heading.
            return
        names = [*self._asked, *map(get_name, self._program.inputs)]
        requested = {*resolve_heading(name, headings, self._asked) for name in names}
        for name in self._request.parameters:
            for index in find_columns_named(name, headings):
                if index not in requested:
                    raise build_parameter_column_error(self._grid.name, headings[index], name)

    def _read_array(self, array: Gather) -> list[Column]:
        name, grid = array.base, self._grid
        headings = self._request.columns.get(name)
        if headings is None and len(array.axes) > 1:
            return self._read_implicit_matrix(name)
        if headings is None and not find_columns_named(name, grid.headings, self._asked):
            unused = self._find_unused_columns(name) if len(self._program.data) == 1 else []
            one_vector = not self._program.samples and len(grid) == 1
            if len(self._program.data) == 1 and (len(unused) == 1 or one_vector):
                return [self._read_column(name, index) for index in unused]
        return [self._read_numbers(name, each) for each in headings or [name]]

    def _read_implicit_matrix(self, name: str) -> list[Column]:
        columns = [self._read_column(name, index) for index in self._find_unused_columns(name)]
        heading, values = columns[0]
        is_unique_integer = (values == values.floor()).all() and values.is_unique().all()
        if _IDENTIFIER_HEADING.fullmatch(heading) and is_unique_integer:
            others = ",".join(column.heading for column in columns[1:]) or "NAME"
            raise DeriveError(
                f"in {self._grid.name}, the column {heading} may be a row index, not data",
                hint=f"list the columns, as in --column {name}={others:.200}",
            )
        return columns

    def _find_unused_columns(self, name: str) -> list[int]:
        """X1, X2, … if the file has such columns, or else all that nothing else uses."""
        grid = self._grid
        named = [k for k, heading in enumerate(grid.headings) if heading]
        filled = named or [k for k, each in enumerate(grid.cells) if each.count()]
        unused = [k for k in filled if k not in self._used]
        for index in tuple(unused):
            if is_stored_index(heading := grid.headings[index]) or heading in grid.index_headings:
                unused.remove(index)
                self.notes.append(f"the column {heading} is a stored row index, and is not used")
        entry = re.compile(rf"{re.escape(name)}[ _.]?\d*", re.IGNORECASE)
        if not unused:
            raise DeriveError(f"{grid.name} has no column left for {name}")
        return [k for k in unused if entry.fullmatch(grid.headings[k])] or unused

    def _read_numbers(self, name: str, heading: str) -> Column:
        if heading == ONES:
            return Column(ONES, pl.ones(len(self._grid), eager=True))
        return self._read_column(name, self._find(heading, name))

    def _read_column(self, name: str, index: int) -> Column:
        self._used.add(index)
        heading = self._grid.headings[index]
        self._grid.validate_text(heading)
        if group := self._label_groups.get(name):
            labels = read_labels(self._grid, index, heading)
            # Among numbers that are their own codes, a word is an error and not one more level.
            if group.is_encoded or not any(is_number(str(each)) for each in labels.unique()):
                return Column(heading, labels)
        values = parse_numbers(
            self._grid, index, describe_column(name, heading), self._request.decimal
        )
        return Column(heading, values)

    def _read_keys(self, heading: str) -> Column:
        index = self._find(heading, None)
        self._used.add(index)
        return Column(heading, read_keys(self._grid, index, heading))

    def _find(self, heading: str, name: str | None) -> int:
        grid = self._grid
        found = resolve_heading(heading, grid.headings, self._asked)
        if len(found) > 1:
            which = " and ".join(f"#{k + 1} ({grid.headings[k]})" for k in found)
            hint = f"choose one by its number, as in {_format_option(name)}'#{found[0] + 1}'"
            raise DeriveError(f"in {grid.name}, {heading} may be the columns {which}", hint=hint)
        if not found:
            raise self._build_missing_error(heading, name)
        return found[0]

    def _build_missing_error(self, heading: str, name: str | None) -> DeriveError:
        grid, named = self._grid, list(filter(None, self._grid.headings))
        for candidate in named:
            grid.validate_text(candidate)
        if not named:
            message = f"{grid.name} has no header to say which of its columns is {heading}"
            return DeriveError(
                message, hint=f"add a header, or choose one, as in {_format_option(name)}'#1'"
            )
        hint = suggest_name(heading, named) or f"name its column, as in {_format_option(name)}NAME"
        message = f"{grid.name} has no column {heading}: it has {', '.join(named):.300}"
        return DeriveError(message, hint=hint)


def describe_column(name: str, heading: str) -> str:
    """What a message calls one column of an array."""
    return name if heading.lower() in ("", name.lower()) else f"{name} (the column {heading})"


def _format_option(name: str | None) -> str:
    return {None: "--by ", "weights": "--weights "}.get(name, f"--column {name}=")
