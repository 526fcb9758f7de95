"""The syntax tree of a formula. Nodes are frozen, and equal when they say the same thing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar

from derive.errors import Span

NOWHERE = Span(0, 0)


@dataclass(frozen=True)
class Node:
    span: Span = field(default=NOWHERE, compare=False, repr=False, kw_only=True)
    branches: ClassVar[tuple[str, ...]] = ()  # The fields that hold nodes, or tuples of them.

    def __init_subclass__(cls) -> None:
        cls.__hash__ = _get_cached_hash  # type: ignore[assignment, method-assign]


def _get_cached_hash(node: Node) -> int:
    """Hash the compared fields once: nodes are immutable, and are the keys of many tables."""
    cached: int | None = node.__dict__.get("_hash")
    if cached is None:
        kind: type = type(node)
        compared = [getattr(node, name) for name in _list_compared_fields(kind)]
        cached = node.__dict__["_hash"] = hash(tuple(compared))
    return cached


@cache
def _list_compared_fields(node_type: type[Node]) -> list[str]:
    return [item.name for item in fields(node_type) if item.compare]


@dataclass(frozen=True)
class Number(Node):
    """A number as written, without a sign: `2`, `.5`, `1e-3`."""

    text: str

    @property
    def value(self) -> Fraction:
        return Fraction(self.text)


@dataclass(frozen=True)
class Symbol(Node):
    """A name in plain letters: `θ` is "theta" and `∞` is "infinity".

    `x_{ij}` has two indices, `x^{(i)}` has one, and that of `x_{(n)}` is a `Group`.
    """

    name: str
    indices: tuple[Node, ...] = ()
    marks: tuple[str, ...] = ()  # "hat", "bar", "tilde", "star", "prime" (once for each), …
    font: str = ""  # "bold", "cal" or "bb".
    branches = ("indices",)


@dataclass(frozen=True)
class Dots(Node):
    """An ellipsis, as a term, a factor or an item."""


@dataclass(frozen=True)
class Add(Node):
    """Two or more terms. One that is subtracted is a `Negate`."""

    terms: tuple[Node, ...]
    branches = ("terms",)


@dataclass(frozen=True)
class Negate(Node):
    body: Node
    branches = ("body",)


@dataclass(frozen=True)
class Multiply(Node):
    """Two or more factors, in order."""

    factors: tuple[Node, ...]
    branches = ("factors",)


@dataclass(frozen=True)
class Divide(Node):
    numerator: Node
    denominator: Node
    slash: bool = field(default=False, compare=False)  # Then the denominator's end is a guess.
    branches = ("numerator", "denominator")


@dataclass(frozen=True)
class Power(Node):
    base: Node
    exponent: Node
    branches = ("base", "exponent")


@dataclass(frozen=True)
class Group(Node):
    """One thing in visible brackets."""

    body: Node
    bracket: str = field(default="(", compare=False)
    branches = ("body",)


@dataclass(frozen=True)
class Collection(Node):
    """Items between commas. `brackets` is "()", "[]", "{}", "(]", "[)", "<>", or "" for none."""

    items: tuple[Node, ...]
    brackets: str = ""
    branches = ("items",)


@dataclass(frozen=True)
class Apply(Node):
    """A function that the notation itself fixes.

    `function` is in `alphabet.FUNCTIONS`, or is "sqrt", "abs", "norm", "floor", "ceiling",
    "factorial", "binomial", "transpose", "prime", "mean" (a bar over an expression), "max" or
    "min". A second argument of "log" is its base, and of "norm" its subscript.
    """

    function: str
    arguments: tuple[Node, ...]
    branches = ("arguments",)


@dataclass(frozen=True)
class Call(Node):
    """A name with arguments: `Normal(mu, sd=s)`, `f(x | theta)`, `sigmoid(z)`, `gamma(a)`.

    `given` is what follows the first bar or semicolon. A keyword argument is a `Chain`.
    """

    head: Symbol
    arguments: tuple[Node, ...]
    given: tuple[Node, ...] = ()
    branches = ("head", "arguments", "given")


@dataclass(frozen=True)
class Given(Node):
    """`x | theta`, outside a call."""

    items: tuple[Node, ...]
    given: tuple[Node, ...]
    branches = ("items", "given")


@dataclass(frozen=True)
class Subscript(Node):
    """A subscript on something that is not a symbol."""

    base: Node
    indices: tuple[Node, ...]
    branches = ("base", "indices")


@dataclass(frozen=True)
class BigOperator(Node):
    """A "sum", "product", "max", "min", "argmax", "argmin" or "limit", with its limits."""

    operator: str
    body: Node
    below: Node | None = None
    above: Node | None = None
    branches = ("body", "below", "above")


@dataclass(frozen=True)
class Integral(Node):
    body: Node
    variable: Node
    below: Node | None = None
    above: Node | None = None
    branches = ("body", "variable", "below", "above")


@dataclass(frozen=True)
class Derivative(Node):
    """One variable for each differentiation. A gradient that names none has a `Blank`."""

    body: Node
    variables: tuple[Node, ...]
    prefix: bool = field(default=False, compare=False)  # Then the body's end is a guess.
    branches = ("body", "variables")


@dataclass(frozen=True)
class Evaluated(Node):
    """`f |_{x=a}`, or `[F]_a^b`."""

    body: Node
    below: Node
    above: Node | None = None
    branches = ("body", "below", "above")


@dataclass(frozen=True)
class Matrix(Node):
    rows: tuple[Collection, ...]
    branches = ("rows",)


@dataclass(frozen=True)
class Cases(Node):
    """The condition of "otherwise" is `Blank`."""

    values: tuple[Node, ...]
    conditions: tuple[Node, ...]
    branches = ("values", "conditions")


@dataclass(frozen=True)
class Chain(Node):
    """Members with a sign between each two.

    The signs are = := =: != < <= > >= ~ in propto approx to, "!=!" for an equality that is
    demanded, "=?" for one that holds in a special sense, and "other".
    """

    members: tuple[Node, ...]
    signs: tuple[str, ...]
    branches = ("members",)


@dataclass(frozen=True)
class Blank(Node):
    """Nothing, as on the left of a row that starts with its sign."""


@dataclass(frozen=True)
class Unreadable(Node):
    """A part of a document's formula that could not be parsed."""

    reason: str


