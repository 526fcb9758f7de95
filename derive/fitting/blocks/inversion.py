"""The inverse of a block-diagonal matrix with a border, by the Schur complement."""

from collections.abc import Callable

import numpy as np

from derive.fitting.blocks.structure import BlockLayout
from derive.fitting.uncertainty import invert_in_float64
from derive.runtime.checks import Array

# The relative error of a variance is about 1e-16 over the least scaled eigenvalue.
_MIN_EIGENVALUE = 1e-12


class BlockCovariance:
    """The inverse, among the `is_free` entries, of the matrix that `multiply` applies to a vector.

    A block that is not numerically positive definite has NaN variances, as has all that shares a
    border with it. The other entries are held fixed.
    """

    def __init__(
        self, layout: BlockLayout, multiply: Callable[[Array], Array], is_free: Array
    ) -> None:
        self._layout, self._is_free = layout, is_free
        blocks, border = layout.blocks, layout.border

        def probe(indices: Array) -> Array:
            direction = np.zeros(len(is_free))
            direction[indices] = is_free[indices]
            return np.where(is_free, multiply(direction), 0.0) if direction.any() else direction

        # One product gives the same column of every block.
        diagonal = np.empty((*blocks.shape, blocks.shape[1]))
        for column, indices in enumerate(blocks.T):
            diagonal[..., column] = probe(indices)[blocks]
        columns = np.empty((len(is_free), len(border)))
        for column, index in enumerate(border):
            columns[:, column] = probe(index)
        corner, coupling = columns[border], columns[blocks]

        self._block_factors = _factor_inverse(diagonal, is_free[blocks], 1.0)
        whitened = self._block_factors.swapaxes(-1, -2) @ coupling
        schur = corner - np.tensordot(whitened, whitened, ((0, 1), (0, 1)))
        retained = (np.diagonal(schur) / np.diagonal(corner))[is_free[border]].min(initial=1.0)
        border_factor = _factor_inverse(schur, is_free[border], retained)
        # The covariance is the blocks' own inverses, plus this times its transpose.
        self._shared_factor = np.empty_like(columns)
        self._shared_factor[border] = border_factor
        self._shared_factor[blocks] = -self._block_factors @ whitened @ border_factor

    @property
    def variances(self) -> Array:
        """The diagonal, which is NaN at the entries that are held fixed."""
        variances = (self._shared_factor**2).sum(axis=-1)
        variances[self._layout.blocks] += (self._block_factors**2).sum(axis=-1)
        return np.where(self._is_free, variances, np.nan)

    def to_dense(self) -> Array:
        matrix, blocks = self._shared_factor @ self._shared_factor.T, self._layout.blocks
        own = self._block_factors @ self._block_factors.swapaxes(-1, -2)
        matrix[blocks[:, :, None], blocks[:, None, :]] += own
        return matrix

    def compute_variance(self, gradient: Array) -> float:
        """Return the variance of the linear combination with the coefficients `gradient`."""
        own = gradient[self._layout.blocks][:, None, :] @ self._block_factors
        return float(np.sum(own**2) + np.sum((gradient @ self._shared_factor) ** 2))


def _factor_inverse(matrices: Array, is_free: Array, retained: float) -> Array:
    """Return F with F Fᵀ each inverse. `retained` is the fraction left after cancellation."""
    if not matrices.size:
        return matrices
    factors, smallest = invert_in_float64(matrices, is_free)
    is_accurate = np.asarray(smallest * retained > _MIN_EIGENVALUE)[..., None, None]
    return np.where(is_free[..., None], np.where(is_accurate, factors, np.nan), 0.0)
