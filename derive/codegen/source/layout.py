"""Source formatting: escaped literals and comments, and line wrapping."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping

WIDTH = 100
_INDENT = "    "
_TOKENS = re.compile(r'"(?:\\.|[^"\\])*"|[()\[\]{}]|, | (?=[-+*/&|@] )')
# Where a line breaks, from the most natural place to the least.
_BREAKS = (",", "&|", "+-", "*/@")


def quote(text: str) -> str:
    """Return `text` as a string literal, with quotes and non-printable characters escaped."""
    return "".join(map(_escape_character, json.dumps(text, ensure_ascii=False)))


def format_dict(values: Mapping[str, str]) -> str:
    return f"{{{', '.join(f'{quote(name)}: {text}' for name, text in values.items())}}}"


def format_docstring(lines: Iterable[str]) -> str:
    rows = (row.replace("\\", "\\\\").replace('"', '\\"') for row in _wrap_paragraphs(lines))
    return '"""' + "\n".join("".join(map(_escape_character, row)) for row in rows) + '\n"""'


def format_comment(lines: Iterable[str], marker: str) -> str:
    """Return `lines` as comments that start with `marker`, without control characters."""
    plain = ("".join(each if each.isprintable() else " " for each in line) for line in lines)
    return "\n".join(f"{marker} {row}".rstrip() for row in _wrap_paragraphs(plain))


def _wrap_paragraphs(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        indent = line[: len(line) - len(line.lstrip())]
        yield from textwrap.wrap(line, WIDTH - 12, subsequent_indent=indent * 2) or [""]


def indent_lines(lines: Iterable[str]) -> list[str]:
    return [_INDENT + line if line else "" for line in lines]


def format_source(lines: Iterable[str]) -> str:
    """Join and wrap `lines`, and collapse consecutive blank lines."""
    text = "\n".join(*wrap_statement(line).split("\n") for line in lines)
    return re.sub(r":\n\n+", ":\n", re.sub(r"\n{3,}", "\n\n", text)).strip("\n") + "\n"


def wrap_statement(line: str) -> str:
    """Break `line` inside brackets until it fits `WIDTH`."""
    text = line.lstrip()
    indent = line[: len(line) - len(text)]
    if len(line) <= WIDTH or text.startswith(("#", '"""')):
        return line
    statement = re.fullmatch(r"(return |[\w, ()]+ = )(.*)", text)
    if statement:
        head, value = statement.groups()
        if len(indent + head) > WIDTH - 30 and "," in head:
            return "\n".join(_expand_brackets(f"({head[:-3]})", indent)) + f" = {value}"
        if any(_split(value, signs)[1:] for signs in _BREAKS):
            text = f"{head}({value})"
    return "\n".join(_expand_brackets(text, indent))


def _wrap_expression(text: str, indent: str) -> Iterator[str]:
    """Yield the wrapped lines of an expression that is already inside brackets."""
    if len(indent + text) <= WIDTH:
        yield indent + text
        return
    for signs in _BREAKS:
        if len(parts := _split(text, signs)) > 1:
            parts[-1] += "," * (signs == ",")
            for part in parts:
                yield from _wrap_expression(part, indent)
            return
    if quoted := re.fullmatch(r'"((?:\\.|[^"\\])*)"(,?)', text):
        rows = re.findall(rf"(?:.{{1,{max(WIDTH - len(indent) - 4, 20)}}}(?: |$)|\S+ ?)", quoted[1])
        yield from (f'{indent}"{row}"' for row in rows[:-1])
        yield f'{indent}"{rows[-1]}"{quoted[2]}'
        return
    yield from _expand_brackets(text, indent)


def _expand_brackets(text: str, indent: str) -> Iterator[str]:
    """Yield `text` with the contents of its longest outermost bracket on separate lines."""
    marks = [token.start() for token, depth in _scan(text) if depth == 0 and token[0] in "([{}])"]
    spans = list(zip(marks[::2], marks[1::2], strict=True))
    if not spans:
        yield indent + text
        return
    start, end = max(spans, key=lambda span: span[1] - span[0])
    yield indent + text[: start + 1]
    yield from _wrap_expression(text[start + 1 : end], indent + _INDENT)
    yield indent + text[end:]


def _split(text: str, signs: str) -> list[str]:
    """Split `text` at the outermost operators that are among `signs`."""
    cuts = [
        token.end()
        for token, depth in _scan(text)
        if depth == 0
        and token[0] in (", ", " ")
        and token.start() > 1
        and ("," if token[0] == ", " else text[token.end()]) in signs
    ]
    return [text[a:b].rstrip() for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def _scan(text: str) -> Iterator[tuple[re.Match[str], int]]:
    depth = 0
    for token in _TOKENS.finditer(text):
        depth -= token[0] in ")]}"
        yield token, depth
        depth += token[0] in "([{"


def _escape_character(character: str) -> str:
    return character if character.isprintable() else character.encode("unicode_escape").decode()
