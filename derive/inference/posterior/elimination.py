"""Integrate the parameters of one component out of its joint density.

A component has a closed form if it has a normal block, one conjugate parameter, or both, with the
covariance of the block proportional to a power of that parameter.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sympy import Add, Dummy, Expr, S, Symbol, log, pi

from derive.algebra.array_evaluation import get_indices
from derive.algebra.assumptions import Assumptions
from derive.algebra.logs import expand_logs, take_log
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import Terms, reduce_sums, separate
from derive.distributions.kernels import build_log_normalizer, match_kernel
from derive.distributions.parametric import Parametric
from derive.estimation.objective import (
    build_log_density,
    collect_assumptions,
    collect_constraints,
    get_plates,
)
from derive.inference.components import Component
from derive.inference.posterior.kernels import (
    match_inverse_wishart,
    match_parameter,
    separate_kernel,
    split_sums,
)
from derive.inference.posterior.names import HyperparameterNames
from derive.inference.posterior.normal import (
    NormalBlock,
    find_normal_candidates,
    match_normal_block,
)
from derive.ir.axes import Position
from derive.ir.domains import POSITIVE
from derive.ir.partition import Partition
from derive.ir.reductions import ReduceSum
from derive.ir.substitution import get_free_axes, substitute_variables
from derive.ir.variables import contains_any, get_name
from derive.models.model import Model

_LETTERS = {"Pareto": ("m", "alpha"), "Dirichlet": ("alpha",), "InverseWishart": ("nu", "Psi")}
# The sign of the power of a variable that has a gamma distribution.
_GAMMA_SIGNS = {"Gamma": 1, "InverseGamma": -1}


@dataclass(frozen=True)
class Conjugate:
    """`parameter` to the `power` has `distribution`, whose arguments are `definitions`' keys."""

    parameter: Symbol
    power: Expr
    terms: Terms = field(hash=False)  # The log kernel, in `parameter`.
    distribution: Parametric
    definitions: Mapping[Symbol, Expr] = field(hash=False)

    @property
    def is_matrix(self) -> bool:
        return self.distribution.family.shape == "covariance"

    @property
    def gamma_power(self) -> Expr | None:
        """The power of `parameter` that is gamma, with the arguments as its shape and rate."""
        sign = _GAMMA_SIGNS.get(self.distribution.family.name)
        return sign and self.parameter ** (sign * self.power)


@dataclass(frozen=True)
class Elimination:
    """The posterior of one component, or of each of its levels if `partition` has axes.

    Those axes lead in every parameter. Outside `block`, the parameters of the block stand for
    their posterior means.
    """

    component: Component
    model: Model  # Of one level.
    partition: Partition
    block: NormalBlock | None
    conjugate: Conjugate | None
    log_normalizer: Expr  # log ∫ likelihood × prior, without the block's −½ log det Λ.

    def get_declared(self, entry: Symbol) -> Symbol:
        """Return the parameter of the whole model of which `entry` is one level."""
        return next(p for p in self.component.model.parameters if get_name(p) == get_name(entry))

    def sum_over_levels(self, expr: Expr) -> Expr:
        total = self.partition.generalize(expr)
        for axis in self.partition.axes:
            total = ReduceSum(total, axis)
        return total


def eliminate_parameters(component: Component, names: HyperparameterNames) -> Elimination | None:
    """Return the posterior of `component`, or None if no closed form was found."""
    model, partition = component.model, Partition((), {})
    if model.references:
        return None
    if separation := component.separation:
        axes = get_indices(model.parameters[0])[: len(component.axes)]
        is_leading = all(get_indices(each)[: len(axes)] == axes for each in model.parameters)
        if is_leading and set(axes) == set(component.axes):
            model, partition = separation.level.model, replace(separation.partition, axes=axes)
    assumptions = collect_assumptions(model)
    objective = split_sums(expand_logs(build_log_density(model.factors, assumptions), assumptions))
    candidates, block, conjugate = find_normal_candidates(objective, model), None, None
    others = [each for each in model.parameters if each not in candidates]
    if others[1:]:
        return None
    if candidates:
        if not (block := match_normal_block(objective, candidates, model)):
            return None
        objective = block.integrate(objective)
    if others:
        if not (match := match_conjugate(objective, others[0], model, assumptions)):
            return None
        conjugate = _name_arguments(match, partition, names, block)
        if block and not _is_scale_mixture(block, conjugate):
            return None
        objective = match.terms.get(S.One, S.Zero) + integrate_kernel(conjugate, assumptions)
    log_normalizer = _collect_logs(reduce_sums(objective, get_plates(model)), assumptions)
    return Elimination(component, model, partition, block, conjugate, log_normalizer)


