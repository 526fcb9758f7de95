"""Elementary functions, in forms that neither overflow nor cancel. They need no SciPy."""

from __future__ import annotations

import numpy as np

from derive.runtime.checks import Array


def sigmoid(z: Array) -> Array:
    return 1 / (1 + np.exp(-z))


def softplus(z: Array) -> Array:
    """log(1 + exp(z))."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def soft_abs(z: Array, width: Array) -> Array:
    """|z|, smoothed over `width` around 0."""
    return np.sqrt(z * z + width * width)


def log_shortfall(ratio: Array) -> Array:
    """`ratio` − 1 − log(`ratio`), the gap between the log and its tangent at 1."""
    return (ratio - 1) - np.log(ratio)
