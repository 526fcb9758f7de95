"""Indexed parameters, against textbook formulas and a general-purpose optimiser."""

import numpy as np
import pytest
from scipy import optimize, stats

import derive

RANDOM = np.random.default_rng(3)
G = RANDOM.permutation(np.repeat([0, 1, 2], [5, 7, 9]))
H = RANDOM.permutation(np.arange(21) % 2)
Y = np.round(RANDOM.gamma(3, size=21) + G, 3)
T = np.round(RANDOM.uniform(0.5, 2, size=21), 3)
COUNTS = RANDOM.poisson(2 + G)
BITS = np.array([0, 0, 1, 1, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1])
SIZES = np.bincount(G)


def apply_by_level(function, *columns):
    return np.array([function(*(column[level == G] for column in columns)) for level in range(3)])


def derive_estimator(model):
    has_prior = any(f"; {name} ~" in model for name in ("mu", "lambda", "theta", "m"))
    return (derive.map if has_prior else derive.mle)(model)


MEANS = apply_by_level(np.mean, Y)
MEDIANS = apply_by_level(np.median, Y)
SLOPE = np.linalg.lstsq(np.column_stack([np.eye(3)[G], T]), Y)[0]
LINES = apply_by_level(lambda t, y: np.polyfit(t, y, 1), T, Y)
MINIMA = apply_by_level(np.min, Y)
CLOSED_FORMS = [
    ("y_i ~ Normal(mu[g_i], v)", {}, {"mu": MEANS, "v": np.mean((Y - MEANS[G]) ** 2)}),
    ("y_i ~ Normal(mu[g_i], v[g_i])", {}, {"mu": MEANS, "v": apply_by_level(np.var, Y)}),
    ("y_i ~ Normal(a[g_i] + b*t_i, v)", {"t": T}, {"a": SLOPE[:3], "b": SLOPE[3]}),
    ("y_i ~ Normal(a[g_i] + b[g_i]*t_i, v)", {"t": T}, {"a": LINES[:, 1], "b": LINES[:, 0]}),
    ("y_i ~ Normal(a + b[g_i], v)", {}, {"a": MEANS[0], "b": MEANS - MEANS[0]}),
    ("y_i ~ Exponential(a*b[g_i]); a > 0; b > 0", {}, {"a": 1 / MEANS[0], "b": MEANS[0] / MEANS}),
    ("y_i ~ Uniform(0, theta[g_i])", {}, {"theta": apply_by_level(np.max, Y)}),
    ("y_i ~ Uniform(a[g_i], b[g_i])", {}, {"a": MINIMA, "b": apply_by_level(np.max, Y)}),
    ("y_i ~ Uniform(a[g_i], b)", {}, {"a": MINIMA, "b": Y.max()}),
    (
        "y_i ~ Pareto(m[g_i], a)",
        {},
        {"m": MINIMA, "a": 1 / np.mean(np.log(Y / MINIMA[G]))},
    ),
    ("y_i ~ Laplace(m[g_i], b)", {}, {"m": MEDIANS, "b": np.mean(np.abs(Y - MEDIANS[G]))}),
    (
        "y_i ~ Poisson(lambda[g_i]*t_i)",
        {"y": COUNTS, "t": T},
        {"lambda": np.bincount(G, COUNTS) / np.bincount(G, T)},
    ),
    ("y_i ~ Normal(mu[g_i], 1); mu >= 4", {}, {"mu": np.maximum(MEANS, 4)}),
    (
        "y_i ~ Normal(mu[g_i], v); mu ~ Normal(m, w)",
        {"v": 2, "m": 1, "w": 0.5},
        {"mu": (SIZES * MEANS / 2 + 1 / 0.5) / (SIZES / 2 + 1 / 0.5)},
    ),
    (
        "y_i ~ Normal(mu[g_i], 1); mu ~ Laplace(0, b)",
        {"b": 0.04},
        {"mu": np.maximum(MEANS - 25 / SIZES, 0)},
    ),
    (
        "y_i ~ Poisson(lambda[g_i]); lambda ~ Gamma(3, rate=2)",
        {"y": COUNTS},
        {"lambda": (np.bincount(G, COUNTS) + 2) / (SIZES + 2)},
    ),
    (
        "y_i ~ Uniform(0, theta[g_i]); theta ~ Pareto(8, 2)",
        {},
        {"theta": np.maximum(apply_by_level(np.max, Y), 8)},
    ),
    (
        "y_i ~ VonMises(m[g_i], 2)",
        {"y": Y % 6 - 3},
        {"m": apply_by_level(lambda y: stats.circmean(y, np.pi, -np.pi), Y % 6 - 3)},
    ),
]


@pytest.mark.parametrize(
    ("model", "data", "expected"), CLOSED_FORMS, ids=[c[0] for c in CLOSED_FORMS]
)
def test_closed_form_matches_formula(model, data, expected):
    estimator = derive_estimator(model)
    fit = estimator.fit({"y": Y, "g": G, **data})
    assert (estimator.form, estimator.guarantee) == ("closed", "global")
    for name, value in expected.items():
        assert fit.params[name] == pytest.approx(value, rel=1e-9, abs=1e-12)


