"""Labels, cases, ragged groups and matrices: their roles, their shapes and their likelihoods."""

import numpy as np
import pytest
from scipy import optimize, stats

import derive
from derive.models.binder import bind_model
from derive.models.variable import Role, Structure

RANDOM = np.random.default_rng(5)
POINTS = RANDOM.normal(size=(12, 2)) @ [[1, 0.5], [0, 1]]
CLASSES = np.arange(12) % 2


def get_shapes(text):
    """Return the variables of each role, as `name[sizes]`."""
    groups = {role: [] for role in (Role.PARAMETER, Role.OBSERVED, Role.CONSTANT)}
    for variable in bind_model(text).variables:
        sizes = ",".join(str(axis.size) for axis in variable.axes)
        groups[variable.role].append(variable.name + (f"[{sizes}]" if sizes else ""))
    return " | ".join(map(" ".join, groups.values())).strip(" |")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y_i ~ N(mu[g_i], sigma^2[g_i])", "mu[K] sigma^2[K] | y[n] g[n]"),
        ("y_i ~ N(mu[g_i, h_i], 1)", "mu[K,C] | y[n] g[n] h[n]"),
        ("y_i ~ N(mu[g_i], v[g_i]); known v", "mu[K] | y[n] g[n] | v[K]"),
        ("y_i ~ N(mu[g_i], 1); mu_k ~ N(m_k, w)", "mu[K] | y[n] g[n] | m[K] w"),
        ("y_i ~ Bernoulli(sigmoid(s[a_i] - s[b_i]))", "s[K] | y[n] a[n] b[n]"),
        ("y ~ Bernoulli(p); x | y ~ N(mu_y, 1)", "p mu[2] | y[n] x[n]"),
        ("y ~ Bernoulli(p); x_j | y ~ Bernoulli(q_{y,j})", "p q[2,d] | y[n] x[n,d]"),
        ("y ~ Bernoulli(p); x | y ~ N(a + b*y, 1)", "p a b | y[n] x[n]"),
        ("x_{ij} ~ Bernoulli(theta[y_i, j])", "theta[K,d] | x[n,d] y[n]"),
        ("x | y ~ N(mu_y, Sigma_y)", "mu[K,d] Sigma[K,d,d] | x[n,d] y[n]"),
        ("x_t ~ Categorical(A[x_{t-1}])", "A[K,K] | x[n]"),
        ("y_{ij} ~ N(a_i + b*x_{ij}, 1)", "a[K] b | y[N] x[N] i[N]"),
        ("y_{ij} ~ N(a_i, 1), j = 1, ..., 5", "a[n] | y[n,5]"),
        ("y_{ij} ~ N(a_i + b_j, 1)", "a[n] b[d] | y[n,d]"),
        ("x_i ~ N(mu_i, v); y_i ~ N(mu_i, v); estimate mu", "mu[n] v | x[n] y[n]"),
        ("x ~ Poisson(r_x); y ~ Poisson(r_x + r_y)", "r_x r_y | x[n] y[n]"),
        ("y | x ~ N(a + b*x, v)", "a b v | y[n] x[n]"),
        ("y | t ~ N(a + b*t, v)", "a b v | y[n] t[n]"),
        ("x | t ~ Exp(t)", "t | x[n]"),
        ("y ~ N(X*beta + Z*u, 1); matrix X, Z", "beta[p] u[q] | y[n] X[n,p] Z[n,q]"),
        ("Y ~ N(X*B, v); matrix X, B", "B[p,d] v | Y[n,d] X[n,p]"),
        ("Y ~ MVNormal(X*B, S)", "B[p,d] S[d,d] | Y[n,d] X[n,p]"),
        ("y ~ MVNormal(X*beta, V); known V", "beta[p] | y[n] X[n,p] | V[n,n]"),
        ("y ~ Categorical(softmax(X*W))", "W[p,K] | y[n] X[n,p]"),
        ("y_i ~ Categorical(softmax(W x_i + b))", "W[K,p] b[K] | y[n] x[n,p]"),
        (r"t_n \sim N(\mathbf{w}^T \mathbf{x}_n, 1)", "w[p] | t[N] x[N,p]"),
        ("c_i ~ Multinomial(softmax(X*W))", "W[p,K] | c[n,K] X[n,p]"),
        ("(X_1, X_2, X_3) ~ Multinomial(n, p)", "p[3] | X[3]"),
    ],
)
def test_roles_and_shapes(text, expected):
    assert get_shapes(text) == expected


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        (r"y_i \sim N(\mu_{g_i}, v)", "y_i ~ N(mu[g_i], v)"),
        ("y | g ~ N(mu_g, v)", "y_i ~ N(mu[g_i], v)"),
        ("y | g=k ~ N(mu_k, v)", "y_i ~ N(mu[g_i], v)"),
        ("y ~ N(mu[g], v)", "y_i ~ N(mu[g_i], v)"),
        ("y[i] ~ N(mu[g[i]], v)", "y_i ~ N(mu[g_i], v)"),
        ("x[t] ~ Cat(A[x[t-1]])", "x_t ~ Cat(A[x_{t-1}])"),
        ("y_{ij} = mu_i + e_{ij}; e_{ij} ~ N(0, v)", "y_{ij} ~ N(mu_i, v)"),
        ("X_1, ..., X_n are i.i.d. Poisson(m)", "X ~ Poisson(m)"),
        (r"P(X \le x) = 1 - exp(-b*x), x > 0", "F(x) = 1 - exp(-b*x), x > 0"),
        (
            r"x \sim N(0, \begin{pmatrix}1&\rho\\\rho&1\end{pmatrix})",
            "x ~ MVNormal([0, 0], [[1, rho], [rho, 1]])",
        ),
    ],
)
def test_spelling_equals_its_canonical_form(text, canonical):
    actual, expected = bind_model(text), bind_model(canonical)
    assert actual.variables == expected.variables
    assert [f.density for f in actual.factors] == [f.density for f in expected.factors]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y ~ Bernoulli(p); x | y ~ N(mu_y, 1)", []),
        ("y ~ Categorical(p); x | y ~ N(mu_y, 1)", ["y"]),
        ("y ~ Categorical(softmax(X*W))", ["y"]),
        ("y ~ Categorical(p)", []),
    ],
)
def test_only_arbitrary_labels_are_encoded(text, expected):
    assert [label.base for label in bind_model(text).labels] == expected


