"""A true identity is never `wrong`, a false one is never confirmed, and no text breaks a check."""

import random

import pytest
import sympy
from support.formulas import POINT, generate_expression, value

import derive
from derive.printing import latex

REWRITES = (sympy.expand, sympy.together, sympy.factor_terms)
PIECES = r"""
x_i \theta n 2 + - / ^2 ( ) = = = \propto < , \\ \frac{a}{b} \sum_i \prod \log \exp \bar{x}
\hat\theta \frac{d}{d\theta} p(x|\theta) \sim N(0,1) \mathbb{E}[x] X^T \arg\max_\theta \int dx
\cdots \Rightarrow
"""


def identities(seed):
    rng = random.Random(seed)
    for _ in range(25):
        expr = generate_expression(rng, 3)
        if len(expr.free_symbols) > 1:
            yield rng, expr, rng.choice(REWRITES)(expr)


def verdicts(left, right):
    return {claim.verdict for claim in derive.check(f"$${left} = {right}$$").claims}


def test_a_true_identity_is_never_wrong():
    found = [verdicts(latex(expr), latex(same)) for _, expr, same in identities(0)]
    assert not any("wrong" in each for each in found)
    assert sum(each <= {"proved", "tested"} for each in found) > 0.8 * len(found)


def test_a_false_identity_is_never_confirmed():
    caught = 0
    for rng, expr, same in identities(1):
        term = rng.choice(sympy.Add.make_args(same))
        spoiled = same + rng.choice([-2 * term, term, term * rng.choice(list(POINT))])
        assert value(spoiled) != pytest.approx(value(expr))
        found = verdicts(latex(expr), latex(spoiled))
        assert not found & {"proved", "tested"}, (expr, spoiled)
        caught += "wrong" in found
    assert caught > 10


def test_noise_gets_the_same_report_twice():
    rng = random.Random(0)
    formulas = (" ".join(rng.choices(PIECES.split(), k=rng.randint(3, 9))) for _ in range(120))
    text = "\n\n".join(f"$${formula}$$" for formula in formulas)
    claims = derive.check(text).claims
    assert claims and claims == derive.check(text).claims
