"""Split a model into independent components, and reduce an indexed one to a single level.

Results are derived for the level, where indexed parameters are scalars, and then generalized.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sympy import Add, Basic, Expr, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import join_terms, make_sum, map_sums, separate
from derive.derivation import Derivation, get_block
from derive.estimation.objective import get_plates
from derive.estimation.preparation import build_problem
from derive.estimation.solver.separation import Separation, find_separation, get_factor_parts
from derive.inference.caching import cache_per_derivation
from derive.ir.axes import Axis, Count
from derive.ir.partition import Partition
from derive.ir.reductions import Reduce, ReduceProduct, ReduceSum, count_nodes
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, get_name, iter_references
from derive.models.model import Factor, Model
from derive.models.variable import Role


@dataclass(frozen=True)
class Component:
    """Factors that are linked by parameters. No other factor contains one of their parameters."""

    derivation: Derivation  # With only those factors, parameters and stages.
    separation: Separation | None  # Set if the component is indexed and separates by level.
    drawn: frozenset[str]  # The variables that the whole model draws.

    @property
    def model(self) -> Model:
        return self.derivation.model

    @property
    def level(self) -> Model | None:
        """The model of one level; `model` if it is not indexed; None if levels are coupled."""
        if self.separation:
            return self.separation.level.model
        return None if has_indexed_parameters(self.model) else self.model

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes that are fixed in `level`."""
        return self.separation.partition.axes if self.separation else ()

    @property
    def drawn_labels(self) -> list[Gather]:
        """The labels that the model draws. Every result is conditional on them."""
        labels = (*_iter_labels(factor) for factor in self.model.likelihood)
        return [label for label in dict.fromkeys(labels) if label.base in self.drawn]

    @property
    def is_conditional(self) -> bool:
        """Whether an observation depends on other draws, apart from another component's labels."""
        factors = self.model.likelihood
        covariates = (
            *(x for x in f.density.atoms(Gather) if x.lag or x.base != get_name(f.variable))
            for f in factors
            if f.plate
        )
        own = {get_name(factor.variable) for factor in factors}
        return any(each.base in self.drawn for each in covariates) or any(
            label.base in own for label in self.drawn_labels
        )

    def specialize(self, expr: Basic) -> Basic:
        return self.separation.partition.specialize(expr) if self.separation else expr

    def generalize(self, expr: Basic) -> Basic:
        return self.separation.partition.generalize(expr) if self.separation else expr

    def get_shared_axes(self, *parameters: Symbol) -> tuple[Axis, ...]:
        """Return the level axes along which all of `parameters` are constant."""
        varying = get_free_axes(Basic(*parameters))
        return tuple(axis for axis in self.axes if axis not in varying)

    def sum_over_levels(self, expr: Expr, axes: tuple[Axis, ...]) -> Expr:
        """Return `expr`, which is about one level, summed over `axes` and generalized."""
        if not (self.separation and axes):
            return self.generalize(expr)
        subsets = {
            plate: subset
            for plate, subset in self.separation.partition.subsets.items()
            if {each.axis for each in subset.selections[len(plate.selections) :]} <= set(axes)
        }
        expanded = join_terms(separate(expr, expr.atoms(Count), Assumptions({})))
        total = replace(self.separation, partition=Partition(axes, subsets)).sum_over_levels(
            expanded
        )
        return map_sums(self.generalize(total), _move_constants_out)

    def count_rows(self, factors: Iterable[Factor], axes: tuple[Axis, ...]) -> Expr:
        """Return the number of rows of `factors`, which belong to `level`, summed over `axes`."""
        count = Add(*(factor.plate.size if factor.plate else 1 for factor in factors))
        return self.merge_counts(self.sum_over_levels(count, axes))

    def merge_counts(self, expr: Expr) -> Expr:
        """Use n_0 + n_1 = n, for factors on the literal levels of a label, if that is shorter."""
        plates = get_plates(self.model)
        if not plates or any(len(plate.selections) != 1 for plate in plates):
            return expr
        labels = {(plate.selections[0].label, plate.selections[0].axis.size) for plate in plates}
        if len(labels) > 1 or labels.pop()[1] != len(plates):
            return expr
        first, *others = plates
        remainder = first.parent.size - Add(*(plate.size for plate in others))
        return min(expr, combine_fractions(expr.xreplace({first.size: remainder})), key=count_nodes)


