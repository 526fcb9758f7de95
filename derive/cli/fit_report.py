"""What `derive fit` found, as text, JSON or CSV."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from statistics import NormalDist
from textwrap import wrap
from typing import Any, NamedTuple

import numpy as np

from derive.api.fit import Fit, GroupedFit
from derive.cli.posterior_report import format_posterior, summarize_posterior
from derive.data.columns import ONES
from derive.data.numbers import is_number
from derive.data.selection import Selection
from derive.derivation import Derivation
from derive.fitting.wald import describe_errors
from derive.ir.domains import REAL
from derive.ir.variables import Gather, get_name
from derive.printing.text import format_text
from derive.rendering.figures import (
    ESTIMATE_HEADINGS,
    align_table,
    drop_empty_tests,
    format_estimate_row,
    format_totals,
)
from derive.rendering.terminal import escape_control_characters
from derive.runtime.levels import LevelCount

_METHODS = {
    "mle": "Maximum likelihood",
    "map": "Maximum a posteriori",
    "moments": "Method-of-moments",
}
_WIDTH = 90
_MAX_LISTED_ROWS = 8
# Where a cell may start: a spreadsheet can also part cells at a semicolon, a tab or a line break.
_FORMULA = re.compile(r"(?:^|[;\t\r\n])(?=[\s\"]*[-=+@])")


class Entry(NamedTuple):
    """One number that is estimated."""

    label: str
    estimate: float
    stderr: float
    low: float
    high: float
    z: float


class GroupResult(NamedTuple):
    """The fit of one group, or of all the rows."""

    key: tuple[Any, ...]
    entries: Sequence[Entry]
    n: float
    loglik: float
    aic: float
    unique: bool
    problem: str


@dataclass(frozen=True)
class FitReport:
    result: Fit | GroupedFit
    selection: Selection
    by: Sequence[str]
    fits: list[GroupResult]
    notes: list[str]
    intervals: dict[str, tuple[Any, Any]]
    functions: Sequence[str]  # Their estimates are the last entries.


def build_fit_report(
    result: Fit | GroupedFit,
    selection: Selection,
    by: Sequence[str],
    method: str,
    functions: Sequence[str] = (),
) -> FitReport:
    keys = selection.keys or [()]
    intervals, z_values = result.intervals(method=method), result.z_values

    def list_by_group(values: Any, index: tuple[int, ...] = ()) -> list[Any]:
        return list(np.ravel(np.asarray(values).T[index[::-1]]).tolist())

    columns: list[Iterable[Entry]] = []  # For each estimated number, its entry in every group.
    for label, name, index in result.entries(collect_column_names(result.derivation, selection)):
        figures = (result.params[name], result.stderr[name], *intervals[name], z_values[name])
        columns.append(map(Entry, repeat(label), *(list_by_group(f, index) for f in figures)))
    columns += ([_estimate_function(result, text)] for text in functions)
    failures = result.failures if isinstance(result, GroupedFit) else {}
    problems = [""] * len(keys)
    for code, error in failures.items():
        problems[code] = selection.locate_error(error).message
    totals = map(list_by_group, (result.n, result.loglik, result.aic, result.unique))
    fits = list(map(GroupResult, keys, zip(*columns, strict=True), *totals, problems, strict=True))
    notes = [
        *selection.notes,
        *_iter_intercept_notes(result, selection),
        *getattr(result, "notes", ()),
        *[f"the intervals are {method} intervals"] * (method != "wald"),
    ]
    return FitReport(result, selection, by, fits, notes, intervals, functions)


def _estimate_function(result: Fit | GroupedFit, text: str) -> Entry:
    assert isinstance(result, Fit)
    value, error = result.of(text)
    margin = NormalDist().inv_cdf(0.975) * error
    return Entry(text, value, error, value - margin, value + margin, math.nan)


def collect_column_names(derivation: Derivation, selection: Selection) -> dict[str, list[str]]:
    """Return the headings of each array that is read from several columns."""
    return {
        array.base: ["intercept" if each == ONES else each for each in headings]
        for array in derivation.model.data
        if all(headings := selection.headings[array.base]) and (headings[1:] or array.axes[1:])
    }


def _iter_intercept_notes(result: Fit | GroupedFit, selection: Selection) -> Iterator[str]:
    model = result.derivation.model
    drawn = {get_name(factor.variable) for factor in model.likelihood}
    scalar = any(
        model.get_domain(each) == REAL
        and (not isinstance(each, Gather) or set(each.axes) <= set(model.labels.values()))
        for each in model.parameters
    )
    for name, matrix in result.data.items():
        is_design = matrix.ndim == 2 and name not in drawn
        if is_design and not scalar and (matrix != matrix[0]).any(axis=0).all():
            columns = ",".join([ONES, *selection.headings[name]])
            yield f"{name} has no constant column; for an intercept, give --column {name}={columns}"


def format_as_text(report: FitReport) -> str:
    grouped, first = bool(report.by), report.fits[0]
    table = [[*report.by, *ESTIMATE_HEADINGS]]
    table[0] += ["n", "log-likelihood", "AIC"] * grouped
    for fit in report.fits:
        totals = [f"{fit.n:.15g}", f"{fit.loglik:.8g}", f"{fit.aic:.8g}"] * grouped
        for count, entry in enumerate([] if fit.problem else fit.entries):
            row = [*map(_format_key, fit.key), *format_estimate_row(*entry)]
            table.append(row + ([""] * len(totals) if count else totals))
    closing = [
        *([] if grouped else [format_totals(first.n, first.loglik, first.aic, report.result.bic)]),
        *describe_errors(
            report.result.derivation.model, getattr(report.result, "is_robust", False)
        ),
        *_describe_groups(report),
        *describe_skipped_rows(report.selection),
        *report.notes,
    ]
    posterior = format_posterior(report.result, [entry.label for entry in first.entries])
    blocks = (
        _format_header(report),
        align_table(drop_empty_tests(table, len(report.by))) if table[1:] else [],
        closing,
        posterior,
    )
    return (
        escape_control_characters("\n\n".join("\n".join(block) for block in blocks if block)) + "\n"
    )


def _format_header(report: FitReport) -> list[str]:
    model, selection = report.result.derivation.model, report.selection
    lines = [f"{_METHODS[model.method]} fit to {selection.grid.name}"]
    lines += [f"  {row}" for row in wrap(_describe_model(report), _WIDTH)]
    for name, headings in selection.headings.items():
        if all(headings) and [each.lower() for each in headings] != [name.lower()]:
            lines.append(f"  {name} is the column{'s' * bool(headings[1:])} {', '.join(headings)}")
    for name, value in report.result.constants.items():
        if isinstance(value, LevelCount):
            continue
        lines.append(f"  {name} = {', '.join(f'{each:.15g}' for each in np.ravel(value))}")
    return lines


def _describe_model(report: FitReport) -> str:
    """Every derivation opens by saying how the model was read."""
    return format_text(report.result.derivation.page.steps[0].text)


def _format_key(key: Any) -> str:
    return " ".join(str(key).split())


def _describe_groups(report: FitReport) -> Iterator[str]:
    for fit in (each for each in report.fits if each.key and (each.problem or not each.unique)):
        key = ", ".join(
            f"{by} = {_format_key(k)}" for by, k in zip(report.by, fit.key, strict=True)
        )
        if fit.problem:
            yield f"{key} was not fitted: {fit.problem}"
        else:
            yield f"{key} has several maxima, and this is one of them"


def describe_skipped_rows(selection: Selection) -> Iterator[str]:
    if rows := selection.left_out:
        count = "1 row was" if len(rows) == 1 else f"{len(rows)} rows were"
        named = ", ".join(
            [*map(str, rows[:_MAX_LISTED_ROWS]), *["…"] * bool(rows[_MAX_LISTED_ROWS:])]
        )
        yield f"{count} left out for an empty cell: {named}"


def format_as_json(report: FitReport) -> str:
    """With groups, each figure is a list with an entry for each of `groups`."""
    result, selection = report.result, report.selection
    document: dict[str, Any] = {
        "model": result.derivation.model.text,
        "method": result.derivation.model.method,
        "reading": _describe_model(report),
        "columns": selection.headings,
        "levels": result.levels,
        "params": result.params,
        "stderr": result.stderr,
        "intervals": {name: np.stack(ends, -1) for name, ends in report.intervals.items()},
        "loglik": result.loglik,
        "aic": result.aic,
        "bic": result.bic,
        "z_values": result.z_values,
        "p_values": result.p_values,
        "n": result.n,
        "unique": result.unique,
        "left_out": len(selection.left_out),
        "notes": report.notes,
    }
    if posterior := summarize_posterior(result):
        document["posterior"] = posterior
    if count := len(report.functions):
        entries = report.fits[0].entries[-count:]
        document["of"] = {e.label: {"value": e.estimate, "stderr": e.stderr} for e in entries}
    if report.by:
        keys = [key if key[1:] else key[0] for key in selection.keys]
        failed = zip(keys, (fit.problem for fit in report.fits), strict=True)
        failures = [{"group": key, "problem": problem} for key, problem in failed if problem]
        document |= {"by": report.by, "groups": keys, "failures": failures}
    return json.dumps(to_json_value(document), indent=2, ensure_ascii=False, default=str) + "\n"


def to_json_value(value: Any) -> Any:
    """JSON has no NaN and no infinity, so those are null."""
    if isinstance(value, np.ndarray | np.generic):
        return to_json_value(value.tolist())
    if isinstance(value, Mapping):
        return {name: to_json_value(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(to_json_value, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_as_csv(report: FitReport) -> str:
    """A row for each estimate of each group."""
    left_out, blank = len(report.selection.left_out), Entry("", *[math.nan] * 5)
    header = [*report.by, "parameter", *Entry._fields[1:-1], "n", "loglik", "aic", "unique"]
    rows: list[list[Any]] = [[*header, "left_out", "problem"]]
    for fit in report.fits:
        unique = "" if fit.problem else fit.unique
        totals = [fit.n, fit.loglik, fit.aic, unique, left_out, fit.problem]
        rows += [
            [*fit.key, *entry[:-1], *totals] for entry in ([blank] if fit.problem else fit.entries)
        ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def _escape_formula(cell: Any) -> Any:
    """A spreadsheet runs text that starts as a formula does, unless an apostrophe leads it."""
    if not isinstance(cell, str):
        return to_json_value(cell)
    return _FORMULA.sub(r"\g<0>'", escape_control_characters(cell)) if not is_number(cell) else cell


FORMATS: Mapping[str, Callable[[FitReport], str]] = {
    "text": format_as_text,
    "json": format_as_json,
    "csv": format_as_csv,
}
