"""The data beside what the fitted model expects of them. The distribution selects the panel."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from derive.algebra.logs import take_log
from derive.distributions.combinators import Censored
from derive.estimation.objective import collect_assumptions
from derive.ir.reductions import ReduceSum
from derive.ir.variables import Gather, get_name, iter_references
from derive.models.model import Factor
from derive.rendering.plots.evaluation import MAX_POINTS, evaluate_means, trace_ellipse
from derive.rendering.plots.figure import BLUE, GREY, PALE, Panel
from derive.rendering.plots.levels import find_label, plot_by_level, plot_classes
from derive.rendering.plots.objective import FitObjective, format_label, format_name
from derive.rendering.plots.regression import find_regression_panel

_MAX_BARS = 80


def iter_data_panels(objective: FitObjective) -> Iterator[Panel]:
    factors = objective.model.likelihood
    for name in list(dict.fromkeys(get_name(each.variable) for each in factors))[:2]:
        own = [each for each in factors if get_name(each.variable) == name]
        if name not in objective.fit.data:
            continue
        if find_label(own[0]) and objective.fit.data[name].ndim == 1:
            if name not in objective.fit.levels:
                yield partial(plot_by_level, objective, own)
        elif objective.fit.data[name].ndim == 1 and (
            panel := find_regression_panel(objective, own[0], _find_covariates(objective, own[0]))
        ):
            yield panel
        elif draw := _choose_plot(objective, own[0]):
            yield partial(draw, objective, own[0])


def _choose_plot(
    objective: FitObjective, factor: Factor
) -> Callable[[FitObjective, Factor, Axes], None] | None:
    observed, others = (
        objective.fit.data[get_name(factor.variable)],
        _find_covariates(objective, factor),
    )
    if factor.plate is None:
        return _plot_proportions if factor.family == "Multinomial" else None
    if observed.ndim > 1:
        if factor.family != "MVNormal" or observed.shape[1] < 2 or factor.plate.selections:
            return None
        if (label := find_label(factor)) and set(others) <= {label}:
            return plot_classes
        return None if others else _plot_scatter
    if get_name(factor.variable) in objective.fit.levels and objective.model.labels:
        return None  # The estimates by level show the same proportions.
    if factor.observed is not None:
        is_right = isinstance(factor.distribution, Censored) and not factor.distribution.is_left
        return _plot_survival if is_right and others == [factor.observed] else None
    if others:
        return _plot_regression if factor.distribution.mean is not None else None
    return _plot_distribution


def _find_covariates(objective: FitObjective, factor: Factor) -> list[Gather]:
    """The other data that the distribution of an observation depends on."""
    used = {each for each in iter_references(factor.density) if isinstance(each, Gather)}
    lagged = {each for each in used if each.lag}
    others = {
        each for each in used if each.base in objective.fit.data.keys() - {factor.variable.base}
    }
    return sorted(lagged | others, key=str)


def _evaluate_density(objective: FitObjective, factor: Factor, points: Any, **others: Any) -> Any:
    """The fitted density at each point, and zero outside the support."""
    assert factor.plate
    log_density = take_log(factor.density, collect_assumptions(objective.model, interior=False))
    function = objective.compile_at_estimate(ReduceSum(log_density, factor.plate))
    one_row = {name: column[:1] for name, column in objective.fit.data.items()} | others
    logs = [function(**one_row | {factor.variable.base: np.array([point])}) for point in points]
    low, high = _evaluate_support(objective, factor)
    return np.where((low <= points) & (points <= high), np.exp(logs), 0)


def _evaluate_support(objective: FitObjective, factor: Factor) -> tuple[float, ...]:
    ends = factor.support.low, factor.support.high
    return tuple(
        float(end if end.is_number else objective.compile_at_estimate(end)()) for end in ends
    )


def _plot_distribution(objective: FitObjective, factor: Factor, axes: Axes) -> None:
    observed, weights = (
        objective.fit.data[factor.variable.base].astype(float),
        objective.fit.weights,
    )
    shares = np.ones(len(observed)) if weights is None else weights
    low, high = _find_central_range(observed)
    are_few = factor.support.members or (factor.support.discrete and high - low < _MAX_BARS)
    (_plot_bars if are_few else _plot_histogram)(
        objective, factor, observed, shares / shares.sum(), axes
    )
    unseen = 0 if factor.support.members else int(((observed < low) | (observed > high)).sum())
    axes.set(title="Data and fitted " + ("probabilities" if factor.support.discrete else "density"))
    axes.set_xlabel(
        format_name(factor.variable) + f"  ({unseen} far out, not shown)" * bool(unseen)
    )


def _plot_bars(
    objective: FitObjective, factor: Factor, observed: Any, shares: Any, axes: Axes
) -> None:
    (low, high), (least, most) = _find_central_range(observed), _evaluate_support(objective, factor)
    points = np.array(sorted(float(member) for member in factor.support.members))
    if not points.size:
        points = np.arange(max(low - 2, least), min(high + 2, most) + 1)
    levels = [shares[observed == point].sum() for point in points]
    axes.bar(points, levels, 0.7 * np.diff(points).min(initial=1), color=PALE, label="data")
    axes.plot(points, _evaluate_density(objective, factor, points), "o", color=BLUE, label="fitted")
    axes.locator_params(axis="x", integer=True)


def _plot_histogram(
    objective: FitObjective, factor: Factor, observed: Any, shares: Any, axes: Axes
) -> None:
    low, high = _find_central_range(observed)
    count = int(np.clip(2 * len(observed) ** (1 / 3), 5, 60))
    edges = np.linspace(low, high, count + 1)
    (least, most), margin = _evaluate_support(objective, factor), (high - low) / 4
    # A little beyond the end of the support, to show where the density drops to zero.
    start, end = max(low - margin, least - margin / 8), min(high + margin, most + margin / 8)
    points = np.linspace(start, end, 400)
    if factor.support.discrete:  # Every bar must hold equally many whole numbers.
        edges = low - 0.5 + np.ceil((high - low + 1) / count) * np.arange(count + 1)
        points = np.unique(points.round())
    levels = np.histogram(observed, edges, weights=shares)[0] / np.diff(edges)
    axes.stairs(levels, edges, fill=True, color=PALE, label="data")
    axes.plot(points, _evaluate_density(objective, factor, points), color=BLUE, label="fitted")
    axes.set_ylim(0, min(axes.get_ylim()[1], 3 * levels.max()))


def _find_central_range(values: Any) -> tuple[float, float]:
    """The range of the values, less any so far out that the rest would shrink to a line."""
    lower, upper = np.quantile(values, [0.1, 0.9])
    reach = 3 * (upper - lower) or np.inf
    near = values[(lower - reach <= values) & (values <= upper + reach)]
    is_one_point = near.min() == near.max()
    return float(near.min() - is_one_point), float(near.max() + is_one_point)


def _plot_regression(objective: FitObjective, factor: Factor, axes: Axes) -> None:
    covariates = _find_covariates(objective, factor)
    lag = max(each.lag for each in covariates)
    data, count = objective.fit.data, len(objective.fit.data[factor.variable.base])
    rows = np.unique(np.linspace(lag, count - 1, MAX_POINTS).round().astype(int))
    fitted = evaluate_means(objective, factor, rows)
    across, name = fitted, "fitted mean"
    if len(covariates) == 1 and data[covariates[0].base].ndim == 1 and np.ptp(fitted):
        (only,) = covariates
        across, name = (
            data[only.base][rows - only.lag],
            format_label(only) if lag else format_name(only),
        )
    elif not np.ptp(fitted):
        across, name = rows + 1, "row"
    order = np.argsort(across)
    axes.plot(across, data[factor.variable.base][rows], ".", color=GREY, alpha=0.6, label="data")
    axes.plot(across[order], fitted[order], color=BLUE, label="fitted mean")
    title = "Data and fitted mean" + f" ({len(rows):,} rows)" * (len(rows) < count - lag)
    axes.set(
        title=title,
        xlabel=name,
        ylabel=format_label(factor.variable) if lag else format_name(factor.variable),
    )


def _plot_survival(objective: FitObjective, factor: Factor, axes: Axes) -> None:
    data, weights, flag = objective.fit.data, objective.fit.weights, get_name(factor.observed)
    times, at = np.unique(data[factor.variable.base].astype(float), return_inverse=True)
    weights = np.ones(len(at)) if weights is None else weights
    at_risk = np.bincount(at, weights)[::-1].cumsum()[::-1]
    surviving = np.cumprod(1 - np.bincount(at, weights * data[flag]) / at_risk)
    start = max(_evaluate_support(objective, factor)[0], times[0] - 0.2 * np.ptp(times))
    axes.step([start, *times], [1, *surviving], where="post", color=GREY, label="Kaplan–Meier")
    points = np.linspace(start, times[-1], 200)[1:]
    # What a censored observation contributes is the probability of surviving it.
    axes.plot(
        points,
        _evaluate_density(objective, factor, points, **{flag: np.zeros(1)}),
        color=BLUE,
        label="fitted",
    )
    axes.set(title="Data and fitted survival", xlabel=format_name(factor.variable), ylim=(0, 1.03))


def _plot_proportions(objective: FitObjective, factor: Factor, axes: Axes) -> None:
    counts, density = (
        objective.fit.data[factor.variable.base],
        objective.compile_at_estimate(factor.density),
    )
    cells = np.arange(len(counts))
    # The probability of a cell is that of a single draw which lands in it.
    fitted = [density(**{factor.variable.base: 1.0 * (cells == k)}) for k in cells[:_MAX_BARS]]
    axes.bar(cells[:_MAX_BARS], counts[:_MAX_BARS] / counts.sum(), 0.7, color=PALE, label="data")
    axes.plot(fitted, "o", color=BLUE, label="fitted")
    axes.set(title="Data and fitted probabilities", xlabel="category")
    axes.locator_params(axis="x", integer=True)


def _plot_scatter(objective: FitObjective, factor: Factor, axes: Axes) -> None:
    rows = objective.fit.data[factor.variable.base]
    axes.plot(*rows[:: len(rows) // MAX_POINTS + 1, :2].T, ".", color=GREY, alpha=0.6, label="data")
    for mass, style in ((0.5, "-"), (0.95, "--")):
        ellipse = trace_ellipse(objective, factor, mass)
        axes.plot(*ellipse, style, color=BLUE, label=f"fitted {mass:.0%}")
    name = format_name(factor.variable)
    axes.set(title="Data and fitted density", xlabel=f"{name}[0]", ylabel=f"{name}[1]")
