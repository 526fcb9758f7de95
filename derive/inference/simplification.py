"""Normal forms for variances and standard errors."""

from sympy import Expr, Mul, sqrt

from derive.algebra.assumptions import Assumptions
from derive.algebra.integration import simplify_value
from derive.algebra.sums import is_column
from derive.ir.reductions import ReduceMean, ReduceSum


def take_square_root(variance: Expr, assumptions: Assumptions) -> Expr:
    """Return √`variance`, with a separate root for each factor that is proved non-negative."""
    factors = [factor.as_base_exp() for factor in Mul.make_args(variance)]
    separable = [(base, power) for base, power in factors if assumptions.is_non_negative(base)]
    rest = Mul(*(base**power for base, power in factors if (base, power) not in separable))
    return Mul(*(base ** (power / 2) for base, power in separable), sqrt(rest))


def center_sums(expr: Expr, assumptions: Assumptions) -> Expr:
    """Return `expr` in lowest terms, with n Σt² − (Σt)² written through Σ(t − t̄)²."""
    expr = simplify_value(expr, assumptions)
    for plain in sorted(expr.atoms(ReduceSum), key=str):
        column, index = plain.args
        if is_column(column, index) and expr.has(squares := ReduceSum(column**2, index)):
            mean_value = ReduceMean(column, index)
            centered_squares = ReduceSum((column - mean_value) ** 2, index)
            moved = expr.xreplace(
                {
                    squares: centered_squares + index.size * mean_value**2,
                    plain: index.size * mean_value,
                }
            )
            expr = simplify_value(moved, assumptions)
    return expr
