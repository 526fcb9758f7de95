"""The statements of a model, classified by kind and still as syntax."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from derive.errors import Span
from derive.models.binder.syntax.calls import (
    DistributionCall,
    Wrapper,
    iter_expressions,
)
from derive.models.binder.syntax.samples import (
    Sizes,
)
from derive.syntax import tree


class Case(NamedTuple):
    """The `y=0` of `x | y=0`."""

    label: tree.Node
    value: int


@dataclass(frozen=True)
class Draw:
    """`x ~ Normal(mu, v)`. The variable is a symbol or its square."""

    variable: tree.Node
    distribution: DistributionCall
    span: Span
    given: tuple[tree.Node, ...] = ()  # The names after the conditioning bar.
    cases: tuple[Case, ...] = ()
    others: ClassVar[tuple[tree.Node, ...]] = ()
    is_likelihood: ClassVar[bool] = False

    @property
    def expressions(self) -> tuple[tree.Node, ...]:
        return tuple(iter_expressions(self.distribution))


@dataclass(frozen=True)
class Density:
    """`f(x) = …`, or `p(theta) ∝ …`. A joint prior has `others` beside its variable."""

    variable: tree.Node
    head: tree.Symbol
    body: tree.Node
    proportional: bool
    span: Span
    where: tuple[tree.Chain, ...] = ()  # The conditions on the variable that follow it.
    others: tuple[tree.Node, ...] = ()
    given: tuple[tree.Node, ...] = ()  # What its head lists after the variable.
    subject: tree.Node | None = None  # The X of P(X = k); otherwise the variable.
    is_likelihood: bool = False  # `L(theta) = …`: `given` holds its parameters.
    wrappers: tuple[Wrapper, ...] = ()  # From `x ~ Censored(f, …)`, innermost first.
    is_jeffreys: bool = False  # `theta ~ Jeffreys`: `body` is a placeholder.
    cases: ClassVar[tuple[Case, ...]] = ()

    @property
    def expressions(self) -> tuple[tree.Node, ...]:
        return (self.body, *self.where, *(*each.options.values() for each in self.wrappers))

    @property
    def is_cumulative(self) -> bool:
        return self.head.name == "F"


type FactorStatement = Draw | Density


@dataclass
class Statements:
    factors: list[Draw | Density] = field(default_factory=list)
    bounds: list[tree.Chain] = field(default_factory=list)
    known: list[tree.Symbol] = field(default_factory=list)
    estimated: list[tree.Symbol] = field(default_factory=list)  # From `estimate x`.
    data: list[tree.Symbol] = field(default_factory=list)  # From `data x`.
    latent: list[tree.Symbol] = field(default_factory=list)  # From `latent z`.
    predicted: list[tree.Symbol] = field(default_factory=list)  # From `predict x`.
    matrices: list[tree.Symbol] = field(default_factory=list)
    integers: list[tree.Symbol] = field(default_factory=list)
    index_sizes: Sizes = field(default_factory=dict)
    lengths: dict[str, int] = field(default_factory=dict)  # Of vectors written as components.
    observations: list[tuple[tree.Node, tree.Node]] = field(default_factory=list)
    implied: dict[tree.Symbol, tree.Node] = field(default_factory=dict)  # By an equation.

    @property
    def sizes(self) -> dict[str, str]:
        return {key: size for key, size in self.index_sizes.items() if isinstance(size, str)}

    @property
    def numeric_sizes(self) -> dict[str, tree.Number]:
        return {key: size for key, size in self.index_sizes.items() if not isinstance(size, str)}
