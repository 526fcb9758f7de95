"""The symbolic inverse of a small information matrix, or of one with a small block per level."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

from sympy import Eq, Expr, Matrix, Mul, S, Symbol

from derive.algebra.array_evaluation import get_indices
from derive.algebra.assumptions import Assumptions
from derive.algebra.integration import simplify_value
from derive.algebra.matrices import compute_determinant
from derive.inference.information import Pair
from derive.inference.simplification import center_sums
from derive.ir.functions import Indicator
from derive.ir.reductions import count_nodes
from derive.ir.substitution import get_free_axes
from derive.ir.variables import get_name

_MAX_BLOCK_SIZE = 3
_MAX_NODES = 120


def invert_information(
    parameters: Sequence[Symbol], upper: Mapping[Pair, Expr], assumptions: Assumptions
) -> dict[Pair, Expr]:
    """Return the entries of the inverse of `upper`, keyed like it, for the blocks that have one.

    A block must be small, and may link arrays only at equal subscripts of the same axes.
    """
    declared = {get_name(parameter): parameter for parameter in parameters}
    entries: dict[Pair, Expr | None] = {}
    for (row, column), entry in upper.items():
        other, delta = declared[get_name(column)], _build_delta(row, column)
        diagonal = _normalize_deltas(entry, delta) / delta
        is_diagonal = get_indices(row) == get_indices(other) and get_free_axes(
            diagonal
        ) <= get_free_axes(row)
        entries[row, other] = entries[other, row] = diagonal if is_diagonal or entry == 0 else None
    inverse: dict[Pair, Expr] = {}
    for block in _find_blocks(parameters, entries):
        inverse |= _invert_block(block, entries, assumptions)
    return {
        (row, column): inverse.get((row, other), S.Zero) * _build_delta(row, column)
        for row, column in upper
        if (row, row) in inverse and (other := declared[get_name(column)], other) in inverse
    }


def _invert_block(
    block: Sequence[Symbol], entries: Mapping[Pair, Expr | None], assumptions: Assumptions
) -> dict[Pair, Expr]:
    rows = [[entries[row, column] for column in block] for row in block]
    if len(block) > _MAX_BLOCK_SIZE or any(None in row for row in rows):
        return {}
    matrix, inverse = Matrix(rows), {}
    determinant = simplify_value(compute_determinant(matrix), assumptions)
    if determinant == 0:
        return {}
    for (j, row), (k, column) in combinations_with_replacement(enumerate(block), 2):
        cofactor = (-1) ** (j + k) * compute_determinant(matrix.minor_submatrix(k, j))
        entry = center_sums(cofactor / determinant, assumptions)
        inverse[row, column] = inverse[column, row] = entry
    return inverse if max(map(count_nodes, inverse.values())) <= _MAX_NODES else {}


def get_diagonal(matrix: Mapping[Pair, Expr]) -> dict[Symbol, Expr]:
    """Return the diagonal entry of each parameter, along its own axes."""
    return {
        row: entry / _build_delta(row, column)
        for (row, column), entry in matrix.items()
        if get_name(row) == get_name(column)
    }


def _build_delta(row: Symbol, column: Symbol) -> Expr:
    pairs = zip(get_indices(row), get_indices(column), strict=False)
    return Mul(*(Indicator(Eq(*pair)) for pair in pairs))


def _normalize_deltas(entry: Expr, deltas: Expr) -> Expr:
    """Write each 1{l = k} in `entry` as the 1{k = l} in `deltas`."""
    return entry.xreplace({Indicator(d.args[0].reversed): d for d in deltas.atoms(Indicator)})


def _find_blocks(
    parameters: Sequence[Symbol], entries: Mapping[Pair, Expr | None]
) -> list[tuple[Symbol, ...]]:
    """Return the groups of parameters between which the information is zero."""
    blocks: list[tuple[Symbol, ...]] = []
    for parameter in parameters:
        linked = [b for b in blocks if any(entries[parameter, other] != 0 for other in b)]
        blocks = [b for b in blocks if b not in linked] + [(*sum(linked, ()), parameter)]
    return blocks
