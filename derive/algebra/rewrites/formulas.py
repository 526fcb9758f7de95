"""The stable forms of estimators and objectives, including their sums over observations."""

from collections.abc import Callable, Sequence
from typing import Any

from sympy import (
    Add,
    Basic,
    Expr,
    Function,
    Gt,
    Mul,
    Pow,
    S,
    Symbol,
    besseli,
    binomial,
    cosh,
    erfc,
    exp,
    factorial,
    fraction,
    gamma,
    log,
    loggamma,
)

from derive.algebra.assumptions import Assumptions
from derive.algebra.rewrites.gammas import build_loggamma
from derive.algebra.rewrites.logarithms import LogRewriter
from derive.algebra.rewrites.logistic import rewrite_in_logits, stabilize_exponentials
from derive.algebra.rewrites.primitives import (
    Log1p,
    LogGammaTail,
    XLog1pY,
    XLogY,
)
from derive.algebra.rewrites.ranges import has_exponential_range
from derive.ir.axes import Axis
from derive.ir.functions import GammaCdf, Indicator, Mask, NormalCdf, Softplus
from derive.ir.reductions import Determinant, LogSumExp, Reduce, ReduceMax, ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes


class Shift(ReduceMax):
    """A maximum that is taken out of a sum of exponentials and put back outside it."""


class LogBessel(Function):
    """`LogBessel(v, z)` is log I_v(z)."""

    def fdiff(self, argindex: int = 2) -> Expr:
        order, z = self.args
        return BesselRatio(order, z) + order / z if argindex == 2 else super().fdiff(argindex)


class BesselRatio(Function):
    """`BesselRatio(v, z)` is I_{v+1}(z) / I_v(z)."""

    def fdiff(self, argindex: int = 2) -> Expr:
        return BesselRatioDerivative(*self.args) if argindex == 2 else super().fdiff(argindex)


class BesselRatioDerivative(Function):
    """Its derivative in z."""


_LOGS: dict[type, Callable[..., Expr]] = {
    gamma: loggamma,
    factorial: lambda z: loggamma(z + 1),
    binomial: lambda n, k: build_loggamma(n + 1) - loggamma(k + 1) - loggamma(n - k + 1),
    cosh: lambda z: Softplus(2 * z) - z - log(2),
    besseli: LogBessel,
}


def stabilize(expr: Basic, assumptions: Assumptions, unknowns: Sequence[Symbol] = ()) -> Basic:
    """Return the stable form of a formula, or of an objective to be differentiated by `unknowns`.

    An objective may contain `Shift` nodes, and functions that only the array backends implement.
    """
    logs = LogRewriter(assumptions)

    def needs_log_space(part: Basic) -> bool:
        if not isinstance(part, log) or isinstance(part.args[0], Reduce):
            return False
        (argument,) = part.args
        # log(1 − exp(z)) becomes a log of `Expm1`, which `guard_zero_logs` can guard.
        is_expm1 = isinstance(argument.as_coeff_Add()[1].as_coeff_Mul()[1], exp)
        is_sum = argument.is_Add and has_exponential_range(argument) and not is_expm1
        return bool(argument.has(NormalCdf, GammaCdf, erfc) or (unknowns and is_sum))

    def rewrite(part: Basic) -> Basic:
        if not part.args:
            return part
        parts = tuple(map(rewrite, part.args))
        part = part if parts == part.args else part.func(*parts)
        rule = _RULES.get(type(part))
        return rule(part, assumptions) if rule else part

    expr = rewrite(
        stabilize_exponentials(rewrite_in_logits(expr).replace(needs_log_space, logs.rewrite))
    )
    if not unknowns:
        return expr.replace(Shift, ReduceMax)
    expr = expr.replace(
        LogSumExp, lambda body, index: _rewrite_log(log(ReduceSum(exp(body), index)), assumptions)
    )
    return expr.replace(GammaCdf, lambda k, z: exp(LogGammaTail(k, log(z), 0, 0)))


