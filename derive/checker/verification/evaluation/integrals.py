"""Integrals, by quadrature where they can be computed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from derive.checker.binding.nodes import contains, fold_case, get_names, is_probability
from derive.checker.binding.scope import STAR
from derive.checker.verification.evaluation import (
    choices,
    functions,
    mp,
    quadrature,
    series,
    values,
    volumes,
)
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import Real, UnsupportedError, Value
from derive.checker.verification.probability.finite import list_support_points
from derive.syntax.tree import Apply, Call, Integral, Negate, Node, Symbol, get_factors, walk
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_COST_OF_A_NODE = 2
_DOMAINS = ((-mp.inf, mp.inf), (0, mp.inf), (0, 1))
_NARROWER = choices.Choice("integrals are over positive numbers", 2, "over the positive numbers")
_FORMAL = choices.Choice("integrals are only linear", 1)


def evaluate_integral(ev: Evaluator, node: Integral) -> Value:
    variable = node.variable
    if not isinstance(variable, Symbol):
        raise UnsupportedError("the variable of an integral is not understood")
    atom = get_atom(ev, variable)
    if any(_is_undefined_density(ev, factor) for factor in get_factors(node.body)):
        return _sum_over_support(ev, node, variable)
    if (result := _integrate_over_vector(ev, node, variable)) is not None:
        return result
    if _is_arbitrary(ev, node, variable):
        return _sum_over_support(ev, node, variable)
    if node.below is not None and node.above is not None:
        return _integrate_between(
            ev, node, atom, *(values.require_scalar(ev.value(e)) for e in (node.below, node.above))
        )
    ev.trace.ambiguous = True
    if node.below is None and ev.query_choice(choices.INDEFINITE):
        return _integrate_between(
            ev, node, atom, mp.mpf(0.5), values.require_scalar(ev.value(variable))
        )
    if ev.query_choice(_FORMAL):
        return _sum_over_support(ev, node, variable)
    # With no limits, it is over the widest of the usual ranges on which it has a value.
    for low, high in _DOMAINS[ev.query_choice(_NARROWER) :]:
        with suppress(*mp.UNDEFINED):
            return _integrate_between(ev, node, atom, mp.mpf(low), mp.mpf(high))
    raise values.DomainError


def _is_undefined_density(ev: Evaluator, node: Node) -> bool:
    has_model = bool(ev.context.model_factors or ev.context.list_densities())
    return isinstance(node, Call) and is_probability(node.head) and not has_model


def _integrate_over_vector(ev: Evaluator, node: Integral, variable: Symbol) -> Real | None:
    is_vector = (
        ev.scope.shapes.infer_shape(variable) or fold_case(variable.name) in ev.scope.indexed
    )
    if not is_vector or node.above is not None or contains(node.body, Integral):
        return None
    outer, ev.trace.numbers = ev.trace.numbers, {}
    try:
        ev.value(node.body)
    finally:
        seen, ev.trace.numbers = ev.trace.numbers, outer
        entries = [atom for atom in seen if _is_entry(ev, atom, variable)]
        outer.update({atom: x for atom, x in seen.items() if atom not in entries})

    def log_height(point: Sequence[Real]) -> Real:
        at = dict(zip(entries, point, strict=True))
        return functions.logarithm(values.require_scalar(ev.at(node.body, at)))

    is_unknown = any("()" in name.marks for name in ev.trace.names)
    if len(entries) < 2 or is_unknown or get_atom(ev, variable) in seen or ev.query_choice(_FORMAL):
        return None
    result = volumes.integrate_kernel(log_height, len(entries))
    if result is not None:
        ev.trace.names -= {ev.trace.labels[atom] for atom in entries}
        ev.widen_tolerance(quadrature.ACCURACY)
    return result


def _is_entry(ev: Evaluator, atom: Atom, vector: Symbol) -> bool:
    """Of μ, and not of μ_0."""
    label = ev.trace.labels[atom]
    is_own = (label.name, label.marks) == (fold_case(vector.name), vector.marks)
    return is_own and set(label.indices) == {STAR}


def _integrate_between(ev: Evaluator, node: Integral, atom: Atom, low: Real, high: Real) -> Real:
    def integrand(x: Real) -> Real:
        ev.budget.steps -= _COST_OF_A_NODE
        return values.require_scalar(ev.at(node.body, {atom: x}))

    rule = quadrature.build_weighted_rule(
        integrand, low, high, find_breakpoints(ev, node.body, atom)
    )
    ev.widen_tolerance(quadrature.ACCURACY)
    return values.sum_values([weight for _, weight in rule], ev.noise)


def find_breakpoints(ev: Evaluator, body: Node, atom: Atom) -> Iterator[Real]:
    """Where the inside of an absolute value, taken for a straight line, is zero."""
    for node in walk(body):
        if isinstance(node, Apply) and node.function == "abs":
            first, second = (ev.at(node.arguments[0], {atom: x}) for x in (mp.one, 2 * mp.one))
            if values.is_scalar(first) and first != second:
                yield 1 + first / (first - second)


def _is_arbitrary(ev: Evaluator, node: Integral, variable: Symbol) -> bool:
    """Return whether the integrand has an unknown function in it, or is beyond one dimension."""
    if contains(node.body, Integral) or ev.scope.shapes.infer_shape(variable):
        return True
    outer, ev.trace.names = ev.trace.names, set()
    try:
        with suppress(*mp.UNDEFINED):
            ev.at(node.body, {get_atom(ev, variable): mp.mpf(0.5)})
        return any("()" in name.marks for name in ev.trace.names)
    finally:
        ev.trace.names |= outer


def _is_whole_range(node: Integral) -> bool:
    """Return whether the limits are absent, infinite, or a name for the variable's whole domain."""
    if node.above is not None:
        return (node.below, node.above) == (Negate(series.INFINITY), series.INFINITY)
    domains = {"Omega", "Theta", "R", *(name.upper() for name in get_names(node.variable))}
    return (
        node.below is None or node.below == node.variable or bool(get_names(node.below) & domains)
    )


def _sum_over_support(ev: Evaluator, node: Integral, variable: Symbol) -> Value:
    """Return the integral as a sum over the two points of the finite distribution."""
    ev.trace.ambiguous = True
    ev.trace.names.add(Symbol("integral", (variable,), ("()",)))
    like, atom, terms = ev.value(variable), get_atom(ev, variable), []
    region = "" if _is_whole_range(node) else repr((node.below, node.above))
    for point in list_support_points(ev, len(values.get_entries(like)), region):
        terms.append(ev.at(node.body, {atom: values.reshape_like(like, point)}))
    return values.sum_values(terms, ev.noise)
