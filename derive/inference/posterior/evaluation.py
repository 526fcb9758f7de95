"""The posterior of one component at given data, as SciPy distributions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from sympy import Expr, Symbol
lazy from scipy import stats

from derive.algebra.array_evaluation import Array, get_indices
from derive.display import WholeArray
from derive.estimation.explanation.common import list_variables
from derive.inference.posterior.elimination import Conjugate, Elimination, inline_definitions
from derive.inference.posterior.normal import NormalBlock
from derive.inference.posterior.normalization import WithheldError
from derive.ir.axes import Axis
from derive.ir.variables import get_name

type Frozen = Any  # A frozen distribution of scipy.stats, or a nested list of them, by level.
type Values = Mapping[str, Array]

# Inversion in float64 has a relative error of about 1e-16 over the least scaled eigenvalue.
_MIN_EIGENVALUE = 1e-11
_MAX_BLOCK_SIZE = 2000


@dataclass(frozen=True)
class Sample:
    """Data and constants. `evaluate` takes an expression, its axes and the parameters' values."""

    evaluate: Callable[[Expr, Sequence[Axis], Values], Array]
    parameters: Values  # Any values of the right shapes.


class ComponentPosterior:
    """Raises `WithheldError` if the posterior is improper at these data."""

    def __init__(self, elimination: Elimination, sample: Sample) -> None:
        self.elimination, self._sample = elimination, sample
        self.means: dict[str, Array] = {}
        # For each parameter of the block, its rows of a factor F of Λ⁻¹ = F Fᵀ, on a last axis.
        self.factors: dict[str, Array] = {}
        self._sizes = {
            axis.size: size
            for parameter in elimination.component.model.parameters
            for axis, size in zip(
                get_indices(parameter),
                np.shape(sample.parameters[get_name(parameter)]),
                strict=True,
            )
        }
        block, conjugate = elimination.block, elimination.conjugate
        self.log_determinant = self._solve_block(block) if block else 0.0
        self.arguments = self._evaluate_arguments(conjugate) if conjugate else []

    def compute_log_normalizer(self) -> float:
        elimination = self.elimination
        formula = inline_definitions(elimination.log_normalizer, elimination.conjugate)
        total = self._evaluate(elimination.sum_over_levels(formula), ())
        return float(total) - self.log_determinant / 2

    def _evaluate(self, expr: Expr, axes: Sequence[Axis]) -> Array:
        expr = self.elimination.partition.generalize(expr)
        result = self._sample.evaluate(expr, axes, {**self._sample.parameters, **self.means})
        return np.broadcast_to(result, self._get_shape(axes))

    def _get_shape(self, axes: Sequence[Axis]) -> tuple[int, ...]:
        return tuple(self._sizes[axis.size] for axis in axes)

    def _solve_block(self, block: NormalBlock) -> float:
        """Set `means` and `factors`, and return log det Λ, summed over the levels."""
        batch = list(self.elimination.partition.axes)
        batch += get_indices(block.parameters[0]) * block.has_matrix_scale

        def get_own_axes(parameter: Symbol) -> tuple[Axis, ...]:
            return () if block.has_matrix_scale else get_indices(parameter)

        def evaluate_flat(expr: Expr, *parameters: Symbol) -> Array:
            groups = [*map(get_own_axes, parameters)]
            array = self._evaluate(expr, [*batch, *(*group for group in groups)])
            sizes = (math.prod(self._get_shape(group)) for group in groups)
            return array.reshape(*self._get_shape(batch), *sizes)

        shifts = [evaluate_flat(block.shift[each], each) for each in block.parameters]
        offsets = accumulate((shift.shape[-1] for shift in shifts), initial=0)
        rows = {
            get_name(p): slice(*ends)
            for p, ends in zip(block.parameters, pairwise(offsets), strict=True)
        }
        shift = np.concatenate(shifts, axis=-1)
        if (size := shift.shape[-1]) > _MAX_BLOCK_SIZE:
            raise WithheldError(f"it links {size:,} entries, and the limit is {_MAX_BLOCK_SIZE:,}")
        precision = np.empty((*shift.shape, size))
        for (first, second), formula in block.precision.items():
            entries = evaluate_flat(formula, first, second)
            row, column = rows[get_name(first)], rows[get_name(second)]
            precision[..., row, column] = entries
            precision[..., column, row] = entries.swapaxes(-1, -2)
        factor, log_determinant = _factor_inverse(precision, block)
        mean = np.matvec(factor, np.vecmat(shift, factor))
        for entry in block.parameters:
            name, shape = get_name(entry), self._get_shape([*batch, *get_own_axes(entry)])
            self.means[name] = mean[..., rows[name]].reshape(shape)
            self.factors[name] = factor[..., rows[name], :].reshape(*shape, -1)
        return log_determinant

    def _evaluate_arguments(self, conjugate: Conjugate) -> list[Array]:
        axes = get_indices(self.elimination.get_declared(conjugate.parameter))
        levels = [axis for axis in axes if axis in self.elimination.partition.axes]
        arguments = [
            self._evaluate(value, axes if get_indices(name) else levels)
            for name, value in conjugate.definitions.items()
        ]
        positive = arguments
        if conjugate.is_matrix:
            df, scale = arguments
            positive = [df - scale.shape[-1] + 1, np.linalg.eigvalsh(scale)]
        if not all((np.isfinite(each) & (each > 0)).all() for each in positive):
            name = WholeArray(conjugate.parameter)
            raise WithheldError(t"the posterior of {name} is improper for these data")
        return arguments

    def get_gamma_arguments(self) -> list[Array]:
        """Return the shape and rate of 1/scale, or of each diagonal entry's reciprocal."""
        if not (self.elimination.conjugate and self.elimination.conjugate.is_matrix):
            return self.arguments
        df, scale = self.arguments
        return [(df[..., None] - scale.shape[-1] + 1) / 2, np.diagonal(scale, 0, -2, -1) / 2]

    def build_entry_marginals(self, name: str) -> Frozen:
        """Return the marginal distribution of each entry of the parameter `name`."""
        if name in self.means:
            variance = (self.factors[name] ** 2).sum(axis=-1)
            return mix_normal(self.means[name], variance, self.get_gamma_arguments())
        conjugate = self.elimination.conjugate
        assert conjugate
        first, second = self.arguments[0], self.arguments[-1]
        match conjugate.distribution.family.name, float(conjugate.power):
            case "Gamma", 1:
                return stats.gamma(first, scale=1 / second)
            case "InverseGamma", 1:
                return stats.invgamma(first, scale=second)
            case "Gamma", power:
                return stats.gengamma(first, power, scale=second ** (-1 / power))
            case "InverseGamma", power:
                return stats.gengamma(first, -power, scale=second ** (1 / power))
            case "Beta", _:
                return stats.beta(first, second)
            case "Pareto", _:
                return stats.pareto(second, scale=first)
            case "Dirichlet", _:
                return stats.beta(first, first.sum(axis=-1, keepdims=True) - first)
        # Inverse Wishart. An entry off the diagonal has no standard distribution, and gives NaN.
        shape, rate = (each[..., None] for each in self.get_gamma_arguments())
        return stats.invgamma(shape, scale=np.where(np.eye(second.shape[-1]), rate, np.nan))

    def build_marginal(self, name: str) -> Frozen:
        """Return the distribution of the parameter `name`: a joint one for a linked vector."""
        conjugate = self.elimination.conjugate
        if conjugate and conjugate.is_matrix:
            df, scale = self.arguments
            if name not in self.means:
                return map_levels(lambda v, s: stats.invwishart(float(v), s), df.ndim, df, scale)
            variance = self.factors[name][..., 0, 0] ** 2
            return map_levels(mix_inverse_wishart, df.ndim, self.means[name], variance, df, scale)
        if name in self.means:
            if self.means[name].ndim != 1 or self.elimination.partition.axes:
                return self.build_entry_marginals(name)
            covariance = self.factors[name] @ self.factors[name].T
            return mix_multivariate_normal(self.means[name], covariance, self.arguments)
        if conjugate and conjugate.distribution.event_axes:
            return map_levels(stats.dirichlet, self.arguments[0].ndim - 1, *self.arguments)
        return self.build_entry_marginals(name)


