"""Validation of the `start` option of a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.errors import DeriveError, suggest_name
from derive.fitting.covariates import validate_range
from derive.fitting.indexing import get_axes
from derive.ir.variables import get_name
from derive.models.model import Model
from derive.runtime.checks import Array
from derive.runtime.inputs import as_floats


def bind_start(model: Model, start: Any) -> dict[str, Array]:
    """Return the initial values in `start` as arrays, by the name of their parameter."""
    if not isinstance(start, Mapping):
        raise DeriveError("start must be a mapping from parameters to values, such as {'w': 4.1}")
    if model.latents:
        raise DeriveError("start is not supported for EM, which chooses its own initial values")
    parameters, values = {get_name(each): each for each in model.parameters}, {}
    for name, value in start.items():
        if name not in parameters:
            hint = suggest_name(str(name), parameters) or f"the model has {', '.join(parameters)}"
            raise DeriveError(f"start has {name!r}, which is not a parameter", hint=hint)
        label, domain = f"start[{name!r}]", model.get_domain(parameters[name])
        rank = len(get_axes(parameters[name])) if np.ndim(value) else 0
        values[name] = as_floats(label, value, rank)
        validate_range(label, values[name], domain)
    return values
