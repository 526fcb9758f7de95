"""The generated functions of one estimator. Each is built when it is first needed."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from sympy import Expr, expand_mul

from derive.codegen.backends.numpy import compile_encoder, compile_estimator, compile_evaluator
from derive.codegen.backends.numpy.function import get_weights_keyword
from derive.derivation import Derivation
from derive.fitting.blocks import BlockStandardErrors, is_indexed
from derive.fitting.groups import Function
from derive.fitting.indexing import get_axes
from derive.fitting.likelihood import stabilize_log_likelihood
from derive.fitting.uncertainty import StandardErrors
from derive.inference import derive_transformed
from derive.ir.variables import get_name
from derive.runtime.checks import Array
from derive.runtime.inputs import Stack
from derive.runtime.units import call_in_units, choose_units, has_extreme_values
lazy from derive.fitting.covariance import assemble_covariance
lazy from derive.fitting.surface import SurfaceFunctions


class Functions:
    """`estimates` takes the weights, then the data and constants by name. `compute_loglik`
    and `compute_stderr` take the parameters as well."""

    def __init__(self, derivation: Derivation) -> None:
        self.derivation = derivation
        self.general = derivation  # For any data, where `derivation` has stated summaries in it.
        self.program, self.standalone = compile_estimator(derivation)
        self.estimates = self._bind_weights_keyword(self.standalone)

    def encode(self, /, **values: Any) -> dict[str, Any]:
        """Return the inputs, given by identifier, by name and with their labels encoded."""
        return self._encoder(**values)

    @cached_property
    def _encoder(self) -> Callable[..., dict[str, Any]]:
        return compile_encoder(self.program)

    def compute_loglik(self, weights: Any, /, **values: Any) -> dict[str, Array]:
        if not (units := self._choose_units(values)):
            return self._loglik(weights, **values)
        assert self.program.units
        powers = {str(k): power for k, power in enumerate(self.program.units.in_likelihood)}
        change = np.log(units) @ list(self.compile_evaluator(powers)(weights, **values).values())
        return {
            "loglik": self._call_in_units(self._loglik, weights, values, units)["loglik"] + change
        }

    def compute_latent(self, weights: Any, /, **values: Any) -> dict[str, Array]:
        """Return the posterior mean of each latent variable that was integrated out."""
        return self._latent_means(weights, **values) if self.derivation.latent_means else {}

    def compute_stderr(self, weights: Any, /, **values: Any) -> dict[str, Array]:
        if not (units := self._choose_units(values)):
            return self.uncertainty(weights, **values)
        return self._call_in_units(self.uncertainty, weights, values, units)

    @np.errstate(all="ignore")
    def compute_covariance(self, weights: Any, /, **values: Any) -> Array:
        """Return the covariance matrix of the flattened parameters."""
        factors, model = self._compute_unit_factors(values), self.derivation.model
        scaled = values | {name: values[name] / factor for name, factor in factors.items()}
        params = {name: scaled[name] for name in map(get_name, model.parameters)}
        regular = self.uncertainty.compute_regular_covariance(weights, **scaled)
        stderr = self.uncertainty(weights, **scaled)
        covariance = assemble_covariance(model, params, {k: stderr[k] for k in params}, regular)
        units = np.repeat([factors.get(k, 1.0) for k in params], [*map(np.size, params.values())])
        return covariance * units * units[:, None]

    @np.errstate(all="ignore")
    def explain_stderr(self, names: list[str], weights: Any, /, **values: Any) -> list[str]:
        """Return notes that say why the parameters in `names` have a NaN standard error."""
        if not names:
            return []
        factors = self._compute_unit_factors(values)
        scaled = values | {name: values[name] / factor for name, factor in factors.items()}
        return self.uncertainty.explain(names, weights, **scaled)

    @np.errstate(all="ignore")
    def estimate_function(self, text: str, weights: Any, /, **values: Any) -> tuple[float, float]:
        """Return the estimate of the function `text` of the parameters, and its standard error."""
        function = derive_transformed(self.general, text)
        factors = self._compute_unit_factors(values)
        # In extreme units the slope of 1/λ overflows, but that by log λ does not.
        logged = {name for name in factors if np.all(values[name])}
        slopes = {
            get_name(each): expand_mul(slope * each) if get_name(each) in logged else slope
            for each, slope in function.gradient.items()
        }
        at = self.compile_evaluator({"": function.function, **slopes})(weights, **values)
        scaled = values | {name: values[name] / factor for name, factor in factors.items()}
        gradient = {
            name: at[name] / scaled[name] if name in logged else at[name] * factors.get(name, 1)
            for name in slopes
        }
        return float(at[""]), self.uncertainty.propagate_error(gradient, weights, **scaled)

    @cached_property
    def uncertainty(self) -> StandardErrors | BlockStandardErrors:
        if is_indexed(self.derivation.model):
            return BlockStandardErrors(self.derivation, get_weights_keyword(self.program))
        return StandardErrors(self.derivation, self.compile_evaluator)

    @cached_property
    def surface(self) -> SurfaceFunctions:
        return SurfaceFunctions(self.derivation, self.general, self.program, self.compute_loglik)

    def compile_evaluator(self, values: Mapping[str, Expr]) -> Function:
        return self._bind_weights_keyword(compile_evaluator(self.derivation.model, values))

    @cached_property
    def _latent_means(self) -> Function:
        means = self.derivation.latent_means
        values = {get_name(latent): mean for latent, mean in means.items()}
        axes = {get_name(latent): get_axes(latent) for latent in means}
        return self._bind_weights_keyword(compile_evaluator(self.derivation.model, values, axes))

    @cached_property
    def _loglik(self) -> Function:
        return self.compile_evaluator({"loglik": stabilize_log_likelihood(self.derivation)})

    def _compute_unit_factors(self, values: Mapping[str, Any]) -> dict[str, float]:
        """Return the unit of each symbol that is rescaled because the data are extreme."""
        units = self._choose_units(values)
        powers = self.program.units.powers if units and self.program.units else {}
        return {name: 2.0 ** (np.log2(units) @ np.array(k, float)) for name, k in powers.items()}

    @np.errstate(all="ignore")
    def _choose_units(self, values: Mapping[str, Any]) -> list[float]:
        """Return the units to which `estimates` rescales these data, or [] if it does not."""
        kinds = self.program.units.kinds if self.program.units else ()
        data = (values[array.base] for array in self.program.data if kinds)
        if not any(
            has_extreme_values(each.samples, True)
            if isinstance(each, Stack)
            else has_extreme_values(each)
            for each in data
        ):
            return []
        return choose_units(*([values[name] for name in kind] for kind in kinds))

    @np.errstate(all="ignore")
    def _call_in_units(
        self, function: Function, weights: Any, values: Mapping[str, Any], units: list[float]
    ) -> dict[str, Array]:
        assert self.program.units
        powers = {name: list(map(float, each)) for name, each in self.program.units.powers.items()}
        return call_in_units(partial(function, weights), values, units, powers)

    def _bind_weights_keyword(self, function: Callable[..., dict[str, Any]]) -> Function:
        keyword = get_weights_keyword(self.program)
        return lambda weights, /, **values: function(**values, **{keyword: weights})
