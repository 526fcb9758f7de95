"""An objective as a function of the coordinates of its parameters.

A point is an array whose axes are the starts, the groups and the coordinates.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from derive.runtime.checks import Array
from derive.runtime.optimize.hessians import choose_layout
from derive.runtime.optimize.transforms import Unknown, build_transforms
from derive.runtime.rows import Rows

NO_SMOOTHING = 1e-300  # It changes no value, but barriers remain undefined outside.


class Hints(NamedTuple):
    """Initial-value hints: values that center a parameter on the data, and typical magnitudes."""

    centers: Sequence[Array] = ()
    units: Sequence[Array] = ()
    labels: Array | None = None  # For a vector: the entry to which each of `centers` belongs.

    @property
    def has_row_centers(self) -> bool:
        return self.labels is None and any(
            np.shape(centers)[-1:] > (1,) for centers in self.centers
        )


class Residual(NamedTuple):
    """The residual of a regression, which is affine in the unknowns with the indices `linear`.

    `terms(*columns, *nonlinear)` returns the weights, the offset and each linear coefficient.
    `frequencies(*columns)` maps a position in `nonlinear` to k and t for each phase θ^k·t.
    """

    rows: Rows
    terms: Callable[..., Sequence[Array]]
    linear: Sequence[int | None]  # None for a parameter that is profiled out.
    nonlinear: Sequence[int]
    is_exact: bool  # Least squares has the same optimum as the objective.
    frequencies: Callable[..., dict[int, tuple[int, Array]]] | None = None
    periods: dict[int, float] | None = None  # Of each phase parameter, by the same position.
    has_free_variance: bool = False  # So the objective is unbounded if the residuals can all be 0.


class Objective(NamedTuple):
    """Functions of the parameters. `terms` sum to the objective; `derivatives` gives those terms,
    then the gradient, then the Hessian's upper triangle by rows."""

    terms: Callable[..., Sequence[Array]]
    derivatives: Callable[..., Sequence[Array]]
    size: Array  # The number of observations.
    hints: Callable[[], dict[str, Hints]] = dict
    broadcasts: bool = True  # It can be evaluated at many points at once.
    is_smoothed: bool = False  # It takes one more argument: the smoothing of kinks and barriers.
    barriers: bool = False  # There are constraints beyond the ranges.
    is_constant: bool = False  # Without its barriers, so that every feasible point is a maximum.
    margins: Callable[..., dict[str, Array]] | None = None  # The slack of each strict constraint.
    # Like `terms` and `derivatives`, for a penalty on each slack below the last argument.
    penalty: tuple[Callable[..., Sequence[Array]], Callable[..., Sequence[Array]]] | None = None
    samples: Sequence[Rows] = ()
    residual: Residual | None = None
    # Proposed symmetries at the given parameters, as new values by the index of the unknown.
    symmetries: Callable[..., Sequence[dict[int, Array]]] | None = None


