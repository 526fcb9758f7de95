"""Models with their log densities in mpmath, and grids of extreme arguments."""

import random
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple

import mpmath as mp
import numpy as np
from mpmath import exp, log, log1p, loggamma, pi, sqrt

DATA = ("y", "d", "t")
PRECISION = 620  # Enough digits for the cancellation of terms of size exp(1000).
LOGIT = [-1000, -300, -40, -3, 0, 0.5, 8, 40, 300, 1000]
MODERATE = [-300, -40, -3, 0, 0.5, 8, 40, 300]
REAL = [-1e10, -1000, -40, -1, 0, 0.5, 1, 40, 1e5, 1e10]
POSITIVE = [1e-100, 1e-12, 0.01, 1, 2, 2.5, 999, 2000, 1e8, 1e15, 1e100]
SHAPE = [1e-12, 0.01, 1, 2.5, 50, 2000]
COUNT = [0, 1, 3, 2000, 10**9]
UNIT = [1e-100, 1e-12, 0.3, 0.5, 1 - 1e-12]
BIT = [0, 1]


class Case(NamedTuple):
    model: str
    log_density: Callable  # Takes the values of `grid`, in order.
    grid: dict
    precision: int  # In decimal digits.

    @property
    def parameters(self):
        return [name for name in self.grid if name not in DATA]


def build_case(model, log_density, precision=PRECISION, **grid):
    return Case(model, log_density, grid, precision)


def sigmoid(z):
    return 1 / (1 + exp(-z))


def softplus(z):
    return log1p(exp(z))


def decay(t):
    """exp(−t), truncated to zero where mpmath would need a huge exponent."""
    return exp(-t) if t < 1e30 else mp.mpf(0)


def log1mexp(t):
    return log(-mp.expm1(-t)) if t < 1 else log1p(-decay(t))


def log_phi(z):
    if z > 0:
        return log1p(-decay(-log_phi(-z)))
    if z < -1e20:
        return -(z**2) / 2 - log(-z) - log(2 * pi) / 2
    return log(mp.ncdf(z))


def log_normal_interval(a, b):
    a, b = (-b, -a) if a > 0 else (a, b)
    return log_phi(b) + log1mexp(log_phi(b) - log_phi(a))


def log_sum(*terms):
    return max(terms) + log(sum(decay(max(terms) - term) for term in terms))


def normal(y, m, s):
    return -(((y - m) / s) ** 2) / 2 - log(s) - log(2 * pi) / 2


def poisson(y, rate):
    return y * log(rate) - rate - loggamma(y + 1)


def gamma(y, k, rate):
    return k * log(rate) + (k - 1) * log(y) - rate * y - loggamma(k)


def log_beta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def beta(y, a, b):
    return (a - 1) * log(y) + (b - 1) * log1p(-y) - log_beta(a, b)


def binomial(y, t, log_p, log_q):
    return log(mp.binomial(t, y)) + y * log_p + (t - y) * log_q


def negative_binomial(y, r, m):
    coefficient = loggamma(y + r) - loggamma(r) - loggamma(y + 1)
    return coefficient - r * log1p(m / r) - y * log1p(r / m)


def student(y, nu, m, s):
    constant = -log_beta(nu / 2, mp.mpf(0.5)) - log(nu) / 2 - log(s)
    return constant - (nu + 1) / 2 * log1p(((y - m) / s) ** 2 / nu)


def weibull(y, k, s):
    power = k * log(y / s)
    return log(k / y) + power - (decay(-power) if power < 1e4 else mp.inf)


def logistic(y, m, s):
    return -abs(y - m) / s - 2 * log1p(decay(abs(y - m) / s)) - log(s)


def gumbel(y, m, s):
    return -(y - m) / s - (decay((y - m) / s) if (m - y) / s < 1e4 else mp.inf) - log(s)


def cauchy(y, m, s):
    return -log(pi * s) - log1p(((y - m) / s) ** 2)


def laplace(y, m, s):
    return -abs(y - m) / s - log(2 * s)


