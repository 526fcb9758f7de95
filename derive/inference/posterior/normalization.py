"""The total mass of the prior, by which the evidence is divided."""

from sympy import Add, Expr, S, log

from derive.algebra.integration import integrate_exactly
from derive.display import Sentence, WholeArray
from derive.distributions.parametric import Parametric
from derive.estimation.objective import collect_assumptions
from derive.ir.reductions import ReduceSum
from derive.ir.variables import contains_any
from derive.models.model import PLACEHOLDER, Factor, Model


class WithheldError(Exception):
    """A result does not exist, or was not found. `reason` is a clause that says why."""

    def __init__(self, reason: Sentence) -> None:
        super().__init__()
        self.reason = reason


def derive_log_prior_mass(model: Model) -> Expr:
    """Return the log of the integral of the prior as written, over the domains of `model`.

    Raise `WithheldError` if the evidence is undefined, or if that integral was not found.
    """
    assumptions = collect_assumptions(model)
    if any(contains_any(each, model.parameters) for each in model.requirements):
        raise WithheldError("the mass of the prior under the constraints was not found")
    if any(factor.variable == PLACEHOLDER for factor in model.likelihood):
        raise WithheldError("the likelihood is known only up to a constant factor")
    terms = []
    for factor in model.priors:
        if _is_normalized(factor, model):
            continue
        name = WholeArray(factor.variable)
        others = [each for each in model.parameters if not contains_any(factor.variable, {each})]
        integral = None
        is_scalar = not factor.distribution.event_axes and len(factor.plates) < 2
        if is_scalar and not model.has_moving_support(factor):
            domain = model.get_domain(factor.variable)
            integral = integrate_exactly(factor.density, factor.variable, domain, assumptions)
        if integral and integral.value is S.Infinity:
            raise WithheldError(t"the prior of {name} is improper")
        is_found = integral and all(map(assumptions.can_prove, integral.conditions))
        if not (integral and is_found) or contains_any(integral.value, others):
            raise WithheldError(t"the prior of {name} was not shown to have a finite mass")
        term = log(integral.value)
        terms.append(ReduceSum(term, factor.plate) if factor.plate else term)
    return Add(*terms)


def _is_normalized(factor: Factor, model: Model) -> bool:
    """Whether `factor` is a family whose support the model does not truncate."""
    if not isinstance(factor.distribution, Parametric):
        return False
    domain, support = model.get_domain(factor.variable), factor.support
    return (domain.low, domain.high, domain.discrete) == (
        support.low,
        support.high,
        support.discrete,
    ) and not (domain.values or domain.members)
