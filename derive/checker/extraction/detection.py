"""Detection of maths in text that extraction did not turn into a formula.

These patterns only decide whether a region is reported as unchecked. They never affect a verdict.
"""

import re
from collections.abc import Iterator

from derive.errors import Span

_RELATION = r"(?:=|[≈≤≥≠∝]|\\(?:leq?|geq?|neq?|approx|propto|equiv|sim)(?![A-Za-z]))"
_BODY = rf"(?=[^$]{{0,2000}}?(?:{_RELATION}|[<>]))"
_DELIMITED = re.compile(
    rf"""\$\${_BODY}
      | (?<![\w)\]\\$])\${_BODY}(?:[^\s${{(][^$]{{0,2000}}+(?<!\s)|(?=[^$]{{0,200}}[\\^])[^$]++)
        \$(?![\w{{(])
      | \\\((?={_BODY}.{{1,2000}}?\\\)) | \\\[(?={_BODY}.{{1,2000}}?\\\])
      | \\begin\{{(?:equation|align|gather|multline|eqnarray|flalign|displaymath|split)
      | (?:\{{math\}}|:math:)` | \.\.[ ]math:: | ```\{{?math""",
    re.X | re.S,
)
_HAS_RELATION = re.compile(rf"(?<![=!<>-]){_RELATION}(?![=>\"'])")
_MATHS_SYNTAX = re.compile(
    r"""\\(?:[dt]?frac|sum|prod|int|partial|nabla|sqrt|log|ln|exp|cdot|times|binom|hat|bar|left
          |math(?:bb|bf|cal|rm)|alpha|beta|gamma|lambda|mu|sigma|theta|pi)(?![A-Za-z])
      | [\w)}]\^[\w{(\\-]
      | (?<![\w)\]\\])\$(?:(?![\d\s])[^$=]{1,80}=|[^$=]{1,80}=(?![^$]*?\b[A-Za-z]{3,}[ .,]))
      | \\[(\[]""",
    re.X,
)
_INNER_ENVIRONMENT = re.compile(r"\\begin\s*\{(?:\w*array|\w*cases|equation|align\w*)\*?\}")
_GROUP_TOKEN = re.compile(
    r"""(?P<bracket>(?!\A)[(\[]|\\\{|(?:[_^]|\\(?:underset|overset|stackrel|substack))\s*\{)
      | (?P<brace>[{(\[]) | (?P<closer>[)\]}]|\\\}) | \\. | =""",
    re.X | re.S,
)
_CAPTION = re.compile(r"\b(?:fig|tbl)[.-]cap\b.*")
_VERBATIM_OUTPUT = re.compile(r"""\b(?:results|output)\s*[=:]\s*["']?(?:asis|tex)\b""")
_LINE = re.compile(r"[^\n]+")
_URL = re.compile(r"https?://\S+")
_DRAWING = re.compile(r"\\(?:draw|fill|filldraw|path|node|addplot|foreach|pgf\w+|tikz\w*|ps\w+)\b")


def contains_delimited_maths(text: str) -> bool:
    """Return whether `text` has a delimited formula with a relation operator."""
    return _DELIMITED.search(text) is not None


def contains_relation(text: str) -> bool:
    return _HAS_RELATION.search(text) is not None


def has_unbracketed_equality(formula: str) -> bool:
    r"""Return whether `formula` has an `=` that is not in an index, an argument or an event.

    It is true for `\underbrace{a = b}`, and false for `\sum_{i=1}^n` and `P(X = 1)`.
    """
    if formula.strip(" .,;") in ("=", ":=", "&="):
        return False
    is_bracket: list[bool] = []  # One entry for each open group.
    for token in _GROUP_TOKEN.finditer(formula):
        if token.lastgroup in ("bracket", "brace"):
            is_bracket.append(token.lastgroup == "bracket")
        elif token.lastgroup == "closer":
            del is_bracket[-1:]
        elif token[0] == "=" and not any(is_bracket):
            return True
    return False


def explain_chunk_maths(chunk: str) -> str | None:
    """Return why a code chunk is reported, if it typesets maths in a caption or as its output."""
    typeset = chunk if _VERBATIM_OUTPUT.search(chunk) else "\n".join(_CAPTION.findall(chunk))
    if contains_delimited_maths(typeset):
        return "formulas in the caption or the output of a code chunk are not checked"
    return None


def _is_equation_line(line: str) -> bool:
    if _INNER_ENVIRONMENT.search(line):
        return True
    if not contains_relation(line) or _DRAWING.search(line):
        return False
    text = _URL.sub("", line)
    return contains_relation(text) and _MATHS_SYNTAX.search(text) is not None


def find_undelimited_maths(prose: str) -> Iterator[Span]:
    """Yield the first line of each paragraph of `prose` that looks like an equation."""
    previous_end: int | None = None
    for line in _LINE.finditer(prose):
        if _is_equation_line(line[0]):
            if previous_end is None or "\n\n" in prose[previous_end : line.start()]:
                yield Span(*line.span())
            previous_end = line.end()
