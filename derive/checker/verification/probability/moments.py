"""Expectations, variances and covariances, as weighted sums over a few outcomes.

A variable with a known distribution takes points that give its moments exactly. One with none takes
three arbitrary values, which is enough to test the algebra of expectations.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from math import prod

from derive.checker.binding.context import get_fact_key
from derive.checker.binding.nodes import (
    Density,
    Moment,
    contains,
    fold_case,
    get_names,
    get_symbols,
    get_variable,
    is_probability,
)
from derive.checker.verification.evaluation import choices, mp, series, values
from derive.checker.verification.evaluation.valuation import Atom
from derive.checker.verification.evaluation.values import Real, UnsupportedError, Value
from derive.checker.verification.probability import densities, rules
from derive.checker.verification.probability.finite import rewrite_as_integral
from derive.checker.verification.probability.outcomes import Draw, Integrand, Sample, WeightedDraw
from derive.checker.verification.probability.sources import Source, find_source
from derive.syntax.alphabet import GREEK
from derive.syntax.tree import Add, Call, Chain, Given, Node, Number, Symbol, get_items, walk
lazy from derive.checker.verification.evaluation.evaluator import Evaluator

_MARGINAL = choices.Choice("parameters are random too", 2, "averaged over the prior")
_STATED = choices.Choice("moments have their stated values", 2)


def evaluate_moment(ev: Evaluator, node: Moment) -> Value:
    if isinstance(model_factor := node.arguments[0], Density) and model_factor.point is None:
        return _evaluate_family_moment(ev, model_factor, node.kind)
    stated = ev.context.stated.get(get_fact_key(node)) if ev.context.stated else None
    if (
        stated
        and stated not in ev.expanding
        and (ev.is_under(choices.WRITTEN) or (stated.written is None and ev.query_choice(_STATED)))
    ):
        return ev.expand(stated, {})
    if (rewrite_key := ("integral", id(node))) not in ev.scratch:
        ev.scratch[rewrite_key] = node, rewrite_as_integral(ev, node)
    if integral := ev.scratch[rewrite_key][1]:
        return ev.value(integral)
    fixed = {fold_case(name) for part in _get_conditions(node) for name in get_names(part)}
    held = {atom: value for atom, value in ev.drawn.items() if fold_case(atom.name) in fixed}
    key = (id(node), *ev.bound.items(), *held.items())
    if key not in ev.scratch:
        outer = ev.drawn, ev.averaged
        ev.averaged = ev.averaged | {name for name, _ in _get_named_variables(node)}
        try:
            ev.scratch[key] = node, _compute_moment(ev, node, fixed, held)
        finally:
            ev.drawn, ev.averaged = outer
    return ev.scratch[key][1]


def _evaluate_family_moment(ev: Evaluator, model_factor: Density, kind: str) -> Value:
    ev.trace.families.add(model_factor.family)
    if (
        "Normal" in model_factor.family
        and len(model_factor.arguments) == 2
        and not contains(model_factor, Chain)
    ):
        mean, spread = map(ev.value, model_factor.arguments)
        if not values.is_scalar(spread):
            return mean if kind == "expectation" else spread
    rule = rules.get_polynomial_rule(ev, densities.bind_distribution(ev, model_factor), 2)
    mean = values.sum_values([x * weight for x, weight in rule], ev.noise)
    return mean if kind == "expectation" else mp.fsum((x - mean) ** 2 * w for x, w in rule)


def _compute_moment(ev: Evaluator, node: Moment, fixed: set[str], held: Draw) -> Value:
    def integrand(drawn: Mapping[Atom, Real]) -> list[Value]:
        ev.drawn = {**held, **drawn}
        return [ev.value(argument) for argument in node.arguments]

    outer, ev.trace.numbers = ev.trace.numbers, {}
    try:
        integrand({})
    finally:
        seen, ev.trace.numbers = ev.trace.numbers, outer
    free = [atom for atom in seen if fold_case(atom.name) not in fixed or "tilde" in atom.marks]
    under = _get_named_density(node)
    sources = {
        a: resolved for a in free if (resolved := find_source(ev, a, _get_conditions(node), under))
    }
    atoms = {atom: seen[atom] for atom in _select_random_atoms(ev, node, free, sources)}
    outer.update({atom: value for atom, value in seen.items() if atom not in atoms})
    is_updated = any(
        source.model_factor is None and not source.parameters for source in sources.values()
    )
    ev.trace.ambiguous |= not is_updated and any(
        name not in ev.context.model_factors and name not in GREEK for name in fixed
    )
    ev.drawn = held
    if (latent := _find_latent_variables(ev, atoms, sources, fixed)) and ev.query_choice(_MARGINAL):
        return ev.value(_build_iterated_moment(node, latent))
    factors = list(_iter_independent_outcomes(ev, node, atoms, sources, integrand))
    if prod(map(len, factors)) > rules.MAX_POINTS:
        raise UnsupportedError(
            "the expectation is over too many variables, and not of a polynomial"
        )
    weights, results = [], []
    for parts in product(*factors):
        weights.append(mp.fprod(weight for weight, _ in parts))
        results.append(integrand({a: v for _, drawn in parts for a, v in drawn.items()}))
    modelled = {fold_case(atom.name) for atom in atoms if atom in sources}
    ev.trace.names = {name for name in ev.trace.names if name.name not in modelled}

    def average(terms: list[Value]) -> Value:
        return values.sum_values(
            list(map(values.multiply_values, weights, terms, strict=True)), ev.noise
        )

    first, last = ([result[position] for result in results] for position in (0, -1))
    if node.kind == "expectation":
        return average(first)
    gaps = [
        [values.subtract(v, mean) for v in part]
        for part in (first, last)
        for mean in [average(part)]
    ]
    return average(
        list(map(values.multiply_values, gaps[0], map(values.transpose, gaps[1]), strict=True))
    )


def _find_latent_variables(
    ev: Evaluator, atoms: Draw, sources: Mapping[Atom, Source], fixed: set[str]
) -> tuple[Symbol, ...]:
    """The parameters of what is random that have distributions of their own."""
    names = {*sources[atom].parameters for atom in atoms if atom in sources}
    return tuple(
        model_factor.variable
        for name, model_factor in ev.context.model_factors.items()
        if name in names - fixed
    )


def _build_iterated_moment(node: Moment, latent: tuple[Symbol, ...]) -> Node:
    """By the laws of total expectation and total covariance."""
    over = (Given(latent, ()),)
    iter_within_operand = replace(node, given=node.given + latent, over=())
    total = Moment("expectation", (iter_within_operand,), node.given, over)
    means = tuple(
        replace(iter_within_operand, kind="expectation", arguments=(a,)) for a in node.arguments
    )
    return (
        total
        if node.kind == "expectation"
        else Add((total, Moment(node.kind, means, node.given, over)))
    )


def _select_random_atoms(
    ev: Evaluator, node: Moment, atoms: list[Atom], sources: Mapping[Atom, Source]
) -> list[Atom]:
    named = _get_named_variables(node)
    if result := [atom for atom in atoms if (fold_case(atom.name), atom.marks) in named]:
        return result
    parameters = {*source.parameters for source in sources.values()}
    capitals = {
        fold_case(s.name) for part in node.arguments for s in get_symbols(part) if s.name.isupper()
    }
    shapes = {symbol: ev.scope.shapes.infer_shape(symbol) for symbol in ev.trace.arrays}
    matrices = {
        fold_case(symbol.name) for symbol, shape in shapes.items() if shape and shape[1] != 1
    }
    others = [
        atom
        for atom in atoms
        if atom not in sources and fold_case(atom.name) not in parameters | matrices
        if "hat" in atom.marks or atom.name == "epsilon" or fold_case(atom.name) in capitals
    ]
    result = [atom for atom in sources if fold_case(atom.name) not in parameters] + others
    result = result or [atom for atom in atoms if atom.name in ("x", "y", "z")]
    if not result:
        ev.trace.ambiguous = True
        if not any(atom.name in GREEK for atom in atoms) and atoms:
            raise UnsupportedError("it is not said what is random in the expectation")
    return result


def _get_named_variables(node: Moment) -> set[tuple[str, tuple[str, ...]]]:
    """E_θ names a parameter, where E_x, E_{θ ~ q} and E_{q(θ)} name what is random."""
    named = set()
    for part in node.over:
        match part:
            case Chain((drawn, *_)):
                items = get_items(drawn)
            case Call(head, items) if is_probability(head):
                pass
            case Given(items):
                pass
            case _:
                plain = (v for v in map(get_variable, get_items(part)) if v)
                items = tuple(v for v in plain if v.marks or v.name not in (*GREEK, "p"))
        named |= {(fold_case(v.name), v.marks) for v in map(get_variable, items) if v}
    return named


def _get_named_density(node: Moment) -> Symbol | None:
    """Return the q of E_q, E_{q(z)} and E_{z ~ q}."""
    for part in node.over:
        named = part.members[-1] if isinstance(part, Chain) else part
        named = named.head if isinstance(named, Call) else named
        if isinstance(named, Symbol) and named.name in ("p", "q", "f"):
            return named
    return None


def _get_conditions(node: Moment) -> tuple[Node, ...]:
    """What is given, after the bar or in a subscript such as p(θ | y)."""
    return node.given + tuple(*part.given for part in node.over if isinstance(part, Call | Given))


def _iter_independent_outcomes(
    ev: Evaluator, node: Moment, atoms: Draw, sources: Mapping[Atom, Source], integrand: Integrand
) -> Iterator[list[WeightedDraw]]:
    """Independent parts of the outcome."""
    held = ev.drawn
    is_drawn = any(isinstance(part, Chain) for part in node.over)
    is_empirical = is_drawn and not (
        sources and _get_named_density(node) and ev.context.list_densities()
    )
    unmodelled: dict[object, list[Atom]] = defaultdict(list)
    samples: dict[tuple[str, tuple[int | str, ...] | None], Draw] = defaultdict(dict)
    for atom, number in atoms.items():
        if atom not in sources or is_empirical:
            is_alone = len(atoms) > 1 and ev.query_choice(choices.INDEPENDENT)
            row = _split_indices(ev, atom)[0]
            is_correlated = ev.valuation.is_correlated and not is_empirical
            unmodelled[None if is_correlated else atom if is_alone else row].append(atom)
        else:
            is_vector = ev.scope.shapes.infer_shape(sources[atom].variable) and atom.indices
            samples[fold_case(atom.name), atom.indices[:-1] if is_vector else None][atom] = number
    rows = {_split_indices(ev, atom)[0] for group in unmodelled.values() for atom in group}
    ev.trace.has_independent_rows |= len(rows) > 1 and not is_empirical
    for (name, observation), start in samples.items():
        ev.drawn = held
        sample = Sample(ev, source := sources[next(iter(start))], start, node, integrand)
        if observation is not None and source.model_factor:
            yield sample.build_vector_outcomes(source.model_factor, Atom(name, indices=observation))
        else:
            yield from sample.factors()
    few = 3 + (Number("4") in walk(node))  # Any three equally likely values have one kurtosis.
    for group in unmodelled.values():
        yield _build_arbitrary_outcomes(
            ev, group, series.get_size(ev, ev.scope.sample) if is_empirical else few
        )


def _split_indices(ev: Evaluator, atom: Atom) -> tuple[tuple[int | str, ...], ...]:
    """The indices that say which draw this is, and those that say which entry of a vector."""
    is_entry = any(fold_case(symbol.name) == atom.name for symbol in ev.trace.arrays)
    cut = len(atom.indices) - is_entry
    return atom.indices[:cut], atom.indices[cut:]


def _build_arbitrary_outcomes(ev: Evaluator, group: list[Atom], number: int) -> list[WeightedDraw]:
    """The variable takes the values of its own sample, so that an empirical mean is one too."""
    ev.trace.ambiguous = True
    outcomes = []
    for k in range(1, number + 1):
        entries = (
            Atom(fold_case(atom.name), atom.marks, "", (k, *_split_indices(ev, atom)[1]))
            for atom in group
        )
        drawn = [
            ev.valuation.sample_number(entry, ev.valuation.get_interval(entry.name))
            for entry in entries
        ]
        drawn = [mp.mpf(1 + k % 2)] * len(group) if ev.is_under(choices.LABELS) else drawn
        outcomes.append((mp.one / number, dict(zip(group, drawn, strict=True))))
    return outcomes
