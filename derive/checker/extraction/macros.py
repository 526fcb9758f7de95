"""Expanding an author's macros, as TeX does, but within limits."""

import re
from typing import NamedTuple

from derive import limits
from derive.checker.extraction.definitions import DEFINERS, Macro, read_definition
from derive.checker.extraction.document import Source
from derive.checker.extraction.traced import Traced
from derive.errors import DeriveError, Span

COMMAND = r"\\(?:(?:begin|end)\{[\w*]{1,40}\}|[A-Za-z]+|.)"

_COMMAND = re.compile(COMMAND, re.S)
_TOKEN = re.compile(rf"{COMMAND}|#\d|.", re.S)
_DEFINER = re.compile(DEFINERS)
_INTERNAL_COMMAND = re.compile(r"\\[A-Za-z]*@[A-Za-z]|\\mathchoice\b")
_CONTROL_WORD = re.compile(r"\\[A-Za-z]+")
# Many expansions, each within its own limit, must not add up to a hang either.
_TOKENS_IN_ALL = limits.DOCUMENT_BYTES // 20
_BROKEN_IN_ALL = 200


class _Token(NamedTuple):
    text: str
    origin: Span
    depth: int = 0  # How many expansions made it.
    final: bool = False


class _Excess(Exception):
    """A macro passed a limit: (its token, what it does)."""


class Macros:
    """The macros in force at some point of a document."""

    def __init__(self) -> None:
        self.known: dict[str, Macro] = {}
        self._made = self._broken = 0

    def learn(self, text: str, at: int) -> int:
        """Take in the definition at `at`, and return where it ends."""
        definitions, end = read_definition(text, at)
        self._broken += not definitions
        if self._broken > _BROKEN_IN_ALL:
            raise DeriveError(f"more than {_BROKEN_IN_ALL} macro definitions are never closed")
        for name, macro in definitions.items():
            if _INTERNAL_COMMAND.search(macro.body):
                continue  # The body is typesetting code, so the name keeps its standard meaning.
            if not (text.startswith(r"\providecommand", at) and name in self.known):
                self.known[name] = self.known.get(macro.body, macro) if macro.alias else macro
        return end

    def expand(self, maths: Traced, source: Source) -> Traced:
        """`maths` with its definitions taken in and its macros replaced."""
        maths = self.extract_definitions(maths)
        if not self.known or self.known.keys().isdisjoint(_COMMAND.findall(maths.text)):
            return maths
        try:
            return _joined(self._expand(_tokenize(maths)))
        except _Excess as excess:
            token, deed = excess.args
            raise source.build_error(f"the macro {token.text} {deed}", token.origin) from None

    def expand_call(self, call: Traced, source: Source) -> Traced:
        """Expand one level of `call`: a macro with its arguments, or a whole environment."""
        first, *rest = _tokenize(call)
        if first.text.startswith(r"\begin{") and rest[-1].text in self.known:
            closing = rest.pop()
            rest += _called(self.known[closing.text], closing, [])
        pending = rest[::-1]
        body = _called(self.known[first.text], first, pending)
        self._made += len(body) + 1
        if self._made > _TOKENS_IN_ALL:
            message = f"the macro {first.text} expands to more text than the limit allows"
            raise source.build_error(message, first.origin)
        return _joined([*body, *reversed(pending)])

    def extract_definitions(self, maths: Traced) -> Traced:
        parts, at = [], 0
        while definer := _DEFINER.search(maths.text, at):
            parts.append(maths[at : definer.start()])
            at = self.learn(maths.text, definer.start())
        return Traced.join([*parts, maths[at:]]) if parts else maths

    def _expand(self, tokens: list[_Token]) -> list[_Token]:
        pending, done = tokens[::-1], []
        allowed = min(self._made + 5 * limits.FORMULA_CHARACTERS, _TOKENS_IN_ALL)
        while pending:
            token = pending.pop()
            macro = self.known.get(token.text)
            if macro is None or token.final:
                done.append(token)
                continue
            if token.depth >= limits.MACRO_DEPTH:
                raise _Excess(token, f"calls itself, or is nested over {limits.MACRO_DEPTH} deep")
            body = _called(macro, token, pending)
            self._made += len(body) + 1
            if self._made > allowed:
                raise _Excess(token, "expands to more text than the limit allows")
            pending += reversed(body)
        return done


def _tokenize(text: Traced) -> list[_Token]:
    return [
        _Token(match[0], Span(text.starts[match.start()], text.ends[match.end() - 1]))
        for match in _TOKEN.finditer(text.text)
    ]


def _called(macro: Macro, call: _Token, pending: list[_Token]) -> list[_Token]:
    """The body of a macro, with the arguments that it takes from `pending` put in."""
    taken: list[_Token] = [call]
    arguments = []
    if macro.arguments and pending and pending[-1].text == "*":
        taken.append(pending.pop())
    for location, ending in enumerate(macro.arguments):
        while pending and pending[-1].text.isspace():
            pending.pop()
        if location > 0 or macro.default is None:
            arguments.append(_argument(pending, ending, taken))
        elif pending and pending[-1].text == "[":
            arguments.append(_argument(pending, "]", taken)[1:])
        else:
            arguments.append([call._replace(text=text) for text in _TOKEN.findall(macro.default)])
    origin = Span(call.origin.start, max(token.origin.end for token in taken))
    body: list[_Token] = []
    for text in _TOKEN.findall(macro.body):
        if text[0] == "#" and text[1:].isdecimal() and 0 < int(text[1]) <= len(arguments):
            body += arguments[int(text[1]) - 1]
        else:
            body.append(_Token(text, origin, call.depth + 1, macro.alias))
        if len(body) > _TOKENS_IN_ALL:
            break
    return body


def _argument(pending: list[_Token], ending: str, taken: list[_Token]) -> list[_Token]:
    """One token or group, or else everything up to `ending`."""
    tokens, depth = [], 0
    while pending:
        token = pending.pop()
        taken.append(token)
        if depth == 0 and token.text == ending:
            break
        tokens.append(token)
        depth += (token.text == "{") - (token.text == "}")
        if depth <= 0 and not ending:
            return tokens[1:-1] if len(tokens) > 1 else tokens
    return tokens


def _joined(tokens: list[_Token]) -> Traced:
    parts, previous = [], ""
    for text, origin, depth, _ in tokens:
        if text[0].isalpha() and _CONTROL_WORD.fullmatch(previous):
            parts.append(Traced.standing_for(" ", origin))  # \alpha and x must not fuse.
        as_written = depth == 0 and origin.end - origin.start == len(text)
        parts.append(
            Traced.verbatim(text, origin.start) if as_written else Traced.standing_for(text, origin)
        )
        previous = text
    return Traced.join(parts)
