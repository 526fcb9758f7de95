"""The meanings that a chain gives to the name at its head."""

from dataclasses import replace

from derive.checker.binding.context import Context, Definition, ModelFactor
from derive.checker.binding.nodes import (
    Density,
    contains,
    fold_case,
    get_arguments,
    get_names,
    get_variable,
    is_estimate,
    is_literal,
    is_probability,
    is_zero,
)
from derive.checker.binding.targets import Target, bind_density_point, get_target, is_squared_array
from derive.checker.obligations.definitions import (
    find_implicit_definition,
    find_restated_definition,
)
from derive.checker.obligations.relation import CheckResult, Relation
from derive.checker.verification.evaluation.arguments import get_argument_name
from derive.syntax.tree import (
    Add,
    Call,
    Dots,
    Symbol,
    add,
    walk,
)

_MAX_FORMS = 2
_RESULTS = ("step", "estimate", "likelihood", "marginal", "density", "multiplier", "named")


def record_definitions(relation: Relation, check_result: CheckResult) -> None:
    context, right = relation.context, relation.right
    if relation.definition and relation.position:
        _extend(relation, relation.definition, check_result)
    if check_result.role == "naming" and (named := get_target(right.node)):
        context.define(
            Definition(
                named.name, named.solve(relation.left.node), relation.statement, relation.left
            )
        )
    if check_result.role == "implicit" and (implicit := find_implicit_definition(relation)):
        context.define(implicit)
    if (target := get_target(relation.trusted.node)) is None:
        return
    if is_squared_array(relation.trusted.node, context.scope):
        return
    if (check_result.role == "unread" or contains(right.node, Dots)) and not relation.position:
        context.remove_definition(target.name)
    elif _is_defining(relation, check_result, target.name) and (
        definition := _build_definition(relation, check_result, target)
    ):
        _store_definition(relation, check_result, definition)


def _build_definition(
    relation: Relation, check_result: CheckResult, target: Target
) -> Definition | None:
    name, right = target.name, relation.right
    is_solved_for = check_result.premise is not None and check_result.premise.unknown is not None
    if is_solved_for and isinstance(name, Symbol) and not is_estimate(name):
        name = replace(name, marks=("hat", *name.marks))
    body = target.solve(
        check_result.test_case.right
        if check_result.test_case and check_result.role not in ("identity", "marginal")
        else bind_density_point(right.node, relation.trusted.node)
    )
    others = tuple(map(target.solve, right.parses[1 : 1 + _MAX_FORMS]))
    made = Definition(
        name,
        body,
        relation.statement,
        right,
        others,
        confirmed=check_result.is_confirmed,
        unnormalized=_is_unnormalized(relation, check_result),
    )
    old = (
        find_restated_definition(relation)
        if check_result.role == "identity" or check_result.verdict == "unchecked"
        else None
    )
    old = old if old and old.target == name else None
    if not check_result.is_false:
        return replace(made, others=(old.body, *others)[:_MAX_FORMS]) if old else made
    if check_result.fix and check_result.fix.operand is right:
        return replace(made, body=target.solve(check_result.fix.node), written=body)
    if old:
        return replace(made, body=old.body, written=body)
    return None if check_result.role == "identity" else replace(made, written=body)


def _store_definition(
    relation: Relation, check_result: CheckResult, definition: Definition
) -> None:
    context, name = relation.context, definition.target
    if isinstance(name, Symbol) and is_literal(relation.right.node) and not is_estimate(name):
        context.numbers[context.scope.key(name)] = definition
        return
    is_density = isinstance(name, Call) and is_probability(name.head) and name.arguments
    if (
        isinstance(name, Call)
        and is_density
        and check_result.verdict == "unchecked"
        and not contains(relation.right.node, Density)
    ):
        context.model_factors.pop(
            get_argument_name(name.arguments[0]), None
        )  # It has another density now.
    context.define(definition)
    record_response(context, definition)
    if not relation.position:
        relation.definition = definition


def _is_unnormalized(relation: Relation, check_result: CheckResult) -> bool:
    is_scaled = check_result.is_unnormalized and not isinstance(relation.right.node, Density)
    return relation.sign == "propto" or "const" in get_names(relation.right.node) or is_scaled


def _is_defining(relation: Relation, check_result: CheckResult, name: Symbol | Call) -> bool:
    if check_result.role != "identity":
        is_result = check_result.role in _RESULTS and not relation.position
        return is_result or check_result.role == "definition"
    # A restatement becomes the form in use, unless it is weaker or holds only in a special case.
    parameters = map(get_variable, get_arguments(name) if isinstance(name, Call) else ())
    if relation.position or not all(
        parameter and not is_estimate(parameter) for parameter in parameters
    ):
        return False
    if (
        isinstance(relation.right.node, Density)
        and check_result.is_confirmed
        and relation.sign == "="
    ):
        return not check_result.is_special
    own = name.head if isinstance(name, Call) else name
    heads = (node.head for node in walk(relation.right.node) if isinstance(node, Call))
    is_relative = any(is_probability(head) or head == own for head in heads)
    is_weaker = (
        is_relative
        or check_result.is_special
        or _is_unnormalized(relation, check_result)
        or "bar" in own.marks
    )
    return check_result.is_false or not is_weaker


def _extend(relation: Relation, definition: Definition, check_result: CheckResult) -> None:
    """The latest operand of a chain is the form that later lines build on."""
    target, context = get_target(relation.head.node), relation.context
    right = (
        check_result.test_case.right
        if check_result.test_case and check_result.role == "identity"
        else relation.right.node
    )
    if (
        target is None
        or check_result.role in ("unread", "condition", "naming")
        or is_literal(right)
    ):
        return
    is_circular = isinstance(target.name, Symbol) and context.depends_on(
        right, context.scope.key(target.name)
    )
    if check_result.is_false:
        definition.written = target.solve(right)
    elif not (
        check_result.is_special or is_circular or (check_result.is_confirmed and get_target(right))
    ):
        definition.unnormalized |= _is_unnormalized(relation, check_result)
        definition.others = (definition.body, *definition.others)[:_MAX_FORMS]
        definition.body, definition.operand, definition.written = (
            target.solve(right),
            relation.right,
            None,
        )


def record_response(context: Context, definition: Definition) -> None:
    """`y = m + ε` with normal noise is a distribution for y."""
    target, body = definition.target, definition.body
    if (
        not isinstance(target, Symbol)
        or not isinstance(body, Add)
        or context.is_out_of_scope(definition.statement)
    ):
        return
    noise = body.terms[-1]
    model_factor = (
        context.model_factors.get(fold_case(noise.name)) if isinstance(noise, Symbol) else None
    )
    definition.noisy |= isinstance(noise, Symbol) and (noise.name, fold_case(target.name)) == (
        "epsilon",
        "y",
    )
    if (
        model_factor
        and "Normal" in model_factor.density.family
        and is_zero(model_factor.density.arguments[0])
    ):
        density = replace(
            model_factor.density,
            arguments=(add(*body.terms[:-1]), *model_factor.density.arguments[1:]),
        )
        definition.noisy = True
        context.assume(ModelFactor(target, density, target, model_factor.statement))
