"""Entropy, divergence and Fisher information, where a document uses them without defining them."""

from dataclasses import replace

from derive.checker.binding.context import Context
from derive.checker.binding.nodes import (
    Density,
    Moment,
    contains,
    get_arguments,
    get_names,
    get_tag,
    get_variable,
    is_data_name,
    is_probability,
    with_parameter_given,
)
from derive.checker.verification.evaluation import choices, mp, values
from derive.checker.verification.evaluation.functions import logarithm
from derive.checker.verification.evaluation.values import Value
from derive.checker.verification.probability import densities, rules
from derive.syntax.tree import (
    Add,
    Apply,
    BigOperator,
    Call,
    Chain,
    Collection,
    Derivative,
    Multiply,
    Negate,
    Node,
    Symbol,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_X = Symbol("x")
_OF_THE_SAMPLE = choices.Choice("I is the information in the whole sample", 1)


def evaluate_information(ev: Evaluator, call: Call) -> Value | None:
    if is_named_divergence(call):
        return _evaluate_divergence(ev, call)
    meaning = _build_entropy_or_divergence(call) or _build_fisher_information(ev, call)
    return meaning and ev.value(ev.context.cache.setdefault(meaning, meaning))


def is_named_divergence(call: Call) -> bool:
    """Return whether `call` is KL(p ‖ q) between two named distributions."""
    parts = get_arguments(call)
    is_divergence = any(name.upper().endswith("KL") for name in get_names(call.head))
    return is_divergence and len(parts) == 2 and all(isinstance(part, Density) for part in parts)


def _evaluate_divergence(ev: Evaluator, call: Call) -> Value:
    first, second = (part for part in get_arguments(call) if isinstance(part, Density))
    ev.trace.families |= {first.family, second.family}
    if "Normal" in first.family and "Normal" in second.family and not contains(call, Chain):
        (mean, spread), (other_mean, other_spread) = (
            map(ev.value, part.arguments) for part in (first, second)
        )
        if not all(map(values.is_scalar, (mean, spread, other_mean, other_spread))):
            gap = values.subtract(other_mean, mean, 0)
            size = (
                len(spread.rows)
                if isinstance(spread, values.Array)
                else len(values.get_entries(gap))
            )
            precision = values.invert(densities.to_square_matrix(other_spread, size))
            ratio = values.multiply_values(precision, densities.to_square_matrix(spread, size))
            distance = values.multiply_all([values.transpose(gap), precision, gap])
            return (values.trace(ratio) + distance - size - mp.log(values.determinant(ratio))) / 2
    p, q = (densities.bind_distribution(ev, part) for part in (first, second))
    rule = [(x, weight) for x, weight in rules.get_full_rule(ev, p) if weight > 1e-30]
    return mp.fsum(weight * logarithm(p.density(x) / q.density(x)) for x, weight in rule)


def _build_entropy_or_divergence(call: Call) -> Node | None:
    """H(p), H(p, q) and KL(p ‖ q)."""
    parts = [density for part in get_arguments(call) if (density := _as_density(part))]
    is_divergence = "KL" in get_names(call.head) and len(parts) == 2
    is_entropy = call.head.name == "H" and len(parts) < 3 and not call.given
    if len(parts) < len(get_arguments(call)) or not (is_divergence or is_entropy):
        return None
    surprise = Negate(Apply("log", (parts[-1],)))
    body = Add((Apply("log", (parts[0],)), surprise)) if is_divergence else surprise
    over: Node = parts[0]
    if get_tag(parts[0].head):  # An empirical distribution, such as p_data.
        drawn = (v for v in map(get_variable, get_arguments(parts[0])) if v and v.name in "xyz")
        over = Chain((Collection(tuple(drawn)), parts[0].head), ("~",))
    return Moment("expectation", (body,), over=(over,))


def _as_density(part: Node) -> Call | None:
    if isinstance(part, Symbol):
        part = with_parameter_given(Call(Symbol("q") if part == Symbol("Q") else part, (_X,)))
    return part if isinstance(part, Call) and is_probability(part.head) else None


def _build_fisher_information(ev: Evaluator, call: Call) -> Node | None:
    """I(θ), I_1(θ) and I_n(θ)."""
    if (density := find_information_density(ev.context, call)) is None:
        return None
    head, parameter = call.head, call.arguments[0]
    curvature = Derivative(Apply("log", (density,)), (parameter, parameter))
    one, size = Negate(Moment("expectation", (curvature,))), Symbol(ev.scope.sample)
    is_of_sample = head.indices == (size,) or (not head.indices and ev.query_choice(_OF_THE_SAMPLE))
    return Multiply((size, one)) if is_of_sample else one


def find_information_density(context: Context, call: Call) -> Node | None:
    """For I(θ), the latest density of one observation that has θ in it."""
    variable = get_variable(call.arguments[0]) if len(get_arguments(call)) == 1 else None
    if call.head.name != "I" or call.head.marks or not variable or is_data_name(variable.name):
        return None
    result: list[tuple[int, Node]] = [
        (model_factor.statement.number, replace(model_factor.density, point=model_factor.variable))
        for model_factor in context.model_factors.values()
        if variable.name in get_names(model_factor.density)
        and not context.scope.shapes.infer_shape(model_factor.variable)
    ]
    result += [
        (known.statement.number, known.target)
        for known in context.list_densities()
        if variable.name in get_names(known.body) - get_names(known.call.arguments[0])
        and not contains(known.body, BigOperator)
    ]
    return max(result, key=lambda pair: pair[0])[1] if result else None
