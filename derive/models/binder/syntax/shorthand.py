"""Shorthand in a model: names defined by `=`, linear equations and error terms."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from derive import limits
from derive.distributions import find_family
from derive.errors import DeriveError
from derive.models.binder.syntax.spelling import (
    find_lagged_symbols,
    get_index_letters,
    iter_symbols,
)
from derive.syntax import tree

Rows = list[tuple[tree.Node, ...]]  # The clauses of each statement.

_INVERSE_LINKS = {"log": "exp", "logit": "sigmoid", "probit": "Phi", "cloglog": "invcloglog"}


class Definitions:
    """Statements such as `mu_i = a + b*t_i`, `log(mu_i) = …` and `sigma = 2`."""

    def __init__(self, rows: Iterable[Sequence[tree.Node]]) -> None:
        self.values: dict[tree.Symbol, tree.Node] = {}
        self.clauses: list[tree.Node] = []
        self.budget = limits.MODEL_CHARACTERS
        clauses = [clause for row in rows for clause in row if isinstance(clause, tree.Chain)]
        variables = {part.name for c in clauses for part in find_drawn_symbols(c)}
        used = {*iter_symbols(member) for clause in clauses for member in clause.members[1:]}
        for clause in clauses:
            definition = _parse_definition(clause)
            if not definition or definition[0].name in variables:
                continue
            if definition[0] in self.values:
                raise DeriveError("this name is defined twice", span=clause.members[0].span)
            _validate_no_lags(definition[0], clauses, "a defined name")
            if definition[0] not in used:
                hint = "to give its distribution, write ~ for =; for a density, write f(x) = …"
                message = "this name is defined but never used"
                raise DeriveError(message, span=definition[0].span, hint=hint)
            self.values[definition[0]] = definition[1]
            self.clauses.append(clause)

    def contains_clause(self, clause: tree.Node) -> bool:
        return clause in self.clauses

    def is_defined(self, name: tree.Symbol) -> bool:
        return name in self.values

    def expand(self, node: tree.Node, within: tuple[tree.Symbol, ...] = ()) -> tree.Node:
        """Return `node` with each defined name replaced by its value."""
        self.budget -= bool(within)
        if self.budget < 0 or len(within) > limits.NESTING_DEPTH:
            raise DeriveError("the definitions are too long when written out", span=node.span)
        if node in within:
            raise DeriveError("this name is defined through itself", span=node.span)
        match node:
            case tree.Symbol() if node in self.values:
                value = self.expand(self.values[node], (*within, node))
                return tree.Group(value, span=node.span)  # The span still shows the name.
            case tree.Symbol():
                return node
            case tree.Call(_, arguments):
                return replace(
                    node, arguments=tuple(self._expand_argument(a, within) for a in arguments)
                )
        return tree.rebuild(node, lambda child: self.expand(child, within))

    def _expand_argument(self, node: tree.Node, within: tuple[tree.Symbol, ...]) -> tree.Node:
        if isinstance(node, tree.Chain) and node.signs == ("=",):
            return replace(node, members=(node.members[0], self.expand(node.members[1], within)))
        return self.expand(node, within)


def _validate_no_lags(symbol: tree.Node, clauses: Iterable[tree.Node], kind: str) -> None:
    """Raise if `symbol`, which is about to be eliminated, also occurs with a lag."""
    for lagged in find_lagged_symbols(clauses):
        indices = (*lagged.indices[:-1], *getattr(symbol, "indices", ())[-1:])
        if get_index_letters(symbol) and replace(lagged, indices=indices) == symbol:
            raise DeriveError(f"a lag of {kind} is not supported", span=lagged.span)


def find_drawn_symbols(clause: tree.Chain) -> list[tree.Symbol]:
    """Return the symbols to which `clause` gives a distribution."""
    left = clause.members[0]
    if isinstance(left, tree.Call) and not _parse_definition(clause):
        left = tree.Collection(left.arguments[:1])
    elif "~" not in clause.signs:
        return []
    left = tree.strip_groups(left)
    left = tree.Collection(left.items) if isinstance(left, tree.Given) else left
    return [part for part in tree.walk(left) if isinstance(part, tree.Symbol)]


def _parse_definition(clause: tree.Chain) -> tuple[tree.Symbol, tree.Node] | None:
    if clause.signs not in (("=",), (":=",)):
        return None
    left, value = clause.members
    if any(isinstance(part, tree.Dots) for part in tree.walk(value)):
        return None
    match left, value:
        case _, tree.Collection(_, "" | "{}"):
            return None
        case tree.Symbol(), _:
            return left, value
        case tree.Power(tree.Symbol() as name, tree.Number("2")), _:
            return name, tree.Apply("sqrt", (value,), span=value.span)
        case tree.Apply(link, (inside,)) | tree.Call(tree.Symbol(link), (inside,)), _:
            if link in _INVERSE_LINKS and isinstance(
                linked := tree.strip_groups(inside), tree.Symbol
            ):
                return linked, tree.Apply(_INVERSE_LINKS[link], (value,), span=value.span)
    return None


def solve_equations(rows: Rows, known: Iterable[tree.Node]) -> tuple[Rows, list[tree.Symbol]]:
    """Rewrite each equation as the definition of one of its names. Return the rows and names."""
    chains = [clause for row in rows for clause in row if isinstance(clause, tree.Chain)]
    fixed = {*known, *(*find_drawn_symbols(chain) for chain in chains)}
    fixed.update(definition[0] for chain in chains if (definition := _parse_definition(chain)))
    solved: dict[tree.Node, tree.Node] = {}
    names: list[tree.Symbol] = []
    for chain in chains:
        if solution := _solve_equation(chain, fixed.union(names)):
            solved[chain] = replace(chain, members=solution)
            names.append(solution[0])
    return [tuple(solved.get(clause, clause) for clause in row) for row in rows], names


def _solve_equation(
    clause: tree.Node, fixed: set[tree.Node]
) -> tuple[tree.Symbol, tree.Node] | None:
    """Solve `a + b + c = 1` for the last term that is a name and not in `fixed`."""
    match clause:
        case tree.Chain((tree.Add(terms), value), ("=",)):
            symbols = list(iter_symbols(clause))
            if any(map(get_index_letters, symbols)) or tree.Dots() in tree.walk(clause):
                return None
            for name in terms[::-1]:
                if isinstance(name, tree.Symbol) and symbols.count(name) == 1 and name not in fixed:
                    rest = (tree.Negate(term, span=term.span) for term in terms if term != name)
                    return name, tree.Add((value, *rest), span=clause.span)
    return None


def merge_error_terms(rows: Rows) -> Rows:
    """Rewrite `y_i = a + b*x_i + e_i; e_i ~ N(0, v)` as `y_i ~ N(a + b*x_i, v)`."""
    clauses = [*row for row in rows]
    parts = [*tree.walk(clause) for clause in clauses]
    equations, draws = ([c for c in clauses if getattr(c, "signs", ()) == (s,)] for s in "=~")
    for equation, draw in product(equations, draws):
        match equation, draw:
            case (
                tree.Chain((response, tree.Add(terms)), ("=",)),
                tree.Chain((error, tree.Call(head, (tree.Number("0"), *spread)) as call), ("~",)),
            ) if error in terms and parts.count(error) == 2 and _is_location_family(head.name):
                _validate_no_lags(error, clauses, "an error term")
                letters = get_index_letters(error), get_index_letters(response)
                if all(letters) and letters[0] != letters[1]:
                    message = "an error term must have the index of its response"
                    raise DeriveError(message, span=error.span)
                mean = tree.add(*(term for term in terms if term != error))
                factor = replace(call, arguments=(mean, *spread))
                joined = tree.Chain((response, factor), ("~",), span=equation.span)
                kept = ([c for c in row if c is not draw] for row in rows)
                return merge_error_terms(
                    [tuple(joined if c is equation else c for c in row) for row in kept]
                )
    return rows


def _is_location_family(name: str) -> bool:
    family = find_family(name)
    return family is not None and "loc" in family.arguments[0].conventions[0].keywords
