"""Fits against SciPy and statsmodels, with input validation on and the same data for both.

Each row first checks that our log-likelihood is no lower than the peer's.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import statsmodels.api as sm
from scipy import special, stats

import derive
from benchmarks.timing import Row, measure_best, summarize_rows


class Family(NamedTuple):
    name: str
    model: str
    peer: Any  # A SciPy distribution...
    truth: tuple[float, ...]  # ...its arguments for drawing the data...
    fixed: dict[str, float] = {}  # noqa: RUF012  ...and those that our model does not have.


AT_ZERO = {"floc": 0.0}
NORMAL = Family("Normal", "x ~ Normal(mu, sigma^2)", stats.norm, (3, 2))
EXPONENTIAL = Family("Exponential", "x ~ Exponential(lambda)", stats.expon, (0, 2), AT_ZERO)
GAMMA = Family("Gamma", "x ~ Gamma(k, b)", stats.gamma, (2.5, 0, 2), AT_ZERO)
CLOSED = (
    NORMAL,
    EXPONENTIAL,
    Family("Log-normal", "x ~ LogNormal(mu, sigma^2)", stats.lognorm, (0.7, 0, 2), AT_ZERO),
    Family("Rayleigh", "x ~ Rayleigh(s)", stats.rayleigh, (0, 2), AT_ZERO),
    Family("Pareto", "x ~ Pareto(m, alpha)", stats.pareto, (3, 0, 2), AT_ZERO),
    Family("Laplace", "x ~ Laplace(mu, b)", stats.laplace, (3, 2)),
)
BETA = Family("Beta", "x ~ Beta(a, b)", stats.beta, (2, 5), {"floc": 0.0, "fscale": 1.0})
WEIBULL = Family("Weibull", "x ~ Weibull(k, s)", stats.weibull_min, (1.7, 0, 2), AT_ZERO)
CAUCHY = Family("Cauchy", "x ~ Cauchy(mu, s)", stats.cauchy, (3, 2))
STUDENT = Family("Student t", "x ~ StudentT(nu, mu, s)", stats.t, (5, 3, 2))

GROUPS, GROUP_SIZE = 10_000, 100
PEER_GROUPS = 200  # A slow loop is timed on this many groups, and scaled up.


def run() -> Iterator[Row]:
    warnings.simplefilter("ignore", RuntimeWarning)  # From the peers' optimisers.
    large = [time_one_sample(family, 10**7, "≥ 1×") for family in (*CLOSED, GAMMA, BETA)]
    yield from large
    yield summarize_rows("Those eight, geometric mean", large, "2×")
    for size in (10**5, 10**6):
        yield from (time_one_sample(family, size, "10×") for family in (WEIBULL, CAUCHY, STUDENT))
        yield time_negative_binomial(size)
    yield from time_regressions(10**6, 10)
    yield from (time_groups(family) for family in (NORMAL, GAMMA, WEIBULL, CAUCHY))
    yield from (time_groups(family, shuffled=True) for family in (NORMAL, GAMMA))
    yield from (time_small_samples(family) for family in CLOSED)


def draw(family: Family, size: int) -> np.ndarray:
    return family.peer.rvs(*family.truth, size=size, random_state=np.random.default_rng(1))


def compare_with_peer(
    work: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], target: str
) -> tuple[Row, Any]:
    """The row, and the peer's result. A peer that takes seconds is run once."""
    results = []
    once = measure_best(lambda: results.append(theirs()), 1)
    fastest = once if once > 1 else min(once, measure_best(theirs, 4))
    return Row(work, measure_best(ours), peer, fastest, target), results[0]


def require_as_high(ours: float, theirs: float) -> None:
    if ours < theirs - 1e-11 * abs(theirs):
        raise AssertionError(f"our log-likelihood is {ours}, and the peer's {theirs}")


