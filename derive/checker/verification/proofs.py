"""Whether two operands are exactly equal, wherever both are defined.

Each becomes a quotient of polynomials whose atoms are symbols, sums of monomials over an index, and
functions. No rule that needs a sign, such as log ab = log a + log b, is used: what rests on one is
left to be tested.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from math import prod

from derive.checker.binding.nodes import fold_case, get_bound_indices, get_names, is_data_name
from derive.checker.binding.scope import Scope
from derive.checker.verification.fractions import ONE, ZERO, Monomial, NoProof, Quotient
from derive.syntax import tree
from derive.syntax.tree import BigOperator, Chain, Node, Number, Symbol

_INDEX = Symbol("•")  # Every sum's index, so that Σ x_i and Σ x_j are one atom.


@dataclass(frozen=True)
class _Function:
    name: str
    arguments: tuple[Quotient, ...]


@dataclass(frozen=True)
class _Sum:
    term: Monomial
    size: Quotient


def is_identity(left: Node, right: Node, scope: Scope) -> bool:
    try:
        forms = _Forms(scope)
        return (forms.convert_node(left) - forms.convert_node(right)).is_zero
    except NoProof:
        return False


class _Forms:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.index: str | None = None

    def convert_node(self, node: Node) -> Quotient:
        match node:
            case Number():
                return Quotient.from_number(node.value)
            case Symbol():
                return self._convert_symbol(node)
            case tree.Group(body):
                return self.convert_node(body)
            case tree.Negate(body):
                return -self.convert_node(body)
            case tree.Add(terms):
                return sum(map(self.convert_node, terms), ZERO)
            case tree.Multiply(factors):
                return prod(map(self.convert_node, factors), start=ONE)
            case tree.Divide(top, bottom):
                return self.convert_node(top) * self.convert_node(bottom) ** -1
            case tree.Power(Symbol("e", (), ()), exponent):
                return _build_function("exp", self.convert_node(exponent))
            case tree.Power(base, exponent):
                return _build_power(self.convert_node(base), self.convert_node(exponent))
            case tree.Apply("log" | "exp" | "sqrt" | "factorial" | "abs" as name, (argument,)):
                return _build_function(name, self.convert_node(argument))
            case BigOperator("sum"):
                return self._convert_sum(node)
            case tree.Derivative(body, variables):
                return self._convert_derivative(self.convert_node(body), variables)
        raise NoProof

    def _convert_symbol(self, symbol: Symbol) -> Quotient:
        if symbol.name == "infinity" or (symbol.name == self.index and symbol.indices):
            raise NoProof
        if "bar" in symbol.marks:
            if symbol.marks != ("bar",) or symbol.indices or not is_data_name(symbol.name):
                raise NoProof
            size = Quotient.atom(Symbol(self._get_size_name(symbol.name)))
            entry = Symbol(fold_case(symbol.name), (_INDEX,), font=symbol.font)
            return Quotient.atom(_Sum(frozenset([(entry, 1)]), size)) * size**-1
        if symbol == Symbol(self.index or ""):
            return Quotient.atom(_INDEX)
        indices = tuple(_INDEX if i == Symbol(self.index or "") else i for i in symbol.indices)
        if any(self.index in get_names(index) for index in indices):
            raise NoProof  # A shifted index.
        name = fold_case(symbol.name) if indices else symbol.name
        return Quotient.atom(replace(symbol, name=name, indices=indices))

    def _get_size_name(self, name: str) -> str:
        return self.scope.size_of_data.get(fold_case(name), self.scope.sample)

    def _convert_sum(self, node: BigOperator) -> Quotient:
        match node.below, node.above:
            case Chain((Symbol(), Number("1")), ("=",)), Symbol(name, ()) if name != "infinity":
                size = Quotient.atom(Symbol(name))
            case None | Symbol("i"), None if len(self.scope.sizes - {"N"}) == 1:
                size = Quotient.atom(Symbol(self.scope.sample))
            case _:
                raise NoProof
        if self.index is not None:
            raise NoProof  # Nested sums need more than one index.
        (self.index,) = get_bound_indices(node)
        body = self.convert_node(node.body)
        self.index = None
        return _sum_over_index(body, size)

    def _convert_derivative(self, body: Quotient, variables: tuple[Node, ...]) -> Quotient:
        for variable in variables:
            form = self.convert_node(variable)
            atom, *others = form.atoms or [None]
            if (
                others
                or not isinstance(atom, Symbol)
                or _is_indexed(atom)
                or atom.name in self.scope.sizes
            ):
                raise NoProof
            if (
                any(not isinstance(index, Number) for index in atom.indices)
                or atom.name in self.scope.indexed
            ):
                raise NoProof  # It may be one of the entries in a sum.
            body = _differentiate(body, atom) * _differentiate(form, atom) ** -1
        return body


def _build_function(name: str, *arguments: Quotient) -> Quotient:
    return Quotient.atom(_Function(name, arguments))


def _build_power(base: Quotient, exponent: Quotient) -> Quotient:
    value = exponent.constant
    if value is not None and value.denominator == 1:
        return base ** int(value)
    return _build_function("power", base, exponent)


def _is_indexed(atom: Hashable) -> bool:
    if isinstance(atom, _Function):
        return any(_is_indexed(inner) for argument in atom.arguments for inner in argument.atoms)
    return isinstance(atom, Symbol) and (atom == _INDEX or _INDEX in atom.indices)


def _sum_over_index(body: Quotient, size: Quotient) -> Quotient:
    if any(map(_is_indexed, Quotient(body.bottom).atoms)):
        return Quotient.atom(_Sum(frozenset([(_Function("itself", (body,)), 1)]), size))

    def map_monomial(monomial: Monomial) -> Quotient:
        inside = frozenset(pair for pair in monomial if _is_indexed(pair[0]))
        return Quotient.monomial(monomial - inside) * (
            Quotient.atom(_Sum(inside, size)) if inside else size
        )

    return body.map_monomials(map_monomial)


def _differentiate(form: Quotient, variable: Symbol) -> Quotient:
    def differentiate_atom(atom: Hashable) -> Quotient:
        if isinstance(atom, _Sum):
            return _sum_over_index(
                _differentiate(Quotient.monomial(atom.term), variable), atom.size
            )
        if not isinstance(atom, _Function):
            return ONE if atom == variable else ZERO
        first, *rest = atom.arguments
        inner, itself = _differentiate(first, variable), Quotient.atom(atom)
        if not all(_differentiate(argument, variable).is_zero for argument in rest):
            raise NoProof
        if inner.is_zero or atom.name == "itself":
            return inner
        if atom.name not in _OUTER_DERIVATIVES:
            raise NoProof
        return inner * _OUTER_DERIVATIVES[atom.name](itself, first, *rest)

    return form.derivative(differentiate_atom)


_OUTER_DERIVATIVES: dict[str, Callable[..., Quotient]] = {
    "log": lambda itself, x: x**-1,
    "exp": lambda itself, x: itself,
    "sqrt": lambda itself, x: itself * (Quotient.from_number(2) * x) ** -1,
    "power": lambda itself, x, exponent: exponent * itself * x**-1,
}
