"""`derive sheet`."""

from collections.abc import Sequence
from pathlib import Path

import click

import derive
from derive import files, limits
from derive.cli import console, options
from derive.cli.derivations import detail_option, format_option
lazy from derive.rendering.pages.sheet import render_sheet

_EXAMPLE = """\b
Blank lines separate the models; without any, each line is one. For example:
  > Lifetimes of light bulbs, in hours.
  x ~ Exponential(lambda)
\b
  x ~ Bernoulli(p)
  p ~ Beta(2, 2)"""


@click.command(epilog=_EXAMPLE)
@click.argument("file")
@options.output(multiple=True, help="Write by suffix: .tex .md .html .pdf .json .txt. Repeatable.")
@format_option
@click.option("--solutions", is_flag=True, help="Put the worked solution after each problem.")
@click.option("--full", is_flag=True, help="Add the Fisher information, the bias and the like.")
@detail_option
@click.option("--title", metavar="TEXT", default="Problems", help="The title of the sheet.")
def sheet(
    file: str,
    output: Sequence[Path],
    format: str | None,
    solutions: bool,
    full: bool,
    detail: str,
    title: str,
) -> None:
    """Make a numbered problem sheet from a FILE of models, or - for stdin."""
    limit = limits.SHEET_PROBLEMS * limits.MODEL_CHARACTERS
    text = console.read_standard_input(limit) if file == "-" else files.read_text(file, limit)
    files.validate_output_paths(*output)
    result = derive.problem_sheet(text, solutions=solutions, full=full, detail=detail, title=title)
    for path in output:
        if format:
            files.write_whole(path, result.render(format))
        else:
            result.save(path)
        console.report_written(path)
    if not output:
        console.emit(render_sheet(result.sheet, format or "text", console.get_screen()))
