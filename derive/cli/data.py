"""The options that say how to read a file of data, and the fit to that file."""

import signal
from collections.abc import Callable, Sequence
from typing import Any

import click

from derive.cli import inputs, options
from derive.errors import DeriveError
lazy from derive.api.estimator import Estimator
lazy from derive.api.fit import Fit, GroupedFit
lazy from derive.codegen.column_names import get_implicit_parameters
lazy from derive.codegen.program import Program
lazy from derive.data.columns import Request
lazy from derive.data.selection import Selection
lazy from derive.ir.variables import get_name

_OPTIONS = (
    options.make_repeatable_option("--set", "sigma=2", "A constant's value. Repeatable."),
    options.make_repeatable_option(
        "--column",
        "x=NAME",
        "The column of x, or X=1,a,b for a matrix with an intercept. Repeatable.",
    ),
    click.option("--weights", metavar="NAME", help="The column of how often each row occurs."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option(
        "--decimal", type=click.Choice(".,"), help="The decimal mark, if 1,234 has two readings."
    ),
    options.encoding,
    options.make_row_range_option("--skip-rows", "Rows that are not data, such as 7,12-14."),
    options.make_row_range_option(
        "--keep-rows", "Rows that are data, although they look like summaries."
    ),
)


def add_data_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in _OPTIONS[::-1]:
        command = option(command)
    return command


def read_selection(
    estimator: Estimator,
    takes: Program,
    path: str,
    constants: dict[str, Any],
    column: Sequence[str],
    by: Sequence[str] = (),
    **reading: Any,
) -> Selection:
    headings = inputs.parse_columns(column, takes)
    parameters = get_implicit_parameters(estimator.derivation.model)
    request = Request(headings, constants, by, parameters=parameters, **reading)
    # Importing polars has set a handler under which Ctrl-C does not end a wait for input.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    try:
        return Selection(path, takes, request)
    except DeriveError as error:
        for name in estimator.derivation.model.trial_counts:
            if f"has no column {name}:" in error.message:
                error.hint = f"give --set {name}=… or --column {name}=NAME for the number of trials"
        raise


def fit_selection(
    estimator: Estimator,
    selection: Selection,
    constants: dict[str, Any],
    start: dict[str, Any] | None = None,
) -> Fit | GroupedFit:
    values = selection.values | constants
    for name in map(get_name, estimator.derivation.model.constants):
        if name not in values:
            raise DeriveError(f"the constant {name} has no value", hint=f"give --set {name}=…")
    rows = {"by": selection.codes, "weights": selection.weights, "start": start or None}
    try:
        return estimator.fit(**values, **{k + "_" * (k in values): v for k, v in rows.items()})
    except DeriveError as error:
        raise selection.locate_error(error) from None
