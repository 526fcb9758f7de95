"""A distribution that is given by a formula for its density."""

from dataclasses import dataclass, replace

from sympy import Add, Dummy, Expr, Lt, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.integration import integrate_exactly
from derive.display import Math, Sentence
from derive.distributions.protocol import Distribution, Transform, map_bounds
from derive.ir.domains import Domain
from derive.ir.functions import Indicator


@dataclass(frozen=True)
class Typed(Distribution):
    """`density` is an expression in `variable`, valid on `domain`. A prior's may be improper."""

    variable: Symbol
    density: Expr
    domain: Domain
    survival: Expr | None = None  # P(X > `variable`), if it has been derived.

    @property
    def support(self) -> Domain:
        return self.domain

    def build_density(self, x: Expr) -> Expr:
        return self.density.xreplace({self.variable: x})

    def build_survival(self, x: Expr) -> Expr | None:
        return None if self.survival is None else self.survival.xreplace({self.variable: x})

    def derive_survival(self, assumptions: Assumptions) -> Typed:
        """Return this distribution with its survival function, if that has a closed form."""
        x, point, domain = self.variable, Dummy("point"), self.domain
        if domain.members:
            masses = (self.build_density(k) * Indicator(Lt(x, k)) for k in domain.members)
            return replace(self, survival=Add(*masses))
        inside = assumptions.assume(ranges={point: domain.interior})
        tail = domain.replace_bound(1, point + int(domain.discrete), closed=True)
        integral = integrate_exactly(self.density, x, tail, inside)
        if integral is None or integral.conditions or integral.value.is_infinite:
            return self
        return replace(self, survival=integral.value.xreplace({point: x}))

    def map_expressions(self, transform: Transform) -> Typed:
        domain = map_bounds(self.domain, transform)
        survival = None if self.survival is None else transform(self.survival)
        return Typed(transform(self.variable), transform(self.density), domain, survival)

    def build_notation(self) -> Math:
        return self.density

    def describe(self) -> Sentence:
        kind = "mass function" if self.domain.discrete else "density"
        return t"drawn from the {kind} {self.density}"


@dataclass(frozen=True)
class Jeffreys(Typed):
    """A Jeffreys prior whose density is not derived yet. It is joint over `group`."""

    group: tuple[Symbol, ...] = ()

    def map_expressions(self, transform: Transform) -> Jeffreys:
        return self
