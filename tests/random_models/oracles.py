"""Numerical checks of derive's results. Each returns a status and a description of the evidence."""

from enum import StrEnum
from itertools import product
from typing import NamedTuple

import numpy as np
import sympy

from .derivatives import (
    are_matrices_close,
    compute_expected_information,
    compute_jacobian,
    compute_observed_information,
)
from .optimization import (
    compute_distance,
    is_divergent,
    is_singular,
    maximize,
    maximize_near_bounds,
    maximize_with_restarts,
)

_OBJECTIVE_TOLERANCE = 1e-5
_TIE_TOLERANCE = 1e-10
_INFORMATION_TOLERANCE = 0.02


class Status(StrEnum):
    """In increasing order of severity."""

    AGREED = "agreed"
    UNDECIDED = "undecided"
    REFUSED = "refused"
    DISAGREED = "disagreed"


class CheckResult(NamedTuple):
    status: Status
    detail: str = ""


AGREED = CheckResult(Status.AGREED)


def _disagree(detail):
    return CheckResult(Status.DISAGREED, detail)


def _abstain(detail):
    return CheckResult(Status.UNDECIDED, detail)


def _describe_point(model, point):
    return f"{model.compute_objective(point):.10g} at {model.unflatten(point)}"


def check_estimate(model, estimate, guarantee, reference):
    """The estimate is feasible, and the `reference` optimum is no higher.

    Without a global guarantee, derive may ignore a singularity of the likelihood.
    """
    value = model.compute_objective(estimate)
    if not np.isfinite(value):
        return _disagree(f"the objective is {_describe_point(model, estimate)}")
    for parameter, entry in zip(model.entries, estimate, strict=True):
        if parameter.is_integer and not entry.is_integer():
            return _disagree(f"the integer {parameter.name} is estimated as {entry}")
        if not parameter.is_closed and min(entry - parameter.low, parameter.high - entry) < 1e-14:
            return _disagree(f"the estimate {model.unflatten(estimate)} is on an open bound")
    if reference.value < value - _OBJECTIVE_TOLERANCE:
        reference = maximize(model, center=estimate)
    if reference.value <= value + _OBJECTIVE_TOLERANCE:
        return AGREED
    if guarantee != "global" and is_singular(model, reference.point):
        return _abstain("the objective is higher only near a singularity")
    return _disagree(
        f"the {guarantee} estimate has {_describe_point(model, estimate)}, "
        f"but the reference has {_describe_point(model, reference.point)}"
    )


def check_loglik(model, estimate, loglik):
    expected = model.compute_loglik(estimate)
    if np.isclose(loglik, expected, rtol=1e-7, atol=1e-6):
        return AGREED
    return _disagree(f"loglik is {loglik}, expected {expected}")


def check_uniqueness(model, estimate, is_unique, intervals, reference):
    """`intervals` is `fit.between`. A second maximum exists exactly if `is_unique` is False."""
    value = model.compute_objective(estimate)
    if reference.value > value + _OBJECTIVE_TOLERANCE:
        return _abstain("the estimate is not the global maximum")
    if is_unique:
        is_tie = abs(reference.value - value) < _TIE_TOLERANCE
        if is_tie and compute_distance(reference.point, estimate) > 0.02:
            return _disagree(
                f"unique is True with {_describe_point(model, estimate)}, "
                f"but the objective is also {_describe_point(model, reference.point)}"
            )
        return AGREED
    if len(estimate) == 1 and intervals:
        ((low, high),) = intervals.values()
        inset = 0 if model.entries[0].is_integer else 1e-3 * (high - low)
        values = model.compute_objective(np.array([[low + inset], [high - inset]]))
        if low < high and np.all(values > value - _OBJECTIVE_TOLERANCE):
            return AGREED
        return _disagree(f"the objective is not constant between {low} and {high}")
    for radius, center in (
        (0.02, estimate),
        (0.02, None),
        (0.3, None),
        (1, None),
        (1e-3, estimate),
    ):
        other = maximize(
            model,
            center=center,
            is_allowed=lambda points, radius=radius: compute_distance(points, estimate) > radius,
            generation_count=250,
        )
        if other.value > value - 1e-6 * min(radius, 0.1):
            return AGREED
    return _disagree(f"unique is False, but only {_describe_point(model, estimate)} is a maximum")


def check_no_maximum(model, reference):
    """The claim is false if an isolated finite point exceeds the objective near every bound."""
    if is_divergent(model, reference.point):
        return AGREED
    best = maximize_with_restarts(model)
    if is_divergent(model, best.point):
        return AGREED
    distant = maximize_with_restarts(
        model, center=best.point, is_allowed=lambda p: compute_distance(p, best.point) > 0.5
    )
    extreme = maximize_near_bounds(model, best.point)
    for other in (extreme, distant):
        if other.value > best.value - _OBJECTIVE_TOLERANCE and is_divergent(model, other.point):
            return AGREED
    if distant.value > best.value - _OBJECTIVE_TOLERANCE:
        return _abstain("the reference maximum is not isolated")
    return _disagree(f"the maximum is {_describe_point(model, best.point)}")


def check_unidentifiable(model):
    """The Jacobian of the family's arguments with respect to the parameters lacks full rank."""
    jacobian = compute_jacobian(
        lambda point: np.concatenate(model.evaluate_arguments(point)), model.true_point, 1e-5
    )
    rank = np.linalg.matrix_rank(jacobian, rtol=1e-7)
    if rank < len(jacobian):
        return AGREED
    return _disagree(f"reported as unidentifiable, but the Jacobian has full rank {rank}")


