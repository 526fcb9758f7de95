"""Statements, names and ranges."""

import random

import pytest
from scipy import stats
from sympy import Symbol

from derive.algebra.evaluation import evaluate_float
from derive.algebra.integration import integrate_numerically
from derive.display import Membership
from derive.errors import DeriveError
from derive.ir.variables import get_name
from derive.models.binder import bind_model
from derive.printing.text import format_unicode


def get_names(symbols):
    return " ".join(map(get_name, symbols))


def get_semantics(text):
    model = bind_model(text)
    factors = [
        (factor.variable, factor.density, factor.support, factor.plate) for factor in model.factors
    ]
    return factors, model.parameters, model.constants, model.ranges


@pytest.mark.parametrize(
    ("plain", "other"),
    [
        ("x ~ Normal(mu, sigma^2)", r"x_i \sim \mathcal{N}(\mu, \sigma^2)"),
        ("x ~ Normal(mu, sigma^2)", "x ~ n(μ, σ²)"),
        ("x ~ Normal(mu, sigma^2)", r"$x_1, \ldots, x_n \overset{iid}{\sim} N(\mu, \sigma^2)$."),
        ("x ~ Normal(mu, sd=sigma)", "x ~ Normal(mu, sigma)"),
        ("x ~ Normal(mu, sd=sigma)", "x ~ scipy.stats.norm(loc=mu, scale=sigma)"),
        ("x ~ Normal(mu, 4)", "x ~ Normal(mu, sigma); sigma = 2"),
        ("x ~ Normal(mu, v); known v", r"x \sim N(\mu, v), \quad v \text{ known}"),
        ("x ~ Gamma(a, b); known a", "x ~ gamma(a, b)\r\n# the shape\r\na is known\r\n"),
        ("x ~ Exponential(1/theta)", "x ~ exp(mean=theta)"),
        ("x ~ LogNormal(m, v)", "x1, ..., xn iid ~ log-normal(m, v)"),
        ("x ~ ChiSquared(k)", r"x \sim \chi^2_k"),
        ("x ~ DiscreteUniform(1, N)", "x ~ U{1, ..., N}; N integer"),
        ("x ~ Bernoulli(sigmoid(z))", "x ~ Bern(exp(z)/(1 + exp(z)))"),
        ("x ~ Bernoulli(p); p ~ Beta(a, b)", r"x \mid p &\sim \mathrm{Ber}(p) \\ p &\sim Be(a,b)"),
        ("y_i ~ Normal(a + b*t_i, v)", "y_i = a + b t_i + e_i; e_i ~ N(0, v)"),
        ("y_i ~ Poisson(exp(b*t_i))", "y[i] ~ Poisson(m[i]); log(m[i]) = b*t[i]"),
        ("y ~ Normal(X*beta, v); matrix X", r"y \sim \mathcal{N}(X\beta, v I)"),
        ("f(x) = 1/t, 0 <= x <= t", r"f(x; t) = \frac{1}{t} I_{[0, t]}(x)"),
        (
            "f(x) = 1/t, 0 <= x <= t",
            r"f(x) = \begin{cases} 1/t & x \in [0,t] \\ 0 & \text{else} \end{cases}",
        ),
        ("f(x) = r*exp(-r*x), x > 0", "F(x) = 1 - exp(-r*x) for x > 0"),
    ],
)
def test_spellings_mean_the_same(plain, other):
    assert get_semantics(plain) == get_semantics(other)


@pytest.mark.parametrize(
    ("text", "parameters", "constants", "data"),
    [
        ("x ~ Normal(mu, sigma^2)", "mu sigma^2", "", "x"),
        ("x ~ Normal(mu, sigma^2); sigma > 0", "mu sigma", "", "x"),
        ("x ~ Normal(theta, sigma^2); theta ~ Normal(mu_0, 1)", "theta", "sigma mu_0", "x"),
        ("x ~ Normal(m, sigma^2); sigma^2 ~ InverseGamma(a, b)", "sigma^2", "m a b", "x"),
        ("y_i ~ Normal(b_1*t_{1i} + phi*y_{i-1}, 1/w_i)", "b_1 phi", "", "y t_1 w"),
        (
            "x ~ Normal(np + x_1 + gamma + N + S + I + E, lambda)",
            "np x_1 gamma N S I E lambda",
            "",
            "x",
        ),
        ("x ~ Bernoulli(pi)", "pi", "", "x"),
        ("y_i ~ Normal(fixed + slope*t_i, v); v fixed", "fixed slope", "v", "y t"),
        ("x_i ~ Censored(Exponential(r), observed=d_i)", "r", "", "x d"),
        ("c ~ Multinomial(p); p ~ Dirichlet(alpha)", "p", "alpha", "c"),
        ("X ~ MVNormal(mu, Sigma); known mu", "Sigma", "mu", "X"),
        ("y ~ Normal(X*beta, v); beta ~ Laplace(0, b); matrix X", "beta", "v b", "y X"),
        ("x ~ Normal(mu, v); p(mu, v) ∝ 1/v", "mu v", "", "x"),
    ],
)
def test_roles(text, parameters, constants, data):
    model = bind_model(text)
    assert (get_names(model.parameters), get_names(model.constants)) == (parameters, constants)
    assert get_names(model.data) == data


