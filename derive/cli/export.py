"""`derive export`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from derive import files
from derive.cli import console, inputs, options
from derive.errors import DeriveError
lazy from derive.api.worked import CODE_SUFFIXES

_DIALECT_HELP = (
    "SQL: bigquery, clickhouse, databricks, duckdb, mysql (also MariaDB), postgres, snowflake, "
    "spark or sqlite.  [default: duckdb]"
)


@click.command(epilog=options.MODEL_HELP)
@options.model
@click.option("--to", metavar="numpy|torch|jax|r|sql", help="[default: by FILE's suffix, or numpy]")
@options.output(help="Write to a file.")
@click.option("--dialect", metavar="NAME", help=_DIALECT_HELP)
@options.make_repeatable_option(
    "--table", "NAME", "SQL: the table, or y=NAME for one sample.  [default: data]"
)
@options.make_repeatable_option(
    "--column", "x=NAME", "SQL: the column of x, or X=1,a,b for a matrix."
)
@options.make_repeatable_option("--by", "NAME", "SQL: a column to group by.")
@click.option("--order", metavar="NAME", help="SQL: the column that sorts a series.")
@options.make_repeatable_option(
    "--set", "sigma=2", "SQL: a constant's value, in place of a parameter."
)
def export(model: str, to: str | None, output: Path | None, **sql: Any) -> None:
    """Write the estimator as standalone code. It is the MAP if the model has a prior."""
    by_suffix = {suffix.lower(): target for suffix, target in CODE_SUFFIXES.items()}
    target = to or by_suffix.get(output.suffix.lower() if output else "", "numpy")
    if target.lower() != "sql" and (given := [name for name, value in sql.items() if value]):
        raise DeriveError(f"--{given[0]} is an option of the sql target", hint="add --to sql")
    estimator, takes = inputs.build_estimator(
        model, lambda name: inputs.has_assignment(sql["column"], name)
    )
    sql["table"] = _parse_tables(sql["table"], [array.base for array in takes.data])
    sql["columns"] = inputs.parse_columns(sql.pop("column"), takes)
    sql["constants"] = inputs.parse_constants(sql.pop("set"), takes)
    source = estimator.export(target, **{name: value for name, value in sql.items() if value})
    if output:
        console.report_written(files.write_whole(output, source))
    else:
        console.emit(source)


def _parse_tables(given: Sequence[str], data: list[str]) -> dict[str, str]:
    """A table without a name before it holds all the data that have none of their own."""
    common = [each for each in given if "=" not in each]
    if len(common) > 1:
        raise DeriveError("--table was given twice", hint="say whose each is, as in --table y=NAME")
    own = inputs.parse_assignments("--table", [each for each in given if "=" in each], data)
    return dict.fromkeys(data if common else (), "".join(common)) | own
