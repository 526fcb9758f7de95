"""`derive moments`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import derive
from derive import files
from derive.cli import console, derivations, inputs, options
from derive.cli.data import add_data_options, fit_selection, read_selection
from derive.errors import DeriveError
lazy from derive.cli.fit_report import FORMATS, build_fit_report
lazy from derive.codegen.lowering.estimator import build_signature


@click.command(epilog=options.MODEL_HELP)
@options.model
@click.argument("data", required=False)
@add_data_options
@derivations.format_option
@derivations.output_option
def moments(
    model: str,
    data: str | None,
    set: Sequence[str],
    format: str | None,
    output: Sequence[Path],
    **reading: Any,
) -> None:
    """Derive the method-of-moments estimator, and compare it with the MLE.

    With DATA, a file as for `derive fit`, give the estimates as text or JSON.
    """
    if model == data == "-":
        raise DeriveError("standard input can hold the model or the data, but not both")
    if data is None and (set or any(reading.values())):
        raise DeriveError("--set and the options for reading a file need DATA")
    estimator = derive.moments(console.read_model_text(model))
    if data is None:
        derivations.write_page(estimator, estimator.page(), output, format)
        return
    formats = [format or path.suffix.lower()[1:].replace("txt", "text") for path in output]
    if not {format or "text", *formats} <= FORMATS.keys():
        raise DeriveError("the estimates from DATA are written as .txt, .json or .csv")
    takes = build_signature(estimator.derivation.model)
    constants = inputs.parse_constants(set, takes)
    selection = read_selection(estimator, takes, data, constants, **reading)
    report = build_fit_report(fit_selection(estimator, selection, constants), selection, (), "wald")
    files.validate_output_paths(*output)
    for path, chosen in zip(output, formats, strict=True):
        console.report_written(files.write_whole(path, FORMATS[chosen](report)))
    if not output:
        console.emit(FORMATS[format or "text"](report))