def test_sizes_avoid_the_users_names():
    model = bind_model("x_i ~ Binomial(n, p); y_j ~ Binomial(N, p); known n, N")
    sizes = {factor.plate.size for factor in model.likelihood}
    assert len(sizes) == 2
    assert sizes.isdisjoint(model.constants)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x ~ Uniform(t, 2*t)", "t > 0"),
        ("c ~ Multinomial([(2+t)/4, (1-t)/4, (1-t)/4, t/4])", "0 ≤ t ≤ 1"),
        ("c ~ Multinomial([t^2, 2t(1-t), (1-t)^2])", "0 ≤ t ≤ 1"),
        ("x ~ Poisson(t + b); known b", "t ≥ −b"),
        ("x ~ Poisson(t + b); t >= 0; b > 0; known b", "t ≥ 0"),
        ("x_i ~ Poisson(t*w_i)", "t ≥ 0"),
        ("x ~ Normal(0, 1 - t^2 + 0*t)", "−1 < t < 1"),
        ("x ~ Bernoulli(t); t ~ Beta(1, 1)", "0 ≤ t ≤ 1"),
        ("x ~ Uniform(0, t); t ~ Pareto(m, a)", "t ≥ m"),
        ("x ~ Truncated(Poisson(t), lower=1)", "t > 0"),
        ("x ~ Truncated(Binomial(5, t), lower=1)", "0 < t ≤ 1"),
        ("x ~ Bernoulli(1 - (1-t)^k); known k; 0 <= t <= 1; k >= 1", "0 ≤ t ≤ 1"),
        ("x ~ Normal(t, 1); t in (0, 2]; |t| > -1/2; t < 3", "0 < t ≤ 2"),
        ("x ~ DiscreteUniform(1, t); t > 2.5", "t ∈ {3, 4, …}"),
        ("f(x) = t*exp(-t*x), x > 0", "t > 0"),
        ("f(x) = (t+1)*x^t, 0 < x < 1", "t > −1"),
        ("f(x) = (1 + t*x)/2, -1 < x < 1", "−1 ≤ t ≤ 1"),
        ("f(x) = (1 + t*cos(x))/(2pi), 0 <= x < 2pi", "−1 ≤ t ≤ 1"),
        ("f(x) = x^(t-1)*b^t*exp(-b*x)/gamma(t), x > 0", "t > 0"),
        ("f(x) = t/(1-t) * x^((2t-1)/(1-t)), 0 < x < 1", "0 < t < 1"),
        ("P(x) = t*(1-t)^x, x = 0, 1, 2, ...", "0 < t ≤ 1"),
        ("P(X=0) = t/3; P(X=1) = 2t/3; P(X=2) = 1 - t", "0 ≤ t ≤ 1"),
    ],
)
def test_range(text, expected):
    t = Symbol("t")
    assert format_unicode(Membership(t, bind_model(text).get_domain(t))) == expected


def test_joint_constraint_is_a_requirement():
    (requirement,) = bind_model("x ~ Uniform(a, b)").requirements
    a, b = Symbol("a"), Symbol("b")
    assert [evaluate_float(requirement, {a: 1, b: end}) for end in (0, 1, 2)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "point", "expected"),
    [
        ("x ~ Gamma(3, scale=t)", 2, stats.gamma(3, scale=0.7).pdf(2)),
        ("x ~ Normal(1, precision=t)", 2, stats.norm(1, 0.7**-0.5).pdf(2)),
        ("x ~ NegativeBinomial(3, mean=t)", 2, stats.nbinom(3, 3 / 3.7).pmf(2)),
        ("x ~ Truncated(Normal(t, 4), 0, 3)", 2, stats.truncnorm(-0.35, 1.15, 0.7, 2).pdf(2)),
        (
            "x ~ Truncated(Poisson(t), lower=2)",
            3,
            stats.poisson.pmf(3, 0.7) / stats.poisson.sf(1, 0.7),
        ),
        (
            "x ~ Truncated(Geometric(t), upper=4)",
            3,
            stats.geom.pmf(3, 0.7) / stats.geom.cdf(4, 0.7),
        ),
        ("x ~ Categorical([t/2, 1 - t, t/2])", 1, 0.3),
        ("f(x) = exp(-(x-t)^2/2)", 2, stats.norm(0.7).pdf(2)),
        ("f(x) ∝ x^(t-1), 0 < x < 1", 0.4, stats.beta(0.7, 1).pdf(0.4)),
        (
            "f(x) = exp(-|log(x) - t|)/(2x), x > 0",
            3,
            stats.loglaplace(1, scale=2.718281828**0.7).pdf(3),
        ),
        (
            r"f(x) = \begin{cases} 2x/t & 0<x<t \\ 2(1-x)/(1-t) & t \le x<1 \end{cases}",
            0.8,
            stats.triang(0.7).pdf(0.8),
        ),
    ],
)
def test_density(text, point, expected):
    (factor,) = bind_model(text).likelihood
    values = {Symbol("t"): 0.7}
    assert evaluate_float(factor.density, {**values, factor.variable: point}) == pytest.approx(
        expected
    )
    assert integrate_numerically(
        factor.density, factor.variable, factor.support, values
    ) == pytest.approx(1)


