"""One pass over the sample, as the aggregates of a SELECT.

The SELECT groups by the keys and every dimension. A statistic that spans several of those groups
combines their aggregates with a window function.
"""

from collections.abc import Collection, Iterator, Sequence

from sympy import Basic, Expr, Piecewise, Pow, S, Symbol, acos, asin, log

from derive.codegen.backends.sql.printer import SqlPrinter
from derive.codegen.backends.sql.source import Source
from derive.ir.reductions import LowerQuantile, Quantile, Reduce, ReduceMean

# The function of each reduction, and its value for a segment without rows.
_AGGREGATES = {
    "ReduceSum": ("SUM", S.Zero),
    "ReduceMean": ("AVG", S.Zero),
    "ReduceMax": ("MAX", S.NegativeInfinity),
    "ReduceMin": ("MIN", S.Infinity),
}


class Size(Reduce):
    """The number of complete rows, or NULL if there is none."""


class Failures(Reduce):
    """The number of complete rows that fail a test."""


class Segmented(Reduce):
    """`Segmented(reduction, axis, condition, codes)` reduces the rows that meet `condition`,
    separately for each combination of the dimensions whose `codes` are listed."""


class PassWriter:
    """Formats statistics, and collects the columns that they read: `terms`, then `windows`."""

    def __init__(self, printer: SqlPrinter, source: Source, positive: Collection[Symbol]) -> None:
        self.terms: dict[str, Symbol] = {}
        self.windows: dict[str, Symbol] = {}
        self._print, self._source, self._positive = printer, source, positive

    def format_aggregate(self, function: str, argument: str, codes: Sequence[Symbol] = ()) -> str:
        """Return `function` of `argument` over the rows that share the keys and `codes`."""
        if len(codes) == len(self._source.dimensions):
            return f"{function}({argument})"
        if function == "AVG":
            total, count = (self.format_aggregate(f, argument, codes) for f in ("SUM", "COUNT"))
            return self._print.format_quotient(total, self._print.dialect.cast_to_double(count))
        outer = "SUM" if function == "COUNT" else function
        partition = self._print.format_partition([*self._source.keys, *codes])
        return f"{outer}({function}({argument})) OVER ({partition})"

    def format_statistic(self, statistic: Reduce) -> str:
        condition, codes = S.true, ()
        if is_segmented := isinstance(statistic, Segmented):
            statistic, _, condition, codes = statistic.args
        rows, cast = self._source.samples[statistic.axis], self._print.dialect.cast_to_double
        first, body = self._print(rows.first), self._print(statistic.body)
        hides_nulls = statistic.body.has(Piecewise) or not statistic.body.has(*rows.columns)
        if hides_nulls and not isinstance(statistic, Failures):
            body = f"CASE WHEN {first} IS NOT NULL THEN {body} END"
        if condition is not S.true:
            first, body = (
                f"CASE WHEN {self._print(condition)} THEN {x} END" for x in (first, body)
            )
        count = self.format_aggregate("COUNT", first, codes)
        if isinstance(statistic, Size):
            return cast(f"NULLIF({count}, 0)")
        if isinstance(statistic, Failures):
            return (
                f"{count} - {self.format_aggregate('COUNT', f'CASE WHEN {body} THEN {first} END')}"
            )
        restricted = set(_find_restricted_arguments(statistic.body)).difference(self._positive)
        may_be_null = any(part.has(*rows.columns) for part in restricted)
        is_repeated = may_be_null or isinstance(statistic, ReduceMean | Quantile)
        if is_repeated and (statistic.body.args or condition is not S.true):
            body = self._add_column(self.terms, "term", body)
        text = self._format_reduction(statistic, body, codes)
        if may_be_null:  # An aggregate would skip the rows in which its term is NULL.
            text = (
                f"CASE WHEN {self.format_aggregate('COUNT', body, codes)} = {count} THEN {text} END"
            )
        if is_segmented and not isinstance(statistic, Quantile):
            initial = self._print(_AGGREGATES[type(statistic).__name__][1])
            text = cast(f"CASE WHEN {count} = 0 THEN {initial} ELSE {text} END")
        return text

    def _format_reduction(self, statistic: Reduce, values: str, codes: Sequence[Symbol]) -> str:
        if isinstance(statistic, Quantile):
            return self._format_quantile(statistic, values, codes)
        if (kind := type(statistic).__name__) not in _AGGREGATES:
            raise self._print.build_unsupported_error(kind)
        text = self.format_aggregate(_AGGREGATES[kind][0], values, codes)
        if not isinstance(statistic, ReduceMean):
            return text
        # The mean of equal values must be exact, so that their variance is 0.
        low, high = (self.format_aggregate(function, values, codes) for function in ("MIN", "MAX"))
        return f"CASE WHEN {low} = {high} THEN {low} ELSE {text} END"

    def _format_quantile(self, quantile: Quantile, values: str, codes: Sequence[Symbol]) -> str:
        cast = self._print.dialect.cast_to_double
        weight = (
            f"SUM(CASE WHEN {values} IS NOT NULL THEN {cast(self._print(quantile.weight))} END)"
        )
        partition = self._print.format_partition([*self._source.keys, *codes])
        cumulative = self._add_column(
            self.windows, "cumulative_weight", f"{weight} OVER ({partition} ORDER BY {values})"
        )
        total = self._add_column(self.windows, "weight", f"{weight} OVER ({partition})")
        # Sums that differ only by rounding are a tie.
        tolerance = f"{'-' if isinstance(quantile, LowerQuantile) else '+'} 1e-14"
        level = f"({cast(self._print(quantile.level))} {tolerance})"
        candidates = f"CASE WHEN {cumulative} >= {level} * {total} THEN {values} END"
        return self.format_aggregate("MIN", candidates, codes)

    def _add_column(self, columns: dict[str, Symbol], name_hint: str, text: str) -> str:
        if text not in columns:
            columns[text] = self._source.identifiers.create_symbol(name_hint)
        return self._print(columns[text])


def _find_restricted_arguments(expr: Expr) -> Iterator[Basic]:
    """Yield the subexpressions that make `expr` NULL unless they are in a function's domain."""
    yield from (each.args[0] for each in expr.atoms(log))
    yield from expr.atoms(asin, acos)
    yield from (each.base for each in expr.atoms(Pow) if not (each.exp.is_Integer and each.exp > 0))
