"""Sums and other reductions over an axis of symbolic size.

SymPy's `Sum` hides unknowns from `solve` and is slow. These nodes are inert: `algebra.sums` holds
the rules that rewrite them. Each binds its axis, so reductions over one axis may be nested.
"""

from typing import Any

from sympy import Basic, Expr, S

from derive.ir.axes import Axis


class Reduce(Expr):
    """A reduction of `body` over `axis`."""

    __slots__ = ()
    is_commutative = True
    is_number = False

    def __new__(cls, body: Expr, axis: Axis, *others: Expr) -> Any:
        return Expr.__new__(cls, body, axis, *others)

    @property
    def body(self) -> Expr:
        return self.args[0]

    @property
    def axis(self) -> Axis:
        axis: Axis = self.args[1]
        return axis

    @property
    def binds(self) -> tuple[Axis, ...]:
        return (self.axis,)


class ReduceSum(Reduce):
    """The sum."""


class ReduceMean(Reduce):
    """The sum over the axis's size."""


class ReduceProduct(Reduce):
    """The product."""


class ReduceMax(Reduce):
    """The maximum."""


class ReduceMin(Reduce):
    """The minimum."""


class LogSumExp(Reduce):
    """log Σ exp(body), to be computed without overflow."""


class Quantile(Reduce):
    """One endpoint of the interval of weighted quantiles of `body`."""

    def __new__(cls, body: Expr, axis: Axis, level: Expr, weight: Expr = S.One) -> Any:
        return super().__new__(cls, body, axis, level, weight)

    @property
    def level(self) -> Expr:
        return self.args[2]

    @property
    def weight(self) -> Expr:
        return self.args[3]


class LowerQuantile(Quantile):
    """The smallest value with at least the fraction `level` of the weight at or below it."""


class UpperQuantile(Quantile):
    """The smallest value with more than the fraction `level` of the weight at or below it."""


class Determinant(Reduce):
    """`Determinant(S_jl, j, l)`, of a symmetric positive semi-definite matrix."""

    @property
    def binds(self) -> tuple[Axis, ...]:
        return self.axis, self.args[2]


class Mahalanobis(Reduce):
    """`Mahalanobis(r_j, j, l, S_jl)` is rᵀ S⁻¹ r, for a symmetric positive definite S."""

    @property
    def binds(self) -> tuple[Axis, ...]:
        return self.axis, self.args[2]


class Softmax(Reduce):
    """`Softmax(z_k, k)` is entry k of exp(z) / Σ exp(z)."""

    @property
    def binds(self) -> tuple[Axis, ...]:
        return ()


class LinearSolve(Reduce):
    """`LinearSolve(b_j, j, l, A_jl)` is entry j of A⁻¹b. Further axes of b broadcast."""

    @property
    def binds(self) -> tuple[Axis, ...]:
        return (self.args[2],)

    @property
    def matrix(self) -> Expr:
        return self.args[3]


class LeastSquares(Reduce):
    """`LeastSquares(y_i, i, X_ij, w_i, penalty_j, centre_j)`: entry j of the vector b that
    minimises Σ_i w_i (y_i − Σ_j X_ij b_j)² + Σ_j penalty_j (b_j − centre_j)².

    It has no value where that minimum is not unique.
    """


class Coefficient(Reduce):
    """`Coefficient(y_i, i, columns, w_i, penalty, centre, k)`: entry k, counted from 1, of
    `LeastSquares` on a tuple of columns. It is shown, and never computed.
    """


def count_nodes(expr: Basic) -> int:
    """Return the number of nodes that a reader sees in `expr`."""
    if isinstance(expr, Reduce):
        return count_nodes(expr.body) + 1
    return sum(map(count_nodes, expr.args)) + 1 if expr.args else int(expr is not S.NegativeOne)
