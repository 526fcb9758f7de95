"""The program for a target without a solver: a closed form in which every check is explicit."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from sympy import Float, Function, Mul, Pow

from derive.codegen.lowering.estimator import lower_derivation
from derive.codegen.lowering.inputs import build_array_checks
from derive.codegen.program import Check, Pass, Program, Step
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.ir.reductions import LeastSquares
from derive.ir.variables import get_name

_TOLERANCE = Float(1e-6)  # Wide enough for constants in single precision.


class Finite(Function):
    """The condition that a value is neither infinite nor NaN."""


def lower_closed_form(derivation: Derivation, target: str, reserved: Collection[str]) -> Program:
    program = lower_derivation(derivation, reserved)
    if not program.closed:
        raise DeriveError(
            f"the {target} target takes closed forms only, and none was found for this model",
            hint="the numpy target exports it with its solver",
        )
    return add_explicit_checks(program)


def add_explicit_checks(program: Program) -> Program:
    """Return `program` with the checks that the runtime of `fit` makes by itself."""
    steps: list[Step] = list(_build_input_checks(program))
    for step in program.steps:
        steps += [_check_labels_first(step, program), *_build_rank_checks(step)]
    for name, value in program.results.items():
        message = f"the estimate of {name} is not finite for these data"
        steps.append(Check(Finite(value), "valid", message))
    midpoints = [
        f"If an interval of {name} is a maximum, this is its midpoint." for name in program.between
    ]
    units = program.units if any(map(_has_data_products, steps)) else None
    return replace(program, steps=tuple(steps), heading=(*program.heading, *midpoints), units=units)


def format_message(check: Check) -> str:
    return check.message if check.subject is None else f"{get_name(check.subject)} {check.message}"


def _build_input_checks(program: Program) -> Iterator[Check]:
    lagged = [*sample.lagged for sample in program.samples]
    for symbol in (*program.inputs, *lagged):
        yield Check(Finite(symbol), "valid", "must be finite", symbol)
    yield from build_array_checks(program.simplexes, program.covariances, _TOLERANCE)


def _check_labels_first(step: Step, program: Program) -> Step:
    """Reorder the checks of a pass, since the others may use the labels as indices."""
    if not isinstance(step, Pass):
        return step
    labels = {array.base for group in program.label_groups for array in group.arrays}
    checks = sorted(step.checks, key=lambda c: not (c.subject and get_name(c.subject) in labels))
    return replace(step, checks=tuple(checks))


def _has_data_products(step: Step) -> bool:
    """Return whether `step` can overflow or underflow on data that are themselves finite."""
    for let in (*step.shared, *step.statistics) if isinstance(step, Pass) else ():
        powers = (each.exp != -1 for each in let.value.atoms(Pow))
        products = (each.as_coeff_Mul()[1].is_Mul for each in let.value.atoms(Mul))
        if isinstance(let.value, LeastSquares) or any(powers) or any(products):
            return True
    return False


def _build_rank_checks(step: Step) -> Iterator[Check]:
    """In each target, a least-squares solution is NaN or NULL unless it is unique."""
    for let in step.statistics if isinstance(step, Pass) else ():
        if isinstance(let.value, LeastSquares):
            message = "the columns of the matrix are linearly dependent, or too nearly so"
            yield Check(Finite(let.symbol), "valid", message)
