"""The function `estimate`: its signature, the reading of its arguments, and what it returns."""

from collections.abc import Iterator, Sequence

from sympy import Mul

from derive.codegen.backends.numpy.search import SearchWriter
from derive.codegen.backends.numpy.steps import StepWriter
from derive.codegen.backends.writer import write_named_arguments
from derive.codegen.program import Check, LabelGroup, Pass, Program, Sample, Solve
from derive.codegen.source.layout import format_dict, format_source, indent_lines, quote
from derive.ir.variables import Gather, get_name

# Beside the helpers: words that this target writes, and letters that linters find ambiguous.
RESERVED_WORDS = {
    "estimate",
    "estimates",
    "block",
    "named",
    "units",
    "dict",
    "list",
    "int",
    "len",
    "str",
    "tuple",
    "l",
    "O",
    "I",
}


def get_weights_keyword(program: Program) -> str:
    """The keyword for frequency weights, which gives way to a name of the model's own."""
    return "weights_" if "weights" in map(get_name, program.inputs) else "weights"


def write_function(
    program: Program,
    finite: bool = True,
    name: str = "estimate",
    summary: str = "",
    iteration: Sequence[str] = (),
) -> str:
    """Return the function `name`. The lines of `iteration` follow the steps of `program`."""
    writer = SearchWriter(program)
    work = [*writer.write_steps(program.steps), *iteration, *_write_return(program, writer, finite)]
    body = [*write_named_arguments(program), *writer.drop_unused_sizes(_write_inputs(writer), work)]
    body += _write_unit_conversion(program, writer)
    for sample in program.samples:
        if _has_row_parameters(program, sample):
            columns = ", ".join(map(writer.get_identifier, sample.columns + sample.lagged))
            body.append(f"[{columns}] = {writer.rows[sample.axis]}.to_floats()")
    if _needs_estimates_object(program, finite):
        body.append("estimates = Estimates()")
    if program.has_warm_starts:
        body.append("estimates.warm_starts = warm_starts")
    arguments = [f"{program.names[symbol]}: Array = None" for symbol in program.inputs]
    options = [
        get_weights_keyword(program),
        *(program.names[each.keyword] for each in program.label_groups),
        *["warm_starts"] * program.has_warm_starts,
    ]
    arguments += ["*", *(f"{option}: Array = None" for option in options), "**named: Array"]
    signature = f"def {name}({', '.join(arguments)}) -> dict[str, Any]:"
    summary = summary or f"The estimates by name. `{options[0]}` counts how often each row occurs."
    summary = f'"""{summary}"""'
    return format_source(
        ['@np.errstate(all="ignore")', signature, *indent_lines([summary, *body, "", *work])]
    )


def _write_inputs(writer: StepWriter) -> Iterator[str]:
    program = writer.program
    if len(program.samples) != 1:
        problem = "frequency weights need a model with exactly one sample of rows"
        yield f"require({get_weights_keyword(program)} is None, {quote(problem)})"
    elif _has_row_parameters(program, program.samples[0]):
        problem = "frequency weights cannot be used with a parameter for each observation"
        yield f"require({get_weights_keyword(program)} is None, {quote(problem)})"
    for group in program.label_groups:
        yield from _write_encoding(program, group)
    yield from writer.write_conversions(
        [sample.axis.size for sample in program.samples], program.label_groups
    )
    for guard, arrays in (("simplex", program.simplexes), ("covariance", program.covariances)):
        for each in arrays:
            yield f"require_{guard}({quote(each.base)}, {writer.names[each]})"
    for sample in program.samples:
        yield f"{writer.rows[sample.axis]} = {_format_rows(writer, sample)}"
        yield f"{writer.print_text(sample.axis.size)} = {writer.rows[sample.axis]}.size"


def write_encoder(program: Program) -> str:
    """Return a function `encode`, which takes the inputs by identifier and encodes the labels."""
    keywords = [group.keyword for group in program.label_groups]
    names = {name: program.names[name] for name in (*map(get_name, program.inputs), *keywords)}
    body = [*_write_encoding(program, group) for group in program.label_groups]
    signature = f"def encode({', '.join(f'{each}=None' for each in names.values())}):"
    return format_source([signature, *indent_lines([*body, f"return {format_dict(names)}"])])


