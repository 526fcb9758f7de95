"""The cells of a column as numbers, with a decimal point or a decimal comma."""

import re

import polars as pl

from derive.data.grid import Decimal, Grid

# What programs write for an empty cell.
_MISSING = ("", "NA", "#N/A", "NaN", "nan", "NULL", "null", r"\N")
_SPELLINGS = {"(?i)^true$": "1", "(?i)^false$": "0", r"^\(([\d.,]+)\)$": "-$1"}
_LOOK_ALIKES = dict(zip("−－．０１２３４５６７８９", "--.0123456789", strict=True))
_PADDING = " \t\u00a0\u202f\u200b\ufeff'\""
_SPACERS = " \u00a0\u202f\u2009'’"  # Thousands separators, other than the point and the comma.
_CONTEXT_ROWS = 200


def _build_pattern(decimal: str, grouping: str) -> str:
    thousands = rf"[1-9]\d{{0,2}}(?:[{grouping}{_SPACERS}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{grouping}]\d\d)+[{grouping}]\d{{3}}"
    digits = rf"(?:\d+|{thousands}|{lakhs})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"^[-+]?(?:{digits})(?:[eE][-+]?\d+)?$"


_PATTERNS: dict[Decimal, str] = {".": _build_pattern(".", ","), ",": _build_pattern(",", ".")}
_NUMBER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.match(cell.strip(_PADDING).replace("−", "-")))


def is_missing(cell: str) -> bool:
    return cell.strip(_PADDING) in _MISSING


def parse_numbers(grid: Grid, column: int, label: str, decimal: Decimal | None = None) -> pl.Series:
    """A column as floats, with null for each empty cell. Any other cell must be a number."""
    cells = grid.column(column)
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        return cells.cast(pl.Float64).fill_nan(None)
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise grid.error(0, f"{label} must hold numbers, not values of the type {cells.dtype}")
    cells = cells.cast(pl.String)
    if grid.stored is not None:
        stored = grid.stored.to_series(column).fill_nan(None)
        typed = cells.set(stored.is_not_null(), None)
        return stored.fill_null(_parse_text(grid, typed, label, decimal))
    return _parse_text(grid, cells, label, decimal)


def split_numbers_and_text(
    grid: Grid, column: int, decimal: Decimal | None, text_start: int
) -> tuple[pl.Series | None, pl.Series]:
    """Parse a column without rejecting any cell.

    Return its numbers, or None if it is mostly text, and its text from the row index `text_start`
    on, with "0" for each number and null for each missing value.
    """
    cells = grid.column(column)
    if cells.dtype.is_numeric():
        values = cells.cast(pl.Float64)
        return values, values[text_start:].is_not_null().replace_strict({True: "0", False: None})
    text = cells[text_start:].cast(pl.String).str.strip_chars()
    sample = _normalize_text(text.drop_nulls().head(_CONTEXT_ROWS)).drop_nulls()
    mark = decimal or _infer_mark(sample) or ("," if grid.delimiter == ";" else ".")
    if 2 * sample.str.contains(_NUMBER.pattern).sum() < max(1, len(sample)):
        return None, text.replace("", None)
    cells = cells.cast(pl.String)
    if grid.stored is not None:
        values = grid.stored.to_series(column).clone()
    elif mark == ".":
        values = cells.cast(pl.Float64, strict=False)
    else:
        values = pl.repeat(None, len(cells), dtype=pl.Float64, eager=True)
    rows = (values.is_null() & cells.is_not_null()).arg_true()
    spelled = _normalize_text(cells.gather(rows))
    is_readable = spelled.str.contains(_PATTERNS[mark]).fill_null(False)
    values.scatter(rows.filter(is_readable), _parse_numbers(spelled.filter(is_readable), mark))
    text = text.set(text.is_in(_MISSING), None).set(values[text_start:].is_not_null(), "0")
    return values, text


def infer_column_type(opening: pl.Series, mark: Decimal) -> type[pl.DataType]:
    """The type as which a column that opens with these cells can be parsed, if all are as plain.

    It is text unless the cells leave no doubt that `mark` is the decimal one.
    """
    cells = [cell for cell in opening if cell is not None]
    if cells and all(re.fullmatch("-?[0-9]+", cell) for cell in cells):
        return pl.Int64
    plain = re.compile(rf"-?[0-9]+([{mark}][0-9]+)?([eE][-+]?[0-9]+)?")
    otherwise = re.compile(_PATTERNS["," if mark == "." else "."])
    certain = all(map(plain.fullmatch, cells)) and not all(map(otherwise.match, cells))
    return pl.Float64 if certain else pl.String


