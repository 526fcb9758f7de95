"""Labels, levels and ragged groups, through `fit`, `lambdify` and the NumPy export."""

import pickle
import re
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import derive

mle = cache(derive.mle)
MEANS = "y_i ~ Normal(mu[g_i], v)"
RAGGED = "y_{ij} ~ Normal(theta_i, v), i = 1, ..., k, j = 1, ..., n_i"
TREES = ["oak", "ash", "elm", "ash", "oak", "elm"]
Y = [9.0, 1.0, 4.0, 3.0, 11.0, 7.0]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        np.array,
        pd.Series,
        pl.Series,
        lambda labels: pd.Categorical(labels, ["oak", "fir", "elm", "ash"]),
        lambda labels: pl.Series(labels, dtype=pl.Categorical),
    ],
)
def test_text_labels_have_sorted_levels(convert):
    fit = mle(MEANS).fit(y=Y, g=convert(TREES))
    assert fit.levels == {"g": ["ash", "elm", "oak"]}
    assert fit.params["mu"].tolist() == [2, 5.5, 10]


def test_numeric_labels_are_ranked():
    fit = mle(MEANS).fit(y=Y, g=[2020, -1, 0.5, -1, 2020, 0.5])
    assert fit.levels["g"] == [-1, 0.5, 2020]
    assert fit.params["mu"].tolist() == [2, 5.5, 10]


def test_export_takes_raw_labels():
    namespace = {}
    exec(mle(MEANS).export("numpy"), namespace)
    for estimate in (namespace["estimate"], mle(MEANS).lambdify()):
        result = estimate(Y, TREES)
        assert result.levels == {"g": ["ash", "elm", "oak"]}
        assert result["mu"].tolist() == [2, 5.5, 10]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, ""])
def test_missing_label_is_rejected_with_its_position(missing):
    with pytest.raises(derive.DeriveError, match=r"missing label, but g\[4\]") as caught:
        mle(MEANS).fit(y=Y, g=[*TREES[:4], missing, "elm"])
    assert (caught.value.array, caught.value.position) == ("g", 4)


def test_labels_of_mixed_types_are_rejected():
    with pytest.raises(derive.DeriveError, match="must have one type"):
        mle(MEANS).fit(y=Y, g=[1, "1", 2, 2, 1, 1])


def test_categorical_keeps_numeric_codes_and_accepts_text():
    estimator = mle("x ~ Categorical(p)")
    assert estimator.fit([0, 2, 2, 2], K=4).params["p"].tolist() == [0.25, 0, 0.75, 0]
    fit = estimator.fit(["b", "a", "b", "b"])
    assert fit.levels["x"] == ["a", "b"] and fit.params["p"].tolist() == [0.25, 0.75]


def test_label_used_as_a_number_keeps_its_value():
    estimator = mle("y ~ Bernoulli(phi); x | y ~ Normal(mu_y, v)")
    with pytest.raises(derive.DeriveError, match=r"y\[1\] is 2"):
        estimator.fit(y=[1, 2, 1, 2, 1, 2], x=Y)
    fit = estimator.fit(y=["no", "yes", "no", "no", "yes", "no"], x=Y)
    assert fit.params["phi"] == pytest.approx(1 / 3) and fit.params["mu"].tolist() == [5.75, 6]
    with pytest.raises(derive.DeriveError, match="2 distinct labels"):
        estimator.fit(y=TREES, x=Y)


@pytest.mark.parametrize(
    "values",
    [
        {"y": [[1, 3], [4, 7, 5.5], [10]]},
        {"y": {"c": [10], "a": [1, 3], "b": [4, 7, 5.5]}},
        {"y": pd.Series({"c": [10], "a": [1, 3], "b": [4, 7, 5.5]})},
        {"y": [10, 1, 4, 3, 7, 5.5], "i": list("cababb")},
    ],
)
def test_ragged_groups(values):
    fit = mle(RAGGED).fit(**values)
    assert fit.params["theta"].tolist() == [2, 5.5, 10]
    assert fit.n == 6 and fit.params["v"] == pytest.approx(6.5 / 6)


def test_data_frame_is_ambiguous_as_ragged_groups():
    with pytest.raises(derive.DeriveError, match="its rows or its columns"):
        mle(RAGGED).fit(y=pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 7]}))


def test_invalid_ragged_value_is_located_in_its_group():
    with pytest.raises(derive.DeriveError, match=r"y\[1, 2\] is nan"):
        mle(RAGGED).fit(y=[[1, 3], [4, 7, np.nan]])


