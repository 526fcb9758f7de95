"""The ways in which an author defines a macro: in TeX, or in MathJax's configuration."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from derive import limits

DEFINERS = (
    r"\\(?:(?:new|renew|provide)command|DeclareRobustCommand|(?:re)?newenvironment|[gex]?def|let"
    r"|(?:New|Renew|Provide|Declare)DocumentCommand"
    r"|DeclareMathOperator|DeclarePairedDelimiter)(?![A-Za-z])"
)

_COMMAND = r"\\(?:[A-Za-z@]+|.)"
_NAME = rf"\*?\s*\{{?\s*(?P<name>{_COMMAND})\s*\}}?"
_COUNTS = r"\s*(?:\[\s*(?P<count>\d)\s*\])?\s*(?:\[(?P<default>[^\]]{0,200})\])?"
_ITEM = re.compile(rf"\s*({_COMMAND}|.)", re.S)
_BRACE = re.compile(r"\\.|[{}]", re.S)
_CONFIGURATION = re.compile(r"\b[Mm]acros[\"']?\s*:\s*\{")
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')"""
_ENTRY = re.compile(
    rf"""(?:[\s,]|//[^\n]*)*+["']?\\*(?P<name>[A-Za-z]+)["']?\s*:\s*\[?\s*(?P<body>{_STRING})
    (?:\s*,\s*(?P<count>\d)(?:\s*,\s*(?P<default>{_STRING}))?)?\s*\]?""",
    re.X,
)
_MYST_MAPPING = re.compile(r"---\n(?:(?!---|math:).*\n)*+math:[ ]*\n(?P<entries>(?:[ ].*\n)+)")
_MYST_ENTRY = re.compile(r"""^[ ]+["']?\\+(?P<name>[A-Za-z]+)["']?:[ ]+(?P<body>.*\S)""", re.M)


@dataclass(frozen=True)
class Macro:
    body: str
    # One entry for each argument: the token that ends it, or "" if it is one token or group.
    arguments: tuple[str, ...] = ()
    default: str | None = None  # Makes the first argument optional.
    alias: bool = False  # The body is a command, with the meaning that it had at the time.


Definitions = dict[str, Macro]


def read_definition(text: str, at: int) -> tuple[Definitions, int]:
    """What the command at `at` defines, and where it ends. A broken one defines nothing."""
    for head, group_count, build in _FORMS:
        if match := head.match(text, at):
            groups, end = [], match.end()
            for _ in range(group_count):
                if (found := _group(text, end)) is None:
                    return {}, match.end()
                groups.append(found[0])
                end = found[1]
            return build(match, *groups), end
    return {}, at + 1


def read_configured_macros(text: str) -> Iterator[tuple[str, Macro]]:
    """The entries of `macros: {…}` in a MathJax or KaTeX configuration."""
    for configuration in _CONFIGURATION.finditer(text):
        at = configuration.end()
        while entry := _ENTRY.match(text, at):
            body, at = _unquote(entry["body"]), entry.end()
            count = int(entry["count"] or max(re.findall(r"#(\d)", body), default=0))
            default = entry["default"] and _unquote(entry["default"])
            yield "\\" + entry["name"], Macro(body, ("",) * count, default)


def find_myst_macros(text: str) -> Iterator[tuple[str, Macro]]:
    """Yield the entries of the `math:` mapping in MyST front matter."""
    mapping = _MYST_MAPPING.match(text)
    for entry in _MYST_ENTRY.finditer(mapping["entries"] if mapping else ""):
        body = entry["body"]
        body = _unquote(body) if body[0] == '"' else body.strip("'")
        count = int(max(re.findall(r"#(\d)", body), default=0))
        yield "\\" + entry["name"], Macro(body, ("",) * count)


def _unquote(string: str) -> str:
    return re.sub(r"\\([\\\"'])", r"\1", string[1:-1])


def _group(text: str, at: int) -> tuple[str, int] | None:
    item = _ITEM.match(text, at)
    if item is None or item[1] != "{":
        return item and (item[1], item.end())
    depth = 1
    for brace in _BRACE.finditer(text, item.end(), at + limits.FORMULA_CHARACTERS):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return text[item.end() : brace.start()], brace.end()
    return None


def _read_counted_macro(head: re.Match[str], body: str) -> Macro:
    return Macro(body, ("",) * int(head["count"] or 0), head["default"])


def _read_environment(head: re.Match[str], opening: str, closing: str) -> Definitions:
    name = head["name"]
    return {
        rf"\begin{{{name}}}": _read_counted_macro(head, opening),
        rf"\end{{{name}}}": Macro(closing),
    }


def _read_primitive(head: re.Match[str], body: str) -> Definitions:
    _, *endings = re.split(r"#\d", head["parameters"])
    return {head["name"]: Macro(body, tuple(ending.strip() for ending in endings))}


def _read_operator(head: re.Match[str], body: str) -> Definitions:
    return {head["name"]: Macro(rf"\operatorname{{{body}}}")}


def _read_delimiters(head: re.Match[str], left: str, right: str) -> Definitions:
    return {head["name"]: Macro(rf"\left{left} #2 \right{right} ", ("", ""), default="")}


def _build_document_command(head: re.Match[str], signature: str, body: str) -> Definitions:
    """Define an xparse command. A signature other than `O{…}` and `m` defines nothing."""
    match = re.fullmatch(r"\s*(?:O\{(?P<default>[^{}]*)\})?(?P<required>[m\s]*)", signature)
    if match is None:
        return {}
    count = match["required"].count("m") + (match["default"] is not None)
    return {head["name"]: Macro(body, ("",) * count, match["default"])}


# How each form starts, how many groups follow, and what it makes of them.
_FORMS: list[tuple[re.Pattern[str], int, Callable[..., Definitions]]] = [
    (re.compile(rf"\\[A-Za-z]+?DocumentCommand{_NAME}"), 2, _build_document_command),
    (
        re.compile(rf"\\[A-Za-z]+?[cC]ommand{_NAME}{_COUNTS}"),
        1,
        lambda head, body: {head["name"]: _read_counted_macro(head, body)},
    ),
    (
        re.compile(rf"\\(?:re)?newenvironment\*?\s*\{{(?P<name>[\w*]+)\}}{_COUNTS}"),
        2,
        _read_environment,
    ),
    (
        re.compile(rf"\\[gex]?def\s*(?P<name>{_COMMAND})(?P<parameters>[^{{}}\n]{{0,80}})"),
        1,
        _read_primitive,
    ),
    (re.compile(rf"\\DeclareMathOperator{_NAME}"), 1, _read_operator),
    (re.compile(rf"\\DeclarePairedDelimiter{_NAME}"), 2, _read_delimiters),
    (
        re.compile(rf"\\let\s*(?P<name>{_COMMAND})\s*=?"),
        1,
        lambda head, body: {head["name"]: Macro(body, alias=True)},
    ),
]
