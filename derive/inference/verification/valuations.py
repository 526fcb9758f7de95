"""Seeded values for every symbol of a model, within its ranges and constraints."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count

import numpy as np
from sympy import Basic, Expr, Gt, Lt, Max, Min, Pow, Symbol, Tuple, exp
from sympy.core.relational import Relational

from derive.algebra.array_evaluation import (
    Array,
    ArrayEvaluator,
    EvaluationError,
    get_indices,
    get_key,
)
from derive.estimation.objective import get_plates
from derive.ir.axes import Axis
from derive.ir.domains import Domain
from derive.ir.substitution import find_subscripts, get_free_axes
from derive.ir.variables import Gather, get_name, iter_references
from derive.models.model import Model

_SAMPLE_SIZE = 9
_LABELED_SAMPLE_SIZE = 20
_AXIS_SIZE = 3
_BATCH_SIZE = 64
_BATCH_COUNT = 12
_MAX_POWER = 1e12


def generate_valuations(model: Model, conditions: Iterable[Basic] = ()) -> Iterator[ArrayEvaluator]:
    """Yield valuations that satisfy `conditions` and have a finite log density.

    Each is the first valid candidate of a batch. Batches alternate between mixed and positive
    signs, and later ones span more magnitudes, so that constraints can be met by rejection.
    """
    generator = np.random.default_rng(0)
    lagged = sorted({element for factor in model.likelihood for element in factor.lagged}, key=str)
    symbols = [*model.constants, *model.parameters, *reversed(model.data), *lagged]
    relations = [*model.requirements, *conditions]
    relations += [*model.get_domain(symbol).build_relations(symbol) for symbol in symbols]
    relations += [*factor.support.build_relations(factor.variable) for factor in model.factors]
    relations += _require_moderate_powers(model)
    level_counts = _count_levels(model)
    sizes = _choose_sizes(model, symbols, _LABELED_SAMPLE_SIZE if level_counts else _SAMPLE_SIZE)
    symbols.sort(key=lambda symbol: get_name(symbol) not in level_counts)
    for batch in range(_BATCH_COUNT):
        candidates = ArrayEvaluator({}, sizes)
        for symbol in symbols:
            if (level_count := level_counts.get(get_name(symbol))) is not None:
                shape = candidates.get_shape(get_indices(symbol))
                values = _draw_labels(shape, int(sizes.get(level_count, level_count)), generator)
            else:
                values = _draw_symbol(model, symbol, candidates, generator, batch)
            candidates = candidates.replace_values({get_key(symbol): values})
        is_valid = evaluate_relations(candidates, relations)
        is_valid = is_valid & np.isfinite(compute_log_joint(model, candidates))
        for position in np.flatnonzero(is_valid)[:1]:
            chosen = {
                key: array[..., [position % array.shape[-1]]]
                for key, array in candidates.values.items()
            }
            yield ArrayEvaluator(chosen, sizes)


def evaluate_relations(valuation: ArrayEvaluator, relations: Iterable[Basic]) -> Array:
    """Return a mask of the points in the batch at which every entry of every relation holds."""
    result = np.ones(1, bool)
    for relation in relations:
        axes = tuple(get_free_axes(relation))
        mask = valuation.evaluate(relation, axes) | ~valuation.evaluate_mask(axes)
        result = result & mask.reshape(-1, mask.shape[-1]).all(axis=0)
    return result


def compute_log_joint(model: Model, valuation: ArrayEvaluator) -> Array:
    """Return the log-likelihood plus the log prior, ignoring supports, for each point."""
    result = np.zeros(1)
    for factor in model.factors:
        plates = [factor.plate] if factor.plate else []
        terms = valuation.evaluate_log(factor.density, plates)
        terms = np.where(valuation.evaluate_mask(plates), terms, 0)
        result = result + terms.reshape(-1, terms.shape[-1]).sum(axis=0)
    return result


def _require_moderate_powers(model: Model) -> Iterator[Basic]:
    """Exclude values at which a formula could overflow or underflow, as exp(-1000 t) does."""
    arguments = Tuple(*(*factor.arguments.values() for factor in model.factors))
    for power in arguments.atoms(exp, Pow):
        if not power.is_number and not power.as_base_exp()[1].is_Number:
            yield from (
                Lt(power, _MAX_POWER, evaluate=False),
                Gt(power, 1 / _MAX_POWER, evaluate=False),
            )


def _find_thresholds(model: Model, symbol: Symbol) -> list[float]:
    """Return the numbers with which a density compares `symbol`, as in I(g = 2)."""
    comparisons = Tuple(*(factor.density for factor in model.factors)).atoms(Relational, Max, Min)
    differences = (each.args[0] - each.args[1] for each in comparisons)
    roots = (symbol - sign * difference for difference in differences for sign in (1, -1))
    return sorted({float(root) for root in roots if root.is_number})


def _count_levels(model: Model) -> dict[str, Expr]:
    """Return the number of levels of each label that selects parameters or rows, by name."""
    counts = {}
    for factor in model.likelihood:
        for label, _, axis in factor.plate.selections if factor.plate else ():
            counts[get_name(label)] = axis.size
        for entry in iter_references(
            Tuple(factor.density, factor.support.low, factor.support.high)
        ):
            declared = next((s for s in model.symbols if get_name(s) == entry.base), entry)
            for used, own in zip(entry.subscripts, declared.subscripts, strict=True):
                if isinstance(used, Gather) and isinstance(own, Axis):
                    counts[used.base] = own.size
    return counts


def _draw_labels(shape: tuple[int, ...], level_count: int, generator: np.random.Generator) -> Array:
    """Give the levels unequal counts, so that a formula that confuses two of them disagrees."""
    size = math.prod(shape)
    codes = np.floor(level_count * ((np.arange(size) + 0.5) / size) ** 0.8)
    return generator.permutation(codes).reshape(*shape, 1)


def _choose_sizes(model: Model, symbols: Iterable[Symbol], sample_size: int) -> dict[Basic, int]:
    """Give the samples distinct sizes, so that a formula that confuses two of them disagrees."""
    indices = {*get_indices(symbol) for symbol in symbols}
    subscripts = find_subscripts(Tuple(*(factor.density for factor in model.factors)))
    indices |= {each for each in subscripts if isinstance(each, Axis)} | {*model.labels.values()}
    sizes = {index.parent.size: _AXIS_SIZE for index in indices}
    plates = dict.fromkeys(plate.parent.size for plate in get_plates(model))
    sizes |= zip(plates, count(sample_size), strict=False)
    return {size: value for size, value in sizes.items() if size.is_Symbol}


def _draw_symbol(
    model: Model,
    symbol: Symbol,
    earlier: ArrayEvaluator,
    generator: np.random.Generator,
    batch: int,
) -> Array:
    indices = get_indices(symbol)
    shape = (*earlier.get_shape(indices), _BATCH_SIZE)
    if symbol in model.covariances:
        root = generator.uniform(-1, 1, shape)
        gram: Array = np.einsum("...jkb,...lkb->...jlb", root, root)
        return gram + np.eye(shape[-2])[..., None]
    if symbol in model.simplexes:
        weights = generator.uniform(1, 3, shape)
        return weights / weights.sum(axis=-2, keepdims=True)
    # A lagged entry has the range of its array.
    declared = next(
        (each for each in model.data if each.base == getattr(symbol, "base", 0)), symbol
    )
    ranges = [
        model.get_domain(declared),
        *(factor.support for factor in model.factors if factor.variable == declared),
    ]
    if ranges[0].values:
        return generator.choice([float(value) for value in ranges[0].values], shape)
    low, high = np.full(shape, -np.inf), np.full(shape, np.inf)
    for bounds in ranges:
        with suppress(EvaluationError):  # A bound with an undrawn symbol is met by rejection.
            low = np.maximum(low, earlier.evaluate(bounds.low, indices))
        with suppress(EvaluationError):
            high = np.minimum(high, earlier.evaluate(bounds.high, indices))
    values = _draw_between(low, high, ranges[0], generator, batch)
    if symbol in model.data and (thresholds := _find_thresholds(model, symbol)):
        near = generator.choice(thresholds, shape) + generator.integers(-1, 2, shape) * values
        values = np.where((low < near) & (near < high), near, values)
    return values


@np.errstate(invalid="ignore")
def _draw_between(
    low: Array, high: Array, bounds: Domain, generator: np.random.Generator, batch: int
) -> Array:
    scale = 3.0 ** (generator.uniform(-1, 1, _BATCH_SIZE) * (batch // 4))
    offset = generator.uniform(0.6, 2.2, low.shape) * scale
    if bounds.integer:
        offset = np.ceil(3 * offset)
    sign = generator.choice([-1, 1], low.shape) if batch % 2 == 0 else 1
    margin = 0.0 if bounds.integer else 0.1
    fraction = generator.uniform(margin, 1 - margin, low.shape)
    values = np.select(
        [np.isfinite(low) & np.isfinite(high), np.isfinite(low), np.isfinite(high)],
        [low + (high - low) * fraction, low + offset, high - offset],
        sign * offset,
    )
    return np.asarray(np.round(values) if bounds.integer else values)