def _move_constants_out(part: Reduce) -> Expr:
    return make_sum(part.body, part.axis) if isinstance(part, ReduceSum) else part


@cache_per_derivation
def find_components(derivation: Derivation) -> dict[Symbol, Component]:
    """Return the component of each parameter."""
    model = derivation.model
    components: dict[Symbol, Component] = {}
    drawn = frozenset(get_name(factor.variable) for factor in model.likelihood)
    for group in _group_parameters(model):
        others = set(model.parameters) - group
        part = replace(
            model,
            likelihood=tuple(
                f for f in model.likelihood if contains_any(get_factor_parts(f), group)
            ),
            priors=tuple(f for f in model.priors if contains_any(get_factor_parts(f), group)),
            references=tuple(each for each in model.references if each.parameter in group),
        ).replace_variables(Role.PARAMETER, [each for each in model.parameters if each in group])
        stages = tuple(each for each in derivation.stages if not others >= {*get_block(each)})
        own = replace(derivation, model=part, stages=stages)
        components |= dict.fromkeys(group, Component(own, _find_level(part), drawn))
    return {parameter: components[parameter] for parameter in model.parameters}


def is_conditional(derivation: Derivation) -> bool:
    """Return whether the information is conditional on earlier draws, and is therefore random."""
    return any(component.is_conditional for component in find_components(derivation).values())


def has_indexed_parameters(model: Model) -> bool:
    """Return whether labels or plates select entries of a parameter, or one is a general matrix."""
    plates = {*_get_all_plates(factor) for factor in model.likelihood}
    arrays = [each for each in model.parameters if isinstance(each, Gather)]
    return _has_labeled_parameters(model) or any(
        plates.intersection(array.axes) or len(array.axes) > 1 + (array in model.covariances)
        for array in arrays
    )


def split_inner_plates(factor: Factor) -> tuple[Expr, list[Axis]]:
    """Return the density of one draw, and the inner plates over which `factor` multiplies it."""
    density, plates, inner = factor.density, _get_all_plates(factor), []
    while isinstance(density, ReduceProduct) and density.axis in plates:
        inner.append(density.axis)
        density = density.body
    return density, inner


def _get_all_plates(factor: Factor) -> frozenset[Axis]:
    return get_free_axes(factor.variable).difference(factor.distribution.event_axes)


def _iter_labels(factor: Factor) -> Iterator[Gather]:
    yield from (each.label for each in (factor.plate.selections if factor.plate else ()))
    for reference in sorted(iter_references(get_factor_parts(factor)), key=str):
        yield from reference.labels


def _has_labeled_parameters(model: Model) -> bool:
    names = set(map(get_name, model.parameters))
    references = iter_references(Basic(*map(get_factor_parts, model.factors)))
    return any(each.labels and each.base in names for each in references)


def _group_parameters(model: Model) -> list[set[Symbol]]:
    groups = [{parameter} for parameter in model.parameters]
    for link in (*map(get_factor_parts, model.factors), *model.requirements):
        linked = [group for group in groups if contains_any(link, group)]
        if linked:
            groups = [group for group in groups if group not in linked] + [set().union(*linked)]
    return groups


def _find_level(model: Model) -> Separation | None:
    """Return a separation whose level has every likelihood factor and no indexed parameter."""
    if not has_indexed_parameters(model):
        return None
    problem = build_problem(model)
    arrays = (each for each in model.parameters if isinstance(each, Gather))
    for array in sorted(arrays, key=lambda each: -len(each.axes)):
        if separation := find_separation(problem, array):
            level = separation.level.model
            if len(level.likelihood) == len(model.likelihood) and not has_indexed_parameters(level):
                return separation
    return None
