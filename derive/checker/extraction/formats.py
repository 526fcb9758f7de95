"""What each format hides from its reader, and how it escapes its maths.

Code and comments are overwritten with placeholders of the same length, so that a position in the
masked text is a position in the file.
"""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

from derive.checker.extraction.conditionals import mask_skipped_text
from derive.checker.extraction.detection import (
    contains_delimited_maths,
    contains_relation,
    explain_chunk_maths,
)
from derive.checker.extraction.includes import MARKUP_INCLUDE, parse_chunk_include
from derive.checker.extraction.markdown import mask_blocks
from derive.checker.extraction.masks import (
    CODE,
    COMMENT,
    DIRECTIVE,
    MARKER,
    Include,
    Markers,
    mark_region,
    mark_unclosed,
    mask,
    pad,
)
from derive.checker.extraction.traced import Traced
from derive.errors import DeriveError

# In these patterns, the name of the group that matches says what becomes of the text. A group
# `no_…` matches where the text ends before a closer is found.
_VERBATIM = (
    r"[BL]?verbatim\*?|lstlisting|minted|alltt|smallexample|knitrout|filecontents\*?|tcblisting"
    r"|(?:S|Code)(?:input|output|chunk|code)|(?:py|python|lua|r|julia)code\*?|sage(?:silent|block)"
)
_TEX = rf"""
    (?P<code>\\begin\s*\{{(?P<name>{_VERBATIM})\}}.*?(?:\\end\{{(?P=name)\}}|(?P<no_end>\Z))
      | \\(?:verb\*?|lstinline(?:\[[^\]\n]{{0,200}}\])?|mintinline\{{\w+\}})
        (?P<bar>[^A-Za-z\s{{\[])[^\n]{{0,500}}?(?P=bar)
      | \\(?:url|href|lstinline(?:\[[^\]\n]{{0,200}}\])?|mintinline\{{\w+\}}|code)
        \{{[^{{}}\n]{{0,500}}\}})
  | (?P<chunk>\\Sexpr\{{[^{{}}\n]{{0,500}}\}}
      | ^[ \t]*<<[^\n]{{0,500}}>>=.*?(?:^[ \t]*@|(?P<no_at>\Z)))
  | (?P<comment>%[^\n]*
      | \\sout\{{\$[^$]{{1,500}}\$\}}
      | \\begin\{{comment\}}.*?(?:\\end\{{comment\}}|(?P<no_comment_end>\Z)))
  | (?P<kept>\\[\\%])
"""
# What blog engines write around maths in place of delimiters. A group `tex_…` is the maths.
_WRAPPED = r"""(?P<wrapped>
    <script[^<>]{0,200}math/tex[^<>]{0,200}>(?P<tex_script>.*?)(?:</script>|(?P<no_script_end>\Z))
  | <(?:d-math|annotation[ ]encoding="application/x-tex")[^<>]{0,200}>
    (?P<tex_element>[^<]++)</[\w-]+>
  | <(?:pre|code)[ ]class="(?:language-)?math\b[^<>]{0,200}>(?:<code>)?(?!\s*(?:\\[(\[]|\$))
    (?P<tex_listing>[^<]++)</(?:code|pre)>(?:</pre>)?
  | <(?:span|div)[ ]class="math(?:[ ]inline|[ ]display)?">
    (?!\s*(?:\\[(\[]|\\begin\{(?:eq|align\*?\})|\$))
    (?P<tex_span>[^<]++)</(?:span|div)>
  | <img(?=[^<>]{0,4000}class=["'](?:latex|math["']))[^<>]{0,4000}?
    \balt="(?P<tex_image>[^"<>]++)"[^<>]{0,4000}>
  | \{%\s*(?:katex|math)\b[\w ]{0,20}%\}(?P<tex_liquid>(?:(?!\{%)[^$])++)\{%\s*end\w+\s*%\}
  | \[(?:latex|math)\](?P<tex_code>(?:(?!\[/?(?:latex|math)\])[^$])++)\[/(?:latex|math)\]
  | (?:\$(?=`[^`\n]+`\$)|(?P<role>\{math\}))`(?P<tex_role>[^`\n]+)`(?(role)|\$))
"""
_HTML = rf"""{_WRAPPED}
  | (?P<include>{MARKUP_INCLUDE})
  | (?P<rendered><(?P<element>math|mjx-container)(?=[\s>])
        (?:(?!application/x-tex|<(?P=element)[\s>]).){{0,20000}}?</(?P=element)>
      | (?:<img\b[^<>]{{0,500}}?|!\[[^\[\]]{{0,500}}\]\()
        https?://(?:latex\.codecogs|render\.githubusercontent|math\.vercel|i\.upmath)\.[^\s<>]*+)
  | (?P<kept><pre>(?=<code[ ]class="language-math))
  | (?P<code><(?P<tag>script|style|pre|code|textarea)(?=[\s>])
      .*?(?:</(?P=tag)\s*>|(?P<no_end_tag>\Z)))
  | (?P<comment><!--.*?(?:-->|(?P<no_arrow>\Z)))
"""
_MARKDOWN = rf"""{_HTML}
  | (?P<struck>(?<!\S)~~\$[^~\n]{{1,500}}\$~~)
  | (?P<span>(?<![`\\])(?P<ticks>`++)(?:(?!\n[ \t]*\n|''[\s.,;]|[{CODE}{MARKER}]).){{1,1000}}?
      (?<!`)(?P=ticks)(?!`))
  | (?P<listing>\{{%\s*highlight\b.*?(?:endhighlight\s*%\}}|(?P<no_highlight_end>\Z)))
"""
_TEXT = rf"{_MARKDOWN} | (?P<remark>^[ \t]*%[^\n]*)"
_TAG = r"</?[A-Za-z][\w:-]*(?:\s+[\w:-]+=(?:\"[^\"]{0,2000}\"|'[^']{0,2000}'|[\w-]+))*\s*/?>"
_PAGE = rf"{_HTML} | (?P<markup>{_TAG}|<!doctype[^<>]*>)"

