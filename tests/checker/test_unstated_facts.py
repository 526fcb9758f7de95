"""Lines that are right because of something that only the words, or custom, say."""

import pytest

import derive
from derive.checker.chains import INTERNAL_ERROR_MESSAGE

RIGHT = {
    "a symmetric distribution": r"$$p = F(z) - F(-z) = 2F(z) - 1$$",
    "an even function": r"$$c = \gamma(h) + \gamma(-h) = 2\gamma(h)$$",
    "a function's own equation": r"$$g'(z) = -z g(z)$$",
    "symmetric entries": r"$$g = \sum_j A_{ij} x_j + \sum_j A_{ji} x_j = 2 \sum_j A_{ij} x_j$$",
    "a diagonal": r"$$g = \sum_i \sum_j a_i a_j c_{ij} = \sum_i a_i^2 c_{ii}$$",
    "a projection": r"$$r = e^\top e = y^\top (I-H)^\top (I-H) y = y^\top (I-H) y$$",
    "a rotation": r"$$g = (UDV^\top)^\top UDV^\top = V D^2 V^\top$$",
    "a mean difference": r"$$g = \sum_i (x_i - y_i - \bar d)^2 = \sum_i (x_i-y_i)^2 - n\bar d^2$$",
    "the mean of ranks": r"$$g = \sum_i (R_i - \bar R)^2 = \sum_i R_i^2 - n(\frac{n+1}{2})^2$$",
    "two counts": r"$$g = \frac{n_1}{n_0 + n_1} + \frac{n_0}{n} = \frac{n_1 + n_0}{n}$$",
    "a baseline class": r"$$g = \sum_{k=1}^K e^{a_k} = 1 + \sum_{k=1}^{K-1} e^{a_k}$$",
    "a negative weight": r"If it is negative, $$h = (w-z)^2 + c|w| = (w-z)^2 - cw$$",
    "a cross term": r"The cross term goes: $$g = \sum_i (u_i + v_i)^2 = \sum_i (u_i^2 + v_i^2)$$",
    "a reason that follows": r"$$g = (u + v)^2 = u^2 + v^2$$ because one of them is nil.",
    "a large sample": r"For large $n$, $$g = \frac{(n-1) v}{n^2} = \frac{v}{n}$$",
    "an absorbed factor": (
        r"$$J(w) = \sum_i (y_i - w x_i)^2$$ The step size absorbs a constant:"
        r"$$\frac{dJ}{dw} = -\sum_i x_i (y_i - w x_i)$$"
    ),
    "two rules for an update": (
        r"Ascent has $$w_{t+1} = w_t + c \nabla f(w_t)$$ and descent"
        r"$$w_{t+1} = w_t - c \nabla f(w_t)$$"
    ),
    "a normal fourth moment": r"$$E[(X - \mu)^4] = 3\sigma^4$$",
    "a mean under another name": r"$$g = \sum_i (x_i - m)^2 = \sum_i x_i^2 - n m^2$$",
    "censoring flags": r"$$g = \sum_i \delta_i^2 t_i = \sum_i \delta_i t_i$$",
    "a parameter that hides in another": (
        r"$$\ell(b) = 2b - \log(r + 3)$$ $$\frac{d\ell}{db} = 0$$ $$\Rightarrow \hat b = \log r$$"
    ),
    "a unit in words": r"$$r = \frac{12}{400} = 3$$ percent.",
}


def verdicts(text):
    claims = derive.check(text).claims
    assert not any(INTERNAL_ERROR_MESSAGE in claim.message for claim in claims)
    return [claim.verdict for claim in claims]


@pytest.mark.parametrize("name", RIGHT)
def test_it_is_not_called_wrong(name):
    assert "wrong" not in verdicts(RIGHT[name])


def test_without_such_words_a_lost_cross_term_is_wrong():
    assert verdicts(r"$$g = (u + v)^2 = u^2 + v^2$$")[-1] == "wrong"


def test_a_parameter_of_the_model_is_not_taken_for_the_sample_mean():
    text = r"For $x_i \sim N(m, 1)$, $$g = \sum_i (x_i - m)^2 = \sum_i x_i^2 - n m^2$$"
    assert verdicts(text)[-1] == "wrong"


def test_no_kurtosis_holds_for_every_distribution():
    assert verdicts(r"$$E[(X - \mu)^4] = \frac{3}{2} \sigma^4$$")[-1] not in ("tested", "proved")


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        (r"$$v = np - np^2 = npq$$", "q = 1 − p"),
        (r"$$\frac{d}{dz} \log\Phi(z) = \frac{\phi(z)}{\Phi(z)}$$", "standard normal"),
    ],
)
def test_verdict_names_convention(text, condition):
    claim = derive.check(text).claims[-1]
    assert claim.verdict == "tested" and condition in claim.message
