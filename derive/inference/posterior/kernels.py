"""The log joint density as a function of one scalar or simplex parameter."""

from collections.abc import Iterator

from sympy import Add, Basic, Expr, S, Symbol, log

from derive.algebra.array_evaluation import get_indices
from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.matrices import split_inverse_trace
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import Terms, hoist_from_sums, make_sum, map_sums, reduce_sums, separate
from derive.distributions import get_family
from derive.distributions.kernels import match_kernel
from derive.distributions.parametric import Parametric
from derive.estimation.objective import collect_constraints, get_plates
from derive.ir.reductions import Determinant, Reduce, ReduceMax, ReduceSum
from derive.ir.substitution import get_free_axes, substitute_variables
from derive.ir.variables import Gather, contains_any, contains_variable
from derive.models.model import Model


def split_sums(expr: Expr) -> Expr:
    """Return `expr` with one sum for each term, and with constant factors outside it."""
    return map_sums(
        expr, lambda part: make_sum(part.body, part.axis) if isinstance(part, ReduceSum) else part
    )


def separate_kernel(
    objective: Expr, parameter: Symbol, model: Model, assumptions: Assumptions
) -> Terms:
    """Return the coefficient in `objective` of each function of `parameter`, and of 1."""
    if not get_indices(parameter):
        hoisted = hoist_from_sums(objective, {parameter}, assumptions)
        return separate(reduce_sums(hoisted, get_plates(model)), {parameter}, assumptions)
    if parameter in model.simplexes and len(parameter.axes) == 1:
        derivative = split_sums(differentiate(objective, parameter))
        weight = combine_fractions(parameter * derivative, None)
        if not contains_variable(weight, parameter):
            constant = split_sums(substitute_variables(objective, {parameter: S.One}))
            return {log(parameter): weight, S.One: constant}
    return {objective: S.One}


def match_inverse_wishart(objective: Expr, matrix: Gather) -> tuple[Parametric, Expr] | None:
    """Return the distribution of `matrix`, and the terms of `objective` that are free of it."""
    if len(matrix.axes) != 2:
        return None
    log_determinant = log(Determinant(matrix, *matrix.axes))
    power, traces, constant = S.Zero, [], []
    for term in Add.make_args(objective):
        if not contains_variable(term, matrix):
            constant.append(term)
        elif not contains_variable(term / log_determinant, matrix):
            power += term / log_determinant
        else:
            traces.append(split_inverse_trace(-2 * term, matrix))
    if not traces or None in traces:
        return None
    arguments = (-2 * power - matrix.axes[0].size - 1).expand(), Add(*traces)
    return Parametric(get_family("InverseWishart"), arguments, matrix.axes), Add(*constant)


def match_parameter(terms: Terms, parameter: Symbol, model: Model) -> Parametric | None:
    """Return the distribution with the log kernel `terms`, under the constraints of `model`."""
    constraints = [each for each in collect_constraints(model) if contains_any(each, {parameter})]
    bounds = list(iter_lower_bounds(constraints, parameter))
    if None in bounds:
        return None
    domain = model.get_domain(parameter)
    return match_kernel(terms, parameter, domain, get_indices(parameter), tuple(bounds))


def iter_lower_bounds(constraints: list[Basic], parameter: Symbol) -> Iterator[Expr | None]:
    """Yield the lower bounds of `parameter`, and None for each constraint of another kind."""
    for constraint in constraints:
        lower_bound = parameter - (constraint.gts - constraint.lts)
        if contains_any(lower_bound, {parameter}):
            yield None
        elif lower_bound != 0:
            axes = get_free_axes(lower_bound)
            yield ReduceMax(lower_bound, *axes) if axes else lower_bound


def normalize_fraction(expr: Expr) -> Expr:
    """A sum as it is, and anything with a fraction in it over one denominator."""
    parts = (*term.as_ordered_factors() for term in Add.make_args(expr))
    divides = any(
        part.is_Pow and part.exp.is_negative and not isinstance(part, Reduce) for part in parts
    )
    return combine_fractions(expr) if divides or not expr.is_Add else expr
