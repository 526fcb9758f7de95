"""Continuous latent variables, against quadrature, an optimizer and statsmodels."""

import re
from functools import cache

import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.regression.mixed_linear_model import MixedLM

import derive
from tests.support.marginals import (
    ROWS,
    Case,
    integrate_numerically,
    make_gamma,
    make_normal,
    simulate,
)

BETA = np.array([1.0, -0.5])
ONE_WAY = "theta_i ~ Normal(mu, w); y_{ij} ~ Normal(theta_i, v); latent theta"
CASES = {
    "normal-normal": Case(
        "theta_i ~ Normal(mu, w); x_i ~ Normal(theta_i, 1); latent theta",
        {"mu": 2, "w": 3},
        lambda mu, w, **_: make_normal(mu, w),
        {"x": lambda u, **_: make_normal(u, 1)},
    ),
    "beta-binomial": Case(
        "p_i ~ Beta(a, b); k_i ~ Binomial(m_i, p_i); latent p",
        {"a": 2, "b": 3},
        lambda a, b, **_: stats.beta(a, b),
        {"k": lambda u, m, **_: stats.binom(m, u)},
        covariates="m",
    ),
    "gamma-poisson": Case(
        "r_i ~ Gamma(a, b); x_i ~ Poisson(r_i*t_i); latent r",
        {"a": 2, "b": 0.3},
        lambda a, b, **_: make_gamma(a, b),
        {"x": lambda u, t, **_: stats.poisson(u * t)},
        covariates="t",
    ),
    "scale mixture": Case(
        "w_i ~ Gamma(2, 2); x_i ~ Normal(mu, v/w_i); latent w",
        {"mu": 1, "v": 2},
        lambda **_: make_gamma(2, 2),
        {"x": lambda u, mu, v, **_: make_normal(mu, v / u)},
    ),
    "two measurements": Case(
        "z_i ~ Normal(mu, w); x_i ~ Normal(z_i, v); y_i ~ Normal(z_i, v); latent z",
        {"mu": 1, "w": 2, "v": 1},
        lambda mu, w, **_: make_normal(mu, w),
        dict.fromkeys("xy", lambda u, v, **_: make_normal(u, v)),
    ),
    "random intercepts": Case(
        "u ~ Normal(0, w); y_i ~ Normal(c + X*beta + u[g_i], v); latent u",
        {"w": 2, "c": 3, "beta": BETA, "v": 1},
        lambda w, **_: make_normal(0, w),
        {"y": lambda u, c, X, beta, v, **_: make_normal(c + X @ beta + u, v)},
        is_grouped=True,
        covariates="X",
    ),
    "random slopes": Case(
        "u ~ Normal(b, w); y_i ~ Normal(t_i*u[g_i], v); latent u",
        {"b": 2, "w": 2, "v": 1},
        lambda b, w, **_: make_normal(b, w),
        {"y": lambda u, t, v, **_: make_normal(u * t, v)},
        is_grouped=True,
        covariates="t",
    ),
    "grouped rates": Case(
        "u ~ Gamma(a, a); y_i ~ Poisson(u[g_i]*exp(c + b*t_i)); latent u",
        {"a": 2, "c": 1, "b": 0.5},
        lambda a, **_: make_gamma(a, a),
        {"y": lambda u, c, b, t, **_: stats.poisson(u * np.exp(c + b * t))},
        is_grouped=True,
        covariates="t",
    ),
}

get_estimator = cache(derive.mle)


@cache
def fit_case(name):
    data = simulate(CASES[name])
    return data, get_estimator(CASES[name].model).fit(data)


def flatten(values):
    return np.concatenate([np.ravel(value) for value in values.values()])


def unflatten(vector, like):
    parts = np.split(vector, np.cumsum([np.size(value) for value in like.values()])[:-1])
    pairs = zip(like.items(), parts, strict=True)
    return {name: part.reshape(np.shape(value)) for (name, value), part in pairs}


