"""Each kind of claim, with an error and without it, and correct pages that must raise no alarm."""

import re

import pytest

import derive
from derive.checker.chains import INTERNAL_ERROR_MESSAGE

CONFIRMED = ("proved", "tested")

# A normal mean with a normal prior, in which the prior's derivative has the wrong sign.
SHRINKAGE = r"""
Each reading is $y_i \sim N(m, s^2)$, and beforehand $m \sim N(c, 1)$.
$$\log p(y \mid m) = -\frac{n}{2}\log(2\pi s^2) - \frac{1}{2s^2}\sum_{i=1}^n (y_i - m)^2$$
$$\frac{d}{dm}\log p(m) = PRIOR$$
$$\frac{d}{dm}\left[\log p(y \mid m) + \log p(m)\right] = 0$$
$$\Rightarrow \frac{n(\bar y - m)}{s^2} + PRIOR = 0$$
$$\Rightarrow \hat m = \frac{n \bar y + s^2 c}{n + s^2}$$
"""

# «as written¦as it should be», with the kind of error.
ERRORS = {
    "sum": (r"$$\sum_{i=1}^n (x_i + a)^2 = \sum_{i=1}^n x_i^2 + 2an\bar x «-¦+» na^2$$", "sign"),
    "ellipsis": (r"$$(ax_1)\cdots(ax_n) = a^{«n+1¦n»}\prod_{i=1}^n x_i$$", "power"),
    "digamma": (r"$$\frac{d}{da}\log\frac{b^a}{\Gamma(a)} = \log b «+¦-» \psi(a)$$", "sign"),
    "variance as the variable": (
        r"$$\frac{\partial}{\partial\sigma^2}\frac{r}{\sigma^2} = -\frac{r}{\sigma^«3¦4»}$$",
        "power",
    ),
    "gradient": (r"For $A = A^\top$, $$\nabla_w (w^\top A w - 2b^\top w) = 2Aw «+¦-» 2b$$", "sign"),
    "solving": (
        r"$$\frac{d}{dq}[s\log q - tq] = \frac{s}{q} - t = 0 \iff q = «\frac{t}{s}¦\frac{s}{t}»$$",
        "reciprocal",
    ),
    "proportional": (
        r"$$p(q \mid y) \propto q^y (1-q)^{m-y} q^{a-1} \propto q^{y+a«+¦-»1}(1-q)^{m-y}$$",
        "sign",
    ),
    "argmax": (
        r"$$\arg\max_b e^{-(y - bx)^2} = \arg«\max¦\min»_b (y - bx)^2$$",
        "operator",
    ),
    "density": (
        r"If $X \sim \mathrm{Poisson}(r)$, $$P(X = k) = \frac{r^k e^{«r¦-r»}}{k!}$$",
        "sign",
    ),
    "posterior": (
        r"With $x_i \sim \mathrm{Exp}(r)$ and $r \sim \mathrm{Gamma}(a, b)$,"
        r"$$r \mid x \sim \mathrm{Gamma}(a «-¦+» n, b + \sum_{i=1}^n x_i)$$",
        "sign",
    ),
    "estimate, from a model in words": (
        r"Say $X_1, \dots, X_n$ are exponential with rate $r$. The MLE is"
        r"$$\hat r = «\bar X¦\frac{1}{\bar X}»$$",
        "reciprocal",
    ),
    "variance": (
        r"For $X_i \sim N(\mu, \sigma^2)$, $$\mathrm{Var}(\bar X) = \frac{\sigma^2}{«n^2¦n»}$$",
        "power",
    ),
    "integral": (r"$$\int_0^\infty x e^{-rx}\,dx = \frac{1}{r^«3¦2»}$$", "power"),
    "arithmetic": (r"$$\frac{7}{12} \cdot 3 = «1.57¦1.75»$$", None),
    "doubled function": (r"$$2\log q = \log q + \log q = «\log¦»\log q^2$$", "doubled function"),
    "shapes": (
        r"Let $A \in \mathbb{R}^{n \times d}$ and $u \in \mathbb{R}^d$."
        r"$$\|Au\|^2 = u^\top «A¦»A^\top A u$$",
        "shape",
    ),
    "the mean of a written density": (
        r"With $f(x \mid a) = a x^{a-1}$ for $0 < x < 1$, $$E[X] = \frac{a}{a «-¦+» 1}$$",
        "sign",
    ),
    "the mean of a written mass function": (
        r"If $P(X = k) = (1-q) q^k$, then $$E[X] = \frac{q«^2¦»}{1 - q}$$",
        "power",
    ),
    "the mean of a maximum": (
        r"For $X_i \sim U(0, b)$, $$E[\max_i X_i] = \frac{nb}{n «-¦+» 1}$$",
        "sign",
    ),
    "the mean of a reciprocal": (
        r"For $X_i \sim \mathrm{Gamma}(3, r)$, $$E[1/\bar X] = \frac{nr}{3n «+¦-» 1}$$",
        "sign",
    ),
    "the variance of a sum of logarithms": (
        r"$X_i \sim \mathrm{Beta}(a, 1)$, $$\mathrm{Var}(\sum_i \log X_i) = \frac{n}{a^«3¦2»}$$",
        "power",
    ),
    "a mean absolute value": (
        r"For $X \sim N(0, c^2)$, $$E|X| = c \sqrt{\frac{«4¦2»}{\pi}}$$",
        "factor",
    ),
    "a posterior mean": (
        r"With $x_i \sim \mathrm{Poisson}(r)$ and $r \sim \mathrm{Gamma}(a, b)$,"
        r"$$E[r \mid x] = \frac{a + \sum_i x_i}{b «-¦+» n}$$",
        "sign",
    ),
    "a mean under a named density": (
        r"Take $q(z) = N(z; m, v)$. $$\langle z^2 \rangle_q = m^2 «-¦+» v$$",
        "sign",
    ),
    "an event": (
        r"For $X_i \sim \mathrm{Exp}(r)$, $$P(X_1 > t, \dots, X_n > t) = e^{«¦-»nrt}$$",
        "sign",
    ),
    "Fisher information": (
        r"For $X \sim \mathrm{Bernoulli}(q)$, $$I(q) = \frac{1}{q(1 «+¦-» q)}$$",
        "sign",
    ),
    "a divergence": (
        r"$$D_{KL}(p \| q) + H(p) = E_{x \sim p}[-\log q(x)] = H(p, q) «+¦-» H(p) + H(p)$$",
        "sign",
    ),
    "a marginal posterior": (
        r"$$p(m, t \mid y) = N(m; c, 1/t) \mathrm{Gam}(t; a, b)$$"
        r"$$p(t \mid y) \propto t^{a-1} e^{-bt} \cdot 2 \propto t^{a «+¦-» 1} e^{-bt}$$",
        "sign",
    ),
    "chances that sum to one": (
        r"Let $y \sim \mathrm{Mult}(n, q)$. The log-likelihood has $\sum_{j=1}^k y_j \log q_j$, and"
        r"$$g = \sum_{j=1}^k y_j (\log q_j - c) = \sum_{j=1}^k y_j \log q_j «+¦-» nc$$",
        "sign",
    ),
    "a definition in words": (
        r"Write $S$ for $\sum_i x_i$. $$g = \prod_i r e^{-r x_i} = r^n e^{«¦-»rS}$$",
        "sign",
    ),
    "an implicit definition": (
        r"With the link $\log\frac{q}{1-q} = a + bx$, $$g = 1 - q = \frac{1}{1 «-¦+» e^{a + bx}}$$",
        "sign",
    ),
    "an equation that a sentence solves": (
        r"Solving $e^{-rm} = 1/3$ gives $m = «\frac{r}{\log 3}¦\frac{\log 3}{r}»$.",
        "reciprocal",
    ),
    "a lost inverse, with a special case below": (
        r"$$C = A^\top V^{-1} V V^{-1} A = A^\top «V¦V^{-1}» A$$ With $V = I$ it is simpler:"
        r"$$2 + 2 = 4$$",
        "inverse",
    ),
    "two symbols exchanged": (
        r"$$g = uv\left(\frac{a}{u} + \frac{b}{v}\right) = «ua + vb¦va + ub»$$",
        "swapped symbols",
    ),
    "a sum that leaves one out": (
        r"$$g = \sum_{j=1}^n x_j - x_i = «-¦»\sum_{j \ne i} x_j$$",
        "sign",
    ),
    "a residual that vanishes at the estimate": (
        r"Let $\hat m = \bar x$. $$g = \sum_i (x_i - m)^2 = \sum_i (x_i «+¦-» m)(x_i - m)$$",
        "sign",
    ),
    "a ridge objective": (
        r"Let $y_i = w x_i + \epsilon_i$ and $\epsilon_i \sim N(0, s^2)$."
        r"$$\arg\max_w -\sum_i \frac{(y_i - w x_i)^2}{s^2} - w^2"
        r"= \arg\min_w \sum_i (y_i - w x_i)^2 + s^«3¦2» w^2$$",
        "power",
    ),
    "a prior inside the sum": (
        r"$$\log\left[p(w)\prod_{j=1}^m p(y_j \mid w)\right] ="
        r"«\sum_{j=1}^m \log(p(w) p(y_j \mid w))¦\log p(w) + \sum_{j=1}^m \log p(y_j \mid w)»$$",
        "counted n times",
    ),
    "a prior inside the product": (
        r"$$g = q(w) \prod_i (w + y_i) = «\prod_i q(w)¦q(w) \prod_i» (y_i + w)$$",
        "counted n times",
    ),
    "decimal commas": (r"$$0,25 \times 0,6 = «0,35¦0,15»$$", None),
    "a theorem that its proof contradicts": (
        r"**Theorem:** Then $$R = a^2 + «¦2»ab + c$$"
        "\n\n"
        r"**Proof:** By definition, $$R = Q - b^2 + c$$ where $Q = (a + b)^2 + 0k$, and so"
        r"$$R = a^2 + 2ab + c$$",
        "factor",
    ),
}

