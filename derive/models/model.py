"""A model: its variables, and the factors of its joint density."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from sympy import Basic, Expr, Symbol

from derive.display import Math, Sentence
from derive.distributions.coupled import Coupled
from derive.distributions.family import Family
from derive.distributions.parametric import Parametric
from derive.distributions.protocol import Distribution
from derive.distributions.typed import Jeffreys
from derive.errors import Span
from derive.ir.axes import Axis
from derive.ir.domains import REAL, Domain, find_domain
from derive.ir.variables import Gather, contains_any, iter_references
from derive.models.variable import Role, Structure, Variable

Method = Literal["mle", "map", "moments"]

# The variable of a typed likelihood, whose data are not named.
PLACEHOLDER = Symbol("data")


@dataclass(frozen=True)
class Factor:
    """The distribution of one observation, or one prior.

    It contributes the product of `density` over its first plate. Any further plates are already
    reduced inside `density`, while `distribution` is that of one entry. A scalar prior has no
    plate, and neither has one draw of a whole vector, such as multinomial counts.
    """

    variable: Symbol
    distribution: Distribution
    density: Expr  # Normalised, and valid on the support. Censoring and truncation are in it.
    support: Domain  # Its ends may hold parameters.
    plates: tuple[Axis, ...]
    statement: Math  # As a formula that the checker reads: x_i ~ N(μ, σ²).
    reading: Sentence  # How it was understood, as a phrase: "normal with mean μ and …".
    span: Span

    def replace_distribution(self, distribution: Distribution) -> Factor:
        """Return this factor with `distribution`, and with its density and support."""
        density, support = distribution.build_density(self.variable), distribution.support
        return replace(self, distribution=distribution, density=density, support=support)

    @property
    def plate(self) -> Axis | None:
        return self.plates[0] if self.plates else None

    @property
    def entry(self) -> Family | None:
        """The family, unless the distribution is typed or built by a combinator."""
        return self.distribution.family if isinstance(self.distribution, Parametric) else None

    @property
    def family(self) -> str | None:
        """The name of `entry`, for display. No strategy may depend on it."""
        return self.entry.name if self.entry else None

    @property
    def arguments(self) -> Mapping[str, Expr]:
        return self.distribution.arguments

    @property
    def observed(self) -> Expr | None:
        return self.distribution.observed

    @property
    def is_coupled(self) -> bool:
        """Whether `density` is only a part of a joint density, and not that of one draw."""
        return isinstance(self.distribution, Coupled)

    @property
    def is_gaussian(self) -> bool:
        return self.entry is not None and self.entry.gaussian

    @property
    def lagged(self) -> set[Gather]:
        """The earlier values of a series on which it depends."""
        references = iter_references(Basic(self.density, self.support.low, self.support.high))
        return {each for each in references if isinstance(each, Gather) and each.lag}


@dataclass(frozen=True)
class Reference:
    """The entries of `parameter` at the first position of `axis` are fixed at `value`, 0 or 1.

    That loses no distribution, since `partner` or the normalisation takes up the difference.
    """

    parameter: Gather
    axis: Axis
    value: Expr
    partner: Symbol | None


@dataclass(frozen=True)
class Model:
    """Everything that a derivation starts from.

    Arrays are `Gather`s: data x_i, X_ij and c_k, and also vector parameters and constants such as
    beta_j, p_k, alpha_k and Sigma_jl. The rows of X beta are `ReduceSum(X_ij * beta_j, j)`.
    """

    text: str
    method: Method
    likelihood: tuple[Factor, ...]
    priors: tuple[Factor, ...]  # Empty for an MLE.
    # Each array once. Drawn data come first, and parameters are in order of appearance. The sizes
    # of axes are not variables.
    variables: tuple[Variable, ...]
    # Inequalities that are no range of one symbol, such as a < b, or a + b t_i > 0 for every i.
    requirements: tuple[Basic, ...] = ()
    # The names for which an equation was solved: the c of a + b + c = 1, with its value.
    implied: Mapping[Symbol, Expr] = field(default_factory=dict)
    # The known binomial trial counts. A fit accepts one number, or one for each row.
    trial_counts: tuple[str, ...] = ()
    declared_parameters: frozenset[str] = frozenset()  # The names in `estimate` statements.
    references: tuple[Reference, ...] = ()
    is_m_step: bool = False  # The objective is an expectation, and the factors are weighted.
    asks_for_predictive: bool = False  # By `predict x`, or by a draw of `x_new`.
    # Data that the text lists, by name, as nested tuples of exact numbers.
    observed_data: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    # Values that the text gives to a size, or to an expression in reductions of the data.
    observed_statistics: Mapping[Expr, Expr] = field(default_factory=dict)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.likelihood + self.priors

    @property
    def has_pending_priors(self) -> bool:
        """Whether a Jeffreys prior still has a placeholder for its density."""
        return any(isinstance(factor.distribution, Jeffreys) for factor in self.priors)

    @cached_property
    def data(self) -> tuple[Gather, ...]:
        return self._get_symbols(Role.OBSERVED)

    @cached_property
    def parameters(self) -> tuple[Symbol, ...]:
        return self._get_symbols(Role.PARAMETER)

    @cached_property
    def constants(self) -> tuple[Symbol, ...]:
        return self._get_symbols(Role.CONSTANT)

    @cached_property
    def latents(self) -> tuple[Symbol, ...]:
        """The unobserved random variables. Their factors are in `likelihood`."""
        return self._get_symbols(Role.LATENT)

    @cached_property
    def ranges(self) -> Mapping[Symbol, Domain]:
        """The domain of each variable that is not the real line."""
        return {each.symbol: each.domain for each in self.variables if each.domain != REAL}

    @cached_property
    def simplexes(self) -> tuple[Gather, ...]:
        return tuple(v.symbol for v in self.variables if v.structure is Structure.SIMPLEX)

    @cached_property
    def covariances(self) -> tuple[Gather, ...]:
        return tuple(v.symbol for v in self.variables if v.structure is Structure.COVARIANCE)

    @cached_property
    def labels(self) -> Mapping[Gather, Axis]:
        return {v.symbol: v.level_axis for v in self.variables if v.level_axis is not None}

    def _get_symbols(self, role: Role) -> tuple[Symbol, ...]:
        return tuple(variable.symbol for variable in self.variables if variable.role is role)

    def replace_variables(self, role: Role, symbols: Iterable[Symbol]) -> Model:
        """Return this model with exactly `symbols` in `role`. Each keeps its domain, or is real."""
        existing = {variable.symbol: variable for variable in self.variables}
        new = {s: replace(existing.get(s) or Variable(s, role), role=role) for s in symbols}
        kept = (v for v in self.variables if v.role is not role and v.symbol not in new)
        return replace(self, variables=(*kept, *new.values()))

    def replace_domains(self, domains: Mapping[Symbol, Domain]) -> Model:
        """Return this model with the domain in `domains` for each variable that has one there."""
        variables = (replace(v, domain=domains.get(v.symbol, v.domain)) for v in self.variables)
        return replace(self, variables=tuple(variables))

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return self.data + self.parameters + self.constants

    @property
    def has_observed_values(self) -> bool:
        """Whether the model states data or a statistic. A sample size alone is neither."""
        return bool(self.observed_data) or any(each.args for each in self.observed_statistics)

    @property
    def has_single_observation(self) -> bool:
        """Whether the model has exactly one row of data, as with `X = 6` or `n = 1`."""
        if not self.has_observed_values:
            sizes = {factor.plate and factor.plate.size for factor in self.likelihood}
            return all(self.observed_statistics.get(size) == 1 for size in sizes)
        listed = self.observed_data.values()
        return bool(listed) and all(len(rows) == 1 for rows in listed)

    def has_moving_support(self, factor: Factor) -> bool:
        """Whether a bound of the factor's support depends on a parameter."""
        return any(contains_any(end, self.parameters) for end in factor.support.free_symbols)

    def get_domain(self, symbol: Symbol) -> Domain:
        return find_domain(self.ranges, symbol)
