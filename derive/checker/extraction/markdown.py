"""Masking of Markdown's block structure: code, directives and front matter.

A block is hidden without a report only if its author marked it as code. A block that is code by
indentation alone, or whose directive is unknown, is reported if it contains maths.
"""

import re
from functools import cache
from itertools import accumulate, pairwise

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token
lazy from mdit_py_plugins.admon import admon_plugin
lazy from mdit_py_plugins.colon_fence import colon_fence_plugin
lazy from mdit_py_plugins.deflist import deflist_plugin
lazy from mdit_py_plugins.footnote import footnote_plugin
lazy from mdit_py_plugins.front_matter import front_matter_plugin

from derive import limits
from derive.checker.extraction.detection import (
    contains_delimited_maths,
    contains_relation,
    explain_chunk_maths,
)
from derive.checker.extraction.includes import parse_chunk_include
from derive.checker.extraction.masks import (
    CODE,
    COMMENT,
    Include,
    Markers,
    mark_region,
    mark_unclosed,
    mask,
    pad,
)

_BLOCK_SYNTAX = re.compile(r"```|~~~|:::|\A---|^[ >]*(?:    |\t)", re.M)
_MATHS_INFO = re.compile(r"(?:\{\s*\.?)?(?:math|katex)(?:\s*\}|\s|$)")
_DIRECTIVE_INFO = re.compile(r"\{(?P<name>[=\w:-]+)(?P<options>[^}]*)\}?\s*(?P<argument>.*)")
_PROSE_DIRECTIVE = re.compile(
    r"=latex|=tex|=html|raw|prf:\w+|admonition|note|tip|hint|important|warning|danger|error"
    r"|dropdown|(?:exercise|solution)(?:-start|-end)?|theorem|lemma|proof|definition|example"
    r"|proposition|corollary|conjecture|hypothesis|remark|asis|block2?|margin|sidebar|aside|toggle"
    r"|card|tab-set|tab-item|tabbed|grid(?:-item(?:-card)?)?|seealso|caution|attention|topic"
    r"|epigraph|container|div|only|figure(?:-md)?|(?:list-|csv-)?table|glossary"
)
_CODE_DIRECTIVE = re.compile(
    r"code(?:-block|-cell)?|sourcecode|literalinclude|r|python|julia|ojs|bash|sh|sql|stan|rcpp|js"
    r"|css|mermaid|dot|tikz|verbatim|comment",
    re.I,
)
_MATHS_LANGUAGES = ("latex", "tex", "asciimath")  # Some renderers typeset these fences.
_OPTION = re.compile(r"[\s>]*:[\w-]+:(?:\s|$)")
_INCLUDE_RANGE = re.compile(r"^\s*:?(?:(?:start|end)-\w+|lines):", re.M)
_INCLUDE_AS_CODE = re.compile(r"^\s*:?(?:literal|code):", re.M)
_HEADER_FILE = re.compile(r"(?<![\w./:-])[\w./-]+\.(?:tex|sty|html)\b")
# Markers with no parser plugin: Pandoc's fancy and example lists, and MkDocs' content tabs.
_FANCY_MARKER = re.compile(
    r"^(?P<indent>[ \t>]*+)(?:\((?:\d+|@[\w-]*|[A-Za-z#]|[ivxlIVXL]+)\)"
    r"|(?:[A-Za-z#]|[ivxlIVXL]+|@[\w-]*)[.)])[ \t]+(?=\S)",
    re.M,
)
# knitr ends a chunk at its closing fence, even if the chunk's lines leave the enclosing list item.
_INDENTED_CHUNK = re.compile(
    r"^(?P<indent>[ \t]++)```[ ]*\{(?:r|python|tikz)\b.*(?:\n(?![ \t]*```).*)*+\n[ \t]*```[ \t]*$",
    re.M,
)
_PARAGRAPH = re.compile(r"^.+(?:\n.+)*", re.M)
_TAB_MARKER = re.compile(r'^([ \t>]*+)===[+!]? "', re.M)
_HTML_CONTAINER = re.compile(r"<(/?)(?:div|details|center|section|blockquote|li|td|figure)\b")
_TILDES = re.compile(r"~~~[~ ]*")
_DISPLAY_DELIMITER = re.compile(r"\\\\|\$\$|\\begin\{|\\end\{|\\\[|\\\]")


