"""The posterior of a MAP fit: exact where it has a closed form, and otherwise Laplace's."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
from sympy import Expr, exp
lazy from scipy import stats

from derive.codegen.backends.numpy import compile_evaluator
from derive.codegen.backends.numpy.function import get_weights_keyword
from derive.derivation import Derivation
from derive.distributions.typed import Typed
from derive.errors import DeriveError
from derive.fitting.arguments import Arguments
from derive.fitting.covariance import MAX_ENTRIES
from derive.fitting.covariates import bind_covariates
from derive.fitting.evaluation import RowEvaluator, flatten, unflatten
from derive.fitting.frozen import freeze_distribution
from derive.fitting.functions import Functions
from derive.inference.posterior.evaluation import (
    ComponentPosterior,
    Frozen,
    Sample,
    Values,
    mix_multivariate_normal,
)
from derive.inference.posterior.joint import (
    derive_evidence_offset,
    derive_exact_predictive,
    derive_joint_posterior,
)
from derive.inference.posterior.normalization import WithheldError, derive_log_prior_mass
from derive.inference.posterior.prediction import (
    NewRows,
    build_predictive,
    find_named_compound,
    name_hyperparameters,
)
from derive.inference.posterior.predictive import CompoundPredictive, get_predicted_factor
from derive.ir.axes import Axis
from derive.ir.domains import BINARY, REAL
from derive.ir.variables import get_name
from derive.models.model import Factor
from derive.printing.text import format_text
from derive.runtime.checks import Array

_DRAW_COUNT = 1024


class FittedMode(Protocol):
    """What a posterior needs of a fit."""

    derivation: Derivation
    params: dict[str, Any]
    unique: bool

    @property
    def loglik(self) -> Any: ...

    @property
    def notes(self) -> list[str]: ...


@contextmanager
def _explain_absence(subject: str) -> Iterator[None]:
    try:
        yield
    except WithheldError as error:
        raise DeriveError(f"there is no {subject}: {format_text(error.reason)}") from None


class FittedPosterior(Mapping[str, Frozen]):
    """The marginal posterior of each parameter, as a frozen distribution of `scipy.stats`.

    `method` is "exact", or "laplace" for the normal approximation at the mode.
    """

    method: Literal["exact", "laplace"]

    def __init__(self, fit: FittedMode, functions: Functions, arguments: Arguments) -> None:
        self._fit, self._functions, self._arguments = fit, functions, arguments
        self._model = fit.derivation.model
        if not self._model.priors:
            raise DeriveError("there is no posterior: the model has no prior", hint="use `map`")
        if self._model.latents:
            raise DeriveError("the posterior is not derived for a model that is fitted by EM")
        joint = derive_joint_posterior(fit.derivation)
        self.method = "exact" if joint.eliminations else "laplace"
        with _explain_absence("posterior"):
            sample = Sample(self._evaluate, fit.params)
            self._components = [ComponentPosterior(each, sample) for each in joint.eliminations]
            if not self._components:
                self._require_regular_mode(format_text(joint.reason))

    def __getitem__(self, name: str) -> Frozen:
        if self._components:
            return self._find_component(name).build_marginal(name)
        if np.ndim(mode := self._fit.params[name]) != 1:
            return self.get_entry_marginals(name)
        rows = unflatten(np.arange(len(self._covariance)), self._fit.params)[name]
        return mix_multivariate_normal(mode, self._covariance[np.ix_(rows, rows)], ())

    def __iter__(self) -> Iterator[str]:
        return iter(self._fit.params)

    def __len__(self) -> int:
        return len(self._fit.params)

    def __repr__(self) -> str:
        kind = "Exact posterior" if self.method == "exact" else "Laplace approximation"
        return f"<{kind} of {', '.join(self)}>"

    def get_entry_marginals(self, name: str) -> Frozen:
        """Return one frozen distribution whose arguments have the shape of the parameter."""
        if self._components:
            return self._find_component(name).build_entry_marginals(name)
        return stats.norm(self._fit.params[name], self._deviations[name])

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """Return the central credible interval of each entry, within the parameter's range."""
        if not 0 < level < 1:
            raise DeriveError(f"a credible level lies between 0 and 1, but this is {level}")
        intervals = {}
        for parameter in self._model.parameters:
            name, domain = get_name(parameter), self._model.get_domain(parameter)
            limits = [float(end) if end.is_number else None for end in (domain.low, domain.high)]
            low, high = np.clip(
                self.get_entry_marginals(name).interval(level), limits[0], limits[1]
            )
            intervals[name] = (low, high) if np.ndim(low) else (float(low), float(high))
        return intervals

    @cached_property
    def log_evidence(self) -> float:
        derivation, params = self._fit.derivation, self._fit.params
        with _explain_absence("evidence"):
            if self._components:
                offset = float(self._evaluate(derive_evidence_offset(derivation), (), params))
                return offset + sum(each.compute_log_normalizer() for each in self._components)
            log_prior = derivation.log_prior - derive_log_prior_mass(self._model)
        log_determinant = np.linalg.slogdet(self._covariance).logabsdet
        volume = len(self._covariance) * math.log(2 * math.pi) + log_determinant
        return float(self._fit.loglik + self._evaluate(log_prior, (), params) + volume / 2)

    def predict(self, table: Any = None, /, **covariates: Any) -> Frozen:
        """Return the posterior predictive distribution of a new observation at `covariates`."""
        with _explain_absence("posterior predictive"):
            factor = get_predicted_factor(self._model)
            evaluator, is_single = self._bind_rows(factor, table, covariates)
            if not self._components:
                probabilities = self._average_probability(factor, evaluator)
                return stats.bernoulli(probabilities[0] if is_single else probabilities)
            predictive = derive_exact_predictive(self._fit.derivation)
        posterior = self._components[0]
        rows = NewRows(evaluator.array_evaluator, factor.plates[0], is_single)
        conjugate = posterior.elimination.conjugate
        if not (isinstance(predictive, CompoundPredictive) and conjugate) or find_named_compound(
            predictive, conjugate
        ):
            return build_predictive(predictive, posterior, rows)
        values = name_hyperparameters(predictive, posterior)
        density = Typed(
            factor.variable, exp(predictive.log_density, evaluate=False), predictive.support
        )
        return freeze_distribution(density, lambda expr: rows.evaluate(expr, **values))

    def _bind_rows(
        self, factor: Factor, table: Any, covariates: Mapping[str, Any]
    ) -> tuple[RowEvaluator, bool]:
        """Return an evaluator of the new rows, and whether one was given without a row axis."""
        model, arguments, response = self._model, self._arguments, get_name(factor.variable)
        needed = [array.base for array in model.data if array.base != response]
        if needed and table is None and not covariates:
            hint = f"call fit.posterior.predict({', '.join(f'{name}=…' for name in needed)})"
            raise DeriveError(f"the predictive takes {', '.join(needed)}", hint=hint)
        values = bind_covariates(
            model, self._functions.program, arguments, needed, table, covariates
        )
        row_count = max((len(values[name]) for name in needed), default=1)
        values[response] = np.zeros((row_count, *arguments.data[response].shape[1:]))
        has_row_axis = table is not None or any(
            np.ndim(covariates.get(name, 0)) == values[name].ndim for name in needed
        )
        return RowEvaluator(model, values | self._fit.params), row_count == 1 and not has_row_axis

    def _average_probability(self, factor: Factor, rows: RowEvaluator) -> Array:
        """Average P(x = 1) over quasi-random draws from the Laplace approximation."""
        model, mean = self._model, factor.distribution.mean
        is_free = not model.requirements and all(
            model.get_domain(p) == REAL for p in model.parameters
        )
        if factor.support != BINARY or mean is None or not is_free:
            raise WithheldError(
                "the Laplace approximation gives one only for a binary response and unconstrained "
                "parameters"
            )
        root = np.linalg.cholesky(self._covariance)
        sampler = stats.qmc.MultivariateNormalQMC(flatten(self._fit.params), cov_root=root.T, rng=0)
        draws = map(rows.replace_parameters, sampler.random(_DRAW_COUNT))
        return np.asarray(sum(each.evaluate(mean, factor.plates) for each in draws) / _DRAW_COUNT)

    @property
    def _values(self) -> dict[str, Any]:
        self._arguments.require_unchanged()
        return self._arguments.data | self._arguments.constants | self._fit.params

    @cached_property
    def _deviations(self) -> dict[str, Array]:
        """From the curvature at the mode, even if the fit reports sandwich errors."""
        return self._functions.compute_stderr(self._arguments.weights, **self._values)

    @cached_property
    def _covariance(self) -> Array:
        if (count := sum(map(np.size, self._fit.params.values()))) > MAX_ENTRIES:
            message = (
                f"a Laplace approximation takes {MAX_ENTRIES:,} entries, but this has {count:,}"
            )
            raise DeriveError(message)
        return self._functions.compute_covariance(self._arguments.weights, **self._values)

    def _find_component(self, name: str) -> ComponentPosterior:
        components = {
            get_name(parameter): each
            for each in self._components
            for parameter in each.elimination.component.model.parameters
        }
        return components[name]

    def _require_regular_mode(self, reason: str) -> None:
        if set(self._model.simplexes + self._model.covariances) & set(self._model.parameters):
            raise WithheldError(f"{reason}, and a Laplace approximation needs free parameters")
        if not self._fit.unique or any(np.isnan(each).any() for each in self._deviations.values()):
            notes = "; ".join(self._fit.notes)
            raise WithheldError(f"{reason}, and the Laplace approximation fails ({notes})")

    @np.errstate(all="ignore")
    def _evaluate(self, expr: Expr, axes: Sequence[Axis], parameters: Values) -> Array:
        if expr.is_number:
            return np.asarray(float(expr))
        function = compile_evaluator(self._model, {"value": expr}, {"value": axes})
        weights = {get_weights_keyword(self._functions.program): self._arguments.weights}
        return np.asarray(function(**{**self._values, **parameters}, **weights)["value"])
