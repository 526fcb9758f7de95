"""A whole derivation with its LaTeX, against plain SymPy finding only the roots."""

from collections.abc import Iterator
from functools import partial

import sympy as sp
from sympy.core.cache import clear_cache

from benchmarks.inputs import get_estimator
from benchmarks.timing import Row, measure_best, measure_command, measure_process, summarize_rows

i, n = sp.symbols("i n", integer=True, positive=True)
a, b, c, v = sp.symbols("a b c v", positive=True)
m, w = sp.symbols("m w", real=True)
x = sp.IndexedBase("x", positive=True)[i]


def build_normal_density(value: sp.Expr, mean: sp.Expr, variance: sp.Expr) -> sp.Expr:
    return sp.exp(-((value - mean) ** 2) / (2 * variance)) / sp.sqrt(2 * sp.pi * variance)


# The model as we read it; then its density, prior and unknowns as SymPy is given them.
SMOOTH = {
    "x ~ Bernoulli(a)": (a**x * (1 - a) ** (1 - x), 1, [a]),
    "x ~ Poisson(a)": (a**x * sp.exp(-a) / sp.factorial(x), 1, [a]),
    "x ~ Geometric(a)": (a * (1 - a) ** (x - 1), 1, [a]),
    "x ~ Exponential(a)": (a * sp.exp(-a * x), 1, [a]),
    "x ~ Normal(m, v)": (build_normal_density(x, m, v), 1, [m, v]),
    "x ~ LogNormal(m, v)": (build_normal_density(sp.log(x), m, v) / x, 1, [m, v]),
    "x ~ Maxwell(a)": (sp.sqrt(2 / sp.pi) * x**2 * sp.exp(-(x**2) / (2 * a**2)) / a**3, 1, [a]),
    "x ~ Normal(a, a)": (build_normal_density(x, a, a), 1, [a]),
    "f(x) = a/(1+x)^(a+1), x > 0; a > 0": (a / (1 + x) ** (a + 1), 1, [a]),
    "f(x) = a^3*x^2*exp(-a*x)/2, x > 0; a > 0": (a**3 * x**2 * sp.exp(-a * x) / 2, 1, [a]),
    "x ~ Normal(m, v); m ~ Normal(w, c)": (
        build_normal_density(x, m, v),
        build_normal_density(m, w, c),
        [m],
    ),
    "x ~ Bernoulli(a); a ~ Beta(b, c)": (
        a**x * (1 - a) ** (1 - x),
        a ** (b - 1) * (1 - a) ** (c - 1) / sp.beta(b, c),
        [a],
    ),
    "x ~ Exponential(a); a ~ Gamma(b, c)": (
        a * sp.exp(-a * x),
        c**b * a ** (b - 1) * sp.exp(-c * a) / sp.gamma(b),
        [a],
    ),
}
HARDER = [
    "x ~ Uniform(a, b)",
    "x ~ Pareto(m, a)",
    "x ~ Laplace(m, b)",
    "x ~ InverseGaussian(m, a)",
    "x ~ Gamma(a, b)",
    "x ~ Weibull(a, b)",
    "x ~ StudentT(a, m, b)",
    "x ~ NegativeBinomial(a, b)",
    "y_i ~ Normal(a + b*t_i, v)",
    "x ~ Normal(m, v); m ~ Normal(w, v/c); v ~ InverseGamma(a, b)",
    "c ~ Multinomial([(2+a)/4, (1-a)/4, (1-a)/4, a/4])",
    "y ~ Normal(X*b, v); b ~ Normal(0, c); matrix X",
    "x ~ MVNormal(m, V)",
]
INDEXED = [
    "y_i ~ Normal(mu[g_i], v)",
    "y_i ~ Normal(a[g_i] + b*t_i, v)",
    "y_i ~ Normal(mu[g_i], v); mu ~ Normal(m, w)",
    "y_i ~ Gamma(a[g_i], b[g_i])",
    "y_i ~ Poisson(exp(a[g_i] + b[h_i]))",
    "y_i ~ Categorical(pi); x_i ~ MVNormal(mu[y_i], Sigma)",
    "y_i ~ Categorical(pi); x_{ij} ~ Bernoulli(theta[y_i, j])",
    "x_t ~ Categorical(A[x_{t-1}])",
    "y ~ Categorical(softmax(X*W)); matrix X",
]


def run_derive(model: str) -> str:
    return get_estimator(model).latex()


def run_plain_sympy(density: sp.Expr, prior: sp.Expr, unknowns: list[sp.Symbol]) -> object:
    log_density, log_prior = (sp.expand_log(sp.log(part), force=True) for part in (density, prior))
    objective = sp.Sum(log_density, (i, 1, n)) + log_prior
    scores = [sp.factor_terms(sp.expand(sp.diff(objective, u))).doit() for u in unknowns]
    return sp.solve(scores, unknowns)


def run() -> Iterator[Row]:
    cold = partial(measure_best, before=clear_cache)
    rows = [
        Row(
            f"`{model}`",
            cold(partial(run_derive, model)),
            "SymPy",
            cold(partial(run_plain_sympy, *peer)),
        )
        for model, peer in SMOOTH.items()
    ]
    yield from rows
    yield summarize_rows("smooth problems, geometric mean", rows, "3×")
    for model in HARDER:
        yield Row(f"`{model}`", cold(partial(run_derive, model)), target="1 s")
    for model in INDEXED:
        yield Row(f"`{model}`", cold(partial(run_derive, model)), target="0.3 s")
    importing = measure_process("-c", "import sympy").seconds
    whole = measure_command("mle", "x ~ Normal(mu, v)", repeats=5).seconds
    yield Row("`derive mle` as a process", whole, "`import sympy`", importing, "0.5×")
    yield Row("`derive --help`", measure_command("--help").seconds)