CORRECT = {
    "an orthogonal matrix": (
        r"With $X = QR$, where $Q^\top Q = I$, we have $(X^\top X)^{-1}X^\top y = R^{-1}Q^\top y$."
    ),
    "proportional in another variable": (
        r"Set $s = wk$. Then $f(s) \propto \frac{1}{s} = \frac{1}{w \hat s} \propto \frac{1}{w}$."
    ),
    "an integral cut into pieces": (
        r"$$F = \int_{-\infty}^\infty g(y)\,dy = \sum_{j=2}^m \int_{x_{j-1}}^{x_j} g(y)\,dy$$"
    ),
    "an interval in either order": r"$$2 \pm 1 = (3, 1)$$",
    "thousands": r"$$1,000 + 5 = 1,005$$",
    "a supposition": r"If $(a - b)^2 = a^2 + 2ab + b^2$, one of them is zero.",
    "a conditional independence": r"$$p(y_i \mid y_{-i}, f_i, \psi) = p(y_i \mid \psi)$$",
    "a derivative beside transposes": (
        r"$$b = (X'X)^{-1}X'y$$ $$f(z) = e^{-z^2/2}$$ $$f'(z) = -zf(z)$$"
    ),
    "one-hot labels": r"$$g = -t_j + y_j\sum_k t_k = y_j - t_j$$",
    "binary data": r"$$v = \frac1n\sum_i x_i^2 - \bar x^2 = \bar x - \bar x^2$$",
    "an equation to solve": r"The boundary is where $(x - 1)^2 = (x + 1)^2$.",
    "two examples": r"Let $f(x) = a + bx + cx^2$. Now let $f(x) = a - bx + cx^2$.",
    "a refuted formula": r"It is tempting to write $\log(a + b)^2 = 2\log(a - b)$.",
    "standard deviation": (
        r"$X \sim N(m, s)$, so $p(x) = \frac{1}{s\sqrt{2\pi}}e^{-(x-m)^2/2s^2}$."
    ),
    "rounding": r"$\frac{2}{3} = 0.66$, $e^{-2} = 13.5\%$ and $\log 2 = 0.301$.",
    "special values": r"With $n = 10$ and then $n = 20$, and for $i = 1$ or $\pi = 0.3$.",
    "two columns": (
        r"\begin{align}a &= (x+1)^2 & b &= (x-1)^2 \\ &= x^2+2x+1 & &= x^2-2x+1\end{align}"
    ),
    "a macro from elsewhere": r"$$a = \sumi (x_i - \mu) = \sumi x_i - n\mu$$",
    "a dropped constant": (
        r"$$\ell(r) = \sum_i (x_i\log r - r - \log x_i!) = \log r \sum_i x_i - nr$$"
    ),
}


