"""Reference maximization by differential evolution, in unconstrained coordinates."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from .families import PROBABILITY, REAL

_COORDINATE_LIMIT = 12.0
_INFEASIBLE_COST = 1e100
_MAX_REGULAR_LOG_DENSITY = 7.0


class Optimum(NamedTuple):
    point: np.ndarray
    value: float


def maximize(model, *, seed=0, center=None, is_allowed=None, generation_count=120):
    """Search around `center`, by default the true point, where `is_allowed(points)` holds."""
    center = _encode(model, model.true_point if center is None else center)
    rng = np.random.default_rng(seed)
    size = 20 + 8 * len(center)
    spread = rng.choice([0.01, 0.2, 1, 1, 3], (size, 1))
    population = center + spread * rng.normal(size=(size, len(center)))
    population[0] = center

    def compute_costs(coordinates):
        points = _decode(model, coordinates.T)
        costs = np.clip(-model.compute_objective(points), -_INFEASIBLE_COST, _INFEASIBLE_COST)
        return np.where(is_allowed(points), costs, _INFEASIBLE_COST) if is_allowed else costs

    result = optimize.differential_evolution(
        compute_costs,
        [(-_COORDINATE_LIMIT, _COORDINATE_LIMIT)] * len(center),
        strategy="randtobest1bin",
        init=population,
        maxiter=generation_count,
        recombination=0.95,
        tol=0,
        atol=1e-11,
        rng=rng,
        polish=False,
        updating="deferred",
        vectorized=True,
    )
    return Optimum(_decode(model, result.x), -result.fun)


def maximize_with_restarts(model, **options):
    """A slower search, for use before a claim is reported as false."""
    optima = [maximize(model, seed=seed, generation_count=300, **options) for seed in (1, 2, 3)]
    return max(optima, key=lambda optimum: optimum.value)


def maximize_near_bounds(model, center):
    """Return the best point at which some coordinate is close to one of its bounds."""
    optima = []
    for index, sign in ((i, s) for i in range(len(center)) for s in (-1, 1)):
        start = _encode(model, center)
        start[index] = sign * (_COORDINATE_LIMIT - 2)

        def is_extreme(points, index=index, sign=sign):
            return sign * _encode(model, points)[..., index] > _COORDINATE_LIMIT / 2

        optima.append(maximize(model, center=_decode(model, start), is_allowed=is_extreme))
    return max(optima, key=lambda optimum: optimum.value)


def compute_distance(points, center):
    """Return the largest coordinate difference, relative to 1 + |center|."""
    return (np.abs(points - center) / (1 + np.abs(center))).max(axis=-1)


def is_singular(model, point):
    """Whether the density concentrates on an observation, where the objective may be unbounded."""
    return bool(model.compute_log_densities(point).max() > _MAX_REGULAR_LOG_DENSITY)


def is_divergent(model, point):
    """Whether `point` or an argument of the family is close to infinity or to an open bound."""
    for parameter, value in zip(model.entries, point, strict=True):
        slack = min(value - parameter.low, parameter.high - value)
        if abs(value) > 1e3 or (slack < 1e-4 and not parameter.is_closed):
            return True
    for argument, domain in zip(model.evaluate_arguments(point), model.family.domains, strict=True):
        slack = np.minimum(argument, 1 - argument) if domain == PROBABILITY else argument
        if np.abs(argument).max() > 1e4 or (domain != REAL and slack.min() < 1e-5):
            return True
    return is_singular(model, point)


def _get_bounds(model):
    low, high = np.array([(entry.low, entry.high) for entry in model.entries], dtype=float).T
    return low, high, [np.isfinite(low) & np.isfinite(high), np.isfinite(low), np.isfinite(high)]


def _decode(model, coordinates):
    low, high, cases = _get_bounds(model)
    slack = np.exp(2 * coordinates)
    choices = [low + (high - low) * special.expit(2 * coordinates), low + slack, high - 1 / slack]
    points = np.select(cases, choices, np.sinh(coordinates))
    return np.where([entry.is_integer for entry in model.entries], points.round(), points)


def _encode(model, points):
    low, high, cases = _get_bounds(model)
    above, below = np.log(points - low) / 2, -np.log(high - points) / 2
    coordinates = np.select(cases, [above + below, above, below], np.arcsinh(points))
    return np.clip(coordinates, -_COORDINATE_LIMIT, _COORDINATE_LIMIT)
