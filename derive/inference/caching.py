"""Compute each result once per derivation."""

import weakref
from collections.abc import Callable
from functools import wraps

from derive.derivation import Derivation


def cache_per_derivation[T](compute: Callable[[Derivation], T]) -> Callable[[Derivation], T]:
    """Cache `compute` by identity, because a `Derivation` holds mappings and is not hashable."""
    results: dict[int, T] = {}

    @wraps(compute)
    def get_result(derivation: Derivation) -> T:
        derivation.reject_em("inference by formula")
        key = id(derivation)
        if key not in results:
            results[key] = compute(derivation)
            weakref.finalize(derivation, results.pop, key, None)
        return results[key]

    return get_result