def wald(y, m, k):
    return log(k / (2 * pi * y**3)) / 2 - k * (y - m) ** 2 / (2 * m**2 * y)


def wald_survival(y, m, k):
    root = sqrt(k / y)
    first, second = log_phi(root * (1 - y / m)), 2 * k / m + log_phi(-root * (1 + y / m))
    return first + log1mexp(first - second)


def gamma_mass(k, low, high):
    if low == 0:
        return log(mp.gammainc(k, 0, high, regularized=True))
    if high < k:
        return log(exp(gamma_mass(k, 0, high)) - exp(gamma_mass(k, 0, low)))
    upper = [mp.gammainc(k, end, regularized=True) if end < mp.inf else 0 for end in (low, high)]
    return log(upper[0] - upper[1])


def laplace_survival(z):
    return exp(-z) / 2 if z > 0 else 1 - exp(z) / 2


def laplace_mass(a, b):
    a, b = (-b, -a) if b < 0 else (a, b)
    return log(laplace_survival(a) - laplace_survival(b))


def ordered_probit(y, z, c1, c2):
    return [log_phi(c1 - z), log_normal_interval(c1 - z, c2 - z), log_phi(z - c2)][int(y)]


def ordered_logit(y, z, c1, c2):
    middle = sigmoid(c2 - z) - sigmoid(c1 - z) if z > 0 else sigmoid(z - c1) - sigmoid(z - c2)
    return log([sigmoid(c1 - z), middle, sigmoid(z - c2)][int(y)])


def build_censored(family, log_density, log_survival, **grid):
    def evaluate(d, *values):
        return (log_density if d else log_survival)(*values)

    return build_case(f"y_i ~ Censored({family}, observed=d_i)", evaluate, d=BIT, **grid)


def build_bernoulli(link, log_p, log_q):
    return build_case(
        f"y ~ Bernoulli({link})",
        lambda y, z: (log_p if y else log_q)(z),
        y=BIT,
        z=[*LOGIT, -1e10, 1e10] if "exp(-exp" not in link else LOGIT,
    )


def build_truncated(family, log_density, log_mass, **grid):
    def evaluate(y, *values):
        return log_density(y, *values) - log_mass(*values)

    return build_case(f"y ~ Truncated({family}, lower=1, upper=2)", evaluate, y=[1, 1.5], **grid)


