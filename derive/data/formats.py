"""A file of any format, or standard input, as a grid. Its first bytes say which format it has."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from derive import files
from derive.data.delimited import read_delimited
from derive.data.grid import Grid, ReadOptions
from derive.data.non_data_rows import remove_non_data_rows
from derive.errors import DeriveError
lazy from derive.data.workbooks import read_workbook

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_grid(path: str, options: ReadOptions) -> Grid:
    """The table in a file, or on standard input for `-`, without the rows that hold no data."""
    name = files.STANDARD_INPUT if path == "-" else path
    data = files.read_input() if path == "-" else files.read_bytes(path)
    if data.startswith(_WORKBOOKS):
        return remove_non_data_rows(read_workbook(data, name, options))
    if options.sheet is not None:
        raise DeriveError(f"{name} is not a workbook, so it has no sheets")
    if data.startswith(b"PAR1"):
        return _read_parquet(data, name)
    with files.use_encoding(options.encoding):
        # Invalid bytes become U+FFFD, which `Grid.validate_text` rejects in text that is used.
        text = files.decode(data, name, errors="replace").removeprefix("\ufeff")
    del data  # A large file is not held twice.
    return remove_non_data_rows(read_delimited(text, name, options))


@dataclass(frozen=True)
class _ParquetGrid(Grid):
    """Its `cells` have no rows: a column is unpacked only when it is needed."""

    data: bytes = b""
    row_count: int = 0

    def column(self, index: int) -> pl.Series:
        chosen = _from_parquet(self.data, self.name, lambda rows: rows.select(pl.nth(index)))
        values = chosen.to_series()
        return values if len(self) == self.row_count else values.gather(self.row_numbers - 1)

    def filter_rows(self, rows: pl.Series) -> Grid:
        return replace(self, row_numbers=np.asarray(self.row_numbers)[rows.to_numpy()])


def _read_parquet(data: bytes, name: str) -> Grid:
    empty = _from_parquet(data, name, lambda rows: rows.head(0))
    count = _from_parquet(data, name, lambda rows: rows.select(pl.len())).item()
    return _ParquetGrid(
        name,
        empty.columns,
        empty,
        range(1, count + 1),
        index_headings=_read_index_headings(data),
        data=data,
        row_count=count,
    )


def _read_index_headings(data: bytes) -> list[str]:
    """Return the columns that the pandas metadata of a Parquet file lists as the index."""
    try:
        columns = json.loads(pl.read_parquet_metadata(data)["pandas"])["index_columns"]
        return [column for column in columns if isinstance(column, str)]
    except KeyError, TypeError, ValueError:
        return []


def _from_parquet(
    data: bytes, name: str, query: Callable[[pl.LazyFrame], pl.LazyFrame]
) -> pl.DataFrame:
    try:
        return query(pl.scan_parquet(data)).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise DeriveError(f"cannot read {name} as Parquet: {error}") from None
