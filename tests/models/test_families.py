"""The catalogue against scipy.stats."""

import mpmath
import numpy as np
import pytest
from scipy import stats
from sympy import Rational, Symbol, lambdify

from derive.distributions import FAMILIES, find_family


def make_ordinal(latent, cutpoints):
    masses = np.diff([0, *latent.cdf(cutpoints), 1])
    return stats.rv_discrete(values=(range(len(masses)), masses))


SPECIAL = {
    "Indicator": int,
    "NormalCdf": mpmath.ncdf,
    "GammaCdf": lambda k, z: mpmath.gammainc(k, 0, z, regularized=True),
    "BetaCdf": lambda a, b, z: mpmath.betainc(a, b, 0, z, regularized=True),
    "Sigmoid": lambda z: 1 / (1 + mpmath.exp(-z)),
}
PEERS = {
    "Normal": ((0.5, 2.25), stats.norm(0.5, 1.5)),
    "LogNormal": ((0.5, 0.25), stats.lognorm(0.5, scale=np.exp(0.5))),
    "HalfNormal": ((2.25,), stats.halfnorm(scale=1.5)),
    "Exponential": ((2.5,), stats.expon(scale=0.4)),
    "Gamma": ((1.5, 2.5), stats.gamma(1.5, scale=0.4)),
    "InverseGamma": ((3.5, 2.5), stats.invgamma(3.5, scale=2.5)),
    "Beta": ((3, 2.5), stats.beta(3, 2.5)),
    "Weibull": ((1.5, 2.5), stats.weibull_min(1.5, scale=2.5)),
    "Pareto": ((1.5, 3.5), stats.pareto(3.5, scale=1.5)),
    "Laplace": ((0.5, 1.5), stats.laplace(0.5, 1.5)),
    "Gumbel": ((0.5, 1.5), stats.gumbel_r(0.5, 1.5)),
    "GEV": ((0.5, 1.5, 0.25), stats.genextreme(-0.25, 0.5, 1.5)),
    "GeneralizedPareto": ((1.5, 0.25), stats.genpareto(0.25, scale=1.5)),
    "LogLogistic": ((3.5, 1.5), stats.fisk(3.5, scale=1.5)),
    "BetaBinomial": ((7, 1.5, 2.5), stats.betabinom(7, 1.5, 2.5)),
    "Hypergeometric": ((20, 9, 7), stats.hypergeom(20, 9, 7)),
    "OrderedLogistic": ((0.5, -1, 1), make_ordinal(stats.logistic, [-1.5, 0.5])),
    "OrderedProbit": ((0.5, -0.5, 1), make_ordinal(stats.norm, [-1, 0.5])),
    "Logistic": ((0.5, 1.5), stats.logistic(0.5, 1.5)),
    "Cauchy": ((0.5, 1.5), stats.cauchy(0.5, 1.5)),
    "StudentT": ((4.5, 0.5, 1.5), stats.t(4.5, 0.5, 1.5)),
    "Rayleigh": ((1.5,), stats.rayleigh(scale=1.5)),
    "Maxwell": ((1.5,), stats.maxwell(scale=1.5)),
    "InverseGaussian": ((1.5, 2.5), stats.invgauss(1.5 / 2.5, scale=2.5)),
    "VonMises": ((0.5, 1.5), stats.vonmises(1.5, 0.5)),
    "ChiSquared": ((3.5,), stats.chi2(3.5)),
    "Uniform": ((0.5, 2.5), stats.uniform(0.5, 2)),
    "DiscreteUniform": ((2, 9), stats.randint(2, 10)),
    "Bernoulli": ((0.25,), stats.bernoulli(0.25)),
    "Binomial": ((7, 0.25), stats.binom(7, 0.25)),
    "Geometric": ((0.25,), stats.geom(0.25)),
    "NegativeBinomial": ((2.5, 0.25), stats.nbinom(2.5, 0.25)),
    "Poisson": ((2.5,), stats.poisson(2.5)),
}


def get_values(function, arguments, points):
    x = Symbol("x")
    evaluate = lambdify(x, function(x, *map(Rational, arguments)), [SPECIAL, "mpmath"])
    return [float(evaluate(float(point))) for point in points]


def test_every_scalar_family_has_a_scipy_reference():
    scalar = {f.name for f in FAMILIES if all(a.shape == "scalar" for a in f.arguments)}
    assert scalar == set(PEERS)


@pytest.mark.parametrize("name", PEERS)
def test_family_agrees_with_scipy(name):
    family, (arguments, peer) = find_family(name), PEERS[name]
    exact = tuple(map(Rational, arguments))
    support = family.get_support(*exact)
    points = peer.ppf([0.1, 0.45, 0.9])
    density = peer.pmf if support.discrete else peer.pdf
    assert get_values(family.density, arguments, points) == pytest.approx(density(points))
    if not family.constraints:
        assert (float(support.low), float(support.high)) == pytest.approx(peer.support())
    if family.survival:
        assert get_values(family.survival, arguments, points) == pytest.approx(peer.sf(points))
    if family.mean:
        assert float(family.mean(*exact)) == pytest.approx(peer.mean())
        assert float(family.variance(*exact)) == pytest.approx(peer.var())


def test_names_ignore_case_and_separators():
    assert find_family("inverse_gamma") is find_family("INV-GAMMA") is find_family("InverseGamma")
    assert find_family("Nromal") is None


def test_no_name_or_keyword_has_two_meanings():
    for family in FAMILIES:
        assert all(find_family(name) is family for name in (family.name, *family.aliases))
        keywords = [k for a in family.arguments for c in a.conventions for k in c.keywords]
        assert len(keywords) == len(set(keywords)), family.name
