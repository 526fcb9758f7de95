"""The helpers of a loss, for both PyTorch and JAX."""

from __future__ import annotations

from typing import Any

import jax.numpy as xp
from jax import Array

from derive.codegen.backends.tensors.runtime.common import read_tensor
from derive.codegen.backends.tensors.runtime.jax import as_codes, require


def read_finite(name: str, given: Any) -> Array:
    """Return `given` as a tensor. If a traced check cannot raise, every entry becomes NaN."""
    values = read_tensor(name, given)
    is_valid = require(xp.isfinite(values), f"{name} must be finite")
    return values * xp.where(is_valid, 1, xp.nan)


def take_at_labels(values: Array, labels: Array) -> Array:
    """Return the entry of each row of `values` at that row's label."""
    rows = xp.broadcast_to(values, (len(labels), values.shape[-1]))
    return rows[xp.arange(len(labels)), as_codes(labels)]
