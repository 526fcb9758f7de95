"""`derive fit` with columns of text labels."""

import json
from pathlib import Path

import numpy as np
import pytest

TREES = "species,height\nelm,3.1\nelm,3.5\noak,5.0\noak,5.6\nash,1\nash,1.4\n"
CHAIN = "x_t ~ Categorical(A[x_{t-1}])"


def fit_json(run, model, text, *options):
    Path("data.csv").write_text(text)
    status, output, errors = run("fit", model, "data.csv", "--format", "json", *options)
    assert status == 0, errors
    return json.loads(output)


@pytest.mark.parametrize(
    ("model", "label"),
    [
        ("y_i ~ Normal(mu[g_i], v)", "g"),
        ("y_{ij} ~ Normal(mu_i, v), i = 1, ..., k, j = 1, ..., n_i", "i"),
    ],
)
def test_means_follow_sorted_levels(run, model, label):
    report = fit_json(run, model, TREES, "--column", "y=height", "--column", f"{label}=species")
    assert report["levels"][label] == ["ash", "elm", "oak"]
    assert report["params"]["mu"] == pytest.approx([1.2, 3.3, 5.3])


def test_numeric_labels_sort_as_numbers_and_identifiers_stay_text(run):
    model = "y_i ~ Poisson(r[g_i])"
    assert fit_json(run, model, "g,y\n10,1\n2,3\n")["levels"]["g"] == [2, 10]
    assert fit_json(run, model, "g,y\n01,1\n1,3\n")["levels"]["g"] == ["01", "1"]


def test_lone_text_column_is_a_chain(run):
    report = fit_json(run, CHAIN, "state\nsun\nrain\nsun\nsun\nrain\nrain\nsun\n")
    np.testing.assert_allclose(report["params"]["A"], np.array([[1, 2], [2, 1]]) / 3)


@pytest.mark.parametrize("text", ["sun\nrain\nsun\nsun\nrain\n", "x\ny\nx\ny\ny\nx\ny\n"])
def test_header_that_is_also_a_label_is_refused(run, text):
    Path("data.csv").write_text(text)
    status, _, errors = run("fit", CHAIN, "data.csv")
    assert status != 0
    assert "row 3" in errors
    assert "a header or labels" in errors
