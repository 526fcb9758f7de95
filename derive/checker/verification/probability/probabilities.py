"""p(a | b), where the names a and b say which function is meant.

Its value comes from a definition, else from a stated distribution, else from an arbitrary joint
distribution that obeys Bayes' rule and in which the members of a sample are independent.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations

from derive.checker.binding.context import Definition, ModelFactor, get_head_key
from derive.checker.binding.nodes import (
    Density,
    fold_case,
    get_arguments,
    get_names,
    get_symbols,
    get_variable,
    is_data_name,
    is_estimate,
)
from derive.checker.verification.evaluation import choices, mp, series, values
from derive.checker.verification.evaluation.arguments import (
    bind_arguments,
    get_argument_name,
    get_value_part,
    list_argument_values,
)
from derive.checker.verification.evaluation.functions import exponential
from derive.checker.verification.evaluation.values import Real, UnsupportedError, Value
from derive.checker.verification.probability.finite import evaluate_joint_density
from derive.syntax.tree import (
    BigOperator,
    Call,
    Chain,
    Divide,
    Node,
    Symbol,
    get_factors,
    multiply,
    strip_groups,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

Implied = tuple[Call, Node]  # A probability, and what it equals.
_I = Symbol("i")
_DATASETS = {"D", "data", "Data"}
_MAX_VARIABLES = 5
_COST_OF_A_VARIABLE = 15  # Steps, in one joint density.
_BY_LIKELIHOOD = choices.Choice("the likelihood is the density of the data", 1)
_ENTRY = choices.Choice("y stands for the entry y_j", 1)


def evaluate_known_probability(ev: Evaluator, call: Call) -> Value | None:
    """Return the value that a definition or a distribution gives, if any does."""
    ev.budget.steps -= 4
    call, definition, model_factor = _resolve(ev, call)
    if not (definition or model_factor) or ev.query_choice(choices.ABSTRACT):
        return None
    if definition:
        target = definition.call
        if target != call and is_single(ev, definition) and _has_sample(ev, call, target):
            return _multiply_over_sample(ev, call)
        return ev.expand(definition, bind_arguments(ev, target, _reorder_arguments(target, call)))
    assert model_factor is not None
    ev.trace.out_of_scope |= ev.context.is_out_of_scope(model_factor.statement)
    if _has_sample(ev, call, None) and (
        model_factor.variable.indices or not ev.scope.shapes.infer_shape(model_factor.variable)
    ):
        return _multiply_over_sample(ev, call)
    point = get_value_part(call.arguments[0])
    if (
        isinstance(point, Symbol)
        and not point.indices
        and point != model_factor.variable == replace(point, indices=model_factor.variable.indices)
        and ev.query_choice(_ENTRY)
    ):
        point = model_factor.variable  # The one entry that the distribution is about.
    parameters = tuple(
        s
        for s in get_symbols(model_factor.density)
        if s.name in _get_variable_names(call.given) and not s.indices
    )
    target = Call(call.head, (model_factor.variable,), tuple(dict.fromkeys(parameters)))
    given = tuple(g for g in call.given if get_argument_name(g) in _get_variable_names(parameters))
    same = (
        call.arguments
        if model_factor.variable.indices and getattr(point, "indices", ())
        else (model_factor.variable,)
    )
    with ev.binding(bind_arguments(ev, target, Call(call.head, same, given))):
        return ev.value(replace(model_factor.density, point=point))


def _lookup_probability(
    ev: Evaluator, call: Call
) -> tuple[Call, Definition | None, ModelFactor | None]:
    ev.budget.steps -= 2 * len(ev.context.functions.get(get_head_key(call.head), ()))
    call = _with_data(ev, call) if any(map(_is_dataset, call.arguments)) else call
    definition = find_density_definition(ev, call) or _derive_definition(ev, call)
    return call, definition, None if definition else find_model_factor(ev, call)


def _reorder_arguments(target: Call, call: Call) -> Call:
    """p(a, b) and p(b, a) are one value."""
    order = list(map(get_argument_name, target.arguments))
    if sorted(order) != sorted(map(get_argument_name, call.arguments)):
        return call
    return replace(
        call,
        arguments=tuple(sorted(call.arguments, key=lambda a: order.index(get_argument_name(a)))),
    )


def _get_variable_names(parts: Iterable[Node]) -> set[str]:
    return set(map(get_argument_name, parts))


def _get_random_conditions(ev: Evaluator, call: Call) -> set[str]:
    samples = _get_variable_names(
        part for part in call.given if isinstance(part, BigOperator) and part.above is None
    )
    return _get_variable_names(call.given) & (
        ev.scope.random | ev.context.model_factors.keys() | _DATASETS | samples
    )


def find_density_definition(ev: Evaluator, call: Call) -> Definition | None:
    def matches_call(result: Definition) -> bool:
        target = result.target
        if not isinstance(target, Call) or result in ev.expanding:
            return False
        if target == call:
            return True
        if result.is_for_other_labels(call):
            return False
        points = [get_variable(get_value_part(argument)) for argument in get_arguments(target)]
        if not all(point and not is_estimate(point) for point in points):
            return False
        if _get_variable_names(target.arguments) != _get_variable_names(call.arguments) or len(
            target.arguments
        ) != len(call.arguments):
            return False
        is_entry = any(
            getattr(get_variable(a), "indices", ()) and not isinstance(a, BigOperator)
            for a in call.arguments
        )
        return _get_random_conditions(ev, target) == _get_random_conditions(ev, call) and not (
            is_entry and not is_single(ev, result)
        )

    fitting = [
        result
        for result in ev.context.functions.get(get_head_key(call.head), ())
        if matches_call(result)
    ]
    exact = [
        result
        for result in fitting
        if _get_variable_names(result.call.given) == _get_variable_names(call.given)
    ]
    return next(reversed(exact or fitting), None)


def _derive_definition(ev: Evaluator, call: Call) -> Definition | None:
    """What a definition for more variables, or fewer, implies."""
    for known in reversed(ev.context.functions.get(get_head_key(call.head), ())):
        rules = () if known in ev.expanding else _FROM_OTHERS
        for rule in rules:
            if result := rule(ev, call, known):
                made = Definition(*result, known.statement, known.operand)
                made = ev.context.cache.setdefault((known, *result), made)
                return None if made in ev.expanding else made
    return None


def _derive_by_marginalizing(ev: Evaluator, call: Call, joint: Definition) -> Implied | None:
    """p(b), from p(a, b) = N(a; …) f(b), in which the density of a integrates to one."""
    target = joint.call
    expected, all_names = _get_variable_names(call.arguments), _get_variable_names(target.arguments)
    others = all_names - expected
    if not expected < all_names or _get_random_conditions(ev, target) != _get_random_conditions(
        ev, call
    ):
        return None
    for factors in map(get_factors, (joint.body, *joint.others)):
        gone = [
            f
            for f in factors
            if isinstance(f, Density) and get_argument_name(f.point or f) in others
        ]
        kept = [factor for factor in factors if factor not in gone]
        if len(gone) == len(others) and not any(others & get_names(factor) for factor in kept):
            own = tuple(part for part in target.arguments if get_argument_name(part) in expected)
            return replace(target, arguments=own), multiply(*kept)
    return None


def _derive_marginal(ev: Evaluator, call: Call, conditional: Definition) -> Implied | None:
    """p(b | y) is p(a, b | y) / p(a | b, y), whatever a is."""
    target = conditional.call
    expected = _get_variable_names(call.arguments)
    if not (call.given and isinstance(conditional.body, Density)):
        return None
    if _get_variable_names(target.given) != expected | _get_variable_names(
        call.given
    ) or expected & _get_variable_names(target.arguments):
        return None
    own = tuple(part for part in target.given if get_argument_name(part) in expected)
    rest = tuple(part for part in target.given if part not in own)
    return Call(target.head, own, rest), Divide(
        Call(target.head, target.arguments + own, rest), target
    )


def _derive_conditional(ev: Evaluator, call: Call, joint: Definition) -> Implied | None:
    """p(a | b, y) is p(a, b | y) / p(b | y)."""
    target = joint.call
    moved = tuple(
        part
        for part in target.arguments
        if get_argument_name(part) not in _get_variable_names(call.arguments)
    )
    own = tuple(part for part in target.arguments if part not in moved)
    given = moved + target.given
    if not (moved and target.given) or _get_variable_names(own) != _get_variable_names(
        call.arguments
    ):
        return None
    if _get_variable_names(given) != _get_variable_names(call.given):
        return None
    return Call(target.head, own, given), Divide(target, Call(target.head, moved, target.given))


_FROM_OTHERS = (_derive_by_marginalizing, _derive_marginal, _derive_conditional)


def find_model_factor(ev: Evaluator, call: Call) -> ModelFactor | None:
    if len(call.arguments) != 1 or call.head.marks:
        return None
    argument = call.arguments[0]
    if isinstance(argument, Chain) and argument.signs != ("=",):
        return None
    name = get_argument_name(argument)
    if call.head.indices:  # f_X(x), but also f_n(x)
        index = call.head.indices[0]
        name = name if get_names(index) <= ev.scope.sizes else get_argument_name(index)
    model_factor = ev.context.model_factors.get(name)
    if model_factor is None or (call.head.name in ("q", "pi", "xi") and is_data_name(name)):
        return None
    needed = {fold_case(n) for n in get_names(model_factor.density)}
    others = _get_random_conditions(ev, call) - needed
    if any(is_data_name(other) for other in others) and not is_data_name(name):
        return None  # A posterior.
    if any(
        name in map(fold_case, get_names(ev.context.model_factors[o].density))
        for o in others
        if o in ev.context.model_factors
    ):
        return None
    random = {n for n in ev.scope.random if n in ev.context.model_factors or not is_data_name(n)}
    if (
        needed & random - _get_variable_names(call.given) - {name}
        and "theta" not in _get_variable_names(call.given) - needed
    ):
        return None  # A marginal.
    return model_factor


def _with_data(ev: Evaluator, call: Call) -> Call:
    """D stands for the sample."""
    if not any(map(_is_dataset, get_arguments(call))) or find_density_definition(ev, call):
        return call
    name = next((n for n in ("y", "x") if n in ev.scope.indexed), "x")
    sample = BigOperator("list", Symbol(name, (_I,)))
    parts = (
        tuple(sample if _is_dataset(a) else a for a in part)
        for part in (call.arguments, call.given)
    )
    return Call(call.head, *parts)


def _is_dataset(argument: Node) -> bool:
    return get_argument_name(argument) in _DATASETS


def is_single(ev: Evaluator, definition: Definition) -> bool:
    """Return whether a definition is of the density of one observation."""
    point = get_value_part(definition.call.arguments[0])
    if not isinstance(point, Symbol):
        return False
    if point.indices:
        return True
    uses = [s for s in get_symbols(definition.body) if fold_case(s.name) == fold_case(point.name)]
    return any(not s.indices and not s.marks for s in uses) and not ev.scope.shapes.infer_shape(
        point
    )


def _is_sample(ev: Evaluator, argument: Node) -> bool:
    point = get_value_part(argument)
    if isinstance(point, BigOperator):
        return True
    if (
        not isinstance(point, Symbol)
        or point.indices
        or point.marks
        or not is_data_name(point.name)
    ):
        return False
    if fold_case(point.name) not in ev.scope.indexed - ev.averaged or any(
        a.name == point.name and not a.indices for a in ev.bound
    ):
        return False
    return not ev.query_choice(choices.SINGLE)


def _has_sample(ev: Evaluator, call: Call, target: Call | None) -> bool:
    if target and get_value_part(target.arguments[0]) == get_value_part(call.arguments[0]):
        return False
    return _is_sample(ev, call.arguments[0])


def _get_single_observation(ev: Evaluator, argument: Node) -> Node:
    if not _is_sample(ev, argument):
        return argument
    variable = get_variable(get_value_part(argument))
    if variable is None:
        raise UnsupportedError("a list of arguments is not understood")
    row = _build_observation(fold_case(variable.name), "bold")
    return row if ev.scope.shapes.infer_shape(row) else _build_observation(row.name, "")


@cache
def _build_observation(name: str, font: str) -> Symbol:
    return Symbol(name, (_I,), font=font)


def _multiply_over_sample(ev: Evaluator, call: Call) -> Real:
    parts = (
        tuple(_get_single_observation(ev, a) for a in part) for part in (call.arguments, call.given)
    )
    return _evaluate_product(ev, call.arguments[0], Call(call.head, *parts))


def _evaluate_product(ev: Evaluator, sample: Node, factor: Node) -> Real:
    end = sample.above if isinstance(sample, BigOperator) else None
    node = BigOperator("product", factor, _I, end)
    return ev.value(ev.budget.parts.setdefault(node, node))


def evaluate_by_bayes_rule(ev: Evaluator, call: Call) -> Real:
    """By Bayes' rule, from the joint distribution of all the names."""
    if any(isinstance(a, Chain) and a.signs != ("=",) for a in get_arguments(call)):
        raise UnsupportedError("the probability of this event is not known")
    if not call.arguments or len(get_arguments(call)) > _MAX_VARIABLES:
        raise UnsupportedError("it has too many variables")
    if any(map(_is_dataset, get_arguments(call))) and ev.scope.indexed & {"x", "y"}:
        defined = (*known.call.arguments for known in ev.context.list_densities())
        call = call if any(map(_is_dataset, defined)) else _with_data(ev, call)
    conditions = _get_random_conditions(ev, call)
    random = [g for g in call.given if get_argument_name(g) in conditions]
    context = [g for g in call.given if g not in random]
    everything = _evaluate_joint(ev, call.head, [*call.arguments, *random], context)
    return everything / _evaluate_joint(ev, call.head, random, context)


