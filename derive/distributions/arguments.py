"""Constructors for the arguments in the entry of a family."""

from collections.abc import Callable

from sympy import Expr, Symbol

from derive.distributions.family import Argument, Convention
from derive.ir.domains import Domain


def make_convention(
    role: str, keywords: str, bounds: Domain, standard: Callable[..., Expr] | None = None
) -> Convention:
    words = tuple(keywords.split())
    return (
        Convention(role, words, bounds, standard) if standard else Convention(role, words, bounds)
    )


def make_argument(symbol: str, *conventions: Convention, default: Expr | None = None) -> Argument:
    return Argument(Symbol(symbol), conventions, default)


def invert_value(value: Expr, first: Expr) -> Expr:
    return 1 / value
