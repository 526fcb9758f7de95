"""What `fit` and `export` both read from their arguments: a model, constants and columns."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from derive.cli import console
from derive.errors import DeriveError, suggest_name
lazy from derive.api.estimator import Estimator
lazy from derive.api.priors import resolve_priors
lazy from derive.codegen.lowering.estimator import build_signature
lazy from derive.codegen.lowering.latent import build_input_model
lazy from derive.codegen.program import Program
lazy from derive.estimation.estimator import derive_estimator
lazy from derive.ir.substitution import get_free_axes
lazy from derive.ir.variables import get_name
lazy from derive.models.binder import bind_model, read_with_row_values
lazy from derive.models.hypothesis import NullHypothesis
lazy from derive.models.model import Model


def build_estimator(model: str, is_column: Callable[[str], bool]) -> tuple[Estimator, Program]:
    """The MAP estimator if the model has a prior, and else the MLE, with what it takes.

    `is_column` says whether the binomial trial count with a given name has a value in each row.
    """
    read = bind_model(console.read_model_text(model), None)
    read = resolve_priors(read_with_row_values(read, filter(is_column, read.trial_counts)))
    derivation = derive_estimator(read)
    if read.latents:
        read = build_input_model(derivation) if derivation.fixed_point else derivation.model
    return Estimator(derivation), build_signature(read)


def has_assignment(options: Sequence[str], name: str) -> bool:
    """Whether one of the NAME=VALUE `options` is for `name`."""
    return any(option.partition("=")[0].strip() == name for option in options)


def parse_assignments(option: str, given: Sequence[str], names: Collection[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for each in given:
        name, equals, value = (part.strip() for part in each.partition("="))
        if not (equals and value):
            raise DeriveError(f"{option} takes NAME=VALUE, but got {each}")
        if name not in names:
            message = (
                f"{option} takes {', '.join(names) or 'nothing'} in this model, and not {name}"
            )
            raise DeriveError(message, hint=suggest_name(name, names))
        if name in found:
            raise DeriveError(f"{option} gives {name} twice")
        found[name] = value
    return found


def parse_columns(given: Sequence[str], program: Program) -> dict[str, list[str]]:
    """The headings for each name. Commas part them where an observation has several values."""
    rows = {sample.axis for sample in program.samples}
    wide = {array.base: array.axes[-1] not in rows for array in program.data}
    return {
        name: [each.strip() for each in text.split(",")] if wide[name] else [text]
        for name, text in parse_assignments("--column", given, wide).items()
    }


def parse_constants(
    given: Sequence[str], program: Program, null: NullHypothesis | None = None
) -> dict[str, Any]:
    axes = {
        get_name(each): len(get_free_axes(each)) for each in (*program.constants, *program.labels)
    }
    if null:
        ranks = {value: len(array.axes) for array, value in null.fixed_arrays.items()}
        axes |= {each.name: ranks.get(each, 0) for each in null.constants}
    return {
        name: _parse_value(name, text, axes[name])
        for name, text in parse_assignments("--set", given, axes).items()
    }


def parse_start(given: Sequence[str], model: Model) -> dict[str, Any]:
    axes = {get_name(each): len(get_free_axes(each)) for each in model.parameters}
    return {
        name: _parse_value(name, text, axes[name], "--start")
        for name, text in parse_assignments("--start", given, axes).items()
    }


def _parse_value(name: str, text: str, axes: int, option: str = "--set") -> Any:
    """A number such as 2, 1e-3 or 1/3, a vector 1,2,3, or a matrix 1,0;0,1."""
    bare = re.sub(r"\]\s*,\s*\[", ";", text).strip("[] ")
    try:
        rows = [list(map(_parse_number, row.split(","))) for row in bare.split(";")]
    except ValueError, ZeroDivisionError:
        rows = []
    if len(rows) == 1 and len(rows[0]) == 1 and axes < 2:
        return rows[0][0]
    if not rows or not axes or (axes == 1 and len(rows) > 1):
        options = ("a number, such as 2.5", "numbers, such as 1,2,3", "rows, such as '1,0;0,1'")
        raise DeriveError(f"{option} {name} takes {options[axes]}, but got {text}")
    return rows if axes == 2 else rows[0]


def _parse_number(text: str) -> float:
    above, slash, below = text.replace("−", "-").partition("/")
    return float(above) / float(below) if slash else float(above)