def _evaluate_joint(
    ev: Evaluator, head: Symbol, variables: Sequence[Node], context: list[Node]
) -> Real:
    if not variables:
        return mp.one
    ev.budget.steps -= _COST_OF_A_VARIABLE * len(variables)
    for call, rest in _list_factorizations(ev, head, variables, context):
        if (factor := evaluate_known_probability(ev, call)) is not None:
            return values.require_scalar(factor) * _evaluate_joint(ev, head, rest, context)
    parameters = [variable for variable in variables if not _is_observed(variable)]
    if (
        len(parameters) < len(variables)
        and (factor := _evaluate_likelihood(ev, parameters)) is not None
    ):
        return factor * _evaluate_joint(ev, head, parameters, context)
    samples = [variable for variable in variables if _is_sample(ev, variable)]
    if samples:
        rest = [variable for variable in variables if variable not in samples]
        one = Call(
            head,
            tuple(_get_single_observation(ev, sample) for sample in samples),
            (*rest, *context),
        )
        return _evaluate_product(ev, samples[0], one) * _evaluate_joint(ev, head, rest, context)
    if context and ev.query_choice(choices.NO_CONTEXT):
        context = []
    ordered = sorted(variables, key=_sort_key)

    ev.trace.names.add(
        Symbol(
            get_head_key(head).name, tuple(Symbol(get_argument_name(v)) for v in ordered), ("()",)
        )
    )
    parameters = [*list_argument_values(ev, part) for part in sorted(context, key=_sort_key)]
    labels = tuple(series.evaluate_index(ev, index) for index in head.indices)
    point = [(_sort_key(variable), list_argument_values(ev, variable)) for variable in ordered]
    return evaluate_joint_density(
        ev, (get_head_key(head).name, head.marks, labels), point, parameters
    )


