"""The exact values of statistics, from listed data or from stated summaries."""

from collections.abc import Callable
from typing import Any

from sympy import Add, Basic, Expr, Integer, Max, Min, Mul, S, expand

from derive.algebra.rational import rewrite_bottom_up
from derive.algebra.sums import make_sum
from derive.display import Membership, Relation
from derive.errors import DeriveError
from derive.estimation.objective import collect_assumptions, get_plates
from derive.ir.domains import Domain
from derive.ir.reductions import Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceProduct, ReduceSum
from derive.ir.substitution import reindex
from derive.ir.variables import Gather
from derive.models.model import Model
from derive.printing.text import format_text

_OPERATORS: dict[type, Callable[..., Expr]] = {
    ReduceSum: Add,
    ReduceMean: lambda *terms: Add(*terms) / len(terms),
    ReduceProduct: Mul,
    ReduceMax: Max,
    ReduceMin: Min,
}


class Observations:
    """What a model says about its data. Raises `DeriveError` if no data could be like that."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._rows: dict[Expr, range] = {}  # By the size of each axis along which data are listed.
        self.values: dict[Expr, Expr] = {}  # Sizes, and the sums and extremes that are known.
        for array in model.data:
            if array.base in model.observed_data and array not in model.labels:
                self._measure(array)
        for array in model.data:
            self._validate_entries(array)
        self._solve_summaries()

    def evaluate(self, expr: Basic) -> Basic:
        """Return `expr` with a number for each statistic whose value is known."""
        listed = self._evaluate_listed(expr)
        if not self._model.observed_statistics:
            return listed
        return _to_raw_sums(listed).xreplace(self.values)

    def find_unknowns(self, evaluated: Basic) -> set[Expr]:
        """Return the statistics and sizes that are left in a result of `evaluate`."""
        sizes = {axis.size for array in self._model.data for axis in array.axes}
        return set(evaluated.atoms(Reduce) | (evaluated.free_symbols & sizes))

    def _measure(self, array: Gather) -> None:
        lags = [each.lag for factor in self._model.likelihood for each in factor.lagged]
        entries = self._model.observed_data[array.base]
        for axis in array.axes:
            first = max(lags, default=0) if axis in get_plates(self._model) else 0
            self._rows[axis.size] = range(first, len(entries))
            if axis.size.is_Symbol:
                self.values[axis.size] = Integer(len(entries) - first)
            entries = entries[0]

    def _evaluate_listed(self, expr: Basic) -> Basic:
        if isinstance(expr, Gather):
            return self._get_entry(expr)
        if type(expr) in _OPERATORS and (rows := self._rows.get(expr.axis.size)):
            terms = (self._evaluate_listed(reindex(expr.body, expr.axis, row)) for row in rows)
            return _OPERATORS[type(expr)](*terms)
        if not expr.args:
            return self.values[expr] if expr in self._rows and expr.is_Symbol else expr
        return expr.func(*map(self._evaluate_listed, expr.args))

    def _get_entry(self, entry: Gather) -> Expr:
        value: Any = self._model.observed_data.get(entry.base)
        if value is None or not all(isinstance(each, int) for each in entry.subscripts):
            return entry
        for depth, subscript in enumerate(entry.subscripts):
            value = value[subscript - entry.lag * (depth == 0)]
        return value

    def _validate_entries(self, array: Gather) -> None:
        if array.base not in self._model.observed_data or array in self._model.labels:
            return
        domain = self._model.get_domain(array)
        entries = [(array, domain.low, domain.high)]
        for axis in array.axes:
            entries = [
                tuple(reindex(part, axis, row) for part in parts)
                for parts in entries
                for row in range(self._rows[axis.size].stop)
            ]
        for value, low, high in (map(self._evaluate_listed, parts) for parts in entries):
            own = Domain(
                low, high, domain.low_closed, domain.high_closed, domain.integer, domain.values
            )
            if _is_outside(value, own):
                required = Membership(array, own)
                raise DeriveError(format_text(t"{value} was observed, but {required}"))

    def _solve_summaries(self) -> None:
        """Solve each stated summary for the one raw sum in it that is still unknown."""
        pending = dict(self._model.observed_statistics)
        assumptions = collect_assumptions(self._model)
        for statistic, value in pending.items():
            if _is_outside(value, domain := assumptions.get_domain(statistic)):
                stated, required = Relation(statistic, value), Membership(statistic, domain)
                raise DeriveError(format_text(t"{stated} is impossible, since {required}"))
        while solvable := [each for each in pending if len(self._find_unknowns(each)) <= 1]:
            statistic = solvable[0]
            residual = self.evaluate(statistic) - pending.pop(statistic)
            for unknown in self._find_unknowns(statistic):
                constant, linear = expand(residual).as_independent(unknown, as_Add=True)
                self.values[unknown], residual = -constant / (linear / unknown), S.Zero
            if residual != 0:
                raise DeriveError(format_text(t"the value of {statistic} contradicts the others"))
        for statistic in pending:
            message = format_text(t"{statistic} cannot be used without further summaries")
            raise DeriveError(message, hint="give the sample size and the mean, as in n = 20")
        self._validate_spreads()

    def _find_unknowns(self, statistic: Expr) -> set[Expr]:
        return self.find_unknowns(self.evaluate(statistic))

    def _validate_spreads(self) -> None:
        for array in (each for each in self._model.data if len(each.axes) == 1):
            (axis,) = array.axes
            squares, mean = ReduceSum(array**2, axis), ReduceMean(array, axis)
            for slack, stated in (
                (squares - axis.size * mean**2, Relation(squares, axis.size * mean**2, ">=")),
                (ReduceMax(array, axis) - mean, Relation(ReduceMax(array, axis), mean, ">=")),
                (mean - ReduceMin(array, axis), Relation(mean, ReduceMin(array, axis), ">=")),
            ):
                if (value := self.evaluate(slack)).is_number and value < 0:
                    raise DeriveError(format_text(t"these summaries violate {stated}"))


def _is_outside(value: Expr, domain: Domain) -> bool:
    relations = (each for each in domain.build_relations(value) if not each.free_symbols)
    return (
        any(each.func(*each.args) is S.false for each in relations)
        or (domain.integer and not value.is_Integer)
        or (bool(domain.values) and value not in domain.values)
    )


def _to_raw_sums(expr: Basic) -> Basic:
    """Return `expr` in sums of monomials, so that x̄, Σx and Σ(x − x̄)² can be compared."""

    def rewrite(part: Expr) -> Expr:
        if not isinstance(part, ReduceSum | ReduceMean):
            return part
        total = make_sum(expand(part.body), part.axis)
        return total / part.axis.size if isinstance(part, ReduceMean) else total

    return rewrite_bottom_up(expr, rewrite)
