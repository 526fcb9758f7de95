"""A quick run of the random models, and a planted fault for each oracle."""

from dataclasses import replace

import numpy as np
import pytest

import derive

from .__main__ import main
from .families import NAMED_FAMILIES, NORMAL_FAMILIES
from .generator import generate_model
from .model import Expression, Parameter, RandomModel
from .optimization import maximize
from .oracles import Status, check_estimate, check_stderr
from .runner import check_model, check_seed, get_overall_status

RESPONSE = np.array([2.1, -0.4, 1.3, 3.7, 0.9, 1.8])
NORMAL = RandomModel(
    "y_i ~ Normal(a, b)",
    NORMAL_FAMILIES[0],
    (Expression("a", lambda values: values["a"]), Expression("b", lambda values: values["b"])),
    (Parameter("a", 1.0), Parameter("b", 2.0, low=0, is_closed=False)),
    {"y": RESPONSE},
    {},
)
# The mean is symmetric about a = 1, so there are two maxima.
SYMMETRIC = replace(
    NORMAL,
    text="y_i ~ Normal((a - 1)^2, b)",
    arguments=(Expression("", lambda values: (values["a"] - 1) ** 2), NORMAL.arguments[1]),
    parameters=(Parameter("a", 2.0), NORMAL.parameters[1]),
)


def collect_disagreements(results):
    return {name: detail for name, (status, detail) in results.items() if status == "disagreed"}


def patch_fit(monkeypatch, modify):
    original = derive.Estimator.fit

    def fit_with_fault(self, values):
        fit = original(self, values)
        modify(fit)
        return fit

    monkeypatch.setattr(derive.Estimator, "fit", fit_with_fault)


@pytest.mark.parametrize("seed", [*range(20), 385, 662, 1032, 1351, 1425, 1592])
def test_random_model_is_fitted_and_agrees(seed):
    text, results = check_seed(seed)
    assert get_overall_status(results) in (Status.AGREED, Status.UNDECIDED), (text, results)


@pytest.mark.parametrize("seed", range(6))
def test_random_indexed_model_is_fitted_and_agrees(seed):
    text, results = check_seed(seed, indexed=True)
    assert get_overall_status(results) in (Status.AGREED, Status.UNDECIDED), (text, results)


def test_seed_determines_model_and_data():
    first, second = generate_model(7), generate_model(7)
    assert first.text == second.text != generate_model(8).text
    assert np.array_equal(first.data["y"], second.data["y"])


def test_every_oracle_agrees_without_a_fault():
    names = ["estimate", "loglik", "unique", "stderr", "information", "loss_value", "loss_gradient"]
    assert check_model(NORMAL) == dict.fromkeys(names, (Status.AGREED, ""))


@pytest.mark.parametrize(
    ("oracle", "model", "modify"),
    [
        ("estimate", NORMAL, lambda fit: fit.params.update(a=fit.params["a"] + 0.01)),
        ("estimate", NORMAL, lambda fit: fit.params.update(b=-1.0)),
        ("loglik", NORMAL, lambda fit: setattr(fit, "loglik", fit.loglik + 1e-4)),
        ("unique", NORMAL, lambda fit: setattr(fit, "unique", False)),
        ("stderr", NORMAL, lambda fit: fit.stderr.update(b=fit.stderr["b"] * 1.05)),
        ("stderr", NORMAL, lambda fit: fit.stderr.update(a=np.nan, b=np.nan)),
        (
            "unique",
            SYMMETRIC,
            lambda fit: vars(fit).update(
                unique=True, params=fit.params | {"a": 1 - RESPONSE.mean() ** 0.5}
            ),
        ),
    ],
)
def test_oracle_detects_fault_in_fit(monkeypatch, oracle, model, modify):
    patch_fit(monkeypatch, modify)
    assert list(collect_disagreements(check_model(model))) == [oracle]


@pytest.mark.parametrize(
    ("oracle", "error"),
    [
        ("no_maximum", derive.NoMaximum("the objective keeps rising")),
        ("fit", derive.DeriveError("this is not a density")),
        ("fit", KeyError("a")),
    ],
)
def test_oracle_detects_false_error(monkeypatch, oracle, error):
    def raise_error(fit):
        raise error

    patch_fit(monkeypatch, raise_error)
    assert list(collect_disagreements(check_model(NORMAL))) == [oracle]


def test_true_no_maximum_is_accepted():
    constant_sample = replace(NORMAL, data={"y": np.full(4, 1.5)})
    assert check_model(constant_sample)["no_maximum"].status == Status.AGREED


def test_oracle_detects_false_unidentifiability(monkeypatch):
    monkeypatch.setattr(derive.Estimator, "form", "unidentifiable")
    assert list(collect_disagreements(check_model(NORMAL))) == ["unidentifiable"]


def test_oracle_detects_wrong_information(monkeypatch):
    information = derive.mle(NORMAL.text).information
    scaled = information | {("b", "b"): information["b", "b"] * 1.05}
    monkeypatch.setattr(derive.Estimator, "information", scaled)
    assert list(collect_disagreements(check_model(NORMAL))) == ["information"]


@pytest.mark.parametrize(
    ("oracle", "modify"),
    [
        ("loss_value", lambda value, gradient: (value + 1e-6, gradient)),
        ("loss_gradient", lambda value, gradient: (value, gradient | {"a": gradient["a"] * 1.01})),
    ],
)
def test_oracle_detects_fault_in_loss(monkeypatch, oracle, modify):
    original = derive.Loss.value_and_gradient
    monkeypatch.setattr(
        derive.Loss, "value_and_gradient", lambda self, values: modify(*original(self, values))
    )
    assert list(collect_disagreements(check_model(NORMAL))) == [oracle]


@np.errstate(all="ignore")
def test_oracles_accept_a_parameter_for_each_group():
    labels, counts = np.array([0, 1, 0, 1, 1]), np.array([1.0, 4.0, 2.0, 6.0, 5.0])
    model = RandomModel(
        "y_i ~ Poisson(a[g_i])",
        next(family for family in NAMED_FAMILIES if family.template == "y_i ~ Poisson({})"),
        (Expression("a[g_i]", lambda values: values["a"][..., labels]),),
        (Parameter("a", np.array([1.0, 3.0]), low=0, shape=(2,)),),
        {"y": counts, "g": labels},
        {},
    )
    group_means = np.array([1.5, 5.0])
    assert check_estimate(model, group_means, "global", maximize(model)).status == Status.AGREED
    assert check_stderr(model, group_means, np.sqrt(group_means / [2, 3])).status == Status.AGREED


@pytest.mark.parametrize(
    ("error", "exit_status", "counts"),
    [
        (derive.DeriveError("unsupported"), 0, ["0", "0", "1", "0"]),
        (KeyError("a"), 1, ["0", "0", "0", "1"]),
    ],
)
def test_command_counts_refusals_and_disagreements(monkeypatch, capsys, error, exit_status, counts):
    def raise_error(fit):
        raise error

    patch_fit(monkeypatch, raise_error)
    assert main(["--count", "1", "--seed", "1", "--verbose"]) == exit_status
    lines = capsys.readouterr().out.splitlines()
    assert f"seed 1: {generate_model(1).text}" in lines
    assert ["models", *counts] in [line.split() for line in lines]
