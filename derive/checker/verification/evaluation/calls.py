"""A call is of a function that the document defines, a conventional one, or an arbitrary one."""

from dataclasses import replace
from typing import cast

from derive.checker.binding.context import Definition, get_head_key
from derive.checker.binding.nodes import (
    ONE,
    ZERO,
    Moment,
    get_arguments,
    get_names,
    get_symbols,
    get_variable,
    is_estimate,
    is_likelihood,
    is_probability,
    with_parameter_given,
)
from derive.checker.binding.objectives import iter_log_likelihoods
from derive.checker.verification.evaluation import choices, mp, series, values
from derive.checker.verification.evaluation.arguments import (
    bind_arguments,
    evaluate_arbitrary_function,
    list_argument_values,
)
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.functions import (
    CONVENTIONAL,
    CONVENTIONAL_OF_ARRAYS,
    multivariate_gamma,
)
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import UnsupportedError, Value
from derive.checker.verification.probability import events, probabilities
from derive.checker.verification.probability.information import evaluate_information
from derive.checker.verification.probability.statistics import evaluate_risk, is_risk
from derive.syntax.tree import (
    Apply,
    Call,
    Chain,
    Collection,
    Node,
    Symbol,
    get_children,
    rebuild,
    walk,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_BELL = choices.Choice("φ is the normal density", 2, "if φ is the standard normal density")
_BESSEL = choices.Choice("I_0 and I_1 are Bessel functions", 1)


def evaluate_call(ev: Evaluator, node: Call) -> Value:
    head = node.head
    if "squared" in head.marks and not find_function_definition(ev, node):
        plain = Symbol(head.name, head.indices, head.marks[:-1], head.font)
        return values.power(evaluate_call(ev, Call(plain, node.arguments, node.given)), mp.mpf(2))
    if (
        is_probability(head)
        and (result := probabilities.evaluate_known_probability(ev, node)) is not None
    ):
        return result
    if (definition := find_function_definition(ev, node)) and not ev.query_choice(choices.ABSTRACT):
        return _apply_definition(ev, definition, node)
    if (result := _evaluate_conventional(ev, node)) is not None:
        return result
    if node.arguments and (result := evaluate_information(ev, node)) is not None:
        return result
    if (
        is_likelihood(node)
        and (implied := _build_implied_likelihood(ev, node))
        and not ev.query_choice(choices.ABSTRACT)
    ):
        return _apply_definition(ev, implied, node)
    is_single = len(node.arguments) == 1 and not node.given
    if is_single and not isinstance(node.arguments[0], Chain) and ev.query_choice(choices.PRODUCT):
        return values.multiply_values(ev.value(head), ev.value(node.arguments[0]))
    if head.name in ev.scope.density_names:
        return probabilities.evaluate_by_bayes_rule(ev, node)
    if is_probability(head) and any(map(events.is_event, node.arguments)):
        return events.evaluate_probability(ev, node)
    if is_probability(head):
        return probabilities.evaluate_by_bayes_rule(ev, node)
    return _evaluate_undefined(ev, node)


def _apply_definition(ev: Evaluator, definition: Definition, node: Call) -> Value:
    target = definition.call
    pairs = list(zip(get_arguments(target), get_arguments(node), strict=False))
    if target != node and (rename_functions := _with_functions_passed(ev, definition, pairs)):
        return ev.expand(rename_functions, {})
    if labels := _bind_labelled_symbols(ev, definition, pairs):
        return ev.expand(definition, labels)
    return ev.expand(definition, bind_arguments(ev, target, node))


def _with_functions_passed(
    ev: Evaluator, definition: Definition, pairs: list[tuple[Node, Node]]
) -> Definition | None:
    """KL(q ‖ p), where KL(p ‖ q) was defined with p(x) and q(x)."""
    heads = {node.head for node in walk(definition.body) if isinstance(node, Call)}
    passed: dict[Node, Node] = {
        old: new for old, new in pairs if old in heads and isinstance(new, Symbol)
    }
    if len(passed) < len(pairs) or not pairs:
        return None

    def rename_functions(node: Node) -> Node:
        if isinstance(node, Moment):
            node = replace(node, over=tuple(map(rename_functions, node.over)))
        node = passed.get(node) or rebuild(node, rename_functions)
        return with_parameter_given(node) if isinstance(node, Call) else node

    made = replace(definition, body=rename_functions(definition.body), others=(), written=None)
    return cast("Definition", ev.context.cache.setdefault((definition, made.body), made))


def _bind_labelled_symbols(
    ev: Evaluator, definition: Definition, pairs: list[tuple[Node, Node]]
) -> dict[Atom, Value]:
    """In f(m) = … RSS …, where m only names a model, f(m_0) has RSS_0."""
    match pairs:
        case [(Symbol(name, ()), Symbol(other, (label,)))] if name == other:
            if name not in get_names(definition.body):
                plain = {s: replace(s, indices=(label,)) for s in get_symbols(definition.body)}
                used = {s: twin for s, twin in plain.items() if twin in ev.scope.uses}
                return {
                    get_atom(ev, s): ev.value(twin) for s, twin in used.items() if not s.indices
                }
    return {}


def find_function_definition(ev: Evaluator, node: Call) -> Definition | None:
    """Return the latest definition that fits. A probability fits only by the names in it."""
    key = get_head_key(node.head)
    if is_probability(key) and (key.name != "f" or node.given):
        return None
    known = [
        d
        for d in ev.context.functions.get(key, ())
        if _matches_signature(d, node) and d not in ev.expanding
    ]
    if known:
        unify_forms = [d for d in known if len(get_children(d.target)) == len(get_children(node))]
        return (
            unify_forms[-1]
            if unify_forms and not ev.context.is_out_of_scope(unify_forms[-1].statement)
            else known[-1]
        )
    if (
        node is not ev.context.statement.operands[0].node
    ):  # A name is not explained by its next use.
        for result in ev.context.iter_later_definitions(key, Call):
            if (
                _matches_signature(result, node)
                and result not in ev.expanding
                and ev.query_choice(choices.LATER)
            ):
                return result
    return None


def _matches_signature(definition: Definition, node: Call) -> bool:
    target = definition.target
    if not isinstance(target, Call):
        return False
    if target == node:
        return True
    if definition.is_for_other_labels(node):
        return False
    parameters = [get_variable(argument) for argument in get_arguments(target)]
    if not all(p is not None and not is_estimate(p) for p in parameters):
        return False  # It gives the value at one point.
    if len(node.arguments) == len(target.arguments):
        return True
    names = {p.name for p in parameters if p}
    return all((v := get_variable(a)) and v.name in names for a in node.arguments)


def _build_implied_likelihood(ev: Evaluator, node: Call) -> Definition | None:
    """L where only ℓ is defined, or the other way round, or either where there is only a model."""
    context, variables = ev.context, [get_variable(part) for part in node.arguments]
    if node is context.statement.operands[0].node or not all(variables) or node.given:
        return None
    if (stated := context.log_likelihood()) and not context.is_out_of_scope(stated[0].statement):
        (source, log), parameters = stated, stated[0].call.arguments
        if source in ev.expanding or len(parameters) != len(variables):
            return None
    else:
        parameters = tuple(Symbol(variable.name) for variable in variables if variable)
        log = next(iter_log_likelihoods(context, set(get_names(Collection(parameters)))), ZERO)
    body = Apply("exp", (log,)) if node.head.name in ("L", "lik", "Lik") else log
    ev.trace.ambiguous = True
    made = Definition(
        Call(node.head, parameters), body, context.statement, context.statement.operands[0]
    )
    return (
        None if log is ZERO else context.cache.setdefault((made.statement, made.target, body), made)
    )


def _evaluate_conventional(ev: Evaluator, node: Call) -> Value | None:
    head = node.head
    if head.marks or node.given or head.font or not node.arguments:
        return None
    if is_risk(node):
        return evaluate_risk(ev, node)
    if head.name.lower() in ("median", "med") and not head.indices:
        ev.trace.piecewise = True
        ordered = sorted(series.list_entries(ev, series.expand_sample(ev, node.arguments)))
        return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
    if head.name in CONVENTIONAL_OF_ARRAYS and not head.indices:
        items = series.expand_sample(ev, node.arguments) if head.name == "diag" else node.arguments
        result = [*series.list_members(ev, item) for item in items]
        if head.name != "B" or len(result) > 1 or not values.is_scalar(result[0]):
            return CONVENTIONAL_OF_ARRAYS[head.name](*result)
    if head.name == "I" and head.indices in ((ZERO,), (ONE,)) and ev.query_choice(_BESSEL):
        return mp.call_mpmath(
            "besseli",
            int(head.indices == (ONE,)),
            values.require_scalar(ev.value(node.arguments[0])),
        )
    if head == Symbol("phi") and len(node.arguments) == 1 and ev.query_choice(_BELL):
        z = values.require_scalar(ev.value(node.arguments[0]))
        return mp.exp(-z * z / 2) / mp.sqrt(2 * mp.pi)
    if head.name not in CONVENTIONAL or len(node.arguments) > 1:
        return None
    argument = ev.value(node.arguments[0])
    if not head.indices:
        ev.trace.ambiguous |= head.name in ("psi", "Psi", "Phi", "sigma", "W")
        return values.map_entries(CONVENTIONAL[head.name], argument)
    order = series.evaluate_index(ev, head.indices[0])
    if head.name == "Gamma" and isinstance(order, int) and order < 10:
        return multivariate_gamma(values.require_scalar(argument), order)
    if head.name == "psi" and isinstance(order, int) and order < 10:
        return mp.call_mpmath("psi", order, values.require_scalar(argument))
    return None


def _evaluate_undefined(ev: Evaluator, node: Call) -> Value:
    head = node.head
    if "inverse" in head.marks:
        ev.trace.ambiguous = True
    if any(isinstance(argument, Chain) for argument in get_arguments(node)):
        raise UnsupportedError(f"{head.name}(…) has a condition for an argument")
    ev.trace.names.add(Symbol(head.name, (), (*head.marks, "()"), head.font))
    ev.budget.steps -= 10
    name = (head.name, head.marks, head.font, *(series.evaluate_index(ev, i) for i in head.indices))
    point = [*list_argument_values(ev, argument) for argument in get_arguments(node)]
    shape = ev.scope.shapes.infer_shape(node)
    if shape is None or ev.query_choice(choices.SCALARS):
        return evaluate_arbitrary_function(ev, name, point)
    ev.trace.arrays.add(head)
    height, width = (series.get_size(ev, dimension) for dimension in shape)
    return values.build_array(
        height, width, lambda i, j: evaluate_arbitrary_function(ev, (name, i, j), point)
    )
