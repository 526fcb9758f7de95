"""The small edits that might fix an operand, smallest first."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, product
from typing import NamedTuple

from derive.checker.binding.arrays import is_capital, is_inverse
from derive.checker.binding.nodes import (
    ONE,
    count_nodes,
    get_arguments,
    is_estimate,
    is_probability,
    is_zero,
)
from derive.checker.binding.shapes import is_array_notation
from derive.checker.binding.statements import Operand
from derive.errors import Span
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Derivative,
    Divide,
    Group,
    Integral,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    get_children,
    get_factors,
)

_OPPOSITES = {"sum": ("sum", "prod"), "product": ("prod", "sum")}
_OPPOSITES |= {
    f"{arg}{a}": (a, b) for arg in ("", "arg") for a, b in (("max", "min"), ("min", "max"))
}
_ERROR_NAMES = {
    "sign": "sign error",
    "factor": "wrong factor",
    "power": "wrong power",
    "operator": "wrong operator",
    "reciprocal": "upside down",
    "subscript": "wrong subscript",
    "inverse": "misplaced inverse",
}
MAX_BORROWED = 8
_MAX_EDITS_OF_A_KIND = 90


class Edit(NamedTuple):
    kind: str
    span: Span
    text: str
    node: Node  # What was there.
    whole: bool = False  # It scales, negates or adds to the whole operand.
    each: str = ""  # If it is made in several places, the text put in each.


def describe_error(kind: str | None, message: str) -> str:
    return f"{_ERROR_NAMES.get(kind, kind)}: {message}" if kind else message


class Editor:
    def __init__(self, operand: Operand, neighbours: Sequence[Operand], size: str) -> None:
        self.operand = operand
        self.source = operand.formula.text
        self.neighbours = neighbours
        self.size = size
        self.nodes = list(iter_editable_nodes(operand.node))

    def text(self, node: Node) -> str:
        return self.source[node.span.start : node.span.end]

    def iter_small_edits(self) -> Iterator[Edit]:
        """Edits so small that, if one makes a false line true, that was surely what was meant."""
        rules = (
            self._iter_operator_edits,
            self._iter_sign_edits,
            self._iter_number_edits,
            self._iter_inverse_edits,
            self._iter_power_edits,
            self._factors,
        )
        # What was copied from a neighbouring line is the least likely to be at fault.
        copied = {
            *iter_editable_nodes(operand.node)
            for operand in self.neighbours
            if operand is not self.operand
        }
        edits = sorted(
            self.iter_within_operand(rules),
            key=lambda edit: count_nodes(edit.node) > 1 and edit.node in copied,
        )
        return chain(
            edits, self.iter_within_operand([self._iter_subscript_edits, self._iter_monomial_edits])
        )

    def iter_within_operand(self, rules: Sequence[Callable[[], Iterator[Edit]]]) -> Iterator[Edit]:
        start, end = self.operand.span
        for rule in rules:
            for edit in islice(rule(), _MAX_EDITS_OF_A_KIND):
                if start <= edit.span.start < edit.span.end <= end:
                    yield edit

    def _iter_sign_edits(self) -> Iterator[Edit]:
        root = self.operand.node
        elsewhere = {id(t) for node in self.nodes if isinstance(node, Add) for t in node.terms}
        elsewhere |= {id(get_children(node)[1]) for node in self.nodes if is_inverse(node)}
        for node in self.nodes:
            if isinstance(node, Add):
                yield from filter(
                    None, (self._flip_sign(node, at) for at in range(len(node.terms)))
                )
                text = self._negate(node)
                is_the_whole_sign = isinstance(root, Divide) and node in get_children(root)
                if node is not root and not (is_the_whole_sign and text.startswith("-(")):
                    yield Edit("sign", node.span, text, node)
            elif isinstance(node, Negate) and id(node) not in elsewhere:
                yield Edit("sign", node.span, self.text(node)[1:].lstrip(), node, node is root)
            for inner in _get_signed_parts(node):
                if not isinstance(inner, Add | Negate):
                    text = f"-{self.text(inner)}"
                    yield Edit(
                        "sign",
                        inner.span,
                        f"{{{text}}}" if self._is_unbraced(inner) else text,
                        inner,
                    )
        if not isinstance(root, Negate) and not is_zero(root):
            text = self._negate(root) if isinstance(root, Add) else f"-{self.operand.text}"
            yield Edit("sign", self.operand.span, text, root, whole=True)

    def _flip_sign(self, node: Add, at: int) -> Edit | None:
        term = node.terms[at]
        written = self.text(term)
        if isinstance(term, Negate):
            return Edit("sign", term.span, f"+{written[1:]}" if at else written[1:].lstrip(), term)
        if not at:
            return Edit("sign", term.span, f"-{written}", term)
        plus = self.source.rfind("+", node.terms[at - 1].span.end, term.span.start)
        rest = self.source[plus + 1 : term.span.end]
        return Edit("sign", Span(plus, term.span.end), f"-{rest}", term) if plus >= 0 else None

    def _negate(self, node: Add) -> str:
        match node.terms:
            case (first, Negate(second)) if not isinstance(first, Negate):
                return f"{self.text(second)} - {self.text(first)}"
        return f"-({self.text(node)})"

    def _is_unbraced(self, node: Node) -> bool:
        return self.source[: node.span.start].rstrip()[-1:] not in ("{", "(", "[")

    def _iter_power_edits(self) -> Iterator[Edit]:
        bases = set()
        for node in self.nodes:
            if isinstance(node, Power) and isinstance(node.exponent, Number):
                bases.add(id(node.base))
                caret = self.source.rfind("^", node.span.start, node.exponent.span.start)
                if node.exponent.text.isdigit() and caret >= 0:
                    base, power = self.source[node.span.start : caret], int(node.exponent.text)
                    for new in dict.fromkeys([power - 1, power + 1, power - 2, power * 2]):
                        if new > 0:
                            raised = f"{base}^{new}" if new < 10 else f"{base}^{{{new}}}"
                            yield Edit("power", node.span, base if new == 1 else raised, node)
            elif isinstance(node, Power):
                bases.add(id(node.base))
                for change in ("-1", "+1"):
                    text = f"{{{self.text(node.exponent)}{change}}}"
                    yield Edit(
                        "power",
                        node.exponent.span,
                        text[1:-1] if not self._is_unbraced(node.exponent) else text,
                        node,
                    )
                if isinstance(node.exponent, Add) and node.exponent.terms[1:] in (
                    (ONE,),
                    (Negate(ONE),),
                ):
                    yield Edit("power", node.exponent.span, self.text(node.exponent.terms[0]), node)
        for node in self.nodes:
            is_result_name = (
                node is self.operand.node and isinstance(node, Symbol) and is_estimate(node)
            )
            if isinstance(node, Symbol | Group) and id(node) not in bases and not is_result_name:
                yield Edit("power", node.span, f"{self.text(node)}^2", node)
            elif (
                isinstance(node, Divide)
                and not node.slash
                and isinstance(below := node.denominator, Add | Multiply)
            ):
                yield Edit("power", below.span, f"({self.text(below)})^2", below)
        if isinstance(root := self.operand.node, Divide) and not root.slash:
            flipped = f"\\frac{{{self.text(root.denominator)}}}{{{self.text(root.numerator)}}}"
            yield Edit("reciprocal", self.operand.span, flipped, root, whole=True)
        elif not isinstance(root, Add | Number):
            yield Edit(
                "reciprocal",
                self.operand.span,
                f"\\frac{{1}}{{{self.operand.text}}}",
                root,
                whole=True,
            )

    def _iter_inverse_edits(self) -> Iterator[Edit]:
        for node in filter(is_inverse, self.nodes):
            yield Edit("inverse", node.span, self.text(get_children(node)[0]), node)
        bases = {id(node.base) for node in self.nodes if isinstance(node, Power)}
        for node in self.nodes if any(map(is_array_notation, self.nodes)) else ():
            is_matrix = isinstance(node, Group) or (isinstance(node, Symbol) and is_capital(node))
            if is_matrix and id(node) not in bases:
                yield Edit("inverse", node.span, f"{self.text(node)}^{{-1}}", node)

    def _iter_number_edits(self) -> Iterator[Edit]:
        exponents = {id(node.exponent) for node in self.nodes if isinstance(node, Power)}
        for node in self.nodes:
            if (
                isinstance(node, Number)
                and node.text.isdigit()
                and id(node) not in exponents
                and len(node.text) < 9
            ):
                old = int(node.text)
                for new in dict.fromkeys([old // 2, old * 2, old - 1, old + 1]):
                    if new > 0 and old:
                        yield Edit("factor", node.span, str(new), node, node is self.operand.node)

    def _iter_operator_edits(self) -> Iterator[Edit]:
        for node in self.nodes:
            if (
                isinstance(node, Apply)
                and getattr(inner := node.arguments[0], "function", "") == node.function
            ):
                yield Edit("doubled function", node.span, self.text(inner), node)
            if isinstance(node, Add):
                yield from self._add_logarithms(node)
            if isinstance(node, BigOperator) and node.operator in _OPPOSITES:
                old, new = _OPPOSITES[node.operator]
                if (at := self.source.find(old, node.span.start, node.body.span.start)) >= 0:
                    start = at - (self.source[at - 1] == "\\")
                    yield Edit(
                        "operator", Span(start, at + len(old)), self.source[start:at] + new, node
                    )

    def _add_logarithms(self, node: Add) -> Iterator[Edit]:
        """Take the log of a density that is added to logs of densities."""
        terms = [term.body if isinstance(term, Negate) else term for term in node.terms]
        if any(isinstance(term, Apply) and term.function == "log" for term in terms):
            for term in terms:
                if isinstance(term, Call) and is_probability(term.head):
                    yield Edit("operator", term.span, f"\\log {self.text(term)}", term)

    def terms(self) -> Iterator[Node]:
        seen = [self.operand.node] if not isinstance(self.operand.node, Add) else []
        for node in self.nodes:
            seen += node.terms if isinstance(node, Add) else _get_signed_parts(node)
        for term in seen:
            if not isinstance(term := term.body if isinstance(term, Negate) else term, Add):
                yield term

    def _factors(self) -> Iterator[Edit]:
        for node in self.nodes:
            for factor in get_factors(node) if isinstance(node, Multiply) else ():
                if self._is_count(factor):
                    yield self.without(node, factor, "factor")
            if isinstance(node, Divide) and node.numerator == Symbol(self.size):
                yield Edit("factor", node.numerator.span, "1", node)
        for term in self.terms():
            whole = term is self.operand.node or Negate(term) == self.operand.node
            for scale in ("2", "\\frac{1}{2}", self.size, f"\\frac{{1}}{{{self.size}}}"):
                if not isinstance(get_factors(term)[0], Number):
                    yield Edit("factor", term.span, f"{scale} {self.text(term)}", term, whole)
            if isinstance(term, Number) and term == ONE:
                yield Edit("factor", term.span, self.size, term)

    def _iter_monomial_edits(self) -> Iterator[Edit]:
        """A factor and a power at once, as in σ for 2σ²."""
        bases = {id(node.base) for node in self.nodes if isinstance(node, Power)}
        for node in self.nodes:
            match node:
                case Power(Symbol() as base, Number("2" | "3" | "4" as digit)):
                    power = int(digit)
                case Symbol() if id(node) not in bases:
                    base, power = node, 1
                case _:
                    continue
            for factor, new in product(("2", self.size), (power + 1, power - 1)):
                if new:
                    raised = self.text(base) + f"^{new}" * (new > 1)
                    yield Edit("factor", node.span, f"{factor} {raised}", node)

    def _is_count(self, node: Node) -> bool:
        parts = get_children(node) if isinstance(node, Divide) else [node]
        return all(isinstance(part, Number) or part == Symbol(self.size) for part in parts)

    def without(self, node: Node, part: Node, kind: str) -> Edit:
        before, after = (
            self.source[node.span.start : part.span.start],
            self.source[part.span.end : node.span.end],
        )
        for operator in ("\\,", "+", "\\cdot", "\\times"):
            before = before.rstrip().removesuffix(operator)
            after = after if before else after.lstrip().removeprefix(operator)
        return Edit(
            kind,
            node.span,
            f"{before} {after.strip()}".strip(),
            part,
            node is self.operand.node and kind == "factor",
        )

    def _iter_subscript_edits(self) -> Iterator[Edit]:
        for symbol, other, text in self.iter_substitutes():
            if other == replace(symbol, indices=other.indices) and other.indices:
                yield Edit("subscript", symbol.span, text, symbol)

    def iter_substitutes(self) -> Iterator[tuple[Symbol, Symbol, str]]:
        """Each symbol with each other one that this line or a neighbour has, and its text."""
        own = [node for node in self.nodes if isinstance(node, Symbol)]
        pool = {symbol: self.text(symbol) for symbol in own}
        for operand in self.neighbours:
            pool |= {
                s: get_source_text(operand, s)
                for s in iter_editable_nodes(operand.node)
                if isinstance(s, Symbol)
            }
        for node in own:
            for symbol, text in list(pool.items())[: 2 * MAX_BORROWED]:
                if symbol != node and text:
                    yield node, symbol, text


def get_source_text(operand: Operand, node: Node) -> str:
    return operand.formula.text[node.span.start : node.span.end]


def iter_editable_nodes(node: Node) -> Iterator[Node]:
    """Yield all nodes but subscripts, limits, function names and the variables of derivatives."""
    yield node
    if isinstance(node, Call) and is_probability(node.head) and node.head != Symbol("f"):
        return  # The arguments of a density are part of its name.
    match node:
        case Symbol():
            children: Sequence[Node] = ()
        case BigOperator() | Derivative() | Integral(above=None):
            children = [node.body]
        case Call():
            children = get_arguments(node)
        case _:
            children = get_children(node)
    for child in children:
        yield from iter_editable_nodes(child)


def _get_signed_parts(node: Node) -> tuple[Node, ...]:
    """Return the places inside a node where a minus sign may have been lost."""
    match node:
        case Power(_, exponent) if not isinstance(exponent, Number):
            return (exponent,)
        case Apply("exp", (Group(body),)) | BigOperator("argmax" | "argmin" | "max" | "min", body):
            return (body,)
    return ()
