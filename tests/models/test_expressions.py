import pytest
from sympy import Rational, Symbol, binomial, gamma, log, sqrt, symbols

from derive.errors import DeriveError
from derive.ir.functions import Indicator, NormalCdf, Sigmoid
from derive.models.binder.expressions import ExpressionReader
from derive.models.binder.syntax.applications import rewrite_calls
from derive.syntax.parser import parse_expression

a, x, z = symbols("a x z")


def read(text):
    reader = ExpressionReader(text, lambda node: Symbol(node.name))
    return reader.read(rewrite_calls(parse_expression(text), text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1 + 1e-2", Rational(11, 100)),
        (r"\frac{\Gamma(a)}{\sqrt{x}}", gamma(a) / sqrt(x)),
        ("choose(a, x) log(x, 2)", binomial(a, x) * log(x) / log(2)),
        ("1/(1 + exp(-z))", Sigmoid(z)),
        ("exp(z)/(1 + exp(z))", Sigmoid(z)),
        ("1 - sigmoid(z)", Sigmoid(-z)),
        ("Phi(z)^2", NormalCdf(z) ** 2),
        ("Phi*(z)", Symbol("Phi") * z),
        (r"a \mathbf{1}\{x > 0\}", a * Indicator(x > 0)),
        ("a I(x > 0)", a * Indicator(x > 0)),
    ],
)
def test_expression_value(text, expected):
    assert read(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("((9^999)^999)^999", "digits"),
        ("((9x)^999)^999", "power|digits"),
        ("((x + 1)^999)^999", "power"),
        ("9^9^9^9", "power"),
        ("999999999!", "digits"),
        ("binomial(99999999, 9999999)", "digits"),
        ("exp(99999999999 log(9))", "digits"),
        ("1/(x - x)", "zero"),
        ("sqrt(-2)", "real"),
        ("sine(x)", "not a function"),
        ("gamma(a, x)", "one argument"),
    ],
)
def test_refusal(text, cause):
    with pytest.raises(DeriveError, match=cause):
        read(text)