def guard_zero_logs(expr: Basic, assumptions: Assumptions) -> Basic:
    """`expr` with 0·log(0) as 0, as it is in a density p^x at p = x = 0."""

    def rewrite_product(*factors: Expr) -> Expr:
        is_masked = any(isinstance(factor, Mask) for factor in factors)
        for factor in () if is_masked else factors:
            if isinstance(factor, log | Log1p):
                inside = factor.args[0]
                rest = Mul(*(other for other in factors if other is not factor))
                plain = isinstance(factor, log)
                if not (rest.is_number or assumptions.is_positive(inside if plain else 1 + inside)):
                    return (XLogY if plain else XLog1pY)(rest, inside)
        return Mul(*factors)

    return expr.replace(
        lambda part: part.is_Mul and part.has(log, Log1p), lambda p: rewrite_product(*p.args)
    )


def _rewrite_log(part: log, assumptions: Assumptions) -> Expr:
    (inside,) = part.args
    if type(inside) in _LOGS:
        return _LOGS[type(inside)](*inside.args)
    logs, rest = _extract_log_scale(inside, assumptions)
    return part if logs is S.Zero else logs + log(rest)


def _rewrite_log1p(part: Log1p, assumptions: Assumptions) -> Expr:
    subtrahend = -part.args[0]
    numerator, denominator = fraction(subtrahend)
    if denominator.is_Add and set(Add.make_args(numerator)) < set(denominator.args):
        return log(
            (denominator - numerator) / denominator
        )  # 1 − a/(a + b) loses its digits as a grows.
    return part


def _rewrite_power(part: Pow, assumptions: Assumptions) -> Expr:
    if part.exp.is_Number:
        return part
    logs, rest = _extract_log_scale(part.base, assumptions)
    return part if logs is S.Zero else exp(logs * part.exp) * rest**part.exp


def _rewrite_sum(part: ReduceSum, assumptions: Assumptions) -> Expr:
    """Σ_i Σ_k 1{y_i = k} f_k by counts, since its terms would fill a matrix."""
    if isinstance(inner := part.body, ReduceSum):
        varying = [each for each in Mul.make_args(inner.body) if part.axis in get_free_axes(each)]
        if len(varying) == 1 and isinstance(varying[0], Indicator):
            return ReduceSum(ReduceSum(varying[0], part.axis) * inner.body / varying[0], inner.axis)
    return part


def _rewrite_inequality(part: Gt, assumptions: Assumptions) -> Basic:
    if isinstance(part.lhs, Determinant) and part.rhs == 0:
        return Gt(log(part.lhs), S.NegativeInfinity, evaluate=False)
    return part


_RULES: dict[type, Callable[[Any, Assumptions], Basic]] = {
    log: _rewrite_log,
    Log1p: _rewrite_log1p,
    Pow: _rewrite_power,
    ReduceSum: _rewrite_sum,
    Gt: _rewrite_inequality,
}


def _extract_log_scale(product: Expr, assumptions: Assumptions) -> tuple[Expr, Expr]:
    """A product as exp(first) · second, where no sum of powers in the second can overflow."""
    logs, rest = [], []
    for factor in Mul.make_args(product):
        base, power = factor.as_base_exp()
        if isinstance(base, ReduceSum | ReduceMean):
            pieces = (
                _normalize_by_maximum(each, base.axis, assumptions)
                for each in Mul.make_args(base.body)
            )
            shifts, summands = zip(*pieces, strict=True)
            logs.append(power * Add(*shifts))
            factor = base.func(Mul(*summands), base.axis) ** power
        rest.append(factor)
    return Add(*logs), Mul(*rest)


def _normalize_by_maximum(factor: Expr, index: Axis, assumptions: Assumptions) -> tuple[Expr, Expr]:
    """The log of a power's largest value along `index`, and the power relative to that value."""
    base, power = factor.as_base_exp()
    if power.is_Number or index not in get_free_axes(factor):
        return S.Zero, factor
    if base is not S.Exp1 and not assumptions.is_non_negative(base):
        return S.Zero, factor
    exponent = power if base is S.Exp1 else power * log(base)
    varying = Mul(*(each for each in Mul.make_args(exponent) if index in get_free_axes(each)))
    rate = exponent / varying
    if not (assumptions.is_positive(rate) or assumptions.is_negative(rate)):
        rate, varying = S.One, exponent
    sign = 1 if assumptions.is_positive(rate) else -1
    if sign > 0 and base is not S.Exp1 and rate == power:
        return power * log(Shift(base, index)), (base / Shift(base, index)) ** power
    maximum = sign * Shift(sign * varying, index)
    return rate * maximum, exp(rate * (varying - maximum))
