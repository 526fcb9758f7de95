"""Prefix parsers, one for each kind of token: fractions, sums, integrals, matrices and so on."""

from collections.abc import Callable

from derive import limits
from derive.errors import DeriveError
from derive.syntax import symbols
from derive.syntax.alphabet import BRACKETS
from derive.syntax.cursor import split
from derive.syntax.lexer import Token
from derive.syntax.tree import (
    Apply,
    BigOperator,
    Blank,
    Cases,
    Chain,
    Collection,
    Derivative,
    Divide,
    Dots,
    Integral,
    Matrix,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    Unreadable,
    get_items,
    join_spans,
    multiply,
    strip_groups,
)
lazy from derive.syntax.grammar import Grammar

OPERATORS: frozenset[str] = frozenset(["big", "function", "nabla"])
BARS = {"|": "abs", "‖": "norm"}
_DEFAULT_CASE = ("otherwise", "else", "elsewhere", "o.w", "o/w", "ow")


def parse_number(parser: Grammar, token: Token) -> Node:
    digits, _, exponent = token.text.lower().partition("e")
    if digits.count(".") > 1:
        raise parser.build_error(f"{token.text} is not a number", token.span)
    if len(token.text) > limits.NUMBER_DIGITS or abs(int(exponent or 0)) > limits.NUMBER_DIGITS:
        raise parser.build_error(
            f"a number may have {limits.NUMBER_DIGITS:,} digits at most", token.span
        )
    if token.font:
        return Symbol(token.text, font=token.font, span=token.span)
    return Number(token.text, span=token.span)


def parse_name(parser: Grammar, token: Token) -> Node:
    if token.text == "d" and parser.integrals and parser.token.kind in ("name", "accent"):
        parser.integrals -= 1
        parser.differentials.append(parser.parse_scripts(parser.parse_atom(), token.end))
        return Number("1", span=parser.get_span_since(token.start))
    if token.text in ("Sigma", "Pi") and parser.token.kind == "_" and parser.peek(3).text == "=":
        return parse_big_operator(
            parser, token._replace(text="sum" if token.text == "Sigma" else "product")
        )
    return Symbol(token.text, font=token.font, span=token.span)


def parse_dots(parser: Grammar, token: Token) -> Node:
    return Dots(span=token.span)


def parse_accent(parser: Grammar, token: Token) -> Node:
    node = symbols.apply_accent(
        parser.parse_argument(), token.text, parser.get_span_since(token.start)
    )
    if node is None:
        raise parser.build_error(
            "an accent belongs on a single symbol", parser.get_span_since(token.start)
        )
    return node


def parse_bars(parser: Grammar, token: Token) -> Node:
    outer, parser.open_bar = parser.open_bar, token.kind
    body = parser.parse_sum()
    if not parser.accept(token.kind):
        raise parser.build_error("this bar is never closed", token.span)
    parser.open_bar = outer
    return Apply(BARS[token.kind], (body,), span=parser.get_span_since(token.start))


def parse_fraction(parser: Grammar, token: Token) -> Node:
    top, bottom = parser.parse_argument(digit=True), parser.parse_argument(digit=True)
    if token.kind == "binom":
        return Apply("binomial", (top, bottom), span=parser.get_span_since(token.start))
    return parser.attach_body(
        symbols.build_quotient(top, bottom, parser.get_span_since(token.start))
    )


def parse_gradient(parser: Grammar, token: Token) -> Node:
    if token.kind == "partial" and parser.token.kind != "_":
        return Symbol(symbols.PARTIAL, span=token.span)
    below, above = parser.parse_limits()
    if above not in (None, Number("2")):
        raise parser.build_error(
            "this order of derivative is not understood", parser.get_span_since(token.start)
        )
    variables = (below or Blank(),) * (1 if above is None else 2)
    return parser.attach_body(
        Derivative(Blank(), variables, True, span=parser.get_span_since(token.start))
    )


def parse_root(parser: Grammar, token: Token) -> Node:
    degree = strip_groups(parser.parse_bracket()) if parser.token.kind == "[" else None
    body = parser.parse_argument()
    if degree is not None:
        return Power(body, Divide(Number("1"), degree), span=parser.get_span_since(token.start))
    return Apply("sqrt", (body,), span=parser.get_span_since(token.start))


