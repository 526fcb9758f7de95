"""Splits an objective into one term for each level of its indexed parameters."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from sympy import Add, Basic, Expr, Mul, S, Symbol

from derive.algebra.labels import group_by_category
from derive.algebra.sums import reduce_sums
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.objective import collect_assumptions, get_plates
from derive.estimation.problem import Problem
from derive.ir.axes import Axis, Count, Position, Selection
from derive.ir.domains import COUNT, NATURAL, Domain
from derive.ir.partition import Partition
from derive.ir.reductions import Reduce, ReduceMean, ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes, reindex, substitute
from derive.ir.variables import Gather, Indexed, contains_any, get_name, iter_references
from derive.models.model import Factor, Model
from derive.models.variable import Role, Variable


@dataclass(frozen=True)
class Separation:
    """An objective as `rest` plus the sum of `level.objective` over the levels of `partition`."""

    partition: Partition
    level: Problem
    entries: tuple[Symbol, ...]  # The unknowns of `level` that no other level has.
    rest: Expr

    def sum_over_levels(self, expr: Expr) -> Expr:
        """Return the sum of `expr` over the levels, with Σ_k Σ_{i: g_i = k} written Σ_i."""
        return Add(*map(self._sum_term, Add.make_args(expr)))

    def _sum_term(self, term: Expr) -> Expr:
        axes, factors = list(self.partition.axes), Mul.make_args(term)
        term = self.partition.generalize(term)
        for plate, subset in self.partition.subsets.items():
            own = [f for f in factors if f.has(Reduce, Count)]
            if own == [subset.size] or (len(own) == 1 and _is_sum_over(own[0], subset)):
                body = Mul(*(f for f in factors if f not in own), *own[0].args[:1])
                selected = subset.selections[len(plate.selections) :]
                labels = {each.level: reindex(each.label, plate.parent, plate) for each in selected}
                term = ReduceSum(substitute(body, {subset: plate, **labels}), plate)
                term = self.partition.generalize(term)
                axes = [axis for axis in axes if Position(axis) not in labels]
        for axis in reversed(axes):
            term = ReduceSum(term, axis)
        return term


def _is_sum_over(expr: Expr, axis: Axis) -> bool:
    return isinstance(expr, ReduceSum) and expr.axis == axis


def find_separation(problem: Problem, unknown: Gather) -> Separation | None:
    """Return the finest separation of the objective over axes of `unknown`, if there is one."""
    references = [r for r in _iter_uses(problem) if r.base == unknown.base]
    for axes in _iter_axis_choices(unknown, references, problem.model):
        try:
            return _separate(problem, _build_partition(unknown, axes, references))
        except NotApplicableError:
            continue
    return None


def _iter_uses(problem: Problem) -> Iterator[Indexed]:
    for expr in (problem.objective, *problem.constraints):
        yield from iter_references(expr)


def _iter_axis_choices(
    unknown: Gather, references: list[Indexed], model: Model
) -> Iterator[tuple[Axis, ...]]:
    """Yield all axes that no constraint ties together, the labelled ones, the last, the first."""
    tied_count = 2 if unknown in model.covariances else int(unknown in model.simplexes)
    axes = unknown.axes[: len(unknown.axes) - tied_count]
    labelled = tuple(
        axis
        for axis in axes
        if any(isinstance(r.subscripts[unknown.subscripts.index(axis)], Gather) for r in references)
    )
    yield from filter(None, dict.fromkeys((axes, labelled, axes[-1:], axes[:1])))


def _build_partition(
    unknown: Gather, axes: tuple[Axis, ...], references: list[Indexed]
) -> Partition:
    selections: dict[Axis, dict[Axis, Selection]] = {}
    for axis in axes:
        subscripts = {each.subscripts[unknown.subscripts.index(axis)] for each in references}
        for label in (each for each in subscripts if isinstance(each, Gather)):
            if len(label.free_axes) != 1:
                raise NotApplicableError
            (plate,) = label.free_axes
            selection = Selection(reindex(label, plate, plate.parent), Position(axis), axis)
            if selections.setdefault(plate, {}).setdefault(axis, selection) != selection:
                raise NotApplicableError  # One row holds two entries, as a paired comparison does.
    return Partition(axes, {p: p.select(*chosen.values()) for p, chosen in selections.items()})


def _separate(problem: Problem, partition: Partition) -> Separation:
    block = [u for u in problem.unknowns if get_free_axes(u) >= set(partition.axes)]
    objective, rest = split_by_level(problem.objective, partition, block, set(partition.axes))
    constraints = [partition.specialize(r) for r in problem.constraints if contains_any(r, block)]
    _require_fixed(Basic(objective, *constraints), partition, block)
    model = _specialize_model(problem.model, partition, block)
    unknowns = tuple(map(partition.specialize, problem.unknowns))
    known = collect_assumptions(model)
    ranges = {partition.specialize(p): problem.assumptions.get_domain(p) for p in problem.solved}
    for subset in partition.subsets.values():
        # Without a prior a level with no rows is refused, so each has at least one.
        may_be_empty = bool(model.priors) and _may_be_empty(subset, problem.model)
        ranges[subset.size] = COUNT if may_be_empty else NATURAL
    relations = map(partition.specialize, problem.assumptions.relations)
    used = {get_name(symbol) for symbol in Basic(objective, *constraints).free_symbols}
    level = Problem(
        model,
        group_by_category(reduce_sums(objective, get_plates(model)), unknowns),
        tuple(each for each in unknowns if get_name(each) in used),
        tuple(constraints),
        known.assume(*relations, ranges=ranges),
        problem.build_subscripted_name(*map(Position, partition.axes)),
        tuple(map(partition.specialize, problem.solved)),
    )
    entries = tuple(each for each in map(partition.specialize, block) if each in level.unknowns)
    return Separation(partition, level, entries, rest)


def _may_be_empty(subset: Axis, model: Model) -> bool:
    """Return False if `subset` is one level of a label whose own values are its levels."""
    (label, _, axis), *others = subset.selections
    sharing = [each for each, levels in model.labels.items() if levels == axis]
    return bool(others) or sharing != [label]


def split_by_level(
    expr: Expr, partition: Partition, block: Collection[Symbol], pending: set[Axis]
) -> tuple[Expr, Expr]:
    """Return the terms of `expr` that belong to one level, and those that hold none of `block`.

    `pending` has the axes that no enclosing sum has fixed yet.
    """
    names = set(map(get_name, block))

    def is_dependent(part: Expr) -> bool:
        return not names.isdisjoint(each.base for each in iter_references(part))

    if not is_dependent(expr):
        return S.Zero, expr
    if not pending:
        return expr, S.Zero
    if expr.is_Add:
        own, rest = zip(
            *(split_by_level(t, partition, block, pending) for t in expr.args), strict=True
        )
        return Add(*own), Add(*rest)
    if expr.is_Mul and len(dependent := list(filter(is_dependent, expr.args))) == 1:
        scale = Mul(*(factor for factor in expr.args if factor not in dependent))
        own_part, rest_part = split_by_level(dependent[0], partition, block, pending)
        return scale * own_part, scale * rest_part
    if not isinstance(expr, ReduceSum | ReduceMean):
        raise NotApplicableError
    axis = inner = expr.axis
    scale = 1 / axis.size if isinstance(expr, ReduceMean) else S.One
    if axis in pending:
        inner, pending = Position(axis), pending - {axis}
    elif axis in partition.subsets:
        inner = partition.subsets[axis]
        fixed = {each.axis for each in inner.selections[len(axis.selections) :]}
        if not fixed <= pending:
            raise NotApplicableError
        pending = pending - fixed
    own_part, rest_part = split_by_level(reindex(expr.body, axis, inner), partition, block, pending)
    if inner != axis and rest_part != 0:  # Such terms are constant within the level.
        own_part, rest_part = own_part + rest_part, S.Zero
    if isinstance(inner, Axis):
        own_part = ReduceSum(own_part, inner)
    return scale * own_part, S.Zero if rest_part == 0 else scale * ReduceSum(rest_part, axis)


def _require_fixed(expr: Basic, partition: Partition, block: Collection[Symbol]) -> None:
    """Decline unless each use of `block` is of the entry at the fixed positions."""
    declared = {get_name(each): each for each in block}
    for reference in iter_references(expr):
        if reference.base in declared:
            pairs = zip(declared[reference.base].subscripts, reference.subscripts, strict=True)
            if any(axis in partition.axes and used != Position(axis) for axis, used in pairs):
                raise NotApplicableError


def _specialize_model(model: Model, partition: Partition, block: Collection[Symbol]) -> Model:
    """Return the factors that hold `block`, as the model of one level."""
    specialize = partition.specialize

    def specialize_factors(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
        own = (each for each in factors if contains_any(get_factor_parts(each), block))
        return tuple(_specialize_factor(each, partition) for each in own)

    likelihood, priors = map(specialize_factors, (model.likelihood, model.priors))
    parts = Basic(*map(get_factor_parts, likelihood))
    used = {reference.base for reference in iter_references(parts)}
    variables = []
    for variable in model.variables:
        symbol, domain = specialize(variable.symbol), _specialize_domain(variable.domain, partition)
        if variable.role is not Role.OBSERVED or (variable.name in used and get_free_axes(symbol)):
            variables.append(replace(variable, symbol=symbol, domain=domain))
        elif variable.name in used:  # One entry of the data is a constant of this level.
            variables.append(Variable(symbol, Role.CONSTANT, domain))
    return replace(
        model,
        likelihood=likelihood,
        priors=priors,
        variables=tuple(variables),
        requirements=tuple(map(specialize, model.requirements)),
    )


def get_factor_parts(factor: Factor) -> Basic:
    return Basic(factor.variable, factor.density, factor.support.low, factor.support.high)


def _specialize_factor(factor: Factor, partition: Partition) -> Factor:
    density = factor.density
    while isinstance(density, ReduceProduct) and density.axis in partition.axes:
        density = density.body
    plate = factor.plate and partition.specialize(factor.plate)
    return replace(
        factor,
        variable=partition.specialize(factor.variable),
        distribution=factor.distribution.map_expressions(partition.specialize),
        density=partition.specialize(density),
        support=_specialize_domain(factor.support, partition),
        plates=(plate,) if isinstance(plate, Axis) else (),
    )


def _specialize_domain(domain: Domain, partition: Partition) -> Domain:
    low, high = map(partition.specialize, (domain.low, domain.high))
    return replace(domain, low=low, high=high)
