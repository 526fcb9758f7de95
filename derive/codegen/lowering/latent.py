"""Lowers EM to three programs: the inputs, the log densities of the E step, and the M step."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from sympy import Expr

from derive.codegen.lowering.estimator import (
    build_program,
    create_schedule,
    lower_derivation,
    lower_values,
)
from derive.codegen.lowering.inputs import build_input_checks
from derive.codegen.lowering.wording import format_heading
from derive.codegen.program import Check, Pass, Program, Step
from derive.derivation import Derivation, FixedPointStage
from derive.ir.axes import Axis
from derive.ir.variables import get_name
from derive.models.model import Model
from derive.models.variable import Role


class EmPrograms(NamedTuple):
    inputs: Program  # Validates the inputs, and names the results.
    log_densities: Program
    m_step: Program


def lower_em(
    derivation: Derivation, stage: FixedPointStage, reserved: Collection[str]
) -> EmPrograms:
    model = build_input_model(derivation)
    rows, classes = stage.responsibility.axes
    schedule = create_schedule(model, reserved)
    for check in build_input_checks(model):
        schedule.check(check)
    schedule.read(rows)
    inputs = build_program(model, schedule, {get_name(p): p for p in model.parameters})

    values: dict[str, Expr] = {"rows": stage.log_joint}
    axes: dict[str, Sequence[Axis]] = {"rows": (rows, classes)}
    if chain := stage.chain:
        values |= {"initial": chain.log_initial, "transition": chain.log_transition}
        axes |= {"initial": chain.first.axes, "transition": chain.counts.axes}
    if model.priors:
        values["prior"] = derivation.log_prior
    heading = format_heading(derivation)
    m_step = lower_derivation(replace(stage.update, model=build_m_step_model(derivation)), reserved)
    return EmPrograms(
        replace(inputs, heading=heading, is_iterative=True),
        replace(lower_values(model, values, reserved, axes), heading=heading),
        replace(
            m_step,
            steps=_drop_input_checks(m_step.steps),
            units=None,
            has_warm_starts=not m_step.closed,
        ),
    )


def build_input_model(derivation: Derivation) -> Model:
    """Return a model with the data, constants and parameters of a fit, and no latent variable."""
    assert derivation.fixed_point
    variables = tuple(v for v in derivation.model.variables if v.role is not Role.LATENT)
    return replace(derivation.fixed_point.update.model, variables=variables)


def build_m_step_model(derivation: Derivation) -> Model:
    """Return the model of the M step, with all the constants that a fit takes."""
    assert derivation.fixed_point
    model = derivation.fixed_point.update.model
    variables = build_input_model(derivation).variables
    return replace(model, variables=tuple(dict.fromkeys((*variables, *model.variables))))


def _drop_input_checks(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The data were validated before the iteration, and a posterior probability may be 0."""
    return tuple(
        replace(step, checks=tuple(each for each in step.checks if each.subject is None))
        if isinstance(step, Pass)
        else step
        for step in steps
        if not (isinstance(step, Check) and step.subject is not None)
    )
