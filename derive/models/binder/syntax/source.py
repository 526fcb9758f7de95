"""The text of a model, split into statements, with comments and markup removed.

Every change keeps the text's length, so that a span means the same position in what the user typed.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial

from derive.errors import DeriveError, Span

MATRIX_PRODUCT = "∙"  # Replaces `@` and `%*%`. The lexer reads it as `*`.

_WRAPPERS = r"(?:align|aligned|equation|gather|gathered|split|eqnarray|displaymath)\*?"
_KEYWORD = (
    r"(?:(?:is|are|an?|with)\s+)*(?:known|unknown|fixed|estimate|data|latent|matrix|integers?)"
)
_IGNORED = re.compile(
    rf"""
    (?<!\\)\#.* | [$\ufeff`] | (?<!\\)\\[()\[\]] | \\(?:begin|end)\{{{_WRAPPERS}\}}
  | \b(?:scipy\.|stats\.|np\.|numpy\.|math\.|torch\.|pm\.|special\.)+(?=[A-Za-z])
  | (?:\\(?:text|mathrm)\s*\{{\s*)(?:iid|i\.i\.d\.?|independent(?:ly)?)\s*\}}(?!\s*\}})
  | (?<![{{\w])(?:iid\b|i\.i\.d\.?|IID\b|independent(?:ly)?\b)
  | \belse\s+0\b | [,;]\s*(?:and\s+)?(?:0|zero),?\s+(?:otherwise|elsewhere)\b
    """,
    re.X,
)
# `x_1, …, x_n are iid N(0, 1)`, in a statement without `~`.
_IID_AS_RELATION = re.compile(
    r"""
    ((?:^|(?<=[;\n]))(?:(?!\\sim\b)[^;\n~∼=\#])*?[\w})]\s+) (?:(?:is|are|be)\s+)?
    (?:iid\b|i\.i\.d\.?|IID\b|\\(?:text|mathrm)\s*\{\s*(?:iid|i\.i\.d\.?)\s*\}) (?:\s+from\b)?
    (?![^;\n]*(?:[~∼]|\\sim\b)) (?=\s*[\\\w][^;\n=]*\()
    """,
    re.X,
)
# `Let x_1, …, x_n be a random sample of size n from a N(0, 1) distribution`.
_SAMPLE_AS_RELATION = re.compile(
    r"""
    \b(?:is|are|be|form|denote)\s+an?\s+(?:iid\s+|i\.i\.d\.\s+|random\s+)?sample\s+
    (?:of\s+size\s+[nNm]\s+)? from(?:\s+(?:an?|the)(?=\s))?\b
    """,
    re.X,
)
_SAMPLE_PROSE = re.compile(
    r"(?:^|(?<=[;\n]))\s*(?i:let|suppose(?:\s+that)?|assume(?:\s+that)?)\s+(?=[\w\\])"
    r"|(?<=\))\s+(?:distribution|population|random\s+variables)\b"
)
_CASES = re.compile(
    r"(\\begin\{d?cases\}|\\left\\\{\s*\\begin\{array\}\{\w*\})(.*?)"
    r"(\\end\{d?cases\}|\\end\{array\}\s*\\right\.)",
    re.S,
)
_ZERO_CASE = re.compile(r"\\\\(?:\[[^]]*\])?\s*0\s*[,&][^&]*?(?:&[^&]*)?$")


def _join_family_name(match: re.Match[str]) -> str:
    """After `~`, `log-normal` is one name and not a difference."""
    return match[1] + match[2] + re.sub(r"[\W_]", "", match[3]).rjust(len(match[3]))


def _rewrite_cases(match: re.Match[str]) -> str:
    """Rewrite one case and "0 otherwise" as a formula and its support, separated by a comma."""
    opening, body, _ = match.groups()
    kept = _ZERO_CASE.sub("", body).rstrip().removesuffix(r"\\")
    if r"\\" not in kept and match.string[: match.start()].rstrip().endswith("="):
        return " " * len(opening) + re.sub(r"[\r\n]", " ", kept).replace("&", ",")
    return r"\begin{cases}".ljust(len(opening)) + body.replace("&", ",") + r"\end{cases}"


def _rewrite_index(match: re.Match[str]) -> str:
    """Write `x[t]` as `x_t`, if t is the index of a drawn or defined variable."""
    is_index = re.search(rf"[\[_{{,]\s*{match[1]}\b[^~∼;\n(]*(?:[~∼=]|\\sim\b)", match.string)
    return f"_{match[1]}" if is_index or match[1] == "i" else match[0]


_REWRITES: tuple[tuple[re.Pattern[str], Callable[[re.Match[str]], str]], ...] = (
    (_SAMPLE_PROSE, lambda match: re.sub(r"[^\n]", " ", match[0])),
    (_SAMPLE_AS_RELATION, lambda match: "~"),
    (_IID_AS_RELATION, lambda match: match[1] + "~"),
    (_IGNORED, lambda match: ""),
    (re.compile(rf"\\(?:text|mathrm)\s*\{{\s*({_KEYWORD})\s*\}}"), lambda match: f" {match[1]}"),
    (re.compile(r"%\*%|@"), lambda match: MATRIX_PRODUCT),
    (re.compile(r"(?<=\s)!="), lambda match: "≠"),
    (re.compile(r"(?<=\w)\[([ijkt])\]"), _rewrite_index),
    # R^+ and its like, which the grammar of formulas has no use for.
    (re.compile(r"(?<=[RNZℝℕℤ}])(?:[_^](?:\+|\{\s*(?:\+\+?|>\s*0)\s*\})|[⁺₊])"), lambda match: "'"),
    (re.compile(r"(?<=\d)\s*\.\.(?!\.)\s*(?=\w)"), lambda match: "…"),
    (
        re.compile(r"(~|∼|\\sim\b)(\s*)([A-Za-z]+(?:[-_ '’]+[A-Za-z]+)+)(?=\s*\()"),
        _join_family_name,
    ),
    (_CASES, _rewrite_cases),
)
_POSITIONAL_LIBRARY_CALL = re.compile(r"~\s*((?:\w+\.)+\w+)\((?!\s*\w+\s*=)")
_OPENERS = ("(", "[", "{", r"\{", r"\begin")
_CLOSERS = (")", "]", "}", r"\}", r"\end")
_STRUCTURE = re.compile(r"\\begin\b|\\end\b|\\\\|\\.|[()\[\]{};\n\r]", re.S)
_UNFINISHED = re.compile(r"[-+*/=~,^]\s*$")


def normalize_source(text: str) -> str:
    if call := _POSITIONAL_LIBRARY_CALL.search(text):
        hint = "name the arguments, as in norm(loc=mu, scale=sigma)"
        message = "positions mean other things in that library than they do here"
        raise DeriveError(message, span=Span(*call.span(1)), hint=hint)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(partial(_pad_replacement, replacement), text)
    return text


def _pad_replacement(replacement: Callable[[re.Match[str]], str], match: re.Match[str]) -> str:
    return replacement(match).ljust(len(match[0]))


def iter_statement_spans(text: str) -> Iterator[Span]:
    """Yield the spans between the semicolons and line breaks that are outside brackets."""
    start = depth = 0
    for mark in _STRUCTURE.finditer(text):
        sign = mark[0]
        depth += (sign in _OPENERS) - (sign in _CLOSERS)
        is_continued = sign in "\n\r" and _UNFINISHED.search(text, start, mark.start())
        if depth <= 0 and sign in (";", "\n", "\r", "\\\\") and not is_continued:
            yield from _iter_trimmed_span(text, start, mark.start())
            start, depth = mark.end(), 0
    yield from _iter_trimmed_span(text, start, len(text))


def _iter_trimmed_span(text: str, start: int, end: int) -> Iterator[Span]:
    stretch = text[start:end]
    if stretch.strip(" \t\r\n.,&"):
        yield Span(start + len(stretch) - len(stretch.lstrip()), start + len(stretch.rstrip()))
