"""Derivatives by central differences, and values at a point."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from derive.checker.binding.context import get_fact_key
from derive.checker.binding.nodes import (
    get_names,
    get_symbols,
    get_variable,
    is_data_name,
    is_estimate,
    strip_estimate_marks,
)
from derive.checker.verification.evaluation import choices, mp, quadrature, series, values
from derive.checker.verification.evaluation.arguments import assign_value
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import Array, Real, UnsupportedError, Value
from derive.syntax.alphabet import GREEK
from derive.syntax.tree import (
    Add,
    Blank,
    Call,
    Chain,
    Derivative,
    Evaluated,
    Integral,
    Node,
    Symbol,
    get_items,
    rebuild,
    strip_groups,
    walk,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_STEP, _FLAT, _ACCURACY = mp.mpf("1e-12"), mp.mpf("1e-20"), mp.mpf("1e-17")
_HIGHEST_ORDER = 4


def evaluate_derivative(ev: Evaluator, node: Derivative) -> Value:
    if len(node.variables) > _HIGHEST_ORDER:
        raise UnsupportedError("the order of the derivative is too high")
    if (resolved := _get_stated_derivative(ev, node)) is not None:
        return resolved
    variables = [resolve_variable(node, variable) for variable in node.variables]
    outermost = ev.resting is None
    if outermost:
        ev.resting = ev.bound
    try:
        result = _differentiate_repeatedly(ev, node.body, variables)
    finally:
        if outermost:
            ev.resting = None
    ev.widen_tolerance(_ACCURACY)
    return result


def _get_stated_derivative(ev: Evaluator, node: Derivative) -> Value | None:
    """What the author said that this derivative is, where nothing better is known."""
    stated = ev.context.stated
    if not stated:
        return None
    for order in range(len(node.variables), 0, -1):
        result = stated.get(get_fact_key(replace(node, variables=node.variables[:order])))
        if result and result not in ev.expanding:
            if result.written is not None and not ev.is_under(choices.WRITTEN):
                continue
            if rest := node.variables[order:]:
                return evaluate_derivative(ev, Derivative(result.target, rest))
            return ev.expand(result, {})
    if ev.is_under(choices.WRITTEN) and isinstance(body := strip_groups(node.body), Add):
        return values.sum_values(
            [evaluate_derivative(ev, replace(node, body=t)) for t in body.terms], ev.noise
        )
    return None


def resolve_variable(node: Derivative, variable: Node) -> Node:
    """A gradient that names no variable is in the function's argument, or the one parameter."""
    if not isinstance(variable, Blank):
        return variable
    calls = [inner for inner in walk(node.body) if isinstance(inner, Call)]
    if calls and len(calls[0].arguments) == 1 and not calls[0].given:
        return calls[0].arguments[0]
    names = {s for s in get_symbols(node.body) if s.name in GREEK or s.name == "w"}
    if len(names) != 1:
        raise UnsupportedError("the gradient does not say in which variable it is")
    return names.pop()


def _differentiate_repeatedly(ev: Evaluator, body: Node, variables: Sequence[Node]) -> Value:
    if not variables:
        return ev.value(body)
    first, *rest = variables
    if not get_variable(first) and len(get_symbols(first)) > 1:
        return _differentiate_in_expression(ev, body, first, rest)
    result = None
    for handle in _iter_perturbable_symbols(ev, first, body):
        result = _compute_central_difference(
            ev, lambda: _differentiate_repeatedly(ev, body, rest), first, handle
        )
        if values.get_max_magnitude(result):
            return result
    if result is None:
        raise UnsupportedError("the variable of a derivative is not understood")
    has_definition = isinstance(function := strip_groups(body), Symbol) and any(
        isinstance(used.target, Call)
        and used.target.head == function
        and not get_names(first).isdisjoint(get_names(used.body))
        for used in ev.trace.definitions
    )
    if isinstance(function, Symbol | Call) and not (rest or has_definition):
        ev.trace.ambiguous = True
        if isinstance(strip_groups(body), Symbol):
            raise UnsupportedError(
                f"it is not said how {get_symbols(body)[0].name} depends on the variable"
            )
    return result


def _differentiate_in_expression(
    ev: Evaluator, body: Node, expression: Node, other_variables: Sequence[Node]
) -> Value:
    """Differentiate in a compound such as aw + c, whose symbols `body` has nowhere else."""
    placeholder, expression = Symbol("·"), strip_groups(expression)

    def substitute(node: Node) -> Node:
        return placeholder if node == expression else rebuild(node, substitute)

    reduced = substitute(body)
    if (
        other_variables
        or placeholder not in get_symbols(reduced)
        or get_names(reduced) & get_names(expression)
    ):
        raise UnsupportedError("the variable of a derivative is not understood")
    with ev.binding({Atom(placeholder.name): ev.value(expression)}):
        return _differentiate_repeatedly(
            ev, ev.context.cache.setdefault(reduced, reduced), [placeholder]
        )


