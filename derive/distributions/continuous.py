"""The continuous families."""

from sympy import (
    Abs,
    Basic,
    EulerGamma,
    Expr,
    Gt,
    Lt,
    Mul,
    Ne,
    Piecewise,
    Pow,
    S,
    atan,
    besseli,
    cos,
    exp,
    gamma,
    log,
    pi,
    sin,
    sqrt,
)

from derive.display import Word
from derive.distributions.arguments import invert_value, make_argument, make_convention
from derive.distributions.family import Argument, Family, Kernel
from derive.ir.domains import NON_NEGATIVE, OPEN_UNIT, POSITIVE, REAL, Domain, make_interval
from derive.ir.functions import BetaCdf, GammaCdf, NormalCdf, Sigmoid

_MAX_EXPANDED_FACTORS = 12


def _make_variance_argument(of: str = "") -> Argument:
    return make_argument(
        "sigma^2",
        make_convention(f"variance{of}", "var variance sigma2 varlog", POSITIVE),
        make_convention(
            f"standard deviation{of}", "sd std stddev sigma scale sdlog", POSITIVE, _compute_square
        ),
        make_convention(f"precision{of}", "precision prec tau", POSITIVE, invert_value),
    )


def _compute_square(value: Expr, first: Expr) -> Expr:
    return value**2


def _raise_to_power(base: Expr, power: Expr) -> Expr:
    """A power of a positive base, in which (1/s)^k is s^(−k)."""
    return base.base**-power if base.is_Pow and base.exp == -1 else base**power


def _build_gamma_ratio(start: Expr, steps: Expr) -> Expr:
    """Γ(start + steps) / Γ(start), multiplied out if there are few steps."""
    if steps.is_Integer and 0 < steps <= _MAX_EXPANDED_FACTORS:
        return Mul(*(start + step for step in range(steps)))
    return gamma(start + steps) / gamma(start)


def _build_beta_constant(a: Expr, b: Expr) -> Expr:
    return (
        _build_gamma_ratio(b, a) / gamma(a) if a.is_Integer else _build_gamma_ratio(a, b) / gamma(b)
    )


def build_normal_density(gap: Expr, variance: Expr, *factors: Expr) -> Expr:
    # Left unevaluated: SymPy spends longer on √(σ²) than the rest of a derivation takes.
    height = Pow(2 * pi * variance, -S.Half, evaluate=False)
    return Mul(*factors, height, exp(-(gap**2) / variance / 2), evaluate=False)


def _build_tail_exponent(z: Expr, xi: Expr) -> Expr:
    """log(1 + ξz) / ξ, which is z at ξ = 0."""
    return z if xi == 0 else log(1 + xi * z) / xi


def _build_tail_constraints(z: Expr, xi: Expr) -> tuple[Basic, ...]:
    return () if xi == 0 else (Gt(1 + xi * z, 0, evaluate=False),)


def _build_tail_moment_bound(*arguments: Expr) -> Expr:
    xi = arguments[-1]
    return Piecewise((1 / xi, xi > 0), (S.Infinity, True))


def _require_nonzero_shape(*arguments: Expr) -> Basic:
    """The formulas divide by a shape that is not the literal 0."""
    return S.true if arguments[-1].is_number else Ne(arguments[-1], 0, evaluate=False)


def _build_gev_density(x: Expr, mu: Expr, s: Expr, xi: Expr) -> Expr:
    exponent = _build_tail_exponent((x - mu) / s, xi)
    return exp(-(1 + xi) * exponent - exp(-exponent)) / s


# Below −1 the density is infinite at the upper end, so the likelihood is unbounded.
_TAIL_SHAPE = make_argument("xi", make_convention("shape", "shape xi", Domain(S.NegativeOne)))
_LOCATION = make_argument("mu", make_convention("location", "loc location mu median", REAL))
_CENTER = make_argument("mu", make_convention("location", "loc location mu median mean", REAL))
_SCALE = make_convention("scale", "scale s sigma", POSITIVE)
_SCALE_OR_RATE = make_argument("s", _SCALE, make_convention("rate", "rate", POSITIVE, invert_value))
_SHAPE = make_argument("k", make_convention("shape", "shape k a alpha", POSITIVE))
_DEGREES_OF_FREEDOM = make_argument(
    "nu", make_convention("degrees of freedom", "df nu dof", POSITIVE)
)