def test_structure_belongs_to_the_declared_array():
    model = bind_model("y ~ Categorical(p); x | y ~ MVNormal(mu_y, Sigma_y)")
    structures = {v.name: v.structure for v in model.variables if v.structure}
    assert structures == {"p": Structure.SIMPLEX, "Sigma": Structure.COVARIANCE}


@pytest.mark.parametrize(
    ("text", "message", "excerpt"),
    [
        ("y_i ~ N(mu[1 - g_i], v)", "subscript of mu", "mu[1 - g_i]"),
        ("y_i ~ N(mu{g_i}, v)", "braces", "mu{g_i"),
        ("y_i ~ N(m(a + b*x_i), v)", "not a function", "m(a + b*x_i)"),
        ("x ~ Erlang(5/2, b)", "must be an integer", "5/2"),
        ("y_i ~ N(mu[g_i] + b*g_i, v)", "is a label", "g_i"),
        ("g_i ~ Poisson(m); y_i ~ N(mu[g_i], v)", "makes it a number", "g_i ~ Poisson(m)"),
        ("y_i ~ N(mu[g_i] + mu, v)", "cannot vary with k", "y_i ~ N(mu[g_i] + mu, v)"),
        ("x_i ~ Cat(A[x_i])", "depend on itself", "A[x_i]"),
        ("y ~ Cat(p); x ~ Cat(p[y])", "1 axis here", "p"),
        ("y ~ Bernoulli(p); x | y=0 ~ N(a, 1)", "each of 0 to 1", "y"),
        ("x | y=0 ~ N(a, 1); x | y=1 ~ Exp(b)", "same support", "x | y=1 ~ Exp(b)"),
        ("y_{ij} ~ N(a + b*x_i, 1)", "covariate or a parameter", "x_i"),
        ("y ~ N(X*beta + Z*u, v); matrix X", "matrix or a scalar", "Z"),
        ("y ~ N(X*W*b, v); matrix X, W", "three arrays", "X*W*b"),
        ("x_{it} ~ N(a_i, v)", "ambiguous", "x_{it}"),
        ("y ~ MVNormal(X*beta, V)", "from one vector", "V"),
        ("x ~ MVNormal(mu, [[1, 2], [2, 1]])", "positive definite", "[[1, 2], [2, 1]]"),
        ("x ~ MVNormal(mu, [[1, r], [0, 1]])", "symmetric", "[[1, r], [0, 1]]"),
        ("x ~ MVNormal([0, 0, 0], [[1, r], [r, 1]])", "two lengths", "[[1, r], [r, 1]]"),
    ],
)
def test_statement_is_refused_at_its_span(text, message, excerpt):
    with pytest.raises(derive.DeriveError, match=message) as caught:
        bind_model(text)
    assert text[slice(*caught.value.span)] == excerpt


def test_cases_use_only_their_own_rows():
    x = POINTS[:, 0]
    fit = derive.mle("x | y=1 ~ N(a, 1); x | y=2 ~ N(b, 1)").fit(x=x, y=CLASSES + 1)
    assert [fit.params["a"], fit.params["b"]] == pytest.approx([x[::2].mean(), x[1::2].mean()])


def test_label_without_a_case_is_refused():
    with pytest.raises(derive.DeriveError, match="y"):
        derive.mle("x | y=1 ~ N(a, 1); x | y=2 ~ N(b, 1)").fit(x=[1, 2, 3], y=[1, 2, 3])


def test_dirichlet_prior_runs_along_each_row():
    estimator = derive.map("x_t ~ Categorical(A[x_{t-1}]); A ~ Dirichlet(alpha)")
    fit = estimator.fit(x=[0, 0, 1, 0, 1, 1], alpha=[2, 5])
    counts = np.array([[1, 2], [1, 1]]) + np.array([1, 4])
    assert fit.params["A"] == pytest.approx(counts / counts.sum(axis=1, keepdims=True))


def test_written_covariance_matches_scipy():
    def compute_loss(rho):
        distribution = stats.multivariate_normal(POINTS.mean(axis=0), [[1, rho], [rho, 1]])
        return -distribution.logpdf(POINTS).sum()

    expected = optimize.minimize_scalar(compute_loss, bounds=(-0.99, 0.99))
    fit = derive.mle("x ~ MVNormal(mu, [[1, rho], [rho, 1]])").fit(POINTS)
    assert (fit.params["rho"], fit.loglik) == pytest.approx((expected.x, -expected.fun), abs=1e-4)


def test_stated_group_count_is_checked():
    estimator = derive.mle("y_{ij} ~ N(mu_i, 1), i = 1, ..., 3, j = 1, ..., n_i")
    assert estimator.fit([[1, 3], [4], [5]]).params["mu"] == pytest.approx([2, 4, 5])
    with pytest.raises(derive.DeriveError, match="K = 3"):
        estimator.fit([[1, 3], [4]])
