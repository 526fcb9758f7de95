"""Other estimators that a wrong answer often is, each with its name."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sympy import Expr, Symbol, exp, log, powdenest, sqrt

from derive import inference
from derive.algebra.array_evaluation import EvaluationError, get_indices
from derive.algebra.rational import combine_fractions
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.estimation.estimator import derive_estimator
from derive.fitting.answers.datasets import Dataset
from derive.fitting.answers.evaluation import Reference, evaluate_on
from derive.inference.moment_matching.estimator import derive_moment_estimator
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any, get_name
from derive.models.model import Factor, Model
from derive.models.variable import Role
from derive.printing.text import format_text

type Values = Mapping[str, Any]
# From a data set and the derived estimates to the alternative estimates, if they exist.
type Alternative = tuple[str, Callable[[Dataset, Values], Values | None]]


def iter_alternatives(derivation: Derivation, target: Expr) -> Iterator[Alternative]:
    """Yield the alternatives for the parameters in `target`, cheapest first."""
    model = derivation.model
    parameters = [each for each in model.parameters if contains_any(target, {each})]
    prefix = "" if target in parameters else "based on "
    for parameter in parameters:
        for name, formula in _iter_reparameterizations(model, parameter, target):
            yield name, partial(_apply_formula, model, parameter, formula)
        for source in (_iter_unbiased, _iter_posterior_means):
            with suppress(DeriveError):
                for name, formula in source(derivation, parameter):
                    yield prefix + name, partial(_apply_formula, model, parameter, formula)
    for name, derive in _iter_other_methods(model):
        with suppress(DeriveError):
            if (other := derive()).stages:
                yield prefix + name, partial(_apply_reference, Reference(other))


def _apply_formula(
    model: Model, parameter: Symbol, formula: Expr, dataset: Dataset, estimates: Values
) -> Values | None:
    try:
        value = evaluate_on(formula, get_indices(parameter), model, dataset, estimates)
    except EvaluationError:
        return None
    return {**estimates, get_name(parameter): value}


def _apply_reference(reference: Reference, dataset: Dataset, estimates: Values) -> Values | None:
    names = set(map(get_name, reference.derivation.model.symbols))
    values = {name: value for name, value in dataset.values.items() if name in names}
    other = reference.estimate(replace(dataset, values=values))
    is_finite = other and all(np.isfinite(value).all() for value in other.values.values())
    return {**estimates, **other.values} if other and is_finite else None


def _iter_reparameterizations(
    model: Model, parameter: Symbol, target: Expr
) -> Iterator[tuple[str, Expr]]:
    p = parameter
    for formula in (1 / p, sqrt(p), p**2, 1 - p, 1 / sqrt(p), p**-2, log(p), exp(p)):
        estimated = powdenest(target.xreplace({p: formula}), force=True)
        yield format_text(t"the estimate of {estimated}, another parameterization"), formula
    if target != p:
        return
    yield "the estimate with the opposite sign", -p
    for other in model.parameters:
        if other != p and get_free_axes(other) == get_free_axes(p):
            yield format_text(t"the estimate of {other}"), other


def _iter_unbiased(derivation: Derivation, parameter: Symbol) -> Iterator[tuple[str, Expr]]:
    """Yield the estimate with its bias removed, where the bias is linear in the parameter."""
    model = derivation.model
    normals = [factor for factor in model.likelihood if factor.is_gaussian]
    spreads = [[*factor.arguments.values()][-1] for factor in normals]
    is_variance = parameter in spreads or parameter in model.covariances
    is_deviation = parameter**2 in spreads
    if model.priors:
        return
    bias = inference.derive_accuracy(derivation).bias.get(parameter)
    if bias is not None and bias != 0 and not is_deviation:
        name = "the unbiased variance" if is_variance else "the bias-corrected estimator"
        factor = combine_fractions(1 + bias / parameter)
        if not contains_any(factor, model.parameters):
            yield name, parameter / factor
        elif not contains_any(bias, model.parameters):
            yield name, parameter - bias
    if (is_variance or is_deviation) and normals and normals[0].plate:
        size = normals[0].plate.parent.size
        ratio = size / (size - 1)
        kind = "standard deviation" if is_deviation else "variance"
        formula = parameter * (sqrt(ratio) if is_deviation else ratio)
        yield format_text(t"the sample {kind} with the divisor {size - 1}"), formula


def _iter_posterior_means(derivation: Derivation, parameter: Symbol) -> Iterator[tuple[str, Expr]]:
    if posterior := inference.derive_posterior(derivation).conditionals.get(parameter):
        yield "the posterior mean", posterior.mean


def _iter_other_methods(model: Model) -> Iterator[tuple[str, Callable[[], Derivation]]]:
    if model.method == "mle":
        yield "the method-of-moments estimator", partial(derive_moment_estimator, model)
    if model.priors:
        used = [c for c in model.constants if any(_uses(f, c) for f in model.likelihood)]
        plain = replace(model.replace_variables(Role.CONSTANT, used), priors=(), method="mle")
        yield (
            "the maximum-likelihood estimator, which omits the prior",
            partial(derive_estimator, plain),
        )


def _uses(factor: Factor, symbol: Symbol) -> bool:
    parts = (factor.density, factor.support.low, factor.support.high)
    return any(contains_any(part, {symbol}) for part in parts)
