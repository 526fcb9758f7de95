"""Steps and phrases that several strategies share."""

from collections.abc import Iterable, Iterator

from sympy import Add, Expr, S, Symbol

from derive.algebra.differentiation import differentiate
from derive.algebra.rational import is_negative
from derive.derivation import Step
from derive.display import (
    Bracketed,
    Chain,
    Derivative,
    Intermediate,
    Math,
    Product,
    Relation,
    RelationOperator,
    Sentence,
    Sum,
    WholeArray,
    list_phrases,
)
from derive.display.simplification import collect_terms
from derive.estimation.problem import Problem
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.model import Model
from derive.printing.text import format_unicode


def list_variables(symbols: Iterable[Expr]) -> Sentence:
    """Return "a, b and c", with each array as a whole."""
    return list_phrases(map(WholeArray, symbols))


def explain_derivative(
    problem: Problem,
    parameter: Symbol,
    ending: tuple[RelationOperator, Math] | None = None,
    final: Expr | None = None,
) -> Step:
    score = problem.score(parameter)
    last = score.freed if final is None else final
    forms = tuple(collect_terms(each, problem.model.parameters) for each in (score.raw, last))
    text = t"Differentiate with respect to {parameter}"
    if "^" in parameter.name:
        text += t", treated as one variable"
    if forms[0] != forms[1] and format_unicode(forms[0]) != format_unicode(forms[1]):
        text += t", and simplify"
    line = Chain(problem.build_derivative(parameter), forms, ending=ending)
    return Step("Differentiate", t"{text}.", (*_iter_term_derivatives(problem, parameter), line))


def _iter_term_derivatives(problem: Problem, parameter: Symbol) -> Iterator[Math]:
    terms = [t for t in Add.make_args(problem.objective) if contains_any(t, {parameter})]
    is_partial = bool(problem.model.parameters[1:])
    for term in terms if terms[1:] else ():
        left = Derivative(Bracketed(term, "[]"), parameter, is_partial=is_partial)
        yield Intermediate(Relation(left, differentiate(term, parameter)))


def balance_equation(expr: Expr, parameter: Symbol) -> Relation:
    """Return the equation `expr = 0`, with the terms that hold `parameter` on the left."""
    terms = Add.make_args(expr)
    varying = [term for term in terms if contains_any(term, {parameter})]
    right = Add(*(-term for term in terms if term not in varying))
    if 2 * sum(map(is_negative, varying)) + is_negative(right) > len(varying):
        varying, right = [-term for term in varying], -right
    return Relation(_collect_powers(Add(*varying), parameter), right)


def _collect_powers(side: Expr, parameter: Symbol) -> Math:
    """Return a polynomial with each power once, as x̄ θ² + (x̄ − 1) θ; anything else unchanged."""
    groups: dict[int, list[Expr]] = {}
    for term in Add.make_args(side):
        power = S(term.as_powers_dict().get(parameter, 0))
        factor = term / parameter**power
        if contains_any(factor, {parameter}) or not (power.is_Integer and power > 0):
            return side
        groups.setdefault(int(power), []).append(factor)
    terms = [
        Product(*Add(*factors).primitive(), parameter**power)
        if factors[1:]
        else factors[0] * parameter**power
        for power, factors in sorted(groups.items(), reverse=True)
    ]
    return terms[0] if len(terms) == 1 else Sum(*terms)


def describe_dependence(problem: Problem, value: Expr, parameter: Symbol) -> Sentence:
    """Return how `value`, the solution for `parameter`, depends on the other parameters."""
    earlier = [solved for solved in problem.solved if contains_any(value, {solved})]
    others = problem.get_other_unknowns(parameter)
    if free := [other for other in others if contains_any(value, {other})]:
        return t" This gives the best {parameter} for any given {list_variables(free)}."
    if earlier:
        return t" Then put in the estimate{'s' * (len(earlier) > 1)} of {list_variables(earlier)}."
    return t" The answer does not depend on {list_variables(others)}." if others else ""


def find_count_total(model: Model) -> Symbol | None:
    """Return a name for the total, if the data are one vector of multinomial counts."""
    if len(model.likelihood) != 1 or (factor := model.likelihood[0]).plate or not factor.entry:
        return None
    is_vector = factor.entry.is_count_vector and len(factor.variable.axes) == 1
    return make_fresh_symbol(model, "n", "N", "m") if is_vector else None


def make_fresh_symbol(model: Model, *choices: str) -> Symbol:
    """The first of `choices` that the model does not use, as a name or as a size."""
    axes = (*each.axes for each in model.symbols if isinstance(each, Gather))
    taken = {get_name(each).partition("^")[0] for each in model.symbols} | {
        str(a.size) for a in axes
    }
    numbered = (f"{choices[0]}_{count}" for count in range(len(taken) + 1))
    return Symbol(next(name for name in (*choices, *numbered) if name not in taken))
