"""The objective around its maximum: a curve, contours, or a curve for each of the first entries."""

from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from scipy.interpolate import CubicSpline, RectBivariateSpline

from derive.errors import DeriveError
from derive.rendering.plots.figure import BLUE, GREY, PALE, RED, Panel
from derive.rendering.plots.objective import Coordinate, FitObjective, Objective, evaluate_slice

MAX_COORDINATES = 4
_PROFILE_STEPS = 6  # On each side of the estimate.
_MAX_PROFILE_COST = 200_000  # Data values times estimated entries.
_CUTOFF = 1.920729410347062  # Half the 95% quantile of χ² with 1 degree of freedom.
_CONTOURS = (-5, -4, -3, -2, -1, -0.5, 0)


def build_likelihood_panels(objective: FitObjective) -> list[Panel]:
    entries = objective.entries
    if len(entries) == 2 and not entries[0].on_simplex:
        return [partial(plot_contours, objective)]
    return [partial(_plot_profile, objective, entry) for entry in entries[:MAX_COORDINATES]]


def _plot_profile(objective: FitObjective, entry: Coordinate, axes: Axes) -> None:
    """Draw the log-likelihood maximized over the other entries, or else a slice of it."""
    try:
        points, levels = _trace_profile(objective, entry)
    except DeriveError:
        points = levels = []
    if len(points) <= _PROFILE_STEPS:
        _plot_slice(objective, entry, axes)
        return
    grid = np.linspace(points[0], points[-1], 200)
    axes.plot(grid, CubicSpline(points, levels)(grid), color=BLUE)
    estimate, top = entry.get_value(objective.fit.params), max(levels)
    axes.axhline(top - _CUTOFF, color=GREY, linestyle=":", linewidth=1, label="95% interval")
    mark_point(axes, estimate, top, RED, f"MLE {estimate:.4g}")
    axes.set_ylim(max(axes.get_ylim()[0], top - 6), top + 0.4)
    axes.locator_params(axis="x", nbins=5)
    axes.set(title="Profile log-likelihood", xlabel=entry.label)


def _trace_profile(objective: FitObjective, entry: Coordinate) -> tuple[Any, Any]:
    """Return points within 3 standard errors and the profile there, as far as that is found."""
    fit, count = objective.fit, len(objective.entries)
    error, size = entry.get_value(fit.stderr), sum(map(np.size, fit.data.values()))
    is_affordable = size * count <= _MAX_PROFILE_COST
    if objective.model.method == "map" or count < 2 or not (is_affordable and error > 0):
        return [], []
    surface = fit.build_surface()
    if len(surface.functions.smooth_parameters) < len(fit.params):
        return [], []
    unit = np.zeros(np.shape(fit.params[entry.name]))
    unit[entry.index] = 1
    row = surface.flatten({entry.name: unit})[None]
    center = entry.get_value(fit.params)
    profile = {center: surface.compute_loglik(surface.estimate)}
    for side in (-1, 1):
        point = surface.estimate
        for value in center + side * 3 * error * np.linspace(0, 1, _PROFILE_STEPS + 1)[1:]:
            if (point := surface.maximize(row, np.array([value]), point)) is None:
                break
            profile[value] = surface.compute_loglik(point)
    return sorted(profile), [profile[value] for value in sorted(profile)]


def plot_contours(objective: FitObjective, axes: Axes) -> None:
    (across, up), estimate = objective.entries, objective.fit.params
    name, function, method = _select_objective(objective)
    xs, ys = (
        objective.make_grid(e, objective.find_window(e, function, estimate), 2)
        for e in (across, up)
    )
    rows = [evaluate_slice(across, function, up.replace_value(estimate, y), xs) for y in ys]
    xs, ys, drops = _refine_grid(xs, ys, np.array(rows) - function(estimate))
    filled = axes.contourf(xs, ys, drops.clip(10 * _CONTOURS[0], 0), _CONTOURS, cmap="Blues")
    axes.locator_params(axis="x", nbins=5)
    axes.figure.colorbar(filled, ax=axes, label="below the maximum", format="%g")
    point = across.get_value(estimate), up.get_value(estimate)
    mark_point(axes, *point, RED, f"{method} ({point[0]:.4g}, {point[1]:.4g})")
    axes.set(title=name.capitalize(), xlabel=across.label, ylabel=up.label)


def _refine_grid(xs: Any, ys: Any, drops: Any) -> tuple[Any, Any, Any]:
    """Large data get a coarse grid, but also a nearly quadratic surface, which a spline follows."""
    if not 10 < min(drops.shape) < 40 or not np.isfinite(drops).all():
        return xs, ys, drops
    spline = RectBivariateSpline(ys, xs, drops)
    xs, ys = (np.linspace(points[0], points[-1], 100) for points in (xs, ys))
    return xs, ys, spline(ys, xs)


def mark_point(axes: Axes, x: float, y: float, colour: str, label: str | None) -> None:
    style: dict[str, Any] = {"markersize": 8, "markeredgecolor": "white", "clip_on": False}
    axes.plot(x, y, "o", color=colour, label=label, zorder=4, **style)


def _plot_slice(objective: FitObjective, entry: Coordinate, axes: Axes) -> None:
    estimate, (name, function, method) = objective.fit.params, _select_objective(objective)
    points = objective.make_grid(entry, objective.find_window(entry, function, estimate))
    levels, top = evaluate_slice(entry, function, estimate, points), function(estimate)
    axes.plot(points, levels, ".-" if entry.range.integer else "-", color=BLUE)
    if (impossible := np.isneginf(levels))[1:-1].any():
        shade: dict[str, Any] = {"color": PALE, "alpha": 0.5, "lw": 0, "label": "impossible"}
        axes.fill_between(points, 0, 1, impossible, transform=axes.get_xaxis_transform(), **shade)
    if axes.get_ylim()[0] < top - 10:
        axes.set_ylim(top - 10, top + 0.6)
    mark_point(
        axes, entry.get_value(estimate), top, RED, f"{method} {entry.get_value(estimate):.4g}"
    )
    held = len(objective.model.parameters) > 1 or entry.index
    axes.set(title=name.capitalize() + ", the rest held" * bool(held), xlabel=entry.label)


def _select_objective(objective: FitObjective) -> tuple[str, Objective, str]:
    if objective.model.method == "map":
        return "log posterior", objective.log_posterior, "MAP"
    return "log-likelihood", objective.log_likelihood, "MLE"
