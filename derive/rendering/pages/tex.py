"""A page as LaTeX that needs amsmath alone: a fragment, or a whole document."""

import re
import unicodedata

from derive.rendering.math.layout import fit_rows
from derive.rendering.pages.page import RenderedPage, RenderedStep
from derive.syntax import glyphs
from derive.syntax.sentences import split_sentence

LINE_EMS = 39.0  # The text below is 41 ems wide, and widths are estimates.

_DOCUMENT = r"""\documentclass[11pt]{article}
\usepackage{amsmath}
\setlength{\textwidth}{16cm}
\setlength{\oddsidemargin}{0.1cm}
\setlength{\textheight}{23cm}
\setlength{\topmargin}{-1.3cm}
\setlength{\parindent}{0pt}
\setlength{\emergencystretch}{3em}
\setlength{\jot}{6pt}
\setlength{\fboxsep}{7pt}
\allowdisplaybreaks[1]
\begin{document}

\section*{\raggedright %s}

%s
\end{document}
"""
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"${character}$" for character in "<>|"},
    "\\": r"$\backslash$",
    "^": r"\^{}",
    "~": r"\~{}",
    "—": "---",
    "–": "--",
    "’": "'",
    "“": "``",
    "”": "''",
    "…": r"\dots{}",
}
_COMMANDS = {
    glyph: command
    for command, (glyph, _) in reversed(glyphs.ATOMS.items())
    if command.isascii() and not glyph.isascii()
}
_NOT_ASCII = re.compile(r"[^\0-\x7f]")


def render_fragment(page: RenderedPage) -> str:
    return render_steps(page.steps)


def render_document(page: RenderedPage) -> str:
    return build_document(escape_sentence(page.title), render_fragment(page))


def build_document(title: str, body: str) -> str:
    return _DOCUMENT % (title, body)


def escape_sentence(text: str) -> str:
    return "".join(
        f"${_escape_math(part)}$" if maths else "".join(map(_escape_character, part))
        for part, maths in split_sentence(text)
    )


def align_lines(step: RenderedStep) -> str:
    """The lines of a step as the inside of one display."""
    body, is_aligned = _format_rows(step)
    if is_aligned:
        body = f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"
    return rf"\boxed{{{body}}}" if step.boxed else body


def _format_rows(step: RenderedStep) -> tuple[str, bool]:
    rows = fit_rows(step.lines, LINE_EMS)
    if len(rows) == 1:
        return " ".join(rows[0]).strip(), False
    return " \\\\\n".join(f"{left} &{right}".strip() for left, right in rows), True


def render_steps(steps: tuple[RenderedStep, ...]) -> str:
    return "\n".join(
        render_body(step, rf"\paragraph{{{number}. {escape_sentence(step.rule)}.}}")
        for number, step in enumerate(steps, 1)
    )


def render_body(step: RenderedStep, heading: str = "") -> str:
    text = f"{heading} {escape_sentence(step.text)}".strip() + "\n"
    return text + _escape_math(_render_display(step)) + "\n" if step.lines else text


def _render_display(step: RenderedStep) -> str:
    body, is_aligned = _format_rows(step)
    if is_aligned and not step.boxed:
        return f"\\begin{{align*}}\n{body}\n\\end{{align*}}"
    return f"\\[\n{align_lines(step)}\n\\]"


def _escape_math(latex: str) -> str:
    return _NOT_ASCII.sub(
        lambda c: (
            f"{_COMMANDS[c[0]]} " if c[0] in _COMMANDS else rf"\text{{{_escape_character(c[0])}}}"
        ),
        latex,
    )


def _escape_character(character: str) -> str:
    """pdfLaTeX stops at any letter that its fonts lack, so such a letter is given by its name."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character in _COMMANDS:
        return f"${_COMMANDS[character]}$"
    if character.isascii() or (character in "ßæøÆØ") or _is_accented(character):
        return character
    return f"[{unicodedata.name(character, '?').split()[-1].lower()}]"


def _is_accented(character: str) -> bool:
    return character < "\u0100" and unicodedata.normalize("NFD", character)[0].isascii()
