"""Deterministic initial responsibilities for EM."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.latent.posteriors import ClassPosterior, normalize_rows
from derive.runtime.latent.problem import EmProblem

# The responsibility that a start spreads over all classes, since EM never leaves an exact 0.
START_SMOOTHING = 0.02


class EmStart(NamedTuple):
    posterior: ClassPosterior
    weights: Array = None  # If given, the first M step reads only the rows with weight 1.


def build_start(
    problem: EmProblem, responsibilities: Array, weights: Array = None, persistence: float = 0.0
) -> EmStart:
    """Smooth `responsibilities`. In a chain, `persistence` favours staying in a state."""
    count = problem.class_count
    smooth = (1 - START_SMOOTHING) * responsibilities + START_SMOOTHING / count
    if not problem.is_chain:
        return EmStart(ClassPosterior(None, smooth), weights)
    smooth[0] = 1 / count
    counts = smooth[:-1].T @ smooth[1:] + persistence * np.diag(smooth.sum(axis=0))
    return EmStart(ClassPosterior(None, smooth, counts), weights)


def standardize_features(problem: EmProblem) -> Array:
    """Return the data as rows × features, each with mean 0 and variance 1 (or 0)."""
    columns = [column.reshape(len(column), -1) for column in problem.data.values()]
    features = np.hstack(columns)[problem.steps.lag :]
    features = features - features.mean(axis=0)
    features /= np.maximum(abs(features).max(axis=0), 1e-300)
    return features / np.maximum(features.std(axis=0), 1e-300)


def project_on_principal_axis(features: Array, weights: Array) -> Array:
    centered = features - weights @ features / weights.sum()
    return centered @ np.linalg.eigh((centered.T * weights) @ centered)[1][:, -1]


def split_by_rank(scores: Array, shares: Array) -> Array:
    """Return one-hot classes that take the `shares` of the rows in the order of `scores`."""
    ranks = np.argsort(np.argsort(scores, kind="stable")) / len(scores)
    classes = np.searchsorted(np.cumsum(shares)[:-1] / np.sum(shares), ranks, side="right")
    return np.eye(len(shares))[classes]


def cluster_by_distance(features: Array, class_count: int, rng: np.random.Generator) -> Array:
    """Return one-hot classes from k-means++ seeds and a few iterations of k-means."""
    centers = features[[rng.integers(len(features))]]
    distances = np.full(len(features), np.inf)
    for _ in range(class_count - 1):
        distances = np.minimum(distances, ((features - centers[-1]) ** 2).sum(axis=1) + 1e-12)
        chosen = rng.choice(len(features), p=distances / distances.sum())
        centers = np.vstack([centers, features[chosen]])
    for _ in range(3):
        nearest = (features @ centers.T - (centers**2).sum(axis=1) / 2).argmax(axis=1)
        classes = np.eye(class_count)[nearest]
        centers = classes.T @ features / np.maximum(classes.sum(axis=0), 1)[:, None]
    return classes


def iter_em_starts(problem: EmProblem) -> Iterator[EmStart]:
    """Yield starts without end: by location, by spread, by clustering, and from random rows."""
    count, row_count, rng = problem.class_count, problem.row_count, np.random.default_rng(0)
    features, equal = standardize_features(problem), np.ones(count)
    location = project_on_principal_axis(features, np.ones(row_count))
    spread = ((features - np.median(features, axis=0)) ** 2).sum(axis=1)
    scores = [location, spread, -location, -spread]
    if problem.is_chain:
        window = np.ones(min(7, row_count))
        scores[2:2] = [np.convolve(each, window, "same") for each in (location, spread)]
    for turn in itertools.count():
        shares = equal if turn < 2 else rng.dirichlet(equal) + 0.05
        persistence = 3.0 * (turn % 2)
        yield build_start(problem, split_by_rank(scores[turn % len(scores)], shares))
        yield build_start(problem, cluster_by_distance(features, count, rng), None, persistence)
        # Components fitted to a few random rows differ in every parameter, such as a slope.
        order = rng.permutation(row_count)
        weights = np.float64(order < count * (features.shape[1] + 2 + turn % 3))
        yield build_start(problem, np.eye(count)[order % count], weights, 3.0 - persistence)


def iter_neighbor_starts(problem: EmProblem, posterior: ClassPosterior) -> Iterator[EmStart]:
    """Yield starts in which one class of `posterior` is dissolved, and takes half of another."""
    features, responsibilities = standardize_features(problem), posterior.responsibilities
    by_size = np.argsort(responsibilities.sum(axis=0))
    for dissolved, divided in itertools.product(by_size, by_size[::-1]):
        if dissolved != divided:
            moved = responsibilities + 1e-100
            moved[:, dissolved] = 0
            moved = normalize_rows(moved)
            is_upper = project_on_principal_axis(features, moved[:, divided]) > 0
            moved[is_upper, dissolved] = moved[is_upper, divided]
            moved[is_upper, divided] = 0
            yield build_start(problem, moved)
