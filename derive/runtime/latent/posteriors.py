"""The E step: posterior class probabilities from log densities, by Bayes' rule."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from derive.runtime.checks import Array


class ClassPosterior(NamedTuple):
    row_logliks: Array  # In a chain, each is conditional on the earlier rows.
    responsibilities: Array  # Rows × classes.
    transition_counts: Array = None  # In a chain, from the row state to the column state.


def shift_log_densities(log_densities: Array) -> tuple[Array, Array]:
    """Return the densities as classes × rows, divided by each row's largest, and its log."""
    by_class = np.array(log_densities.T, np.float64, order="C")
    shifts = by_class.max(axis=0)
    by_class -= shifts
    return np.exp(by_class, out=by_class), shifts


def apply_bayes_rule(log_joint: Array) -> ClassPosterior:
    """Normalize `log_joint`, the log density of each row (axis 0) and class (axis 1)."""
    densities, shifts = shift_log_densities(log_joint)
    totals = densities.sum(axis=0)
    densities /= totals
    return ClassPosterior(shifts + np.log(totals), densities.T)


def run_forward_backward(
    log_initial: Array, log_transition: Array, log_emission: Array
) -> ClassPosterior:
    """Return the posterior of a hidden Markov chain, in time linear in its length."""
    log_emission = np.array(log_emission, np.float64)
    log_emission[0] += log_initial
    by_state, shifts = shift_log_densities(log_emission)
    emission, transition = by_state.T, np.exp(log_transition)
    steps = transition * emission[1:, None, :]
    forward = propagate_vector(emission[0], steps)
    backward = propagate_vector(np.ones(len(transition)), steps[::-1].transpose(0, 2, 1))[::-1]
    predicted = forward[:-1] @ transition
    scales = np.append(emission[0].sum(), np.einsum("tk,tk->t", predicted, emission[1:]))
    future = emission[1:] * backward[1:]
    future /= np.einsum("tk,tk->t", predicted, future)[:, None]
    counts = transition * (forward[:-1].T @ future)
    return ClassPosterior(shifts + np.log(scales), normalize_rows(forward * backward), counts)


def propagate_vector(vector: Array, matrices: Array) -> Array:
    """Return `vector` times each prefix of `matrices`, the empty one first, normalized to sum 1.

    Adjacent matrices are multiplied in pairs, so that the recursion is vectorized over time.
    """
    count = len(matrices)
    results = np.empty((count + 1, len(vector)))
    if not count:
        results[0] = vector / vector.sum()
        return results
    pairs = matrices[: count - 1 : 2] @ matrices[1::2]
    pairs /= np.einsum("tkl->t", pairs)[:, None, None]
    results[::2] = propagate_vector(vector, pairs)
    results[1::2] = normalize_rows(np.einsum("tk,tkl->tl", results[:count:2], matrices[::2]))
    return results


def normalize_rows(matrix: Array) -> Array:
    return matrix / np.einsum("tk->t", matrix)[:, None]
