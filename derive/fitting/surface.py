"""The log-likelihood of one data set as a function of a flat vector of all parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy.linalg import block_diag, null_space
from sympy import And, Basic, Expr, Symbol

from derive.algebra.differentiation import differentiate
from derive.codegen.backends.numpy import compile_evaluator
from derive.codegen.backends.numpy.function import get_weights_keyword
from derive.codegen.program import Program
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.estimation.objective import collect_constraints
from derive.estimation.observations.evaluation import Observations
from derive.fitting.blocks.curvature import DIRECTION, derive_information_product, make_companion
from derive.fitting.groups import Function
from derive.fitting.indexing import get_axes, mark_references
from derive.fitting.regularity import build_validity
from derive.inference.information import derive_information, find_irregular_parameters
from derive.ir.functions import Indicator
from derive.ir.variables import get_name
from derive.models.variable import Role
from derive.runtime.checks import Array

_MAX_ENTRIES = 1000
_MAX_ITERATIONS = 200
_MAX_HALVINGS = 50
_MIN_DECREMENT = 1e-14
_MAX_STALLED_DECREMENT = 1e-6  # Rounding of the log-likelihood can stop a line search above 0.
_MIN_EIGENVALUE = 1e-12


class SurfaceFunctions:
    """Compiles formulas about `general` for the inputs of `fitted`, each once.

    The two differ if the model states summaries, which then replace the sums in a formula.
    """

    def __init__(
        self, fitted: Derivation, general: Derivation, program: Program, loglik: Function
    ) -> None:
        self.fitted, self.general, self.compute_loglik = fitted, general, loglik
        self._weights_keyword = get_weights_keyword(program)
        self._compiled: dict[Any, Callable[..., dict[str, Any]]] = {}

    def evaluate(
        self,
        exprs: Mapping[str, Expr],
        weights: Any,
        values: Mapping[str, Any],
        constants: tuple[Symbol, ...] = (),
    ) -> dict[str, Array]:
        """Return `exprs`, which may hold further `constants`. One that is named after a parameter
        has the axes of that parameter."""
        if (key := (*exprs.items(), constants)) not in self._compiled:
            model = self.fitted.model
            axes = {get_name(p): get_axes(p) for p in model.parameters if get_name(p) in exprs}
            extended = model.replace_variables(Role.CONSTANT, model.constants + constants)
            formulas = {name: self._insert_summaries(expr) for name, expr in exprs.items()}
            self._compiled[key] = compile_evaluator(extended, formulas, axes)
        with np.errstate(all="ignore"):
            return self._compiled[key](**values, **{self._weights_keyword: weights})

    def _insert_summaries(self, expr: Expr) -> Expr:
        if self.fitted is self.general:
            return expr
        observations = Observations(self.general.model)
        if observations.find_unknowns(evaluated := observations.evaluate(expr)):
            raise DeriveError("the stated summaries are not enough for this result")
        return evaluated

    @cached_property
    def smooth_parameters(self) -> list[Symbol]:
        """The parameters that have a score. The others are orthogonal to them, or irregular."""
        model = self.general.model
        excluded = (*find_irregular_parameters(model), *model.covariances)
        return [each for each in model.parameters if each not in excluded]

    @cached_property
    def scores(self) -> dict[str, Expr]:
        loglik = self.fitted.log_likelihood
        return {get_name(each): differentiate(loglik, each) for each in self.smooth_parameters}

    @cached_property
    def multinomials(self) -> list[Symbol]:
        """The probability vectors whose expected information is diag(N / p)."""
        simplexes = self.general.model.simplexes
        return [p for p in simplexes if p in derive_information(self.general).variances]

    @cached_property
    def information_products(self) -> dict[str, Expr]:
        parameters = [each for each in self.smooth_parameters if each not in self.multinomials]
        return derive_information_product(self.general.model, parameters)

    @cached_property
    def bounds(self) -> dict[str, Expr]:
        """Indicators of the constraints, and of the interior of each parameter's domain."""
        model = self.fitted.model
        relations: dict[str, Basic] = {
            f"constraint {index}": each for index, each in enumerate(collect_constraints(model))
        }
        for each in self.smooth_parameters:
            relations[get_name(each)] = And(*model.get_domain(each).interior.build_relations(each))
        return {name: Indicator(relation) for name, relation in relations.items()}


