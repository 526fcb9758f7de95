"""Distributions that are built from another one. Each combinator is one class."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from sympy import (
    Add,
    And,
    Basic,
    Dummy,
    Eq,
    Expr,
    Gt,
    Le,
    Lt,
    Mul,
    Pow,
    S,
    binomial,
    factorial,
    gamma,
    loggamma,
)

from derive import limits
from derive.display import Call, Interval, Math, Relation, Sentence, Word
from derive.distributions.protocol import Distribution, Transform, map_bounds
from derive.errors import DeriveError, Span
from derive.ir.domains import EXTENDED_REAL, Domain
from derive.ir.functions import BetaCdf, Indicator, Mask
lazy from derive.algebra.array_evaluation import EvaluationError

_MAX_EXPLICIT_TERMS = 20


class MissingSurvivalError(Exception):
    """A combinator needs the survival function of a distribution that has no formula for it."""


@dataclass(frozen=True)
class Combinator(Distribution):
    inner: Distribution

    @property
    def support(self) -> Domain:
        return self.inner.support

    @property
    def arguments(self) -> Mapping[str, Expr]:
        return self.inner.arguments

    @property
    def regularity(self) -> Basic:
        return self.inner.regularity

    @property
    def has_expectations(self) -> bool:
        return self.inner.has_expectations

    def build_constraints(self, x: Expr) -> tuple[Basic, ...]:
        return self.inner.build_constraints(x)

    def _build_inner_survival(self, x: Expr) -> Expr:
        if (survival := self.inner.build_survival(x)) is None:
            raise MissingSurvivalError
        return survival


@dataclass(frozen=True)
class Censored(Combinator):
    """Where `flag` equals `censored_value`, the draw exceeds the datum; with `is_left`, it is at
    most the datum."""

    flag: Expr
    censored_value: int = 0
    is_left: bool = False

    @property
    def observed(self) -> Expr:
        return 1 - self.flag if self.censored_value else self.flag

    def build_density(self, x: Expr) -> Expr:
        survival = self._build_inner_survival(x)
        tail = 1 - survival if self.is_left else survival
        # At a closed end of the support the tail of an exact value is 0, and has no log.
        _, is_closed = self.support.get_bound(1 if self.is_left else -1)
        weight = Mask(Eq(self.flag, self.censored_value)) if is_closed else 1 - self.observed
        return self.inner.build_density(x) ** self.observed * tail**weight

    def draw_samples(self, *arguments: object) -> NoReturn:
        raise EvaluationError("the distribution of the censoring times is not specified")

    def map_expressions(self, transform: Transform) -> Censored:
        inner = self.inner.map_expressions(transform)
        return Censored(inner, transform(self.flag), self.censored_value, self.is_left)

    def build_notation(self) -> Math:
        name = "LeftCensored" if self.is_left else "Censored"
        return Call(Word(name), self.inner.build_notation(), self.observed)

    def describe(self) -> Sentence:
        bound = "at most the recorded one" if self.is_left else "larger"
        return (
            t"{self.inner.describe()}, but where {Relation(self.flag, self.censored_value)} "
            t"it is censored: the true value is only known to be {bound}"
        )


@dataclass(frozen=True)
class IntervalCensored(Combinator):
    """The draw lies from `lower` to `upper`, both included. The factor's variable is `lower`."""

    lower: Expr
    upper: Expr

    @property
    def support(self) -> Domain:
        return EXTENDED_REAL

    @property
    def observed(self) -> Expr:
        return Indicator(Eq(self.lower, self.upper, evaluate=False))

    def build_density(self, x: Expr) -> Expr:
        support, upper = self.inner.support, self.upper
        above_lower = self._build_inner_survival(x - int(support.discrete))
        above_upper = self._build_inner_survival(upper)
        is_wide = Lt(x, upper, evaluate=False)
        has_lower = Gt(x, support.low, evaluate=False)
        has_upper = Lt(upper, support.high, evaluate=False)
        cases = {
            Eq(x, upper, evaluate=False): self.inner.build_density(x),
            And(is_wide, has_lower, has_upper): above_lower - above_upper,
            And(is_wide, has_lower, Le(support.high, upper, evaluate=False)): above_lower,
            And(is_wide, Le(x, support.low, evaluate=False), has_upper): 1 - above_upper,
        }
        return Mul(*(mass ** Mask(condition) for condition, mass in cases.items()))

    def build_constraints(self, x: Expr) -> tuple[Basic, ...]:
        """Return the constraints of `inner` at each bound that is finite."""
        masks = {x: Gt(x, S.NegativeInfinity), self.upper: Lt(self.upper, S.Infinity)}
        return tuple(
            type(relation)(
                Mask(is_finite) * (relation.lhs - relation.rhs - 1) + 1, 0, evaluate=False
            )
            for end, is_finite in masks.items()
            for relation in self.inner.build_constraints(end)
        )

    def draw_samples(self, *arguments: object) -> NoReturn:
        raise EvaluationError("the distribution of the censoring intervals is not specified")

    def map_expressions(self, transform: Transform) -> IntervalCensored:
        inner = self.inner.map_expressions(transform)
        return IntervalCensored(inner, transform(self.lower), transform(self.upper))

    def build_notation(self) -> Math:
        return Call(Word("IntervalCensored"), self.inner.build_notation(), self.lower, self.upper)

    def describe(self) -> Sentence:
        return t"{self.inner.describe()}, but only known to lie from {self.lower} to {self.upper}"


