"""The source of a variable's distribution: a model statement, a written density or Bayes' rule."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

from derive.checker.binding.context import Definition, ModelFactor, get_head_key
from derive.checker.binding.nodes import (
    ONE,
    ZERO,
    Density,
    fold_case,
    get_names,
    get_variable,
    is_data_name,
)
from derive.checker.verification.evaluation import integrals, mp, values
from derive.checker.verification.evaluation.arguments import get_argument_name, get_value_part
from derive.checker.verification.evaluation.atoms import get_atom
from derive.checker.verification.evaluation.choices import Choice
from derive.checker.verification.evaluation.series import INFINITY
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import DomainError, Real, UnsupportedError
from derive.checker.verification.probability import densities, probabilities, rules
from derive.checker.verification.probability.densities import Distribution
from derive.syntax.tree import (
    Apply,
    Call,
    Chain,
    Collection,
    Negate,
    Node,
    Number,
    Power,
    Symbol,
    get_items,
    strip_groups,
    walk,
)
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

Ends = tuple[Node, Node]
_WRITTEN = Choice("a variable has the density that is written for it", 1)
_LINE, _POSITIVE, _UNIT = (Negate(INFINITY), INFINITY), (ZERO, INFINITY), (ZERO, ONE)
_NEARBY = 5  # A support is stated within so many statements of its density.


class Source(NamedTuple):
    variable: Symbol
    parameters: set[str]
    of: Callable[[Atom], Distribution]  # The distribution of one draw.
    model_factor: ModelFactor | None = None


def find_source(
    ev: Evaluator, atom: Atom, given: Sequence[Node] = (), under: Symbol | None = None
) -> Source | None:
    """`under` is the q of E_q."""
    name = fold_case(atom.name)
    if under and not given:
        if result := None if atom.marks else _find_written_density(ev, name, under=under):
            return _build_source(ev, result)
        if get_head_key(under) != Symbol("p"):
            return None
    model_factor = ev.context.model_factors.get(name)
    is_future = atom.marks == ("tilde",) and is_data_name(name)
    model_factor = (
        model_factor
        if model_factor and (atom.marks == model_factor.variable.marks or is_future)
        else None
    )
    data = [part for part in given if is_data_name(get_argument_name(part))]
    if data and not is_data_name(name) and not atom.marks:
        is_modelled = (
            model_factor or _find_written_density(ev, name) or _find_written_density(ev, name, data)
        )
        variable = model_factor.variable if model_factor else Symbol(atom.name)
        if is_modelled and not ev.scope.shapes.infer_shape(variable):
            return Source(
                variable, set(), partial(_bind_posterior, ev, variable, given, model_factor)
            )
    if model_factor:
        parameters = set(map(fold_case, get_names(model_factor.density)))
        return Source(
            model_factor.variable, parameters, partial(_bind_named, ev, model_factor), model_factor
        )
    result = None if atom.marks else _find_written_density(ev, name)
    return _build_source(ev, result) if result and ev.query_choice(_WRITTEN) else None


def _build_source(ev: Evaluator, density: Definition) -> Source:
    point = _get_point(density)
    if isinstance(named := density.body, Density) and named.point == point:
        model_factor = ModelFactor(point, replace(named, point=None), point, density.statement)
        return Source(
            point,
            set(get_names(model_factor.density)),
            partial(_bind_named, ev, model_factor),
            model_factor,
        )
    parameters = set(map(fold_case, get_names(density.body))) - {fold_case(point.name)}
    return Source(point, parameters, partial(_bind_written, ev, density))


def bind_indices(variable: Symbol, atom: Atom) -> dict[Atom, Real]:
    """Return the i of a distribution for x_i, when the draw is x_2."""
    pairs = zip(variable.indices, atom.indices, strict=False)
    return {
        Atom(i.name): mp.mpf(k) for i, k in pairs if isinstance(i, Symbol) and isinstance(k, int)
    }


def _bind_named(ev: Evaluator, model_factor: ModelFactor, atom: Atom) -> Distribution:
    ev.trace.families.add(model_factor.density.family)
    ev.trace.out_of_scope |= ev.context.is_out_of_scope(model_factor.statement)
    ev.trace.ambiguous |= bool(model_factor.variable.indices) and isinstance(
        model_factor.variable.indices[0], Number
    )
    with ev.binding(bind_indices(model_factor.variable, atom)):
        return densities.bind_distribution(ev, model_factor.density)


def _find_written_density(
    ev: Evaluator, name: str, data: Sequence[Node] = (), under: Symbol | None = None
) -> Definition | None:
    """The latest f(x), f_X(t) or P(X = k) for that variable, given these data and no others."""
    for definition in reversed(ev.context.list_densities()):
        call, head = definition.call, get_head_key(definition.call.head)
        subjects = [i for i in head.indices if isinstance(i, Symbol) and i.name.isupper()]
        observed = {n for n in map(get_argument_name, call.given) if is_data_name(n)}
        if (
            (head == get_head_key(under) if under else not head.marks and head.name != "q")
            and len(call.arguments) == 1
            and name
            in {
                get_argument_name((subjects or call.arguments)[0]),
                *_get_sample_name(call, subjects),
            }
            and (is_data_name(name) or observed == set(map(get_argument_name, data)))
            and (probabilities.is_single(ev, definition) or isinstance(definition.body, Density))
            and definition not in ev.expanding
        ):
            return definition
    return None


def _get_sample_name(call: Call, subjects: Sequence[Node]) -> set[str]:
    """A sample k_1, …, k_n has the distribution of P(K = k)."""
    point = get_argument_name(get_value_part(call.arguments[0]))
    return {point} if get_argument_name((subjects or call.arguments)[0]) == point.upper() else set()


def _get_point(definition: Definition) -> Symbol:
    point = get_value_part(definition.call.arguments[0])
    assert isinstance(point, Symbol)
    return point


def _bind_written(ev: Evaluator, definition: Definition, atom: Atom) -> Distribution:
    """Its support is the one, stated or usual, on which it has a mass of one."""
    point = _get_point(definition)
    index = bind_indices(point, atom)
    with ev.binding(index):
        own = get_atom(ev, point)

    def density(x: Real) -> Real:
        return values.require_scalar(ev.expand(definition, {**index, own: x}))

    is_count = _is_count(definition.body, point)
    usual = [_UNIT, _POSITIVE, (ONE, INFINITY), (ZERO, Symbol("n"))]
    supports = [
        *_iter_stated_supports(ev, definition),
        *(usual if is_count else [_POSITIVE, _UNIT]),
    ]
    with ev.binding(index):
        breakpoints = tuple(integrals.find_breakpoints(ev, definition.body, own))
    shape = Distribution(
        density, 0, 0, is_count, (definition,), definition.unnormalized, breakpoints
    )
    return _select_support(ev, shape, [*supports, _LINE])


def _bind_posterior(
    ev: Evaluator, variable: Symbol, given: Sequence[Node], prior: ModelFactor | None, atom: Atom
) -> Distribution:
    """Whatever is known of it, or else the joint density, scaled to a mass of one."""
    conditional = Call(Symbol("p"), (variable,), tuple(given))
    stated = _find_written_density(
        ev, variable.name, [g for g in given if is_data_name(get_argument_name(g))]
    )
    kernel = stated.call if stated else Call(Symbol("p"), (*given, variable))

    def density(x: Real) -> Real:
        return values.require_scalar(ev.at(kernel, {atom: x}))

    if prior and _bind_named(ev, prior, atom).discrete:
        raise UnsupportedError("the posterior of a whole number is not worked out")
    shape = Distribution(density, 0, 0, False, (conditional, ev.context.statement), is_kernel=True)
    result = _select_support(ev, shape, [_LINE, _POSITIVE, _UNIT])
    ev.trace.ambiguous |= any("()" in name.marks for name in ev.trace.names)
    return result


def _select_support(ev: Evaluator, shape: Distribution, supports: Sequence[Ends]) -> Distribution:
    """Return the first on which it is a distribution. That one then serves in every valuation."""
    determined = ev.context.cache.setdefault(("support", shape.key), [])
    for ends in determined or dict.fromkeys(supports):
        try:
            low, high = (values.require_scalar(ev.value(end)) for end in ends)
            # Two values stand for all the parameters, whose names are not known here.
            key = (*shape.key, low, high, *map(shape.density, _get_probes(low, high)))
            result = shape._replace(low=low, high=high, key=key)
            if min(key[-2:]) >= 0 and rules.get_full_rule(ev, result):
                determined[:] = [ends]
                return result
        except mp.UNDEFINED:
            continue
    raise DomainError


def _get_probes(low: Real, high: Real) -> tuple[Real, Real]:
    start = -mp.one if mp.isinf(low) else low
    width = min(high - start, 3)
    if width <= 0:
        raise DomainError
    return start + width * 0.23, start + width * 0.71


def _is_count(body: Node, point: Symbol) -> bool:
    """It stands under a factorial, or in an exponent other than that of e."""
    for node in walk(body):
        match node:
            case Apply("factorial" | "binomial") if point in walk(node):
                return True
            case Power(base, exponent) if base != Symbol("e") and point in walk(exponent):
                return True
    return False


def _iter_stated_supports(ev: Evaluator, definition: Definition) -> Iterator[Ends]:
    point, number = _get_point(definition), definition.statement.number
    chains = [node for node in walk(definition.operand.node) if isinstance(node, Chain)]
    chains += [
        Chain(tuple(operand.node for operand in statement.operands), tuple(statement.signs))
        for statement in ev.scope.statements
        if abs(statement.number - number) <= _NEARBY
    ]
    lows, highs = [], []
    for chain in chains:
        for sign, (left, right) in zip(chain.signs, pairwise(chain.members), strict=True):
            if sign[0] == ">":
                left, right = right, left
            if sign[0] in "<>":
                lows += [left] * (right == point)
                highs += [right] * (left == point)
            elif get_variable(left) == point and isinstance(
                right := strip_groups(right), Collection
            ):
                items = get_items(right)
                if sign == "in" and right.brackets != "{}" and len(items) == 2:
                    lows, highs = [*lows, items[0]], [*highs, items[1]]
    if lows or highs:
        yield from product(lows or [ZERO, _LINE[0]], highs or [INFINITY])