CONTINUOUS = (
    Family(
        "Normal",
        ("N", "Norm", "Gaussian", "Gauss"),
        "normal",
        (
            make_argument("mu", make_convention("mean", "mean mu loc location", REAL)),
            _make_variance_argument(),
        ),
        REAL,
        density=lambda x, mu, v: build_normal_density(x - mu, v),
        survival=lambda x, mu, v: NormalCdf((mu - x) / sqrt(v)),
        mean=lambda mu, v: mu,
        variance=lambda mu, v: v,
        kernel=Kernel(lambda x: (x, x**2), lambda a, b: (-a / (2 * b), -1 / (2 * b))),
        gaussian=True,
        symbol=Word("N", "script"),
    ),
    Family(
        "LogNormal",
        ("LN", "LNorm", "LogNorm", "LogN"),
        "log-normal",
        (
            make_argument("mu", make_convention("mean of the log", "mu meanlog mean", REAL)),
            _make_variance_argument(" of the log"),
        ),
        POSITIVE,
        density=lambda x, mu, v: build_normal_density(log(x) - mu, v, 1 / x),
        survival=lambda x, mu, v: NormalCdf((mu - log(x)) / sqrt(v)),
        mean=lambda mu, v: exp(mu + v / 2),
        variance=lambda mu, v: (exp(v) - 1) * exp(2 * mu + v),
    ),
    Family(
        "HalfNormal",
        ("HalfNorm", "HN"),
        "half-normal",
        (_make_variance_argument(),),
        NON_NEGATIVE,
        density=lambda x, v: 2 * build_normal_density(x, v),
        survival=lambda x, v: 2 * NormalCdf(-x / sqrt(v)),
        mean=lambda v: sqrt(2 * v / pi),
        variance=lambda v: v * (1 - 2 / pi),
    ),
    Family(
        "Exponential",
        ("Exp", "Expo", "Expon"),
        "exponential",
        (
            make_argument(
                "lambda",
                make_convention("rate", "rate lambda lam", POSITIVE),
                make_convention("mean", "mean scale", POSITIVE, invert_value),
            ),
        ),
        NON_NEGATIVE,
        density=lambda x, rate: rate * exp(-rate * x),
        survival=lambda x, rate: exp(-rate * x),
        mean=lambda rate: 1 / rate,
        variance=lambda rate: 1 / rate**2,
    ),
    Family(
        "Gamma",
        ("Gam", "Ga", "Erlang"),
        "gamma",
        (
            _SHAPE,
            make_argument(
                "beta",
                make_convention("rate", "rate beta", POSITIVE),
                make_convention("scale", "scale", POSITIVE, invert_value),
                make_convention("mean", "mean", POSITIVE, lambda mean, k: k / mean),
            ),
        ),
        POSITIVE,
        density=lambda x, k, b: _raise_to_power(b, k) * x ** (k - 1) * exp(-b * x) / gamma(k),
        survival=lambda x, k, b: 1 - GammaCdf(k, b * x),
        mean=lambda k, b: k / b,
        variance=lambda k, b: k / b**2,
        kernel=Kernel(lambda x: (log(x), x), lambda a, b: (a + 1, -b)),
        may_reach_ends=True,
    ),
    Family(
        "InverseGamma",
        ("InvGamma", "InvGam", "IG"),
        "inverse gamma",
        (_SHAPE, make_argument("beta", make_convention("scale", "scale beta b", POSITIVE))),
        POSITIVE,
        density=lambda x, k, b: _raise_to_power(b, k) * x ** (-k - 1) * exp(-b / x) / gamma(k),
        survival=lambda x, k, b: GammaCdf(k, b / x),
        mean=lambda k, b: b / (k - 1),
        variance=lambda k, b: b**2 / ((k - 1) ** 2 * (k - 2)),
        finite_moments=lambda k, b: k,
        kernel=Kernel(lambda x: (log(x), 1 / x), lambda a, b: (-a - 1, -b)),
    ),
    Family(
        "Beta",
        ("Bet", "Be"),
        "beta",
        (
            make_argument("a", make_convention("first shape", "a alpha shape1", POSITIVE)),
            make_argument("b", make_convention("second shape", "b beta shape2", POSITIVE)),
        ),
        OPEN_UNIT,
        density=lambda x, a, b: Mul(_build_beta_constant(a, b), x ** (a - 1), (1 - x) ** (b - 1)),
        survival=lambda x, a, b: BetaCdf(b, a, 1 - x),
        mean=lambda a, b: a / (a + b),
        variance=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
        kernel=Kernel(lambda x: (log(x), log(1 - x)), lambda a, b: (a + 1, b + 1)),
        may_reach_ends=True,
    ),
    Family(
        "Weibull",
        ("Weib", "Wei", "WeibullMin"),
        "Weibull",
        (_SHAPE, _SCALE_OR_RATE),
        POSITIVE,
        density=lambda x, k, s: k * _raise_to_power(s, -k) * x ** (k - 1) * exp(-((x / s) ** k)),
        survival=lambda x, k, s: exp(-((x / s) ** k)),
        mean=lambda k, s: s * gamma(1 + 1 / k),
        variance=lambda k, s: s**2 * (gamma(1 + 2 / k) - gamma(1 + 1 / k) ** 2),
        may_reach_ends=True,
    ),
    Family(
        "Pareto",
        ("Par", "Pa"),
        "Pareto",
        (
            make_argument("m", make_convention("minimum", "minimum min scale xm", POSITIVE)),
            make_argument("alpha", make_convention("shape", "shape alpha a b", POSITIVE)),
        ),
        lambda m, a: Domain(m, low_closed=True),
        density=lambda x, m, a: a * m**a * x ** (-a - 1),
        survival=lambda x, m, a: m**a * x**-a,
        mean=lambda m, a: a * m / (a - 1),
        variance=lambda m, a: a * m**2 / ((a - 1) ** 2 * (a - 2)),
        finite_moments=lambda m, a: a,
        kernel=Kernel(lambda x: (log(x),), lambda low, a: (low, -a - 1), has_lower_bound=True),
    ),
    Family(
        "Laplace",
        ("Lap", "DoubleExponential", "DoubleExp", "DExp"),
        "Laplace",
        (_CENTER, _SCALE_OR_RATE),
        REAL,
        density=lambda x, mu, s: exp(-Abs(x - mu, evaluate=False) / s) / s / 2,
        survival=lambda x, mu, s: Piecewise(
            (exp((mu - x) / s) / 2, x >= mu), (1 - exp((x - mu) / s) / 2, True)
        ),
        mean=lambda mu, s: mu,
        variance=lambda mu, s: 2 * s**2,
    ),
    Family(
        "Gumbel",
        ("GumbelR",),
        "Gumbel",
        (
            make_argument("mu", make_convention("location", "loc location mu", REAL)),
            make_argument("s", _SCALE),
        ),
        REAL,
        density=lambda x, mu, s: exp(-((x - mu) / s) - exp(-((x - mu) / s))) / s,
        survival=lambda x, mu, s: 1 - exp(-exp(-((x - mu) / s))),
        mean=lambda mu, s: mu + EulerGamma * s,
        variance=lambda mu, s: pi**2 * s**2 / 6,
    ),
    Family(
        "GEV",
        ("GeneralizedExtremeValue", "GeneralisedExtremeValue"),
        "generalized extreme value",
        (
            make_argument("mu", make_convention("location", "loc location mu", REAL)),
            make_argument("s", _SCALE),
            _TAIL_SHAPE,
        ),
        REAL,
        density=_build_gev_density,
        survival=lambda x, mu, s, xi: 1 - exp(-exp(-_build_tail_exponent((x - mu) / s, xi))),
        mean=lambda mu, s, xi: mu + s * (EulerGamma if xi == 0 else (gamma(1 - xi) - 1) / xi),
        variance=lambda mu, s, xi: (
            s**2 * (pi**2 / 6 if xi == 0 else (gamma(1 - 2 * xi) - gamma(1 - xi) ** 2) / xi**2)
        ),
        finite_moments=_build_tail_moment_bound,
        requirement=_require_nonzero_shape,
        constraints=lambda x, mu, s, xi: _build_tail_constraints((x - mu) / s, xi),
        regularity=lambda mu, s, xi: xi > -S.Half,
        has_expectations=False,
    ),
    Family(
        "GeneralizedPareto",
        ("GeneralisedPareto", "GenPareto", "GPD"),
        "generalized Pareto",
        (make_argument("s", _SCALE), _TAIL_SHAPE),
        NON_NEGATIVE,
        density=lambda x, s, xi: exp(-(1 + xi) * _build_tail_exponent(x / s, xi)) / s,
        survival=lambda x, s, xi: exp(-_build_tail_exponent(x / s, xi)),
        mean=lambda s, xi: s / (1 - xi),
        variance=lambda s, xi: s**2 / ((1 - xi) ** 2 * (1 - 2 * xi)),
        finite_moments=_build_tail_moment_bound,
        requirement=_require_nonzero_shape,
        constraints=lambda x, s, xi: _build_tail_constraints(x / s, xi),
        regularity=lambda s, xi: xi > -S.Half,
        has_expectations=False,
    ),
    Family(
        "LogLogistic",
        ("Fisk", "LLogis"),
        "log-logistic",
        (_SHAPE, _SCALE_OR_RATE),
        POSITIVE,
        density=lambda x, k, s: k / x * Sigmoid(k * log(x / s)) * Sigmoid(-k * log(x / s)),
        survival=lambda x, k, s: Sigmoid(-k * log(x / s)),
        mean=lambda k, s: s * pi / (k * sin(pi / k)),
        variance=lambda k, s: (
            s**2 * (2 * pi / (k * sin(2 * pi / k)) - (pi / (k * sin(pi / k))) ** 2)
        ),
        finite_moments=lambda k, s: k,
        has_expectations=False,
    ),
    Family(
        "Logistic",
        ("Logis",),
        "logistic",
        (_CENTER, make_argument("s", _SCALE)),
        REAL,
        density=lambda x, mu, s: Sigmoid((x - mu) / s) * Sigmoid(-((x - mu) / s)) / s,
        survival=lambda x, mu, s: Sigmoid(-((x - mu) / s)),
        mean=lambda mu, s: mu,
        variance=lambda mu, s: pi**2 * s**2 / 3,
    ),
    Family(
        "Cauchy",
        ("Lorentz",),
        "Cauchy",
        (_LOCATION, make_argument("s", _SCALE)),
        REAL,
        density=lambda x, mu, s: 1 / (pi * s * (1 + (x - mu) ** 2 / s**2)),
        survival=lambda x, mu, s: S.Half - atan((x - mu) / s) / pi,
        finite_moments=lambda mu, s: S.One,
    ),
    Family(
        "StudentT",
        ("T", "Student", "StudentsT"),
        "Student's t",
        (
            _DEGREES_OF_FREEDOM,
            Argument(_CENTER.symbol, _CENTER.conventions, default=S.Zero),
            make_argument("s", _SCALE, default=S.One),
        ),
        REAL,
        density=lambda x, nu, mu, s: (
            gamma((nu + 1) / 2)
            / (gamma(nu / 2) * sqrt(nu * pi) * s)
            * (1 + (x - mu) ** 2 / (nu * s**2)) ** (-(nu + 1) / 2)
        ),
        survival=lambda x, nu, mu, s: BetaCdf(
            nu / 2, nu / 2, (1 - (x - mu) / sqrt(nu * s**2 + (x - mu) ** 2)) / 2
        ),
        mean=lambda nu, mu, s: mu,
        variance=lambda nu, mu, s: s**2 * nu / (nu - 2),
        finite_moments=lambda nu, mu, s: nu,
    ),
    Family(
        "Rayleigh",
        ("Ray",),
        "Rayleigh",
        (make_argument("s", _SCALE),),
        POSITIVE,
        density=lambda x, s: x / s**2 * exp(-(x**2) / s**2 / 2),
        survival=lambda x, s: exp(-(x**2) / s**2 / 2),
        mean=lambda s: s * sqrt(pi / 2),
        variance=lambda s: (2 - pi / 2) * s**2,
    ),
    Family(
        "Maxwell",
        ("MaxwellBoltzmann",),
        "Maxwell",
        (make_argument("s", _SCALE),),
        POSITIVE,
        density=lambda x, s: sqrt(2 / pi) * x**2 / s**3 * exp(-(x**2) / s**2 / 2),
        survival=lambda x, s: 1 - GammaCdf(S(3) / 2, x**2 / s**2 / 2),
        mean=lambda s: 2 * s * sqrt(2 / pi),
        variance=lambda s: (3 - 8 / pi) * s**2,
    ),
    Family(
        "InverseGaussian",
        ("InvGaussian", "InvGauss", "Wald"),
        "inverse Gaussian",
        (
            make_argument("mu", make_convention("mean", "mean mu", POSITIVE)),
            make_argument("lambda", make_convention("shape", "shape lambda lam", POSITIVE)),
        ),
        POSITIVE,
        density=lambda x, mu, k: (
            sqrt(k / (2 * pi * x**3)) * exp(-k * (x - mu) ** 2 / (2 * mu**2 * x))
        ),
        survival=lambda x, mu, k: (
            NormalCdf(sqrt(k / x) * (1 - x / mu))
            - exp(2 * k / mu) * NormalCdf(-sqrt(k / x) * (1 + x / mu))
        ),
        mean=lambda mu, k: mu,
        variance=lambda mu, k: mu**3 / k,
    ),
    Family(
        "VonMises",
        ("VM", "CircularNormal"),
        "von Mises",
        (
            make_argument("mu", make_convention("mean direction", "mean mu loc location", REAL)),
            make_argument(
                "kappa", make_convention("concentration", "concentration kappa", NON_NEGATIVE)
            ),
        ),
        REAL,  # Any angle: the density integrates to one over each turn.
        density=lambda x, mu, k: exp(k * cos(x - mu)) / (2 * pi * besseli(0, k)),
    ),
    Family(
        "ChiSquared",
        ("ChiSquare", "ChiSq", "Chi2"),
        "chi-squared",
        (_DEGREES_OF_FREEDOM,),
        POSITIVE,
        density=lambda x, nu: 2 ** (-nu / 2) * x ** (nu / 2 - 1) * exp(-x / 2) / gamma(nu / 2),
        survival=lambda x, nu: 1 - GammaCdf(nu / 2, x / 2),
        mean=lambda nu: nu,
        variance=lambda nu: 2 * nu,
        may_reach_ends=True,
    ),
    Family(
        "Uniform",
        ("U", "Unif", "Uni"),
        "uniform",
        (
            make_argument("a", make_convention("lower end", "low lower min a", REAL)),
            make_argument("b", make_convention("upper end", "high upper max b", REAL)),
        ),
        make_interval,
        density=lambda x, a, b: 1 / (b - a),
        survival=lambda x, a, b: (b - x) / (b - a),
        mean=lambda a, b: (a + b) / 2,
        variance=lambda a, b: (b - a) ** 2 / 12,
        requirement=lambda a, b: Lt(a, b, evaluate=False),
    ),
)