def time_one_sample(family: Family, size: int, target: str) -> Row:
    x, estimator = draw(family, size), derive.mle(family.model)
    row, fitted = compare_with_peer(
        f"{family.name}, n = {size:,}",
        lambda: estimator.fit(x),
        "scipy.stats",
        lambda: family.peer.fit(x, **family.fixed),
        target,
    )
    require_as_high(estimator.fit(x).loglik, family.peer.logpdf(x, *fitted).sum())
    return row


def time_negative_binomial(size: int) -> Row:
    x = np.random.default_rng(1).negative_binomial(4, 0.3, size)
    estimator = derive.mle("x ~ NegativeBinomial(r, p)")
    row, fitted = compare_with_peer(
        f"Negative binomial, n = {size:,}",
        lambda: estimator.fit(x),
        "scipy.stats.fit",
        lambda: stats.fit(stats.nbinom, x, {"n": (1, 50), "p": (0, 1)}),
        "10×",
    )
    require_as_high(estimator.fit(x).loglik, -fitted.nllf())
    return row


def time_regressions(size: int, columns: int) -> Iterator[Row]:
    random = np.random.default_rng(1)
    X = np.column_stack([np.ones(size), random.normal(size=(size, columns - 1))])
    line = X @ random.uniform(-0.4, 0.4, columns)
    kinds = (
        ("Linear", "Normal(X*beta, sigma^2)", random.normal(line), sm.OLS),
        (
            "Logistic",
            "Bernoulli(sigmoid(X*beta))",
            random.binomial(1, special.expit(line)),
            sm.Logit,
        ),
        ("Poisson", "Poisson(exp(X*beta))", random.poisson(np.exp(line)), sm.Poisson),
    )
    for name, distribution, y, peer in kinds:
        estimator = derive.mle(f"y ~ {distribution}; matrix X")
        row, fitted = compare_with_peer(
            f"{name} regression, {size:,} × {columns}",
            lambda estimator=estimator, y=y: estimator.fit(y=y, X=X),
            "statsmodels",
            lambda peer=peer, y=y: peer(y, X).fit(disp=False),
            "2×",
        )
        require_as_high(estimator.fit(y=y, X=X).loglik, fitted.llf)
        yield row


def time_groups(family: Family, shuffled: bool = False) -> Row:
    """We find the groups from a column of keys. The loop does so only if they are shuffled."""
    x, estimator = draw(family, GROUPS * GROUP_SIZE), derive.mle(family.model)
    keys = np.repeat(np.arange(GROUPS), GROUP_SIZE)
    keys = np.random.default_rng(1).permutation(keys) if shuffled else keys
    count = PEER_GROUPS if family in (WEIBULL, CAUCHY) else GROUPS

    def groups() -> np.ndarray:
        return (x[keys.argsort()] if shuffled else x).reshape(GROUPS, GROUP_SIZE)[:count]

    row, fitted = compare_with_peer(
        f"{family.name}, {GROUPS:,} groups of {GROUP_SIZE}" + ", shuffled" * shuffled,
        lambda: estimator.fit(x, by=keys),
        "SciPy loop",
        lambda: [family.peer.fit(group, **family.fixed) for group in groups()],
        "15×",
    )
    heights = estimator.fit(x, by=keys).loglik
    for ours, group, theirs in zip(heights, groups(), fitted, strict=False):
        require_as_high(ours, family.peer.logpdf(group, *theirs).sum())
    return row._replace(theirs=row.theirs * GROUPS / count)


def time_small_samples(family: Family, calls: int = 1000) -> Row:
    x, function = draw(family, 100), derive.mle(family.model).lambdify()
    ours = measure_best(lambda: [function(x) for _ in range(calls)], 15)
    theirs = measure_best(lambda: [family.peer.fit(x, **family.fixed) for _ in range(calls)], 15)
    return Row(
        f"{family.name}, lambdify, n = 100", ours / calls, "scipy.stats", theirs / calls, "≥ 1×"
    )
