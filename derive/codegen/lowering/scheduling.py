"""Turns expressions that hold sums over samples into steps, in as few passes as they allow."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from sympy import Abs, Basic, Expr, S, Symbol, Tuple, log

from derive.codegen.lowering.masks import apply_masks
from derive.codegen.lowering.segments import contract_indicators, extend_to_all_rows, split_segments
from derive.codegen.lowering.sharing import (
    extract_row_subexpressions,
    extract_subexpressions,
    make_temporary,
)
from derive.codegen.names import Names
from derive.codegen.program import Check, Let, Pass, Routine, Segment, Solve, Step
from derive.errors import DeriveError
from derive.ir.axes import Axis, Count
from derive.ir.reductions import Reduce, ReduceMean, ReduceSum
from derive.ir.substitution import get_free_axes, substitute
from derive.ir.variables import Gather, get_name

_PREFIXES = {
    "ReduceSum": "total",
    "ReduceMean": "mean",
    "ReduceProduct": "product",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "LogSumExp": "log_total",
    "LogGap": "log_gap",
    "LowerQuantile": "lower",
    "UpperQuantile": "upper",
    "LeastSquares": "least_squares",
}


class Schedule:
    """Steps under construction. Each statistic joins the first pass that can compute it.

    The schedule of a function has the function's `arguments`, and an `outer` schedule that
    computes, once, the statistics that do not depend on them.
    """

    def __init__(
        self,
        samples: Collection[Axis],
        names: Names,
        outer: Schedule | None = None,
        arguments: Iterable[Symbol] = (),
    ) -> None:
        self.samples = samples
        self.names = names
        self._outer = outer
        self._steps: list[Step] = []
        self._defined_at = dict.fromkeys(map(get_name, arguments), -1)
        self._statistics: dict[Basic, Symbol] = {}
        self._aliases: dict[Basic, Basic] = {}

    def define(self, symbol: Symbol, value: Expr) -> None:
        value = self.lower(value)
        if value in self._statistics.values() and not isinstance(value, Gather):
            self._aliases[symbol] = value  # So that Σ(x − μ)² and Σ(x − x̄)² are one statistic.
        self._append(Let(symbol, value), symbol)

    def check(self, check: Check) -> None:
        subject = check.subject
        if isinstance(subject, Gather):
            subject = substitute(subject, {axis: axis.parent for axis in subject.axes})
        check = replace(check, holds=extend_to_all_rows(self.lower(check.holds)), subject=subject)
        rows = [index for index in get_free_axes(check.holds) if index in self.samples]
        if not rows:
            self._append(check)
            return
        position, found = self._find_pass(rows[0], check.holds)
        self._steps[position] = replace(found, checks=(*found.checks, check))

    def read(self, index: Axis) -> None:
        """Ensure that the sample along `index` is validated, even if no statistic needs it."""
        self._find_pass(index, index)

    def solve(self, search: Solve) -> None:
        self._append(search, *search.targets)

    def lower(self, expr: Basic) -> Basic:
        """Return `expr` with each reduction over a sample replaced by a statistic."""
        if isinstance(expr, Count):
            return self.lower(ReduceSum(S.One, expr.rows))
        if not expr.args:
            return expr
        if expr.is_Mul and (rewritten := _rewrite_as_mean(expr)) is not expr:
            return self.lower(rewritten)
        parts = tuple(map(self.lower, expr.args))
        if parts != expr.args:
            expr = expr.func(*parts)
        expr = contract_indicators(apply_masks(expr) if expr.is_Mul else expr, self.samples)
        if isinstance(expr, Reduce) and expr.axis.selections:
            reduction, segments, positions = split_segments(expr.xreplace(self._aliases))
            statistic = self._add_statistic(reduction, segments)
            axes = (segment.axis for segment in segments)
            return substitute(statistic, dict(zip(axes, positions, strict=True)))
        if isinstance(expr, Reduce) and expr.axis in self.samples:
            return self._add_statistic(expr.xreplace(self._aliases))
        return expr

    def build_steps(self) -> tuple[Step, ...]:
        return tuple(
            extract_row_subexpressions(step, self.names) if isinstance(step, Pass) else step
            for step in self._steps
        )

    def build_routine(self, outputs: Sequence[Expr]) -> Routine:
        lowered = [self.lower(output) for output in outputs]
        shared, results = extract_subexpressions(lowered, self.names)
        return Routine((*self.build_steps(), *shared), tuple(results))

    def _append(self, step: Step, *defined: Symbol) -> None:
        self._defined_at.update(dict.fromkeys(map(get_name, defined), len(self._steps)))
        self._steps.append(step)

    def _add_statistic(self, aggregate: Reduce, segments: tuple[Segment, ...] = ()) -> Expr:
        is_constant = aggregate.axis not in get_free_axes(aggregate.body)
        if isinstance(aggregate, ReduceSum) and is_constant and not segments:
            return aggregate.axis.size * aggregate.body
        if self._outer is not None and not self._find_dependencies(aggregate):
            return self._outer._add_statistic(aggregate, segments)
        axes = get_free_axes(aggregate)
        if isinstance(aggregate, ReduceMean) and axes and aggregate.body.args and not segments:
            return self._add_statistic(ReduceSum(*aggregate.args)) / aggregate.axis.size
        key = Tuple(aggregate, *(segment.code for segment in segments))
        if key not in self._statistics:
            if any(index in self.samples for index in axes):
                raise DeriveError("a sum over pairs of observations cannot be computed")
            symbol = make_temporary(self.names.make_unique(self._suggest_name(aggregate)), axes)
            if segments:
                own = symbol.axes if axes else ()
                symbol = Gather(get_name(symbol), *(segment.axis for segment in segments), *own)
            position, found = self._find_pass(aggregate.axis, aggregate)
            statistics = (*found.statistics, Let(symbol, aggregate, segments))
            self._steps[position] = replace(found, statistics=statistics)
            self._statistics[key] = symbol
            self._defined_at[get_name(symbol)] = position
        return self._statistics[key]

    def _find_dependencies(self, expr: Basic) -> list[int]:
        """Return the positions of the steps that define the symbols of `expr`."""
        used = map(get_name, expr.free_symbols)
        return [self._defined_at[name] for name in used if name in self._defined_at]

    def _find_pass(self, index: Axis, expr: Basic) -> tuple[int, Pass]:
        for position in range(max(self._find_dependencies(expr), default=-1) + 1, len(self._steps)):
            step = self._steps[position]
            if isinstance(step, Pass) and step.axis == index:
                return position, step
        fresh = Pass(index, (), (), ())
        self._append(fresh)
        return len(self._steps) - 1, fresh

    def _suggest_name(self, aggregate: Reduce) -> str:
        if aggregate.body is S.One:
            return "count"
        kind = type(aggregate).__name__
        return f"{_PREFIXES.get(kind, kind.lower())}_{self._describe(aggregate.body)}"

    def _describe(self, body: Expr) -> str:
        """Return an identifier fragment for a summand: `log_x`, `squares`, `t_y`."""
        if isinstance(body, Gather):
            return self.names[body]
        if isinstance(body, log) and body.args[0].is_Symbol:
            return f"log_{self._describe(body.args[0])}"
        if isinstance(body, Abs):
            return "distances"
        if body.is_Pow and body.exp == 2:
            return "squares"
        if body.is_Mul and len(body.args) == 2 and all(part.is_Symbol for part in body.args):
            return "_".join(map(self._describe, body.args))
        return "terms"


def _rewrite_as_mean(product: Expr) -> Expr:
    """Rewrite Σ f(x) / n as a mean, which is exact for equal values."""
    for factor in product.args:
        if isinstance(factor, ReduceSum) and 1 / factor.axis.size in product.args:
            of_data = all(isinstance(each, Gather) for each in factor.body.free_symbols)
            is_scalar_or_by_level = bool(factor.axis.selections) or not get_free_axes(factor)
            if of_data and is_scalar_or_by_level and not factor.body.atoms(Reduce):
                return product / factor * factor.axis.size * ReduceMean(*factor.args)
    return product
