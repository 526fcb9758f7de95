"""The one diagnostic type: a message, the place that it is about, and a hint."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

_EXCERPT_REACH = 60


class Span(NamedTuple):
    """The characters `text[start:end]` of some text."""

    start: int
    end: int


class DeriveError(Exception):
    """A refusal. With a `source` and a `span`, it prints that line with carets under the cause."""

    def __init__(
        self,
        message: str,
        *,
        source: str | None = None,
        span: Span | None = None,
        hint: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.source = source
        self.span = span
        self.hint = hint

    def __str__(self) -> str:
        lines = [self.message]
        if self.source is not None and self.span is not None:
            lines += [f"  {row}" for row in format_excerpt(self.source, self.span)]
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)


class NoMaximum(DeriveError):
    """The objective has no maximum for these data."""


class VerificationWarning(RuntimeWarning):
    """A derived formula disagrees with its numerical check, and is withheld. This is a bug."""


def format_excerpt(source: str, span: Span) -> tuple[str, str]:
    """The line on which `span` starts, cut down if it is long, and a row of carets under it."""
    line_start = source.rfind("\n", 0, span.start) + 1
    line_end = (source + "\n").index("\n", min(span.start, len(source)))
    end = min(span.end, line_end, span.start + 2 * _EXCERPT_REACH)
    first = max(line_start, span.start - _EXCERPT_REACH)
    last = min(line_end, end + _EXCERPT_REACH)
    before = ("…" if first > line_start else "") + source[first : span.start]
    line = before + source[span.start : last] + ("…" if last < line_end else "")
    return line.replace("\t", " "), " " * len(before) + "^" * max(1, end - span.start)


def suggest_name(word: str, choices: Iterable[str]) -> str | None:
    """A hint that names the choice nearest to a mistyped word, if one is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), by_lower_case, n=1)
    return f"did you mean {by_lower_case[nearest[0]]}?" if nearest else None
