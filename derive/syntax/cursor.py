"""A position in a list of tokens, with its brackets paired beforehand."""

from collections.abc import Iterator, Sequence

from derive import limits
from derive.errors import DeriveError, Span
from derive.syntax.alphabet import BRACKETS
from derive.syntax.lexer import Token, build_depth_error

OPENERS = frozenset([*BRACKETS, "begin"])
CLOSERS = frozenset([*BRACKETS.values(), "end"])
_CLOSES = BRACKETS | {"begin": "end"}
_INTERVAL_ENDS = {("(", "]"), ("[", ")")}


def find_unpaired(tokens: Sequence[Token]) -> list[int]:
    """Return the positions of unmatched brackets."""
    waiting: list[int] = []
    unpaired: list[int] = []
    for at, token in enumerate(tokens):
        if token.kind in OPENERS:
            waiting.append(at)
        elif token.kind in CLOSERS:
            if token.kind in ("}", "end"):  # TeX pairs these, whatever is open inside them.
                while waiting and tokens[waiting[-1]].kind not in ("{", "begin"):
                    unpaired.append(waiting.pop())
            opener = tokens[waiting[-1]].kind if waiting else ""
            if _CLOSES.get(opener) == token.kind or (opener, token.kind) in _INTERVAL_ENDS:
                waiting.pop()
            else:
                unpaired.append(at)
    return sorted(unpaired + waiting)


def iter_outermost(tokens: Sequence[Token], start: int = 0) -> Iterator[tuple[int, Token]]:
    """The tokens outside all brackets, from `start` to the end of the bracket that it is in."""
    depth = 0
    for at in range(start, len(tokens)):
        token = tokens[at]
        if token.kind in CLOSERS:
            depth -= 1
        if depth < 0:
            return
        if depth == 0:
            yield at, token
        if token.kind in OPENERS:
            depth += 1


def split(tokens: Sequence[Token], *kinds: str) -> list[list[Token]]:
    """The runs between the outermost tokens of these kinds."""
    cuts = [-1, *(at for at, token in iter_outermost(tokens) if token.kind in kinds), len(tokens)]
    return [list(tokens[cuts[k] + 1 : cuts[k + 1]]) for k in range(len(cuts) - 1)]


class Cursor:
    def __init__(self, tokens: Sequence[Token], source: str, depth: int = 0) -> None:
        end = tokens[-1].end if tokens else len(source)
        self.tokens = [*tokens, Token("stop", "", end, end)]
        self.source = source
        self.position = 0
        self.depth = depth

    @property
    def token(self) -> Token:
        return self.tokens[self.position]

    def peek(self, ahead: int = 1) -> Token:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)]

    def take(self) -> Token:
        token = self.tokens[self.position]
        if token.kind == "stop":
            raise self.build_unexpected_error()
        self.position += 1
        return token

    def accept(self, *kinds: str) -> bool:
        found = self.tokens[self.position].kind in kinds
        self.position += found
        return found

    def expect(self, kind: str) -> None:
        if not self.accept(kind):
            raise self.build_unexpected_error()

    def get_span_since(self, start: int) -> Span:
        return Span(start, max(start, self.tokens[self.position - 1].end))

    def take_enclosed(self) -> list[Token]:
        """Take a bracket, and return what is in it."""
        self.take()
        start, depth = self.position, 1
        while depth:
            kind = self.take().kind
            depth += (kind in OPENERS) - (kind in CLOSERS)
        return self.tokens[start : self.position - 1]

    def increment_depth(self) -> None:
        self.depth += 1
        if self.depth > limits.NESTING_DEPTH:
            raise build_depth_error(self.source, self.token.span)

    def build_error(self, message: str, span: Span, hint: str | None = None) -> DeriveError:
        return DeriveError(message, source=self.source, span=span, hint=hint)

    def build_unexpected_error(self) -> DeriveError:
        token = self.token
        if token.kind == "stop":
            if not self.position:
                return self.build_error("an expression is missing here", token.span)
            last = self.tokens[self.position - 1]
            written = self.source[last.start : last.end]
            return self.build_error(f"something is missing after {written}", last.span)
        written = self.source[token.start : token.end] or token.text
        if token.kind == "unknown":
            return self.build_error(f"{written} is not notation that derive knows", token.span)
        return self.build_error(f"did not expect {written} here", token.span)
