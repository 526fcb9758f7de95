"""Helpers for both PyTorch and JAX. An exported copy has its library's name in place of `xp`."""

from __future__ import annotations

from typing import Any

import jax.numpy as xp
from jax import Array
from jax.scipy import special

from derive.codegen.backends.tensors.runtime.jax import as_tensor, require
from derive.errors import DeriveError
from derive.runtime.inputs import require_size


def read_tensor(name: str, given: Any) -> Array:
    if given is None:
        raise DeriveError(f"no value was given for {name}")
    try:
        return as_tensor(given)
    except (TypeError, ValueError):
        message = f"{name} must be a rectangular array of numbers; give labels as codes from 0"
        raise DeriveError(message) from None


def as_array(name: str, given: Any, ndim: int) -> Array:
    array = read_tensor(name, given)
    if ndim == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if ndim == 2 and array.ndim == 1:
        array = array[:, None]
    if array.ndim != ndim:
        expected = ("a single number", "a vector", "a matrix", f"{ndim}-dimensional")[min(ndim, 3)]
        raise DeriveError(f"{name} must be {expected}, but has the shape {tuple(array.shape)}")
    if 0 in array.shape:
        raise DeriveError(f"{name} is empty")
    return array


def as_vector(name: str, given: Any, size: int) -> Array:
    """Return a constant with `size` entries. A scalar is broadcast."""
    if read_tensor(name, given).ndim == 0:
        return xp.broadcast_to(as_tensor(given), (size,))
    vector = as_array(name, given, 1)
    require_size(name, len(vector), size)
    return vector


def count_levels(labels: dict[str, Any], count: int | None, per_level: Any = None) -> int:
    """Return `count`, the length of the vector `per_level`, or the largest code plus 1."""
    if count is not None:
        return int(count)
    if per_level is not None and as_tensor(per_level).ndim:
        return len(per_level)
    largest = 0
    for name, given in labels.items():
        codes = as_array(name, read_tensor(name, given).reshape(-1), 1)
        if not 0 <= codes.max() <= 1_000_000:
            raise DeriveError(f"{name} must be a label from 0 to 1000000")
        largest = max(largest, int(codes.max()))
    return largest + 1


def choose_unit(*arrays: Array) -> Array:
    """Return 1, or a power of two near the largest value if squares may overflow or underflow."""
    size = xp.stack([xp.abs(each).max() for each in arrays]).max()
    limit = float(xp.finfo(size.dtype).max) ** 0.1
    is_extreme = ((size > limit) & xp.isfinite(size)) | ((size < 1 / limit) & (size > 0))
    return 2.0 ** xp.floor(xp.log2(xp.where(is_extreme, size, 1)))


def restore_unit(name: str, value: Array, unit: Array) -> Array:
    size = xp.abs(value * unit).max()
    is_valid = xp.isfinite(size) & ((size >= xp.finfo(size.dtype).tiny) | (value == 0).all())
    require(is_valid, f"{name} is beyond floating point; give the data in another unit")
    return value * unit * xp.where(is_valid, 1, xp.nan)


def compute_mean(values: Array, axis: int) -> Array:
    """Return the mean, which is exact for equal values, so that their variance is 0."""
    initial = xp.mean(values, axis, keepdims=True)
    correction = xp.mean(values - initial, axis)
    return initial.squeeze(axis) + xp.where(xp.isfinite(correction), correction, 0)


def select_quantile(values: Array, level: Any, weights: Any, side: int) -> Array:
    """Return the lower (`side` −1) or upper (`side` 1) bound of the weighted quantiles at `level`.

    Cumulative weights that differ only by rounding are a tie.
    """
    order = xp.argsort(values)
    cumulative = xp.cumsum((weights * xp.ones_like(values))[order], 0)
    tolerance = side * max(1e-14, float(xp.finfo(values.dtype).eps)) * cumulative[-1]
    target = level * cumulative[-1] + tolerance
    result = xp.where(target <= 0, -xp.inf, values[order[xp.sum(cumulative[:-1] < target)]])
    return xp.where(target > cumulative[-1], xp.inf, result)


def solve_least_squares(y: Array, matrix: Array, weights: Any, penalty: Any, center: Any) -> Array:
    """Return the b that minimizes Σ weights·(y − matrix @ b)² + Σ penalty·(b − center)², by QR.

    `y` may have a column for each output. The result is NaN if the minimum is not unique.
    """
    row_scales = (weights * xp.ones_like(matrix[:, 0])) ** 0.5
    prior_scales = (penalty * xp.ones_like(matrix[0])) ** 0.5
    q, r = xp.linalg.qr(xp.concatenate([matrix * row_scales[:, None], xp.diag(prior_scales)]))
    singular_values = xp.linalg.svdvals(xp.nan_to_num(r / xp.sum(r**2, 0) ** 0.5))
    has_full_rank = (
        singular_values[-1] > max(1e-13, 10 * xp.finfo(r.dtype).eps) * singular_values[0]
    )
    if y.ndim == 2:
        row_scales, prior_scales = row_scales[:, None], prior_scales[:, None] * xp.ones_like(y[0])
    target = q.T @ xp.concatenate([y * row_scales, prior_scales * center])
    return xp.linalg.solve(xp.where(has_full_rank, r, xp.nan), target)


def log_determinant(matrices: Array) -> Array:
    """Return log det of each covariance matrix, or −∞ if its correlation matrix is singular."""
    scales = xp.sqrt(xp.diagonal(matrices, 0, -2, -1))
    correlations = xp.nan_to_num(matrices / scales[..., None, :] / scales[..., None])
    eigenvalues = xp.linalg.eigvalsh(correlations)
    tolerance = max(1e-14, 10 * xp.finfo(eigenvalues.dtype).eps) * eigenvalues[..., -1]
    logs = xp.sum(xp.log(eigenvalues) + 2 * xp.log(scales), -1)
    return xp.where(eigenvalues[..., 0] > tolerance, logs, -xp.inf)


def mahalanobis(vectors: Array, matrices: Array) -> Array:
    """Return rᵀ S⁻¹ r for each vector r along the last axis."""
    whitened = xp.linalg.solve(xp.linalg.cholesky(matrices), vectors[..., None])
    return xp.sum(whitened[..., 0] ** 2, -1)


def gamma(z: Array) -> Array:
    sign = xp.where(z > 0, 1, xp.sign(xp.sin(xp.pi * z)))
    return sign * xp.exp(special.gammaln(z))


def binomial(n: Array, k: Array) -> Array:
    return xp.exp(special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1))


def wright_omega(z: Array) -> Array:
    """Return Lambert's W at exp(z), by Newton's method on its logarithm."""
    u = xp.where(z > 1, xp.log(xp.clip(z, 1, None)), z)
    for _ in range(7):
        u = u - (xp.exp(u) + u - z) / (xp.exp(u) + 1)
    return xp.exp(u)


def lambert_w(z: Array) -> Array:
    """Return the w ≥ −1 for which w·exp(w) = z, by Newton's method."""
    w = xp.where(z < 0, xp.sqrt(2 + 2 * xp.e * xp.clip(z, None, 0)) - 1, xp.log1p(z))
    for _ in range(14):
        w = w - (w - z * xp.exp(-w)) / (1 + w)
    return w
