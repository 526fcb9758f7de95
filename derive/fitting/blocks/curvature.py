"""The information of an indexed model, as formulas that cost one pass over the rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from sympy import Add, Dummy, Expr, S, Symbol, log

from derive.algebra.differentiation import differentiate
from derive.algebra.integration import simplify_value
from derive.algebra.logs import take_log
from derive.errors import DeriveError
from derive.estimation.objective import collect_assumptions
from derive.inference.expectation import Expectations, NoClosedFormError
from derive.inference.information import has_kink
from derive.ir.functions import GammaCdf
from derive.ir.reductions import Determinant, LinearSolve, Mahalanobis, ReduceProduct, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_variable, get_name
from derive.models.model import Factor, Model

DIRECTION = "direction of "
_PROBE = "probe of "


def make_companion(prefix: str, entry: Symbol) -> Symbol:
    """Return the same entry of an array that has the shape of the parameter `entry`."""
    name = prefix + get_name(entry)
    return Gather(name, *entry.subscripts) if isinstance(entry, Gather) else Symbol(name)


def derive_information_product(model: Model, parameters: Sequence[Symbol]) -> dict[str, Expr]:
    """Return the information times the `DIRECTION` companions of `parameters`, by parameter.

    A factor contributes its expected information if that has a closed form and the model has no
    prior, and its observed information otherwise.
    """
    assumptions = collect_assumptions(model)
    terms: dict[Symbol, list[Expr]] = {parameter: [] for parameter in parameters}
    for factor in model.likelihood + model.priors:
        log_density = take_log(factor.density, assumptions)
        form = None
        with suppress(NoClosedFormError):
            form = _derive_expected_form(model, factor, parameters)
        if is_observed := form is None:
            if kinked := [get_name(p) for p in parameters if has_kink(log_density, p)]:
                raise DeriveError(f"the objective has a kink in {kinked[0]}")
            form = -_differentiate_along(log_density, parameters, DIRECTION)
        total = form if factor.plate is None else ReduceSum(form, factor.plate)
        for parameter in parameters:
            variable = parameter if is_observed else make_companion(_PROBE, parameter)
            terms[parameter].append(differentiate(total, variable))
    return {get_name(parameter): Add(*each) for parameter, each in terms.items()}


def _differentiate_along(expr: Expr, parameters: Sequence[Symbol], prefix: str) -> Expr:
    """Return the directional derivative along the companions of `parameters` with `prefix`."""
    names, step = set(map(get_name, parameters)), Dummy()
    entries = (each for each in expr.atoms(Symbol) if get_name(each) in names)
    moved = expr.xreplace({each: each + step * make_companion(prefix, each) for each in entries})
    return differentiate(moved, step).xreplace({step: S.Zero})


def _derive_expected_form(model: Model, factor: Factor, parameters: Sequence[Symbol]) -> Expr:
    """Return one row's expected information, as a bilinear form in the two kinds of companion."""
    density = factor.density
    if isinstance(density, ReduceProduct) and density.axis in get_free_axes(factor.variable):
        entry = replace(factor, density=density.body)  # An inner plate.
        if not factor.distribution.event_axes:
            return ReduceSum(_derive_expected_form(model, entry, parameters), density.axis)
    if model.priors or factor.is_coupled or density.has(ReduceProduct, GammaCdf):
        raise NoClosedFormError
    expectations, terms = Expectations(model), []
    log_density = take_log(density, expectations.assumptions)
    if density.has(Mahalanobis):
        return _derive_normal_form(log_density, parameters)
    if factor.plate is None:
        raise NoClosedFormError
    used = [each for each in parameters if contains_variable(log_density, each)]
    for row, column in product(used, repeat=2):
        score = _differentiate_along(log_density, [row], DIRECTION)
        if has_kink(log_density, row) or has_kink(log_density, column):
            integrand = score * _differentiate_along(log_density, [column], _PROBE)
        else:
            integrand = -_differentiate_along(score, [column], _PROBE)
        scale, rest = integrand.as_independent(factor.variable, as_Add=False)
        value = scale * expectations.compute_under(factor, rest)
        terms.append(simplify_value(value, expectations.assumptions))
    if expectations.conditions:
        raise NoClosedFormError
    return Add(*terms)


def _derive_normal_form(log_density: Expr, parameters: Sequence[Symbol]) -> Expr:
    """Return Jᵀ Σ⁻¹ J, if `parameters` occur only in the mean of a multivariate normal."""
    distance, *_ = log_density.atoms(Mahalanobis)
    residual, row, column, covariance = distance.args
    remainder = log_density + distance / 2
    if any(contains_variable(each, p) for each in (remainder, covariance) for p in parameters):
        raise NoClosedFormError
    left, right = (_differentiate_along(residual, parameters, each) for each in (_PROBE, DIRECTION))
    return (
        S.Zero if left == 0 else ReduceSum(left * LinearSolve(right, row, column, covariance), row)
    )


def derive_simplex_weights(objective: Expr, simplex: Gather, model: Model) -> Expr | None:
    """Return w, if `simplex` enters `objective` only as Σ w log p with no parameter in w."""
    entries = (each for each in objective.atoms(Gather) if each.base == simplex.base)
    linear = objective.xreplace({log(each): make_companion(_PROBE, each) for each in entries})
    if contains_variable(linear, simplex):
        return None
    return _derive_coefficient(linear, make_companion(_PROBE, simplex), model)


def derive_covariance_counts(objective: Expr, covariance: Gather, model: Model) -> Expr | None:
    """Return the number of rows of each matrix, if `covariance` is only that of normal factors."""

    def make_log_determinant(entry: Gather) -> Symbol:
        leading = entry.subscripts[:-2]
        return Gather(_PROBE, *leading) if leading else Symbol(_PROBE)

    def is_whole(matrix: Expr) -> bool:
        return isinstance(matrix, Gather) and matrix.base == covariance.base

    determinants = (each for each in objective.atoms(Determinant) if is_whole(each.body))
    distances = (each for each in objective.atoms(Mahalanobis) if is_whole(each.args[3]))
    linear = objective.xreplace(
        {log(each): make_log_determinant(each.body) for each in determinants}
        | {each: Dummy() for each in distances}
    )
    if contains_variable(linear, covariance):
        return None
    return _derive_coefficient(-2 * linear, make_log_determinant(covariance), model)


def _derive_coefficient(expr: Expr, variable: Symbol, model: Model) -> Expr | None:
    coefficient = differentiate(expr, variable)
    is_constant = not any(contains_variable(coefficient, p) for p in (variable, *model.parameters))
    return coefficient if is_constant else None