def get_children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name in node.branches:
        branch = getattr(node, name)
        if type(branch) is tuple:
            found += branch
        elif branch is not None:
            found.append(branch)
    return found


def walk(node: Node) -> Iterator[Node]:
    """The node and everything under it, in reading order."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += reversed(get_children(node))


def rebuild(node: Node, change: Callable[[Node], Node]) -> Node:
    """The node with `change` applied to each child; the same object if none changes."""
    changed: dict[str, Any] = {}
    for name in node.branches:
        branch = getattr(node, name)
        if type(branch) is tuple:
            new = tuple(map(change, branch))
            if any(a is not b for a, b in zip(new, branch, strict=True)):
                changed[name] = new
        elif branch is not None and (child := change(branch)) is not branch:
            changed[name] = child
    return replace(node, **changed) if changed else node


def swap(tree: Node, old: Node, new: Node) -> Node:
    """The tree with that very node replaced."""
    return new if tree is old else rebuild(tree, lambda child: swap(child, old, new))


def strip_groups(node: Node) -> Node:
    """The node without its outer brackets."""
    while isinstance(node, Group):
        node = node.body
    return node


def join_spans(first: Node, last: Node) -> Span:
    return Span(first.span.start, last.span.end)


def get_terms(node: Node) -> tuple[Node, ...]:
    return node.terms if isinstance(node, Add) else (node,)


def get_factors(node: Node) -> tuple[Node, ...]:
    return node.factors if isinstance(node, Multiply) else (node,)


def get_items(node: Node) -> tuple[Node, ...]:
    return node.items if isinstance(node, Collection) else (node,)


def add(*terms: Node) -> Node:
    return terms[0] if len(terms) == 1 else Add(terms, span=join_spans(terms[0], terms[-1]))


def multiply(*factors: Node) -> Node:
    if len(factors) < 2:
        return factors[0] if factors else Number("1")
    return Multiply(factors, span=join_spans(factors[0], factors[-1]))
