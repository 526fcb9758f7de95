"""Check information matrices, their inverses and the delta method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np
from sympy import Expr, Symbol

from derive.algebra.array_evaluation import Array, ArrayEvaluator, get_indices, get_key
from derive.derivation import Derivation
from derive.distributions.discretization import Grid, discretize_counts, discretize_density
from derive.inference.components import split_inner_plates
from derive.inference.flattening import (
    Entries,
    evaluate_matrix,
    flatten_parameters,
    get_slices,
    shift_parameters,
)
from derive.inference.verification.comparison import (
    Verdict,
    combine_verdicts,
    compare_formula,
    compare_values,
    run_check,
)
from derive.inference.verification.moments import compute_estimates
from derive.inference.verification.valuations import (
    compute_log_joint,
    evaluate_relations,
)
from derive.ir.variables import contains_any
from derive.models.model import Factor, Model

_GRADIENT_STEP = 1e-6
_HESSIAN_STEP = 2e-4
_TOLERANCE = 1e-4
_MAX_RELATIVE_ERROR = 0.05
_MAX_CONDITION_NUMBER = 1e8


def check_expected_information(
    model: Model, parameters: Sequence[Symbol], entries: Entries
) -> Verdict:
    """Compare `entries` with the covariance of a finite-difference score, by quadrature."""
    formula = partial(evaluate_matrix, entries, parameters)
    factors = [each for each in model.likelihood if contains_any(each.density, parameters)]

    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        # Quadrature rules and step sizes that should all agree, whose spread estimates the error.
        steps = [_GRADIENT_STEP] if resolution == 1 else [_GRADIENT_STEP, _GRADIENT_STEP * np.pi**2]
        variants, counts = np.zeros((1, 1, 1)), {}
        for factor in factors:
            x, (density, _) = factor.variable, split_inner_plates(factor)
            if not factor.distribution.event_axes:
                grid = discretize_density(x, density, factor.support, valuation, resolution)
            elif factor.support.discrete and factor.plate is None:
                grid = discretize_counts(x, density, valuation)
                counts[get_key(x)] = grid.nodes[..., :1]  # The formula reads the trial count there.
            else:
                own = replace(model, likelihood=(factor,))
                variants = variants - _compute_constant_hessian(own, valuation, parameters)
                continue
            if not grid.is_normalized:
                return Verdict.UNDECIDED
            parts = [*_integrate_scores(factor, grid, valuation, parameters, s) for s in steps]
            variants = variants + np.array(parts)
        expected = variants.mean(axis=0)
        scales = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
        relative_error = np.nan_to_num(np.ptp(variants, axis=0) / scales).max()
        if relative_error > _MAX_RELATIVE_ERROR or not scales.all():
            return Verdict.UNDECIDED
        tolerance = (10 * _TOLERANCE + 3 * relative_error) * scales
        return compare_formula(formula, valuation.replace_values(counts), expected, tolerance)

    return run_check("information", model, check)


def _compute_constant_hessian(
    model: Model, valuation: ArrayEvaluator, parameters: Sequence[Symbol]
) -> Array:
    """Return the Hessian of one vector factor if it is free of the data, and otherwise NaN.

    Vectors have no quadrature, but such a Hessian is its own expectation.
    """
    key = get_key(model.likelihood[0].variable)
    data = valuation.values[key]
    mixed = valuation.replace_values({key: (data + np.roll(data, 1, axis=-2)) / 2})
    basis = np.eye(len(flatten_parameters(valuation, parameters)))
    hessian, error = _compute_hessian(model, valuation, parameters, basis)
    other, _ = _compute_hessian(model, mixed, parameters, basis)
    is_accurate = error <= _TOLERANCE * np.sqrt(np.outer(np.diag(hessian), np.diag(hessian)))
    is_constant = (abs(hessian - other) <= error) & (is_accurate | (hessian == 0))
    return hessian if is_constant.all() else hessian * np.nan


def check_observed_information(
    model: Model, parameters: Sequence[Symbol], entries: Entries
) -> Verdict:
    """Compare `entries` with minus a finite-difference Hessian of the objective."""
    formula = partial(evaluate_matrix, entries, parameters)

    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        basis = np.eye(len(flatten_parameters(valuation, parameters)))
        hessian, error = _compute_hessian(model, valuation, parameters, basis)
        return compare_formula(formula, valuation, -hessian, _TOLERANCE * abs(hessian) + error)

    return run_check("observed information", model, check)


def check_constrained_variances(
    model: Model, component: Derivation, variances: Mapping[Symbol, Expr]
) -> Verdict:
    """Compare `variances`, at the estimate, with the inverse Hessian within the constraints.

    `component` is the part of `model` that contains their parameters.
    """

    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        valuation, part = compute_estimates(component, valuation), component.model
        interior = [*part.get_domain(p).interior.build_relations(p) for p in part.parameters]
        if not evaluate_relations(valuation, interior).all():
            return Verdict.UNDECIDED
        basis = _build_tangent_basis(part, valuation)
        hessian, error = _compute_hessian(part, valuation, part.parameters, basis)
        if not error.max() < _TOLERANCE * np.linalg.eigvalsh(np.nan_to_num(-hessian))[0]:
            return Verdict.UNDECIDED
        diagonal = np.diag(basis @ np.linalg.inv(-hessian) @ basis.T)
        slices = get_slices(valuation, part.parameters)
        return combine_verdicts(
            compare_values(
                valuation.evaluate(variance, get_indices(parameter)).ravel(),
                diagonal[slices[parameter]],
                10 * _TOLERANCE * diagonal[slices[parameter]],
            )
            for parameter, variance in variances.items()
        )

    return run_check("information", model, check)


def check_inverse(
    model: Model,
    parameters: Sequence[Symbol],
    entries: Entries,
    covariance: Entries,
    stderr: Mapping[Symbol, Expr],
) -> Verdict:
    """Compare `covariance` and `stderr` with the numerical inverse of `entries`."""

    def evaluate_stderr(valuation: ArrayEvaluator) -> Array:
        return np.hstack(
            [valuation.evaluate(stderr[each], get_indices(each)).ravel() for each in parameters]
        )

    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        matrix = evaluate_matrix(entries, parameters, valuation)
        if not (np.isfinite(matrix).all() and np.linalg.cond(matrix) < _MAX_CONDITION_NUMBER):
            return Verdict.UNDECIDED
        inverse = np.linalg.inv(matrix)
        roots = np.sqrt(abs(np.diag(inverse)))
        formula = partial(evaluate_matrix, covariance, parameters)
        verdicts = [
            compare_formula(formula, valuation, inverse, _TOLERANCE * np.outer(roots, roots))
        ]
        if np.linalg.eigvalsh(matrix)[0] > 0:  # An observed information may be indefinite here.
            verdicts.append(compare_formula(evaluate_stderr, valuation, roots, _TOLERANCE * roots))
        return combine_verdicts(verdicts)

    return run_check("inverse information", model, check)


def check_gradient(model: Model, function: Expr, gradient: Mapping[Symbol, Expr]) -> Verdict:
    """Compare `gradient` with finite differences of `function`."""

    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        expected, error = _differentiate_function(function, valuation, list(gradient))
        actual = np.hstack(
            [valuation.evaluate(g, get_indices(p)).ravel() for p, g in gradient.items()]
        )
        return compare_values(actual, expected, _TOLERANCE * abs(expected) + error)

    return run_check("delta-method gradient", model, check)


def check_delta_method(
    model: Model, function: Expr, parameters: Sequence[Symbol], entries: Entries, stderr: Expr
) -> Verdict:
    """Compare `stderr` with √(gᵀ I⁻¹ g), for a finite-difference gradient g and I = `entries`."""

    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        matrix = evaluate_matrix(entries, parameters, valuation)
        eigenvalues = np.linalg.eigvalsh(np.nan_to_num(matrix))
        if not eigenvalues[0] * _MAX_CONDITION_NUMBER > abs(eigenvalues[-1]):
            return Verdict.UNDECIDED
        gradient, error = _differentiate_function(function, valuation, parameters)
        expected = np.sqrt(gradient @ np.linalg.solve(matrix, gradient))
        tolerance = _TOLERANCE * expected + np.linalg.norm(error) / np.sqrt(eigenvalues[0])
        return compare_formula(lambda point: point.evaluate(stderr), valuation, expected, tolerance)

    return run_check("delta-method standard error", model, check)


def _integrate_scores(
    factor: Factor, grid: Grid, valuation: ArrayEvaluator, parameters: Sequence[Symbol], step: float
) -> Array:
    """Return two estimates of the covariance of the score: on the even and on the odd nodes."""
    at_nodes = valuation.replace_values({get_key(factor.variable): grid.nodes})
    rows = () if factor.distribution.event_axes else get_indices(factor.variable)
    density = split_inner_plates(factor)[0]
    scores = _compute_gradient(
        methodcaller("evaluate_log", density, rows), at_nodes, parameters, step
    )
    weights = grid.probabilities * valuation.evaluate_mask(rows).reshape(-1, 1)
    scores = np.where(
        weights > 0, scores.reshape(len(scores), len(weights), -1) * np.sqrt(weights), 0
    )
    subsets = [scores[..., 0::2], scores[..., 1::2]]
    parts = np.array([np.tensordot(each, each, ([1, 2], [1, 2])) for each in subsets])
    return parts + (parts[::-1] if factor.support.discrete else parts)


def _compute_gradient(
    function: Callable[[ArrayEvaluator], Array],
    valuation: ArrayEvaluator,
    parameters: Sequence[Symbol],
    step: float,
) -> Array:
    """Return central differences of `function`, with one leading entry per flattened parameter."""
    differences = []
    for shift in step * np.eye(len(flatten_parameters(valuation, parameters)))[..., None]:
        above, below = (shift_parameters(valuation, parameters, s) for s in (shift, -shift))
        differences.append((function(above) - function(below)) / (2 * step))
    return np.array(differences)


def _differentiate_function(
    function: Expr, valuation: ArrayEvaluator, parameters: Sequence[Symbol]
) -> tuple[Array, Array]:
    """Return the finite-difference gradient of a scalar `function`, and a bound on its error."""
    fine, coarse = (
        _compute_gradient(lambda point: point.evaluate(function), valuation, parameters, step)[:, 0]
        for step in (_GRADIENT_STEP, 3 * _GRADIENT_STEP)
    )
    return fine, 4 * abs(fine - coarse) + 1e-9 * abs(valuation.evaluate(function))


def _compute_hessian(
    model: Model, valuation: ArrayEvaluator, parameters: Sequence[Symbol], basis: Array
) -> tuple[Array, Array]:
    """Return the objective's Hessian along the columns of `basis`, and a bound on its error."""
    sums, differences = (basis[:, :, None] + sign * basis[:, None, :] for sign in (1, -1))
    stencil = np.stack([sums, -sums, differences, -differences], axis=1)
    results = []
    for step in (_HESSIAN_STEP, 2 * _HESSIAN_STEP):
        points = shift_parameters(valuation, parameters, step * stencil.reshape(len(basis), -1))
        values = compute_log_joint(model, points) + np.zeros(stencil[0].size)
        values = values.reshape(stencil.shape[1:])
        results.append((values[0] + values[1] - values[2] - values[3]) / (4 * step**2))
    rounding = 1e-14 * (1 + abs(values).max()) / _HESSIAN_STEP**2
    difference = abs(results[0] - results[1])
    is_resolved = difference <= _MAX_RELATIVE_ERROR * abs(results[0]) + rounding
    return results[0], np.where(is_resolved, 4 * difference + rounding, np.nan)


def _build_tangent_basis(model: Model, valuation: ArrayEvaluator) -> Array:
    """Return columns that span the shifts that keep simplex sums and symmetric matrices."""
    slices = get_slices(valuation, model.parameters)
    projection = np.eye(len(flatten_parameters(valuation, model.parameters)))
    for parameter, rows in slices.items():
        shape = valuation.get_shape(get_indices(parameter))
        units = projection[rows, rows].reshape(-1, *shape)
        if parameter in model.simplexes:
            units = units - units.mean(axis=-1, keepdims=True)
        elif parameter in model.covariances:
            units = (units + units.swapaxes(-1, -2)) / 2
        projection[rows, rows] = units.reshape(len(units), -1)
    eigenvalues, eigenvectors = np.linalg.eigh(projection)
    return eigenvectors[:, eigenvalues > 0.5]
