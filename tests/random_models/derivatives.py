"""Derivatives by finite differences, and the Fisher information by quadrature."""

import numpy as np

from .families import REAL
from .model import RESPONSE

_QUADRATURE_NODES = np.linspace(-7, 7, 700)[:, None]
_MAX_COUNT = 600
_MASS_TOLERANCE = 1e-3


def compute_jacobian(function, points, relative_step):
    """Differentiate a batched `function` by central differences. The new axis comes first."""
    steps = relative_step * (np.abs(points) + 0.01)
    basis = np.eye(points.shape[-1])
    rows = []
    for index, direction in enumerate(basis):
        difference = function(points + steps * direction) - function(points - steps * direction)
        rows.append(difference / (2 * steps[index]))
    return np.array(rows)


def compute_observed_information(model, point, relative_step):
    """Return the negative Hessian of the objective. It is not finite next to a bound."""
    steps = np.diag(relative_step * (np.abs(point) + 0.1))
    total = 0
    for first, second in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        points = point + first * steps[:, None] + second * steps[None, :]
        total = total + first * second * model.compute_objective(points)
    return -total / (4 * np.outer(steps.diagonal(), steps.diagonal()))


def compute_expected_information(model, point):
    """Return the covariance of the score, or None if the quadrature is inaccurate."""
    if model.family.support is None:
        return None
    nodes, weights = _build_quadrature(model, point)
    masses = weights * np.exp(model.compute_log_densities(point, nodes))
    masses = np.where(np.isfinite(masses) & (masses > 1e-30), masses, 0)
    if np.abs(masses.sum(axis=0) - 1).max() > _MASS_TOLERANCE:
        return None
    scores = compute_jacobian(lambda p: model.compute_log_densities(p, nodes), point, 1e-6)
    scores = np.where(masses > 0, scores, 0)
    information = np.einsum("aki,bki,ki->ab", scores, scores, masses)
    # Half of the nodes give a second estimate; for a discrete family they omit the upper tail.
    half = slice(_MAX_COUNT // 2) if model.family.is_discrete else slice(None, None, 2)
    coarse = np.einsum("aki,bki,ki->ab", scores[:, half], scores[:, half], masses[half])
    coarse *= 1 if model.family.is_discrete else 2
    return information if are_matrices_close(coarse, information, 5e-3) else None


def are_matrices_close(actual, expected, tolerance):
    """Compare each entry relative to the diagonal entries in its row and column."""
    scales = np.sqrt(np.abs(expected.diagonal())) + 1e-6
    return bool(np.all(np.abs(actual - expected) <= tolerance * np.outer(scales, scales)))


def _build_quadrature(model, point):
    """Return nodes and weights with shape `(node_count, n)`, densest near the mode of each row."""
    low, high = model.family.support
    if model.family.is_discrete:
        return np.arange(low, min(high, _MAX_COUNT) + 1)[:, None], 1.0
    response = model.data[RESPONSE]
    offsets = np.sinh(_QUADRATURE_NODES)
    weights = np.cosh(_QUADRATURE_NODES) * (_QUADRATURE_NODES[1] - _QUADRATURE_NODES[0])
    if np.isinf(low):
        location = model.evaluate_arguments(point)[model.family.domains.index(REAL)]
        return location + np.sinh(offsets / 4), weights * np.cosh(offsets / 4) / 4
    if np.isinf(high):
        distances = (response - low) * np.exp(offsets / 4)
        return low + distances, weights * distances / 4
    nodes = 1 / (1 + (1 / response - 1) * np.exp(-offsets / 4))
    return nodes, weights * nodes * (1 - nodes) / 4
