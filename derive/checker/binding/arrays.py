"""Infer which symbols are vectors or matrices from their use."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from derive.checker.binding.nodes import Density, Moment, get_symbols, is_probability, is_word
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Collection,
    Derivative,
    Divide,
    Group,
    Matrix,
    Multiply,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    get_children,
    get_factors,
    get_terms,
)

_ALWAYS_MATRICES = ("Sigma", "Lambda", "Omega", "I")
_OF_ARRAYS = ("transpose", "det", "trace", "norm")
OF_VECTORS = ("MVNormal", "Dirichlet", "Multinomial", "MatrixNormal", "Wishart")


class Form(NamedTuple):
    """Whether something may have many rows, and many columns."""

    tall: bool
    wide: bool


SCALAR, COLUMN, MATRIX = Form(False, False), Form(True, False), Form(True, True)


def is_capital(symbol: Symbol) -> bool:
    return symbol.name[:1].isupper() and not is_word(symbol.name)


def is_inverse(node: Node) -> bool:
    return isinstance(node, Power) and node.exponent == Negate(Number("1"))


def _is_a_row_times(first: Node, second: Node) -> bool:
    """Return whether the factors are a row of covariates and β, as in x_i β."""
    return (
        isinstance(first, Symbol)
        and bool(first.indices)
        and (first.name, second) == ("x", Symbol("beta"))
    )


class Arrays:
    """Propagates array evidence, such as a transpose, to neighbouring terms and factors."""

    def __init__(self, key: Callable[[Symbol], Symbol], sizes: set[str]) -> None:
        self.key = key
        self.sizes = sizes
        self.known: set[Symbol] = set()
        self.certain: set[Symbol] = set()
        self.pinned: set[Symbol] = set()  # Numbers, whatever they are equated to.
        self.seen: set[Symbol] = set()

    def name_of(self, node: Node) -> Symbol | None:
        """Return the key under which the shape of a symbol or of a call's value is stored."""
        if isinstance(node, Call):
            head = node.head
            return None if is_probability(head) else Symbol(head.name, (), ("()",), head.font)
        return self.key(node) if isinstance(node, Symbol) else None

    def get_form(self, node: Node) -> Form:
        if name := self.name_of(node):
            return SCALAR if name not in self.known else MATRIX if is_capital(name) else COLUMN
        match node:
            case Apply("transpose", (body,)):
                return Form(*reversed(self.get_form(body)))
            case Multiply(factors):
                return self._get_product_form(factors)
            case Add(terms):
                return next((f for f in map(self.get_form, terms) if f != SCALAR), SCALAR)
            case Derivative(body, (variable,)):
                return self.get_form(variable) if self.get_form(body) == SCALAR else SCALAR
            case Power(base) if self.get_form(base) == MATRIX:
                return MATRIX
            case Group(body) | Negate(body) | Divide(body) | BigOperator("sum", body):
                return self.get_form(body)
            case Moment("expectation", (body,)):
                return self.get_form(body)
        return SCALAR

    def _get_product_form(self, factors: tuple[Node, ...]) -> Form:
        whole = SCALAR
        for form in map(self.get_form, factors):
            if form != SCALAR:
                whole = form if whole == SCALAR else Form(whole.tall, form.wide)
        return whole

    def infer_from(self, node: Node) -> None:
        for child in get_children(node):
            self.infer_from(child)
        match node:
            case Symbol(name, _, _, font) if font == "bold" or name in _ALWAYS_MATRICES:
                self.mark(node)
            case Call(Symbol(font="bold")):
                self.mark(node)
            case Apply(function, (body, *_)) if function in _OF_ARRAYS:
                self.mark(body)
            case Add(terms):
                self.unify_forms(terms)
            case Multiply(factors):
                self._infer_from_product(factors)
            case Density():
                self._infer_from_density(node, node.point)

    def unify_forms(self, parts: tuple[Node, ...]) -> None:
        """Propagate array evidence between the terms of a sum or the sides of an equation."""
        forms = set(map(self.get_form, parts)) - {SCALAR}
        for part in parts if forms else ():
            if isinstance(part, Matrix | Collection):
                continue
            self.mark(part, capitals_only=COLUMN not in forms, weak=True)

    def infer_from_draw(self, variable: Node, density: Density) -> None:
        self._infer_from_density(density, variable)

    def _infer_from_density(self, density: Density, point: Node | None) -> None:
        first, *rest = density.arguments
        positions = (first,) if point is None else (point, first)
        if density.family in ("Dirichlet", "Multinomial"):
            for part in (*positions[:-1], density.arguments[-1]):
                self.mark(part)
        elif density.family in OF_VECTORS or (
            density.family == "Normal" and self._is_joint(density, positions)
        ):
            is_matrix = self.get_form(density.arguments[-1]) == MATRIX or density.family != "Normal"
            for part in positions:
                self.mark(part, weak=not is_matrix)
            for part in rest if density.family != "Wishart" else ():
                self.mark(part, capitals_only=True)

    def _is_joint(self, density: Density, positions: tuple[Node, ...]) -> bool:
        return any(self.get_form(part) != SCALAR for part in (*positions, *density.arguments))

    def _infer_from_product(self, factors: tuple[Node, ...]) -> None:
        for first, second in pairwise(factors):
            if self.get_form(first).wide:
                is_last = second is factors[-1] and self._get_product_form(factors[:-1]).wide
                takes_vector = is_last or not self.get_form(first).tall
                if not isinstance(second, Divide | BigOperator):
                    self.mark(second, capitals_only=not takes_vector)
            elif self.get_form(first) == COLUMN and _is_a_row_times(first, second):
                self.mark(second)
            elif self.get_form(second).tall and self.get_form(first) == SCALAR:
                self.mark(first, capitals_only=True)

    def mark(self, node: Node, *, capitals_only: bool = False, weak: bool = False) -> None:
        """Record that the value of `node` is an array."""
        if name := self.name_of(node):
            is_entry = weak and name.indices[:1] == (Number("0"),) and self._has_sibling(name)
            is_size = name.name in self.sizes and not name.font and not name.indices
            is_scalar = is_size or is_entry or (name.name in ("pi", "const") and not name.font)
            if isinstance(node, Call) and (capitals_only or weak):
                return
            if (
                not is_scalar
                and name not in self.pinned
                and (is_capital(name) or not capitals_only)
            ):
                self.known.add(name)
                if not weak:
                    self.certain.add(name)
        elif isinstance(node, Group | Negate | Add):
            for term in get_terms(node) if isinstance(node, Add) else (node.body,):
                self.mark(term, capitals_only=capitals_only, weak=weak or isinstance(node, Add))
        elif is_inverse(node):
            self.mark(get_children(node)[0], capitals_only=True)
        elif isinstance(node, Divide) or (isinstance(node, BigOperator) and node.operator == "sum"):
            self.mark(get_children(node)[0], capitals_only=capitals_only, weak=weak)
        elif isinstance(node, Multiply):
            is_known = any(self.get_form(factor) != SCALAR for factor in node.factors)
            for factor in get_factors(node):
                if not is_known or isinstance(factor, Symbol):
                    self.mark(factor, capitals_only=True)
            if all(self.get_form(factor) == SCALAR for factor in node.factors):
                self.mark(node.factors[-1], capitals_only=capitals_only, weak=weak)

    def _has_sibling(self, name: Symbol) -> bool:
        """β_0 beside β_1 is an entry, where μ_0 alone may be a vector."""
        return Symbol(name.name, (Number("1"),), name.marks, name.font) in self.seen

    def infer(
        self,
        members: list[Node],
        equations: list[tuple[Node, ...]],
        model_factors: list[tuple[Node, Density]],
    ) -> None:
        self.seen = {self.key(symbol) for member in members for symbol in get_symbols(member)}
        declared = set(self.known)
        self._propagate(members, equations, model_factors)
        # If y is a vector, y_i is one of its entries, unless that is plainly a vector too.
        self.pinned = {
            n
            for n in self.known - self.certain - declared
            if n.indices == (Symbol("*"),) and Symbol(n.name) in self.known and not is_capital(n)
        }
        if self.pinned:
            self.known = declared
            self._propagate(members, equations, model_factors)

    def _propagate(
        self,
        members: list[Node],
        equations: list[tuple[Node, ...]],
        model_factors: list[tuple[Node, Density]],
    ) -> None:
        count = -1
        while count < len(self.known):
            count = len(self.known)
            for member in members:
                self.infer_from(member)
            for operands in equations:
                self.unify_forms(operands)
            for variable, density in model_factors:
                self.infer_from_draw(variable, density)
