"""A kernel is recognised from its terms, and its normalizer agrees with quadrature."""

import math

import pytest
from scipy.integrate import quad
from sympy import Rational, S, Symbol, exp, lambdify, log

from derive.algebra.sums import join_terms
from derive.distributions.kernels import build_log_normalizer, match_kernel
from derive.ir.domains import OPEN_UNIT, POSITIVE, REAL

x = Symbol("x")


@pytest.mark.parametrize(
    ("family", "terms", "domain", "lower_bounds"),
    [
        ("Normal", {x: S(3), x**2: Rational(-2, 3)}, REAL, ()),
        ("Gamma", {log(x): Rational(5, 2), x: S(-3)}, POSITIVE, ()),
        ("InverseGamma", {log(x): S(-4), 1 / x: S(-2)}, POSITIVE, ()),
        ("Beta", {log(x): S(2), log(1 - x): Rational(7, 2)}, OPEN_UNIT, ()),
        ("Pareto", {log(x): S(-5)}, POSITIVE, (S(1), S(2))),
    ],
)
def test_normalizer_matches_quadrature(family, terms, domain, lower_bounds):
    distribution = match_kernel(terms, x, domain, lower_bounds=lower_bounds)
    assert distribution.family.name == family
    low = float(max((domain.low, *lower_bounds)))
    expected, _ = quad(lambdify(x, exp(join_terms(terms))), low, float(domain.high))
    assert float(build_log_normalizer(distribution)) == pytest.approx(math.log(expected))


@pytest.mark.parametrize(
    ("terms", "domain"),
    [({x: S(3), exp(x): S(-1)}, REAL), ({x: S(3), x**2: S(-1)}, POSITIVE), ({x: S(-1)}, REAL)],
)
def test_other_kernels_do_not_match(terms, domain):
    assert match_kernel(terms, x, domain) is None
