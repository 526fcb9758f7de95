"""The posterior predictive at given data and new covariates, as a SciPy distribution."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sympy import Expr, Symbol
lazy from scipy import stats

from derive.algebra.array_evaluation import Array, ArrayEvaluator, get_indices
from derive.algebra.matrices import build_identity
from derive.algebra.rational import combine_fractions
from derive.distributions.parametric import Parametric
from derive.inference.posterior.elimination import Conjugate
from derive.inference.posterior.evaluation import (
    ComponentPosterior,
    Frozen,
    map_levels,
    mix_inverse_wishart,
    mix_multivariate_normal,
    mix_normal,
)
from derive.inference.posterior.normalization import WithheldError
from derive.inference.posterior.predictive import (
    CategoricalPredictive,
    CompoundPredictive,
    NormalPredictive,
    Predictive,
    find_reference,
)
from derive.ir.axes import Axis
from derive.ir.substitution import get_free_axes
from derive.ir.variables import contains_any, get_name


class NewRows:
    """Evaluates along the new rows. If `is_single`, there is one, and results have no row axis."""

    def __init__(self, evaluator: ArrayEvaluator, plate: Axis, is_single: bool) -> None:
        self.evaluator, self.plate, self.is_single = evaluator, plate, is_single

    def evaluate(self, expr: Expr, axes: Sequence[Axis] = (), /, **values: Array) -> Array:
        batched = {name: np.asarray(value)[..., None] for name, value in values.items()}
        result = self.evaluator.replace_values(batched).evaluate(expr, [self.plate, *axes])[..., 0]
        return np.asarray(result[0]) if self.is_single else result

    def gather(self, reference: Symbol, array: Array, axes: Sequence[Axis] = ()) -> Array:
        """Return the entries of `array` that `reference`, such as a[g_i], selects in each row."""
        return self.evaluate(reference, axes, **{get_name(reference): array})


def build_predictive(
    predictive: Predictive, posterior: ComponentPosterior, rows: NewRows
) -> Frozen:
    match predictive:
        case NormalPredictive():
            return _build_normal(predictive, posterior, rows)
        case CategoricalPredictive(factor, reference):
            axes = get_free_axes(reference) - {factor.plate}
            counts = rows.gather(reference, posterior.arguments[0], [*axes])
            return map_levels(_build_categorical, counts.ndim - 1, counts)
        case CompoundPredictive():
            conjugate = posterior.elimination.conjugate
            assert conjugate
            if not (named := find_named_compound(predictive, conjugate)):
                raise WithheldError("SciPy has no such distribution")
            mixture, arguments = named
            values = name_hyperparameters(predictive, posterior)
            return mixture.freeze(*(rows.evaluate(each, **values) for each in arguments))


def name_hyperparameters(
    predictive: CompoundPredictive, posterior: ComponentPosterior
) -> dict[str, Array]:
    return dict(zip(map(get_name, predictive.hyperparameters), posterior.arguments, strict=True))


def _build_categorical(counts: Array) -> Frozen:
    return stats.rv_discrete(values=(np.arange(len(counts)), counts / counts.sum()))()


def _build_normal(
    predictive: NormalPredictive, posterior: ComponentPosterior, rows: NewRows
) -> Frozen:
    factor, elimination = predictive.factor, posterior.elimination
    conjugate, block = elimination.conjugate, elimination.block
    event_axes, arguments = factor.distribution.event_axes, posterior.arguments
    mean = rows.evaluate(predictive.mean, event_axes, **posterior.means)
    if conjugate and conjugate.is_matrix:
        multiple = rows.evaluate(predictive.noise) + sum(
            f[0, 0] ** 2 for f in posterior.factors.values()
        )
        return map_levels(
            lambda *moments: mix_inverse_wishart(*moments, *arguments),
            mean.ndim - 1,
            mean,
            multiple,
        )
    if event_axes:
        assert isinstance(factor.distribution, Parametric)
        axes, noise = factor.distribution.axes, predictive.noise
        is_diagonal = axes[1] not in get_free_axes(noise)
        covariance = rows.evaluate(noise * build_identity(*axes) if is_diagonal else noise, axes)
        covariance = covariance + sum(each @ each.T for each in posterior.factors.values())
        return map_levels(
            lambda centre, spread: mix_multivariate_normal(centre, spread, arguments),
            mean.ndim - 1,
            mean,
            covariance,
        )
    loadings = np.zeros((*mean.shape, 1))
    for entry, slope in zip(block.parameters if block else (), predictive.gradient, strict=True):
        axes = get_indices(elimination.get_declared(entry))
        gradient = rows.evaluate(slope, axes)
        loadings = loadings + np.tensordot(gradient, posterior.factors[get_name(entry)], len(axes))
    if conjugate:
        reference = find_reference(factor, conjugate.parameter)
        arguments = [rows.gather(reference, each) for each in arguments]
    variance = rows.evaluate(predictive.noise) + (loadings**2).sum(axis=-1)
    return mix_normal(mean, variance, arguments)


class Mixture(NamedTuple):
    """A named distribution. `get_arguments` takes the posterior's two arguments, the likelihood's
    arguments before its last, and the ratio of that last one to the gamma or beta variable."""

    name: str
    get_arguments: Callable[..., tuple[Expr, ...]]
    freeze: Callable[..., Frozen]


_GAMMA_MIXTURES = {
    "Poisson": Mixture(
        "NegativeBinomial", lambda a, b, c: (a, b / (b + c)), lambda r, p: stats.nbinom(r, p)
    ),
    "Exponential": Mixture(
        "Lomax", lambda a, b, c: (a, b / c), lambda a, s: stats.lomax(a, scale=s)
    ),
    "Gamma": Mixture(
        "BetaPrime",
        lambda a, b, k, c: (k, a, b / c),
        lambda k, a, s: stats.betaprime(k, a, scale=s),
    ),
}
_BETA_MIXTURES = {
    "Bernoulli": Mixture("Bernoulli", lambda a, b, c: (a / (a + b),), lambda p: stats.bernoulli(p)),
    "Binomial": Mixture(
        "BetaBinomial",
        lambda a, b, m, c: (m, a, b),
        lambda m, a, b: stats.betabinom(m.astype(int), a, b),
    ),
    "Geometric": Mixture(
        "BetaGeometric", lambda a, b, c: (a, b), lambda a, b: stats.betanbinom(1, a, b, loc=1)
    ),
}


def find_named_compound(
    predictive: CompoundPredictive, conjugate: Conjugate
) -> tuple[Mixture, tuple[Expr, ...]] | None:
    """Return the named distribution that `predictive` is, and its arguments."""
    factor, reference = predictive.factor, predictive.reference
    is_beta = conjugate.distribution.family.name == "Beta"
    variable = conjugate.parameter if is_beta else conjugate.gamma_power
    mixture = (_BETA_MIXTURES if is_beta else _GAMMA_MIXTURES).get(factor.family or "")
    if not (mixture and variable):
        return None
    *others, last = factor.arguments.values()
    others.append(combine_fractions(last / variable.xreplace({conjugate.parameter: reference})))
    if any(contains_any(each, {reference}) for each in others) or (is_beta and others[-1] != 1):
        return None
    return mixture, mixture.get_arguments(*predictive.hyperparameters, *others)
