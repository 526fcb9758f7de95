"""Replace a model that has continuous latent variables by its marginal model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sympy import Basic, Dummy, Expr, S

from derive.algebra.assumptions import Assumptions
from derive.algebra.curvature import is_affine
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import combine_fractions
from derive.distributions.coupled import Coupled
from derive.distributions.parametric import Parametric
from derive.distributions.typed import Typed
from derive.estimation.latent.integration.children import (
    Child,
    Integral,
    build_child,
    build_refusal,
    exponentiate,
    find_entries,
)
from derive.estimation.latent.integration.conjugate import integrate_conjugate
from derive.estimation.latent.integration.gaussian import (
    MAX_BLOCK_SIZE,
    integrate_gaussian,
    match_normal_prior,
)
from derive.estimation.objective import collect_assumptions
from derive.ir.domains import POSITIVE
from derive.ir.reductions import ReduceProduct, count_nodes
from derive.ir.substitution import substitute_variables
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.model import Factor, Model
from derive.models.variable import Role
from derive.syntax.sentences import join_phrases

_CONJUGACY_HINT = (
    "use a conjugate pair, such as a normal mean, a gamma rate or precision, or a beta probability"
)


@dataclass(frozen=True)
class Elimination:
    """One integral, over the variables of `priors`. `factors` replace those and the children."""

    priors: tuple[Factor, ...]
    children: tuple[Child, ...]
    integral: Integral
    factors: tuple[Factor, ...]


@dataclass(frozen=True)
class Marginal:
    complete: Model  # As it was stated.
    model: Model  # Without latent variables.
    eliminations: tuple[Elimination, ...]
    means: Mapping[Gather, Expr]  # The posterior mean of each latent variable.


def integrate_latents(complete: Model) -> Marginal:
    """Integrate out every latent variable, those nearest to the data first."""
    model, eliminations = complete, []
    while model.latents:
        elimination = _eliminate(_choose_priors(model), model)
        eliminations.append(elimination)
        model = _replace_factors(model, elimination)
    model = _admit_zero_variances(model, complete, eliminations)
    return Marginal(complete, model, tuple(eliminations), _derive_means(eliminations))


def _find_children(priors: Sequence[Factor], model: Model) -> list[Factor]:
    latents = [prior.variable for prior in priors]
    return [
        factor
        for factor in model.likelihood
        if factor not in priors
        and contains_any(Basic(factor.density, factor.support.low, factor.support.high), latents)
    ]


def _choose_priors(model: Model) -> tuple[Factor, ...]:
    """Return the factors of the latent variables to integrate next."""
    priors = [factor for factor in model.likelihood if contains_any(factor.variable, model.latents)]
    for prior in priors:
        _validate_prior(prior, model)
    ready = [
        prior
        for prior in priors
        if not any(child in priors for child in _find_children([prior], model))
    ]
    for prior in ready:
        if all(child.plates == prior.plates for child in _find_children([prior], model)):
            return (prior,)
    if len(ready) < len(priors) or len({prior.plate for prior in priors}) > 1:
        names = join_phrases(get_name(prior.variable) for prior in priors)
        reason = f"{names} vary over different groups, and only one grouping is supported"
        raise build_refusal(priors[0], reason, "estimate all but one of them as parameters")
    if len(priors) > MAX_BLOCK_SIZE:
        reason = f"a group may have at most {MAX_BLOCK_SIZE} latent variables; got {len(priors)}"
        raise build_refusal(priors[-1], reason)
    return tuple(priors)


def _validate_prior(prior: Factor, model: Model) -> None:
    latent = prior.variable
    if prior.support.discrete:
        hint = "a discrete latent variable needs finitely many values, and no continuous one"
        raise build_refusal(prior, "it is discrete", hint)
    if not isinstance(latent, Gather) or latent.subscripts != prior.plates[:1] or prior.plates[1:]:
        raise build_refusal(prior, "it must be one number for each observation or for each group")
    others = [f for f in model.likelihood if f is not prior and f.variable.base == latent.base]
    if others or find_entries(prior.density, latent) - {latent}:
        raise build_refusal(prior, "its entries are not independent draws from one distribution")
    if prior.observed is not None:
        raise build_refusal(prior, "it is censored")
    is_restricted = contains_any(Basic(*model.requirements), {latent}) or (
        not prior.support.free_symbols
        and model.get_domain(latent).interior != prior.support.interior
    )
    if is_restricted:
        raise build_refusal(prior, "the model is not defined for all of its values")


def collect_latent_assumptions(model: Model) -> Assumptions:
    """Return the assumptions of `model`, with each latent variable inside its range."""
    interiors = {latent: model.get_domain(latent).interior for latent in model.latents}
    return collect_assumptions(model).assume(ranges=interiors)


def _eliminate(priors: tuple[Factor, ...], model: Model) -> Elimination:
    assumptions = collect_latent_assumptions(model)
    factors = _find_children(priors, model)
    if any(factor.is_coupled for factor in factors):
        reason = "several observations share both it and another latent variable"
        raise build_refusal(priors[0], reason)
    children = tuple(build_child(factor, priors, assumptions) for factor in factors)
    integral = integrate_gaussian(priors, children, assumptions)
    if integral is None and len(priors) == 1:
        integral = integrate_conjugate(priors[0], children, assumptions)
    if integral is None:
        names = join_phrases(dict.fromkeys(get_name(factor.variable) for factor in factors))
        reason = f"its distribution given {names} is in no standard family"
        raise build_refusal(priors[0], reason, _CONJUGACY_HINT)
    marginals = tuple(_iter_marginal_factors(priors, children, integral, assumptions))
    return Elimination(priors, children, integral, marginals)


def _iter_marginal_factors(
    priors: Sequence[Factor],
    children: Sequence[Child],
    integral: Integral,
    assumptions: Assumptions,
) -> Iterator[Factor]:
    first, factor = children[0], children[0].factor
    is_vector = factor.distribution.event_axes or factor.plates[1:]
    if not (children[1:] or first.rows or is_vector) and factor.observed is None:
        yield _build_single_factor(priors[0], first, integral, assumptions)
        return
    name = join_phrases(get_name(prior.variable) for prior in priors)
    level_density = exponentiate(integral.level_term)
    is_grouped = any(child.label for child in children)
    for child, term in zip(children, integral.row_terms, strict=True):
        density = exponentiate(term)
        if child.rows and not child.label:
            density = ReduceProduct(density, child.rows)
        if child is first and not is_grouped:
            density *= level_density
        distribution = Coupled(child.factor.distribution, name)
        yield replace(child.factor, distribution=distribution, density=density)
    if is_grouped:
        density = ReduceProduct(level_density, first.level)
        distribution = Coupled(factor.distribution, name)
        yield replace(factor, distribution=distribution, density=density, plates=())


def _build_single_factor(
    prior: Factor, child: Child, integral: Integral, assumptions: Assumptions
) -> Factor:
    """Return the marginal distribution of a draw that has a latent value of its own."""
    factor, latent = child.factor, prior.variable
    normal, conditional = match_normal_prior(prior, assumptions), factor.distribution
    if normal and factor.is_gaussian and isinstance(conditional, Parametric):
        mean, variance = conditional.values
        slope = differentiate(mean.xreplace({latent: (u := Dummy())}), u)
        values = mean.xreplace({latent: normal.values[0]}), variance + slope**2 * normal.values[1]
        return factor.replace_distribution(Parametric(conditional.family, values))
    density = exponentiate(integral.row_terms[0] + integral.level_term)
    return factor.replace_distribution(Typed(factor.variable, density, factor.support))


def _replace_factors(model: Model, elimination: Elimination) -> Model:
    removed = (*elimination.priors, *(child.factor for child in elimination.children))
    position = model.likelihood.index(elimination.children[0].factor)
    before, after = (
        [factor for factor in part if factor not in removed]
        for part in (model.likelihood[:position], model.likelihood[position:])
    )
    latents = [each for each in model.latents if each not in elimination.integral.posteriors]
    model = replace(model, likelihood=(*before, *elimination.factors, *after))
    return model.replace_variables(Role.LATENT, latents)


def _admit_zero_variances(model: Model, complete: Model, eliminations: list[Elimination]) -> Model:
    """Close the range of a parameter that only scales the variance of normal latent variables.

    The marginal likelihood is continuous at 0, and often has its maximum there.
    """
    assumptions = collect_assumptions(complete)
    priors = [*each.priors for each in eliminations]
    closed = {}
    for parameter in (p for p in model.parameters if model.get_domain(p) == POSITIVE):
        users = [factor for factor in complete.factors if contains_any(factor.density, {parameter})]
        normals = [match_normal_prior(f, assumptions) if f in priors else None for f in users]
        if all(
            normal
            and not contains_any(normal.values[0], {parameter})
            and normal.values[1].xreplace({parameter: S.Zero}) == 0
            for normal in normals
        ):
            closed[parameter] = replace(POSITIVE, low_closed=True)
    return model.replace_domains(closed)


def _derive_means(eliminations: Sequence[Elimination]) -> dict[Gather, Expr]:
    """Return the posterior means. Given a later latent variable, an earlier one's must be affine
    in it, so that its posterior mean may be substituted."""
    means: dict[Gather, Expr] = {}
    for elimination in reversed(eliminations):
        later = dict(means)
        for latent, posterior in elimination.integral.posteriors.items():
            mean = posterior.mean
            assert mean is not None
            if not posterior.family.gaussian:
                mean = min(mean, combine_fractions(mean), key=count_nodes)
            if not is_affine(mean, later):
                reason = "its posterior mean is not linear in the other latent variables"
                raise build_refusal(elimination.priors[0], reason)
            means[latent] = substitute_variables(mean, later)
    return means
