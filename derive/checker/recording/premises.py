"""The equations that later lines may solve, and the derivatives that they may set to zero."""

from derive.checker.binding.context import Definition, Premise
from derive.checker.binding.nodes import (
    ZERO,
    Moment,
    contains,
    get_names,
    get_symbols,
    is_data_name,
    is_estimate,
    is_likelihood,
    is_posterior,
    is_zero,
)
from derive.checker.binding.statements import Statement
from derive.checker.binding.targets import find_unknown, get_estimate, get_target
from derive.checker.obligations.relation import CheckResult, Relation
from derive.checker.verification.evaluation import choices
from derive.syntax.alphabet import GREEK
from derive.syntax.tree import (
    Apply,
    Call,
    Derivative,
    Evaluated,
    Integral,
    Node,
    strip_groups,
)

_MAX_PREMISES, _MAX_PARAMETERS = 40, 3


def record_premises(relation: Relation, check_result: CheckResult) -> None:
    head, right = strip_groups(relation.head.node), relation.right.node
    is_zeroed = is_zero(right) and check_result.is_confirmed and contains(head, Derivative)
    is_equation = (
        check_result.role in ("equation", "implicit")
        and not relation.position
        and not isinstance(head, Derivative | Moment)
    )
    is_equation |= (  # Its solution, which follows, is what confirmed it.
        check_result.test_case is not None
        and choices.LATER in check_result.test_case.interpretation
        and not relation.is_calculation
        and get_target(head) is None
        and any(map(is_estimate, get_symbols(head)))
        and not contains(head, Derivative, Moment)
    )
    if check_result.role == "step":
        _record_step(relation, check_result)
    elif contains(relation.trusted.node, Integral) or contains(right, Integral):
        return
    elif relation.definition and (
        is_likelihood(name := relation.definition.target) or is_posterior(name)
    ):
        _record_objective(relation, name)
    elif check_result.role == "condition" or is_zeroed or is_equation:
        _record_equation(relation)
    elif (
        relation.sign == "="
        and check_result.role != "unread"
        and (unknown := _find_derivative_variable(relation.statement))
    ):
        _record_derivative(relation, check_result, unknown)
    del relation.context.premises[:-_MAX_PREMISES]


def _record_step(relation: Relation, check_result: CheckResult) -> None:
    context, right = relation.context, relation.right
    unknown = (check_result.premise or context.premises[-1]).unknown
    left = relation.trusted if is_zero(right.node) else relation.head
    operands = (
        (check_result.test_case.left, check_result.test_case.right)
        if check_result.test_case
        else (left.node, right.node)
    )
    context.premises.append(
        Premise(*operands, unknown, relation.statement, right, propagated=check_result.is_false)
    )
    if check_result.is_confirmed and (get_target(relation.head.node) or get_target(right.node)):
        for premise in context.premises:
            premise.solved |= premise.unknown == unknown
    if not relation.position and get_estimate(right.node) and (target := get_target(right.node)):
        body = target.solve(relation.left.node)
        context.define(
            Definition(target.name, body, relation.statement, relation.left, confirmed=True)
        )


def _record_objective(relation: Relation, name: Node) -> None:
    """Its derivatives, in case the author never writes them out."""
    premises, body = relation.context.premises, relation.right.node
    premises[:] = [premise for premise in premises if premise.statement is not relation.statement]
    variables = [
        variable
        for variable in (name.arguments if isinstance(name, Call) else ())
        if not any(map(is_data_name, get_names(variable)))
    ]
    if not any(get_names(variable) & get_names(body) for variable in variables):
        free = (s for s in get_symbols(body) if s.name in (*GREEK, "p") and s.name != "pi")
        variables += [*dict.fromkeys(s for s in free if not s.marks)][:_MAX_PARAMETERS]
    for variable in variables:
        function = name if isinstance(name, Call) else body
        derivative = Derivative(
            Apply("log", (name,)) if is_posterior(name) else function, (variable,)
        )
        premises.append(
            Premise(derivative, ZERO, variable, relation.statement, relation.right, asserted=False)
        )


def _record_equation(relation: Relation) -> None:
    premises, right = relation.context.premises, relation.right
    above = (
        premise.unknown for premise in premises[-1:] if premise.operand.formula is right.formula
    )
    unknown = find_unknown(relation.statement) or next(above, None)
    for operand in dict.fromkeys((relation.left, relation.trusted)):
        propagated = operand is not relation.trusted
        premises.append(
            Premise(
                operand.node, right.node, unknown, relation.statement, right, propagated=propagated
            )
        )


def _record_derivative(relation: Relation, check_result: CheckResult, unknown: Node) -> None:
    """Keep the chain's latest operand on each track: as it should be, and as it was written."""
    premises, statement, is_set = (
        relation.context.premises,
        relation.statement,
        is_zero(relation.head.node),
    )

    def is_superseded(old: Premise) -> bool:
        is_implicit = not old.asserted and not contains(old.statement.operands[0].node, Derivative)
        is_own = old.statement is statement and old.propagated == check_result.is_false
        return is_own or (is_implicit and old.unknown == unknown)

    premises[:] = [old for old in premises if not is_superseded(old)]
    node = check_result.test_case.right if check_result.test_case else relation.right.node
    if not is_zero(node):
        premises.append(
            Premise(node, ZERO, unknown, statement, relation.right, is_set, check_result.is_false)
        )
    if check_result.is_false and not any(
        p.statement is statement and not p.propagated for p in premises
    ):
        premises.append(
            Premise(relation.trusted.node, ZERO, unknown, statement, relation.trusted, is_set)
        )


def _find_derivative_variable(statement: Statement) -> Node | None:
    """Return the variable, if the chain works out a first derivative."""
    operands = [strip_groups(operand.node) for operand in statement.operands]
    first = operands[1] if is_zero(operands[0]) else operands[0]
    first = strip_groups(first.body) if isinstance(first, Evaluated) else first
    return (
        find_unknown(statement)
        if isinstance(first, Derivative) and len(first.variables) == 1
        else None
    )