class Surface:
    """`inputs` are the data and constants, and `estimate` is the flat vector of `params`."""

    def __init__(
        self,
        functions: SurfaceFunctions,
        weights: Any,
        inputs: Mapping[str, Any],
        params: Mapping[str, Any],
    ) -> None:
        self.functions, self.weights, self.inputs = functions, weights, dict(inputs)
        self.model = functions.general.model
        self.shapes = {name: np.shape(value) for name, value in params.items()}
        offsets = accumulate(map(math.prod, self.shapes.values()), initial=0)
        self.slices = {n: slice(*ends) for n, ends in zip(params, pairwise(offsets), strict=True)}
        self.estimate = self.flatten(params)

    def flatten(self, params: Mapping[str, Any]) -> Array:
        """Return `params` as one vector, with 0 for a parameter that it lacks."""
        arrays = (np.broadcast_to(params.get(n, 0.0), shape) for n, shape in self.shapes.items())
        return np.concatenate(list(map(np.ravel, arrays)), dtype=float)

    def unflatten(self, point: Array) -> dict[str, Any]:
        return {n: point[self.slices[n]].reshape(shape)[()] for n, shape in self.shapes.items()}

    def get_indices(self, parameter: Symbol) -> Array:
        """Return the index of each entry of `parameter` in a flat vector."""
        name = get_name(parameter)
        return np.arange(self.estimate.size)[self.slices[name]].reshape(self.shapes[name])

    def evaluate(self, exprs: Mapping[str, Expr], point: Array) -> dict[str, Array]:
        return self.functions.evaluate(exprs, self.weights, self.inputs | self.unflatten(point))

    def evaluate_scalars(self, exprs: Sequence[Expr], point: Array) -> list[float]:
        results = self.evaluate({f"value {k}": expr for k, expr in enumerate(exprs)}, point)
        return [float(results[f"value {k}"]) for k in range(len(exprs))]

    @np.errstate(all="ignore")
    def compute_loglik(self, point: Array) -> float:
        """Return the log-likelihood, which is −∞ where the data are impossible."""
        indicators = self.evaluate(self.functions.bounds, point)
        if not all(np.all(each) for name, each in indicators.items() if name not in self.shapes):
            return -math.inf
        values = self.inputs | self.unflatten(point)
        return float(self.functions.compute_loglik(self.weights, **values)["loglik"])

    def is_interior(self, point: Array) -> bool:
        return all(map(np.all, self.evaluate(self.functions.bounds, point).values()))

    def is_regular(self, point: Array) -> bool:
        """Whether each family has its usual large-sample theory at `point`."""
        conditions = [factor.distribution.regularity for factor in self.model.likelihood]
        return self.evaluate_scalars([build_validity(conditions)], point) == [1]

    def compute_score(self, point: Array) -> Array:
        return self.flatten(self.evaluate(self.functions.scores, point))

    @np.errstate(all="ignore")
    def compute_information(self, point: Array) -> Array:
        """Return the expected information where it has a closed form, and else the observed."""
        products, size = self.functions.information_products, self._get_size()
        varied = [each for each in self.model.parameters if get_name(each) in products]
        directions = tuple(make_companion(DIRECTION, each) for each in varied)
        values, matrix = self.inputs | self.unflatten(point), np.zeros((size, size))
        for index in (*self.get_indices(each).flat for each in varied):
            unit = self.unflatten(np.eye(1, size, index)[0])
            along = {DIRECTION + name: unit[name] for name in products}
            column = self.functions.evaluate(products, self.weights, values | along, directions)
            matrix[index] = self.flatten(column)
        for indices in map(self.get_indices, self.functions.multinomials):
            totals = (point * self.compute_score(point))[indices].sum(axis=-1, keepdims=True)
            matrix[indices, indices] = totals / point[indices]
        return matrix

    @cached_property
    def basis(self) -> Array:
        """The directions in which the smooth parameters are free to move, as columns."""
        self._get_size()
        parameters, blocks = {get_name(each): each for each in self.model.parameters}, []
        for name, shape in self.shapes.items():
            parameter, identity = parameters[name], np.eye(math.prod(shape))
            if parameter not in self.functions.smooth_parameters:
                blocks.append(identity[:, :0])
            elif parameter in self.model.simplexes:
                rows = np.eye(math.prod(shape[:-1]))
                blocks.append(np.kron(rows, null_space(np.ones((1, shape[-1])))))
            else:
                blocks.append(identity[:, ~mark_references(self.model, parameter, shape).ravel()])
        return np.asarray(block_diag(*blocks))

    def _get_size(self) -> int:
        if self.estimate.size > _MAX_ENTRIES:
            raise DeriveError(f"the model has more than {_MAX_ENTRIES:,} parameters")
        return int(self.estimate.size)

    def factor_covariance(self, point: Array, is_definite: bool = True) -> Array | None:
        """Return F such that F Fᵀ is the inverse information, or None if that is singular.

        Unless `is_definite`, a negative eigenvalue is replaced by its magnitude.
        """
        matrix = self.basis.T @ self.compute_information(point) @ self.basis
        scale = np.sqrt(np.abs(np.diag(matrix)))
        if not (np.isfinite(matrix).all() and scale.all()):
            return None
        eigenvalues, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
        eigenvalues = eigenvalues if is_definite else np.abs(eigenvalues)
        if (eigenvalues < _MIN_EIGENVALUE).any():
            return None
        return np.asarray(self.basis @ (vectors / np.sqrt(eigenvalues) / scale[:, None]))

    def maximize(self, matrix: Array, target: Array, start: Array) -> Array | None:
        """Return the maximum subject to `matrix @ point == target`, by Fisher scoring from the
        interior point `start`, or None if no interior maximum is found."""
        point, is_feasible = start, False
        for _ in range(_MAX_ITERATIONS):
            if (factor := self.factor_covariance(point, is_definite=False)) is None:
                return None
            rows = matrix @ factor
            norms = np.linalg.norm(rows, axis=1)
            norms[norms == 0] = 1
            rows = rows / norms[:, None]
            if is_feasible:
                tangent = factor @ null_space(rows)
                slope = tangent.T @ self.compute_score(point)
                step, decrement = tangent @ slope, slope @ slope
                if decrement < _MIN_DECREMENT:
                    return point
                result = self._search_line(point, step, self.compute_loglik(point), decrement)
                if result is None:
                    return point if decrement < _MAX_STALLED_DECREMENT else None
            else:
                step = factor @ np.linalg.lstsq(rows, (target - matrix @ point) / norms)[0]
                if (result := self._search_line(point, step, -math.inf, 0)) is None:
                    return None
            point, is_feasible = result[0], is_feasible or result[1] == 1
        return None

    def _search_line(
        self, point: Array, step: Array, loglik: float, slope: float
    ) -> tuple[Array, float] | None:
        """Return the first interior point that improves enough on `loglik`, and its step size."""
        for size in 0.5 ** np.arange(_MAX_HALVINGS):
            trial = point + size * step
            if self.is_interior(trial) and self.compute_loglik(trial) > loglik + size * slope / 4:
                return trial, size
        return None
