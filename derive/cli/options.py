"""The arguments and options that several commands take."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from derive import files
from derive.errors import DeriveError

MODEL_HELP = (
    'MODEL is a text such as "x ~ Normal(mu, sigma^2)", a file that holds it, or - for stdin.'
)

INTERVALS = ("wald", "profile", "exact")

model = click.argument("model")
output = partial(click.option, "--output", "-o", metavar="FILE", type=Path)
plot = partial(click.option, "--plot", metavar="FILE", type=Path)
encoding = click.option(
    "--encoding", metavar="NAME", help="The text encoding, such as cp1252.  [default: utf-8]"
)


def format(*choices: str, **settings: Any) -> Callable[[Any], Any]:
    return click.option("--format", type=click.Choice(choices), **settings)


def make_repeatable_option(name: str, metavar: str, help: str) -> Callable[[Any], Any]:
    return click.option(name, metavar=metavar, multiple=True, help=help)


def make_row_range_option(name: str, help: str) -> Callable[[Any], Any]:
    return click.option(name, metavar="ROWS", multiple=True, callback=_parse_row_ranges, help=help)


def _parse_row_ranges(_: click.Context, __: click.Parameter, values: Sequence[str]) -> list[range]:
    """Parse row numbers and inclusive ranges: `7`, `12-14`, or `20-` for every row from 20 on."""
    ranges = []
    for text in (part.strip() for value in values for part in value.split(",")):
        if match := re.fullmatch(r"([1-9][0-9]{0,17})(-([1-9][0-9]{0,17})?)?", text):
            last = int(match[3] or (sys.maxsize - 1 if match[2] else match[1]))
            ranges.append(range(int(match[1]), last + 1))
        if not match or not ranges[-1]:
            raise click.BadParameter(f"expected row numbers such as 7,12-14, but got {text!r}")
    return ranges


def validate_outputs(plot_path: Path | None, *output_paths: Path | None) -> None:
    """Raise before anything is written if an output would replace an input or the plot."""
    files.validate_output_paths(plot_path, *output_paths)
    if plot_path and any(path and path.resolve() == plot_path.resolve() for path in output_paths):
        raise DeriveError(f"--plot and --output both name {plot_path}")
