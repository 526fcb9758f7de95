"""Problems of every kind, each judged by an optimiser on a log-likelihood written by hand."""

# One problem to a line reads better as a table.
# ruff: noqa: E501

import numpy as np
import pytest
from numpy import exp, log
from scipy import special
from support.optimiser import find_global_maximum

import derive

POSITIVE = np.array([0.9, 2.6, 1.4, 3.8, 0.5, 1.7, 2.2, 1.1, 5.3])
SHARES = np.array([0.31, 0.77, 0.52, 0.94, 0.63, 0.18, 0.86, 0.45, 0.71])
REALS = np.array([1.6, -0.8, 0.7, 2.9, 0.2, 1.3, -1.5, 0.9, 2.1])
COUNTS = np.array([1.0, 4, 0, 2, 3, 1, 5, 2, 0])
COINS = np.array([1.0, 0, 1, 1, 0, 1, 0, 0, 1])
TIMES = np.arange(1.0, 10)
LINE = 0.5 + 0.8 * TIMES + REALS
WIDE, ABOVE_ZERO, UNIT = (-12, 12), (1e-3, 30), (1e-9, 1 - 1e-9)


def normal(x, mean, variance):
    return -0.5 * log(variance) - (x - mean) ** 2 / (2 * variance)


def inside(allowed, value):
    return np.where(allowed, value, -np.inf)


def case(model, values, terms, box, form="closed", guarantee="global", prior=lambda *_: 0):
    """`terms` gives each observation's log density, and `box` the range of each parameter."""
    return pytest.param(model, values, terms, prior, box, form, guarantee, id=model)


