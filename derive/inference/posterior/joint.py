"""The joint posterior, the evidence and the predictive of a model, each verified."""

from dataclasses import dataclass

from sympy import Expr

from derive import limits
from derive.derivation import Derivation
from derive.display import Sentence
from derive.estimation.explanation.common import list_variables
from derive.estimation.objective import build_log_density, collect_assumptions
from derive.inference.caching import cache_per_derivation
from derive.inference.components import find_components
from derive.inference.posterior.elimination import Elimination, eliminate_parameters
from derive.inference.posterior.names import HyperparameterNames
from derive.inference.posterior.normalization import WithheldError, derive_log_prior_mass
from derive.inference.posterior.predictive import (
    Predictive,
    derive_predictive,
    get_predicted_factor,
)
from derive.inference.posterior.verification import check_elimination, check_predictive
from derive.inference.verification.comparison import REJECTION_REASON, Verdict


@dataclass(frozen=True)
class JointPosterior:
    """`eliminations` are independent. There are none if there is no closed form."""

    eliminations: tuple[Elimination, ...] = ()
    reason: Sentence = ""  # Why there is no closed form.


@cache_per_derivation
@limits.limit_derivation_time
def derive_joint_posterior(derivation: Derivation) -> JointPosterior:
    names, eliminations = HyperparameterNames(derivation.model), []
    for component in {id(each): each for each in find_components(derivation).values()}.values():
        if not (elimination := eliminate_parameters(component, names)):
            parameters = list_variables(component.model.parameters)
            return JointPosterior(
                reason=t"no closed form was found for the posterior of {parameters}"
            )
        if check_elimination(derivation.model, elimination) is Verdict.DISAGREES:
            return JointPosterior(reason=REJECTION_REASON)
        eliminations.append(elimination)
    return JointPosterior(tuple(eliminations))


def derive_evidence_offset(derivation: Derivation) -> Expr:
    """Return what the log evidence has beyond the log normalizers of the components."""
    model, components = derivation.model, find_components(derivation).values()
    linked = [*each.model.factors for each in components]
    constant = [factor for factor in model.factors if factor not in linked]
    return build_log_density(constant, collect_assumptions(model)) - derive_log_prior_mass(model)


@cache_per_derivation
def derive_exact_predictive(derivation: Derivation) -> Predictive:
    """Return the predictive of a model whose posterior has a closed form."""
    model = derivation.model
    get_predicted_factor(model)
    elimination, *others = derive_joint_posterior(derivation).eliminations
    if others:
        raise WithheldError("some parameters are not linked to the data")
    predictive = derive_predictive(model, elimination)
    if check_predictive(model, elimination, predictive) is Verdict.DISAGREES:
        raise WithheldError(REJECTION_REASON)
    return predictive
