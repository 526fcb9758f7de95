"""Evaluation of a model's expressions row by row, at the estimates of a fit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sympy import Basic, Expr, Symbol

from derive.algebra.array_evaluation import ArrayEvaluator, EvaluationError, get_key
from derive.algebra.differentiation import differentiate
from derive.algebra.logs import take_log
from derive.codegen.lowering.inputs import find_lagged_data
from derive.codegen.lowering.masks import apply_masks
from derive.errors import DeriveError
from derive.estimation.objective import collect_assumptions
from derive.fitting.indexing import get_axes
from derive.ir.axes import Axis
from derive.ir.substitution import make_fresh_axis
from derive.ir.variables import Gather, get_name
from derive.models.model import Model
from derive.runtime.checks import Array


class RowEvaluator:
    """`values` has data, constants and parameters by name. A series loses its initial rows."""

    def __init__(self, model: Model, values: Mapping[str, Any]) -> None:
        self.model, self.values = model, values
        arrays = {
            name: np.asarray(values[name], float)
            for name in map(get_name, model.symbols)
            if name in values
        }
        lagged = [each for each in find_lagged_data(model) if each.base in arrays]
        self.skipped_rows = skipped = max((each.lag for each in lagged), default=0)
        for each in lagged:
            arrays[get_key(each)] = arrays[each.base][skipped - each.lag : -each.lag]
        series = {each.axes[0].parent for each in lagged}
        sizes: dict[Basic, int] = {}
        for symbol in (each for each in model.symbols if get_name(each) in arrays):
            name, axes = get_name(symbol), get_axes(symbol)
            if symbol in model.data and axes[0].parent in series:
                arrays[name] = arrays[name][skipped:]
            sizes.update(zip((a.parent.size for a in axes), arrays[name].shape, strict=False))
        self.array_evaluator = ArrayEvaluator({}, sizes)
        for symbol in (each for each in model.constants if get_name(each) in arrays):
            shape = self.array_evaluator.get_shape(get_axes(symbol))
            arrays[get_name(symbol)] = np.broadcast_to(arrays[get_name(symbol)], shape)
        self.array_evaluator.values = {name: array[..., None] for name, array in arrays.items()}

    def replace_parameters(self, vector: Array) -> RowEvaluator:
        """Return an evaluator at the flattened parameters `vector`."""
        return RowEvaluator(self.model, {**self.values, **unflatten(vector, self.parameters)})

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: self.values[name] for name in map(get_name, self.model.parameters)}

    def evaluate(self, expr: Basic, axes: Sequence[Axis] = ()) -> Array:
        masked = expr.replace(lambda part: part.is_Mul, apply_masks)
        try:
            return self.array_evaluator.evaluate(masked, axes)[..., 0]
        except EvaluationError as error:
            raise DeriveError(f"this model cannot be evaluated row by row: {error}") from None

    def select_rows(self, plate: Axis) -> Array:
        """Return a mask of the rows that belong to `plate`, which may be a subset."""
        return self.array_evaluator.evaluate_mask([plate])[..., 0]

    def compute_jacobian(self, expr: Expr, axes: Sequence[Axis] = ()) -> Array:
        """Return the derivatives of `expr` along `axes`, then along the flattened parameters."""
        blocks = []
        for parameter in self.model.parameters:
            entry = _make_fresh_entry(parameter, expr)
            block = self.evaluate(differentiate(expr, entry), [*axes, *get_axes(entry)])
            blocks.append(block.reshape(*block.shape[: len(axes)], -1))
        return np.concatenate(blocks, axis=-1)

    def compute_log_densities(self) -> dict[Axis, Array]:
        """Return the log density of each row, by sample."""
        totals: dict[Axis, Array] = {}
        for plate, log_density in self._iter_log_densities():
            rows = np.where(self.select_rows(plate), self.evaluate(log_density, [plate]), 0)
            totals[plate.parent] = totals.get(plate.parent, 0) + rows
        return totals

    def compute_scores(self) -> dict[Axis, Array]:
        """Return the gradient of the log density of each row, by sample."""
        totals: dict[Axis, Array] = {}
        for plate, log_density in self._iter_log_densities():
            scores = self.compute_jacobian(log_density, [plate])
            rows = np.where(self.select_rows(plate)[:, None], scores, 0)
            totals[plate.parent] = totals.get(plate.parent, 0) + rows
        return totals

    def _iter_log_densities(self) -> Iterator[tuple[Axis, Expr]]:
        if self.model.latents:
            raise DeriveError("this is not available for a model with latent variables")
        assumptions = collect_assumptions(self.model)
        for factor in self.model.likelihood:
            if factor.plate is None or factor.is_coupled:
                raise DeriveError("this needs a model with independent rows")
            yield factor.plate, take_log(factor.density, assumptions)


def _make_fresh_entry(parameter: Symbol, expr: Expr) -> Symbol:
    fresh: list[Axis] = []
    for axis in get_axes(parameter):
        fresh.append(make_fresh_axis(axis, expr, parameter, *fresh))
    return Gather(get_name(parameter), *fresh) if fresh else parameter


def flatten(values: Mapping[str, Any]) -> Array:
    return np.concatenate([np.ravel(value) for value in values.values()], dtype=float)


def unflatten(vector: Array, like: Mapping[str, Any]) -> dict[str, Any]:
    """Return `vector` split into the names and shapes of `like`, with floats for scalars."""
    pieces = np.split(vector, np.cumsum([np.size(value) for value in like.values()])[:-1])
    return {
        name: piece.reshape(np.shape(value)) if np.ndim(value) else float(piece[0])
        for (name, value), piece in zip(like.items(), pieces, strict=True)
    }
