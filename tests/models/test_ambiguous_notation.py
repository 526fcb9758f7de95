"""Notation that resembles another model is either read correctly or refused at its span."""

import pytest

from derive.errors import DeriveError
from derive.models.binder import bind_model


def get_factors(text):
    model = bind_model(text)
    return [
        (factor.variable, factor.density, factor.support) for factor in model.factors
    ], model.parameters


@pytest.mark.parametrize(
    ("text", "message", "excerpt"),
    [
        ("y_i ~ N(mu[g_i - 1], v)", "subscript of mu", "mu[g_i - 1]"),
        ("y_i ~ N(b[0] + b[1]*x_i, v)", "subscript of b", "b[0]"),
        ("y_i ~ N(b*x_{ij}, v)", "has the index j", "x_{ij}"),
        ("x | y=0 ~ N(a, v)", "each value of y", "x | y=0 ~ N(a, v)"),
        ("f(x | x > 1) = b*exp(-b*x), x > 0", "conditioning on this event", "x > 1"),
        ("x | z ~ N(mu, 1)", "does not use z", "z"),
        ("x ~ N(mu, 1); p(mu | x) ∝ exp(-mu^2)", "prior cannot be conditional", "x"),
        ("x ~ N(mu, v); p(mu, log(v)) ∝ 1", "name is expected", "log(v)"),
        ("y ~ N(A @ w, v)", "vectors or matrices", "A @ w"),
        ("x ~ N(mu, v*I)", "identity matrix", "v*I"),
        ("y_i ~ N(w*phi(x_i), v)", "phi is not a function", "phi(x_i)"),
        ("y_i ~ Bernoulli(F(a + b*x_i))", "F is not a function", "F(a + b*x_i)"),
        ("y_i ~ Poisson(g^{-1}(a + x_i))", "not a function", "g^{-1}(a + x_i)"),
        ("y_i ~ N(1/2(x_i - a), v)", "ambiguous", "1/2(x_i - a)"),
        ("y_i ~ N(a*x_i % 2, v)", "must follow a number", "%"),
        ("x_i ~ N(mu, 1), i = 3, ..., n", "part of a sample", "i = 3, ..., n"),
        ("x_i ~ N(a, 1), i = 1..n; y_i ~ N(b, 1), i = 1..m", "two sizes", "i = 1..m"),
        ("y_t ~ N(a + b*t, v)", "index t", "t"),
        ("x_1, ..., x_n ~ N(mu, 1/n)", "size of a sample", "n"),
        ("y_i ~ N(b*(x_i - xbar), v)", "mean of a sample", "xbar"),
        ("x_t = e_t + b*e_{t-1}; e_t ~ N(0, v)", "lag of an error term", "e_{t-1}"),
        ("y_i ~ N(m_i + b*m_{i-1}, v); m_i = a*x_i", "lag of a defined name", "m_{i-1}"),
        ("y_i = a + u_j; u_j ~ N(0, v)", "index of its response", "u_j"),
        ("x_t ~ N(b*x_{t-1}, v); x_1 ~ N(0, v)", "one value of the series", "x_1"),
        ("x ~ Bernoulli(p); x = 1, 0, 1", "list in brackets", "1, 0, 1"),
        ("x ~ Binomial(3, p); x = 0, 3", "list in brackets", "x = 0, 3"),
        ("P(x) ∝ t^x, x = 0, 1, ...; x = 3, 4, 1", "list in brackets", "x = 3, 4, 1"),
        (r"x ~ N(mu, 1) \text{ cut at zero}", "text", r"\text{ cut at zero}"),
        ("x_i ~ N(mu*g_i, 1) if g_i = 1", "text 'if'", "if"),
        ("x ~ t_5(mu, s)", "no family", "t_5"),
        ("x ~ N_{[0,1]}(mu, v)", "no family", "N_{[0,1]}"),
        ("x ~ chi^2_k(lambda)", "not a distribution", "chi^2_k(lambda)"),
        ("x ~ U{1, 3, ..., N}", "through the integers", "{1, 3, ..., N}"),
        ("(x, y) ~ MVNormal(mu, Sigma)", "components of one vector", "(x, y)"),
        ("x ~ f(2*t); f(x) = t*exp(-t*x), x > 0", "substituting", "2*t"),
        ("x ~ N(mu, 1); mu in R^{-}", "not a set", "R^{-}"),
        ("y_i ~ N(e*t_i + e^t_i, v)", "both as a variable", "e"),
        ("f(x) ∝ x^t, 1 < x < e", "Euler", "e"),
        (r"y_i \sim N(a + \gamma(x_i - c), v)", "coefficient", r"\gamma(x_i - c)"),
        ("y_i ~ N(exp(a)[g_i], v)", "indexing an expression", "exp(a)[g_i]"),
        ("y_i ~ N(x_i^Tw, v)", "transpose", "x_i^Tw"),
        ("y_i ~ N(mu_{gi}, v)", "subscript is ambiguous", "mu_{gi}"),
        (r"y_i \sim N(\mu^{(g_i)}, v)", "index or a power", r"\mu^{(g_i)}"),
        ("y_i ~ N(a*x_i1, v)", "subscript is ambiguous", "x_i1"),
        (r"y \sim N(\beta0 + b, v)", "after a name", r"\beta0"),
        ("y_i ~ N(b*I(g_i > 1 & x_i > 2), v)", "not an operator", "&"),
        ("x ~ N(mu, v); N = 10", "never used", "N"),
        ("x ~ StudentT(nu, mu, sigma^2)", "not its square", "sigma^2"),
        ("x ~ MVNormal(mu, precision)", "is its covariance", "precision"),
        ("x ~ Exponential(mean_rate)", "two roles", "mean_rate"),
        ("x ~ N(mu, 2*sigma)", "sd=2\\*sigma", "2*sigma"),
        ("x ~ Laplace(mu, sd)", "scale=sd", "sd"),
        ("x ~ Gumbel(mean, s)", "loc=mean", "mean"),
        ("x ~ N(var, 1)", "mean=var", "var"),
    ],
)
def test_notation_is_refused_at_its_span(text, message, excerpt):
    with pytest.raises(DeriveError, match=message) as caught:
        bind_model(text)
    assert text[slice(*caught.value.span)] == excerpt


