"""Vector and matrix parameters: estimates against NumPy and statsmodels, and their pages."""

from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import derive
from derive.algebra.evaluation import evaluate_precisely
from derive.algebra.sums import reduce_sums
from derive.estimation.objective import collect_assumptions, get_plates
from derive.estimation.problem import Problem
from derive.estimation.strategies.arrays.predictor import find_predictor
from derive.models.binder import bind_model

random = np.random.default_rng(0)
N = 40
X, T, NOISE = random.normal(size=(N, 3)), *random.normal(size=(2, N))
Y, W = 3 + X @ [1, 2, -1] + NOISE, random.uniform(0.5, 2, N)
S, M = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1.5]]), np.array([1.0, 0, 2])
ONES = np.ones(N)
OLS = "y ~ Normal(X*beta, v); matrix X"
inv = np.linalg.inv


@cache
def get_estimator(model):
    return (derive.map if bind_model(model, None).priors else derive.mle)(model)


def fit_parameters(model, form="closed", guarantee="global", **values):
    assert (get_estimator(model).form, get_estimator(model).guarantee) == (form, guarantee)
    return get_estimator(model).fit(values).params


def assert_close(actual, expected, tolerance=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def solve_ridge(design, target, penalties, centre=0):
    pull = np.diag(penalties * np.ones(design.shape[1]))
    prior = pull @ (centre * np.ones(design.shape[1]))
    return np.linalg.solve(design.T @ design + pull, design.T @ target + prior)


def test_probabilities_are_proportions_including_zero():
    assert_close(fit_parameters("c ~ Multinomial(p)", c=[3, 0, 1])["p"], [0.75, 0, 0.25])
    assert_close(fit_parameters("y ~ Categorical(p)", y=[0, 3, 3, 1])["p"], [0.25, 0.25, 0, 0.5])


def test_a_dirichlet_prior_adds_to_the_counts():
    model = "y ~ Categorical(p); p ~ Dirichlet(alpha)"
    assert_close(
        fit_parameters(model, y=[0, 0, 1], alpha=[0.5, 3, 1])["p"], [1.5 / 4.5, 3 / 4.5, 0]
    )
    with pytest.raises(derive.NoMaximum, match="without bound"):
        fit_parameters(model, y=[0, 0, 1], alpha=[2, 2, 0.5])


def test_no_counts_determine_no_probabilities():
    with pytest.raises(derive.DeriveError, match="do not determine"):
        fit_parameters("c ~ Multinomial(p)", c=[0, 0])


def test_logits_have_a_reference_level_unless_they_have_a_prior():
    assert "z_1 = 0" in get_estimator("c ~ Multinomial(softmax(z))").latex()
    z = fit_parameters("c ~ Multinomial(softmax(z)); z ~ Normal(0, 1)", "implicit", c=[5, 0, 2])[
        "z"
    ]
    assert_close([5, 0, 2] - 7 * np.exp(z) / np.exp(z).sum(), z, 1e-7)


def test_least_squares_with_its_variance():
    actual, expected = fit_parameters(OLS, X=X, y=Y), sm.OLS(Y, X).fit()
    assert_close(actual["beta"], expected.params)
    assert_close(actual["v"], expected.ssr / N)


def test_weights_an_offset_and_two_scalars():
    model = "y_i ~ Normal(o_i + a + b*t_i + X*beta, v/w_i); matrix X"
    actual = fit_parameters(model, X=X, y=Y, t=T, w=W, o=W**2)
    expected = sm.WLS(Y - W**2, np.column_stack([ONES, T, X]), W).fit()
    assert_close([actual["a"], actual["b"], *actual["beta"]], expected.params)
    assert_close(actual["v"], expected.ssr / N)


def test_an_intercept_keeps_the_digits_of_distant_data():
    model = "y ~ Normal(a + X*beta, 1); matrix X"
    near = np.round(X * 64) / 64
    assert_close(
        fit_parameters(model, X=near + 2.0**30, y=Y)["beta"],
        fit_parameters(model, X=near, y=Y)["beta"],
        1e-8,
    )


def test_rows_may_be_scaled_by_a_covariate():
    actual = fit_parameters("y_i ~ Normal(2*t_i*X*beta, 1); matrix X", X=X, y=Y, t=T)
    assert_close(actual["beta"], solve_ridge(2 * T[:, None] * X, Y, 0))


def test_two_groups_pool_their_scatter():
    actual = fit_parameters(
        "x_i ~ MVNormal(a, Sigma); y_j ~ MVNormal(b, Sigma)", x=X[:15], y=X[15:] + 5
    )
    scatters = [len(group) * np.cov(group.T, bias=True) for group in (X[:15], X[15:])]
    assert_close(actual["Sigma"], sum(scatters) / N)
    actual = fit_parameters(
        "x_i ~ MVNormal(a, Sigma); y_j ~ MVNormal(a, Sigma)", x=X[:15], y=X[15:]
    )
    assert_close(actual["Sigma"], np.cov(X.T, bias=True))


def test_probabilities_that_must_be_positive_need_every_count():
    with pytest.raises(derive.NoMaximum):
        fit_parameters("c ~ Multinomial(p); p > 0", c=[3, 0, 1])


@pytest.mark.parametrize("model", ["y ~ Categorical(p); p >= 1/5", "x ~ MVNormal(m, S); m >= 0"])
def test_what_cannot_be_searched_is_refused(model):
    with pytest.raises(derive.DeriveError, match="cannot"):
        get_estimator(model)


def test_a_transformed_response_is_least_squares_too():
    actual = fit_parameters("y ~ LogNormal(X*beta, v); matrix X", X=X, y=np.exp(Y))
    assert_close(actual["beta"], solve_ridge(X, Y, 0))


@pytest.mark.parametrize(
    ("model", "matrix"),
    [
        (OLS, np.column_stack([X, X[:, 0] - X[:, 1]])),
        ("y ~ Normal(a + X*beta, 1); matrix X", np.column_stack([X, ONES / 10])),
        ("y_i ~ Normal(a*t_i + X*beta, 1); matrix X", np.column_stack([X, T / 3])),
    ],
)
def test_dependent_columns_are_refused(model, matrix):
    with pytest.raises(derive.DeriveError, match="determine"):
        fit_parameters(model, X=matrix, y=Y, t=T)


def test_an_exact_fit_has_no_maximum():
    with pytest.raises(derive.NoMaximum):
        fit_parameters(OLS, X=X, y=X @ [0.1, 0.2, 0.3])


def test_ridge_with_a_prior_mean_and_more_columns_than_rows():
    model = "y ~ Normal(X*beta, v); beta ~ Normal(m, u); matrix X"
    actual = fit_parameters(model, X=X[:2], y=Y[:2], v=2, u=0.5, m=1.5)
    assert_close(actual["beta"], solve_ridge(X[:2], Y[:2], 4, 1.5))


def test_ridge_with_priors_on_scalars():
    priors = "a ~ Normal(1, 4); b ~ Normal(-1, 1/10); beta ~ Normal(0, 1/2)"
    actual = fit_parameters(
        f"y_i ~ Normal(a + b*t_i + X*beta, 2); {priors}; matrix X", X=X, y=Y, t=T
    )
    expected = solve_ridge(np.column_stack([ONES, T, X]), Y, [0.5, 20, 4, 4, 4], [1, -1, 0, 0, 0])
    assert_close([actual["a"], actual["b"], *actual["beta"]], expected)


def test_ridge_with_a_conjugate_prior_on_the_variance():
    model = "y ~ Normal(X*beta, v); beta ~ Normal(0, v/4); v ~ InverseGamma(2, 3); matrix X"
    actual, beta = fit_parameters(model, X=X, y=Y), solve_ridge(X, Y, 4)
    assert_close(actual["beta"], beta)
    assert_close(actual["v"], (np.sum((Y - X @ beta) ** 2) + 4 * beta @ beta + 6) / (N + 3 + 6))


def test_independent_priors_on_coefficients_and_variance_are_searched():
    model = "y ~ Normal(X*beta, v); beta ~ Normal(0, 1); v ~ InverseGamma(2, 3); matrix X"
    actual = fit_parameters(model, "implicit", "numerical", X=X, y=Y)
    assert_close(actual["beta"], solve_ridge(X, Y, actual["v"]), 1e-6)
    assert_close(actual["v"], (np.sum((Y - X @ actual["beta"]) ** 2) + 6) / (N + 6), 1e-6)


def test_a_correlated_prior_on_coefficients():
    actual = fit_parameters(
        "y ~ Normal(X*beta, 2); beta ~ MVNormal(m, S); matrix X", X=X, y=Y, m=M, S=S
    )
    assert_close(actual["beta"], inv(X.T @ X / 2 + inv(S)) @ (X.T @ Y / 2 + inv(S) @ M))


def test_the_multivariate_normal_with_either_parameter_known():
    actual = fit_parameters("x ~ MVNormal(mu, Sigma)", x=X + 1e6)
    assert_close(actual["mu"], X.mean(0) + 1e6)
    assert_close(actual["Sigma"], np.cov(X.T, bias=True), 1e-9)
    assert_close(
        fit_parameters("x ~ MVNormal(m, Sigma); known m", x=X, m=M)["Sigma"],
        (X - M).T @ (X - M) / N,
    )
    assert_close(fit_parameters("x ~ MVNormal(mu, S); known S", x=X, S=S)["mu"], X.mean(0))
    assert_close(fit_parameters("x ~ MVNormal(mu, v*I)", x=X)["v"], X.var(0).mean())


@pytest.mark.parametrize(
    ("prior", "precision", "centre"),
    [
        ("MVNormal(m, C)", inv(S @ S), M),
        ("MVNormal(m, S)", inv(S), M),
        ("Normal(1, 4)", np.eye(3) / 4, np.ones(3)),
    ],
)
def test_a_prior_shrinks_the_mean_vector(prior, precision, centre):
    actual = fit_parameters(f"x ~ MVNormal(mu, S); mu ~ {prior}", x=X, S=S, C=S @ S, m=M)["mu"]
    assert_close(actual, inv(N * inv(S) + precision) @ (inv(S) @ X.sum(0) + precision @ centre))


@pytest.mark.parametrize(
    "data", [X[:3], np.column_stack([X, X[:, 0] / 3]), np.column_stack([X, ONES / 10])]
)
def test_a_singular_scatter_has_no_maximum(data):
    with pytest.raises(derive.NoMaximum, match="flat subspace"):
        fit_parameters("x ~ MVNormal(mu, Sigma)", x=data)


@pytest.mark.parametrize(
    ("distribution", "family", "y"),
    [
        ("Bernoulli(sigmoid({}))", sm.families.Binomial(), 1 * (Y + 3 * T > 3)),
        ("Bernoulli(1/(1 + exp(-({}))))", sm.families.Binomial(), 1 * (Y + 3 * T > 3)),
        ("Poisson(exp({}))", sm.families.Poisson(), np.round(np.exp(Y / 4))),
        ("Gamma(k, mean=exp({}))", sm.families.Gamma(sm.families.links.Log()), np.exp(Y / 4)),
    ],
)
def test_regressions_agree_with_statsmodels(distribution, family, y):
    actual = fit_parameters(
        f"y ~ {distribution.format('a + X*beta')}; matrix X", "implicit", X=X, y=y
    )
    expected = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-13)
    assert_close([actual["a"], *actual["beta"]], expected.params, 1e-6)