_BELL = "exp(-(y - {0})^2/2)/sqrt(2*pi)"
_CUTPOINTS = {
    "precision": 100,
    "y": [0, 1, 2],
    "z": REAL[1:-1],
    "c1": [-1, 1 - 1e-9],
    "c2": [1, 50],
}
CASES = [
    build_case(
        "y ~ Normal(m, exp(s))", lambda y, m, s: normal(y, m, exp(s / 2)), y=REAL, m=REAL, s=LOGIT
    ),
    build_case("y ~ Normal(m, sd=s)", normal, y=REAL, m=REAL, s=POSITIVE),
    build_case(
        "y ~ Normal(m, sd=log(1 + exp(s)))",
        lambda y, m, s: normal(y, m, softplus(s)),
        y=[0, 1],
        m=[0, 1],
        s=LOGIT,
    ),
    build_case(
        "y ~ LogNormal(m, exp(s))",
        lambda y, m, s: normal(log(y), m, exp(s / 2)) - log(y),
        y=POSITIVE,
        m=REAL,
        s=LOGIT,
    ),
    build_case(
        "y ~ HalfNormal(exp(s))",
        lambda y, s: log(2) + normal(y, 0, exp(s / 2)),
        y=[0, *POSITIVE],
        s=LOGIT,
    ),
    build_case("y ~ Exponential(exp(z))", lambda y, z: z - y * exp(z), y=[0, *POSITIVE], z=LOGIT),
    build_case("y ~ Gamma(k, b)", gamma, y=POSITIVE, k=POSITIVE, b=POSITIVE),
    build_case(
        "y ~ Gamma(exp(a), mean=exp(z))",
        lambda y, a, z: gamma(y, exp(a), exp(a - z)),
        y=[1e-12, 1, 2],
        a=LOGIT,
        z=LOGIT,
    ),
    build_case(
        "y ~ InverseGamma(k, b)",
        lambda y, k, b: gamma(1 / y, k, b) - 2 * log(y),
        y=POSITIVE,
        k=POSITIVE,
        b=POSITIVE,
    ),
    build_case(
        "y ~ ChiSquared(k)", lambda y, k: gamma(y, k / 2, mp.mpf(0.5)), y=POSITIVE[:-1], k=POSITIVE
    ),
    build_case("y ~ Beta(a, b)", beta, y=UNIT, a=POSITIVE[:-1], b=POSITIVE[:-1]),
    build_case(
        "y ~ Beta(sigmoid(z)*exp(a), (1 - sigmoid(z))*exp(a))",
        lambda y, z, a: beta(y, sigmoid(z) * exp(a), sigmoid(-z) * exp(a)),
        y=UNIT,
        z=LOGIT,
        a=[-1000, -40, 0, 8, 30],
    ),
    build_case(
        "y ~ Weibull(exp(a), exp(z))",
        lambda y, a, z: weibull(y, exp(a), exp(z)),
        y=POSITIVE,
        a=MODERATE,
        z=LOGIT,
    ),
    build_case("y ~ Weibull(k, s)", weibull, y=POSITIVE, k=SHAPE, s=POSITIVE),
    build_case(
        "y ~ Pareto(1, exp(a))", lambda y, a: a - (exp(a) + 1) * log(y), y=[1, 2, 1e100], a=LOGIT
    ),
    build_case(
        "y ~ Laplace(m, exp(s))", lambda y, m, s: laplace(y, m, exp(s)), y=REAL, m=REAL, s=LOGIT
    ),
    build_case(
        "y ~ Gumbel(m, exp(s))", lambda y, m, s: gumbel(y, m, exp(s)), y=REAL, m=REAL, s=LOGIT
    ),
    build_case(
        "y ~ Logistic(m, exp(s))",
        lambda y, m, s: logistic(y, m, exp(s)),
        y=REAL,
        m=REAL,
        s=MODERATE,
    ),
    build_case(
        "y ~ Cauchy(m, exp(s))",
        lambda y, m, s: cauchy(y, m, exp(s)),
        y=[0, 1, 1e200],
        m=REAL,
        s=LOGIT,
    ),
    build_case("y ~ Cauchy(m, s)", cauchy, y=[0, 1, 1e200], m=REAL, s=POSITIVE),
    build_case("y ~ StudentT(nu, m, s)", student, y=[0, 1, 1e200], nu=POSITIVE, m=REAL, s=POSITIVE),
    build_case(
        "y ~ StudentT(exp(a), m, exp(s))",
        lambda y, a, m, s: student(y, exp(a), m, exp(s)),
        y=[0, 1],
        a=LOGIT,
        m=[0, 40],
        s=MODERATE,
    ),
    build_case(
        "y ~ Rayleigh(exp(s))",
        lambda y, s: log(y) - 2 * s - (y / exp(s)) ** 2 / 2,
        y=POSITIVE,
        s=LOGIT,
    ),
    build_case(
        "y ~ Maxwell(s)",
        lambda y, s: normal(y, 0, s) + log(2 * (y / s) ** 2),
        y=POSITIVE,
        s=POSITIVE,
    ),
    build_case(
        "y ~ InverseGaussian(exp(z), exp(a))",
        lambda y, z, a: wald(y, exp(z), exp(a)),
        y=POSITIVE,
        z=LOGIT,
        a=LOGIT,
    ),
    build_case(
        "y ~ VonMises(m, exp(s))",
        lambda y, m, s: exp(s) * mp.cos(y - m) - log(2 * pi * mp.besseli(0, exp(s))),
        y=[0, 1e-8, 3],
        m=[0, 1],
        s=LOGIT,
    ),
    build_case(
        "y ~ VonMises(m, k)",
        lambda y, m, k: k * mp.cos(y - m) - log(2 * pi * mp.besseli(0, k)),
        y=[0, 1e-8, 3],
        m=[0, 1],
        k=[0, *POSITIVE],
    ),
    build_case("y ~ Uniform(0, exp(z))", lambda y, z: -z, y=[0], z=MODERATE),
    build_case(
        "y ~ Poisson(exp(z))", lambda y, z: poisson(y, exp(z)), y=COUNT, z=[*LOGIT, 20.7232]
    ),
    build_case("y ~ Poisson(m)", poisson, y=[*COUNT, 1e15], m=POSITIVE),
    build_case(
        "y ~ Poisson(log(1 + exp(z)))", lambda y, z: poisson(y, softplus(z)), y=COUNT, z=LOGIT
    ),
    build_case(
        "y ~ Geometric(sigmoid(z))",
        lambda y, z: -softplus(-z) - (y - 1) * softplus(z),
        y=COUNT[1:],
        z=LOGIT,
    ),
    build_case(
        "y ~ Geometric(mean=1 + exp(z))",
        lambda y, z: -softplus(z) - (y - 1) * softplus(-z),
        y=COUNT[1:],
        z=LOGIT,
    ),
    build_case(
        "y_i ~ Binomial(t_i, sigmoid(z))",
        lambda y, t, z: binomial(y, t, -softplus(-z), -softplus(z)),
        y=COUNT,
        t=[10**9, 2 * 10**9, 10**15],
        z=LOGIT,
    ),
    build_case(
        "y ~ NegativeBinomial(r, mean=m)", negative_binomial, y=COUNT, r=POSITIVE, m=POSITIVE
    ),
    build_case(
        "y ~ NegativeBinomial(r, p)",
        lambda y, r, p: negative_binomial(y, r, r * (1 - p) / p),
        y=COUNT,
        r=POSITIVE,
        p=UNIT,
    ),
    build_case(
        "y ~ NegativeBinomial(exp(a), mean=exp(z))",
        lambda y, a, z: negative_binomial(y, exp(a), exp(z)),
        y=COUNT,
        a=LOGIT,
        z=LOGIT,
    ),
    build_case(
        "y ~ NegativeBinomial(1/log(1 + exp(a)), mean=log(1 + exp(z)))",
        lambda y, a, z: negative_binomial(y, 1 / softplus(a), softplus(z)),
        y=COUNT,
        a=LOGIT,
        z=LOGIT,
    ),
    build_bernoulli("sigmoid(z)", lambda z: -softplus(-z), lambda z: -softplus(z)),
    build_bernoulli("Phi(z)", log_phi, lambda z: log_phi(-z)),
    build_bernoulli("(1 + erf(z/sqrt(2)))/2", log_phi, lambda z: log_phi(-z)),
    build_bernoulli("(1 + tanh(z))/2", lambda z: -softplus(-2 * z), lambda z: -softplus(2 * z)),
    build_bernoulli("1 - exp(-exp(z))", lambda z: log1mexp(exp(z)), lambda z: -exp(z)),
    build_bernoulli("exp(-exp(-z))", lambda z: -exp(-z), lambda z: log1mexp(exp(-z))),
    build_bernoulli(
        "1/2 + atan(z)/pi",
        lambda z: log(0.5 + mp.atan(z) / pi),
        lambda z: log(0.5 - mp.atan(z) / pi),
    ),
    build_case(
        "y ~ Categorical([Phi(c1 - z), Phi(c2 - z) - Phi(c1 - z), 1 - Phi(c2 - z)]); c1 < c2",
        ordered_probit,
        **_CUTPOINTS,
    ),
    build_case(
        "y ~ Categorical([sigmoid(c1 - z), sigmoid(c2 - z) - sigmoid(c1 - z), "
        "1 - sigmoid(c2 - z)]); c1 < c2",
        ordered_logit,
        **_CUTPOINTS,
    ),
    build_case(
        f"f(y) = sigmoid(w)*{_BELL.format('a')} + (1 - sigmoid(w))*{_BELL.format('b')}",
        lambda y, w, a, b: log_sum(normal(y, a, 1) - softplus(-w), normal(y, b, 1) - softplus(w)),
        y=[0, 40],
        w=LOGIT,
        a=REAL[1:-2],
        b=REAL,
    ),
    build_case(
        f"f(y) = w*{_BELL.format('a')} + (1 - w)*exp(-(y - b)^2/(2*s^2))/sqrt(2*pi*s^2); "
        "0 <= w <= 1; s > 0",
        lambda y, w, a, b, s: log_sum(normal(y, a, 1) + log(w), normal(y, b, s) + log1p(-w)),
        y=[0, 40],
        w=UNIT,
        a=REAL[1:-2],
        b=REAL,
        s=SHAPE,
    ),
    build_case(
        f"f(y) = {_BELL.format('a')}/2 + {_BELL.format('b')}/4 + {_BELL.format('c')}/4",
        lambda y, a, b, c: (
            log_sum(normal(y, a, 1) + log(2), normal(y, b, 1), normal(y, c, 1)) - log(4)
        ),
        y=[0, 40],
        a=REAL[1:-2],
        b=REAL,
        c=REAL[1:-2],
    ),
    build_case(
        "f(y) = sigmoid(w)*exp(a)*exp(-exp(a)*y) + sigmoid(-w)*exp(-y); y > 0",
        lambda y, w, a: log_sum(a - exp(a) * y - softplus(-w), -y - softplus(w)),
        y=[1e-12, 1, 2000],
        w=LOGIT,
        a=LOGIT,
    ),
    build_censored(
        "Normal(m, exp(s))",
        lambda y, m, s: normal(y, m, exp(s / 2)),
        lambda y, m, s: log_phi((m - y) / exp(s / 2)),
        y=REAL,
        m=REAL,
        s=LOGIT,
    ),
    build_censored(
        "Weibull(k, exp(z))",
        lambda y, k, z: weibull(y, k, exp(z)),
        lambda y, k, z: -((y / exp(z)) ** k),
        y=POSITIVE,
        k=SHAPE,
        z=LOGIT,
    ),
    build_censored(
        "Laplace(m, s)",
        laplace,
        lambda y, m, s: log(laplace_survival((y - m) / s)),
        y=REAL,
        m=[-3, 7],
        s=SHAPE,
    ),
    build_censored(
        "Cauchy(m, s)",
        cauchy,
        lambda y, m, s: log(0.5 - mp.atan((y - m) / s) / pi),
        y=REAL,
        m=REAL,
        s=POSITIVE,
    ),
    build_censored(
        "Gumbel(m, s)",
        gumbel,
        lambda y, m, s: log1mexp(exp((m - y) / s)),
        y=REAL,
        m=REAL,
        s=SHAPE[1:],
    ),
    build_censored(
        "InverseGaussian(m, k)", wald, wald_survival, y=SHAPE[1:], m=SHAPE[1:], k=SHAPE[1:]
    ),
    build_censored(
        "Gamma(k, exp(z))",
        lambda y, k, z: gamma(y, k, exp(z)),
        lambda y, k, z: gamma_mass(k, y * exp(z), mp.inf),
        y=SHAPE,
        precision=90,
        k=[1e-12, 0.01, 2.5, 50.5],
        z=[-1000, -40, -3, 0, 8, 40],
    ),
    build_censored(
        "Poisson(exp(z))",
        lambda y, z: poisson(y, exp(z)),
        lambda y, z: gamma_mass(y + 1, 0, exp(z)),
        y=[0, 3, 2000],
        z=[-1000, -40, 0, 7.6],
    ),
    build_truncated(
        "Normal(m, sd=s)",
        normal,
        lambda m, s: log_normal_interval((1 - m) / s, (2 - m) / s),
        m=REAL[1:-2],
        s=POSITIVE[2:],
        precision=200,
    ),
    build_truncated(
        "Exponential(exp(z))",
        lambda y, z: z - y * exp(z),
        lambda z: log1mexp(exp(z)) - exp(z),
        z=LOGIT,
    ),
    build_truncated(
        "Logistic(m, s)",
        logistic,
        lambda m, s: ordered_logit(1, m / s, 1 / s, 2 / s),
        m=REAL[1:-2],
        s=POSITIVE[2:],
    ),
    build_truncated(
        "Cauchy(m, s)",
        cauchy,
        lambda m, s: log((mp.atan((2 - m) / s) - mp.atan((1 - m) / s)) / pi),
        m=REAL,
        s=POSITIVE[2:],
    ),
    build_truncated(
        "Laplace(m, s)",
        laplace,
        lambda m, s: laplace_mass((1 - m) / s, (2 - m) / s),
        m=[-1000, 0, 1.25, 1000],
        s=POSITIVE[2:],
    ),
    build_truncated(
        "Gamma(k, b)",
        gamma,
        lambda k, b: gamma_mass(k, b, 2 * b),
        precision=90,
        k=[1e-12, 0.01, 2.5, 50.5],
        b=SHAPE,
    ),
    build_case(
        "y ~ Truncated(Poisson(exp(z)), lower=1)",
        lambda y, z: poisson(y, exp(z)) - log1mexp(exp(z)),
        y=COUNT[1:],
        z=LOGIT,
    ),
    build_case(
        "y ~ Truncated(Poisson(exp(z)), lower=3)",
        lambda y, z: poisson(y, exp(z)) - gamma_mass(3, 0, exp(z)),
        y=COUNT[2:],
        z=LOGIT[:-3],
        precision=90,
    ),
    build_case(
        "y ~ Truncated(NegativeBinomial(exp(a), mean=exp(z)), lower=1)",
        lambda y, a, z: negative_binomial(y, exp(a), exp(z)) - log1mexp(exp(a) * softplus(z - a)),
        y=COUNT[1:],
        a=LOGIT,
        z=LOGIT,
    ),
    build_case(
        "y ~ Gamma(log(1 + exp(a)), log(1 + exp(z)))",
        lambda y, a, z: gamma(y, softplus(a), softplus(z)),
        y=SHAPE,
        a=LOGIT,
        z=LOGIT,
    ),
    build_case(
        "y ~ Beta(log(1 + exp(a)), log(1 + exp(z)))",
        lambda y, a, z: beta(y, softplus(a), softplus(z)),
        y=UNIT,
        a=LOGIT,
        z=LOGIT,
    ),
    build_case(
        "y ~ StudentT(log(1 + exp(a)), 0, log(1 + exp(z)))",
        lambda y, a, z: student(y, softplus(a), 0, softplus(z)),
        y=REAL,
        a=LOGIT,
        z=LOGIT,
    ),
    build_case(
        "y ~ NegativeBinomial(log(1 + exp(a)), sigmoid(z))",
        lambda y, a, z: negative_binomial(y, softplus(a), softplus(a) * exp(-z)),
        y=COUNT,
        a=LOGIT,
        z=LOGIT,
    ),
    build_case(
        "y ~ Binomial(5000, Phi(z))",
        lambda y, z: binomial(y, 5000, log_phi(z), log_phi(-z)),
        y=[0, 3, 2500, 5000],
        z=LOGIT,
        precision=60,
    ),
    build_case(
        "y ~ Bernoulli(g + (1 - g)*Phi(z)); 0 < g < 1",
        lambda y, g, z: log_sum(log(g), log1p(-g) + log_phi(z)) if y else log1p(-g) + log_phi(-z),
        y=BIT,
        g=UNIT[1:],
        z=LOGIT,
        precision=100,
    ),
    build_case(
        "y ~ Truncated(Poisson(exp(z)), upper=2)",
        lambda y, z: y * z - loggamma(y + 1) - log_sum(0, z, 2 * z - log(2)),
        y=[0, 1, 2],
        z=LOGIT,
    ),
    build_case(
        "y ~ Truncated(Normal(m, exp(s)), lower=0)",
        lambda y, m, s: normal(y, m, exp(s / 2)) - log_phi(m / exp(s / 2)),
        y=[0, 1e-10, 1],
        m=REAL,
        s=[-20, 0, 8, 300],
        precision=140,
    ),
]


