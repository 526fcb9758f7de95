"""The value of a scalar expression at one point, in mpmath's current precision or in floats."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mpmath import mp
from sympy import Basic, Expr, Piecewise, S, Symbol

Valuation = dict[Basic, Any]
FloatValuation = Mapping[Any, float]
Curve = Callable[[float], float]

_CONSTANTS: dict[Basic, Any] = {
    S.Pi: mp.pi,
    S.Exp1: mp.e,
    S.EulerGamma: mp.euler,
    S.Infinity: mp.inf,
    S.NegativeInfinity: mp.ninf,
}
_IN_ANY_PRECISION: dict[str, Callable[..., Any]] = {
    "Abs": abs,
    "Min": min,
    "Max": max,
    "BooleanTrue": lambda: True,
    "BooleanFalse": lambda: False,
    "And": lambda *parts: all(parts),
    "Or": lambda *parts: any(parts),
    "Not": operator.not_,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
}
# Any other function has the same name in mpmath.
_IN_MPMATH: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: mp.fsum(terms),
    "Mul": lambda *factors: mp.fprod(factors),
    "Pow": operator.pow,
    "ceiling": mp.ceil,
    "LambertW": mp.lambertw,
    **dict.fromkeys(("Indicator", "Mask"), lambda holds: mp.mpf(int(holds))),
    "Sigmoid": mp.sigmoid,
    "Softplus": lambda z: mp.log1p(mp.exp(z)),
    "NormalCdf": mp.ncdf,
    "GammaCdf": lambda shape, z: mp.gammainc(shape, 0, z, regularized=True),
    "BetaCdf": lambda a, b, z: mp.betainc(a, b, 0, z, regularized=True),
    **_IN_ANY_PRECISION,
}


def find_mpmath_function(name: str) -> Callable[..., Any] | None:
    """Return the mpmath implementation of the SymPy node class called `name`, if there is one."""
    return _IN_MPMATH.get(name) or getattr(mp, name, None)


_AS_IN_MATH = "log sin cos tan sinh cosh tanh asin acos atan erf erfc gamma floor"


def _compute_exp(z: float) -> float:
    return math.inf if z > 709 else math.exp(z)


def _compute_binomial(top: float, chosen: float) -> float:
    if top == int(top) >= 0 and not 0 <= chosen <= top:
        return 0.0
    return _compute_exp(
        math.lgamma(top + 1) - math.lgamma(chosen + 1) - math.lgamma(top - chosen + 1)
    )


def _wrap_mpmath(function: Callable[..., Any]) -> Callable[..., float]:
    return lambda *values: float(function(*values))


_IN_FLOATS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _AS_IN_MATH.split()},
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": math.pow,
    "exp": _compute_exp,
    "sign": lambda z: (z > 0) - (z < 0),
    "ceiling": math.ceil,
    "loggamma": math.lgamma,
    "factorial": lambda z: math.gamma(z + 1),
    "binomial": _compute_binomial,
    "Sigmoid": lambda z: 1 / (1 + _compute_exp(-z)),
    "Softplus": lambda z: max(z, 0) + math.log1p(math.exp(-abs(z))),
    "NormalCdf": lambda z: math.erfc(-z / math.sqrt(2)) / 2,
    "GammaCdf": _wrap_mpmath(lambda k, z: mp.gammainc(k, 0, z, regularized=True)),
    "BetaCdf": _wrap_mpmath(_IN_MPMATH["BetaCdf"]),
    "besseli": _wrap_mpmath(mp.besseli),
    "polygamma": _wrap_mpmath(mp.polygamma),
    **dict.fromkeys(("Indicator", "Mask"), float),
    **_IN_ANY_PRECISION,
}


_FAILURES = (ArithmeticError, ValueError, TypeError)


class _Arithmetic(NamedTuple):
    """A number type: its conversion of a constant, and its function for a node class name."""

    convert: Callable[[Expr], Any]
    find_function: Callable[[str], Callable[..., Any] | None]


def _convert_to_mpf(number: Expr) -> Any:
    if number.is_Rational:
        return mp.mpf(number.p) / number.q
    return +_CONSTANTS[number] if number in _CONSTANTS else mp.mpf(float(number))


_MPMATH = _Arithmetic(_convert_to_mpf, find_mpmath_function)
_FLOATS = _Arithmetic(lambda n: n.p / n.q if n.is_Rational else float(n), _IN_FLOATS.get)


def evaluate_precisely(expr: Basic, point: Valuation) -> Any:
    """Return the value of `expr` in mpmath's current precision, caching its parts in `point`.

    Raises `ValueError` for an expression that has no value at a single point, such as a sum.
    """
    return _interpret(expr, point, _MPMATH)


def evaluate_float(expr: Basic, point: FloatValuation) -> float:
    """Return the value of an expression or a relation, or NaN if it has no real value."""
    try:
        return float(_interpret(expr, dict(point), _FLOATS))
    except _FAILURES:
        return math.nan


def compile_curve(expr: Expr, variable: Symbol, point: FloatValuation) -> Curve:
    """Return `expr` as a function of `variable`, with the other symbols fixed at `point`."""
    try:
        curve = _as_curve(_interpret(expr, {**point, variable: float}, _FLOATS))
    except _FAILURES:
        return lambda x: math.nan

    def evaluate_or_nan(x: float) -> float:
        try:
            return curve(x)
        except _FAILURES:
            return math.nan

    return evaluate_or_nan


def _interpret(expr: Basic, values: Valuation, arithmetic: _Arithmetic) -> Any:
    """Return a number, or a closure if `expr` holds a symbol that `values` maps to a function."""
    if expr not in values:
        values[expr] = _interpret_node(expr, values, arithmetic)
    return values[expr]


def _interpret_node(expr: Basic, values: Valuation, arithmetic: _Arithmetic) -> Any:
    if expr.is_Number or expr.is_NumberSymbol:
        return arithmetic.convert(expr)
    if expr.is_Piecewise:
        return _interpret_piecewise(expr, values, arithmetic)
    function = arithmetic.find_function(type(expr).__name__)
    if function is None:
        raise ValueError(f"{type(expr).__name__} has no value at a point")
    parts = [_interpret(part, values, arithmetic) for part in expr.args]
    if not any(map(callable, parts)):
        return function(*parts)
    curves = list(map(_as_curve, parts))
    if len(curves) == 1:
        return lambda x, only=curves[0]: function(only(x))
    return lambda x: function(*[part(x) for part in curves])


def _interpret_piecewise(expr: Piecewise, values: Valuation, arithmetic: _Arithmetic) -> Any:
    """Interpret a branch only once it is selected, since the others may be undefined."""

    def select_branch(x: float) -> Any:
        for value, condition in expr.args:
            if _as_curve(_interpret(condition, values, arithmetic))(x):
                return _as_curve(_interpret(value, values, arithmetic))(x)
        return arithmetic.convert(S.NaN)

    is_curve = any(callable(values.get(symbol)) for symbol in expr.free_symbols)
    return select_branch if is_curve else select_branch(0.0)


def _as_curve(part: Any) -> Curve:
    return part if callable(part) else lambda x: part
