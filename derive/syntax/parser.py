"""The entry point for models: parses one statement or one expression.

Documents, whose formulas have rows and asides and must be read as far as they can be, come in
through `layout.read_formula`. Both use the same lexer and grammar.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from derive.errors import DeriveError, Span
from derive.syntax.cursor import OPENERS, find_unpaired, iter_outermost, split
from derive.syntax.grammar import Grammar, as_call
from derive.syntax.lexer import Token, tokenize
from derive.syntax.tree import Chain, Group, Multiply, Node, Symbol, join_spans

_BARE_CONNECTIVES = frozenset(["for", "if", "where", "and", "with", "or"])
_CONNECTIVE_WORDS = (
    r"for if when where and with all each every any such that s.t. otherwise otherwise. else "
    r"elsewhere \forall ∀ \land \wedge ∧ ."
)
_CONNECTIVES = frozenset(_CONNECTIVE_WORDS.split())


def parse_expression(text: str, *, plain: bool = True) -> Node:
    """One expression or chain. Without `plain`, letters are read as TeX reads them."""
    return Grammar(_validate_brackets(tokenize(text, plain=plain), text), text, plain).parse_all()


def parse_statement(text: str, span: Span | None = None) -> tuple[Node, ...]:
    """The clauses of the model statement `text[span]`, with spans that count in `text`.

    `f(x) = …, x > 0` has two. A list with no brackets, as in `x = 0, 1, ...` or `a, b > 0`, is one
    member of its chain: a `Collection`.
    """
    start, end = span or (0, len(text))
    try:
        tokens = tokenize(text[start:end], plain=True)
    except DeriveError as error:
        raise DeriveError(error.message, source=text, span=Span(start, end)) from None
    tokens = [token._replace(start=token.start + start, end=token.end + start) for token in tokens]
    tokens = list(_replace_connectives(list(_drop_alignment_marks(tokens, text)), text))
    if tokens and tokens[-1].kind == ".":
        tokens.pop()
    runs = split_clauses(_validate_brackets(tokens, text)) or [[]]
    return tuple(_rewrite_head_call(_parse_clause(run, text)) for run in runs)


def split_clauses(tokens: Sequence[Token]) -> list[list[Token]]:
    """Split at the commas that separate two statements, and not at those within a list."""
    found: list[list[Token]] = []
    waiting: list[Token] = []  # A list that has not met its relation yet.
    listing = after_dots = False
    for run in filter(None, split(tokens, ",")):
        comma = Token(",", ",", run[0].start, run[0].start)
        if has_relation(run):
            found.append([*waiting, comma, *run] if waiting else run)
            waiting, listing, after_dots = [], True, False
        elif listing and (after_dots or run[0].kind in ("number", "dots", "-")):
            found[-1] += [comma, *run]
            after_dots = run[-1].kind == "dots"
        else:
            waiting, listing = [*waiting, comma, *run] if waiting else run, False
    return [*found, waiting] if waiting else found


def has_relation(tokens: Sequence[Token]) -> bool:
    return any(token.kind == "relation" for _, token in iter_outermost(tokens))


def _drop_alignment_marks(tokens: Sequence[Token], text: str) -> Iterator[Token]:
    """Yield `tokens` without `&`. Raise for one in brackets, where it would be a conjunction."""
    depth, environments, previous = 0, 0, ""
    for token in tokens:
        depth += (token.kind in ("(", "[")) - (token.kind in (")", "]"))
        if token.text.endswith("matrix"):
            environments += (token.kind == "begin") - (token.kind == "end")
        if token.kind != "&" or environments:
            yield token
        elif depth > 0 and previous != "row":
            hint = "join conditions with the word and"
            raise DeriveError("& is not an operator", source=text, span=token.span, hint=hint)
        previous = token.kind


def _replace_connectives(tokens: Sequence[Token], text: str) -> Iterator[Token]:
    """Yield `tokens` with each connective as a comma. Raise for prose that would be ignored."""
    has_distribution = any(token[:2] == ("relation", "~") for token in tokens)
    for index, token in enumerate(tokens):
        previous = tokens[index - 1] if index else token
        if token.kind == "%" and previous.kind != "number":
            hint = "a comment starts with #, and there is no remainder operator"
            raise DeriveError("% must follow a number", source=text, span=token.span, hint=hint)
        if token.kind == "prose" or (token.kind == "name" and token.text in _BARE_CONNECTIVES):
            words = set(token.text.lower().replace(",", " ").split())
            allowed = _CONNECTIVES - {"if", "when"} if has_distribution else _CONNECTIVES
            is_value_list = words == {"or"} and _is_last_value(tokens[index + 1 :])
            if not words <= allowed and not is_value_list:
                message = f"the text {token.text.strip()!r} is not supported in this statement"
                hint = "state it as a formula, or start a comment with #"
                raise DeriveError(message, source=text, span=token.span, hint=hint)
            token = token._replace(kind=",")
        yield token._replace(kind=",") if token.kind == "gap" else token


def _is_last_value(tokens: Sequence[Token]) -> bool:
    """Whether `tokens` start with a number that is not part of a relation, as in `x = 0 or 1`."""
    run = split(tokens, ",")[0]
    return bool(run) and run[-1].kind == "number" and not has_relation(run)


def _validate_brackets(tokens: list[Token], text: str) -> list[Token]:
    for at in find_unpaired(tokens):
        fault = "is never closed" if tokens[at].kind in OPENERS else "was never opened"
        raise DeriveError(f"this bracket {fault}", source=text, span=tokens[at].span)
    return tokens


def _parse_clause(tokens: list[Token], text: str) -> Node:
    signs = [token for _, token in iter_outermost(tokens) if token.kind == "relation"]
    members = []
    for at, run in enumerate(split(tokens, "relation")):
        if signs and not run:
            sign = signs[max(0, at - 1)]
            side = "after" if at else "before"
            message = f"something is missing {side} {text[sign.start : sign.end]}"
            raise DeriveError(message, source=text, span=sign.span)
        members.append(Grammar(run, text, plain=True).parse_all())
    if not signs:
        return members[0]
    span = join_spans(members[0], members[-1])
    return Chain(tuple(members), tuple(sign.text for sign in signs), span=span)


def _rewrite_head_call(clause: Node) -> Node:
    """`f(x) = …` defines a function, and `… ~ t(nu)` names a family."""
    if not isinstance(clause, Chain) or clause.signs[0] not in ("=", ":=", "propto", "~"):
        return clause
    members = list(clause.members)
    at = int(clause.signs[0] == "~")
    match members[at]:
        case Multiply((Symbol() as head, Group() as bracket)):
            members[at] = as_call(head, bracket)
    return replace(clause, members=tuple(members))
