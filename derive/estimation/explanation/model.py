"""The step that says how the model was read."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from sympy import Basic, Symbol

from derive.algebra.labels import get_label
from derive.derivation import Step
from derive.display import (
    DOTS,
    Interval,
    Items,
    Math,
    Membership,
    RealSpace,
    Relation,
    Sentence,
    SumOver,
    Transpose,
    WholeArray,
    join_sentences,
    list_phrases,
)
from derive.distributions.combinators import IntervalCensored
from derive.estimation.explanation.common import find_count_total, list_variables
from derive.ir.axes import Axis
from derive.ir.domains import REAL
from derive.ir.reductions import Reduce, ReduceProduct, ReduceSum
from derive.ir.variables import Gather, contains_any, get_name, iter_references
from derive.models.model import PLACEHOLDER, Factor, Model


def explain_model(model: Model, takes_codes: bool = False) -> Step:
    """With `takes_codes`, users pass each label as the position of its level."""
    sentences = [
        _describe_sample(list(factors), () if model.has_single_observation else axes)
        for axes, factors in groupby(model.likelihood, _get_repeated_axes)
    ]
    if total := find_count_total(model):
        counts = model.likelihood[0].variable
        sentences.append(t"The total count is {Relation(total, SumOver(counts, counts.axes[0]))}.")
    sentences += _describe_labels(model)
    if takes_codes and _find_labels(model):
        sentences.append("In data, the labels count from 0.")
    sentences += map(_describe_prior, model.priors)
    estimated = (
        t"{'each ' * _is_indexed_by_label(p, model)}{_describe_parameter(p, model)}"
        for p in model.parameters
    )
    goal = t"We estimate {list_phrases(estimated)}"
    if required := [r for r in model.requirements if contains_any(r, model.parameters)]:
        goal += t", subject to {list_phrases(required)}"
    if model.constants:
        verb = "are" if model.constants[1:] else "is"
        goal += t"; {list_variables(model.constants)} {verb} known"
    text = join_sentences([*sentences, t"{goal}.", _describe_shapes(model)])
    return Step("Model", text, tuple(factor.statement for factor in model.factors))


def _get_repeated_axes(factor: Factor) -> tuple[Axis, ...]:
    """Return the plates of `factor`, outermost first and without their selections."""
    if factor.plate is None:
        return ()
    plate, *inner = (each.parent for each in factor.plates)
    return (*filter(None, [plate.outer]), plate, *inner)


def _describe_sample(factors: Sequence[Factor], axes: tuple[Axis, ...]) -> Sentence:
    if factors[0].variable == PLACEHOLDER:
        return t"The data are {factors[0].reading}."
    clauses = (
        t"{WholeArray(_get_subject(f), f.distribution.event_axes if axes else None)} is {f.reading}"
        for f in factors
    )
    statement = t"{join_sentences(clauses, ', and ' if len(factors) == 2 else '; ')}."
    return t"For {list_phrases(map(_build_range, axes))}, {statement}" if axes else statement


def _build_range(axis: Axis) -> Math:
    size = Gather("n", axis.outer) if axis.outer else axis.size
    return Relation(Symbol(axis.letter), Items(1, DOTS, size))


def _describe_prior(factor: Factor) -> Sentence:
    if factor.plate is None:
        return t"The prior of {WholeArray(factor.variable)} is {factor.reading}."
    entry = WholeArray(factor.variable, factor.distribution.event_axes)
    return t"Each {entry}, a priori, is {factor.reading}."


def _find_labels(model: Model) -> dict[Gather, Axis]:
    """Return the data that are categories or subscripts, each with the axis of its levels."""
    labels = dict(model.labels)
    declared = {get_name(each): each for each in model.symbols + model.latents}
    for factor in model.likelihood:
        for product in factor.density.atoms(ReduceProduct):
            if label := get_label(product.body.as_base_exp()[1], product.axis):
                labels.setdefault(declared[label.base], product.axis)
        for entry in sorted(iter_references(factor.density), key=str):
            for label in entry.labels:
                axis = declared[entry.base].subscripts[entry.subscripts.index(label)]
                labels.setdefault(declared[label.base], axis)
    return labels


def _describe_labels(model: Model) -> Iterator[Sentence]:
    """Yield what each label is, and how many levels it has."""
    for label, axis in _find_labels(model).items():
        rows = label.axes[0]
        if rows.outer and rows.outer.letter == label.base:
            total = Relation(rows.size, ReduceSum(Gather("n", rows.outer), rows.outer))
            yield t"The {axis.size} groups have {total} observations in all."
        elif label not in model.labels and model.get_domain(label).members:
            values = Membership(axis, model.get_domain(label))
            yield t"The label {label} has the levels {values}."
        else:
            yield t"The label {label} has {axis.size} levels, numbered {_build_range(axis)}."


def _is_indexed_by_label(array: Symbol, model: Model) -> bool:
    entries = (*iter_references(factor.density) for factor in model.likelihood)
    return any(e.base == get_name(array) and e.subscripts[0] in e.labels for e in entries)


def _describe_parameter(parameter: Symbol, model: Model) -> Math:
    domain = model.get_domain(parameter)
    is_tied = parameter in model.simplexes + model.covariances
    is_by_level = _is_indexed_by_label(parameter, model)
    if is_tied and is_by_level:
        return WholeArray(parameter, parameter.axes[-1 - (parameter in model.covariances) :])
    if is_tied or (isinstance(parameter, Gather) and not is_by_level):
        return WholeArray(parameter)
    if domain == REAL:
        return WholeArray(parameter, _get_vector_axes(model))
    if domain.bounded_below and domain.bounded_above and not domain.discrete:
        return Relation(parameter, Interval(domain), "in")
    return Membership(parameter, domain)


def _get_vector_axes(model: Model) -> tuple[Axis, ...]:
    """Return the axes of data matrices along which the pages use vector notation."""
    parts = Basic(*(factor.density for factor in model.likelihood)).atoms(Reduce)
    bound = {*part.binds for part in parts if not isinstance(part, ReduceProduct)}
    return tuple(a.axes[1] for a in model.data if len(a.axes) == 2 and a.axes[1] in bound)


def _describe_shapes(model: Model) -> Sentence:
    """Return the shape of each array, if the model is written in vectors."""
    vector_axes = _get_vector_axes(model)
    matrices = [a for a in model.data if len(a.axes) == 2 and a.axes[1] in vector_axes]
    if not matrices:
        return ""
    spaces = []
    for array in (s for s in model.symbols if isinstance(s, Gather) and s not in model.labels):
        is_by_level = array.axes[1:] and _is_indexed_by_label(array, model)
        axes = array.axes[1:] if is_by_level else array.axes
        spaces.append(Relation(WholeArray(array, axes), RealSpace(axes), "in"))
    rows = [
        t"{Transpose(WholeArray(m, m.axes[1:]))} is row {m.axes[0]} of {WholeArray(m)}"
        for m in matrices
    ]
    rows += (
        t"{WholeArray(p, p.axes[:1])} is column {p.axes[1]} of {WholeArray(p)}"
        for p in model.parameters
        if isinstance(p, Gather) and len(p.axes) == 2 and p not in model.covariances
        if p.axes[0] in vector_axes
    )
    return (
        t"The shapes are {join_sentences(spaces, ', ')}. "
        t"Vectors are columns, and {list_phrases(rows)}."
    )


def _get_subject(factor: Factor) -> Any:
    """Return the drawn variable. That of an interval-censored factor is only in its statement."""
    if isinstance(factor.distribution, IntervalCensored) and isinstance(factor.statement, Relation):
        return factor.statement.left if not factor.plates[0].selections else factor.variable
    return factor.variable