def verdicts(text, **options):
    return [claim.verdict for claim in derive.check(text, **options).claims]


def test_the_sign_of_the_priors_derivative_is_caught():
    with pytest.raises(AssertionError, match="sign error"):
        derive.assert_valid(SHRINKAGE.replace("PRIOR", "m - c"))
    derive.assert_valid(SHRINKAGE.replace("PRIOR", "c - m"))


def test_only_the_first_wrong_line_is_reported():
    claims = derive.check(SHRINKAGE.replace("PRIOR", "m - c")).claims
    by_line = {claim.line: claim for claim in claims}
    assert [claim.line for claim in claims if claim.verdict == "wrong"] == [4]
    assert (by_line[4].fix, by_line[4].slip) == ("c - m", "sign")
    assert "the left side is" in by_line[4].counterexample
    assert by_line[6].verdict == "carried"
    assert by_line[3].verdict in CONFIRMED and by_line[7].verdict in CONFIRMED


@pytest.mark.parametrize("name", ERRORS)
def test_error_is_wrong_and_correct_version_is_confirmed(name):
    text, kind = ERRORS[name]
    faulty, sound = (
        derive.check(re.sub("«(.*?)¦(.*?)»", side, text)).claims for side in (r"\1", r"\2")
    )
    assert [claim.slip for claim in faulty if claim.verdict == "wrong"] == [kind]
    assert sound[-1].verdict in CONFIRMED
    assert "wrong" not in [claim.verdict for claim in sound]


