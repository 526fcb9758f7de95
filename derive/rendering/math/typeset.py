"""Maths as inline SVG, which needs no script, no font and no network."""

import re
import warnings
from html import escape
from typing import Any
from xml.etree.ElementTree import Element, tostring

from derive import limits
from derive.rendering.math.layout import split_formula
from derive.syntax.sentences import split_sentence
from derive.syntax.unicode import to_unicode

_SIZE = 20  # Units of the drawing to the em.
_PHONE_EMS = 14  # Longer formulas are cut into pieces, between which the browser may wrap.
_TIMEOUT_SECONDS = 2.0  # ziamath's time doubles with each level of nesting.
_GEOMETRY = ("href", "x", "y", "x1", "y1", "x2", "y2", "width", "height", "d", "stroke-width")
_TEXT = re.compile(r"\\(?:text[a-z]*|mbox)\s*\{[^{}]*\}")
# A browser would start a line with the comma after a picture.
_PUNCTUATED = re.compile(r'<span class="maths"[^<>]*><svg(?:(?!</svg>).)*</svg></span>[.,;:)]+')
_XML_SIGN = re.compile(r"\\?&|[<>]")
# What ziamath lacks or draws badly, and what to give it instead.
_REWRITES = (
    (re.compile(r"\\(?:label|tag\*?|(?:eq)?ref)\s*\{[^{}]*\}|\\(?:nonumber|notag|nolimits)\b"), ""),
    (re.compile(r"\\sim\b"), "∼"),
    (re.compile(r"\\(?:iff|implies|Longrightarrow)\b"), r"\\;\g<0>\\;"),
    (re.compile(r"((?:[=<>(\[,]|\\(?:le|ge|to)\b)\s*)-"), r"\1{-}"),
    (re.compile(r"(?<=[\w,})])(?<!\\,) (?=\\(?:sum|prod|operatorname|log|exp)(?![a-z]))"), r"\\,"),
    (re.compile(":="), "≔"),
    (re.compile(r"\\(argmax|argmin)(?![a-z])"), r"\\operatorname{\1}"),
    (re.compile(r"\\binom\b"), r"\\dbinom"),
    (re.compile(r"\\(?:bm|pmb)\b"), r"\\boldsymbol"),
    (re.compile(r"\\(?:mathbbm|mathds)\b"), r"\\mathbb"),
    (re.compile(r"\\operatorname\*"), r"\\operatorname"),
)


class Typesetter:
    """Typesets the formulas of one page. They share their glyphs, which `glyphs` then defines."""

    def __init__(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # It loads its font in a deprecated way.
            import ziamath

        self._ziamath: Any = ziamath
        self._glyphs: dict[str, str] = {}

    def typeset_sentence(self, text: str) -> str:
        html = "".join(
            self.typeset_math(part, inline=True) if maths else escape(part)
            for part, maths in split_sentence(text)
        )
        return _PUNCTUATED.sub(r'<span class="whole">\g<0></span>', html)

    def typeset_math(self, latex: str, inline: bool = False) -> str:
        if not latex.strip():
            return ""
        plain = escape(to_unicode(latex))
        try:
            drawn = limits.run_with_timeout(
                _TIMEOUT_SECONDS, lambda: self._draw_parts(latex, inline)
            )
        except Exception:  # ziamath has no error type: any formula that it fails on is shown plain.
            return f'<span class="plain">{plain}</span>'
        return f'<span class="maths" role="img" aria-label="{plain}">{drawn}</span>'

    def define_glyphs(self) -> str:
        return f'<svg class="glyphs" aria-hidden="true">{"".join(self._glyphs.values())}</svg>'

    def _draw_parts(self, latex: str, inline: bool) -> str:
        first, *rest = split_formula(latex, _PHONE_EMS)
        return "".join(self._draw(piece, inline) for piece in (first, *("{}" + p for p in rest)))

    def _draw(self, latex: str, inline: bool) -> str:
        with warnings.catch_warnings(action="ignore"):
            svg = self._ziamath.Latex(
                _rewrite_commands(latex), size=_SIZE, inline=inline, margin=0
            ).svgxml()
        box = svg.attrib["viewBox"]
        _, top, width, height = (float(number) / _SIZE for number in box.split())
        if height <= 0:  # Nothing was drawn.
            return ""
        style = f"width:{width:.3f}em;height:{height:.3f}em;vertical-align:{-top - height:.3f}em"
        return (
            f'<svg viewBox="{box}" style="{style}">{"".join(map(self._copy_geometry, svg))}</svg>'
        )

    def _copy_geometry(self, element: Element) -> str:
        """Only geometry is copied: colour is the page's, and no attribute comes from the user."""
        if element.tag == "symbol":
            self._glyphs.setdefault(element.attrib["id"], tostring(element, "unicode"))
            return ""
        kept = {name: value for name, value in element.attrib.items() if name in _GEOMETRY}
        if "stroke" in element.attrib:
            kept["class"] = "stroked"
        return tostring(Element(element.tag, kept), "unicode")


def _rewrite_commands(latex: str) -> str:
    for pattern, spelling in _REWRITES:
        latex = pattern.sub(spelling, latex)
    # The text goes into MathML as it is, so the signs that XML would read are escaped.
    return _TEXT.sub(lambda text: _XML_SIGN.sub(lambda s: f"&#{ord(s[0][-1])};", text[0]), latex)