IMPLICIT_FORMS = [
    (
        "y_i ~ Gamma(a[g_i], rate=b[g_i])",
        {},
        lambda z: stats.gamma.logpdf(Y, np.exp(z[G]), scale=np.exp(z[3 + G])),
    ),
    (
        "y_i ~ Gamma(a, rate=b[g_i])",
        {},
        lambda z: stats.gamma.logpdf(Y, np.exp(z[0]), scale=np.exp(z[3 + G])),
    ),
    ("y_i ~ Normal(m, v[g_i])", {}, lambda z: stats.norm.logpdf(Y, 4 + z[0], np.exp(z[3 + G]))),
    ("y_i ~ Logistic(m[g_i], 1)", {}, lambda z: stats.logistic.logpdf(Y, z[G])),
    (
        "y_i ~ Normal(a[g_i] + b[h_i], v)",
        {"h": H},
        lambda z: stats.norm.logpdf(Y, z[G] + z[3] * H, np.exp(z[4])),
    ),
    (
        "y_i ~ Poisson(exp(a[g_i] + b[h_i]))",
        {"y": COUNTS, "h": H},
        lambda z: stats.poisson.logpmf(COUNTS, np.exp(z[G] + z[3] * H)),
    ),
    (
        "y_i ~ Normal(a[g_i], v[h_i])",
        {"h": H},
        lambda z: stats.norm.logpdf(Y, 4 + z[G], np.exp(z[3 + H])),
    ),
]


@pytest.mark.parametrize(
    ("model", "data", "log_density"), IMPLICIT_FORMS, ids=[c[0] for c in IMPLICIT_FORMS]
)
def test_search_matches_optimiser(model, data, log_density):
    best = optimize.minimize(lambda z: -log_density(z).sum(), np.zeros(6))
    fit = derive.mle(model).fit({"y": Y, "g": G, **data})
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)


def test_level_without_maximum_is_named():
    estimator = derive.mle("y_i ~ Normal(mu[g_i], v[g_i])")
    with pytest.raises(derive.NoMaximum, match="oak"):
        estimator.fit(y=[1, 2, 4, 3, 3], g=["elm", "elm", "elm", "oak", "oak"])


def test_two_state_chain_has_closed_form():
    estimator = derive.mle("x_t ~ Bernoulli(p*(1 - x_{t-1}) + q*x_{t-1})")
    previous, current = BITS[:-1], BITS[1:]
    expected = {"p": current[previous == 0].mean(), "q": current[previous == 1].mean()}
    assert estimator.form == "closed"
    assert estimator.fit(BITS).params == pytest.approx(expected)
    assert r"\frac{n_{01}}{n_{00} + n_{01}}" in estimator.latex()


def test_state_that_is_never_left_is_refused():
    estimator = derive.mle("x_t ~ Bernoulli(p*(1 - x_{t-1}) + q*x_{t-1})")
    with pytest.raises(derive.DeriveError, match="do not determine q"):
        estimator.fit([0, 0, 0, 1])


def test_mean_of_each_pair_is_its_own():
    fit = derive.mle("x_i ~ Normal(mu_i, v); y_i ~ Normal(mu_i, v); estimate mu").fit(x=T, y=Y)
    assert fit.params["mu"] == pytest.approx((T + Y) / 2)
    assert fit.params["v"] == pytest.approx(np.mean((T - Y) ** 2) / 4)


CELLS = {"y": [0, 1, 1, 0, 1], "g": [0, 0, 0, 1, 1], "h": [0, 0, 1, 0, 0]}


def test_empty_cell_takes_mode_of_prior():
    fit = derive.map("y_i ~ Bernoulli(p[g_i, h_i]); p ~ Beta(4, 2)").fit(CELLS)
    assert fit.params["p"] == pytest.approx(np.array([[4 / 6, 4 / 5], [4 / 6, 3 / 4]]))


@pytest.mark.parametrize(
    ("derive_model", "prior"), [(derive.mle, ""), (derive.map, "; p ~ Beta(1, 1)")]
)
def test_empty_cell_without_informative_prior_is_named(derive_model, prior):
    with pytest.raises(derive.DeriveError, match="g = 1, h = 1"):
        derive_model(f"y_i ~ Bernoulli(p[g_i, h_i]){prior}").fit(CELLS)


def test_redundant_scalars_beside_an_indexed_parameter_are_unidentifiable():
    assert derive.mle("y_i ~ Cauchy(a[g_i], b*c); b > 0; c > 0").form == "unidentifiable"
    assert derive.mle("y_i ~ Cauchy(a[g_i] + b*t_i, c)").form == "implicit"


def test_loss_takes_an_indexed_parameter_that_only_the_support_has():
    loss = derive.loss("y_i ~ Uniform(a[g_i], a[g_i] + 2)")
    assert loss.value(y=[1.5, 4.0], g=[0, 1], a=[0.0, 3.0]) == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    "text", ["y_i ~ Normal(a[g_i] + b[g_i], v)", "y_i ~ Bernoulli(a[g_i]*b[g_i])"]
)
def test_arrays_with_same_labels_are_unidentifiable(text):
    assert derive.mle(text).form == "unidentifiable"


def test_multiplicative_effects_are_positive():
    counts = np.array([[1, 2, 4], [3, 7, 5]])
    fit = derive.mle("y_i ~ Poisson(a[g_i]*b[h_i])").fit(
        y=counts.ravel(), g=[0, 0, 0, 1, 1, 1], h=[0, 1, 2] * 2
    )
    columns = counts.sum(axis=0)
    assert fit.params["b"] == pytest.approx(columns / columns[0])
    assert fit.params["a"] == pytest.approx(counts.sum(axis=1) * columns[0] / counts.sum())


def test_support_bounds_with_different_labels_are_extremes():
    fit = derive.mle("y_i ~ Uniform(a[g_i], b[h_i])").fit(y=Y, g=G, h=H)
    assert list(fit.params["a"]) == [Y[level == G].min() for level in range(3)]
    assert list(fit.params["b"]) == [Y[level == H].max() for level in range(2)]
