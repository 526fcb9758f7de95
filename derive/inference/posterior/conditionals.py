"""The posterior of each parameter given the others, recognised from its kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sympy import Basic, Expr, Gt, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.logs import expand_logs
from derive.derivation import Derivation, Step
from derive.display import (
    Estimate,
    Expectation,
    Given,
    Items,
    Relation,
    Sentence,
    WholeArray,
    list_phrases,
)
from derive.distributions.parametric import Parametric
from derive.estimation.explanation.common import list_variables
from derive.estimation.expressions import inline_estimates
from derive.estimation.objective import (
    build_log_density,
    collect_assumptions,
)
from derive.estimation.preparation import build_problem
from derive.estimation.solver.separation import find_separation
from derive.inference.caching import cache_per_derivation
from derive.inference.components import find_components, has_indexed_parameters
from derive.inference.explanation import group_by_reason
from derive.inference.information import has_kink
from derive.inference.posterior.kernels import match_parameter, normalize_fraction, separate_kernel
from derive.inference.verification.comparison import REJECTION_REASON, Verdict
from derive.inference.verification.posterior import check_posterior
from derive.ir.domains import REAL
from derive.ir.partition import Partition
from derive.ir.variables import Gather, contains_variable, get_name
from derive.models.model import Model

_UNRECOGNIZED_REASON = "its kernel is that of no standard family"


@dataclass(frozen=True)
class ConditionalPosterior:
    """The posterior of one parameter given the others. For an indexed one, that of each level."""

    distribution: Parametric
    mean: Expr
    conditions: tuple[Basic, ...] = ()  # Under which the mean exists.


@dataclass(frozen=True)
class Posterior:
    conditionals: Mapping[Symbol, ConditionalPosterior] = field(default_factory=dict)
    withheld: Mapping[Symbol, Sentence] = field(default_factory=dict)
    steps: tuple[Step, ...] = ()


@cache_per_derivation
def derive_posterior(derivation: Derivation) -> Posterior:
    model = derivation.model
    if not model.priors:
        return Posterior(withheld=dict.fromkeys(model.parameters, "the model has no prior"))
    conditionals, withheld, steps = {}, {}, []
    for parameter, component in find_components(derivation).items():
        level, partition = _find_level(component.model, parameter)
        entry, assumptions = partition.specialize(parameter), collect_assumptions(level)
        objective = expand_logs(build_log_density(level.factors, assumptions), assumptions)
        terms = separate_kernel(objective, entry, level, assumptions)
        distribution = match_parameter(terms, entry, level)
        if distribution and not component.model.references:
            result = _build_posterior(distribution, assumptions)
            formulas = result.distribution, result.mean, result.conditions
            if check_posterior(model, entry, *formulas) is Verdict.DISAGREES:
                withheld[parameter] = REJECTION_REASON
                continue
            conditionals[parameter] = ConditionalPosterior(
                result.distribution.map_expressions(partition.generalize),
                partition.generalize(result.mean),
                tuple(map(partition.generalize, result.conditions)),
            )
            steps.append(_explain_posterior(derivation, parameter, entry, result))
        elif _is_normal_vector(objective, entry, level):
            steps.append(_explain_normal_vector(parameter))
        else:
            withheld[parameter] = _UNRECOGNIZED_REASON
    for reason, parameters in group_by_reason(withheld):
        outcome = "is withheld" if reason == REJECTION_REASON else "has no name"
        text = t"The posterior of {list_variables(parameters)} {outcome}: {reason}."
        steps.append(Step("Posterior family", text))
    return Posterior(conditionals, withheld, tuple(steps))


def _find_level(model: Model, parameter: Symbol) -> tuple[Model, Partition]:
    """Return the model of one level of `parameter`, with every other parameter given."""
    is_indexed = isinstance(parameter, Gather) and has_indexed_parameters(model)
    if is_indexed and (separation := find_separation(build_problem(model), parameter)):
        return separation.level.model, separation.partition
    return model, Partition((), {})


def _is_normal_vector(objective: Expr, parameter: Symbol, model: Model) -> bool:
    """Whether the log posterior is a quadratic in a vector that has no constraint."""
    if not isinstance(parameter, Gather) or parameter in (*model.simplexes, *model.covariances):
        return False
    normal = (
        factor.is_gaussian
        for factor in model.factors
        if contains_variable(factor.density, parameter)
    )
    linear = (
        _is_linear(value, role, parameter)
        for factor in model.factors
        for role, value in factor.arguments.items()
    )
    free = model.get_domain(parameter) == REAL and not has_kink(objective, parameter)
    return free and all(normal) and all(linear)


def _is_linear(value: Expr, role: str, parameter: Gather) -> bool:
    if not contains_variable(value, parameter):
        return True
    return role == "mean" and not contains_variable(differentiate(value, parameter), parameter)


def _build_posterior(distribution: Parametric, assumptions: Assumptions) -> ConditionalPosterior:
    distribution = distribution.map_expressions(normalize_fraction)
    mean, order = distribution.mean, distribution.moment_bound
    has_mean = order is None or assumptions.is_positive(order - 1)
    return ConditionalPosterior(
        distribution,
        mean if distribution.event_axes else normalize_fraction(mean),
        () if has_mean else (Gt(order, 1, evaluate=False),),
    )


def _explain_posterior(
    derivation: Derivation, parameter: Symbol, entry: Symbol, posterior: ConditionalPosterior
) -> Step:
    """Explain the posterior of `entry`, which is `parameter` or one level of it."""
    model, distribution = derivation.model, posterior.distribution
    others = [WholeArray(other) for other in model.parameters if other != parameter]
    data = (Symbol(get_name(factor.variable)) for factor in model.likelihood)
    given, name = Items(*dict.fromkeys(data), *others), WholeArray(entry)
    text = (
        t"As a function of {name}, the likelihood times the prior is the kernel of the "
        t"{distribution.family.words} distribution, written here with its "
        t"{list_phrases(distribution.arguments)}."
    )
    lines = [
        Relation(Given(name, given), distribution.build_notation(), "~"),
        Relation(Expectation(Given(entry, given)), posterior.mean),
    ]
    mode = inline_estimates(derivation).get(parameter)
    if others:
        text += t" This is its posterior and mean given the other parameters."
    elif mode is not None and derivation.form == "closed":
        text += t" Its mean stands beside its mode, which is the MAP estimate."
        lines.append(Relation(Estimate(parameter, "MAP"), mode))
    if posterior.conditions:
        text += t" The mean exists if {posterior.conditions[0]}."
    return Step("Posterior family", text, tuple(lines))


def _explain_normal_vector(parameter: Symbol) -> Step:
    text = (
        t"The log posterior is a quadratic in {WholeArray(parameter)}, so the posterior is "
        t"multivariate normal. Its mean is its mode, and its covariance is the inverse curvature."
    )
    return Step("Posterior family", text)