@cache
def compute_references(case_index, point_count):
    """Return up to `point_count` grid points at which the loss is finite, as `(point, value,
    gradient)`. The gradient is by central differences."""
    case = CASES[case_index]
    points = list(product(*case.grid.values()))
    random.Random(case_index).shuffle(points)
    references = []
    with mp.workdps(case.precision):
        for values in points[:point_count]:
            point = dict(zip(case.grid, map(mp.mpf, values), strict=True))
            value = -case.log_density(*point.values())
            if abs(value) < 1e290:
                gradient = {name: _differentiate(case, point, name) for name in case.parameters}
                references.append(
                    (dict(zip(case.grid, values, strict=True)), float(value), gradient)
                )
    return references


def _differentiate(case, point, name):
    step = mp.ldexp(1, -3 * case.precision // 4)  # A power of two is added exactly.
    below, above = (
        case.log_density(*(point | {name: point[name] + h}).values()) for h in (-step, step)
    )
    return float(mp.re(below - above) / (2 * step))


def find_errors(references, evaluate):
    """Return a description of each reference that `evaluate` does not reproduce. It maps columns
    of arguments to the loss and the gradient of each row."""
    columns = {
        name: np.array([float(p[name]) for p, _, _ in references]) for name in references[0][0]
    }
    values, gradients = evaluate(columns)
    errors = []
    for row, (point, value, gradient) in enumerate(references):
        if not abs(values[row] - value) <= 1e-9 * abs(value) + 1e-11:
            errors.append(f"loss at {point} is {values[row]}, expected {value}")
        if max(map(abs, gradient.values())) > 1e290:
            continue
        for name, expected in gradient.items():
            # Rounding errors are relative to the loss, per unit of parameter or of its log.
            floor = (1e-10 + 1e-14 * abs(value)) * max(1, 1 / abs(point[name] or 1))
            if not abs(gradients[name][row] - expected) <= 1e-6 * abs(expected) + floor:
                errors.append(
                    f"∂/∂{name} at {point} is {gradients[name][row]}, expected {expected}"
                )
    return errors


def _load_export(loss, target):
    namespace = {}
    exec(loss.export(target), namespace)
    return namespace


def _evaluate_by_row(case, columns, evaluate_row):
    results = []
    for row in range(len(columns["y"])):
        point = {name: column[row : row + 1] for name, column in columns.items()}
        try:
            results.append(evaluate_row(point))
        except ValueError:
            results.append((np.nan, {name: [np.nan] for name in case.parameters}))
    gradients = {name: [float(each[name][0]) for _, each in results] for name in case.parameters}
    return [value for value, _ in results], gradients


def build_evaluator(case, loss, target):
    """Return the argument of `find_errors` that runs the export of `loss` to `target`."""
    if target == "numpy":  # `Loss` runs the source of that export.
        return lambda columns: _evaluate_by_row(case, columns, loss.value_and_gradient)
    namespace = _load_export(loss, target)

    def evaluate_torch(point):
        import torch

        leaves = {name: torch.tensor(point[name], requires_grad=True) for name in case.parameters}
        value = namespace["loss"](**point | leaves)
        return value.item(), dict(
            zip(leaves, torch.autograd.grad(value, list(leaves.values())), strict=True)
        )

    def evaluate_jax(columns):
        import jax

        function = jax.value_and_grad(lambda free, fixed: namespace["loss"](**free, **fixed))
        free = {name: columns[name] for name in case.parameters}
        fixed = {name: column[:, None] for name, column in columns.items() if name not in free}
        with jax.enable_x64():
            options = {"xla_backend_optimization_level": 0}  # Compilation dominates the time.
            return jax.device_get(
                jax.jit(jax.vmap(function), compiler_options=options)(free, fixed)
            )

    return (
        evaluate_jax
        if target == "jax"
        else lambda columns: _evaluate_by_row(case, columns, evaluate_torch)
    )
