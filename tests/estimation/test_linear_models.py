"""Regressions with factors, several matrices or outputs, and models that condition on labels."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, optimize, special

import derive
from derive.models.binder import bind_model

generator = np.random.default_rng(1)
ROW_COUNT = 60
X, Z = generator.normal(size=(ROW_COUNT, 3)), generator.normal(size=(ROW_COUNT, 2))
T, W = generator.normal(size=ROW_COUNT), generator.uniform(0.5, 2, ROW_COUNT)
G, H = generator.integers(3, size=ROW_COUNT), generator.integers(2, size=ROW_COUNT)
Y = G + X @ [1, 2, -1] + generator.normal(size=ROW_COUNT)
OUTPUTS = X @ generator.normal(size=(3, 2)) + Z
DUMMIES, ONES = np.eye(3)[G], np.ones(ROW_COUNT)
V = linalg.toeplitz(0.6 ** np.arange(ROW_COUNT))
C = np.array([[2, 0.5], [0.5, 1]])
COUNTS = generator.poisson(np.exp(0.5 + G / 3 + H / 2))
DATA = {"X": X, "Z": Z, "t": T, "w": W, "g": G, "h": H, "y": Y, "Y": OUTPUTS, "V": V, "Q": C}
SOFTMAX = "y ~ Categorical(softmax(X*W)); matrix X"
GLS = "y ~ MVNormal(X*beta, V); matrix X; known V"
LDA = "y_i ~ Categorical(pi); x_i ~ MVNormal(mu[y_i], Sigma)"
GDA = "y ~ Bernoulli(phi); x | y=0 ~ MVNormal(mu_0, Sigma); x | y=1 ~ MVNormal(mu_1, Sigma)"
FIXED_EFFECTS = "y_i ~ Normal(a[g_i] + X*beta, v); matrix X"


@cache
def get_estimator(model):
    return (derive.map if bind_model(model, None).priors else derive.mle)(model)


def fit_parameters(model, form="closed", **values):
    estimator = get_estimator(model)
    assert (estimator.form, estimator.guarantee) == (form, "global")
    return estimator.fit(DATA | values).params


def assert_close(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def stack(parameters, names):
    return np.hstack([parameters[name] for name in names.split()])


@pytest.mark.parametrize(
    ("mean", "names", "columns"),
    [
        ("a[g_i] + X*beta", "a beta", [DUMMIES, X]),
        ("a[g_i] + b*t_i + X*beta", "a b beta", [DUMMIES, T, X]),
        ("a[g_i] + b[g_i]*t_i + X*beta", "a b beta", [DUMMIES, DUMMIES * T[:, None], X]),
        ("X*beta + Z*u", "beta u", [X, Z]),
        ("a + X*beta + Z*u", "a beta u", [ONES, X, Z]),
        ("a[g_i] + X*beta + Z*u", "a beta u", [DUMMIES, X, Z]),
    ],
)
@pytest.mark.parametrize(("variance", "weights"), [("v", ONES), ("v/w_i", W)])
def test_least_squares_matches_statsmodels(mean, names, columns, variance, weights):
    matrices = "X, Z" if "Z" in mean else "X"
    actual = fit_parameters(f"y_i ~ Normal({mean}, {variance}); matrix {matrices}")
    expected = sm.WLS(Y, np.column_stack(columns), weights).fit()
    assert_close(stack(actual, names), expected.params)
    assert_close(actual["v"], expected.ssr / ROW_COUNT)


def test_an_intercept_makes_the_first_level_the_reference():
    actual = fit_parameters("y_i ~ Normal(c + a[g_i] + X*beta, v); matrix X")
    expected = sm.OLS(Y, np.column_stack([ONES, DUMMIES[:, 1:], X])).fit().params
    assert_close(stack(actual, "c a beta"), np.insert(expected, 1, 0))


@pytest.mark.parametrize(
    ("model", "values"),
    [
        (FIXED_EFFECTS, {"X": np.column_stack([X, G / 10 + 0.1])}),
        ("y_i ~ Normal(a[g_i] + b*t_i + X*beta, 1); matrix X", {"t": G / 10 + 0.1}),
        ("y_i ~ Normal(a + b*t_i + X*beta, 1); matrix X", {"t": ONES / 10}),
        ("y ~ Normal(X*beta + Z*u, 1); matrix X, Z", {"Z": X[:, :2] / 3}),
        (GLS, {"X": np.column_stack([X, X[:, 0] / 3])}),
    ],
)
def test_dependent_columns_are_refused(model, values):
    with pytest.raises(derive.DeriveError, match="determine"):
        fit_parameters(model, **values)


@pytest.mark.parametrize(
    ("priors", "blocks", "centre"),
    [
        ("u ~ Normal(1, 1/4)", [np.zeros((3, 3)), 4 * np.eye(2)], [0, 0, 0, 1, 1]),
        ("beta ~ Normal(0, 3); u ~ Normal(0, 2)", [np.eye(3) / 3, np.eye(2) / 2], np.zeros(5)),
        ("u ~ MVNormal(0, Q)", [np.zeros((3, 3)), np.linalg.inv(C)], np.zeros(5)),
    ],
)
def test_priors_on_either_of_two_vectors(priors, blocks, centre):
    actual = fit_parameters(f"y ~ Normal(X*beta + Z*u, 2); {priors}; matrix X, Z; estimate beta, u")
    design, precision = np.column_stack([X, Z]), linalg.block_diag(*blocks)
    expected = np.linalg.solve(
        design.T @ design / 2 + precision, design.T @ Y / 2 + precision @ centre
    )
    assert_close(stack(actual, "beta u"), expected)


def test_a_prior_shrinks_level_effects():
    priors = "a ~ Normal(1, 1/4); estimate c, beta"
    actual = fit_parameters(f"y_i ~ Normal(c + a[g_i] + X*beta, 2); {priors}; matrix X")
    design, precision = np.column_stack([ONES, DUMMIES, X]), np.array([0, 4, 4, 4, 0, 0, 0])
    gram = design.T @ design / 2 + np.diag(precision)
    assert_close(stack(actual, "c a beta"), np.linalg.solve(gram, design.T @ Y / 2 + precision))


def test_two_factors_match_statsmodels():
    design = np.column_stack([DUMMIES, H, X])
    actual = fit_parameters("y_i ~ Normal(a[g_i] + b[h_i] + X*beta, v); matrix X", "implicit")
    assert_close(stack(actual, "a b beta"), np.insert(sm.OLS(Y, design).fit().params, 3, 0), 1e-6)
    actual = fit_parameters("y_i ~ Poisson(exp(a[g_i] + b[h_i]))", "implicit", y=COUNTS)
    expected = sm.GLM(COUNTS, design[:, :4], sm.families.Poisson()).fit(tol=1e-13).params
    assert_close(stack(actual, "a b"), np.insert(expected, 3, 0), 1e-6)


def test_logistic_regression_with_a_factor():
    actual = fit_parameters("h_i ~ Bernoulli(sigmoid(a[g_i] + X*beta)); matrix X", "implicit")
    expected = sm.Logit(H, np.column_stack([DUMMIES, X])).fit(disp=False).params
    assert_close(stack(actual, "a beta"), expected, 1e-6)


@pytest.mark.parametrize("variance", ["v", "v[g_i]"])
def test_a_regression_for_each_level(variance):
    actual = fit_parameters(f"y_i ~ Normal(a[g_i] + beta[g_i]^T x_i, {variance})", x=X)
    for level in range(3):
        expected = sm.OLS(Y[level == G], sm.add_constant(X[level == G])).fit().params
        assert_close([actual["a"][level], *actual["beta"][level]], expected)


def test_two_matrices_in_a_query():
    duckdb = pytest.importorskip("duckdb")
    table = pd.DataFrame(np.column_stack([Y, X, Z]), columns=list("yabcde"))
    query = get_estimator("y ~ Normal(X*beta + Z*u, 1); matrix X, Z").export(
        "sql", dialect="duckdb", table="runs", columns={"X": list("abc"), "Z": list("de")}
    )
    (row,) = duckdb.connect().register("runs", table).execute(query).fetchall()
    assert_close(row[:5], sm.OLS(Y, np.column_stack([X, Z])).fit().params)


def test_two_matrices_for_each_level():
    actual = fit_parameters("y_i ~ Normal(b[g_i]^T x_i + u[g_i]^T z_i, v)", x=X, z=Z)
    expected = sm.OLS(Y[G == 1], np.column_stack([X, Z])[G == 1]).fit().params
    assert_close(stack(actual, "b u")[1], expected)


def test_an_inner_product():
    assert_close(fit_parameters("y_i ~ Normal(b^T x_i, v)", x=X)["b"], sm.OLS(Y, X).fit().params)


def test_several_outputs_share_one_design():
    expected = np.linalg.lstsq(X, OUTPUTS)[0]
    residuals = OUTPUTS - X @ expected
    actual = fit_parameters("Y ~ Normal(X*B, v); matrix X, B")
    assert_close(actual["B"], expected)
    assert_close(actual["v"], np.mean(residuals**2))
    actual = fit_parameters("Y ~ MVNormal(X*B, Sigma); matrix X, B")
    assert_close(actual["B"], expected)
    assert_close(actual["Sigma"], residuals.T @ residuals / ROW_COUNT)
    actual = fit_parameters("Y ~ Normal(X*B, 2); B ~ Normal(0, 1); matrix X, B")
    assert_close(actual["B"], np.linalg.solve(X.T @ X + 2 * np.eye(3), X.T @ OUTPUTS))


def test_generalized_least_squares_matches_statsmodels():
    assert_close(fit_parameters(GLS)["beta"], sm.GLS(Y, X, V).fit().params)
    actual = fit_parameters("y ~ MVNormal(a + X*beta, s*V); matrix X; known V")
    expected = sm.GLS(Y, sm.add_constant(X), V).fit()
    assert_close(stack(actual, "a beta s"), [*expected.params, expected.ssr / ROW_COUNT])


@pytest.mark.parametrize("model", [FIXED_EFFECTS, GLS.replace("X*beta", "a + X*beta")])
def test_an_intercept_keeps_the_digits_of_distant_data(model):
    near = np.round(X * 64) / 64
    expected = fit_parameters(model, X=near)["beta"]
    assert_close(fit_parameters(model, X=near + 2.0**18)["beta"], expected, 1e-7)


def test_generalized_least_squares_with_a_prior():
    gram, right_side = (X.T @ np.linalg.solve(V, each) for each in (X, Y))
    actual = fit_parameters(f"{GLS}; beta ~ Normal(1, 1/4)")["beta"]
    assert_close(actual, np.linalg.solve(gram + 4 * np.eye(3), right_side + 4))


def test_discriminant_analysis():
    means = np.array([X[level == G].mean(0) for level in range(3)])
    actual = fit_parameters(LDA, x=X, y=G)
    assert_close(actual["pi"], DUMMIES.mean(0))
    assert_close(actual["mu"], means)
    assert_close(actual["Sigma"], np.cov((X - means[G]).T, bias=True))
    actual = fit_parameters(LDA.replace("Sigma", "Sigma[y_i]"), x=X, y=G)
    assert_close(actual["Sigma"], [np.cov(X[level == G].T, bias=True) for level in range(3)])


def test_discriminant_analysis_by_cases():
    means = np.array([X[level == H].mean(0) for level in range(2)])
    actual = fit_parameters(GDA, x=X, y=H)
    assert_close([actual["mu_0"], actual["mu_1"]], means)
    assert_close(actual["Sigma"], np.cov((X - means[H]).T, bias=True))


def test_a_class_without_rows_is_refused():
    with pytest.raises(derive.DeriveError, match="no row has"):
        fit_parameters(GDA, x=X, y=ONES)


@pytest.mark.parametrize(("prior", "extra"), [("", 0), ("; A ~ Dirichlet(3)", 2)])
@pytest.mark.parametrize(
    ("model", "pairs"),
    [("g_i ~ Categorical(A[h_i])", (H, G)), ("g_t ~ Categorical(A[g_{t-1}])", (G[:-1], G[1:]))],
)
def test_conditional_tables_are_proportions_of_counts(model, pairs, prior, extra):
    counts = np.full((pairs[0].max() + 1, 3), extra)
    np.add.at(counts, pairs, 1)
    assert_close(fit_parameters(model + prior)["A"], counts / counts.sum(1, keepdims=True))


def test_multinomial_naive_bayes_with_smoothing():
    counts = generator.poisson(2, size=(ROW_COUNT, 4))
    model = "g_i ~ Categorical(pi); x_i | g_i ~ Multinomial(theta[g_i])"
    for prior, extra in (("", 0), ("; theta ~ Dirichlet(2); estimate pi", 1)):
        totals = DUMMIES.T @ counts + extra
        actual = fit_parameters(model + prior, x=counts)["theta"]
        assert_close(actual, totals / totals.sum(1, keepdims=True))


def test_softmax_regression_matches_statsmodels():
    expected = sm.MNLogit(G, sm.add_constant(X)).fit(disp=False).params
    actual = fit_parameters(SOFTMAX.replace("X*W", "b + X*W"), "implicit", y=G)
    assert_close(np.vstack([actual["b"], actual["W"]]), np.insert(expected, 0, 0, axis=1), 1e-6)


def test_softmax_regression_with_a_ridge_prior_matches_an_optimizer():
    def compute_cost(flat):
        return flat @ flat - np.sum(DUMMIES * special.log_softmax(X @ flat.reshape(3, 3), axis=1))

    actual = fit_parameters(f"{SOFTMAX}; W ~ Normal(0, 1/2)", "implicit", y=G)["W"]
    assert_close(actual.ravel(), optimize.minimize(compute_cost, np.zeros(9)).x, 1e-4)


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (SOFTMAX, r"X^{\top} (Y - P)"),
        (GLS, r"(X^{\top} V^{-1} X)^{-1} X^{\top} V^{-1} y"),
        (GLS, r"mean $X \beta$"),
        (FIXED_EFFECTS, r"\bar{y}_k - \bar{X}_k^{\top} \beta"),
        (FIXED_EFFECTS.replace(", v)", ", v/w_i)"), r"\operatorname{onehot}(g_i)^{\top}"),
    ],
)
def test_pages_are_in_textbook_notation(model, line):
    assert line in get_estimator(model).latex()


@pytest.mark.parametrize("model", [SOFTMAX, GLS, GDA])
def test_the_checker_confirms_the_page(model):
    verdicts = {claim.verdict for claim in derive.check(get_estimator(model).latex()).claims}
    assert "wrong" not in verdicts
    assert verdicts & {"proved", "tested"}
