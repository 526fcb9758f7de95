"""The steps that carry stated numbers through a derivation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sympy import Basic, Expr, Float, Symbol
lazy import numpy as np

from derive.algebra.evaluation import evaluate_float
from derive.derivation import ClosedFormStage, Derivation, Step
from derive.display import (
    ELL,
    Bracketed,
    Items,
    Math,
    Relation,
    Sum,
    WholeArray,
    Word,
    list_phrases,
)
from derive.display.nodes import RelationOperator
from derive.errors import DeriveError, NoMaximum
from derive.estimation.explanation import closing, opening
from derive.estimation.expressions import inline_estimates
from derive.estimation.observations.instances import Instance
from derive.estimation.problem import add_hats
from derive.ir.variables import Gather, get_name
from derive.models.model import Model
from derive.printing.text import format_text

_SIGNIFICANT_DIGITS = 6


def merge_pages(general: Derivation, numeric: Derivation, instance: Instance) -> tuple[Step, ...]:
    """Return the opening of `general`, then the stated data, and from there on `numeric`."""
    model = general.model
    if model.observed_data:
        shared = ["Model", "Likelihood"]
        density = instance.model.likelihood[0].density
        operator: RelationOperator = "=" if instance.is_complete else "propto"
        line = Relation(opening.build_likelihood(model), density, operator)
    else:
        shared = ["Model", "Likelihood", "Log-likelihood"]
        constant = None if instance.is_complete else Word("const", "text")
        line = Relation(
            opening.apply_to_parameters(ELL, model), Sum(instance.log_likelihood, constant)
        )
    first = [step for step in general.page.steps if step.rule in shared]
    text = t"Put in {list_phrases(iter_stated_values(model))}."
    if model.has_single_observation:  # A product over one observation says nothing.
        first, text = first[:1], t"The likelihood is the probability of the data. {text}"
    rest = (step for step in numeric.page.steps if step.rule not in shared)
    return (*first, Step("Data", text, (line,)), *rest)


def iter_stated_values(model: Model) -> Iterator[Math]:
    for array in (each for each in model.data if each.base in model.observed_data):
        rows = model.observed_data[array.base]
        yield Relation(WholeArray(array), _build_list(rows[0] if len(rows) == 1 else rows))
    for statistic, value in model.observed_statistics.items():
        yield Relation(statistic, _as_decimal(value) if _is_exact_decimal(value) else value)


def _build_list(values: Any) -> Math:
    if isinstance(values, Sequence):
        return Bracketed(Items(*map(_build_list, values)))
    return _as_decimal(values) if isinstance(values, float) or _is_exact_decimal(values) else values


def _as_decimal(value: Expr | float) -> Expr:
    return Float(f"{float(value):.{_SIGNIFICANT_DIGITS}g}")


def build_decimal_relation(name: Math, value: float) -> Relation:
    """Return `name` = `value`, with ≈ if the printed digits are rounded."""
    return Relation(name, _as_decimal(value), "=" if _is_short_decimal(value) else "approx")


def _is_exact_decimal(value: Expr) -> bool:
    """Return whether `value` is a fraction that a short decimal gives exactly."""
    return bool(value.is_Rational and not value.is_Integer and _is_short_decimal(float(value)))


def _is_short_decimal(value: float) -> bool:
    return math.isclose(float(f"{value:.{_SIGNIFICANT_DIGITS}g}"), value, rel_tol=1e-14)


def evaluate_results(derivation: Derivation) -> Derivation:
    """Return a derivation without data with its closed forms as numbers, and its conditions tested.

    Raises `DeriveError` or `NoMaximum` if a condition fails.
    """
    model, values = derivation.model, inline_estimates(derivation)
    if derivation.form != "closed" or any(value.free_symbols for value in values.values()):
        return derivation
    numbers = {parameter: evaluate_float(value, {}) for parameter, value in values.items()}
    failed = [c for c in derivation.conditions if evaluate_float(c.holds, numbers) != 1]
    for condition in (each for each in failed if each.kind != "unique"):
        if condition.kind == "exists":
            raise NoMaximum(format_text(t"no maximum: {condition.otherwise}"))
        raise DeriveError(format_text(condition.otherwise))
    if any(isinstance(s, ClosedFormStage) and s.between for s in derivation.stages):
        return derivation
    values |= {symbol: value.xreplace(values) for symbol, value in model.implied.items()}
    results = tuple(_build_result(symbol, value, model) for symbol, value in values.items())
    steps: list[Step] = []
    for step in derivation.page.steps:
        if step.rule == "Result":
            steps += closing.explain_results(model, results, failed, is_closed=True)
        elif step.rule != "Conditions":
            steps.append(step)
    return replace(derivation, page=replace(derivation.page, steps=tuple(steps)), results=results)


def _build_result(parameter: Symbol, value: Basic, model: Model) -> Math:
    value = value.doit()
    shown: Math = value
    if not value.is_Integer:
        operator: RelationOperator = "=" if _is_exact_decimal(value) else "approx"
        shown = Relation(value, _as_decimal(evaluate_float(value, {})), operator)
    return add_hats(Relation(parameter, shown), model, parameter)


def explain_estimates(model: Model, estimates: Mapping[str, Any], is_unique: bool) -> Step:
    """Return the step that gives `estimates`, which were computed from the stated data."""
    lines = []
    for parameter in model.parameters:
        value = estimates[get_name(parameter)]
        shown = _build_list(value.tolist() if isinstance(parameter, Gather) else float(value))
        is_exact = all(_is_short_decimal(each) for each in np.ravel(value))
        relation = Relation(WholeArray(parameter), shown, "=" if is_exact else "approx")
        lines.append(add_hats(relation, model))
    stated = list(iter_stated_values(model))
    text = (
        t"For {list_phrases(stated)}, that gives" if stated else t"Solved numerically, that gives"
    )
    if not is_unique:
        text += t", as one of several maxima,"
    return Step("Estimate", text, tuple(lines), boxed=True)
