"""Distributions with a point mass at zero."""

from dataclasses import dataclass, replace
from typing import ClassVar, NoReturn

from sympy import Dummy, Eq, Expr, Gt, S

from derive.display import Call, Math, Sentence, Word
from derive.distributions.combinators import Combinator
from derive.distributions.protocol import Transform
from derive.ir.domains import Domain
from derive.ir.functions import Indicator, Mask
lazy from derive.algebra.array_evaluation import EvaluationError


@dataclass(frozen=True)
class ZeroModified(Combinator):
    """A mixture of a point mass at 0, with `weight`, and a distribution on non-negative values."""

    weight: Expr
    name: ClassVar[str]

    @property
    def support(self) -> Domain:
        return self.inner.support.replace_bound(1, S.Zero, closed=True)

    @property
    def has_expectations(self) -> bool:
        return False

    @property
    def zero_mass(self) -> Expr:
        """P(X = 0)."""
        return self.weight

    @property
    def inner_scale(self) -> Expr:
        """The factor by which the density of `inner` is multiplied at positive values."""
        return 1 - self.weight

    @property
    def mean(self) -> Expr | None:
        return None if self.inner.mean is None else self.inner_scale * self.inner.mean

    @property
    def variance(self) -> Expr | None:
        mean, variance, scale = self.inner.mean, self.inner.variance, self.inner_scale
        if mean is None or variance is None:
            return None
        return scale * (variance + (1 - scale) * mean**2)

    @property
    def moment_bound(self) -> Expr | None:
        return self.inner.moment_bound

    @property
    def _inner_zero_mass(self) -> Expr:
        support, x = self.inner.support, Dummy("x")
        has_zero = support.discrete and support.low == 0
        return self.inner.build_density(x).xreplace({x: S.Zero}) if has_zero else S.Zero

    def build_density(self, x: Expr) -> Expr:
        positive = self.inner_scale * self.inner.build_density(x)
        return self.zero_mass ** Indicator(Eq(x, 0)) * positive ** Mask(Gt(x, 0))

    def build_survival(self, x: Expr) -> Expr | None:
        survival = self.inner.build_survival(x) if self.inner.support.low == 0 else None
        return None if survival is None else self.inner_scale * survival

    def draw_samples(self, *arguments: object) -> NoReturn:
        raise EvaluationError("a distribution with a point mass has no sampler")

    def map_expressions(self, transform: Transform) -> ZeroModified:
        inner = self.inner.map_expressions(transform)
        return replace(self, inner=inner, weight=transform(self.weight))

    def build_notation(self) -> Math:
        return Call(Word(self.name), self.inner.build_notation(), self.weight)


class ZeroInflated(ZeroModified):
    name = "ZeroInflated"

    @property
    def zero_mass(self) -> Expr:
        return self.weight + (1 - self.weight) * self._inner_zero_mass

    def describe(self) -> Sentence:
        return t"zero with probability {self.weight}, and otherwise {self.inner.describe()}"


class Hurdle(ZeroModified):
    name = "Hurdle"

    @property
    def inner_scale(self) -> Expr:
        return (1 - self.weight) / (1 - self._inner_zero_mass)

    def describe(self) -> Sentence:
        return (
            t"zero with probability {self.weight}, and otherwise {self.inner.describe()}, "
            t"conditional on being positive"
        )
