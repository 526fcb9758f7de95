"""A named quantity of a model, with its role, its shape and its domain."""

from dataclasses import dataclass
from enum import Enum

from sympy import Symbol

from derive.ir.axes import Axis
from derive.ir.domains import REAL, Domain
from derive.ir.variables import Indexed, get_name


class Role(Enum):
    OBSERVED = "observed"
    PARAMETER = "parameter"
    CONSTANT = "constant"
    LATENT = "latent"


class Structure(Enum):
    """A constraint that ties the entries of an array together."""

    SIMPLEX = "simplex"  # The entries sum to one along the last axis.
    COVARIANCE = "covariance"  # Symmetric and positive definite in the last two axes.


@dataclass(frozen=True)
class Variable:
    symbol: Symbol  # For an array, the entry at its declared axes.
    role: Role
    # The values of one entry. For data, it omits any bound that depends on a parameter.
    domain: Domain = REAL
    structure: Structure | None = None
    # For labels, the axis whose levels are their sorted distinct values. In expressions they are
    # codes, counted from 0. Arrays with the same level axis share their levels.
    level_axis: Axis | None = None

    @property
    def name(self) -> str:
        return get_name(self.symbol)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.symbol.axes if isinstance(self.symbol, Indexed) else ()
