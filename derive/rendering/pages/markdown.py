"""A page as Markdown, for GitHub and for notebooks."""

import re

from derive.rendering.pages.page import RenderedPage, RenderedStep
from derive.rendering.pages.tex import align_lines
from derive.syntax.sentences import split_sentence

_MARKUP = re.compile(r"[\\`*_\[\]<>&$|~#]")
# GitHub takes the backslash off \{ and \, before its typesetter sees them.
_ROBUST = {r"\{": r"\lbrace ", r"\}": r"\rbrace ", r"\|": r"\Vert ", r"\,": " ", r"\;": "\\ "}
_ROBUST |= {r"\!": "", "<": r"\lt ", ">": r"\gt "}
_FRAGILE = re.compile(r"\\.|(?:<|>)(?=[A-Za-z/!])", re.S)


def render_markdown(page: RenderedPage) -> str:
    return f"## {escape_sentence(page.title)}\n\n{render_steps(page.steps)}\n"


def render_steps(steps: tuple[RenderedStep, ...]) -> str:
    return "\n\n".join(
        render_body(step, f"**{number}. {escape_sentence(step.rule)}.**")
        for number, step in enumerate(steps, 1)
    )


def render_body(step: RenderedStep, heading: str = "") -> str:
    text = f"{heading} {escape_sentence(step.text)}".strip()
    return f"{text}\n\n{format_display(align_lines(step))}" if step.lines else text


def format_display(latex: str) -> str:
    rows = filter(
        str.strip, _escape_math(latex).splitlines()
    )  # A blank line would end the formula.
    return "\n".join(["$$", *rows, "$$"])


def escape_sentence(text: str) -> str:
    return "".join(
        f"${_escape_math(part).strip()}$" if maths else _MARKUP.sub(r"\\\g<0>", part)
        for part, maths in split_sentence(text)
    )


def _escape_math(latex: str) -> str:
    return _FRAGILE.sub(lambda match: _ROBUST.get(match[0], match[0]), latex)
