"""Exact rewrites that keep exponentials from overflowing and logs from losing their digits."""

from collections.abc import Callable, Mapping
from typing import Any

from sympy import Add, Basic, Expr, Mul, Pow, exp, log

from derive.algebra.rational import rewrite_bottom_up
from derive.algebra.rewrites.primitives import Expm1, Log1p
from derive.ir.functions import Sigmoid, Softplus
from derive.ir.reductions import LogSumExp, ReduceSum, Softmax
from derive.ir.substitution import get_free_axes, reindex

Rules = Mapping[type, Callable[[Any], Expr]]


def stabilize_exponentials(expr: Basic) -> Basic:
    """`expr` in the form to compute."""
    return _apply_rules(rewrite_in_logits(expr), _FOR_SMALL_VALUES)


def rewrite_in_logits(expr: Basic) -> Basic:
    """`expr` with its sums of exponentials written by sigmoid, softplus and log-sum-exp."""
    return _apply_rules(expr, _FOR_LARGE_VALUES)


def recognize_sigmoids(expr: Expr) -> Expr:
    """`expr` with 1/(1 + e^−z), e^z/(1 + e^z) and 1 − sigmoid(−z) all written sigmoid(z)."""
    return _apply_rules(expr, _FOR_SIGMOIDS)


def recognize_softmax(expr: Expr) -> Expr:
    """Return `expr` with each exp(z_k − logsumexp(z)) written softmax(z)_k."""

    def rewrite(part: exp) -> Expr:
        for total in part.exp.atoms(LogSumExp):
            logit = part.exp + total
            for axis in get_free_axes(logit) - get_free_axes(total):
                if logit == reindex(total.body, total.axis, axis):
                    return Softmax(logit, axis)
        return part

    return _apply_rules(expr, {exp: rewrite})


def normalize_sigmoid_signs(expr: Expr) -> Expr:
    """sigmoid(−z) as 1 − sigmoid(z) and softplus(−z) as softplus(z) − z, so that terms can cancel.

    This is the form to read, and not the one to compute.
    """

    def negate_argument(part: Expr) -> Expr:
        z = -part.args[0]
        return 1 - Sigmoid(z) if isinstance(part, Sigmoid) else Softplus(z) - z

    parts = expr.atoms(Sigmoid, Softplus)
    return expr.xreplace(
        {p: negate_argument(p) for p in parts if p.args[0].could_extract_minus_sign()}
    )


def _apply_rules(expr: Basic, rules: Rules) -> Basic:
    return rewrite_bottom_up(
        expr, lambda part: rules[type(part)](part) if type(part) in rules else part
    )


def _get_exponent(term: Expr) -> Expr | None:
    """The log of a positive number, an exponential, or a product of those."""
    factors = Mul.make_args(term)
    if all(isinstance(f, exp) or (f.is_Number and f > 0) for f in factors):
        return Add(*(f.args[0] if isinstance(f, exp) else log(f) for f in factors))
    return None


def _get_exponent_pair(expr: Expr) -> tuple[Expr, Expr] | None:
    """The a and b of exp(a) + exp(b). A number comes first."""
    if expr.is_Add and len(expr.args) == 2:
        first, second = map(_get_exponent, expr.args)
        if first is not None and second is not None:
            return first, second
    return None


def _rewrite_log(expr: log) -> Expr:
    (inside,) = expr.args
    logs = {factor: _find_stable_log(factor) for factor in Mul.make_args(inside)}
    known = [value for value in logs.values() if value is not None]
    rest = Mul(*(factor for factor, value in logs.items() if value is None))
    return Add(*known, log(rest)) if known else expr


def _find_stable_log(factor: Expr) -> Expr | None:
    """The log of a factor that is evidently positive, if it has a stable form."""
    if isinstance(factor, exp):
        return factor.args[0]
    if isinstance(factor, Sigmoid):
        return -Softplus(-factor.args[0])
    if isinstance(factor, ReduceSum) and (exponent := _get_exponent(factor.body)) is not None:
        return LogSumExp(exponent, factor.axis)
    if pair := _get_exponent_pair(factor):
        return pair[0] + Softplus(pair[1] - pair[0])
    if factor.is_Pow and (of_base := _find_stable_log(factor.base)) is not None:
        return factor.exp * of_base
    return None


def _rewrite_power(expr: Pow) -> Expr:
    pair = _get_exponent_pair(expr.base) if expr.exp.is_Integer and expr.exp < 0 else None
    return (exp(-pair[0]) * Sigmoid(pair[0] - pair[1])) ** -expr.exp if pair else expr


def _rewrite_logistic_power(expr: Pow) -> Expr:
    return _rewrite_power(expr) if expr.base.is_Add and isinstance(expr.base - 1, exp) else expr


def _rewrite_product(expr: Mul) -> Expr:
    """exp(z) · sigmoid(−z) is sigmoid(z)."""
    exponentials = [factor for factor in expr.args if isinstance(factor, exp)]
    exponent = Add(*(factor.args[0] for factor in exponentials))
    for factor in expr.args if exponentials else ():
        base, power = factor.as_base_exp()
        if isinstance(base, Sigmoid) and power.is_Integer and power > 0:
            terms = Add.make_args(-base.args[0])
            if set(terms) <= set(Add.make_args(exponent)):
                rest = (other for other in expr.args if other not in (factor, *exponentials))
                reflected = Sigmoid(-base.args[0]) * base ** (power - 1)
                return Mul(*rest, exp(exponent + base.args[0]), reflected)
    return expr


def _match_minus_one(expr: Add, kind: type[Expr]) -> tuple[Expr, Expr] | None:
    """The c and z of c · kind(z) − c."""
    number, rest = expr.as_coeff_Add()
    scale, part = rest.as_coeff_Mul()
    return (scale, part.args[0]) if isinstance(part, kind) and scale == -number else None


def _rewrite_complement(expr: Add) -> Expr:
    matched = _match_minus_one(expr, Sigmoid)
    return -matched[0] * Sigmoid(-matched[1]) if matched else expr


def _rewrite_as_expm1(expr: Add) -> Expr:
    matched = _match_minus_one(expr, exp)
    return matched[0] * Expm1(matched[1]) if matched else expr


def _rewrite_as_log1p(expr: log) -> Expr:
    (inside,) = expr.args
    if isinstance(inside, Expm1):  # Its argument is positive, and may be large.
        return inside.args[0] + log(-Expm1(-inside.args[0]))
    number, rest = inside.as_coeff_Add()
    return Log1p(rest) if number == 1 and inside.is_Add else expr


_FOR_SIGMOIDS: Rules = {
    Pow: _rewrite_logistic_power,
    Mul: _rewrite_product,
    Add: _rewrite_complement,
}
_FOR_LARGE_VALUES: Rules = {**_FOR_SIGMOIDS, Pow: _rewrite_power, log: _rewrite_log}
_FOR_SMALL_VALUES: Rules = {log: _rewrite_as_log1p, Add: _rewrite_as_expm1}
