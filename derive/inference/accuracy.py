"""The exact bias and variance of each estimate, where they can be derived."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from sympy import Basic, Expr, Ge, Gt, Symbol

from derive import limits
from derive.algebra.assumptions import Assumptions, get_slack
from derive.derivation import ClosedFormStage, Derivation
from derive.display import Sentence
from derive.estimation.objective import collect_assumptions
from derive.inference.caching import cache_per_derivation
from derive.inference.components import Component, find_components
from derive.inference.existence import find_existence_conditions
from derive.inference.expectation import NoClosedFormError
from derive.inference.information import derive_information
from derive.inference.moments import Moments, derive_moments, subtract_moments
from derive.inference.verification.comparison import REJECTION_REASON, Verdict
from derive.inference.verification.moments import check_moments

_TIMEOUT_SECONDS = 6.0


@dataclass(frozen=True)
class Accuracy:
    """By parameter: E[estimate] − parameter, and the estimate's variance, over repeated samples."""

    bias: Mapping[Symbol, Expr] = field(default_factory=dict)
    variance: Mapping[Symbol, Expr] = field(default_factory=dict)
    conditions: Mapping[Symbol, tuple[Basic, ...]] = field(default_factory=dict)  # Such as n > 2.
    withheld: Mapping[Symbol, Sentence] = field(default_factory=dict)
    moments: Mapping[Symbol, Moments] = field(default_factory=dict)  # With their working.

    def compute_mse(self, parameter: Symbol, assumptions: Assumptions) -> Expr | None:
        if parameter not in self.variance:
            return None
        return subtract_moments(self.variance[parameter], -(self.bias[parameter] ** 2), assumptions)


@cache_per_derivation
def derive_accuracy(derivation: Derivation) -> Accuracy:
    model, components = derivation.model, find_components(derivation)
    obstacles = {p: _find_withholding_reason(component) for p, component in components.items()}
    withheld = {p: reason or "no exact formula was found" for p, reason in obstacles.items()}
    is_constrained = bool(model.simplexes + model.covariances)
    large_sample = derive_information(derivation).variances if is_constrained else {}
    derived: dict[Symbol, Moments] = {}

    def derive_all() -> None:
        for parameter in (p for p, reason in obstacles.items() if not reason):
            component = components[parameter]
            with suppress(NoClosedFormError):
                moments = derive_moments(component, parameter, large_sample.get(parameter))
                existence = find_existence_conditions(derivation, component)
                if existence is None:
                    withheld[parameter] = "some samples may have no estimate"
                else:
                    conditions = (*map(component.generalize, existence), *moments.conditions)
                    derived[parameter] = moments._replace(conditions=conditions)

    with suppress(limits.DeriveTimeoutError):
        limits.run_with_timeout(_TIMEOUT_SECONDS, derive_all)
    assumptions, bias, accepted = collect_assumptions(model), {}, {}
    for parameter, moments in derived.items():
        component = components[parameter]
        difference = subtract_moments(moments.mean, parameter, assumptions)
        formulas = moments.mean, difference, moments.variance, moments.conditions
        if check_moments(model, component.derivation, parameter, *formulas) is Verdict.DISAGREES:
            withheld[parameter] = REJECTION_REASON
            continue
        conditions = _drop_implied_conditions(moments.conditions, assumptions)
        accepted[parameter], bias[parameter] = moments._replace(conditions=conditions), difference
        del withheld[parameter]
    return Accuracy(
        bias,
        {p: moments.variance for p, moments in accepted.items() if moments.variance is not None},
        {p: moments.conditions for p, moments in accepted.items()},
        withheld,
        accepted,
    )


def _find_withholding_reason(component: Component) -> str | None:
    stages = component.derivation.stages
    if not component.model.data:
        return "the model gives no distribution for the data"
    if not stages or not all(isinstance(stage, ClosedFormStage) for stage in stages):
        return "the estimate has no closed form"
    if any(factor.observed is not None for factor in component.model.likelihood):
        return "they depend on how the censoring times are drawn"
    is_coupled = any(factor.is_coupled for factor in component.model.likelihood)
    is_dependent = is_coupled or component.is_conditional
    return "the observations depend on each other" if is_dependent else None


def _drop_implied_conditions(
    conditions: Iterable[Basic], assumptions: Assumptions
) -> tuple[Basic, ...]:
    """Return the conditions that no other implies, each in the form n > 2."""
    kept: list[Basic] = []
    for condition in conditions:
        slack, is_strict = get_slack(condition)
        number, rest = slack.as_content_primitive()[1].as_coeff_Add()
        normalized = (Gt if is_strict else Ge)(rest, -number, evaluate=False)
        if not assumptions.assume(*kept).can_prove(normalized):
            stronger = assumptions.assume(normalized)
            kept = [*(other for other in kept if not stronger.can_prove(other)), normalized]
    return tuple(kept)
