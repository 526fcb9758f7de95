"""For every family and each choice of known parameters, no optimiser beats our estimate."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats

import derive
from derive.distributions import FAMILIES

# The true arguments, and the same distribution in SciPy.
PEERS = {
    "Normal": ((1.0, 2.0), lambda a, b: (stats.norm, a, np.sqrt(b))),
    "LogNormal": ((0.3, 0.5), lambda a, b: (stats.lognorm, np.sqrt(b), 0, np.exp(a))),
    "HalfNormal": ((2.0,), lambda a: (stats.halfnorm, 0, np.sqrt(a))),
    "Exponential": ((2.0,), lambda a: (stats.expon, 0, 1 / a)),
    "Gamma": ((2.5, 1.5), lambda a, b: (stats.gamma, a, 0, 1 / b)),
    "InverseGamma": ((3.0, 2.0), lambda a, b: (stats.invgamma, a, 0, b)),
    "Beta": ((2.0, 3.5), lambda a, b: (stats.beta, a, b)),
    "Weibull": ((1.7, 2.0), lambda a, b: (stats.weibull_min, a, 0, b)),
    "Pareto": ((1.5, 3.0), lambda a, b: (stats.pareto, b, 0, a)),
    "Laplace": ((1.0, 2.0), lambda a, b: (stats.laplace, a, b)),
    "Gumbel": ((1.0, 2.0), lambda a, b: (stats.gumbel_r, a, b)),
    "GEV": ((1.0, 2.0, 0.2), lambda a, b, c: (stats.genextreme, -c, a, b)),
    "GeneralizedPareto": ((2.0, -0.2), lambda a, b: (stats.genpareto, b, 0, a)),
    "LogLogistic": ((3.0, 2.0), lambda a, b: (stats.fisk, a, 0, b)),
    "Logistic": ((1.0, 2.0), lambda a, b: (stats.logistic, a, b)),
    "Cauchy": ((1.0, 2.0), lambda a, b: (stats.cauchy, a, b)),
    "StudentT": ((2.0, 1.0, 2.0), lambda a, b, c: (stats.t, a, b, c)),
    "Rayleigh": ((2.0,), lambda a: (stats.rayleigh, 0, a)),
    "Maxwell": ((2.0,), lambda a: (stats.maxwell, 0, a)),
    "InverseGaussian": ((1.5, 3.0), lambda a, b: (stats.invgauss, a / b, 0, b)),
    "VonMises": ((1.0, 2.0), lambda a, b: (stats.vonmises, b, a)),
    "ChiSquared": ((4.0,), lambda a: (stats.chi2, a)),
    "Uniform": ((1.0, 3.0), lambda a, b: (stats.uniform, a, b - a)),
    "DiscreteUniform": ((2, 30), lambda a, b: (stats.randint, a, b + 1)),
    "Bernoulli": ((0.3,), lambda a: (stats.bernoulli, a)),
    "Binomial": ((8, 0.7), lambda a, b: (stats.binom, a, b)),
    "Geometric": ((0.3,), lambda a: (stats.geom, a)),
    "NegativeBinomial": ((2.5, 0.3), lambda a, b: (stats.nbinom, a, b)),
    "Poisson": ((3.0,), lambda a: (stats.poisson, a)),
}
# These are not identified for every choice of known arguments.
TESTED_IN_TEST_COMBINATORS = {"BetaBinomial", "Hypergeometric", "OrderedLogistic", "OrderedProbit"}


def choices():
    for family, (truth, _) in PEERS.items():
        for count in range(len(truth)):
            for known in combinations("abc"[: len(truth)], count):
                yield pytest.param(family, known, id=f"{family}-{''.join(known)}")


def test_every_scalar_family_has_a_peer():
    scalar = [
        family for family in FAMILIES if {each.shape for each in family.arguments} == {"scalar"}
    ]
    assert {family.name for family in scalar} == set(PEERS) | TESTED_IN_TEST_COMBINATORS


@pytest.mark.parametrize(("family", "known"), list(choices()))
def test_no_optimiser_beats_the_estimate(family, known):
    arguments, peer = PEERS[family]
    truth = dict(zip("abc", arguments, strict=False))
    distribution, *shape = peer(*arguments)
    x = distribution.rvs(*shape, size=61, random_state=np.random.default_rng(7))
    model = f"x ~ {family}({', '.join(truth)})" + (f"; known {', '.join(known)}" if known else "")
    model += "; estimate a" * (family == "Binomial" and not known)
    fit = derive.mle(model).fit(x, **{name: truth[name] for name in known})

    def loglik(point):
        values = truth | dict(zip(fit.params, point, strict=True))
        whole = (round(v) if isinstance(truth[name], int) else v for name, v in values.items())
        with np.errstate(all="ignore"):
            distribution, *shape = peer(*whole)
            value = (distribution.logpmf if hasattr(distribution, "pmf") else distribution.logpdf)(
                x, *shape
            ).sum()
        return value if np.isfinite(value) else -1e100

    ours = loglik(fit.params.values())
    assert fit.loglik == pytest.approx(ours, rel=1e-10)
    for start in (list(fit.params.values()), [truth[name] for name in fit.params]):
        found = optimize.minimize(
            lambda point: -loglik(point), start, method="Nelder-Mead", options={"maxfev": 60}
        )
        assert -found.fun <= ours + 1e-9
