"""Random algebra in three positive symbols, and the value of a formula as our parser reads it."""

import sympy

from derive.models.binder.expressions import ExpressionReader
from derive.syntax.parser import parse_expression

POINT = dict(zip(sympy.symbols("a theta v"), (0.7, 1.3, 2.1), strict=True))
CONSTANTS = {"e": sympy.E, "pi": sympy.pi}
_LEAVES = [*POINT, *POINT, sympy.S(2), sympy.S(3), sympy.Rational(1, 2)]
_JOINS = [
    lambda u, w: u + w,
    lambda u, w: u - w,
    lambda u, w: u * w,
    lambda u, w: u**2 + w,
    lambda u, w: u / (w**2 + 1),
    lambda u, w: u * sympy.exp(-w),
    lambda u, w: u - sympy.log(w**2 + 1),
    lambda u, w: u / sympy.sqrt(w**2 + 2),
]


def generate_expression(rng, depth):
    if not depth:
        return rng.choice(_LEAVES)
    join = rng.choice(_JOINS)
    return join(*(generate_expression(rng, depth - 1) for _ in range(2)))


def read(text, plain=False):
    reader = ExpressionReader(
        text, lambda symbol: CONSTANTS.get(symbol.name, sympy.Symbol(symbol.name))
    )
    return reader.read(parse_expression(text, plain=plain))


def value(expr):
    return complex(expr.evalf(subs=POINT))