def match_conjugate(
    objective: Expr, parameter: Symbol, model: Model, assumptions: Assumptions
) -> Conjugate | None:
    """Recognise the distribution of `parameter`, or else of a power of it, such as σ²."""
    if parameter in model.covariances:
        match = match_inverse_wishart(objective, parameter)
        if not match or any(contains_any(c, {parameter}) for c in collect_constraints(model)):
            return None
        return Conjugate(parameter, S.One, {S.One: match[1]}, match[0], {})
    terms = separate_kernel(objective, parameter, model, assumptions)
    if distribution := match_parameter(terms, parameter, model):
        return Conjugate(parameter, S.One, terms, distribution, {})
    keys = terms.keys() - {S.One, log(parameter)}
    if len(keys) != 1 or any(contains_any(c, {parameter}) for c in collect_constraints(model)):
        return None
    (key,) = keys
    base, exponent = key.as_base_exp()
    domain = model.get_domain(parameter)
    if base != parameter or not exponent.is_Rational or domain.bounded_above or domain.low != 0:
        return None
    power, variable = abs(exponent), Dummy()
    changed = {  # The Jacobian is variable^(1/power − 1) / power.
        log(variable): (terms.get(log(parameter), S.Zero) + 1) / power - 1,
        variable ** (exponent / power): terms[key],
    }
    distribution = match_kernel(changed, variable, domain)
    return Conjugate(parameter, power, terms, distribution, {}) if distribution else None


def integrate_kernel(conjugate: Conjugate, assumptions: Assumptions) -> Expr:
    """Return the log of the integral of the kernel over `conjugate.parameter`."""
    if conjugate.is_matrix:  # Minus the terms of the log density that are free of the matrix.
        matrix = conjugate.parameter
        log_density = take_log(
            conjugate.distribution.build_density(matrix),
            assumptions.assume(ranges=dict.fromkeys(conjugate.definitions, POSITIVE)),
        )
        return -Add(*(t for t in Add.make_args(log_density) if not contains_any(t, {matrix})))
    return build_log_normalizer(conjugate.distribution) - log(conjugate.power)


def _name_arguments(
    conjugate: Conjugate,
    partition: Partition,
    names: HyperparameterNames,
    block: NormalBlock | None,
) -> Conjugate:
    distribution = conjugate.distribution
    family, positions = distribution.family, [*map(Position, partition.axes)]
    letters = _LETTERS.get(family.name, ("a", "b"))
    # The subscript of m_N, unless stacked parameters may need a_N and b_N for their means.
    tag = "N" if block and not (block.is_scalar or block.parameters[1:]) else "n"
    definitions = {}
    for letter, argument, value in zip(letters, family.arguments, distribution.values, strict=True):
        axes = distribution.axes[: len(get_free_axes(argument.symbol))]
        definitions[names.create_symbol(letter, *positions, *axes, tag=tag)] = value
    named = replace(distribution, values=tuple(definitions))
    return replace(conjugate, distribution=named, definitions=definitions)


def _is_scale_mixture(block: NormalBlock, conjugate: Conjugate) -> bool:
    """Whether the marginal distribution of `block` is Student's t."""
    if block.has_matrix_scale:
        return conjugate.is_matrix
    return not get_indices(conjugate.parameter) and 1 / block.scale == conjugate.gamma_power


def _collect_logs(expr: Expr, assumptions: Assumptions) -> Expr:
    """Return `expr` with its multiples of log 2 and log π merged into one of log 2π."""
    two, turn = Dummy(), Dummy()
    names = {log(2): two, log(pi): turn - two, log(2 * pi): turn}
    for each in expr.atoms(log):
        number, rest = each.args[0].as_independent(Symbol, as_Add=False)
        if number == 2 * pi:
            names[each] = turn + expand_logs(log(rest), assumptions)
    terms = separate(expr.xreplace(names), {two, turn}, assumptions)
    merged = (
        key * (c if key is S.One else combine_fractions(c.expand())) for key, c in terms.items()
    )
    return Add(*merged).xreplace({two: log(2), turn: log(2 * pi)})


def inline_definitions(expr: Expr, conjugate: Conjugate | None) -> Expr:
    return substitute_variables(expr, conjugate.definitions) if conjugate else expr
