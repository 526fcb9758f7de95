"""One sheet of a workbook as a grid."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import fastexcel
lazy from openpyxl import load_workbook

from derive.data.grid import Grid, ReadOptions
from derive.data.headings import (
    HEAD_ROWS,
    find_first_values,
    find_named_header,
    find_unnamed_header,
)
from derive.errors import DeriveError, suggest_name

_ERROR_CELL = re.compile(rb"""t=["']e["']""")


def read_workbook(data: bytes, name: str, options: ReadOptions) -> Grid:
    try:
        book = fastexcel.read_excel(data)
        title, rows = _choose_sheet(book, name, options)
        sheet = _load(book, title, dtypes="string")
        cells, stored = sheet.to_polars(), _load(book, title, dtypes="float").to_polars()
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise DeriveError(f"cannot read {name} as a workbook: {reason}") from None
    columns = {each.absolute_index: each.index for each in sheet.selected_columns}
    for row, column, error_text in _find_error_cells(data, title):
        cells[row, columns[column]] = error_text
    header = find_named_header(rows, options.names)
    header = find_unnamed_header(rows) if header is None else header
    start = (find_first_values(rows) or 0) if header is None else header + 1
    headings = [""] * cells.width if header is None else [cell.strip() for cell in rows[header]]
    name = f"{name}, sheet {title}" if len(book.sheet_names) > 1 else name
    row_numbers = range(start + 1, len(cells) + 1)
    return Grid(name, headings, cells[start:], row_numbers, stored=stored[start:])


def _load(book: fastexcel.ExcelReader, title: str, **options: Any) -> fastexcel.ExcelSheet:
    sheet: fastexcel.ExcelSheet = book.load_sheet(title, header_row=None, skip_rows=0, **options)
    return sheet


def _find_error_cells(data: bytes, title: str) -> Iterator[tuple[int, int, str]]:
    """The row, column and text of each error such as #DIV/0!, which fastexcel reads as empty.

    openpyxl is far slower, so it reads only a workbook that has some.
    """
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sheets = (each for each in archive.namelist() if re.search(r"worksheets/.*\.xml$", each))
        if not any(_ERROR_CELL.search(archive.read(each)) for each in sheets):
            return
    with warnings.catch_warnings(action="ignore"):  # About styles and extensions that it skips.
        sheet = load_workbook(io.BytesIO(data), read_only=True, data_only=True)[title]
        sheet.reset_dimensions()  # Some programs state them wrongly.
        errors = [cell for row in sheet.rows for cell in row if cell.data_type == "e"]
    yield from ((cell.row - 1, cell.column - 1, cell.value) for cell in errors if cell.value)


def _choose_sheet(
    book: fastexcel.ExcelReader, name: str, options: ReadOptions
) -> tuple[str, list[tuple[str, ...]]]:
    """The one sheet that holds the names, or else any numbers, with its first rows."""
    titles = book.sheet_names
    if options.sheet is not None and options.sheet not in titles:
        message = f"{name} has no sheet {options.sheet}: it has {', '.join(titles)}"
        raise DeriveError(message, hint=suggest_name(options.sheet, titles))
    heads = {
        title: _load(book, title, dtypes="string", n_rows=HEAD_ROWS)
        .to_polars()
        .fill_null("")
        .rows()
        for title in (titles if options.sheet is None else [options.sheet])
    }
    found = [
        title for title, rows in heads.items() if find_named_header(rows, options.names) is not None
    ]
    found = found or [title for title, rows in heads.items() if find_first_values(rows) is not None]
    if not found:
        raise DeriveError(f"{name} holds no numbers")
    if len(found) > 1:
        message = f"{name} has data on several sheets: {', '.join(found)}"
        raise DeriveError(message, hint=f'choose one, as in --sheet "{found[0]}"')
    return found[0], heads[found[0]]
