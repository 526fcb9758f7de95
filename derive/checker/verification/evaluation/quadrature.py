"""Double-exponential rules, which cope with infinite ranges and with poles at the ends."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

from derive.checker.verification.evaluation import mp
from derive.checker.verification.evaluation.values import DomainError, Real

ACCURACY = mp.mpf("1e-9")
_REACH, _FAR = 4.25, 1000
_FIRST_LEVEL, _LAST_LEVEL = 2, 6

Rule = list[tuple[Real, Real]]  # Points, and the integrand at each times its weight.


def build_weighted_rule(
    function: Callable[[Real], Real], low: Real, high: Real, breakpoints: Iterable[Real] = ()
) -> Rule:
    ends = [low, *sorted({x for x in breakpoints if low < x < high}), high]
    return [*_integrate_smooth(function, *piece) for piece in pairwise(ends)]


def _integrate_smooth(function: Callable[[Real], Real], low: Real, high: Real) -> Rule:
    """Halve the step until the integral settles. One that does not has no value here."""
    rule: Rule = []
    for level in range(_FIRST_LEVEL, _LAST_LEVEL + 1):
        before = mp.fsum(weight for _, weight in rule)
        rule = [(x, weight / 2) for x, weight in rule]
        new = [
            (x, weight * _evaluate_integrand(function, x))
            for x, weight in _iter_nodes(level, low, high)
        ]
        rule += new
        scale = mp.fsum(abs(weight) for _, weight in rule)
        if abs(new[0][1]) + abs(new[-1][1]) > ACCURACY * scale / 100:
            raise DomainError
        # Each level doubles the correct digits, so agreement to six of them promises twelve.
        if level > _FIRST_LEVEL and abs(mp.fsum(w for _, w in rule) - before) <= 1e-7 * scale:
            return rule
    raise DomainError


def _evaluate_integrand(function: Callable[[Real], Real], x: Real) -> Real:
    """Far out, a density underflows and its log has no value. If that matters, nothing settles."""
    try:
        return function(x)
    except mp.UNDEFINED:
        if abs(x) < _FAR:
            raise
        return mp.zero


def _iter_nodes(level: int, low: Real, high: Real) -> Iterator[tuple[Real, Real]]:
    last = int(_REACH * 2**level)
    for k in range(-last, last + 1):
        if k % 2 == 0 and level > _FIRST_LEVEL:
            continue
        grown = mp.exp(mp.mpf(k) / 2**level)
        far = mp.exp(mp.pi / 4 * (grown - 1 / grown))
        derivative = mp.pi / 4 * (grown + 1 / grown) / 2**level
        if mp.isinf(low) and mp.isinf(high):
            yield (far - 1 / far) / 2, derivative * (far + 1 / far) / 2
        elif mp.isinf(low) or mp.isinf(high):
            yield (high - far if mp.isinf(low) else low + far), derivative * far
        else:
            share = 1 / (1 + far * far)
            yield low + (high - low) * share, 2 * derivative * (high - low) * share * (1 - share)
