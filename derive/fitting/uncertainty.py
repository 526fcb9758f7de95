"""Standard errors, from the information at the estimate."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, NamedTuple

import numpy as np
from sympy import And, Basic, Expr, Float, Ge, Le, S, Symbol

from derive.algebra.assumptions import get_slack
from derive.algebra.differentiation import differentiate
from derive.algebra.rewrites.formulas import stabilize
from derive.codegen.lowering.optimization.derivatives import compute_derivatives, make_second_entry
from derive.codegen.lowering.optimization.zero_rows import guard_zero_divisors, mark_zero_rows
from derive.derivation import Derivation
from derive.estimation.objective import collect_assumptions
from derive.fitting.extended_precision import (
    InversionError,
    PreciseInformation,
    PrecisionUnavailableError,
)
from derive.fitting.groups import Function
from derive.fitting.regularity import NOT_REGULAR, derive_regular_information
from derive.inference import Information
from derive.ir.functions import Indicator
from derive.ir.reductions import ReduceMax, ReduceSum
from derive.ir.substitution import get_free_axes, reindex
from derive.ir.variables import Gather, contains_any, get_name
from derive.models.model import Model
from derive.printing.text import format_text
from derive.runtime.checks import Array
from derive.runtime.inputs import Stack
from derive.runtime.optimize.hessians import fill_symmetric

# Inversion in float64 has a relative error of about 1e-16 over the least scaled eigenvalue.
_MIN_ACCURATE_EIGENVALUE = 1e-10
_MIN_USABLE_EIGENVALUE = 1e-13
ACTIVE_SLACK = 1e-4  # In standard errors.
ON_BOUND = "the estimate is on an end of its range"
ON_CONSTRAINT = "the estimate is on the boundary of a constraint"


class _Covariance(NamedTuple):
    factor: Array  # F, where F Fᵀ is the covariance. It has the root of its condition number.
    slices: dict[str, slice]  # The rows of each regular parameter.
    reasons: Array  # For each row, why its variance is NaN, or None.


class StandardErrors:
    """Takes the arguments of `Functions.compute_loglik`, and returns each standard error or NaN."""

    def __init__(
        self, derivation: Derivation, evaluator: Callable[[dict[str, Expr]], Function]
    ) -> None:
        self._derivation = derivation
        model, (known, validity) = derivation.model, derive_regular_information(derivation)
        self._withheld = {get_name(each): format_text(why) for each, why in known.withheld.items()}
        self._regular = sorted(known.regular, key=lambda each: isinstance(each, Gather))
        self._precise = PreciseInformation(derivation, self._regular, known.expected)
        triangle = _build_upper_triangle(derivation, known, self._regular)
        if any(_may_be_blank(each, model) for each in model.requirements):
            triangle = (guard_zero_divisors(entry, model.parameters) for entry in triangle)
        exprs = {f"entry {k}": entry for k, entry in enumerate(triangle)}
        self._entries = list(exprs)
        exprs |= {f"variance {get_name(each)}": value for each, value in known.variances.items()}
        for each in (*self._regular, *known.variances):
            inside = And(*model.get_domain(each).interior.build_relations(each))
            exprs[f"near {get_name(each)}"] = build_proximity(model, each)
            exprs[f"inside {get_name(each)}"] = Indicator(inside)
        self._evaluate = evaluator(exprs | {"is valid": validity})

    def __call__(self, weights: Any, /, **values: Any) -> dict[str, Array]:
        found, shapes = self._evaluate(weights, **values), self._get_shapes(values)
        variances = {
            name: np.where(found.get(f"inside {name}", 0), found.get(f"variance {name}", 0), np.nan)
            for name in shapes
        }
        if self._regular:
            factor, slices, _ = self._compute_covariance(found, weights, values)
            diagonal = (factor**2).sum(axis=-1)
            variances |= {
                name: diagonal[..., at].reshape(shapes[name]) for name, at in slices.items()
            }
        return {name: np.sqrt(variances[name]) + np.zeros(shape) for name, shape in shapes.items()}

    def propagate_error(
        self, gradient: Mapping[str, Array], weights: Any, /, **values: Any
    ) -> float:
        """Return the standard error of a function with this `gradient`, by the delta method."""
        if not set(gradient) <= set(map(get_name, self._regular)):
            return np.nan
        results = self._evaluate(weights, **values)
        factor, slices, _ = self._compute_covariance(results, weights, values)
        rows = np.vstack([factor[slices[name]] for name in gradient])
        return math.hypot(*np.hstack(list(gradient.values())) @ rows)

    def compute_regular_covariance(self, weights: Any, /, **values: Any) -> tuple[list[str], Array]:
        """Return the names of the regular parameters, and the covariance of their entries."""
        if not self._regular:
            return [], np.zeros((0, 0))
        results = self._evaluate(weights, **values)
        factor, slices, _ = self._compute_covariance(results, weights, values)
        return list(slices), factor @ factor.T

    def explain(self, names: Sequence[str], weights: Any, /, **values: Any) -> list[str]:
        """Return notes that say why the parameters in `names` have a NaN standard error."""
        reasons = dict.fromkeys(names, ON_BOUND) | self._withheld
        if self._regular:
            inverse = self._compute_covariance(self._evaluate(weights, **values), weights, values)
            for name, rows in inverse.slices.items():
                reasons[name] = next(filter(None, inverse.reasons[rows]), ON_BOUND)
        if self._derivation.moment_information:
            reasons = dict.fromkeys(
                names, "its variance is infinite, or the estimate is on a bound"
            )
        return format_reasons(names, reasons)

    def _get_shapes(self, values: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        given = {name: values[name] for name in map(get_name, self._derivation.model.parameters)}
        return {
            name: np.shape(value.samples if isinstance(value, Stack) else value)
            for name, value in given.items()
        }

    def _compute_covariance(
        self, results: Mapping[str, Array], weights: Any, values: Mapping[str, Any]
    ) -> _Covariance:
        """Invert the information in `results`, with the entries on a bound held fixed."""
        names, shapes = list(map(get_name, self._regular)), self._get_shapes(values)

        def concatenate_results(prefix: str) -> Array:
            blocks = [np.broadcast_to(results[f"{prefix} {n}"], shapes[n] or 1) for n in names]
            return np.concatenate(blocks, axis=-1)

        offsets = accumulate(((shapes[name] or (1,))[-1] for name in names), initial=0)
        slices = [slice(*pair) for pair in pairwise(offsets)]
        is_interior = concatenate_results("inside") > 0
        matrix = np.empty((*is_interior.shape, is_interior.shape[-1]))
        fill_symmetric(matrix, slices, (results[entry] for entry in self._entries))
        factor, reasons = self._invert(matrix, is_interior, weights, values)
        variances = (factor**2).sum(axis=-1)
        # A search stops just inside an active constraint, so slack is measured in standard errors.
        if (is_active := concatenate_results("near") * variances > ACTIVE_SLACK**-2).any():
            factor, reasons = self._invert(matrix, is_interior & ~is_active, weights, values)
            reasons[is_active] = ON_CONSTRAINT
        is_invalid = np.broadcast_to(results["is valid"] == 0, reasons.shape)
        factor[is_invalid], reasons[is_invalid] = np.nan, NOT_REGULAR
        return _Covariance(factor, dict(zip(names, slices, strict=True)), reasons)

    def _invert(
        self, matrix: Array, is_free: Array, weights: Any, values: Mapping[str, Any]
    ) -> tuple[Array, Array]:
        """Return a factor of the inverse among the free entries, and the reason for each NaN."""
        factor, smallest = invert_in_float64(matrix, is_free)
        reasons = np.full(is_free.shape, None, object)
        reasons[~is_free] = ON_BOUND
        for position in np.argwhere(~(smallest > _MIN_ACCURATE_EIGENVALUE)):
            group = tuple(map(int, position))  # Empty unless the samples are stacked.
            mask = is_free[group]
            group_values = {name: _select_group(value, group) for name, value in values.items()}
            try:
                block = self._precise.factor_covariance(
                    mask, _select_group(weights, group), group_values
                )
                factor[group][mask] = np.pad(block, [(0, 0), (0, len(mask) - len(block))])
            except InversionError as error:
                is_unavailable = isinstance(error, PrecisionUnavailableError)
                if not (is_unavailable and smallest[group] > _MIN_USABLE_EIGENVALUE):
                    factor[group], reasons[group][mask] = np.nan, str(error)
        return factor, reasons


def format_reasons(names: Sequence[str], reasons: Mapping[str, str]) -> list[str]:
    """Return one note for each of the `reasons` why some of `names` have no standard error."""
    names_by_reason: dict[str, list[str]] = {}
    for name in names:
        names_by_reason.setdefault(reasons[name], []).append(name)
    return [
        f"no standard error for {', '.join(group)}: {reason}"
        for reason, group in names_by_reason.items()
    ]


def _select_group(value: Any, group: tuple[int, ...]) -> Any:
    if not isinstance(value, Stack):
        return value
    return None if value.samples is None else value.samples[group]


def _may_be_blank(requirement: Basic, model: Model) -> bool:
    return isinstance(requirement, Ge | Le) and mark_zero_rows(requirement, model.parameters) != 0


def build_proximity(model: Model, parameter: Symbol) -> Expr:
    """Return about 1/d², where d is the distance of `parameter` from a constraint's boundary."""
    found = S.Zero
    for relation in model.requirements:
        if isinstance(relation, Ge | Le) and contains_any(relation, {parameter}):
            room, _ = get_slack(relation)
            ratio = differentiate(room, parameter) ** 2 / (room**2 + Float(1e-200))
            # A sum over one level needs no one-hot matrix, and is dominated by its active rows.
            squares = {each**2: each for each in ratio.atoms(Indicator)}
            reduction, ratio = ReduceSum if squares else ReduceMax, ratio.xreplace(squares)
            for index in sorted(get_free_axes(room) - get_free_axes(parameter), key=str):
                ratio = reduction(ratio, index)
            found += ratio
    return found


