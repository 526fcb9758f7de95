"""A page in any format, as text or as a file."""

import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from derive import files
from derive.rendering.formats import get_suffix, resolve_choice
from derive.rendering.pages import tex
from derive.rendering.pages.html import render_html
from derive.rendering.pages.markdown import render_markdown
from derive.rendering.pages.page import RenderedPage
from derive.rendering.pages.pdf import render_pdf
from derive.rendering.pages.text import render_text
from derive.rendering.terminal import Screen

FORMATS: dict[str, Callable[[RenderedPage], str]] = {
    "text": lambda page: render_text(page, Screen()),
    "latex": tex.render_fragment,
    "tex": tex.render_document,
    "md": render_markdown,
    "html": render_html,
    "json": lambda page: json.dumps(asdict(page), indent=2, ensure_ascii=False) + "\n",
}
SUFFIXES = {".txt": "text", ".tex": "tex", ".md": "md", ".html": "html", ".json": "json"}
SUFFIXES |= {".pdf": "pdf"}


def render_page(page: RenderedPage, format: str = "text", screen: Screen | None = None) -> str:
    format = resolve_choice(format, FORMATS, "format")
    return render_text(page, screen) if screen and format == "text" else FORMATS[format](page)


def save_page(page: RenderedPage, path: str | os.PathLike[str]) -> Path:
    """Write the page in the format that the suffix of `path` names."""
    format = SUFFIXES[get_suffix(path, SUFFIXES)]
    return files.write_whole(
        path, render_pdf(page) if format == "pdf" else render_page(page, format)
    )
