"""The numerical searches of a program, as lines of Python."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from sympy import Basic, Expr, Symbol

from derive.codegen.backends.numpy.steps import StepWriter, format_targets
from derive.codegen.program import (
    Levels,
    LevelSample,
    Pass,
    Routine,
    SeparableResidual,
    Solve,
    Unknown,
)
from derive.codegen.source.layout import format_dict, indent_lines, quote
from derive.codegen.source.standalone import find_identifiers
from derive.ir.axes import Axis
from derive.ir.variables import Gather, iter_references


class SearchWriter(StepWriter):
    def _write_search(self, search: Solve) -> Iterator[str]:
        if search.levels:
            yield from self._write_levels(replace(search, levels=None), search.levels)
            return
        unknowns = self.names.make_unique("unknowns")
        read = [step.axis for step in search.value.steps if isinstance(step, Pass)]
        read = list(dict.fromkeys(read + [s.axis for s in search.setup if isinstance(s, Pass)]))
        functions, objective = self._write_objective(search, read)
        settings = f"{unknowns}, estimates, unimodal={search.unimodal}"
        if read:
            name, samples = (
                self.names.make_unique("build_objective"),
                [self.rows[index] for index in read],
            )
            body = [*self.write_steps(search.setup), *functions, f"return {objective}"]
            yield from (
                f"{self.rows[i]} = compress_counts({self.rows[i]})" for i in search.count_samples
            )
            arguments = ", ".join(f"{rows}: Rows" for rows in samples)
            yield from ("", f"def {name}({arguments}) -> Objective:", *indent_lines(body), "")
            call = f"maximize_over_samples([{', '.join(samples)}], {name}, {settings})"
        else:
            name = self.names.make_unique("objective")
            yield from (*functions, f"{name} = {objective}")
            call = f"maximize({name}, {settings})"
        yield f"{unknowns} = [{', '.join(map(self._format_unknown, search.unknowns))}]"
        yield f"{format_targets([self.names[each.symbol] for each in search.unknowns])}{call}"

    def _write_levels(self, search: Solve, levels: Levels) -> Iterator[str]:
        """Yield a function that runs `search` for one level, and its call for every level."""
        samples = tuple(each.sample for each in levels.samples)
        inner, name = (
            SearchWriter(replace(self.program, samples=samples)),
            self.names.make_unique("search_level"),
        )
        body = list(inner.write_steps((*levels.before, search, *levels.after)))
        body.append(f"return [{', '.join(self.names[each] for each in levels.results)}]")
        sizes = {self.print_text(axis.size): rows for axis, rows in inner.rows.items()}
        used = find_identifiers("\n".join(body))
        body[:0] = [f"{size} = {rows}.size" for size, rows in sizes.items() if size in used]
        arguments = ["estimates: Estimates", *(f"{rows}: Rows" for rows in inner.rows.values())]
        arguments += [f"{self.names[each]}: Array" for each in levels.inputs]
        yield from (
            "",
            f"def {name}({', '.join(arguments)}) -> list[Array]:",
            *indent_lines(body),
            "",
        )

        shape, groups = self._format_shape(levels.axes), []
        for sample in levels.samples:
            lines, call = self._write_level_rows(sample, shape)
            groups.append(call)
            yield from lines
        inputs = (
            self.print_array(value, levels.axes + _get_axes(key)).text
            for key, value in levels.inputs.items()
        )
        options = [name, shape, f"[{', '.join(groups)}]", f"[{', '.join(inputs)}]", "estimates"]
        if counts := self.format_levels(levels.axes):
            options.append(f"levels={counts}")
        arrays = (*levels.inputs, *levels.results)
        is_scalar = len(samples) == 1 and not any(map(_get_axes, arrays)) and search.broadcasts
        if (
            is_scalar
            and search.max_stack_values
            and all(len(each.axes) == 1 for each in samples[0].columns)
        ):
            options.append(f"max_stack_values={search.max_stack_values}")
        options += ["allows_empty=True"] * levels.allows_empty
        targets = [self.names[each] for each in levels.results.values()]
        yield f"{format_targets(targets)}maximize_each_level({', '.join(options)})"
        for target, array in zip(targets, levels.results.values(), strict=True):
            axes = [*levels.axes, *(axis for axis in array.axes if axis not in levels.axes)]
            if tuple(axes) != array.axes:
                yield f"{target} = np.transpose({target}, {list(map(axes.index, array.axes))})"

    def _write_level_rows(self, sample: LevelSample, shape: str) -> tuple[list[str], str]:
        """Return a function that builds the `LevelRows` of `sample`, and its call."""
        codes = ", ".join(self.print_array(code, sample.axes).text for code in sample.codes)
        pairs = zip(sample.values, sample.sample.columns, strict=True)
        columns = (
            self.print_array(value, sample.axes + column.axes[1:]).text for value, column in pairs
        )
        arguments = [shape, f"[{codes}]", f"[{', '.join(columns)}]", str(len(sample.axes))]
        if sample.source is None:
            return [], f"LevelRows({', '.join(arguments)})"
        name, rows = self.names.make_unique("sort_by_level"), self.rows[sample.source]
        arguments.append(f"{rows}.weights")
        if sample.condition is not None:
            arguments.append(self.print_array(sample.condition, sample.axes).text)
        given = ", ".join(f"{each}: Array" for each in self._columns[sample.source])
        body = indent_lines([f"return LevelRows({', '.join(arguments)})"])
        return ["", f"def {name}({given}) -> LevelRows:", *body, ""], f"{name}(*{rows}.columns)"

    def _format_shape(self, axes: Sequence[Axis]) -> str:
        """The size of a sample is a float, since it may be a sum of weights."""
        sizes = (
            f"int({self.print_text(axis.size)})"
            if axis in self.samples
            else self.print_text(axis.size)
            for axis in axes
        )
        return f"({', '.join(sizes)}{',' * (len(axes) == 1)})"

    def _write_objective(self, search: Solve, read: Sequence[Axis]) -> tuple[list[str], str]:
        """The functions that a search calls, and the `Objective` that holds them."""
        parameters = [unknown.symbol for unknown in search.unknowns]
        given = parameters + ([search.smoothing] if search.smoothing else [])
        lines, functions = self._write_functions("", given, search.value, search.derivatives)
        sizes = " + ".join(f"{rows}.size" for rows in self.rows.values())
        fields = [functions, sizes or "1"]
        if hinted := [each for each in search.unknowns if each.centers or each.units]:
            fields.append(self.names.make_unique("get_hints"))
            lines += self._write_hints(fields[-1], hinted, read)
        fields += ["broadcasts=False"] * (not search.broadcasts)
        fields += ["is_smoothed=True"] * bool(search.smoothing)
        fields += ["barriers=True"] * search.barriers
        fields += ["is_constant=True"] * search.is_constant
        if search.margins:
            name = self.names.make_unique("margins")
            margins = map(self.print_text, search.margins.outputs)
            values = format_dict(dict(zip(search.strict_constraints, margins, strict=True)))
            lines += self._write_routine(
                name, parameters, search.margins, "dict[str, Array]", values
            )
            fields.append(f"margins={name}")
        if search.penalty:
            definitions, functions = self._write_functions("penalty_", given, *search.penalty)
            lines += definitions
            fields.append(f"penalty=({functions})")
        if search.residual and search.residual.axis in read:
            definitions, residual = self._write_residual(search.residual, parameters)
            lines += definitions
            fields.append(f"residual={residual}")
        if search.symmetries:
            name = self.names.make_unique("list_symmetries")
            images = ", ".join(
                self._format_mapping(
                    {parameters.index(key): self.print_text(each[key]) for key in each}
                )
                for each in search.symmetries
            )
            kind = "list[dict[int, Array]]"
            lines += self._write_routine(name, parameters, Routine((), ()), kind, f"[{images}]")
            fields.append(f"symmetries={name}")
        fields += [f"samples=[{', '.join(self.rows.values())}]"] * bool(self.rows)
        return lines, f"Objective({', '.join(fields)})"

    def _write_functions(
        self, prefix: str, given: Sequence[Symbol], value: Routine, derivatives: Routine
    ) -> tuple[list[str], str]:
        """Return the functions for an objective and for its derivatives, and their names."""
        names = [
            self.names.make_unique(f"compute_{prefix}{kind}") for kind in ("terms", "derivatives")
        ]
        pairs = zip(derivatives.outputs, derivatives.axes, strict=True)
        outputs, count = [self.print_array(*pair).text for pair in pairs], len(value.outputs)
        result = f"[[{', '.join(outputs[:count])}], {', '.join(outputs[count:])}]"
        lines = self._write_routine(
            names[0], given, value, "list[Array]", self._format_list(value.outputs)
        )
        lines += self._write_routine(names[1], given, derivatives, "list[Array]", result)
        return lines, ", ".join(names)

    def _write_residual(
        self, residual: SeparableResidual, parameters: Sequence[Symbol]
    ) -> tuple[list[str], str]:
        """Return the function definitions for a runtime `Residual`, and its constructor call."""
        name = self.names.make_unique("compute_residual_terms")
        columns = [f"{each}: Array" for each in self._columns[residual.axis]]
        arguments = columns + [f"{self.names[each]}: Array" for each in residual.nonlinear]
        lines = [f"def {name}({', '.join(arguments)}) -> list[Array]:"]
        lines += [
            *indent_lines([f"return {self._format_list((residual.weight, *residual.terms))}"]),
            "",
        ]
        fields = [self.rows[residual.axis], name]
        for kind, symbols in (("linear", residual.linear), ("nonlinear", residual.nonlinear)):
            indices = [parameters.index(each) if each in parameters else None for each in symbols]
            fields.append(f"{kind}={indices}")
        fields.append(f"is_exact={residual.is_exact}")
        fields += ["has_free_variance=True"] * residual.has_free_variance
        if residual.periods:
            periods = {
                residual.nonlinear.index(k): self.print_text(v) for k, v in residual.periods.items()
            }
            fields.append(f"periods={self._format_mapping(periods)}")
        if residual.frequencies:
            name = self.names.make_unique("list_phase_terms")
            entries = {
                residual.nonlinear.index(symbol): f"({exponent}, {self.print_text(time)})"
                for symbol, (exponent, time) in residual.frequencies.items()
            }
            lines.append(f"def {name}({', '.join(columns)}) -> dict[int, tuple[int, Array]]:")
            lines += [*indent_lines([f"return {self._format_mapping(entries)}"]), ""]
            fields.append(f"frequencies={name}")
        return ["", *lines], f"Residual({', '.join(fields)})"

    def _format_mapping(self, entries: Mapping[int, str]) -> str:
        return f"{{{', '.join(f'{key}: {entries[key]}' for key in sorted(entries))}}}"

    def _format_list(self, exprs: Iterable[Basic]) -> str:
        return f"[{', '.join(map(self.print_text, exprs))}]"

    def _write_routine(
        self, name: str, given: Sequence[Symbol], routine: Routine, kind: str, result: str
    ) -> list[str]:
        arguments = ", ".join(f"{self.names[symbol]}: Array" for symbol in given)
        body = [*self.write_steps(routine.steps), f"return {result}"]
        return ["", f"def {name}({arguments}) -> {kind}:", *indent_lines(body), ""]

    def _write_hints(self, name: str, hinted: Sequence[Unknown], read: Sequence[Axis]) -> list[str]:
        exprs = [expr for each in hinted for expr in each.centers + each.units]
        exprs += [each.center_labels for each in hinted if each.center_labels]
        used = set(map(self.get_identifier, iter_references(Basic(*exprs))))
        body = []
        for index in read:
            if used.intersection(self._columns[index]):
                columns = [each if each in used else "_" for each in self._columns[index]]
                body.append(f"{format_targets(columns)}{self.rows[index]}.to_floats()")
        entries = []
        for each in hinted:
            kinds = (("centers", each.centers), ("units", each.units))
            fields = [f"{kind}={self._format_list(values)}" for kind, values in kinds if values]
            fields += (
                [f"labels={self.print_text(each.center_labels)}"] if each.center_labels else []
            )
            entries.append(f"{quote(each.label)}: Hints({', '.join(fields)})")
        body.append(f"return {{{', '.join(entries)}}}")
        return [f"def {name}() -> dict[str, Hints]:", *indent_lines(body), ""]

    def _format_unknown(self, unknown: Unknown) -> str:
        bounds, symbol = unknown.bounds, unknown.symbol
        listed = bool(bounds.values)
        values: dict[str, Expr | None] = {
            "low": bounds.low if bounds.bounded_below else None,
            "high": bounds.high if bounds.bounded_above else None,
            "kink": unknown.kink,
        }
        flags = {
            "low_closed": bounds.bounded_below and (bounds.low_closed or listed),
            "high_closed": bounds.bounded_above and (bounds.high_closed or listed),
            "integer": bounds.integer,
            "is_shape": unknown.is_shape,
        }
        axes = _get_axes(symbol)
        written = [
            f"{key}={self.print_array(each, axes).text}"
            for key, each in values.items()
            if each is not None
        ]
        if axes:
            written.append(f"dimensions={self._format_shape(axes)}")
        if levels := self.format_levels(axes):
            written.append(f"levels={levels}")
        if unknown.reference:
            written.append(
                f"reference=({unknown.reference[0]}, {self.print_text(unknown.reference[1])})"
            )
        if unknown.block is not None:
            written.append(f"block={unknown.block}")
        written += [f"{key}=True" for key, is_set in flags.items() if is_set]
        written += [f"values={self._format_list(bounds.values)}"] * listed
        return f"Unknown({', '.join([quote(unknown.label), *written])})"


def _get_axes(symbol: Symbol) -> tuple[Axis, ...]:
    return symbol.axes if isinstance(symbol, Gather) else ()
