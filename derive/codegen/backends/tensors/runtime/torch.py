"""The helpers that are specific to PyTorch."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from derive.codegen.backends.tensors.runtime.failures import describe_failure
from derive.errors import DeriveError, NoMaximum


def as_tensor(given: Any) -> torch.Tensor:
    """Convert to double precision. A tensor keeps its device and its gradient."""
    return torch.as_tensor(given, dtype=torch.float64)


def as_codes(labels: torch.Tensor) -> torch.Tensor:
    return labels.long()


def scatter_reduce(
    operation: str, values: torch.Tensor, codes: torch.Tensor, count: int
) -> torch.Tensor:
    """Return the "sum", "max" or "min" of the rows of `values` for each of `count` codes."""
    values, shape = values.to(codes.device), (count, *values.shape[1:])
    if operation == "sum":
        return values.new_zeros(shape).index_add(0, codes, values)
    initial = values.new_full(shape, -torch.inf if operation == "max" else torch.inf)
    indices = codes.reshape(-1, *[1] * (values.ndim - 1)).expand_as(values)
    return initial.scatter_reduce(0, indices, values, f"a{operation}")


def require(holds: Any, message: str, labels: Sequence[str | None] = ()) -> torch.Tensor:
    if not (is_valid := torch.as_tensor(holds).all()):
        raise DeriveError(describe_failure(holds, message, labels))
    return is_valid


def require_maximum(holds: Any, message: str, labels: Sequence[str | None] = ()) -> None:
    if not torch.as_tensor(holds).all():
        raise NoMaximum(describe_failure(holds, message, labels))


def warn_unless(holds: Any, message: str, labels: Sequence[str | None] = ()) -> None:
    if not torch.as_tensor(holds).all():
        warnings.warn(f"not unique: {describe_failure(holds, message, labels)}", stacklevel=3)
