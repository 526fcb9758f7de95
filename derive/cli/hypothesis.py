"""`derive test`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from derive import files
from derive.cli import console, derivations, inputs, options
from derive.cli.data import add_data_options, fit_selection, read_selection
from derive.errors import DeriveError
lazy from derive.api.estimator import Estimator
lazy from derive.api.hypothesis import HypothesisResult, HypothesisTest, extract_null
lazy from derive.cli.fit_report import collect_column_names, describe_skipped_rows, to_json_value
lazy from derive.codegen.lowering.estimator import build_signature
lazy from derive.estimation.estimator import derive_estimator
lazy from derive.models.binder import bind_model, read_with_row_values
lazy from derive.rendering.terminal import escape_control_characters

_NULLS = """\b
A null restricts the parameters:
  theta = 0        a = b, c = 1      theta = theta_0 (a new constant)
  theta <= 0       theta = 0 vs theta > 0
  mu equal         mu[elm] = mu[oak]      beta[1] = beta[2] = 0
  p = [0.25, 0.25, 0.5]"""


@click.command(epilog=f"{_NULLS}\n\n{options.MODEL_HELP}")
@options.model
@click.argument("data", required=False)
@click.option("--null", metavar="TEXT", help='The null hypothesis, such as "theta = 0".')
@add_data_options
@derivations.format_option
@options.output(multiple=True, help="Write by suffix: .tex .md .html .pdf .json .txt. Repeatable.")
def test(
    model: str,
    data: str | None,
    null: str | None,
    set: Sequence[str],
    format: str | None,
    output: Sequence[Path],
    **reading: Any,
) -> None:
    """Derive the likelihood-ratio, Wald and score tests of a null hypothesis.

    With DATA, a file as for `derive fit`, give the statistics and the p-values.
    """
    if model == data == "-":
        raise DeriveError("standard input can hold the model or the data, but not both")
    if data is None and any(reading.values()):
        raise DeriveError("the options for reading a file need DATA")
    text, null = extract_null(console.read_model_text(model), null)
    bound = bind_model(text, "mle")
    columns = (name for name in bound.trial_counts if data and not inputs.has_assignment(set, name))
    bound = read_with_row_values(bound, columns)
    derived = HypothesisTest(Estimator(derive_estimator(bound)), null)
    if data is None and not set:
        derivations.write_page(derived, derived.page(), output, format)
        return
    takes = build_signature(bound)
    constants = inputs.parse_constants(set, takes, derived.derivation.null)
    for name in (each for each in derived.constants if each not in constants):
        raise DeriveError(f"{name}, in the null, has no value", hint=f"give --set {name}=…")
    if data is None:
        derivations.write_page(derived, derived.fit(**constants).page(), output, format)
        return
    own = {name: constants.pop(name) for name in derived.constants}
    selection = read_selection(derived.estimator, takes, data, constants, **reading)
    fit = fit_selection(derived.estimator, selection, constants)
    result = derived.apply(fit, own, collect_column_names(fit.derivation, selection))
    notes = [*describe_skipped_rows(selection), *selection.notes]
    files.validate_output_paths(*output)
    paths: list[Path | None] = [*output] or [None]
    for path in paths:
        chosen = format or (path.suffix.lower()[1:] if path else "text")
        if chosen not in ("text", "txt", "json"):
            derivations.write_page(derived, result.page(), [path] if path else [], format)
        elif path:
            console.report_written(files.write_whole(path, _format_result(result, notes, chosen)))
        else:
            console.emit(_format_result(result, notes, chosen))


def _format_result(result: HypothesisResult, notes: list[str], format: str) -> str:
    if format != "json":
        return escape_control_characters("\n".join([str(result), *notes])) + "\n"
    document = {
        "statistics": result.statistics,
        "p_values": result.p_values,
        "df": result.df,
        "params": result.fit.params,
        "null_params": result.null_params,
        "notes": [*result.notes, *notes],
    }
    return json.dumps(to_json_value(document), indent=2, ensure_ascii=False) + "\n"
