"""The accuracy of a moment estimator beside that of the maximum-likelihood estimator."""

from collections.abc import Iterator
from dataclasses import replace

from sympy import Dummy, Expr, Ge, S, Symbol

from derive import limits
from derive.algebra.assumptions import Assumptions
from derive.algebra.integration import simplify_value
from derive.algebra.rational import is_zero
from derive.derivation import Derivation, Step
from derive.display import (
    Call,
    Chain,
    Estimate,
    Expectation,
    Math,
    Product,
    Relation,
    Sentence,
    Sum,
    Word,
    list_phrases,
)
from derive.estimation.expressions import inline_estimates
from derive.estimation.objective import collect_assumptions, get_plates
from derive.inference.accuracy import Accuracy, derive_accuracy
from derive.inference.inversion import get_diagonal, invert_information
from derive.inference.moment_matching.estimator import TAG
from derive.inference.precision import derive_precision
from derive.ir.domains import Domain
from derive.ir.functions import Indicator
from derive.ir.reductions import Reduce, count_nodes

_MAX_SHOWN_NODES = 60
_MIN_SIZE = 3  # The two estimates often coincide on smaller samples.


def derive_moment_accuracy(derivation: Derivation) -> Accuracy:
    """Return the accuracy. A polynomial in the moments has a value even outside its range."""
    for value in inline_estimates(derivation).values():
        moments = {each: Dummy() for each in value.atoms(Reduce)}
        if not value.xreplace(moments).is_polynomial(*moments.values()):
            return derive_accuracy(derivation)
    return derive_accuracy(replace(derivation, conditions=()))


@limits.limit_derivation_time
def explain_comparison(
    moments: Derivation, accuracy: Accuracy, likelihood: Derivation | None
) -> tuple[Step, ...]:
    """Return the steps on the mean squared error and, if there is a `likelihood`, on the MLE."""
    steps = [*_explain_errors(accuracy, TAG, moments)]
    if likelihood is None or not likelihood.stages:
        return tuple(steps)
    parameters, own = moments.model.parameters, inline_estimates(moments)
    other = inline_estimates(likelihood) if likelihood.form == "closed" else {}
    if other and all(is_zero(own[each] - other[each]) for each in parameters):
        return (*steps, Step("Comparison", "Maximum likelihood gives the same formula."))
    verb = "gives" if other else "has no closed form, and satisfies"
    steps.append(Step("Maximum likelihood", f"Maximum likelihood {verb}", likelihood.results))
    steps += _explain_errors(theirs := derive_accuracy(likelihood), "", moments)
    assumptions = collect_assumptions(moments.model)
    sizes = [plate.size for plate in get_plates(moments.model)]
    for each in parameters:
        errors = [_compute_error(result, each, assumptions) for result in (accuracy, theirs)]
        conditions = (*accuracy.conditions.get(each, ()), *theirs.conditions.get(each, ()))
        if errors[0] is not None and errors[1] is not None:
            steps += _compare_errors(
                each, errors[0], errors[1], assumptions.assume(*conditions), sizes
            )
        else:
            steps += _compare_variances(each, moments, likelihood)
    return tuple(steps)


def _compute_error(accuracy: Accuracy, parameter: Symbol, assumptions: Assumptions) -> Expr | None:
    error = accuracy.compute_mse(parameter, assumptions)
    return error if error is not None and count_nodes(error) <= _MAX_SHOWN_NODES else None


def _build_mse(parameter: Symbol, tag: str) -> Math:
    return Call(Word("MSE"), Estimate(parameter, tag))


def _explain_errors(accuracy: Accuracy, tag: str, derivation: Derivation) -> Iterator[Step]:
    assumptions = collect_assumptions(derivation.model)
    for parameter, bias in accuracy.bias.items():
        if (error := _compute_error(accuracy, parameter, assumptions)) is None:
            continue
        estimate, variance = Estimate(parameter, tag), accuracy.variance[parameter]
        text = t"The mean squared error is the variance plus the squared bias, and {estimate} is "
        text += t"{'unbiased' if bias == 0 else 'biased'}"
        if conditions := accuracy.conditions[parameter]:
            text += t". For {list_phrases(conditions)}"
        lines = (
            Relation(Expectation(estimate), simplify_value(parameter + bias, assumptions)),
            Relation(Call(Word("Var"), estimate), variance),
            Chain(_build_mse(parameter, tag), (error,)),
        )
        yield Step("Mean squared error", t"{text}:", lines)


def _compare_errors(
    parameter: Symbol, own: Expr, other: Expr, assumptions: Assumptions, sizes: list[Expr]
) -> Iterator[Step]:
    difference = simplify_value(own - other, assumptions)
    verdict: Sentence = "The moment estimate is the better one where this is negative"
    larger = [Ge(size, _MIN_SIZE, evaluate=False) for size in sizes]
    if difference == 0:
        verdict = "The two are equally accurate"
    elif assumptions.is_non_negative(difference):
        verdict = "The moment estimate is never the better one"
    elif assumptions.is_non_positive(difference):
        verdict = "The moment estimate is never the worse one"
    elif assumptions.assume(
        ranges=dict.fromkeys(sizes, Domain(S(_MIN_SIZE), low_closed=True))
    ).is_positive(difference):
        verdict = t"The MLE is the better one for {list_phrases(larger)}"
    left = Sum(_build_mse(parameter, TAG), Product(-1, _build_mse(parameter, "")))
    yield Step("Comparison", t"{verdict}:", (Relation(left, difference),))


def _compare_variances(
    parameter: Symbol, moments: Derivation, likelihood: Derivation
) -> Iterator[Step]:
    information, assumptions = moments.moment_information, collect_assumptions(moments.model)
    if not information:
        return
    indicators = {*entry.atoms(Indicator) for entry in information.values()}
    finite = {pair: e.xreplace(dict.fromkeys(indicators, S.One)) for pair, e in information.items()}
    own = get_diagonal(invert_information(moments.model.parameters, finite, assumptions)).get(
        parameter
    )
    if own is None or count_nodes(own) > _MAX_SHOWN_NODES:
        return
    text = t"By the delta method, the large-sample variance of {Estimate(parameter, TAG)} is {own}"
    if indicators:
        text += t", for {list_phrases(sorted((each.args[0] for each in indicators), key=str))}"
    text += t"."
    if (bound := derive_precision(likelihood).bound.get(parameter)) is not None:
        text += t" That of {Estimate(parameter)} is the Cramér–Rao bound, {bound}."
        if count_nodes(ratio := simplify_value(bound / own, assumptions)) <= _MAX_SHOWN_NODES:
            text += t" The efficiency of the moment estimate is their ratio, {ratio}."
    yield Step("Efficiency", text)
