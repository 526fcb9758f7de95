"""The Fisher information, from which every standard error comes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

from sympy import Abs, Add, Basic, Eq, Expr, Max, Min, Mul, S, Symbol, log

from derive.algebra.array_evaluation import get_indices
from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.integration import simplify_value
from derive.algebra.labels import simplify_label_sums
from derive.algebra.logs import take_log
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import make_mean, make_sum, map_sums
from derive.derivation import Derivation
from derive.display import Sentence, WholeArray
from derive.estimation.enumeration import group_by_counts
from derive.estimation.objective import build_log_density, collect_assumptions
from derive.inference.caching import cache_per_derivation
from derive.inference.components import Component, find_components, split_inner_plates
from derive.inference.expectation import Expectations, NoClosedFormError
from derive.inference.verification.comparison import REJECTION_REASON, Verdict
from derive.inference.verification.information import (
    check_constrained_variances,
    check_expected_information,
)
from derive.ir.functions import GammaCdf, Indicator
from derive.ir.reductions import Mahalanobis, ReduceSum
from derive.ir.substitution import get_free_axes, make_fresh_axis, substitute
from derive.ir.variables import Gather, contains_any, contains_variable, get_name, iter_references
from derive.models.model import Factor, Model

Pair = tuple[Symbol, Symbol]


@dataclass(frozen=True)
class Information:
    """The information in the whole sample. A parameter is regular, constrained or withheld.

    `expected` is the upper triangle of the information matrix of the `regular` ones, by rows. For
    two arrays, the second of a pair has fresh axes. It is None where the observed information is
    used instead: for a MAP, and where there is no closed form.
    """

    regular: tuple[Symbol, ...] = ()
    expected: Mapping[Pair, Expr] | None = None
    variances: Mapping[Symbol, Expr] = field(default_factory=dict)  # Of a constrained array.
    withheld: Mapping[Symbol, Sentence] = field(default_factory=dict)  # The reason, as a clause.
    is_rejected: bool = False  # A formula for `expected` was derived, but failed its check.


@cache_per_derivation
def derive_information(derivation: Derivation) -> Information:
    model = derivation.model
    if derivation.form == "unidentifiable":
        return Information(withheld=dict.fromkeys(model.parameters, "the model is unidentifiable"))
    if derivation.moment_information:
        return Information(model.parameters, derivation.moment_information)
    if model.method == "moments":
        reason: Sentence = "the higher moments are infinite, or have no closed form"
        return Information(withheld=dict.fromkeys(model.parameters, reason))
    components, withheld = find_components(derivation), find_irregular_parameters(model)
    variances: dict[Symbol, Expr] = {}
    for array in (p for p in model.parameters if p in model.simplexes + model.covariances):
        component = components[array]
        parameters = component.model.parameters
        is_regular = withheld.keys().isdisjoint(parameters)
        own = dict(_iter_constrained_variances(component)) if is_regular else {}
        if array not in own:
            reason = t"there is no formula for it under the constraint on {WholeArray(array)}"
            withheld |= dict.fromkeys(parameters, reason)
        elif check_constrained_variances(model, component.derivation, own) is Verdict.DISAGREES:
            withheld |= dict.fromkeys(parameters, REJECTION_REASON)
        else:
            variances |= own
    regular = tuple(p for p in model.parameters if p not in withheld and p not in variances)
    expected = _derive_expected(derivation, regular) if regular and not model.priors else None
    verdict = check_expected_information(model, regular, expected) if expected else None
    if is_rejected := verdict is Verdict.DISAGREES:
        expected = None
    objective = derivation.log_likelihood + derivation.log_prior
    if expected is None and (nonsmooth := [p for p in regular if has_kink(objective, p)]):
        reason = t"the objective has a kink in {WholeArray(nonsmooth[0])}"
        withheld |= dict.fromkeys(regular, REJECTION_REASON if is_rejected else reason)
        regular = ()
    return Information(regular, expected, variances, withheld, is_rejected)


def has_kink(expr: Basic, parameter: Symbol) -> bool:
    """Whether `expr` may be non-differentiable in `parameter` at a point where it is finite."""
    if isinstance(expr, log) and isinstance(expr.args[0], Abs):  # log |u| is −∞ at u = 0.
        return has_kink(expr.args[0].args[0], parameter)
    if isinstance(expr, Abs | Max | Min | Indicator):
        return contains_variable(expr, parameter)
    return any(has_kink(operand, parameter) for operand in expr.args)


def iter_pairs(parameters: Sequence[Symbol], *context: Expr) -> Iterator[Pair]:
    """Yield the upper triangle. The second of two arrays gets axes that `context` does not use."""
    context += tuple(Symbol(get_name(each)) for each in iter_references(Basic(*context)))
    for row, column in combinations_with_replacement(parameters, 2):
        if isinstance(row, Gather) and isinstance(column, Gather):
            for axis in column.axes:
                column = column.replace_axis(axis, make_fresh_axis(axis, row, column, *context))
        yield row, column


def find_irregular_parameters(model: Model) -> dict[Symbol, Sentence]:
    """Return why the likelihood cannot be differentiated under the integral, by parameter."""
    assumptions = collect_assumptions(model)
    reasons: dict[Symbol, Sentence] = {}
    for parameter in model.parameters:
        if model.get_domain(parameter).discrete:
            reason = t"{WholeArray(parameter)} takes only separate values"
            reasons |= dict.fromkeys(model.parameters, reason)
    for factor in model.likelihood:
        bounds = [factor.support.low, factor.support.high]
        bounds = [bound for bound in bounds if contains_any(bound, model.parameters)]
        moving = {
            parameter: t"the support depends on {WholeArray(parameter)}"
            for parameter in model.parameters
            if any(contains_any(bound, {parameter}) for bound in bounds)
        }
        # A bound at which the density jumps is estimated at rate n, so it is in effect known.
        density, _ = split_inner_plates(factor)
        if not all(assumptions.is_positive(density.xreplace({factor.variable: b})) for b in bounds):
            reasons |= dict.fromkeys(model.parameters, next(iter(moving.values())))
        reasons |= moving
    return reasons


def assemble_matrix(
    derivation: Derivation,
    parameters: Sequence[Symbol],
    derive_entry: Callable[[Model, Pair], Expr],
) -> dict[Pair, Expr]:
    """Return an information matrix from `derive_entry`, which is applied to a single level."""
    components = find_components(derivation)
    declared = {get_name(parameter): parameter for parameter in parameters}
    entries = {}
    for row, column in iter_pairs(parameters, *(f.density for f in derivation.model.factors)):
        other = declared[get_name(column)]
        if components[row] is components[other]:
            entries[row, column] = _lift_entry(components[row], row, column, other, derive_entry)
        else:
            entries[row, column] = S.Zero
    return entries


def _lift_entry(
    component: Component,
    row: Symbol,
    column: Symbol,
    declared: Symbol,
    derive_entry: Callable[[Model, Pair], Expr],
) -> Expr:
    """Return the entry for `row` and `column`, which is `declared` with fresh axes.

    Entries at different levels are zero, and the levels add up for shared parameters.
    """
    model, level = component.model, component.level
    if level is None or model.references:
        raise NoClosedFormError
    shared = component.get_shared_axes(row, declared)
    if shared and len(level.priors) != len(model.priors):  # No level has a shared one's prior.
        if shared != component.axes:
            raise NoClosedFormError
        return derive_entry(model, (row, column))
    pairs = zip(get_indices(declared), get_indices(column), strict=True)
    fresh = {old: new for old, new in pairs if old in component.axes}
    at_level = substitute(column, {new: old for old, new in fresh.items()})
    entry = derive_entry(level, (component.specialize(row), component.specialize(at_level)))
    entry = component.merge_counts(component.sum_over_levels(entry, shared))
    common = [axis for axis in fresh if axis in get_free_axes(row)]
    entry = substitute(entry, {old: new for old, new in fresh.items() if old not in common})
    return Mul(entry, *(Indicator(Eq(axis, fresh[axis])) for axis in common))


def _derive_expected(
    derivation: Derivation, parameters: Sequence[Symbol]
) -> dict[Pair, Expr] | None:
    try:
        return assemble_matrix(derivation, parameters, _derive_expected_entry)
    except NoClosedFormError:
        return None


def _derive_expected_entry(model: Model, pair: Pair) -> Expr:
    densities = Basic(*(factor.density for factor in model.likelihood))
    # The derivatives of a gamma tail in its shape have no closed form.
    shapes = Basic(*(tail.args[0] for tail in densities.atoms(GammaCdf)))
    if densities.has(Mahalanobis) or any(contains_variable(shapes, each) for each in pair):
        raise NoClosedFormError
    expectations = Expectations(model)
    entry = Add(*(_derive_factor_entry(factor, pair, expectations) for factor in model.likelihood))
    if expectations.conditions:
        raise NoClosedFormError
    return entry


def _derive_factor_entry(factor: Factor, pair: Pair, expectations: Expectations) -> Expr:
    """Return minus the expected second derivative; across a kink, the variance of the score."""
    density, plates = split_inner_plates(factor)
    log_density = take_log(density, expectations.assumptions)
    score = differentiate(log_density, pair[0])
    if score is S.Zero:
        return S.Zero
    if any(has_kink(log_density, parameter) for parameter in pair):
        integrand = score * differentiate(log_density, pair[1])
    else:
        integrand = -differentiate(score, pair[1])
    parameters, assumptions = expectations.model.parameters, expectations.assumptions
    entry = simplify_value(expectations.compute_under(factor, integrand), assumptions)
    for plate in filter(None, (*reversed(plates), factor.plate)):
        counted = group_by_counts(entry, plate, parameters, assumptions) if factor.lagged else None
        entry = make_sum(entry, plate) if counted is None else counted
    return entry


def _iter_constrained_variances(component: Component) -> Iterator[tuple[Symbol, Expr]]:
    """Yield the variance of each entry of a simplex, or of a normal's mean and covariance."""
    model, level = component.model, component.level
    if level is None or len(level.factors) != len(model.factors):
        return
    (p, *others), assumptions = level.parameters, collect_assumptions(level)
    if p in level.simplexes and not others:
        weights = [_derive_total_weight(factor, p, assumptions) for factor in level.factors]
        if None not in weights:
            yield model.parameters[0], component.generalize(p * (1 - p) / Add(*weights))
    if not all(factor.is_gaussian and factor.plate for factor in level.factors):
        return
    for parameter in model.parameters:
        entry, shared = component.specialize(parameter), component.get_shared_axes(parameter)
        factors = [factor for factor in level.factors if contains_any(factor.density, {entry})]
        count = component.count_rows(factors, shared)
        covariance, *others = {factor.arguments.get("covariance") for factor in factors}
        if others or covariance not in level.covariances:
            continue
        row, column = covariance.axes
        first, second = covariance.replace_axis(column, row), covariance.replace_axis(row, column)
        if entry == covariance:
            yield parameter, component.generalize(covariance**2 + first * second) / count
        elif not shared and all(factor.arguments["mean"] == entry for factor in factors):
            yield parameter, component.generalize(first) / count


def _derive_total_weight(factor: Factor, p: Gather, assumptions: Assumptions) -> Expr | None:
    """Return Σ w_k, where `factor` adds Σ w_k log p_k to the objective."""
    density, plates = split_inner_plates(factor)
    weight = simplify_value(p * differentiate(take_log(density, assumptions), p), assumptions)
    if contains_variable(weight, p):
        return None
    each = simplify_label_sums(make_sum(weight, p.axes[0]))
    for plate in filter(None, (*reversed(plates), factor.plate)):
        each = make_sum(each, plate)
    return each


def derive_observed_information(model: Model, parameters: Sequence[Symbol]) -> dict[Pair, Expr]:
    """Return minus the second derivatives of the objective, as sums over the observations."""
    pairs = iter_pairs(parameters, *(factor.density for factor in model.factors))
    return {pair: derive_observed_entry(model, pair) for pair in pairs}


def derive_observed_entry(model: Model, pair: Pair) -> Expr:
    objective = build_log_density(model.factors, collect_assumptions(model))
    return map_sums(
        -differentiate(differentiate(objective, pair[0]), pair[1]),
        lambda part: (make_sum if isinstance(part, ReduceSum) else make_mean)(
            combine_fractions(part.body), part.axis
        ),
    )
