"""The CTEs that convert the user's tables to one relation of doubles."""

from collections.abc import Mapping

from sympy import Symbol

from derive.codegen.backends.sql.printer import SqlPrinter
from derive.codegen.backends.sql.source import Column, Source
from derive.codegen.backends.sql.statement import Statement, format_select

# In lower case. These are the markers that `derive fit` accepts in a file.
_MISSING_MARKERS = ("", "na", "#n/a", "nan", "-nan", "null", r"\n")


class SampleRelation:
    """A CTE called `name`. All columns of a sample are NULL in a row where any one is missing."""

    def __init__(self, source: Source, printer: SqlPrinter, statement: Statement) -> None:
        self._source, self._print, self._statement = source, printer, statement
        self._dialect = printer.dialect
        self._create_symbol = source.identifiers.create_symbol
        self._table_alias = printer(self._create_symbol("source"))
        # In each row, the index in `headings` of the first cell that is not a number, or NULL.
        self.invalid_index = self._create_symbol("invalid_column")
        self.headings = list(
            dict.fromkeys(
                column.heading
                for rows in source.samples.values()
                for column in rows.columns.values()
                if not column.is_label
            )
        )
        self._metadata = [*source.keys, self.invalid_index, *filter(None, [source.tie])]
        # Numbers the groups where a join on the nullable keys would be a nested loop.
        needs_group_id = source.keys and not self._dialect.null_safe_equality
        self.group_id = self._create_symbol("group_id") if needs_group_id else None
        self.keys = [*source.keys, *filter(None, [self.group_id])]
        data = (*rows.columns for rows in source.samples.values())
        self.columns = list(dict.fromkeys([*self.keys, *self._metadata, *data]))
        self.name = self._mask_incomplete_rows(self._read_tables())

    def format_key_tests(self, left: str, right: str) -> list[str]:
        """Return the conditions that join the relations `left` and `right` by group."""
        equality = self._dialect.null_safe_equality or "{0} = {1}"
        keys = map(self._print, [self.group_id] if self.group_id else self._source.keys)
        return [equality.format(f"{left}.{key}", f"{right}.{key}") for key in keys]

    def _read_tables(self) -> str:
        columns_by_table: dict[str, dict[Symbol, Column]] = {}
        for rows in self._source.samples.values():
            columns_by_table.setdefault(rows.table, {}).update(rows.columns)
        for table in columns_by_table:
            self._source.identifiers.reserve_name(table)  # No CTE may shadow a table.
        relations = {
            self._read_table(table, columns): columns for table, columns in columns_by_table.items()
        }
        if len(relations) == 1:
            return next(iter(relations))
        nulls = {False: self._dialect.cast_to_double("NULL"), True: "NULL"}
        selects = []
        for relation, columns in relations.items():
            values = {
                symbol: self._print(symbol) if symbol in columns else nulls[column.is_label]
                for other_columns in relations.values()
                for symbol, column in other_columns.items()
            }
            outputs = [*map(self._print, self._metadata), *self._print.format_aliases(values)]
            selects.append(format_select(outputs, f"FROM {relation}"))
        return self._statement.add_cte("combined", "\nUNION ALL\n".join(selects))

    def _read_table(self, table: str, columns: Mapping[Symbol, Column]) -> str:
        source = self._source
        unlagged: dict[Column, Symbol] = {}  # Each heading is parsed once.
        for symbol, column in columns.items():
            unlagged.setdefault(column._replace(lag=0), symbol)
        symbols = {each.heading: symbol for each, symbol in unlagged.items() if not each.is_label}
        values = {key: self._qualify_column(heading) for key, heading in source.keys.items()}
        values |= {symbol: self._parse_cell(heading) for heading, symbol in symbols.items()}
        values |= {
            s: self._parse_label(each.heading) for each, s in unlagged.items() if each.is_label
        }
        cases = "".join(
            f"\n    WHEN {values[symbol]} IS NULL AND NOT {self._is_missing(heading)} "
            f"THEN {self.headings.index(heading)}"
            for heading, symbol in symbols.items()
        )
        values[self.invalid_index] = (
            f"CASE{cases}\n  END" if cases else f"CAST(NULL AS {self._dialect.integer_type})"
        )
        sort_keys = self._build_sort_keys()
        path = ".".join(map(self._dialect.quote_identifier, table.split(".")))
        select = format_select(
            self._print.format_aliases(values | sort_keys), f"FROM {path} AS {self._table_alias}"
        )
        parsed = self._statement.add_cte("parsed", select, materialize=True)
        inputs = {
            symbol: self._print(unlagged[column._replace(lag=0)])
            for symbol, column in columns.items()
        }
        if source.tie:
            partition = self._print.format_partition(source.keys)
            *order, is_missing = map(self._print, sort_keys)
            window = f"OVER ({partition} ORDER BY {', '.join(order)})"
            for symbol, column in columns.items():
                if column.lag:
                    inputs[symbol] = f"LAG({inputs[symbol]}, {column.lag}) {window}"
            inputs[source.tie] = (
                f"CASE WHEN RANK() {window} < ROW_NUMBER() {window} THEN 1 ELSE {is_missing} END"
            )
        elif len(unlagged) == len(columns):
            return parsed
        outputs = [*map(self._print, (*source.keys, self.invalid_index))]
        select = format_select([*outputs, *self._print.format_aliases(inputs)], f"FROM {parsed}")
        return self._statement.add_cte("numbers", select, materialize=True)

    def _build_sort_keys(self) -> dict[Symbol, str]:
        """Return the sort keys of a series, followed by a flag for a missing key.

        The numeric key comes first so that the text '10' sorts after '9'.
        """
        heading = self._source.order
        if not (self._source.tie and heading):
            return {}
        cell, is_missing = self._qualify_column(heading), self._is_missing(heading)
        return {
            self._create_symbol("order_number"): f"CASE {self._format_number_case(heading)} END",
            self._create_symbol("order_value"): cell,
            self._create_symbol("order_is_missing"): f"CASE WHEN {is_missing} THEN 1 ELSE 0 END",
        }

    def _qualify_column(self, heading: str) -> str:
        # SQLite reads an unqualified quoted name that matches no column as a string literal.
        return f"{self._table_alias}.{self._dialect.quote_identifier(heading)}"

    def _cast_to_text(self, heading: str) -> str:
        return f"TRIM({self._dialect.text_cast.format(self._qualify_column(heading))})"

    def _format_number_case(self, heading: str) -> str:
        text, dialect = self._cast_to_text(heading), self._dialect
        return f"WHEN {dialect.is_number_text.format(text)} THEN {dialect.cast_to_double(text)}"

    def _parse_cell(self, heading: str) -> str:
        """Convert a number, a boolean or the text of either to a double, and the rest to NULL."""
        dialect = self._dialect
        cases = [self._format_number_case(heading)] + [
            f"WHEN LOWER({self._cast_to_text(heading)}) = '{word}' "
            f"THEN {dialect.cast_to_double(value)}"
            for word, value in (("true", "1"), ("false", "0"))
        ]
        text_value = "CASE" + "".join(f"\n      {case}" for case in cases) + "\n    END"
        if dialect.numeric_value is None:
            return text_value
        numeric_value = dialect.numeric_value.format(self._qualify_column(heading))
        return f"COALESCE(\n    {numeric_value},\n    {text_value})"

    def _parse_label(self, heading: str) -> str:
        return f"CASE WHEN NOT {self._is_missing(heading)} THEN {self._qualify_column(heading)} END"

    def _is_missing(self, heading: str) -> str:
        markers = ", ".join(map(self._dialect.quote_string, _MISSING_MARKERS))
        return f"(LOWER(COALESCE({self._cast_to_text(heading)}, '')) IN ({markers}))"

    def _mask_incomplete_rows(self, relation: str) -> str:
        flags: dict[Symbol, str] = {}
        values = {symbol: self._print(symbol) for symbol in self._metadata}
        for rows in self._source.samples.values():
            columns = {symbol: self._print(symbol) for symbol in rows.columns}
            if len(columns) > 1:
                flag = self._create_symbol("is_complete")
                test = " AND ".join(f"{column} IS NOT NULL" for column in columns.values())
                flags[flag] = f"CASE WHEN {test} THEN 1 ELSE 0 END"
                columns = {
                    symbol: f"CASE WHEN {self._print(flag)} = 1 THEN {column} END"
                    for symbol, column in columns.items()
                }
            values |= columns
        if self.group_id:
            keys = ", ".join(map(self._print, self._source.keys))
            values[self.group_id] = f"DENSE_RANK() OVER (ORDER BY {keys})"
        elif not flags:
            return relation
        if flags:
            select = format_select(["*", *self._print.format_aliases(flags)], f"FROM {relation}")
            relation = self._statement.add_cte("flagged", select)
        select = format_select(self._print.format_aliases(values), f"FROM {relation}")
        return self._statement.add_cte("sample", select, materialize=True)
