import random

import pytest

from derive.syntax.unicode import to_plain_text, to_unicode


@pytest.mark.parametrize(
    ("latex", "text"),
    [
        (r"\hat{\sigma}^2_{\mathrm{MLE}} = \bar{x}", "σ̂²_MLE = x̄"),
        (r"\sum_{i=1}^n (x_i-\theta)^2", "∑ᵢ (xᵢ − θ)²"),
        (r"\sum_{i=2}^n x_{i-1}", "∑ᵢ₌₂ⁿ xᵢ₋₁"),
        (r"\frac{a b}{c}", "ab/c"),
        (r"\frac{a + b}{2 c}", "(a + b)/(2c)"),
        (r"-\frac{n}{2} \log x", "−(n/2) log x"),
        (r"\frac{\log x}{\Gamma(a)}", "(log x)/Γ(a)"),
        (r"\log \frac{a}{b}", "log(a/b)"),
        (r"\frac{\frac{a}{b}}{\frac12}", "(a/b)/(1/2)"),
        (r"\left(\frac{a}{b}\right)^2", "(a/b)²"),
        (r"\frac{\partial^2 \ell}{\partial \mu^2} - \frac{d+1}{d x}", "∂²ℓ/∂μ² − (d + 1)/(dx)"),
        (r"\frac{d}{d s}", "d/ds"),
        (r"\sqrt{2 \pi} \sqrt{v} x", "√(2π)√v x"),
        (r"p^{x_i} e^{-\lambda} y", "p^xᵢ e^(−λ) y"),
        (r"|x - 1| - p(x | \theta)", "|x − 1| − p(x | θ)"),
        (
            r"\begin{cases} 1 & x > 0 \\ 0 & \text{otherwise} \end{cases}",
            "{1 if x > 0; 0 otherwise}",
        ),
        (r"x \in \{-1, 0\} \text{ or } \unknown", "x ∈ {−1, 0} or unknown"),
    ],
)
def test_latex_as_unicode(latex, text):
    assert to_unicode(latex) == text


def test_only_the_maths_of_a_sentence_is_converted():
    assert to_plain_text(r"a_b - c is $\mu - 1$, for 5$") == "a_b - c is μ − 1, for 5$"


def test_conversion_never_raises():
    parts = r"{ } ( ) | ^ _ \frac \sqrt [ \begin \end \text \hat & \\ \left . x 12 ! $ \ "
    chance = random.Random(0)
    for _ in range(2000):
        assert isinstance(to_unicode("".join(chance.choices(parts.split(" "), k=10))), str)
    assert to_unicode("{" * 3000 + "x").endswith("x")
