"""Placeholders for hidden text, and the comments that address the checker.

Masking preserves length, so an index in the masked text is an index in the source.
"""

import re
from dataclasses import dataclass
from typing import Literal

from derive.errors import Span

COMMENT = "\0"  # Removed wherever it occurs.
CODE = "\1"  # Removed from prose. Restored inside a formula, where it stands for a value.
MARKER = "\2"  # The first character of a hidden region that has an entry in `Markers`.

DIRECTIVE = re.compile(
    r"(?:(?<!%)%++|<!--)[ \t]*+derive:[ \t]*(?P<order>skip|off|on)\b(?:[^\n]{0,300}?-->|[^\n]*)",
    re.I,
)
_OPENER = re.compile(r"```+|~~~+|<!--|<<|<\w+>?|\\\w+(?:\{[\w*]+\})?|\{%\s*\w+")


@dataclass(frozen=True)
class Include:
    """A request to read the files in `names`, which are relative to `directory`."""

    names: tuple[str, ...]
    suffixes: tuple[str, ...] = ()  # Appended to a name, in order, before the bare name is tried.
    directory: str = ""
    # A package contributes definitions only. It may be installed elsewhere, so it may be missing.
    kind: Literal["content", "package"] = "content"


@dataclass(frozen=True)
class Marker:
    """A hidden region that includes a file, or that is reported with the reason in `action`."""

    span: Span
    action: Include | str


type Markers = dict[int, Marker]  # Keyed by the index of the MARKER character.


def mask(text: str, placeholder: str) -> str:
    return placeholder * len(text)


def pad(text: str, length: int) -> str:
    """Pad or truncate `text` to `length` characters."""
    return text.ljust(length, COMMENT)[:length]


def mark_region(
    markers: Markers, start: int, text: str, action: Include | str, placeholder: str = COMMENT
) -> str:
    """Mask `text`, which begins at index `start`, and register `action` for its first line."""
    first_line = text.lstrip().partition("\n")[0].rstrip()
    line_start = start + len(text) - len(text.lstrip())
    markers[start] = Marker(Span(line_start, line_start + len(first_line)), action)
    return MARKER + mask(text[1:], placeholder)


def mark_unclosed(markers: Markers, start: int, text: str) -> str:
    """Mask code or a comment that has no closing delimiter, and report it if it hides maths."""
    opener = _OPENER.search(text)
    if opener is None or not re.search(r"[$\\]", text[opener.end() :]):
        return mask(text, COMMENT)
    reason = f"this {opener[0]} is never closed, so nothing after it was read"
    return mark_region(markers, start, text, reason)
