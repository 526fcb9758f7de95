"""`proved` is given to identities that hold everywhere, and never to a lucky sample."""

import pytest

import derive


def verdicts(formula):
    return [claim.verdict for claim in derive.check(f"$${formula}$$").claims]


@pytest.mark.parametrize(
    "identity",
    [
        r"(a+b)^2 = a^2 + 2ab + b^2",
        r"\frac{k}{p} - \frac{n-k}{1-p} = \frac{k-np}{p(1-p)}",
        r"\sum_{i=1}^n (x_i - \bar x)^2 = \sum_{i=1}^n x_i^2 - n \bar x^2",
        r"\sum_{i=1}^n (x_i - \bar x)(y_i - \bar y) = \sum_{j=1}^n x_j y_j - n \bar x \bar y",
        r"\frac{\partial}{\partial \sigma^2} \left[\frac{c}{\sigma^2}\right] = -\frac{c}{\sigma^4}",
    ],
)
def test_an_identity_is_proved(identity):
    assert verdicts(identity) == ["proved"]


@pytest.mark.parametrize(
    "almost",
    [
        r"\sqrt{a^2} + 1 = a + 1",
        r"2\sqrt{a^2} = 2a",
        r"|a| + |b| = |a + b|",
        r"(1 + 10^{-200}) a b = a b",
        r"\sum_{i=1}^n (x_i + 10^{-200}) = \sum_{i=1}^n x_i",
        r"\log(a + 10^{-200}) = \log a",
        r"\sum_{i=1}^n x_i = \sum_{i=1}^m x_i",
    ],
)
def test_what_holds_only_nearly_or_for_some_values_is_not_proved(almost):
    assert verdicts(almost) not in ([], ["proved"])


@pytest.mark.parametrize(
    "identity",
    [
        r"\log \prod_{i=1}^n \lambda e^{-\lambda x_i} = n \log \lambda - \lambda \sum_{i=1}^n x_i",
        r"\log \frac{1}{\sqrt{8\pi\sigma^2}} = -\log(2\sigma) - \frac12 \log(2\pi)",
        r"\prod_{i=1}^n e^{-t x_i} = e^{-t n \bar x}",
        r"\log \prod_{i=1}^n f(x_i \mid \theta) = \sum_{i=1}^n \log f(x_i \mid \theta)",
    ],
)
def test_identity_that_needs_signs_is_confirmed(identity):
    assert verdicts(identity) in (["tested"], ["proved"])