def test_separated_classes_have_no_maximum():
    with pytest.raises(derive.NoMaximum):
        fit_parameters(
            "y ~ Bernoulli(sigmoid(X*beta)); matrix X", "implicit", X=X, y=1 * (X[:, 0] > 0)
        )


def test_the_lasso_meets_its_optimality_conditions():
    model = "y ~ Normal(X*beta, 1); beta ~ Laplace(0, b); matrix X"
    beta = fit_parameters(model, "implicit", X=X, y=Y, b=1 / 50)["beta"]
    gradient, zero = X.T @ (Y - X @ beta), beta == 0
    assert 0 < zero.sum() < 3
    assert np.all(abs(gradient[zero]) <= 50)
    assert_close(gradient[~zero], 50 * np.sign(beta[~zero]), 1e-6)


def test_bounded_coefficients_are_not_given_by_the_normal_equations():
    actual = fit_parameters(f"{OLS}; beta >= 0", "implicit", X=X, y=Y - 3)
    assert_close(actual["beta"], optimize.nnls(X, Y - 3)[0], 1e-6)


def test_the_concentrations_of_a_dirichlet():
    shares = random.dirichlet([2, 3, 4], N)
    actual = fit_parameters("x ~ Dirichlet(alpha)", "implicit", x=shares)["alpha"]
    cost = lambda logs: -stats.dirichlet.logpdf(shares.T, np.exp(logs)).sum()  # noqa: E731
    assert_close(actual, np.exp(optimize.minimize(cost, np.zeros(3)).x), 1e-4)