# Code environments whose maths may be typeset: alltt, and the sources of HTML slide decks.
_RENDERED_CODE = re.compile(r"\\begin\{alltt|<textarea|<script[^<>]*text/(?:template|markdown)")
_ENTITY = re.compile(r"&(?:[A-Za-z]{2,10}|#\d{1,7}|#x[\da-fA-F]{1,6});")
_LINE_BREAK = re.compile(r"<br\s*/?>")
_MARKDOWN_ESCAPE = re.compile(r"\\[\\_*]")
_DOUBLED = re.compile(r"\\\\.", re.S)
_SINGLE_COMMAND = re.compile(r"(?<!\\)\\[A-Za-z]")
_DOUBLED_COMMAND = re.compile(r"\\\\[A-Za-z]{3}")
_BACKSLASH_PAIR = re.compile(r"\\\\")
_MATHS_COMMENT = re.compile(r"\\.|(?<!\d)(?<!\d )%[^\n]*")  # Outside TeX, 95% is a number.
_STAND_INS = (
    (re.compile(r"<h[1-6]\b", re.I), "\n# "),
    (re.compile(r"</(?:p|li|h[1-6]|td|tr)\b", re.I), "\n\n"),
    (re.compile(r"</?em>"), "_"),  # What Markdown made of two subscripts.
)
_WHOLE_TEX = re.compile(r"^[ \t]*\\(?:documentclass|begin\{document\})", re.M)
_WHOLE_HTML = re.compile(r"\s*<(?:!doctype|html)\b", re.I)


