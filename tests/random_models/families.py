"""Distribution statements, each with its log density and sampler from SciPy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

# Argument domains. RATE and PROBABILITY include their bounds. SHAPE is POSITIVE for an argument
# of a log-gamma function, where SciPy loses accuracy above _MAX_SHAPE.
REAL, POSITIVE, SHAPE, RATE, PROBABILITY = "real", "positive", "shape", "rate", "probability"
_MAX_SHAPE = 1e6
_ROUNDING_TOLERANCE = 1e-11


@dataclass(frozen=True)
class Family:
    """`template` has one field for each argument, and `support` is None if it depends on them.

    `log_density(y, *arguments)` and `sample(rng, *arguments)` broadcast over their arguments.
    """

    template: str
    domains: tuple[str, ...]
    support: tuple[float, float] | None
    log_density: Callable
    sample: Callable
    is_discrete: bool = False

    def compute_log_density(self, response, arguments):
        """Return NaN where an argument is outside its domain by more than rounding error."""
        checked = list(map(_restrict_to_domain, arguments, self.domains, strict=True))
        if self.support is not None:
            return self.log_density(response, *checked)
        # An estimate on a bound of the support can exclude its observation by rounding error.
        shift = _ROUNDING_TOLERANCE * np.abs(response)
        below, above = (self.log_density(response + s, *checked) for s in (-shift, shift))
        return np.maximum(below, above)


def _restrict_to_domain(argument, domain):
    if domain in (RATE, PROBABILITY):
        clipped = np.clip(argument, 0, 1 if domain == PROBABILITY else np.inf)
        return np.where(np.abs(clipped - argument) <= _ROUNDING_TOLERANCE, clipped, np.nan)
    low = -np.inf if domain == REAL else 0
    high = _MAX_SHAPE if domain == SHAPE else np.inf
    return np.where((low < argument) & (argument < high), argument, np.nan)


def _wrap_scipy(template, domains, support, distribution, convert=lambda *arguments: arguments):
    """`convert` maps the arguments to SciPy's positional shapes, location and scale."""
    is_discrete = isinstance(distribution, stats.rv_discrete)
    log_density = distribution.logpmf if is_discrete else distribution.logpdf
    return Family(
        template if "y_i" in template else f"y_i ~ {template}",
        domains,
        support,
        lambda y, *arguments: log_density(y, *convert(*arguments)),
        lambda rng, *arguments: distribution.rvs(*convert(*arguments), random_state=rng),
        is_discrete,
    )


def _truncate_below(template, domains, lower, distribution, convert):
    family = _wrap_scipy(template, domains, (lower, np.inf), distribution, convert)
    excluded = lower - family.is_discrete

    def compute_log_density(y, *arguments):
        log_mass = distribution.logsf(excluded, *convert(*arguments))
        # The difference has no correct digits once both terms are huge.
        return family.log_density(y, *arguments) - np.where(log_mass > -700, log_mass, np.nan)

    def draw_sample(rng, *arguments):
        mass = distribution.sf(excluded, *convert(*arguments))
        return distribution.isf(mass * rng.uniform(size=mass.shape), *convert(*arguments))

    statement = f"y_i ~ Truncated({template}, lower={lower})"
    return Family(
        statement, domains, family.support, compute_log_density, draw_sample, family.is_discrete
    )


def _compute_mixture_log_density(y, weight, first_rate, second_rate):
    first = np.log(weight) + stats.expon.logpdf(y, 0, 1 / first_rate)
    return np.logaddexp(first, np.log1p(-weight) + stats.expon.logpdf(y, 0, 1 / second_rate))


def _sample_mixture(rng, weight, first_rate, second_rate):
    is_first = rng.uniform(size=weight.shape) < weight
    return rng.exponential(1 / np.where(is_first, first_rate, second_rate))


_LINE, _HALF_LINE, _UNIT = (-np.inf, np.inf), (0, np.inf), (0, 1)
_LOCATION_SCALE = (REAL, POSITIVE)