def map_levels(build: Callable[..., Frozen], depth: int, *arrays: Array) -> Frozen:
    """Return a nested list of `build` at each position on the first `depth` axes of `arrays`."""
    if not depth:
        return build(*arrays)
    return [map_levels(build, depth - 1, *level) for level in zip(*arrays, strict=True)]


def mix_normal(mean: Array, variance: Array, gamma_arguments: Sequence[Array]) -> Frozen:
    """Return Normal(`mean`, `variance`/G), with G gamma of this shape and rate, or G = 1."""
    if not gamma_arguments:
        return stats.norm(mean[()], np.sqrt(variance))
    # The arguments have the level axes, which lead.
    shape, rate = (np.expand_dims(a, (*range(a.ndim, mean.ndim),)) for a in gamma_arguments)
    return stats.t(2 * shape, mean[()], np.sqrt(variance * rate / shape))


def mix_multivariate_normal(
    mean: Array, covariance: Array, gamma_arguments: Sequence[Array]
) -> Frozen:
    """Like `mix_normal`, for a vector."""
    if not gamma_arguments:  # SciPy's own test of rank depends on the units of the entries.
        root = np.linalg.cholesky(covariance)
        return stats.multivariate_normal(mean, stats.Covariance.from_cholesky(root))
    shape, rate = gamma_arguments
    return stats.multivariate_t(mean, covariance * rate / shape, df=float(2 * shape))


def mix_inverse_wishart(mean: Array, multiple: Array, df: Array, scale: Array) -> Frozen:
    """Return MVNormal(`mean`, `multiple` Σ), with Σ inverse Wishart with `df` and `scale`."""
    degrees = float(df) - len(mean) + 1
    return stats.multivariate_t(mean, multiple * scale / degrees, df=degrees)


@np.errstate(all="ignore")
def _factor_inverse(precision: Array, block: NormalBlock) -> tuple[Array, float]:
    """Return F with F Fᵀ = `precision`⁻¹, and the sum of the log determinants."""
    scale = np.sqrt(np.diagonal(precision, axis1=-2, axis2=-1))
    scaled = precision / scale[..., None] / scale[..., None, :]
    eigenvalues, vectors = np.linalg.eigh(np.nan_to_num(scaled, posinf=0, neginf=0))
    if not (eigenvalues > _MIN_EIGENVALUE).all():
        names = list_variables(block.parameters)
        raise WithheldError(t"the posterior precision of {names} is singular in double precision")
    factor = vectors / np.sqrt(eigenvalues[..., None, :]) / scale[..., None]
    return factor, float(np.log(eigenvalues).sum() + 2 * np.log(scale).sum())
