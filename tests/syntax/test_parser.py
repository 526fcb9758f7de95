import random

import pytest
from support.formulas import generate_expression, read, value
from sympy import Rational, exp, log, sqrt, symbols

from derive.errors import DeriveError
from derive.printing import latex
from derive.syntax import tree
from derive.syntax.layout import read_formula
from derive.syntax.parser import parse_expression

a, theta, v = symbols("a theta v")
PIECES = r"""
x \theta σ ² 2 .5 + - / ^ _ { } ( ) [ ] | , ; = < ! ' & \\ \frac \sqrt \sum \prod \int d \log
\left( \right) \bar \hat \partial \nabla \mid \sim \cdots \over \text{if} \begin{cases}
\end{cases} \begin{aligned} \max \mathbb{E} \in \Rightarrow
"""


@pytest.mark.parametrize(
    ("text", "plain", "meaning"),
    [
        (r"\frac12 a\theta^2", False, a * theta**2 / 2),
        (r"{a \over v} - \theta(1-a)", False, a / v - theta * (1 - a)),
        (r"e^{-a/2v}", False, exp(-a / (2 * v))),
        (r"\sqrt(2v) \ln a", False, sqrt(2 * v) * log(a)),
        ("θ² − 2·a", True, theta**2 - 2 * a),
        ("2 theta v**2 + 1e-3", True, 2 * theta * v**2 + Rational(1, 1000)),
        ("-a^2^theta", True, -(a ** (2**theta))),
    ],
)
def test_notation_parses_to_expected_expression(text, plain, meaning):
    assert value(read(text, plain)) == pytest.approx(value(meaning))


def test_node_span_matches_source():
    text = r"a + \frac{\theta}{v}"
    quotient = next(n for n in tree.walk(parse_expression(text)) if isinstance(n, tree.Divide))
    assert text[slice(*quotient.span)] == r"\frac{\theta}{v}"


def test_printing_and_then_parsing_gives_the_same_expression():
    rng = random.Random(0)
    for expr in (generate_expression(rng, 3) for _ in range(80)):
        assert value(read(latex(expr))) == pytest.approx(value(expr)), latex(expr)


def test_deep_nesting_is_refused():
    with pytest.raises(DeriveError, match="nested"):
        parse_expression("(" * 3000 + "a" + ")" * 3000)


def test_random_input_is_parsed_or_refused_with_span():
    rng = random.Random(0)
    for _ in range(1500):
        text = " ".join(rng.choices(PIECES.split(), k=rng.randint(1, 9)))
        spans = [member.span for clause in read_formula(text) for member in clause.members]
        try:
            spans.append(parse_expression(text).span)
        except DeriveError as error:
            spans.append(error.span)
        assert all(0 <= start <= end <= len(text) for start, end in spans), text
