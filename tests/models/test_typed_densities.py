"""Valid typed densities are accepted, and a refusal claims only what was shown."""

import numpy as np
import pytest
from scipy import special, stats

import derive
from derive.algebra.evaluation import evaluate_float
from derive.ir.variables import get_name
from derive.models.binder import bind_model

POISSON_TERM = "exp(-m)*m^x/x!"


@pytest.mark.parametrize(
    ("text", "values", "expected"),
    [
        (
            f"P(X=0) = p + (1-p)*exp(-m); P(X=x) = (1-p)*{POISSON_TERM}, x = 1, 2, ...",
            {"x": 0, "p": 0.3, "m": 2},
            0.3 + 0.7 * stats.poisson.pmf(0, 2),
        ),
        (
            "P(X=0) = p; P(X=1) = q; P(X=x) = (1-p-q)*r*(1-r)^(x-2), x >= 2",
            {"x": 4, "p": 0.3, "q": 0.2, "r": 0.6},
            0.5 * stats.geom.pmf(3, 0.6),
        ),
        (
            r"P(x) = \begin{cases} p & x = 0 \\ (1-p) q (1-q)^{x-1} & x = 1, 2, \dots \end{cases}",
            {"x": 3, "p": 0.3, "q": 0.6},
            0.7 * stats.geom.pmf(3, 0.6),
        ),
        (
            f"P(x) = p*I(x = 0) + (1-p)*{POISSON_TERM}, x = 0, 1, ...; 0<p<1; m = exp(a + b*t_i)",
            {"x": 3, "p": 0.3, "a": 1, "b": 2, "t": 0.5},
            0.7 * stats.poisson.pmf(3, np.exp(2)),
        ),
        (
            "F(x) = exp(-(1 + xi*(x - mu)/s)^(-1/xi)), x < mu - s/xi; s > 0; xi < 0",
            {"x": 2, "mu": 1, "s": 2, "xi": -0.3},
            stats.genextreme.pdf(2, 0.3, 1, 2),
        ),
        (
            "F(x) = exp(-(1 + xi*x)^(-1/xi)), 1 + xi*x > 0; xi > 0",
            {"x": 2, "xi": 0.3},
            stats.genextreme.pdf(2, -0.3),
        ),
        (
            "y ~ Categorical([sigmoid(a), sigmoid(b) - sigmoid(a), 1 - sigmoid(b)]); a < b",
            {"y": 2, "a": -1, "b": 1},
            special.expit(-1),
        ),
        ("y ~ Categorical([Phi(a), Phi(-a)])", {"y": 1, "a": 0.5}, stats.norm.sf(0.5)),
    ],
)
def test_valid_density_is_accepted(text, values, expected):
    (factor,) = bind_model(text).likelihood
    point = {symbol: values[get_name(symbol)] for symbol in factor.density.free_symbols}
    assert evaluate_float(factor.density, point) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f(x) ∝ exp(-t*x^4 - x^2)", "could not find a formula"),
        ("P(x) = r*B(x, r+1), x = 1, 2, ...", "could not decide whether"),
        ("P(x) = exp(-m*x)*(m*x)^(x-1)/x!, x = 1, 2, ...; m > 0", "only some values of m"),
        ("F(x) = 1 - exp(-t*x)/2, x >= 0", "does not rise from 0 to 1"),
        ("P(X=0) = p; P(X=x) = (1-p)/2^x, x = 2, 3, ...", "could not join"),
        ("y ~ Categorical([a, 1 - 2*a])", "add up to 1 − a, not to 1"),
        ("y ~ Categorical([sin(2*a), 1 - 2*sin(a)*cos(a)])", "could not decide whether"),
        ("x ~ Binomial(k*m, p)", "could not decide whether"),
    ],
)
def test_refusal_states_what_was_shown(text, message):
    with pytest.raises(derive.DeriveError, match=message):
        bind_model(text)


@pytest.mark.parametrize("power", [0, 1, 2])
def test_scale_prior_gives_positive_mode(power):
    estimator = derive.map(f"x ~ Normal(0, sigma^2); p(sigma) ∝ 1/sigma^{power}")
    assert estimator.fit([1, 2, 3]).params["sigma"] == pytest.approx(np.sqrt(14 / (3 + power)))
