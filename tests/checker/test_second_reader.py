"""latex2sympy2 shares no code with our parser, so their agreement tests both of ours."""

import random

import pytest
import sympy
from latex2sympy2 import LatexCalculator
from support.formulas import generate_expression, read, value

from derive.printing import latex


def theirs(text):
    return LatexCalculator().parse(text.replace(r"\log", r"\ln"))  # Its \log is to base 10.


def expressions():
    rng = random.Random(2)
    return [generate_expression(rng, 2) for _ in range(15)]


@pytest.mark.parametrize("expr", expressions(), ids=str)
def test_it_reads_our_printed_formulas_back(expr):
    assert value(theirs(latex(expr))) == pytest.approx(value(expr))


@pytest.mark.parametrize("expr", expressions(), ids=str)
def test_both_parsers_agree_on_what_sympy_prints(expr):
    text = sympy.latex(expr)
    assert value(read(text)) == pytest.approx(value(theirs(text)))


def test_it_confirms_sign_error_independently():
    slope = theirs(r"\frac{d}{d\theta}(-\frac{1}{2}\ln(2\pi) - \frac{1}{2}(\theta-\mu)^2)").doit()
    assert sympy.expand(slope - theirs(r"\mu-\theta")) == 0
    assert sympy.expand(slope - theirs(r"\theta-\mu")) != 0
