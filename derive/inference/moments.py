"""The exact mean and variance of one estimate."""

from contextlib import suppress
from typing import NamedTuple

from sympy import Add, Basic, Expr, Mul, S, Symbol, gamma

from derive.algebra.assumptions import Assumptions
from derive.algebra.integration import simplify_value
from derive.algebra.rational import combine_fractions, is_zero
from derive.algebra.sums import map_sums
from derive.derivation import ClosedFormStage
from derive.display import (
    Call,
    Chain,
    Estimate,
    Expectation,
    Inverse,
    Math,
    Power,
    Product,
    Relation,
    Sentence,
    Sum,
    SumOver,
    Transpose,
    WholeArray,
    Word,
)
from derive.display.simplification import measure_size, simplify_for_display
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.objective import collect_assumptions, get_plates
from derive.estimation.solver.separation import split_by_level
from derive.inference.components import Component, split_inner_plates
from derive.inference.expectation import (
    Expectations,
    NoClosedFormError,
    derive_expected_counts,
    get_known_moments,
)
from derive.inference.power_sums import PowerSums
from derive.inference.sampling import derive_sampling_distribution
from derive.inference.simplification import center_sums
from derive.ir.axes import Axis
from derive.ir.domains import PROBABILITY, REAL
from derive.ir.reductions import LeastSquares, Reduce, ReduceSum, count_nodes
from derive.ir.substitution import get_free_axes, reindex, substitute_variables
from derive.ir.variables import Gather, contains_any, get_name, iter_references
from derive.models.model import Factor, Model

_MAX_FACTORIZED_NODES = 180  # To factorize a longer variance takes seconds.
_MAX_EXPANSION_SIZE = 70


class Moments(NamedTuple):
    mean: Expr
    variance: Expr | None
    reason: Sentence
    conditions: tuple[Basic, ...] = ()  # Under which both exist.
    forms: tuple[Math, ...] = ()  # Forms of the estimate that lead to its moments.
    working: tuple[Math, ...] = ()  # Lines that the moments follow from.
    mean_forms: tuple[Math, ...] = ()
    variance_forms: tuple[Math, ...] = ()


def derive_moments(component: Component, parameter: Symbol, large_sample: Expr | None) -> Moments:
    """Return the moments of the estimate of `parameter`, or raise `NoClosedFormError`.

    `large_sample` is the inverse information, if `parameter` is in a constrained component.
    """
    level = component.level
    if level is None or any(split_inner_plates(factor)[1] for factor in level.likelihood):
        raise NoClosedFormError
    entry, shared = component.specialize(parameter), component.get_shared_axes(parameter)
    if large_sample is not None:
        return _derive_constrained_moments(component, level, parameter, large_sample)
    term, constant = _build_level_estimate(component, level, parameter)
    if isinstance(entry, Gather):
        moments = _derive_least_squares_moments(level, entry, term)
    else:
        moments = _derive_scalar_moments(level, term)
    if not component.axes:
        return moments._replace(
            mean=component.merge_counts(moments.mean),
            variance=moments.variance and component.merge_counts(moments.variance),
        )
    assumptions = collect_assumptions(component.model)

    def add_levels(expr: Expr) -> Expr:
        total = component.sum_over_levels(expr, shared)
        return simplify_value(total, assumptions) if shared else total

    remark = "Each level is a separate sample."
    if shared:
        remark = "The estimate is a sum of independent terms, one for each level."
    total = Moments(
        add_levels(moments.mean) + constant,
        moments.variance and add_levels(moments.variance),
        t"{remark} {moments.reason}",
        tuple(map(component.generalize, moments.conditions)),
    )
    return total if shared else total._replace(forms=moments.forms, working=moments.working)


def _build_level_estimate(
    component: Component, level: Model, parameter: Symbol
) -> tuple[Expr, Expr]:
    """Return the estimate as a term in the data of one level, and a constant.

    For a parameter that the levels share, the estimate is the constant plus the sum of the terms.
    """
    values: dict[Symbol, Expr] = {}
    stages = {s.parameter: s for s in component.derivation.stages if isinstance(s, ClosedFormStage)}
    for each, stage in stages.items():
        if not component.get_shared_axes(each):
            value = substitute_variables(component.specialize(stage.shown), values)
            values[component.specialize(each)] = value
    term, constant = values.get(component.specialize(parameter)), S.Zero
    variables = {factor.variable for factor in level.likelihood}
    if term is None:
        if component.separation is None or parameter not in stages:
            raise NoClosedFormError
        shared, partition = component.get_shared_axes(parameter), component.separation.partition
        estimate = partition.specialize(stages[parameter].shown)
        try:
            term, constant = split_by_level(estimate, partition, [*variables, *stages], {*shared})
        except NotApplicableError:
            raise NoClosedFormError from None
        term = substitute_variables(term, values)
    term = _restore_plates(term, get_plates(level))
    names = set(map(get_name, variables))
    has_other_rows = component.axes and any(
        each.base in names and each not in variables for each in iter_references(term)
    )
    if has_other_rows or contains_any(
        term + constant, [*stages, *map(component.specialize, stages)]
    ):
        raise NoClosedFormError
    return term, constant


