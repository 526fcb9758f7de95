"""Values and gradients of losses, against SciPy's densities and finite differences."""

import math
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy import special, stats
from support.losses import CASES, COLUMN, LABELS, LOGITS, N, slope_of

import derive

loss_of = cache(derive.loss)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_the_value_is_the_average_negative_log_density(case):
    assert loss_of(case.model).value(case.values) == pytest.approx(case.expected(), rel=1e-11)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_the_gradient_agrees_with_finite_differences(case):
    value, gradient = loss_of(case.model).value_and_gradient(case.values)
    assert value == pytest.approx(case.expected(), rel=1e-11)
    assert gradient
    for name, found in gradient.items():
        assert np.shape(found) == np.shape(case.values[name])
        direction, expected = slope_of(case, name)
        assert np.sum(found * direction) == pytest.approx(expected, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(
    ("model", "values", "value", "gradient"),
    [
        ("y ~ Categorical(softmax(z))", {"y": [1], "z": [1000, -1000, 0]}, 2000, [1, -1, 0]),
        ("y ~ Categorical(softmax(z))", {"y": [0], "z": [1000, -1000, 0]}, 0, [0, 0, 0]),
        ("y ~ Categorical(softmax(z))", {"y": [0], "z": [-1000] * 2}, math.log(2), [-0.5, 0.5]),
        ("c ~ Multinomial(softmax(z))", {"c": [0, 2], "z": [1000, -1000]}, 4000, [2, -2]),
        ("y ~ Bernoulli(sigmoid(z))", {"y": [0, 1], "z": [1000, -1000]}, 1000, [0.5, -0.5]),
        ("y ~ Bernoulli(sigmoid(z))", {"y": [1, 0], "z": [1000, -1000]}, 0, [0, 0]),
        ("y ~ Bernoulli(1/(1+exp(-z)))", {"y": [0, 1], "z": [1000, -1000]}, 1000, [0.5, -0.5]),
        ("y ~ Bernoulli(exp(z)/(1+exp(z)))", {"y": [0, 1], "z": [1e3, -1e3]}, 1000, [0.5, -0.5]),
        ("y ~ Bernoulli(1-exp(-exp(z)))", {"y": [1, 1], "z": [1000, -1000]}, 500, [0, -0.5]),
        ("y ~ Binomial(2, sigmoid(z))", {"y": [0, 2], "z": [1000, -1000]}, 2000, [1, -1]),
        ("y ~ Geometric(sigmoid(z))", {"y": [2, 1], "z": [1000, -1000]}, 1000, [0.5, -0.5]),
        ("y ~ Poisson(exp(z))", {"y": [1], "z": [-1000]}, 1000, [-1]),
        ("y ~ Poisson(log(1+exp(z)))", {"y": [1, 0], "z": [-1000, 1000]}, 1000, [-0.5, 0.5]),
        ("y ~ Logistic(z, 1)", {"y": [0, 0], "z": [1000, -1000]}, 1000, [0.5, -0.5]),
        ("y ~ Normal(0, exp(z))", {"y": [1], "z": [1000]}, 500 + math.log(2 * math.pi) / 2, [0.5]),
        ("y ~ Bernoulli(z)", {"y": [0, 1], "z": [0, 1]}, 0, [0.5, -0.5]),
        ("y ~ Categorical(z)", {"y": [1], "z": [0, 1]}, 0, [0, -1]),
    ],
)
def test_extreme_parameters_stay_finite_and_exact(model, values, value, gradient):
    found, slopes = loss_of(model).value_and_gradient(values)
    assert found == pytest.approx(value, rel=1e-15, abs=0)
    assert slopes["z"] == pytest.approx(gradient, rel=1e-15, abs=0)


def test_a_small_loss_keeps_its_digits_beside_large_logits():
    loss = loss_of("y ~ Categorical(softmax(z))")
    assert loss.value(y=[0], z=[1000, 995]) == pytest.approx(math.log1p(math.exp(-5)), rel=1e-13)
    loss = loss_of("y ~ Bernoulli(sigmoid(z))")
    value, gradient = loss.value_and_gradient(y=[1], z=50)
    assert (value, gradient["z"]) == pytest.approx((math.exp(-50), -math.exp(-50)), 1e-14, 0)


def test_an_impossible_observation_has_an_infinite_loss():
    assert loss_of("y ~ Bernoulli(z)").value(y=[1, 0], z=0) == math.inf


@pytest.mark.parametrize("shared", [True, False])
def test_many_blocks_give_the_result_of_one(shared):
    random = np.random.default_rng(1)
    labels, logits = random.integers(0, 50, 12_001), random.normal(size=(12_001, 50))
    given = logits[0] if shared else logits
    value, gradient = loss_of("y ~ Categorical(softmax(z))").value_and_gradient(y=labels, z=given)
    logs = special.log_softmax(np.broadcast_to(given, logits.shape), axis=1)
    each = (np.exp(logs) - np.eye(50)[labels]) / len(labels)
    assert value == pytest.approx(-logs[np.arange(len(labels)), labels].mean(), rel=1e-13)
    np.testing.assert_allclose(gradient["z"], each.sum(0) if shared else each, atol=1e-14)


def test_a_column_of_outputs_is_not_broadcast_against_the_data():
    value, gradient = loss_of("y ~ Normal(z, 1)").value_and_gradient(y=COLUMN, z=COLUMN[:, None])
    assert value == pytest.approx(-stats.norm.logpdf(0))
    assert gradient["z"].shape == (N, 1)


def test_a_table_may_hold_more_than_the_model_names():
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"y": COLUMN, "site": "a"})
    expected = -stats.norm.logpdf(COLUMN, 0.5).mean()
    assert loss_of("y ~ Normal(z, 1)").value(table, z=0.5) == pytest.approx(expected)


