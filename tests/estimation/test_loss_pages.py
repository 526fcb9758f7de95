"""What a loss is called, and what its page says."""

import pytest

import derive


def step(loss, rule):
    return next(each for each in loss.steps if each.rule == rule)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("y ~ Categorical(softmax(z))", "cross-entropy"),
        ("y ~ Categorical(p)", "cross-entropy"),
        ("c ~ Multinomial(softmax(z))", "cross-entropy"),
        ("y ~ Bernoulli(sigmoid(z))", "binary cross-entropy on logits"),
        ("y ~ Bernoulli(1/(1+exp(-z)))", "binary cross-entropy on logits"),
        ("y ~ Bernoulli(p)", "binary cross-entropy"),
        ("y ~ Normal(z, 1)", "squared error"),
        ("x ~ MVNormal(z, I)", "squared error"),
        ("y_i ~ Normal(z, 1/w_i)", "weighted squared error"),
        ("y ~ Laplace(z, 1)", "absolute error"),
        ("y ~ Laplace(z, b)", "Laplace NLL"),
        ("y ~ Normal(m, exp(s))", "Gaussian NLL"),
        ("x ~ MVNormal(mu, Sigma)", "Gaussian NLL"),
        ("y ~ Poisson(exp(z))", "Poisson NLL"),
        ("y ~ Poisson(exp(X*beta)); matrix X", "Poisson NLL"),
        ("y ~ Normal(z, 1); z ~ Normal(0, t)", "squared error plus an L2 penalty"),
        ("y ~ Normal(X*b, v); b ~ Laplace(0, 1); matrix X", "squared error plus an L1 penalty"),
        ("y ~ Bernoulli(p); p ~ Beta(2, 2)", "binary cross-entropy plus a penalty"),
        # The shape decides, not the family.
        ("f(x) = exp(-(x-m)^2)/sqrt(pi)", "squared error"),
        ("P(x) = exp(x*z)/(1+exp(z)), x in {0, 1}", "binary cross-entropy on logits"),
        ("y ~ Truncated(Normal(z, 1), lower=0)", "negative log-likelihood"),
        ("y ~ Truncated(Poisson(z), lower=1)", "negative log-likelihood"),
        ("y_i ~ Censored(Normal(z, 1), observed=d_i)", "negative log-likelihood"),
        ("y ~ Geometric(p)", "negative log-likelihood"),
        ("y ~ Gamma(k, b)", "negative log-likelihood"),
    ],
)
def test_a_loss_is_named_by_its_shape(model, name):
    assert derive.loss(model).name == name


def test_the_page_goes_from_the_product_to_the_particular_loss():
    loss = derive.loss("y ~ Categorical(softmax(z))")
    rules = [each.rule for each in loss.steps]
    assert rules[1:5] == [
        "Likelihood",
        "Average negative log-likelihood",
        "Expectation",
        "Cross-entropy",
    ]
    assert (
        step(loss, "Gradient")
        .lines[0]
        .endswith(r"\operatorname{softmax}(z) - \operatorname{onehot}(y_i)")
    )


def test_the_binary_gradient_is_the_textbook_one():
    (line,) = step(derive.loss("y ~ Bernoulli(sigmoid(z))"), "Gradient").lines
    assert line.endswith(r"= \operatorname{sigmoid}(z) - y_i")


@pytest.mark.parametrize(
    ("model", "constant"),
    [("y ~ Normal(m, exp(s))", r"\frac{1}{2} \log(2 \pi)"), ("y ~ Poisson(exp(z))", r"\log(y_i!)")],
)
def test_the_terms_that_may_be_dropped_are_shown(model, constant):
    dropping = step(derive.loss(model), "Constants")
    assert f"${constant}$" in dropping.text
    assert constant not in dropping.lines[0]


def test_the_weight_of_a_penalty_is_derived():
    ridge = derive.loss("y ~ Normal(X*beta, sigma^2); beta ~ Normal(0, tau^2); matrix X")
    text = step(ridge, "L2 penalty").text
    assert r"$\frac{1}{2 n \tau^2}$" in text
    assert r"$\frac{\sigma^2}{n \tau^2}$" in text
    lasso = derive.loss("y ~ Bernoulli(sigmoid(z)); z ~ Laplace(0, b)")
    assert r"$\frac{1}{n b}$" in step(lasso, "L1 penalty").text


@pytest.mark.parametrize(
    "model",
    ["y ~ Bernoulli(sigmoid(z))", "y ~ Normal(m, exp(s))", "y ~ Poisson(exp(z)); z ~ Normal(0, t)"],
)
def test_the_checker_confirms_the_page(model):
    verdicts = [claim.verdict for claim in derive.check(derive.loss(model).latex()).claims]
    assert "wrong" not in verdicts
    assert verdicts.count("proved") + verdicts.count("tested") >= 3
