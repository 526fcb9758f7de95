"""Estimates with no closed form: the highest maximum, or an honest reason why there is none."""

from functools import cache

import numpy as np
import pytest
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_hess

import derive

mle, posterior = cache(derive.mle), cache(derive.map)
STUDENT = "x ~ StudentT(nu, mu, s)"
LOGISTIC = "y_i ~ Bernoulli(sigmoid(a + b*t_i))"


@pytest.fixture
def random():
    return np.random.default_rng(3)


@pytest.mark.parametrize("model", [STUDENT, "x ~ Cauchy(mu, s)", "x ~ Gumbel(mu, s)"])
@pytest.mark.parametrize(("shift", "scale"), [(1000, 1), (1e8, 1), (0, 1e-12), (-3e15, 1e12)])
def test_the_fit_follows_a_shift_and_a_rescaling(model, shift, scale, random):
    x = random.standard_t(3, 80)
    plain, moved = (mle(model).fit(data).params for data in (x, shift + scale * x))
    moved["mu"], moved["s"] = (moved["mu"] - shift) / scale, moved["s"] / scale
    assert moved == pytest.approx(plain, abs=1e-6)


def test_a_covariate_may_lie_far_from_zero(random):
    t = random.integers(0, 10, 200).astype(float)
    y = random.binomial(1, special.expit(0.5 * t - 2))
    near, far = (mle(LOGISTIC).fit(y=y, t=t + shift) for shift in (0, 1.7e9))
    assert far.unique
    assert far.params["b"] == pytest.approx(near.params["b"], rel=1e-6)


def test_global_maximum_is_found(random):
    for _ in range(15):
        x = np.concatenate(
            [random.normal(c, 1, random.integers(1, 6)) for c in random.uniform(-300, 300, 8)]
        )
        grid = (x[:, None] + np.linspace(-1, 1, 41)).ravel()
        best = stats.cauchy.logpdf(x, grid[:, None]).sum(axis=1).max()
        assert mle("x ~ Cauchy(mu, 1)").fit(x).loglik >= best - 1e-9


@pytest.mark.parametrize("centre", [9.0, 60.0])
def test_conflicting_prior_adds_a_local_maximum(centre):
    x = np.array([-0.4, 0.1, 0.5])
    grid = np.linspace(-5, 65, 70_001)
    heights = stats.cauchy.logpdf(x, grid[:, None]).sum(1) + stats.cauchy.logpdf(grid, centre, 1e-3)
    fit = posterior("x ~ Cauchy(mu, 1); mu ~ Cauchy(m, 1/1000)").fit(x, m=centre)
    assert fit.params["mu"] == pytest.approx(grid[heights.argmax()], abs=1e-3)


def test_two_equal_maxima_are_not_called_unique():
    fit = mle("x ~ Cauchy(mu, 1)").fit([-5, 5])
    assert abs(fit.params["mu"]) == pytest.approx(np.sqrt(24))
    assert not fit.unique


def test_a_large_sample_agrees_with_its_score_equations(random):
    x = random.standard_cauchy(50_000) * 3 + 40
    z = (x - (fit := mle("x ~ Cauchy(mu, s)").fit(x)).params["mu"]) / fit.params["s"]
    assert [np.mean(z / (1 + z**2)), np.mean(1 / (1 + z**2))] == pytest.approx([0, 0.5], abs=1e-10)


def test_a_power_of_large_data_does_not_overflow(random):
    x = random.weibull(40, 100)
    plain, large = (mle("x ~ Weibull(k, s)").fit(data).params for data in (x, x * 1e30))
    assert large == pytest.approx({"k": plain["k"], "s": plain["s"] * 1e30}, rel=1e-9)


def test_maximum_on_closed_bound_is_returned(random):
    x = random.gamma(0.5, 1, 50)
    assert mle("x ~ Gamma(k, b); k >= 2").fit(x).params == {
        "k": 2,
        "b": pytest.approx(2 / x.mean()),
    }


