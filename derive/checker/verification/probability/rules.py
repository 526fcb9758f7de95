"""A distribution as points with weights."""

from collections.abc import Callable
from itertools import count
from typing import cast

from derive.checker.verification.evaluation import mp, quadrature
from derive.checker.verification.evaluation.quadrature import ACCURACY, Rule
from derive.checker.verification.evaluation.values import DomainError, Real, UnsupportedError
from derive.checker.verification.probability.densities import Distribution
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

MAX_POINTS = 700
_COST_OF_A_POINT = 12
_OF_EXTREMES = mp.mpf("1e-7")


def get_full_rule(ev: Evaluator, result: Distribution) -> Rule:
    """Points enough for any smooth function, in order."""
    key, cache = ("rule", result.key), ev.context.cache
    if key not in cache:
        try:
            cache[key] = _build_rule(result)
        except mp.UNDEFINED:
            cache[key] = None
        ev.budget.steps -= _COST_OF_A_POINT * len(cache[key] or range(MAX_POINTS // 4))
    if cache[key] is None:
        raise DomainError
    ev.widen_tolerance(ACCURACY)
    return cast("Rule", cache[key])


def get_polynomial_rule(ev: Evaluator, result: Distribution, degree: int) -> Rule:
    rule, key, cache = get_full_rule(ev, result), ("rule", result.key, degree), ev.context.cache
    if key not in cache:
        cache[key] = reduce_rule(rule, degree)
    return cast("Rule", cache[key])


def _build_rule(result: Distribution) -> Rule:
    if not result.discrete:
        rule = sorted(
            quadrature.build_weighted_rule(
                result.density, result.low, result.high, result.breakpoints
            )
        )
    elif not (mp.isint(result.low) and (mp.isinf(result.high) or mp.isint(result.high))):
        raise UnsupportedError("the ends of the distribution are not whole numbers")
    else:
        rule = []
        for k in count(int(result.low)):
            is_spent = k > 12 and rule[-1:] and abs(rule[-1][1]) < 1e-25
            if k > result.high or is_spent or len(rule) >= MAX_POINTS:
                break
            rule.append((mp.mpf(k), result.density(mp.mpf(k))))
    mass = mp.fsum(weight for _, weight in rule)
    if mass <= 0 or not (result.is_kernel or abs(mass - 1) < ACCURACY / 100):
        raise DomainError
    return [(x, weight / mass) for x, weight in rule if weight > 1e-60 * mass]


def reduce_rule(rule: Rule, degree: int) -> Rule:
    """`degree + 1` points with the same moments up to that degree."""
    if len(rule) <= degree + 1:
        return rule
    require_light_tails(rule, lambda x: x**degree)
    mean = (
        mp.fsum(x * weight for x, weight in rule)
        if degree
        else max(rule, key=lambda point: point[1])[0]
    )
    spread = mp.fsum(w * abs(x - mean) for x, w in rule) if degree else 0
    return _match_moments(
        rule, [mean + spread * (k - mp.mpf(degree) / 2 + 0.125) for k in range(degree + 1)]
    )


def reduce_rule_for_function(rule: Rule, function: Callable[[Real], Real], degree: int) -> Rule:
    """Likewise for the moments of a function, on the heaviest of the rule's own points."""
    require_light_tails(rule, lambda x: function(x) ** degree)
    heights = {x: function(x) for x, _ in rule}
    heaviest = {heights[x]: x for x, _ in sorted(rule, key=lambda point: -point[1])}
    matched = _match_moments([(heights[x], w) for x, w in rule], list(heaviest)[: degree + 1])
    return [(heaviest[height], weight) for height, weight in matched]


def _match_moments(rule: Rule, points: list[Real]) -> Rule:
    return [
        (p, mp.fsum(w * mp.fprod((x - q) / (p - q) for q in points if q != p) for x, w in rule))
        for p in points
    ]


def require_light_tails(rule: Rule, function: Callable[[Real], Real]) -> None:
    """Where a rule is cut off, what it leaves out must not count."""
    typical = 1 + abs(function(max(rule, key=lambda point: point[1])[0]))
    for x, weight in (rule[0], rule[-1]):
        if weight < ACCURACY and abs(weight * function(x)) > typical * ACCURACY / 100:
            raise DomainError


def build_extremum_rule(ev: Evaluator, rule: Rule, size: int, is_largest: bool) -> Rule:
    """For the largest of a sample, whose density is n F^(n−1) f.

    The points are evenly spaced in the quadrature's own variable, so sine integrals give F.
    """
    steps = ev.context.cache.setdefault("sine integrals", [])
    steps += [float(mp.call_mpmath("si", mp.pi * k) / mp.pi) for k in range(len(steps), len(rule))]
    ordered = rule if is_largest else rule[::-1]
    weights = [float(weight) for _, weight in ordered]
    result = []
    for k, (x, weight) in enumerate(ordered):
        below = sum(
            w * (0.5 + (steps[k - j] if j < k else -steps[j - k])) for j, w in enumerate(weights)
        )
        result.append((x, size * max(below, 0.0) ** (size - 1) * weight))
    ev.widen_tolerance(_OF_EXTREMES)
    mass = mp.fsum(weight for _, weight in result)
    return sorted((x, weight / mass) for x, weight in result)
