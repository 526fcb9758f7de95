"""A problem sheet in any page format, as text or as a file."""

import json
import os
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path

from derive import files
from derive.rendering.formats import get_suffix, resolve_choice
from derive.rendering.math.typeset import Typesetter
from derive.rendering.pages import SUFFIXES, html, markdown, pdf, tex, text
from derive.rendering.pages.page import RenderedStep
from derive.rendering.terminal import Screen, count_columns, escape_control_characters

_SOLUTION = "Solution"


@dataclass(frozen=True)
class RenderedProblem:
    introduction: str  # The author's plain text, in which a dollar sign starts no maths.
    statement: RenderedStep  # Its rule is the heading.
    solution: tuple[RenderedStep, ...] = ()


@dataclass(frozen=True)
class RenderedSheet:
    title: str  # Plain text, like an introduction.
    problems: tuple[RenderedProblem, ...]


def render_sheet(sheet: RenderedSheet, format: str = "text", screen: Screen | None = None) -> str:
    format = resolve_choice(format, _FORMATS, "format")
    return _render_text(sheet, screen) if screen and format == "text" else _FORMATS[format](sheet)


def save_sheet(sheet: RenderedSheet, path: str | os.PathLike[str]) -> Path:
    """Write the sheet in the format that the suffix of `path` names."""
    format = SUFFIXES[get_suffix(path, SUFFIXES)]
    content = _render_pdf(sheet) if format == "pdf" else render_sheet(sheet, format)
    return files.write_whole(path, content)


def _escape_plain(plain: str, escape_sentence: Callable[[str], str]) -> str:
    """Escape `plain` in pieces with one dollar sign at most, so that none of it is maths."""
    return "".join(map(escape_sentence, re.split(r"(?<=\$)", plain)))


def _render_text(sheet: RenderedSheet, screen: Screen) -> str:
    title = escape_control_characters(sheet.title)
    rule = "═" * min(count_columns(title), screen.columns)
    lines = [screen.paint(title, "bold"), screen.paint(rule, "dim")]
    for problem in sheet.problems:
        heading = problem.statement.rule
        lines += ["", screen.paint(heading, "bold"), screen.paint("─" * len(heading), "dim")]
        lines += textwrap.wrap(
            escape_control_characters(problem.introduction),
            screen.columns,
            initial_indent=text.MARGIN,
            subsequent_indent=text.MARGIN,
        )
        lines += text.render_body(problem.statement, screen)
        if problem.solution:
            lines += ["", screen.paint(_SOLUTION, "bold")]
            lines += text.render_steps(problem.solution, screen)
    return "\n".join(lines) + "\n"


def _iter_tex_blocks(sheet: RenderedSheet) -> Iterator[str]:
    for problem in sheet.problems:
        yield rf"\subsection*{{{problem.statement.rule}}}"
        if problem.introduction:
            yield _escape_plain(problem.introduction, tex.escape_sentence) + "\n"
        yield tex.render_body(problem.statement)
        if problem.solution:
            yield rf"\subsubsection*{{{_SOLUTION}}}"
            yield tex.render_steps(problem.solution)


def _render_tex(sheet: RenderedSheet) -> str:
    title = _escape_plain(sheet.title, tex.escape_sentence)
    return tex.build_document(title, "\n".join(_iter_tex_blocks(sheet)))


def _render_markdown(sheet: RenderedSheet) -> str:
    blocks = [f"# {_escape_plain(sheet.title, markdown.escape_sentence)}"]
    for problem in sheet.problems:
        blocks += [
            f"## {problem.statement.rule}",
            _escape_plain(problem.introduction, markdown.escape_sentence),
            markdown.render_body(problem.statement),
        ]
        if problem.solution:
            blocks += [f"### {_SOLUTION}", markdown.render_steps(problem.solution)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_html(sheet: RenderedSheet) -> str:
    typesetter, blocks = Typesetter(), []
    for problem in sheet.problems:
        heading = problem.statement.rule
        blocks.append(f'<section><h2 style="margin-top: 2em; font-size: 1.1em">{heading}</h2>')
        if problem.introduction:
            blocks.append(f"<p>{escape(problem.introduction)}</p>")
        blocks.append(html.render_body(problem.statement, typesetter))
        if problem.solution:
            blocks += [f"<h3>{_SOLUTION}</h3>", html.render_steps(problem.solution, typesetter)]
        blocks.append("</section>")
    return html.fill_skeleton(sheet.title, escape(sheet.title), "\n".join(blocks), typesetter)


def _render_pdf(sheet: RenderedSheet) -> bytes:
    blocks = [f"#heading({pdf.quote(sheet.title)})"]
    for problem in sheet.problems:
        blocks.append(f"#v(1em)\n#heading(level: 2, {pdf.quote(problem.statement.rule)})")
        if problem.introduction:
            blocks.append(f"#block(sticky: true, {pdf.quote(problem.introduction)})")
        blocks.append(pdf.render_body(problem.statement))
        if problem.solution:
            blocks.append(f"#heading(level: 3, {pdf.quote(_SOLUTION)})")
            blocks += pdf.render_steps(problem.solution)
    return pdf.compile_document(sheet.title, blocks)


_FORMATS: dict[str, Callable[[RenderedSheet], str]] = {
    "text": lambda sheet: _render_text(sheet, Screen()),
    "latex": lambda sheet: "\n".join(_iter_tex_blocks(sheet)),
    "tex": _render_tex,
    "md": _render_markdown,
    "html": _render_html,
    "json": lambda sheet: json.dumps(asdict(sheet), indent=2, ensure_ascii=False) + "\n",
}
