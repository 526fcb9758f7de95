"""The likelihood ratio of a row as a summary of a block of rows, against it being more data."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from derive.data.summaries.labels import Label

type Values = NDArray[np.float64]

# The relative frequency of each statistic in summary rows.
_FREQUENCIES = {
    "sum": 0.45,
    "mean": 0.3,
    "deviation": 0.1,
    "median": 0.05,
    "count": 0.05,
    "minimum": 0.05,
    "maximum": 0.05,
    "variance": 0.02,
    "standard_error": 0.02,
    "quartile": 0.01,
    "range": 0.01,
}
_MIXED_FACTOR = 0.1  # A cell holds another statistic than the rest of its row.
_MISMATCH_RATIO = 0.05  # A cell holds none, as a ratio of two totals does.
_OUTLIER_FACTOR = 20.0  # A cell is larger, or has more decimals, than every value of the block.
_MIN_CHANCE = 1e-4  # Values are not independent draws, so no single cell is conclusive.
_MIN_REPEAT_CHANCE = 0.02
_SAMPLE_SIZE = 200  # The values that estimate the distribution of a column.
_MAX_SORTED_ROWS = 100_000  # Longer blocks are sorted only for a row with an anomalous label.


class Evidence(NamedTuple):
    likelihood_ratio: float
    statistic: str
    match_count: int
    mismatch_count: int


class ColumnBlock:
    """The values of one column in a block of data rows, and their statistics."""

    def __init__(self, values: Values, is_anomalous: bool) -> None:
        values = values[np.isfinite(values)]
        self.size = size = len(values)
        self.sample = values[-_SAMPLE_SIZE:]
        self.statistics: dict[str, Sequence[float]] = {}
        if not size:
            return
        total, self.low, self.high = float(values.sum()), float(values.min()), float(values.max())
        self.unit = min(map(_get_last_digit_unit, self.sample[-30:].tolist()))
        self.statistics = {"sum": [total], "mean": [total / size], "count": [size]}
        self.statistics |= {"minimum": [self.low], "maximum": [self.high]}
        if size > 1:
            variance = float(values.var())
            variances = [variance, variance * size / (size - 1)]
            self.statistics |= {
                "variance": variances,
                "deviation": [math.sqrt(each) for each in variances],
                "standard_error": [math.sqrt(variances[1] / size)],
                "range": [self.high - self.low],
            }
        if size <= _MAX_SORTED_ROWS or is_anomalous:
            lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
            self.statistics |= {"median": [median], "quartile": [lower, upper]}

    def match_statistics(self, value: float, label: Label) -> dict[str, float]:
        """Return the likelihood ratio of each statistic that rounds to `value`."""
        unit = _get_last_digit_unit(value)
        if not label.is_anomalous or value == 0:
            unit = min(unit, self.unit)
        ratios = {}
        for name, expected in self.statistics.items():
            distance = min(abs(value - each) for each in expected) - 1e-12 * abs(value)
            # An exact match is stronger evidence than a match after coarser rounding.
            widths = [min(unit, self.unit), unit]
            if label.is_anomalous and self.unit < 1 and name in ("sum", "mean"):
                # The statistic may have been computed before the data were rounded.
                widths.append(unit + self.unit * self.size ** (0.5 if name == "sum" else -0.5))
            if (width := next((w for w in widths if distance <= w / 2), None)) is not None:
                is_outlier = name == "sum" and self.low >= 0 and value > self.high
                is_outlier = is_outlier or (name == "mean" and unit < self.unit)
                factor = min(_OUTLIER_FACTOR, self.size**3 - self.size + 1) if is_outlier else 1
                ratios[name] = factor / self._estimate_chance(value, width)
        return ratios

    def _estimate_chance(self, value: float, width: float) -> float:
        """Estimate the probability that the next data value is within `width / 2` of `value`."""
        sample = self.sample
        if self.size < 2:
            return 0.1
        steps = np.diff(sample)
        if self.size > 2 and np.allclose(steps[-3:], value - sample[-1], rtol=1e-9, atol=0):
            return 1.0  # The value continues a counter or a grid.
        if self.unit == width == 1 and np.abs(sample).max() < 2**53:
            width = max(1, int(np.gcd.reduce(np.append(sample, value).astype(np.int64))))
        densities = [_predict_density(sample, value, width)]
        if self.size > 2:
            densities.append(_predict_density(steps, value - sample[-1], width))
        if self.low > 0 and value > 0:
            logs = np.log(sample)
            densities.append(_predict_density(logs, math.log(value), width / value) / value)
        repeat_count = int((np.abs(sample - value) <= width / 2).sum())
        repeat_chance = max(
            repeat_count / (len(sample) + 1), _MIN_REPEAT_CHANCE * (repeat_count > 0)
        )
        return min(1.0, max(width * sum(densities) / len(densities), repeat_chance, _MIN_CHANCE))


def weigh_row(blocks: Sequence[ColumnBlock], row: Values, label: Label) -> Evidence | None:
    """Return the evidence for the likeliest statistic, or None if no cell of `row` matches one."""
    cells = [
        (block, value)
        for block, value in zip(blocks, row.tolist(), strict=True)
        if block.size and math.isfinite(value)
    ]
    matches = [block.match_statistics(value, label) for block, value in cells]
    if label.term and label.term.is_homonym:  # Such a label is data unless its own statistic holds.
        min_size = 1 if label.term.statistic == "sum" else 2
        pairs = zip(cells, matches, strict=True)
        if not any(label.term.statistic in m and block.size >= min_size for (block, _), m in pairs):
            return None
    mismatch_count = matches.count({})
    if mismatch_count == len(matches):
        return None
    # Columns that are linear functions of each other match together, so they count once.
    independent = {
        _standardize(block, value): match
        for (block, value), match in zip(cells, matches, strict=True)
        if match
    }
    frequencies = _FREQUENCIES
    if label.term:  # Another statistic than the one named is as unlikely as it is without a name.
        frequencies = {name: each / max(label.odds * 10, 1) for name, each in frequencies.items()}
        frequencies[label.term.statistic] = 1.0
    results = []
    for name in sorted(set().union(*matches)):
        ratio = frequencies[name] * _MISMATCH_RATIO**mismatch_count
        for match in independent.values():
            mixed = (_MIXED_FACTOR * _FREQUENCIES[other] * each for other, each in match.items())
            ratio *= match.get(name) or max(_MISMATCH_RATIO, *mixed)
        results.append(Evidence(ratio, name, len(independent), mismatch_count))
    return max(results)


def _standardize(block: ColumnBlock, value: float) -> tuple[float, ...]:
    values = np.append(block.sample[-8:], value)
    values = values - values[0]
    return tuple(np.round(values / (values[np.abs(values).argmax()] or 1), 9).tolist())


def _get_last_digit_unit(value: float) -> float:
    """Return 0.01 for 2.25, and 1 for an integer. Digits past the twelfth are ignored."""
    return float(10.0 ** min(0, int(Decimal(f"{value:.12g}").as_tuple().exponent)))


def _predict_density(sample: Values, value: float, resolution: float) -> float:
    """Evaluate Student's t predictive density, with few degrees of freedom for heavy tails."""
    size = len(sample)
    degrees = min(size - 1, 4)
    scale = max(float(sample.std(ddof=1)) * math.sqrt(1 + 1 / size), resolution / 2, 1e-300)
    score = (value - float(sample.mean())) / scale
    constant = (
        math.gamma((degrees + 1) / 2) / math.gamma(degrees / 2) / math.sqrt(degrees * math.pi)
    )
    return float(constant / scale * (1 + score * score / degrees) ** (-(degrees + 1) / 2))
