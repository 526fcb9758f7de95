"""A distribution with numeric arguments, with the methods of a frozen SciPy distribution."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Add, And, Basic, Expr, Mul, Or, S, Symbol

from derive.algebra.array_evaluation import ArrayEvaluator
from derive.algebra.differentiation import differentiate
from derive.distributions.protocol import Distribution
from derive.errors import DeriveError
from derive.ir.functions import NormalCdf, Sigmoid
from derive.runtime.checks import Array

POINT = Symbol("point of evaluation")
_MAX_SUMMED_VALUES = 20_000_000


def freeze_distribution(
    distribution: Distribution, evaluate: Callable[[Basic], Array]
) -> FrozenDistribution:
    """Return the scalar `distribution` with numbers. `evaluate` gives those of an expression,
    with one entry for each row."""
    values: dict[Basic, tuple[Symbol, Array]] = {}

    def extract(expr: Basic) -> Basic:
        if not expr.free_symbols or expr == POINT:
            return expr
        # A power or a product stays whole, so that it can be evaluated in log space.
        is_structure = isinstance(expr, Mul) or not isinstance(expr, Expr) or expr.is_Pow
        if expr.has(POINT) or is_structure or (expr.is_Function and not expr.is_Piecewise):
            return expr.func(*map(extract, expr.args))
        if expr not in values:
            values[expr] = Symbol(f"value {len(values)}"), evaluate(expr)
        return values[expr][0]

    def extract_optional(expr: Expr | None) -> Expr | None:
        return None if expr is None else extract(expr)

    support = distribution.support
    inside = And(*support.build_relations(POINT), *distribution.build_constraints(POINT))
    listed = Or(*(S(POINT - value) ** 2 <= 0 for value in support.values))
    formulas = _Formulas(
        extract(distribution.build_density(POINT)),
        extract_optional(distribution.build_survival(POINT)),
        extract(And(inside, listed) if support.values else inside),
        extract(support.low),
        extract(support.high),
        extract_optional(distribution.mean),
        extract_optional(distribution.variance),
        extract(S.Infinity if distribution.moment_bound is None else distribution.moment_bound),
    )
    kind = FrozenDiscrete if support.integer else FrozenContinuous
    if support.values:
        if not all(value.is_Integer for value in support.values):
            raise DeriveError("a fitted mass function needs a support of integers")
        kind = FrozenDiscrete
    return kind(formulas, {symbol.name: value for symbol, value in values.values()})


@dataclass(frozen=True)
class _Formulas:
    density: Expr
    survival: Expr | None
    is_inside: Basic
    low: Expr
    high: Expr
    mean: Expr | None
    variance: Expr | None
    moment_bound: Expr


class FrozenDistribution:
    """One distribution, or one for each row. An argument of a method broadcasts with `shape`."""

    def __init__(self, formulas: _Formulas, values: Mapping[str, Array]) -> None:
        self._formulas, self._values = formulas, values
        self.shape = np.broadcast_shapes(*map(np.shape, values.values()))

    def support(self) -> tuple[Array, Array]:
        """Return bounds outside of which there is no mass."""
        return self._evaluate(self._formulas.low), self._evaluate(self._formulas.high)

    def mean(self) -> Array:
        return self._compute_moment(self._formulas.mean, 1)

    def var(self) -> Array:
        return self._compute_moment(self._formulas.variance, 2)

    def std(self) -> Array:
        return np.sqrt(self.var())

    def cdf(self, x: Any) -> Array:
        return self._compute_tail(x, is_upper=False)

    def sf(self, x: Any) -> Array:
        return self._compute_tail(x, is_upper=True)

    def ppf(self, q: Any) -> Array:
        """Return the least x with `cdf(x)` ≥ `q`, by bisection."""
        q, low, high = np.broadcast_arrays(np.asarray(q, float), *self.support())
        is_open = (q > 0) & (q < 1)
        quantiles = self._invert_cdf(np.where(is_open, q, 0.5), low, high)
        return np.select([is_open, q == 0, q == 1], [quantiles, low, high], np.nan)[()]

    def median(self) -> Array:
        return self.ppf(0.5)

    def interval(self, confidence: float) -> tuple[Array, Array]:
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        """Return draws. `size` is their whole shape, which by default is `shape`."""
        generator = np.random.default_rng(random_state)
        return self.ppf(generator.random(self.shape if size is None else size))

    def _invert_cdf(self, q: Array, low: Array, high: Array) -> Array:
        """Bisect the doubles by their rank, which takes 64 steps at any scale."""
        limit = np.finfo(float).max ** 0.25
        left, right = (_rank_floats(np.clip(end, -limit, limit)) for end in (low, high))
        left = left - 1
        for _ in range(64):
            middle = (left >> 1) + (right >> 1) + ((left | right) & 1)
            is_reached = self.cdf(_rank_floats(middle).view(float)) >= q
            left, right = np.where(is_reached, left, middle), np.where(is_reached, middle, right)
        return _rank_floats(right).view(float)

    def _compute_tail(self, x: Any, is_upper: bool) -> Array:
        x, formulas = np.asarray(x, float), self._formulas
        if (survival := formulas.survival) is None:
            raise DeriveError("the distribution function of this distribution has no formula")
        is_symmetric = isinstance(survival, NormalCdf | Sigmoid)
        cdf = survival.func(-survival.args[0]) if is_symmetric else 1 - survival
        tail = self._evaluate(survival if is_upper else cdf, x)
        is_above = x >= self.support()[1]
        is_below = (x < self.support()[0]) | (x == -np.inf)
        for is_violated, direction in self._list_violations(x):
            is_below = is_below | (is_violated & (direction > 0))
            is_above = is_above | (is_violated & (direction < 0))
        ends = [1.0 * is_upper, 1.0 - is_upper]
        return np.select([is_below, is_above], ends, np.clip(tail, 0, 1))[()]

    def _list_violations(self, x: Array) -> list[tuple[Array, Array]]:
        """Return where each strict constraint fails, and the slope of its slack."""
        return [
            (self._evaluate(slack, x) <= 0, self._evaluate(slope, x))
            for slack, slope in self._strict_slacks
        ]

    @cached_property
    def _strict_slacks(self) -> list[tuple[Expr, Expr]]:
        relations = And.make_args(self._formulas.is_inside)
        strict = (each for each in relations if getattr(each, "rel_op", "") in ("<", ">"))
        slacks = (Add(each.gts, -each.lts) for each in strict)
        return [(slack, differentiate(slack, POINT)) for slack in slacks]

    def _compute_moment(self, formula: Expr | None, order: int) -> Array:
        exists = self._evaluate(self._formulas.moment_bound) > order
        if formula is None and exists.any():
            raise DeriveError(f"the {('mean', 'variance')[order - 1]} has no formula")
        return np.where(exists, self._evaluate(S.NaN if formula is None else formula), np.nan)[()]

    def _compute_log_density(self, x: Any) -> Array:
        is_outside = (self._evaluate(self._formulas.is_inside, x) == 0) | np.isinf(x)
        log_density = self._evaluate(self._formulas.density, x, in_logs=True)
        return np.select([np.isnan(x), is_outside], [np.nan, -np.inf], log_density)[()]

    def _evaluate(self, expr: Basic, x: Any = 0.0, in_logs: bool = False) -> Array:
        arrays = np.broadcast_arrays(np.asarray(x, float), *self._values.values())
        names = (POINT.name, *self._values)
        evaluator = ArrayEvaluator(dict(zip(names, map(np.ravel, arrays), strict=True)), {})
        result = evaluator.evaluate_log(expr) if in_logs else evaluator.evaluate(expr)
        return np.broadcast_to(result, arrays[0].size).reshape(arrays[0].shape)[()]


class FrozenContinuous(FrozenDistribution):
    def logpdf(self, x: Any) -> Array:
        return self._compute_log_density(x)

    def pdf(self, x: Any) -> Array:
        return np.exp(self.logpdf(x))


class FrozenDiscrete(FrozenDistribution):
    def logpmf(self, x: Any) -> Array:
        return np.where(np.floor(x) < x, -np.inf, self._compute_log_density(x))[()]

    def pmf(self, x: Any) -> Array:
        return np.exp(self.logpmf(x))

    def _compute_tail(self, x: Any, is_upper: bool) -> Array:
        x = np.floor(x)
        if self._formulas.survival is not None:
            return super()._compute_tail(x, is_upper)
        x, low, high = np.broadcast_arrays(x, *self.support())
        count = np.max(np.minimum(x, high) - low, where=x < high, initial=0) + 1
        if not count * x.size <= _MAX_SUMMED_VALUES:
            raise DeriveError("the distribution function has no formula, and too many terms")
        points = low + np.arange(count).reshape(-1, *[1] * x.ndim)
        cdf = np.sum(self.pmf(points) * (points <= x), axis=0).clip(0, 1)
        cdf = np.select([np.isnan(x), x >= high], [np.nan, 1], cdf)[()]
        return 1 - cdf if is_upper else cdf

    def _invert_cdf(self, q: Array, low: Array, high: Array) -> Array:
        left, right = np.maximum(low, -(2.0**53)) - 1, np.maximum(low, 0.0)
        while (is_short := (self.cdf(right) < q) & (right < np.minimum(high, 2.0**53))).any():
            right = np.where(is_short, np.minimum(2 * right + 1, high), right)
        while (right - left > 1).any():
            middle = np.ceil((left + right) / 2)
            is_reached = self.cdf(middle) >= q
            left, right = np.where(is_reached, left, middle), np.where(is_reached, middle, right)
        return right


def _rank_floats(values: Array) -> Array:
    """Map doubles to integers in the same order. Applied to those, return the doubles' bits."""
    bits = np.asarray(values).view(np.int64)
    return np.asarray(bits ^ ((bits >> 63) & np.iinfo(np.int64).max))