def _write_encoding(program: Program, group: LabelGroup) -> Iterator[str]:
    names, size = program.names, group.axis.size
    count, labels = names[group.keyword], [names[array] for array in group.arrays]
    if columns := program.find_ragged_columns(group):
        arrays = {column.base: names[column] for column in columns}
        arguments = [format_dict(arrays), quote(group.arrays[0].base), labels[0], count]
        targets = ", ".join([*arrays.values(), labels[0], count])
        yield f"{targets} = flatten_ragged({', '.join(arguments)})"
    values = {}
    for array in group.arrays:
        ndim = len(array.axes)
        numbers = f"as_numbers({quote(array.base)}, {names[array]}, {ndim})"
        values[array.base] = f"({names[array] if group.accepts_text else numbers}, {ndim})"
    arguments = [format_dict(values), count if size.is_Symbol else f"{count} or {size}"]
    if not group.is_encoded:
        constants = (each for each in program.constants if isinstance(each, Gather))
        arguments += [names[each] for each in constants if each.axes[0].size == size][:1]
    function = "encode_labels" if group.is_encoded else "encode_categories"
    yield f"{', '.join([*labels, count])} = {function}({', '.join(arguments)})"


def _has_row_parameters(program: Program, sample: Sample) -> bool:
    """Whether a parameter has an entry for each row, so that `sample` must be a single block."""
    results = program.results.values() if program.heading else ()
    arrays = (each for each in (*program.constants, *results) if isinstance(each, Gather))
    return any(sample.axis in array.axes for array in arrays)


def _format_rows(writer: StepWriter, sample: Sample) -> str:
    program = writer.program
    arguments = [format_dict({column.base: program.names[column] for column in sample.columns})]
    if len(program.samples) == 1:
        arguments.append(get_weights_keyword(program))
    if sample.lagged:
        lags = ", ".join(f"({quote(each.base)}, {each.lag})" for each in sample.lagged)
        arguments.append(f"lags=[{lags}]")
    if sample.extended:
        arguments.append(f"extended=[{', '.join(quote(each.base) for each in sample.extended)}]")
    passes = (step for step in program.steps if isinstance(step, Pass) and step.axis == sample.axis)
    statistics = (let for step in passes for let in step.statistics)
    sizes = {writer(Mul(*(each.axis.size for each in let.segments))) for let in statistics} - {"1"}
    if _has_row_parameters(program, sample):
        sizes = {f"len({program.names[sample.columns[0]]})"}
    if sizes:
        arguments.append(f"min_block_rows={' + '.join(sorted(sizes))}")
    return f"Rows({', '.join(arguments)})"


def _write_unit_conversion(program: Program, writer: StepWriter) -> Iterator[str]:
    if not (program.units and program.samples):
        return
    names, units = program.names, program.units
    kinds = ", ".join(f"[{', '.join(names[name] for name in kind)}]" for kind in units.kinds)
    keywords = (group.keyword for group in program.label_groups)
    inputs = {name: names[name] for name in (*map(get_name, program.inputs), *keywords)}
    inputs[get_weights_keyword(program)] = get_weights_keyword(program)
    powers = {name: f"[{', '.join(map(writer, each))}]" for name, each in units.powers.items()}
    samples = ", ".join(writer.rows.values())
    yield f"if may_need_units({samples}) and (units := choose_units({kinds})):"
    yield f"    return call_in_units(estimate, {format_dict(inputs)}, units, {format_dict(powers)})"


def _needs_estimates_object(program: Program, finite: bool) -> bool:
    """Whether the result has levels, or the maximum may turn out not to be unique."""
    return bool(
        program.between or program.is_iterative or (finite and program.label_groups)
    ) or any(
        isinstance(step, Solve) or (isinstance(step, Check) and step.kind == "unique")
        for step in program.steps
    )


def _write_return(program: Program, writer: StepWriter, finite: bool) -> Iterator[str]:
    values = format_dict(
        {name: writer.format_result(value) for name, value in program.results.items()}
    )
    axes = {
        name: value.axes for name, value in program.results.items() if isinstance(value, Gather)
    }
    levels = {name: text for name in axes if (text := writer.format_levels(axes[name]))}
    if finite:
        whole = f", whole=[{', '.join(map(quote, program.whole))}]" * bool(program.whole)
        sizes = f", sizes={format_dict(levels)}" * bool(levels)
        values = f"validate_estimates({values}{whole}{sizes})"
        for group in program.label_groups:
            targets = "".join(f"estimates.levels[{quote(a.base)}] = " for a in group.arrays)
            yield f"{targets}list({program.names[group.keyword]}.values)"
    for name, ends in program.between.items():
        arguments = [quote(name), *(writer.print_array(end, axes.get(name)).text for end in ends)]
        arguments += [levels[name]] if name in levels else []
        yield f"estimates.record_interval({', '.join(arguments)})"
    if _needs_estimates_object(program, finite):
        yield f"estimates.update({values})"
        values = "estimates"
    yield f"return {values}"
