"""Check a joint posterior, its normalizer, its marginals and its predictive numerically.

By Bayes' rule, log (likelihood × prior) − log posterior is the log normalizer at every point. The
posterior densities are SciPy's, so they integrate to 1 whatever the formulas say.
"""

from collections.abc import Callable, Sequence

import numpy as np
from sympy import Expr
lazy from scipy import special, stats

from derive.algebra.array_evaluation import Array, ArrayEvaluator, get_indices
from derive.inference.posterior.elimination import Elimination
from derive.inference.posterior.evaluation import ComponentPosterior, Frozen, Sample, Values
from derive.inference.posterior.normalization import WithheldError
from derive.inference.posterior.prediction import NewRows, build_predictive, name_hyperparameters
from derive.inference.posterior.predictive import CompoundPredictive, Predictive
from derive.inference.verification.comparison import (
    Verdict,
    combine_verdicts,
    compare_values,
    run_check,
)
from derive.inference.verification.valuations import compute_log_joint
from derive.ir.axes import Axis
from derive.ir.variables import get_name
from derive.models.model import Model

_TOLERANCE = 1e-7
_MIXTURE_TOLERANCE = 1e-4
_POINT_COUNT = 4
_NODE_COUNT = 128


def check_elimination(model: Model, elimination: Elimination) -> Verdict:
    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        posterior = _evaluate_posterior(model, elimination, valuation)
        generator, differences = np.random.default_rng(0), []
        for _ in range(_POINT_COUNT):
            point, log_density = _draw_point(posterior, generator)
            log_joint = compute_log_joint(elimination.component.model, _assign(valuation, point))
            differences.append(log_joint - log_density)
        expected, actual = np.ravel(differences), np.array(posterior.compute_log_normalizer())
        verdicts = [compare_values(actual, expected, _TOLERANCE * (1 + abs(expected)))]
        if elimination.block and elimination.conjugate:
            verdicts += [_check_mixture(posterior, name, resolution) for name in posterior.means]
        return combine_verdicts(verdicts)

    return _run_where_proper("joint posterior", model, check)