@dataclass(frozen=True)
class Format:
    hidden: str  # The pattern of what is neither prose nor maths.
    unescape: Callable[[Traced], Traced]
    mask_blocks: Callable[[str, Markers], str] | None = None
    is_tex: bool = False  # If True, every unescaped dollar sign delimits maths.

    def mask_text(self, text: str) -> tuple[str, Markers]:
        """Return `text` with placeholders for its code and comments, and the marked regions."""
        markers: Markers = {}
        text = re.sub(f"[{CODE}{COMMENT}{MARKER}]", " ", text)
        if self.mask_blocks:
            text = self.mask_blocks(text, markers)
        replace = partial(_mask_match, markers=markers)
        text = re.sub(self.hidden, replace, text, flags=re.X | re.S | re.M | re.I)
        return mask_skipped_text(text, markers, self.is_tex), markers


def _mask_match(match: re.Match[str], markers: Markers) -> str:
    kind, text = match.lastgroup, match[0]
    if kind == "kept":
        return text if text[0] == "\\" else mask(text, COMMENT)
    if DIRECTIVE.match(text.lstrip()):
        return text
    if any(name.startswith("no_") and found == "" for name, found in match.groupdict().items()):
        return mark_unclosed(markers, match.start(), text)
    if kind == "wrapped":
        return _replace_delimited(match)
    if kind == "markup":
        return pad(next((new for tag, new in _STAND_INS if tag.match(text)), ""), len(text))
    placeholder = CODE if kind in ("code", "chunk", "span", "listing") else COMMENT
    if action := _select_action(match):
        return mark_region(markers, match.start(), text, action, placeholder)
    return mask(text, placeholder)


def _select_action(match: re.Match[str]) -> Include | str | None:
    """Return the include that a hidden region requests, or the reason to report the region."""
    kind, text = match.lastgroup, match[0]
    if kind == "include":
        groups = match.groupdict().items()
        name = next(value for key, value in groups if key.startswith("file_") and value)
        return Include((name.strip("\"' "),), (".md",))
    if kind == "chunk" or (kind == "span" and text.startswith("`r ")):
        return parse_chunk_include(text) or explain_chunk_maths(text)
    if kind == "code" and _RENDERED_CODE.match(text) and contains_delimited_maths(text):
        return "this block is read as code, so its formulas were not checked"
    if kind == "span" and contains_delimited_maths(text):
        return "this formula is inside backticks, so it was read as code and not checked"
    if kind == "rendered" and (text[:2].lower() != "<m" or _has_mathml_relation(text)):
        return "this formula is MathML or an image, with no TeX source to check"
    return None


def _has_mathml_relation(element: str) -> bool:
    text = html.unescape(re.sub("<[^<>]*>", " ", element))
    return contains_relation(text) or not text.strip()


def _replace_delimited(wrapped: re.Match[str]) -> str:
    """The maths in a wrapper, with delimiters in the wrapper's place."""
    groups = wrapped.groupdict().items()
    name = next(name for name, text in groups if name.startswith("tex_") and text is not None)
    before = wrapped.string[wrapped.start() : wrapped.start(name)]
    after = wrapped.string[wrapped.end(name) : wrapped.end()]
    left, right = (r"\[", r"\]") if re.search("display|block|<div|<pre", before) else (r"\(", r"\)")
    if len(after) < len(right):
        left = right = "$"
    return pad(left, len(before)) + wrapped[name] + pad(right, len(after))


def _unescape_html(maths: Traced) -> Traced:
    maths = maths.replace(_LINE_BREAK, " ").replace(_ENTITY, html.unescape)
    return maths.replace(_MATHS_COMMENT, lambda text: "" if text[0] == "%" else text)


def _unescape_markdown(maths: Traced) -> Traced:
    """Undo what authors write to get maths past Markdown: `\\_`, and doubled backslashes."""
    if _DOUBLED_COMMAND.search(maths.text) and not _SINGLE_COMMAND.search(maths.text):
        maths = maths.replace(_BACKSLASH_PAIR, "\\")
    elif r"\left\\{" in maths.text or (r"\\}" in maths.text and r"\\{" in maths.text):
        maths = maths.replace(_DOUBLED, lambda text: text[1:] if text[2] in "{}" else text)
    maths = maths.replace(_MARKDOWN_ESCAPE, lambda text: text if text[1] == "\\" else text[1])
    return _unescape_html(maths)


