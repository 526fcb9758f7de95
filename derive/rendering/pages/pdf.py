"""A page as a PDF, with no TeX: tylax turns the maths into Typst, which is a Python package."""

import re

from derive.rendering.extras import require_extra
from derive.rendering.math.layout import fit_rows
from derive.rendering.pages.page import RenderedPage, RenderedStep
from derive.rendering.pages.tex import LINE_EMS
from derive.syntax.sentences import split_sentence
from derive.syntax.unicode import to_plain_text, to_unicode

_PREAMBLE = """
#set page(paper: "a4", margin: 2.5cm, numbering: "1")
#set text(font: "New Computer Modern", size: 11pt)
#set par(justify: true)
#show math.equation.where(block: true): set par(leading: 0.9em)
#show math.equation.where(block: true): set block(breakable: true)
#let display-of(body) = layout(room => {
  let width = measure(body).width
  let shrunk = scale(room.width / width * 100%, reflow: true, box(width: width, body))
  align(center, if width > room.width { shrunk } else { body })
})
"""
# tylax passes text on as Typst markup, where # runs code; it drops brackets of a fixed size; and it
# lets the ! of x_i! fall into the subscript. Such parts go round it.
_HELD = re.compile(
    r"\\(?P<font>text[a-z]*|operatorname|mathrm)\s*\{(?P<text>(?:[^{}\\]|\\[^A-Za-z])*)\}"
    r"|\\[bB]igg?[lr]?\s*(?P<bracket>[()\[\]|]|\\[{}|])|(?P<sign>\\?[#\"$@]|(?<!\\)!)"
)
_BARS = re.compile(r"(?<![\\tlr])\|([^|]*[^|\\])\|")  # Typst spaces a plain bar as a relation.
_PLACEHOLDER = re.compile(r'op\("held(\d+)"\)')


def render_pdf(page: RenderedPage) -> bytes:
    heading = f"#heading[{_convert_sentence(page.title)}]"
    return compile_document(to_plain_text(page.title), [heading, *render_steps(page.steps)])


def compile_document(plain_title: str, blocks: list[str]) -> bytes:
    typst = require_extra("typst", "pdf", "writing a PDF")
    parts = [f"#set document(title: {quote(plain_title)}, date: none)", _PREAMBLE, *blocks]
    pdf: bytes = typst.compile("\n\n".join(parts).encode(), ignore_system_fonts=True)
    return pdf


def render_steps(steps: tuple[RenderedStep, ...]) -> list[str]:
    return [render_body(step, f"{number}. {step.rule}.") for number, step in enumerate(steps, 1)]


def render_body(step: RenderedStep, heading: str = "") -> str:
    sticks = "true" if step.lines else "false"
    body = _convert_sentence(step.text)
    if heading:
        body = f"#strong[{_convert_sentence(heading)}]#h(1em){body}"
    text = f"#block(above: {1.7 if heading else 1}em, sticky: {sticks})[{body}]"
    if not step.lines:
        return text
    rows = fit_rows(step.lines, LINE_EMS)
    display = (
        "$ "
        + " \\\n".join(f"{_convert_math(left)} & {_convert_math(right)}" for left, right in rows)
        + " $"
    )
    if step.boxed:
        display = f"#box(stroke: 0.5pt, inset: 9pt)[{display}]"
    return f"{text}\n#display-of[{display}]"


def _convert_sentence(text: str) -> str:
    return "".join(
        f"${_convert_math(part)}$" if maths else f"#{quote(part)};"
        for part, maths in split_sentence(text)
    )


def quote(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _convert_math(latex: str) -> str:
    tylax = require_extra("tylax", "pdf", "writing a PDF")
    held: list[str] = []

    def hold(part: re.Match[str]) -> str:
        held.append(_convert_held(part))
        return rf"\operatorname{{held{len(held) - 1}}}"

    latex = _BARS.sub(r"\\left|\1\\right|", latex)
    options = tylax.L2TOptions(frac_to_slash=False)
    converted = tylax.latex_to_typst(_HELD.sub(hold, latex), options=options).strip()
    converted = (
        converted.replace("overline(", "macron(") if r"\overline" not in latex else converted
    )
    return _PLACEHOLDER.sub(lambda mark: f" {held[int(mark[1])]} ", converted)


def _convert_held(part: re.Match[str]) -> str:
    if part["sign"]:
        return f'class("normal", {quote(part["sign"][-1])})'
    if part["bracket"]:
        return f"stretch(\\{to_unicode(part['bracket'])}, size: #2.4em)"
    text = quote(re.sub(r"\\(.)", r"\1", part["text"]))
    return f"op({text})" if part["font"] == "operatorname" else f'class("normal", upright({text}))'
