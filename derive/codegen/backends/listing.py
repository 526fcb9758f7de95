"""A program without a search as straight-line statements on whole arrays.

Estimators for PyTorch, JAX and R are written this way, and so are all losses. The statements call
helpers that each of those targets defines under the same names.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from sympy import Mul, Pow, Symbol

from derive.codegen.backends.closed import format_message
from derive.codegen.backends.writer import ProgramWriter
from derive.codegen.program import Check, LabelGroup, Let, Pass, Program, Sample, Segment, Step
from derive.codegen.source.layout import format_dict, quote
from derive.codegen.source.printer import Code
from derive.ir.axes import Axis
from derive.ir.reductions import LeastSquares, LowerQuantile, Quantile
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name

_CHECK_FUNCTIONS = {"valid": "require", "exists": "require_maximum", "unique": "warn_unless"}
_SEGMENT_FUNCTIONS = {
    "ReduceSum": "compute_segment_sum",
    "ReduceMean": "compute_segment_mean",
    "ReduceMax": "compute_segment_max",
    "ReduceMin": "compute_segment_min",
    "LogSumExp": "compute_segment_log_sum_exp",
}


class Listing(ProgramWriter):
    """It also requires the templates "rows", which trims a series, and "list"."""

    check_template: ClassVar[str] = "{function}({holds}, {message})"

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._kinds = program.units.kinds if program.units else ()
        self._units = [Symbol(self.names.make_unique(f"unit_of_{kind[0]}")) for kind in self._kinds]
        self._segment_names: dict[str, str] = {}

    def write_statements(self, ending: Sequence[str]) -> list[str]:
        """Return the statements that read the inputs and run the steps, followed by `ending`."""
        body = [*self.write_steps(self.program.steps), *ending]
        series = (*self._write_series(sample) for sample in self.program.samples)
        preamble = [*self.write_inputs(), *self._write_rescaling(), *series]
        return [*self.drop_unused_sizes(preamble, body), "", *body]

    def write_inputs(self) -> Iterator[str]:
        for group in self.program.label_groups:
            yield from self.write_label_group(group)
        yield from self.write_conversions(encoded=self.program.label_groups)

    def write_label_group(self, group: LabelGroup) -> Iterator[str]:
        """Yield the statements that define the codes of `group` and the number of its levels.

        By default the labels are codes already.
        """
        if (size := group.axis.size).is_Symbol:
            labels = format_dict({array.base: self.names[array] for array in group.arrays})
            vectors = map(self.format_argument, self.find_level_constants(group)[:1])
            yield f"{self(size)} = count_levels({', '.join([labels, self(size), *vectors])})"

    @abstractmethod
    def format_levels(self, axes: Sequence[Axis]) -> str:
        """Return the argument that tells a helper which of `axes` are the levels of a label."""

    def find_level_constants(self, group: LabelGroup) -> list[Gather]:
        """Return the constant vectors that have one entry for each level of `group`."""
        arrays = (each for each in self.program.constants if isinstance(each, Gather))
        return [each for each in arrays if len(each.axes) == 1 and group.has_axis(each.axes[0])]

    def format_results(self) -> dict[str, str]:
        results = self.program.results.items()
        return {name: self.format_in_unit(name, self.format_result(each)) for name, each in results}

    def format_in_unit(self, name: str, code: str) -> str:
        """Return `code`, which is a value of the parameter `name`, in the unit of the inputs."""
        if not (powers := self.program.units and self.program.units.powers.get(name)):
            return code
        factor = self(Mul(*map(Pow, self._units, powers, strict=True)))
        return f"restore_unit({quote(name)}, {code}, {factor})"

    def as_array(self, symbol: Symbol, dimensions: int) -> str:
        return f"as_array({quote(get_name(symbol))}, {self.format_argument(symbol)}, {dimensions})"

    def write_steps(self, steps: Iterable[Step]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, Pass):
                yield from self.write_steps((*step.checks, *step.shared, *step.statistics))
            elif isinstance(step, Let) and step.segments:
                yield from self._write_segment_statistic(step)
            elif isinstance(step, Let):
                yield self.format_assignment(step)
            elif isinstance(step, Check):
                yield self.format_check(step)

    def format_check(self, check: Check) -> str:
        message, axes = quote(format_message(check)), self.order_axes(get_free_axes(check.holds))
        if any(map(self.program.find_label_group, axes)):
            message += f", {self.format_levels(axes)}"
        function, holds = _CHECK_FUNCTIONS[check.kind], self.print_text(check.holds)
        return self.check_template.format(function=function, holds=holds, message=message)

    def format_list(self, items: Iterable[str]) -> str:
        return self.call("list", ", ".join(items)).text

    def _write_rescaling(self) -> Iterator[str]:
        for unit, kind in zip(map(self, self._units), self._kinds, strict=True):
            arrays = [self.names[name] for name in kind]
            yield self.assign(unit, f"choose_unit({', '.join(arrays)})")
            yield from (self.assign(array, f"{array} / {unit}") for array in arrays)

    def _write_series(self, sample: Sample) -> Iterator[str]:
        """Align the columns of a series with their lagged copies."""
        if not sample.lag:
            return
        size, message = sample.axis.size, f"{sample.lagged[0].base} is too short for its lags"
        yield self.format_check(Check(size > sample.lag, "valid", message))
        for each in (*sample.lagged, *sample.columns):
            rows = self.call("rows", self.names[each], str(sample.lag - each.lag), str(each.lag))
            yield self.assign(self.get_identifier(each), rows.text)
        yield self.assign(self(size), self(size - sample.lag))

    def _write_segment_statistic(self, let: Let) -> Iterator[str]:
        statistic, kind = let.value, type(let.value).__name__
        definition = self._format_segments(let.segments)
        if definition not in self._segment_names:
            self._segment_names[definition] = self.names.make_unique("segments")
            yield self.assign(self._segment_names[definition], definition)
        inner = let.symbol.axes[len(let.segments) :]
        if isinstance(statistic, Quantile):
            function, arguments = (
                "select_segment_quantile",
                self._format_quantile_arguments(statistic),
            )
        elif isinstance(statistic, LeastSquares):
            if len(inner) > 1 or statistic.axis in get_free_axes(Mul(*statistic.args[4:])):
                raise self.build_unsupported_error(
                    "least squares with several outputs or a prior for each level"
                )
            function = "solve_segment_least_squares"
            arguments, _ = self._format_least_squares_arguments(statistic)
        elif kind in _SEGMENT_FUNCTIONS:
            values = self.print_array(statistic.body, (statistic.axis, *inner)).text
            shape = self.format_list(self.print_text(axis.size) for axis in inner)
            function, arguments = _SEGMENT_FUNCTIONS[kind], [values, *[shape] * bool(inner)]
        else:
            raise self.build_unsupported_error(f"{kind} for each level")
        call = f"{function}({', '.join([self._segment_names[definition], *arguments])})"
        yield self.assign(self.names[let.symbol], call)

    def _format_segments(self, segments: Sequence[Segment]) -> str:
        codes = self.format_list(self.print_text(code) for code, _ in segments)
        shape = self.format_list(self.print_text(axis.size) for _, axis in segments)
        return f"make_segments({codes}, {shape})"

    def _format_quantile_arguments(self, quantile: Quantile) -> list[str]:
        if get_free_axes(quantile):
            raise self.build_unsupported_error("a quantile of each column")
        side = "-1" if isinstance(quantile, LowerQuantile) else "1"
        return [*map(self.print_text, (quantile.body, quantile.level, quantile.weight)), side]

    def _format_least_squares_arguments(self, fit: LeastSquares) -> tuple[list[str], list[Axis]]:
        """Return the arguments of `solve_least_squares`, and the axes of its result."""
        target, rows, design, weight, penalty, center = fit.args
        (columns,) = get_free_axes(design) - {rows}
        outputs = self.order_axes(get_free_axes(fit) - {columns})
        if len(outputs) > 1 or get_free_axes(weight * penalty).intersection(outputs):
            raise self.build_unsupported_error(
                "least squares with weights or penalties for each output"
            )
        arguments = (
            (target, (rows, *outputs)),
            (design, (rows, columns)),
            (weight, (rows,)),
            (penalty, (columns,)),
            (center, (columns, *outputs)),
        )
        return [self.print_array(*each).text for each in arguments], [columns, *outputs]

    def _print_Quantile(self, quantile: Quantile) -> Code:
        return Code(f"select_quantile({', '.join(self._format_quantile_arguments(quantile))})")

    def _print_LeastSquares(self, fit: LeastSquares) -> Code:
        arguments, axes = self._format_least_squares_arguments(fit)
        return self._align(Code(f"solve_least_squares({', '.join(arguments)})"), tuple(axes))