@pytest.mark.parametrize(
    ("model", "values", "level"),
    [
        (RAGGED, {"y": [[1, 3], [], [4, 7]]}, "for i = 1"),
        (MEANS, {"y": Y, "g": TREES, "weights": [1, 1, 0, 1, 1, 0]}, "for g = 'elm'"),
        (MEANS, {"y": Y, "g": [0, 0, 0, 2, 2, 2], "K": 3}, "for g = 1"),
        ("x_t ~ Categorical(A[x_{t-1}])", {"x": list("aababc")}, "for x = 'c'"),
        ("y_i ~ Exponential(lambda[g_i])", {"y": [1, 2, 0, 1, 2, 0], "g": TREES}, "for g = 'elm'"),
        (
            "y_i ~ Normal(mu[g_i], v[g_i])",
            {"y": [1, 2, 0.1, 3, 4, 0.1, 0.1], "g": [*TREES, "elm"]},
            "for g = 'elm'",
        ),
    ],
)
def test_error_names_the_level(model, values, level):
    with pytest.raises(derive.DeriveError, match=level):
        mle(model).fit(**values)


def test_constant_by_level_may_be_keyed():
    estimator = derive.map("y_i ~ Normal(mu[g_i], v[g_i]); mu ~ Normal(0, 1)")
    variances = {"oak": 8.0, "ash": 2.0, "elm": 9.0}
    for v in (variances, pd.Series(variances), [2, 9, 8]):
        assert estimator.fit(y=Y, g=TREES, v=v).params["mu"] == pytest.approx([1, 1, 2])


@pytest.mark.parametrize(
    "model",
    [MEANS, "y_i ~ Laplace(mu[g_i], b)", "y_i ~ Normal(a[g_i] + b[g_i]*t_i, v)"],
)
def test_weights_equal_repeated_rows(model):
    random = np.random.default_rng(0)
    table = {"y": random.normal(size=30), "g": np.arange(30) % 3, "t": random.normal(size=30)}
    weights = random.integers(0, 4, 30)
    weighted = mle(model).fit(table, weights=weights)
    repeated = mle(model).fit({name: np.repeat(each, weights) for name, each in table.items()})
    assert weighted.loglik == pytest.approx(repeated.loglik)
    for name in repeated.params:
        assert weighted.params[name] == pytest.approx(repeated.params[name])
        assert weighted.stderr[name] == pytest.approx(repeated.stderr[name])


def test_groups_share_their_levels():
    table = {"y": Y * 2 + [1, 2], "g": TREES * 2 + ["ash"] * 2, "site": [0] * 6 + [1] * 6 + [2] * 2}
    fits = mle(MEANS).fit(table, by="site")
    assert fits.params["mu"][:2].tolist() == [[2, 5.5, 10]] * 2
    assert "for g = 'elm'" in str(fits.failures[2]) and "mu[oak]" in str(fits)
    assert fits.stderr["mu"][1] == pytest.approx(fits[1].stderr["mu"])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(unit):
    estimator = mle("y_i ~ Laplace(mu[g_i], b)")
    plain, scaled = (estimator.fit(y=np.multiply(Y, each), g=TREES) for each in (1, unit))
    assert scaled.params["mu"] / unit == pytest.approx(plain.params["mu"])
    assert scaled.stderr["mu"] / unit == pytest.approx(plain.stderr["mu"])
    assert scaled.loglik == pytest.approx(plain.loglik - 6 * np.log(unit))


def test_results_show_levels_and_column_names():
    chain = mle("x_t ~ Categorical(A[x_{t-1}])").fit(["sun", "rain", "rain", "sun", "sun"])
    assert ("A[rain, sun]", "A", (0, 1)) in chain.entries()
    table = pd.DataFrame({"y": Y, "one": 1.0, "<age>": [5, 1, 2, 2, 6, 3]})
    regression = mle("y ~ Normal(X*beta, v); matrix X")
    assert "beta[<age>]" in str(regression.fit(table, X=["one", "<age>"]))
    assert "beta[&lt;age&gt;]" in regression.fit(y=Y, X=table[["one", "<age>"]])._repr_html_()


def test_level_count_survives_pickling():
    constants = pickle.loads(pickle.dumps(mle(MEANS).fit(y=Y, g=TREES).constants))
    assert constants["K"].values == ["ash", "elm", "oak"]


def test_many_levels_need_memory_in_proportion_to_the_rows():
    estimator = mle("g_i ~ Categorical(p); y_i ~ Normal(mu[g_i], v)")
    g = np.arange(150_000) % 5000
    y = g + np.random.default_rng(0).normal(size=len(g))
    str(estimator.fit(y=Y, g=TREES))
    tracemalloc.start()
    fit = estimator.fit(y=y, g=g)
    text = str(fit)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 200 * len(g)
    assert re.search("… 4,980 more of mu", text) and len(text.splitlines()) < 50
    scale = np.sqrt(fit.params["v"])
    expected = stats.norm.logpdf(y, fit.params["mu"][g], scale).sum() - len(g) * np.log(5000)
    assert fit.loglik == pytest.approx(expected)
    assert fit.stderr["mu"] == pytest.approx(scale / np.sqrt(30))