def _list_factorizations(
    ev: Evaluator, head: Symbol, variables: Sequence[Node], context: list[Node]
) -> list[tuple[Call, list[Node]]]:
    """Return each conditional density that is known, with the variables that remain."""
    key = ("factorizations", head, tuple(variables), tuple(context), *ev.expanding)
    if key not in ev.budget.plans:
        candidates = [
            (Call(letter, first, (*rest, *context)), rest)
            for first in _iter_splits(variables)
            for rest in [[variable for variable in variables if variable not in first]]
            for letter in _list_density_names(ev, head)
        ]
        ev.budget.plans[key] = [pair for pair in candidates if any(_resolve(ev, pair[0])[1:])]
    factorizations: list[tuple[Call, list[Node]]] = ev.budget.plans[key]
    return factorizations


def _resolve(ev: Evaluator, call: Call) -> tuple[Call, Definition | None, ModelFactor | None]:
    if (key := (call, *ev.expanding)) not in ev.budget.plans:
        ev.budget.plans[key] = _lookup_probability(ev, call)
    resolution: tuple[Call, Definition | None, ModelFactor | None] = ev.budget.plans[key]
    return resolution


def _list_density_names(ev: Evaluator, head: Symbol) -> list[Symbol]:
    """In π(θ | x) ∝ f(x | θ) π(θ), the letters differ and the joint distribution is one."""
    if head.name == "q" or head.marks or head.indices:
        return [head]
    densities = reversed(ev.context.list_densities())
    others = (known.call.head for known in densities if head.name not in get_names(known.body))
    usual = (
        h for h in others if h.name != "q" and not h.marks and get_names(h) - {h.name} <= {"n"}
    )
    return list(dict.fromkeys([head, *usual, Symbol("p")]))


