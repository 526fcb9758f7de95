"""Losses of indexed models, against SciPy's densities and their finite differences."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from scipy import special, stats
from support.exports import load_module
from support.indexed_forms import BITS, DESIGN, FLAGS, NAMES, POINTS, STATES, G, N, T, Y
from support.losses import Case

import derive

_random = np.random.default_rng(1)
MEANS, VARIANCES, PHI = np.array([1.0, 4, 2]), np.array([0.5, 2, 1]), np.array([0.2, 0.5, 0.3])
WEIGHTS, CENTERS = _random.normal(size=(2, 3)), _random.normal(size=(3, 2))
TRANSITIONS = _random.dirichlet([3, 3, 3], 3)
COVARIANCES = np.array([[[1 + k, 0.3], [0.3, 2]] for k in range(3)])
derive_loss = cache(derive.loss)


def compute_qda(y, x, phi, mu, sigma):
    densities = [stats.multivariate_normal.logpdf(x[i], mu[k], sigma[k]) for i, k in enumerate(y)]
    return np.log(phi[y]) + densities


CASES = [
    Case(
        "means",
        "y_i ~ Normal(mu[g_i], v[g_i])",
        {"y": Y, "g": G, "mu": MEANS, "v": VARIANCES},
        lambda y, g, mu, v: stats.norm.logpdf(y, mu[g], np.sqrt(v[g])),
    ),
    Case(
        "no reference level",
        "y_i ~ Normal(a + b[g_i] + c[h_i]*t_i, 1)",
        {"y": Y, "g": G, "h": BITS, "t": T, "a": 0.5, "b": MEANS, "c": MEANS[:2]},
        lambda y, g, h, t, a, b, c: stats.norm.logpdf(y, a + b[g] + c[h] * t),
    ),
    Case(
        "shared levels",
        "y_i ~ Bernoulli(sigmoid(s[g_i] - s[h_i]))",
        {"y": BITS, "g": G, "h": G[::-1].copy(), "s": MEANS},
        lambda y, g, h, s: stats.bernoulli.logpmf(y, special.expit(s[g] - s[h])),
    ),
    Case(
        "prior on levels",
        "y_i ~ Normal(mu[g_i], 1); mu ~ Normal(0, w)",
        {"y": Y, "g": G, "mu": MEANS, "w": 4.0},
        lambda y, g, mu, w: stats.norm.logpdf(y, mu[g]),
        lambda y, g, mu, w: stats.norm.logpdf(mu, 0, np.sqrt(w)),
    ),
    Case(
        "softmax regression",
        "y ~ Categorical(softmax(b + X*W)); matrix X, W; W ~ Normal(0, 4); b ~ Normal(0, 4)",
        {"y": G, "X": DESIGN, "W": WEIGHTS, "b": MEANS},
        lambda y, x, w, b: special.log_softmax(b + x @ w, 1)[np.arange(N), y],
        lambda y, x, w, b: stats.norm.logpdf(np.vstack([w, b]), 0, 2),
    ),
    Case(
        "naive bayes",
        "y_i ~ Categorical(phi); x_{ij} ~ Bernoulli(theta[y_i, j])",
        {"y": G, "x": FLAGS, "phi": PHI, "theta": _random.uniform(0.1, 0.9, (3, 4))},
        lambda y, x, phi, theta: np.log(phi[y]) + stats.bernoulli.logpmf(x, theta[y]).sum(1),
    ),
    Case(
        "qda",
        "y ~ Categorical(phi); x | y ~ MVNormal(mu_y, Sigma_y)",
        {"y": G, "x": POINTS, "phi": PHI, "mu": CENTERS, "Sigma": COVARIANCES},
        compute_qda,
    ),
    Case(
        "markov chain",
        "x_t ~ Categorical(A[x_{t-1}])",
        {"x": STATES, "A": TRANSITIONS},
        lambda x, a: np.log(a[x[:-1], x[1:]]),
    ),
    Case(
        "inner product",
        "y_i ~ Bernoulli(sigmoid(w^T x_i))",
        {"y": BITS, "x": DESIGN, "w": CENTERS[0]},
        lambda y, x, w: stats.bernoulli.logpmf(y, special.expit(x @ w)),
    ),
    Case(
        "subsets",
        "x | y=0 ~ Logistic(r, 1); x | y=1 ~ Normal(mu, 1)",
        {"y": BITS, "x": Y - 3 * BITS, "r": 0.7, "mu": 0.4},
        lambda y, x, r, mu: np.where(y, stats.norm.logpdf(x, mu), stats.logistic.logpdf(x, r)),
    ),
    Case(
        "each observation",
        "y_i ~ Normal(theta_i, 1); theta_i ~ Normal(0, 4); estimate theta",
        {"y": Y, "theta": T},
        lambda y, theta: stats.norm.logpdf(y, theta),
        lambda y, theta: stats.norm.logpdf(theta, 0, 2),
    ),
    Case(
        "several outputs",
        "Y ~ MVNormal(X*B, Sigma); matrix X, B",
        {"Y": POINTS, "X": DESIGN, "B": CENTERS[:2], "Sigma": COVARIANCES[0]},
        lambda y, x, b, sigma: stats.multivariate_normal.logpdf(y - x @ b, None, sigma),
    ),
]
JAX_CASES = [c for c in CASES if c.label in ("means", "softmax regression", "markov chain")]


def assert_matches_finite_differences(case, value, gradient):
    assert float(value) == pytest.approx(case.expected(), rel=1e-12)
    assert gradient
    for name, actual in gradient.items():
        point = np.asarray(case.values[name], float)
        direction = np.random.default_rng(2).normal(size=point.shape)
        if name == "Sigma":
            direction += direction.mT
        above, below = (case.expected(**{name: point + h * direction}) for h in (1e-6, -1e-6))
        assert np.shape(actual) == point.shape
        assert np.sum(np.asarray(actual) * direction) == pytest.approx((above - below) / 2e-6, 1e-6)


def get_parameters(case):
    return list(derive_loss(case.model).gradient(case.values))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_numpy_export(case):
    module = load_module(derive_loss(case.model).export("numpy"))
    assert_matches_finite_differences(case, *module.loss_and_gradient(**case.values))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_torch_export(case):
    torch = pytest.importorskip("torch")
    leaves = {
        name: torch.tensor(np.asarray(case.values[name], float), requires_grad=True)
        for name in get_parameters(case)
    }
    value = load_module(derive_loss(case.model).export("torch")).loss(**case.values | leaves)
    value.backward()
    assert_matches_finite_differences(case, value.item(), {k: v.grad for k, v in leaves.items()})


@pytest.mark.parametrize("case", JAX_CASES, ids=lambda case: case.label)
def test_jax_export_under_jit(case):
    jax = pytest.importorskip("jax")
    loss = load_module(derive_loss(case.model).export("jax")).loss
    function = jax.jit(jax.value_and_grad(lambda free, values: loss(**values | free)))
    with jax.enable_x64():
        result = function({name: case.values[name] for name in get_parameters(case)}, case.values)
    assert_matches_finite_differences(case, *result)


def test_text_labels_are_ranked_only_if_every_level_occurs():
    case, loss = CASES[0], derive_loss(CASES[0].model)
    assert loss.value(case.values | {"g": NAMES[G]}) == pytest.approx(case.expected())
    with pytest.raises(derive.DeriveError, match=r"mu must have the shape \(2,\)"):
        loss.value(case.values | {"g": NAMES[BITS]})


def test_level_absent_from_a_batch_has_zero_gradient():
    gradient = derive_loss(CASES[0].model).gradient(y=[3.0], g=[2], mu=MEANS, v=VARIANCES)
    assert gradient["mu"].tolist() == [0, 0, -1]


@pytest.mark.parametrize("code", [-1, 3, 0.5])
def test_invalid_code_is_refused(code):
    with pytest.raises(derive.DeriveError, match=r"g\[1\] is"):
        derive_loss(CASES[0].model).value(y=[1, 2], g=[0, code], mu=MEANS, v=VARIANCES)


def test_ragged_groups_may_be_a_list_of_sequences():
    loss = derive.loss("y_{ij} ~ Normal(theta_i, 1), i = 1, ..., k, j = 1, ..., n_i")
    assert loss.gradient(y=[[1, 2, 3], [8]], theta=[0, 0])["theta"].tolist() == [-1.5, -2]


def test_memory_is_not_proportional_to_rows_times_levels():
    loss, codes = derive_loss(CASES[0].model), np.arange(20_000) % 5000
    values = {"y": np.ones(20_000), "g": codes, "mu": np.zeros(5000), "v": np.ones(5000)}
    loss.gradient(values)
    tracemalloc.start()
    loss.gradient(values)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20_000 * 8 * 40