def check_information(model, information):
    """Compare `Estimator.information` with quadrature at the true point."""
    expected = compute_expected_information(model, model.true_point)
    if expected is None:
        return _abstain("no accurate quadrature for the information")
    actual = expected.copy()
    values = model.constants | model.unflatten(model.true_point) | {"n": model.row_count}
    entries = [(p.name, index) for p in model.parameters for index in np.ndindex(p.shape)]
    for (row, first), (column, second) in product(enumerate(entries), repeat=2):
        if (formula := information.get((first[0], second[0]))) is not None:
            # The free indices of a formula count from 1, in the order of the two parameters.
            letters = sorted({s.name for s in formula.free_symbols if s.is_Symbol} & set("klm"))
            indices = dict(zip(letters, np.add(first[1] + second[1], 1), strict=False))
            actual[row, column] = _evaluate(formula, indices | values, model.data)
    if are_matrices_close(actual, expected, _INFORMATION_TOLERANCE):
        return AGREED
    return _disagree(f"information is {actual.tolist()}, expected {expected.tolist()}")


def _evaluate(formula, values, columns):
    """Evaluate a SymPy formula whose sums run over all rows of `columns`."""

    def evaluate_rows(expression):
        entries = {}
        for entry in expression.atoms(sympy.Indexed):
            name, (index, *_) = entry.base.name, entry.indices
            if name in columns:
                entries[entry] = columns[name]
            else:
                entries[entry] = np.take(values[name], np.asarray(evaluate_rows(index), int) - 1)
        dummies = {entry: sympy.Dummy() for entry in entries}
        expression = expression.xreplace(dummies)
        expression = expression.replace(sympy.KroneckerDelta, sympy.Function("delta"))
        symbols = list(expression.free_symbols - set(dummies.values()))
        modules = [{"delta": lambda a, b: 1.0 * np.equal(a, b)}, "scipy"]
        arguments = [*symbols, *dummies.values()]
        function = sympy.lambdify(arguments, expression, modules, docstring_limit=0)
        return function(*(values[symbol.name] for symbol in symbols), *entries.values())

    def evaluate_sum(body, limits):
        return sympy.Float(np.broadcast_to(evaluate_rows(body), values["n"]).sum())

    return float(evaluate_rows(formula.replace(sympy.Sum, evaluate_sum)))


def check_stderr(model, estimate, stderr):
    """The standard errors invert the observed information or, for an MLE, the expected one.

    A parameter whose standard error is NaN may be treated as known. All may be NaN only if the
    maximum is not regular.
    """
    is_reported = ~np.isnan(stderr)
    fine, coarse = (compute_observed_information(model, estimate, step) for step in (1e-4, 4e-4))
    if not is_reported.any():
        informations = _iterate_informations(model, estimate, fine, coarse)
        is_regular = model.is_differentiable and all(
            each is not None and _is_well_conditioned(each) for each in informations
        )
        return _disagree("stderr is NaN at a regular maximum") if is_regular else AGREED
    candidates, is_decidable = [], True
    for information in _iterate_informations(model, estimate, fine, coarse):
        for mask in (np.ones_like(is_reported), is_reported):
            block = None if information is None else information[np.ix_(mask, mask)]
            if block is None or not _is_well_conditioned(block):
                is_decidable = False
                continue
            candidates.append(np.sqrt(np.linalg.inv(block).diagonal())[is_reported[mask]])
            if np.allclose(stderr[is_reported], candidates[-1], _INFORMATION_TOLERANCE, atol=0):
                return AGREED
    if not is_decidable:
        return _abstain("the numerical information is unavailable or ill-conditioned")
    return _disagree(
        f"stderr is {stderr}, expected one of {np.unique(candidates, axis=0).tolist()}"
    )


def _iterate_informations(model, estimate, fine, coarse):
    """Yield the observed information, with NaN in its inaccurate entries, then the expected."""
    scales = np.sqrt(np.abs(fine.diagonal()))
    yield np.where(np.abs(fine - coarse) < 1e-3 * np.outer(scales, scales), fine, np.nan)
    if not model.priors:
        yield compute_expected_information(model, estimate)


def _is_well_conditioned(information):
    if not np.isfinite(information).all() or information.diagonal().min() < 1e-3:
        return False
    scales = np.sqrt(information.diagonal())
    return np.linalg.eigvalsh(information / np.outer(scales, scales)).min() > 1e-4


def check_loss_value(model, value):
    """The loss at the true point is the negative objective over the number of rows."""
    expected = -model.compute_objective(model.true_point) / model.row_count
    if np.isclose(value, expected, rtol=1e-8, atol=1e-9):
        return AGREED
    return _disagree(f"loss is {value}, expected {expected}")


def check_loss_gradient(model, gradient):
    fine, coarse = (
        -compute_jacobian(model.compute_objective, model.true_point, step) / model.row_count
        for step in (1e-6, 1e-5)
    )
    if not (np.isfinite(fine).all() and np.allclose(fine, coarse, rtol=1e-5, atol=1e-6)):
        return _abstain("finite differences do not converge")
    if np.allclose(gradient, fine, rtol=1e-4, atol=1e-5):
        return AGREED
    return _disagree(f"loss gradient is {gradient}, expected {fine}")
