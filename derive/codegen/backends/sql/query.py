"""Scalar formulas as a chain of CTEs, each with one row per group and combination of levels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sympy import And, Basic, Eq, Expr, Gt, Symbol

from derive.codegen.backends.sql.dialects import Dialect
from derive.codegen.backends.sql.levels import EncodedRelation
from derive.codegen.backends.sql.printer import All, Identifiers, SqlPrinter
from derive.codegen.backends.sql.sample import SampleRelation
from derive.codegen.backends.sql.scalars import ScalarCheck, ScalarProgram
from derive.codegen.backends.sql.source import Dimension, Source
from derive.codegen.backends.sql.statement import Statement, format_select
from derive.codegen.backends.sql.statistics import Failures, PassWriter, Size
from derive.ir.reductions import Reduce

Layer = dict[Symbol, Expr]  # Mutually independent values: either all aggregates, or none.

# Unused columns are dropped from a wider CTE. PostgreSQL allows 1,600 columns.
_MAX_UNPRUNED_COLUMNS = 1000


class Query:
    def __init__(self, scalars: ScalarProgram, source: Source, dialect: Dialect) -> None:
        self._scalars, self._source, self._dialect = scalars, source, dialect
        self._print = SqlPrinter(dialect, scalars.sizes.values())
        self._positive = {*_find_positive_symbols(check) for check in scalars.checks}
        self._definitions: Layer = {
            size: Size(source.samples[index].first, index) for index, size in scalars.sizes.items()
        }
        self._checks = list(map(self._aggregate_check, scalars.checks))
        self._definitions.update(scalars.lets)
        self._left_out, self._problem, self._tie_count, self._invalid_index = map(
            source.identifiers.create_symbol,
            ("left_out", "problem", "tie_count", "first_invalid_column"),
        )
        self._statement = Statement(dialect, source.identifiers)
        self._sample = SampleRelation(source, self._print, self._statement)
        self._encoded = EncodedRelation(self._sample, source, self._print, self._statement)
        self._codes = [self._print(each.code) for each in source.dimensions]
        self._keys = [*map(self._print, self._sample.keys), *self._codes]
        self._state = ""  # The name of the last CTE in the chain.
        self._state_columns: list[Symbol] = []  # Its columns, without the keys.

    def build_text(self) -> str:
        self._add_constants()
        layers = _schedule_layers(self._definitions)
        live_symbols = self._compute_live_symbols(layers)
        for index, (layer, live) in enumerate(zip(layers, live_symbols, strict=True)):
            if isinstance(next(iter(layer.values())), Reduce):
                self._add_pass(layer, live, is_first=index == 0)
            else:
                self._add_step({name: self._print(value) for name, value in layer.items()}, live)
        if self._codes:
            self._add_labels()
        self._add_step({self._problem: self._format_problem()}, live_symbols[-1], "checked")
        if self._has_row_results():
            self._add_rows()
        return self._statement.format_query(self._format_result())

    def _aggregate_check(self, check: ScalarCheck) -> ScalarCheck:
        """Convert a check on each row to a check that the number of failing rows is 0."""
        for index, rows in self._source.samples.items():
            if check.holds.has(*rows.columns):
                name = self._source.identifiers.create_symbol("failures")
                self._definitions[name] = Failures(check.holds, index)
                return ScalarCheck(Eq(name, 0), check.kind, check.message)
        return check

    def _compute_live_symbols(self, layers: list[Layer]) -> list[set[Basic]]:
        """Return, for each layer, the symbols that are used after it."""
        live = {self._left_out, self._tie_count, self._invalid_index, *self._scalars.sizes.values()}
        uses: Iterable[Basic] = [*self._scalars.results.values(), *(c.holds for c in self._checks)]
        live.update(each.level for each in self._source.dimensions)
        live_symbols = []
        for layer in reversed(layers):
            live = live.union(*(expr.free_symbols for expr in uses))
            live_symbols.append(live)
            uses = layer.values()
        return live_symbols[::-1]

    def _add_constants(self) -> None:
        values = {
            symbol: self._dialect.cast_to_double(
                self._dialect.parameter.format(symbol.name) if value is None else repr(value)
            )
            for symbol, value in self._source.constants.items()
        }
        if values:
            select = format_select(self._print.format_aliases(values))
            self._state = self._statement.add_cte("constants", select, materialize=True)
            self._state_columns = list(values)

    def _add_step(self, values: Mapping[Symbol, str], live: set[Basic], name: str = "step") -> None:
        """Add a CTE that appends `values` to the state."""
        retained = ["*"]
        if len(self._state_columns) + len(values) > _MAX_UNPRUNED_COLUMNS:
            self._state_columns = [symbol for symbol in self._state_columns if symbol in live]
            retained = [*self._keys, *map(self._print, self._state_columns)]
        select = format_select(
            [*retained, *self._print.format_aliases(values)],
            f"FROM {self._state}",
            distinct=self._dialect.barrier == "DISTINCT",
        )
        self._state = self._statement.add_cte(name, select, materialize=True)
        self._state_columns += values

    def _add_pass(self, layer: Layer, live: set[Basic], is_first: bool) -> None:
        """Add a scan of the sample. It forwards the `live` state, so each CTE has one consumer."""
        writer = PassWriter(self._print, self._source, self._positive)
        values = {s: f"MAX({self._print(s)})" for s in self._state_columns if s in live}
        values |= self._build_diagnostics(writer) if is_first else {}
        values |= {symbol: writer.format_statistic(value) for symbol, value in layer.items()}
        relation, key_owner = self._format_join(is_first), self._encoded.name
        state_columns = list(map(self._print, self._state_columns))
        for name, columns in (("terms", writer.terms), ("ranked", writer.windows)):
            # Window functions name the keys, which are ambiguous in the join itself.
            if columns or (name == "terms" and not is_first and (self._codes or writer.windows)):
                aliases = self._print.format_aliases({s: text for text, s in columns.items()})
                outputs = [f"{key_owner}.*", *state_columns, *aliases]
                select = format_select(outputs, f"FROM {relation}")
                relation = key_owner = self._statement.add_cte(name, select)
                state_columns = []
        keys = {key: f"{key_owner}.{key}" for key in self._keys}
        select = format_select(
            [
                *(f"{text} AS {key}" for key, text in keys.items()),
                *self._print.format_aliases(values),
            ],
            f"FROM {relation}",
            f"GROUP BY {', '.join(keys.values())}" if keys else "",
        )
        self._state = self._statement.add_cte("pass", select, materialize=True)
        self._state_columns = list(values)

    def _add_labels(self) -> None:
        labels, joins = self._encoded.format_label_joins(self._state)
        outputs = [f"{self._state}.*", *self._print.format_aliases(labels)]
        select = format_select(outputs, f"FROM {self._state}", *joins)
        self._state = self._statement.add_cte("labeled", select, materialize=True)
        self._state_columns += labels

    def _has_row_results(self) -> bool:
        """Return whether a parameter has an estimate for each observation."""
        columns = [*rows.columns for rows in self._source.samples.values()]
        return any(value.has(*columns) for value in self._scalars.results.values())

    def _add_rows(self) -> None:
        """Join the state to each row of the table."""
        select = format_select(
            [f"{self._encoded.name}.*", *map(self._print, self._state_columns)],
            f"FROM {self._format_join(is_first=False)}",
            f"WHERE {self._encoded.row_marker} IS NOT NULL" if self._codes else "",
        )
        self._state = self._statement.add_cte("observations", select)

    def _build_diagnostics(self, writer: PassWriter) -> dict[Symbol, str]:
        """Return the aggregates that describe missing, invalid and tied rows."""
        samples, tie = self._source.samples.values(), self._source.tie
        columns = [self._print(rows.first) for rows in samples]
        used = columns[0] if len(columns) == 1 else f"COALESCE({', '.join(columns)})"
        lag = min(rows.lag for rows in samples)
        row_count = writer.format_aggregate("COUNT", self._encoded.row_marker)
        left_out = f"{row_count} - {writer.format_aggregate('COUNT', used)}"
        if lag:  # The initial values of a series are not left out.
            left_out = f"CASE WHEN {row_count} > {lag} THEN {left_out} - {lag} ELSE 0 END"
        diagnostics = {
            self._left_out: left_out,
            self._invalid_index: writer.format_aggregate(
                "MIN", self._print(self._sample.invalid_index)
            ),
        }
        if tie:
            diagnostics[self._tie_count] = writer.format_aggregate("SUM", self._print(tie))
        return diagnostics

    def _format_join(self, is_first: bool) -> str:
        """Join each row of the sample to the state of its group."""
        sample, state = self._encoded.name, self._state
        if is_first or not self._keys:
            return f"{sample} CROSS JOIN {state}" if state else sample
        tests = self._sample.format_key_tests(sample, state)
        tests += [f"{sample}.{code} = {state}.{code}" for code in self._codes]
        return f"{sample} JOIN {state} ON {' AND '.join(tests)}"

    def _format_problem(self) -> str:
        """Format the message of the first check that fails, or NULL."""
        invalid_index = f"COALESCE({self._print(self._invalid_index)}, -1)"
        tests = [
            (f"{invalid_index} <> {index}", f"column {heading} has a value that is not a number")
            for index, heading in enumerate(self._sample.headings)
        ]
        tests += [
            (f"{self._print(size)} > 0", f"{self._source.samples[index].name} is empty")
            for index, size in self._scalars.sizes.items()
        ]
        if self._source.tie:
            tests.append((f"{self._print(self._tie_count)} = 0", "the order has ties or NULLs"))
        cases = [self._format_case(test, message) for test, message in tests]
        cases += [
            self._format_case(self._print(check.holds), check.message, check.dimensions)
            for check in self._checks
            if check.kind != "unique"
        ]
        return f"COALESCE({','.join(f'\n    {case}' for case in cases)})"

    def _format_case(self, test: str, message: str, dimensions: Sequence[Dimension] = ()) -> str:
        """Format `message` unless `test` holds. A failure at one level applies to the group."""
        quote = self._dialect.quote_string
        parts = [quote(message)]
        for index, each in enumerate(dimensions):
            label = self._dialect.text_cast.format(self._print(each.level))
            prefix = f"{',' if index else ' for'} {each.heading} = "
            parts += [quote(prefix), f"COALESCE({label}, '')"]
        text = self._dialect.concatenate(parts) if dimensions else parts[0]
        case = f"CASE WHEN {test} THEN NULL\n      ELSE {text} END"
        partition = self._print.format_partition(self._source.keys)
        return f"MIN({case}) OVER ({partition})" if dimensions else case

    def _format_result(self) -> str:
        problem, scalars, dialect = self._print(self._problem), self._scalars, self._dialect
        estimates = {name: self._print(value) for name, value in scalars.results.items()}
        if tests := [check.holds for check in self._checks if check.kind == "unique"]:
            estimates["is_unique"] = f"CASE WHEN {self._print(All(*tests))} THEN 1 ELSE 0 END"
        columns = [(heading, self._print(key)) for key, heading in self._source.keys.items()]
        columns += [(each.heading, self._print(each.level)) for each in scalars.dimensions]
        key_count = len(columns)
        for rows in self._source.samples.values() if self._has_row_results() else ():
            data = (item for item in rows.columns.items() if not (item[1].lag or item[1].is_label))
            columns += [(column.heading, self._print(symbol)) for symbol, column in data]
        columns += [
            (name, f"CASE WHEN {problem} IS NULL THEN {text} END")
            for name, text in estimates.items()
        ]
        columns += [
            (str(index.size), f"CAST(COALESCE({self._print(size)}, 0) AS {dialect.integer_type})")
            for index, size in scalars.sizes.items()
        ]
        columns += [
            (
                "left_out",
                f"CAST(COALESCE({self._print(self._left_out)}, 0) AS {dialect.integer_type})",
            ),
            ("problem", problem),
        ]
        headings, deletions = Identifiers(), str.maketrans("", "", dialect.invalid_alias_characters)
        outputs = {
            dialect.quote_identifier(headings.reserve_name(name.translate(deletions))): text
            for name, text in columns
        }
        sort_keys = ", ".join(list(outputs)[:key_count])
        return format_select(
            [text if text == name else f"{text} AS {name}" for name, text in outputs.items()],
            f"FROM {self._state}",
            f"ORDER BY {sort_keys}" if sort_keys else "",
        )


def _schedule_layers(definitions: Layer) -> list[Layer]:
    """Assign each value to the first layer of its kind that follows all of its dependencies."""
    layers: list[Layer] = []
    aggregate_flags: list[bool] = []
    layer_index: dict[Basic, int] = {}
    for symbol, value in definitions.items():
        start = max((layer_index.get(each, -1) for each in value.free_symbols), default=-1) + 1
        is_aggregate = isinstance(value, Reduce)
        if is_aggregate not in aggregate_flags[start:]:
            layers.append({})
            aggregate_flags.append(is_aggregate)
        layer_index[symbol] = aggregate_flags.index(is_aggregate, start)
        layers[layer_index[symbol]][symbol] = value
    return layers


def _find_positive_symbols(check: ScalarCheck) -> Iterator[Symbol]:
    """Yield the symbols that are positive if `check` holds."""
    for test in check.holds.args if isinstance(check.holds, All) and check.kind == "valid" else ():
        for part in And.make_args(test):
            if isinstance(part, Gt) and part.lhs.is_Symbol and part.rhs.is_nonnegative:
                yield part.lhs
