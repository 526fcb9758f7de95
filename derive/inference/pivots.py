"""Pivots: functions of the data and one parameter whose distribution is known exactly."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from sympy import Dummy, Expr, S, Symbol

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.integration import integrate_exactly, simplify_value
from derive.algebra.logs import take_log
from derive.algebra.rational import combine_fractions
from derive.derivation import Derivation
from derive.display import Sentence
from derive.distributions import get_family
from derive.estimation.expressions import inline_estimates
from derive.estimation.objective import collect_assumptions
from derive.inference.components import find_components
from derive.inference.expectation import Expectations, NoClosedFormError
from derive.inference.linear_models import find_linear_model, sum_over_plates
from derive.inference.sampling import derive_sampling_distribution
from derive.ir.domains import POSITIVE
from derive.ir.reductions import ReduceMax, ReduceMin
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.model import Model

type PivotKind = Literal["chi2", "uniform", "binomial", "poisson"]


@dataclass(frozen=True)
class Pivot:
    """`statistic` has the distribution `kind` with `arguments`, at the true `parameter`.

    Any other parameter in it stands for its estimate. For the discrete kinds it is the arguments
    that hold `parameter`. A "uniform" statistic is the probability of a less extreme maximum or
    minimum, so it exceeds 1 where the data are impossible.
    """

    parameter: Symbol
    kind: PivotKind
    statistic: Expr
    arguments: tuple[Expr, ...]
    direction: int  # The sign of the derivative of the lower tail probability by `parameter`.
    reason: Sentence


def find_pivot(derivation: Derivation, parameter: Symbol) -> Pivot | None:
    """Return a pivot for `parameter`. The t pivot of a coefficient is left to `LinearModel`."""
    component = find_components(derivation)[parameter]
    if component.is_conditional or not derivation.model.data:
        return None
    linear = find_linear_model(derivation, [parameter])
    if linear and parameter == linear.scale:
        reason = "A sum of squared normal residuals, over the variance, is chi-squared."
        statistic, df = linear.residual_squares / linear.variance, linear.residual_df
        direction = -1 if linear.variance.as_base_exp()[1] > 0 else 1
        return Pivot(parameter, "chi2", statistic, (df,), direction, reason)
    model, entry = component.level, component.specialize(parameter)
    if model is None or isinstance(entry, Gather) or model.get_domain(entry).discrete:
        return None
    if component.get_shared_axes(parameter) or any(
        f.observed is not None for f in model.likelihood
    ):
        return None
    estimate = inline_estimates(component.derivation).get(parameter)
    pivot = _find_count_pivot(model, entry) or _find_extreme_pivot(model, entry)
    if pivot is None and estimate is not None:
        with suppress(NoClosedFormError):
            pivot = _find_gamma_pivot(model, entry, component.specialize(estimate))
    if pivot is None:
        return None
    statistic, *arguments = map(component.generalize, (pivot.statistic, *pivot.arguments))
    return replace(pivot, parameter=parameter, statistic=statistic, arguments=tuple(arguments))


def _find_direction(expr: Expr, parameter: Symbol, assumptions: Assumptions) -> int:
    """Return 1 if `expr` is proved to increase with `parameter`, −1 if to decrease, and else 0."""
    slope = combine_fractions(differentiate(expr, parameter))
    return 1 if assumptions.is_positive(slope) else -1 if assumptions.is_negative(slope) else 0


def _find_count_pivot(model: Model, parameter: Symbol) -> Pivot | None:
    factor, *others = model.likelihood
    if others or model.parameters != (parameter,):
        return None
    total, values = sum_over_plates(factor.variable, factor), [*factor.arguments.values()]
    if factor.entry is get_family("Poisson"):
        kind: PivotKind = "poisson"
        arguments: tuple[Expr, ...] = (sum_over_plates(values[0], factor),)
        varying = values[0].as_independent(parameter, as_Add=False)[1]
        reason = "A sum of independent Poisson counts is Poisson."
    elif factor.entry in (get_family("Bernoulli"), get_family("Binomial")):
        trials, varying = [S.One, *values][-2:]
        kind, arguments = "binomial", (sum_over_plates(trials, factor), varying)
        reason = "The number of successes in independent trials is binomial."
    else:
        return None
    direction = _find_direction(varying, parameter, collect_assumptions(model))
    if (
        not direction
        or get_free_axes(varying)
        or contains_any(arguments[0], model.parameters * (kind == "binomial"))
    ):
        return None
    return Pivot(parameter, kind, total, arguments, -direction, reason)


def _find_extreme_pivot(model: Model, parameter: Symbol) -> Pivot | None:
    """Return a pivot if `parameter` only truncates a fixed density, on one side."""
    factor, *others = model.likelihood
    x, support, assumptions = factor.variable, factor.support, collect_assumptions(model)
    is_upper = contains_any(support.high, {parameter})
    if others or model.parameters != (parameter,) or len(factor.plates) != 1 or support.discrete:
        return None
    if is_upper == contains_any(support.low, {parameter}):
        return None
    score = differentiate(take_log(factor.density, assumptions), parameter)
    if get_free_axes(combine_fractions(score, None)):
        return None
    point, bound = Dummy(), support.high if is_upper else support.low
    inner = replace(support, **{"high" if is_upper else "low": point})
    mass = integrate_exactly(
        factor.density, x, inner, assumptions.assume(ranges={point: support.interior})
    )
    direction = _find_direction(bound, parameter, assumptions) * (-1 if is_upper else 1)
    if mass is None or mass.conditions or get_free_axes(mass.value) or not direction:
        return None
    (plate,) = factor.plates
    extreme = (ReduceMax if is_upper else ReduceMin)(x, plate)
    side = "below" if is_upper else "above"
    reason = (
        t"{extreme} is {side} a point only if every observation is, and a continuous variable "
        t"put into its own tail probability is uniform."
    )
    statistic = mass.value.xreplace({point: extreme}) ** plate.size
    return Pivot(parameter, "uniform", statistic, (), direction, reason)


def _find_gamma_pivot(model: Model, parameter: Symbol, estimate: Expr) -> Pivot | None:
    """Return a pivot if `estimate` depends on one sum, which is gamma with a known shape."""
    expectations = Expectations(model)
    assumptions = expectations.assumptions
    distribution = derive_sampling_distribution(estimate, expectations)
    (part, value), *others = distribution.values.items()
    (u, domain), *_ = distribution.ranges.items()
    if others or domain != POSITIVE or isinstance(part, ReduceMax | ReduceMin):
        return None
    slope = differentiate(take_log(distribution.density, assumptions.assume(ranges={u: domain})), u)
    shape = simplify_value(u * (slope + 1) + 1, assumptions)
    shift, scale = value.xreplace({u: S.Zero}), differentiate(value, u)
    nuisance = [each for each in model.parameters if each != parameter]
    if contains_any(shape + shift, (u, *model.parameters)) or contains_any(scale, nuisance):
        return None
    sign = -1 if assumptions.is_negative(scale) else 1
    if not (direction := _find_direction(sign / scale, parameter, assumptions)):
        return None
    reason = (
        t"By its moment generating function, {sign * (part - shift)} is gamma with shape {shape} "
        t"and scale {sign * scale}. Twice a gamma variable over its scale is chi-squared."
    )
    return Pivot(parameter, "chi2", 2 * (part - shift) / scale, (2 * shape,), direction, reason)