def mask_blocks(text: str, markers: Markers, has_indented_code: bool) -> str:
    """Mask the code blocks of `text`, and replace each `math` fence by display delimiters."""
    if not _BLOCK_SYNTAX.search(text):
        return text
    masker = _BlockMasker(_remove_pauses(text.split("\n")), markers, has_indented_code)
    masker.mask_content("\n".join(masker.lines), 0, 0)
    characters = list("\n".join(masker.lines))
    for index in masker.row_breaks:
        characters[index : index + 2] = r"\\"
    return "".join(characters)


@cache
def _build_parser(has_indented_code: bool, has_colon_fences: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * limits.NESTING_DEPTH})
    parser.use(front_matter_plugin).use(deflist_plugin).use(admon_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False)
    if has_colon_fences:
        parser.use(colon_fence_plugin)
    return parser.disable(["inline", "reference"] + ["code"] * (not has_indented_code))


def _normalize_markers(text: str) -> str:
    """Rewrite container markers to ones that the parser knows. Only line numbers are preserved."""

    def build_bullet(marker: re.Match[str]) -> str:
        return marker["indent"] + "-".ljust(min(4, len(marker[0]) - len(marker["indent"])))

    def indent_chunk(chunk: re.Match[str]) -> str:
        return re.sub(r"\n[ \t]*", "\n" + chunk["indent"], chunk[0])

    def escape_tildes(paragraph: re.Match[str]) -> str:
        lines, start = paragraph[0].split("\n"), 0
        for index, line in enumerate(lines):
            is_candidate = "~~~" in line and line.strip("~ \t")
            if is_candidate and start < limits.FORMULA_CHARACTERS:
                is_in_display = _is_display_open(paragraph[0][:start], False)
                lines[index] = line.replace("~~~", "x~~", 1) if is_in_display else line
            start += len(line) + 1
        return "\n".join(lines)

    if "~~~" in text:  # Inside a display, tildes at the start of a row are spaces, not a fence.
        text = _PARAGRAPH.sub(escape_tildes, text)
    text = re.sub(r"\A---(?=[ -]*\n[ \t]*\n)", "***", text)  # A thematic break, not front matter.
    text = _INDENTED_CHUNK.sub(indent_chunk, text)
    return _TAB_MARKER.sub(r'\1!!! tab "', _FANCY_MARKER.sub(build_bullet, text))