@pytest.mark.parametrize(
    "model", ["y ~ Cauchy(X*beta, 1)", "y ~ Normal(exp(X*beta), 1)", "y ~ Normal((X*beta)^2, 1)"]
)
def test_concavity_is_not_claimed_where_it_fails(model):
    assert get_estimator(f"{model}; matrix X").guarantee == "numerical"


@pytest.mark.parametrize(
    ("model", "lines"),
    [
        (OLS, [r"\lVert y - X \beta \rVert^2", r"\hat{\beta} &= (X^{\top} X)^{-1} X^{\top} y"]),
        (
            "y ~ Normal(X*beta, v); beta ~ Normal(0, u); matrix X",
            [r"\left(X^{\top} X + \frac{v}{u} I\right)^{-1} X^{\top} y"],
        ),
        (
            "y ~ Bernoulli(sigmoid(X*beta)); matrix X",
            [r"X^{\top} (y - \mu)", r"-X^{\top} W X", r"w_i &= \mu_i (1 - \mu_i)"],
        ),
        ("y ~ Poisson(exp(a + X*beta)); matrix X", [r"X^{\top} (y - \mu)", "w_i &= \\mu_i\n"]),
        (
            "x ~ MVNormal(mu, Sigma)",
            [r"\operatorname{tr}(\Sigma^{-1} S)", r"(x_i - \hat{\mu}) (x_i - \hat{\mu})^{\top}"],
        ),
        ("x ~ Dirichlet(alpha)", [r"\sum_{l=1}^K \hat{\alpha}_l"]),
        ("y ~ Categorical(p)", [r"= \frac{n_k}{n}"]),
    ],
)
def test_pages_are_in_textbook_notation(model, lines):
    page = get_estimator(model).latex()
    assert [line for line in lines if line not in page] == []
    assert "X_{ij}" not in page


