"""The message of a failed check, for both PyTorch and JAX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as xp


def describe_failure(holds: Any, message: str, labels: Sequence[str | None]) -> str:
    """Return `message` with the first level at which `holds` is false.

    `labels` has, for each axis of `holds`, the name of the label that indexes it, or None.
    """
    if not labels:
        return message
    codes = zip(labels, xp.argwhere(~holds)[0].tolist(), strict=True)
    return f"{message} for {', '.join(f'{label} = {code}' for label, code in codes if label)}"
