"""Rational normal forms preserve the value of an expression whose atoms are related."""

import random

import pytest
from sympy import Abs, Add, Mul, Rational, S, exp, gamma, log, sqrt, symbols

from derive.algebra.assumptions import Assumptions
from derive.algebra.evaluation import evaluate_float
from derive.algebra.integration import simplify_value
from derive.algebra.rational import combine_fractions, factorize, is_zero
from derive.ir.domains import POSITIVE

t, k, m = symbols("t k m")
ASSUMPTIONS = Assumptions({t: POSITIVE, k: POSITIVE})
POINT = {t: 1.7, k: 0.6, m: -1.3}
ATOM_GROUPS = [
    [t, sqrt(t), 1 / sqrt(t), t ** Rational(-3, 2)],
    [t, t ** Rational(1, 3), t ** Rational(-2, 3), sqrt(2)],
    [t, t**k, t ** (k / 2), t ** (1 - k)],
    [exp(m), exp(m / 2), exp(-m / 2), exp(m + 1)],
    [1 + t, sqrt(1 + t), 1 / sqrt(1 + t), t],
    [m, Abs(m), sqrt(m**2), sqrt(m**14), sqrt(m**2 * t)],
    [gamma(k), gamma(k + 1), k, log(k * t), log(t)],
]


def generate_expression(generator, atoms, depth):
    if depth == 0:
        return generator.choice([-3, -1, 1, 1, 2, 4]) * generator.choice([*atoms, S.One])
    operands = [generate_expression(generator, atoms, depth - 1) for _ in range(2)]
    if depth % 2:
        return Add(*operands)
    return Mul(operands[0], operands[1] ** generator.choice([-1, 1, 1]))


@pytest.mark.parametrize("atoms", ATOM_GROUPS, ids=str)
def test_normal_forms_preserve_value(atoms):
    generator = random.Random(0)
    for _ in range(40):
        expr = generate_expression(generator, atoms, 3) / generator.choice(atoms)
        expected = evaluate_float(expr, POINT)
        if abs(expected) < 1e9:
            for result in (combine_fractions(expr, None), simplify_value(expr, ASSUMPTIONS)):
                assert evaluate_float(result, POINT) == pytest.approx(expected, abs=1e-9), expr


def test_exponents_add_when_polynomials_convert_to_one_base():
    expr = (4 * t - 3 * t ** Rational(3, 2) * (1 + 1 / sqrt(t)) + 3 * t ** Rational(3, 2)) / t**4
    assert factorize(expr, None).powers == {t: -3}


def test_is_zero_uses_the_relation_between_a_root_and_its_base():
    assert is_zero((sqrt(t) + 1) * (sqrt(t) - 1) - t + 1)
