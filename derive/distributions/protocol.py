"""The interface that every distribution implements, for scalars and for arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace

from sympy import Basic, Expr, S, Symbol
lazy from numpy.random import Generator

from derive.display import Math, Sentence
from derive.ir.axes import Axis
from derive.ir.domains import Domain
lazy from derive.algebra.array_evaluation import Array, ArrayEvaluator
lazy from derive.distributions.discretization import discretize_density, draw_from_grid

type Transform = Callable[[Expr], Expr]


class Distribution(ABC):
    """An immutable distribution of one draw, whose arguments are expressions.

    The arguments may vary along plates. For an array, `support`, `mean` and `variance` describe
    one entry, as an expression along `event_axes`. A quantity without a formula is None.
    """

    @property
    @abstractmethod
    def support(self) -> Domain:
        """The values of one entry. Its bounds may contain parameters."""

    @abstractmethod
    def build_density(self, x: Expr) -> Expr:
        """Return the density or mass at `x` in the support, reduced over the event axes."""

    @abstractmethod
    def map_expressions(self, transform: Transform) -> Distribution:
        """Return this distribution with `transform` applied to each expression that it holds."""

    @abstractmethod
    def build_notation(self) -> Math:
        """Return the right side of a `~` statement."""

    @abstractmethod
    def describe(self) -> Sentence:
        """Return a phrase that completes "x is …"."""

    def build_survival(self, x: Expr) -> Expr | None:
        """Return P(X > `x`) for `x` in the support."""
        return None

    def build_cdf(self, x: Expr) -> Expr | None:
        """Return P(X ≤ `x`) for `x` in the support."""
        survival = self.build_survival(x)
        return None if survival is None else 1 - survival

    def build_constraints(self, x: Expr) -> tuple[Basic, ...]:
        """Return the inequalities, besides `support`, outside of which the density is 0."""
        return ()

    @property
    def regularity(self) -> Basic:
        """The condition on the arguments under which the information gives standard errors."""
        return S.true

    @property
    def has_expectations(self) -> bool:
        """Whether expectations may be derived by integrating the density over `support`."""
        return True

    def draw_samples(
        self, x: Symbol, valuation: ArrayEvaluator, sample_count: int, generator: Generator
    ) -> Array:
        """Return `sample_count` draws of each entry of `x`, along a last axis.

        `valuation` has one value for every other symbol. By default the CDF is inverted
        numerically, and the draws are NaN if no grid resolves the density.
        """
        grid = discretize_density(x, self.build_density(x), self.support, valuation, 1)
        return draw_from_grid(grid, self.support.discrete, sample_count, generator)

    @property
    def event_axes(self) -> tuple[Axis, ...]:
        """The axes of one draw, which are empty for a scalar."""
        return ()

    @property
    def arguments(self) -> Mapping[str, Expr]:
        """The arguments by role, in the standard parameterization."""
        return {}

    @property
    def mean(self) -> Expr | None:
        return None

    @property
    def variance(self) -> Expr | None:
        return None

    @property
    def moment_bound(self) -> Expr | None:
        """The order from which moments are infinite, or None if `mean` and `variance` are not."""
        return None

    @property
    def observed(self) -> Expr | None:
        """For censored data, an expression that is 1 for an exact value and 0 otherwise."""
        return None


def map_bounds(domain: Domain, transform: Transform) -> Domain:
    return replace(domain, low=transform(domain.low), high=transform(domain.high))
