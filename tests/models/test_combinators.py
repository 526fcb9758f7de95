"""Censored, truncated, zero-modified and ordinal models against likelihoods written with SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import derive

RNG = np.random.default_rng(3)
T = RNG.normal(size=120)
LIFE = 3 * RNG.weibull(1.5, 120)
LOWER = np.where(T > 1, LIFE, np.minimum(np.floor(LIFE), 5))
UPPER = np.where(T > 1, LIFE, np.where(LIFE > 5, np.inf, LOWER + 1))
COUNTS = RNG.negative_binomial(3, 0.5, 120) * (RNG.random(120) > 0.3)
GRADES = np.digitize(T + RNG.logistic(size=120), [-1, 0, 1.5])
SEEN = LIFE < 4
CAPPED = np.minimum(LIFE, 4)
SHIFTED = 5 + 3 * RNG.weibull(4, 200)
HEAVY = RNG.standard_t(3, 120)
SUCCESSES = stats.betabinom(10, 2, 3).rvs(120, random_state=RNG)
MAXIMA = stats.genextreme(-0.1, 3, 1).rvs(120, random_state=RNG)
INTERVAL = "x_i ~ IntervalCensored({}, lower=l_i, upper=u_i)"


def compute_interval_masses(peer):
    return np.where(LOWER == UPPER, peer.pdf(LOWER), peer.sf(LOWER) - peer.sf(UPPER))


def compute_censored_masses(peer, x=CAPPED, seen=SEEN):
    return np.where(seen, peer.pdf(x), peer.sf(x))


def compute_ordinal_masses(b, *cutpoints):
    ends = np.array([-np.inf, *cutpoints, np.inf])
    return special.expit(ends[GRADES + 1] - b * T) - special.expit(ends[GRADES] - b * T)


CASES = {
    INTERVAL.format("Weibull(k, s)"): (
        {"l": np.where(LOWER, LOWER, -np.inf), "u": UPPER},
        lambda k, s: compute_interval_masses(stats.weibull_min(k, scale=s)),
    ),
    INTERVAL.format("GEV(m, s, xi)"): (
        {"l": np.floor(MAXIMA), "u": np.where(MAXIMA > 6, np.inf, np.floor(MAXIMA) + 1)},
        lambda m, s, xi: (
            stats.genextreme.sf(np.floor(MAXIMA), -xi, m, s)
            - (MAXIMA <= 6) * stats.genextreme.sf(np.floor(MAXIMA) + 1, -xi, m, s)
        ),
    ),
    INTERVAL.format("NegativeBinomial(r, p)"): (
        {"l": COUNTS // 2 * 2, "u": COUNTS // 2 * 2 + 1},
        lambda r, p: sum(stats.nbinom.pmf(COUNTS // 2 * 2 + k, r, p) for k in (0, 1)),
    ),
    "y_i ~ LeftCensored(Normal(a + b*t_i, v), observed=d_i)": (
        {"y": np.maximum(T + HEAVY, 0), "t": T, "d": T + HEAVY > 0},
        lambda a, b, v: compute_censored_masses(
            stats.norm(-a - b * T, np.sqrt(v)), -np.maximum(T + HEAVY, 0), T + HEAVY > 0
        ),
    ),
    "x_i ~ Censored(StudentT(nu, m, s), observed=d_i)": (
        {"x": np.minimum(HEAVY, 1), "d": HEAVY < 1},
        lambda nu, m, s: compute_censored_masses(
            stats.t(nu, m, s), np.minimum(HEAVY, 1), HEAVY < 1
        ),
    ),
    "f(x) = a*2^a/(x + 2)^(a + 1), x > 0; x_i ~ Censored(f, observed=d_i)": (
        {"x": CAPPED, "d": SEEN},
        lambda a: compute_censored_masses(stats.lomax(a, scale=2)),
    ),
    "f(x) = a*exp(-a*x), x > 0; " + INTERVAL.format("f"): (
        {"l": LOWER, "u": UPPER},
        lambda a: compute_interval_masses(stats.expon(scale=1 / a)),
    ),
    "f(x) = a*exp(-a*x), x > 0; x ~ Truncated(f, upper=7)": (
        {"x": LIFE[LIFE < 7]},
        lambda a: stats.truncexpon.pdf(LIFE[LIFE < 7], 7 * a, scale=1 / a),
    ),
    "x ~ ZeroInflated(Poisson(m), p)": (
        {"x": COUNTS},
        lambda m, p: p * (COUNTS == 0) + (1 - p) * stats.poisson.pmf(COUNTS, m),
    ),
    "x ~ Hurdle(Poisson(m), p)": (
        {"x": COUNTS},
        lambda m, p: np.where(COUNTS, (1 - p) * stats.poisson.pmf(COUNTS, m) / -np.expm1(-m), p),
    ),
    "x ~ Hurdle(Gamma(k, b), p)": (
        {"x": LIFE * SEEN},
        lambda k, b, p: np.where(SEEN, (1 - p) * stats.gamma.pdf(LIFE, k, scale=1 / b), p),
    ),
    "y_i ~ OrderedLogistic(b*t_i, [c1, c2, c3])": ({"y": GRADES, "t": T}, compute_ordinal_masses),
    "x ~ BetaBinomial(10, a, b)": (
        {"x": SUCCESSES},
        lambda a, b: stats.betabinom.pmf(SUCCESSES, 10, a, b),
    ),
    "f(x) = k/s*((x - a)/s)^(k - 1)*exp(-((x - a)/s)^k), x > a; k > 1; s > 0": (
        {"x": SHIFTED},
        lambda k, s, a: stats.weibull_min.pdf(SHIFTED, k, a, s),
    ),
}


@pytest.mark.parametrize("model", CASES)
def test_estimate_and_errors_match_finite_differences(model):
    data, compute_masses = CASES[model]
    fit = derive.mle(model).fit(**data)
    estimate, errors = np.array([*fit.params.values()]), np.array([*fit.stderr.values()])
    steps = np.diag(1e-3 * errors)

    def compute_loglik(point):
        return np.log(compute_masses(*point)).sum()

    def compute_score(point):
        return np.array([compute_loglik(point + h) - compute_loglik(point - h) for h in steps]) / 2

    hessian = np.array([compute_score(estimate + h) - compute_score(estimate - h) for h in steps])
    assert fit.loglik == pytest.approx(compute_loglik(estimate), rel=1e-10)
    assert abs(compute_score(estimate)).max() < 1e-6
    assert np.diag(np.linalg.inv(-hessian / 2e-6)) == pytest.approx(1, rel=5e-3)


def test_no_standard_errors_for_a_shape_below_minus_one_half():
    x = stats.genpareto(-0.7).ppf(np.arange(0.5, 200) / 200)
    fit = derive.mle("x ~ GeneralizedPareto(s, xi)").fit(x)
    assert fit.params["xi"] == pytest.approx(-0.7, abs=0.05)
    assert np.isnan(fit.stderr["xi"]) and "the support depends" in fit.notes[0]


def test_capture_recapture_is_the_lincoln_petersen_estimate():
    fit = derive.mle("x ~ Hypergeometric(N, 50, 40)").fit([7])
    assert fit.params["N"] == 50 * 40 // 7


def test_cloglog_link_reproduces_two_proportions():
    fit = derive.mle("y_i ~ Bernoulli(p_i); cloglog(p_i) = a + b*t_i").fit(
        y=[1, 0, 0, 0, 1, 1, 1, 0], t=[0, 0, 0, 0, 1, 1, 1, 1]
    )
    low, high = np.log(-np.log([0.75, 0.25]))
    assert fit.params == pytest.approx({"a": low, "b": high - low})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"l": [1, 3], "u": [2, 2]}, r"l\[1\] is 3"),
        ({"l": [1, 0], "u": [2, 0]}, r"u\[1\] is 0"),
        ({"l": [1, np.nan], "u": [2, 3]}, r"l\[1\] is nan"),
    ],
)
def test_invalid_interval_is_located(data, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.mle(INTERVAL.format("Weibull(k, s)")).fit(**data)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("x ~ ZeroInflated(Normal(m, v), p)", "support starts at 0"),
        ("x_i ~ IntervalCensored(Weibull(k, s), lower=l_i)", "both lower= and upper="),
        ("y_i ~ OrderedProbit(b*t_i, [2, 1])", "cutpoints must increase"),
        ("y_i ~ OrderedProbit(b*t_i, [c1, ..., c4])", "must be listed"),
        ("x ~ GEV(m, s, -2)", "greater than -1"),
    ],
)
def test_invalid_model_is_refused(model, message):
    with pytest.raises(derive.DeriveError, match=message):
        derive.mle(model)
