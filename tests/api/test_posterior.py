"""Posteriors, evidences and predictives, against quadrature of SciPy's densities."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, special, stats

import derive
from derive.inference.posterior import joint

COUNTS = np.array([2, 0, 3, 1, 4])
FLIPS = np.array([1, 0, 1, 1, 0])
TIMES = np.array([0.7, 1.9, 0.4, 2.6, 1.1])
X = np.array([[1, -1.0], [1, 0.5], [1, 0.2], [1, 2.0], [1, 0.9]])
POSITIVE = (0, np.inf)


def compute_density(distribution, value):
    return distribution.pmf(value) if hasattr(distribution, "pmf") else distribution.pdf(value)


def build_grid(low, high, count=120):
    nodes, weights = special.roots_legendre(count)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2


# The model, its data, the density of one observation, the prior's density and its range.
SCALAR_CASES = [
    (
        "x ~ Poisson(t); t ~ Gamma(3, 2)",
        COUNTS,
        stats.poisson.pmf,
        lambda t: stats.gamma.pdf(t, 3, scale=0.5),
        POSITIVE,
    ),
    ("x ~ Bernoulli(t); t ~ Uniform(0, 1)", FLIPS, stats.bernoulli.pmf, lambda t: 1, (0, 1)),
    (
        "x ~ Binomial(6, t); t ~ Jeffreys",
        COUNTS,
        lambda x, t: stats.binom.pmf(x, 6, t),
        lambda t: stats.arcsine.pdf(t),
        (0, 1),
    ),
    (
        "x ~ Geometric(t); t ~ Beta(2, 3)",
        COUNTS + 1,
        stats.geom.pmf,
        lambda t: stats.beta.pdf(t, 2, 3),
        (0, 1),
    ),
    (
        "x ~ Exponential(mean=t); t ~ InverseGamma(3, 2)",
        TIMES,
        lambda x, t: stats.expon.pdf(x, 0, t),
        lambda t: stats.invgamma.pdf(t, 3, 0, 2),
        POSITIVE,
    ),
    (
        "x ~ Gamma(2, 3*t); p(t) ∝ exp(-2*t), t > 0",
        TIMES,
        lambda x, t: stats.gamma.pdf(x, 2, 0, 1 / (3 * t)),
        lambda t: 2 * np.exp(-2 * t),
        POSITIVE,
    ),
    (
        "x ~ Normal(2*t, 3); t ~ Normal(1, 4)",
        TIMES,
        lambda x, t: stats.norm.pdf(x, 2 * t, 3**0.5),
        lambda t: stats.norm.pdf(t, 1, 2),
        (-9, 9),
    ),
    (
        "x ~ Normal(0, precision=t^2); t ~ HalfNormal(4)",
        TIMES,
        lambda x, t: stats.norm.pdf(x, 0, 1 / t),
        lambda t: stats.halfnorm.pdf(t, 0, 2),
        POSITIVE,
    ),
]


@pytest.mark.parametrize(
    ("model", "x", "density", "prior", "ends"), SCALAR_CASES, ids=[case[0] for case in SCALAR_CASES]
)
def test_scalar_posterior_matches_quadrature(model, x, density, prior, ends):
    def integrate_joint(factor=lambda t: 1, high=ends[1]):
        return integrate.quad(
            lambda t: factor(t) * density(x, t).prod() * prior(t),
            ends[0],
            high,
            epsabs=0,
            epsrel=1e-7,
        )[0]

    fit, evidence = derive.map(model).fit(x=x), integrate_joint()
    assert fit.posterior.method == "exact"
    assert fit.log_evidence == pytest.approx(np.log(evidence))
    assert integrate_joint(high=fit.posterior.intervals(0.9)["t"][0]) / evidence == pytest.approx(
        0.05
    )
    expected = integrate_joint(lambda t: density(x[0], t)) / evidence
    assert compute_density(fit.predictive, x[0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "name", "power", "prior"),
    [
        (
            "x ~ Normal(mu, v); mu ~ Normal(1, v/2); v ~ InverseGamma(3, 2)",
            "v",
            1,
            stats.invgamma(3, scale=2),
        ),
        (
            "x ~ Normal(mu, 1/tau); mu ~ Normal(1, 1/(2*tau)); tau ~ Gamma(3, 2)",
            "tau",
            -1,
            stats.gamma(3, scale=0.5),
        ),
    ],
)
def test_normal_gamma_matches_quadrature(model, name, power, prior):
    fit = derive.map(model).fit(x=TIMES)
    (means, mean_weights), (logs, log_weights) = build_grid(-8, 10, 400), build_grid(-5, 5)
    mu, t = means[:, None], np.exp(logs)
    deviation = np.sqrt(t**power)

    def compute_joint(mu):
        likelihood = np.prod([stats.norm.pdf(x, mu, deviation) for x in TIMES], axis=0)
        return (
            likelihood * stats.norm.pdf(mu, 1, deviation / 2**0.5) * prior.pdf(t) * t * log_weights
        )

    mass = compute_joint(mu) * mean_weights[:, None]
    evidence = mass.sum()
    assert fit.log_evidence == pytest.approx(np.log(evidence))
    assert fit.posterior["mu"].pdf(0.3) == pytest.approx(compute_joint(0.3).sum() / evidence)
    assert fit.posterior[name].mean() == pytest.approx((mass * t).sum() / evidence, rel=1e-5)
    assert fit.predictive.pdf(3) == pytest.approx(
        (mass * stats.norm.pdf(3, mu, deviation)).sum() / evidence
    )


def test_regression_matches_quadrature():
    model = "y ~ Normal(X*w, 1/beta); w ~ Normal(0, 1/alpha); known beta; matrix X"
    fit = derive.map(model).fit(X=X, y=TIMES, alpha=0.5, beta=2)
    nodes, weights = build_grid(-6, 6)
    w = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
    mass = stats.norm.pdf(TIMES, w @ X.T, 0.5**0.5).prod(1) * stats.norm.pdf(w, 0, 2**0.5).prod(1)
    mass *= np.outer(weights, weights).ravel()
    assert fit.log_evidence == pytest.approx(np.log(mass.sum()))
    assert fit.posterior["w"].mean == pytest.approx(mass @ w / mass.sum())
    assert fit.posterior["w"].cov == pytest.approx(np.cov(w.T, aweights=mass, ddof=0))
    rows = np.array([[1, 3.0], [1, -2.0]])
    expected = mass @ stats.norm.pdf(2, w @ rows.T, 0.5**0.5) / mass.sum()
    assert fit.posterior.predict(X=rows).pdf(2) == pytest.approx(expected)
    assert fit.posterior.predict(X=rows[0]).pdf(2) == pytest.approx(expected[0])
    with pytest.raises(derive.DeriveError, match="takes X"):
        _ = fit.predictive
    with pytest.raises(derive.DeriveError, match="X"):
        fit.posterior.predict(X=[1, 2, 3])


def test_regression_with_unknown_variance_has_student_evidence():
    model = "y ~ Normal(X*w, v); w ~ MVNormal(m, v*S); v ~ InverseGamma(3, 2); matrix X"
    m, covariance = np.array([1, -1.0]), np.array([[2, 0.5], [0.5, 1]])
    fit = derive.map(model).fit(X=X, y=TIMES, m=m, S=covariance)
    marginal = stats.multivariate_t(X @ m, 2 / 3 * (np.eye(5) + X @ covariance @ X.T), df=6)
    assert fit.log_evidence == pytest.approx(marginal.logpdf(TIMES))
    assert fit.posterior["w"].df == 11


def test_reference_prior_gives_the_classical_intervals():
    fit = derive.map("y_i ~ Normal(a + b*x_i, sd=s); p(a, b, s) ∝ 1/s").fit(x=X[:, 1], y=TIMES)
    line, intervals = stats.linregress(X[:, 1], TIMES), fit.posterior.intervals()
    squares = ((TIMES - line.intercept - line.slope * X[:, 1]) ** 2).sum()
    assert intervals["b"] == pytest.approx(stats.t(3, line.slope, line.stderr).interval(0.95))
    assert intervals["s"] == pytest.approx(np.sqrt(squares / stats.chi2(3).ppf([0.975, 0.025])))
    with pytest.raises(derive.DeriveError, match="prior of a is improper"):
        _ = fit.log_evidence


def test_levels_have_independent_posteriors():
    estimator = derive.map("y_i ~ Poisson(r[g_i]*t_i); r ~ Gamma(3, 2)")
    fit = estimator.fit(y=COUNTS, t=TIMES, g=["b", "a", "b", "a", "b"])
    rates, weights = build_grid(0, 12)
    masses = [
        stats.poisson.pmf(COUNTS[rows], np.outer(rates, TIMES[rows])).prod(1)
        * stats.gamma.pdf(rates, 3, scale=0.5)
        * weights
        for rows in (slice(1, None, 2), slice(0, None, 2))
    ]
    assert fit.log_evidence == pytest.approx(np.log(np.sum(masses, axis=1)).sum())
    assert fit.posterior["r"].mean() == pytest.approx(
        [mass @ rates / mass.sum() for mass in masses]
    )
    expected = masses[1] @ stats.poisson.pmf(4, 2 * rates) / masses[1].sum()
    assert fit.posterior.predict(g="b", t=2).pmf(4) == pytest.approx(expected)
    with pytest.raises(derive.DeriveError, match="level of the fit"):
        fit.posterior.predict(g="c", t=2)


def test_dirichlet_evidence_is_that_of_a_polya_urn():
    fit = derive.map("y ~ Categorical(p); p ~ Dirichlet(alpha)").fit(
        y=[0, 2, 2, 1], alpha=[1, 2, 3]
    )
    assert fit.log_evidence == pytest.approx(np.log(1 / 6 * 3 / 7 * 4 / 8 * 2 / 9))
    assert fit.predictive.pmf([0, 1, 2]) == pytest.approx([0.2, 0.3, 0.5])
    assert fit.posterior["p"].alpha == pytest.approx([2, 3, 5])


def test_weights_repeat_rows():
    estimator = derive.map("x ~ Normal(mu, v); mu ~ Normal(1, v/2); v ~ InverseGamma(3, 2)")
    weighted, repeated = (
        estimator.fit(x=TIMES, weights=COUNTS),
        estimator.fit(x=TIMES.repeat(COUNTS)),
    )
    assert weighted.log_evidence == pytest.approx(repeated.log_evidence)
    assert weighted.predictive.std() == pytest.approx(repeated.predictive.std())


def test_summaries_give_a_posterior_and_no_evidence():
    fit = derive.map("x ~ Normal(mu, 4); mu ~ Normal(0, 1); n = 20; xbar = 3").fit()
    assert fit.posterior["mu"].stats() == pytest.approx((2.5, 1 / 6))
    with pytest.raises(derive.DeriveError, match="up to a constant"):
        _ = fit.log_evidence


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("x ~ Normal(t, 1); t ~ Normal(-9, 1/9); t >= 0", "Laplace approximation fails"),
        ("x ~ Normal(t, 1); t ~ Laplace(0, 1)", "kink"),
    ],
)
def test_irregular_mode_has_no_laplace_approximation(model, message):
    with pytest.raises(derive.DeriveError, match=message):
        _ = derive.map(model).fit(x=TIMES).posterior


def test_improper_posterior_is_refused():
    fit = derive.map("x ~ Exponential(mean=t); p(t) ∝ 1").fit(x=[2.0])
    with pytest.raises(derive.DeriveError, match="improper for these data"):
        _ = fit.posterior


def test_unnamed_predictive_matches_quadrature():
    fit = derive.map("x ~ Uniform(0, t); t ~ Pareto(1, 3)").fit(x=TIMES)

    def integrate_joint(x):
        return integrate.quad(
            lambda t: t ** -len(x) * stats.pareto.pdf(t, 3), max(x), np.inf, epsabs=0
        )[0]

    expected = [integrate_joint([*TIMES, x]) / integrate_joint(TIMES) for x in (1, 3)]
    assert fit.predictive.pdf([-1, 1, 3]) == pytest.approx([0, *expected])
    assert fit.log_evidence == pytest.approx(np.log(integrate_joint(TIMES)))


def test_laplace_approximation_is_near_quadrature():
    design, y = np.tile(X, (20, 1)), np.tile(FLIPS, 20)
    fit = derive.map("y ~ Bernoulli(sigmoid(X*w)); w ~ Normal(0, 4); matrix X").fit(X=design, y=y)
    nodes, weights = build_grid(-3, 3)
    w = np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2)
    mass = stats.bernoulli.pmf(FLIPS, special.expit(w @ X.T)).prod(1) ** 20
    mass *= stats.norm.pdf(w, 0, 2).prod(1) * np.outer(weights, weights).ravel()
    assert fit.posterior.method == "laplace"
    assert fit.log_evidence == pytest.approx(np.log(mass.sum()), abs=0.02)
    assert fit.posterior["w"].cov == pytest.approx(np.cov(w.T, aweights=mass, ddof=0), rel=0.06)
    expected = mass @ special.expit(w @ [1, 6]) / mass.sum()
    assert fit.posterior.predict(X=[1, 6]).pmf(1) == pytest.approx(expected, abs=0.01)


def test_mle_has_no_posterior():
    with pytest.raises(derive.DeriveError, match="no prior"):
        _ = derive.mle("x ~ Poisson(t)").fit(x=COUNTS).posterior


@pytest.mark.parametrize(
    ("prior", "degrees"), [("mu, v ~ Jeffreys", 5), ("mu ~ Jeffreys; v ~ Jeffreys", 4)]
)
def test_joint_and_separate_jeffreys_priors_differ(prior, degrees):
    fit = derive.map(f"x ~ Normal(mu, v); {prior}").fit(x=TIMES)
    expected = stats.t(degrees, TIMES.mean(), np.sqrt(TIMES.var() / degrees))
    assert fit.posterior["mu"].interval(0.9) == pytest.approx(expected.interval(0.9))


def test_jeffreys_prior_needs_a_regular_model():
    with pytest.raises(derive.DeriveError, match="the support depends on t"):
        derive.map("x ~ Uniform(0, t); t ~ Jeffreys")


def test_wrong_normalizer_is_withheld(monkeypatch):
    original = joint.eliminate_parameters

    def corrupt(*arguments):
        result = original(*arguments)
        return replace(result, log_normalizer=result.log_normalizer + 0.001)

    monkeypatch.setattr(joint, "eliminate_parameters", corrupt)
    with pytest.warns(derive.VerificationWarning, match="joint posterior"):
        assert (
            derive.map("x ~ Poisson(t); t ~ Gamma(3, 2)").fit(x=COUNTS).posterior.method
            == "laplace"
        )


def test_wrong_predictive_is_withheld(monkeypatch):
    original = joint.derive_predictive
    monkeypatch.setattr(
        joint,
        "derive_predictive",
        lambda *args: replace(original(*args), noise=original(*args).noise * 1.01),
    )
    fit = derive.map("x ~ Normal(t, 2); t ~ Normal(0, 1)").fit(x=TIMES)
    with (
        pytest.warns(derive.VerificationWarning),
        pytest.raises(derive.DeriveError, match="disagrees"),
    ):
        _ = fit.predictive


def test_regression_page_derives_the_posterior():
    model = "y ~ Normal(X*w, 1/beta); w ~ Normal(0, 1/alpha); known beta; matrix X"
    rules = [step.rule for step in derive.map(model).page(full=True).steps]
    assert {"Posterior kernel", "Complete the square", "Evidence", "Posterior predictive"} <= {
        *rules
    }


@pytest.mark.parametrize("request_text", ["predict x", "x_new ~ Poisson(t)"])
def test_model_can_ask_for_the_predictive(request_text):
    estimator = derive.map(f"x ~ Poisson(t); t ~ Gamma(3, 2); {request_text}")
    assert estimator.steps[-1].rule == "Posterior predictive"
    assert estimator.fit(x=COUNTS).predictive.mean() == pytest.approx(13 / 7)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("x ~ Poisson(t); predict x", "needs a prior"),
        ("x ~ Poisson(t); t ~ Gamma(3, 2); predict t", "not an observed response"),
    ],
)
def test_impossible_prediction_is_refused(model, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.map(model)
