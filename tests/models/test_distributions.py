"""The distribution protocol, against SciPy."""

import numpy as np
import pytest
from scipy import stats
from sympy import Float, Symbol

from derive.algebra.array_evaluation import ArrayEvaluator, get_indices
from derive.algebra.evaluation import evaluate_float
from derive.models.binder import bind_model

SAMPLE_COUNT = 20_000
COVARIANCE = np.array([[2.0, -0.8], [-0.8, 1.0]])
VALUES = {"a": 2.5, "p": [0.3, 0.7], "alpha": [2.0, 5.0], "mu": [1.0, -2.0], "Sigma": COVARIANCE}


def draw_samples(text, data):
    """Return the draws for the first row, with the event axes first."""
    model = bind_model(text)
    (factor,) = model.likelihood
    values = {name: np.array(value)[..., None] for name, value in (VALUES | {"x": data}).items()}
    sizes = {axis.size: 2 for symbol in model.symbols for axis in get_indices(symbol)}
    samples = factor.distribution.draw_samples(
        factor.variable, ArrayEvaluator(values, sizes), SAMPLE_COUNT, np.random.default_rng(0)
    )
    return samples[0] if factor.plate else samples


@pytest.mark.parametrize(
    ("text", "reference"),
    [
        ("x ~ Gamma(a, 2)", stats.gamma(2.5, scale=0.5)),
        ("x ~ Poisson(a)", stats.poisson(2.5)),
        ("x ~ Categorical(p)", stats.bernoulli(0.7)),
        ("x ~ Truncated(Normal(a, 1), lower=2, upper=5)", stats.truncnorm(-0.5, 2.5, 2.5)),
        ("f(x) = a*x^(a-1), 0 < x < 1", stats.beta(2.5, 1)),
    ],
)
@np.errstate(all="ignore")
def test_scalar_sampler_has_the_reference_quantiles(text, reference):
    levels = [0.1, 0.5, 0.9]
    actual = np.quantile(draw_samples(text, [1.0, 1.0]), levels)
    assert actual == pytest.approx(reference.ppf(levels), abs=0.01)


@pytest.mark.parametrize(
    ("text", "data", "mean", "covariance"),
    [
        ("x ~ MVNormal(mu, Sigma)", np.ones((2, 2)), [1, -2], COVARIANCE),
        ("x ~ MVNormal(mu, a*I)", np.ones((2, 2)), [1, -2], 2.5 * np.eye(2)),
        ("x ~ Dirichlet(alpha)", np.ones((2, 2)), [2 / 7, 5 / 7], stats.dirichlet([2, 5]).cov()),
        ("x ~ Multinomial(p)", [4, 6], [3, 7], stats.multinomial(10, [0.3, 0.7]).cov()),
    ],
)
def test_vector_sampler_has_the_reference_moments(text, data, mean, covariance):
    samples = draw_samples(text, data)
    assert samples.mean(axis=-1) == pytest.approx(mean, rel=0.04)
    assert np.cov(samples) == pytest.approx(covariance, abs=0.04 * covariance.max())


def test_truncated_cdf_matches_scipy():
    (factor,) = bind_model("x ~ Truncated(Normal(a, 1), lower=2, upper=5)").likelihood
    actual = evaluate_float(factor.distribution.build_cdf(Float(3)), {Symbol("a"): 2.5})
    assert actual == pytest.approx(stats.truncnorm(-0.5, 2.5, 2.5).cdf(3))
