"""Whether a name on the left already has a meaning, and where it got it."""

from derive.checker.binding import cues
from derive.checker.binding.context import Context, Definition, get_head_key
from derive.checker.binding.nodes import (
    Moment,
    contains,
    get_names,
    get_symbols,
    is_data_name,
    is_literal,
    is_probability,
)
from derive.checker.binding.statements import Operand
from derive.checker.binding.targets import get_target, is_squared_array, isolate_symbol
from derive.checker.obligations.relation import Relation
from derive.checker.verification.evaluation.functions import CONVENTIONAL, CONVENTIONAL_OF_ARRAYS
from derive.checker.verification.probability.information import (
    find_information_density,
    is_named_divergence,
)
from derive.checker.verification.probability.statistics import is_risk
from derive.syntax.tree import Call, Derivative, Group, Integral, Node, Symbol

_CONSTANTS = {"pi", "e", "infinity", "±"}


def is_fresh(relation: Relation, operand: Operand) -> bool:
    """Return whether the operand is a name that has no meaning yet."""
    target, context = get_target(operand.node), relation.context
    if target is None or is_squared_array(operand.node, context.scope):
        return False
    name = target.name
    if isinstance(name, Call):
        is_value = not contains(
            relation.statement.operands[1].node, Moment, Derivative, Call, Integral
        )
        is_value |= (
            bool(cues.FISHER_INFORMATION.search(relation.statement.lead))
            and not contains(relation.statement.operands[1].node, Integral)
            and bool(context.model_factors)
        )
        is_known = _is_known_function(name, context) or is_named_divergence(name)
        return not (is_known or (is_value and find_information_density(context, name)))
    if _is_known_symbol(name, context) or (
        name.name in ("e", "pi") and is_literal(relation.right.node)
    ):
        return False
    return operand is relation.right or not context.depends_on(
        relation.right.node, context.scope.key(name)
    )


def _is_known_function(call: Call, context: Context) -> bool:
    head = call.head
    is_conventional = (
        head.name in CONVENTIONAL or head.name in CONVENTIONAL_OF_ARRAYS or is_risk(call)
    )
    is_square = "squared" in head.marks and head.name not in ("sigma", "s")
    return (
        is_conventional
        or is_square
        or is_probability(head)
        or bool(context.functions.get(get_head_key(head)))
    )


def _is_known_symbol(symbol: Symbol, context: Context) -> bool:
    is_data = is_data_name(symbol.name) or symbol.name in context.scope.indexed
    labels = get_names(symbol) - {symbol.name} - context.scope.sizes
    is_mean = "bar" in symbol.marks and is_data and not labels
    is_order_statistic = any(isinstance(index, Group) for index in symbol.indices)
    function = Symbol(symbol.name, font=symbol.font) if "prime" in symbol.marks else symbol
    is_function = bool(context.functions.get(function)) and not is_probability(symbol)
    is_identity = symbol.name == "I" and context.scope.shapes.infer_shape(symbol) is not None
    is_conventional = is_mean or is_order_statistic or is_identity
    return is_conventional or is_function or context.get_definition(symbol) is not None


def find_implicit_definition(relation: Relation) -> Definition | None:
    """`σ²V = (τP)⁻¹` says what P is, if P alone is new there, and is used afterwards."""
    context, statement = relation.context, relation.statement
    if relation.is_calculation or relation.sign != "=" or statement.implied:
        return None
    result = []
    for operand, other in ((relation.left, relation.right), (relation.right, relation.left)):
        for name in get_symbols(operand.node):
            first, *later = context.scope.uses[context.scope.key(name)]
            is_open = not (
                _is_known_symbol(name, context) or any(context.iter_later_definitions(name, Symbol))
            )
            is_constant = name.name not in context.scope.sizes | context.scope.random | _CONSTANTS
            if context.is_new(name) and later[:1] > [first] and is_open and is_constant:
                result.append((name, isolate_symbol(name, operand.node, other.node), other))
    match result:
        case [(name, Node() as body, other)] if not is_data_name(name.name) or name.name in "sS":
            return Definition(name, body, statement, other)
    return None


def find_restated_definition(relation: Relation) -> Definition | None:
    """Return the definition that the left side already has, if it is only a name."""
    target = get_target(relation.trusted.node)
    if target is None or relation.position:
        return None
    name, context = target.name, relation.context
    if isinstance(name, Symbol) and (result := context.get_definition(name)):
        return result
    known = context.functions.get(get_head_key(name.head if isinstance(name, Call) else name), [])
    if isinstance(name, Call) and is_probability(name.head):
        known = [old for old in known if _get_signature(old.call) == _get_signature(name)]
    return known[-1] if known else None


def _get_signature(call: Call) -> list[list[frozenset[str]]]:
    return [list(map(get_names, part)) for part in (call.arguments, call.given)]
