"""Logs of cumulative distribution functions, of their complements and of their differences."""

from collections.abc import Callable
from typing import NamedTuple

from sympy import Expr, Function, atan, erf, erfc, exp, log, loggamma, pi, sqrt, tanh

from derive.algebra.rewrites.primitives import (
    CauchyCdf,
    Log1p,
    LogCauchyCdf,
    LogGammaTail,
    LogNormalCdf,
)
from derive.ir.functions import GammaCdf, NormalCdf, Sigmoid, Softplus


class Cdf(NamedTuple):
    """Each function takes the shape parameters, if any, and then the variable."""

    log_cdf: Callable[..., Expr]
    log_survival: Callable[..., Expr]
    log_density: Callable[..., Expr]
    takes_log_variable: bool = False


CDFS: dict[type, Cdf] = {
    Sigmoid: Cdf(
        lambda z: -Softplus(-z), lambda z: -Softplus(z), lambda z: -Softplus(z) - Softplus(-z)
    ),
    NormalCdf: Cdf(
        LogNormalCdf, lambda z: LogNormalCdf(-z), lambda z: -(z**2) / 2 - log(2 * pi) / 2
    ),
    CauchyCdf: Cdf(LogCauchyCdf, lambda z: LogCauchyCdf(-z), lambda z: -Log1p(z**2) - log(pi)),
    GammaCdf: Cdf(
        lambda k, t: LogGammaTail(k, t, 0, 0),
        lambda k, t: LogGammaTail(k, t, 1, 0),
        lambda k, t: k * t - exp(t) - loggamma(k),
        takes_log_variable=True,
    ),
}

_AS_CDF: dict[type, Callable[[Expr], Expr]] = {
    tanh: lambda z: 2 * Sigmoid(2 * z) - 1,
    erf: lambda z: 2 * NormalCdf(sqrt(2) * z) - 1,
    erfc: lambda z: 2 * NormalCdf(-sqrt(2) * z),
    atan: lambda z: pi * CauchyCdf(z) - pi / 2,
}


def convert_to_cdf(function: Function) -> Expr:
    """Return `function` as an affine function of a CDF, or unchanged if it is not one."""
    convert = _AS_CDF.get(type(function))
    return convert(function.args[0]) if convert else function
