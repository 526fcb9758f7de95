"""The table of commands."""

import click

from derive.cli import check, derivations, export, families, fit, hypothesis, moments, sheet

_COMMANDS = (
    derivations.mle,
    derivations.map,
    derivations.loss,
    moments.moments,
    hypothesis.test,
    sheet.sheet,
    check.check,
    fit.fit,
    export.export,
    families.families,
)
_EXAMPLES = """\b
Examples:
  derive mle "x ~ Gamma(a, b); known a"
  derive map "x ~ Bernoulli(p); p ~ Beta(a, b)" -o coin.html
  derive check notes.tex
  derive fit "x ~ Normal(mu, sigma^2)" heights.csv

Exit status: 0 fine, 1 a wrong claim or answer, 2 bad input."""


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    commands=_COMMANDS,
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="derive-estimators", message="%(prog)s %(version)s")
def app() -> None:
    """Derive estimators step by step, check derivations written by hand, and export code."""
