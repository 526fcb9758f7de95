"""Evaluate expressions with indices and reductions on NumPy arrays, without rewriting them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sympy import Basic, Piecewise, Symbol, binomial, exp, factorial, gamma
lazy from scipy import special

from derive.ir.axes import Axis, Count, Position
from derive.ir.reductions import (
    Determinant,
    LeastSquares,
    LinearSolve,
    Mahalanobis,
    Reduce,
    ReduceMean,
    ReduceProduct,
    Softmax,
)
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather, Indexed, Subscript, get_name

Array = NDArray[Any]

_MAX_GRAM_CONDITION = 1e10


class EvaluationError(Exception):
    """An expression has a node or a symbol for which the evaluator has no value."""


def _fold(operation: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *operands: reduce(operation, operands)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _fold(operator.add),
    "Mul": _fold(operator.mul),
    "Pow": np.power,
    "Abs": np.abs,
    "Min": _fold(np.minimum),
    "Max": _fold(np.maximum),
    "BooleanTrue": lambda: True,
    "BooleanFalse": lambda: False,
    "And": _fold(np.logical_and),
    "Or": _fold(np.logical_or),
    "Not": np.logical_not,
    "Equality": np.equal,
    "Unequality": np.not_equal,
    "LessThan": np.less_equal,
    "StrictLessThan": np.less,
    "GreaterThan": np.greater_equal,
    "StrictGreaterThan": np.greater,
    **dict.fromkeys(("Indicator", "Mask"), lambda mask: mask * 1.0),
}
_NUMPY_NAMES = "exp log sign floor sin cos tan sinh cosh tanh asin acos atan atan2 asinh atanh"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMES.split()},
    "ceiling": np.ceil,
    "Sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "Softplus": lambda z: np.logaddexp(0, z),
    "NormalCdf": lambda z: special.ndtr(z),
    "GammaCdf": lambda shape, z: special.gammainc(shape, z),
    "BetaCdf": lambda a, b, z: special.betainc(a, b, z),
    "WrightOmega": lambda z: special.wrightomega(z),
    "LambertW": lambda z, branch=0: special.lambertw(z, np.asarray(branch, int)).real,
    "erf": lambda z: special.erf(z),
    "erfc": lambda z: special.erfc(z),
    "gamma": lambda z: special.gamma(z),
    "loggamma": lambda z: special.gammaln(z),
    "factorial": lambda z: special.gamma(z + 1),
    "binomial": lambda total, chosen: special.binom(total, chosen),
    "polygamma": lambda order, z: special.polygamma(order.astype(int), z),
    "zeta": lambda order, shift=1: special.zeta(order, shift),
    "besseli": lambda order, z: special.iv(order, z),
}
# Each reduction with its identity, which replaces the rows outside a subset.
_REDUCTIONS: dict[str, tuple[Callable[..., Any], float]] = {
    "ReduceSum": (np.sum, 0),
    "ReduceMean": (np.sum, 0),
    "ReduceProduct": (np.prod, 1),
    "ReduceMax": (np.max, -np.inf),
    "ReduceMin": (np.min, np.inf),
    "LogSumExp": (np.logaddexp.reduce, -np.inf),
}


def get_key(symbol: Symbol) -> str:
    """Return the key of `symbol` in `ArrayEvaluator.values`. Each lag of an array has its own."""
    lag = symbol.lag if isinstance(symbol, Indexed) else 0
    return f"{get_name(symbol)}[-{lag}]" if lag else get_name(symbol)


def get_indices(symbol: Symbol) -> tuple[Axis, ...]:
    return symbol.axes if isinstance(symbol, Gather) else ()


def _drop_selections(axis: Axis) -> Axis:
    return axis.replace_selections(()) if axis.selections else axis


class ArrayEvaluator:
    """Evaluates a batch of points at once.

    Each array in `values` has the axes of its symbol, followed by a batch axis that broadcasts.
    `sizes` maps each symbolic axis size to its value. Internally each index has its own dimension,
    so operands broadcast without alignment.

    Labels hold codes. A subset axis has every row of its parent, and `evaluate_mask` tells which
    of them it selects. A `Position` is the last position on its axis.
    """

    def __init__(self, values: Mapping[str, Array], sizes: Mapping[Basic, int]) -> None:
        self.values, self.sizes = values, sizes
        self._dimensions: dict[Axis, int] = {}
        self._cache: dict[Basic, Array] = {}

    def replace_values(self, changes: Mapping[str, Array]) -> Self:
        result = copy(self)
        result.values, result._dimensions, result._cache = {**self.values, **changes}, {}, {}
        return result

    def replace_entries(self, symbol: Symbol, entries: Array) -> Self:
        """Return a copy in which `symbol` has `entries`. Other positions of its array are kept."""
        key = get_key(symbol)
        subscripts = symbol.subscripts if isinstance(symbol, Indexed) else ()
        if all(isinstance(subscript, Axis) for subscript in subscripts):
            return self.replace_values({key: entries})
        array = self.values[key] + np.zeros(entries.shape[-1])
        index = (
            slice(None) if isinstance(each, Axis) else self._evaluate_subscript(each).item()
            for each in subscripts
        )
        array[*index] = entries
        return self.replace_values({key: array})

    def get_shape(self, indices: Sequence[Axis]) -> tuple[int, ...]:
        sizes = [self.sizes.get(index.parent.size, index.parent.size) for index in indices]
        if not all(isinstance(size, int) or size.is_Integer for size in sizes):
            raise EvaluationError(f"the sizes {sizes} have no value")
        return tuple(map(int, sizes))

    def evaluate_mask(self, indices: Sequence[Axis]) -> Array:
        """Return which entries along `indices` lie in their subsets, shaped like `evaluate`."""
        return self._arrange_axes(self._select_rows(*indices), Basic(), indices)

    @np.errstate(all="ignore")
    def evaluate(self, expr: Basic, indices: Sequence[Axis] = ()) -> Array:
        """Return `expr` with one axis for each of `indices`, then the batch axis."""
        return self._arrange_axes(self._evaluate(expr), expr, indices)

    @np.errstate(all="ignore")
    def evaluate_log(self, expr: Basic, indices: Sequence[Axis] = ()) -> Array:
        """Return log |`expr`| like `evaluate`, factor by factor so that nothing overflows."""
        return self._arrange_axes(self._evaluate_log(expr), expr, indices)

    def _arrange_axes(self, array: Array, expr: Basic, indices: Sequence[Axis]) -> Array:
        if unbound := {*map(_drop_selections, get_free_axes(expr))} - {
            *map(_drop_selections, indices)
        }:
            raise EvaluationError(f"indices {unbound} are free in {expr}")
        array = self._broadcast(array, indices)
        axes = [*map(self._get_axis, indices), -1]
        array = np.moveaxis(array, axes, range(-len(axes), 0))
        return array.reshape(array.shape[-len(axes) :])

    def _get_axis(self, index: Axis) -> int:
        return self._dimensions.setdefault(_drop_selections(index), -2 - len(self._dimensions))

    def _get_positions(self, index: Axis) -> Array:
        return np.arange(*self.get_shape([index])).reshape(-1, *[1] * (-1 - self._get_axis(index)))

    def _broadcast(self, array: Array, indices: Sequence[Axis]) -> Array:
        return np.broadcast_arrays(array, [0], *map(self._get_positions, indices))[0]

    def _evaluate(self, expr: Basic) -> Array:
        if expr not in self._cache:
            self._cache[expr] = np.asarray(self._evaluate_node(expr))
        return self._cache[expr]

    def _evaluate_node(self, expr: Basic) -> Any:
        if isinstance(expr, Symbol):
            return self._evaluate_symbol(expr)
        if expr.is_Number or expr.is_NumberSymbol:
            return self._convert_number(expr)
        if isinstance(expr, Reduce):
            return self._evaluate_aggregate(expr)
        if isinstance(expr, Piecewise):
            masks = [self._evaluate(case.cond) for case in expr.args]
            values = [self._evaluate(case.expr) for case in expr.args]
            return np.select(masks, values, np.nan)
        name = type(expr).__name__
        operation = _OPERATORS.get(name) or self._find_function(name)
        if operation is None:
            raise EvaluationError(f"{name} has no numerical implementation")
        return operation(*map(self._evaluate, expr.args))

    def _convert_number(self, number: Basic) -> Any:
        return float(number)

    def _find_function(self, name: str) -> Callable[..., Any] | None:
        return _FUNCTIONS.get(name)

    def _evaluate_symbol(self, symbol: Symbol) -> Any:
        if isinstance(symbol, Axis | Position):
            return self._evaluate_subscript(symbol) * 1.0
        if isinstance(symbol, Count):
            return self._reduce(np.sum, np.ones(1), symbol.rows)
        if symbol in self.sizes:
            return float(self.sizes[symbol])
        return self._gather(symbol)

    def _gather(self, symbol: Symbol) -> Array:
        if (array := self.values.get(get_key(symbol))) is None:
            raise EvaluationError(f"{symbol} has no value")
        subscripts = symbol.subscripts if isinstance(symbol, Indexed) else ()
        positions = map(self._evaluate_subscript, subscripts)
        return np.asarray(array[*positions, np.arange(array.shape[-1])])

    def _evaluate_subscript(self, subscript: Subscript) -> Array:
        if isinstance(subscript, Axis):
            return self._get_positions(subscript)
        if isinstance(subscript, Position):
            return np.array([self.get_shape([subscript.axis])[0] - 1])
        if isinstance(subscript, int):
            return np.array([subscript])
        return self._gather(subscript).astype(int)

    def _select_rows(self, *axes: Axis) -> Array:
        mask = np.ones(1, bool)
        for axis in axes:
            for label, level, _ in axis.selections:
                codes = self._gather(reindex(label, axis.parent, _drop_selections(axis)))
                mask = mask & (codes == self._evaluate_subscript(level))
        return mask

    def _evaluate_aggregate(self, expr: Reduce) -> Array:
        if type(expr).__name__ in _REDUCTIONS:
            reduction, identity = _REDUCTIONS[type(expr).__name__]
            result = self._reduce(reduction, self._evaluate(expr.body), expr.axis, identity)
            is_mean = isinstance(expr, ReduceMean)
            return result / self._evaluate(expr.axis.size) if is_mean else result
        if isinstance(expr, Softmax):
            logits = self._evaluate(expr.body)
            return np.asarray(np.exp(logits - self._reduce(np.logaddexp.reduce, logits, expr.axis)))
        outer = sorted(get_free_axes(expr), key=str)
        if isinstance(expr, LeastSquares):
            result = self._solve_least_squares(expr, outer)
        elif isinstance(expr, Determinant):
            result = np.linalg.det(self._evaluate_stack(expr.body, outer, *expr.binds))
        elif isinstance(expr, LinearSolve):
            others = [axis for axis in outer if axis != expr.axis]
            result = np.moveaxis(self._solve_system(expr, others), -1, outer.index(expr.axis))
        elif isinstance(expr, Mahalanobis):
            residual = self._evaluate_stack(expr.body, outer, expr.axis)
            result = (residual * self._solve_system(expr, outer)).sum(axis=-1)
        else:
            raise EvaluationError(f"{type(expr).__name__} has no numerical implementation")
        return np.asarray(result[*map(self._get_positions, outer), np.arange(result.shape[-1])])

    def _solve_system(self, expr: LinearSolve | Mahalanobis, outer: Sequence[Axis]) -> Array:
        """Return A⁻¹b as a stack. A is inverted only along the axes on which it varies."""
        vector, row, column, matrix = expr.args
        varying = [axis for axis in outer if axis in get_free_axes(matrix) - {row, column}]
        inverse = np.linalg.inv(self._evaluate_stack(matrix, varying, row, column))
        constant = [k for k, axis in enumerate(outer) if axis not in varying]
        right = self._evaluate_stack(vector, outer, row)
        return np.asarray(np.einsum("...jl,...l->...j", np.expand_dims(inverse, constant), right))

    def _evaluate_stack(self, expr: Basic, outer: Sequence[Axis], *core: Axis) -> Array:
        """Return `expr` along `outer`, the batch axis and then `core`, as `np.linalg` expects."""
        return np.moveaxis(self.evaluate(expr, [*outer, *core]), -1, len(outer))

    def _reduce(
        self, reduction: Callable[..., Any], body: Array, index: Axis, identity: float = 0
    ) -> Array:
        if index.selections:
            body = np.where(self._select_rows(index), body, identity)
        axis = self._get_axis(index)
        return np.asarray(reduction(self._broadcast(body, [index]), axis=axis, keepdims=True))

    def _solve_least_squares(self, expr: LeastSquares, outer: Sequence[Axis]) -> Array:
        """Return the solution along `outer`, which includes the axis of the coefficients."""
        response, row, design, weight, penalty, centre = expr.args
        columns = get_free_axes(design) - get_free_axes(response) - {row}
        if len(columns) != 1:
            raise EvaluationError(f"{design} has no single axis of columns")
        (column,) = columns
        others = [axis for axis in outer if axis != column]
        mask = self._arrange_axes(self._select_rows(row), Basic(), [*others, row])
        weights = self._evaluate_stack(weight, others, row) * np.swapaxes(mask, -1, -2)
        matrix = self._evaluate_stack(design, others, row, column)
        weighted = np.swapaxes(matrix * weights[..., None], -1, -2)
        ridge = self._evaluate_stack(penalty, others, column)[..., None] * np.eye(matrix.shape[-1])
        gram = weighted @ matrix + ridge
        moments = weighted @ self._evaluate_stack(response, others, row)[..., None]
        moments = moments + self._evaluate_stack(penalty * centre, others, column)[..., None]
        is_regular = (np.linalg.cond(gram) < _MAX_GRAM_CONDITION).all()
        solution = np.linalg.inv(gram) @ moments if is_regular else moments * np.nan
        return np.asarray(np.moveaxis(solution[..., 0], -1, outer.index(column)))

    def _evaluate_log(self, expr: Basic) -> Any:
        if expr.is_Mul:
            return sum(map(self._evaluate_log, expr.args))
        if isinstance(expr, exp):
            return self._evaluate(expr.args[0])
        if expr.is_Pow:
            exponent = self._evaluate(expr.exp)
            return np.where(exponent == 0, 0, exponent * self._evaluate_log(expr.base))
        if isinstance(expr, ReduceProduct):
            return self._reduce(np.sum, self._evaluate_log(expr.body), expr.axis)
        if isinstance(expr, gamma | factorial):
            return special.gammaln(self._evaluate(expr.args[0]) + isinstance(expr, factorial))
        if isinstance(expr, binomial):
            total, chosen = map(self._evaluate, expr.args)
            return -np.log(total + 1) - special.betaln(chosen + 1, total - chosen + 1)
        return np.log(np.abs(self._evaluate(expr)))