@pytest.mark.parametrize(
    ("distribution", "log_density"),
    [
        ("Binomial(5, sigmoid({}))", lambda eta: stats.binom.logpmf(2, 5, 1 / (1 + np.exp(-eta)))),
        ("Poisson(exp({}))", lambda eta: stats.poisson.logpmf(2, np.exp(eta))),
        ("Exponential(mean=exp({}))", lambda eta: stats.expon.logpdf(2, scale=np.exp(eta))),
        ("StudentT(3, {}, 1)", lambda eta: stats.t.logpdf(2, 3, eta)),
    ],
)
def test_the_entries_of_gradient_and_hessian_agree_with_finite_differences(
    distribution, log_density
):
    derivation = get_estimator(f"y ~ {distribution.format('a + X*beta')}; matrix X").derivation
    model = derivation.model
    objective = reduce_sums(derivation.log_likelihood, get_plates(model))
    problem = Problem(model, objective, model.parameters, (), collect_assumptions(model), "")
    a, beta = model.parameters
    predictor = find_predictor(problem, beta)
    point = {a: 0.1, predictor.line - a: 0.3, model.data[0]: 2}
    first, second = (
        float(evaluate_precisely(predictor.differentiate(order=k), dict(point))) for k in (1, 2)
    )
    below, at, above = map(log_density, (0.399, 0.4, 0.401))
    assert_close([first, second], [(above - below) / 2e-3, (above - 2 * at + below) / 1e-6], 1e-5)


@pytest.mark.parametrize("model", [OLS, "c ~ Multinomial(p)", "x ~ MVNormal(mu, Sigma); known mu"])
def test_the_checker_confirms_the_page(model):
    verdicts = [claim.verdict for claim in derive.check(get_estimator(model).latex()).claims]
    assert "wrong" not in verdicts
    assert verdicts.count("proved") + verdicts.count("tested") >= 5
