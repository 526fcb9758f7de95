"""The generated functions of an EM estimator, and standard errors from the marginal likelihood."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sympy import Expr

from derive.algebra.differentiation import differentiate
from derive.codegen.backends.numpy import compile_em_binding, compile_evaluator
from derive.codegen.lowering.latent import build_input_model, build_m_step_model
from derive.derivation import Derivation
from derive.errors import DeriveError
from derive.fitting.functions import Functions
from derive.fitting.groups import Function
from derive.fitting.indexing import get_axes, mark_references
from derive.fitting.uncertainty import ON_BOUND, format_reasons
from derive.inference.information import has_kink
from derive.ir.variables import get_name
from derive.models.binder import bind_function
from derive.runtime.checks import Array
from derive.runtime.latent.problem import EmProblem, EmState

_MAX_FREE_ENTRIES = 2000
_STEP = 1e-3  # Of a central difference, in conditional standard errors.
_MIN_BOUND_DISTANCE = 0.02  # In the same unit. A closer estimate is on the bound.
_MIN_EIGENVALUE = 1e-6  # Of the information with a unit diagonal.
_SINGULAR = "the information is singular, so these data may not identify the parameters"


class EmFunctions(Functions):
    def bind_problem(self, weights: Any, values: Mapping[str, Any]) -> EmProblem:
        return self._bind_steps(values, weights)

    def run_e_step(self, weights: Any, values: Mapping[str, Any]) -> EmState:
        """Return the state at the parameters in `values`, which also has the inputs."""
        parameters = {name: values[name] for name in self.program.results}
        return self.bind_problem(weights, values).run_e_step(parameters)

    def compute_loglik(self, weights: Any, /, **values: Any) -> dict[str, Array]:
        return {"loglik": self.run_e_step(weights, values).loglik}

    def compute_covariance(self, weights: Any, /, **values: Any) -> Array:
        return np.array(self.uncertainty.compute_covariance(weights, **values))

    def compute_latent(self, weights: Any, /, **values: Any) -> dict[str, Array]:
        (latent,) = self.derivation.model.latents
        return {get_name(latent): self.run_e_step(None, values).posterior.responsibilities}

    def estimate_function(self, text: str, weights: Any, /, **values: Any) -> tuple[float, float]:
        model = self.derivation.model
        if model.priors:
            raise DeriveError("a function of a MAP estimate is not the MAP of that function")
        function = bind_function(text, build_input_model(self.derivation))
        slopes = {get_name(p): differentiate(function, p) for p in model.parameters}
        results = self.compile_evaluator({"": function, **slopes})(weights, **values)
        return float(results.pop("")), self.uncertainty.propagate_error(results, weights, **values)

    def compile_evaluator(self, values: Mapping[str, Expr]) -> Function:
        evaluator = compile_evaluator(build_input_model(self.derivation), values)
        return self._bind_weights_keyword(evaluator)

    @cached_property
    def uncertainty(self) -> MarginalStandardErrors:  # type: ignore[override]
        return MarginalStandardErrors(self.derivation, self.bind_problem)

    @cached_property
    def _bind_steps(self) -> Callable[..., EmProblem]:
        return compile_em_binding(self.derivation)


class _Direction(NamedTuple):
    """A way to change the flattened parameters that keeps sums and symmetry."""

    vector: Array
    room: float  # The distance to the nearest bound.
    size: float  # The magnitude of the entry that it changes.


class MarginalStandardErrors:
    """Inverts the observed information of the marginal likelihood, plus any log prior.

    By Fisher's identity its gradient is that of Q at the same point, which is exact. The
    information is the central difference of that gradient.
    """

    def __init__(
        self, derivation: Derivation, bind: Callable[[Any, Mapping[str, Any]], EmProblem]
    ) -> None:
        assert derivation.fixed_point
        update, self._model, self._bind = derivation.fixed_point.update, derivation.model, bind
        self._names = list(map(get_name, self._model.parameters))
        self._withheld = ""
        objective, parameters = update.log_likelihood + update.log_prior, self._model.parameters
        try:
            if kinked := [get_name(p) for p in parameters if has_kink(objective, p)]:
                raise DeriveError(f"the objective has a kink in {kinked[0]}")
            self._compute_gradient = compile_evaluator(
                build_m_step_model(derivation),
                {get_name(p): differentiate(objective, p) for p in parameters},
                {get_name(p): get_axes(p) for p in parameters},
            )
        except DeriveError as error:
            self._withheld = error.message

    def __call__(self, weights: Any, /, **values: Any) -> dict[str, Array]:
        covariance, _ = self._invert_information(weights, values)
        return self._unflatten(np.sqrt(np.diagonal(covariance)), values)

    def compute_covariance(self, weights: Any, /, **values: Any) -> Array:
        return self._invert_information(weights, values)[0]

    def explain(self, names: Sequence[str], weights: Any, /, **values: Any) -> list[str]:
        """Return notes that say why the parameters in `names` have a NaN standard error."""
        _, reason = self._invert_information(weights, values)
        return format_reasons(names, dict.fromkeys(names, reason))

    def propagate_error(
        self, gradient: Mapping[str, Array], weights: Any, /, **values: Any
    ) -> float:
        """Return the standard error of a function with this `gradient`, by the delta method."""
        vector = self._flatten(dict.fromkeys(self._names, 0.0) | dict(gradient), values)
        used = np.flatnonzero(vector)
        covariance = self.compute_covariance(weights, **values)[np.ix_(used, used)]
        return float(np.sqrt(vector[used] @ covariance @ vector[used]))

    def _flatten(self, arrays: Mapping[str, Array], like: Mapping[str, Any]) -> Array:
        shaped = (np.broadcast_to(arrays[name], np.shape(like[name])) for name in self._names)
        return np.concatenate([each.ravel() for each in shaped])

    def _unflatten(self, vector: Array, like: Mapping[str, Any]) -> dict[str, Array]:
        ends = np.cumsum([np.size(like[name]) for name in self._names])
        pairs = zip(self._names, np.split(vector, ends[:-1]), strict=True)
        return {name: part.reshape(np.shape(like[name])) for name, part in pairs}

    def _iter_directions(self, values: Mapping[str, Any]) -> Iterator[_Direction]:
        model, zeros = self._model, dict.fromkeys(self._names, 0.0)
        for parameter, name in zip(model.parameters, self._names, strict=True):
            estimate, domain = np.asarray(values[name]), model.get_domain(parameter)
            ends = [float(end) for end in (domain.low, domain.high) if end.is_number]
            is_reference = mark_references(model, parameter, estimate.shape)
            for index in np.ndindex(estimate.shape):
                change, size = np.zeros(estimate.shape), abs(float(estimate[index]))
                change[index] = 1
                room = min((abs(estimate[index] - end) for end in ends), default=np.inf)
                if parameter in model.simplexes:
                    change[(*index[:-1], estimate[index[:-1]].argmax())] -= 1
                elif parameter in model.covariances:
                    *batch, row, column = index
                    change[(*batch, column, row)] = 1
                    change *= row <= column
                    size = np.sqrt(np.diagonal(estimate[(*batch,)])[[row, column]]).prod()
                if change.any() and not is_reference[index]:
                    yield _Direction(self._flatten(zeros | {name: change}, values), room, size)

    @np.errstate(all="ignore")
    def _invert_information(self, weights: Any, values: Mapping[str, Any]) -> tuple[Array, str]:
        """Return the covariance of the flattened parameters, and the reason for any NaN."""
        point, problem = self._flatten(values, values), self._bind(weights, values)
        unknown = np.broadcast_to(np.nan, (len(point), len(point)))
        if self._withheld or len(point) > _MAX_FREE_ENTRIES:
            return unknown, self._withheld or f"there are over {_MAX_FREE_ENTRIES:,} parameters"

        def compute_score(vector: Array) -> Array:
            state = problem.run_e_step(self._unflatten(vector, values))
            if state.objective == -np.inf:
                return np.full(len(point), np.nan)
            inputs = problem.build_m_step_inputs(state.posterior, problem.weights)
            return self._flatten(self._compute_gradient(**inputs, **state.parameters), values)

        free, products = [], []
        for direction in self._iter_directions(values):
            if (product := _multiply_information(compute_score, point, direction)) is not None:
                free.append(direction.vector)
                products.append(product)
        if not free:
            return unknown, ON_BOUND
        basis = np.array(free)
        is_free = basis.any(axis=0)
        information = basis[:, is_free] @ np.array(products)[:, is_free].T
        scales = np.sqrt(np.diagonal(information))
        scaled = (information + information.T) / 2 / scales / scales[:, None]
        if not np.isfinite(scaled).all() or np.linalg.eigvalsh(scaled)[0] < _MIN_EIGENVALUE:
            return unknown, _SINGULAR
        basis /= scales[:, None]
        covariance = basis.T @ np.linalg.solve(scaled, basis)
        masks = {
            name: mark_references(self._model, parameter, np.shape(values[name]))
            for name, parameter in zip(self._names, self._model.parameters, strict=True)
        }
        is_known = is_free | self._flatten(masks, values)
        return np.where(is_known & is_known[:, None], covariance, np.nan), ON_BOUND


def _multiply_information(
    compute_score: Callable[[Array], Array], point: Array, direction: _Direction
) -> Array | None:
    """Return the information times `direction`, or None if the estimate is on a bound."""
    vector, room, size = direction
    used, step = vector != 0, min(1e-9 * (size or 1.0), room / 2)
    if room == 0:
        return None
    for _ in range(8):
        difference = compute_score(point - step * vector) - compute_score(point + step * vector)
        product = difference / (2 * step)
        error = abs(product[used] @ vector[used]) ** -0.5
        better = step / 100 if np.isnan(error) else min(_STEP * error, room / 100, 1e6 * step)
        if 0.1 <= better / step <= 10:
            break
        step = better
    return product if room == np.inf or room > _MIN_BOUND_DISTANCE * error else None
