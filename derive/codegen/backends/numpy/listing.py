"""A closed form as a short file: straight-line NumPy on whole arrays, with no blocks or threads."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from derive.codegen.backends.listing import Listing
from derive.codegen.backends.numpy.function import get_weights_keyword
from derive.codegen.backends.tensors.printers import SEQUENCES
from derive.codegen.backends.writer import write_named_arguments
from derive.codegen.program import Check, Let, Pass, Program, Step
from derive.codegen.source.arrays import NUMPY
from derive.codegen.source.bundling import bundle
from derive.codegen.source.layout import format_dict, format_source, indent_lines, quote
from derive.codegen.source.standalone import find_identifiers, read_helpers, select_helpers
from derive.ir.axes import Axis
from derive.ir.reductions import LeastSquares, Quantile, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name

_HELPER_PACKAGE = "derive.codegen.backends.tensors.runtime"
_COMMON_HELPERS = (
    "choose_unit",
    "restore_unit",
    "compute_mean",
    "select_quantile",
    "solve_least_squares",
)
_STATISTICS = (ReduceSum, ReduceMean, ReduceMax, ReduceMin, Quantile, LeastSquares)


def load_helpers() -> dict[str, str]:
    """Return the source of each helper that a listing has in place of those of `runtime`."""
    common = read_helpers(_HELPER_PACKAGE, "common.py")
    shared = {name: re.sub(r"\bxp\b", "np", common[name]) for name in _COMMON_HELPERS}
    return read_helpers(_HELPER_PACKAGE, "numpy.py") | shared


def has_listing(program: Program) -> bool:
    """Return whether `program` needs no search, label encoding, series or estimate for each row."""
    lets = [*step.statistics for step in program.steps if isinstance(step, Pass)]
    statistics = [let.value for let in lets]
    row_axes = {sample.axis for sample in program.samples}
    return (
        program.closed
        and not (program.label_groups or any(sample.lag for sample in program.samples))
        and not any(let.segments for let in lets)
        and all(isinstance(each, _STATISTICS) for each in statistics)
        and not any(isinstance(each, Quantile) and get_free_axes(each) for each in statistics)
        and not any(get_free_axes(value) & row_axes for value in program.results.values())
    )


class NumpyListing(Listing):
    """The statistics of a model with one sample are weighted."""

    functions: ClassVar[Mapping[str, str]] = {
        **NUMPY,
        **SEQUENCES,
        "Finite": "np.isfinite({0})",
        "ReduceMean": "compute_mean({0}, {1})",
    }

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._keyword = self.names.make_unique(get_weights_keyword(program))
        self._sample = program.samples[0] if len(program.samples) == 1 else None

    def write_file_body(self) -> str:
        """Return the imports, the function `estimate`, and the helpers that it calls."""
        arguments = [f"{self.names[symbol]}: Any = None" for symbol in self.program.inputs]
        arguments += ["*", f"{self._keyword}: Any = None", "**named: Any"]
        summary = (
            f"Return the estimates by name. `{self._keyword}` counts how often each row occurs."
        )
        body = [f'"""{summary}"""', *write_named_arguments(self.program)]
        body += self.write_statements(list(self._write_return()))
        signature = f"def estimate({', '.join(arguments)}) -> dict[str, Any]:"
        function = format_source(['@np.errstate(all="ignore")', signature, *indent_lines(body)])
        return bundle("\n\n\n".join([function.strip(), *select_helpers(function, load_helpers())]))

    def write_inputs(self) -> Iterator[str]:
        lines = list(super().write_inputs())
        if self._sample:
            size = self(self._sample.axis.size)
            uses = [line for line in lines if size in find_identifiers(line)]
            yield from (line for line in lines if uses != [line])
            arrays = ", ".join([self._keyword, *map(self.get_identifier, self._sample.columns)])
            yield f"{arrays} = apply_weights({arrays})"
            yield self.assign(size, f"{self._keyword}.sum()")
        else:
            yield from lines
            problem = "frequency weights need a model with exactly one sample of rows"
            yield f"require({self._keyword} is None, {quote(problem)})"
        if self._reports_uniqueness():
            yield "estimates = Estimates()"

    def write_steps(self, steps: Iterable[Step]) -> Iterator[str]:
        for step in steps:
            if isinstance(step, Pass) and self._sample:
                yield from super().write_steps((*step.checks, *step.shared))
                yield from map(self._format_weighted, step.statistics)
            else:
                yield from super().write_steps([step])

    def format_check(self, check: Check) -> str:
        holds, message = self.print_text(check.holds), quote(check.message)
        if check.kind == "unique":
            return f"estimates.check_unique({holds}, {message})"
        if check.subject is None:
            return super().format_check(check)
        values = self.print_array(check.subject, self.order_axes(get_free_axes(check.holds))).text
        return f"require_each({holds}, {quote(get_name(check.subject))}, {values}, {message})"

    def format_levels(self, axes: Sequence[Axis]) -> str:
        raise self.build_unsupported_error("labels")

    def _format_weighted(self, let: Let) -> str:
        statistic = let.value
        weights, operands = Gather(self._keyword, statistic.axis), list(statistic.args)
        if isinstance(statistic, ReduceMean):
            inner = let.symbol.axes if isinstance(let.symbol, Gather) else ()
            values = self.print_array(statistic.body, (statistic.axis, *inner)).text
            call = f"compute_weighted_mean({values}, {self._keyword})"
            return self.assign(self.names[let.symbol], call)
        if isinstance(statistic, ReduceSum):
            operands[0] *= weights
        elif isinstance(statistic, Quantile | LeastSquares):
            operands[3] *= weights
        return self.format_assignment(replace(let, value=statistic.func(*operands)))

    def _reports_uniqueness(self) -> bool:
        checks = (step for step in self.program.steps if isinstance(step, Check))
        return bool(self.program.between) or any(check.kind == "unique" for check in checks)

    def _write_return(self) -> Iterator[str]:
        results = self.format_results()
        for name, value in self.program.results.items():
            if not get_free_axes(value):
                convert = "round" if name in self.program.whole else "float"
                results[name] = f"{convert}({results[name]})"
        if not self._reports_uniqueness():
            yield f"return {format_dict(results)}"
            return
        for name, ends in self.program.between.items():
            texts = (self.format_in_unit(name, self.print_text(end)) for end in ends)
            yield f"estimates.record_interval({quote(name)}, {', '.join(texts)})"
        yield from (f"estimates.update({format_dict(results)})", "return estimates")
