"""Classifies the rows of a grid as data, summaries or ambiguous."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from derive.data.grid import Decimal, Grid
from derive.data.numbers import split_numbers_and_text
from derive.data.summaries.evidence import ColumnBlock, Evidence, Values, weigh_row
from derive.data.summaries.labels import (
    ANOMALY_ODDS,
    LAST_OF_GROUP,
    UNLABELLED,
    Label,
    find_labels,
)

_AMBIGUOUS_ODDS = 0.2  # Below these posterior odds a row is data.
_SUMMARY_ODDS = 20.0  # Above these it is a summary.
_INTERIOR_FACTOR = 0.1  # For the prior odds of a row that is followed by data.
_OPENING_FACTOR = 0.2  # A run of summaries rarely opens with anything but a sum or a mean.
_NAMED_FACTOR = 4.0  # Unless its label is an unknown word, which may name any statistic.
_MAX_FOOTER_ROWS = 12
_MAX_EXHAUSTIVE_ROWS = 60  # In a longer table, interior rows are tested only if labelled.
_MAX_LABELLED_ROWS = 100_000  # Labels are examined in this many rows from the end.
_MAX_TEST_COUNT = 60  # Interior rows that may fail the test before the rest are skipped.
_MAX_COLUMNS = 20
_MAX_NESTED_BLOCKS = 30
_MAX_LISTED_ROWS = 8


class _Match(NamedTuple):
    row: int
    label: Label
    evidence: Evidence
    odds: float = 0.0  # The posterior odds of the consecutive matches that include this one.
    run_length: int = 1


def remove_summary_rows(grid: Grid, decimal: Decimal | None, data_rows: NDArray[np.bool_]) -> Grid:
    """Remove the summary rows and record the ambiguous ones. `data_rows` are known to be data."""
    if len(grid) < 2 or grid.unit != "row" or data_rows.all():
        return grid
    numbers: list[Any] = []
    texts = []
    offset = max(0, len(grid) - _MAX_LABELLED_ROWS)
    for index in range(grid.cells.width):
        values, text = split_numbers_and_text(grid, index, decimal, offset)
        if values is not None and len(numbers) < _MAX_COLUMNS:
            numbers.append(values.to_numpy())
        # In a numeric column other than a row counter, a blank is a missing value and not a label.
        if values is None or (index == 0 and _is_counter(values[offset:].drop_nulls())):
            texts.append(text)
        elif (text != "0").any():
            texts.append(text.fill_null("0"))
    if not numbers:
        return grid
    with np.errstate(all="ignore"):
        detector = _Detector(grid, numbers, texts, offset, data_rows)
        summaries, ambiguous = detector.classify_rows()
    grid = replace(
        grid, ambiguous_rows={int(grid.row_numbers[k]): why for k, why in ambiguous.items()}
    )
    if not summaries:
        return grid
    is_kept = np.ones(len(grid), bool)
    is_kept[summaries] = False
    if summaries[-1] == detector.end - 1:
        is_kept[detector.end :] = False  # Footnotes.
    listed = ", ".join(str(grid.row_numbers[row]) for row in summaries[:_MAX_LISTED_ROWS])
    listed += ", …" * (len(summaries) > _MAX_LISTED_ROWS)
    count = "1 summary row was" if len(summaries) == 1 else f"{len(summaries)} summary rows were"
    note = f"{count} skipped: {listed} (--keep-rows fits a row as data)"
    return replace(grid.filter_rows(pl.Series(is_kept)), notes=(*grid.notes, note))


def _is_counter(values: pl.Series) -> bool:
    """Whether `values` are increasing integers, as row numbers and years are."""
    return len(values) > 1 and (values == values.floor()).all() and (values.diff() > 0).all()


class _Detector:
    def __init__(
        self,
        grid: Grid,
        numbers: list[Values],
        texts: list[pl.Series],
        offset: int,
        data_rows: NDArray[np.bool_],
    ) -> None:
        self._numbers, self._data_rows = numbers, data_rows
        self._has_numbers = np.logical_or.reduce([np.isfinite(column) for column in numbers])
        self.end = len(grid) - int(self._has_numbers[::-1].argmax())
        self._footer_start = max(1, self.end - _MAX_FOOTER_ROWS)
        follows_gap = np.diff(grid.row_numbers[offset:], prepend=grid.row_numbers[offset]) > 1
        follows_gap[1:] |= ~self._has_numbers[offset:-1]
        labels = find_labels(texts, follows_gap, self._footer_start - offset)
        self._labels = {
            row + offset: label
            for row, label in labels.items()
            if self._has_numbers[row + offset] and not data_rows[row + offset]
        }
        self._matches: dict[int, _Match] = {}
        self._block_starts = [0]

    def classify_rows(self) -> tuple[list[int], dict[int, str]]:
        """Return the indices of the summary rows, and the reason for each ambiguous row."""
        self._scan_rows()
        categories = self._find_categories()
        if categories:
            has_false_match = any(self._get_key(row) in categories for row in self._matches)
            self._labels = {
                row: label
                for row, label in self._labels.items()
                if self._get_key(row) not in categories
            }
            if has_false_match:
                self._scan_rows()
        # Subtotals that share a label support each other.
        log_ratios: dict[str | None, float] = defaultdict(float)
        for match in self._matches.values():
            log_ratios[self._get_key(match.row)] += math.log(match.evidence.likelihood_ratio)
        summaries, ambiguous = [], dict(self._find_unverified_rows())
        for row, label, evidence, odds, run_length in self._matches.values():
            support = log_ratios[self._get_key(row)] - math.log(evidence.likelihood_ratio)
            if label.is_anomalous:
                is_clear = evidence.match_count >= evidence.mismatch_count or bool(label.term)
                is_clear = is_clear and (label.text != LAST_OF_GROUP or not evidence.mismatch_count)
            else:
                # One value alone may be an imputed mean, however exactly it matches.
                is_clear = evidence.match_count > 1 or run_length > 2
                support, is_clear = 0, is_clear and not evidence.mismatch_count
            if is_clear and math.log(odds) + max(support, 0) >= math.log(_SUMMARY_ODDS):
                summaries.append(row)
            else:
                name = evidence.statistic.replace("deviation", "standard_deviation")
                ambiguous[row] = f"it equals the {name.replace('_', ' ')} of rows above it"
        return summaries, ambiguous

    def _get_key(self, row: int) -> str | None:
        label = self._labels.get(row, UNLABELLED)
        return label.text if label.is_anomalous else None

    def _scan_rows(self) -> None:
        self._matches, self._block_starts = {}, [0]
        if self.end <= _MAX_EXHAUSTIVE_ROWS:
            candidates = {*range(self.end)}
        else:
            # Each test reads every row, so a large table has a shorter unlabelled footer.
            start = self._footer_start if self.end <= _MAX_LABELLED_ROWS else self.end - 2
            candidates = {*self._labels, *range(start, self.end)}
        failure_count = 0
        for row in sorted(candidates - {0}):
            is_skipped = failure_count >= _MAX_TEST_COUNT and row < self._footer_start
            if is_skipped or row in self._matches or not self._has_numbers[row]:
                continue
            if matches := self._match_consecutive_rows(row):
                self._matches |= {match.row: match for match in matches}
                self._block_starts.append(matches[-1].row + 1)
            else:
                failure_count += 1

    def _match_consecutive_rows(self, start: int) -> list[_Match]:
        """Return the likeliest run of summary rows from `start`, if its odds are not negligible."""
        matches, odds = self._find_likeliest_run(start)
        if len(matches) > 1 and odds >= _AMBIGUOUS_ODDS:
            # The alternative is that `start` is the last data row, and the run begins after it.
            odds /= 1 + self._find_likeliest_run(matches[1].row)[1]
        if odds < _AMBIGUOUS_ODDS and not self._continues_pattern(matches):
            return []
        return [match._replace(odds=odds, run_length=len(matches)) for match in matches]

    def _find_likeliest_run(self, start: int) -> tuple[list[_Match], float]:
        first_label = self._labels.get(start, UNLABELLED)
        if not first_label.is_anomalous and start - self._block_starts[-1] < 3:
            return [], 0.0
        matches: list[_Match] = []
        odds, best_odds, best_count = 1.0, 0.0, 0
        for match in islice(self._iterate_matches(start), _MAX_FOOTER_ROWS):
            odds *= self._get_prior_odds(match, matches) * match.evidence.likelihood_ratio
            odds = min(odds, 1e200)
            matches.append(match)
            position_factor = 1.0
            if match.row < self.end - 1 and not any(each.label.term for each in matches):
                position_factor = _INTERIOR_FACTOR / (1 if first_label.is_anomalous else self.end)
            if odds * position_factor >= best_odds:
                best_odds, best_count = odds * position_factor, len(matches)
        return matches[:best_count], best_odds

    def _get_prior_odds(self, match: _Match, preceding: list[_Match]) -> float:
        """Return the prior odds of `match`, given that the `preceding` rows are summaries."""
        label, statistic = match.label, match.evidence.statistic
        if label.term:
            return label.odds
        if not preceding:
            if statistic in ("sum", "mean"):
                return label.odds
            is_named = label.text and label.odds >= ANOMALY_ODDS
            return label.odds * (_NAMED_FACTOR if is_named else _OPENING_FACTOR)
        if label.odds >= ANOMALY_ODDS:
            return 1.0
        is_repeated = any(each.evidence.statistic == statistic for each in preceding)
        # A subtotal in the middle of a table is followed by data.
        is_footer = not preceding[0].label.text or label.text
        return ANOMALY_ODDS if is_footer and not is_repeated else label.odds

    def _iterate_matches(self, start: int) -> Iterator[_Match]:
        """Yield consecutive rows from `start` while they match a statistic of the rows above it."""
        first_label = self._labels.get(start, UNLABELLED)
        blocks: dict[int, list[ColumnBlock]] = {}
        for row in (row for row in range(start, self.end) if self._has_numbers[row]):
            if self._data_rows[row]:
                return
            label = self._labels.get(row, UNLABELLED)
            # A subtotal covers the last block. A total, or a subtotal of subtotals, covers more.
            starts = set(
                self._block_starts[
                    -(_MAX_NESTED_BLOCKS if label.is_anomalous and row > start else 1) :
                ]
            )
            if row >= self._footer_start or self.end <= _MAX_EXHAUSTIVE_ROWS:
                starts.add(0)
            for block_start in starts - blocks.keys():
                blocks[block_start] = self._build_blocks(block_start, start, first_label)
            values = np.array([column[row] for column in self._numbers])
            results = (weigh_row(blocks[each], values, label) for each in starts)
            if (evidence := max(filter(None, results), default=None)) is None:
                return
            yield _Match(row, label, evidence)

    def _continues_pattern(self, matches: list[_Match]) -> bool:
        """Whether the first match has the label and the statistic of an earlier subtotal."""
        if not matches or (key := self._get_key(matches[0].row)) is None:
            return False
        return any(
            self._get_key(row) == key and match.evidence.statistic == matches[0].evidence.statistic
            for row, match in self._matches.items()
        )

    def _build_blocks(self, start: int, stop: int, label: Label) -> list[ColumnBlock]:
        is_data: slice | NDArray[np.bool_] = slice(None)
        if start < self._block_starts[-1]:
            is_data = ~np.isin(np.arange(start, stop), list(self._matches))
        return [ColumnBlock(c[start:stop][is_data], label.is_anomalous) for c in self._numbers]

    def _find_categories(self) -> Collection[str | None]:
        """Return the repeated labels of which at most half of the rows are summaries."""
        counts = Counter(map(self._get_key, self._labels))
        match_counts = Counter(map(self._get_key, self._matches))
        return {
            key
            for key, count in counts.items()
            if key is not None
            and count > 1
            and match_counts[key] <= count / 2
            and not (match_counts[key] and self._is_unambiguous_term(key))
        }

    def _is_unambiguous_term(self, text: str) -> bool:
        terms = (label.term for label in self._labels.values() if label.text == text)
        return any(term and not term.is_homonym for term in terms)

    def _find_unverified_rows(self) -> Iterator[tuple[int, str]]:
        """Yield rows that are labelled or placed like summaries, but match no statistic."""
        matched_keys = {match.label.text for match in self._matches.values()} - {""}
        footer = self._find_footer_rows()
        for row, label in sorted(self._labels.items()):
            if row in self._matches or label.text == LAST_OF_GROUP:
                continue
            if row in footer or label.text in matched_keys or self._may_precede_data(row, label):
                yield (
                    row,
                    "it is labelled like a summary, but matches no statistic of rows above it",
                )

    def _find_footer_rows(self) -> range:
        """Return the last rows that have labels of their own, from the first sign of a summary."""
        start = self.end
        for row in reversed(range(self._footer_start, self.end)):
            label = self._labels.get(row)
            if label is None and row not in self._matches and self._has_numbers[row]:
                break
            is_named = label is not None and label.term is not None and label.odds > 1
            # A sum or a mean shows that the row before it is data. An order statistic does not.
            following = self._matches.get(row + 1)
            if following and following.evidence.statistic in ("minimum", "maximum", "median"):
                is_named = is_named or (label is not None and label.odds >= ANOMALY_ODDS)
            if is_named or (row in self._matches and len(self._block_starts) == 2):
                start = row
        return range(start, self.end)

    def _may_precede_data(self, row: int, label: Label) -> bool:
        """Whether a row named as a statistic may summarize the rows below it."""
        if label.term is None or label.term.is_homonym:
            return False
        if label.term.statistic != "sum":
            return row < _MAX_FOOTER_ROWS
        return any(column[row] == np.nanmax(column) for column in self._numbers)