def _parse_text(grid: Grid, cells: pl.Series, label: str, decimal: Decimal | None) -> pl.Series:
    """Plain numbers are converted in bulk, and only the other cells are looked at closely."""
    mark = decimal or _infer_mark(_normalize_text(cells.head(_CONTEXT_ROWS)))
    if mark is None and cells.str.contains("[.,]" if grid.delimiter in (";", "\t") else ",").any():
        mark = _choose_decimal_mark(grid, _normalize_text(cells), label)
    plain = pl.first()
    if mark == ",":
        pointless = ~plain.str.contains(".", literal=True)
        plain = pl.when(pointless).then(plain.str.replace(",", ".", literal=True))
    query = cells.to_frame().lazy().select(plain.cast(pl.Float64, strict=False))
    values = query.collect(engine="streaming").to_series()
    if values.null_count() > cells.null_count():
        rows = (values.is_null() & cells.is_not_null()).arg_true()
        values.scatter(rows, _parse_formatted(grid, cells, rows, label, mark or "."))
    return values.fill_nan(None)


def _parse_formatted(
    grid: Grid, cells: pl.Series, rows: pl.Series, label: str, mark: Decimal
) -> pl.Series:
    """The values in `rows`, which have padding, thousands or the like, or are missing."""
    text = _normalize_text(cells.gather(rows))
    readable = text.str.contains(_PATTERNS[mark])
    if not readable.all():
        row = rows[(~readable).arg_true()[0]]
        grid.validate_text(cells[row], row)
        hint = "leave the cell empty if the value is missing"
        if is_number(cells[row]):
            hint = f"the other numbers have {mark!r} as their decimal mark"
        problem = f"{label} must be a number, but it is {cells[row].strip()!r:.60}"
        raise grid.error(row, problem, hint)
    return _parse_numbers(text, mark)


def _parse_numbers(text: pl.Series, mark: Decimal) -> pl.Series:
    others = [",."[mark == ","], *_SPACERS]
    return text.str.replace_many([mark, *others], [".", *[""] * len(others)]).cast(pl.Float64)


def _normalize_text(cells: pl.Series) -> pl.Series:
    text = cells.str.strip_chars(_PADDING).str.replace_many(_LOOK_ALIKES)
    for pattern, meaning in _SPELLINGS.items():
        text = text.str.replace(pattern, meaning)
    return text.set(text.is_in(_MISSING), None)


def _count_evidence(text: pl.Series) -> dict[Decimal, int]:
    """For each mark that has any, how many cells are numbers only if it is the decimal one."""
    point, comma = (text.str.contains(_PATTERNS[mark]) for mark in _PATTERNS)
    votes: dict[Decimal, int] = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
    return {mark: count for mark, count in votes.items() if count}


def _infer_mark(text: pl.Series) -> Decimal | None:
    votes = _count_evidence(text)
    return max(votes, key=votes.__getitem__) if votes else None


def _choose_decimal_mark(grid: Grid, text: pl.Series, label: str) -> Decimal:
    """The mark that the column shows, or else its neighbours. Only 1,234 and 1.234 show none."""
    if mark := _infer_mark(text):
        return mark
    if grid.delimiter and grid.opening is not None:
        beside = _count_evidence(_normalize_text(pl.concat(grid.opening.get_columns())))
        # Between commas, a quoted 1,5 beside it does not make 1.234 a thousand.
        if len(beside) == 1 and (grid.delimiter != "," or not text.str.contains("[.]").any()):
            return next(iter(beside))
    usual: Decimal = "," if grid.delimiter == ";" else "."
    unusual = ",."[usual == ","]
    doubtful = text.str.contains(unusual, literal=True) & text.str.contains(_PATTERNS[usual])
    if doubtful.any():
        row = doubtful.arg_true()[0]
        small, large = (text[row].replace(unusual, mark) for mark in (".", ""))
        problem = f"{label} is {text[row]}, which has two readings: {small} and {large}"
        raise grid.error(
            row, problem, f"give --decimal {unusual} for {small}, or --decimal {usual} for {large}"
        )
    return usual
