"""The helpers that are specific to JAX."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from derive.codegen.backends.tensors.runtime.failures import describe_failure
from derive.errors import DeriveError, NoMaximum


def as_tensor(given: Any) -> jax.Array:
    """Convert to floating point, in double precision if that is enabled."""
    return jnp.asarray(given, dtype=float)


def as_codes(labels: jax.Array) -> jax.Array:
    return labels.astype(int)


def scatter_reduce(operation: str, values: jax.Array, codes: jax.Array, count: int) -> jax.Array:
    """Return the "sum", "max" or "min" of the rows of `values` for each of `count` codes."""
    reducers = {"sum": jax.ops.segment_sum, "max": jax.ops.segment_max, "min": jax.ops.segment_min}
    return reducers[operation](values, codes, count)


def compute_abs(values: jax.Array) -> jax.Array:
    """Return |values|, with a derivative of 0 at 0. That of `jnp.abs` is 1."""
    return values * jnp.sign(values)


def is_known_to_fail(holds: Any) -> bool:
    """Return False for a traced condition, as under jit and vmap."""
    is_valid = jnp.all(holds)
    return not isinstance(is_valid, jax.core.Tracer) and not is_valid


def require(holds: Any, message: str, labels: Sequence[str | None] = ()) -> jax.Array:
    if is_known_to_fail(holds):
        raise DeriveError(describe_failure(holds, message, labels))
    return jnp.all(holds)


def require_maximum(holds: Any, message: str, labels: Sequence[str | None] = ()) -> jax.Array:
    if is_known_to_fail(holds):
        raise NoMaximum(describe_failure(holds, message, labels))
    return jnp.all(holds)


def warn_unless(holds: Any, message: str, labels: Sequence[str | None] = ()) -> bool:
    if is_known_to_fail(holds):
        warnings.warn(f"not unique: {describe_failure(holds, message, labels)}", stacklevel=3)
    return True


def mask_invalid(is_valid: Any, results: Any) -> Any:
    """Multiply `results` by NaN unless `is_valid`, so that their gradients are NaN as well."""
    return jax.tree.map(lambda value: value * jnp.where(is_valid, 1, jnp.nan), results)
