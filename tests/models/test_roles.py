"""The role of each name: parameter, data or constant."""

import numpy as np
import pytest
from scipy import stats

import derive
from derive.ir.variables import get_name
from derive.models.binder import bind_model


def get_roles(text):
    model = bind_model(text)
    groups = (model.parameters, model.data, model.constants)
    return tuple(" ".join(map(get_name, symbols)) for symbols in groups)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ Normal(a + b*x, v); data x", ("a b v", "y x", "")),
        ("y_t ~ Normal(b*x + c*u, 1); data: x, u", ("b c", "y x u", "")),
        ("y ~ Normal(b*x, 1); x ~ Normal(m, 1); data x", ("b m", "y x", "")),
        ("y ~ Normal(x, 1); estimate x", ("x", "y", "")),
        ("y ~ Normal(pi, 1); estimate pi", ("pi", "y", "")),
        ("y ~ Normal(mu, v); mu ~ Normal(0, w); estimate v", ("mu v", "y", "w")),
        ("y_t ~ Normal(b*t, 1); data t", ("b", "y t", "")),
        ("y_i ~ Normal(d + e*t_i, 1)", ("d e", "y t", "")),
        ("y_i ~ Normal(e^(b*t_i), 1)", ("b", "y t", "")),
        ("c ~ Multinomial([pi, 1 - pi])", ("pi", "c", "")),
        ("x ~ Poisson(r_x); y ~ Poisson(r_x + r_y)", ("r_x r_y", "x y", "")),
        ("k ~ Binomial(n, p)", ("p", "k", "n")),
        ("k ~ Binomial(n, 1/2)", ("n", "k", "")),
        ("k ~ Binomial(n, p); known p", ("n", "k", "p")),
        ("k ~ Binomial(n, p); estimate n", ("n p", "k", "")),
        ("P(k) = binomial(n, k)*p^k*(1-p)^(n-k), k = 0, ..., n", ("p", "k", "n")),
        ("data ~ Normal(estimate, 1)", ("estimate", "data", "")),
        (r"data \sim N(\mu, 1)", ("mu", "data", "")),
    ],
)
def test_roles(text, expected):
    assert get_roles(text) == expected


def test_declared_parameters_lists_only_declared_names():
    assert bind_model("y ~ Normal(x, v); estimate x").declared_parameters == {"x"}


def test_declared_data_is_a_regressor():
    x, y = [0, 1, 2, 4], [1, 2, 5, 8]
    fit = derive.mle("y ~ Normal(a + b*x, v); data x").fit(x=x, y=y)
    assert [fit.params["b"], fit.params["a"]] == pytest.approx(np.polyfit(x, y, 1))


def test_estimated_name_without_prior_has_flat_prior():
    y = np.array([1.0, 2, 6])
    params = derive.map("y ~ Normal(mu, v); mu ~ Normal(0, 9); estimate v").fit(y).params
    assert params["v"] == pytest.approx(np.mean((y - params["mu"]) ** 2))
    assert params["mu"] == pytest.approx(y.sum() / (len(y) + params["v"] / 9))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ Normal(mu, v); estimate y", "y is data"),
        ("y ~ Normal(mu, v); estimate v; known v", "both known and estimated"),
        ("y ~ Normal(mu, v); estimate w", "w is not in the model"),
        ("y ~ Normal(mu, v); data w", "w is not in the model"),
    ],
)
def test_contradictory_declaration_is_refused(text, message):
    with pytest.raises(derive.DeriveError, match=message):
        bind_model(text)


@pytest.mark.parametrize("trials", [10, [10, 5, 20]])
def test_trial_count_is_one_number_or_one_for_each_row(trials):
    successes, model = [3, 1, 5], "k ~ Binomial(n, p)"
    expected = sum(successes) / np.broadcast_to(trials, 3).sum()
    estimator = derive.mle(model)
    assert estimator.fit(successes, n=trials).params["p"] == pytest.approx(expected)
    assert estimator.fit({"k": successes, "n": trials}).params["p"] == pytest.approx(expected)
    loss = derive.loss(model).value(k=successes, n=trials, p=0.3)
    assert loss == pytest.approx(-stats.binom.logpmf(successes, trials, 0.3).mean())
