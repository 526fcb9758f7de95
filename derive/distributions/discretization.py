"""A density as weighted nodes, for quadrature and for sampling."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb

from sympy import Expr, Symbol
lazy import numpy as np

from derive.algebra.array_evaluation import (
    Array,
    ArrayEvaluator,
    EvaluationError,
    get_indices,
    get_key,
)
from derive.ir.domains import Domain

_NODE_COUNT = 1024
_SEARCH_NODE_COUNT = 128
_MAX_SEARCH_ROUNDS = 8
_MAX_COORDINATE = 80.0
_NEGLIGIBLE_LOG_RATIO = 36.0
_MASS_TOLERANCE = 1e-4
_MAX_NODE_PROBABILITY = 0.04
_TRIAL_COUNT = 3
_MAX_OUTCOMES = 20_000


@dataclass(frozen=True)
class Grid:
    """`nodes` has the variable's axes and then one entry per node. `probabilities` has one row
    per independent observation."""

    nodes: Array
    probabilities: Array

    @property
    def is_normalized(self) -> bool:
        """Whether the nodes capture the whole mass of each observation."""
        return bool((abs(self.probabilities.sum(axis=-1) - 1) < _MASS_TOLERANCE).all())


def discretize_counts(variable: Symbol, density: Expr, valuation: ArrayEvaluator) -> Grid:
    """Return a grid for one vector of counts with `_TRIAL_COUNT` trials."""
    nodes = _enumerate_counts(*valuation.get_shape(get_indices(variable)))
    points = valuation.replace_values({get_key(variable): nodes})
    return Grid(nodes, np.exp(points.evaluate_log(density))[None])


def discretize_density(
    variable: Symbol, density: Expr, support: Domain, valuation: ArrayEvaluator, resolution: int
) -> Grid:
    """Return a grid for each entry of `variable`, given every other value in `valuation`."""
    indices = get_indices(variable)
    shape = valuation.get_shape(indices)

    def evaluate_at(nodes: Array) -> Array:
        points = valuation.replace_entries(variable, nodes.reshape(*shape, -1))
        return points.evaluate_log(density, indices).reshape(len(nodes), -1) + np.zeros(nodes.shape)

    low, high = (valuation.evaluate(e, indices).reshape(-1, 1) for e in (support.low, support.high))
    if support.values:
        nodes = np.tile([float(value) for value in support.values], (len(low), 1))
        log_masses = evaluate_at(nodes)
    elif support.integer:
        first = np.ceil(low) if support.low_closed else np.floor(low) + 1
        count = int(min(_NODE_COUNT * resolution // 2, 2 * (high - first).max() + 2))
        probes = np.clip(np.round(np.sinh(np.linspace(-12, 12, _NODE_COUNT))), first, high)
        best = np.nan_to_num(evaluate_at(probes), nan=-np.inf, posinf=-np.inf).argmax(axis=-1)
        mode = np.take_along_axis(probes, best[:, None], axis=-1)
        nodes = np.maximum(first, mode - count // 2) + np.arange(count)
        is_inside = nodes <= high if support.high_closed else nodes < high
        log_masses = np.where(is_inside, evaluate_at(nodes), -np.inf)
    else:
        nodes, log_masses = _discretize_interval(evaluate_at, low, high, _NODE_COUNT * resolution)
    return Grid(nodes.reshape(*shape, -1), np.nan_to_num(np.exp(log_masses), posinf=0))


def draw_from_grid(
    grid: Grid, is_discrete: bool, sample_count: int, generator: np.random.Generator
) -> Array:
    """Sample each row of `grid` by its inverse CDF. All are NaN if `grid` is too coarse."""
    is_coarse = not is_discrete and grid.probabilities.max() > _MAX_NODE_PROBABILITY
    if is_coarse or not grid.is_normalized:
        return np.full((*grid.nodes.shape[:-1], sample_count), np.nan)
    rows = []
    all_nodes = grid.nodes.reshape(grid.probabilities.shape)
    for nodes, probabilities in zip(all_nodes, grid.probabilities, strict=True):
        cumulative = np.cumsum(probabilities) / probabilities.sum()
        # Stratified levels are sorted, which makes the lookup fast.
        levels = (np.arange(sample_count) + generator.random(sample_count)) / sample_count
        if is_discrete:
            quantiles = nodes[
                ..., np.searchsorted(cumulative, levels).clip(max=len(cumulative) - 1)
            ]
        else:
            is_used = probabilities > 0
            quantiles = np.interp(levels, (cumulative - probabilities / 2)[is_used], nodes[is_used])
        rows.append(quantiles[..., generator.permutation(sample_count)])
    return np.reshape(rows, (*grid.nodes.shape[:-1], sample_count))


def _enumerate_counts(cell_count: int) -> Array:
    """Return every vector of multinomial counts with `_TRIAL_COUNT` trials, as columns."""
    if comb(cell_count + _TRIAL_COUNT - 1, _TRIAL_COUNT) > _MAX_OUTCOMES:
        raise EvaluationError(f"{cell_count} cells have more than {_MAX_OUTCOMES} outcomes")
    outcomes = combinations_with_replacement(range(cell_count), _TRIAL_COUNT)
    return np.array([np.bincount(cells, minlength=cell_count) for cells in outcomes], float).T


def _discretize_interval(
    log_density: Callable[[Array], Array], low: Array, high: Array, node_count: int
) -> tuple[Array, Array]:
    """Return the nodes and log masses of the trapezoidal rule in an unbounded coordinate.

    Coarse passes first narrow the coordinate's interval to where the mass is not negligible.
    """
    start, stop = np.full(len(low), -_MAX_COORDINATE), np.full(len(low), _MAX_COORDINATE)

    def apply_rule(start: Array, stop: Array, count: int) -> tuple[Array, Array, Array]:
        coordinates = np.linspace(start, stop, count, axis=-1)
        step = (stop - start) / (count - 1)
        nodes, jacobian = _map_to_interval(coordinates, low, high)
        log_masses = log_density(nodes) + np.log(jacobian * step[:, None])
        log_masses[~((low < nodes) & (nodes < high) & np.isfinite(log_masses))] = -np.inf
        return coordinates, nodes, log_masses

    for _round in range(_MAX_SEARCH_ROUNDS):
        coordinates, _, log_masses = apply_rule(start, stop, _SEARCH_NODE_COUNT)
        step = coordinates[:, 1] - coordinates[:, 0]
        is_large = log_masses >= log_masses.max(axis=-1, keepdims=True) - _NEGLIGIBLE_LOG_RATIO
        start = np.where(is_large, coordinates, np.inf).min(axis=-1) - step
        stop = np.where(is_large, coordinates, -np.inf).max(axis=-1) + step
        if (stop - start > _SEARCH_NODE_COUNT / 4 * step).all():
            break
    return apply_rule(start, stop, node_count)[1:]


def _map_to_interval(coordinates: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Map the real line onto (`low`, `high`), and return the images with the derivative."""
    growth = np.exp(coordinates)
    if np.isfinite(low).all() and np.isfinite(high).all():
        width = high - low
        return low + width * growth / (1 + growth), width * growth / (1 + growth) ** 2
    if np.isfinite(low).all():
        return low + growth, growth
    if np.isfinite(high).all():
        return high - 1 / growth, 1 / growth
    return np.sinh(coordinates), np.cosh(coordinates)
