"""The text of a statement: SELECT clauses and their common table expressions (CTEs)."""

from collections.abc import Iterable

from derive.codegen.backends.sql.dialects import Dialect
from derive.codegen.backends.sql.printer import Identifiers

_MAX_ROW_COUNT = 2**63 - 1


def format_select(columns: Iterable[str], *clauses: str, distinct: bool = False) -> str:
    """Format a SELECT with one column per line. Empty `clauses` are omitted."""
    keyword = "SELECT DISTINCT" if distinct else "SELECT"
    return "\n".join([f"{keyword}\n  " + ",\n  ".join(columns), *filter(None, clauses)])


class Statement:
    def __init__(self, dialect: Dialect, identifiers: Identifiers) -> None:
        self._dialect, self._identifiers = dialect, identifiers
        self._definitions: list[str] = []

    def add_cte(self, name_hint: str, select: str, *, materialize: bool = False) -> str:
        """Append a CTE, and return its quoted name."""
        name = self._dialect.quote_identifier(self._identifiers.reserve_name(name_hint))
        barrier = self._dialect.barrier if materialize else None
        keyword = "AS MATERIALIZED" if barrier == "MATERIALIZED" else "AS"
        limit = f"\nLIMIT {_MAX_ROW_COUNT}" if barrier == "LIMIT" else ""
        self._definitions.append(f"{name} {keyword} (\n{select}{limit}\n)")
        return name

    def format_query(self, select: str) -> str:
        definitions = ",\n\n".join(self._definitions)
        return f"WITH {definitions}\n\n{select}{self._dialect.query_suffix}"
