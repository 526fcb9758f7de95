"""Least squares and covariance matrices, by QR and Cholesky factorization."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from derive.errors import DeriveError
from derive.runtime.checks import Array
from derive.runtime.rows import Block, Partial


def least_squares(
    block: Block, y: Array, matrix: Array, weights: Array, penalty: Array, centre: Array
) -> Partial:
    """The b that minimises Σ weights·(y − matrix @ b)² + Σ penalty·(b − centre)².

    A block's share is the triangle of its QR factorisation, which stands for all of its rows.
    If `y` has a column for each of several outputs, so has b.
    """
    both = np.column_stack([matrix, y])
    weights = weights if block.weights is None else weights * block.weights
    if np.ndim(weights) or weights != 1:
        both *= np.sqrt(weights).reshape(-1, 1)
    return compute_qr_triangle(both), partial(solve_triangles, np.shape(y)[1:], penalty, centre)


def solve_level_least_squares(
    block: Block, y: Array, matrix: Array, weights: Array, penalty: Array, centre: Array
) -> Partial:
    """`least_squares` as a kernel of `Segments.map`, which repeats the prior in each row."""
    return least_squares(block, y, matrix, weights, penalty[0], centre[0])


def compute_qr_triangle(matrix: Array) -> Array:
    """Return the R of a QR factorization. A narrow `matrix` is factorized in chunks, which stay
    below the size at which BLAS starts threads."""
    width = matrix.shape[1]
    piece = 8000 // width
    while len(matrix) > piece > 4 * width:
        whole = len(matrix) // piece * piece
        tops: Array = np.linalg.qr(matrix[:whole].reshape(-1, piece, width), mode="r")
        matrix = np.vstack([*tops, matrix[whole:]])
    return np.linalg.qr(matrix, mode="r")


def solve_triangles(
    output_shape: tuple[int, ...], penalty: Array, centre: Array, triangles: list[Array]
) -> Array:
    output_count = math.prod(output_shape)
    columns = triangles[0].shape[1] - output_count
    root = np.sqrt(penalty * np.ones(columns))
    centres = np.broadcast_to(centre, (columns, *output_shape)).reshape(columns, output_count)
    prior = np.column_stack([np.diag(root), root[:, None] * centres])
    triangle = compute_qr_triangle(np.vstack([*triangles, prior]))[:columns]
    if not np.isfinite(triangle).all():
        raise DeriveError("the data are too large for floating point")
    lengths = np.linalg.norm(triangle[:, :columns], axis=0)
    _, singular_values, directions = np.linalg.svd(
        triangle[:, :columns] / np.where(lengths > 0, lengths, 1)
    )
    null_space = directions[singular_values <= 1e-13 * singular_values[0]]
    if len(null_space):
        rank = columns - len(null_space)
        dependent = ", ".join(map(str, np.flatnonzero(abs(null_space).max(axis=0) > 1e-6)))
        raise DeriveError(
            f"the coefficients are not determined: the matrix has rank {rank} but "
            f"{columns} columns, and those at fault, counted from 0, are {dependent}"
        )
    return np.linalg.solve(triangle[:, :columns], triangle[:, columns:]).reshape(
        columns, *output_shape
    )


def log_determinant(matrix: Array) -> Array:
    """Of each covariance matrix on the last two axes: −∞ if it is singular to within rounding."""
    scales = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
    correlations = matrix / scales[..., None, :] / scales[..., None]
    is_finite = np.isfinite(correlations).all(axis=(-2, -1), keepdims=True)
    eigenvalues = np.linalg.eigvalsh(np.where(is_finite, correlations, 0.0))
    value = np.log(eigenvalues).sum(axis=-1) + 2 * np.log(scales).sum(axis=-1)
    return np.where(eigenvalues[..., 0] > 1e-14 * eigenvalues[..., -1], value, -np.inf)[()]


def solve_linear(matrix: Array, vectors: Array, codes: Any = ...) -> Array:
    """Return A⁻¹b for each vector b on the last axis, with A from `matrix[codes]`."""
    if matrix.ndim == 2:
        return np.linalg.solve(matrix, vectors.reshape(-1, len(matrix)).T).T.reshape(vectors.shape)
    if codes is ...:
        return np.linalg.solve(matrix, vectors[..., None])[..., 0]
    return (np.linalg.inv(matrix)[codes] @ vectors[..., None])[..., 0]


def mahalanobis(vectors: Array, matrix: Array, codes: Any = ...) -> Array:
    """rᵀ S⁻¹ r for each vector r on the last axis, with S from `matrix[codes]`."""
    factor = np.linalg.cholesky(matrix)
    if matrix.ndim == 2:
        return np.sum(
            np.linalg.solve(factor, vectors.reshape(-1, len(factor)).T) ** 2, axis=0
        ).reshape(vectors.shape[:-1])[()]
    if codes is ... and vectors.ndim == matrix.ndim == 3:  # Each row under each matrix.
        whitened = np.linalg.inv(factor) @ vectors.transpose(1, 2, 0)
        return np.einsum("kji,kji->ki", whitened, whitened).T
    return np.sum((np.linalg.inv(factor)[codes] @ vectors[..., None]) ** 2, axis=(-2, -1))