SMOOTH = [
    case("f(x) = 2*a*x*exp(-a*x^2), x > 0; a > 0", {"x": POSITIVE}, lambda a: log(a) - a * POSITIVE**2, {"a": ABOVE_ZERO}),
    case("f(x) = a/(1+x)^(a+1), x > 0; a > 0", {"x": POSITIVE}, lambda a: log(a) - a * log(1 + POSITIVE), {"a": ABOVE_ZERO}),
    case("f(x) = x^((1-t)/t)/t, 0 < x < 1; t > 0", {"x": SHARES}, lambda t: log(SHARES) / t - log(t), {"t": ABOVE_ZERO}),
    case("f(x) = sqrt(t)*x^(sqrt(t)-1), 0 < x < 1; t > 0", {"x": SHARES}, lambda t: log(t) / 2 + t**0.5 * log(SHARES), {"t": ABOVE_ZERO}),
    case("f(x) = t*(t+1)*x^(t-1)*(1-x), 0 < x < 1; t > 0", {"x": SHARES}, lambda t: log(t * (t + 1)) + t * log(SHARES), {"t": ABOVE_ZERO}),
    case("f(x) = t/(1-t) * x^((2*t-1)/(1-t)), 0 < x < 1; 0 < t < 1", {"x": SHARES}, lambda t: log(t / (1 - t)) + (2 * t - 1) / (1 - t) * log(SHARES), {"t": UNIT}),
    case("f(x) = log(t)*t^(-x), x > 0; t > 1", {"x": POSITIVE}, lambda t: log(log(t)) - POSITIVE * log(t), {"t": (1.001, 30)}),
    case("P(x) = (x+1)*q^2*(1-q)^x, x = 0, 1, 2, ...; 0 < q < 1", {"x": COUNTS}, lambda q: 2 * log(q) + COUNTS * log(1 - q), {"q": UNIT}),
    case("P(x) = (1+t*x)/3, x in {-1, 0, 1}; -1 <= t <= 1", {"x": np.sign(REALS.round())}, lambda t: log(1 + t * np.sign(REALS.round())), {"t": (-1, 1)}),
    case("f(x) = t*cos(x)*sin(x)^(t-1), 0 < x < pi/2; t > 0", {"x": SHARES}, lambda t: log(t) + t * log(np.sin(SHARES)), {"t": ABOVE_ZERO}),
    case("x ~ Poisson(theta^2); theta > 0", {"x": COUNTS}, lambda theta: 2 * COUNTS * log(theta) - theta**2, {"theta": ABOVE_ZERO}),
    case("x ~ Normal(t, t^2); t > 0", {"x": REALS}, lambda t: normal(REALS, t, t**2), {"t": ABOVE_ZERO}),
    case("x ~ Normal(m, exp(s))", {"x": REALS}, lambda m, s: normal(REALS, m, exp(s)), {"m": WIDE, "s": WIDE}),
]  # fmt: skip
BOUNDARY = [
    case("x ~ Uniform(-t, t)", {"x": -REALS}, lambda t: inside(abs(REALS) <= t, -log(t)), {"t": ABOVE_ZERO}),
    case("x ~ Uniform(a, a + w)", {"x": REALS}, lambda a, w: inside((a <= REALS) & (a + w + 1e-12 >= REALS), -log(w)), {"a": WIDE, "w": ABOVE_ZERO}),
    case("x ~ Uniform(c - h, c + h)", {"x": REALS}, lambda c, h: inside(abs(REALS - c) <= h + 1e-12, -log(h)), {"c": WIDE, "h": ABOVE_ZERO}),
    case("f(x) = exp(-(x-m)/s)/s, x >= m; s > 0", {"x": REALS}, lambda m, s: inside(m <= REALS, -log(s) - (REALS - m) / s), {"m": WIDE, "s": ABOVE_ZERO}),
    case("f(x) = a*x^(a-1)/b^a, 0 < x < b; a > 0; b > 0", {"x": POSITIVE}, lambda a, b: inside(b >= POSITIVE, log(a) + a * log(POSITIVE / b)), {"a": ABOVE_ZERO, "b": ABOVE_ZERO}),
    case("x ~ Uniform(0, 1/t)", {"x": POSITIVE}, lambda t: inside(t * POSITIVE <= 1 + 1e-12, log(t)), {"t": (1e-3, 1)}),
    case("x ~ Exponential(r); 1 <= r <= 2", {"x": POSITIVE}, lambda r: log(r) - r * POSITIVE, {"r": (1, 2)}),
    case("x ~ Normal(m, v); m <= 0; v >= 5", {"x": REALS}, lambda m, v: normal(REALS, m, v), {"m": (-9, 0), "v": (5, 30)}),
    case("f(x) = exp(t - x), x >= t; t ~ Exponential(12)", {"x": POSITIVE}, lambda t: inside(t <= POSITIVE, t), {"t": (0, 9)}, prior=lambda t: -12 * t),
    case("x ~ VonMises(m, 2); m ~ VonMises(3, 5)", {"x": REALS}, lambda m: 2 * np.cos(REALS - m), {"m": (-np.pi, np.pi)}, prior=lambda m: 5 * np.cos(m - 3)),
    case("x ~ VonMises(m, k)", {"x": REALS}, lambda m, k: k * np.cos(REALS - m) - log(special.i0(k)), {"m": (-np.pi, np.pi), "k": ABOVE_ZERO}, "implicit"),
]  # fmt: skip
KINKS = [
    case("y_i ~ Laplace(b*t_i, s)", {"y": LINE, "t": TIMES - 3}, lambda b, s: -log(s) - abs(LINE - b * (TIMES - 3)) / s, {"b": WIDE, "s": ABOVE_ZERO}),
    case("f(x) = 3/16*exp(-|x-m|/2 + (x-m)/4)", {"x": REALS}, lambda m: -abs(REALS - m) / 2 + (REALS - m) / 4, {"m": WIDE}),
    case("x ~ Normal(m, 2); m ~ Laplace(1/4, 1)", {"x": REALS}, lambda m: normal(REALS, m, 2), {"m": WIDE}, prior=lambda m: -abs(m - 0.25)),
    case("x ~ Laplace(m, 1); m ~ Normal(0, 1/4)", {"x": REALS}, lambda m: -abs(REALS - m), {"m": WIDE}, "implicit", prior=lambda m: -2 * m**2),
]  # fmt: skip
STRUCTURE = [
    case("y_i ~ Normal(a + b*t_i, v/w_i)", {"y": LINE, "t": TIMES, "w": POSITIVE}, lambda a, b, v: normal(LINE, a + b * TIMES, v / POSITIVE), {"a": WIDE, "b": WIDE, "v": ABOVE_ZERO}),
    case("y_i ~ Normal(a + b*t_i + c*u_i, 1)", {"y": LINE, "t": TIMES, "u": SHARES}, lambda a, b, c: normal(LINE, a + b * TIMES + c * SHARES, 1), dict.fromkeys("abc", WIDE)),
    case("x_i ~ Normal(c + r*x_{i-1}, v)", {"x": REALS}, lambda c, r, v: normal(REALS[1:], c + r * REALS[:-1], v), {"c": WIDE, "r": WIDE, "v": ABOVE_ZERO}),
    case("x_i ~ Exponential(r); y_j ~ Exponential(k*r)", {"x": POSITIVE, "y": SHARES[:5]}, lambda r, k: np.r_[log(r) - r * POSITIVE, log(k * r) - k * r * SHARES[:5]], {"r": ABOVE_ZERO, "k": ABOVE_ZERO}),
    case("x_i ~ Normal(a, 1); y_j ~ Normal(b, 1); a <= b", {"x": POSITIVE, "y": REALS[:4]}, lambda a, b: inside(a <= b, np.r_[normal(POSITIVE, a, 1), normal(REALS[:4], b, 1)]), {"a": WIDE, "b": WIDE}),
    case("x_i ~ Binomial(m_i, p)", {"x": COUNTS, "m": TIMES + 3}, lambda p: COUNTS * log(p) + (TIMES + 3 - COUNTS) * log(1 - p), {"p": UNIT}),
]  # fmt: skip
FOUR = {"t": TIMES / 9, "u": SHARES, "w": COINS, "z": POSITIVE}
SLOPES = "b*t_i - c*u_i + d*(w_i - 1) + g*z_i/2"


def line(b, c, d, g):
    return b * TIMES / 9 - c * SHARES + d * (COINS - 1) + g * POSITIVE / 2


