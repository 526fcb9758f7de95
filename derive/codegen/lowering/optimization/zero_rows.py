"""Rows whose covariates are all zero, such as a control with no dose.

There a rate such as a·t + b·u is zero whatever the parameters. That meets the requirement that it
is not negative, and a count of zero is certain, so the row must not put a log of zero in a search.
"""

from collections.abc import Sequence

from sympy import Eq, Expr, Mul, S, Symbol, log
from sympy.core.relational import Relational

from derive.algebra.assumptions import get_slack
from derive.codegen.lowering.sharing import depends_on
from derive.ir.functions import Indicator
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather


def mark_zero_rows(requirement: Relational, parameters: Sequence[Symbol]) -> Expr:
    """Return the indicator of the rows whose slack is 0 because their covariates are 0."""
    slack, strict = get_slack(requirement)
    return S.Zero if strict else _mark_zero_covariates(slack, parameters)


def guard_zero_divisors(information: Expr, parameters: Sequence[Symbol]) -> Expr:
    """Rewrite each t²/m as t²/(m + 1) in a zero row, which carries no information."""
    return information.replace(
        lambda part: part.is_Pow and part.exp.is_negative and depends_on(part, parameters),
        lambda part: (part.base + _mark_zero_covariates(part.base, parameters)) ** part.exp,
    )


def guard_zero_row_logs(objective: Expr, parameters: Sequence[Symbol]) -> Expr:
    """Rewrite each y·log(m) as y·log(m + 1) where y is 0, so that its derivative is not 0/0."""

    def guard_product(product: Mul) -> Expr:
        varying = [each for each in product.args if depends_on(each, parameters)]
        weight = Mul(*(each for each in product.args if each not in varying))
        if len(varying) != 1 or not isinstance(varying[0], log) or not get_free_axes(weight):
            return product
        return weight * log(varying[0].args[0] + _is_zero(weight))

    return objective.replace(lambda part: part.is_Mul, guard_product)


def _mark_zero_covariates(expr: Expr, parameters: Sequence[Symbol]) -> Expr:
    columns = [each for each in expr.atoms(Gather) if not depends_on(each, parameters)]
    plain = all(
        len(each.axes) == 1 and get_free_axes(each) <= get_free_axes(expr) for each in columns
    )
    if not plain or expr.xreplace(dict.fromkeys(columns, S.Zero)) != 0:
        return S.Zero
    return Mul(*map(_is_zero, columns))


def _is_zero(expr: Expr) -> Expr:
    return Indicator(Eq(expr, 0, evaluate=False))
