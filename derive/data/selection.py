"""The columns and rows of a grid that a model needs, as the arguments of a fit."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from derive.codegen.program import Program, Sample
from derive.data.columns import Column, Columns, Request, describe_column
from derive.data.formats import read_grid
from derive.data.grid import Grid
from derive.data.summaries.detection import remove_summary_rows
from derive.errors import DeriveError
from derive.ir.variables import Gather


class Selection:
    """A file read for a model. A row is left out if a cell that the model needs is empty.

    `values` are arrays by the model's names. With groups, `codes` numbers each row's key in `keys`.
    """

    def __init__(self, path: str, program: Program, request: Request) -> None:
        self.grid = _select_data_rows(read_grid(path, request.build_read_options(program)), request)
        self.notes = list(self.grid.notes)
        if not len(self.grid):
            raise DeriveError(f"{self.grid.name} has no rows of data")
        self._columns = columns = Columns(self.grid, program, request)
        self.notes += columns.notes
        self.headings = {name: [c.heading for c in some] for name, some in columns.arrays.items()}
        self.values: dict[str, Any] = dict(columns.constants)
        self.weights: Any = None
        self.codes: Any = None
        self.keys: list[tuple[Any, ...]] = []
        self._kept: dict[str, Any] = {}  # For each array, which rows are in it.
        self._incomplete = np.zeros(len(self.grid), bool)
        for sample in program.samples:
            self._take_sample(sample, alone=len(program.samples) == 1)
        for array in program.data:
            if array.base not in self.values:
                self._take_vector(array)
        self._reject_ambiguous_rows()

    @property
    def left_out(self) -> list[int]:
        """The rows of the file that have an empty cell."""
        return [
            int(self.grid.row_numbers[row]) for row in np.flatnonzero(self._incomplete).tolist()
        ]

    def locate_error(self, error: DeriveError) -> DeriveError:
        """An error about one value, with that value's row in the file."""
        facts = vars(error)
        if facts.get("position") is None or facts["array"] not in self._kept:
            return error
        name, (position, *across) = facts["array"], facts["index"]
        heading = self.headings.get(name, [""])[across[0] if across else 0]
        row = int(np.flatnonzero(self._kept[name])[position])
        problem = (
            f"{describe_column(name, heading)} {facts['problem']}, but it is {facts['value']:.15g}"
        )
        return self.grid.error(row, problem)

    def _reject_ambiguous_rows(self) -> None:
        """Raise if a row that may be a summary would be fitted."""
        if not (reasons := self.grid.ambiguous_rows):
            return
        is_ambiguous = np.isin(self.grid.row_numbers, list(reasons))
        if self._kept:
            is_ambiguous &= np.logical_or.reduce(list(self._kept.values()))
        if rows := np.flatnonzero(is_ambiguous).tolist():
            numbers = [int(self.grid.row_numbers[row]) for row in rows]
            listed = ",".join(map(str, numbers))
            raise self.grid.error(
                rows[0],
                f"this row may be a summary and not data: {reasons[numbers[0]]}",
                f"give --skip-rows {listed} to leave it out, or --keep-rows {listed} to fit it",
            )

    def _take_sample(self, sample: Sample, alone: bool) -> None:
        arrays = {array: self._columns.arrays[array.base] for array in sample.columns}
        own = [*columns for columns in arrays.values()]
        weights = [self._columns.weights] if self._columns.weights else []
        complete = self._mark_complete_rows([*own, *weights, *self._columns.keys])
        if not complete.any():
            keys = [key.heading for key in self._columns.keys]
            names = " and ".join([*(array.base for array in sample.columns), *keys])
            raise DeriveError(f"{self.grid.name} has no row with a value for {names}")
        # Of two samples side by side, one may simply end sooner.
        end = len(complete) if alone else np.flatnonzero(complete)[-1]
        self._incomplete[:end] |= ~complete[:end]
        gaps = bool(sample.lag) and not complete[:end].all()
        kept = self._mark_complete_rows(self._columns.keys) if gaps else complete
        for array, columns in arrays.items():
            found = [_take_values(column, kept) for column in columns]
            self.values[array.base] = np.column_stack(found) if array.axes[1:] else found[0]
            self._kept[array.base] = kept
        if weights:
            self.weights, self._kept["weights"] = _take_values(weights[0], kept), kept
        self._group(kept)
        if gaps:
            self._mask_gaps(complete[kept], sample.lag)

    def _mask_gaps(self, complete: Any, lag: int) -> None:
        """A gap in a series stays a gap: it has no weight, nor has a row that looks back to it."""
        rows = pl.DataFrame({"whole": complete, "group": 0 if self.codes is None else self.codes})
        spans = (pl.col("whole").shift(k, fill_value=True).over("group") for k in range(lag + 1))
        usable = rows.select(pl.all_horizontal(spans)).to_series().to_numpy()
        self.weights = usable * (1.0 if self.weights is None else self.weights)
        self.notes.append("the series is not joined across a gap: it starts again after each")

    def _take_vector(self, array: Gather) -> None:
        """One vector, such as of counts: down a column, or across columns whose rows add up."""
        name, columns = array.base, self._columns.arrays[array.base]
        everything = self._mark_complete_rows([])
        if not (complete := self._mark_complete_rows([*columns, *self._columns.keys])).all():
            problem = f"a cell is empty, but {name} needs a value for each category"
            raise self.grid.error(int(np.argmin(complete)), problem, "write 0 for a count of none")
        self._group(everything)
        cells = np.column_stack([_take_values(column, everything) for column in columns])
        if len(columns) == 1:
            self.values[name], self._kept[name] = cells[:, 0], everything
            return
        for row, index in np.argwhere((cells < 0) | (cells != np.floor(cells)))[:1].tolist():
            which, value = describe_column(name, columns[index].heading), cells[row, index]
            raise self.grid.error(row, f"{which} must be a count, but it is {value:.15g}")
        totals = np.zeros((len(self.keys) or 1, len(columns)))
        np.add.at(totals, np.zeros(len(cells), int) if self.codes is None else self.codes, cells)
        if len(totals) < len(cells):
            self.notes.append(
                f"{name} is the sum of its rows, and the log-likelihood is of that sum"
            )
        self.values[name] = totals.ravel()
        if self.keys:
            self.codes = np.repeat(np.arange(len(totals)), len(columns))

    def _mark_complete_rows(self, columns: Sequence[Column]) -> Any:
        filled = np.ones(len(self.grid), bool)
        for column in columns:
            if column.values.has_nulls():
                filled &= column.values.is_not_null().to_numpy()
        return filled

    def _group(self, kept: Any) -> None:
        if not self._columns.keys:
            return
        if any((kept != other).any() for other in self._kept.values()):
            raise DeriveError("to be grouped, all samples need their values in the same rows")
        rows = pl.DataFrame({str(k): each.values for k, each in enumerate(self._columns.keys)})
        rows = rows.filter(kept)
        distinct = rows.unique()
        self.keys = sorted(distinct.rows(), key=lambda key: list(map(_get_natural_sort_key, key)))
        numbered = pl.DataFrame(self.keys, distinct.schema, orient="row").with_row_index("code")
        self.codes = rows.join(numbered, on=rows.columns, maintain_order="left")["code"].to_numpy()


