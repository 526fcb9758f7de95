"""Panels from a fit's predictions: a curve with its band, censored responses, and a Q–Q plot."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from scipy import special

from derive.distributions.combinators import Censored
from derive.errors import DeriveError
from derive.ir.domains import BINARY
from derive.ir.variables import Gather
from derive.models.model import Factor
from derive.rendering.plots.evaluation import MAX_POINTS
from derive.rendering.plots.figure import BLUE, GREY, ORANGE, PALE, Panel
from derive.rendering.plots.objective import FitObjective, Fitted, format_name

_GRID_POINTS = 200
_MAX_DOSES = 15
_BIN_COUNT = 10


def find_regression_panel(
    objective: FitObjective, factor: Factor, covariates: list[Gather]
) -> Panel | None:
    """Return a panel of the fitted curve, if there is one covariate or the data are censored."""
    fit, trials = objective.fit, factor.arguments.get("number of trials")
    flag = factor.distribution.flag if isinstance(factor.distribution, Censored) else None
    covariates = [each for each in covariates if each not in (trials, flag)]
    if (
        not covariates
        or any(each.lag for each in covariates)
        or len(objective.model.likelihood) > 1
    ):
        return None
    name = covariates[0].base
    is_curve = len(covariates) == 1 and fit.data[name].ndim == 1 and name not in fit.levels
    try:
        if flag is not None:
            grid = {name: _make_grid(fit.data[name])} if is_curve else {}
            medians = fit.distribution(**grid).ppf(0.5)
            return partial(_plot_censored, fit, factor, covariates[0] if grid else None, medians)
        if not is_curve or factor.observed is not None:
            return None
        grid = {name: _make_grid(fit.data[name])}
        totals = np.ones(len(fit.data[name]))
        if isinstance(trials, Gather):
            grid[trials.base], totals = np.ones(1), fit.data[trials.base]
        band = fit.predict(**grid, **{"interval" + "_" * ("interval" in fit.data): "confidence"})
    except DeriveError:
        return None
    has_proportions = isinstance(trials, Gather) or factor.support == BINARY
    return partial(
        _plot_curve, fit, factor, covariates[0], band, totals if has_proportions else None
    )


def iter_quantile_panels(objective: FitObjective) -> Iterator[Panel]:
    """Yield a Q–Q plot, if the response is continuous and has quantile residuals."""
    if objective.fit.weights is not None or objective.model.likelihood[-1].support.discrete:
        return
    try:
        residuals = np.sort(objective.fit.residuals("quantile"), axis=None)
    except DeriveError:
        return
    yield partial(_plot_quantiles, residuals)


def _make_grid(values: Any) -> Any:
    return np.linspace(values.min(), values.max(), _GRID_POINTS)


def _thin_rows(count: int) -> slice:
    return slice(None, None, count // MAX_POINTS + 1)


def _plot_curve(
    fit: Fitted, factor: Factor, covariate: Gather, band: Any, totals: Any, axes: Axes
) -> None:
    across, observed = fit.data[covariate.base], fit.data[factor.variable.base]
    grid, label = _make_grid(across), format_name(factor.variable)
    if totals is None:
        rows = _thin_rows(len(across))
        axes.plot(across[rows], observed[rows], ".", color=GREY, alpha=0.6, label="data")
    else:
        weights = np.ones(len(across)) if fit.weights is None else fit.weights
        _plot_proportions(across, weights * observed, weights * totals, axes)
        label = f"proportion of {label}"
    axes.plot(grid, band.mean, color=BLUE, label="fitted mean")
    if np.isfinite(band.low).any():
        axes.fill_between(grid, band.low, band.high, color=PALE, lw=0, label="95% band")
    axes.set(title="Data and fitted mean", xlabel=format_name(covariate), ylabel=label)


def _plot_proportions(doses: Any, successes: Any, totals: Any, axes: Axes) -> None:
    """Draw the proportion at each dose, or in bins of equal counts if there are many doses."""
    distinct, bins = np.unique(doses, return_inverse=True)
    if len(distinct) > _MAX_DOSES:
        bins = np.digitize(doses, np.quantile(doses, np.arange(1, _BIN_COUNT) / _BIN_COUNT))
    sizes, dose_sums, counts = (np.bincount(bins, v) for v in (totals, totals * doses, successes))
    used = sizes > 0
    centers, proportions = dose_sums[used] / sizes[used], counts[used] / sizes[used]
    areas = 10 + 60 * sizes[used] / sizes.max()
    axes.scatter(centers, proportions, areas, color=GREY, zorder=3, label="data")


def _plot_censored(
    fit: Fitted, factor: Factor, covariate: Gather | None, medians: Any, axes: Axes
) -> None:
    """Draw the data against `covariate`, or without one against the median of each row."""
    distribution, observed = factor.distribution, fit.data[factor.variable.base]
    assert isinstance(distribution, Censored)
    across = medians if covariate is None else fit.data[covariate.base]
    rows = _thin_rows(len(across))
    is_censored = fit.data[distribution.flag.base][rows] == distribution.censored_value
    points = np.array([across[rows], observed[rows]])
    axes.plot(*points[:, ~is_censored], ".", color=GREY, alpha=0.6, label="observed")
    marker = "v" if distribution.is_left else "^"
    axes.plot(*points[:, is_censored], marker, color=ORANGE, markersize=4, label="censored")
    grid = _make_grid(across)
    axes.plot(grid, grid if covariate is None else medians, color=BLUE, label="fitted median")
    axes.set(
        title="Data and fitted median",
        xlabel="fitted median" if covariate is None else format_name(covariate),
        ylabel=format_name(factor.variable),
    )


def _plot_quantiles(residuals: Any, axes: Axes) -> None:
    count = len(residuals)
    ranks = np.unique(np.linspace(0, count - 1, MAX_POINTS).round().astype(int))
    axes.plot(special.ndtri((ranks + 0.5) / count), residuals[ranks], ".", color=GREY, alpha=0.6)
    axes.axline((0, 0), slope=1, color=BLUE, linewidth=1)
    axes.set(title="Normal Q–Q plot", xlabel="normal quantile", ylabel="quantile residual")