TEX = Format(_TEX, lambda maths: maths, is_tex=True)
HTML = Format(_PAGE, _unescape_html)
MARKDOWN = Format(_MARKDOWN, _unescape_markdown, partial(mask_blocks, has_indented_code=True))
TEXT = Format(_TEXT, _unescape_markdown, partial(mask_blocks, has_indented_code=False))

_BY_SUFFIX = {
    **dict.fromkeys((".tex", ".ltx", ".latex", ".rnw", ".snw", ".rtex"), TEX),
    **dict.fromkeys((".md", ".markdown", ".mdx", ".rmd", ".rmarkdown", ".qmd"), MARKDOWN),
    **dict.fromkeys((".html", ".htm", ".xhtml"), HTML),
}
SUFFIXES = frozenset({*_BY_SUFFIX, ".ipynb", ".txt"})
UNSUPPORTED_FORMATS = {
    ".typ": "Typst",
    **dict.fromkeys((".rst", ".rest"), "reStructuredText"),
    **dict.fromkeys((".adoc", ".asciidoc"), "AsciiDoc"),
    ".org": "Org",
    ".lyx": "LyX",
    ".tm": "TeXmacs",
    **dict.fromkeys((".texi", ".texinfo"), "Texinfo"),
    **dict.fromkeys((".wiki", ".mediawiki"), "MediaWiki"),
    ".textile": "Textile",
    ".ptx": "PreTeXt",
    ".mml": "MathML",
    ".xml": "XML",
    ".rd": "R documentation",
    ".nb": "Mathematica",
    ".mlx": "MATLAB Live Script",
    **dict.fromkeys((".docx", ".doc"), "Word"),
    **dict.fromkeys((".pptx", ".ppt"), "PowerPoint"),
    **dict.fromkeys((".odt", ".odp"), "OpenDocument"),
    ".pages": "Pages",
    ".rtf": "RTF",
    ".epub": "EPUB",
    ".pdf": "PDF",
    ".ps": "PostScript",
    ".dvi": "DVI",
}
# The suffix that a text implies by its content, for standard input and `.txt` files.
_SIGNATURES = {
    ".pdf": re.compile(r"\A%PDF-"),
    ".rtf": re.compile(r"\A\{\\rtf"),
    ".lyx": re.compile(r"\A#LyX "),
    ".typ": re.compile(
        r'^#(?:(?:set|show) [\w.]+[(:]|show:|import "[^"\n]*(?:\.typ"|@preview))', re.M
    ),
    ".rst": re.compile(r"^\.\. math::|:math:`", re.M),
    ".adoc": re.compile(r"^\[(?:stem|latexmath|asciimath)\]$|\b(?:stem|latexmath):\[", re.M),
}


def describe_unsupported_format(name: str, text: str = "") -> str | None:
    """Return why the file `name` is not read, if its suffix or `text` shows another format."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in (*_BY_SUFFIX, ".ipynb", *UNSUPPORTED_FORMATS):
        suffix = next((key for key, pattern in _SIGNATURES.items() if pattern.search(text)), "")
    if suffix not in UNSUPPORTED_FORMATS:
        return None
    return f"{name} was not read: the {UNSUPPORTED_FORMATS[suffix]} format is not supported"


def validate_format(name: str, text: str = "") -> None:
    if reason := describe_unsupported_format(name, text):
        hint = "convert it to LaTeX, Markdown or HTML with TeX formulas, for example with Pandoc"
        raise DeriveError(reason, hint=hint)


def detect_format(text: str, suffix: str = "", default: Format = TEXT) -> Format:
    """Select the format by `suffix`, or else by the preamble of a complete document."""
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if _WHOLE_HTML.match(text):
        return HTML
    return TEX if _WHOLE_TEX.search(text) and "```" not in text else default
