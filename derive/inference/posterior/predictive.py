"""The posterior predictive distribution of one new observation."""

from dataclasses import dataclass

from sympy import Add, Dummy, Expr, S, Symbol

from derive.algebra.differentiation import differentiate
from derive.algebra.logs import expand_logs, take_log
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import separate
from derive.distributions.kernels import build_log_normalizer, match_kernel
from derive.distributions.parametric import Parametric
from derive.estimation.objective import collect_assumptions
from derive.inference.posterior.elimination import Conjugate, Elimination
from derive.inference.posterior.kernels import iter_lower_bounds
from derive.inference.posterior.normalization import WithheldError
from derive.ir.domains import POSITIVE, Domain
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, get_name, iter_references
from derive.models.model import Factor, Model

NO_CLOSED_FORM = "no closed form was found for the integral over the posterior"


@dataclass(frozen=True)
class NormalPredictive:
    """A normal observation whose mean is affine in the block, with variance `noise` × the scale."""

    factor: Factor
    mean: Expr
    noise: Expr
    gradient: tuple[Expr, ...]  # Of `mean`, for each parameter of the block.


@dataclass(frozen=True)
class CategoricalPredictive:
    """A label whose probabilities, `reference`, have a Dirichlet posterior."""

    factor: Factor
    reference: Symbol


@dataclass(frozen=True)
class CompoundPredictive:
    """The density of `factor`, integrated over the posterior of the scalar `reference`."""

    factor: Factor
    reference: Symbol
    hyperparameters: tuple[Symbol, ...]  # The posterior's arguments in the new row.
    log_density: Expr
    support: Domain


type Predictive = NormalPredictive | CategoricalPredictive | CompoundPredictive


def get_predicted_factor(model: Model) -> Factor:
    """Return the distribution of the observations, if a new one has a definite meaning."""
    factor, *others = model.likelihood
    if others:
        raise WithheldError("the model has several distributions of data")
    if len(factor.plates) != 1 or factor.plates[0].outer or factor.plates[0].selections:
        raise WithheldError("the data are not a sequence of rows")
    if factor.lagged or factor.observed is not None:
        raise WithheldError("the data are a series, or are censored")
    if any(factor.plate in get_free_axes(each) for each in model.parameters + model.constants):
        raise WithheldError("each row has its own parameter or constant")
    return factor


def derive_predictive(model: Model, elimination: Elimination) -> Predictive:
    factor, conjugate = get_predicted_factor(model), elimination.conjugate
    if factor.is_gaussian and (result := _match_normal(factor, elimination)):
        return result
    if elimination.block or not conjugate:
        raise WithheldError(NO_CLOSED_FORM)
    reference = find_reference(factor, conjugate.parameter)
    if not conjugate.distribution.event_axes:
        return _integrate_density(factor, reference, conjugate, model)
    if factor.entry and factor.entry.draws_labels and reference in factor.arguments.values():
        return CategoricalPredictive(factor, reference)
    raise WithheldError(NO_CLOSED_FORM)


def find_reference(factor: Factor, parameter: Symbol) -> Symbol:
    """Return the one entry of `parameter` that a row of `factor` uses, such as p[g_i]."""
    symbols = {*iter_references(factor.density), *factor.density.free_symbols}
    references = [each for each in symbols if get_name(each) == get_name(parameter)]
    if len(references) != 1:
        raise WithheldError(NO_CLOSED_FORM)
    return references[0]


def _match_normal(factor: Factor, elimination: Elimination) -> NormalPredictive | None:
    block, conjugate = elimination.block, elimination.conjugate
    parameters = [*map(elimination.get_declared, block.parameters if block else ())]
    mean, variance = factor.arguments.values()
    scale = S.One
    if conjugate:
        reference = find_reference(factor, conjugate.parameter)
        if conjugate.is_matrix:
            scale = reference
        elif conjugate.gamma_power:
            scale = 1 / conjugate.gamma_power.xreplace({conjugate.parameter: reference})
    noise = combine_fractions(variance / scale)
    gradient = tuple(differentiate(mean, each) for each in parameters)
    everything = elimination.component.model.parameters
    if any(contains_any(each, everything) for each in (noise, *gradient)) or contains_any(
        mean, set(everything) - set(parameters)
    ):
        return None
    is_shared = parameters in ([], [mean]) and not elimination.partition.axes
    if factor.distribution.event_axes and not is_shared:
        return None
    return NormalPredictive(factor, mean, noise, gradient)


def _integrate_density(
    factor: Factor, reference: Symbol, conjugate: Conjugate, model: Model
) -> CompoundPredictive:
    """Return the ratio of the posterior's normalizers, with and without the new observation."""
    if factor.distribution.event_axes:
        raise WithheldError(NO_CLOSED_FORM)
    variable, family = Dummy(), conjugate.distribution.family
    subscripts = reference.subscripts if isinstance(reference, Gather) else ()
    names = map(get_name, conjugate.definitions)
    hyperparameters = tuple(Gather(n, *subscripts) if subscripts else Symbol(n) for n in names)
    posterior = Parametric(family, hyperparameters)
    domain = POSITIVE if family.kernel and family.kernel.has_lower_bound else posterior.support
    ranges = dict.fromkeys(hyperparameters, POSITIVE) | {variable: domain}
    assumptions = collect_assumptions(model).assume(ranges=ranges)
    root = {reference: variable ** (1 / conjugate.power)}
    densities = factor.density.xreplace(root), posterior.build_density(variable)
    objective = Add(*(expand_logs(take_log(d, assumptions), assumptions) for d in densities))
    terms = separate(objective, {variable}, assumptions)
    support, bounds = factor.support, []
    if model.has_moving_support(factor):
        if contains_any(support.low, {reference}) or conjugate.power != 1:
            raise WithheldError(NO_CLOSED_FORM)
        relations = [r.xreplace(root) for r in support.build_relations(factor.variable)]
        row = {factor.variable: Dummy()}  # A bound for this row, and not a maximum over rows.
        relations = [r.xreplace(row) for r in relations if r.has(variable)]
        bounds = list(iter_lower_bounds(relations, variable))
        if None in bounds:
            raise WithheldError(NO_CLOSED_FORM)
        bounds = [
            each.xreplace({row[factor.variable]: factor.variable}) for each in filter(None, bounds)
        ]
        support = Domain(support.low, low_closed=support.low_closed)
    bounds += [posterior.support.low] * (domain != posterior.support)
    if not (updated := match_kernel(terms, variable, domain, (), tuple(bounds))):
        raise WithheldError(NO_CLOSED_FORM)
    log_density = terms.get(S.One, S.Zero) + build_log_normalizer(updated)
    return CompoundPredictive(factor, reference, hyperparameters, log_density, support)
