"""EM fits, against likelihoods written with SciPy and maximized by a general optimizer."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy import optimize, special, stats

import derive
from derive.runtime.latent.posteriors import run_forward_backward

CLASSES = "z_i ~ Categorical(pi); latent z; "
NORMAL = CLASSES + "x_i ~ Normal(mu[z_i], v[z_i])"
CHAIN = "z_1 ~ Categorical([1/2, 1/2]); z_t ~ Categorical(A[z_{t-1}]); latent z; "
RNG = np.random.default_rng(3)
Z = RNG.choice(2, 150, p=[0.6, 0.4])
X = RNG.normal(4.0 * Z, 1 + Z / 2)
T = RNG.normal(size=150)
COUNTS = RNG.poisson(2 + 7 * Z)
estimate = cache(derive.mle)


@cache
def fit_normal_mixture():
    return estimate(NORMAL).fit(x=X, K=2)


def sum_classes(p, first, second):
    return np.logaddexp(np.log(p) + first, np.log1p(-p) + second).sum()


def compute_normal_loglik(point):
    p, a, b, u, v = point
    return sum_classes(p, stats.norm.logpdf(X, a, u**0.5), stats.norm.logpdf(X, b, v**0.5))


def maximize(function, start):
    result = optimize.minimize(
        lambda point: -function(point), start, method="Nelder-Mead", tol=1e-8
    )
    return result.x, -result.fun


def test_normal_mixture_matches_optimizer():
    fit = fit_normal_mixture()
    point, loglik = maximize(compute_normal_loglik, [0.6, 0, 4, 1, 2])
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    assert [fit.params["pi"][0], *fit.params["mu"], *fit.params["v"]] == pytest.approx(point, 1e-3)
    assert (np.diff(fit.loglik_trace) >= 0).all()
    assert fit.loglik_trace[-1] == pytest.approx(fit.loglik)
    joint = fit.params["pi"] * stats.norm.pdf(X[:, None], fit.params["mu"], fit.params["v"] ** 0.5)
    assert fit.latent["z"] == pytest.approx(joint / joint.sum(axis=1, keepdims=True))


def test_standard_errors_come_from_marginal_likelihood():
    fit = fit_normal_mixture()
    point, steps = np.r_[fit.params["pi"][0], fit.params["mu"], fit.params["v"]], 1e-3 * np.eye(5)
    signs = list(product((1, -1), repeat=2))
    hessian = [
        [sum(s * t * compute_normal_loglik(point + s * a + t * b) for s, t in signs) for a in steps]
        for b in steps
    ]
    expected = np.diag(np.linalg.inv(-np.array(hessian) / 4e-6)) ** 0.5
    actual = np.r_[fit.stderr["pi"][0], fit.stderr["mu"], fit.stderr["v"]]
    assert actual == pytest.approx(expected, 1e-3)


def test_weighted_sum_is_a_mixture():
    fit = estimate("x ~ p*N(a, u) + (1-p)*N(b, v)").fit(X)
    expected = fit_normal_mixture()
    assert [fit.params["a"], fit.params["b"]] == pytest.approx(expected.params["mu"], 1e-4)
    assert fit.of("2*p").stderr == pytest.approx(2 * expected.stderr["pi"][0], 1e-3)


def test_component_with_narrower_support():
    fit = estimate("x ~ p*N(m, 1) + (1-p)*Uniform(2, 6)").fit(X)
    outlying = stats.uniform.logpdf(X, 2, 4)
    point, loglik = maximize(
        lambda p: sum_classes(p[0], stats.norm.logpdf(X, p[1]), outlying), [0.5, 0]
    )
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    assert fit.params["m"] == pytest.approx(point[1], 1e-3)


def test_unidentified_mixture_is_not_unique():
    fit = estimate("x ~ p*Bernoulli(a) + (1-p)*Bernoulli(b)").fit(Z)
    assert not fit.unique
    assert np.isnan(fit.stderr["p"])


def test_m_step_without_closed_form():
    x = np.random.default_rng(0).gamma(3 + 20 * Z)
    fit = estimate(CLASSES + "x_i ~ Gamma(a[z_i], 1)").fit(x=x, K=2)
    point, _ = maximize(
        lambda p: sum_classes(p[0], *stats.gamma.logpdf(x, p[1:, None])), [0.5, 3, 23]
    )
    assert fit.params["a"] == pytest.approx(point[1:], 1e-4)


def test_map_maximizes_marginal_posterior():
    text = CLASSES + "x_i ~ Poisson(r[z_i]); r ~ Gamma(2, 1); pi ~ Dirichlet(alpha)"
    fit = derive.map(text).fit(x=COUNTS, K=2, alpha=3)

    def compute_posterior(p):
        prior = stats.beta.logpdf(p[0], 3, 3) + stats.gamma.logpdf(p[1:], 2).sum()
        return prior + sum_classes(p[0], *stats.poisson.logpmf(COUNTS, p[1:, None]))

    assert fit.params["r"] == pytest.approx(maximize(compute_posterior, [0.5, 2, 9])[0][1:], 1e-4)


@pytest.mark.parametrize("covariance", ["Sigma[z_i]", "Sigma"])
def test_multivariate_mixture_is_a_fixed_point(covariance):
    x = np.column_stack([X, T + Z])
    fit = estimate(CLASSES + f"x_i ~ MVNormal(mu[z_i], {covariance})").fit(x=x, K=2)
    pi, mu, sigma = fit.params.values()
    logs = [
        *map(
            stats.multivariate_normal.logpdf,
            (x, x),
            mu,
            np.broadcast_to(sigma, (2, 2, 2)),
            strict=True,
        )
    ]
    assert fit.loglik == pytest.approx(sum_classes(pi[0], *logs))
    shares = special.softmax(np.log(pi)[:, None] + logs, axis=0)
    scatters = np.array([np.cov(x.T, aweights=share, ddof=0) for share in shares])
    expected = scatters if sigma.ndim == 3 else np.tensordot(pi, scatters, 1)
    assert sigma == pytest.approx(expected, abs=1e-5)


def test_forward_backward_matches_sum_over_paths():
    rng = np.random.default_rng(0)
    initial, transition = np.log(rng.dirichlet([1] * 3)), np.log(rng.dirichlet([1] * 3, 3))
    emission = rng.normal(-900, 3, (6, 3))
    paths = np.array(list(product(range(3), repeat=6)))
    logs = initial[paths[:, 0]] + transition[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    logs += emission[np.arange(6), paths].sum(axis=1)
    states, shares = np.eye(3)[paths], special.softmax(logs)
    actual = run_forward_backward(initial, transition, emission)
    assert actual.row_logliks.sum() == pytest.approx(special.logsumexp(logs))
    assert actual.responsibilities == pytest.approx(np.tensordot(shares, states, 1))
    counts = np.einsum("p,ptk,ptl->kl", shares, states[:, :-1], states[:, 1:])
    assert actual.transition_counts == pytest.approx(counts)


def test_hidden_chain_matches_optimizer():
    x = T[:60] + 3 * (np.arange(60) // 9 % 2)

    def compute_loglik(point):
        transition = [[1 - point[0], point[0]], [point[1], 1 - point[1]]]
        forward = np.full(2, 0.5)
        for density in stats.norm.pdf(x[:, None], point[2:]):
            forward = forward * density @ transition
        return np.log(forward.sum())

    fit = estimate(CHAIN + "x_t ~ Normal(mu[z_t], 1)").fit(x)
    point, loglik = maximize(compute_loglik, [0.1, 0.1, 0, 3])
    assert fit.loglik == pytest.approx(loglik, abs=1e-6)
    assert fit.params["A"][[0, 1], [1, 0]] == pytest.approx(point[:2], 1e-3)


def test_frequency_weights_equal_repeated_rows():
    estimator = estimate(CLASSES + "x_i ~ Poisson(r[z_i])")
    table = estimator.fit(x=np.arange(30), weights=np.bincount(COUNTS, minlength=30), K=2)
    rows = estimator.fit(x=COUNTS, K=2)
    assert table.params["r"] == pytest.approx(rows.params["r"], 1e-5)
    assert table.stderr["r"] == pytest.approx(rows.stderr["r"], 1e-4)


def test_collapsed_component_is_never_returned():
    with pytest.raises(derive.NoMaximum, match="no maximum with 2 classes"):
        estimate(NORMAL).fit(x=[0.1] * 7 + [0.7] * 7, K=2)


def test_numpy_export_runs_alone():
    namespace = {}
    exec(estimate(NORMAL).export("numpy"), namespace)
    assert namespace["estimate"](X, 2)["mu"] == pytest.approx(fit_normal_mixture().params["mu"])
    step = namespace["run_m_step"](x=X, r=np.eye(2)[Z], K=2)
    assert step["mu"] == pytest.approx([X[Z == 0].mean(), X[Z == 1].mean()])


def test_loss_is_stable_marginal_with_row_parameters():
    loss = derive.loss("z ~ Categorical(softmax(a)); y | z ~ Normal(mu_z, exp(s_z)); latent z")
    y, (a, mu, s) = np.array([0, 1, 900.0]), T[:18].reshape(3, 3, 2)
    logs = special.log_softmax(a, axis=1) + stats.norm.logpdf(y[:, None], mu, np.exp(s / 2))
    value, gradient = loss.value_and_gradient(y=y, a=a, mu=mu, s=s)
    assert value == pytest.approx(-special.logsumexp(logs, axis=1).mean())
    expected = special.softmax(logs, axis=1) * (mu - y[:, None]) * np.exp(-s) / 3
    assert gradient["mu"] == pytest.approx(expected)


def test_check_confirms_page_and_catches_flipped_sign():
    page = estimate("x ~ 0.5*Poisson(a) + 0.5*Poisson(1)").latex()
    verdicts = {claim.verdict for claim in derive.check(page).claims}
    assert "tested" in verdicts
    assert "wrong" not in verdicts
    head, _, tail = page.rpartition(r"\iff a = ")
    assert head
    flipped = derive.check(rf"{head}\iff a = -{tail}")
    assert "wrong" in {claim.verdict for claim in flipped.claims}


def test_plot_shows_components_and_trace():
    pytest.importorskip("matplotlib")
    components, trace = fit_normal_mixture().plot().axes
    points, density = components.lines[-1].get_data()
    pi, mu, v = fit_normal_mixture().params.values()
    assert density == pytest.approx(stats.norm.pdf(points[:, None], mu, v**0.5) @ pi)
    assert trace.lines[0].get_ydata()[-1] == pytest.approx(fit_normal_mixture().loglik)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: estimate(NORMAL).fit(x=X), "no value was given for the constant K"),
        (lambda: estimate(NORMAL).fit(x=X, K=2.5), "K must be a whole number from 1 to 100"),
        (lambda: estimate(NORMAL).fit(x=[1, np.nan, 2], K=2), r"x\[1\] is nan"),
        (lambda: estimate(NORMAL).export("torch"), "only to numpy"),
        (lambda: estimate(NORMAL).export("sql"), "only to numpy"),
        (lambda: estimate(NORMAL).information, "not available for latent classes"),
        (lambda: estimate(CLASSES + "x_i ~ Uniform(0, b[z_i])"), "bounds the support"),
        (lambda: estimate("x ~ p*N(a, 1) + q*N(b, 1)"), "add up to"),
        (
            lambda: estimate("z_t ~ Categorical(A[z_{t-1}]); x_t ~ Poisson(r[z_t]); latent z"),
            "needs a distribution for its first value",
        ),
    ],
)
def test_unsupported_input_is_refused(action, message):
    with pytest.raises(derive.DeriveError, match=message):
        action()
