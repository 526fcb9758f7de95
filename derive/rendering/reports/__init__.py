"""The checker's claims in any format, as text or as a file."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from derive import files
from derive.checker.claims import Claim
from derive.rendering.formats import get_suffix, resolve_choice
from derive.rendering.reports.html import report_html
from derive.rendering.reports.machine import report_github, report_json
from derive.rendering.reports.markdown import report_markdown
from derive.rendering.reports.text import Detail, report_text

__all__ = ["FORMATS", "SUFFIXES", "Detail", "render_report", "report_text", "save_report"]

FORMATS: dict[str, Callable[[Sequence[Claim]], str]] = {
    "text": report_text,
    "json": report_json,
    "github": report_github,
    "html": report_html,
    "md": report_markdown,
}
SUFFIXES = {".txt": "text", ".json": "json", ".html": "html", ".md": "md"}


def render_report(claims: Sequence[Claim], format: str = "text") -> str:
    return FORMATS[resolve_choice(format, FORMATS, "format")](claims)


def save_report(claims: Sequence[Claim], path: str | os.PathLike[str]) -> Path:
    return files.write_whole(path, render_report(claims, SUFFIXES[get_suffix(path, SUFFIXES)]))