class SearchSpace:
    """The objective as a function of points."""

    def __init__(self, objective: Objective, unknowns: Sequence[Unknown], cost: int = 1) -> None:
        self.objective = objective
        self.cost = cost  # How many values one evaluation reads.
        self.smoothing = NO_SMOOTHING
        self.list_perturbed: Callable[[], list[SearchSpace]] = list  # For slightly different data.
        self.transforms = build_transforms(unknowns)
        self.layout = choose_layout(self.transforms, allows_arrow=not objective.is_smoothed)
        self.stacked = np.ndim(objective.size) > 0
        self.size = np.reshape(objective.size, -1).astype(np.float64)
        self.size[self.size < 1e-200] = 1  # Without observations, a prior sets the tolerances.
        self.shape = (len(self.size), self.transforms[-1].indices.stop)
        self.is_log = self.pack([transform.is_log for transform in self.transforms])[0] > 0
        self.lower = self.pack([transform.lower for transform in self.transforms])
        self.upper = self.pack([transform.upper for transform in self.transforms])

    def pack(self, parts: Sequence[Array], starts: tuple[int, ...] = ()) -> Array:
        """Concatenate `parts`, which has the coordinates of each parameter."""
        packed = np.empty((*starts, *self.shape))
        for transform, part in zip(self.transforms, parts, strict=True):
            packed[..., transform.indices] = part
        return packed

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.lower), self.upper)

    def decode(self, points: Array) -> list[tuple[Array, Array, Array]]:
        return [transform.decode(points[..., transform.indices]) for transform in self.transforms]

    def get_parameters(self, point: Array) -> list[Array]:
        """Return the parameters at one start's `point`, as the objective takes them."""
        values = [value for value, _, _ in self.decode(point)]
        return values if self.stacked else self.unpack(values, (0,))

    def unpack(self, values: list[Array], where: tuple[int, ...]) -> list[Array]:
        pairs = zip(self.transforms, values, strict=True)
        return [transform.unflatten(value[where]) for transform, value in pairs]

    def split_calls(self, values: list[Array]) -> list[tuple[slice, list[Array]]]:
        """Return the slice of starts and the arguments for each call of the objective."""
        extra = [np.float64(self.smoothing)] * self.objective.is_smoothed
        starts = len(values[0])
        if self.stacked or (self.objective.broadcasts and starts > 1):
            each = max(1, 16_384 // max(self.cost, self.shape[0]))
            parts = [slice(k, k + each) for k in range(0, starts, each)]
            return [(part, [value[part] for value in values] + extra) for part in parts]
        return [(slice(k, k + 1), self.unpack(values, (k, 0)) + extra) for k in range(starts)]

    def evaluate(self, points: Array) -> Array:
        """Return the objective at `points`, with NaN where it is undefined."""
        values = np.empty((*points.shape[:-1], 1))
        for part, arguments in self.split_calls([value for value, _, _ in self.decode(points)]):
            values[part], _ = sum_terms(self.objective.terms(*arguments))
        return values[..., 0]

    def differentiate(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """Return the objective, a bound on its rounding error, its gradient and its Hessian."""
        value, rounding, gradient, hessian = self.differentiate_exactly(points)
        is_undefined = np.isfinite(value) & ~np.isfinite(
            hessian.sum(axis=(-1, -2)) + gradient.sum(-1)
        )
        if is_undefined.any():
            # On a bound a term such as 0·log(p) has a value, but its derivative is 0/0.
            offset = 1e-15 * abs(points) + 1e-60
            inward = offset * (points <= self.lower) - offset * (points >= self.upper)
            if inward[is_undefined].any():
                _, _, gradient, hessian = self.differentiate_exactly(points + inward)
            is_undefined &= ~np.isfinite(hessian.sum(axis=(-1, -2)) + gradient.sum(-1))
            if not self.stacked and self.objective.broadcasts and is_undefined.any():
                # The same happens in the interior, as for x^k·log(x) at x = 0.
                starts = is_undefined[:, 0]
                gradient[starts], hessian[starts] = self.approximate_derivatives(points[starts])
        return value, rounding, gradient, hessian

    def approximate_derivatives(self, points: Array) -> tuple[Array, Array]:
        """Return the gradient and the Hessian by central differences."""
        steps = 1e-4 * np.where(self.is_log | (points == 0), 1, abs(points))
        identity = np.eye(self.shape[1])
        signs = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])[..., None, None, None]
        offsets = (signs[:, 0] * identity[:, None] + signs[:, 1] * identity) / 2
        probes = points + offsets[..., None, None, :] * steps
        values = self.evaluate(probes.reshape(-1, *self.shape)).reshape(probes.shape[:-1])
        values = np.moveaxis(values, (1, 2), (-2, -1))
        gradient = np.einsum("...kk->...k", values[0] - values[3]) / (2 * steps)
        hessian = (values[0] - values[1] - values[2] + values[3]) / steps[..., None]
        # The reduced diagonal keeps the truncation error from making a flat ridge look definite.
        return gradient, hessian / steps[..., None, :] * (1 - 5e-7 * identity)

    def differentiate_exactly(self, points: Array) -> tuple[Array, Array, Array, Array]:
        values, derivatives, second_derivatives = zip(*self.decode(points), strict=True)
        value, rounding = np.empty((2, *points.shape[:-1], 1))
        gradient, hessian = np.empty(points.shape), np.zeros((*points.shape, self.layout.width))
        for part, arguments in self.split_calls(list(values)):
            outputs = iter(self.objective.derivatives(*arguments))
            value[part], rounding[part] = sum_terms(next(outputs))
            for transform in self.transforms:
                gradient[part, :, transform.indices] = transform.flatten(next(outputs))
            self.layout.fill(hessian[part], outputs)
        if self.is_log.any():
            derivative, second_derivative = (
                self.pack(each, points.shape[:1]) for each in (derivatives, second_derivatives)
            )
            hessian *= derivative[..., None] * self.layout.gather_columns(derivative)
            self.layout.add_to_diagonal(hessian, gradient * second_derivative)
            gradient *= derivative
        return value[..., 0], rounding[..., 0], gradient, hessian


def sum_terms(terms: Sequence[Array]) -> tuple[Array, Array]:
    """Return the sum of `terms` less a bound on its rounding error, and that bound.

    Where large terms cancel, as for a large shape parameter, rounding could imitate an increase.
    """
    rounding = 4e-16 * sum(map(abs, terms))
    return sum(terms) - rounding, rounding
