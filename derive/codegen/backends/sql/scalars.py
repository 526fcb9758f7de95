"""A program as scalar definitions, checks and results, as SQL requires."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sympy import Abs, And, Basic, Eq, Expr, Float, S, Tuple, floor

from derive.algebra.labels import get_label
from derive.codegen.backends.closed import format_message
from derive.codegen.backends.sql.entries import EntryEvaluator, Indices, build_refusal
from derive.codegen.backends.sql.printer import All
from derive.codegen.backends.sql.source import DRAWS, Dimension, Source
from derive.codegen.program import Check, Let, Pass, Program, Segment, Step
from derive.errors import DeriveError
from derive.ir.axes import Axis
from derive.ir.reductions import Reduce, ReduceMax, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name
from derive.models.model import Model

_MAX_MAGNITUDE = Float(1e140)  # Of data whose squares are summed.


class ScalarCheck(NamedTuple):
    """A `Check` on each level of `dimensions`. If it reads a sample's columns, on each row."""

    holds: Basic
    kind: str
    message: str
    dimensions: tuple[Dimension, ...] = ()


class ScalarProgram:
    def __init__(self, model: Model, program: Program, source: Source) -> None:
        self._source, self._entries = source, EntryEvaluator(source)
        self.lets, self.sizes = self._entries.lets, self._entries.sizes
        self.checks: list[ScalarCheck] = []
        if DRAWS in source.samples:
            self._sum_counts(model)
        if program.units:
            self._require_safe_magnitude(a for a in program.data if a.base in program.units.powers)
        self._require_level_counts()
        self._add_steps(program.steps)
        entries = [
            (name, value, at)
            for name, value in program.results.items()
            for at in self._entries.list_indices(_get_axes(value), value, {})
        ]
        self.results = {
            _format_name(name, at): self._entries.evaluate(value, at) for name, value, at in entries
        }
        # The columns of labels follow the axes of the parameter that has the most.
        indices = max((list(at.values()) for _, _, at in entries), key=len)
        ordered = dict.fromkeys([*indices, *source.dimensions])
        self.dimensions = [each for each in ordered if isinstance(each, Dimension)]
        for name, ends in program.between.items():
            message = f"every {name} in an interval is a maximum"
            self._add_check(Check(Eq(*ends, evaluate=False), "unique", message))

    def _add_steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if isinstance(step, Pass):
                self._add_steps((*step.checks, *step.shared, *step.statistics))
            elif isinstance(step, Let):
                self._add_let(self._convert_counts(step))
            elif isinstance(step, Check) and not self._is_implied(step):
                self._add_check(step)

    def _is_implied(self, check: Check) -> bool:
        """Return whether `check` is on the range of codes that the query itself assigns."""
        dimension = self._source.find_dimension(check.subject)
        return (
            dimension is not None and dimension.size.is_Symbol and check.holds.has(dimension.size)
        )

    def _add_check(self, check: Check) -> None:
        axes = sorted(get_free_axes(check.holds), key=str)
        indices = self._entries.list_indices(axes, check.holds, {})
        levels = [each for each in self._source.dimensions if each in indices[0].values()]
        self._append_check(
            check, [self._entries.evaluate(check.holds, at) for at in indices], levels
        )

    def _append_check(
        self, check: Check, tests: Sequence[Basic], dimensions: Sequence[Dimension] = ()
    ) -> None:
        if tests := [t for t in dict.fromkeys(tests) if t.free_symbols or t is S.false]:
            message = format_message(check)
            self.checks.append(ScalarCheck(All(*tests), check.kind, message, tuple(dimensions)))

    def _convert_counts(self, let: Let) -> Let:
        """Return Σ_i 1{y_i = k} as a row count for each level, if y is a dimension."""
        axes = _get_axes(let.symbol)
        if isinstance(let.value, ReduceSum) and len(axes) == 1:
            label = get_label(let.value.body, axes[0])
            if self._source.find_dimension(label):
                return Let(let.symbol, ReduceSum(S.One, let.value.axis), (Segment(label, axes[0]),))
        return let

    def _add_let(self, let: Let) -> None:
        name, entries = get_name(let.symbol), self._entries
        labels = {axis: code for code, axis in let.segments}
        found = {axis: self._source.find_dimension(code) for axis, code in labels.items()}
        dimensions = {axis: each for axis, each in found.items() if each}
        is_statistic = isinstance(let.value, Reduce) and let.value.axis in self.sizes
        is_per_row = bool(get_free_axes(let.symbol).intersection(self.sizes))
        for at in entries.list_indices(_get_axes(let.symbol), let.value, dimensions):
            unsegmented = (index for axis, index in at.items() if axis not in labels)
            if (is_statistic or is_per_row) and not all(isinstance(k, int) for k in unsegmented):
                raise build_refusal("a term for each row at every level")
            tests = [
                Eq(entries.evaluate(code, at), at[axis], evaluate=False)
                for axis, code in labels.items()
                if axis not in dimensions
            ]
            with entries.restrict_rows(All(*tests) if tests else S.true, [*dimensions.values()]):
                value = entries.evaluate(let.value, at)
                value = value if is_per_row else entries.define(_format_name(name, at), value)
            entries.store(name, at.values(), value)

    def _require_level_counts(self) -> None:
        """Check that each label has as many levels as its family or the constants require."""
        for dimension in self._source.dimensions:
            size = dimension.size
            if expected := size if size.is_number else self._source.sizes.get(size):
                message = f"must have {expected} distinct labels"
                test = Eq(self._entries.count_levels(dimension), expected)
                self._append_check(Check(S.true, "valid", message, dimension.label), [test])

    def _require_safe_magnitude(self, arrays: Iterable[Gather]) -> None:
        """Refuse extreme data, since rescaling them as other targets do would take another pass."""
        problem = "is too small or too large for floating point; give it in another unit"
        for array in arrays:
            largest = ReduceMax(Abs(array), array.axes[0])
            sizes = (
                self._entries.define("size", self._entries.evaluate(largest, at))
                for at in self._entries.list_indices(array.axes, Tuple(), {})
            )
            tests = [Eq(s, 0) | ((s > 1 / _MAX_MAGNITUDE) & (s < _MAX_MAGNITUDE)) for s in sizes]
            self._append_check(Check(S.true, "valid", problem, array), tests)

    def _sum_counts(self, model: Model) -> None:
        """Define each vector of counts as the sum of the table's rows."""
        values = self._entries.values
        for array in model.data:
            if not model.get_domain(array).integer:
                raise DeriveError(f"the sql target needs a sample, but {array.base} is one vector")
            cells = {key: cell for key, cell in values.items() if key[0] == array.base}
            tests = [And(cell >= 0, Eq(cell, floor(cell))) for cell in cells.values()]
            self._append_check(Check(S.true, "valid", "must hold counts", array), tests)
            for key, cell in cells.items():
                values[key] = self._entries.define(f"total_{cell}", ReduceSum(cell, DRAWS))


def _format_name(name: str, at: Indices) -> str:
    return "_".join([name, *(str(index) for index in at.values() if isinstance(index, int))])


def _get_axes(symbol: Expr) -> tuple[Axis, ...]:
    return symbol.axes if isinstance(symbol, Gather) else ()
