"""`derive fit`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from derive import files
from derive.cli import console, inputs, options
from derive.cli.data import add_data_options, fit_selection, read_selection
from derive.errors import DeriveError
lazy from derive.api.fit import Fit
lazy from derive.cli.fit_report import FORMATS, build_fit_report

_NOT_TEXT = (".xlsx", ".xls", ".parquet", ".pdf", ".png")


@click.command(epilog=options.MODEL_HELP)
@options.model
@click.argument("data")
@add_data_options
@options.make_repeatable_option("--by", "NAME", "Fit each group of this column. Repeatable.")
@click.option(
    "--interval",
    type=click.Choice(options.INTERVALS),
    default="wald",
    show_default=True,
    help="The kind of confidence interval.",
)
@options.make_repeatable_option(
    "--of", "FUNCTION", 'Also estimate a function, such as "exp(beta[1])". Repeatable.'
)
@options.make_repeatable_option("--start", "w=4.1", "A parameter's initial value. Repeatable.")
@click.option("--robust", is_flag=True, help="Give sandwich standard errors.")
@options.plot(help="Draw the fit: .png, .svg or .pdf.")
@options.format("text", "json", "csv", help="[default: by FILE's suffix, or text]")
@options.output(help="Write to a file.")
def fit(
    model: str,
    data: str,
    set: Sequence[str],
    by: Sequence[str],
    interval: str,
    of: Sequence[str],
    start: Sequence[str],
    robust: bool,
    plot: Path | None,
    format: str | None,
    output: Path | None,
    **reading: Any,
) -> None:
    """Fit a model to a file of data. The estimate is the MAP if the model has a prior.

    DATA is CSV, TSV, Parquet, xlsx or a bare column of numbers, or - for stdin.
    """
    if output and not format and output.suffix.lower() in _NOT_TEXT:
        hint = "write a .csv, .json or .txt file"
        raise DeriveError(f"a fit cannot be written as {output.suffix}", hint=hint)
    if model == data == "-":
        raise DeriveError("standard input can hold the model or the data, but not both")
    if plot and by:
        raise DeriveError("--plot draws one fit, so it cannot go with --by")
    if by and (of or robust):
        raise DeriveError("--of and --robust apply to one fit, so they cannot go with --by")
    if of and interval != "wald":
        raise DeriveError(f"--of has Wald intervals only, so it cannot go with {interval} ones")
    estimator, takes = inputs.build_estimator(
        model, lambda name: not inputs.has_assignment(set, name)
    )
    constants = inputs.parse_constants(set, takes)
    selection = read_selection(estimator, takes, data, constants, by=by, **reading)
    options.validate_outputs(plot, output)
    initial_values = inputs.parse_start(start, estimator.derivation.model)
    result = fit_selection(estimator, selection, constants, initial_values)
    if robust and isinstance(result, Fit):
        result = result.robust()
    report = build_fit_report(result, selection, by, interval, of)
    chosen = format or (output.suffix.lower()[1:] if output else "")
    text = FORMATS.get(chosen, FORMATS["text"])(report)
    for note in report.notes if chosen == "csv" else ():  # A table has no place for them.
        console.print_note(f"note: {note}")
    if plot and isinstance(result, Fit):
        result.plot(plot)
        console.report_written(plot)
    if output:
        console.report_written(files.write_whole(output, text))
    else:
        console.emit(text)
    if all(each.problem for each in report.fits):
        raise DeriveError("no group could be fitted")
