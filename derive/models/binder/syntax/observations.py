"""Statements that give observed values: `x = [5, 6, 4]`, `n = 20` and `\\sum x_i = 64`."""

from collections.abc import Collection

from derive.distributions import find_family
from derive.models.binder.syntax.shorthand import Rows, find_drawn_symbols
from derive.models.binder.syntax.spelling import get_index_letters, iter_symbols
from derive.syntax import tree

REDUCTIONS = frozenset(["sum", "mean", "product", "prod", "max", "min"])


def extract_observations(
    rows: Rows, data: Collection[str]
) -> tuple[Rows, list[tuple[tree.Node, tree.Node]]]:
    """Return `rows` without the equations that give observed values, and both sides of each.

    `data` holds the names that are declared as data or as matrices.
    """
    chains = [clause for row in rows for clause in row if isinstance(clause, tree.Chain)]
    drawn = [*find_drawn_symbols(chain) for chain in chains]
    letters = {"i"}.union(*map(get_index_letters, drawn))
    parts = (*tree.walk(member) for chain in chains for member in chain.members[1:])
    used = [part for part in parts if isinstance(part, tree.Symbol)]
    arrays = {s.name for s in used if get_index_letters(s) & letters} | {s.name for s in drawn}
    arrays |= {*_get_bracketed_names(symbol) for symbol in used}
    arrays |= {s.name for chain in chains for s in _find_conditions(chain) if _is_list(s, chains)}
    arrays.update(data)

    def is_observation(clause: tree.Node, row: tuple[tree.Node, ...]) -> bool:
        if not isinstance(clause, tree.Chain) or clause.signs != ("=",):
            return False
        left, value = clause.members
        if not _is_literal(value):
            return False
        if not isinstance(left, tree.Symbol):
            return _is_statistic(left, used)
        is_piece = any(_is_density(each) for each in row[: row.index(clause)])
        if is_piece and not isinstance(value, tree.Collection | tree.Group):
            return left not in used and left.name.lower() not in map(str.lower, arrays)
        return left not in used or (left.name in arrays and not get_index_letters(left))

    kept = [tuple(clause for clause in row if not is_observation(clause, row)) for row in rows]
    observed = (clause for row in rows for clause in row if is_observation(clause, row))
    return kept, [(c.members[0], c.members[1]) for c in observed if isinstance(c, tree.Chain)]


def find_listed_covariates(rows: Rows) -> list[tree.Symbol]:
    """Return each used name that is set to a list of numbers, if no family takes a vector."""
    chains = [clause for row in rows for clause in row if isinstance(clause, tree.Chain)]
    right_sides = [chain.members[-1] for chain in chains]
    heads = (find_family(node.head.name) for node in right_sides if isinstance(node, tree.Call))
    has_covariance = any(
        symbol.name == "Sigma" for node in right_sides for symbol in iter_symbols(node)
    )
    if has_covariance or any(family and family.takes_arrays for family in heads):
        return []
    used = {*iter_symbols(node) for node in right_sides}
    return [
        left
        for left, value, *_ in (chain.members for chain in chains if chain.signs == ("=",))
        if isinstance(left, tree.Symbol) and left in used
        if isinstance(value, tree.Collection) and _is_literal(value)
    ]


def _get_bracketed_names(symbol: tree.Symbol) -> list[str]:
    bodies = (index.body for index in symbol.indices if isinstance(index, tree.Group))
    return [body.name for body in bodies if isinstance(body, tree.Symbol)]


def _find_conditions(chain: tree.Chain) -> list[tree.Symbol]:
    return [
        node for node in getattr(chain.members[0], "given", ()) if isinstance(node, tree.Symbol)
    ]


def _is_list(symbol: tree.Symbol, chains: list[tree.Chain]) -> bool:
    return any(c.members[0] == symbol and isinstance(c.members[1], tree.Collection) for c in chains)


def _is_density(clause: tree.Node) -> bool:
    return isinstance(clause, tree.Chain) and isinstance(clause.members[0], tree.Call)


def _is_literal(node: tree.Node) -> bool:
    """Whether `node` is a number or a bracketed list. A bare list or a set is a support."""
    if isinstance(node, tree.Collection) and node.brackets not in ("()", "[]"):
        return False
    if isinstance(node, tree.Group) and node.bracket == "{":
        return False
    return not any(iter_symbols(node)) and tree.Dots() not in tree.walk(node)


def _is_statistic(node: tree.Node, used: Collection[tree.Symbol]) -> bool:
    if isinstance(node, tree.Power) and isinstance(node.base, tree.Symbol):
        return node.base not in used
    return any(
        isinstance(part, tree.BigOperator)
        or (isinstance(part, tree.Apply) and part.function in REDUCTIONS)
        or (isinstance(part, tree.Call) and part.head.name in REDUCTIONS)
        or (isinstance(part, tree.Multiply) and part.factors[0] == tree.Symbol("sum"))
        for part in tree.walk(node)
    )
