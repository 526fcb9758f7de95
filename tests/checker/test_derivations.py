"""Longer kinds of working, each taken from a textbook result, with an error and without it."""

import re

import pytest

import derive

# «as written¦as it should be»
DERIVATIONS = {
    "a density's constant": (
        r"The density is $$f(x) = \frac{b^a}{\Gamma(a)} x^{a «+¦-» 1} e^{-bx}, \quad x > 0$$"
        r"$$E[X] = \frac{a}{b}$$"
    ),
    "a Lagrange multiplier": (
        r"Subject to $\sum_{k=1}^K p_k = 1$, with $\sum_{k=1}^K c_k = N$,"
        r"$$F = \sum_{k=1}^K c_k \log p_k + \lambda (\sum_{k=1}^K p_k - 1)$$"
        r"$$\frac{\partial F}{\partial p_k} = \frac{c_k}{p_k} + \lambda = 0$$"
        r"$$p_k = -\frac{c_k}{\lambda}$$ $$\lambda = «¦-»N$$"
    ),
    "a count that only the words name": (
        r"With $k$ heads among $x_i \sim \mathrm{Bernoulli}(q)$,"
        r"$$L(q) = \prod_{i=1}^n q^{x_i} (1-q)^{1-x_i} = q^k (1-q)^{n-k}$$"
        r"$$\log L(q) = k \log q + (n «+¦-» k) \log(1-q)$$"
    ),
    "a kernel that is then named": (
        r"$$p(r \mid x) \propto r^{a + s - 1} e^{-(b + n) r}"
        r"\propto \mathrm{Gamma}(r; a + s, b «-¦+» n)$$"
    ),
    "a Gaussian integral over a vector": (
        r"For $w \in \mathbb{R}^d$ and a symmetric $A \in \mathbb{R}^{d \times d}$,"
        r"$$\int \exp(-\frac{1}{2} w^\top A w) \, dw = (2\pi)^{d/2} |A|^{«¦-»1/2}$$"
    ),
    "a Dirichlet integral": (
        r"$$\int \prod_{k=1}^K q_k^{a_k «+¦-» 1} \, dq"
        r"= \frac{\prod_{k=1}^K \Gamma(a_k)}{\Gamma(\sum_{k=1}^K a_k)}$$"
    ),
    "an antiderivative": r"$$\int x e^{x} \, dx = (x «+¦-» 1) e^x + C$$",
    "a bracket evaluated at its ends": (
        r"$$\int_0^b x^2 \, dx = \left[\frac{x^3}{3}\right]_0^b = \frac{b^«2¦3»}{3}$$"
    ),
    "two letters as one name": (r"$$LR = \frac{e^{-a}}{e^{-b}}$$ $$g = 2 \log LR = 2b «+¦-» 2a$$"),
    "sums of squares with dots for indices": (
        r"Let $\bar y_{i.} = \frac1m \sum_{j=1}^m y_{ij}$ and"
        r"$\bar y_{..} = \frac1k \sum_{i=1}^k \bar y_{i.}$."
        r"$$T = \sum_{i=1}^k \sum_{j=1}^m (y_{ij} - \bar y_{..})^2"
        r"= \sum_{i=1}^k \sum_{j=1}^m (y_{ij} - \bar y_{i.})^2"
        r"«-¦+» m \sum_{i=1}^k (\bar y_{i.} - \bar y_{..})^2$$"
    ),
    "group means that nothing defines": (
        r"$$W = \sum_{i=1}^k \sum_{j=1}^{n_i} (y_{ij} - \bar y_i)^2"
        r"= \sum_{i=1}^k \sum_{j=1}^{n_i} y_{ij}^2 «+¦-» \sum_{i=1}^k n_i \bar y_{i\cdot}^2$$"
    ),
    "the margins of a table": (
        r"$$g = \sum_i \sum_j c_{ij} \log (p_i q_j)"
        r"= \sum_i c_{i+} \log p_i «-¦+» \sum_j c_{+j} \log q_j$$"
    ),
    "a parameter with a name that data often have": (
        r"For $x_i \sim \mathrm{Poisson}(k)$,"
        r"$$L(k) = \prod_{i=1}^n \frac{k^{x_i} e^{«¦-»k}}{x_i!}$$"
    ),
    "a subscript": r"$$g = (a_1 + 2 a_2)^2 = a_1^2 + 4 a_1 «a_1¦a_2» + 4 a_2^2$$",
    "a bias": (
        r"For $X_i \sim N(\mu, \sigma^2)$ take $\hat\mu = \frac{1}{n+1} \sum_{i=1}^n X_i$. So"
        r"$$\mathrm{Bias}(\hat\mu) = -\frac{\mu}{n «-¦+» 1}$$"
    ),
    "a mean squared error": (
        r"For $X_i \sim N(\mu, \sigma^2)$ take $\hat\mu = c \bar X$."
        r"$$\mathrm{MSE}(\hat\mu) = \frac{c^2 \sigma^2}{n} + (c «+¦-» 1)^2 \mu^2$$"
    ),
    "the law of a mean": (
        r"For $X_i \sim N(\mu, \sigma^2)$, $$\bar X \sim N(\mu, \frac{\sigma^2}{n«^2¦»})$$"
    ),
    "a geometric series": (
        r"For $0 < q < 1$, $$\sum_{k=0}^\infty k q^k = \frac{q}{(1 - q)^«3¦2»}$$"
    ),
    "a Hessian": (
        r"Let $X \in \mathbb{R}^{n \times d}$, $w \in \mathbb{R}^d$ and $y \in \mathbb{R}^n$."
        r"$$\nabla_w^2 \|y - Xw\|^2 = «-¦»2 X^\top X$$"
    ),
    "the derivative of a log determinant": (
        r"$$\frac{\partial}{\partial \Sigma} \log|\Sigma| = «-¦»\Sigma^{-1}$$"
    ),
    "the logistic function": (
        r"With $\sigma(z) = 1/(1 + e^{-z})$, $$\sigma'(z) = \sigma(z)(1 «+¦-» \sigma(z))$$"
    ),
    "an expectation over hidden labels": (
        r"$$Q = E_{Z|X}\left[\sum_{i=1}^n \sum_{k=1}^K I(Z_i = k)(a_k + b_k x_i)\right]"
        r"= \sum_{i=1}^n \sum_{k=1}^K E_{Z|X}[I(Z_i = k)](a_k «-¦+» b_k x_i)$$"
    ),
}


