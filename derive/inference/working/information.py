"""The second derivatives of the log-likelihood, and the information that they give."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from sympy import Basic, Expr, Mul, S, Symbol

from derive.algebra.differentiation import differentiate
from derive.algebra.logs import take_log
from derive.algebra.sums import reduce_sums, separate
from derive.derivation import Derivation, Step
from derive.display import (
    ELL,
    Call,
    Chain,
    Derivative,
    Expectation,
    Gradient,
    Intermediate,
    Inverse,
    Items,
    Math,
    Product,
    Relation,
    Sentence,
    Subscripted,
    Transpose,
    WholeArray,
    Word,
    list_phrases,
)
from derive.display.simplification import (
    choose_shortest,
    collect_terms,
    measure_size,
    name_normal_density,
    simplify_for_display,
)
from derive.errors import DeriveError
from derive.estimation.explanation.arrays import apply_matrix_notation
from derive.estimation.explanation.common import list_variables, make_fresh_symbol
from derive.estimation.objective import build_log_density, collect_assumptions, get_plates
from derive.estimation.preparation import reduce_to_statistics
from derive.inference.caching import cache_per_derivation
from derive.inference.components import find_components, is_conditional, split_inner_plates
from derive.inference.expectation import Expectations, NoClosedFormError
from derive.inference.explanation import describe_conditioning, group_by_reason
from derive.inference.information import (
    Information,
    Pair,
    assemble_matrix,
    derive_information,
    derive_observed_entry,
    find_irregular_parameters,
    has_kink,
)
from derive.inference.precision import Precision
from derive.inference.verification.comparison import REJECTION_REASON
from derive.inference.working.information_integral import explain_information_integral
from derive.ir.functions import Sigmoid
from derive.ir.reductions import LinearSolve, ReduceSum
from derive.ir.substitution import get_free_axes
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.model import Model

_MAX_SIZE = 100
_MAX_MOMENT_COUNT = 6


def explain_information(derivation: Derivation, precision: Precision) -> Iterator[Step]:
    information = precision.information
    for reason, parameters in group_by_reason(information.withheld):
        text = t"No Fisher information, standard error or Cramér–Rao bound is given for "
        is_irregular = parameters[0] in find_irregular_parameters(derivation.model)
        ending = ", and the usual theory does not cover that" * is_irregular
        yield Step(
            "No Fisher information", t"{text}{list_variables(parameters)}: {reason}{ending}."
        )
    if precision.is_rejected and information.regular:
        text = t"No formula is given for the information or its inverse: {REJECTION_REASON}."
        yield Step("No formula", text)
    if information.expected:
        yield from _explain_expected(derivation, precision)
    elif information.regular:
        if not precision.is_rejected:
            yield from explain_information_integral(derivation.model)
        yield _explain_observed(derivation, precision)


def name_matrix(model: Model, information: Information) -> Symbol:
    return make_fresh_symbol(model, *("IJH" if information.expected else "HJ"))


@cache_per_derivation
def derive_curvatures(derivation: Derivation) -> Mapping[Pair, Expr]:
    """Return minus each second derivative, in the statistics that the log-likelihood shows."""
    regular = derive_information(derivation).regular
    with suppress(DeriveError, NoClosedFormError):
        return assemble_matrix(derivation, regular, _derive_curvature)
    return {}


def _derive_curvature(model: Model, pair: Pair) -> Expr:
    assumptions = collect_assumptions(model)
    objective = reduce_to_statistics(
        build_log_density(model.factors, assumptions), model, assumptions
    )
    second = differentiate(differentiate(objective, pair[0]), pair[1])
    if second.has(Sigmoid):  # The response cancels only within a single sum.
        return derive_observed_entry(model, pair)
    return collect_terms(reduce_sums(-second, get_plates(model)), model.parameters)


def build_matrix_form(model: Model, entry: Expr) -> tuple[Expr, Math, Math | None] | None:
    """Return c, XᵀWX and the definition of W, if `entry` is c Σ_i w_i X_ij X_il.

    For a normal vector with mean Xβ and a known covariance, W is the inverse of that covariance.
    """
    factor = model.likelihood[0]
    if entry.has(LinearSolve):
        mean, covariance = (factor.arguments.get(role) for role in ("mean", "covariance"))
        is_linear = isinstance(mean, ReduceSum) and len(Mul.make_args(mean.body)) == 2
        designs = [
            s for s in entry.atoms(Gather) if len(s.axes) == 2 and is_linear and Basic(mean).has(s)
        ]
        if not (designs and covariance in model.constants and not model.factors[1:]):
            return None
        design = WholeArray(designs[0])
        return S.One, Product(Transpose(design), Inverse(WholeArray(covariance)), design), None
    totals = [each for each in Mul.make_args(entry) if isinstance(each, ReduceSum)]
    if len(totals) != 1 or get_free_axes(scale := entry / totals[0]):
        return None
    (total,) = totals
    columns = [f for f in Mul.make_args(total.body) if get_free_axes(f) - {total.axis}]
    if len(columns) != 2 or not all(isinstance(each, Gather) for each in columns):
        return None
    if columns[0].base != columns[1].base or any(len(each.axes) != 2 for each in columns):
        return None
    design, weight = WholeArray(columns[0]), total.body / Mul(*columns)
    if weight is S.One:
        return scale, Product(Transpose(design), design), None
    matrix, named = make_fresh_symbol(model, "D", "M", "Omega"), name_normal_density(scale * weight)
    diagonal = Relation(matrix, Call(Word("diag"), apply_matrix_notation(named, model)))
    return S.One, Product(Transpose(design), matrix, design), diagonal


def _explain_expected(derivation: Derivation, precision: Precision) -> Iterator[Step]:
    model, information, entries = derivation.model, precision.information, precision.entries
    regular, name = information.regular, name_matrix(model, information)
    is_smooth = not any(has_kink(derivation.log_likelihood, parameter) for parameter in regular)
    curvatures = derive_curvatures(derivation) if is_smooth else {}
    shown = {
        pair: curvature
        for pair, curvature in curvatures.items()
        if curvature != 0
        and measure_size(curvature) <= _MAX_SIZE
        and not build_matrix_form(model, entries[pair])
    }
    if shown:
        derivatives = (
            apply_matrix_notation(Relation(_build_derivative(model, pair), -each), model)
            for pair, each in shown.items()
        )
        text: Sentence = "Differentiate the log-likelihood twice."
        yield Step("Second derivatives", text, tuple(derivatives), detail="steps")
    lines: list[Math] = []
    for pair, entry in entries.items():
        members: list[Math] = [_build_definition(model, pair, is_smooth)]
        if pair in shown and contains_any(shown[pair], [f.variable for f in model.likelihood]):
            members.append(Intermediate(Expectation(shown[pair])))
        if entry != 0 or pair in shown:
            lines += _build_entry_lines(model, name, pair, entries, members)
    subject = "The information in the whole sample"
    if len(entries) > 1 or isinstance(regular[0], Gather):
        subject = "Each entry of the information matrix of the whole sample"
    meaning = "minus the expected second derivative" if is_smooth else "the variance of the score"
    text = t"{subject} is {meaning}"
    if is_conditional(derivation):
        text += t", given the values on which each observation depends"
    else:
        text += describe_conditioning(find_components(derivation)[p] for p in regular)
    if information.withheld:
        text += t", with {list_variables(information.withheld)} taken as known"
    moments = list(dict.fromkeys(_iter_moments(model, entries, is_smooth)))
    if 0 < len(moments) <= _MAX_MOMENT_COUNT:
        text += t". Use {list_phrases(apply_matrix_notation(m, model) for m in moments)}"
    if any(entry == 0 and pair not in shown for pair, entry in entries.items()):
        text += t". The entries that are not listed are zero"
    yield Step("Fisher information", t"{text}.", tuple(lines))


def _build_derivative(model: Model, pair: Pair) -> Math:
    row, column = pair
    return Derivative(ELL, row, 2, bool(model.parameters[1:]), None if row == column else column)


def _build_definition(model: Model, pair: Pair, is_smooth: bool) -> Math:
    if is_smooth:
        return Product(-1, Expectation(_build_derivative(model, pair)))
    scores = [
        Derivative(ELL, p, is_partial=bool(model.parameters[1:])) for p in dict.fromkeys(pair)
    ]
    return Call(Word("Cov" if scores[1:] else "Var"), *scores)


def _iter_moments(model: Model, entries: Mapping[Pair, Expr], is_smooth: bool) -> Iterator[Math]:
    """Yield the expectation of each function of one observation that the information needs."""
    expectations = Expectations(model)
    assumptions = expectations.assumptions
    for factor in model.likelihood:
        log_density = take_log(split_inner_plates(factor)[0], assumptions)
        functions: list[Any] = []
        for row, column in entries if contains_any(log_density, model.parameters) else ():
            with suppress(DeriveError):
                score = differentiate(log_density, row)
                integrand = (
                    differentiate(score, column)
                    if is_smooth
                    else score * differentiate(log_density, column)
                )
                functions += separate(integrand, {factor.variable}, assumptions, expand=False)
        for function in sorted({*functions} - {S.One}, key=lambda f: (measure_size(f), str(f))):
            with suppress(NoClosedFormError):
                value = expectations.compute_under(factor, function)
                yield Relation(Expectation(function), simplify_for_display(value))


def _build_entry_lines(
    model: Model,
    name: Symbol,
    pair: Pair,
    entries: Mapping[Pair, Expr],
    members: list[Math],
    is_expected: bool = True,
) -> list[Math]:
    """Return the chain from `members` to an entry, or the block of a vector in matrix form."""
    (row, column), entry = pair, entries[pair]
    if get_name(row) == get_name(column) and (form := build_matrix_form(model, entry)):
        vector, (scale, matrix, definition) = WholeArray(row), form
        left = Call(name, vector) if len(entries) == 1 else Subscripted(name, Items(vector, vector))
        hessian = Gradient(ELL, vector, 2)
        start = Product(-1, Expectation(hessian) if is_expected else hessian)
        return [
            Chain(left, (start, Product(scale, matrix)), is_inline=True),
            *filter(None, [definition]),
        ]
    if entry.has(LinearSolve):
        return []
    is_scalar = len(entries) == 1 and row == column
    left = Call(name, row) if is_scalar else Subscripted(name, Items(row, column))
    value = simplify_for_display(entry, model.parameters)
    return [apply_matrix_notation(Chain(left, (*members, value), is_inline=True), model)]


def _explain_observed(derivation: Derivation, precision: Precision) -> Step:
    model, information = derivation.model, precision.information
    entries = dict(precision.entries)
    if not precision.is_rejected:
        for pair, curvature in derive_curvatures(derivation).items():
            if pair in entries or measure_size(curvature) <= _MAX_SIZE:
                entries[pair] = choose_shortest(curvature, entries.get(pair, curvature))
    text = "The observed information is minus the second derivative of the log-likelihood."
    drawn = [factor.variable for factor in model.likelihood]
    if model.data and precision.entries and not contains_any(Basic(*entries.values()), drawn):
        text += " It holds no random data, so it is the expected information too."
    else:
        text += " We use it in place of its expectation."
    if model.references:
        text += " The entries at a reference level are fixed, and have no row in it."
    name, lines = name_matrix(model, information), list[Math]()
    for pair in entries:
        start = Product(-1, _build_derivative(model, pair))
        lines += _build_entry_lines(model, name, pair, entries, [start], is_expected=False)
    return Step("Observed information", text, tuple(lines))
