"""The cells of a column as group keys, which are equal only if the stored values are."""

import re

import polars as pl

from derive.data.grid import REPLACEMENT_CHARACTER, Grid
from derive.data.numbers import is_missing
from derive.errors import DeriveError

# A leading zero, or more digits than a float holds, marks an identifier.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15})?")


def read_keys(grid: Grid, index: int, heading: str) -> pl.Series:
    """Return the column at `index` as numbers or text, with null for an empty cell."""
    keys = grid.column(index)
    if isinstance(keys.dtype, pl.BaseExtension):
        keys = keys.ext.storage()
    if keys.dtype.is_nested():
        raise DeriveError(f"the column {heading} cannot be a key: its type is {keys.dtype}")
    if keys.dtype.is_float():
        keys = keys.fill_nan(None)
        if keys.is_infinite().any():  # JSON has no infinity.
            return keys.replace(-0.0, 0.0).cast(pl.String)
        # The shortest decimal text of a Float32 is 0.1, and not 0.10000000149.
        return keys if keys.dtype == pl.Float64 else keys.cast(pl.String).cast(pl.Float64)
    if keys.dtype.is_numeric():
        return keys
    if keys.dtype == pl.Binary:  # Some programs store text without declaring it.
        try:
            keys = keys.cast(pl.String)
        except pl.exceptions.ComputeError:
            return keys.bin.encode("hex")
    if keys.dtype == pl.Duration:
        return keys.dt.to_string("polars")
    if keys.dtype == pl.Time:
        return keys.dt.to_string("%H:%M:%S%.f")
    keys = keys.cast(pl.String)
    if grid.stored is not None:
        keys = _restore_digits(keys, grid.stored.to_series(index))
    distinct = keys.unique()
    if distinct.str.contains(REPLACEMENT_CHARACTER, literal=True).any():
        row = keys.str.contains(REPLACEMENT_CHARACTER, literal=True).arg_true()[0]
        grid.validate_text(keys[row], row)
    # Keys that look the same are the same, whatever their whitespace or Unicode normal form.
    normalized = distinct.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    normalized = normalized.replace("", None)
    return keys if normalized.equals(distinct) else keys.replace(distinct, normalized)


def read_labels(grid: Grid, index: int, heading: str) -> pl.Series:
    """Return the column at `index` as labels, with null for a missing one.

    They are numbers if every cell is a plain number, so that 2 sorts before 10, and else text.
    """
    labels = read_keys(grid, index, heading)
    if labels.dtype == pl.String:
        distinct = labels.unique().drop_nulls()
        labels = labels.replace(list(filter(is_missing, distinct)), None)
        if not all(is_missing(each) or _PLAIN_NUMBER.fullmatch(each) for each in distinct):
            return labels
        labels = labels.cast(pl.Int64 if not labels.str.contains(r"\.").any() else pl.Float64)
    is_integral = labels.dtype.is_float() and ((labels % 1 == 0) & (labels.abs() < 2**53)).all()
    return labels.cast(pl.Int64) if is_integral else labels


def _restore_digits(keys: pl.Series, stored: pl.Series) -> pl.Series:
    """Write numeric cells with a spreadsheet's 15 digits; fastexcel's text has 9 decimals."""
    rows = (keys.cast(pl.Float64, strict=False) != stored).arg_true()
    texts = pl.Series([f"{value:.15g}" for value in stored.gather(rows)], dtype=pl.String)
    return keys.clone().scatter(rows, texts)
