"""The storage of a Hessian, and the Newton step from it: dense, or in arrow form.

If the objective is a sum over many levels with a few shared parameters, the Hessian is block
diagonal but for a border. Its Schur complement gives the step in time linear in the levels.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from derive.runtime.checks import Array, require
from derive.runtime.optimize.transforms import Transform

MAX_DENSE_COORDINATES = 2_000
MAX_HESSIAN_VALUES = 20_000_000
MIN_ARROW_COORDINATES = 64


class DenseLayout:
    """A Hessian with one row for each coordinate. Its `width` columns are all of them."""

    is_dense = True

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = transforms
        self.width = transforms[-1].indices.stop

    def gather_columns(self, vectors: Array) -> Array:
        """Return the entry of `vectors` for the column of each stored value."""
        return vectors[..., None, :]

    def get_diagonal(self, matrices: Array) -> Array:
        return np.einsum("...kk->...k", matrices).copy()

    def add_to_diagonal(self, matrices: Array, values: Array) -> None:
        np.einsum("...kk->...k", matrices)[...] += values

    def fill(self, matrices: Array, blocks: Iterator[Array]) -> None:
        """Store the `blocks` of the upper triangle, which come by rows."""
        if self.transforms[-1].is_array:
            pairs = itertools.combinations_with_replacement(self.transforms, 2)
            blocks = iter([flatten_block(*pair, next(blocks)) for pair in pairs])
        fill_symmetric(matrices, [transform.indices for transform in self.transforms], blocks)

    def solve(self, matrices: Array, vectors: Array) -> tuple[Array, Array, Array]:
        """Return an ascent step, the least eigenvalue of `matrices`, and its eigenvector."""
        eigenvalues, eigenvectors = decompose_symmetric(matrices)
        step = solve_modified(eigenvalues, eigenvectors, vectors)
        return step, eigenvalues[..., 0], eigenvectors[..., 0]


class ArrowLayout(DenseLayout):
    """The columns are the entries of `vectors` at the row's own level, and then the border."""

    is_dense = False

    def __init__(self, transforms: Sequence[Transform], vectors: Sequence[Transform]) -> None:
        self.transforms, self.vectors = transforms, vectors
        coordinates = np.arange(transforms[-1].indices.stop)
        self.blocks = np.column_stack([coordinates[vector.indices] for vector in vectors])
        self.border = np.delete(coordinates, self.blocks.ravel())
        self.width = len(vectors) + len(self.border)
        self.block_columns = np.zeros((len(coordinates), len(vectors)), np.intp)
        self.block_columns[self.blocks] = self.blocks[:, None]
        self.own_columns = np.empty_like(coordinates)
        self.own_columns[self.blocks] = np.arange(len(vectors))
        self.own_columns[self.border] = np.arange(len(vectors), self.width)

    def gather_columns(self, vectors: Array) -> Array:
        border = np.broadcast_to(
            vectors[..., None, self.border], (*vectors.shape, len(self.border))
        )
        return np.concatenate([vectors[..., self.block_columns], border], axis=-1)

    def get_diagonal(self, matrices: Array) -> Array:
        return matrices[..., np.arange(len(self.own_columns)), self.own_columns]

    def add_to_diagonal(self, matrices: Array, values: Array) -> None:
        matrices[..., np.arange(len(self.own_columns)), self.own_columns] += values

    def fill(self, matrices: Array, blocks: Iterator[Array]) -> None:
        for first, second in itertools.combinations_with_replacement(self.transforms, 2):
            is_diagonal, block = first in self.vectors and second in self.vectors, next(blocks)
            block = first.flatten(block) if is_diagonal else flatten_block(first, second, block)
            for row, column, values in ((first, second, block), (second, first, block.T)):
                if is_diagonal:
                    matrices[..., row.indices, self.vectors.index(column)] = values
                elif column not in self.vectors:
                    matrices[..., row.indices, self.own_columns[column.indices]] = values

    def solve(self, matrices: Array, vectors: Array) -> tuple[Array, Array, Array]:
        count = len(self.vectors)
        eigenvalues, eigenvectors = decompose_symmetric(matrices[..., self.blocks, :count])
        step, direction = np.zeros((2, *vectors.shape))
        step[..., self.blocks] = solve_modified(
            eigenvalues, eigenvectors, vectors[..., self.blocks]
        )
        least = eigenvalues[..., 0].min(axis=-1)
        is_least = eigenvalues[..., 0].argmin(axis=-1)[..., None] == np.arange(len(self.blocks))
        direction[..., self.blocks] = eigenvectors[..., 0] * is_least[..., None]
        if not len(self.border):
            return step, least, direction
        coupling = matrices[..., self.blocks, count:]
        inverses = eigenvectors / np.maximum(abs(eigenvalues), 1e-15)[..., None, :]
        shape = (*vectors.shape[:-1], self.blocks.size, len(self.border))
        response = (inverses @ eigenvectors.swapaxes(-1, -2) @ coupling).reshape(shape)
        transposed, inner = response.swapaxes(-1, -2), self.blocks.ravel()
        schur = matrices[..., self.border, count:] - transposed @ coupling.reshape(shape)
        reduced = vectors[..., self.border] - (transposed @ vectors[..., inner, None])[..., 0]
        eigenvalues, eigenvectors = decompose_symmetric(schur)
        step[..., self.border] = solve_modified(eigenvalues, eigenvectors, reduced)
        step[..., inner] -= (response @ step[..., self.border, None])[..., 0]
        joint = np.empty(vectors.shape)
        joint[..., self.border] = eigenvectors[..., 0]
        joint[..., inner] = -(response @ eigenvectors[..., :1])[..., 0]
        direction = np.where((eigenvalues[..., 0] < least)[..., None], joint, direction)
        return step, np.minimum(eigenvalues[..., 0], least), direction