@pytest.mark.parametrize("name", [name for name, (_, kind) in ERRORS.items() if kind])
def test_fix_corrects_source(name):
    text = re.sub("«(.*?)¦(.*?)»", r"\1", ERRORS[name][0])
    (claim,) = (claim for claim in derive.check(text).claims if claim.verdict == "wrong")
    fixed = text[: claim.fault.start] + claim.fix + text[claim.fault.end :]
    assert verdicts(fixed)[-1] in CONFIRMED


@pytest.mark.parametrize("name", CORRECT)
def test_correct_mathematics_raises_no_alarm(name):
    claims = derive.check(CORRECT[name]).claims
    assert claims and "wrong" not in [claim.verdict for claim in claims]
    assert not any(INTERNAL_ERROR_MESSAGE in claim.message for claim in claims)


def test_a_definition_may_come_after_its_use():
    assert verdicts(r"$$(a + b)^2 - a^2 = b c$$ where $c = 2a + b$.") == ["tested", "given"]


def test_what_is_not_understood_is_unchecked_with_its_reason():
    first, second = derive.check(r"$$a \otimes b + 1 = c + 2$$ $$2(a + 1) = 2a + 2$$").claims
    assert first.verdict == "unchecked" and r"\otimes" in first.message
    assert second.verdict == "proved"


