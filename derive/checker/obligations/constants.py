"""Where a chain holds only up to a constant: after ∝, with `+ const`, or for a posterior."""

from collections.abc import Iterator

from derive.checker.binding.nodes import (
    contains,
    get_arguments,
    get_names,
    get_symbols,
    get_variable,
    is_data_name,
    is_likelihood,
    is_posterior,
    is_probability,
    is_zero,
)
from derive.checker.binding.targets import (
    find_unknown,
    get_target,
    list_fallback_variable_sets,
    list_variable_sets,
)
from derive.checker.obligations.definitions import find_restated_definition
from derive.checker.obligations.relation import Relation
from derive.checker.verification.predicates import UpToConstant
from derive.syntax.tree import (
    Apply,
    Call,
    Collection,
    Derivative,
    Divide,
    Integral,
    Negate,
    Node,
    Number,
    Symbol,
    add,
    get_children,
    get_factors,
    get_terms,
    multiply,
)

_WORDS, _LETTERS = ("const", "cst"), ("C", "c", "K", "Z")


def iter_constant_properties(relation: Relation) -> Iterator[UpToConstant]:
    if variable := _find_stationary_variable(relation):
        yield UpToConstant("multiple", (variable,))
    if variable := _find_antiderivative_variable(relation):
        yield UpToConstant("term", (variable,))
    if kinds := dict.fromkeys(_iter_constant_kinds(relation)):
        sets = list_variable_sets(relation.head.node, relation.context)
        written = get_names(relation.right.node)
        if not any(variable.name in written for part in sets for variable in part):
            sets += list_fallback_variable_sets(relation.right.node, relation.context)
        if _is_data_density(relation.head.node):  # As a likelihood, it varies with its parameters.
            sets += [
                part
                for part in list_fallback_variable_sets(relation.right.node, relation.context)[:1]
                if not is_data_name(part[0].name)
            ]
        for kind in kinds:
            completed = dict.fromkeys(complete_variables(relation, part) for part in sets)
            yield from (UpToConstant(kind, variables) for variables in completed)


def complete_variables(relation: Relation, variables: tuple[Symbol, ...]) -> tuple[Symbol, ...]:
    """Add each parameter of the left side that the right side keeps a term or a factor in alone.

    A term that the author keeps is not part of the constant, so it must be right.
    """
    target = get_target(relation.head.node)
    if target is None or not isinstance(call := target.name, Call):
        return variables
    candidates = call.arguments if is_posterior(call) else get_arguments(call)
    right = relation.right.node
    parts = get_terms(right) if len(get_terms(right)) > 1 else get_factors(right)
    varying = {*get_names(part) for part in candidates}
    if not is_posterior(call):
        varying |= set(filter(is_data_name, get_names(right)))
    kept = [
        variable
        for variable in map(get_variable, candidates)
        if variable and not is_data_name(variable.name)
        if any(get_names(part) & varying == {variable.name} for part in parts)
    ]
    return tuple(dict.fromkeys([*variables, *kept]))


def _is_data_density(node: Node) -> bool:
    is_density = isinstance(node, Call) and is_probability(node.head) and not node.given
    return is_density and all(
        map(is_data_name, get_names(Collection(tuple(get_children(node)[1:]))))
    )


def strip_constant(node: Node, relation: Relation) -> Node:
    """Return the operand, less the letter that stands for its constant."""
    kind = _get_written_kind(node, relation)
    if kind == "term":
        return add(
            *([term for term in get_terms(node) if not _is_constant(term, relation)] or [node])
        )
    return multiply(*get_factors(node)[1:]) if kind else node


def is_logarithm(node: Node) -> bool:
    node = node.body if isinstance(node, Negate) else node
    return (isinstance(node, Apply) and node.function == "log") or is_likelihood(node)


def _find_stationary_variable(relation: Relation) -> Symbol | None:
    """A derivative that is being set to zero may be rescaled on the way."""
    unknown, ends = (
        find_unknown(relation.statement),
        (relation.head.node, relation.statement.operands[-1].node),
    )
    is_between = (
        relation.position
        and not is_zero(relation.right.node)
        and not contains(relation.trusted.node, Derivative)
    )
    return get_variable(unknown) if unknown and is_between and any(map(is_zero, ends)) else None


def _find_antiderivative_variable(relation: Relation) -> Symbol | None:
    """An antiderivative still has its variable."""
    match relation.trusted.node:
        case Integral(_, Symbol() as variable, None, None) if not contains(
            relation.right.node, Integral
        ):
            return variable if variable in get_symbols(relation.right.node) else None
    return None


def _iter_constant_kinds(relation: Relation) -> Iterator[str]:
    head, right = relation.head.node, relation.right.node
    yield from filter(
        None,
        (
            _get_written_kind(s.node, relation)
            for s in relation.statement.operands[: relation.position + 2]
        ),
    )
    if "propto" in relation.statement.signs[: relation.position + 1]:
        yield "factor"
        if is_logarithm(head) or (contains(right, Apply) and len(get_terms(right)) > 1):
            yield "both"
    elif _is_unnormalised(relation):
        yield "term" if is_logarithm(head) else "factor"


def _get_written_kind(node: Node, relation: Relation) -> str | None:
    if len(get_terms(node)) > 1 and any(_is_constant(term, relation) for term in get_terms(node)):
        return "term"
    first, *rest = get_factors(node)
    if isinstance(first, Divide) and isinstance(first.numerator, Number):
        first = first.denominator
    head = relation.head.node
    is_density = isinstance(head, Call) and (is_probability(head.head) or is_likelihood(head))
    return "factor" if is_density and rest and _is_constant(first, relation) else None


def _is_constant(node: Node, relation: Relation) -> bool:
    node = node.body if isinstance(node, Negate) else node
    if not isinstance(node, Symbol) or node.name not in _LETTERS:
        return isinstance(node, Symbol) and node.name in _WORDS
    operands, context = relation.statement.operands, relation.context
    uses = sum(
        symbol.name == node.name for operand in operands for symbol in get_symbols(operand.node)
    )
    return (
        uses < len(operands)
        and not context.get_definition(node)
        and node.name in context.scope.constant_letters
    )


def _is_unnormalised(relation: Relation) -> bool:
    """A posterior is known only up to its constant, as is whatever was defined with ∝."""
    if restated := find_restated_definition(relation):
        return restated.unnormalized
    target = get_target(relation.trusted.node)
    return target is not None and is_posterior(target.name)
