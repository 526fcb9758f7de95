"""Check a named posterior against the product of the likelihood and the prior."""

from collections.abc import Iterable

import numpy as np
from sympy import Basic, Expr, Symbol

from derive.algebra.array_evaluation import Array, ArrayEvaluator, get_indices, get_key
from derive.distributions.discretization import discretize_density
from derive.distributions.protocol import Distribution
from derive.inference.verification.comparison import (
    Verdict,
    combine_verdicts,
    compare_values,
    run_check,
)
from derive.inference.verification.valuations import (
    compute_log_joint,
    evaluate_relations,
)
from derive.models.model import Model

_TOLERANCE = 1e-6
_MIN_PROBABILITY = 1e-8
_SIMPLEX_POINT_COUNT = 16
_BOUND_OFFSET = 1e-6


def check_posterior(
    model: Model,
    parameter: Symbol,
    distribution: Distribution,
    mean: Expr,
    conditions: Iterable[Basic],
) -> Verdict:
    """Check that `distribution` is proportional to the joint density, and has `mean`.

    `parameter` may be the entry of an array at fixed positions.
    """
    key, indices = get_key(parameter), get_indices(parameter)
    density, support = distribution.build_density(parameter), distribution.support
    constraints = [*model.requirements, *model.get_domain(parameter).build_relations(parameter)]
    constraints += [*each.support.build_relations(each.variable) for each in model.factors]

    def compare_densities(valuation: ArrayEvaluator, nodes: Array) -> Verdict:
        points = valuation.replace_entries(parameter, nodes)
        log_joint = compute_log_joint(model, points)
        log_ratio = points.evaluate_log(density) - log_joint
        if not evaluate_relations(points, constraints).all():
            return Verdict.DISAGREES
        return compare_values(log_ratio, np.median(log_ratio), _TOLERANCE * (1 + abs(log_joint)))

    def check_scalar(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        grid = discretize_density(parameter, density, support, valuation, resolution)
        if not grid.is_normalized:
            return Verdict.UNDECIDED
        nodes, (probabilities,) = grid.nodes, grid.probabilities
        outside = [
            valuation.evaluate(bound) - side * _BOUND_OFFSET
            for bound, _, side in support.finite_bounds
        ]
        for value in outside:  # The joint density must vanish beyond each bound of the support.
            if evaluate_relations(valuation.replace_entries(parameter, value), constraints).all():
                return Verdict.DISAGREES
        terms = nodes * probabilities
        tail_error = len(terms) * abs(terms[[0, -1]]).sum()
        tolerance = 1e-4 * abs(terms).sum() + tail_error
        return combine_verdicts(
            [
                compare_densities(valuation, nodes[probabilities > _MIN_PROBABILITY]),
                compare_values(valuation.evaluate(mean), terms.sum(), tolerance),
            ]
        )

    def check_simplex(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        expected = valuation.evaluate(distribution.mean, indices)
        nodes = np.random.default_rng(0).dirichlet([2] * len(expected), _SIMPLEX_POINT_COUNT)
        return combine_verdicts(
            [
                compare_densities(valuation, nodes.T),
                compare_values(valuation.evaluate(mean, indices), expected, _TOLERANCE),
            ]
        )

    check = check_simplex if indices else check_scalar
    return run_check(f"posterior of {key}", model, check, conditions)