def _restore_plates(expr: Expr, plates: tuple[Axis, ...]) -> Expr:
    """Undo the renaming of nested sums over a plate, where that captures no index."""

    def restore(part: Reduce) -> Expr:
        for plate in plates:
            if part.axis.rename(plate.letter) == plate and plate not in get_free_axes(part):
                return part.func(reindex(part.body, part.axis, plate), plate)
        return part

    return map_sums(expr, restore)


def _derive_scalar_moments(model: Model, estimate: Expr) -> Moments:
    if any(factor.plate is None for factor in model.likelihood):
        if any(factor.distribution.event_axes for factor in model.likelihood):
            return _derive_count_moments(model, estimate)
        return _derive_single_observation_moments(estimate, Expectations(model))
    with suppress(NoClosedFormError):
        return _derive_polynomial_moments(estimate, Expectations(model))
    expectations = Expectations(model)
    assumptions = expectations.assumptions
    distribution = derive_sampling_distribution(estimate, expectations)
    mean, conditions = distribution.compute_mean(estimate, assumptions)
    if mean.is_infinite:
        raise NoClosedFormError
    moments = Moments(
        mean,
        None,
        distribution.reason,
        conditions,
        () if estimate.has(LeastSquares) else (estimate,),
        (),
        (distribution.build_integral(estimate),),
    )
    with suppress(NoClosedFormError):
        square, further = distribution.compute_mean(estimate**2, assumptions)
        variance = subtract_moments(square, mean**2, assumptions.assume(*further))
        forms = (
            Sum(distribution.build_integral(estimate**2), Product(-1, Power(mean, 2))),
            Sum(square, Product(-1, Power(mean, 2))),
        )
        return moments._replace(
            variance=variance, conditions=conditions + further, variance_forms=forms
        )
    return moments


def subtract_moments(left: Expr, right: Expr, assumptions: Assumptions) -> Expr:
    """Return the difference in lowest terms, unless it contains gamma functions."""
    merged = center_sums(left - right, assumptions)
    return left - right if merged.has(gamma) else merged


def _derive_single_observation_moments(estimate: Expr, expectations: Expectations) -> Moments:
    if any(factor.plate for factor in expectations.model.likelihood):
        raise NoClosedFormError
    mean, square = (expectations.compute(estimate**order) for order in (1, 2))
    variance = subtract_moments(square, mean**2, expectations.assumptions)
    reason = "The estimate is a function of one observation."
    return Moments(mean, variance, reason, tuple(expectations.conditions))


def _derive_count_moments(model: Model, estimate: Expr) -> Moments:
    """Return the moments of an estimate that is linear in multinomial counts."""
    factor, *others = model.likelihood
    assumptions, trials = (
        collect_assumptions(model),
        ReduceSum(factor.variable, factor.variable.axes[0]),
    )
    proportions = {
        count: expected / trials for count, expected in derive_expected_counts(factor).items()
    }
    # The estimate if every trial falls in one cell.
    scores = {
        c: estimate.xreplace({other: S(int(other == c)) for other in proportions})
        for c in proportions
    }
    linear = Add(*(score * count for count, score in scores.items())) / Add(*proportions)
    if (
        others
        or any(score.has(S.NaN, S.ComplexInfinity) for score in scores.values())
        or not is_zero(estimate - linear)
    ):
        raise NoClosedFormError
    mean, square = (Add(*(proportions[c] * scores[c] ** k for c in proportions)) for k in (1, 2))
    reason = "The estimate is a mean over independent trials."
    return Moments(
        simplify_value(mean, assumptions),
        simplify_value((square - mean**2) / trials, assumptions),
        reason,
    )