def test_a_second_order_condition():
    text = r"$$\frac{d^2}{dr^2}(n\log r - rs) = -\frac{n}{r^2} SIGN 0$$"
    assert verdicts(text.replace("SIGN", "<"))[-1] == "tested"
    assert verdicts(text.replace("SIGN", ">"))[-1] == "wrong"


def test_a_model_may_be_given_beside_the_document():
    text = r"$$\hat\lambda_{MLE} = \frac{1}{2n}\sum_{i=1}^n x_i$$"
    assert verdicts(text) == ["unchecked"]
    assert verdicts(text, model="x ~ Poisson(lambda)") == ["wrong"]
    assert verdicts(text.replace("2n", "n"), model="x ~ Poisson(lambda)") == ["tested"]


def test_the_same_input_gives_the_same_report():
    text = SHRINKAGE.replace("PRIOR", "m - c")
    assert derive.check(text).claims == derive.check(text).claims


@pytest.mark.parametrize(
    "formula", ["(" * 3000 + "x" + ")" * 3000, "((9^{999})^{999})^{999}", r"\sum_{i=1}^{10^9} i"]
)
def test_a_hard_formula_costs_only_its_own_verdict(formula):
    found = verdicts(f"$$1 + {formula} = y + 2$$ $$3 \\cdot 4 = 12$$")
    assert found == ["unchecked", "proved"]


@pytest.mark.parametrize(
    "text",
    [
        r"$$2.5 \pm 1.96 \cdot 0.4 = (1.72, 3.28)$$",
        r"With $n = 8$ and $\sum_i x_i^2 = 72$, $\hat v = \frac1n \sum_i x_i^2 = 9$.",
        r"Let $y \sim \mathrm{Mult}(n, q)$. The MLE is $\hat q_j = y_j / n$.",
        r"$${\bf u}\ensuremath{^\top}\mbox{\boldmath $v$} = \mathbf{v}^T \mathbf{u}$$",
        r"$X \sim \ln\mathcal{N}(m, s^2)$, so $\E{X} = e^{m + s^2/2}$.",
        r"$$(Xw)^{^{\mathsf{T}}} y = w^\top X^\top y$$",
        r"$$(2\sigma^*)^2 = 4\sigma^{*2}$$",
        r"$$(a - b)_+ - (b - a)_+ = a - b$$",
        r"$$\widehat{se} = s / \sqrt{n}$$ $$n \widehat{se}^2 = s^2$$",
        r"$$n_{i+} = \sum_{j=1}^J n_{ij}$$ $$g = 2 n_{i+} = \sum_{j=1}^J 2 n_{ij}$$",
        r"$$p(a, b) = a e^{-b}$$ $$2 p(b, a) = 2 a e^{-b}$$",
    ],
)
def test_a_correct_line_is_confirmed(text):
    assert verdicts(text)[-1] in CONFIRMED


@pytest.mark.parametrize(
    "text",
    [
        r"$$\sum_i a_i = \infty$$",
        r"$$2 n_{+j} - n_j = n_j$$",
        r"$$g = \sum_i I(z_i = 1) a_i = \sum_i I(z_i = 1) b_i$$",
        r"$y = wx + \epsilon$, $\epsilon \sim N(0, 1)$, $w \sim N(0, 1)$. $$p(w \mid y) = p(w)$$",
    ],
)
def test_a_line_that_holds_only_by_accident_is_not_confirmed(text):
    assert verdicts(text)[-1] not in CONFIRMED


def test_a_claim_is_quoted_with_balanced_braces():
    (claim,) = derive.check(r"$$(Xw)\ensuremath{^\top} = w^\top X\ensuremath{^\top}$$").claims
    assert claim.latex == r"(Xw)\ensuremath{^\top} = w^\top X\ensuremath{^\top}"