def check_predictive(model: Model, elimination: Elimination, predictive: Predictive) -> Verdict:
    """Check that the predictive density of the last row is a ratio of two normalizers."""
    factor = predictive.factor
    plate = factor.plates[0]

    def check(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        if plate.size not in valuation.sizes:
            return Verdict.UNDECIDED
        earlier = _select_rows(model, valuation, plate, slice(-1))
        posterior = _evaluate_posterior(model, elimination, earlier)
        later = _evaluate_posterior(model, elimination, valuation)
        expected = np.array(later.compute_log_normalizer() - posterior.compute_log_normalizer())
        rows = NewRows(_select_rows(model, valuation, plate, slice(-1, None)), plate, True)
        value = rows.evaluate(factor.variable, factor.distribution.event_axes)
        results = []
        if isinstance(predictive, CompoundPredictive):
            named = name_hyperparameters(predictive, posterior)
            results.append(rows.evaluate(predictive.log_density, **named))
        try:
            frozen = build_predictive(predictive, posterior, rows)
            results.append((frozen.logpmf if factor.support.discrete else frozen.logpdf)(value))
        except WithheldError:
            pass
        return compare_values(np.array(results), expected, _TOLERANCE * (1 + abs(expected)))

    return _run_where_proper("posterior predictive", model, check)


def _run_where_proper(
    subject: str, model: Model, check: Callable[[ArrayEvaluator, int], Verdict]
) -> Verdict:
    def check_if_proper(valuation: ArrayEvaluator, resolution: int) -> Verdict:
        try:
            return check(valuation, resolution)
        except WithheldError:
            return Verdict.UNDECIDED

    return run_check(subject, model, check_if_proper)


def _assign(valuation: ArrayEvaluator, values: Values) -> ArrayEvaluator:
    return valuation.replace_values({k: np.asarray(v)[..., None] for k, v in values.items()})


def _evaluate_posterior(
    model: Model, elimination: Elimination, valuation: ArrayEvaluator
) -> ComponentPosterior:
    def evaluate(expr: Expr, axes: Sequence[Axis], parameters: Values) -> Array:
        return _assign(valuation, parameters).evaluate(expr, axes)[..., 0]

    parameters = {name: valuation.values[name][..., 0] for name in map(get_name, model.parameters)}
    return ComponentPosterior(elimination, Sample(evaluate, parameters))


def _select_rows(
    model: Model, valuation: ArrayEvaluator, plate: Axis, rows: slice
) -> ArrayEvaluator:
    names = [get_name(each) for each in model.symbols if get_indices(each)[:1] == (plate,)]
    values = {**valuation.values, **{name: valuation.values[name][rows] for name in names}}
    return ArrayEvaluator(values, {**valuation.sizes, plate.size: len(values[names[0]])})


def _flatten(frozen: Frozen) -> list[Frozen]:
    return [*_flatten(each) for each in frozen] if isinstance(frozen, list) else [frozen]


def _draw_point(
    posterior: ComponentPosterior, generator: np.random.Generator
) -> tuple[dict[str, Array], float]:
    """Return a draw from the joint posterior, and the log of its density."""
    conjugate, block = posterior.elimination.conjugate, posterior.elimination.block
    point, log_density = {}, 0.0
    if conjugate:
        name = get_name(conjugate.parameter)
        levels = _flatten(posterior.build_marginal(name))
        draws = [np.squeeze(each.rvs(random_state=generator)) for each in levels]
        log_density += sum(np.sum(f.logpdf(x)) for f, x in zip(levels, draws, strict=True))
        point[name] = np.reshape(draws, posterior.arguments[-1].shape)
    if block and block.has_matrix_scale:
        ((key, mean),) = posterior.means.items()
        noise, root = generator.standard_normal(mean.shape), np.linalg.cholesky(point[name])
        point[key] = mean + np.matvec(root, noise) * posterior.factors[key][..., 0]
        log_density += stats.norm.logpdf(noise).sum() - np.linalg.slogdet(root).logabsdet.sum()
        log_density += posterior.log_determinant / 2
    elif block:
        scale = _compute_scale(posterior, point[name]) if conjugate else np.ones(())
        is_level = posterior.elimination.partition.axes
        sizes = {each.shape[-1] for each in posterior.factors.values()}
        # Each level has its own standard normal vector, and the level axes lead.
        shape = next(iter(posterior.means.values())).shape[: len(is_level)]
        noise = generator.standard_normal((*shape, *sizes))
        for key, mean in posterior.means.items():
            own = (*range(len(shape), mean.ndim),)
            scaled = np.expand_dims(noise * np.sqrt(scale)[..., None], own)
            point[key] = mean + (posterior.factors[key] * scaled).sum(axis=-1)
        log_density += (stats.norm.logpdf(noise) - np.log(scale)[..., None] / 2).sum()
        log_density += posterior.log_determinant / 2
    return point, log_density


def _compute_scale(posterior: ComponentPosterior, value: Array) -> Array:
    assert posterior.elimination.block
    return np.asarray(value ** float(posterior.elimination.block.scale.as_base_exp()[1]))


def _check_mixture(posterior: ComponentPosterior, name: str, resolution: int) -> Verdict:
    """Compare the marginal CDF of each entry of `name` with its average over the scale."""
    conjugate = posterior.elimination.conjugate
    assert conjugate
    nodes, weights = special.roots_legendre(_NODE_COUNT * resolution)
    mean, deviation = posterior.means[name], np.linalg.norm(posterior.factors[name], axis=-1)
    outer = posterior.build_entry_marginals(get_name(conjugate.parameter))
    probabilities = ((nodes + 1) / 2).reshape(-1, *[1] * posterior.arguments[-1].ndim)
    scales = _compute_scale(posterior, outer.ppf(probabilities))
    if conjugate.is_matrix:
        scales = np.diagonal(scales, 0, -2, -1)
    scales = np.expand_dims(scales, (*range(scales.ndim, mean.ndim + 1),))
    offset = np.sqrt(np.median(scales, axis=0))
    expected = np.tensordot(weights / 2, special.ndtr(offset / np.sqrt(scales)), 1)
    actual = posterior.build_entry_marginals(name).cdf(mean + offset * deviation)
    return compare_values(actual, expected, _MIXTURE_TOLERANCE)
