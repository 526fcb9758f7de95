"""Display nodes: notation that an expression cannot hold, such as a relation chain or a transpose.

A node is inert. It keeps its operands in the order given, and has no value.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from sympy import Basic, Symbol

from derive.ir.axes import Axis
from derive.ir.domains import Domain

type Math = Basic | Node | int
type RelationOperator = Literal[
    "=", "!=", "<", "<=", ">", ">=", "~", "->", "in", "iff", "propto", "approx"
]
type Brackets = Literal["()", "[]", "[)", "(]", "{}", "||", "norm", "floor", "ceiling"]


class Node:
    """The base class of display nodes."""

    def iter_children(self) -> Iterator[Basic | Node]:
        for value in vars(self).values():
            for part in value if isinstance(value, tuple) else (value,):
                if isinstance(part, Basic | Node):
                    yield part


@dataclass(init=False, unsafe_hash=True)
class Variadic(Node):
    """A node with any number of operands. Those that are None are omitted."""

    operands: tuple[Math, ...]

    def __init__(self, *operands: Math | None) -> None:
        self.operands = tuple(operand for operand in operands if operand is not None)


# Names


@dataclass(frozen=True)
class Glyph(Node):
    """A sign that is not a variable of the model."""

    name: Literal["ell", "dots", "ones"]


ELL, DOTS, ONES = Glyph("ell"), Glyph("dots"), Glyph("ones")


@dataclass(frozen=True)
class Word(Node):
    """A name in a font: an operator such as Var, prose, an upright subscript, or a script 𝓛."""

    text: str
    font: Literal["operator", "text", "roman", "script"] = "operator"


@dataclass(frozen=True)
class Estimate(Node):
    """A parameter or a whole array under a hat, with `tag` as its last subscript."""

    symbol: Symbol | WholeArray
    tag: str = ""


@dataclass(frozen=True)
class Accented(Node):
    symbol: Symbol | WholeArray
    accent: Literal["bar", "tilde"]


@dataclass(frozen=True)
class WholeArray(Node):
    """`entry` without its subscripts along `axes`, by default along every axis.

    Fixed positions and labels stay: the entry (k, j) of mu at level k is μ_k. A scalar is itself.
    """

    entry: Symbol
    axes: tuple[Axis, ...] | None = None


class Subscripted(Variadic):
    """The first operand, with the others as its subscripts."""


# Operations


class Sum(Variadic):
    """Terms in the order given. Zeros are omitted, and a negative term is subtracted."""


class Product(Variadic):
    """Factors side by side: a matrix product, or a scalar multiple.

    A sum among them is bracketed, a factor 1 is omitted, and a leading −1 is a sign.
    """


class DottedProduct(Variadic):
    """Factors with a dot between them."""


@dataclass(frozen=True)
class Fraction(Node):
    numerator: Math
    denominator: Math


@dataclass(frozen=True)
class Power(Node):
    base: Math
    exponent: Math


@dataclass(frozen=True)
class Unary(Node):
    """An operator with one operand, which it brackets where that is needed."""

    operand: Math


class Transpose(Unary):
    """Aᵀ."""


class Inverse(Unary):
    """A⁻¹."""


class Trace(Unary):
    """tr(A)."""


class Det(Unary):
    """det A."""


class Log(Unary):
    """log a."""


class SquareRoot(Unary):
    """√a."""


class Intermediate(Unary):
    """A line, or a member of a `Chain`, that is printed only when every step is shown."""


@dataclass(frozen=True)
class Bracketed(Node):
    body: Math
    brackets: Brackets = "()"


class Call(Variadic):
    """The first operand applied to the others: ℓ(μ, σ), or Var(x) with a `Word`."""


@dataclass(frozen=True)
class Expectation(Node):
    body: Math
    under: Math | None = None  # The subscript: x ~ p.


@dataclass(frozen=True)
class Derivative(Node):
    function: Math
    variable: Math
    order: int = 1
    is_partial: bool = True
    second: Math | None = None  # The other variable of a mixed second derivative.


@dataclass(frozen=True)
class Gradient(Node):
    """The gradient; with `order` 2, the Hessian."""

    function: Math
    variable: Math
    order: int = 1


@dataclass(frozen=True)
class ArgMax(Node):
    objective: Math
    over: Math
    is_minimum: bool = False


@dataclass(frozen=True)
class SumOver(Node):
    body: Math
    axis: Axis


@dataclass(frozen=True)
class IntegralOver(Node):
    """The integral of `body` over `variable`, between the bounds of `domain` if it is given."""

    body: Math
    variable: Math
    domain: Domain | None = None


# Statements


class Items(Variadic):
    """Operands with commas between them."""


@dataclass(frozen=True)
class Given(Node):
    """x | y; with `is_divergence`, p ‖ q."""

    left: Math
    right: Math
    is_divergence: bool = False


@dataclass(frozen=True)
class Relation(Node):
    """One row. `right` may be a relation again, as in a = b < 0."""

    left: Math
    right: Math
    operator: RelationOperator = "="


@dataclass(frozen=True)
class Chain(Node):
    """`left = a = b`, with a row for each member that prints unlike those before it.

    With `ending`, such as (">", 0), the last row continues with that relation.
    """

    left: Math
    members: tuple[Math, ...]
    operator: RelationOperator = "="
    ending: tuple[RelationOperator, Math] | None = None
    is_inline: bool = False  # The members share one row.


@dataclass(frozen=True)
class Membership(Node):
    """That `element` lies in `domain`: 0 < p ≤ 1, or x ∈ {0, 1, …}."""

    element: Math
    domain: Domain


@dataclass(frozen=True)
class Qualified(Node):
    """`statement`, followed by the `condition` under which it holds."""

    statement: Math
    condition: Math


@dataclass(frozen=True)
class Interval(Node):
    """A domain as a set: [0, 1), or {1, 2, …}."""

    domain: Domain


@dataclass(frozen=True)
class RealSpace(Node):
    """The arrays with these axes."""

    axes: tuple[Axis, ...]


@dataclass(frozen=True)
class Rows(Node):
    """The condition that selects the rows of `axis`, such as g_i = k."""

    axis: Axis


# Scopes, which change how the expressions inside them print


@dataclass(frozen=True)
class Scope(Node):
    body: Math

    def iter_children(self) -> Iterator[Basic | Node]:
        if isinstance(self.body, Basic | Node):
            yield self.body


@dataclass(frozen=True)
class WithNames(Scope):
    """`body` with a name, such as S_xx, instead of each subexpression in `names`."""

    names: Mapping[Basic, Math] = field(hash=False)


@dataclass(frozen=True)
class WithHats(Scope):
    """`body` with each of `parameters` as its `Estimate`, under any subscripts."""

    parameters: tuple[Symbol, ...]
    tag: str = ""


@dataclass(frozen=True)
class WithVectors(Scope):
    """`body` with each sum along one of `axes` as a norm or an inner product."""

    axes: frozenset[Axis]
