"""Decides numerically whether one fitted model is a special case of another."""

from typing import Literal

import numpy as np
from scipy.optimize import least_squares
from sympy import And

from derive.errors import DeriveError
from derive.estimation.objective import collect_constraints
from derive.fitting.covariance import factor_covariance
from derive.fitting.evaluation import RowEvaluator, flatten
from derive.ir.substitution import get_free_axes
from derive.runtime.checks import Array

type Nesting = Literal["interior", "boundary", "not shown"]

_TOLERANCE = 1e-8  # For the log density of a row.
_MARGIN = 1e-4  # In standard errors.
_MAX_EVALUATIONS = 60


def find_nesting(
    small: RowEvaluator, small_covariance: Array, large: RowEvaluator, large_covariance: Array
) -> Nesting:
    """Return where `large` reproduces the log density of every row under `small`.

    That is tested at a random point near the estimate of `small`, so it is no coincidence, given
    more distinct rows than `large` has parameters.
    """
    if np.isnan(small_covariance).any() or np.isnan(large_covariance).any():
        return "not shown"
    small_basis, basis = map(factor_covariance, (small_covariance, large_covariance))
    offset = small_basis @ np.random.default_rng(0).uniform(-0.3, 0.3, small_basis.shape[1])
    center = flatten(large.parameters)

    def move(step: Array) -> RowEvaluator:
        return large.replace_parameters(center + basis @ step)

    try:
        target = _list_log_densities(small.replace_parameters(flatten(small.parameters) + offset))
        fitted = _list_log_densities(large)
    except DeriveError:
        return "not shown"
    if not np.isfinite([target, fitted]).all() or len(np.unique(fitted)) <= basis.shape[1]:
        return "not shown"
    solution = least_squares(
        lambda step: _list_log_densities(move(step)) - target,
        np.zeros(basis.shape[1]),
        xtol=1e-14,
        ftol=1e-10,
        gtol=1e-14,
        max_nfev=_MAX_EVALUATIONS,
    )
    singular_values = np.linalg.svd(solution.jac, compute_uv=False)
    is_identified = singular_values[-1] > 1e-5 * singular_values[0]
    if not (is_identified and abs(solution.fun).max() < _TOLERANCE):
        return "not shown"
    steps = _MARGIN * np.concatenate([np.eye(len(solution.x)), -np.eye(len(solution.x))])
    is_feasible = [_is_feasible(move(solution.x + step)) for step in steps]
    return "interior" if all(is_feasible) else "boundary" if any(is_feasible) else "not shown"


def _list_log_densities(rows: RowEvaluator) -> Array:
    return np.concatenate([*rows.compute_log_densities().values()])


def _is_feasible(rows: RowEvaluator) -> bool:
    model = rows.model
    ranges = (And(*model.get_domain(each).build_relations(each)) for each in model.parameters)
    return all(
        rows.evaluate(relation, sorted(get_free_axes(relation), key=str)).all()
        for relation in (*ranges, *collect_constraints(model))
    )
