"""A score equation and its answer."""

from dataclasses import dataclass

from sympy import Expr, Symbol

from derive.estimation.analysis.bounds import Bounds
from derive.estimation.analysis.conditions import SideConditions


@dataclass(frozen=True)
class Root:
    """The maximiser. The `free` root is the one before it is clipped to the range."""

    value: Expr
    free: Expr
    kind: str  # What kind of equation it solves, for the sentence that introduces it.
    textbook: Expr | None = None


@dataclass(frozen=True)
class Equation:
    """`core = 0`, to be solved for `parameter` within `bounds`."""

    core: Expr
    parameter: Symbol
    bounds: Bounds
    needs: SideConditions
