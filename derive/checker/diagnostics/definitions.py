"""A later line can show that an earlier definition was faulty."""

from collections.abc import Sequence
from functools import partial

from derive.checker.binding.context import Definition
from derive.checker.binding.nodes import (
    format_symbol,
    get_names,
    get_symbols,
    get_variable,
    is_data_name,
)
from derive.checker.binding.targets import get_target
from derive.checker.diagnostics.verdicts import Attempt
from derive.checker.obligations.relation import CheckResult, Relation
from derive.checker.verification.counterexamples import describe_counterexample
from derive.syntax.tree import Call, Derivative, Symbol


def report_inconsistent_definition(
    relation: Relation, attempts: Sequence[Attempt]
) -> CheckResult | None:
    """`d/dθ log p(θ) = d/dθ (…)` says what p is. That may be news, or contradict its definition."""
    left, right = relation.trusted.node, relation.right.node
    if (
        not (isinstance(left, Derivative) and isinstance(right, Derivative))
        or left.variables != right.variables
    ):
        return None
    target, variable = get_target(left.body), get_variable(left.variables[0])
    failures = [
        *result.failures for obligation, result in attempts if obligation.role == "identity"
    ]
    if not (target and isinstance(target.name, Call) and variable and failures):
        return None
    used = next(iter(failures[0].evaluation.left.definitions), None)
    if (
        used is None
        or used.target != target.name
        or relation.context.is_out_of_scope(used.statement)
    ):
        return None
    depends_on = partial(relation.context.depends_on, key=variable)
    if depends_on(used.body) or not depends_on(right.body):
        return None
    strangers = " and ".join(
        sorted(f"${format_symbol(s)}$" for s in _find_foreign_symbols(used, right, relation))
    )
    is_density_in_x = any(
        is_data_name(symbol.name) for symbol in _find_foreign_symbols(used, right, relation)
    )
    if not is_density_in_x or variable.name not in get_names(target.name.arguments[0]):
        return None
    message = (
        f"this is not the function that is differentiated on line {relation.right.line}: "
        f"it is written in {strangers}, and does not depend on ${format_symbol(variable)}$"
    )
    example = describe_counterexample(relation.tester, failures[0])
    relation.state.check_results[used.operand] = CheckResult(
        "wrong", message, counterexample=example, error="swapped symbols"
    )
    relation.context.define(
        Definition(target.name, target.solve(right.body), relation.statement, relation.right)
    )
    return CheckResult(
        "carried",
        f"differs from the definition on line {used.operand.line}, which is at fault",
        role="redefinition",
    )


def _find_foreign_symbols(
    definition: Definition, right: Derivative, relation: Relation
) -> set[Symbol]:
    known = get_names(right) | relation.context.scope.sizes | {"pi", "e"}
    return {symbol for symbol in get_symbols(definition.body) if symbol.name not in known}
