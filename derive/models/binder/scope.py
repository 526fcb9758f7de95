"""Name resolution: the name and subscripts that each written symbol denotes."""

from collections.abc import Iterable, Iterator

from derive.errors import DeriveError
from derive.models.binder.syntax.argument_roles import get_numerator_factors
from derive.models.binder.syntax.calls import get_family_call
from derive.models.binder.syntax.matrices import find_matrix_products
from derive.models.binder.syntax.spelling import (
    CONSTANTS,
    Spelling,
    get_index_letters,
    get_symbol,
    iter_symbols,
    parse_spelling,
)
from derive.models.binder.syntax.statements import Density, Draw, FactorStatement, Statements
from derive.syntax import tree

_E, _PI = tree.Symbol("e"), tree.Symbol("pi")


class Scope:
    """The names of a model, before any has a role or a shape."""

    def __init__(self, statements: Statements) -> None:
        self.statements = statements
        factors = statements.factors
        drawn = [factor.variable for factor in factors]
        self.letters = {"i"}.union(*map(get_index_letters, drawn))
        self.selectors: set[tuple[str, str]] = set()
        self.selectors = self._find_selectors()
        self.reserved = self._find_reserved_constants()
        self._uses = {id(factor): self.find_uses(factor.expressions) for factor in factors}
        mentions = [*drawn, *(*self.get_uses(f) for f in factors)]
        mentions += (case.label for factor in factors for case in factor.cases)
        present = set(map(self.get_name, mentions))
        # The names after the variable in the head of a typed density, as in f(x | a, b).
        self.listed = [
            node
            for factor in factors
            if isinstance(factor, Density)
            for node in factor.given
            if self.get_name(node) in present
        ]
        self.mentions = sorted(mentions + self.listed, key=lambda node: node.span.start)
        spellings = (*iter_spellings(self.get_spelling(node)) for node in self.mentions)
        self.order = list(dict.fromkeys(spelling.name for spelling in spellings))

    def get_spelling(self, node: tree.Node) -> Spelling:
        return parse_spelling(node, self.letters, self.selectors)

    def get_name(self, node: tree.Node) -> str:
        return self.get_spelling(node).name

    def get_names(self, nodes: Iterable[tree.Node]) -> set[str]:
        return set(map(self.get_name, nodes))

    def get_uses(self, factor: FactorStatement) -> list[tree.Symbol]:
        """Return the symbols on the right of `factor`, without labels and reserved constants."""
        return self._uses[id(factor)]

    def get_labels(self, factor: FactorStatement) -> list[Spelling]:
        """Return the label arrays that subscript a symbol of `factor`."""
        spellings = map(self.get_spelling, self.get_uses(factor))
        return [*iter_spellings(label) for spelling in spellings for label in spelling.labels]

    def find_uses(self, nodes: Iterable[tree.Node]) -> list[tree.Symbol]:
        symbols = (*iter_symbols(node) for node in nodes)
        return [symbol for symbol in symbols if self.get_name(symbol) not in self.reserved]

    def _find_selectors(self) -> set[tuple[str, str]]:
        """Return ("mu", "g") for each `mu_g` in which g is a variable and not part of a name."""
        factors = self.statements.factors
        symbols = {id(f): [*iter_symbols(node) for node in f.expressions] for f in factors}
        values = self.get_names([*each for each in symbols.values()])
        drawn = {self.get_name(factor.variable): symbols[id(factor)] for factor in factors}
        selectors = set()
        for factor in factors:
            conditions = self.get_names(factor.given) - (values & set(drawn))
            candidates = conditions.union(self.get_names(self.statements.data), set(drawn) - values)
            candidates -= self.get_names([factor.variable, *symbols[id(factor)]])
            for symbol in symbols[id(factor)]:
                for label in (i.name for i in symbol.indices if isinstance(i, tree.Symbol)):
                    # In `x ~ Poisson(r_x); y ~ Poisson(r_x + r_y)`, x only names the sample.
                    is_suffix = symbol in drawn.get(label, ()) and label not in conditions
                    if label in candidates and not is_suffix:
                        selectors.add((symbol.name, label))
        return selectors

    def _find_reserved_constants(self) -> set[str]:
        """Return those of π, e and ∞ that the model does not use as variables."""
        statements = self.statements
        expressions = [*factor.expressions for factor in statements.factors]
        variables: list[tree.Node] = [*statements.known, *statements.estimated, *statements.data]
        variables += (factor.variable for factor in statements.factors)
        for bound in statements.bounds:
            variables += names if len(names := list(iter_symbols(bound))) == 1 else []
        for node in expressions:
            variables += (*product.arguments for product in find_matrix_products(node))
            variables += (s for s in iter_symbols(node) if self.get_spelling(s).subscripts)
            variables += [_PI] * any(map(_is_complement_of_pi, tree.walk(node)))
        for draw in (factor for factor in statements.factors if isinstance(factor, Draw)):
            for passed in get_family_call(draw.distribution).arguments:
                if passed.convention.range.high == 1 and passed.node:
                    variables += get_numerator_factors(passed.node)
        reserved = set(CONSTANTS) - self.get_names(filter(get_symbol, variables))
        return reserved - {"e"} if "e" in reserved and _is_e_a_variable(expressions) else reserved


def iter_spellings(spelling: Spelling) -> Iterator[Spelling]:
    """Yield `spelling`, and then each label array in its subscripts."""
    yield spelling
    for label in spelling.labels:
        yield from iter_spellings(label)


def _is_complement_of_pi(node: tree.Node) -> bool:
    """Whether `node` is 1 − π, which shows that π is a probability."""
    return tree.get_terms(node)[0] == tree.Number("1") and tree.Negate(_PI) in tree.get_terms(node)


def _is_e_a_variable(expressions: list[tree.Node]) -> bool:
    """`e` is Euler's number only as the base of a power. Raise if the model uses it both ways."""
    nodes = (*tree.walk(expression) for expression in expressions)
    bases = {id(node.base) for node in nodes if isinstance(node, tree.Power)}
    uses = [s for expression in expressions for s in iter_symbols(expression) if s == _E]
    variables = [use for use in uses if id(use) not in bases]
    if variables and len(variables) < len(uses):
        message = "e is used both as a variable and as the base of a power"
        hint = "write exp(…) for each power of Euler's number, and exp(1) for the number itself"
        raise DeriveError(message, span=variables[0].span, hint=hint)
    return bool(variables)
