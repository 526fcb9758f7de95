"""Information against quadrature, bias against simulation, posteriors against Bayes' rule."""

import numpy as np
import pytest
from scipy import integrate, stats
from sympy import Symbol, simplify, symbols

import derive
from derive.algebra.evaluation import evaluate_float
from derive.inference import (
    derive_accuracy,
    derive_information,
    derive_posterior,
    derive_sufficiency,
)
from derive.ir.variables import get_name

n = Symbol("n")


def at(expr, **values):
    point = {symbol: values[get_name(symbol)] for symbol in expr.free_symbols}
    return evaluate_float(expr, point)


@pytest.mark.parametrize(
    ("model", "peer", "values"),
    [
        ("x ~ Normal(m, v)", lambda m, v: stats.norm(m, v**0.5), {"m": 1.0, "v": 2.0}),
        ("x ~ Gamma(k, b)", lambda k, b: stats.gamma(k, scale=1 / b), {"k": 2.5, "b": 1.5}),
        ("x ~ Weibull(k, s)", lambda k, s: stats.weibull_min(k, scale=s), {"k": 1.5, "s": 2.0}),
        ("x ~ Beta(a, b)", stats.beta, {"a": 2.0, "b": 3.5}),
        ("x ~ Laplace(m, s)", stats.laplace, {"m": 1.0, "s": 2.0}),
        ("x ~ Gumbel(m, s)", stats.gumbel_r, {"m": 1.0, "s": 2.0}),
        ("x ~ Logistic(m, s)", stats.logistic, {"m": 1.0, "s": 2.0}),
        ("x ~ StudentT(k, m, s)", stats.t, {"k": 4.0, "m": 1.0, "s": 2.0}),
        ("x ~ Geometric(p)", stats.geom, {"p": 0.3}),
        ("f(x) = a/(1+x)^(a+1), x > 0", stats.lomax, {"a": 2.5}),
    ],
)
def test_information_is_the_covariance_of_the_score(model, peer, values):
    law = peer(*values.values())
    # The midpoint rule in the probability scale, or the sum itself.
    discrete = hasattr(law, "pmf")
    points = np.arange(1, 200) if discrete else law.ppf((np.arange(40_000) + 0.5) / 40_000)
    weights = law.pmf(points) if discrete else 1 / len(points)

    def score(name):
        near = (peer(*{**values, name: values[name] + h}.values()) for h in (1e-6, -1e-6))
        up, down = (each.logpmf(points) if discrete else each.logpdf(points) for each in near)
        return (up - down) / 2e-6

    found = derive.mle(model).information
    assert len(found) == len(values) ** 2
    for (row, column), entry in found.items():
        expected = np.sum(weights * score(row) * score(column))
        assert at(entry, n=1, **values) == pytest.approx(expected, rel=1e-2, abs=1e-4)


SIZE = 12
SIMULATED = [
    ("x ~ Normal(m, v)", {"m": 1, "v": 4}, stats.norm(1, 2), "v", lambda x: x.var(0)),
    ("x ~ Normal(m, sd=s)", {"m": 1, "s": 2}, stats.norm(1, 2), "s", lambda x: x.std(0)),
    ("x ~ Exponential(r)", {"r": 2}, stats.expon(scale=0.5), "r", lambda x: 1 / x.mean(0)),
    ("x ~ Uniform(0, t)", {"t": 3}, stats.uniform(0, 3), "t", lambda x: x.max(0)),
    ("x ~ Uniform(-t, t)", {"t": 3}, stats.uniform(-3, 6), "t", lambda x: abs(x).max(0)),
    ("x ~ Uniform(a, b)", {"a": 1, "b": 3}, stats.uniform(1, 2), "a", lambda x: x.min(0)),
    (
        "x ~ Rayleigh(s)",
        {"s": 2},
        stats.rayleigh(scale=2),
        "s",
        lambda x: np.sqrt((x**2).mean(0) / 2),
    ),
    (
        "x ~ Pareto(m, a)",
        {"m": 2, "a": 3},
        stats.pareto(3, scale=2),
        "a",
        lambda x: 1 / np.log(x / x.min(0)).mean(0),
    ),
    (
        "f(x) = t*x^(t-1), 0 < x < 1",
        {"t": 2},
        stats.powerlaw(2),
        "t",
        lambda x: -1 / np.log(x).mean(0),
    ),
    ("f(x) = exp(t - x), x >= t", {"t": 1}, stats.expon(1), "t", lambda x: x.min(0)),
    (
        "x ~ Poisson(r); r ~ Gamma(3, 2)",
        {"r": 4},
        stats.poisson(4),
        "r",
        lambda x: (x.sum(0) + 2) / (SIZE + 2),
    ),
]


@pytest.mark.parametrize(("model", "values", "peer", "name", "estimate"), SIMULATED)
def test_bias_and_variance_agree_with_simulation(model, values, peer, name, estimate):
    estimates = estimate(peer.rvs((SIZE, 100_000), random_state=3))
    estimator = (derive.map if model.count("~") > 1 else derive.mle)(model)
    noise = 4 * estimates.std() / np.sqrt(estimates.size)
    bias = estimates.mean() - values[name]
    assert abs(bias) > 3 * noise
    assert at(estimator.bias[name], n=SIZE, **values) == pytest.approx(bias, abs=noise)
    assert at(estimator.variance[name], n=SIZE, **values) == pytest.approx(
        estimates.var(), rel=0.05
    )


def test_regression_loses_a_degree_of_freedom_for_each_coefficient():
    v, p = symbols("v p")
    assert derive.mle("y_i ~ Normal(a + b*t_i, v)").bias == {"a": 0, "b": 0, "v": -2 * v / n}
    assert derive.mle("y ~ Normal(X*beta, v); matrix X").bias == {"beta": 0, "v": -p * v / n}


