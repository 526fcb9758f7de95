"""Rows that hold no data: empty rows, comments and repeated headers."""

from dataclasses import replace

import polars as pl
import polars.selectors as cs

from derive.data.grid import Grid
from derive.data.headings import REMARK


def remove_non_data_rows(grid: Grid) -> Grid:
    """Remove empty rows, comments, and copies of the header where files were joined.

    Between the values of a lone column, an empty row is an empty cell, and stays. In a table
    without numbers, a copy of the header is ambiguous, and raises `DeriveError`.
    """
    cells = [pl.col(name).str.strip_chars().fill_null("") for name in grid.cells.columns]
    kinds = {
        "empty": pl.all_horizontal(cell == "" for cell in cells),
        "remark": cells[0].str.contains(REMARK),
        "header": pl.all_horizontal(c == h for c, h in zip(cells, grid.headings, strict=True)),
    }
    # Nearly every row of a large file has a cell that starts with a digit, and is not a comment.
    digits = cs.numeric().is_not_null(), cs.string().is_between(pl.lit("-"), pl.lit(":"))
    hashes = (cs.first() & cs.string()).str.starts_with("#")
    odd = pl.any_horizontal(~pl.any_horizontal(*digits).fill_null(False), hashes)
    row_numbers = grid.cells.select(odd).to_series().arg_true()
    rows = grid.cells[row_numbers].cast(pl.String).select(row=row_numbers, **kinds)
    filler = rows.filter(pl.any_horizontal(*kinds))
    if filler.is_empty():
        return grid
    if len(rows) == len(grid) and (copies := filler.filter("header", ~pl.col("empty"))).height:
        raise grid.error(
            copies["row"][0],
            f"it repeats the first row, {', '.join(grid.headings):.60}, "
            "which may be a header or labels",
            "give the file one header, with names that are not labels",
        )
    kept = pl.repeat(True, len(grid.cells), eager=True).scatter(filler["row"], False)
    if grid.cells.width == 1 and kept.any():
        kept.scatter(filler.filter("empty", pl.col("row") < kept.arg_true()[-1])["row"], True)
    remarks = filler["remark"].sum()
    notes = [f"{remarks} line{'s' * (remarks != 1)} of comment passed over"] * bool(remarks)
    return replace(grid.filter_rows(kept), notes=(*grid.notes, *notes))
