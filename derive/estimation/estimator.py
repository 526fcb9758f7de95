"""Deriving an estimator: build the objective, then solve for one block of parameters at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from derive import limits
from derive.derivation import Derivation, Page
from derive.estimation.analysis.conditions import reject_unsatisfiable, require_possible_data
from derive.estimation.enumeration import enumerate_requirements
from derive.estimation.explanation import closing, opening
from derive.estimation.explanation.model import explain_model
from derive.estimation.latent.classes import has_finite_classes
from derive.estimation.latent.em import derive_em
from derive.estimation.latent.integration import explain_marginal, integrate_latents, solve_marginal
from derive.estimation.objective import build_log_density, collect_assumptions
from derive.estimation.observations.evaluation import Observations
from derive.estimation.observations.explanation import evaluate_results, merge_pages
from derive.estimation.observations.instances import build_instance
from derive.estimation.preparation import build_problem, reduce_to_statistics
from derive.estimation.problem import Answer, Problem
from derive.estimation.reparameterization import solve
from derive.estimation.reparameterization.references import find_references
from derive.models.model import Model


@limits.limit_derivation_time
def derive_estimator(model: Model) -> Derivation:
    """Return the derivation for any data. If `model` states its data, the page works with those."""
    general = _derive_for_any_data(model)
    model = general.model
    if not model.data:
        return evaluate_results(general)
    if not model.has_observed_values or not general.stages or general.fixed_point:
        return general
    instance = build_instance(build_problem(model), general.log_likelihood, Observations(model))
    if instance is None:
        return general
    numeric = derive_estimator(instance.model)
    if model.observed_data and numeric.form != general.form:
        return general
    page = replace(general.page, steps=merge_pages(general, numeric, instance))
    return replace(general, page=page, instance=numeric, omits_constant=not instance.is_complete)


def _derive_for_any_data(model: Model, solve: Callable[[Problem], Answer] = solve) -> Derivation:
    if has_finite_classes(model):
        return derive_em(model)
    if model.latents:
        marginal = integrate_latents(model)
        derivation = _derive_for_any_data(marginal.model, partial(solve_marginal, marginal))
        return explain_marginal(marginal, derivation)
    model = enumerate_requirements(model)
    assumptions = collect_assumptions(model)
    model = replace(model, references=find_references(model, assumptions))
    log_likelihood = build_log_density(model.likelihood, assumptions)
    log_prior = build_log_density(model.priors, assumptions)
    data_part, prior_part = (
        reduce_to_statistics(p, model, assumptions) for p in (log_likelihood, log_prior)
    )
    problem = build_problem(model, data_part + prior_part, assumptions)
    answer = solve(problem)
    conditions = require_possible_data(log_likelihood, problem) + answer.conditions
    reject_unsatisfiable(conditions)
    steps = [
        explain_model(model),
        *([opening.explain_likelihood(model)] if model.data else ()),
        opening.explain_log_likelihood(model, log_likelihood, data_part),
        *(opening.explain_prior(model, prior_part) if model.priors else ()),
        *answer.steps,
    ]
    results = answer.results
    if answer.stages:
        results += closing.build_implied_results(model)
        steps += closing.explain_results(model, results, conditions, answer.form == "closed")
        steps += answer.remarks
    return Derivation(
        model=model,
        page=Page(opening.build_title(model), tuple(steps), opening.build_notation(model)),
        log_likelihood=log_likelihood,
        log_prior=log_prior,
        stages=answer.stages,
        conditions=conditions,
        form=answer.form,
        guarantee=answer.guarantee,
        reason=answer.reason,
        results=results,
    )
