"""A page as one self-contained HTML file."""

from html import escape
from pathlib import Path

from derive.rendering.math.layout import split_row
from derive.rendering.math.typeset import Typesetter
from derive.rendering.math.widths import estimate_width
from derive.rendering.pages.page import RenderedPage, RenderedStep
from derive.syntax.unicode import to_plain_text

_SKELETON = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main>
<h1>{heading}</h1>
{body}
</main>
{glyphs}
</body>
</html>
"""
# The widest left side, in ems, on which rows are still aligned: on a phone, and anywhere.
_NARROW, _WIDE = 4, 13


def render_html(page: RenderedPage) -> str:
    typesetter = Typesetter()
    return build_document(page.title, render_steps(page.steps, typesetter), typesetter)


def build_document(title: str, body: str, typesetter: Typesetter) -> str:
    return fill_skeleton(to_plain_text(title), typesetter.typeset_sentence(title), body, typesetter)


def fill_skeleton(plain_title: str, heading: str, body: str, typesetter: Typesetter) -> str:
    return _SKELETON.format(
        title=escape(plain_title),
        style=Path(__file__).with_name("page.css").read_text("utf-8"),
        heading=heading,
        body=body,
        glyphs=typesetter.define_glyphs(),
    )


def render_steps(steps: tuple[RenderedStep, ...], typesetter: Typesetter) -> str:
    items = "\n".join(
        f"<li><h2>{typesetter.typeset_sentence(step.rule)}</h2>{render_body(step, typesetter)}</li>"
        for step in steps
    )
    return f'<ol class="steps">\n{items}\n</ol>'


def render_body(step: RenderedStep, typesetter: Typesetter) -> str:
    return f"<p>{typesetter.typeset_sentence(step.text)}</p>{_render_display(step, typesetter)}"


def _render_display(step: RenderedStep, typesetter: Typesetter) -> str:
    if not step.lines:
        return ""
    rows = [split_row(line) for line in step.lines]
    margin = max(estimate_width(row.left) for row in rows)
    layout = "aligned" if margin <= _NARROW else "roomy" if margin <= _WIDE else "flowing"
    cells = "".join(
        f'<div class="row"><span class="left">{typesetter.typeset_math(left)}</span>'
        f'<span class="right">{typesetter.typeset_math("{}" * bool(margin) + right)}</span></div>'
        for left, right in rows
    )
    style = f"rows {layout}" + " boxed" * step.boxed
    return f'<div class="display"><div class="{style}">{cells}</div></div>'