def _build_upper_triangle(
    derivation: Derivation, known: Information, parameters: Sequence[Symbol]
) -> Iterator[Expr]:
    """Yield the expected information if it has a closed form, and otherwise the observed."""
    if known.expected is None:
        assumptions = collect_assumptions(derivation.model, interior=False)
        objective = derivation.log_likelihood + derivation.log_prior if parameters else S.Zero
        stable = stabilize(objective, assumptions, parameters)
        yield from (
            -entry for entry in compute_derivatives(stable, parameters, assumptions).hessian
        )
        return
    by_names = {frozenset(map(get_name, pair)): pair for pair in known.expected}
    for expected in combinations_with_replacement(parameters, 2):
        row, column = pair = by_names[frozenset(map(get_name, expected))]
        entry = known.expected[pair]
        if isinstance(row, Gather) and isinstance(column, Gather):
            entry = reindex(entry, column.axes[0], make_second_entry(column, entry, row).axes[0])
        yield entry


def invert_in_float64(matrix: Array, is_free: Array) -> tuple[Array, Array]:
    """Return a factor of the inverse, and the least eigenvalue when scaled to a unit diagonal."""
    both = is_free[..., None] & is_free[..., None, :]
    with np.errstate(all="ignore"):
        scale = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
        scales = scale[..., None] * scale[..., None, :]
        scaled = np.where(both, matrix / scales, np.eye(is_free.shape[-1]))
        is_finite = np.isfinite(scaled).all(axis=(-2, -1), keepdims=True)
        eigenvalues, vectors = np.linalg.eigh(np.where(is_finite, scaled, 0))
        factor = vectors / np.sqrt(eigenvalues[..., None, :]) / scale[..., None]
    return np.where(is_free[..., None], factor, np.nan), eigenvalues[..., 0]
