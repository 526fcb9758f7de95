"""The options for reading a file, and the table that results."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from derive.errors import DeriveError
from derive.files import ENCODING_HINT

Decimal = Literal[".", ","]

REPLACEMENT_CHARACTER = "\ufffd"


@dataclass(frozen=True)
class ReadOptions:
    names: Collection[str]  # What the header holds.
    one_column: bool  # One column is all that is needed, so it may have any heading or none.
    keys: Collection[str]  # Columns that stay text, since the site 01 is not the site 1.
    sheet: str | None
    decimal: Decimal | None
    encoding: str | None


@dataclass(frozen=True)
class Grid:
    """A cell that is empty is null, or blank text. Without a header, `headings` are blank."""

    name: str  # What messages call the file.
    headings: Sequence[str]
    cells: pl.DataFrame
    row_numbers: Any  # The number of each row in the file, from 1.
    unit: str = "row"
    delimiter: str = ""
    opening: pl.DataFrame | None = None  # The first rows of a text file, as they are written.
    # In a spreadsheet, the cells that hold numbers, to every digit; `cells` has them as shown.
    stored: pl.DataFrame | None = None
    notes: tuple[str, ...] = ()  # What was skipped, or read in a way that may surprise.
    index_headings: Collection[str] = ()  # Columns that the file declares as a row index.
    # Rows that may be summaries and not data: the reason, by row number.
    ambiguous_rows: Mapping[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def column(self, index: int) -> pl.Series:
        return self.cells.to_series(index)

    def error(self, row: int, problem: str, hint: str | None = None) -> DeriveError:
        return DeriveError(
            f"{self.name}, {self.unit} {self.row_numbers[row]}: {problem}", hint=hint
        )

    def validate_text(self, text: str, row: int | None = None) -> None:
        """Raise if `text`, a cell of `row` or else a heading, has bytes that were not decodable."""
        if REPLACEMENT_CHARACTER not in text:
            return
        problem = f"{text.strip()!r:.60} has bytes that are invalid in the selected encoding"
        if row is None:
            raise DeriveError(f"{self.name}: the heading {problem}", hint=ENCODING_HINT)
        raise self.error(row, problem, ENCODING_HINT)

    def filter_rows(self, rows: pl.Series) -> Grid:
        if rows.all():
            return self
        stored = None if self.stored is None else self.stored.filter(rows)
        row_numbers = np.asarray(self.row_numbers)[rows.to_numpy()]
        return replace(self, cells=self.cells.filter(rows), stored=stored, row_numbers=row_numbers)