def test_integer_parameter_is_the_best_integer():
    x = np.array([16, 18, 22, 25, 27, 21, 20, 23])
    trials = np.arange(27, 400)[:, None]
    best = trials[stats.binom.logpmf(x, trials, x.mean() / trials).sum(axis=1).argmax(), 0]
    assert mle("x ~ Binomial(m, p); estimate m").fit(x).params["m"] == best


def test_maximum_on_active_constraint():
    t, y = np.arange(6.0), np.array([0, 0, 0, 1, 5, 9])
    fit = mle("y_i ~ Poisson(a + b*t_i); a >= 0").fit(y=y, t=t)
    assert fit.params == pytest.approx({"a": 0, "b": y.sum() / t.sum()}, abs=1e-7)


def test_least_absolute_deviations_agree_with_a_linear_programme(random):
    t = random.normal(size=31)
    y = 1 + 2 * t + random.laplace(size=31)
    equations = np.column_stack([np.ones(31), t, np.eye(31), -np.eye(31)])
    bounds = [(None, None)] * 2 + [(0, None)] * 62
    best = optimize.linprog([0, 0] + [1] * 62, A_eq=equations, b_eq=y, bounds=bounds)
    fit = mle("y_i ~ Laplace(a + b*t_i, s)").fit(y=y, t=t)
    assert fit.params == pytest.approx({"a": best.x[0], "b": best.x[1], "s": best.fun / 31})
    assert fit.unique
    assert not mle("y_i ~ Laplace(a + b*t_i, s)").fit(y=[0, 1, 0, 1], t=[0, 0, 1, 1]).unique


@pytest.mark.parametrize("model", ["y_i ~ Laplace(a*t_i + b, s)", "y ~ Laplace(X*b, s); matrix X"])
def test_a_kinked_fit_follows_the_units_of_the_data(model, random):
    t = random.normal(size=25)
    y, data = t + random.laplace(size=25), {"t": t, "X": np.column_stack([np.ones(25), t])}
    plain = mle(model).fit({"y": y, **data}).params["b"]
    for unit in (1e-12, 1e12):
        assert mle(model).fit({"y": y * unit, **data}).params["b"] / unit == pytest.approx(plain)


def test_the_lasso_meets_its_optimality_conditions_with_exact_zeros(random):
    X = random.normal(size=(30, 40))
    y = X[:, :3] @ [3, -2, 1] + random.normal(size=30)
    model = "y ~ Normal(X*beta, 1); beta ~ Laplace(0, b); matrix X"
    beta = posterior(model).fit(y=y, X=X, b=0.1).params["beta"]
    pull, active = X.T @ (y - X @ beta), beta != 0
    assert 3 <= active.sum() < 20
    assert pull[active] == pytest.approx(10 * np.sign(beta[active]), abs=1e-6)
    assert abs(pull[~active]).max() < 10


@pytest.mark.parametrize(
    ("model", "data", "direction"),
    [
        (LOGISTIC, {"y": [0, 0, 1, 1], "t": [1, 2, 3, 4]}, "b → ∞"),
        (LOGISTIC, {"y": [1, 1, 1, 0, 0], "t": [1, 2, 3, 3, 4]}, "b → −∞"),
        ("x ~ NegativeBinomial(r, p)", {"x": [2, 3, 2, 3, 4, 2, 3]}, "r → ∞"),
        ("x ~ Binomial(m, p); estimate m", {"x": [0, 1, 9, 2, 14]}, "m → ∞"),
        (STUDENT, {"x": np.linspace(0, 1, 40)}, "nu → ∞"),
        ("x ~ Cauchy(mu, s)", {"x": [2, 2, 2, 2, 5, 9]}, "s → 0"),
        ("x ~ Gamma(k, b)", {"x": [0.1] * 3}, "∞"),
        ("x ~ Weibull(k, s)", {"x": [0.1] * 3}, "∞"),
        ("x ~ Beta(a, b)", {"x": [0.1] * 3}, "∞"),
    ],
)
def test_divergence_direction_is_named(model, data, direction):
    with pytest.raises(derive.NoMaximum, match=direction):
        mle(model).fit(data)


