"""Exact integrals and quick quadrature, each against SciPy."""

import math

import numpy as np
import pytest
from scipy import integrate
from sympy import Abs, Piecewise, S, binomial, exp, factorial, gamma, lambdify, log, sin, symbols

from derive.algebra.assumptions import Assumptions
from derive.algebra.evaluation import evaluate_float
from derive.algebra.integration import integrate_exactly, integrate_numerically
from derive.ir.domains import COUNT, POSITIVE, REAL, Domain

x, a, b, q, m = symbols("x a b q m")
UNIT = Domain(S.Zero, S.One)
FACTS = Assumptions(
    {a: POSITIVE, b: POSITIVE, q: UNIT, m: Domain(S.One, low_closed=True, integer=True)}
)
POINT = {a: 2.5, b: 1.25, q: 0.3, m: 7}

INTEGRALS = [
    (x**a * exp(-b * x) * log(x) ** 2, POSITIVE),
    (x**a * exp(-((x / b) ** a)), POSITIVE),
    (x**3 * exp(-((x - a) ** 2) / b), REAL),
    (exp(a * x - x**2), REAL),
    (x**2 * exp(-Abs(x - a) / b), REAL),
    (x ** (a - 1) * (1 - x) ** (b - 1) * log(1 - x), UNIT),
    (log(x) / x ** (a + 1), Domain(b)),
    (1 / (b + (x - a) ** 2) ** 2, REAL),
    (x * exp(-x - exp(-x)), REAL),
    (exp(-(log(x) ** 2) / b), POSITIVE),
    (x * exp(-b * x), Domain(a, 2 * a)),
    (Piecewise((x / q, x < q), ((1 - x) / (1 - q), True)), UNIT),
]
SUMS = [
    (x**2 * a**x / factorial(x), COUNT),
    (x * a**x / factorial(x), Domain(S(2), low_closed=True, integer=True)),
    (x**2 * q**x, COUNT),
    (q**x / x, Domain(S.One, low_closed=True, integer=True)),
    (x * gamma(x + a) / factorial(x) * q**x, COUNT),
    (x**2 * binomial(m, x) * q**x, Domain(S.Zero, m, True, True, integer=True)),
    (x**3, Domain(S.One, m, True, True, integer=True)),
]


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(("integrand", "bounds"), INTEGRALS, ids=str)
def test_integral(integrand, bounds):
    f = lambdify(x, integrand.subs(POINT), "numpy")
    ends = (float(end.subs(POINT)) for end in (bounds.low, bounds.high))
    expected = integrate.quad(f, *ends, limit=200)[0]
    found = integrate_exactly(integrand, x, bounds, FACTS)
    assert not found.conditions
    assert evaluate_float(found.value, POINT) == pytest.approx(expected, rel=1e-6)
    assert integrate_numerically(integrand, x, bounds, POINT) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("term", "bounds"), SUMS, ids=str)
def test_sum(term, bounds):
    f = lambdify(x, term.subs(POINT), "scipy")
    last = min(float(bounds.high.subs(POINT)), 80)
    expected = sum(map(f, np.arange(float(bounds.low), last + 1)))
    assert evaluate_float(integrate_exactly(term, x, bounds, FACTS).value, POINT) == pytest.approx(
        expected
    )
    assert integrate_numerically(term, x, bounds, POINT) == pytest.approx(expected)


def test_convergence_is_a_condition_or_a_verdict():
    found = integrate_exactly(x**-a, x, Domain(S.One), FACTS)
    assert found.value == 1 / (a - 1)
    assert [bool(found.conditions[0].subs(a, value)) for value in (0.9, 1.1)] == [False, True]
    assert integrate_exactly(1 / x, x, Domain(S.One), FACTS).value is S.Infinity
    assert integrate_numerically(1 / x, x, Domain(S.One), {}) == math.inf


def test_halves_that_diverge_do_not_cancel():
    assert integrate_exactly(x / (1 + x**2), x, REAL, FACTS) is None


def test_an_unknown_kernel_is_not_guessed():
    assert integrate_exactly(sin(x) * exp(-(x**3)), x, POSITIVE, FACTS) is None


def test_quadrature_finds_a_far_peak_and_a_long_tail():
    assert integrate_numerically(exp(-((x - 5000) ** 2)), x, REAL, {}) == pytest.approx(
        math.sqrt(math.pi)
    )
    naturals = Domain(S.One, low_closed=True, integer=True)
    assert integrate_numerically(1 / x**2, x, naturals, {}) == pytest.approx(math.pi**2 / 6)
