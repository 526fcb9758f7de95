"""The prior odds that a row is a summary, from how its label differs from the other rows'."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from derive.data.numbers import is_missing
from derive.data.summaries.terms import Term, find_term

# Prior odds for a row at the end of a table.
UNLABELLED_ODDS = 0.001
_UNIQUE_LABEL_ODDS = 0.004  # Every row has its own label, so a new one shows little.
_RARE_LABEL_ODDS = 0.03  # A new label in a column whose labels repeat.
ANOMALY_ODDS = 0.4  # A label that is blank or has another format, or an empty row above.
_HOMONYM_ODDS = 1.0
_TERM_ODDS = 30.0
_ANOMALY_FACTOR = 10.0  # For a term that also differs in format.

LAST_OF_GROUP = "\0"  # The label text shared by the last rows of groups. No cell contains it.

_MAX_SHARE = 0.45  # A label on a larger share of the rows is a category.
_MAX_DISTINCT_LABELS = 5_000  # Per column, counted from the end, that are looked up as terms.


class Label(NamedTuple):
    odds: float
    text: str = ""
    term: Term | None = None

    @property
    def is_anomalous(self) -> bool:
        return self.odds >= _RARE_LABEL_ODDS


UNLABELLED = Label(UNLABELLED_ODDS)


def find_labels(
    columns: list[pl.Series], follows_gap: NDArray[np.bool_], footer_start: int
) -> dict[int, Label]:
    """Return the most distinctive label of each row that has one, by row index.

    `columns` hold text, with null for a blank cell and "0" for any number.
    """
    labels: dict[int, Label] = {}
    if follows_gap.mean() < _MAX_SHARE / 2:
        labels = dict.fromkeys(np.flatnonzero(follows_gap).tolist(), Label(ANOMALY_ODDS))
    for column in columns:
        for row, label in chain(_find_group_ends(column), _score_column(column, footer_start)):
            previous = labels.get(row, UNLABELLED)
            if label.odds >= previous.odds:
                labels[row] = label
    return labels


def _find_group_ends(column: pl.Series) -> Iterator[tuple[int, Label]]:
    """Yield the last row of each run of one label: a subtotal may repeat its group's label."""
    run_lengths = column.rle().struct.field("len").to_numpy()
    if len(run_lengths) > 1 and run_lengths.min() >= 3:
        for row in (np.cumsum(run_lengths) - 1).tolist():
            yield row, Label(_RARE_LABEL_ODDS, LAST_OF_GROUP)


def _score_column(column: pl.Series, footer_start: int) -> Iterator[tuple[int, Label]]:
    text = pl.col("text")
    table = pl.DataFrame({"text": column.fill_null("")}).with_row_index("row")
    distinct = table.group_by(text).agg("row", count=pl.len(), last=pl.col("row").max())
    # Labels such as S12, 2024-01-31 and B have a format that a word does not.
    shape = text.str.replace_all(r"\p{L}[\p{L}\p{M}\s.'-]*\p{L}\p{M}*\.?", "_")
    shape = shape.str.replace_all(r"\p{L}", "a").str.replace_all(r"\d+", "0")
    distinct = distinct.with_columns(shape=shape).sort("last")
    first_shape = distinct.filter(pl.col("row").list.first() == 0)["shape"].item()
    shape_count = distinct.filter(pl.col("shape") == first_shape)["count"].sum()
    has_format = first_shape not in ("", "_") and shape_count >= max(2, len(column) / 3)
    is_filled = first_shape != "" and column.null_count() <= _MAX_SHARE * len(column)
    labels_repeat = distinct.filter(pl.col("count") > 1)["count"].sum() > len(column) / 2
    candidates = distinct.filter(pl.col("count") <= max(1, _MAX_SHARE * len(column)))
    for label, rows, count, _, label_shape in candidates.tail(_MAX_DISTINCT_LABELS).iter_rows():
        is_anomalous = (has_format and "_" in label_shape) if label else is_filled
        is_anomalous = is_anomalous and label_shape != first_shape
        if term := find_term(label):
            odds = _HOMONYM_ODDS if term.is_homonym else _TERM_ODDS
            odds *= _ANOMALY_FACTOR if is_anomalous else 1
        elif is_anomalous:
            odds = _RARE_LABEL_ODDS if label and is_missing(label) else ANOMALY_ODDS
        elif "_" not in label_shape:
            continue
        elif labels_repeat and count == 1:
            odds = _RARE_LABEL_ODDS
        elif count == 1 and rows[0] >= footer_start:
            odds = _UNIQUE_LABEL_ODDS
        elif count > 1 and _separates_runs(table["text"], rows):
            odds = ANOMALY_ODDS
        else:
            continue
        yield from ((row, Label(odds, label, term)) for row in rows)


def _separates_runs(column: pl.Series, rows: list[int]) -> bool:
    """Whether each of `rows` follows a label that does not occur again, as a subtotal does."""
    if rows[0] < 2 or (np.diff(rows) < 2).any() or rows[-1] < len(column) - 3:
        return False
    preceding = column.gather([row - 1 for row in rows])
    return preceding.n_unique() == len(rows)
