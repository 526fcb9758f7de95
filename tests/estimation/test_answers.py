"""Known formulas, edges, and the honest non-answers."""

import numpy as np
import pytest
import sympy

import derive


def test_the_map_of_a_normal_mean_is_the_precision_weighted_average():
    estimator = derive.map("x ~ Normal(theta, sigma^2); theta ~ Normal(mu, 1)")
    n, sigma, mu, x = *sympy.symbols("n sigma mu"), sympy.IndexedBase("x")
    found = estimator.expr["theta"].subs(n, 3).doit()
    assert sympy.cancel(found - (x[1] + x[2] + x[3] + sigma**2 * mu) / (3 + sigma**2)) == 0
    (average,) = [step for step in estimator.steps if step.rule == "Weighted average"]
    assert r"\frac{n}{n + \sigma^2}" in average.lines[0] and r"\to \infty" in average.text


def test_a_sum_inside_a_sum_gets_its_own_index():
    variance = derive.mle("x ~ Normal(mu, v)").expr["v"].subs(sympy.Symbol("n"), 3).doit()
    x = sympy.IndexedBase("x")
    assert variance.subs({x[1]: 1, x[2]: 2, x[3]: 6}) == sympy.Rational(14, 3)


@pytest.mark.parametrize(
    ("model", "data", "expected"),
    [
        ("x ~ Bernoulli(p)", [1, 1, 1], {"p": 1}),
        ("x ~ Poisson(r)", [0, 0], {"r": 0}),
        ("x ~ Geometric(p)", [1, 1], {"p": 1}),
        ("x ~ Normal(m, v)", 1e9 + np.arange(1, 5), {"m": 1e9 + 2.5, "v": 1.25}),
        ("x ~ Normal(k, 1); k in {0, 1, 2, ...}", [1.2, 2.1], {"k": 2}),
        ("x ~ DiscreteUniform(a, b)", [4, 9, 6], {"a": 4, "b": 9}),
        ("x ~ Bernoulli(sigmoid(z)); -3 <= z <= 3", [1, 1], {"z": 3}),
        ("x ~ Normal(t, t)", [1e-9, -1e-9], {"t": 1e-18}),
    ],
)
def test_estimates_at_the_edges(model, data, expected):
    assert derive.mle(model).fit(data).params == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("model", "data", "way"),
    [
        ("x ~ Normal(m, v)", [0.1, 0.1, 0.1], "v → 0"),
        ("x ~ Exponential(r)", [0, 0], "r → ∞"),
        ("x ~ Bernoulli(sigmoid(z))", [1, 1], "z → ∞"),
        ("x ~ Normal(m, 1); m > 0", [-1, -2], "m → 0"),
        ("x ~ Pareto(m, a)", [3, 3], "a → ∞"),
        ("x ~ Truncated(Poisson(r), lower=1)", [1, 1, 1], "r → 0"),
    ],
)
def test_no_maximum_says_which_way_the_likelihood_runs(model, data, way):
    with pytest.raises(derive.NoMaximum, match=way):
        derive.mle(model).fit(data)


def test_a_posterior_with_a_pole_has_no_mode():
    with pytest.raises(derive.NoMaximum, match="p → 1"):
        derive.map("x ~ Bernoulli(p); p ~ Beta(1/2, 1/2)").fit([1, 1, 1])


@pytest.mark.parametrize(
    ("model", "data", "low", "high"),
    [
        ("x ~ Uniform(t - 1, t + 1)", [0.5, 1.5], 0.5, 1.5),
        ("x ~ Laplace(t, 2)", [1, 2, 5, 9], 2, 5),
        ("x ~ Normal(t, 1); t in {0, 1, 2, ...}", [1, 2], 1, 2),
    ],
)
def test_several_maxima_are_reported(model, data, low, high):
    fit = derive.mle(model).fit(data)
    assert not fit.unique and low <= fit.params["t"] <= high


@pytest.mark.parametrize(
    ("model", "combination"),
    [
        ("x ~ Normal(a - b, v)", "a − b"),
        ("x ~ Poisson(a*b); a > 0; b > 0", "ab"),
        ("y_i ~ Normal(c + a*t_i + b*t_i, 1)", "a + b"),
        ("x ~ Normal(0, u + v); u > 0; v > 0", "u + v"),
    ],
)
def test_an_unidentifiable_model_names_what_is_determined(model, combination):
    estimator = derive.mle(model)
    assert estimator.form == "unidentifiable"
    assert estimator.reason.replace(" ", "").endswith(f"through{combination.replace(' ', '')}.")


def test_the_gamma_shape_solves_the_textbook_equation():
    estimator = derive.mle("x ~ Gamma(k, b)")
    assert (estimator.form, estimator.guarantee) == ("implicit", "global")
    assert (
        r"\log k - \psi(k) = \log \bar{x} - \frac{1}{n} \sum_{i=1}^n \log x_i" in estimator.latex()
    )


def test_several_peaks_get_only_a_numerical_guarantee():
    assert derive.mle("x ~ Cauchy(m, 1)").guarantee == "numerical"


