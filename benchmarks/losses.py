"""A loss and its gradient, against the same thing written with scipy.special."""

from collections.abc import Iterator

import numpy as np
from scipy import special

import derive
from benchmarks.timing import Row, measure_best

ROWS, CLASSES = 100_000, 100


def run() -> Iterator[Row]:
    random = np.random.default_rng(0)
    labels, logits = random.integers(0, CLASSES, ROWS), random.normal(size=(ROWS, CLASSES))
    bits, flat = random.integers(0, 2, logits.size), logits.ravel()
    rows = np.arange(ROWS)

    def cross_entropy() -> float:
        return -special.log_softmax(logits, axis=1)[rows, labels].mean()

    def cross_entropy_and_gradient() -> tuple[float, np.ndarray]:
        logs = special.log_softmax(logits, axis=1)
        gradient = np.exp(logs)
        gradient[rows, labels] -= 1
        gradient /= ROWS
        return -logs[rows, labels].mean(), gradient

    def binary_and_gradient() -> tuple[float, np.ndarray]:
        value = -special.log_expit(np.where(bits, flat, -flat)).mean()
        return value, (special.expit(flat) - bits) / len(bits)

    categorical = derive.loss("y ~ Categorical(softmax(z))")
    binary = derive.loss("y ~ Bernoulli(sigmoid(z))")
    for work, ours, theirs in (
        ("Cross-entropy, 1e5 × 100", lambda: categorical.value(y=labels, z=logits), cross_entropy),
        (
            "Cross-entropy with its gradient, 1e5 × 100",
            lambda: categorical.value_and_gradient(y=labels, z=logits),
            cross_entropy_and_gradient,
        ),
        (
            "Binary cross-entropy with its gradient, 1e7",
            lambda: binary.value_and_gradient(y=bits, z=flat),
            binary_and_gradient,
        ),
    ):
        yield Row(work, measure_best(ours), "scipy.special", measure_best(theirs), "2×")
