"""From a derivation to the program that computes its estimates."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from sympy import Expr, Max, Min, Piecewise, Symbol

from derive.algebra.rewrites.formulas import guard_zero_logs, stabilize
from derive.codegen.lowering.inputs import (
    build_input_checks,
    build_samples,
    get_sample_axes,
)
from derive.codegen.lowering.labels import group_labels
from derive.codegen.lowering.optimization.solve import add_search
from derive.codegen.lowering.scheduling import Schedule
from derive.codegen.lowering.segments import contract_all_indicators, extend_to_all_rows
from derive.codegen.lowering.sharing import depends_on
from derive.codegen.lowering.tolerance import add_rounding_tolerance
from derive.codegen.lowering.units import infer_units
from derive.codegen.lowering.wording import format_heading
from derive.codegen.names import Names
from derive.codegen.program import Check, Let, Program
from derive.derivation import ClosedFormStage, Condition, Derivation, OptimizationStage, get_block
from derive.errors import DeriveError
from derive.estimation.objective import collect_assumptions
from derive.ir.axes import Axis
from derive.ir.domains import Domain
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceMin
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name
from derive.models.model import Model
from derive.printing.text import format_text

_MESSAGES = {
    "valid": "{} (the estimate needs {})",
    "exists": "no maximum: {} (a maximum needs {})",
    "unique": "{} (a single maximum needs {})",
}


def lower_derivation(derivation: Derivation, reserved: Collection[str] = ()) -> Program:
    """Return the program for an estimator, with no identifier among `reserved`."""
    model = derivation.model
    if not derivation.stages:
        raise DeriveError(format_text(derivation.reason))
    if derivation.fixed_point:
        raise DeriveError("an EM estimator can be exported only to numpy")
    estimated = [*get_block(stage) for stage in derivation.stages]
    schedule, assumptions = (
        create_schedule(model, reserved, estimated),
        collect_assumptions(model, interior=False),
    )
    for check in build_input_checks(model):
        schedule.check(check)
    for index in get_sample_axes(model):
        schedule.read(index)

    unknown = set(estimated)
    conditions = [
        replace(each, holds=stabilize(add_rounding_tolerance(each.holds), assumptions))
        for each in derivation.conditions
    ]
    waiting = _check_known(schedule, conditions, unknown)
    between = {}
    for stage in derivation.stages:
        if isinstance(stage, ClosedFormStage):
            if stage.between:
                low, high = (schedule.lower(stabilize(end, assumptions)) for end in stage.between)
                between[get_name(stage.parameter)] = (low, high)
            value = stabilize(stage.value, assumptions)
            schedule.define(stage.parameter, _clip(value, model.get_domain(stage.parameter)))
            unknown.discard(stage.parameter)
        elif isinstance(stage, OptimizationStage):
            add_search(schedule, stage, model, assumptions)
            unknown.difference_update(stage.parameters)
        waiting = _check_known(schedule, waiting, unknown)

    results = {get_name(parameter): parameter for parameter in model.parameters}
    program = build_program(model, schedule, results)
    whole = tuple(name for name, each in results.items() if model.get_domain(each).integer)
    return replace(
        program,
        heading=format_heading(derivation),
        between=between,
        whole=whole,
        units=infer_units(model),
    )


def lower_values(
    model: Model,
    values: Mapping[str, Expr],
    reserved: Collection[str] = (),
    axes: Mapping[str, Sequence[Axis]] | None = None,
) -> Program:
    """Return a program for expressions of a model, which takes the parameters as further constants
    and does not validate its input. `axes` gives the axis order of the results that it names."""
    schedule = create_schedule(model, reserved)
    assumptions = collect_assumptions(model, interior=False)
    contracted = (contract_all_indicators(value, schedule.samples) for value in values.values())
    stable = (stabilize(value, assumptions) for value in contracted)
    routine = schedule.build_routine([guard_zero_logs(value, assumptions) for value in stable])
    results, steps = dict(zip(values, routine.outputs, strict=True)), list(routine.steps)
    for name, order in (axes or {}).items():
        if order:
            array = Gather(schedule.names.make_unique("result"), *order)
            steps.append(Let(array, results[name]))
            results[name] = array
    program = build_program(model, schedule, results)
    return replace(program, steps=tuple(steps), constants=model.constants + model.parameters)


def build_signature(model: Model) -> Program:
    """Return a program without steps, which describes the inputs of the estimator."""
    return build_program(model, create_schedule(model, ()), {})


def create_schedule(
    model: Model, reserved: Collection[str], auxiliary: Iterable[Symbol] = ()
) -> Schedule:
    symbols = (*model.data, *model.constants, *model.parameters, *auxiliary)
    axes = set().union(*map(get_free_axes, symbols))
    for factor in model.factors:
        axes |= factor.density.atoms(Axis)
    sizes = sorted(axis.parent.size.name for axis in axes if axis.parent.size.is_Symbol)
    keywords = (group.keyword for group in group_labels(model))
    names = Names([*map(get_name, symbols), *sizes, *keywords], reserved)
    return Schedule(get_sample_axes(model), names)


def build_program(model: Model, schedule: Schedule, results: Mapping[str, Expr]) -> Program:
    given = set(map(get_name, model.constants + model.data))
    groups = group_labels(model)
    sizes = {axis.size for parameter in model.parameters for axis in get_free_axes(parameter)}
    sizes -= {axis.size for axis in get_sample_axes(model)}
    return Program(
        heading=(),
        data=model.data,
        constants=model.constants,
        samples=build_samples(model),
        steps=schedule.build_steps(),
        results=results,
        names=schedule.names,
        labels={each.axis.size: each.arrays[0] for each in groups if each.axis.size.is_Symbol},
        encoded={each.axis.size: each.arrays for each in groups if each.is_encoded},
        label_groups=groups,
        class_counts=frozenset(sizes.intersection(model.constants)),
        counts_draws=bool(model.data) and model.get_domain(model.data[0]).integer,
        simplexes=tuple(vector for vector in model.simplexes if vector.base in given),
        covariances=tuple(matrix for matrix in model.covariances if matrix.base in given),
    )


def _clip(value: Expr, domain: Domain) -> Expr:
    """A bound that is transformed and transformed back may be rounded to outside `domain`."""
    if isinstance(value, Min | Max | Piecewise) or not value.has(Min, Max):
        return value
    if domain.low_closed and domain.low.is_Rational:
        value = Max(domain.low, value, evaluate=False)
    if domain.high_closed and domain.high.is_Rational:
        value = Min(domain.high, value, evaluate=False)
    return value


def _check_known(
    schedule: Schedule, conditions: list[Condition], unknown: set[Symbol]
) -> list[Condition]:
    """Schedule the `conditions` that use no `unknown` parameter, and return the others."""
    waiting = [condition for condition in conditions if depends_on(condition.holds, unknown)]
    for condition in conditions:
        if condition not in waiting:
            schedule.check(_as_check(condition, schedule.samples))
    return waiting


def _as_check(condition: Condition, samples: Collection[Axis]) -> Check:
    holds = condition.holds
    if condition.kind != "valid":
        # This is about a sample or a level as a whole, and must wait until every row is validated.
        for axis in sorted(get_free_axes(holds), key=str):
            if axis.parent in samples:
                holds = ReduceMin(Indicator(holds), axis) > 0
    holds = extend_to_all_rows(holds)
    needed, otherwise = (
        format_text(sentence).rstrip(".") for sentence in (condition.statement, condition.otherwise)
    )
    return Check(holds, condition.kind, _MESSAGES[condition.kind].format(otherwise, needed))
