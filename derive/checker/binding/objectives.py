"""The likelihood, prior and posterior that a document's model gives, as trees."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from derive.checker.binding.context import Context, Definition
from derive.checker.binding.nodes import fold_case, get_names, get_variable, is_data_name
from derive.syntax.tree import (
    Apply,
    BigOperator,
    Call,
    Chain,
    Node,
    Symbol,
    add,
    multiply,
)

_I = Symbol("i")


def build_log(node: Node) -> Node:
    return Apply("log", (node,))


def iter_log_likelihoods(
    context: Context, parameters: set[str], observed: Collection[Symbol] = ()
) -> Iterator[Node]:
    """Yield the log-likelihood of the latest data in `parameters`, for a sample and one draw."""
    model_factors = [
        model_factor
        for name, model_factor in context.model_factors.items()
        if name not in parameters and parameters & get_names(model_factor.density)
    ]
    model_factors = [
        model_factor
        for model_factor in model_factors
        if not any(
            model_factor.variable.name in get_names(other.density)
            for other in model_factors
            if other is not model_factor
        )
    ]
    data = [
        model_factor
        for model_factor in model_factors
        if model_factor.variable.name != "epsilon" or len(model_factors) == 1
    ]
    data = [
        model_factor if model_factor.variable.indices else replace(model_factor, variable=symbol)
        for model_factor in data
        for symbol in observed
        if fold_case(model_factor.variable.name) == fold_case(symbol.name)
        and (model_factor.variable.indices or not symbol.indices)
    ] or data
    groups = [[model_factor] for model_factor in data[-1:]] + ([data[-2:]] if len(data) > 1 else [])
    for group in groups:
        samples = []
        for model_factor in group:
            point = (
                model_factor.variable
                if model_factor.variable.indices
                and isinstance(model_factor.variable.indices[0], Symbol)
                else replace(model_factor.variable, indices=(_I,))
            )
            samples.append(
                BigOperator(
                    "sum", build_log(replace(model_factor.density, point=point)), point.indices[0]
                )
            )
        if not context.scope.shapes.infer_shape(group[0].variable) or group[0].variable.indices:
            yield add(*samples)
        if not any(model_factor.variable.indices == (_I,) for model_factor in group):
            yield add(
                *(
                    build_log(replace(model_factor.density, point=model_factor.variable))
                    for model_factor in group
                )
            )
    for definition in context.list_densities()[-3:]:
        call = definition.call
        variable = get_variable(call.arguments[0])
        if (
            variable
            and is_data_name(variable.name)
            and parameters & get_names(definition.body)
            and not context.is_out_of_scope(definition.statement)
        ):
            one = replace(call, arguments=(Symbol(fold_case(variable.name), (_I,)),))
            support = _list_support_indicators(definition, variable)
            yield BigOperator("sum", build_log(multiply(one, *support)), _I)
            yield build_log(call)


def _list_support_indicators(density: Definition, variable: Symbol) -> list[Node]:
    """Return an indicator for each stated bound on `variable` that depends on a parameter."""
    entry = Symbol(fold_case(variable.name), (_I,))
    indicators: list[Node] = []
    for remark in density.statement.conditions:
        members = [operand.node for operand in remark.operands]
        is_inequality = all(sign in ("<", "<=", ">", ">=") for sign in remark.signs)
        others = {*get_names(member) for member in members} - {variable.name, "infinity"}
        if (
            is_inequality
            and variable in members
            and others
            and others <= get_names(density.statement.operands[0].node) | get_names(density.body)
        ):
            closed = tuple(sign[0] + "=" for sign in remark.signs)
            event = Chain(tuple(entry if part == variable else part for part in members), closed)
            indicators.append(Apply("indicator", (event,)))
    return indicators


def find_log_prior(context: Context, parameter: Symbol) -> Node | None:
    if model_factor := context.model_factors.get(parameter.name):
        return build_log(replace(model_factor.density, point=model_factor.point))
    for call in (definition.call for definition in reversed(context.list_densities())):
        if not _is_given_data(call) and any(parameter.name in get_names(a) for a in call.arguments):
            return build_log(call)
    return None


def find_stated_posterior(context: Context, parameter: Symbol) -> Node | None:
    for call in (definition.call for definition in reversed(context.list_densities())):
        if _is_given_data(call) and list(map(get_variable, call.arguments)) == [parameter]:
            return build_log(call)
    return None


def _is_given_data(call: Call) -> bool:
    return any(is_data_name(name) for part in call.given for name in get_names(part))
