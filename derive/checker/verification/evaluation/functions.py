"""The named functions of numbers and of arrays."""

from collections.abc import Callable, Sequence
from functools import partial

from derive.checker.verification.evaluation import mp, values
from derive.checker.verification.evaluation.values import (
    Array,
    DomainError,
    Real,
    UnsupportedError,
    Value,
)

_HUGE = 1e7


def exponential(x: Real) -> Real:
    if x > _HUGE:
        raise DomainError
    return mp.exp(x) if x > -_HUGE else mp.zero


def logarithm(x: Real, base: Real | None = None) -> Real:
    if x <= 0 or (base is not None and values.require_scalar(base) <= 0):
        raise DomainError
    return mp.log(x) if base is None else mp.log(x) / mp.log(mp.mpf(base))


def _limit_argument(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """Refuse arguments that would take long."""

    def evaluate_bounded(x: Real) -> Real:
        if abs(x) > _HUGE:
            raise DomainError
        return function(x)

    return evaluate_bounded


gamma = _limit_argument(mp.gamma)


def sigmoid(x: Real) -> Real:
    return 1 / (1 + exponential(-x))


def binomial(top: Real, parts: Sequence[Real]) -> Real:
    if len(parts) > 1:
        return gamma(top + 1) / mp.fprod(gamma(part + 1) for part in parts)
    if max(abs(top), abs(parts[0])) > _HUGE:
        raise DomainError
    bottom, rest = parts[0], top - parts[0]
    if any(mp.isint(part) and part < 0 for part in (top, bottom, rest)):  # At a pole of Γ.
        return mp.call_mpmath("binomial", top, bottom)
    ratio = gamma(top + 1) / (gamma(bottom + 1) * gamma(rest + 1))
    return mp.nint(ratio) if mp.isint(top) and mp.isint(bottom) else ratio


def beta(*arguments: Value) -> Real:
    parts = [*values.get_entries(argument) for argument in arguments]
    return mp.fprod(map(gamma, parts)) / gamma(mp.fsum(parts))


def multivariate_gamma(x: Real, size: int) -> Real:
    factors = (gamma(x - mp.mpf(k) / 2) for k in range(size))
    return mp.pi ** (mp.mpf(size * (size - 1)) / 4) * mp.fprod(factors)


def _norm(value: Value, order: Real = 2) -> Real:
    sizes = list(map(abs, values.get_entries(value)))
    if values.is_scalar(order) and order in (1, mp.inf):
        return mp.fsum(sizes) if order == 1 else max(sizes)
    return mp.sqrt(mp.fdot(sizes, sizes))


def _absolute(value: Value) -> Real:
    if isinstance(value, Array) and 1 in value.shape:
        return _norm(value)
    return abs(value) if values.is_scalar(value) else values.determinant(value)


def _softmax(value: Value) -> Value:
    if not isinstance(value, Array):
        raise UnsupportedError("softmax needs a vector")
    raised = value.map(exponential)
    return values.multiply_values(raised, 1 / mp.fsum(raised.entries))


def _diagonal(*arguments: Value) -> Value:
    parts = [*values.get_entries(argument) for argument in arguments]
    if isinstance(arguments[0], Array) and 1 not in arguments[0].shape:
        raise UnsupportedError("the diagonal of a matrix may be a vector or a matrix")
    return values.build_array(len(parts), len(parts), lambda i, j: parts[i] if i == j else mp.zero)


_TRIGONOMETRIC = ("sin", "cos", "tan", "cot", "sec", "csc", "sinh", "cosh", "tanh", "asin", "acos")
ELEMENTWISE: dict[str, Callable[[Real], Real]] = {
    **{name: _limit_argument(mp.get_function(name)) for name in (*_TRIGONOMETRIC, "atan", "floor")},
    "exp": exponential,
    "log": logarithm,
    "sqrt": lambda x: values.power(x, mp.mpf(0.5)),
    "factorial": lambda x: gamma(x + 1),
    "ceiling": _limit_argument(mp.get_function("ceil")),
    "sign": mp.sign,
}

OF_ARRAYS: dict[str, Callable[..., Value]] = {
    "transpose": values.transpose,
    "det": lambda value, *_: values.determinant(value),
    "trace": lambda value, *_: values.trace(value),
    "norm": _norm,
    "abs": _absolute,
}

# What these names mean when they are called, unless the document says otherwise.
_digamma = _limit_argument(mp.digamma)
CONVENTIONAL: dict[str, Callable[[Real], Real]] = {
    "Gamma": gamma,
    "psi": _digamma,
    "Psi": _digamma,
    "digamma": _digamma,
    "trigamma": _limit_argument(partial(mp.call_mpmath, "psi", 1)),
    "Phi": _limit_argument(mp.ncdf),
    "W": _limit_argument(partial(mp.call_mpmath, "lambertw")),
    "erf": _limit_argument(mp.erf),
    "sigma": sigmoid,
    "sigmoid": sigmoid,
    "expit": sigmoid,
    "logistic": sigmoid,
    "logit": lambda p: logarithm(p / (1 - p)),
    "softplus": lambda x: mp.log1p(exponential(x)),
}
CONVENTIONAL_OF_ARRAYS: dict[str, Callable[..., Value]] = {
    "B": beta,
    "softmax": lambda value, *_: _softmax(value),
    "diag": _diagonal,
}
