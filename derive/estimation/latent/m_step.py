"""The M step: an ordinary derivation, in which the conditional expectations are data."""

from collections.abc import Sequence
from dataclasses import replace

from sympy import Expr, S

from derive.derivation import Derivation, Page
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import build_log_density, collect_assumptions
from derive.estimation.preparation import build_problem, reduce_to_statistics
from derive.estimation.reparameterization import solve
from derive.models.model import Model
from derive.models.variable import Role, Variable


def derive_m_step(model: Model, objective: Expr, expectations: Sequence[Variable]) -> Derivation:
    """Maximize `objective`, the expected complete-data log-likelihood, plus the log prior.

    `expectations` are the arrays that the E step supplies. In the result, `log_likelihood` and
    `log_prior` are reduced to statistics, and the page has only the steps of the solver.
    """
    kept = (variable for variable in model.variables if variable.role is not Role.LATENT)
    model = replace(model, variables=(*kept, *expectations), is_m_step=True)
    assumptions = collect_assumptions(model)
    objective = reduce_to_statistics(objective, model, assumptions)
    log_prior = S.Zero
    if model.priors:
        log_prior = build_log_density(model.priors, assumptions)
        log_prior = reduce_to_statistics(log_prior, model, assumptions)
    problem = build_problem(model, objective + log_prior, assumptions)
    answer = solve(replace(problem, name=make_fresh_symbol(model, "Q", "G")))
    return Derivation(
        model=model,
        page=Page("M step", answer.steps),
        log_likelihood=objective,
        log_prior=log_prior,
        stages=answer.stages,
        conditions=answer.conditions,
        form=answer.form,
        guarantee=answer.guarantee,
        reason=answer.reason,
        results=answer.results,
    )