def test_weak_prior_prevents_divergence():
    model = "y_i ~ Bernoulli(sigmoid(b*t_i)); b ~ Normal(0, v)"
    root = optimize.brentq(lambda b: 2 * special.expit(-b) - b / 1e12, 1, 100)
    assert posterior(model).fit(y=[0, 1], t=[-1, 1], v=1e12).params["b"] == pytest.approx(
        root, 1e-4
    )


def test_a_flat_ridge_is_not_called_unique(random):
    t = random.normal(size=50)
    X, y = np.column_stack([np.ones(50), t, 2 * t]), random.binomial(1, special.expit(t))
    fit = mle("y ~ Bernoulli(sigmoid(X*beta)); matrix X").fit(y=y, X=X)
    assert not fit.unique
    assert "beta[1], beta[2]" in fit.notes[0]
    assert fit.loglik == pytest.approx(mle(LOGISTIC).fit(y=y, t=t).loglik)


@pytest.mark.parametrize(
    ("family", "reference", "options", "convert"),
    [
        ("Normal(a, sd=b)", stats.norm, {}, lambda a, b: (a, b)),
        ("Gamma(a, scale=b)", stats.gamma, {"floc": 0}, lambda a, b: (a, 0, b)),
        ("Weibull(a, b)", stats.weibull_min, {"floc": 0}, lambda a, b: (a, 0, b)),
    ],
)
def test_censored_samples_agree_with_scipy(family, reference, options, convert, random):
    life = random.gamma(4, 2, 60)
    x, seen = np.minimum(life, 10), life < 10
    fit = mle(f"x_i ~ Censored({family}, observed=d_i)").fit(x=x, d=seen)
    theirs = reference.fit(stats.CensoredData.right_censored(x, ~seen), **options)
    assert convert(**fit.params) == pytest.approx(theirs, rel=1e-4)


def test_a_truncated_gamma_has_the_errors_of_its_observed_information(random):
    x = random.gamma(3, 2, 40) + 1
    fit = mle("x ~ Truncated(Gamma(k, b), lower=1)").fit(x)

    def loglik(point):
        distribution = stats.gamma(point[0], scale=1 / point[1])
        return (distribution.logpdf(x) - distribution.logsf(1)).sum()

    hessian = approx_hess(np.array(list(fit.params.values())), loglik)
    expected = np.sqrt(np.diag(np.linalg.inv(-hessian)))
    assert list(fit.stderr.values()) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "distribution",
    [
        "Normal(sign(theta), 1)",
        "Normal(max(theta, 0), 1)",
        "Normal(max(theta, 0)^2, v)",
        "Cauchy(max(theta, 0), s)",
        "Logistic(max(theta, 0.3), s)",
    ],
)
def test_a_plateau_is_not_called_no_maximum(distribution):
    with pytest.raises(derive.DeriveError, match="stays there as theta → −∞") as caught:
        mle(f"x ~ {distribution}").fit([-2.1, -1.7, -2.4, -1.9])
    assert not isinstance(caught.value, derive.NoMaximum)


@pytest.mark.parametrize(
    "distribution",
    ["Normal(tanh(theta), 1)", "Cauchy(sigmoid(theta), 1)", "Laplace(sigmoid(theta), 1)"],
)
@pytest.mark.parametrize(("side", "direction"), [(1, "theta → ∞"), (-1, "theta → −∞")])
def test_asymptote_is_no_maximum(distribution, side, direction, random):
    with pytest.raises(derive.NoMaximum, match=direction):
        mle(f"x ~ {distribution}").fit(random.normal(2 * side, 0.1, 20))


@pytest.mark.parametrize("unit", [1, 1e-9, 1e6])
@pytest.mark.parametrize("zero_row", [0, 0.02])
def test_a_search_does_not_start_on_a_pole(unit, zero_row):
    t = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2) - zero_row
    y = [76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200]
    (a, b), _ = optimize.curve_fit(lambda t, a, b: a * t / (b + t), t, y, (200, 0.1), ftol=1e-14)
    found = mle("y_i ~ Normal(a*t_i/(b + t_i), v)").fit(y=y, t=t * unit).params
    assert (found["a"], found["b"] / unit) == pytest.approx((a, b), rel=1e-5)


