"""Which expressions overflow or underflow at arguments of moderate size."""

from sympy import Expr, cosh, erfc, exp, gamma

from derive.ir.functions import GammaCdf, NormalCdf, Sigmoid, Softplus

EXPONENTIAL_FUNCTIONS = (exp, Sigmoid, Softplus, NormalCdf, GammaCdf, erfc, cosh, gamma)


def has_exponential_range(expr: Expr) -> bool:
    """Whether `expr` is arithmetic on a function that grows or decays exponentially."""
    if expr.is_number:
        return False
    if expr.is_Pow:
        return not expr.exp.is_number or has_exponential_range(expr.base)
    if expr.is_Add or expr.is_Mul:
        return any(map(has_exponential_range, expr.args))
    return isinstance(expr, EXPONENTIAL_FUNCTIONS)


def can_overflow(expr: Expr) -> bool:
    """Whether `expr` is arithmetic on an exponential, or on the reciprocal of one."""
    if expr.is_Add or expr.is_Mul:
        return any(map(can_overflow, expr.args))
    if expr.is_Pow and expr.exp.is_number:
        return (can_overflow if expr.exp.is_positive else has_exponential_range)(expr.base)
    return (expr.is_Pow or isinstance(expr, exp)) and not expr.is_number
