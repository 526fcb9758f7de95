"""How accents, scripts and differentials attach to what has been parsed."""

from dataclasses import replace

from derive.errors import Span
from derive.syntax.tree import (
    Add,
    Apply,
    Blank,
    Call,
    Derivative,
    Divide,
    Group,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Subscript,
    Symbol,
    get_factors,
    multiply,
    strip_groups,
)

PARTIAL = "partial"
_DIFFERENTIALS = ("d", PARTIAL, "delta")
_MAX_ORDER = 6
_ML = Multiply((Symbol("M"), Symbol("L")))


def apply_accent(node: Node, accent: str, span: Span) -> Node | None:
    """A hat on σ² is a hat on σ, and a bar over an expression is its mean."""
    if isinstance(node, Symbol):
        if accent == "vector":
            return replace(node, font="bold", span=span)
        return replace(node, marks=(accent, *node.marks), span=span)
    if accent == "bar":
        return Apply("mean", (node,), span=span)
    if isinstance(node, Multiply) and (word := _join_letters(node)):  # As in an estimated `se`.
        return Symbol(word, marks=(accent,), span=span)
    if isinstance(node, Power) and (base := apply_accent(node.base, accent, span)):
        return replace(node, base=base, span=span)
    if isinstance(node, Call) and isinstance(head := apply_accent(node.head, accent, span), Symbol):
        return replace(node, head=head, span=span)
    return None


def _join_letters(product: Multiply) -> str:
    letters = [f.name for f in product.factors if isinstance(f, Symbol) and f == Symbol(f.name[0])]
    return "".join(letters) if len(letters) == len(product.factors) else ""


def add_mark(node: Node, mark: str, span: Span) -> Node:
    if isinstance(node, Symbol):
        return replace(node, marks=(*node.marks, mark), span=span)
    return Apply(mark, (node,), span=span)


def attach_subscripts(node: Node, indices: tuple[Node, ...], span: Span) -> Node:
    if isinstance(node, Symbol):
        return replace(node, indices=node.indices + indices, span=span)
    if isinstance(node, Group) and indices == (Symbol("+"),):
        return Apply("max", (node.body, Number("0")), span=span)
    if isinstance(node, Apply) and node.function == "norm":
        return Apply("norm", (node.arguments[0], *indices), span=span)
    if isinstance(node, Apply) and node.function == "transpose":
        return Apply("transpose", (attach_subscripts(node.arguments[0], indices, span),), span=span)
    if isinstance(node, Power):
        return Power(attach_subscripts(node.base, indices, span), node.exponent, span=span)
    return Subscript(node, indices, span=span)


def attach_superscript(base: Node, exponent: Node, span: Span, *, braced: bool) -> Node:
    """A superscript is a power, a transpose, an index in brackets or a label."""
    if exponent == Symbol("T"):
        return Apply("transpose", (base,), span=span)
    match exponent:
        case Multiply((Group() as index, Symbol("T", ()))) | Apply(
            "transpose", (Group() as index,)
        ):
            if _is_index(index.body):
                return Apply(
                    "transpose", (attach_superscript(base, index, span, braced=braced),), span=span
                )
    if isinstance(base, Symbol) and base.name != "e" and braced:
        if isinstance(exponent, Group) and _is_index(exponent.body):
            return replace(base, indices=(exponent.body, *base.indices), span=span)
        label = Symbol("ML") if exponent == _ML else strip_groups(exponent)
        if isinstance(label, Symbol) and (label.font == "prose" or _is_label(label.name)):
            return replace(
                base, indices=(*base.indices, Symbol(label.name.strip("() "))), span=span
            )
    return Power(base, exponent, span=span)


def _is_label(name: str) -> bool:
    return (len(name) > 1 and name.isupper()) or name in ("new", "old", "ridge", "true", "post")


def _is_index(node: Node) -> bool:
    match node:
        case Number() | Symbol("i" | "j" | "k" | "l" | "m" | "n" | "s" | "t" | "N", ()):
            return True
        case Symbol("ell" | "L", ()):
            return True
        case Add(
            (
                Symbol("i" | "j" | "k" | "l" | "t" | "ell" | "L", ()),
                Number("1") | Negate(Number("1")),
            )
        ):
            return True
    return False


def build_quotient(top: Node, bottom: Node, span: Span, *, slash: bool = False) -> Node:
    """A fraction, or a derivative if both parts start with a differential.

    The body of a derivative that is written as an operator is left `Blank`.
    """
    first, *body = get_factors(top)
    letter, order = _differential(first)
    below = get_factors(bottom)
    if letter and len(below) > 1 and _differential(below[0])[0]:
        variables = _parse_variables(below, order)
        if variables:
            inner = multiply(*body) if body else Blank()
            return Derivative(inner, variables, prefix=not body, span=span)
    return Divide(top, bottom, slash, span=span)


def _differential(node: Node) -> tuple[str, int]:
    match node:
        case Symbol(name, (), ()) if name in _DIFFERENTIALS:
            return name, 1
        case Power(Symbol(name, (), ()), Number(order)) if name in _DIFFERENTIALS:
            if order.isdigit() and 0 < int(order) <= _MAX_ORDER:
                return name, int(order)
    return "", 0


def _parse_variables(factors: tuple[Node, ...], order: int) -> tuple[Node, ...]:
    """`∂σ²` is one variable or σ twice: the order in the numerator tells."""
    is_single = order == 1 and not any(_differential(factor)[1] for factor in factors[1:])
    if is_single and factors[0] == Symbol(PARTIAL) and len(factors) > 2:  # As in `∂ wᵀw`.
        return (multiply(*factors[1:]),)
    written: list[Node] = []
    for sign, variable in zip(factors[::2], factors[1::2], strict=False):
        if not (times := _differential(sign)[1]):
            return ()
        written += [variable] * times
    if len(factors) % 2:
        return ()
    variables: list[Node] = []
    for variable in written:
        missing_order = order - len(written)
        match variable:
            case Power(base, Number(power)) if (
                power.isdigit() and 1 < int(power) <= missing_order + 1
            ):
                variables += [strip_groups(base)] * int(power)
            case Power(Symbol() as base, Number("4")) if missing_order == 1:
                variables += [Power(base, Number("2"))] * 2
            case Apply("transpose" | "prime", (base,)):
                variables.append(base)
            case _:
                variables.append(strip_groups(variable))
    return tuple(variables) if len(variables) == order else ()
