"""The exact distribution of a sum over the sample, or of its extremes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from sympy import Abs, Basic, Dummy, Expr, Gt, S, Symbol, Tuple, exp

from derive.algebra.assumptions import Assumptions
from derive.algebra.differentiation import differentiate
from derive.algebra.integration import integrate_exactly, simplify_value
from derive.algebra.rational import combine_fractions, is_zero
from derive.display import Call, DottedProduct, IntegralOver, Math, Relation, Sentence
from derive.distributions import get_family
from derive.estimation.explanation.common import make_fresh_symbol
from derive.inference.expectation import Expectations, NoClosedFormError
from derive.inference.power_sums import PowerSums
from derive.ir.domains import POSITIVE, REAL, Domain
from derive.ir.reductions import LeastSquares, Reduce, ReduceMax, ReduceMean, ReduceMin, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any
from derive.models.model import Factor


@dataclass(frozen=True)
class SamplingDistribution:
    """Statistics as functions of some variables, and the joint density of those."""

    values: dict[Expr, Expr]
    density: Expr
    ranges: dict[Symbol, Domain]  # The innermost integral first.
    reason: Sentence
    conditions: tuple[Basic, ...] = ()

    def compute_mean(
        self, statistic: Expr, assumptions: Assumptions
    ) -> tuple[Expr, tuple[Basic, ...]]:
        """The expectation, which may be infinite, and the conditions under which it exists."""
        value, conditions = statistic.xreplace(self.values) * self.density, self.conditions
        outer = dict(self.ranges)
        for variable, bounds in self.ranges.items():
            del outer[variable]
            result = integrate_exactly(value, variable, bounds, assumptions.assume(ranges=outer))
            if result is None:
                raise NoClosedFormError
            value, conditions = result.value, (*conditions, *result.conditions)
        return value, conditions

    def build_integral(self, statistic: Expr) -> Math:
        """Return the integral that `compute_mean` evaluates."""
        integral: Math = DottedProduct(statistic.xreplace(self.values), self.density)
        for variable, bounds in self.ranges.items():
            integral = IntegralOver(integral, variable, bounds)
        return integral


def derive_sampling_distribution(
    statistic: Expr, expectations: Expectations
) -> SamplingDistribution:
    """Return the distribution of the one sum, or of the extrema, inside `statistic`."""
    factors, assumptions = expectations.model.likelihood, expectations.assumptions
    parts = set(_iter_random_parts(statistic, {factor.variable for factor in factors}))
    own = [
        factor for factor in factors if any(contains_any(part, {factor.variable}) for part in parts)
    ]
    if len(own) != 1 or own[0].distribution.event_axes:
        raise NoClosedFormError
    if all(isinstance(part, ReduceMax | ReduceMin) for part in parts):
        bodies = {part.args[0] for part in parts}
        if len(bodies) == 1:
            return _derive_extrema_distribution(
                parts, _transform_factor(bodies.pop(), own[0], assumptions), expectations
            )
    if len(parts) == 1 and isinstance(part := parts.pop(), ReduceSum | ReduceMean):
        return _derive_sum_distribution(part, own[0], expectations)
    raise NoClosedFormError


def _transform_factor(body: Expr, factor: Factor, assumptions: Assumptions) -> Factor:
    """Return the distribution of `body`: x over a positive scale, or |x| if symmetric."""
    x, low, high = factor.variable, factor.support.low, factor.support.high
    if body == Abs(x) and low == -high:
        density = factor.density + factor.density.xreplace({x: -x})
        return replace(factor, density=density, support=replace(factor.support, low=S.Zero))
    scale = x / body
    if contains_any(scale, {x}) or not assumptions.is_positive(scale):
        raise NoClosedFormError
    density = (
        simplify_value(factor.density.xreplace({x: scale * x}) * scale, assumptions)
        if scale != 1
        else factor.density
    )
    low, high = (end if end.is_infinite else end / scale for end in (low, high))
    return replace(factor, density=density, support=replace(factor.support, low=low, high=high))


def _iter_random_parts(expr: Basic, drawn: set[Symbol]) -> Iterator[Basic]:
    if isinstance(expr, Reduce) or expr in drawn:
        yield from [expr] * contains_any(expr, drawn)
    else:
        for part in expr.args:
            yield from _iter_random_parts(part, drawn)


def _derive_extrema_distribution(
    parts: set[Basic], factor: Factor, expectations: Expectations
) -> SamplingDistribution:
    x, support, assumptions = factor.variable, factor.support.interior, expectations.assumptions
    n = x.axes[0].size
    covariates = Tuple(factor.density, support.low, support.high).atoms(Gather) - {x}
    if support.discrete or covariates:
        raise NoClosedFormError
    low, high = (_make_variable(expectations, letters) for letters in ("srq", "tuv"))
    ordered = sorted(parts, key=lambda part: isinstance(part, ReduceMax))
    values = {part: high if isinstance(part, ReduceMax) else low for part in ordered}
    ranges = dict.fromkeys(values.values(), support)
    if len(values) == 2:
        ranges[low] = replace(support, high=high)
    # The other observations fall between the extremes, or between one and the end of the support.
    between = Domain(
        low if low in ranges else support.low, high if high in ranges else support.high
    )
    proportion = integrate_exactly(
        factor.density, x, between, assumptions := assumptions.assume(ranges=ranges)
    )
    if proportion is None or proportion.conditions:
        raise NoClosedFormError
    density = proportion.value ** (n - len(values))
    for taken, variable in enumerate(ranges):
        density *= (n - taken) * factor.density.xreplace({x: variable})
    reason: Sentence = (
        t"Integrate over the joint density of the minimum {low} and the maximum {high}."
    )
    if len(values) == 1:
        reason = _describe_tail(ordered[0], proportion.value**n, values[ordered[0]])
    return SamplingDistribution(values, density, ranges, reason)


def _make_variable(expectations: Expectations, letters: str) -> Dummy:
    return Dummy(make_fresh_symbol(expectations.model, *letters).name)


def _describe_tail(extreme: Basic, probability: Expr, t: Symbol) -> Sentence:
    is_maximum = isinstance(extreme, ReduceMax)
    side = "at most" if is_maximum else "above"
    event = Call(Symbol("P"), Relation(extreme, t, "<=" if is_maximum else ">"))
    return (
        t"{extreme} is {side} {t} only if every term is, so {Relation(event, probability)}. "
        t"Differentiate that for its density."
    )


def _derive_sum_distribution(
    part: ReduceSum | ReduceMean, factor: Factor, expectations: Expectations
) -> SamplingDistribution:
    x, index, assumptions = factor.variable, part.axis, expectations.assumptions
    minimum = ReduceMin(x, index)
    inner = set(_iter_random_parts(part.body, {x})) - {x}
    if not inner:
        cumulants = [
            index.size * each for each in _derive_cumulants(part.body, factor, assumptions)
        ]
        reason = "The terms are independent and their moment generating functions multiply"
    elif inner == {minimum}:
        cumulants = [
            (index.size - 1) * each
            for each in _derive_excess_cumulants(part.body, minimum, factor, assumptions)
        ]
        reason = "Beyond the smallest observation the others are exponential, for lack of memory"
    elif factor.is_gaussian and part.body.is_Pow and part.body.exp == 2:
        cumulants = _derive_residual_cumulants(ReduceSum(*part.args), factor, expectations)
        reason = "A sum of squared normal residuals is a multiple of a chi-squared variable"
    else:
        raise NoClosedFormError
    return _match_cumulants(part, cumulants, reason, expectations)


def _derive_cumulants(term: Expr, factor: Factor, assumptions: Assumptions) -> list[Expr]:
    """The first three cumulants of one term, if its distribution is a normal or a gamma one."""
    t = Dummy("t")
    generating = integrate_exactly(
        exp(t * term) * factor.density, factor.variable, factor.support, assumptions
    )
    if generating is None or generating.value.is_infinite or get_free_axes(generating.value):
        raise NoClosedFormError
    derivatives = [combine_fractions(differentiate(generating.value, t) / generating.value, None)]
    for _ in range(2):
        derivatives.append(combine_fractions(differentiate(derivatives[-1], t), None))
    first, second, third = (
        simplify_value(derivative.xreplace({t: S.Zero}), assumptions) for derivative in derivatives
    )
    # Of these families alone, the second derivative of the log is c / (1 − scale · t)².
    if not is_zero(derivatives[1] * (1 - t * third / (2 * second)) ** 2 - second):
        raise NoClosedFormError
    return [first, second, third]


def _derive_excess_cumulants(
    term: Expr, minimum: ReduceMin, factor: Factor, assumptions: Assumptions
) -> list[Expr]:
    """The cumulants of g(x) − g(least), if that is exponential whatever the least may be."""
    start = Dummy("start")
    assumptions = assumptions.assume(ranges={start: factor.support.interior})
    beyond = replace(factor.support, low=start)
    mass = integrate_exactly(factor.density, factor.variable, beyond, assumptions)
    if mass is None or simplify_value(term.xreplace({minimum: factor.variable}), assumptions) != 0:
        raise NoClosedFormError
    given = replace(factor, density=factor.density / mass.value, support=beyond)
    cumulants = _derive_cumulants(term.xreplace({minimum: start}), given, assumptions)
    if any(contains_any(cumulant, {start}) for cumulant in cumulants):
        raise NoClosedFormError
    return cumulants


def _derive_residual_cumulants(
    squares: ReduceSum, factor: Factor, expectations: Expectations
) -> list[Expr]:
    """A quadratic form in normal errors is chi-squared exactly if three cumulants say so."""
    fitted = squares.body.atoms(LeastSquares)
    if fitted:
        return _derive_least_squares_cumulants(fitted.pop(), squares, factor)
    one, two, three = islice(PowerSums(expectations).iter_moments(squares), 3)
    raw = (one, two - one**2, three - 3 * one * two + 2 * one**3)
    first, second, third = (simplify_value(cumulant, expectations.assumptions) for cumulant in raw)
    if not is_zero(first * third - 2 * second**2):
        raise NoClosedFormError
    return [first, second, third]


def _derive_least_squares_cumulants(
    fit: LeastSquares, squares: ReduceSum, factor: Factor
) -> list[Expr]:
    """The residuals of a fit of p coefficients span n − p dimensions."""
    y, _, design, weight, penalty, _ = fit.args
    (axis,) = get_free_axes(design) - get_free_axes(y)
    variance, residual = factor.arguments["variance"], y - ReduceSum(design * fit, axis)
    if (
        (weight, penalty) != (1, 0)
        or get_free_axes(variance)
        or squares.body.base not in (residual, -residual)
    ):
        raise NoClosedFormError
    degrees_of_freedom = squares.axis.size - axis.size
    return [
        degrees_of_freedom * variance,
        2 * degrees_of_freedom * variance**2,
        8 * degrees_of_freedom * variance**3,
    ]


def _match_cumulants(
    part: ReduceSum | ReduceMean, cumulants: list[Expr], reason: str, expectations: Expectations
) -> SamplingDistribution:
    """Return the normal or gamma distribution of a sum with these cumulants."""
    mean, variance, third = cumulants
    assumptions = expectations.assumptions
    u, total = _make_variable(expectations, "uvw"), ReduceSum(*part.args)
    proportion = 1 / part.axis.size if isinstance(part, ReduceMean) else S.One
    if third == 0:
        words = t"is normal with mean {mean} and variance {variance}"
        density = get_family("Normal").density(u, mean, variance)
        return SamplingDistribution(
            {part: proportion * u},
            density,
            {u: REAL},
            t"{reason}, so {Relation(u, total)} {words}.",
        )
    scale = simplify_value(third / (2 * variance), assumptions)
    shape = simplify_value(variance / scale**2, assumptions)
    shift = simplify_value(mean - shape * scale, assumptions)
    side = -1 if assumptions.is_negative(scale) else 1
    words = t"is gamma with shape {shape} and scale {side * scale}"
    subject = (
        "the sum here"
        if part.body.has(ReduceSum, ReduceMean, LeastSquares)
        else side * (total - shift)
    )
    return SamplingDistribution(
        {part: proportion * (shift + scale * u)},
        get_family("Gamma").density(u, shape, S.One),
        {u: POSITIVE},
        t"{reason}, so {subject} {words}. Let {u} be its ratio to that scale.",
        () if assumptions.is_positive(shape) else (Gt(shape, 0, evaluate=False),),
    )