def parse_function(parser: Grammar, token: Token) -> Node:
    base, power = parser.parse_limits()
    if parser.token.kind in BRACKETS:
        arguments = get_items(parser.parse_bracket())
        if not arguments:
            raise parser.build_error(
                "this function has no argument", parser.get_span_since(token.start)
            )
    else:
        factors = [parser.parse_signed_factor()]
        while parser.is_at_factor() and parser.token.kind not in OPERATORS:
            if parser.integrals and parser.token.text == "d":
                break
            factors.append(parser.parse_factor())
        arguments = (multiply(*factors),)
    node = Apply(
        token.text, arguments + ((base,) if base else ()), span=parser.get_span_since(token.start)
    )
    if isinstance(power, Negate):
        raise parser.build_error("an inverse function is not understood", node.span)
    return node if power is None else Power(node, power, span=node.span)


def parse_big_operator(parser: Grammar, token: Token) -> Node:
    below, above = parser.parse_limits()
    if token.text == "integral":
        return parse_integral(parser, token, below, above)
    if token.text in ("max", "min") and below is None and parser.token.kind in BRACKETS:
        return Apply(
            token.text, get_items(parser.parse_bracket()), span=parser.get_span_since(token.start)
        )
    body = parser.parse_term() if token.text in ("sum", "product") else parser.parse_sum()
    return BigOperator(token.text, body, below, above, span=parser.get_span_since(token.start))


def parse_integral(parser: Grammar, token: Token, below: Node | None, above: Node | None) -> Node:
    waiting = parser.integrals
    parser.integrals += 1
    body = parser.parse_sum()
    if parser.integrals > waiting:
        raise parser.build_error(
            "the integral has no differential", parser.get_span_since(token.start)
        )
    return Integral(
        body, parser.differentials.pop(), below, above, span=parser.get_span_since(token.start)
    )


def parse_environment(parser: Grammar, *, cases: bool = False) -> Node:
    begin = parser.token
    rows = [row for row in split(parser.take_enclosed(), "row") if row]
    span = parser.get_span_since(begin.start)
    if not rows:
        raise parser.build_error("this environment is empty", span)
    if cases or begin.text.endswith("cases"):
        values, conditions = zip(*(parse_case(parser, row) for row in rows), strict=True)
        return Cases(values, conditions, span=span)
    cells = (Collection(tuple(map(parser.parse_tokens, split(row, "&")))) for row in rows)
    matrix = Matrix(tuple(cells), span=span)
    return Apply("det", (matrix,), span=span) if begin.text == "vmatrix" else matrix


def parse_case(parser: Grammar, row: list[Token]) -> tuple[Node, Node]:
    value, *rest = [run for run in split(row, "&", ",", "prose", "gap", ".") if run] or [[]]
    if parser.plain:
        return parser.parse_tokens(value), parse_case_condition(parser, rest)
    conditions = [run for run in rest if any(token.kind == "relation" for token in run)]
    try:
        found = [parser.parse_tokens(run) for run in conditions]
    except DeriveError as error:
        found = [Unreadable(error.message)]
    condition = Collection(tuple(found)) if len(found) > 1 else (found or [Blank()])[0]
    return parser.parse_tokens(value), condition


def parse_case_condition(parser: Grammar, runs: list[list[Token]]) -> Node:
    """Parse the condition of a case in a model, where no run of tokens may be skipped."""
    conditions: list[Chain] = []
    for node in map(parser.parse_tokens, runs):
        if isinstance(node, Chain):
            conditions.append(node)
        elif conditions and conditions[-1].signs == ("=",):  # The rest of `x = 1, 2, …`.
            subject, values = conditions[-1].members
            values = Collection((*get_items(values), node), span=join_spans(values, node))
            conditions[-1] = Chain((subject, values), ("=",), span=join_spans(subject, node))
        elif not (isinstance(node, Symbol) and node.name.lower() in _DEFAULT_CASE):
            raise parser.build_error("a condition such as 0 < x < 1 is expected here", node.span)
    if len(conditions) > 1:
        return Collection(tuple(conditions), span=join_spans(conditions[0], conditions[-1]))
    return conditions[0] if conditions else Blank()


ATOMS: dict[str, Callable[[Grammar, Token], Node]] = {
    "number": parse_number,
    "name": parse_name,
    "dots": parse_dots,
    "accent": parse_accent,
    "|": parse_bars,
    "‖": parse_bars,
    "frac": parse_fraction,
    "binom": parse_fraction,
    "partial": parse_gradient,
    "nabla": parse_gradient,
    "sqrt": parse_root,
    "function": parse_function,
    "big": parse_big_operator,
}
