"""A mixture as a model without latent variables, from which its loss is derived."""

from dataclasses import replace

from sympy import Add, Mul, exp

from derive.derivation import Page
from derive.distributions.typed import Typed
from derive.errors import DeriveError
from derive.estimation.explanation.model import explain_model
from derive.estimation.latent.classes import LatentClasses, join_log_densities
from derive.ir.reductions import LogSumExp, ReduceSum
from derive.ir.substitution import substitute
from derive.models.model import Model
from derive.models.variable import Role


def sum_out_classes(classes: LatentClasses, in_logs: bool) -> Model:
    """Return the model whose one factor is the marginal density of a row.

    With `in_logs`, its sum over the classes is a log-sum-exp, which is the form to compute.
    """
    if classes.previous:
        raise DeriveError(
            "a loss is an average over rows, but the rows of a hidden chain are dependent",
            span=classes.prior.span,
            hint="fit the model with derive.mle",
        )
    if classes.narrow_supports:
        raise DeriveError("the loss of a mixture needs components with the same support")
    if set(classes.model.covariances) & set(classes.model.parameters):
        hint = "declare it known, or give each column a variance, as in Normal(mu[z, j], v[z, j])"
        raise DeriveError("the loss of a mixture cannot estimate a covariance matrix", hint=hint)
    branches = (classes.select_branches(position) for position in classes.positions)
    density = Add(*(Mul(*(branch.density for branch in each)) for each in branches))
    if classes.positions == [classes.axis]:
        log_density = LogSumExp(
            join_log_densities(classes.row_branches, classes.axis), classes.axis
        )
        density = exp(log_density) if in_logs else ReduceSum(density, classes.axis)
    factor = classes.observed[0]
    variable = substitute(factor.variable, {factor.plate: classes.rows})
    marginal = replace(
        factor,
        variable=variable,
        distribution=Typed(variable, density, factor.support),
        density=density,
        plates=(classes.rows,),
    )
    return replace(classes.model.replace_variables(Role.LATENT, ()), likelihood=(marginal,))


def restate_model(classes: LatentClasses, page: Page) -> Page:
    """Return the `page` of the marginal model with the mixture as its first step."""
    step = explain_model(classes.complete_model, takes_codes=True)
    text = t"{step.text} The class {classes.latent} is not observed, so it is summed out."
    return replace(page, steps=(replace(step, text=text), *page.steps[1:]))