@pytest.mark.parametrize("outside", ["|mu| >= 1", "mu^2 >= 1"])
@pytest.mark.parametrize("x", [[0.1, 0.5], [-1e-4, -2e-4], [3, -0.9, -0.9, -0.9, -0.9], [2, 3]])
def test_the_maximum_may_lie_where_none_of_the_data_do(outside, x):
    estimator = mle(f"x ~ Normal(mu, 1); {outside}")
    nearest = np.sign(np.mean(x)) * max(abs(np.mean(x)), 1)
    assert estimator.fit(x).params["mu"] == pytest.approx(nearest)
    assert "subject to" in estimator.steps[0].text


@pytest.mark.parametrize("unit", [1, 365, 1e-4])
def test_a_rate_starts_in_the_units_of_the_data(unit, random):
    ages = stats.gompertz.rvs(0.001, scale=11, size=60, random_state=random)
    shape, _, scale = stats.gompertz.fit(ages, 0.001, floc=0, scale=11)
    model = "f(x) = a*exp(b*x)*exp(-a/b*(exp(b*x) - 1)), x > 0; a > 0; b > 0"
    a, b = mle(model).fit(ages * unit).params.values()
    assert (a / b, 1 / b / unit) == pytest.approx((shape, scale), rel=1e-3)


def test_estimate_on_active_constraint_has_no_standard_error():
    ordered = mle("x_i ~ Normal(a, 1); y_i ~ Normal(b, 1); a <= b")
    errors = ordered.fit(x=[2, 3, 1, 2], y=[1, 2, 2, 3], by=[0, 0, 1, 1]).stderr["a"]
    assert errors == pytest.approx([np.nan, np.sqrt(1 / 2)], nan_ok=True)
    line = mle("y_i ~ Poisson(a + b*t_i)")
    assert np.isnan(line.fit(y=[0, 0, 0, 1, 5, 9], t=range(6)).stderr["a"])
    assert line.fit(y=[4, 9], t=[0, 1]).stderr["a"] == pytest.approx(2)


@pytest.mark.parametrize(("family", "rate"), [("Poisson", 300), ("Bernoulli", 0.5)])
def test_coefficient_vector_starts_at_a_feasible_point(family, rate, random):
    X = np.column_stack([random.uniform(-1, 1, 200), np.ones(200)])
    mean = X @ [0.3 * rate, rate]
    y = random.poisson(mean) if family == "Poisson" else random.binomial(1, mean)
    mean = X @ mle(f"y ~ {family}(X*beta); matrix X").fit(y=y, X=X).params["beta"]
    variance = mean if family == "Poisson" else mean * (1 - mean)
    assert X.T @ ((y - mean) / variance) == pytest.approx([0, 0], abs=1e-6)


def test_doses_from_zero_to_saturating():
    t, y = np.array([0, 1, 2, 3, 4, 2e5]), [0, 0, 1, 0, 1, 1]
    fit = mle("y_i ~ Bernoulli(1 - exp(-r*t_i))").fit(y=y, t=t)
    rate = optimize.brentq(lambda r: 2 / np.expm1(2 * r) + 4 / np.expm1(4 * r) - 4, 0.01, 9)
    information = np.sum(t[1:5] ** 2 / np.expm1(rate * t[1:5]))
    assert (fit.params["r"], fit.stderr["r"]) == pytest.approx((rate, information**-0.5))


def test_a_row_with_no_dose_changes_nothing_if_it_has_no_count():
    rates = mle("y_i ~ Poisson(a*t_i + b*u_i)")
    columns = {"t": [0, 1, 0, 1], "u": [0, 0, 2, 0]}
    assert rates.fit(columns, y=[0, 4, 5, 6]).params == pytest.approx({"a": 5, "b": 2.5})
    with pytest.raises(derive.DeriveError, match="at which these data are possible"):
        rates.fit(columns, y=[1, 4, 5, 6])
