"""The entry point for documents: parses a formula into clauses, with error recovery."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from derive.errors import DeriveError, Span
from derive.syntax.alphabet import BRACKETS
from derive.syntax.cursor import CLOSERS, OPENERS, find_unpaired, iter_outermost, split
from derive.syntax.decimals import join_decimal_commas
from derive.syntax.grammar import Grammar
from derive.syntax.lexer import Token, tokenize
from derive.syntax.parser import has_relation, split_clauses
from derive.syntax.tree import Blank, Node, Unreadable

_LAYOUTS = ("align", "split", "gather", "equation", "eqnarray", "multline", "flalign", "dmath")
_OPERATORS = ("+", "-", "*", "/")
_JOINERS = (*_OPERATORS, "relation")
_SEPARATORS = ("prose", "gap", "implies", ";", ":", ".")
_RECOVERED = "recovered"


@dataclass(frozen=True)
class Member:
    node: Node
    span: Span
    mended: bool = False  # A bracket had no partner.


@dataclass(frozen=True)
class Clause:
    """A chain, or a lone expression. One that goes on from an earlier formula starts `Blank`."""

    members: tuple[Member, ...]
    signs: tuple[str, ...]
    implied: bool = False  # It follows an arrow.
    aside: bool = False  # It follows another clause in its row, as a condition or a reason does.
    words: str = ""  # The text just before it.


@dataclass
class _Run:
    tokens: list[Token] = field(default_factory=list)
    implied: bool = False
    aside: bool = False
    words: str = ""


def read_formula(text: str) -> list[Clause]:
    """Never raises: what cannot be parsed is an `Unreadable` member."""
    try:
        tokens = _flatten_brackets(
            _recover_brackets(_strip_layout(join_decimal_commas(tokenize(text)))), text
        )
    except DeriveError as error:
        whole = Span(0, len(text))
        member = Member(Unreadable(error.message, span=whole), whole)
        return [Clause((member, member), ("=",))]
    return [_parse_clause(run, text) for run in _collect_runs(_split_rows(tokens))]


def _strip_layout(tokens: list[Token]) -> list[Token]:
    """Drop the environments that only arrange rows, and the brace beside a system of equations."""
    kept: list[Token] = []
    dropped: list[bool] = []
    for at, token in enumerate(tokens):
        if token.kind == "begin":
            braced = bool(kept) and kept[-1].kind == "\\{"
            before = kept[-1 - braced].kind if len(kept) > braced else "row"
            is_system = before in ("row", "implies", "gap") and has_relation(tokens[at + 1 :])
            dropped.append(is_system or (token.text.startswith(_LAYOUTS) and not braced))
            if dropped[-1]:
                del kept[len(kept) - braced :]
                continue
        elif token.kind == "end" and (not dropped or dropped.pop()):
            token = token._replace(kind="row")
        kept.append(token)
    return kept


def _recover_brackets(tokens: list[Token]) -> list[Token]:
    """Close a forgotten bracket at the next relation, and drop one that closes nothing."""
    for at in reversed(find_unpaired(tokens)):
        token = tokens[at]
        if token.kind in CLOSERS or token.kind == "begin":
            tokens[at] = token._replace(kind=_RECOVERED)
            continue
        end = at + 1
        for position, inner in iter_outermost(tokens, at + 1):
            if inner.kind in ("relation", "implies", "gap"):
                break
            if inner.kind not in ("row", "&", ".", ","):
                end = position + 1
        edge = tokens[end - 1].end
        is_cases = token.kind == "\\{" and tokens[end - 1].kind == "end"
        closer = Token(BRACKETS[token.kind], "" if is_cases else _RECOVERED, edge, edge)
        tokens.insert(end, closer)
    return tokens


def _flatten_brackets(tokens: list[Token], text: str) -> list[Token]:
    """Inside brackets, drop row breaks and gaps, and read prose as a name."""
    flat: list[Token] = []
    opened: list[int] = []
    inner = -1  # Where the bracket that was closed last began.
    for token in tokens:
        if token.kind in CLOSERS and opened:
            start = opened.pop()
            is_filled = inner == start + 1 and (flat[inner].kind, flat[-1].kind) == ("{", "}")
            if is_filled and token.kind in ")]":
                del flat[-1], flat[inner]  # As in `B({a, b})`.
            inner = start
            if _is_remark(flat, start, text):
                flat[start:], inner = [Token("prose", "", flat[start].start, token.end)], -1
                continue
        elif opened and flat[opened[-1]].kind != "begin":
            if token.kind in ("row", "&", "gap"):
                continue
            if token.text in ("\\cap", "∩") and flat[opened[-1]].kind in "([":
                token = token._replace(kind=",")  # P(A ∩ B) is P(A, B).
            if token.kind == "prose":
                token = token._replace(kind="name", font="prose")
        if token.kind in OPENERS:
            opened.append(len(flat))
        flat.append(token)
    return flat


def _is_remark(tokens: list[Token], start: int, text: str) -> bool:
    """Whether the bracket that opens at `start` is a reason or a number for the row."""
    if tokens[start].kind not in ("(", "[") or not start:
        return False
    inside, before = tokens[start + 1 :], tokens[start - 1]
    spacing = text[before.end : tokens[start].start].replace("\\left", "").replace("\\,", "")
    if not inside or inside[0].font == "prose":
        return before.kind != "name" or bool(spacing)
    is_label = len(inside) == 1 and inside[0].kind in ("number", "*")
    return is_label and ("\\" in spacing or "~" in spacing) and before.kind not in _JOINERS


def _split_rows(tokens: list[Token]) -> list[list[Token]]:
    """The rows without their alignment marks. One that ends in an operator takes the next."""
    rows: list[list[Token]] = []
    for written in split(tokens, "row"):
        row = _strip_columns(written)
        if row and rows and rows[-1][-1].kind in _JOINERS:
            repeated = row[0][:2] == rows[-1][-1][:2] and row[0].kind != "-"
            rows[-1] += row[repeated:]
        elif row:
            rows.append(row)
    return rows


def _strip_columns(row: list[Token]) -> list[Token]:
    kept: list[Token] = []
    for column, cell in enumerate(split(row, "&")):
        if column > 1 and kept and has_relation(kept) and kept[-1].kind not in _JOINERS:
            kept.append(Token("prose", "", kept[-1].end, kept[-1].end))
        kept += cell
    while kept and (kept[-1].kind in ("gap", ".", ",", ";") or kept[-1][:2] == ("prose", "")):
        kept.pop()
    while kept and kept[0].kind == "gap":
        del kept[0]
    return kept


def _collect_runs(rows: list[list[Token]]) -> list[_Run]:
    runs: list[_Run] = []
    main: _Run | None = None
    implied = False
    for row in rows:
        for position, run in enumerate(_split_row(row)):
            if main and not position and not run.implied and _continues(main.tokens, run):
                main.tokens += run.tokens
                continue
            run.implied |= implied and not position
            runs.append(run)
            if not run.aside:
                main = run
        implied = row[-1].kind == "implies"
    return runs


def _continues(earlier: list[Token], run: _Run) -> bool:
    if run.tokens[0].kind == "relation" or (run.tokens[0].kind == "+" and has_relation(earlier)):
        return True
    return not run.words and not has_relation(run.tokens) and has_relation(earlier)


def _split_row(row: list[Token]) -> Iterator[_Run]:
    """The clauses of one row."""
    cuts = [at for at, token in iter_outermost(row) if _is_separator(row, at)]
    implied, aside, words = False, False, ""
    for before, after in pairwise([-1, *cuts, len(row)]):
        if before >= 0 and row[before].kind in ("implies", "relation"):
            implied, aside = True, False
        elif before >= 0 and row[before].kind == "prose":
            words += f" {row[before].text}"
        piece = row[before + 1 : after]
        for at, token in reversed(list(iter_outermost(piece))):
            if token.kind in ("gap", "prose"):  # Within an expression: nothing, or a name.
                piece[at : at + 1] = [token._replace(kind="name")] * (token.kind == "prose")
        for tokens in split_clauses(piece):
            yield _Run(tokens, implied, aside, words)
            implied, aside, words = False, aside or has_relation(tokens) or before < 0, ""


def _is_separator(row: list[Token], at: int) -> bool:
    token = row[at]
    if token[:2] == ("relation", "to"):  # An arrow between equations.
        sides = (row[:at], row[at + 1 :])
        return (
            all(any(t[:2] == ("relation", "=") for _, t in iter_outermost(side)) for side in sides)
            or not at
        )
    if token.kind not in ("gap", "prose"):
        return token.kind in _SEPARATORS
    before = next((t.kind for t in reversed(row[:at]) if t.kind != "gap"), "")
    after = next((t.kind for t in row[at + 1 :] if t.kind != "gap"), "")
    if token.kind == "prose":
        return before not in _JOINERS and (after != "relation" or before not in ("", "prose"))
    return before not in _JOINERS and (after not in _JOINERS or before == ",")


def _parse_clause(run: _Run, text: str) -> Clause:
    signs = tuple(token.text for _, token in iter_outermost(run.tokens) if token.kind == "relation")
    edge = Span(run.tokens[0].start, run.tokens[0].end)
    members = tuple(_parse_member(tokens, text, edge) for tokens in split(run.tokens, "relation"))
    return Clause(members, signs, run.implied, run.aside, run.words)


def _parse_member(written: list[Token], text: str, edge: Span) -> Member:
    tokens = [token for token in written if token.kind != _RECOVERED]
    if not tokens:
        return Member(Blank(span=edge), edge)
    span = Span(tokens[0].start, tokens[-1].end)
    mended = any(_RECOVERED in token[:2] for token in written)
    try:
        return Member(Grammar(tokens, text, plain=False).parse_all(), span, mended)
    except DeriveError as error:
        return Member(Unreadable(error.message, span=span), span)
