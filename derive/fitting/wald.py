"""The Wald test of each estimate against 0, for the summary of a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from scipy import special

from derive.ir.variables import contains_any, get_name
from derive.models.model import Model
from derive.runtime.checks import Array


@np.errstate(all="ignore")
def compute_z_values(
    model: Model, params: Mapping[str, Any], stderr: Mapping[str, Any]
) -> dict[str, Array]:
    """Return each estimate over its error. That is NaN for a MAP, for a reference level, and
    unless 0 is an interior value of the parameter."""
    z_values = {}
    for parameter in model.parameters:
        name, domain = get_name(parameter), model.get_domain(parameter)
        is_testable = (
            model.method == "mle"
            and parameter not in model.covariances + model.simplexes
            and (domain.low.is_extended_negative and domain.high.is_extended_positive)
        )
        is_defined = bool(is_testable) & (np.asarray(stderr[name]) > 0)
        z_values[name] = np.where(is_defined, np.divide(params[name], stderr[name]), np.nan)
    return z_values


def compute_p_value(z: Array) -> Array:
    return 2 * special.ndtr(-np.abs(z))


def describe_errors(model: Model, is_robust: bool) -> list[str]:
    """Return a remark on how the standard errors differ from those that a reader may expect."""
    if is_robust:
        return ["standard errors are sandwich estimates, with no small-sample correction"]
    spreads = (list(f.arguments.values())[-1] for f in model.likelihood if f.is_gaussian)
    if model.method == "mle" and any(contains_any(each, model.parameters) for each in spreads):
        return ["standard errors use the maximum-likelihood variance, whose divisor is n"]
    return []
