"""The pickled state of a fit: dictionaries, text, numbers and arrays, with a format version.

A pickle also names `load_estimator`, `mle` or `map` in `derive.api.estimator`, and the method
`Estimator.load_fit`. These must keep their names, and go on reading every earlier version.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from derive.errors import DeriveError
from derive.fitting.arguments import Arguments
from derive.runtime.estimates import Estimates
from derive.runtime.labels import as_labels
from derive.runtime.levels import LevelCount, make_level_count

FORMAT_VERSION = 1


def validate_version(version: int) -> None:
    if version > FORMAT_VERSION:
        message = f"this pickle has format version {version}, which needs a newer derive"
        raise DeriveError(message)


def dump_arguments(arguments: Arguments) -> dict[str, Any]:
    arguments.require_unchanged()
    constants = arguments.constants.items()
    levels = {k: (v.name, list(v.values)) for k, v in constants if isinstance(v, LevelCount)}
    return {
        "data": {name: np.asarray(array) for name, array in arguments.data.items()},
        "constants": {name: _to_plain(value) for name, value in constants if name not in levels},
        "levels": levels,
        "weights": arguments.weights,
        "by": [as_labels("by", keys, 1) for keys in arguments.by],
        "column_names": {name: list(each) for name, each in arguments.column_names.items()},
        "start": dict(arguments.start),
    }


def load_arguments(state: Mapping[str, Any]) -> Arguments:
    levels = {key: make_level_count(*value) for key, value in state["levels"].items()}
    return Arguments(
        state["data"],
        state["constants"] | levels,
        state["weights"],
        tuple(state["by"]),
        column_names=state["column_names"],
        start=state["start"],
    )


def dump_estimates(estimates: Mapping[str, Any]) -> dict[str, Any]:
    details = vars(estimates) if isinstance(estimates, Estimates) else {}
    return {"params": dict(estimates), "details": dict(details)}


def load_estimates(state: Mapping[str, Any]) -> Estimates:
    estimates = Estimates()
    estimates.update(state["params"])
    vars(estimates).update(state["details"])
    return estimates


def _to_plain(value: Any) -> Any:
    return value if isinstance(value, int | float) else np.asarray(value, float)[()]
