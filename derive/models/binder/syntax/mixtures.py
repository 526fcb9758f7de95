"""The notation `x ~ p*N(a, u) + (1 - p)*N(b, v)`, as a latent class with one case for each term."""

from dataclasses import replace

from derive.errors import DeriveError
from derive.models.binder.syntax.calls import is_distribution_call
from derive.models.binder.syntax.spelling import get_index_letters
from derive.models.binder.syntax.statements import Statements
from derive.syntax import tree

_LATENT_NAMES = ("z", "c", "h", "class", "component")


def expand_mixtures(
    rows: list[tuple[tree.Node, ...]], statements: Statements
) -> list[tuple[tree.Node, ...]]:
    """Return `rows` with each mixture written out. Its class is declared in `statements`."""
    nodes = (*tree.walk(clause) for row in rows for clause in row)
    names = {node.name for node in nodes if isinstance(node, tree.Symbol)}
    return [tuple(*_expand_clause(clause, names, statements) for clause in row) for row in rows]


def _expand_clause(clause: tree.Node, names: set[str], statements: Statements) -> list[tree.Node]:
    if not (isinstance(clause, tree.Chain) and clause.signs == ("~",)):
        return [clause]
    left, right = clause.members
    terms = tree.get_terms(tree.strip_groups(right))
    components = [each for each in map(_split_weight, terms) if each]
    if len(terms) < 2 or len(components) < len(terms):
        return [clause]
    if statements.latent:
        hint = "write one latent class that selects all the distributions"
        message = "a mixture cannot be combined with another latent variable"
        raise DeriveError(message, span=right.span, hint=hint)
    given = left if isinstance(left, tree.Given) else tree.Given((left,), (), span=left.span)
    indices = tuple(map(tree.Symbol, sorted(get_index_letters(given.items[0]))[:1]))
    name = next((each for each in _LATENT_NAMES if each not in names), "z" * 20)
    label = tree.Symbol(name, indices, span=left.span)
    statements.latent.append(label)
    weights = tree.Collection(tuple(weight for weight, _ in components), "[]", span=right.span)
    prior = tree.Call(tree.Symbol("Categorical", span=right.span), (weights,), span=right.span)
    clauses: list[tree.Node] = [replace(clause, members=(label, prior))]
    for index, (_, distribution) in enumerate(components):
        case = tree.Chain((label, tree.Number(str(index))), ("=",), span=left.span)
        selected = replace(given, given=(*given.given, case))
        clauses.append(replace(clause, members=(selected, distribution)))
    return clauses


def _split_weight(term: tree.Node) -> tuple[tree.Node, tree.Node] | None:
    """Return the weight and the distribution of `term`, if it is such a product."""
    match term := tree.strip_groups(term):
        case tree.Divide(numerator) if is_distribution_call(numerator):
            return replace(term, numerator=tree.Number("1", span=term.span)), numerator
        case tree.Multiply(factors):
            # A family and its bracketed argument may be two factors.
            for position in (-1, -2):
                weights, rest = factors[:position], tree.multiply(*factors[position:])
                if weights and is_distribution_call(rest):
                    return tree.multiply(*weights), rest
    return None
