"""The steps that every loss shares: an average, an expectation, a cross-entropy."""

from collections.abc import Iterator

from sympy import Expr

from derive.derivation import Step
from derive.display import (
    Call,
    Chain,
    Expectation,
    Given,
    Log,
    Math,
    Product,
    Relation,
    Subscripted,
    Sum,
    SumOver,
    WholeArray,
    Word,
)
from derive.estimation.explanation.common import make_fresh_symbol
from derive.estimation.explanation.opening import build_likelihood
from derive.ir.variables import Gather
from derive.models.model import Factor, Model


def explain_principle(model: Model, average: Math, count: Expr) -> Iterator[Step]:
    letter = make_fresh_symbol(model, "p", "q", "f")
    modelled, empirical = (Subscripted(letter, Word(word, "roman")) for word in ("model", "data"))
    is_single = len(model.likelihood) == 1
    text = (
        t"A product of many small numbers underflows, and a sum of their logs does not. Take the "
        t"log, change its sign and divide by the number of observations. None of that moves the "
        t"best parameters. Write {modelled} for the model's distribution of one observation."
    )
    forms = [Product(-1 / count, Log(build_likelihood(model)))]
    if is_single:
        forms.append(Product(-1 / count, _sum_log_densities(model.likelihood[0], modelled)))
    yield Step("Average negative log-likelihood", text, (Chain(average, tuple(forms)),))

    variable = model.likelihood[0].variable
    point = WholeArray(variable) if is_single else make_fresh_symbol(model, "o", "u", "w")
    expectation = Expectation(Log(Call(modelled, point)), Relation(point, empirical, "~"))
    text = (
        t"The empirical distribution {empirical} gives each observation the probability "
        t"{1 / count}, so the average is an expectation under it."
    )
    if len(model.data) > len(model.likelihood) or any(f.lagged for f in model.likelihood):
        text += t" Both distributions are conditional on that observation's inputs."
    yield Step("Expectation", text, (Relation(average, Product(-1, expectation)),))

    divergence = Call(Word("KL"), Given(empirical, modelled, is_divergence=True))
    split = Sum(Call(Word("H"), empirical), divergence)
    text = (
        t"That is the cross-entropy from the data to the model: the entropy of the data, which no "
        t"parameter changes, plus a Kullback–Leibler divergence. Minimising the loss therefore "
        t"brings the model as near to the data as it can come."
    )
    if not all(factor.support.discrete for factor in model.likelihood):
        text += t" For a density, the split holds once the values are put into narrow bins."
    line = Chain(average, (Call(Word("H"), empirical, modelled), split))
    yield Step("Cross-entropy", text, (line,))


def _sum_log_densities(factor: Factor, density: Math) -> Math:
    if factor.plate is None:
        return Log(Call(density, WholeArray(factor.variable)))
    return SumOver(Log(Call(density, Gather(factor.variable.base, factor.plate))), factor.plate)