RESTATED = [
    case("x_i ~ Normal(m + r*(x_{i-1} - m), v)", {"x": REALS}, lambda m, r, v: normal(REALS[1:], m + r * (REALS[:-1] - m), v), {"m": WIDE, "r": WIDE, "v": ABOVE_ZERO}),
    case("x_i ~ Poisson(a); y_j ~ Poisson(a + b); b >= 0", {"x": COUNTS, "y": COINS[:5]}, lambda a, b: np.r_[COUNTS * log(a) - a, COINS[:5] * log(a + b) - a - b], {"a": ABOVE_ZERO, "b": (0, 30)}),
    case("x_i ~ Poisson(a); y_j ~ Poisson(a + exp(b))", {"x": COINS, "y": COUNTS[:5]}, lambda a, b: np.r_[COINS * log(a) - a, COUNTS[:5] * log(a + exp(b)) - a - exp(b)], {"a": ABOVE_ZERO, "b": WIDE}),
    case("x ~ Bernoulli(1 - (1 - p)^5)", {"x": COINS}, lambda p: COINS * log(1 - (1 - p) ** 5) + 5 * (1 - COINS) * log(1 - p), {"p": UNIT}),
    case(f"y_i ~ Normal({SLOPES}, 1)", {"y": REALS, **FOUR}, lambda *slopes: normal(REALS, line(*slopes), 1), dict.fromkeys("bcdg", WIDE)),
    case(f"y_i ~ Poisson(exp({SLOPES}))", {"y": COUNTS, **FOUR}, lambda *slopes: COUNTS * line(*slopes) - exp(line(*slopes)), dict.fromkeys("bcdg", WIDE), "implicit"),
    case(f"y_i ~ Normal({SLOPES}, 1); " + "; ".join(f"{b} ~ Normal(1, 2)" for b in "bcdg"), {"y": REALS, **FOUR}, lambda *slopes: normal(REALS, line(*slopes), 1), dict.fromkeys("bcdg", WIDE), prior=lambda *slopes: normal(np.array(slopes), 1, 2).sum()),
    case("P(X=0) = a; P(X=1) = b; P(X=2) = c; a + b + c = 1", {"X": COUNTS % 3}, lambda a, b: log(np.choose(COUNTS.astype(int) % 3, [a, b, 1 - a - b])), {"a": UNIT, "b": UNIT}),
]  # fmt: skip
IMPLICIT = [
    case("x ~ Gumbel(m, s)", {"x": REALS}, lambda m, s: -log(s) - (REALS - m) / s - exp((m - REALS) / s), {"m": WIDE, "s": ABOVE_ZERO}, "implicit"),
    case("x ~ Logistic(m, s)", {"x": REALS}, lambda m, s: -log(s) - 2 * log(np.cosh((REALS - m) / (2 * s))), {"m": WIDE, "s": ABOVE_ZERO}, "implicit"),
    case("x_i ~ Censored(Weibull(k, s), observed=d_i)", {"x": POSITIVE, "d": COINS}, lambda k, s: COINS * (log(k) + k * log(POSITIVE / s)) - (POSITIVE / s) ** k, {"k": ABOVE_ZERO, "s": ABOVE_ZERO}, "implicit"),
    case("y_i ~ Poisson(exp(a + b*t_i))", {"y": COUNTS, "t": REALS}, lambda a, b: COUNTS * (a + b * REALS) - exp(a + b * REALS), {"a": WIDE, "b": WIDE}, "implicit"),
    case("x ~ Truncated(Poisson(r), lower=1)", {"x": COUNTS + 1}, lambda r: (COUNTS + 1) * log(r) - log(np.expm1(r)), {"r": ABOVE_ZERO}),
    case("x ~ Poisson(exp(e1)); e1 ~ Normal(1, 2)", {"x": COUNTS}, lambda e1: COUNTS * e1 - exp(e1), {"e1": WIDE}, prior=lambda e1: normal(e1, 1, 2)),
    case("x ~ Normal(m, v); m ~ Normal(6, 1); v ~ InverseGamma(1, 1)", {"x": REALS}, lambda m, v: normal(REALS, m, v), {"m": WIDE, "v": (1e-3, 60)}, "implicit", "numerical", lambda m, v: normal(m, 6, 1) - 2 * log(v) - 1 / v),
]  # fmt: skip


@pytest.mark.parametrize(
    ("model", "values", "terms", "prior", "box", "form", "guarantee"),
    SMOOTH + BOUNDARY + KINKS + STRUCTURE + RESTATED + IMPLICIT,
)
def test_no_optimiser_beats_the_estimate(model, values, terms, prior, box, form, guarantee):
    def objective(*point):
        return np.sum(terms(*point)) + prior(*point)

    has_prior = prior(*np.ones(len(box)) * 0.7) != 0
    estimator = (derive.map if has_prior else derive.mle)(model)
    estimates = [estimator.fit(values).params[name] for name in box]
    assert all(low <= e <= high for e, (low, high) in zip(estimates, box.values(), strict=True))
    assert objective(*estimates) >= find_global_maximum(objective, list(box.values())) - 1e-8
    assert (estimator.form, estimator.guarantee) == (form, guarantee)
