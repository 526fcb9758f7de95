"""A report in the style of a compiler."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from derive.checker.claims import Claim
from derive.errors import Span, format_excerpt
from derive.rendering.reports.summary import (
    CONFIRMED,
    REPORTED,
    describe_fix,
    format_summary,
    list_remarks,
    list_unstated_assumptions,
)
from derive.rendering.terminal import Screen, count_columns, escape_control_characters
from derive.syntax.unicode import to_plain_text

Detail = Literal["errors", "findings", "all"]

_COLOURS = {
    "wrong": "red",
    "carried": "yellow",
    "unchecked": "yellow",
    "conditional": "yellow",
    "given": "dim",
    "note": "cyan",
}
_MAX_LISTED_LINES = 30
_EXCERPT_LINES = 4


def report_text(
    claims: Sequence[Claim], screen: Screen | None = None, detail: Detail = "findings"
) -> str:
    screen = screen or Screen()
    lines: list[str] = []
    for name, group in groupby(claims, lambda claim: claim.file):
        of_file = list(group)
        for claim in of_file:
            lines += _format_claim(claim, screen, detail)
        if detail != "errors":
            lines += _list_assumptions(name, of_file, screen)
        if detail == "findings":
            lines += _list_confirmed_lines(name, of_file, screen)
    lines += ["", screen.paint(format_summary(claims), "bold")]
    kept = (line for line, last in zip(lines, ["", *lines], strict=False) if line or last)
    return "\n".join(kept) + "\n"


def _format_claim(claim: Claim, screen: Screen, detail: Detail) -> list[str]:
    headline = _format_headline(claim, claim.verdict, claim.message, screen)
    if claim.verdict in REPORTED and claim.code:
        headline += " " + screen.paint(f"[{claim.code}]", "dim")
    if claim.verdict == "wrong":
        return ["", headline, *_iter_diagnosis(claim, screen), ""]
    if detail == "errors":
        return []
    if claim.verdict == "conditional":
        return ["", headline, *_iter_diagnosis(claim, screen), ""]
    is_listed = detail == "all" or claim.verdict in ("carried", "unchecked")
    return [headline] * is_listed + [
        _format_headline(claim, "note", note, screen) for note in claim.notes
    ]


def _format_headline(claim: Claim, label: str, sentence: str, screen: Screen) -> str:
    location = screen.paint(
        escape_control_characters(claim.source.format_location(claim.line)) + ":", "bold"
    )
    message = " ".join(escape_control_characters(to_plain_text(sentence)).split())
    return f"{location} {screen.paint(label + ':', 'bold', _COLOURS.get(label, 'green'))} {message}"


def _iter_diagnosis(claim: Claim, screen: Screen) -> Iterator[str]:
    gutter = len(str(claim.end_line)) + 2
    for number, line, carets in _iter_excerpt(claim):
        yield screen.paint(f"{number:>{gutter}} |", "dim") + f" {escape_control_characters(line)}"
        yield screen.paint(f"{'':>{gutter}} |", "dim") + f" {screen.paint(carets, 'bold', 'red')}"
    if words := describe_fix(claim):
        yield (
            f"{'':>{gutter}} = {screen.paint('repair:', 'bold', 'green')} "
            + escape_control_characters(words)
        )
    for label, sentence in list_remarks(claim):
        first, *rest = screen.wrap_paragraph(f"{label}: {sentence}", " " * (gutter + 3))
        text = first.strip().removeprefix(f"{label}:")
        yield f"{'':>{gutter}} = {screen.paint(label + ':', 'bold')}{text}"
        yield from rest


def _iter_excerpt(claim: Claim) -> Iterator[tuple[int, str, str]]:
    """The source lines of the faulty part, each with its number and its row of carets."""
    text, (start, end) = claim.source.text, claim.fault or claim.span
    for row in text[start:end].split("\n")[:_EXCERPT_LINES]:
        if row.strip() or start == end:
            indent = len(row) - len(row.lstrip())
            line, carets = format_excerpt(text, Span(start + indent, start + len(row)))
            before, marked = line[: carets.index("^")], line[carets.index("^") : len(carets)]
            carets = " " * count_columns(before.lstrip()) + "^" * max(1, count_columns(marked))
            yield claim.source.line_of(start), line.strip(), carets
        start += len(row) + 1


def _list_assumptions(name: str, claims: Sequence[Claim], screen: Screen) -> Iterator[str]:
    """Yield one line for each unstated assumption, with the lines whose confirmation needs it."""
    positions: dict[str, dict[str, None]] = {}
    for claim in claims:
        for text in list_unstated_assumptions(claim):
            positions.setdefault(text, {})[
                f"{claim.cell}:" * bool(claim.cell) + str(claim.line)
            ] = None
    prefix = screen.paint(escape_control_characters(name) + ":", "bold")
    for text, lines in positions.items():
        noun = "cell:line" if claims[0].cell else "line" + "s" * (len(lines) > 1)
        sentence = escape_control_characters(to_plain_text(text))
        label = screen.paint("assumed:", "bold", "cyan")
        yield f"{prefix} {label} {sentence} ({noun} {', '.join(lines)})"


def _list_confirmed_lines(name: str, claims: Sequence[Claim], screen: Screen) -> list[str]:
    """The lines on which something is confirmed, and nothing is in doubt."""
    reported_lines = {(c.cell, c.line) for c in claims if c.verdict in REPORTED}
    lines_by_position = {(c.cell, c.line): None for c in claims if c.verdict in CONFIRMED}
    shown = [
        f"{cell}:" * bool(cell) + str(line)
        for cell, line in lines_by_position
        if (cell, line) not in reported_lines
    ]
    if not shown:
        return []
    noun = "cell:line" if claims[0].cell else "line" + "s" * (len(shown) > 1)
    label = screen.paint("confirmed:", "bold", "green")
    listed = ", ".join(shown[:_MAX_LISTED_LINES])
    listed += f" and {len(shown) - _MAX_LISTED_LINES} more" * (len(shown) > _MAX_LISTED_LINES)
    return [
        f"{screen.paint(escape_control_characters(name) + ':', 'bold')} {label} {noun} {listed}"
    ]
