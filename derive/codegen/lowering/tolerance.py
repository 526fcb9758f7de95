"""Rounding tolerances for the conditions that an estimator checks."""

from sympy import Abs, Add, Basic, Expr, Float, Gt, Mul, Pow, exp

from derive.ir.reductions import ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes

_ROUNDING = Float(2e-15)


def add_rounding_tolerance(condition: Basic) -> Basic:
    """Rewrite Σ r² > 0 and Σ |r| > 0 to require more than the rounding error of the terms of r, so
    that an exact fit has no residual."""

    def tighten(test: Gt) -> Basic:
        spread = test.lhs
        if test.rhs != 0 or not isinstance(spread, ReduceSum | ReduceMean):
            return test
        for size in Mul.make_args(spread.body):
            if (isinstance(size, Abs) or (size.is_Pow and size.exp == 2)) and size.args[0].is_Add:
                weight, terms = spread.body / size, size.args[0].args
                # A plain mean or median of equal values is exact already.
                if sum(spread.axis in get_free_axes(each) for each in (weight, *terms)) > 1:
                    scale = weight * Add(*(_measure_term(term, size) for term in terms))
                    least = _measure_term(_ROUNDING, size)
                    return Gt(spread, least * spread.func(scale, spread.axis))
        return test

    return condition.replace(lambda part: isinstance(part, Gt), tighten)


def _measure_term(term: Expr, like: Expr) -> Expr:
    """Return the square or the absolute value of `term`, matching `like`; termwise for a sum."""
    _, rest = term.as_coeff_Mul()
    if isinstance(rest, ReduceSum):
        return ReduceSum(_measure_term(rest.body, like), rest.axis)
    # Evaluated, |exp(u)| would become exp(re(u)), since symbols are not known to be real.
    return Abs(term, evaluate=not term.has(exp, Pow)) if isinstance(like, Abs) else term**like.exp
