"""The tail probabilities of pivots."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from derive.inference.pivots import PivotKind

_DISTRIBUTIONS = {
    "chi2": stats.chi2,
    "uniform": stats.uniform,
    "binomial": stats.binom,
    "poisson": stats.poisson,
}
_TIE_TOLERANCE = 1 + 1e-7


def compute_tails(kind: PivotKind, value: float, arguments: Sequence[float]) -> tuple[float, float]:
    """Return P(Q ≤ `value`) and P(Q ≥ `value`)."""
    distribution, step = _DISTRIBUTIONS[kind], int(kind in ("binomial", "poisson"))
    lower, upper = distribution.cdf(value, *arguments), distribution.sf(value - step, *arguments)
    return float(lower), float(upper)


def compute_two_sided_p_value(kind: PivotKind, value: float, arguments: Sequence[float]) -> float:
    """Return twice the smaller tail of χ², or the mass of the counts that are no more probable."""
    lower, upper = compute_tails(kind, value, arguments)
    if kind == "uniform":
        return lower * (value <= 1)
    if kind == "chi2":
        return min(2 * min(lower, upper), 1.0)
    frozen: Any = _DISTRIBUTIONS[kind](*arguments)
    mean, threshold = float(frozen.mean()), frozen.logpmf(value) + np.log(_TIE_TOLERANCE)
    if value == mean:
        return 1.0
    # On the other side of the mean, bisect for the first count that is no more probable.
    side = 1 if value < mean else -1
    inner = int(np.ceil(mean) - 1 if side > 0 else np.floor(mean) + 1)
    outer = inner + side
    while frozen.logpmf(outer) > threshold:
        inner, outer = outer, outer + 2 * (outer - inner)
    while abs(outer - inner) > 1:
        middle = (inner + outer) // 2
        inner, outer = (middle, outer) if frozen.logpmf(middle) > threshold else (inner, middle)
    return min(float(lower + frozen.sf(outer - 1) if side > 0 else upper + frozen.cdf(outer)), 1.0)
