"""A finite distribution that stands in for densities which the document leaves arbitrary.

Each variable takes two values, and every joint density is a marginal of one mixture of product
densities. An integral is a sum over those values. So Bayes' rule, marginalization, unit mass and
Jensen's inequality hold exactly, and the variables are dependent.
"""

from collections.abc import Sequence
from dataclasses import replace

from derive.checker.binding.nodes import (
    Moment,
    fold_case,
    get_bound_variables,
    get_free_indices,
    get_names,
    get_symbols,
    get_tag,
    get_variable,
    is_probability,
)
from derive.checker.verification.evaluation import mp, series
from derive.checker.verification.evaluation.arguments import (
    evaluate_arbitrary_function,
    get_argument_name,
)
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import Real
from derive.syntax.alphabet import GREEK
from derive.syntax.tree import (
    BigOperator,
    Call,
    Chain,
    Integral,
    Multiply,
    Node,
    Symbol,
    get_factors,
    rebuild,
    walk,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_COMPONENT_WEIGHTS = (mp.mpf(3) / 8, mp.mpf(5) / 8)


def list_support_points(ev: Evaluator, size: int, region: str = "") -> list[list[Real]]:
    """Return the two values of a variable with `size` entries, for an integral over `region`."""
    return [
        [
            ev.valuation.sample_number(Atom(region, indices=(point, entry)), (0.1, 0.9))
            for entry in range(size)
        ]
        for point in (1, 2)
    ]


def evaluate_joint_density(
    ev: Evaluator, name: object, variables: Sequence[tuple[str, list[Real]]], parameters: list[Real]
) -> Real:
    """Return the density `name` at the named values of `variables`, given `parameters`."""
    terms = []
    for component, weight in enumerate(_COMPONENT_WEIGHTS):
        for variable, value in variables:
            function = (name, component, variable)
            is_discrete = len(value) == 1 and mp.isint(value[0])
            key = (function, len(value), is_discrete, *parameters)
            if (mass := ev.scratch.get(key)) is None:
                support = (
                    [[mp.mpf(k)] for k in series.DISCRETE_VALUES]
                    if is_discrete
                    else list_support_points(ev, len(value))
                )
                mass = ev.scratch[key] = mp.fsum(
                    evaluate_arbitrary_function(ev, function, [*point, *parameters])
                    for point in support
                )
            if (factor := ev.scratch.get(point_key := (key, *value))) is None:
                ev.budget.steps -= 4
                factor = ev.scratch[point_key] = (
                    evaluate_arbitrary_function(ev, function, [*value, *parameters]) / mass
                )
            weight = weight * factor
        terms.append(weight)
    return mp.fsum(terms)


def rewrite_as_integral(ev: Evaluator, node: Moment) -> Node | None:
    """Return E_q[f] as ∫ q f, if q is a density that the document does not write out."""
    if node.kind != "expectation" or node.given or (density := _find_density(ev, node)) is None:
        return None
    variables = [get_variable(argument) for argument in density.arguments]
    entries = {symbol.name for symbol in get_symbols(node.arguments[0]) if symbol.indices}
    is_sample = any(v and not v.indices and v.name in entries for v in variables)
    if is_sample or ev.find_density_definition(density):
        return None
    body = node.arguments[0]
    for variable in variables:
        if variable is None or ev.find_source(
            Atom(variable.name), density.given, _get_name(density, node)
        ):
            return None
        body = _rename(body, replace(variable, name=variable.name.upper()), variable)
    integral: Node = Multiply((density, body))
    for variable in filter(None, variables):
        integral = Integral(integral, variable)
    return integral


def rewrite_sum_as_integral(ev: Evaluator, node: Node) -> Node | None:
    """Return Σ_x p(x) f(x) as an integral, if it runs over the values of an arbitrary density."""
    if not isinstance(node, BigOperator) or node.operator != "sum" or node.above is not None:
        return None
    if isinstance(node.below, Chain) and node.below.signs != ("in",):
        return None
    variables = get_bound_variables(node)
    densities = (
        part for part in walk(node.body) if isinstance(part, Call) and is_probability(part.head)
    )
    arguments = {argument for density in densities for argument in density.arguments}
    names = {variable.name for variable in variables}

    if not variables or not arguments.issuperset(variables) or names & get_free_indices(node.body):
        return None
    is_sample = isinstance(node.below, Chain) and "D" in get_names(node.below)
    if is_sample or any(fold_case(name) in ev.context.model_factors for name in names):
        return None
    integral = node.body
    for variable in variables:
        integral = Integral(integral, variable)
    return integral


def _get_name(density: Call, node: Moment) -> Symbol | None:
    return density.head if node.over else None


def _rename(node: Node, old: Symbol, new: Symbol) -> Node:
    if isinstance(node, Symbol):
        return new if node == old and fold_case(old.name) == new.name else node
    return rebuild(node, lambda child: _rename(child, old, new))


def _find_density(ev: Evaluator, node: Moment) -> Call | None:
    """Return the density in the subscript, or the one that the statement integrates against."""
    if len(node.over) > 1:
        return None
    subscript = node.over[0] if node.over else None
    subscript = subscript.members[-1] if isinstance(subscript, Chain) else subscript
    if isinstance(subscript, Call):
        has_variables = all(isinstance(part, Symbol) for part in subscript.arguments)
        return subscript if has_variables and not get_tag(subscript.head) else None
    operands = [operand.node for operand in ev.context.statement.operands]
    is_summed = any(rewrite_sum_as_integral(ev, part) for root in operands for part in walk(root))
    if (
        isinstance(subscript, Symbol)
        and subscript.name in ("q", "p", "P", "f")
        and (is_summed or not get_tag(subscript))
    ):
        calls = (
            part for root in (node, *operands) for part in walk(root) if isinstance(part, Call)
        )
        is_parameterized = any(
            isinstance(index, Symbol) and index.name in GREEK for index in subscript.indices
        )
        matches = (
            call
            for call in calls
            if call.head == subscript or (is_parameterized and call.head.name == subscript.name)
        )
        return next(matches, None)
    for integral in (
        part for operand in operands for part in walk(operand) if isinstance(part, Integral)
    ):
        for factor in get_factors(integral.body) if subscript is None else ():
            if (
                isinstance(factor, Call)
                and is_probability(factor.head)
                and factor.arguments == (integral.variable,)
            ):
                names = set(map(fold_case, get_names(node)))
                return (
                    factor
                    if get_argument_name(integral.variable) in names
                    and not get_free_indices(node) & ev.scope.running
                    else None
                )
    return None
