"""Reads an objective as a linear regression, and projects single coefficients out of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from sympy import Add, Expr, Mul, S, Symbol, sqrt

from derive.algebra.curvature import is_affine
from derive.algebra.differentiation import differentiate
from derive.algebra.rational import combine_fractions
from derive.algebra.sums import make_mean, make_sum, map_sums
from derive.derivation import ClosedFormStage
from derive.estimation.analysis.conditions import NotApplicableError
from derive.estimation.problem import Problem
from derive.estimation.strategies.arrays.squares import (
    Square,
    find_squares,
    get_centre,
    is_unconstrained,
)
from derive.ir.axes import Axis, Selection
from derive.ir.reductions import ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather, contains_any

# Each projection doubles the size of the expressions that follow it.
_MAX_PROJECTIONS = 4


@dataclass(frozen=True)
class Penalty:
    """size · (b − centre)², in the units of the sum of squares. A `metric` is a covariance."""

    size: Expr = S.Zero
    centre: Expr = S.Zero
    metric: Gather | None = None


@dataclass(frozen=True)
class Term:
    """The part of the mean that one parameter gives: `column` times its entry."""

    parameter: Symbol
    column: Expr
    features: Axis | None  # The axis of the inner product, if the parameter is a vector.
    label: Gather | None  # The label that selects the entry, if there is one for each level.
    penalty: Penalty = Penalty()

    @property
    def is_penalized(self) -> bool:
        return bool(self.penalty.size != 0)

    def multiply(self, column: Expr, value: Expr) -> Expr:
        """Return `column` times `value`, summed over the features."""
        return ReduceSum(column * value, self.features) if self.features else column * value


@dataclass(frozen=True)
class Regression:
    """Maximize −½ scale · [Σ weight · (target − the terms)² + the penalties]."""

    rows: Axis
    target: Expr
    terms: tuple[Term, ...]  # Level effects, then scalars, then vectors.
    weight: Expr
    scale: Expr
    outputs: Axis | None  # If set, the target and every parameter also vary along it.
    row_covariance: Gather | None
    output_covariance: Gather | None


class Projection(NamedTuple):
    """The first term of a regression in terms of the others, and the regression that is left."""

    stage: ClosedFormStage
    rows: Axis  # Those that determine one entry.
    remainder: Regression


def read_regression(problem: Problem, vector: Gather) -> Regression:
    """Return the regression in which `vector` multiplies a matrix, or decline."""
    responses = [factor.variable for factor in problem.model.likelihood]
    squares = find_squares(problem.objective, {vector}, problem)
    fits = [square for square in squares if contains_any(square.residual, responses)]
    if len(fits) != 1:
        raise NotApplicableError
    (fit,) = fits
    rows, outputs = _find_axes(fit, vector)
    block = [unknown for unknown in problem.unknowns if contains_any(fit.residual, {unknown})]
    referenced = {reference.parameter.base for reference in problem.model.references}
    if not is_affine(fit.residual, block) or not all(is_unconstrained(problem, p) for p in block):
        raise NotApplicableError
    if any(isinstance(each, Gather) and each.base in referenced for each in block):
        raise NotApplicableError
    entries = {each: _find_entry(fit.residual, each) for each in block}
    is_negated = not differentiate(fit.residual, vector).could_extract_minus_sign()
    residual = -fit.residual if is_negated else fit.residual
    weight = Mul(*(f for f in Mul.make_args(fit.precision) if rows in get_free_axes(f)))
    scale = fit.precision / weight
    priors = [square for square in find_squares(problem.objective, block, problem) if square != fit]
    penalties = dict(_read_penalty(square, block, scale) for square in priors)
    if len(penalties) != len(priors):
        raise NotApplicableError
    terms = [_read_term(residual, *pair, rows, outputs, penalties) for pair in entries.items()]
    target = residual.xreplace(dict.fromkeys(entries.values(), S.Zero))
    has_row_covariance = fit.metric is not None and fit.metric.axes[0] == rows
    regression = Regression(
        rows,
        map_sums(target, lambda part: S.Zero if part.body is S.Zero else part),
        tuple(sorted(terms, key=lambda term: (bool(term.features), not term.label))),
        weight,
        scale,
        outputs,
        fit.metric if has_row_covariance else None,
        None if has_row_covariance else fit.metric,
    )
    if not _has_closed_form(regression, problem):
        raise NotApplicableError
    return regression


def _find_axes(fit: Square, vector: Gather) -> tuple[Axis, Axis | None]:
    """Return the axis of the rows, and that of the outputs if `vector` has one."""
    axes = (*fit.axes, *(fit.metric.axes[:1] if fit.metric else ()))
    rows = [axis for axis in axes if axis not in vector.axes]
    outputs = [axis for axis in axes if axis in vector.axes]
    if len(rows) != 1 or outputs[1:] or len(vector.axes) != 1 + len(outputs):
        raise NotApplicableError
    return rows[0], next(iter(outputs), None)


def _find_entry(residual: Expr, parameter: Symbol) -> Symbol:
    """Return the one reference to `parameter` in `residual`."""
    entry, *others = (each for each in residual.atoms(Symbol) if contains_any(each, {parameter}))
    if others:
        raise NotApplicableError
    return entry


def _read_term(
    residual: Expr,
    parameter: Symbol,
    entry: Symbol,
    rows: Axis,
    outputs: Axis | None,
    penalties: Mapping[Symbol, Penalty],
) -> Term:
    axes = [axis for axis in get_free_axes(parameter) if axis != outputs]
    if axes[1:] or (outputs and outputs not in get_free_axes(parameter)):
        raise NotApplicableError
    label = entry.labels[0] if entry != parameter and entry.labels else None
    if label and not (axes and entry == reindex(parameter, axes[0], label)):
        raise NotApplicableError
    features = axes[0] if axes and not label else None
    column = -differentiate(residual, entry if label else parameter)
    column_axes = get_free_axes(column)
    if (label and label.free_axes != {rows}) or not column_axes <= {rows, features}:
        raise NotApplicableError
    if features and column_axes != {rows, features}:
        raise NotApplicableError
    return Term(parameter, column, features, label, penalties.get(parameter, Penalty()))


def _read_penalty(square: Square, block: list[Symbol], scale: Expr) -> tuple[Symbol, Penalty]:
    parameter, *others = (each for each in block if contains_any(square.residual, {each}))
    axes = {*square.axes, *(square.metric.axes[:1] if square.metric else ())}
    if others or axes != get_free_axes(parameter):
        raise NotApplicableError
    size = combine_fractions(square.precision / scale)
    return parameter, Penalty(size, get_centre(square, parameter), square.metric)


def _has_closed_form(regression: Regression, problem: Problem) -> bool:
    terms = regression.terms
    penalties = [term.penalty for term in terms if term.is_penalized]
    priors = [*(penalty.size, penalty.centre) for penalty in penalties]
    metrics = [regression.row_covariance, *(penalty.metric for penalty in penalties)]
    inputs = [regression.weight, regression.target, *priors, *filter(None, metrics)]
    if any(contains_any(part, problem.unknowns) for part in inputs):
        return False
    singles = [term for term in terms if not term.features]
    labels = {(t.label, get_free_axes(t.parameter)) for t in terms if t.label}
    if len(singles) > _MAX_PROJECTIONS or len(labels) > 1 or len(singles) == len(terms):
        return False
    if any(term.penalty.metric for term in singles):
        return False
    if regression.row_covariance and (labels or regression.weight != 1):
        return False
    if regression.outputs is None:
        return True
    # The outputs must have one design and one penalty, and be coupled by nothing else.
    shared = (regression.weight, *priors)
    if any(metrics) or (regression.output_covariance and penalties):
        return False
    return not any(regression.outputs in get_free_axes(part) for part in shared)


def project_first_term(regression: Regression) -> Projection:
    """Maximize over the first term, a scalar or a level effect. That centres the data, within
    levels if it has a label, which also keeps the digits of data far from zero."""
    term, *others = regression.terms
    rows, weight, column, penalty = regression.rows, regression.weight, term.column, term.penalty
    subset, level = rows, None
    if term.label:
        (level,) = get_free_axes(term.parameter) - {regression.outputs}
        subset = rows.select(Selection(reindex(term.label, rows, rows.parent), level, level))
    length = make_sum(reindex(weight * column**2, rows, subset), subset)
    is_level_mean = level is not None and weight == column == 1 and not term.is_penalized

    def gather(values: Expr) -> Expr:
        return reindex(values, level, term.label) if level and term.label else values

    def compute_overlap(values: Expr) -> Expr:
        body = reindex(weight * column * values, rows, subset)
        return make_mean(body, subset) if is_level_mean else ReduceSum(body, subset)

    def residualize(values: Expr) -> Expr:
        # Under a prior, removing this fraction of the projection leaves the same sum of squares.
        fraction = 1 - sqrt(penalty.size / (length + penalty.size))
        return values - column * gather(fraction * compute_overlap(values) / divisor)

    divisor = S.One if is_level_mean else length
    target = regression.target - gather(penalty.centre) * column
    explained = Add(*(t.multiply(compute_overlap(t.column), t.parameter) for t in others))
    value = penalty.centre + (compute_overlap(target) - explained) / (divisor + penalty.size)
    remainder = replace(
        regression,
        target=residualize(target),
        terms=tuple(replace(other, column=residualize(other.column)) for other in others),
    )
    return Projection(ClosedFormStage(term.parameter, value), subset, remainder)
