"""A MAP between its prior and its likelihood, and its drift to the MLE as the data grow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from derive.errors import DeriveError
from derive.estimation.estimator import derive_estimator
from derive.fitting import Functions
from derive.rendering.plots.figure import BLUE, GREEN, GREY, ORANGE, PINK, RED, Panel
from derive.rendering.plots.likelihood import MAX_COORDINATES, mark_point, plot_contours
from derive.rendering.plots.objective import Coordinate, FitObjective, Values, evaluate_slice

_REPEATS = np.unique(np.geomspace(1, 1000, 25).round().astype(int))
_MAX_ROWS = 1_000_000


def build_posterior_panels(objective: FitObjective) -> list[Panel]:
    mle, entries = _compute_mle(objective), objective.entries
    panels: list[Panel]
    if len(entries) == 2 and not entries[0].on_simplex:
        panels = [partial(_plot_contours, objective, mle)]
    else:
        panels = [
            partial(_plot_densities, objective, entry, mle) for entry in entries[:MAX_COORDINATES]
        ]
    has_rows = bool(entries and objective.fit.data)
    return [*panels, partial(_plot_convergence, objective, mle)] if has_rows else panels


def _compute_mle(objective: FitObjective) -> Values | None:
    """The estimate without the prior, if there is one."""
    fit = objective.fit
    try:
        functions = Functions(derive_estimator(replace(objective.model, method="mle", priors=())))
        return functions.estimates(fit.weights, **fit.data, **fit.constants)
    except DeriveError:
        return None


def _plot_contours(objective: FitObjective, mle: Values | None, axes: Axes) -> None:
    plot_contours(objective, axes)
    if mle:
        x, y = (entry.get_value(mle) for entry in objective.entries)
        mark_point(axes, x, y, ORANGE, f"MLE ({x:.4g}, {y:.4g})")


def _plot_densities(
    objective: FitObjective, entry: Coordinate, mle: Values | None, axes: Axes
) -> None:
    estimate = objective.fit.params
    ends = [*objective.find_window(entry, objective.log_posterior, estimate)]
    if mle:
        at_mle = entry.replace_value(estimate, entry.get_value(mle))
        ends += objective.find_window(entry, objective.log_likelihood, at_mle)
    points = objective.make_grid(entry, (min(ends), max(ends)))
    prior = evaluate_slice(entry, objective.log_prior, estimate, points)
    likelihood = evaluate_slice(entry, objective.log_likelihood, estimate, points)
    posterior = _normalize_density(points, prior + likelihood)
    axes.plot(points, _normalize_density(points, prior), "--", color=GREEN, label="prior")
    axes.plot(points, _normalize_density(points, likelihood), color=ORANGE, label="likelihood")
    axes.plot(points, posterior, color=BLUE, label="posterior")
    axes.fill_between(points, posterior, color=BLUE, alpha=0.12, lw=0)
    for name, values, colour in (("MLE", mle, ORANGE), ("MAP", estimate, BLUE)):
        if values:
            label = (
                "joint " * (len(objective.entries) > 1) + f"{name} {entry.get_value(values):.4g}"
            )
            axes.axvline(entry.get_value(values), color=colour, lw=1.3, ls=":", label=label)
    title = (
        "Prior, likelihood and posterior" if len(objective.entries) == 1 else "With the rest held"
    )
    axes.set(title=title, xlabel=entry.label, ylabel="scaled to equal areas", yticks=[])
    axes.set_ylim(0, min(axes.get_ylim()[1], 2.5 * posterior.max()) * 1.1)


def _normalize_density(points: Any, logs: Any) -> Any:
    finite = np.isfinite(logs)
    levels = np.where(finite, np.exp(logs - logs[finite].max()), 0)
    return levels / np.trapezoid(levels, points)


def _plot_convergence(objective: FitObjective, mle: Values | None, axes: Axes) -> None:
    path = dict(_iter_replicated_estimates(objective))
    sizes, several = [objective.fit.n * times for times in path], len(objective.entries) > 1
    for entry, colour in zip(objective.entries, (BLUE, GREEN, RED, PINK), strict=False):
        estimates = [entry.get_value(values) for values in path.values()]
        axes.plot(sizes, estimates, color=colour, label="MAP" + f" of {entry.label}" * several)
        mark_point(axes, sizes[0], estimates[0], colour, None)
        if mle:
            label = "MLE" if entry is objective.entries[:MAX_COORDINATES][-1] else None
            axes.axhline(
                entry.get_value(mle), color=GREY if several else ORANGE, lw=1.3, ls=":", label=label
            )
    title = "More data, less prior" if mle else "More data (these have no MLE)"
    axes.set(title=title, xscale="log", xlabel="n, with the same data repeated")
    axes.set_ylabel("estimate" if several else objective.entries[0].label)


def _iter_replicated_estimates(objective: FitObjective) -> Iterator[tuple[int, Values]]:
    fit, samples = objective.fit, objective.functions.program.samples
    yield 1, fit.params
    for times in map(int, _REPEATS[1 :: 1 if fit.n < _MAX_ROWS else 6]):
        weights, data = None, fit.data
        if len(samples) == 1:
            rows = len(data[samples[0].columns[0].base])
            weights = times * (np.ones(rows) if fit.weights is None else fit.weights)
        elif not samples:  # One vector of counts.
            data = {name: times * counts for name, counts in data.items()}
        elif times * fit.n <= _MAX_ROWS:
            data = {name: np.concatenate([column] * times) for name, column in data.items()}
        else:
            return
        with suppress(DeriveError):
            yield times, objective.functions.estimates(weights, **data, **fit.constants)