def test_the_gradient_vanishes_at_the_estimate():
    model = "y ~ Normal(mu, sigma^2); mu ~ Normal(1, 2); sigma^2 ~ InverseGamma(2, 3)"
    estimates = derive.map(model).fit(COLUMN).params
    gradient = loss_of(model).gradient({"y": COLUMN, **estimates})
    assert gradient == pytest.approx(dict.fromkeys(estimates, 0), abs=1e-7)


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        ("y ~ Categorical(softmax(z))", {"y": LABELS}, "no value was given for z"),
        ("y ~ Categorical(softmax(z))", {"y": [0, 4], "z": LOGITS[:2]}, r"y\[1\] is 4"),
        ("y ~ Categorical(softmax(z))", {"y": [0, -1], "z": LOGITS[:2]}, r"y\[1\] is -1"),
        ("y ~ Categorical(softmax(z))", {"y": [0.5], "z": LOGITS[0]}, "whole number"),
        ("y ~ Categorical(softmax(z))", {"y": LABELS, "z": LOGITS.T}, "a row for each observation"),
        ("y ~ Categorical(softmax(z))", {"y": np.eye(4), "z": np.eye(4)}, "y must have the shape"),
        ("y ~ Categorical(z)", {"y": [0], "z": [0.5, 0.7]}, "z must sum to 1"),
        ("y ~ Normal(z, 1)", {"y": [1, 2], "z": [0, math.nan]}, r"z must be finite, but z\[1\]"),
        ("y ~ Normal(z, 1)", {"y": [], "z": 0}, "y is empty"),
        ("y ~ Normal(z, 1)", {"y": [1, "two"], "z": 0}, "must be a number"),
        ("y ~ Normal(z, 1)", {"y": [1, 2], "z": [[0], [1, 2]]}, "differ in length"),
        ("y ~ Normal(0, v)", {"y": [1, 2], "v": -1}, "v must be positive"),
        ("y ~ Bernoulli(sigmoid(z))", {"y": [2], "z": 0}, r"y\[0\] is 2"),
        ("y ~ Uniform(0, b)", {"y": [1, 3], "b": 2}, r"y\[1\] is 3"),
        ("x ~ MVNormal(0, S)", {"x": [[1, 2]], "S": [[1, 2], [2, 1]]}, "positive definite"),
        ("x_i ~ Normal(a*x_{i-1}, 1)", {"x": [1], "a": 0}, "too short"),
    ],
)
def test_bad_input_is_named(model, values, message):
    with pytest.raises(derive.DeriveError, match=message):
        loss_of(model).value_and_gradient(values)


def test_a_wrong_keyword_or_target_is_named():
    loss = loss_of("y ~ Normal(z, 1)")
    with pytest.raises(derive.DeriveError, match="the model has no zz"):
        loss.value(y=[1], z=0, zz=1)
    with pytest.raises(derive.DeriveError, match="by name"):
        loss.value([1, 2])
    with pytest.raises(derive.DeriveError, match="numpy, torch, jax"):
        loss.export("sql")


def test_the_numpy_export_stands_alone(tmp_path):
    path = derive.loss("total ~ Poisson(exp(lambda + np))").save(tmp_path / "exported.py")
    check = (
        "import sys, exported\n"
        "print(*exported.loss_and_gradient([2], **{'lambda': 0, 'np': 0}))\n"
        "assert not {'derive', 'sympy'} & set(sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", check], cwd=path.parent, capture_output=True)
    value, gradient = run.stdout.decode().strip().split(" ", 1)
    assert run.returncode == 0
    assert float(value) == pytest.approx(-stats.poisson.logpmf(2, 1))
    assert gradient == "{'lambda': -1.0, 'np': -1.0}"
