"""`derive mle`, `derive map` and `derive loss`."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

import derive
from derive import files
from derive.cli import console, options
from derive.errors import DeriveError
from derive.rendering.pages import FORMATS, SUFFIXES, render_page, save_page
lazy from derive.api.worked import Derived
lazy from derive.models.binder.hypotheses import split_hypothesis
lazy from derive.rendering.pages.page import RenderedPage

_LANGUAGE = """\b
Statements are parted by ; or a line break:
  x ~ Gamma(k, b)                        a sample from a family; see `derive families`
  f(x) = theta*x^(theta-1), 0 < x < 1    a density of your own, with its support
  y_i ~ Normal(a + b*t_i, sigma^2)       every name with the index is data
  known k                                a constant, which is not estimated
  0 <= p <= 1/2                          a range
  p ~ Beta(a, b)                         a prior, for `derive map`"""

_PARTS = {
    "mle": "sufficiency, exponential-family, information or bias",
    "map": "sufficiency, posterior or bias",
}

output_option = options.output(
    multiple=True,
    help="Write by suffix: .tex .md .html .pdf .json .txt, or code: .py .R .sql. Repeatable.",
)
format_option = options.format(
    *FORMATS, help="tex is a whole document, latex a fragment.  [default: text]"
)
detail_option = click.option(
    "--detail",
    type=click.Choice(["result", "steps", "all"]),
    default="steps",
    help="The results alone, the usual steps, or every algebraic step.  [default: steps]",
)


def _build_estimator_command(method: str, summary: str) -> click.Command:
    @click.command(method, help=f"{summary}\n\n{options.MODEL_HELP}", epilog=_LANGUAGE)
    @options.model
    @output_option
    @format_option
    @click.option("--full", is_flag=True, help="Add the Fisher information, the bias and the like.")
    @options.make_repeatable_option("--part", "NAME", f"Add {_PARTS[method]}. Repeatable.")
    @detail_option
    @click.option("--of", metavar="EXPR", help='Also estimate a function, such as "1/lambda".')
    @click.option(
        "--interval",
        type=click.Choice(options.INTERVALS),
        help="Also derive a confidence interval.",
    )
    @click.option("--level", default=0.95, show_default=True, help="The level of that interval.")
    @click.option("--answer", metavar="TEXT", help='Check your own answer, such as "2*xbar".')
    @options.plot(hidden=True)
    def command(
        model: str,
        output: Sequence[Path],
        format: str | None,
        full: bool,
        part: Sequence[str],
        detail: str,
        of: str | None,
        interval: str | None,
        level: float,
        answer: str | None,
        plot: Path | None,
    ) -> int:
        if plot:
            hint = f"derive fit {shlex.quote(model)} DATA --plot {shlex.quote(str(plot))}"
            raise DeriveError("a plot of an estimate needs data", hint=hint)
        text = console.read_model_text(model)
        if method == "mle" and split_hypothesis(text)[1]:
            if full or part or of or interval or answer is not None:
                raise DeriveError(
                    "a model with a null hypothesis cannot be used with --full, --part, --of, "
                    "--interval or --answer"
                )
            test = derive.hypothesis_test(text)
            write_page(test, test.page(), output, format)
            return 0
        estimator = getattr(derive, method)(text)
        if answer is not None:
            if full or part or interval or of is not None:
                hint = 'to check a function of the parameters, write --answer "1/lambda = …"'
                raise DeriveError(
                    "--answer cannot be used with --full, --part, --of or --interval", hint=hint
                )
            result = estimator.check_answer(answer)
            write_page(None, result.page, output, format)
            return console.FOUND_WRONG if result.verdict == "wrong" else 0
        parts = [name.strip() for value in part for name in value.split(",")]
        page = estimator.explain(parts, detail, of, full).page
        if interval:
            page = replace(page, steps=page.steps + estimator.intervals(level, interval).steps)
        write_page(estimator, page, output, format)
        return 0

    return command


mle = _build_estimator_command("mle", "Derive the maximum-likelihood estimator.")
map = _build_estimator_command("map", "Derive the maximum a posteriori estimator.")


@click.command(epilog=options.MODEL_HELP)
@options.model
@output_option
@format_option
@options.plot(help="Draw why the log is taken.")
def loss(model: str, output: Sequence[Path], format: str | None, plot: Path | None) -> None:
    """Derive the average negative log-likelihood and its gradient."""
    derived = derive.loss(console.read_model_text(model))
    options.validate_outputs(plot, *output)
    if plot:
        derived.plot(plot)
        console.report_written(plot)
    write_page(derived, derived.page(), output, format)


def write_page(
    worked: Derived | None, page: RenderedPage, paths: Sequence[Path], format: str | None
) -> None:
    files.validate_output_paths(*paths)
    for path in paths:
        if format:
            files.write_whole(path, render_page(page, format))
        elif worked is None or path.suffix.lower() in SUFFIXES:
            save_page(page, path)
        else:
            worked.save(path)
        console.report_written(path)
    if not paths:
        console.emit(render_page(page, format or "text", console.get_screen()))