def _derive_polynomial_moments(estimate: Expr, expectations: Expectations) -> Moments:
    sums, assumptions = PowerSums(expectations), expectations.assumptions
    reason = "Expand the sums, and use the independence of the observations and their moments."
    moments = sums.iter_moments(estimate)
    mean = center_sums(first := next(moments), assumptions)
    conditions, variance = tuple(expectations.conditions), None
    with suppress(NoClosedFormError):
        variance = combine_fractions(next(moments) - first**2, None)
        if count_nodes(variance) <= _MAX_FACTORIZED_NODES:
            variance = center_sums(variance, assumptions)
        conditions = tuple(expectations.conditions)
    result = Moments(mean, variance, reason, conditions)
    with suppress(NoClosedFormError):
        return _add_expansion(result, estimate, sums)
    return result


def _add_expansion(moments: Moments, estimate: Expr, sums: PowerSums) -> Moments:
    """Return `moments` with the expansion of `estimate` that they follow from, if it is short."""
    model, weight = sums.expectations.model, sums.find_weight(estimate)
    factor = model.likelihood[0]
    if weight is not None and get_free_axes(weight) and (known := get_known_moments(factor)):
        rows, x = factor.plates[0], factor.variable
        name = Gather(make_fresh_symbol(model, *"wcd").name, rows)
        return moments._replace(
            reason="The estimate is linear in the observations, which are independent.",
            forms=(Sum(moments.mean, ReduceSum(name * (x - known[0]), rows)),),
            working=(Relation(name, simplify_for_display(center_sums(weight, sums.assumptions))),),
            variance_forms=(SumOver(Product(name**2, Call(Word("Var"), x)), rows),),
        )
    expansion, products = sums.expand_statistic(estimate)
    if measure_size(expansion) > _MAX_EXPANSION_SIZE:
        return moments
    return moments._replace(
        reason=(
            "Write the estimate in sums of independent terms. The means of such terms add, and so "
            "do their variances."
        ),
        forms=(estimate, expansion),
        working=tuple(Relation(Expectation(product), value) for product, value in products.items()),
    )


def _derive_least_squares_moments(model: Model, parameter: Gather, estimate: Expr) -> Moments:
    factor, *others = model.factors
    is_unconstrained = not others and model.get_domain(parameter) == REAL
    if isinstance(estimate, LeastSquares) and factor.is_gaussian and is_unconstrained:
        y, _, design, _, penalty, _ = estimate.args
        fitted = ReduceSum(design * parameter, parameter.axes[0])
        if (y, penalty, fitted) == (factor.variable, 0, factor.arguments["mean"]):
            return _explain_least_squares(parameter, design, factor)
    raise NoClosedFormError


def _explain_least_squares(parameter: Gather, design: Expr, factor: Factor) -> Moments:
    variance = factor.arguments["variance"]
    reason = "It is linear in the errors, which have mean zero."
    if not isinstance(design, Gather) or get_free_axes(variance):
        return Moments(parameter, None, t"{reason} Its covariance is the inverse information.")
    matrix, vector = WholeArray(design), WholeArray(parameter)
    inverse = Inverse(Product(Transpose(matrix), matrix))
    errors = Sum(WholeArray(factor.variable), Product(-1, matrix, vector))
    sandwich = Product(
        inverse, Transpose(matrix), Call(Word("Cov"), WholeArray(factor.variable)), matrix, inverse
    )
    working = (
        Relation(Estimate(vector), Sum(vector, Product(inverse, Transpose(matrix), errors))),
        Chain(Call(Word("Cov"), Estimate(vector)), (sandwich, Product(variance, inverse))),
    )
    return Moments(parameter, None, reason, working=working)


def _derive_constrained_moments(
    component: Component, level: Model, parameter: Gather, large_sample: Expr
) -> Moments:
    """Return the moments of proportions, or of a normal's sample mean or sample covariance."""
    model = component.model
    if model.priors or model.get_domain(parameter) not in (REAL, PROBABILITY):
        raise NoClosedFormError
    if parameter not in model.covariances:
        return Moments(parameter, large_sample, "Each entry is a mean of independent terms.")
    entry, shared = component.specialize(parameter), component.get_shared_axes(parameter)
    factors = [factor for factor in level.likelihood if contains_any(factor.density, {entry})]
    means = {factor.arguments["mean"] for factor in factors}
    estimated = {mean for mean in means if contains_any(mean, level.parameters)}
    by_level = (p for p in model.parameters if not component.get_shared_axes(p))
    if not estimated <= set(map(component.specialize, by_level)):
        raise NoClosedFormError
    n = component.count_rows(factors, shared)
    df = n - len(estimated) * Mul(*(axis.size for axis in shared))
    reason = t"The sum of outer products is Wishart with {df} degrees of freedom."
    return Moments(df / n * parameter, large_sample * df / n, reason)
