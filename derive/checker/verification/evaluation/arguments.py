"""Passing arguments to a definition, and the value of a function that has none."""

from collections.abc import Sequence

from derive.checker.binding.nodes import (
    ONE,
    cache_on_node,
    fold_case,
    get_arguments,
    get_variable,
    strip_estimate_marks,
)
from derive.checker.verification.evaluation import mp, series, values
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import Real, UnsupportedError, Value
from derive.syntax.tree import BigOperator, Call, Chain, Divide, Node, Power, Symbol, strip_groups
lazy from derive.checker.verification.evaluation.evaluator import Evaluator


@cache_on_node
def get_argument_name(argument: Node) -> str:
    variable = get_variable(argument)
    return fold_case(variable.name) if variable else ""


def get_value_part(argument: Node) -> Node:
    """Return the x of `X = x`."""
    is_event = isinstance(argument, Chain) and argument.signs == ("=",)
    return (
        argument.members[1] if isinstance(argument, Chain) and is_event else strip_groups(argument)
    )


def bind_arguments(ev: Evaluator, target: Call, call: Call) -> dict[Atom, Value]:
    """Arguments go to the parameter of their own name, and otherwise by position."""
    parameters = {get_argument_name(parameter): parameter for parameter in get_arguments(target)}
    passed = {get_argument_name(argument) for argument in get_arguments(call)}
    by_name = all(name in parameters for name in passed)
    result: dict[Atom, Value] = {}
    for declared, given in ((target.arguments, call.arguments), (target.given, call.given)):
        for position, argument in enumerate(given):
            if (
                by_name
                and (
                    len(declared) != len(given)
                    or get_argument_name(declared[position]) not in passed
                    or len(given) == 1
                )
            ) or (by_name and declared is target.given):
                result |= bind_argument(ev, parameters[get_argument_name(argument)], argument)
            elif len(declared) == len(given):
                result |= bind_argument(ev, declared[position], argument)
            elif get_argument_name(argument) in parameters:
                result |= bind_argument(ev, parameters[get_argument_name(argument)], argument)
    return result


def bind_argument(ev: Evaluator, parameter: Node, argument: Node) -> dict[Atom, Value]:
    parameter, argument = get_value_part(parameter), get_value_part(argument)
    if (
        parameter == argument
        or isinstance(parameter, BigOperator)
        or isinstance(argument, BigOperator)
    ):
        return {}
    mine, theirs = get_variable(parameter), get_variable(argument)
    if mine is None:
        raise UnsupportedError("an argument is not understood")
    if theirs and fold_case(mine.name) == fold_case(theirs.name):
        if isinstance(parameter, Power) or isinstance(
            argument, Power
        ):  # σ and σ² are one parameter.
            return bind_argument(ev, mine, theirs)
        if (
            theirs.marks == mine.marks
            and not theirs.indices
            and not mine.indices
            and theirs.font != mine.font
        ):
            return {}
        if mine.indices and theirs.indices and strip_estimate_marks(theirs) == theirs:
            letter = mine.indices[0]
            if isinstance(letter, Symbol) and letter.name in ev.scope.running:
                position = series.evaluate_index(ev, theirs.indices[0])
                return {Atom(letter.name): mp.mpf(position)} if isinstance(position, int) else {}
    return assign_value(ev, parameter, ev.value(argument))


def assign_value(ev: Evaluator, parameter: Node, value: Value) -> dict[Atom, Value]:
    """Give a value to σ, or to σ² by way of σ."""
    parameter = strip_groups(parameter)
    if isinstance(parameter, Power):
        root = values.power(value, values.invert(ev.value(parameter.exponent)))
        return assign_value(ev, parameter.base, root)
    if isinstance(parameter, Divide) and parameter.numerator == ONE:
        return assign_value(ev, parameter.denominator, values.invert(value))
    if not isinstance(parameter, Symbol):
        raise UnsupportedError("an argument is not understood")
    return {get_atom(ev, parameter): value}


def list_argument_values(ev: Evaluator, argument: Node) -> list[Real]:
    return series.list_entries(ev, [get_value_part(argument)])


def evaluate_arbitrary_function(ev: Evaluator, name: object, point: Sequence[Real]) -> Real:
    """A smooth function with values between 0 and 1, different for each name and each valuation."""
    weights = ev.valuation.get_coefficients(repr(name), len(point) + 1)
    phase = weights[0]
    for weight, coordinate in zip(weights[1:], point, strict=True):
        phase += weight * coordinate
    if not abs(phase) < 1e9:
        raise values.DomainError
    return (2 + mp.sin(phase) + 1 / (2 + phase * phase)) / 4