def _select_data_rows(grid: Grid, request: Request) -> Grid:
    """Remove the rows of `request.skip_rows`, and the summary rows not in `request.keep_rows`."""
    if request.skip_rows:
        is_skipped = _mark_rows(grid, request.skip_rows)
        if (conflicts := np.flatnonzero(is_skipped & _mark_rows(grid, request.keep_rows))).size:
            raise grid.error(int(conflicts[0]), "it is in both --skip-rows and --keep-rows")
        for numbers in request.skip_rows:
            if not _mark_rows(grid, [numbers]).any():
                raise DeriveError(f"--skip-rows: {grid.name} has no row of data {numbers.start}")
        grid = grid.filter_rows(pl.Series(~is_skipped))
    if grid.cells.is_empty():  # Parquet columns are loaded on demand, and are not examined.
        return grid
    return remove_summary_rows(grid, request.decimal, _mark_rows(grid, request.keep_rows))


def _mark_rows(grid: Grid, ranges: Sequence[range]) -> Any:
    mask = np.zeros(len(grid), bool)
    for numbers in ranges:
        mask[
            bisect_left(grid.row_numbers, numbers.start) : bisect_left(
                grid.row_numbers, numbers.stop
            )
        ] = True
    return mask


def _take_values(column: Column, rows: Any) -> Any:
    """An empty cell that is kept, as the gap in a series is, holds a value that gets no weight."""
    values = column.values if rows.all() else column.values.filter(rows)
    if values.has_nulls():
        values = values.fill_null(strategy="backward").fill_null(strategy="forward")
    return values.to_numpy()


def _get_natural_sort_key(key: Any) -> Any:
    """An order in which site 2 comes before site 10."""
    if not isinstance(key, str):
        return key
    parts = re.split(r"([0-9]{1,18})", key)
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], key
