"""Time and memory at ten times the rows, groups, parameters and lines.

For a call, memory is its peak beyond the input. For a command, it is that of the whole process.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy import special
from sympy.core.cache import clear_cache

import derive
from benchmarks.inputs import generate_notes, generate_regression, generate_table
from benchmarks.timing import Cost, format_duration, measure_call, measure_command

NORMAL, GAMMA, WEIBULL = "x ~ Normal(mu, v)", "x ~ Gamma(k, b)", "x ~ Weibull(k, s)"
LEVEL_MEANS, LEVEL_GAMMA = "y_i ~ Normal(mu[g_i], v)", "y_i ~ Gamma(k[g_i], b[g_i])"
LINEAR = "y ~ Normal(X*beta, v); matrix X"
LOGISTIC = "y ~ Bernoulli(sigmoid(X*beta)); matrix X"


class Growth(NamedTuple):
    work: str
    usual: Cost
    tenfold: Cost
    needed: str  # How the time must grow, for the job itself.

    def format_cells(self) -> dict[str, str]:
        (time, memory), (more_time, more_memory) = self.usual, self.tenfold
        return {
            "Work": self.work,
            "Time": f"{format_duration(time)} → {format_duration(more_time)}",
            "Time grows": f"{more_time / time:.1f}×",
            "The job grows": self.needed,
            "Memory": f"{memory / 1e6:,.1f} → {more_memory / 1e6:,.1f} MB",
            "Memory grows": f"{more_memory / memory:.1f}×",
        }


def measure_rows(model: str, rows: int) -> Cost:
    x = np.random.default_rng(2).gamma(2.5, 2, rows)
    return measure_call(partial(derive.mle(model).fit, x))


def measure_groups(model: str, groups: int) -> Cost:
    random = np.random.default_rng(2)
    x, keys = random.gamma(2.5, 2, 100 * groups), random.permutation(100 * groups) % groups
    return measure_call(partial(derive.mle(model).fit, x, by=keys))


def measure_levels(model: str, level_count: int) -> Cost:
    random = np.random.default_rng(2)
    y, g = random.gamma(2.5, 2, 100 * level_count), random.permutation(100 * level_count)
    return measure_call(partial(derive.mle(model).fit, y=y, g=g % level_count))


def measure_columns(model: str, columns: int) -> Cost:
    random = np.random.default_rng(2)
    X = random.normal(size=(100_000, columns))
    y = random.binomial(1, special.expit(X.sum(axis=1) / columns))
    return measure_call(partial(derive.mle(model).fit, y=y, X=X))


def measure_loss(rows: int) -> Cost:
    random, loss = np.random.default_rng(2), derive.loss("y ~ Categorical(softmax(z))")
    values = {"y": random.integers(0, 10, rows), "z": random.normal(size=(rows, 10))}
    return measure_call(partial(loss.value_and_gradient, values))


def measure_derivation(covariates: int) -> Cost:
    return measure_call(
        lambda: derive.mle(generate_regression(covariates)).latex(), 2, before=clear_cache
    )


def measure_mle_command(covariates: int) -> Cost:
    return measure_command("mle", generate_regression(covariates), repeats=1)


def measure_file(model: str, rows: int, *options: str) -> Cost:
    with TemporaryDirectory() as directory:
        generate_table(rows).write_csv(path := Path(directory, "data.csv"))
        return measure_command("fit", model, path, *options, repeats=2)


def measure_grouped_file(groups: int) -> Cost:
    return measure_file(GAMMA, 100 * groups, "--by", "site")


def measure_notes(lines: int) -> Cost:
    with TemporaryDirectory() as directory:
        (path := Path(directory, "notes.md")).write_text(generate_notes(lines), "utf-8")
        return measure_command("check", path, repeats=1 if lines > 1000 else 2)


# The work, its usual size, how it is measured at any size, and how the job grows.
JOBS: tuple[tuple[str, int, Callable[[int], Cost], str], ...] = (
    ("Normal, {} rows", 10**6, partial(measure_rows, NORMAL), "10×"),
    ("Weibull, {} rows", 10**6, partial(measure_rows, WEIBULL), "10×"),
    ("Laplace, {} rows", 10**6, partial(measure_rows, "x ~ Laplace(mu, b)"), "10×"),
    ("Normal, {} shuffled groups of 100", 10**4, partial(measure_groups, NORMAL), "12×, to sort"),
    ("Gamma, {} shuffled groups of 100", 10**4, partial(measure_groups, GAMMA), "12×, to sort"),
    ("Means, {} levels of 100 rows", 10**3, partial(measure_levels, LEVEL_MEANS), "10×"),
    ("Gamma, {} levels of 100 rows", 10**3, partial(measure_levels, LEVEL_GAMMA), "12×, to sort"),
    ("Linear regression, {} columns", 10, partial(measure_columns, LINEAR), "100×"),
    ("Logistic regression, {} columns", 10, partial(measure_columns, LOGISTIC), "100×"),
    ("Cross-entropy with its gradient, {} rows", 10**5, measure_loss, "10×"),
    ("A derivation, {} named covariates", 4, measure_derivation, "100×"),
    ("`derive mle`, {} named covariates", 4, measure_mle_command, "100×"),
    ("`derive fit`, {} rows", 10**6, partial(measure_file, NORMAL), "10×"),
    ("`derive fit --by`, {} groups", 10**4, measure_grouped_file, "12×, to sort"),
    ("`derive check`, {} lines", 500, measure_notes, "10×"),
)


def run() -> Iterator[Growth]:
    for work, size, measure, needed in JOBS:
        sizes = f"{size:,} → {10 * size:,}"
        yield Growth(work.format(sizes), measure(size), measure(10 * size), needed)
