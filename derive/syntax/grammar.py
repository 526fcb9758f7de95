"""Tokens to the tree of one expression, by recursive descent.

An operator with an ambiguous scope takes the rest of its term. The checker derives the other
interpretations from that tree.
"""

from collections.abc import Sequence
from dataclasses import replace

from derive.syntax import symbols
from derive.syntax.alphabet import BRACKETS, GREEK
from derive.syntax.constructs import ATOMS, BARS, OPERATORS, parse_environment
from derive.syntax.cursor import CLOSERS, Cursor, iter_outermost
from derive.syntax.lexer import Token
from derive.syntax.tree import (
    Add,
    Apply,
    Blank,
    Call,
    Chain,
    Collection,
    Derivative,
    Divide,
    Dots,
    Evaluated,
    Given,
    Group,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    add,
    get_factors,
    get_items,
    join_spans,
    multiply,
)

_STARTS_FACTOR = OPERATORS | {*BRACKETS, "number", "name", "accent", "frac", "binom", "sqrt"}
_STARTS_FACTOR |= {"partial", "dots", "begin", "unknown"}
_ROUNDING = {"⌊": "floor", "⌈": "ceiling"}
_MARKS = {"'": "prime", "*": "star", "star": "star", "+": "plus", "-": "minus"}
# For an index that is summed out, as in `n_{i+}`.
_MARGINS = {"+": "+"} | dict.fromkeys([".", "·", "\\cdot", "\\bullet"], "·")
_SUBSET_SIGNS = ("<", "<=", ">", ">=", "!=", "\\setminus", "\\backslash", "\\neg")
_INTERVALS = ("[]", "[)", "(]", "()")
_CONDITIONING = ("|", "mid", "‖", ";", ":")


