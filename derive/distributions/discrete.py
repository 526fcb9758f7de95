"""The families on the integers."""

from sympy import And, Expr, Le, S, binomial, exp, factorial, gamma

from derive.distributions.arguments import invert_value, make_argument, make_convention
from derive.distributions.family import Family
from derive.ir.domains import (
    BINARY,
    COUNT,
    INTEGER,
    NATURAL,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    REAL,
    Domain,
    make_interval,
)
from derive.ir.functions import BetaCdf, GammaCdf, Sigmoid, beta_function

_POSITIVE_PROBABILITY = Domain(S.Zero, S.One, high_closed=True)
_SUCCESS = make_argument(
    "p",
    make_convention("success probability", "p prob probs probability", PROBABILITY),
    make_convention("log-odds", "logit logits", REAL, lambda z, first: Sigmoid(z)),
)
_TRIALS = make_argument("m", make_convention("number of trials", "trials n size m", NATURAL))


def _count_arrangements(x: Expr, r: Expr) -> Expr:
    return binomial(x + r - 1, x) if r.is_Integer else gamma(x + r) / (gamma(r) * factorial(x))


DISCRETE = (
    Family(
        "DiscreteUniform",
        ("DUnif", "DU", "DiscreteUnif"),
        "uniform on the integers",
        (
            make_argument("a", make_convention("lower end", "low lower min a", INTEGER)),
            make_argument("b", make_convention("upper end", "high upper max b", INTEGER)),
        ),
        lambda a, b: make_interval(a, b, integer=True),
        density=lambda x, a, b: 1 / (b - a + 1),
        survival=lambda x, a, b: (b - x) / (b - a + 1),
        mean=lambda a, b: (a + b) / 2,
        variance=lambda a, b: ((b - a + 1) ** 2 - 1) / 12,
        requirement=lambda a, b: Le(a, b, evaluate=False),
    ),
    Family(
        "Bernoulli",
        ("Bern", "Ber"),
        "Bernoulli",
        (_SUCCESS,),
        BINARY,
        density=lambda x, p: p**x * (1 - p) ** (1 - x),
        mean=lambda p: p,
        variance=lambda p: p * (1 - p),
    ),
    Family(
        "Binomial",
        ("Bin", "Binom", "B"),
        "binomial",
        (
            _TRIALS,
            _SUCCESS,
        ),
        lambda m, p: make_interval(S.Zero, m, integer=True),
        density=lambda x, m, p: binomial(m, x) * p**x * (1 - p) ** (m - x),
        survival=lambda x, m, p: BetaCdf(x + 1, m - x, p),
        mean=lambda m, p: m * p,
        variance=lambda m, p: m * p * (1 - p),
    ),
    Family(
        "BetaBinomial",
        ("BetaBinom", "BetaBin"),
        "beta-binomial",
        (
            _TRIALS,
            make_argument("a", make_convention("first shape", "a alpha shape1", POSITIVE)),
            make_argument("b", make_convention("second shape", "b beta shape2", POSITIVE)),
        ),
        lambda m, a, b: make_interval(S.Zero, m, integer=True),
        density=lambda x, m, a, b: (
            binomial(m, x) * beta_function(x + a, m - x + b) / beta_function(a, b)
        ),
        mean=lambda m, a, b: m * a / (a + b),
        variance=lambda m, a, b: m * a * b * (a + b + m) / ((a + b) ** 2 * (a + b + 1)),
        has_expectations=False,
    ),
    Family(
        "Hypergeometric",
        ("Hypergeom", "HyperGeo"),
        "hypergeometric",
        (
            make_argument("N", make_convention("population size", "population", NATURAL)),
            make_argument("K", make_convention("number of successes", "successes", COUNT)),
            make_argument("m", make_convention("number of draws", "draws trials", NATURAL)),
        ),
        lambda total, k, m: make_interval(S.Zero, m, integer=True),
        density=lambda x, total, k, m: (
            binomial(k, x) * binomial(total - k, m - x) / binomial(total, m)
        ),
        mean=lambda total, k, m: m * k / total,
        variance=lambda total, k, m: m * k * (total - k) * (total - m) / (total**2 * (total - 1)),
        requirement=lambda total, k, m: And(Le(k, total), Le(m, total)),
        requirement_message="the successes and the draws cannot exceed the population",
        constraints=lambda x, total, k, m: (Le(x, k), Le(m - x, total - k)),
        has_expectations=False,
    ),
    Family(
        "Geometric",
        ("Geom", "Geo"),
        "geometric (counting trials)",
        (
            make_argument(
                "p",
                make_convention("success probability", "p prob probability", _POSITIVE_PROBABILITY),
                make_convention("mean", "mean", Domain(S.One, low_closed=True), invert_value),
            ),
        ),
        NATURAL,
        density=lambda x, p: p * (1 - p) ** (x - 1),
        survival=lambda x, p: (1 - p) ** x,
        mean=lambda p: 1 / p,
        variance=lambda p: (1 - p) / p**2,
    ),
    Family(
        "NegativeBinomial",
        ("NegBin", "NegBinom", "NegBinomial", "NBinom", "NB"),
        "negative binomial (counting failures)",
        (
            make_argument("r", make_convention("number of successes", "r n size", POSITIVE)),
            make_argument(
                "p",
                make_convention("success probability", "p prob probability", _POSITIVE_PROBABILITY),
                make_convention("mean", "mean mu", NON_NEGATIVE, lambda mean, r: r / (r + mean)),
            ),
        ),
        COUNT,
        density=lambda x, r, p: _count_arrangements(x, r) * p**r * (1 - p) ** x,
        survival=lambda x, r, p: BetaCdf(x + 1, r, 1 - p),
        mean=lambda r, p: r * (1 - p) / p,
        variance=lambda r, p: r * (1 - p) / p**2,
    ),
    Family(
        "Poisson",
        ("Pois", "Poi", "Po", "Poiss"),
        "Poisson",
        (
            make_argument(
                "lambda", make_convention("rate", "rate mean lambda lam mu", NON_NEGATIVE)
            ),
        ),
        COUNT,
        density=lambda x, rate: rate**x * exp(-rate) / factorial(x),
        survival=lambda x, rate: GammaCdf(x + 1, rate),
        mean=lambda rate: rate,
        variance=lambda rate: rate,
    ),
)
