"""What is left of a document once its format is gone: formulas, and the prose between them."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from derive.errors import DeriveError, Span


@dataclass(frozen=True, eq=False)
class Source:
    """A file or one notebook cell, as the author sees it."""

    name: str
    text: str
    cell: int | None = None

    def line_of(self, position: int) -> int:
        return bisect_right(self._line_starts, position)

    def column_of(self, position: int) -> int:
        return position - self._line_starts[self.line_of(position) - 1] + 1

    def format_location(self, line: int) -> str:
        """As a compiler names it: `notes.tex:12`, or `notes.ipynb:cell 3:12`."""
        return (
            f"{self.name}:{line}" if self.cell is None else f"{self.name}:cell {self.cell}:{line}"
        )

    def build_error(self, message: str, span: Span) -> DeriveError:
        location = self.format_location(self.line_of(span.start))
        return DeriveError(f"{location}: {message}", source=self.text, span=span)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]


@dataclass(frozen=True)
class Formula:
    """One piece of maths, inline or displayed.

    `text` has no outer delimiters, comments, escapes of the host format or author's macros.
    Inner environments such as `aligned` are still there, and so are `&` and row breaks.
    """

    text: str
    source: Source
    starts: Sequence[int]  # For each character of `text`, where its origin starts in the source,
    ends: Sequence[int]  # and where it ends. A macro's body comes from the whole call.
    display: bool
    before: str = ""  # The prose since the previous formula, without code or comments.
    after: str = ""  # The prose up to the next one.
    section: int = 0  # Goes up by one at each heading, exercise or the like.
    skipped: bool = False  # The author asked for it not to be checked.

    def origin(self, span: Span) -> Span:
        """The part of the source that a part of `text` came from."""
        first = min(span.start, len(self.text) - 1)
        last = max(first, min(span.end, len(self.text)) - 1)
        return Span(self.starts[first], max(self.ends[first], self.ends[last]))


@dataclass(frozen=True)
class Omission:
    """A part of a document that may hold maths and could not be read."""

    source: Source
    span: Span
    reason: str


@dataclass(frozen=True)
class Document:
    formulas: list[Formula]
    omissions: list[Omission]
    included: list[Path]  # The resolved paths of the files that it includes.
