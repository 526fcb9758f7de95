"""The SQL target: a closed form as one aggregate query, in one of the supported dialects."""

from collections.abc import Mapping, Sequence
from typing import Any

from derive.codegen.backends.closed import lower_closed_form
from derive.codegen.backends.sql.dialects import get_dialect
from derive.codegen.backends.sql.query import Query
from derive.codegen.backends.sql.scalars import ScalarProgram
from derive.codegen.backends.sql.source import Source
from derive.codegen.source.layout import format_comment
from derive.derivation import Derivation

_NOTES = (
    "Rows with a missing value are left out and counted. If a value is not a number or a",
    "condition fails, the estimates are NULL and the last column says why.",
)


def write(
    derivation: Derivation,
    dialect: str = "duckdb",
    table: str | Mapping[str, str] = "data",
    columns: Mapping[str, str | Sequence[str | int]] | None = None,
    by: str | Sequence[str] = (),
    order: str | None = None,
    constants: Mapping[str, Any] | None = None,
) -> str:
    """`columns` and `table` say where each name's data are, `order` is the column that sorts a
    series, and a constant that is not in `constants` becomes a parameter of the query."""
    sql_dialect = get_dialect(dialect)
    program = lower_closed_form(derivation, "sql", ())
    source = Source(program, table, columns or {}, by, order, constants or {}, derivation.model)
    query = Query(ScalarProgram(derivation.model, program, source), source, sql_dialect)
    header = [*program.heading, "", *_NOTES]
    if parameters := [symbol.name for symbol, value in source.constants.items() if value is None]:
        header.append(f"Parameters: {', '.join(parameters)}.")
    return f"{format_comment(header, '--')}\n\n{query.build_text()}\n"