def claims(name, version):
    return derive.check(re.sub("«(.*?)¦(.*?)»", version, DERIVATIONS[name])).claims


@pytest.mark.parametrize("name", DERIVATIONS)
def test_error_is_reported_once(name):
    assert [claim.verdict for claim in claims(name, r"\1")].count("wrong") == 1


@pytest.mark.parametrize("name", DERIVATIONS)
def test_correct_version_is_confirmed(name):
    verdicts = [claim.verdict for claim in claims(name, r"\2")]
    assert verdicts[-1] in ("proved", "tested")
    assert "wrong" not in verdicts


def test_total_probability_is_confirmed_and_its_corruption_is_not_taken_for_a_definition():
    text = r"$$p(y) = \int p(y \mid t)POWER p(t) \, dt$$"
    found = [derive.check(text.replace("POWER", power)).claims[0].verdict for power in ("", "^2")]
    assert found == ["tested", "unchecked"]


def test_an_edit_that_changes_nothing_is_not_a_fix():
    text = (
        r"$$\bm y \mid \bm U \sim N(\bm m + \bm B \bm D \bm u, s^2 \bm I)$$"
        r"$$\bm C := \bm B \bm D$$"
        r"$$\mathrm{Var}(\bm y) = s^2 (\bm I_n + \bm B \bm D \bm D^\top \bm B^\top)"
        r"= s^2 (\bm I_n + \bm C^\top \bm C)$$"
    )
    assert "inverse" not in [claim.slip for claim in derive.check(text).claims]


def test_a_name_for_a_function_of_a_formula_is_not_a_name_for_the_formula():
    text = r"Write $r$ for the square root of $a + b$. $$g = (a + b)^2 = r^2 \cdot r^2$$"
    assert "wrong" not in [claim.verdict for claim in derive.check(text).claims]


def test_a_response_moves_with_its_covariate_and_not_with_its_slope():
    def verdict(line):
        model = r"Let $y = bx + \epsilon$ with $\epsilon \sim N(0, 1)$."
        return derive.check(f"{model} $${line}$$").claims[-1].verdict

    assert verdict(r"\frac{d}{db}(bxy - \frac{1}{2} b^2 x^2) = xy") not in ("tested", "proved")
    assert verdict(r"\frac{dy}{dx} = b") == "tested"


@pytest.mark.parametrize(
    ("response", "line"),
    [
        ("y = kx + \\epsilon", r"\frac{d}{dk}(kxy - \frac{1}{2} k^2 x^2) = xy"),
        (
            "y_t = b x_t + \\epsilon_t",
            r"\frac{d}{db}\sum_{t=1}^n (b x_t y_t - \frac{1}{2} b^2 x_t^2) = \sum_{t=1}^n x_t y_t",
        ),
    ],
)
def test_no_name_of_a_slope_or_an_index_makes_a_response_move(response, line):
    text = rf"Let ${response}$ with $\epsilon \sim N(0, 1)$. $${line}$$"
    assert derive.check(text).claims[-1].verdict not in ("tested", "proved")


@pytest.mark.parametrize(
    ("row", "is_wrong"),
    [
        ("a c - a b - a d)", False),
        ("a c + a b - a d)", True),
        ("a c - a b + a d)", False),  # It is right with a bracket before the second term.
        ("a c - (a b - a d", False),
        ("a c + (a b - a d", True),
        ("a (c - b - a d", False),
    ],
)
def test_a_line_that_lacks_a_bracket_is_wrong_only_wherever_the_bracket_goes(row, is_wrong):
    assert bool(derive.check(f"$$g = a (c - b - d) = {row}$$").wrong) == is_wrong


def test_a_lost_bracket_is_not_reported_on_next_line():
    assert not derive.check("$$g = a (c - b - a d = a c - a b - a d$$").wrong