def choose_layout(transforms: Sequence[Transform], allows_arrow: bool) -> DenseLayout:
    """Return the layout with the fewest dense columns. Refuse a Hessian past the limits."""
    if not transforms[-1].is_array:
        return DenseLayout(transforms)
    blocks: dict[tuple[int, int], list[Transform]] = {}
    for transform in transforms:
        if allows_arrow and transform.unknown.block is not None:
            key = (transform.unknown.block, len(transform.free_entries))
            blocks.setdefault(key, []).append(transform)
    vectors = max(blocks.values(), key=count_coordinates, default=[])
    is_arrow = count_coordinates(vectors) >= MIN_ARROW_COORDINATES
    layout = ArrowLayout(transforms, vectors) if is_arrow else DenseLayout(transforms)
    count = count_coordinates(transforms)
    names = ", ".join(transform.unknown.name for transform in transforms)
    require(count > 0, f"there is nothing to estimate in {names}: its only level is the reference")
    require(
        layout.width <= MAX_DENSE_COORDINATES and count * layout.width <= MAX_HESSIAN_VALUES,
        f"cannot search for the {count:,} entries of {names} jointly: each is coupled to "
        f"{layout.width:,}, and the limits are {MAX_DENSE_COORDINATES:,} for each entry and "
        f"{MAX_HESSIAN_VALUES:,} in all",
    )
    return layout


def count_coordinates(transforms: Sequence[Transform]) -> int:
    return sum(len(transform.free_entries) for transform in transforms)


def flatten_block(row: Transform, column: Transform, block: Array) -> Array:
    """Return the second derivatives in two parameters as a matrix over their free entries."""
    dimensions = row.unknown.dimensions
    if row.unknown.block is not None and row.unknown.block == column.unknown.block:
        block = np.diag(np.broadcast_to(block, dimensions))
    block = np.broadcast_to(block, dimensions + column.unknown.dimensions)
    matrix = block.reshape(np.prod(dimensions, dtype=int), -1)
    return matrix[np.ix_(row.free_entries, column.free_entries)]


def fill_symmetric(matrices: Array, indices: Sequence[slice], entries: Iterator[Array]) -> None:
    """Fill in the blocks of the upper triangle by rows, and mirror them."""
    many = matrices[..., 0, 0].size > 1
    for k, row in enumerate(indices):
        for column in indices[k:]:
            entry = next(entries)
            matrices[..., row, column] = np.asarray(entry)[..., None] if many else entry
            if column != row:
                matrices[..., column, row] = matrices[..., row, column].swapaxes(-1, -2)


def solve_modified(eigenvalues: Array, eigenvectors: Array, gradient: Array) -> Array:
    """Return the Newton step with each eigenvalue made positive, which is an ascent direction."""
    components = (eigenvectors * gradient[..., None]).sum(axis=-2)
    lengths = components / np.maximum(abs(eigenvalues), 1e-15)
    # At a saddle point the gradient vanishes, and only negative curvature gives a direction.
    is_saddle = (eigenvalues < -1e-6) & (abs(lengths) < 0.1)
    lengths = np.where(is_saddle, np.copysign(0.1, components), lengths)
    return (eigenvectors * lengths[..., None, :]).sum(axis=-1)


def decompose_symmetric(matrices: Array) -> tuple[Array, Array]:
    """As `np.linalg.eigh`, which is slow on a large stack of the smallest matrices."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0], np.ones(matrices.shape)
    if matrices.shape[-1] > 2 or matrices.size < 100:
        return np.linalg.eigh(matrices)
    a, b, c = matrices[..., 0, 0], matrices[..., 0, 1], matrices[..., 1, 1]
    angle, radius = np.arctan2(2 * b, a - c) / 2, np.hypot((a - c) / 2, b)
    cos, sin = np.cos(angle), np.sin(angle)
    sizes = np.stack([(a + c) / 2 - radius, (a + c) / 2 + radius], axis=-1)
    return sizes, np.stack([-sin, cos, cos, sin], axis=-1).reshape(matrices.shape)