@pytest.mark.parametrize(
    ("text", "explicit"),
    [
        ("y_i ~ N(a + b(x_i - c), v)", "y_i ~ N(a + b*(x_i - c), v)"),
        ("x_t ~ N(m + phi(x_{t-1} - m), v)", "x_t ~ N(m + phi*(x_{t-1} - m), v)"),
        ("x ~ Bernoulli(f(1 - f))", "x ~ Bernoulli(f*(1 - f))"),
        ("y_i ~ N(a[1 - exp(-b*t_i)], v)", "y_i ~ N(a*(1 - exp(-b*t_i)), v)"),
        ("y_i ~ N(b m_i, v); m_i = t_i", "y_i ~ N(b*t_i, v)"),
        ("y_i ~ N(b^T*t_i, v); known T", "y_i ~ N(t_i*b^T, v); known T"),
        ("y_i | x_i ~ N(b_x*x_i, v)", "y_i ~ N(b_x*x_i, v)"),
        ("x | mu, v ~ N(mu, v); v = 4", "x ~ N(mu, 4)"),
        ("x_t | x_{t-1}, ..., x_1 ~ N(b*x_{t-1}, v), t = 2..n", "x_t ~ N(b*x_{t-1}, v)"),
        (r"x \sim N(m, v), m \text{ unknown}, v \text{ known}", "x ~ N(m, v); known v"),
        (r"P(X=x) = \theta^x (1-\theta)^{1-x}, x = 0 or 1", "x ~ Bernoulli(theta); theta > 0"),
        ("F_X(x) = x^t, 0 < x < 1", "F(x) = x^t, 0 < x < 1"),
        ("c ~ Multinomial(n, p, 1 - p)", "c ~ Multinomial([p, 1 - p])"),
        ("x ~ N(mu, sigma2)", "x ~ N(mu, var=sigma2)"),
        ("y_i ~ N(β0 + β1*x_i, σ2)", "y_i ~ N(beta0 + beta1*x_i, var=sigma2)"),
        ("x ~ N(mu, noise_sd)", "x ~ N(mu, sd=noise_sd)"),
        (r"x \sim N(m, \text{SD})", "x ~ N(m, sd=SD)"),
        ("x ~ N(mu, sigma_sq)", "x ~ N(mu, var=sigma_sq)"),
        ("x ~ Gamma(a_rate, b_rate)", "x ~ Gamma(shape=a_rate, rate=b_rate)"),
        ("x ~ N(mu, sd_x)", "x ~ N(mu, sd=sd_x)"),
        ("x ~ N(mu, precision)", "x ~ N(mu, precision=precision)"),
        ("x ~ N(mean, mean)", "x ~ N(mean=mean, var=mean)"),
        ("x ~ N(0, sigma1); y ~ N(0, sigma2)", "x ~ N(0, sd=sigma1); y ~ N(0, sd=sigma2)"),
        ("x ~ Exponential(1/mean)", "x ~ Exponential(mean)"),
        ("x ~ Gamma(k, scale)", "x ~ Gamma(k, scale=scale)"),
        ("x ~ Weibull(scale, k)", "x ~ Weibull(scale=scale, shape=k)"),
        ("x ~ Bernoulli(rate)", "x ~ Bernoulli(p=rate)"),
    ],
)
def test_notation_equals_its_explicit_form(text, explicit):
    assert get_factors(text) == get_factors(explicit)


def test_samples_of_three_sizes_are_not_paired():
    text = "x_1, ..., x_n ~ N(a, v); y_1, ..., y_m ~ N(b, v); z_1, ..., z_r ~ N(c, v)"
    assert [str(factor.plate.size) for factor in bind_model(text).likelihood] == ["n", "m", "r"]