def test_a_tower_of_exponentials_is_refused_before_it_is_evaluated():
    with pytest.raises(derive.DeriveError, match="1,000 digits"):
        derive.mle("x ~ Normal(m*sin(exp(exp(20))), 1)")


def test_the_covariance_in_sympy_holds_no_parameter():
    covariance = derive.mle("x ~ MVNormal(mu, Sigma)").expr["Sigma"]
    assert {str(base) for base in covariance.atoms(sympy.IndexedBase)} == {"x"}


def test_a_median_stays_inside_an_open_range():
    fit = derive.mle("x ~ Laplace(m, 1); m > 0").fit([-9, 1])
    assert 0 < fit.params["m"] <= 1 and not fit.unique


def test_a_pole_that_no_data_can_mend_is_refused_at_once():
    with pytest.raises(derive.NoMaximum, match=r"has no maximum: .* t → 0"):
        derive.map("x ~ Normal(t, 1); t ~ Gamma(1/2, 1)")


def test_an_edge_that_curves_in_the_natural_parameters_proves_nothing():
    assert derive.mle("x ~ Beta(1/a, 1/b); a + b >= 3").guarantee == "numerical"


def test_the_slope_of_a_gamma_tail_is_written_as_maths():
    page = derive.mle("x_i ~ Censored(Gamma(k, b), observed=d_i)").latex(full=True)
    assert r"\operatorname{dP}(k, b x_i)" in page and "Derivative" not in page


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("x ~ Binomial(m, 1)", "no finite log"),
        ("x ~ Normal(m, I(m > 0))", "changes its formula"),
        ("x ~ Normal(a, b); a < b; b < a", "contradicts"),
        ("x ~ Normal(m, 1); m != m", "unsatisfiable"),
        ("x ~ Normal(m, 1); m in {1}", "can only be 1"),
        ("x ~ Normal(m, 1); x integer", "no separate values"),
        ("x_i ~ Normal(y_i, v); y_i ~ Normal(x_i, v)", "dependency cycle"),
        ("y_i ~ Normal(b*t_i, 1); t_i <= y_{i-1}", "earlier value"),
        ("P(X=0) = a; P(X=1) = b; P(X=2) = c; P(X=3) = 1 - a - b - 2*c", "depends on c"),
    ],
)
def test_a_degenerate_model_is_refused(model, cause):
    with pytest.raises(derive.DeriveError, match=cause):
        derive.mle(model)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("y ~ Normal(X*e, 1); matrix X", ["e"]),
        ("y ~ Normal(pi*b, 1); matrix pi", ["b"]),
        ("P(x) = p*(1 - p)^x, x >= 0; x integer", ["p"]),
        ("x ~ Normal(m, max(2000, 3000))", ["m"]),
    ],
)
def test_unusual_spellings_are_read(model, names):
    assert list(derive.mle(model).expr) == names


@pytest.mark.parametrize("counts", [(0, 5, 0), (0, 0, 5), (0, 2, 3, 0), (0, 0, 3, 0), (1, 2, 3, 4)])
def test_named_cells_are_the_shares_of_their_counts(counts):
    names = "abc"[: len(counts) - 1]
    estimator = derive.mle(f"x ~ Multinomial([{', '.join(names)}, 1 - {' - '.join(names)}])")
    shares = dict(zip(names, np.divide(counts, sum(counts)), strict=False))
    assert estimator.fit(counts).params == pytest.approx(shares, rel=1e-14, abs=0)
    with pytest.raises(derive.DeriveError, match="do not determine"):
        estimator.fit([0] * len(counts))


def test_a_uniform_step_is_the_longest_one_taken():
    x = [0.3, 1.1, -0.9, -0.2]
    fit = derive.mle("x_i ~ Uniform(x_{i-1} - t, x_{i-1} + t)").fit(x)
    assert fit.params["t"] == pytest.approx(abs(np.diff(x)).max())
    assert fit.loglik == pytest.approx(-3 * np.log(4))
    assert "the support depends on t" in str(fit)


@pytest.mark.parametrize(
    ("term", "column"),
    [("max(t_i - 50, 0)", lambda t: np.maximum(t - 50, 0)), ("I(t_i > 50)", lambda t: t > 50)],
)
def test_a_slope_that_acts_only_past_a_corner_is_identifiable(term, column):
    t, y = np.arange(0.0, 100, 12), [1, 3, 2, 4, 3, 9, 12, 19, 22]
    expected = np.linalg.lstsq(np.column_stack([np.ones(9), column(t)]), y)[0]
    found = derive.mle(f"y_i ~ Normal(a + b*{term}, v)").fit(y=y, t=t).params
    assert [found["a"], found["b"]] == pytest.approx(expected)
    text = derive.mle(f"y_i ~ Normal(a + c + b*{term}, v)").steps[-1].text
    assert "determine $a$ and $c$ separately" in text


def test_a_jump_in_a_parameter_is_refused():
    with pytest.raises(derive.DeriveError, match="changes its formula"):
        derive.mle("x ~ Normal(I(theta > 3), 1)")
