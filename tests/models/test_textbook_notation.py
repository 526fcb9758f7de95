"""Exercises as textbooks state them."""

import numpy as np
import pytest
from scipy import stats

import derive
from derive.models.binder import bind_model


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("Let X_1, ..., X_n be iid Gamma(2, b)", "X ~ Gamma(2, b)"),
        ("X_1, ..., X_n is a random sample from Poisson(r)", "X ~ Poisson(r)"),
        (
            "Let X_1, ..., X_n be a random sample of size n from a N(mu, 1) distribution.",
            "X ~ N(mu, 1)",
        ),
        ("Y_1, ..., Y_n ~ f(y|b) = b*exp(-b*y), y > 0", "f(y) = b*exp(-b*y), y > 0"),
        ("S(t) = exp(-b*t^2), t > 0", "F(t) = 1 - exp(-b*t^2), t > 0"),
        (
            "y_i ~ Bernoulli(g(w^T x_i)); g(z) = 1/(1 + e^(-z))",
            "y_i ~ Bernoulli(sigmoid(w^T x_i))",
        ),
        ("y_i ~ N(2*m(t_i)^2, 1); m(t) = a + t", "y_i ~ N(2*(a + t_i)^2, 1)"),
        ("y_i ~ N(m(t_i, b), 1); m(u, v) = u - h(v); h(u) = u^3", "y_i ~ N(t_i - b^3, 1)"),
        (r"t_n \sim N(w^T \phi(x_n), v)", "t_n ~ N(w^T phi_n, v)"),
        ("y ~ N(phi(x)^T w, v)", "y_i ~ N(w^T phi_i, v)"),
        # The head of a prior is not a function that the likelihood calls.
        (
            "f(x) = p(1 - p)^x, x = 0, 1, ...; p(p) = 6*p*(1 - p)",
            "f(x) = p*(1 - p)^x, x = 0, 1, ...; p(p) = 6*p*(1 - p)",
        ),
    ],
)
def test_notation_binds_like_plain_form(text, plain):
    actual, expected = ([f.density for f in bind_model(each).factors] for each in (text, plain))
    assert actual == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y_i ~ N(m(t_i, a), 1); m(t) = a*t", "m takes 1 argument"),
        ("y_i ~ N(w^T phi(x_i) + u^T phi(z_i), 1)", "two different arguments"),
        ("y_i ~ N(a*x_i, 1); missing y", "missing values are not supported"),
        ("n_{ij} ~ Multinomial(p_{ij})", "one vector for each index"),
        ("n_{ij} ~ Multinomial(p_i*q_j/2)", "one vector for each index"),
    ],
)
def test_unsupported_notation_is_refused(text, message):
    with pytest.raises(derive.DeriveError, match=message):
        bind_model(text)


def test_listed_index_range_gives_neyman_scott_variance():
    pairs = np.array([[1.0, 3.0], [4.0, 8.0], [0.0, 1.0]])
    fit = derive.mle("x_{ij} ~ N(mu_i, v), i = 1, ..., n, j = 1, 2").fit(pairs)
    assert fit.params["v"] == pytest.approx(np.mean(np.diff(pairs) ** 2) / 4)


def test_independent_table_gives_margins():
    counts = np.array([[10, 20, 5], [3, 7, 15]])
    estimator = derive.mle("n_{ij} ~ Multinomial(60, p_i*q_j)")
    fit = estimator.fit(counts)
    cells = stats.contingency.expected_freq(counts) / 60
    assert np.outer(fit.params["p"], fit.params["q"]) == pytest.approx(cells)
    assert fit.loglik == pytest.approx(stats.multinomial.logpmf(counts.ravel(), 60, cells.ravel()))
    with pytest.raises(derive.DeriveError):
        estimator.fit(counts + 1)


def test_sample_size_alone_gives_general_estimator():
    estimator = derive.mle("x_1, ..., x_3 ~ Poisson(r)")
    assert estimator.fit([1, 2, 6]).params["r"] == 3
    with pytest.raises(derive.DeriveError, match="n = 3"):
        estimator.fit([1, 2])


def test_sample_size_one_is_printed_without_index():
    assert "p̂₁ = X₁/n₁" in str(derive.mle("X_1 ~ Binomial(n_1, p_1); n = 1"))