class Grammar(Cursor):
    def __init__(self, tokens: Sequence[Token], source: str, plain: bool, depth: int = 0) -> None:
        super().__init__(tokens, source, depth)
        self.plain = plain
        self.open_bar = ""
        self.integrals = 0  # The number that still need a differential.
        self.differentials: list[Node] = []

    def parse_all(self) -> Node:
        node = self.parse_list()
        if self.token.kind != "stop":
            raise self.build_unexpected_error()
        return node

    def parse_tokens(self, tokens: Sequence[Token]) -> Node:
        return Grammar(tokens, self.source, self.plain, self.depth + 1).parse_all()

    def parse_list(self) -> Node:
        """Items between commas, perhaps with conditions after a bar."""
        items = self.parse_items(",")
        if self.accept(*_CONDITIONING):
            given = self.parse_items(",", *_CONDITIONING)
            return Given(items, given, span=join_spans(items[0], given[-1]))
        return (
            items[0] if len(items) == 1 else Collection(items, span=join_spans(items[0], items[-1]))
        )

    def parse_items(self, *separators: str) -> tuple[Node, ...]:
        items = [self.parse_chain()]
        while self.accept(*separators):
            items += _split_at_dots(self.parse_chain())
        return tuple(items)

    def parse_chain(self) -> Node:
        members, signs = [self.parse_sum()], []
        while self.token.kind == "relation":
            signs.append(self.take().text)
            members.append(self.parse_sum())
        if not signs:
            return members[0]
        return Chain(tuple(members), tuple(signs), span=join_spans(members[0], members[-1]))

    def parse_sum(self) -> Node:
        start, waiting = self.token.start, self.integrals
        terms = [self.parse_term()]
        while self.token.kind in ("+", "-") and self.integrals >= waiting:
            terms.append(self.parse_term())
        node = terms[0] if len(terms) == 1 else Add(tuple(terms), span=self.get_span_since(start))
        if self.token.kind == "|" and self.peek().kind == "_" and not self.open_bar:
            self.take()
            below, above = self.parse_limits()
            node = Evaluated(node, below or Blank(), above, span=self.get_span_since(start))
            if self.token.kind in ("+", "-"):
                self.increment_depth()
                return add(node, self.parse_sum())
        return node

    def parse_term(self) -> Node:
        start = self.token.start
        self.accept("+")
        if not self.accept("-"):
            return self.parse_product()
        self.increment_depth()
        body = self.parse_term()
        self.depth -= 1
        return Negate(body, span=self.get_span_since(start))

    def parse_product(self) -> Node:
        start, depth, waiting = self.token.start, self.depth, self.integrals
        factors = [self.parse_factor()]
        while self.integrals >= waiting or len(factors) == 1 == waiting:
            if self.accept("*"):
                self.accept("*")  # Repeated where a product wraps to the next row.
                factors.append(self.parse_signed_factor())
            elif self.accept("/"):
                self.increment_depth()
                top, bottom = multiply(*factors), self.parse_denominator()
                factors = [
                    self.attach_body(
                        symbols.build_quotient(top, bottom, self.get_span_since(start), slash=True)
                    )
                ]
            elif self.is_at_factor():
                if (
                    self.token.kind == "number"
                    and self.tokens[self.position - 1].kind == "number"
                    and isinstance(factors[-1], Number)
                ):
                    raise self.build_unexpected_error()
                factors.append(self.parse_factor())
            else:
                break
        self.depth = depth
        return (
            factors[0]
            if len(factors) == 1
            else Multiply(tuple(factors), span=self.get_span_since(start))
        )

    def parse_signed_factor(self) -> Node:
        start = self.token.start
        if self.accept("-"):
            return Negate(self.parse_factor(), span=self.get_span_since(start))
        return self.parse_factor()

    def parse_denominator(self) -> Node:
        """Include the factors adjacent to the first one, as in `/2σ²`."""
        factors = [self.parse_signed_factor()]
        while self.is_at_factor() and self.token.kind not in (*OPERATORS, "frac"):
            last = factors[-1]
            touches = self.token.start == self.tokens[self.position - 1].end
            differential = isinstance(last, Symbol) and last.name == symbols.PARTIAL
            if not (touches or differential or self.token.kind == "partial"):
                break
            if self.token.text == "e" and self.peek().kind == "^":
                break
            if (
                len(factors) > 1
                and factors[-2] in (Symbol("d"), Symbol(symbols.PARTIAL))
                and self.token.kind != "partial"
            ):
                break
            factors.append(self.parse_factor())
        return multiply(*factors)

    def is_at_factor(self) -> bool:
        kind = self.token.kind
        if kind not in BARS:
            return kind in _STARTS_FACTOR
        if self.open_bar == kind or self.peek().kind == "_":
            return False
        # A bar after an operand opens only if the bars that are left can pair up.
        bars = 0
        for _, token in iter_outermost(self.tokens, self.position):
            if token.kind in ("relation", ","):
                break
            bars += token.kind == kind
        return bars % 2 == 0

    def parse_factor(self) -> Node:
        start, depth = self.token.start, self.depth
        self.increment_depth()
        node = self.parse_scripts(self.parse_atom(), start)
        if isinstance(node, Symbol) and self.token.kind in ("(", "["):
            node = self.parse_scripts(self.parse_call(node), start)
        self.depth = depth
        return node

    def parse_call(self, head: Symbol) -> Node:
        """`n(1-p)` is left as a product: it takes knowing the names to tell it from `f(x)`."""
        inside = {token.kind for _, token in iter_outermost(self.tokens, self.position + 1)}
        bars = sum(
            token.kind in BARS for _, token in iter_outermost(self.tokens, self.position + 1)
        )
        is_call = bars % 2 == 1 or not inside.isdisjoint((",", ";", "mid", "relation"))
        if self.plain and self.token.kind == "(":
            is_word = len(head.name) > 1 and head.name not in GREEK
            is_call |= is_word or head.name.lower() == "gamma" or head.font == "cal"
        if not is_call:
            return head
        return as_call(head, self.parse_bracket())

    def parse_scripts(self, node: Node, start: int) -> Node:
        while (kind := self.token.kind) in ("^", "_", "'", "!", "top", "%"):
            self.increment_depth()
            if kind == "_" and isinstance(node, Group) and node.bracket == "[":
                below, above = self.parse_limits()
                if above is not None and below is not None:
                    return Evaluated(node, below, above, span=self.get_span_since(start))
                node = symbols.attach_subscripts(
                    node, get_items(below or Blank()), self.get_span_since(start)
                )
                continue
            self.take()
            if kind == "^":
                node = self.parse_superscript(node, start)
            elif kind == "_":
                node = symbols.attach_subscripts(
                    node, self.parse_indices(), self.get_span_since(start)
                )
            elif kind == "'":
                node = symbols.add_mark(node, "prime", self.get_span_since(start))
            elif kind == "%":
                node = Divide(node, Number("100"), span=self.get_span_since(start))
            else:
                function = "factorial" if kind == "!" else "transpose"
                node = Apply(function, (node,), span=self.get_span_since(start))
        return node

    def parse_superscript(self, base: Node, start: int) -> Node:
        braced, resume = self.token.kind == "{", self.position
        written = self.take_enclosed() if braced else [self.take()]
        kinds = {token.kind for token in written}
        is_signed = kinds == {"-"} and not braced  # As in `x^-1`.
        if len(kinds) == 1 and written[0].kind in _MARKS and not is_signed:
            for token in written:
                base = symbols.add_mark(base, _MARKS[token.kind], self.get_span_since(start))
            return base
        if kinds == {"top"}:
            return Apply("transpose", (base,), span=self.get_span_since(start))
        if (
            len(written) == 2
            and written[0].kind == "-"
            and (written[1].kind == "top" or written[1].text == "T")
        ):
            inverse = Power(base, Negate(Number("1")), span=self.get_span_since(start))
            return Apply("transpose", (inverse,), span=self.get_span_since(start))
        if len(written) == 2 and written[0].kind in ("*", "star", "'"):  # As in `σ^{*2}`.
            base = symbols.add_mark(base, _MARKS[written[0].kind], self.get_span_since(start))
            if written[1].kind == "top":
                return Apply("transpose", (base,), span=self.get_span_since(start))
            return symbols.attach_superscript(
                base, self.parse_tokens(written[1:]), self.get_span_since(start), braced=True
            )
        self.position = resume
        if self.plain and not braced and (kinds != {"number"} or self.peek().kind != "_"):
            exponent = self.parse_signed_factor()
            return Power(base, exponent, span=self.get_span_since(start))
        exponent = self.parse_argument()
        return symbols.attach_superscript(base, exponent, self.get_span_since(start), braced=braced)

    def parse_indices(self) -> tuple[Node, ...]:
        resume = self.position
        written = self.take_enclosed() if self.token.kind == "{" else [self.take()]
        if len(written) < 4 and any(t.text in _MARGINS for t in (*written[:1], *written[-1:])):
            return tuple(
                Symbol(_MARGINS[t.text], span=t.span)
                if t.text in _MARGINS
                else self.parse_tokens([t])
                for t in written
                if t.kind != ","
            )
        if written and {token.kind for token in written} <= {"big", "function", "prose", "*"}:
            label = "".join(token.text for token in written)
            return (Symbol(label, span=self.get_span_since(written[0].start)),)
        is_subset = bool(written) and written[0].text in _SUBSET_SIGNS  # As in `x_{<i}`.
        if is_subset or any(token.kind in ("*", ":") for token in (*written[:1], *written[-1:])):
            text = self.source[written[0].start : written[-1].end]  # A slice, such as `i,:`.
            return (Symbol("".join(text.split()), span=self.get_span_since(written[0].start)),)
        self.position = resume
        node = self.parse_argument()
        if isinstance(node, Multiply) and all(isinstance(f, Symbol | Number) for f in node.factors):
            return node.factors
        if isinstance(node, Symbol) and len(node.name) == 2 and set(node.name) <= set("ijkl"):
            return tuple(Symbol(letter, span=node.span) for letter in node.name)
        is_interval = getattr(node, "brackets", "") in _INTERVALS and not self.plain
        return (node,) if is_interval else get_items(node)

    def parse_argument(self, *, digit: bool = False) -> Node:
        """Parse a TeX argument: a group in braces, or one token."""
        token = self.token
        if (
            token.kind == "number"
            and (digit or not self.plain)
            and token.text.isdigit()
            and len(token.text) > 1
        ):
            self.tokens[self.position : self.position + 1] = [
                token._replace(text=token.text[0], end=token.start + 1),
                token._replace(text=token.text[1:], start=token.start + 1),
            ]
        self.increment_depth()
        node = (
            Negate(self.parse_argument(), span=self.get_span_since(token.start))
            if self.accept("-")
            else self.parse_atom()
        )
        self.depth -= 1
        return node

    def parse_limits(self) -> tuple[Node | None, Node | None]:
        found: dict[str, Node] = {}
        while self.token.kind in ("_", "^") and self.token.kind not in found:
            kind = self.take().kind
            found[kind] = self.parse_argument()
        return found.get("_"), found.get("^")

    def parse_atom(self) -> Node:
        token = self.token
        if token.kind in BRACKETS:
            return self.parse_bracket()
        if token.kind == "begin":
            return parse_environment(self)
        rule = ATOMS.get(token.kind)
        if rule is None:
            raise self.build_unexpected_error()
        return rule(self, self.take())

    def parse_bracket(self) -> Node:
        opener, outer_bar = self.take(), self.open_bar
        if opener.kind == "\\{" and self.token.kind == "begin":
            node = parse_environment(self, cases=True)
            self.accept("\\}")
            return node
        self.open_bar = ""
        if self.token.kind in CLOSERS:
            body: Node = Collection(())
        else:
            body = self.parse_list()
        if self.token.kind in ("over", "choose"):
            over, other = self.take().kind == "over", self.parse_list()
            span = self.get_span_since(opener.start)._replace(end=self.token.end)
            body = (
                symbols.build_quotient(body, other, span)
                if over
                else Apply("binomial", (body, other), span=span)
            )
        if self.token.kind not in CLOSERS:
            raise self.build_unexpected_error()
        brackets = opener.kind[-1] + self.take().kind[-1]
        self.open_bar, span = outer_bar, self.get_span_since(opener.start)
        if isinstance(body, Collection) and not body.brackets:
            return Collection(body.items, brackets, span=span)
        if opener.kind in _ROUNDING:
            return Apply(_ROUNDING[opener.kind], (body,), span=span)
        if opener.kind == "{":
            return self.attach_body(body)
        return Group(body, brackets[0], span=span)

    def attach_body(self, node: Node) -> Node:
        """Give a derivative that is written as an operator the rest of the term."""
        if isinstance(node, Derivative) and isinstance(node.body, Blank):
            self.accept("*")
            if self.is_at_factor() or self.token.kind == "-":
                body = self.parse_term()
                return replace(node, body=body, span=self.get_span_since(node.span.start))
        return node


def as_call(head: Symbol, bracket: Node) -> Call:
    inside = bracket.body if isinstance(bracket, Group) else bracket
    if isinstance(inside, Given):
        return Call(head, inside.items, inside.given, span=join_spans(head, bracket))
    arguments = get_items(inside) if inside is bracket else (inside,)
    return Call(head, arguments, span=join_spans(head, bracket))


def _split_at_dots(item: Node) -> tuple[Node, ...]:
    """`x_1, \\dots x_n` lacks a comma."""
    factors = get_factors(item)
    if len(factors) == 2 and any(isinstance(factor, Dots) for factor in factors):
        return factors
    return (item,)