def test_moments_that_need_a_large_enough_sample_say_so():
    found = derive_accuracy(derive.mle("x ~ Exponential(r)").derivation)
    assert list(found.conditions.values()) == [(n > 2,)]


def test_a_series_has_the_information_of_a_regression_on_its_past():
    found = derive_information(derive.mle("x_i ~ Normal(phi*x_{i-1}, v)").derivation).expected
    phi, v = symbols("phi v")
    assert (found[phi, v], found[v, v]) == (0, n / (2 * v**2))


def test_only_the_edge_of_a_support_is_withheld():
    estimator = derive.mle("x ~ Pareto(m, a)")
    assert estimator.cramer_rao == {"a": Symbol("a") ** 2 / n}
    assert "support depends on m" in estimator.withheld["information"]["m"]


def test_censoring_leaves_a_standard_error_but_no_bound():
    estimator = derive.mle("x_i ~ Censored(Exponential(r), observed=d_i)")
    assert set(estimator.stderr) == {"r"}
    assert not estimator.cramer_rao
    assert not estimator.bias


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("x ~ Normal(m, v)", "x x**2"),
        ("x ~ Gamma(k, b)", "x log(x)"),
        ("x ~ Pareto(m, a)", "ReduceMin:x log(x)"),
        ("x_i ~ Censored(Exponential(r), observed=d_i)", "d x"),
        ("y_i ~ Bernoulli(sigmoid(a + b*t_i))", "y t*y"),
        ("x ~ Cauchy(m, 1)", ""),
    ],
)
def test_sufficient_statistics(model, expected):
    statistics = derive_sufficiency(derive.mle(model).derivation).statistics
    found = (f"{type(s).__name__}:{s.body}".removeprefix("ReduceSum:") for s in statistics)
    assert {each.replace("[i:n]", "") for each in found} == set(expected.split())


def test_delta_method():
    quantity, r = derive.mle("x ~ Poisson(r)").of("exp(-r)"), Symbol("r")
    assert at(quantity.stderr, r=2, n=50) == pytest.approx(np.exp(-2) * np.sqrt(2 / 50))
    assert (
        simplify(quantity.expr - quantity.function.subs(r, derive.mle("x ~ Poisson(r)").expr["r"]))
        == 0
    )
    spread = derive.mle("x ~ Normal(mu, sigma^2)").of("sigma")
    assert at(spread.stderr, **{"sigma^2": 9, "n": 50}) == pytest.approx(3 / np.sqrt(100))


def test_a_function_is_refused_where_it_has_no_meaning():
    with pytest.raises(derive.DeriveError, match="did you mean lambda"):
        derive.mle("x ~ Poisson(lambda)").of("exp(-lamda)")
    with pytest.raises(derive.DeriveError, match="not the MAP"):
        derive.map("x ~ Poisson(r); r ~ Gamma(2, 1)").of("log(r)")


@pytest.mark.parametrize(
    ("model", "family", "joint", "ends"),
    [
        ("x ~ Bernoulli(t); t ~ Beta(2, 3)", "Beta", lambda t: t * stats.beta.pdf(t, 2, 3), (0, 1)),
        (
            "x ~ Poisson(t); t ~ Gamma(2, 3)",
            "Gamma",
            lambda t: stats.poisson.pmf(1, t) * stats.gamma.pdf(t, 2, scale=1 / 3),
            (0, 50),
        ),
        (
            "x ~ Normal(t, 4); t ~ Normal(3, 1)",
            "Normal",
            lambda t: stats.norm.pdf(1, t, 2) * stats.norm.pdf(t, 3),
            (-20, 20),
        ),
        (
            "x ~ Normal(0, t); t ~ InverseGamma(3, 2)",
            "InverseGamma",
            lambda t: stats.norm.pdf(1, 0, t**0.5) * stats.invgamma.pdf(t, 3, scale=2),
            (0, np.inf),
        ),
        (
            "x ~ Uniform(0, t); t ~ Pareto(1/2, 3)",
            "Pareto",
            lambda t: stats.pareto.pdf(t, 3, scale=0.5) / t,
            (1, np.inf),
        ),
    ],
)
def test_posterior_after_one_observation_of_one(model, family, joint, ends):
    (law,) = derive_posterior(derive.map(model).derivation).conditionals.values()
    one_value = law.mean.replace(lambda part: hasattr(part, "body"), lambda part: part.body)
    mass, moment = (integrate.quad(lambda t, k=k: t**k * joint(t), *ends)[0] for k in (0, 1))
    assert law.distribution.family.name == family
    assert at(one_value, x=1, n=1) == pytest.approx(moment / mass)


def test_a_posterior_on_a_narrower_range_is_not_named():
    estimator = derive.map("x ~ Normal(t, 1); t ~ Normal(0, 1); t > 0")
    assert not estimator.posterior
    assert "t" in estimator.withheld["posterior"]


@pytest.mark.parametrize("model", ["x ~ Exponential(r)", "x ~ Bernoulli(p); p ~ Beta(a, b)"])
def test_the_full_page_passes_the_checker(model):
    estimator = (derive.map if model.count("~") > 1 else derive.mle)(model)
    assert len(estimator.page(full=True).steps) > len(estimator.steps)
    derive.assert_valid(estimator.latex(full=True))


def test_information_with_negative_fractional_power():
    estimator, theta = derive.mle("x ~ Normal(1 + 1/sqrt(theta), 1)"), Symbol("theta")
    assert estimator.information == {("theta", "theta"): n / (4 * theta**3)}
    assert estimator.fit([1.4, 1.6, 1.5, 1.5]).stderr["theta"] == pytest.approx(8)
