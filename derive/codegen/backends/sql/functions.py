"""Functions that SQL lacks, in terms of those that it has."""

from collections.abc import Callable, Mapping

from sympy import (
    Abs,
    Add,
    E,
    Expr,
    Float,
    Max,
    Min,
    Mul,
    Piecewise,
    S,
    bernoulli,
    exp,
    log,
    pi,
    sqrt,
)

from derive.codegen.backends.sql.linear import Define

_SMALL = Float(1e-4)
_NEWTON_STEPS = 6  # From the starts below, these reach the last digit.


def _log1p(u: Expr) -> Expr:
    return Piecewise((u - u**2 / 2 + u**3 / 3, Abs(u) < _SMALL), (log(1 + u), True))


def _log_sum_exp(*logs: Expr) -> Expr:
    return Max(*logs) + log(Add(*(exp(each - Max(*logs)) for each in logs)))


def _log_gamma(z: Expr) -> Expr:
    """Stirling's series, ten places on. It has a value only for positive z."""
    far = z + 10
    series = (bernoulli(k) / (k * (k - 1) * far ** (k - 1)) for k in range(2, 12, 2))
    back = (log(z + k) for k in range(10))
    return (far - S.Half) * log(far) - far + log(2 * pi) / 2 + Add(*series) - Add(*back)


def _iterate_newton(start: Expr, step: Callable[[Expr], Expr], define: Define) -> Expr:
    value = define("newton_0", start)
    for count in range(1, _NEWTON_STEPS + 1):
        value = define(f"newton_{count}", value - step(value))
    return value


def _compute_wright_omega(z: Expr, define: Define) -> Expr:
    start = Piecewise((log(z), z > 1), (z, True))
    return exp(_iterate_newton(start, lambda u: (exp(u) + u - z) / (exp(u) + 1), define))


def _compute_lambert_w(z: Expr, define: Define) -> Expr:
    far = log(1 + z) * (1 - log(1 + log(1 + z)) / (2 + log(1 + z)))
    start = Piecewise((sqrt(2 + 2 * E * z) - 1, z < -0.2), (far, True))
    return _iterate_newton(start, lambda w: (w - z * exp(-w)) / (1 + w), define)


# By the names of their classes. A reduction gets its terms, written out along its axis.
EXPANSIONS: Mapping[str, Callable[..., Expr]] = {
    "Log1p": _log1p,
    "Expm1": lambda z: Piecewise((z + z**2 / 2 + z**3 / 6, Abs(z) < _SMALL), (exp(z) - 1, True)),
    "Sigmoid": lambda z: exp(Min(z, 0)) / (1 + exp(-Abs(z, evaluate=False))),
    "Softplus": lambda z: Max(z, 0) + _log1p(exp(-Abs(z, evaluate=False))),
    "loggamma": _log_gamma,
    "gamma": lambda z: exp(_log_gamma(z)),
    "factorial": lambda z: exp(_log_gamma(z + 1)),
    "ReduceSum": Add,
    "ReduceMean": lambda *terms: Add(*terms) / len(terms),
    "ReduceProduct": Mul,
    "ReduceMax": Max,
    "ReduceMin": Min,
    "LogSumExp": _log_sum_exp,
}
ITERATIVE_FUNCTIONS: Mapping[str, Callable[[Expr, Define], Expr]] = {
    "WrightOmega": _compute_wright_omega,
    "LambertW": _compute_lambert_w,
}
