"""Scalar and array parameters as one flat vector, and their information as one matrix."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
from sympy import Expr, Symbol

from derive.algebra.array_evaluation import Array, ArrayEvaluator, get_indices, get_key

Entries = Mapping[tuple[Symbol, Symbol], Expr]


def get_slices(valuation: ArrayEvaluator, parameters: Sequence[Symbol]) -> dict[Symbol, slice]:
    offsets = accumulate((valuation.values[get_key(each)].size for each in parameters), initial=0)
    return {p: slice(*pair) for p, pair in zip(parameters, pairwise(offsets), strict=True)}


def flatten_parameters(valuation: ArrayEvaluator, parameters: Sequence[Symbol]) -> Array:
    return np.hstack([valuation.values[get_key(each)].ravel() for each in parameters])


def shift_parameters(
    valuation: ArrayEvaluator, parameters: Sequence[Symbol], shifts: Array
) -> ArrayEvaluator:
    """Add each column of `shifts` to the flattened `parameters`, as one point of a batch."""
    changes = {}
    for parameter, rows in get_slices(valuation, parameters).items():
        value = valuation.values[get_key(parameter)]
        changes[get_key(parameter)] = value + shifts[rows].reshape(*value.shape[:-1], -1)
    return valuation.replace_values(changes)


def evaluate_matrix(
    entries: Entries, parameters: Sequence[Symbol], valuation: ArrayEvaluator
) -> Array:
    """Return the symmetric matrix of which `entries` holds at least one triangle."""
    by_key = {get_key(p): rows for p, rows in get_slices(valuation, parameters).items()}
    vector = flatten_parameters(valuation, parameters)
    matrix = np.zeros((len(vector), len(vector)), vector.dtype)
    for (row, column), entry in entries.items():
        rows, columns = by_key[get_key(row)], by_key[get_key(column)]
        block = valuation.evaluate(entry, (*get_indices(row), *get_indices(column)))
        block = block.reshape(rows.stop - rows.start, -1)
        matrix[columns, rows], matrix[rows, columns] = block.T, block
    return matrix