# fmt: off
NORMAL_FAMILIES = [_wrap_scipy(*row) for row in [
    ("Normal({}, {})", _LOCATION_SCALE, _LINE, stats.norm, lambda m, v: (m, v**0.5)),
    ("Normal({}, sd={})", _LOCATION_SCALE, _LINE, stats.norm),
    ("Normal({}, precision={})", _LOCATION_SCALE, _LINE, stats.norm, lambda m, p: (m, p**-0.5)),
]]
NAMED_FAMILIES = [_wrap_scipy(*row) for row in [
    ("LogNormal({}, {})", _LOCATION_SCALE, _HALF_LINE, stats.lognorm,
        lambda m, v: (v**0.5, 0, np.exp(m))),
    ("HalfNormal({})", (POSITIVE,), _HALF_LINE, stats.halfnorm, lambda v: (0, v**0.5)),
    ("Laplace({}, {})", _LOCATION_SCALE, _LINE, stats.laplace_asymmetric, lambda m, s: (1, m, s)),
    ("Logistic({}, {})", _LOCATION_SCALE, _LINE, stats.logistic),
    ("Gumbel({}, {})", _LOCATION_SCALE, _LINE, stats.gumbel_r),
    ("Cauchy({}, {})", _LOCATION_SCALE, _LINE, stats.cauchy),
    ("StudentT({}, {}, {})", (SHAPE, *_LOCATION_SCALE), _LINE, stats.t),
    ("Exponential({})", (POSITIVE,), _HALF_LINE, stats.expon, lambda r: (0, 1 / r)),
    ("Exponential(mean={})", (POSITIVE,), _HALF_LINE, stats.expon, lambda m: (0, m)),
    ("Gamma({}, {})", (SHAPE, POSITIVE), _HALF_LINE, stats.gamma, lambda k, r: (k, 0, 1 / r)),
    ("Gamma({}, mean={})", (SHAPE, POSITIVE), _HALF_LINE, stats.gamma, lambda k, m: (k, 0, m / k)),
    ("InverseGamma({}, {})", (SHAPE, POSITIVE), _HALF_LINE, stats.invgamma, lambda k, s: (k, 0, s)),
    ("InverseGaussian({}, {})", (POSITIVE, POSITIVE), _HALF_LINE, stats.invgauss,
        lambda m, k: (m / k, 0, k)),
    ("Weibull({}, {})", (SHAPE, POSITIVE), _HALF_LINE, stats.weibull_min, lambda k, s: (k, 0, s)),
    ("Rayleigh({})", (POSITIVE,), _HALF_LINE, stats.rayleigh, lambda s: (0, s)),
    ("Maxwell({})", (POSITIVE,), _HALF_LINE, stats.maxwell, lambda s: (0, s)),
    ("ChiSquared({})", (SHAPE,), _HALF_LINE, stats.chi2),
    ("Beta({}, {})", (SHAPE, SHAPE), _UNIT, stats.beta),
    ("Pareto({}, {})", (POSITIVE, SHAPE), None, stats.pareto, lambda m, k: (k, 0, m)),
    ("Uniform(0, {})", (POSITIVE,), None, stats.uniform, lambda high: (0, high)),
    ("Uniform({0}, {0} + {1})", _LOCATION_SCALE, None, stats.uniform),
    ("Poisson({})", (RATE,), _HALF_LINE, stats.poisson),
    ("Bernoulli({})", (PROBABILITY,), _UNIT, stats.bernoulli),
    ("Binomial(7, {})", (PROBABILITY,), (0, 7), stats.binom, lambda p: (7, p)),
    ("Geometric({})", (PROBABILITY,), (1, np.inf), stats.geom),
    ("NegativeBinomial({}, {})", (SHAPE, PROBABILITY), _HALF_LINE, stats.nbinom),
    ("NegativeBinomial({}, mean={})", (SHAPE, RATE), _HALF_LINE, stats.nbinom,
        lambda r, m: (r, r / (r + m))),
]] + [_truncate_below(*row) for row in [
    ("Poisson({})", (POSITIVE,), 1, stats.poisson, lambda rate: (rate,)),
    ("Normal({}, sd={})", _LOCATION_SCALE, 0, stats.norm, lambda m, s: (m, s)),
    ("Exponential({})", (POSITIVE,), 1, stats.expon, lambda r: (0, 1 / r)),
]]
TYPED_FAMILIES = [_wrap_scipy(*row) for row in [
    ("f(y_i) = ({0})*y_i^({0} - 1), 0 < y_i < 1", (SHAPE,), _UNIT, stats.powerlaw),
    ("f(y_i) = ({0})/(1 + y_i)^({0} + 1), y_i > 0", (SHAPE,), _HALF_LINE, stats.lomax),
    ("f(y_i) = ({0})^2*y_i*exp(-({0})*y_i), y_i > 0", (POSITIVE,), _HALF_LINE, stats.gamma,
        lambda r: (2, 0, 1 / r)),
    ("f(y_i) = exp(-(y_i - ({0}))/({1}))/({1}), y_i >= {0}", _LOCATION_SCALE, None, stats.expon),
    ("P(y_i) = ({0})*(1 - ({0}))^y_i, y_i = 0, 1, 2, ...", (PROBABILITY,), _HALF_LINE, stats.geom,
        lambda p: (p, -1)),
]] + [
    Family(
        "f(y_i) = ({0})*({1})*exp(-({1})*y_i) + (1 - ({0}))*({2})*exp(-({2})*y_i), y_i > 0",
        (PROBABILITY, POSITIVE, POSITIVE), _HALF_LINE,
        _compute_mixture_log_density, _sample_mixture,
    ),
]
# fmt: on