class _BlockMasker:
    def __init__(self, lines: list[str], markers: Markers, has_indented_code: bool) -> None:
        self.lines = lines
        self.line_starts = [0, *accumulate(len(line) + 1 for line in lines)]
        self.markers = markers
        self.has_indented_code = has_indented_code
        self.parent_closers = [-1]  # The line indices of the enclosing directives' closing fences.
        self.row_breaks: list[int] = []  # Indices of two blank characters to replace by `\\`.

    def mask_content(self, content: str, offset: int, depth: int) -> None:
        """Mask the blocks of `content`, a dedented copy of the lines from index `offset` on."""
        if depth > limits.NESTING_DEPTH or not _BLOCK_SYNTAX.search(content):
            return
        # Pandoc's `::: name` divs nest with equal fences, so only MyST's form enables the plugin.
        parser = _build_parser(self.has_indented_code, ":::{" in content.replace(":::{.", ""))
        previous, is_in_display, element_depth = offset, False, 0
        for token in parser.parse(_normalize_markers(content) + "\n"):
            if not token.map:
                continue
            first, last = (min(offset + index, len(self.lines)) for index in token.map)
            if token.type == "fence" and first == self.parent_closers[-1]:
                continue
            if token.type == "front_matter":
                self._mark_header_files(first, last)
            if token.type not in ("fence", "colon_fence", "code_block"):
                continue
            prose = "\n".join(self.lines[previous:first])
            is_in_display = _is_display_open(prose, is_in_display)
            element_depth += sum(-1 if slash else 1 for slash in _HTML_CONTAINER.findall(prose))
            if token.type != "code_block":
                self._mask_fence(token, first, last, depth)
                previous, is_in_display = last, False
            elif is_in_display or element_depth > 0:
                previous = first
                if not is_in_display:
                    self.mask_content(token.content, first, depth + 1)
            else:
                reason = "this block is indented as code, so its formulas were not checked"
                has_maths = contains_delimited_maths(token.content)
                self._mask_lines(first, last, reason if has_maths else None)
                previous = last

    def _mask_lines(self, first: int, last: int, action: Include | str | None = None) -> None:
        line = self.lines[first]
        self.lines[first:last] = [mask(line, CODE) for line in self.lines[first:last]]
        if action:
            start = self.line_starts[first]
            self.lines[first] = mark_region(self.markers, start, line, action, CODE)

    def _mark_header_files(self, first: int, last: int) -> None:
        """Load the macros of the files that front matter names, as `include-in-header` does."""
        if names := _HEADER_FILE.findall("\n".join(self.lines[first:last])):
            self._mask_lines(first, first + 1, Include(tuple(names), kind="package"))

    def _mask_fence(self, token: Token, first: int, last: int, depth: int) -> None:
        info = token.info.strip()
        is_closed = first + 1 + token.content.count("\n") < last
        body_end = last - is_closed
        directive = _DIRECTIVE_INFO.match(info)
        name = directive["name"] if directive else ""
        is_container = token.type == "colon_fence" and not _CODE_DIRECTIVE.fullmatch(name)
        # knitr starts a chunk at every chunk header, so a bare fence before one is a stray closer.
        is_container |= not info and f"\n{token.markup}{{" in token.content
        if _MATHS_INFO.match(info) and is_closed:
            self._delimit_maths(token, first, body_end)
        elif directive and name == "include":
            self._mask_lines(first, last, _parse_include(directive["argument"], token.content))
        elif is_container or _PROSE_DIRECTIVE.fullmatch(name):
            include = parse_chunk_include(self.lines[first])
            title = directive["argument"] if directive else ""
            self._keep_suffix(first, "", title)
            if include:
                self._mask_lines(first, first + 1, include)
            if is_closed:
                self.lines[body_end] = pad("", len(self.lines[body_end]))
            self._mask_options(first + 1, body_end)
            # A nested chunk with an equal fence shares the closing fence of its parent.
            closer = token.markup if is_closed and token.type == "fence" else ""
            self.parent_closers.append(body_end)
            self.mask_content(token.content + closer, first + 1, depth + 1)
            self.parent_closers.pop()
        elif _MATHS_INFO.match(info):
            self._mask_lines(first, last, f"this {token.markup}{info} is never closed")
        elif not is_closed:
            text = "\n".join(self.lines[first:last])
            masked = mark_unclosed(self.markers, self.line_starts[first], text)
            self._mask_lines(first, last)
            self.lines[first] = masked[: len(self.lines[first])]
        else:
            chunk = "\n".join(self.lines[first:last])
            include = parse_chunk_include(chunk) if name.lower() == "r" else None
            reason = explain_chunk_maths(chunk) or _explain_hidden_maths(token, name)
            self._mask_lines(first, last, include or reason)

    def _keep_suffix(self, index: int, delimiter: str, suffix: str) -> None:
        """Replace the line at `index` by `delimiter`, except for its last words, `suffix`."""
        line = self.lines[index]
        length = line.rindex(suffix) if suffix and suffix in line else len(line)
        self.lines[index] = pad(delimiter, length) + line[length:]

    def _mask_options(self, first: int, last: int) -> int:
        """Mask a directive's `:key: value` lines or YAML block, and return the next line index."""
        end = first
        stripped = [line.strip(" \t>") for line in self.lines[first:last]]
        if stripped[:1] == ["---"] and "---" in stripped[1:]:
            end += stripped.index("---", 1) + 1
        while end < last and _OPTION.match(self.lines[end]):
            end += 1
        for index in range(first, end):
            if not contains_delimited_maths(self.lines[index]):
                self.lines[index] = mask(self.lines[index], COMMENT)
        return end

    def _delimit_maths(self, token: Token, first: int, closing_index: int) -> None:
        body_start = self._mask_options(first + 1, closing_index)
        body = "\n".join(self.lines[body_start:closing_index]).strip(" \t\n>")
        has_delimiters = body.startswith(("$", r"\[", r"\("))
        left, right = ("", "") if has_delimiters else (r"\[", r"\]")
        is_myst = token.info.strip().startswith("{math}")
        self._keep_suffix(first, left, token.info.strip()[len("{math}") :] if is_myst else "")
        self.lines[closing_index] = pad(right, len(self.lines[closing_index]))
        if is_myst and not has_delimiters and r"\begin" not in body:
            self._separate_equations(body_start, closing_index)

    def _separate_equations(self, first: int, last: int) -> None:
        """Mark each blank line between two equations of a `{math}` directive as a row break."""
        indices = [index for index in range(first, last) if self.lines[index].strip(" \t>")]
        for previous, index in pairwise(indices):
            if index > previous + 1:
                self.row_breaks.append(self.line_starts[previous + 1] - 1)


