"""The CTEs that replace labels by integer codes."""

from collections.abc import Iterator

from sympy import Symbol

from derive.codegen.backends.sql.printer import SqlPrinter
from derive.codegen.backends.sql.sample import SampleRelation
from derive.codegen.backends.sql.source import Dimension, Source
from derive.codegen.backends.sql.statement import Statement, format_select
from derive.codegen.program import LabelGroup


class EncodedRelation:
    """A CTE called `name`: the sample, with the rank of each label among the levels of its group.

    Padding rows without data give every combination of levels a group of its own. An incomplete
    row has the codes 0, so that it is still counted.
    """

    def __init__(
        self, sample: SampleRelation, source: Source, printer: SqlPrinter, statement: Statement
    ) -> None:
        self._sample, self._source, self._print = sample, source, printer
        self._statement = statement
        self.name, self.row_marker = sample.name, "*"  # `COUNT(row_marker)` skips padding.
        if not source.dimensions:
            return
        create_symbol = source.identifiers.create_symbol
        self._label, self._code, self.row_marker = (
            printer(create_symbol(name)) for name in ("label", "code", "is_table_row")
        )
        groups = dict.fromkeys(each.group for each in source.dimensions)
        self._levels = {group: self._add_levels(group) for group in groups}
        self._aliases = {
            each: printer(create_symbol(f"{each.column}_levels")) for each in source.dimensions
        }
        selects = "\nUNION ALL\n".join(self._format_selects())
        self.name = statement.add_cte("encoded", selects, materialize=True)

    def format_label_joins(self, state: str) -> tuple[dict[Symbol, str], list[str]]:
        """Return the label of each dimension in a row of `state`, and the joins that provide it."""
        labels = {each.level: f"{alias}.{self._label}" for each, alias in self._aliases.items()}
        joins = [self._format_join(each, state, self._code, each.code) for each in self._aliases]
        return labels, joins

    def _add_levels(self, group: LabelGroup) -> str:
        keys = list(map(self._print, self._sample.keys))
        columns = (self._print(d.column) for d in self._source.dimensions if d.group == group)
        selects = (
            format_select(
                [*keys, f"{column} AS {self._label}"],
                f"FROM {self._sample.name}",
                f"WHERE {column} IS NOT NULL",
            )
            for column in columns
        )
        labels = self._statement.add_cte("labels", "\nUNION ALL\n".join(selects))
        partition = self._print.format_partition(self._source.keys)
        code = f"ROW_NUMBER() OVER ({partition} ORDER BY {self._label}) - 1 AS {self._code}"
        select = format_select(
            [*keys, self._label, code],
            f"FROM {labels}",
            f"GROUP BY {', '.join([*keys, self._label])}",
        )
        return self._statement.add_cte("levels", select, materialize=True)

    def _format_join(self, dimension: Dimension, left: str, column: str, equal_to: Symbol) -> str:
        alias = self._aliases[dimension]
        tests = self._sample.format_key_tests(left, alias)
        tests.append(f"{left}.{self._print(equal_to)} = {alias}.{column}")
        return f"LEFT JOIN {self._levels[dimension.group]} AS {alias} ON {' AND '.join(tests)}"

    def _format_selects(self) -> Iterator[str]:
        sample, aliases = self._sample.name, self._aliases
        values = {each: f"{sample}.{self._print(each)}" for each in self._sample.columns}
        for each, alias in aliases.items():
            code = self._print.dialect.cast_to_double(f"{alias}.{self._code}")
            values[each.column] = f"CASE WHEN {values[each.column]} IS NOT NULL THEN {code} END"
            values[each.code] = f"COALESCE({alias}.{self._code}, 0)"
        joins = (self._format_join(each, sample, self._label, each.column) for each in aliases)
        outputs = [*self._print.format_aliases(values), f"1 AS {self.row_marker}"]
        yield format_select(outputs, f"FROM {sample}", *joins)
        padding = dict.fromkeys(values, "NULL")
        if not self._source.keys:  # So that an empty table still gives a row.
            yield format_select(
                [*(padding | {each.code: "0" for each in aliases}).values(), "NULL"]
            )
        if len(aliases) > 1:
            (first, first_alias), *others = aliases.items()
            padding |= {key: f"{first_alias}.{self._print(key)}" for key in self._sample.keys}
            padding |= {each.code: f"{alias}.{self._code}" for each, alias in aliases.items()}
            clauses = [f"FROM {self._levels[first.group]} AS {first_alias}"]
            for each, alias in others:
                tests = " AND ".join(self._sample.format_key_tests(first_alias, alias))
                table = f"{self._levels[each.group]} AS {alias}"
                clauses.append(f"JOIN {table} ON {tests}" if tests else f"CROSS JOIN {table}")
            yield format_select([*padding.values(), "NULL"], *clauses)
