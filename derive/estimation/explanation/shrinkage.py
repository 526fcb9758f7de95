"""A MAP estimate as a weighted average of what the data say and what the prior says."""

from collections.abc import Iterator

from sympy import Add, Expr, S, Symbol

from derive.algebra.rational import (
    combine_fractions,
    find_generators,
    get_coefficients,
    is_negative,
    is_zero,
)
from derive.derivation import Step
from derive.display import DottedProduct, Math, Product, Relation, Sentence, Sum
from derive.estimation.objective import build_log_density, get_plates
from derive.estimation.problem import Problem
from derive.estimation.score import Score
from derive.ir.reductions import Reduce
from derive.ir.variables import contains_any, select_terms


def explain_weighted_average(problem: Problem, parameter: Symbol, core: Expr) -> Iterator[Step]:
    """If the equation is (A − Bθ) + (a − bθ) = 0, θ is the mean of A/B and a/b weighted B : b."""
    samples = get_plates(problem.model)
    if problem.model.method != "map" or len(samples) != 1:
        return
    about, size = {parameter}, samples[0].size
    if find_generators(core, about) != [parameter] or contains_any(
        core, set(problem.model.parameters) - about
    ):
        return
    level, slope, *higher_terms = get_coefficients(core, parameter, about)
    if higher_terms:  # The equation is linear in a power of the parameter.
        return
    (data_level, prior_level), (data_weight, prior_weight) = (
        _split(level, size),
        _split(-slope, size),
    )
    if data_weight == 0 or problem.assumptions.is_non_positive(prior_weight):
        return
    mle, mode = (
        combine_fractions(data_level / data_weight),
        combine_fractions(prior_level / prior_weight),
    )
    share, rest = (
        combine_fractions(w / (data_weight + prior_weight)) for w in (data_weight, prior_weight)
    )
    if not _is_prior_mode(problem, parameter, mode):
        return
    terms = [_apply_weight(share, mle), None if mode == 0 else _apply_weight(rest, mode)]
    opening: Sentence = "The"
    if not problem.assumptions.is_positive(prior_weight):
        opening = t"If {Relation(prior_weight, 0, '>')}, the"
    text = (
        t"{opening} estimate is a weighted average of the maximum-likelihood estimate {mle} and "
        t"the prior's mode {mode}. As {Relation(size, S.Infinity, '->')} the first weight tends to "
        t"1, so the data prevail and the estimate approaches the MLE."
    )
    yield Step("Weighted average", text, (Relation(problem.add_hats(parameter), Sum(*terms)),))


def _split(expr: Expr, size: Expr) -> tuple[Expr, Expr]:
    """The terms that grow with the sample, and the others."""
    terms = Add.make_args(expr)
    growing = [term for term in terms if size in term.free_symbols or term.has(Reduce)]
    return Add(*growing), Add(*(term for term in terms if term not in growing))


def _is_prior_mode(problem: Problem, parameter: Symbol, mode: Expr) -> bool:
    log_prior = build_log_density(problem.model.priors, problem.assumptions)
    core = Score(select_terms(log_prior, {parameter}), parameter, problem.assumptions, ()).core
    return core is not None and is_zero(core.xreplace({parameter: mode}))


def _apply_weight(weight: Expr, value: Expr) -> Math:
    is_juxtaposed = value.is_Add or value.is_Symbol or isinstance(value, Reduce)
    return (Product if is_juxtaposed or is_negative(value) else DottedProduct)(weight, value)
