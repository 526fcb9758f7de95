"""The steps that give the exact mean and variance of an estimate."""

from collections.abc import Iterator

from sympy import Basic, Expr, S, Symbol

from derive.algebra.curvature import is_affine
from derive.algebra.rational import combine_fractions
from derive.derivation import ClosedFormStage, Derivation, Step
from derive.display import (
    Call,
    Chain,
    Estimate,
    Expectation,
    Fraction,
    Intermediate,
    Math,
    Power,
    Product,
    Relation,
    Sentence,
    Subscripted,
    Sum,
    Word,
    list_phrases,
)
from derive.display.simplification import measure_size, simplify_for_display
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import list_variables
from derive.estimation.observations.evaluation import Observations
from derive.inference.accuracy import derive_accuracy
from derive.inference.components import Component, find_components
from derive.inference.explanation import describe_conditioning, group_by_reason
from derive.inference.moments import Moments
from derive.ir.variables import contains_any
from derive.models.model import Model

_MAX_VARIANCE_SIZE = 100


def explain_accuracy(derivation: Derivation) -> Iterator[Step]:
    accuracy, components = derive_accuracy(derivation), find_components(derivation)
    withheld = dict(accuracy.withheld)
    for parameter, moments in accuracy.moments.items():
        if any(_evaluate(each, derivation.model) is S.false for each in moments.conditions):
            withheld[parameter] = "the sample is too small for both to be finite"
        else:
            bias = accuracy.bias[parameter]
            yield from _explain_moments(components[parameter], parameter, moments, bias)
    for reason, parameters in group_by_reason(withheld):
        names = list_variables(parameters)
        yield Step(
            "No exact bias", t"The exact bias and variance are not given for {names}: {reason}."
        )


def _evaluate(condition: Basic, model: Model) -> Basic:
    """Return `condition` at the stated sample size."""
    sizes = Observations(model).values
    return condition.func(*(side.xreplace(sizes) for side in condition.args))


def _explain_moments(
    component: Component, parameter: Symbol, moments: Moments, bias: Expr
) -> Iterator[Step]:
    model = component.model
    estimate = Estimate(parameter, "MAP" if model.priors else "")
    reason, working = moments.reason, list(moments.working)
    if moments.forms:
        working.insert(0, Chain(estimate, moments.forms))
    if chi_squared := _find_chi_squared(model, parameter, moments):
        remark = (
            t"The residuals are a projection of independent normal errors, so their sum of squares "
            t"is a multiple of a chi-squared variable. Its mean is its degrees of freedom, and its "
            t"variance is twice that."
        )
        if moments.mean_forms or not working:
            reason, working, moments = remark, [], Moments(*moments[:4])
        else:
            reason = t"{reason} {remark}"
        working.append(chi_squared)
    if any(
        isinstance(s, ClosedFormStage) and s.parameter == parameter and s.between
        for s in component.derivation.stages
    ):
        reason = t"Take the midpoint of the maxima for {estimate}. {reason}"
    if working:
        lines = tuple(apply_matrix_notation(line, model) for line in working)
        yield Step("Sampling distribution", reason, lines, detail="steps")
    mean = simplify_for_display(moments.mean, model.parameters)
    results: list[Math] = [Chain(Expectation(estimate), (*moments.mean_forms, mean))]
    if bias is not S.Zero:
        results.append(Relation(Sum(Expectation(estimate), -parameter), bias))
    if moments.variance is not None and measure_size(moments.variance) <= _MAX_VARIANCE_SIZE:
        forms = (*map(Intermediate, moments.variance_forms[:-1]), *moments.variance_forms[-1:])
        variance = simplify_for_display(moments.variance, model.parameters)
        results.append(Chain(Call(Word("Var"), estimate), (*forms, variance)))
    verdict, given = "unbiased" if bias == 0 else "biased", describe_conditioning([component])
    text: Sentence = t"The estimate {estimate} is {verdict}{given}"
    if not working:
        text = t"{reason} {text}"
    if conditions := [each for each in moments.conditions if _evaluate(each, model) is not S.true]:
        text = t"{text}. For {list_phrases(conditions)}"
    yield Step("Bias and variance", t"{text}:", tuple(results))


def _find_chi_squared(model: Model, parameter: Symbol, moments: Moments) -> Math | None:
    """Return the distribution of the estimate, if `parameter` is a linear model's variance."""
    is_linear_model = all(
        factor.is_gaussian
        and factor.arguments.get("variance") == parameter
        and is_affine(factor.arguments["mean"], model.parameters)
        and not contains_any(factor.arguments["mean"], {parameter})
        for factor in model.likelihood
    )
    if model.priors or moments.variance is None or not is_linear_model:
        return None
    scale = combine_fractions(2 * moments.mean / moments.variance, None)
    degrees_of_freedom = combine_fractions(scale * moments.mean, None)
    distribution = Power(Subscripted(Symbol("chi"), degrees_of_freedom), 2)
    statistic = Fraction(Product(scale * parameter, Estimate(parameter)), parameter)
    return Relation(statistic, distribution, "~")
