"""Array expressions as scalar ones.

An axis of known size is unrolled, with one symbol for each index. A level axis is bound to a
`Dimension`, and its entries are the rows of one column.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product

from sympy import Add, Basic, Eq, Expr, Float, Integer, Mul, Piecewise, S, Symbol, Tuple, exp, log

from derive.codegen.backends.sql.functions import EXPANSIONS, ITERATIVE_FUNCTIONS
from derive.codegen.backends.sql.linear import Factorization, solve_least_squares
from derive.codegen.backends.sql.printer import Window, WindowCount, WindowMax, WindowMin, WindowSum
from derive.codegen.backends.sql.source import Dimension, Source
from derive.codegen.backends.sql.statistics import Segmented
from derive.errors import DeriveError
from derive.ir.axes import Axis
from derive.ir.reductions import (
    Determinant,
    LeastSquares,
    LinearSolve,
    LogSumExp,
    Reduce,
    ReduceMax,
    ReduceSum,
)
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, Subscript

type Index = int | Dimension
type Indices = Mapping[Axis, Index]

_SINGULAR = Float(1e-13)
_WINDOWS = {"ReduceSum": WindowSum, "ReduceMax": WindowMax, "ReduceMin": WindowMin}


def build_refusal(what: str) -> DeriveError:
    return DeriveError(f"the sql target cannot express {what}")


class EntryEvaluator:
    """`lets` define plain symbols, each by a statistic of a sample or by a formula without one."""

    def __init__(self, source: Source) -> None:
        self.lets: dict[Symbol, Expr] = {}
        self.sizes = {
            axis: source.identifiers.create_symbol(str(axis.size)) for axis in source.samples
        }
        self.values = dict(source.values)
        self.values.update({(str(axis.size), 0, ()): size for axis, size in self.sizes.items()})
        self._source = source
        self._symbols: dict[Expr, Symbol] = {}
        # For each array, the dimension that holds each axis, or None if the axis is unrolled.
        self._layouts: dict[str, tuple[Dimension | None, ...]] = {}
        self._segment: tuple[Basic, Tuple] | None = None
        self._solutions: dict[Tuple, list[Expr]] = {}  # Of least-squares problems.

    def define(self, name_hint: str, value: Expr) -> Expr:
        """Return a symbol for `value`, or `value` itself if it is an atom."""
        if isinstance(value, Reduce) and self._segment:
            value = Segmented(value, value.axis, *self._segment)
        if isinstance(value, Reduce) and value.body.is_number:
            return value.body * (self.sizes[value.axis] if isinstance(value, ReduceSum) else 1)
        if not (value.is_Atom or value in self._symbols):
            self._symbols[value] = self._source.identifiers.create_symbol(name_hint)
            self.lets[self._symbols[value]] = value
        return self._symbols.get(value, value)

    def store(self, name: str, indices: Iterable[Index], value: Expr) -> None:
        indices = tuple(indices)
        self._layouts[name] = tuple(None if isinstance(each, int) else each for each in indices)
        self.values[name, 0, tuple(each for each in indices if isinstance(each, int))] = value

    @contextmanager
    def restrict_rows(self, condition: Basic, dimensions: Sequence[Dimension]) -> Iterator[None]:
        """Within this context, a statistic covers the rows that meet `condition`, separately for
        each level of `dimensions`."""
        if dimensions or condition is not S.true:
            self._segment = (condition, Tuple(*(each.code for each in dimensions)))
        yield
        self._segment = None

    def list_indices(self, axes: Iterable[Axis], expr: Basic, bound: Indices) -> list[Indices]:
        """Return each combination of indices on `axes`, except sample axes, to evaluate `expr` at.

        Those in `bound` keep their index.
        """
        axes = [axis for axis in axes if axis not in self.sizes]
        dimensions = {**self._infer_dimensions(expr, axes), **bound}
        choices: list[Sequence[Index]] = []
        for axis in axes:
            candidates = [each for each in self._source.dimensions if each.group.has_axis(axis)]
            if candidates and axis not in dimensions:
                unused = [each for each in candidates if each not in dimensions.values()]
                if not unused:
                    raise build_refusal("a value for each pair of levels of one label")
                dimensions[axis] = unused[0]
            is_bound = axis in dimensions
            choices.append([dimensions[axis]] if is_bound else range(self._source.get_size(axis)))
        return [dict(zip(axes, indices, strict=True)) for indices in product(*choices)]

    def evaluate(self, expr: Basic, at: Indices) -> Basic:
        """Return the value of `expr` at one index on each of its axes but the sample's."""
        if isinstance(expr, Symbol):
            return self._evaluate_symbol(expr, at)
        if isinstance(expr, Determinant):
            return Mul(*self._factorize(expr.body, expr.binds, at).pivots)
        if isinstance(expr, log) and isinstance(expr.args[0], Determinant):
            return Add(*map(log, self._factorize(expr.args[0].body, expr.args[0].binds, at).pivots))
        if isinstance(expr, LinearSolve):
            right = [self.evaluate(expr.body, each) for each in self._unroll(expr.axis, at)]
            factors = self._factorize(expr.matrix, (expr.axis, *expr.binds), at)
            return factors.solve(right, "solved")[self._get_position(expr.axis, at)]
        if isinstance(expr, LeastSquares):
            return self._solve_least_squares(expr, at)
        if isinstance(expr, Reduce):
            return self._evaluate_reduction(expr, at)
        parts = [self.evaluate(part, at) for part in expr.args]
        kind = type(expr).__name__
        if kind in ITERATIVE_FUNCTIONS and not get_free_axes(expr).intersection(self.sizes):
            return ITERATIVE_FUNCTIONS[kind](self.define("z", *parts), self.define)
        return EXPANSIONS.get(kind, expr.func)(*parts) if parts else expr

    def count_levels(self, dimension: Dimension) -> Expr:
        return self.define(
            "level_count", self._build_window(WindowCount, dimension.code, dimension)
        )

    def _infer_dimensions(self, expr: Basic, axes: Sequence[Axis]) -> dict[Axis, Index]:
        """Return the dimension in which the arrays of `expr` store each level axis of `axes`."""
        dimensions: dict[Axis, Index] = {}
        for entry in sorted(expr.atoms(Gather), key=str):
            subscripts = (each for each in entry.subscripts if each not in self.sizes)
            for subscript, stored in zip(subscripts, self._layouts.get(entry.base, ())):  # noqa: B905
                if stored and isinstance(subscript, Axis) and subscript in axes:
                    dimensions.setdefault(subscript, stored)
        return dimensions

    def _unroll(self, axis: Axis, at: Indices) -> list[Indices]:
        return [{**at, axis: index} for index in range(self._source.get_size(axis))]

    def _get_position(self, axis: Axis, at: Indices) -> int:
        if not isinstance(index := at[axis], int):
            raise build_refusal("a linear system with an unknown for each level")
        return index

    def _evaluate_symbol(self, symbol: Symbol, at: Indices) -> Expr:
        if isinstance(symbol, Axis):
            if symbol not in at:
                raise build_refusal("the number of a row")
            index = at[symbol]
            return Integer(index) if isinstance(index, int) else index.code
        if isinstance(symbol, Gather):
            if symbol.base in self._source.broadcast_constants:
                return self._source.broadcast_constants[symbol.base]
            subscripts = (each for each in symbol.subscripts if each not in self.sizes)
            return self._resolve_entry(symbol, tuple(subscripts), at)
        if (symbol.name, 0, ()) in self.values:
            return self.values[symbol.name, 0, ()]
        for dimension in self._source.dimensions:
            if dimension.size == symbol:
                return self.count_levels(dimension)
        return Integer(self._source.get_size(Axis("k", symbol.name)))

    def _resolve_entry(
        self, entry: Gather, subscripts: tuple[Subscript | None, ...], at: Indices
    ) -> Expr:
        """Resolve `subscripts` one at a time, to an integer or, for a stored dimension, to None."""
        layout = self._layouts.get(entry.base) or (None,) * len(subscripts)

        def resolve_rest(position: int, index: int | None) -> Expr:
            resolved = (*subscripts[:position], index, *subscripts[position + 1 :])
            return self._resolve_entry(entry, resolved, at)

        for position, (subscript, stored) in enumerate(zip(subscripts, layout, strict=True)):
            if subscript is None or (isinstance(subscript, int) and not stored):
                continue
            index = at.get(subscript, subscript) if isinstance(subscript, Axis) else subscript
            if not stored and isinstance(index, int):
                return resolve_rest(position, index)
            if not stored:
                code = self.evaluate(subscript, at)
                keys = (key for key in self.values if key[0] == entry.base)
                column = layout[:position].count(None)
                levels = sorted({indices[column] for _, _, indices in keys})
                return Piecewise(
                    *((resolve_rest(position, k), Eq(code, k, evaluate=False)) for k in levels)
                )
            if isinstance(index, int):
                value = Piecewise((resolve_rest(position, None), Eq(stored.code, index)))
                return self.define(
                    f"{entry.base}_{index}", self._build_window(WindowMax, value, stored)
                )
            if stored not in (index, self._source.find_dimension(index)):
                raise build_refusal(f"{entry.base} at the levels of two different labels")
            return resolve_rest(position, None)
        key = (entry.base, entry.lag, tuple(each for each in subscripts if each is not None))
        if key not in self.values:
            raise build_refusal(f"one chosen row of {entry.base}")
        return self.values[key]

    def _evaluate_reduction(self, reduction: Reduce, at: Indices) -> Expr:
        body, axis, *others = reduction.args
        if axis in self.sizes and isinstance(reduction, LogSumExp):
            logs = self.evaluate(body, at)
            largest = self.define("largest", ReduceMax(logs, axis))
            return largest + log(self.define("total", ReduceSum(exp(logs - largest), axis)))
        if axis in self.sizes:
            parts = (self.evaluate(each, at) for each in others)
            return reduction.func(self.evaluate(body, at), axis, *parts)
        kind = type(reduction).__name__
        if kind not in EXPANSIONS:
            raise build_refusal(f"{kind}, which this estimator requires")
        indices = self.list_indices([axis], body, {k: v for k, v in at.items() if k != axis})
        terms = [self.evaluate(body, {**at, **each}) for each in indices]
        if isinstance(dimension := indices[0][axis], int):
            return EXPANSIONS[kind](*terms)
        if get_free_axes(reduction).intersection(self.sizes):
            raise build_refusal("a sum over all levels for each row")
        return self._reduce_levels(kind, self.define("term", terms[0]), dimension)

    def _reduce_levels(self, kind: str, term: Expr, dimension: Dimension) -> Expr:
        if kind == "ReduceMean":
            return self._reduce_levels("ReduceSum", term, dimension) / self.count_levels(dimension)
        if kind not in _WINDOWS:
            raise build_refusal(f"{kind} over the levels of a label")
        # An aggregate would skip the levels at which `term` is NULL.
        counts = (
            self._build_window(WindowCount, each, dimension) for each in (term, dimension.code)
        )
        value = self._build_window(_WINDOWS[kind], term, dimension)
        return self.define("over_levels", Piecewise((value, Eq(*counts, evaluate=False))))

    def _build_window(self, function: type[Window], value: Expr, dimension: Dimension) -> Expr:
        """Return `function` of `value` over the rows of a group that differ only in `dimension`."""
        others = (each.code for each in self._source.dimensions if each != dimension)
        return function(value, *self._source.keys, *others)

    def _factorize(self, body: Expr, axes: Sequence[Axis], at: Indices) -> Factorization:
        rows = (self._unroll(axes[1], row) for row in self._unroll(axes[0], at))
        matrix = [[self.evaluate(body, each) for each in row] for row in rows]
        return Factorization(matrix, _SINGULAR, self.define)

    def _solve_least_squares(self, fit: LeastSquares, at: Indices) -> Expr:
        y, rows, matrix, weight, penalty, center = fit.args[:6]
        (axis,) = get_free_axes(matrix) - {rows}
        columns, penalties, centers = (
            [self.evaluate(part, each) for each in self._unroll(axis, at)]
            for part in (matrix, penalty, center)
        )
        y, weight = self.evaluate(y, at), self.evaluate(weight, at)
        key = Tuple(y, weight, *columns, *penalties, *centers, *(self._segment or ()))
        if key not in self._solutions:
            self._solutions[key] = solve_least_squares(
                y, rows, columns, weight, penalties, centers, self.define
            )
        return self._solutions[key][self._get_position(axis, at)]
