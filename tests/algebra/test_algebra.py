"""Each rewrite is compared with plain evaluation, on a small sample written out in full."""

import random

import pytest
import sympy
from mpmath import mp
from sympy import Abs, Rational, S, cos, exp, gamma, log, pi, polygamma, sqrt, symbols

from derive.algebra.assumptions import Assumptions
from derive.algebra.curvature import is_concave
from derive.algebra.differentiation import differentiate
from derive.algebra.evaluation import evaluate_precisely
from derive.algebra.logs import take_log
from derive.algebra.monotone import find_monotone
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import hoist_from_sums, make_extremum, map_sums, reduce_sums
from derive.ir.axes import Axis
from derive.ir.domains import POSITIVE, PROBABILITY, Domain
from derive.ir.functions import NormalCdf, Sigmoid, Softplus
from derive.ir.reductions import ReduceMax, ReduceMean, ReduceMin, ReduceSum
from derive.ir.substitution import reindex
from derive.ir.variables import Gather
from derive.printing import latex

i, j, m = Axis("i", "n"), Axis("j", "n"), Axis("m", "n")
n, x, beta = i.size, Gather("x", i), Gather("beta", j)
mu, s, k, p = symbols("mu s k p")
FACTS = Assumptions(
    {
        s: POSITIVE,
        k: POSITIVE,
        p: Domain(S.Zero, S.One),
        x: POSITIVE,
        n: Domain(S.One, low_closed=True),
    }
)
POINT = {mu: -0.7, s: 1.3, k: 2.4, p: 0.35, n: 3} | {
    Gather(name, index): value
    for name, values in (("x", [0.4, 2.1, 1.2]), ("beta", [0.3, -0.8, 0.5]))
    for index, value in enumerate(values)
}
DENSITIES = [
    exp(-((x - mu) ** 2) / (2 * s)) / sqrt(2 * pi * s),
    k / s * (x / s) ** (k - 1) * exp(-((x / s) ** k)),
    s**k * x ** (k - 1) * exp(-s * x) / gamma(k),
    mu**2 * (1 - p) ** x / (1 + ((x - mu) / s) ** 2),
    exp(k * cos(x - mu) - Abs(x - mu) / s),
    exp(-(x - mu) / s - exp(-(x - mu) / s)) * Sigmoid(mu * x) * NormalCdf(x / s),
    sqrt(k / (2 * pi * x**3)) * (mu - 1) * (mu - s),
]


def evaluate_at(expr, **changes):
    def expand_sum(part):
        terms = sum(reindex(part.body, part.axis, index) for index in range(3))
        return terms / 3 if isinstance(part, ReduceMean) else terms

    point = {symbol: mp.mpf(changes.get(symbol.name, v)) for symbol, v in POINT.items()}
    return float(evaluate_precisely(map_sums(expr, expand_sum), point))


