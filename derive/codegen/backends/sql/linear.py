"""Linear algebra as a chain of scalar formulas."""

from collections.abc import Callable, Sequence
from functools import cached_property

from sympy import Add, Expr, Float, Piecewise, S

from derive.ir.axes import Axis
from derive.ir.reductions import ReduceSum

Define = Callable[[str, Expr], Expr]  # Names a value, so that later formulas stay short.

# One refinement of the normal equations gives about ten digits up to here.
_NEARLY_DEPENDENT = Float(1e-11)


class Factorization:
    """The factorization L·D·Lᵀ of a symmetric matrix. A pivot is NULL unless it exceeds `tolerance`
    times its diagonal entry.

    Each level of dependency costs one CTE, and MySQL and ClickHouse limit their depth. So the
    factorization takes one level per column, and `solve` multiplies by L⁻¹ in two levels.
    """

    def __init__(self, matrix: Sequence[Sequence[Expr]], tolerance: Expr, define: Define) -> None:
        self._define = define
        self._lower: list[list[Expr]] = [[] for _ in matrix]  # L, below the diagonal.
        self.pivots: list[Expr] = []
        scaled: list[list[Expr]] = [[] for _ in matrix]  # L·D
        for k in range(len(matrix)):
            # The last entry of row k is inlined, since its symbol is defined at this level.
            row = [*self._lower[k]]
            if k:
                row[-1] = scaled[k][-1] / scaled[k - 1][-1]
            for j in range(k, len(matrix)):
                scaled[j].append(
                    define(f"ld_{j}_{k}", matrix[j][k] - _sum_products(scaled[j], row))
                )
            diagonal = scaled[k][k]
            pivot = Piecewise((diagonal, diagonal > tolerance * matrix[k][k]))
            self.pivots.append(define(f"pivot_{k}", pivot))
            for j in range(k + 1, len(matrix)):
                self._lower[j].append(define(f"l_{j}_{k}", scaled[j][k] / diagonal))

    @cached_property
    def _inverse(self) -> list[list[Expr]]:
        """The rows of L⁻¹, up to the diagonal."""
        inverse: list[list[Expr]] = []
        for k, row in enumerate(self._lower):
            entries = [
                -_sum_products(row[j:], [above[j] for above in inverse[j:]]) for j in range(k)
            ]
            inverse.append([self._define(f"w_{k}_{j}", e) for j, e in enumerate(entries)] + [S.One])
        return inverse

    def solve(self, right: Sequence[Expr], name: str) -> list[Expr]:
        forward = [
            self._define(f"{name}_forward_{k}", _sum_products(row, right[: k + 1]) / self.pivots[k])
            for k, row in enumerate(self._inverse)
        ]
        return [
            self._define(
                f"{name}_{k}", _sum_products([row[k] for row in self._inverse[k:]], forward[k:])
            )
            for k in range(len(right))
        ]


def solve_least_squares(
    y: Expr,
    rows: Axis,
    columns: Sequence[Expr],
    weight: Expr,
    penalties: Sequence[Expr],
    centers: Sequence[Expr],
    define: Define,
) -> list[Expr]:
    """The normal equations, and a second pass that corrects their solution by its residuals."""
    count = range(len(columns))

    def sum_products(j: int, k: int) -> Expr:
        total = define(f"product_{j}_{k}", ReduceSum(weight * columns[j] * columns[k], rows))
        return total + penalties[j] * int(j == k)

    factors = Factorization(
        [[sum_products(j, k) for k in count] for j in count], _NEARLY_DEPENDENT, define
    )
    solution = [Add() for _ in count]
    for name in ("initial", "correction"):
        residual = y - _sum_products(columns, solution)
        gradient = [
            define(f"{name}_gradient_{k}", ReduceSum(weight * columns[k] * residual, rows))
            + penalties[k] * (centers[k] - solution[k])
            for k in count
        ]
        solution = list(map(Add, solution, factors.solve(gradient, name), strict=True))
    return solution


def _sum_products(left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    return Add(*(a * b for a, b in zip(left, right, strict=True)))
