"""The fitted distribution of a response: its mean, intervals and residuals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from sympy import Basic, Expr, Mul, S, exp

from derive.algebra.integration import integrate_exactly
from derive.distributions.combinators import Combinator
from derive.distributions.protocol import Distribution
from derive.distributions.typed import Typed
from derive.errors import DeriveError, suggest_name
from derive.estimation.objective import collect_assumptions
from derive.fitting.covariance import propagate_covariance
from derive.fitting.evaluation import RowEvaluator
from derive.fitting.frozen import POINT, FrozenDiscrete, FrozenDistribution, freeze_distribution
from derive.fitting.indexing import get_axes
from derive.ir.axes import Axis
from derive.ir.functions import NormalCdf, Sigmoid
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any, get_name, iter_references
from derive.models.model import Factor, Model
from derive.runtime.checks import Array

RESIDUAL_KINDS = ("response", "pearson", "quantile")
_INVERSE_LINKS: dict[type, Callable[[Array], Array]] = {
    exp: np.exp,
    Sigmoid: special.expit,
    NormalCdf: special.ndtr,
}


class Prediction(NamedTuple):
    mean: Array
    low: Array
    high: Array


class Response:
    """The drawn variable `name`, by default the only one on which no other depends.

    Its distribution is that before any censoring.
    """

    def __init__(self, model: Model, name: str | None = None) -> None:
        if model.latents or any(factor.is_coupled for factor in model.likelihood):
            raise DeriveError("this is not available for a model with latent variables")
        self.model, self.name = model, _choose_response(model, name)
        self.factors = [each for each in model.likelihood if get_name(each.variable) == self.name]
        self.distributions = [_get_uncensored(each, model) for each in self.factors]
        parts = (
            Basic(d.build_density(f.variable).xreplace({f.variable: POINT}), *_get_bounds(d))
            for f, d in zip(self.factors, self.distributions, strict=True)
        )
        references = [*iter_references(part) for part in parts]
        references += (*_get_case_labels(factor) for factor in self.factors)
        names = {get_name(each) for each in references if not self._is_current_value(each)}
        self.covariates = [array.base for array in model.data if array.base in names]

    def validate_new_rows(self) -> None:
        """Raise if the model has a value for each fitted row, which new rows would lack."""
        for array in self.model.parameters + self.model.constants:
            if any(f.plate and f.plate.parent in get_axes(array) for f in self.factors):
                raise DeriveError(f"{get_name(array)} has an entry for each fitted row only")

    def _is_current_value(self, reference: Basic) -> bool:
        return get_name(reference) == self.name and not getattr(reference, "lag", 0)

    def compute_mean(self, rows: RowEvaluator) -> Array:
        """Return the mean. For a categorical response, return the probability of each level."""

        def compute(factor: Factor, distribution: Distribution) -> Array:
            mean, axes = self._get_mean(factor, distribution), self._get_axes(factor)
            bound = S.Infinity if distribution.moment_bound is None else distribution.moment_bound
            return np.where(rows.evaluate(bound, axes) > 1, rows.evaluate(mean, axes), np.nan)

        return self._merge_cases(rows, compute)

    def compute_confidence_interval(
        self, rows: RowEvaluator, covariance: Array, level: float
    ) -> Prediction:
        """Return Wald intervals for the mean, on the scale of its link if it has one."""

        def compute(factor: Factor, distribution: Distribution) -> Array:
            axes = self._get_axes(factor)
            scale, inverse_link, predictor = self._split_link(self._get_mean(factor, distribution))
            margin = special.ndtri((1 + level) / 2) * propagate_covariance(
                rows.compute_jacobian(predictor, axes), covariance
            )
            center, multiplier = rows.evaluate(predictor, axes), rows.evaluate(scale, axes)
            ends = [multiplier * inverse_link(center + sign * margin) for sign in (-1, 1)]
            return np.sort(np.stack(ends, axis=-1))

        mean, ends = self.compute_mean(rows), self._merge_cases(rows, compute)
        ends = np.where(np.isnan(mean)[..., None], np.nan, ends)
        return Prediction(mean, ends[..., 0][()], ends[..., 1][()])

    def compute_prediction_interval(
        self, rows: RowEvaluator, covariance: Array, level: float
    ) -> Prediction:
        """Return central intervals for a new value. A normal one includes the error of its mean."""
        mean, distribution = self.compute_mean(rows), self.freeze(rows)
        if not all(factor.is_gaussian for factor in self.factors):
            return Prediction(mean, *distribution.interval(level))
        factor = self.factors[0]
        jacobian = rows.compute_jacobian(self.distributions[0].mean, self._get_axes(factor))
        deviation = np.hypot(distribution.std(), propagate_covariance(jacobian, covariance))
        margin = special.ndtri((1 + level) / 2) * deviation
        return Prediction(mean, mean - margin, mean + margin)

    def freeze(self, rows: RowEvaluator) -> FrozenDistribution:
        if self.factors[1:]:
            raise DeriveError(f"{self.name} has a distribution for each case, and no single one")
        (factor,), (distribution,) = self.factors, self.distributions
        if (factor.entry and factor.entry.takes_arrays) or distribution.event_axes:
            message = f"{self.name} does not have a distribution with scalar arguments"
            raise DeriveError(message, hint="`predict` gives its mean or its probabilities")
        axes = self._get_axes(factor)
        return freeze_distribution(distribution, lambda expr: rows.evaluate(expr, axes))

    def compute_residuals(self, rows: RowEvaluator, kind: str) -> Array:
        if kind not in RESIDUAL_KINDS:
            hint = suggest_name(kind, RESIDUAL_KINDS) or f"use {', '.join(RESIDUAL_KINDS)}"
            raise DeriveError(f"there are no residuals of the kind {kind!r}", hint=hint)
        factor = self.factors[0]
        if factor.observed is not None:
            raise DeriveError("censored observations have no residuals")
        if _is_categorical(factor):
            raise DeriveError("a categorical response has no residuals")
        observed = rows.evaluate(factor.variable, get_axes(factor.variable))
        if kind == "response":
            return observed - self.compute_mean(rows)
        distribution = self.freeze(rows)
        if kind == "pearson":
            return (observed - self.compute_mean(rows)) / distribution.std()
        below, above = distribution.cdf(observed), distribution.sf(observed)
        if isinstance(distribution, FrozenDiscrete):
            mass = distribution.pmf(observed)
        else:  # A continuous distribution may have a point mass at 0.
            mass = np.where(observed == distribution.support()[0], below, 0)
        jitter = mass * np.random.default_rng(0).random(observed.shape)
        below, above = below - jitter, above + jitter
        return np.where(below < 0.5, special.ndtri(below), -special.ndtri(above))

    def _get_axes(self, factor: Factor) -> tuple[Axis, ...]:
        """Return the axes of a prediction, which has no rows if they would all be equal."""
        axes = get_axes(factor.variable)
        if _is_categorical(factor):
            axes += tuple(get_free_axes(self._get_mean(factor, factor.distribution)) - {*axes})
        arrays = self.model.parameters + self.model.constants
        varies = self.covariates or any(axes[0] in get_axes(each) for each in arrays)
        return axes if varies or factor.plate is None else axes[1:]

    def _get_mean(self, factor: Factor, distribution: Distribution) -> Expr:
        if _is_categorical(factor):
            return next(iter(distribution.arguments.values()))
        if distribution.mean is not None:
            return distribution.mean
        if distribution.has_expectations and not distribution.event_axes:
            x, assumptions = factor.variable, collect_assumptions(self.model)
            integrand = x * distribution.build_density(x)
            integral = integrate_exactly(integrand, x, distribution.support, assumptions)
            if integral and not integral.conditions and not integral.value.is_infinite:
                return integral.value
        hint = "`distribution` gives its median and other quantiles"
        raise DeriveError(f"the mean of {self.name} is infinite or has no formula", hint=hint)

    def _split_link(self, mean: Expr) -> tuple[Expr, Callable[[Array], Array], Expr]:
        """Return a known c, a function g and a predictor η, such that `mean` is c·g(η)."""
        factors = Mul.make_args(mean)
        varying = [each for each in factors if contains_any(each, self.model.parameters)]
        if len(varying) == 1 and (inverse_link := _INVERSE_LINKS.get(type(varying[0]))):
            return mean / varying[0], inverse_link, varying[0].args[0]
        return S.One, np.asarray, mean

    def _merge_cases(
        self, rows: RowEvaluator, compute: Callable[[Factor, Distribution], Array]
    ) -> Array:
        first, *others = zip(self.factors, self.distributions, strict=True)
        merged = compute(*first)
        for factor, distribution in others:
            assert factor.plate is not None
            is_selected = rows.select_rows(factor.plate)
            merged = np.where(is_selected, compute(factor, distribution).T, merged.T).T
        return merged[()]


def _choose_response(model: Model, name: str | None) -> str:
    drawn = dict.fromkeys(get_name(f.variable) for f in model.likelihood if get_axes(f.variable))
    if not drawn:
        raise DeriveError("this model states no distribution of observations")
    if name is not None:
        if name not in drawn:
            raise DeriveError(f"response must be one of {', '.join(drawn)}, but it is {name!r}")
        return name
    used = {
        get_name(each)
        for factor in model.likelihood
        for each in (*iter_references(factor.density), *_get_case_labels(factor))
        if get_name(each) != get_name(factor.variable)
    }
    first, *others = [each for each in drawn if each not in used] or drawn
    if others:
        message = f"the model has several responses: {', '.join([first, *others])}"
        raise DeriveError(message, hint=f'choose one, as in response="{first}"')
    return first


def _get_case_labels(factor: Factor) -> list[Basic]:
    return [selection.label for selection in factor.plate.selections] if factor.plate else []


def _get_uncensored(factor: Factor, model: Model) -> Distribution:
    distribution = factor.distribution
    if isinstance(distribution, Combinator) and distribution.observed is not None:
        return distribution.inner
    if isinstance(distribution, Typed):
        return distribution.derive_survival(collect_assumptions(model))
    return distribution


def _get_bounds(distribution: Distribution) -> tuple[Expr, Expr]:
    return distribution.support.low, distribution.support.high


def _is_categorical(factor: Factor) -> bool:
    return bool(factor.entry and factor.entry.takes_arrays and factor.entry.shape == "scalar")
