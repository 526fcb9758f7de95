"""Whether a fit whose support depends on its parameters still has the usual standard errors.

It has them if the density vanishes faster than linearly at each moving bound.
"""

from collections.abc import Iterator

from sympy import And, Basic, Dummy, Expr, Float, Gt, S

from derive.algebra.differentiation import differentiate
from derive.algebra.logs import take_log
from derive.derivation import Derivation
from derive.estimation.objective import collect_assumptions
from derive.fitting.indexing import get_axes
from derive.inference import Information, derive_information
from derive.inference.information import has_kink
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceMin
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any
from derive.models.model import Factor, Model

NOT_REGULAR = "the support depends on the parameters, and the density at its end is not flat"
_RELATIVE_DISTANCE = Float(1e-12)


def derive_regular_information(derivation: Derivation) -> tuple[Information, Expr]:
    """Return the information to use, and an expression that is 1 where it is valid, else 0."""
    model, information = derivation.model, derive_information(derivation)
    conditions = [factor.distribution.regularity for factor in model.likelihood]
    if _may_be_regular(derivation, information):
        information = Information(model.parameters)
        conditions += (*_iter_order_conditions(model, factor) for factor in model.likelihood)
    return information, build_validity(conditions)


def build_validity(conditions: list[Basic]) -> Expr:
    """Return 1 if each of `conditions` holds at every index, and 0 otherwise."""
    validity = Indicator(And(*conditions))
    for axis in sorted(get_free_axes(validity), key=str):
        validity = ReduceMin(validity, axis)
    return validity


def _may_be_regular(derivation: Derivation, information: Information) -> bool:
    model = derivation.model
    moving = list(filter(model.has_moving_support, model.likelihood))
    objective = derivation.log_likelihood + derivation.log_prior
    return (
        bool(moving)
        and len(information.withheld) == len(model.parameters)
        and derivation.form == "implicit"
        and model.method != "moments"
        and not any(factor.support.discrete for factor in moving)
        and not any(
            model.get_domain(p).discrete or get_axes(p) or has_kink(objective, p)
            for p in model.parameters
        )
    )


def _iter_order_conditions(model: Model, factor: Factor) -> Iterator[Basic]:
    """Yield that the density is δᵏ with k > 1, at a small distance δ from each moving bound."""
    x, distance = factor.variable, Dummy("distance")
    for bound, _, side in factor.support.finite_bounds:
        if contains_any(bound, model.parameters):
            log_density = take_log(factor.density, collect_assumptions(model))
            near = log_density.xreplace({x: bound + side * distance})
            order = distance * differentiate(near, distance)
            order = order.xreplace({distance: _RELATIVE_DISTANCE * side * (x - bound)})
            yield Gt(order, S.One + 1e-6)
