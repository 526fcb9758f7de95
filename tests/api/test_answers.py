"""`Estimator.check_answer`. Each right answer is the textbook's formula."""

from functools import cache

import numpy as np
import pytest

import derive
from derive.estimation.estimator import derive_estimator
from derive.models.binder import bind_model

NORMAL = "x ~ Normal(mu, sigma^2)"
UNIFORM = "x ~ Uniform(0, theta)"
RATE = "x ~ Exponential(lambda)"
COIN = "x ~ Bernoulli(p); p ~ Beta(a, b)"
STATED = "X ~ Binomial(10, p); X = 6; p ~ Beta(2, 2)"
SUMMARY = "x ~ Poisson(r); n = 20; xbar = 3.2"
LINE = "y_i ~ Normal(a + b*x_i, v)"
LINEAR = "y ~ Normal(X*beta, v); matrix X"
SHIFT = "x ~ Uniform(theta, theta + 1)"
GENES = "(X_1, X_2, X_3) ~ Multinomial(n, (1 - t)^2, 2*t*(1 - t), t^2)"
RAGGED = "y_{ij} ~ Normal(theta_i, v), i = 1, ..., k, j = 1, ..., n_i"
CHAIN = "x_t ~ Categorical(A[x_{t-1}])"
RESTRICTED = "x ~ Bernoulli(p); 0 <= p <= 1/2"


@cache
def get_estimator(model):
    return derive.Estimator(derive_estimator(bind_model(model)))


@pytest.mark.parametrize(
    ("model", "answer"),
    [
        (UNIFORM, r"\hat\theta_{MLE} = X_{(n)}"),
        (UNIFORM, r"$\max\{x_1, \dots, x_n\}$"),
        (NORMAL, "mu = (x_1 + ... + x_n)/n; sigma^2 = sum(x - xbar)^2/n"),
        (NORMAL, "sigma^2 = 1/n sum (x_i - mu_hat)^2 = mean(x^2) - sum(x)^2/n^2"),
        (NORMAL, r"\hat\sigma = \sqrt{\frac{1}{2n^2} \sum_i \sum_j (x_i - x_j)^2}"),
        (RATE, "n/sum x"),
        (RATE, "1/lambda = x̄"),
        (RESTRICTED, r"\min(n_1/n, 0.5)"),
        (SHIFT, "x_(1)"),
        (SHIFT, "x_(n) - 1 <= theta <= x_(1)"),
        ("x ~ Laplace(m, b)", "(median(x), mean(|x - median(x)|))"),
        (COIN, "(nxbar + a - 1)/(n + a + b - 2)"),
        (STATED, "0.583"),
        (STATED, "(X + 1)/12"),
        (SUMMARY, "64/n"),
        ("L(p) = p^6*(1 - p)^4", "3/5"),
        (GENES, "(X2 + 2X3)/(2n)"),
        (LINE, "b = Sxy/Sxx, a = ybar - b_hat*xbar"),
        (LINEAR, r"\beta = (X'X)^{-1} X^T y; v = \|y - X\hat\beta\|^2/n"),
        ("x ~ MVNormal(mu, Sigma)", r"\Sigma = \frac1n \sum_i (x_i - \bar x)(x_i - \bar x)^T"),
        ("y_i ~ Normal(mu[g_i], v)", r"mu_k = \sum_{i: g_i = k} y_i/n_k"),
        (RAGGED, r"\theta_i = \frac1{n_i} \sum_j y_{ij} = \bar y_{i\cdot}"),
        (CHAIN, "A_{jk} = n_{jk}/n_j"),
        ("x_t ~ Normal(c*x_{t-1}, 1)", "sum x_t x_{t-1}/sum x_{t-1}^2"),
    ],
)
def test_right_answer_is_confirmed(model, answer):
    assert get_estimator(model).check_answer(answer).verdict == "tested"


@pytest.mark.parametrize(
    ("model", "answer", "name"),
    [
        (UNIFORM, "(n + 1)/n*max(x)", "the bias-corrected estimator"),
        (UNIFORM, "2*xbar", "the method-of-moments estimator"),
        ("x ~ Gamma(a, b)", "a = xbar^2/mean((x - xbar)^2)", "the method-of-moments estimator"),
        (UNIFORM, "min(max(x), 1000)", None),
        (NORMAL, "mu = xbar; sigma^2 = sum((x - xbar)^2)/(n - 1)", "the unbiased variance"),
        (NORMAL, "mu = |xbar|", None),
        (RATE, "xbar", "the estimate of 1/λ, another parameterization"),
        (RESTRICTED, "max(xbar, 1/2)", None),
        ("x ~ Normal(theta, 1); theta >= 100", "100", None),
        (SHIFT, "xbar - 1/2", "the method-of-moments estimator"),
        (COIN, "(sum x + a)/(n + a + b)", "the posterior mean"),
        (STATED, "0.6", "the maximum-likelihood estimator, which omits the prior"),
        (STATED, "0.584", None),
        ("x ~ Poisson(r); x = [1, 2, 3]", "median(x)", None),  # It is right only for these data.
        (LINE, "b = sum xy/sum x^2", None),
        (LINEAR, "beta = X^T y/n", None),
        (CHAIN, "A_{jk} = n_{kj}/n_j", None),
    ],
)
def test_wrong_answer_is_refuted_and_named(model, answer, name):
    result = get_estimator(model).check_answer(answer)
    assert (result.verdict, result.name) == ("wrong", name)
    assert not np.allclose(result.counterexample.actual, result.counterexample.expected)


def test_counterexample_is_small_and_reproducible():
    result = get_estimator(UNIFORM).check_answer("2*xbar")
    x = result.counterexample.data["x"]
    assert len(x) == 3 and all(isinstance(value, int) for value in x)
    assert result.counterexample.expected == max(x)
    assert result.counterexample.actual == pytest.approx(2 * np.mean(x))
    assert str(tuple(x)) in result.message and result.message.endswith("estimator.")


@pytest.mark.parametrize(
    ("model", "answer", "condition"),
    [
        (NORMAL, "sigma^2 = (n - 1)*s^2/n", "is n − 1"),
        (NORMAL, "sigma^2 = mean((x - mu)^2)", "mu stands for its estimate"),
        (GENES, "(X2 + 2X3)/2n", "is the whole product"),
        ("X ~ Binomial(m, p)", "X/m", "one observation"),
    ],
)
def test_ambiguous_answer_is_conditional(model, answer, condition):
    result = get_estimator(model).check_answer(answer)
    assert result.verdict == "conditional" and condition in result.message


def test_unidentifiable_model_is_unchecked():
    assert derive.mle("x ~ Normal(a + b, 1)").check_answer("a = xbar").verdict == "unchecked"


@pytest.mark.parametrize(
    ("model", "answer", "message"),
    [
        (UNIFORM, "", "empty"),
        (UNIFORM, "theta", "cannot contain the parameter"),
        (UNIFORM, "0 = 0", "left side must be a parameter"),
        (UNIFORM, "max(y)", "neither a name in the model"),
        (UNIFORM, "sum x_i^2 - x_i", "index i is not summed"),
        (UNIFORM, r"\sum_{i=2}^n x_i", "whole sample"),
        (NORMAL, "xbar", "must say what it estimates"),
        (LINEAR, "beta = X y^T", "shapes in this product"),
        (STATED, "X/n", "n is ambiguous"),
    ],
)
def test_unreadable_answer_is_refused(model, answer, message):
    with pytest.raises(derive.DeriveError, match=message):
        get_estimator(model).check_answer(answer)
