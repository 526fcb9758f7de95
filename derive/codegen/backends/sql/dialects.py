"""The supported SQL dialects, and every difference between them that affects a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sqlglot import exp

from derive.errors import DeriveError, suggest_name

# Planners inline a CTE into its consumer, which duplicates each expression once per reference and
# takes exponential time along a chain of CTEs. A barrier is the syntax that prevents inlining.
type Barrier = Literal["MATERIALIZED", "LIMIT", "DISTINCT"]

_NUMBER_PATTERN = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$'"
_TANH = (
    "CASE WHEN ABS({0}) < 1e-3 THEN {0} - POWER({0}, 3) / 3 "
    "ELSE SIGN({0}) * (2 / (1 + EXP(-2 * ABS({0}))) - 1) END"
)


@dataclass(frozen=True)
class Dialect:
    """In each template, `{0}` and `{1}` are the operands."""

    name: str
    # The cell as a double if it has a numeric type and is not NaN, otherwise NULL. It must compile
    # for text and boolean columns too. If None, numbers are converted through their text.
    numeric_value: str | None
    is_number_text: str
    parameter: str = ":{0}"
    double_type: str = "DOUBLE"
    integer_type: str = "BIGINT"
    text_cast: str = "CAST({0} AS TEXT)"
    # None if the planner has no hash join or index for the comparison.
    null_safe_equality: str | None = "{0} IS NOT DISTINCT FROM {1}"
    barrier: Barrier | None = None
    functions: Mapping[str, str] = field(default_factory=dict)  # Overrides, by SymPy class name.
    invalid_alias_characters: str = ""
    query_suffix: str = ""
    has_concat_operator: bool = True

    def quote_identifier(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def quote_string(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.name)

    def concatenate(self, parts: Sequence[str]) -> str:
        return " || ".join(parts) if self.has_concat_operator else f"CONCAT({', '.join(parts)})"

    def cast_to_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double_type})"


def _build_spark_dialect(name: str) -> Dialect:
    return Dialect(
        name,
        numeric_value=(
            "CASE WHEN TYPEOF({0}) RLIKE '^([a-z]*int|float|double|decimal.*)$' "
            "THEN NANVL(CAST({0} AS DOUBLE), NULL) END"
        ),
        is_number_text=f"{{0}} RLIKE {_NUMBER_PATTERN}",
        text_cast="CAST({0} AS STRING)",
    )


_DUCKDB = Dialect(
    "duckdb",
    numeric_value=(
        "CASE WHEN TYPEOF({0}) <> 'VARCHAR' "
        "THEN NULLIF(TRY_CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE)) END"
    ),
    is_number_text=f"REGEXP_MATCHES({{0}}, {_NUMBER_PATTERN})",
    parameter="${0}",
)

_SQLITE = Dialect(
    "sqlite",
    numeric_value="CASE WHEN TYPEOF({0}) IN ('integer', 'real') THEN CAST({0} AS REAL) END",
    # CAST accepts any prefix. The comparison converts its text operand only if all of it is valid.
    is_number_text="{0} = CAST({0} AS NUMERIC)",
    double_type="REAL",
    null_safe_equality="{0} IS {1}",
    barrier="MATERIALIZED",
)

_POSTGRES = Dialect(
    "postgres",
    # A direct cast does not compile for a BOOLEAN column.
    numeric_value=(
        "CASE WHEN PG_TYPEOF({0}) IN ('float8'::REGTYPE, 'int4'::REGTYPE, 'int8'::REGTYPE, "
        "'numeric'::REGTYPE, 'float4'::REGTYPE, 'int2'::REGTYPE) "
        "THEN CAST(NULLIF(CAST({0} AS TEXT), 'NaN') AS DOUBLE PRECISION) END"
    ),
    is_number_text=f"{{0}} ~ {_NUMBER_PATTERN}",
    parameter="%({0})s",
    double_type="DOUBLE PRECISION",
    null_safe_equality=None,
    barrier="MATERIALIZED",
    # Underflow and overflow raise errors, which would abort the query for all groups.
    functions={
        "exp": "CASE WHEN {0} < -708 THEN 0 WHEN {0} < 709.78 THEN EXP({0}) END",
        "Pow": (
            "CASE WHEN {0} < 0 THEN NULL WHEN ({1}) * LN(NULLIF({0}, 0)) < -708 THEN 0 "
            "WHEN {0} = 0 OR ({1}) * LN(NULLIF({0}, 0)) < 709.78 THEN POWER({0}, {1}) END"
        ),
    },
)

_MYSQL = Dialect(
    "mysql",
    # Numbers, BIT, dates and byte strings have the binary character set; ENUM and text do not.
    numeric_value=(
        f"CASE WHEN CHARSET({{0}}) = 'binary' AND CAST({{0}} AS CHAR) REGEXP {_NUMBER_PATTERN} "
        "THEN CAST({0} AS DOUBLE) "
        "WHEN CAST({0} AS BINARY) IN (X'00', X'01') THEN ASCII({0}) END"
    ),
    is_number_text=f"{{0}} REGEXP {_NUMBER_PATTERN}",
    integer_type="SIGNED",
    text_cast="CAST({0} AS CHAR)",
    null_safe_equality="{0} <=> {1}",
    barrier="LIMIT",
    has_concat_operator=False,
    functions={
        "exp": "CASE WHEN {0} < 709.78 THEN EXP({0}) END",
        "sinh": (
            "CASE WHEN ABS({0}) < 1e-3 THEN {0} + POWER({0}, 3) / 6 "
            "ELSE (EXP({0}) - EXP(-({0}))) / 2 END"
        ),
        "cosh": "((EXP({0}) + EXP(-({0}))) / 2)",
        "tanh": _TANH,
    },
)

_CLICKHOUSE = Dialect(
    "clickhouse",
    numeric_value=(
        "CASE WHEN match(toTypeName({0}), '^([A-Za-z]+[(])*(U?Int[0-9]|Float|Decimal)') "
        "AND NOT isNaN(CAST({0} AS Nullable(Float64))) THEN CAST({0} AS Nullable(Float64)) END"
    ),
    is_number_text=f"match({{0}}, {_NUMBER_PATTERN})",
    parameter="{{{0}:Float64}}",
    double_type="Nullable(Float64)",
    text_cast="toString({0})",
    barrier="DISTINCT",
    # These names are case-sensitive, and the built-in tanh loses digits near 0.
    functions={"sinh": "sinh({0})", "cosh": "cosh({0})", "tanh": _TANH},
    # By default an alias shadows the column of the same name, even inside an aggregate.
    query_suffix="\nSETTINGS prefer_column_name_to_alias = 1",
)

_BIGQUERY = Dialect(
    "bigquery",
    numeric_value=None,
    is_number_text=f"REGEXP_CONTAINS({{0}}, {_NUMBER_PATTERN})",
    parameter="@{0}",
    double_type="FLOAT64",
    integer_type="INT64",
    text_cast="CAST({0} AS STRING)",
    barrier="DISTINCT",
    invalid_alias_characters="^",
)

_SNOWFLAKE = Dialect(
    "snowflake",
    numeric_value="NULLIF(AS_DOUBLE(TO_VARIANT({0})), CAST('NaN' AS DOUBLE))",
    is_number_text="TRY_TO_DOUBLE({0}) <> CAST('NaN' AS DOUBLE)",
    barrier="DISTINCT",
)

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        _BIGQUERY,
        _CLICKHOUSE,
        _build_spark_dialect("databricks"),
        _DUCKDB,
        _MYSQL,
        _POSTGRES,
        _SNOWFLAKE,
        _build_spark_dialect("spark"),
        _SQLITE,
    )
}


def get_dialect(name: str) -> Dialect:
    if (dialect := DIALECTS.get(str(name).lower())) is None:
        message = f"unsupported SQL dialect {name!r}; the dialects are {', '.join(DIALECTS)}"
        raise DeriveError(message, hint=suggest_name(str(name), DIALECTS))
    return dialect