@dataclass(frozen=True)
class Truncated(Combinator):
    """`inner` conditional on lying in `domain`, which is a subinterval of its support."""

    domain: Domain

    @property
    def support(self) -> Domain:
        return self.domain

    def build_density(self, x: Expr) -> Expr:
        return self.inner.build_density(x) / self._mass

    @property
    def has_expectations(self) -> bool:
        return self.inner.has_expectations and not self._mass.has(BetaCdf)

    def build_constraints(self, x: Expr) -> tuple[Basic, ...]:
        """A continuous tail has a formula only at points that meet the constraints of `inner`."""
        ends = [] if self.domain.discrete else [end for end, _, _ in self.domain.finite_bounds]
        relations = (*self.inner.build_constraints(point) for point in (x, *ends))
        return tuple(relation for relation in relations if relation.free_symbols)

    def build_survival(self, x: Expr) -> Expr | None:
        survival = self.inner.build_survival(x)
        return None if survival is None else (survival - self._upper_tail) / self._mass

    def map_expressions(self, transform: Transform) -> Truncated:
        return Truncated(self.inner.map_expressions(transform), map_bounds(self.domain, transform))

    def build_notation(self) -> Math:
        inner = self.inner.build_notation()
        return Call(Word("Truncated"), inner, self.domain.low, self.domain.high)

    def describe(self) -> Sentence:
        return t"{self.inner.describe()}, seen only if it is in {Interval(self.domain)}"

    @cached_property
    def _upper_tail(self) -> Expr:
        is_cut = self.domain.high != self.inner.support.high
        return self._build_tail(self.domain.high) if is_cut else S.Zero

    @cached_property
    def _mass(self) -> Expr:
        if self._upper_tail != 0 and self.domain.members:
            return self._sum_masses(self.domain.members)
        if self.domain.low == self.inner.support.low:
            return 1 - self._upper_tail
        return self._build_tail(self.domain.low - int(self.domain.discrete)) - self._upper_tail

    def _build_tail(self, point: Expr) -> Expr:
        """Return P(X > `point`), as an explicit sum if that is short and the tail is no power."""
        x, support = Dummy("x"), self.inner.support
        survival, count = self.inner.build_survival(x), point - support.low + 1
        is_short = support.integer and count.is_Integer and count <= _MAX_EXPLICIT_TERMS
        if is_short and not (survival is not None and survival.is_Pow):
            return 1 - self._sum_masses(support.low + k for k in range(count))
        return substitute_point(self._build_inner_survival(x), x, point)

    def _sum_masses(self, points: Iterable[Expr]) -> Expr:
        x = Dummy("x")
        density = self.inner.build_density(x)
        return Add(*(substitute_point(density, x, point) for point in points))


def substitute_point(expr: Expr, x: Expr, point: Expr, span: Span | None = None) -> Expr:
    """Return `expr` at `x` = `point`, unless SymPy would expand a huge power or factorial."""
    exponents = [power.exp for power in expr.atoms(Pow) if power.base.is_number]
    counts = [*call.args for call in expr.atoms(binomial, factorial, gamma, loggamma)]
    is_large = point.is_Number and abs(point) > limits.POWER
    if is_large and any(part.free_symbols == {x} for part in exponents + counts):
        raise DeriveError(f"a power or a factorial may be {limits.POWER:,} at most", span=span)
    return expr.xreplace({x: point})