def _parse_include(argument: str, options: str) -> Include | str | None:
    if _INCLUDE_AS_CODE.search(options):
        return None
    if _INCLUDE_RANGE.search(options):
        return f"{argument} was not read: including a range of its lines is not supported"
    return Include((argument.strip(),))


def _explain_hidden_maths(fence: Token, directive_name: str) -> str | None:
    """Return why the maths in a code fence is reported, or None if the fence is certainly code."""
    language = fence.info.strip()
    if language in _MATHS_LANGUAGES and contains_relation(fence.content):
        return f"this {language} block is read as code; write `math` after the fence to check it"
    if not contains_delimited_maths(fence.content):
        return None
    if directive_name and not _CODE_DIRECTIVE.fullmatch(directive_name):
        return f"the directive {{{directive_name}}} is unknown, so its formulas were not checked"
    if re.search(rf"^[ \t]*{fence.markup}[ ]*[\w{{]", fence.content, re.M):
        return "this code block contains formulas and an opening fence; it may lack a closing fence"
    return None


def _remove_pauses(lines: list[str]) -> list[str]:
    """Slides use a row of tildes for a pause. Unlike a closing fence, it follows a blank line."""
    rows = [index for index, line in enumerate(lines) if line.startswith("~~~")]
    if not all(_TILDES.fullmatch(lines[index]) for index in rows[1::2]):
        rows = [index for index in rows if _TILDES.fullmatch(lines[index])]
    after_blank_count = sum(not lines[index - 1].strip() for index in rows[1::2])
    if len(rows) % 2 or 3 * after_blank_count > len(rows) // 2:
        for index in rows:
            if _TILDES.fullmatch(lines[index]):
                lines[index] = " " * len(lines[index])
    return lines


def _is_display_open(text: str, was_open: bool) -> bool:
    """Return whether a display or an environment is open after `text`. Its rows are not code."""
    is_in_dollars, depth = False, 0
    for delimiter in _DISPLAY_DELIMITER.findall(text):
        is_in_dollars ^= delimiter == "$$"
        depth += (delimiter in (r"\begin{", r"\[")) - (delimiter in (r"\end{", r"\]"))
    return was_open != (is_in_dollars or depth != 0)