def _iter_perturbable_symbols(ev: Evaluator, variable: Node, body: Node) -> Iterator[Symbol]:
    """The symbols by which the variable can be moved: itself, its estimate, or what defines it."""
    variable = strip_groups(variable)
    own = (
        [plain] if (plain := get_variable(variable)) else list(dict.fromkeys(get_symbols(variable)))
    )
    if len(own) != 1:
        return
    yield own[0]
    yield from {
        s: 0 for s in get_symbols(body) if is_estimate(s) and strip_estimate_marks(s) == own[0]
    }
    if is_estimate(own[0]):
        yield strip_estimate_marks(own[0])
    definition = ev.context.get_definition(own[0])
    if definition and isinstance(variable, Symbol) and ev.query_choice(choices.DEFINITIONS):
        inner = {s for s in get_symbols(definition.body) if not is_data_name(s.name)}
        yield from inner if len(inner) == 1 else ()


def _compute_central_difference(
    ev: Evaluator, function: Callable[[], Value], variable: Node, handle: Symbol
) -> Value:
    atom, centre = get_atom(ev, handle), ev.value(handle)
    own = get_symbols(variable)[0]
    is_direct = isinstance(strip_groups(variable), Symbol) and strip_estimate_marks(
        own
    ) == strip_estimate_marks(handle)
    if (
        not is_direct
        and strip_estimate_marks(own) == strip_estimate_marks(handle)
        and own != handle
    ):
        variable = _rename(variable, own, handle)
    numbers, derivatives = values.get_entries(centre), []
    for position, number in enumerate(numbers):
        step = _STEP * (abs(number) or 1)
        ends, runs = [], []
        for moved in (number + step, number - step):
            point = values.reshape_like(
                centre, [*numbers[:position], moved, *numbers[position + 1 :]]
            )
            with ev.binding({atom: point}):
                ends.append(function())
                runs.append(moved if is_direct else values.require_scalar(ev.value(variable)))
        rise = values.subtract(ends[0], ends[1], _FLAT * _STEP)
        derivatives.append(values.multiply_values(rise, values.invert(runs[0] - runs[1])))
    if all(map(values.is_scalar, derivatives)):
        gradient = values.reshape_like(centre, derivatives)
        is_square = isinstance(centre, Array) and centre.shape[0] == centre.shape[1]
        if is_square and ev.query_choice(_SYMMETRIC):
            return values.multiply_values(
                values.sum_values([gradient, values.transpose(gradient)]), mp.mpf(0.5)
            )
        return gradient
    if len(derivatives) == 1:
        return derivatives[0]
    if not all(isinstance(part, Array) and 1 in part.shape for part in (centre, derivatives[0])):
        raise UnsupportedError("a derivative of a matrix in an array is not understood")
    ev.trace.ambiguous = True  # Its layout is a matter of convention.
    jacobian = Array(tuple(tuple(derivative.entries) for derivative in derivatives))
    return jacobian if ev.query_choice(_BY_ROWS) else values.transpose(jacobian)


_SYMMETRIC = choices.Choice("a matrix stays symmetric as it varies", 1)
_BY_ROWS = choices.Choice("a Jacobian has a row for each variable", 2)


def _rename(node: Node, old: Symbol, new: Symbol) -> Node:
    return new if node == old else rebuild(node, lambda child: _rename(child, old, new))


def evaluate_at_limits(ev: Evaluator, node: Evaluated) -> Value:
    if node.above is None:
        point: dict[Atom, Value] = {}
        for item in get_items(node.below):
            if isinstance(item, Symbol) and is_estimate(item):
                item = Chain((strip_estimate_marks(item), item), ("=",))
            if not isinstance(item, Chain) or not set(item.signs) <= {"=", "to"}:
                raise UnsupportedError("the point of evaluation is not understood")
            for name in item.members[:-1]:
                point |= assign_value(ev, name, ev.value(item.members[-1]))
        return ev.at(node.body, point)
    variable, low = (
        node.below.members[:2]
        if isinstance(node.below, Chain)
        else (_find_integration_variable(ev, node), node.below)
    )
    high = node.above.members[-1] if isinstance(node.above, Chain) else node.above
    ends = [_clamp_infinity(values.require_scalar(ev.value(end))) for end in (high, low)]
    ev.widen_tolerance(quadrature.ACCURACY if series.INFINITY in (high, low) else 0)
    upper, lower = (ev.at(node.body, assign_value(ev, variable, end)) for end in ends)
    return values.subtract(upper, lower, ev.noise)


def _clamp_infinity(end: Real) -> Real:
    return mp.sign(end) * mp.mpf("1e24") if mp.isinf(end) else end


def _find_integration_variable(ev: Evaluator, node: Evaluated) -> Node:
    """The variable of `[F]_a^b` is that of the integral which led to it."""
    for operand in ev.context.statement.operands:
        for inner in walk(operand.node):
            if isinstance(inner, Integral) and inner.variable in list(walk(node.body)):
                return inner.variable
    raise UnsupportedError("it is not clear which variable the limits are for")
