"""The working that a page shows, against formulas from textbooks and against SciPy."""

import math
import re

import pytest
import sympy
from click.testing import CliRunner
from scipy import stats

import derive
from derive.cli.derivations import mle as mle_command
from derive.display.simplification import measure_size, simplify_for_display
from derive.inference.working.exponential_family import find_exponential_family
from derive.models.binder import bind_model

NORMAL = "x ~ N(mu, sigma^2)"
TABLE = "P(X=0) = 2*t/3; P(X=1) = t/3; P(X=2) = 2*(1-t)/3; P(X=3) = (1-t)/3"
HARDY_WEINBERG = "c ~ Multinomial([(1-t)^2, 2*t*(1-t), t^2])"


def render_flat(model, **options):
    return " ".join(derive.mle(model).explain(**options).render().split())


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("x ~ Poisson(r)", {"parts": "sufficiency"}, "g(T, r) = r^(∑ᵢ xᵢ) e^(−nr)"),
        ("x ~ Uniform(0, t)", {"parts": "sufficiency"}, "1{x₍ₙ₎ ≤ t}/tⁿ"),
        ("x ~ Bernoulli(p)", {"parts": "exponential-family"}, "= log(1 + e^η)"),
        (NORMAL, {"parts": "information"}, "E[(xᵢ − μ)²] = σ²"),
        (NORMAL, {"parts": "bias"}, "nσ̂²/σ² ~ χₙ₋₁²"),
        (NORMAL, {"of": "mu + 1.645*sigma"}, "σ̂√((1.645² + 2)/(2n))"),
        ("x ~ Bernoulli(p)", {"of": "p/(1-p)"}, "/dp = 1/(1 − p)²"),
        ("y ~ N(X*b, v); matrix X", {"parts": "bias"}, "= v(XᵀX)⁻¹"),
        ("x ~ Poisson(r); n = 20; xbar = 3.2", {"parts": "information"}, "se(r̂) = 0.4 "),
        ("x ~ Poisson(r); n = 20; xbar = 3.2", {"of": "2*r"}, "se(τ̂) = 0.8 "),
        ("X ~ Binomial(10, p); X = 6", {"parts": "bias"}, "Var(p̂) = p(1 − p)/10"),
        ("X ~ Exponential(r); X = 2", {"parts": "bias"}, "the sample is too small"),
        ("z ~ Censored(Exponential(1/m), d)", {"parts": "information"}, "m̂/√(nd̄)"),
        ("f(x) = (1 + a*x)/2, -1 <= x <= 1", {"parts": "information"}, "log((a + 1)/(1 − a))"),
        ("x ~ Poisson(a); y ~ Poisson(b)", {"of": "a - b"}, "+ (−1)² · b/n"),
        (TABLE, {}, "t̂ = (n₀ + n₁)/n "),
        (HARDY_WEINBERG, {}, "(c₂ + 2c₃)/(2n)"),
        ("x ~ N(0.35*m, 1)", {}, "N(0.35m, 1)"),
        ("y ~ Bernoulli(Phi(X*w)); matrix X", {}, "rᵢ(rᵢ + Xᵢᵀw)"),
        ("x ~ MVNormal([0, 0], [[1, r], [r, 1]])", {}, "nr̂³"),
    ],
)
def test_page_shows_textbook_line(model, options, expected):
    assert expected in render_flat(model, **options)


@pytest.mark.parametrize(
    ("model", "values", "distribution"),
    [
        ("x ~ N(m, v)", {"m": 0.7, "v": 4}, stats.norm(0.7, 2)),
        ("x ~ Gamma(a, b)", {"a": 2.5, "b": 4}, stats.gamma(2.5, scale=0.25)),
        ("x ~ N(m, m^2); m > 0", {"m": 1.5}, stats.norm(1.5, 1.5)),
        ("x ~ Binomial(5, p)", {"p": 0.3}, stats.binom(5, 0.3)),
    ],
)
def test_exponential_family_gives_density(model, values, distribution):
    family = find_exponential_family(bind_model(model, "mle"))
    pairs = zip(family.natural_parameters, family.statistics, strict=True)
    log_density = sum(a * b for a, b in pairs) - family.log_partition + family.log_base
    point = {symbol: (values | {"x": 2})[symbol.name] for symbol in log_density.free_symbols}
    expected = getattr(distribution, "pmf", None) or distribution.pdf
    assert math.exp(log_density.subs(point)) == pytest.approx(expected(2))


@pytest.mark.parametrize("model", ["x ~ Uniform(0, t)", "x ~ Cauchy(m, 1)", "x ~ Laplace(m, 1)"])
def test_other_models_get_no_exponential_family(model):
    assert find_exponential_family(bind_model(model, "mle")) is None


@pytest.mark.parametrize(
    "model",
    ["f(x) = (1 + a*x)/2, -1 <= x <= 1, -1 <= a <= 1", "x ~ Binomial(N, 0.3)", "x ~ Cauchy(m, 1)"],
)
def test_page_has_no_argmax_and_no_software_terms(model):
    assert not re.search("argmax|[Aa] fit|withheld", render_flat(model, full=True))


def test_boundary_estimate_has_no_numerical_standard_error():
    assert "Numerical values" not in render_flat("x ~ Poisson(r); x = [0, 0]", parts="information")


def test_posterior_of_a_single_observation():
    page = derive.map("X ~ Binomial(10, t); X = 6; t ~ Beta(2, 2)").explain("posterior").render()
    assert "C(10, X̃)" in page
    assert "Beta(8, 6)" in page


def test_lasso_is_a_penalized_sum_of_squares():
    page = derive.map("y ~ N(X*t, v); t ~ Laplace(0, b); matrix X").render()
    assert "argminₜ[2v‖t‖₁/b + ‖y − Xt‖²]" in page


def test_detail_and_parts_select_steps():
    estimator = derive.mle("x ~ Bernoulli(p)")
    pages = [
        estimator.explain("information", detail).steps for detail in ("result", "steps", "all")
    ]
    line_counts = [sum(len(step.lines) for step in steps) for steps in pages]
    assert line_counts[0] < line_counts[1] < line_counts[2]
    rules = ["Model", "Result", "Fisher information", "Standard error", "Cramér–Rao bound"]
    assert [step.rule for step in pages[0]] == rules
    with pytest.raises(derive.DeriveError, match="no part called 'posterior'"):
        estimator.explain("posterior")


def test_command_takes_parts_and_detail():
    arguments = ["x ~ Poisson(r)", "--part", "bias,sufficiency", "--detail", "result"]
    output = CliRunner().invoke(mle_command, arguments).output
    assert "Var(r̂) = r/n" in output
    assert "Sufficient" in output
    assert "Differentiate" not in output
    assert "Fisher" not in output


@pytest.mark.parametrize(
    "text", ["a*log(t) + b*log(t) + c", "-(a - b)/(1 - t)**3", "a/t - a/(t + 1)", "a*t**2 - a*b**2"]
)
def test_simplification_keeps_value_and_never_grows(text):
    expr = sympy.sympify(text)
    simplified = simplify_for_display(expr, [sympy.Symbol("t")])
    assert sympy.simplify(simplified - expr) == 0
    assert measure_size(simplified) <= measure_size(expr)