def test_a_censored_value_contributes_its_tail():
    model = bind_model("x_i ~ Censored(Weibull(k, s), observed=d_i)")
    (x, d), (k, s), peer = model.data, model.parameters, stats.weibull_min(1.5, scale=2)
    values = [
        evaluate_float(model.factors[0].density, {x: 3, d: seen, k: 1.5, s: 2}) for seen in (1, 0)
    ]
    assert values == pytest.approx([peer.pdf(3), peer.sf(3)])


@pytest.mark.parametrize(
    ("text", "method", "cause", "culprit"),
    [
        ("x ~ Nromal(mu, 1)", None, "did you mean Normal", "Nromal"),
        ("x ~ Normal(0, 1)", None, "nothing to estimate", "x ~ Normal(0, 1)"),
        ("x ~ Normal(mu, 1, 2)", None, "too many arguments", "2"),
        ("x ~ Normal(mu)", None, "needs its variance", "Normal(mu)"),
        ("x ~ Normal(mu, -1)", None, "variance must be positive", "-1"),
        ("x ~ Normal(mu, rate=2)", None, "no argument called rate", "rate=2"),
        ("x ~ Normal(mu, 1); mu > 3; mu < 1", None, "range of mu is empty", "mu < 1"),
        ("x ~ Normal(mu, sigma^2); known sigam", None, "did you mean sigma", "sigam"),
        ("x ~ Normal(mu, 1); mu ~ Normal(0, 1)", "mle", "takes no prior", "mu ~ Normal(0, 1)"),
        ("x ~ Normal(mu, 1)", "map", "needs a prior", "x ~ Normal(mu, 1)"),
        ("x ~ Normal(mu, 1); x > 0", None, "Truncated", "x > 0"),
        ("x ~ Normal(mu*x, 1)", None, "depend on itself", "x"),
        ("P(x) = t*x!, x in {1, 10^12}", None, "1,000 at most", "P(x) = t*x!"),
        ("c ~ Multinomial(p); p ~ Dirichlet(1e99)", None, "too large", "1e99"),
        ("x ~ Binomial(2.5, p)", None, "integer", "2.5"),
        ("x ~ stats.norm(m, s)", None, "name the arguments", "stats.norm"),
        ("y ~ Categorical([a, b])", None, "add up to a \\+ b", "[a, b]"),
        ("f(x) = exp(-t*x), x > 0", None, "integral over x > 0 is 1/t", "f(x) = exp(-t*x)"),
        ("f(x) = t*x^t, 0 < x < 1", None, r"t/\(t \+ 1\)", "f(x) = t*x^t"),
        ("f(x) = t*exp(-t*x)", None, "infinite", "f(x) = t*exp(-t*x)"),
        ("f(x) = (1 + 3t*x)/2, -1 < x < 1; t > 1", None, "negative", "f(x) = (1 + 3t*x)/2"),
        ("x ~ Normal(mu, 1); knwon mu", None, "did you mean known", "knwon mu"),
    ],
)
def test_refusal(text, method, cause, culprit):
    with pytest.raises(DeriveError, match=cause) as caught:
        bind_model(text, method)
    assert caught.value.source[slice(*caught.value.span)] == culprit


def test_mutated_models_are_read_or_refused():
    seeds = [
        "x ~ Normal(mu, sigma^2); mu ~ Normal(0, 1); known sigma",
        "f(x) = t*x^(t-1), 0 < x < 1; t > 0",
        "P(x) = p^x (1-p)^(1-x), x in {0, 1}",
        "y_i ~ Censored(Weibull(k, exp(a + b*t_i)), observed=d_i)",
        "x ~ Truncated(Poisson(r), lower=1, upper=9)",
        "y ~ Normal(X*beta, v); matrix X; beta ~ Laplace(0, b)",
        "c ~ Multinomial([p, q, 1-p-q]); p < q",
    ]
    pieces = [*"xpi01,;()[]^_*/-|~=<!", "...", " in ", "exp", "inf", "_i", "known ", "Gamma(a, b)"]
    chance, outcomes = random.Random(7), set()
    for _ in range(600):
        text = chance.choice(seeds)
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(pieces) + text[at + chance.randrange(3) :]
        try:
            outcomes.add(bool(bind_model(text).parameters))
        except DeriveError as error:
            outcomes.add(type(error))
    assert outcomes == {True, DeriveError}


def test_vectors_that_share_a_covariance_share_its_axis():
    model = bind_model("x ~ MVNormal(mu, S); mu ~ MVNormal(m, S/k)")
    (mu,), (_, m, k) = model.parameters, model.constants
    assert m.axes == mu.axes
    assert format_unicode(Membership(k, model.get_domain(k))) == "k > 0"
