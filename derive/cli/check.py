"""`derive check`."""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import click
lazy from rich.console import Console
lazy from rich.progress import track

from derive import files, limits
from derive.cli import console, options
from derive.cli.workers import map_in_processes
from derive.errors import DeriveError
lazy from derive.api.report import Report, check_document
lazy from derive.checker import extraction
lazy from derive.rendering import formats, reports

_STDIN = Path("-")
_PARALLEL_FORMULA_COUNT = 500  # Fewer formulas are checked faster than worker processes start.


@click.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option("--model", metavar="MODEL", help="The model, if the text does not state it.")
@options.encoding
@options.format("text", "json", "github", "md", "html", default="text", help="What to print.")
@options.output(help="Also write: .html .json .md .txt.")
@click.option("--quiet", "-q", is_flag=True, help="List only the errors.")
@click.option("--verbose", "-v", is_flag=True, help="List every claim.")
@click.option("--strict", is_flag=True, help="Also fail on conditional and unchecked claims.")
@click.option("--allow-undecided", is_flag=True, help="Exit with 0 if nothing could be decided.")
def check(
    paths: Sequence[Path],
    model: str | None,
    encoding: str | None,
    format: str,
    output: Path | None,
    quiet: bool,
    verbose: bool,
    strict: bool,
    allow_undecided: bool,
) -> int:
    """Check the maths in documents, and propose repairs.

    FILE is a document (.tex .md .Rmd .qmd .Rnw .ipynb .html .txt), a directory, or - for stdin.
    """
    if output:
        formats.get_suffix(output, reports.SUFFIXES)
    model = model and console.read_model_text(model)
    with files.use_encoding(encoding):
        document_paths = extraction.find_documents(paths)
        documents, errors = _open_documents(document_paths)
        documents += extraction.find_unsupported_documents(paths)
    files.validate_output_paths(output)
    report = _check_documents(documents, model)
    if documents:
        if format == "text":
            detail: reports.Detail = "all" if verbose else "errors" if quiet else "findings"
            console.emit(reports.report_text(report.claims, console.get_screen(), detail))
        else:
            console.emit(report.render(format))
        if output:
            console.report_written(report.save(output))
    has_failed = bool(report.wrong or (strict and report.undecided))
    if not (report.decided or errors or allow_undecided or has_failed):
        errors = [_build_undecided_error(report, document_paths)]
    for error in errors:
        console.print_error(error)
    return console.BAD_INPUT if errors else console.FOUND_WRONG if has_failed else 0


def _open_documents(paths: list[Path]) -> tuple[list[extraction.Document], list[DeriveError]]:
    """Open each of `paths`. An error in one file does not stop the others."""
    documents, errors = [], []
    include_cache: dict[Path, list[Path]] = {}
    for path in paths:
        try:
            if path == _STDIN:
                text = console.read_standard_input(limits.DOCUMENT_BYTES)
                documents.append(extraction.open_text(text, "<stdin>"))
            else:
                documents.append(extraction.open_file(path, include_cache))
        except DeriveError as error:
            errors.append(error)
    return documents, errors


def _check_documents(documents: list[extraction.Document], model: str | None) -> Report:
    formula_count = sum(len(document.formulas) for document in documents)
    map_jobs = map_in_processes if formula_count > _PARALLEL_FORMULA_COUNT else map
    reports = map_jobs(partial(check_document, model=model), documents)
    return Report(*report.claims for report in _track_progress(reports, len(documents)))


def _track_progress(reports: Iterable[Report], total: int) -> Iterable[Report]:
    if total < 2 or not sys.stderr.isatty():
        return reports
    return track(reports, "Checking", total, console=Console(stderr=True), transient=True)


def _build_undecided_error(report: Report, paths: list[Path]) -> DeriveError:
    if not paths:
        return DeriveError("no documents were found")
    if not report.claims:
        hint = r"maths goes between $…$, $$…$$, \(…\) or \[…\], or in an environment such as align"
        return DeriveError("no claims were found", hint=hint)
    hint = "if the text does not state its model, give it with --model"
    return DeriveError("no claim could be decided", hint=hint)
