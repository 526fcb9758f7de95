"""Text as a grid: CSV and its relatives, a bare column of numbers, or numbers on one line."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import polars as pl
lazy from clevercsv import Detector

from derive.data.aligned import convert_spaces_to_tabs
from derive.data.grid import Decimal, Grid, ReadOptions
from derive.data.headings import (
    HEAD_ROWS,
    Row,
    find_first_values,
    find_named_header,
    find_unnamed_header,
    is_all_values,
    is_default_pandas_header,
    is_remark,
    resolve_heading,
)
from derive.data.numbers import infer_column_type, is_number
from derive.errors import DeriveError

_HEAD_CHARACTERS = 1_000_000
_SAMPLE_CHARACTERS = 8_000
_DELIMITERS = ",;\t|"
_WHOLE_LINES = "\x1f"  # The delimiter of a file with one column.
_CELL = re.compile(rf'"[^"]*"|[^{_DELIMITERS}]+')

# The first rows as text, every row, and the line on which each starts.
_Parsed = tuple[pl.DataFrame, pl.DataFrame, Sequence[int]]


def read_delimited(text: str, name: str, options: ReadOptions) -> Grid:
    """The header is the row that holds the names. If one column is requested, 1,5 is one number."""
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    lines = text[:_HEAD_CHARACTERS].split("\n", HEAD_ROWS)[:HEAD_ROWS]
    if options.one_column and (listed := _on_one_line(text, lines, name)) is not None:
        return listed
    index, headed = _find_first_line(lines, options.names, name)
    body = text[sum(map(len, lines[:index])) + index :]
    delimiter = _detect_delimiter(
        body, lines[index], options.names, options.one_column and not headed
    )
    if delimiter == " ":
        body, delimiter = convert_spaces_to_tabs(body, name, index + 1, headed), "\t"
    grid = _Table(body, delimiter, name, index + 1, headed).grid(options)
    _require_headed(grid)
    if not headed and not grid.delimiter and "," in lines[index]:
        note = f"a line such as {lines[index].strip()} is read as one number"
        return replace(grid, notes=(note,))
    return grid


def _find_first_line(lines: Sequence[str], names: Collection[str], name: str) -> tuple[int, bool]:
    """Where the table starts, and whether it does so with a header. No dialect is known yet."""
    if is_default_pandas_header(re.split(f"[{_DELIMITERS}]", lines[0].replace('"', ""))):
        return 0, True
    rough = [_CELL.findall(line) for line in lines]
    words = [re.findall(r'"[^"]*"|\S+', line) for line in lines]
    values = rough if find_first_values(rough) is not None else words
    # A name with a delimiter in it was split as well.
    parts = [*_CELL.findall(each) for each in names]
    found = (
        find_named_header(rough, names),
        find_named_header(rough, parts),
        find_unnamed_header(values),
    )
    header = next((each for each in found if each is not None), None)
    start = find_first_values(values) if header is None else header
    if start is None:
        start = next((k for k, line in enumerate(lines) if line.strip()), None)
        if start is None:
            raise DeriveError(f"{name} is empty")
        return start, True
    return start, header is not None


def _detect_delimiter(body: str, first: str, names: Collection[str], bare: bool) -> str:
    """The delimiter must split the first row: under `x`, 1,5 is one cell."""
    if first.strip() in names or (bare and is_number(first)):
        return _WHOLE_LINES
    outside_quotes = re.sub(r'"[^"]*"', "_", first)
    marks = [mark for mark in _DELIMITERS if mark in outside_quotes]
    if len(marks) > 1:
        sample = body[:_SAMPLE_CHARACTERS].rpartition("\n")[0] or first
        dialect = Detector().detect(sample, delimiters=marks)
        return (dialect and dialect.delimiter) or max(marks, key=first.count)
    if marks:
        return marks[0]
    # Words separated by spaces are one heading if the lines below hold one number each.
    below = [line.strip() for line in body[:_SAMPLE_CHARACTERS].split("\n")[1:]]
    single = len(names) < 2 and any(" " not in line and is_number(line) for line in below)
    if set(names) & set(first.split()) and any(" " in line for line in below):
        single = False
    return " " if outside_quotes.split()[1:] and not single else _WHOLE_LINES


def _on_one_line(text: str, lines: Sequence[str], name: str) -> Grid | None:
    """Numbers typed in a row, as in 1.5, 2, 3 or [1 2 3], if that is all that the text holds."""
    if len(lines) == HEAD_ROWS or "\n" in text.strip():
        return None
    line = text.strip().strip("[]()").strip(",; ")
    values = re.split(r"\s*[;|]\s*|,?\s+" if re.search(r"[;|\s]", line) else ",", line)
    if not is_all_values(values[:1]) or not line:
        return None
    if "," in line and is_number(line):
        raise DeriveError(
            f"{name} holds {line}, which has two readings: one number, or {len(values)}",
            hint="put each number on a line of its own, with a decimal point",
        )
    cells = pl.DataFrame({"0": values})
    return Grid(name, [""], cells, range(1, len(values) + 1), unit="value")


@dataclass(frozen=True)
class _Table:
    """Text in a known dialect, from the table's first row on, which is the line `start`."""

    body: str
    delimiter: str
    name: str
    start: int
    headed: bool

    def grid(self, options: ReadOptions) -> Grid:
        _, first = next(self._iter_records(self.body[:_HEAD_CHARACTERS]))
        headings = [cell.strip() if self.headed else "" for cell in first]
        keys = {*resolve_heading(key, headings) for key in options.keys}
        parsed = self._read_in_bulk(len(first), keys, options.decimal)
        opening, cells, row_numbers = parsed or self._read_by_rows(len(first))
        shown = "" if self.delimiter == _WHOLE_LINES else self.delimiter
        return Grid(self.name, headings, cells, row_numbers, delimiter=shown, opening=opening)

    def _read_in_bulk(
        self, width: int, keys: Collection[int], mark: Decimal | None
    ) -> _Parsed | None:
        """Every line as one row. Columns of plain numbers are parsed at once, as is far quicker."""
        data = self.body.encode()
        lines = data.count(b"\n") + (not data.endswith(b"\n"))
        row_numbers = range(self.start + self.headed, self.start + lines)
        # polars takes a point for a decimal mark even beside decimal commas.
        usable: Decimal = "." if self.delimiter == "," or "." in self.body else ","

        def read(types: Iterable[type[pl.DataType]], **options: Any) -> pl.DataFrame | None:
            schema = {str(k): each for k, each in enumerate(types)}
            options |= {"has_header": False, "skip_rows": int(self.headed), "schema": schema}
            try:
                return pl.read_csv(data, separator=self.delimiter, **options)
            except pl.exceptions.PolarsError:
                return None

        if (opening := read([pl.String] * width, n_rows=HEAD_ROWS)) is None:
            return None
        types = [
            pl.String if k in keys else infer_column_type(c, usable) for k, c in enumerate(opening)
        ]
        cells = read(types, decimal_comma=usable == ",") if mark in (None, usable) else None
        cells = read([pl.String] * width) if cells is None else cells
        return (
            (opening, cells, row_numbers)
            if cells is not None and len(cells) == len(row_numbers)
            else None
        )

    def _read_by_rows(self, width: int) -> _Parsed:
        """polars cannot say which row is ragged, nor where rows start if cells hold line breaks."""
        row_numbers, rows = [], []
        for line, row in islice(self._iter_records(self.body), int(self.headed), None):
            if any(cell.strip() for cell in row[width:]) and not is_remark(row):
                raise _build_row_length_error(f"{self.name}, row {line}", len(row), width)
            row_numbers.append(line)
            rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
        cells = pl.DataFrame(rows, {str(k): pl.String for k in range(width)}, orient="row")
        return cells.head(HEAD_ROWS), cells, row_numbers

    def _iter_records(self, text: str) -> Iterator[tuple[int, Row]]:
        line, lines = self.start, io.StringIO(text)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield line, row
                line = self.start + reader.line_num
        except csv.Error:
            problem = "a quotation mark is not closed at the end of its cell"
            raise DeriveError(f"{self.name}, row {line}: {problem}") from None


def _require_headed(grid: Grid) -> None:
    """A value just beyond the last heading shows that the row's cells are shifted."""
    named = max((k + 1 for k, heading in enumerate(grid.headings) if heading), default=0)
    if 0 < named < len(grid.headings):
        beyond = grid.cells.to_series(named).cast(pl.String).str.contains(r"^\s*\d")
        if beyond.any():
            index = grid.row_numbers[beyond.arg_true()[0]]
            raise _build_row_length_error(f"{grid.name}, row {index}", named + 1, named)


def _build_row_length_error(index: str, found: int, width: int) -> DeriveError:
    hint = "put a cell that holds the delimiter, such as a decimal comma, in double quotes"
    return DeriveError(f"{index}: it has {found} cells, but the header has {width}", hint=hint)