@pytest.mark.parametrize("name", CASES)
def test_fit_maximizes_likelihood_from_quadrature(name):
    case, (data, fit) = CASES[name], fit_case(name)
    loglik, means = integrate_numerically(case, fit.params, data)
    assert fit.loglik == pytest.approx(loglik, abs=1e-7)
    assert fit.latent[case.latent] == pytest.approx(means, rel=1e-7)
    for step in np.diag(flatten(fit.stderr)) * 1e-3:
        above, below = (
            integrate_numerically(case, unflatten(flatten(fit.params) + each, fit.params), data)[0]
            for each in (step, -step)
        )
        assert max(above, below) < loglik
        assert above == pytest.approx(below, abs=1e-7)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.is_grouped])
def test_loss_is_average_negative_marginal_loglik(name):
    case, (data, _) = CASES[name], fit_case(name)
    expected = -integrate_numerically(case, case.truth, data)[0] / ROWS
    assert derive.loss(case.model).value(data | case.truth) == pytest.approx(expected)


def compute_mixed_loglik(y, mean, groups, v, *effects):
    """Return the dense normal log density. Each effect is a variance and its column."""
    is_same = groups[:, None] == groups
    covariance = v * np.eye(len(y)) + sum(w * np.outer(z, z) * is_same for w, z in effects)
    return stats.multivariate_normal(mean, covariance).logpdf(y)


def test_standard_errors_invert_marginal_hessian():
    data, fit = fit_case("random intercepts")

    def compute_loglik(vector):
        p = unflatten(vector, fit.params)
        mean = p["c"] + data["X"] @ p["beta"]
        return compute_mixed_loglik(data["y"], mean, data["g"], p["v"], (p["w"], np.ones(ROWS)))

    point, steps = flatten(fit.params), np.eye(5) * 1e-3
    signs = [(a, b) for a in (1, -1) for b in (1, -1)]
    hessian = [
        [sum(a * b * compute_loglik(point + a * s + b * t) for a, b in signs) / 4e-6 for s in steps]
        for t in steps
    ]
    expected = np.sqrt(np.diag(np.linalg.inv(-np.array(hessian))))
    assert flatten(fit.stderr) == pytest.approx(expected, rel=1e-4)


def test_intercepts_and_slopes_match_dense_normal():
    data, _ = fit_case("random slopes")
    y, t, g = data["y"] + data["g"] % 4, data["t"], data["g"]
    model = "a ~ N(c, w); b ~ N(d, s); y_i ~ N(a[g_i] + b[g_i]*t_i, v); latent a, b"
    fit = derive.mle(model).fit(y=y, t=t, g=g)

    def compute_loglik(c, d, w, s, v):
        return compute_mixed_loglik(y, c + d * t, g, v, (w, np.ones(ROWS)), (s, t))

    bounds = [(None, None)] * 2 + [(1e-6, None)] * 3
    best = optimize.minimize(lambda p: -compute_loglik(*p), np.ones(5), bounds=bounds)
    assert fit.loglik == pytest.approx(compute_loglik(**fit.params))
    assert fit.loglik >= -best.fun - 1e-9
    # At the posterior means, the derivative of the complete-data density in b is zero.
    residuals = y - fit.latent["a"][g] - fit.latent["b"][g] * t
    shrinkage = (fit.latent["b"] - fit.params["d"]) / fit.params["s"]
    assert np.bincount(g, residuals * t) / fit.params["v"] == pytest.approx(shrinkage)


def test_chained_latents_add_their_variances():
    model = "a_i ~ N(0, w); b_i ~ N(a_i, 2); x_i ~ N(b_i, 1); latent a, b"
    x = np.array([-4.0, 1.0, 5.0, 2.0])
    fit = derive.mle(model).fit(x=x)
    total = np.mean(x**2)
    assert fit.params["w"] == pytest.approx(total - 3)
    assert fit.latent["a"] == pytest.approx(x * (total - 3) / total)
    assert fit.latent["b"] == pytest.approx(x * (total - 1) / total)


def test_latent_variance_may_be_zero():
    fit = get_estimator(CASES["normal-normal"].model).fit(x=[0.5, 1.0, 1.5])
    assert fit.params == {"mu": 1, "w": 0}
    assert fit.latent["theta"] == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(("name", "keys"), [("gamma-poisson", "xt"), ("beta-binomial", "km")])
