"""The factors of a model with one discrete latent variable, evaluated at each of its classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

from sympy import Add, And, Basic, Eq, Expr, Mul, Piecewise, S, Symbol

from derive import limits
from derive.algebra.labels import get_label
from derive.algebra.logs import take_log
from derive.algebra.rational import rewrite_bottom_up
from derive.errors import DeriveError
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import collect_assumptions
from derive.ir.axes import Axis
from derive.ir.reductions import ReduceProduct
from derive.ir.substitution import get_free_axes, make_fresh_axis, reindex, substitute
from derive.ir.variables import Gather, contains_any, get_name, iter_references
from derive.models.model import Factor, Model
from derive.models.variable import Role


class Branch(NamedTuple):
    """A factor where the latent variables are at `positions`. An axis stands for every class."""

    positions: tuple[Axis | int, ...]
    density: Expr
    log_density: Expr


def has_finite_classes(model: Model) -> bool:
    """Whether a latent variable of `model` takes finitely many values."""
    domains = map(model.get_domain, model.latents)
    return any(each.values or (each.discrete and each.bounded_above) for each in domains)


@dataclass(frozen=True)
class LatentClasses:
    """`model`, split by the class of its latent variable. Construction validates its structure."""

    model: Model

    def __post_init__(self) -> None:
        model, latent = self.model, self.model.latents[0]
        if model.latents[1:]:
            names = ", ".join(map(get_name, model.latents))
            raise DeriveError(f"EM over classes supports one latent variable, but got {names}")
        plates = {factor.plate and factor.plate.parent for factor in self.observed}
        if not isinstance(latent, Gather) or {latent.axes} != {(plate,) for plate in plates}:
            raise DeriveError(
                f"latent {get_name(latent)} must have exactly one value for each observation",
                hint="give it the row index of the data, as in z_i",
            )
        for factor in self.observed:
            if model.has_moving_support(factor):
                message = "EM cannot estimate a parameter that bounds the support of a component"
                raise DeriveError(message, span=factor.span, hint="declare the bound known")
            if any(each.base == latent.base for each in factor.lagged):
                message = f"only {latent.base} may depend on earlier values of {latent.base}"
                raise DeriveError(message, span=factor.span)
        if self.previous:
            self._validate_chain()

    def _validate_chain(self) -> None:
        name, factor = self.latent.base, self.prior
        if factor.lagged != {self.previous} or contains_any(factor.density, self.model.data):
            message = f"the transitions of {name} may depend only on its previous value"
            raise DeriveError(message, span=factor.span)
        if self.initial is None:
            raise DeriveError(
                f"the hidden chain {name} needs a distribution for its first value",
                span=factor.span,
                hint=f"add {name}_1 ~ Categorical(pi), or give probabilities such as [1/2, 1/2]",
            )

    @property
    def latent(self) -> Gather:
        latent: Gather = self.model.latents[0]
        return latent

    @property
    def rows(self) -> Axis:
        return self.latent.axes[0]

    @cached_property
    def complete_model(self) -> Model:
        """The model in which the latent variable is observed."""
        return self.model.replace_variables(Role.OBSERVED, (self.latent, *self.model.data))

    @cached_property
    def observed(self) -> tuple[Factor, ...]:
        name = get_name(self.model.latents[0])
        return tuple(each for each in self.model.likelihood if get_name(each.variable) != name)

    @cached_property
    def prior(self) -> Factor:
        """The factor of the latent variable in each row: class probabilities, or transitions."""
        return next(each for each in self.model.likelihood if each.variable == self.latent)

    @cached_property
    def initial(self) -> Factor | None:
        first = Gather(self.latent.base, 0)
        return next((each for each in self.model.likelihood if each.variable == first), None)

    @cached_property
    def previous(self) -> Gather | None:
        """The previous state, if the latent variable is a Markov chain."""
        is_chain = any(each.base == self.latent.base for each in self.prior.lagged)
        return Gather(self.latent.base, self.rows, lag=1) if is_chain else None

    @cached_property
    def values(self) -> tuple[Expr, ...]:
        """The value of the latent variable in each class, or () if their number is symbolic."""
        return tuple(self.model.get_domain(self.latent).members)

    @cached_property
    def axis(self) -> Axis:
        """The axis of the classes."""
        indexed = self._find_indexed_axis(self.previous or self.latent, self.model.likelihood)
        if axis := indexed or self.model.labels.get(self.latent):
            return axis
        if not 0 < len(self.values) <= limits.PARAMETERS:
            message = f"{self.latent.base} must have a stated number of values"
            raise DeriveError(f"{message}, at most {limits.PARAMETERS}", span=self.prior.span)
        return Axis(make_fresh_symbol(self.model, "k", "c", "h").name, len(self.values))

    @cached_property
    def next_axis(self) -> Axis:
        """A second index over the classes."""
        axis = self._find_indexed_axis(self.latent, [self.prior])
        if axis and axis != self.axis:
            return axis
        return make_fresh_axis(self.axis, *(factor.density for factor in self.model.likelihood))

    def _find_indexed_axis(self, label: Gather, factors: Sequence[Factor]) -> Axis | None:
        """Return the declared axis of an array that `label` subscripts in `factors`."""
        declared = {get_name(symbol): symbol for symbol in self.model.symbols}
        for density in (_contract_indicators(each.density, label) for each in factors):
            for entry in sorted(iter_references(density), key=str):
                if label in entry.subscripts:
                    axis: Axis = declared[entry.base].axes[entry.subscripts.index(label)]
                    return axis
        return None

    @cached_property
    def row_branches(self) -> tuple[Branch, ...]:
        """The factors of one row. Those of a chain exclude the transition."""
        factors = self.observed if self.previous else (self.prior, *self.observed)
        return tuple(*self.split_factor(each, {self.latent: self.axis}) for each in factors)

    @cached_property
    def positions(self) -> list[Axis | int]:
        """The class axis, or each position on it if the classes have formulas of their own."""
        is_listed = any(branch.positions != (self.axis,) for branch in self.row_branches)
        return list(range(self.axis.size)) if is_listed else [self.axis]

    def select_branches(self, position: Axis | int) -> Iterator[Branch]:
        """Yield the factors of one row in the class at `position`."""
        for branch in self.row_branches:
            if branch.positions[0] in (self.axis, position):
                forms = (reindex(each, self.axis, position) for each in branch[1:])
                yield Branch((position,), *forms)

    @cached_property
    def initial_branches(self) -> list[Branch]:
        assert self.initial
        return self.split_factor(self.initial, {self.initial.variable: self.axis})

    @cached_property
    def transition_branches(self) -> list[Branch]:
        return self.split_factor(
            self.prior, {self.previous: self.axis, self.latent: self.next_axis}
        )

    @cached_property
    def narrow_supports(self) -> dict[int, Basic]:
        """For each class that allows only some of the data, the condition on a row."""
        conditions = {}
        for factor in self.observed:
            assert factor.plate
            variable = reindex(factor.variable, factor.plate, self.rows)
            domain = self.model.get_domain(variable)
            if not factor.plate.selections or factor.support.interior == domain.interior:
                continue
            (branch,) = self.split_factor(factor, {self.latent: self.axis})
            # Q multiplies the formula by a responsibility of 0 outside the support.
            if factor.plates[1:] or not branch.log_density.is_polynomial(variable):
                raise DeriveError(
                    f"this component's log density is undefined for some values of "
                    f"{get_name(variable)} that another component allows",
                    span=factor.span,
                )
            conditions[branch.positions[0]] = And(*factor.support.build_relations(variable))
        return conditions

    def split_factor(self, factor: Factor, axes: dict[Symbol, Axis]) -> list[Branch]:
        """Return `factor` with each latent variable in `axes` at each class."""
        density = reduce(_contract_indicators, axes, factor.density)
        log_density = take_log(density, collect_assumptions(self.complete_model))
        pair = Basic(density, log_density)
        if factor.plate and factor.plate.selections:
            ((label, level, _), *others) = factor.plate.selections
            if others or label != self.latent:
                message = f"with latent {self.latent.base}, cases must select by that variable"
                raise DeriveError(message, span=factor.span)
            pair = reindex(pair, factor.plate, self.rows)
            return [Branch((self.values.index(level),), *pair.args)]
        branches: list[tuple[tuple[Axis | int, ...], Basic]] = [((), pair)]
        for variable, axis in axes.items():
            branches = [
                ((*positions, position), value)
                for positions, each in branches
                for position, value in self._iter_values(each, variable, axis, factor)
            ]
        return [Branch(positions, *each.args) for positions, each in branches]

    def _iter_values(
        self, expr: Basic, variable: Symbol, axis: Axis, factor: Factor
    ) -> Iterator[tuple[Axis | int, Basic]]:
        """Yield `expr` along `axis` if `variable` is only a subscript, or else at each value."""
        if not expr.has(variable):
            yield axis, substitute(expr, {variable: axis})
        elif self.values and all(variable not in each.labels for each in iter_references(expr)):
            for position, value in enumerate(self.values):
                yield position, expr.xreplace({variable: value})
        else:
            message = f"{get_name(variable)} must be either a subscript or one of a few numbers"
            raise DeriveError(message, span=factor.span)


def join_log_densities(branches: Sequence[Branch], *axes: Axis) -> Expr:
    """Return the sum of the log densities of `branches` as one expression along `axes`."""
    terms = []
    for positions, _, term in branches:
        for axis, position in zip(axes, positions, strict=True):
            if position != axis:
                term = Piecewise((term, Eq(axis, position, evaluate=False)), (S.Zero, True))
        terms.append(term)
    return Add(*terms)


def weight_factor(classes: LatentClasses, factor: Factor, responsibility: Gather) -> Factor:
    """Return an observed `factor` with each class's density raised to its responsibility."""
    axis, parts = classes.axis, []
    for (position,), density, _ in classes.split_factor(factor, {classes.latent: axis}):
        power = density ** responsibility.replace_axis(axis, position)
        parts.append(ReduceProduct(power, axis) if axis in get_free_axes(power) else power)
    assert factor.plate
    mapping = {classes.latent: axis, factor.plate: classes.rows}
    return replace(
        factor,
        variable=substitute(factor.variable, mapping),
        distribution=factor.distribution.map_expressions(lambda e: substitute(e, mapping)),
        density=Mul(*parts),
        plates=(classes.rows, *factor.plates[1:]),
    )


def _contract_indicators(expr: Basic, label: Symbol) -> Basic:
    """Rewrite Π_k f_k^1{z = k} as f_z, where z is `label`."""

    def contract(part: Basic) -> Basic:
        if isinstance(part, ReduceProduct):
            for factor in Mul.make_args(exponent := part.body.as_base_exp()[1]):
                if get_label(factor, part.axis) == label:
                    return reindex(
                        part.body.as_base_exp()[0] ** (exponent / factor), part.axis, label
                    )
        return part

    return rewrite_bottom_up(expr, contract)
