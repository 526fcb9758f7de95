"""The dense covariance matrix of the flattened estimates: model-based, or by the sandwich."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.fitting.evaluation import RowEvaluator, flatten
from derive.inference.information import has_kink
from derive.ir.variables import get_name
from derive.models.model import Model
from derive.runtime.checks import Array
from derive.runtime.labels import encode_labels

MAX_ENTRIES = 5_000
_STEP = 1e-4  # In standard errors.
_MIN_EIGENVALUE = 1e-14  # Of a correlation matrix. Below it a direction is constrained.


def assemble_covariance(
    model: Model,
    params: Mapping[str, Any],
    stderr: Mapping[str, Any],
    regular: tuple[list[str], Array],
) -> Array:
    """Return the covariance, given the names of the unconstrained parameters and their block.

    A simplex or a covariance matrix is uncorrelated with the other parameters.
    """
    errors = flatten(stderr)
    owners = np.repeat(list(params), [np.size(value) for value in params.values()])
    covariance = np.diag(errors**2)
    names, block = regular
    if names:
        indices = np.concatenate([np.flatnonzero(owners == name) for name in names])
        covariance[np.ix_(indices, indices)] = np.nan_to_num(block)
    for array in (p for p in model.parameters if p in model.simplexes + model.covariances):
        name, rank = get_name(array), 1 + (array in model.covariances)
        build = _build_wishart_block if rank == 2 else _build_multinomial_block
        shape = (-1, *params[name].shape[-rank:])
        blocks = map(build, params[name].reshape(shape), stderr[name].reshape(shape), strict=True)
        covariance[np.ix_(owners == name, owners == name)] = block_diag(*blocks)
    covariance[np.isnan(errors)] = covariance[:, np.isnan(errors)] = np.nan
    return covariance


@np.errstate(all="ignore")
def _build_multinomial_block(probabilities: Array, errors: Array) -> Array:
    total = np.fmax.reduce(probabilities * (1 - probabilities) / errors**2)
    return (np.diag(probabilities) - np.outer(probabilities, probabilities)) / total


def _build_wishart_block(matrix: Array, errors: Array) -> Array:
    products = np.einsum("ik,jl->ijkl", matrix, matrix)
    scale = (errors[0, 0] / matrix[0, 0]) ** 2 / 2
    return scale * (products + products.swapaxes(2, 3)).reshape(matrix.size, -1)


def factor_covariance(covariance: Array) -> Array:
    """Return F with F Fᵀ = `covariance`, and one column for each free direction."""
    scales = np.sqrt(np.diag(covariance))
    divisors = np.where(scales > 0, scales, 1)
    eigenvalues, vectors = np.linalg.eigh(covariance / divisors / divisors[:, None])
    is_free = eigenvalues > _MIN_EIGENVALUE
    return scales[:, None] * vectors[:, is_free] * np.sqrt(eigenvalues[is_free])


def propagate_covariance(jacobian: Array, covariance: Array) -> Array:
    """Return the delta-method standard error for each row of `jacobian`."""
    is_missing = np.isnan(np.diag(covariance))
    variances = np.sum(jacobian @ np.nan_to_num(covariance) * jacobian, axis=-1)
    return np.where(jacobian[..., is_missing].any(axis=-1), np.nan, np.sqrt(variances.clip(0)))


def compute_sandwich(
    derivation: Derivation, rows: RowEvaluator, covariance: Array, weights: Any, cluster: Any
) -> Array:
    """Return H⁻¹ (Σ s sᵀ) H⁻¹, where s is the score of a row or of a `cluster` of rows."""
    _validate_sandwich(derivation, covariance)
    # In these coordinates H is near the identity, so differences of the score are accurate.
    basis, estimate = factor_covariance(covariance), flatten(rows.parameters)
    counts = 1.0 if weights is None else weights[rows.skipped_rows :, None]

    def compute_scores(point: Array) -> Array:
        scores = np.concatenate([*rows.replace_parameters(point).compute_scores().values()])
        return np.where(counts > 0, scores, 0) @ basis

    def sum_scores(point: Array) -> Array:
        return np.sum(counts * compute_scores(point), axis=0)

    differences = [sum_scores(estimate + h) - sum_scores(estimate - h) for h in _STEP * basis.T]
    scores = compute_scores(estimate)
    if not (np.isfinite(differences).all() and np.isfinite(scores).all()):
        raise DeriveError("no sandwich errors: the score of a row is not finite")
    if cluster is None:
        totals = np.sqrt(counts) * scores
    else:
        codes, levels = encode_labels({"cluster": (cluster, 1)})
        if len(codes) != (expected := len(scores) + rows.skipped_rows):
            raise DeriveError(f"cluster has {len(codes)} labels, but there are {expected} rows")
        if levels < 2:
            raise DeriveError("cluster must have at least two distinct labels")
        totals = np.zeros((levels, scores.shape[1]))
        np.add.at(totals, codes[rows.skipped_rows :], counts * scores)
    influence = basis @ np.linalg.solve(np.array(differences) / (2 * _STEP), totals.T)
    return influence @ influence.T


def _validate_sandwich(derivation: Derivation, covariance: Array) -> None:
    model = derivation.model
    problems = {
        "the model has a prior": model.priors,
        "a moment estimate is no root of the score": derivation.moment_information is not None,
        "a parameter is a simplex or a covariance matrix": set(model.parameters).intersection(
            model.simplexes + model.covariances
        ),
        "the log-likelihood has a kink": any(
            has_kink(derivation.log_likelihood, each) for each in model.parameters
        ),
        "a parameter has no standard error; see `notes`": np.isnan(covariance).any(),
    }
    for problem in filter(problems.get, problems):
        raise DeriveError(f"no sandwich errors: {problem}")