def test_underdispersed_counts_have_no_maximum(name, keys):
    data = dict(zip(keys, ([3, 4, 3, 4, 3], [8] * 5), strict=True))
    with pytest.raises(derive.NoMaximum, match="keeps rising"):
        get_estimator(CASES[name].model).fit(data)


def test_numpy_export_matches_fit():
    data, fit = fit_case("random intercepts")
    namespace = {}
    exec(get_estimator(CASES["random intercepts"].model).export(), namespace)
    assert flatten(namespace["estimate"](**data)) == pytest.approx(flatten(fit.params))


def test_page_shows_integral_and_passes_check():
    latex = get_estimator("r ~ Exponential(b); x ~ Poisson(r); latent r").latex()
    assert r"r_i \mid x_i &\sim \operatorname{Gamma}(x_i + 1, b + 1)" in latex
    assert r"\int_{0}^{\infty}" in latex
    verdicts = {claim.verdict for claim in derive.check(latex).claims}
    assert "wrong" not in verdicts
    assert "tested" in verdicts


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("u_i ~ N(0, w); x_i ~ Poisson(exp(u_i)); latent u", "is in no standard family"),
        ("u_i ~ N(m, w); x_i ~ N(u_i^2, 1); latent u", "is in no standard family"),
        ("u_i ~ Exponential(b); x_i ~ N(u_i, 1); latent u", "is in no standard family"),
        ("u_i ~ N(m, w); x_i ~ Poisson(u_i); latent u", "not defined for all of its values"),
        ("u_i ~ Gamma(a, b); x_i ~ Uniform(0, u_i); latent u", "the support of x depends on it"),
        ("u_i ~ Poisson(r); x_i ~ N(u_i, 1); latent u", "it is discrete"),
        ("u_t ~ N(u_{t-1}, w); x_t ~ N(u_t, v); latent u", "not independent draws"),
        (
            "a ~ N(0, w); b ~ N(0, s); y_i ~ N(a[g_i] + b[h_i], v); latent a, b",
            "only one grouping",
        ),
    ],
)
def test_unsupported_latents_are_refused(model, reason):
    with pytest.raises(derive.DeriveError, match=reason):
        derive.mle(model)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_balanced_intercepts_match_anova_formulas(offset):
    y = np.array([[1, 2, 4], [5, 6, 8], [9, 7, 12], [2, 6, 3]]) + offset
    fit = get_estimator(ONE_WAY).fit(y=y.tolist())
    within = y.var(axis=1, ddof=1).mean()
    expected = {"mu": y.mean(), "w": y.mean(axis=1).var() - within / 3, "v": within}
    assert fit.params == pytest.approx(expected, rel=1e-8)


def test_groups_of_one_row_are_refused():
    with pytest.raises(derive.DeriveError, match="determines only v \\+ w"):
        get_estimator(ONE_WAY).fit(y=[[1], [2], [4]])


def test_intercepts_with_scalar_coefficients_match_statsmodels():
    data, _ = fit_case("random intercepts")
    y, g, (t, x) = data["y"], data["g"], data["X"].T
    model = "u ~ N(a, w); y_i ~ N(b*t_i + c*x_i + u[g_i], v); latent u"
    fit = derive.mle(model).fit(y=y, t=t, x=x, g=g)
    expected = MixedLM(y, np.column_stack([np.ones(ROWS), t, x]), g).fit(reml=False)
    assert fit.loglik == pytest.approx(expected.llf)
    assert [fit.params[name] for name in "abc"] == pytest.approx(expected.fe_params, rel=1e-4)


def test_scale_mixture_page_has_em_updates():
    latex = get_estimator(CASES["scale mixture"].model).latex()
    assert r"\frac{5 \tilde{v}}{4 \tilde{v} + (x_i - \tilde{\mu})^2}" in latex
    assert r"\frac{\sum r_i x_i}{\sum r_i}" in re.sub(r"\\sum\S*", r"\\sum", latex)


def test_trial_count_is_known_beside_latent_probability():
    assert derive.mle("p ~ Beta(a, b); x ~ Binomial(m, p); latent p").expr.keys() == {"a", "b"}


def test_loss_of_grouped_rows_is_refused():
    with pytest.raises(derive.DeriveError, match="share a latent value are dependent"):
        derive.loss(ONE_WAY)
