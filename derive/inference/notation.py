"""Notation for the standard sampling distributions and their quantiles."""

import math

from sympy import Expr, Float, S, Symbol

from derive.display import Call, Math, Power, Relation, Subscripted, WithHats, Word
from derive.inference.pivots import Pivot
from derive.models.model import Model

STANDARD_NORMAL = Call(Word("N", "script"), 0, 1)


def round_for_display(value: float, digits: int = 5) -> Expr:
    return Float(f"{value:.{digits}g}") if math.isfinite(value) else S(value)


def build_chi_squared(*subscripts: Math) -> Math:
    return Power(Subscripted(Symbol("chi"), *subscripts), 2)


def build_pivot_distribution(kind: str, arguments: tuple[Expr, ...]) -> Math:
    if kind == "chi2":
        return build_chi_squared(*arguments)
    return Call(Word(kind.capitalize()), *(arguments or (0, 1)))


def add_nuisance_hats(body: Math, model: Model, *pivots: Pivot) -> Math:
    """Return `body` with a hat on each parameter that is not that of one of `pivots`."""
    own = [pivot.parameter for pivot in pivots]
    return WithHats(body, tuple(each for each in model.parameters if each not in own))


def state_pivot(name: Math, pivot: Pivot, model: Model) -> Math:
    statistic = add_nuisance_hats(pivot.statistic, model, pivot)
    distribution = build_pivot_distribution(pivot.kind, pivot.arguments)
    return Relation(name, Relation(statistic, distribution, "~"))
