"""Standard errors by block, with formulas for probabilities and covariance matrices."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sympy import And, Expr, Symbol, Tuple

from derive.codegen.backends.numpy import compile_evaluator
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.fitting.blocks.curvature import (
    DIRECTION,
    derive_covariance_counts,
    derive_information_product,
    derive_simplex_weights,
    make_companion,
)
from derive.fitting.blocks.inversion import BlockCovariance
from derive.fitting.blocks.structure import BlockLayout, find_separable_axes
from derive.fitting.indexing import get_axes, mark_references
from derive.fitting.regularity import NOT_REGULAR, build_validity
from derive.fitting.uncertainty import (
    ACTIVE_SLACK,
    ON_BOUND,
    ON_CONSTRAINT,
    build_proximity,
    format_reasons,
)
from derive.inference.information import find_irregular_parameters
from derive.ir.functions import Indicator
from derive.ir.reductions import Mahalanobis
from derive.ir.variables import get_name, iter_references
from derive.models.model import Model
from derive.models.variable import Role
from derive.printing.text import format_text
from derive.runtime.checks import Array

_MAX_INFORMATION_ENTRIES = 50_000_000
_SINGULAR = "the information is singular, or too ill-conditioned to invert in floating point"


def is_indexed(model: Model) -> bool:
    """Whether `model` has levels, matrices of parameters, or a parameter for each observation."""
    plates = {factor.plate for factor in model.likelihood if factor.plate is not None}
    densities = Tuple(*(factor.density for factor in model.likelihood))
    return (
        bool(model.labels or model.references or densities.has(Mahalanobis))
        or any(entry.labels for entry in iter_references(densities))
        or any(plate.selections for plate in plates)
        or any(len(axes) > 1 or plates & set(axes) for axes in map(get_axes, model.parameters))
    )


class _Variances(NamedTuple):
    values: dict[str, Array]
    reasons: dict[str, str]  # Why a parameter has a NaN.
    covariance: tuple[BlockLayout, BlockCovariance] | None


class BlockStandardErrors:
    """The counterpart of `StandardErrors` for a model that `is_indexed`."""

    def __init__(self, derivation: Derivation, weights_keyword: str) -> None:
        self._model = model = derivation.model
        self._weights_keyword = weights_keyword
        objective = derivation.log_likelihood + derivation.log_prior
        irregular = find_irregular_parameters(model)
        self._withheld = {get_name(p): format_text(reason) for p, reason in irregular.items()}
        constrained = [p for p in model.parameters if p in model.simplexes + model.covariances]
        self._regular = [p for p in model.parameters if p not in (*constrained, *irregular)]
        self._constrained = [p for p in constrained if p not in irregular]
        try:
            counts = dict(self._derive_counts(objective))
            products = derive_information_product(model, self._regular)
        except DeriveError as error:
            self._withheld = dict.fromkeys(map(get_name, model.parameters), error.message)
            self._regular, self._constrained, counts, products = [], [], {}, {}
        self._separable_axes = find_separable_axes(objective, self._regular)
        directions = tuple(make_companion(DIRECTION, p) for p in self._regular)
        self._multiply = compile_evaluator(
            model.replace_variables(Role.CONSTANT, model.constants + directions),
            products,
            {get_name(p): get_axes(p) for p in self._regular},
        )
        conditions = [factor.distribution.regularity for factor in model.likelihood]
        exprs, axes = {"is valid": build_validity(conditions)}, {}
        for parameter in self._regular + self._constrained:
            name, own = get_name(parameter), get_axes(parameter)
            if parameter in counts:
                exprs[f"count {name}"], axes[f"count {name}"] = counts[parameter], own
                continue
            interior = model.get_domain(parameter).interior.build_relations(parameter)
            exprs[f"inside {name}"] = Indicator(And(*interior))
            exprs[f"near {name}"] = build_proximity(model, parameter)
            axes[f"inside {name}"] = axes[f"near {name}"] = own
        self._evaluate = compile_evaluator(model, exprs, axes)

    def __call__(self, weights: Any, /, **values: Any) -> dict[str, Array]:
        variances = self._compute_variances(weights, values).values
        return {name: np.sqrt(variance) for name, variance in variances.items()}

    def propagate_error(
        self, gradient: Mapping[str, Array], weights: Any, /, **values: Any
    ) -> float:
        """Return the standard error of a function with this `gradient`, by the delta method."""
        if not set(gradient) <= set(map(get_name, self._regular)):
            return np.nan
        result = self._compute_variances(weights, values)
        if result.covariance is None:
            return np.nan
        layout, covariance = result.covariance
        vector = layout.pack(gradient)
        if np.isnan(layout.pack(result.values)[vector != 0]).any():
            return np.nan
        return math.sqrt(covariance.compute_variance(vector))

    def compute_regular_covariance(self, weights: Any, /, **values: Any) -> tuple[list[str], Array]:
        """Return the names of the regular parameters, and the covariance of their entries."""
        if (inverse := self._compute_variances(weights, values).covariance) is None:
            return [], np.zeros((0, 0))
        return list(map(get_name, self._regular)), inverse[1].to_dense()

    def explain(self, names: Sequence[str], weights: Any, /, **values: Any) -> list[str]:
        """Return notes that say why the parameters in `names` have a NaN standard error."""
        return format_reasons(names, self._compute_variances(weights, values).reasons)

    def _derive_counts(self, objective: Expr) -> Iterator[tuple[Symbol, Expr]]:
        for array in self._constrained:
            is_simplex = array in self._model.simplexes
            derive = derive_simplex_weights if is_simplex else derive_covariance_counts
            if (count := derive(objective, array, self._model)) is None:
                raise DeriveError(
                    f"there is no formula for it under the constraint on {array.base}"
                )
            yield array, count

    @np.errstate(all="ignore")
    def _compute_variances(self, weights: Any, values: Mapping[str, Any]) -> _Variances:
        arguments = {**values, self._weights_keyword: weights}
        results = self._evaluate(**arguments)
        shapes = {p: np.shape(values[get_name(p)]) for p in self._model.parameters}
        variances = {get_name(p): np.full(shape, np.nan) for p, shape in shapes.items()}
        reasons = dict.fromkeys(variances, ON_BOUND) | self._withheld
        if not results["is valid"]:
            return _Variances(variances, dict.fromkeys(variances, NOT_REGULAR), None)
        for array in self._constrained:
            estimate, count = values[array.base], results[f"count {array.base}"]
            if array in self._model.simplexes:
                total = np.broadcast_to(count, estimate.shape).sum(axis=-1, keepdims=True)
                spread = estimate * (1 - estimate)
                variances[array.base] = np.where(spread > 0, spread / total, np.nan)
            else:
                diagonal = np.diagonal(estimate, axis1=-2, axis2=-1)
                products = diagonal[..., None] * diagonal[..., None, :]
                variances[array.base] = (estimate**2 + products) / count
        if not self._regular:
            return _Variances(variances, reasons, None)

        regular = {p: shapes[p] for p in self._regular}
        layouts = (BlockLayout(regular, axes) for axes in self._separable_axes)
        layout = min(layouts, key=lambda each: each.width)
        names = list(map(get_name, regular))
        if layout.width * sum(map(math.prod, regular.values())) > _MAX_INFORMATION_ENTRIES:
            reason = f"the information has more than {_MAX_INFORMATION_ENTRIES:,} nonzero entries"
            return _Variances(variances, reasons | dict.fromkeys(names, reason), None)

        def multiply(vector: Array) -> Array:
            directions = {DIRECTION + name: each for name, each in layout.unpack(vector).items()}
            return layout.pack(self._multiply(**arguments, **directions))

        def pack_results(prefix: str) -> Array:
            return layout.pack({name: results[f"{prefix} {name}"] for name in names})

        masks = {get_name(p): mark_references(self._model, p, s) for p, s in regular.items()}
        is_reference = layout.pack(masks) > 0
        is_free = (pack_results("inside") > 0) & ~is_reference
        covariance = BlockCovariance(layout, multiply, is_free)
        # A search stops just inside an active constraint, so slack is measured in standard errors.
        if (is_active := pack_results("near") * covariance.variances > ACTIVE_SLACK**-2).any():
            covariance = BlockCovariance(layout, multiply, is_free := is_free & ~is_active)
        is_singular = is_free & np.isnan(covariance.variances)
        for reason, mask in ((ON_CONSTRAINT, is_active), (_SINGULAR, is_singular)):
            reasons |= {name: reason for name, each in layout.unpack(mask).items() if each.any()}
        variances |= layout.unpack(np.where(is_reference, 0.0, covariance.variances))
        return _Variances(variances, reasons, (layout, covariance))
