"""The pages of indexed models end in the textbook's formulas, and pass the checker."""

import pytest

import derive

RESULTS = {
    "y_i ~ Normal(mu[g_i], v)": r"\hat{\mu}_k &= \bar{y}_k = \frac{1}{n_k} \sum_{i:\, g_i = k} y_i",
    "y_{ij} ~ Normal(theta_i, v), i = 1, ..., k, j = 1, ..., n_i": (
        r"\hat{\theta}_i &= \bar{y}_i = \frac{1}{n_i} \sum_{j=1}^{n_i} y_{ij}"
    ),
    "y_i ~ Normal(a[g_i] + b*t_i, v)": r"\hat{a}_k &= \bar{y}_k - \hat{b} \bar{t}_k",
    "y_i ~ Categorical(pi); x_{ij} ~ Bernoulli(theta[y_i, j])": r"\hat{\pi}_k &= \frac{n_k}{n}",
    "x_t ~ Categorical(A[x_{t-1}])": r"\hat{A}_{kl} &= \frac{n_{kl}}{n_k}",
}


@pytest.mark.parametrize("model", RESULTS)
def test_result_is_textbook_formula(model):
    (result,) = (step for step in derive.mle(model).steps if step.boxed)
    assert RESULTS[model] in result.lines


def test_model_step_names_label_and_levels():
    text = derive.mle("y_i ~ Normal(mu[g_i], v)").steps[0].text
    assert "The label $g_i$ has $K$ levels" in text


def test_page_passes_checker():
    report = derive.check(derive.mle("x_t ~ Categorical(A[x_{t-1}])").latex())
    verdicts = {claim.verdict for claim in report.claims}
    assert "wrong" not in verdicts
    assert verdicts & {"proved", "tested"}
