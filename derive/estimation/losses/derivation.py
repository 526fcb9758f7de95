"""Deriving a loss: its terms, its name, and the page that leads from the likelihood to it."""

from dataclasses import dataclass, replace

from derive import limits
from derive.derivation import Page
from derive.display import Math
from derive.distributions.combinators import IntervalCensored
from derive.errors import DeriveError
from derive.estimation.explanation import opening
from derive.estimation.explanation.model import explain_model
from derive.estimation.latent.classes import LatentClasses, has_finite_classes
from derive.estimation.latent.integration import insert_integrals, integrate_latents
from derive.estimation.latent.mixture_loss import restate_model, sum_out_classes
from derive.estimation.losses import particular, principle
from derive.estimation.losses.naming import name_loss, name_penalty
from derive.estimation.losses.terms import Term, build_observation_terms, build_prior_terms
from derive.models.model import Model
from derive.syntax.sentences import join_phrases


@dataclass(frozen=True)
class LossDerivation:
    """The loss is the sum of every term over its rows, divided by the number of observations."""

    model: Model
    name: str
    page: Page
    observations: tuple[Term, ...]
    priors: tuple[Term, ...]
    formula: Math


@limits.limit_derivation_time
def derive_loss(model: Model) -> LossDerivation:
    for factor in model.likelihood:
        if isinstance(factor.distribution, IntervalCensored):
            message = "a loss cannot be derived for interval-censored data"
            raise DeriveError(message, source=model.text, span=factor.span)
    if has_finite_classes(model):
        classes = LatentClasses(model)
        derivation = derive_loss(sum_out_classes(classes, in_logs=False))
        terms = build_observation_terms(sum_out_classes(classes, in_logs=True))
        return replace(derivation, page=restate_model(classes, derivation.page), observations=terms)
    if model.latents:
        marginal = integrate_latents(model)
        if shared := [factor for factor in marginal.model.likelihood if factor.plate is None]:
            raise DeriveError(
                "a loss is an average over rows, but rows that share a latent value are dependent",
                span=shared[0].span,
                hint="fit the model with derive.mle",
            )
        derivation = derive_loss(marginal.model)
        return replace(derivation, page=insert_integrals(marginal, derivation.page))
    observations, priors = build_observation_terms(model), build_prior_terms(model)
    name = name_loss(observations)
    kinds = dict.fromkeys(
        f"an {kind} penalty" if (kind := name_penalty(p)) else "a penalty" for p in priors
    )
    full_name = f"{name} plus {join_phrases(kinds)}" if kinds else name
    working = particular.LossExplanation(model, observations, priors)
    steps = (
        explain_model(model, takes_codes=True),
        opening.explain_likelihood(model),
        *principle.explain_principle(model, working.average, working.count),
        *working.iter_steps(name, full_name),
    )
    page = Page("From the likelihood to a loss", tuple(steps), opening.build_notation(model))
    return LossDerivation(model, full_name, page, observations, priors, working.formula)