def _is_observed(variable: Node) -> bool:
    return is_data_name(get_argument_name(variable))


def _evaluate_likelihood(ev: Evaluator, parameters: Sequence[Node]) -> Real | None:
    """L(θ) stands for p(x | θ), up to a factor."""
    if not (parameters and (stated := ev.context.log_likelihood())):
        return None
    definition, log = stated
    own = [part for part in get_arguments(definition.call) if not _is_observed(part)]
    if definition in ev.expanding or list(map(strip_groups, parameters)) != own:
        return None
    return (
        exponential(values.require_scalar(ev.value(log)))
        if ev.query_choice(_BY_LIKELIHOOD)
        else None
    )


def _sort_key(variable: Node) -> str:
    return get_argument_name(variable) if not isinstance(strip_groups(variable), Call) else ""


def _iter_splits(variables: Sequence[Node]) -> Iterator[tuple[Node, ...]]:
    """The variables that might be modelled given the others: all of them, then data first."""
    yield tuple(variables)
    ordered = sorted(variables, key=lambda variable: not is_data_name(get_argument_name(variable)))
    for count in range(1, len(variables)):
        for first in combinations(ordered, count):
            has_data = any(is_data_name(get_argument_name(variable)) for variable in ordered)
            if not has_data or is_data_name(get_argument_name(first[0])):
                yield first
