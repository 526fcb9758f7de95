"""The models, notes and tables that several benchmarks use."""

import numpy as np
import polars as pl

import derive
from derive.estimation.estimator import derive_estimator
from derive.models.binder import bind_model

# Worked solutions stand in for a lecturer's notes: every one of their formulas is a claim.
MODELS = [
    "x ~ Normal(theta, sigma^2); theta ~ Normal(mu, 1)",
    "x ~ Poisson(lambda)",
    "x ~ Normal(mu, v)",
    "x ~ Bernoulli(p); p ~ Beta(a, b)",
    "x ~ Pareto(m, alpha)",
    "x ~ Rayleigh(s)",
    "x ~ Exponential(r); r ~ Gamma(a, b)",
    "y_i ~ Normal(b*t_i, v)",
    "x ~ Geometric(q)",
    "x ~ Gamma(k, b)",
]


def get_estimator(model: str) -> derive.Estimator:
    """Return the MAP estimator if `model` has a prior, and else the MLE."""
    return derive.Estimator(derive_estimator(bind_model(model, None)))


def generate_notes(lines: int) -> str:
    pages = [get_estimator(model).render("md") for model in MODELS]
    rows = "\n".join(pages).splitlines()
    text = "\n".join((rows * (lines // len(rows) + 1))[:lines])
    return text[: text.rindex("\n#")]


def generate_regression(covariates: int) -> str:
    terms = " + ".join(f"b_{k}*t{k}_i" for k in range(1, covariates + 1))
    return f"y_i ~ Normal(a + {terms}, v)"


def generate_table(rows: int) -> pl.DataFrame:
    """Measurements `x`, a column that no model uses, and a `site` for each 100 rows, shuffled."""
    random = np.random.default_rng(0)
    columns = {
        "site": random.integers(0, max(rows // 100, 1), rows),
        "depth": random.uniform(0, 50, rows).round(2),
        "x": (random.gamma(2.5, 2, rows) + 1).round(6),
    }
    return pl.DataFrame(columns).with_columns(site=pl.format("s{}", "site"))
