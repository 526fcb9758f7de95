"""The inputs of a program, and their validation."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from sympy import Abs, And, Basic, Eq, Expr, Gt, Le, Mul, Or, S, Symbol, Tuple, floor, log, sqrt

from derive.codegen.lowering.sharing import depends_on
from derive.codegen.lowering.wording import describe_domain, format_expression
from derive.codegen.program import Check, Sample
from derive.estimation.objective import get_plates
from derive.ir.axes import Axis
from derive.ir.domains import EXTENDED_REAL, Domain, make_interval
from derive.ir.reductions import Determinant, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, get_name
from derive.models.model import Model
from derive.printing.expressions import format_rows
from derive.syntax.unicode import to_unicode


def find_lagged_data(model: Model) -> list[Gather]:
    """Return the lagged values that a series uses, such as x_{i-1}."""
    used = set().union(*(factor.lagged for factor in model.likelihood))
    return sorted((element for element in used if element.lag), key=str)


def get_sample_axes(model: Model) -> tuple[Axis, ...]:
    """Return the axes of the rows that are read. A plate may be a subset of one."""
    return tuple(dict.fromkeys(plate.parent for plate in get_plates(model)))


def build_samples(model: Model) -> tuple[Sample, ...]:
    lagged = find_lagged_data(model)

    def select_along(index: Axis, elements: Iterable[Gather]) -> tuple[Gather, ...]:
        return tuple(element for element in elements if element.subscripts[0] == index)

    indices = get_sample_axes(model)
    extended = [each for each in model.data if model.get_domain(each) == EXTENDED_REAL]
    return tuple(
        Sample(index, *(select_along(index, each) for each in (model.data, lagged, extended)))
        for index in indices
    )


def build_input_checks(model: Model) -> Iterator[Check]:
    """Yield checks for the ranges and requirements that involve no parameter."""
    unknown = model.parameters
    lagged = find_lagged_data(model)
    for symbol in model.constants + model.data:
        bounds = _drop_unknown_bounds(model.get_domain(symbol), unknown)
        earlier = [each for each in lagged if each.base == get_name(symbol)]
        for subject in [symbol, *earlier * (not get_free_axes(Tuple(bounds.low, bounds.high)))]:
            if (holds := _build_membership_test(subject, bounds)) is not S.true:
                yield Check(holds, "valid", f"must be {describe_domain(bounds)}", subject)
    for label, axis in model.labels.items():
        codes = make_interval(S.Zero, axis.size - 1, True)
        if model.get_domain(label) != codes:
            message = f"must be {describe_domain(codes)}"
            for subject in (label, *(each for each in lagged if each.base == label.base)):
                yield Check(_build_membership_test(subject, codes), "valid", message, subject)
    for plate in (plate for plate in get_plates(model) if plate.selections):
        yield Check(Gt(plate.size, 0), "valid", f"no row has {to_unicode(format_rows(plate))}")
    known = (rule for rule in model.requirements if not depends_on(rule, unknown))
    yield from (build_requirement_check(rule, model) for rule in known)


def build_requirement_check(rule: Basic, model: Model) -> Check:
    arrays = (array for array in model.data if array.free_axes <= get_free_axes(rule))
    subject = next((array for array in arrays if rule.has(array)), None)
    opening = "must satisfy" if subject else "the model requires"
    return Check(rule, "valid", f"{opening} {format_expression(rule)}", subject)


def build_array_checks(
    simplexes: Iterable[Gather], covariances: Iterable[Gather], slack: Expr
) -> Iterator[Check]:
    for vector in simplexes:
        gap = Abs(ReduceSum(vector, vector.axes[-1]) - 1)
        yield Check(Le(gap, slack), "valid", f"{vector.base} must sum to 1")
    for matrix in covariances:
        *batch, row, column = matrix.axes
        gap = Abs(matrix - Gather(matrix.base, *batch, column, row))
        spreads = (sqrt(Abs(Gather(matrix.base, *batch, axis, axis))) for axis in (row, column))
        yield Check(Le(gap, slack * Mul(*spreads)), "valid", "must be symmetric", matrix)
        regular = Gt(log(Determinant(matrix, row, column)), S.NegativeInfinity, evaluate=False)
        yield Check(regular, "valid", f"{matrix.base} must be positive definite")


def _drop_unknown_bounds(bounds: Domain, unknown: Collection[Symbol]) -> Domain:
    if depends_on(bounds.low, unknown):
        bounds = replace(bounds, low=S.NegativeInfinity)
    return replace(bounds, high=S.Infinity) if depends_on(bounds.high, unknown) else bounds


def _build_membership_test(symbol: Symbol, bounds: Domain) -> Basic:
    if bounds.values:
        return Or(*(Eq(symbol, value, evaluate=False) for value in bounds.values))
    whole = (Eq(symbol, floor(symbol), evaluate=False),) * bounds.integer
    return And(*bounds.build_relations(symbol), *whole)
