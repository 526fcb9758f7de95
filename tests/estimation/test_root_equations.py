"""Score equations that are polynomials in a function of the parameter."""

import numpy as np
import pytest

import derive

SAMPLE = np.array([0.9, 2.6, 1.4, 3.8, 0.5, 5.3])


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("x ~ Exponential(a^(3/2)); a > 0", SAMPLE.mean() ** (-2 / 3)),
        ("x ~ Normal(0, precision=a^(3/2)); a > 0", np.mean(SAMPLE**2) ** (-2 / 3)),
        ("x ~ Normal(0, sd=1 + 1/sqrt(a)); a > 0", (np.mean(SAMPLE**2) ** 0.5 - 1) ** -2),
    ],
)
def test_half_integer_powers_are_solved(model, expected):
    assert derive.mle(model).fit(SAMPLE).params["a"] == pytest.approx(expected)


def test_a_condition_that_always_holds_is_not_listed():
    assert len(derive.mle("x ~ Normal(0, 1 + 1/sqrt(a)); a > 0").conditions) == 1


def test_map_equation_that_is_linear_in_the_square_is_solved():
    expected = np.sqrt(np.sum(SAMPLE**2) / (3 * len(SAMPLE) + 1))
    fit = derive.map("x ~ Maxwell(a); p(a) ∝ 1/a").fit(SAMPLE)
    assert fit.params["a"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "data", "expected"),
    [
        ("x ~ Exponential(a); 1 <= a <= 2", [0, 0], 2),
        ("x ~ Exponential(a); 1 <= a <= 2", [0.5, 0.75], 1.6),
        ("x ~ Exponential(a); 1 <= a <= 2", [3, 4], 1),
        ("x ~ Normal(0, precision=a); 0 < a <= 3", [0, 0], 3),
        ("P(x) = a^x/(1 + a)^(x + 1), x = 0, 1, 2, ...; 1 <= a <= 2", [0, 0], 1),
        ("P(x) = a/(1 + a)^(x + 1), x = 0, 1, 2, ...; 1 <= a <= 2", [0, 0], 2),
    ],
)
def test_closed_bound_is_the_estimate_when_the_score_has_no_root(model, data, expected):
    assert derive.mle(model).fit(data).params["a"] == pytest.approx(expected)