def compute_difference_quotient(expr, symbol):
    ends = [evaluate_at(expr, **{symbol.name: POINT[symbol] + step}) for step in (1e-6, -1e-6)]
    return pytest.approx((ends[0] - ends[1]) / 2e-6, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("density", DENSITIES)
def test_splitting_a_log_keeps_its_value(density):
    split = reduce_sums(ReduceSum(take_log(density, FACTS), i), [i])
    assert evaluate_at(split) == pytest.approx(evaluate_at(ReduceSum(log(density), i)))


@pytest.mark.parametrize("density", DENSITIES)
@pytest.mark.parametrize("parameter", [mu, s, k])
def test_a_derivative_matches_finite_differences_in_every_form(density, parameter):
    objective = ReduceSum(take_log(density, FACTS), i)
    raw = differentiate(objective, parameter)
    freed = reduce_sums(hoist_from_sums(raw, {parameter}, FACTS), [i])
    for form in (raw, freed, combine_fractions(freed, {parameter})):
        assert evaluate_at(form) == compute_difference_quotient(objective, parameter)


def test_derivatives_in_one_entry_of_a_vector():
    objective = ReduceSum(beta**2 * log(ReduceSum(exp(beta), j)), j)
    gradient = differentiate(objective, beta)
    hessian = differentiate(gradient, beta.replace_axis(j, m))
    second = reindex(gradient, j, 1)
    assert evaluate_at(second) == compute_difference_quotient(objective, beta.replace_axis(j, 1))
    for index in (0, 1):
        entry = reindex(reindex(hessian, j, 1), m, index)
        assert evaluate_at(entry) == compute_difference_quotient(
            second, beta.replace_axis(j, index)
        )


def test_a_sum_is_not_expanded_for_a_parameter_that_is_outside_it():
    assert (
        hoist_from_sums(ReduceSum((x - mu) ** 2, i) / s, {s}, FACTS)
        == ReduceSum((x - mu) ** 2, i) / s
    )


def test_a_negative_scale_turns_the_largest_into_the_smallest():
    assert make_extremum(ReduceMax, mu - s * x, i, FACTS) == mu - s * ReduceMin(x, i)


def test_signs_that_need_ranges():
    shares = FACTS.assume(ranges={x: PROBABILITY})
    assert shares.is_non_negative(n - n * ReduceMean(x, i)) and not shares.is_positive(
        n - n * ReduceMean(x, i)
    )
    assert FACTS.is_positive(n + k - 1) and FACTS.is_negative(log(p))
    assert FACTS.is_negative(1 / k - polygamma(1, k))
    assert FACTS.assume(s > k).is_positive(s - k * p)


def test_no_sign_is_proved_that_a_random_point_refutes():
    rng = random.Random(1)
    assumptions = FACTS.assume(s > k)
    leaves = [mu, s, k, p, n, S.One, S(2), Rational(-1, 2), 1 - p, s - k, exp(mu), log(p), sqrt(s)]
    joins = [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a**2 - b]

    def generate_expression(depth):
        return (
            rng.choice(joins)(generate_expression(depth - 1), generate_expression(depth - 1))
            if depth
            else rng.choice(leaves)
        )

    decided = 0
    for expr in (generate_expression(2) for _ in range(120)):
        signs = assumptions.get_signs(expr)
        decided += len(signs) < 3
        for _ in range(30):
            small, large = sorted(10 ** rng.uniform(-2, 2) for _ in "ks")
            point = {mu: rng.gauss(0, 2), k: small, s: large, p: rng.random(), n: rng.randint(1, 4)}
            value = evaluate_precisely(expr, {symbol: mp.mpf(v) for symbol, v in point.items()})
            assert abs(value) < 1e-9 or mp.sign(value) in signs, expr
    assert decided > 15


@pytest.mark.parametrize("function", [3 - 1 / s, s**k, exp(-k * s), Sigmoid(2 * s - 1), p**s])
def test_a_monotone_function_is_inverted(function):
    found = find_monotone(function, s, FACTS)
    assert evaluate_at(found.inverse(function)) == pytest.approx(POINT[s])
    assert found.direction == sympy.sign(compute_difference_quotient(function, s).expected)


def test_a_square_of_unknown_sign_is_not_monotone():
    assert find_monotone(mu**2, mu, FACTS) is None


@pytest.mark.parametrize(
    ("expr", "concave"),
    [
        (-ReduceSum(Softplus(mu + k * x), i), True),
        (n * log(k) - n * log(ReduceSum(x**k, i)), True),
        (-ReduceSum(Abs(x - mu), i) - mu**2, True),
        (-ReduceSum(log(1 + (x - mu) ** 2), i), False),
        (mu * k, False),
        (-log(k) - 1 / k, False),
    ],
)
def test_concavity(expr, concave):
    assert is_concave(expr, {mu, k}, FACTS) == concave


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (x - mu, r"x_i - \mu"),
        (1 / sqrt(2 * pi * s), r"\frac{1}{\sqrt{2 \pi s}}"),
        (n * ReduceMean(x, i) * log(p), r"n \bar{x} \log p"),
        (ReduceMean(x**2, i), r"\frac{1}{n} \sum_{i=1}^n x_i^2"),
        (sympy.Symbol("sigma^2") ** -2, r"\frac{1}{\sigma^4}"),
        (ReduceMax(x, i) / 2, r"\frac{x_{(n)}}{2}"),
        (Abs(mu - x), r"|x_i - \mu|"),
    ],
)
def test_printing_reads_like_a_textbook(expr, text):
    assert latex(expr) == text
