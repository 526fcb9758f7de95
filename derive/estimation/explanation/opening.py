"""From the model to the objective: the first steps of every derivation."""

from collections.abc import Iterator
from itertools import permutations

from sympy import Add, Basic, Eq, Expr, Piecewise, Symbol

from derive.derivation import Step
from derive.display import (
    ELL,
    Bracketed,
    Call,
    Chain,
    DottedProduct,
    Intermediate,
    Log,
    Math,
    Membership,
    Relation,
    Sentence,
    Sum,
    SumOver,
    WholeArray,
    list_phrases,
)
from derive.display.notation import Notation, find_decimals
from derive.display.simplification import collect_terms
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import find_count_total, list_variables, make_fresh_symbol
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceProduct, ReduceSum
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.model import Factor, Model

_MAX_TITLE_PARAMETERS = 4


def apply_to_parameters(function: Math, model: Model) -> Math:
    return Call(function, *map(WholeArray, model.parameters))


def name_objective(model: Model) -> Math:
    return ELL if model.method == "mle" else make_fresh_symbol(model, *"JQGFV")


def build_likelihood(model: Model) -> Math:
    return apply_to_parameters(make_fresh_symbol(model, "L", "F"), model)


def build_title(model: Model) -> Sentence:
    kind = "Maximum-likelihood" if model.method == "mle" else "Maximum a posteriori"
    is_long = len(model.parameters) > _MAX_TITLE_PARAMETERS
    subject = "the parameters" if is_long else list_variables(model.parameters)
    return t"{kind} estimation of {subject}"


def build_notation(model: Model, *texts: str) -> Notation:
    """Return the notation for the pages of `model`. `texts` are further inputs from the user."""
    names: dict[Basic, Symbol] = {}
    if total := find_count_total(model):
        factor = model.likelihood[0]
        cells = [s for s in factor.density.atoms(Gather) if s.base == factor.variable.base]
        listed = Add(*(cell for cell in cells if not cell.axes))
        names[ReduceSum(factor.variable, *factor.variable.axes)] = total
        if len(listed.args) == factor.variable.axes[0].size:
            names[listed] = total
    for factor in model.likelihood:
        if (rows := factor.plate) and factor.density.has(Piecewise):
            tests = (Eq(factor.variable, value, evaluate=False) for value in factor.support.members)
            counts = [ReduceSum(Indicator(test), rows) for test in tests]
            names |= {Add(*counts): rows.size} if counts[1:] else {}
    plates = dict.fromkeys(f.plate for f in model.likelihood if model.has_single_observation)
    decimals = find_decimals(" ".join((model.text, *texts)))
    return Notation(names, decimals, tuple(filter(None, plates)))


def explain_likelihood(model: Model) -> Step:
    is_discrete = all(factor.support.discrete for factor in model.likelihood)
    noun = "probabilities" if is_discrete else "densities"
    text = t"The observations are independent, so the likelihood is the product of their {noun}"
    if all(factor.plate is None for factor in model.likelihood):
        text = t"The likelihood is the probability of the data, as a function of the parameters"
    elif any(factor.lagged for factor in model.likelihood):
        text = t"Given the first value, the likelihood is the product of the conditional {noun}"
    elif any(_is_conditional(*pair) for pair in permutations(model.likelihood, 2)):
        text += t", each split into conditional ones by the chain rule"
    if supports := _get_moving_supports(model.likelihood, model):
        text += t", provided that {list_phrases(supports)} for every observation"
        text += t". Otherwise it is zero"
    line = Relation(build_likelihood(model), _multiply_densities(model.likelihood))
    return Step("Likelihood", t"{text}.", (line,))


def explain_log_likelihood(model: Model, unreduced: Expr, reduced: Expr) -> Step:
    text = "The log turns the product into a sum, and does not move the maximum."
    forms = [Log(build_likelihood(model)), unreduced, collect_terms(reduced, model.parameters)]
    if unreduced == reduced:
        forms[1] = Intermediate(unreduced)
    if all(factor.plate for factor in model.likelihood):
        logs = (
            SumOver(Log(Bracketed(f.density, "[]")), f.plate) for f in model.likelihood if f.plate
        )
        forms.insert(1, Intermediate(Sum(*logs)))
    line = apply_matrix_notation(Chain(apply_to_parameters(ELL, model), tuple(forms)), model)
    return Step("Log-likelihood", text, (line,))


def explain_prior(model: Model, log_prior: Expr) -> Iterator[Step]:
    prior = apply_to_parameters(make_fresh_symbol(model, *"pghq"), model)
    text = t"Multiply the prior densities" if model.priors[1:] else t"Write down the prior density"
    if supports := _get_moving_supports(model.priors, model):
        text += t", for {list_phrases(supports)}"
    lines = (
        Relation(prior, _multiply_densities(model.priors)),
        Relation(Log(prior), apply_matrix_notation(log_prior, model)),
    )
    yield Step("Prior", t"{text}, and take the log.", lines)
    text = (
        t"By Bayes' rule the posterior is proportional to the likelihood times the prior, "
        t"so its mode is the maximum of"
    )
    objective = apply_to_parameters(name_objective(model), model)
    line = Relation(objective, Sum(apply_to_parameters(ELL, model), Log(prior)))
    yield Step("Posterior", text, (line,))


def _is_conditional(factor: Factor, other: Factor) -> bool:
    """Return whether `factor` is conditional on the variable that `other` draws."""
    labels = (each.label for each in factor.plate.selections) if factor.plate else ()
    is_same = get_name(factor.variable) == get_name(other.variable)
    return not is_same and contains_any(Basic(factor.density, *labels), {other.variable})


def _get_moving_supports(factors: tuple[Factor, ...], model: Model) -> list[Math]:
    return [Membership(f.variable, f.support) for f in filter(model.has_moving_support, factors)]


def _multiply_densities(factors: tuple[Factor, ...]) -> Math:
    parts = [f.density if f.plate is None else ReduceProduct(f.density, f.plate) for f in factors]
    if len(parts) == 1:
        return parts[0]
    return DottedProduct(
        *(
            Bracketed(part, "[]") if isinstance(part, ReduceProduct | Add) else part
            for part in parts
        )
    )
