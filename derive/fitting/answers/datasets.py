"""Seeded data sets for a model: small round numbers first, then wider and more extreme ones."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sympy import Basic, Eq, Symbol

from derive.algebra.array_evaluation import Array, ArrayEvaluator, EvaluationError, get_indices
from derive.ir.variables import contains_any, get_name
from derive.models.model import Model

_ATTEMPT_COUNT = 900
_ROUND_ATTEMPT_COUNT = 12  # Of every `_CYCLE_LENGTH` attempts, the first ones have round numbers.
_CYCLE_LENGTH = 30
_SAMPLE_SIZES = (3, 4, 5, 6, 7, 8, 9, 2, 12, 25, 1)
_SCALES = (1.0, 0.3, 10.0, 0.03, 3.0, 100.0)


@dataclass(frozen=True)
class Dataset:
    """The data and the constants, by name. In a series, `sizes` counts the transitions."""

    values: dict[str, Array]
    sizes: dict[Basic, int]
    is_round: bool = True
    is_stated: bool = False  # The data are those of the model text.


def get_lag(model: Model) -> int:
    return max((each.lag for factor in model.likelihood for each in factor.lagged), default=0)


def generate_datasets(
    model: Model, thresholds: Sequence[float], row_count: int | None = None
) -> Iterator[Dataset]:
    """Yield data sets within the domains of `model`. A fit rejects those that break a requirement.

    Some lie around each of `thresholds`, where a formula may change its branch. A stated sample
    size is kept. Otherwise each sample has `row_count` rows, if that is given.
    """
    generator = np.random.default_rng(0)
    for attempt in range(_ATTEMPT_COUNT):
        is_round = attempt % _CYCLE_LENGTH < _ROUND_ATTEMPT_COUNT
        scale = 1.0 if is_round else generator.choice(_SCALES)
        sampler = _Sampler(model, generator, _choose_sizes(model, attempt, row_count), is_round)
        for symbol in sorted(model.constants + model.data, key=sampler.count_dependencies):
            centre = 0.0
            if thresholds and not is_round and generator.random() < 0.5:
                centre = generator.choice(thresholds) ** generator.choice([1, 1, -1, 2])
            sampler.draw(symbol, centre, scale * (abs(centre) / 10 or 1))
        yield Dataset(sampler.values, sampler.sizes, is_round)


def build_stated_dataset(model: Model, dataset: Dataset) -> Dataset:
    """Return `dataset` with the data that `model` lists. Summaries leave only its constants."""
    kept = model.symbols if model.observed_data else model.constants
    values = {name: dataset.values[name] for name in map(get_name, kept) if name in dataset.values}
    sizes = dict(dataset.sizes)
    for array in (each for each in model.data if each.base in model.observed_data):
        rows = model.observed_data[array.base]
        if outer := array.axes[0].outer:
            values[outer.letter] = np.repeat(np.arange(len(rows)), [*map(len, rows)])
            rows, sizes[outer.size] = tuple([*row for row in rows]), len(rows)
        values[array.base] = np.array([*rows], float)
        if array in model.labels:
            levels, values[array.base] = np.unique(values[array.base], return_inverse=True)
            sizes[model.labels[array].size] = len(levels)
    return Dataset(values, sizes, is_stated=True)


def _choose_sizes(model: Model, attempt: int, row_count: int | None) -> dict[Basic, int]:
    """Give the axes distinct sizes, so that a formula that confuses two of them disagrees."""
    rows = list(dict.fromkeys(f.plate.parent for f in model.likelihood if f.plate))
    axes = [*get_indices(symbol) for symbol in model.symbols] + [*model.labels.values()]
    others = dict.fromkeys(axis.size for axis in axes if axis.parent not in rows)
    sizes: dict[Basic, Any] = {size: 2 + (attempt // 3 + k) % 2 for k, size in enumerate(others)}
    base = _SAMPLE_SIZES[attempt % _CYCLE_LENGTH % len(_SAMPLE_SIZES)] + 2 * len(others)
    sizes |= {axis.size: row_count or base + k for k, axis in enumerate(rows)}
    sizes |= {
        size: int(value) for size, value in model.observed_statistics.items() if size in sizes
    }
    for array in (each for each in model.data if each.base in model.observed_data):
        entries = model.observed_data[array.base]
        if array.axes[0].outer:
            sizes[array.axes[0].size] = sum(map(len, entries))
            continue
        for axis, length in zip(array.axes, np.shape(entries), strict=True):
            sizes[axis.size] = length - get_lag(model) * (axis in rows)
    return {size: value for size, value in sizes.items() if size.is_Symbol}


class _Sampler:
    def __init__(
        self, model: Model, generator: np.random.Generator, sizes: dict[Basic, int], is_round: bool
    ) -> None:
        self.model, self.generator, self.sizes, self.is_round = model, generator, sizes, is_round
        self.values: dict[str, Array] = {}

    def count_dependencies(self, symbol: Symbol) -> int:
        return len(self.model.get_domain(symbol).free_symbols)

    def draw(self, symbol: Symbol, centre: float, scale: float) -> None:
        model, generator = self.model, self.generator
        shape = ArrayEvaluator({}, self.sizes).get_shape(get_indices(symbol))
        if symbol in model.data:
            shape = (shape[0] + get_lag(model), *shape[1:])
        low, high = self._evaluate_bounds(symbol)
        domain = model.get_domain(symbol)
        values: Any
        if symbol in model.covariances:
            root = generator.integers(-1, 2, shape)
            values = root @ np.swapaxes(root, -1, -2) + np.eye(shape[-1])
        elif symbol in model.simplexes:
            values = generator.dirichlet(np.full(shape[-1], 4), shape[:-1])
        elif symbol in model.labels or not domain.free_symbols.isdisjoint(self.sizes):
            count = self.sizes.get(model.labels[symbol].size) if symbol in model.labels else None
            count = count or int(np.max(high)) + 1 if np.isfinite(high).all() or count else 2
            values = generator.integers(0, count, shape)
            values.flat[:count] = np.arange(count)  # Every level occurs.
            values = np.sort(values) if symbol.axes[0].outer else generator.permutation(values)
        elif domain.values:
            values = generator.choice([float(value) for value in domain.values], shape)
        elif total := self._find_total(symbol):
            cells = generator.dirichlet(np.ones(np.prod(shape)))
            values = generator.multinomial(total, cells).reshape(shape)
        else:
            values = self._draw_numbers(shape, low, high, domain.integer, centre, scale)
        self.values[get_name(symbol)] = np.asarray(values, float)

    def _find_total(self, symbol: Symbol) -> int | None:
        """Return the stated total of a multinomial's counts."""
        equations = (each for each in self.model.requirements if isinstance(each, Eq))
        totals = (e.rhs for e in equations if contains_any(e.lhs, {symbol}) and e.rhs.is_Integer)
        return next(map(int, totals), None)

    def _evaluate_bounds(self, symbol: Symbol) -> tuple[Any, Any]:
        values = {name: value[..., None] for name, value in self.values.items()}
        domain = self.model.get_domain(symbol)
        bounds: list[Any] = [-np.inf, np.inf]
        for index, bound in enumerate((domain.low, domain.high)):
            with suppress(EvaluationError):
                axes = get_indices(symbol) if bound.free_symbols - set(self.sizes) else ()
                bounds[index] = ArrayEvaluator(values, self.sizes).evaluate(bound, axes)[..., 0]
        return bounds[0], bounds[1]

    @np.errstate(invalid="ignore")
    def _draw_numbers(
        self,
        shape: tuple[int, ...],
        low: Any,
        high: Any,
        integer: bool,
        centre: float,
        scale: float,
    ) -> Array:
        generator, has_low, has_high = self.generator, np.isfinite(low), np.isfinite(high)
        if self.is_round:
            offset = generator.integers(0 if integer and shape else 1, 10, shape) * 1.0
            fraction = generator.integers(1, 10, shape) / 10
            free = offset - generator.choice([0, 0, 5, 10])
        else:
            offset = generator.uniform(0, 8, shape) * scale
            alpha, beta = generator.choice([0.7, 1, 4], 2).tolist()
            fraction = generator.beta(alpha, beta, shape)
            free = centre + offset - generator.choice([0, 4, 4, 8]) * scale
        values = np.select(
            [has_low & has_high, has_low, has_high],
            [low + (high - low) * fraction, low + offset, high - offset],
            free,
        )
        if not self.is_round and centre:
            values = np.where((low < free) & (free < high), free, values)
        digits = 0 if integer else 2 if self.is_round else 3 - min(int(np.log10(scale)), 0)
        return np.asarray(np.round(values, digits) + 0.0)
