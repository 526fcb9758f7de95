"""The registry entry for a family of distributions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from sympy import Basic, Expr, Symbol

from derive.display import Math, Word
from derive.ir.axes import Axis
from derive.ir.domains import BINARY, REAL, Domain

Shape = Literal["scalar", "vector", "simplex", "covariance"]

_X = Symbol("x")


@dataclass(frozen=True)
class Convention:
    """One way to give an argument: a normal's spread as its variance, or as `sd=`."""

    role: str
    keywords: tuple[str, ...]
    range: Domain = REAL
    # The argument in the family's own convention, from the given value and the first argument.
    standard: Callable[[Expr, Expr], Expr] = lambda value, first: value


@dataclass(frozen=True)
class Argument:
    """An argument of a family. Passed by position, it has its first convention."""

    symbol: Expr  # The conventional symbol.
    conventions: tuple[Convention, ...]
    default: Expr | None = None
    shape: Shape = "scalar"

    @property
    def role(self) -> str:
        return self.conventions[0].role

    @property
    def range(self) -> Domain:
        return self.conventions[0].range


@dataclass(frozen=True)
class Kernel:
    """The log density as a linear combination of `terms`, by which a posterior is recognised.

    `arguments` maps the coefficients to the family's arguments. With `has_lower_bound`, it first
    takes the lower bound of the support. For a vector, each term is summed over its entries.
    """

    terms: Callable[[Expr], tuple[Expr, ...]]
    arguments: Callable[..., tuple[Expr, ...]]
    has_lower_bound: bool = False


@dataclass(frozen=True)
class Family:
    """A density with its support and moments.

    Each function takes the point x if it has one, then the arguments, then the event axes.
    """

    name: str
    aliases: tuple[str, ...]
    words: str  # The name in a sentence.
    arguments: tuple[Argument, ...]
    support: Domain | Callable[..., Domain]
    density: Callable[..., Expr]
    survival: Callable[..., Expr] | None = None  # P(X > x), for x in the support.
    mean: Callable[..., Expr] | None = None  # None where there is none, or no formula.
    variance: Callable[..., Expr] | None = None
    finite_moments: Callable[..., Expr] | None = None  # Only moments below this order exist.
    requirement: Callable[..., Basic] | None = None  # A constraint between the arguments.
    requirement_message: str = "the lower end must be below the upper end"
    # Inequalities in x that restrict `support`, where no one interval holds for all arguments.
    constraints: Callable[..., tuple[Basic, ...]] | None = None
    # The condition on the arguments under which the information gives standard errors.
    regularity: Callable[..., Basic] | None = None
    has_expectations: bool = True  # They may be derived by integrating `density` over `support`.
    kernel: Kernel | None = None
    # Only for a vector: takes a NumPy generator, an earlier draw of the right shape, and the
    # arguments as arrays, all with their event axes last.
    sample: Callable[..., Any] | None = None
    gaussian: bool = False  # The log density is quadratic in x − mean.
    is_count_vector: bool = False  # One draw may hold the counts of the whole sample.
    variable: Expr = _X
    axes: tuple[Axis, ...] = ()  # The event axes along which `variable` and `symbols` are written.
    shape: Shape = "scalar"  # Of one draw.
    may_reach_ends: bool = False  # Some arguments make the density positive at an open end.
    symbol: Math | None = None  # The displayed name, if it is not the name upright.

    @property
    def display_name(self) -> Math:
        return self.symbol or Word(self.name)

    @property
    def symbols(self) -> tuple[Expr, ...]:
        return tuple(argument.symbol for argument in self.arguments)

    @property
    def takes_arrays(self) -> bool:
        return bool(self.axes)

    @property
    def draws_labels(self) -> bool:
        """Whether a draw is binary, or is a position on the axis of a vector argument."""
        return self.support == BINARY or (self.takes_arrays and self.shape == "scalar")

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(argument.role for argument in self.arguments)})"

    def get_support(self, *arguments: Expr) -> Domain:
        return self.support if isinstance(self.support, Domain) else self.support(*arguments)

    def convention(self, keyword: str) -> tuple[int, Convention] | None:
        """Return the position of the argument that `keyword` names, and its convention."""
        for position, argument in enumerate(self.arguments):
            for convention in argument.conventions:
                if keyword in convention.keywords:
                    return position, convention
        return None
