"""Panels for models with labels: the data by level, and the estimates by level."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from sympy import Symbol
lazy from matplotlib.axes import Axes

from derive.fitting.indexing import find_axis_labels, get_axes
from derive.ir.variables import Gather, get_name, iter_references
from derive.models.model import Factor
from derive.rendering.plots.evaluation import MAX_POINTS, evaluate_means, trace_ellipse
from derive.rendering.plots.figure import BLUE, GREEN, GREY, ORANGE, PINK, RED, Panel
from derive.rendering.plots.objective import FitObjective, format_label, format_name

_MAX_LEVELS, _MAX_PANELS = 20, 4
_COLORS = (BLUE, ORANGE, GREEN, PINK, RED, GREY)


def find_label(factor: Factor) -> Gather | None:
    """Return the label array on which the distribution of `factor` depends, if it has no lag."""
    selected = [each.label for each in factor.plate.selections] if factor.plate else []
    subscripts = [*entry.labels for entry in sorted(iter_references(factor.density), key=str)]
    return next((label for label in selected + subscripts if not label.lag), None)


def plot_by_level(objective: FitObjective, factors: Sequence[Factor], axes: Axes) -> None:
    """Draw the values of one variable in a strip for each level, with their fitted means."""
    variable, label = factors[0].variable, find_label(factors[0])
    assert label
    data = objective.fit.data
    values, positions = _index_levels(objective, label)
    rows = _sample_rows(positions, _MAX_LEVELS)
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(rows))
    across = positions[rows] + jitter
    axes.plot(across, data[variable.base][rows], ".", color=GREY, alpha=0.5, label="data")
    means = np.full(len(rows), np.nan)
    for factor in (each for each in factors if each.distribution.mean is not None):
        assert factor.plate
        selected = np.ones(len(rows), bool)
        for selection in factor.plate.selections:
            selected &= data[selection.label.base][rows] == selection.level
        means[selected] = evaluate_means(objective, factor, rows[selected])
    shown = np.unique(positions[rows])
    heights = np.array([means[positions[rows] == k].mean() for k in shown])
    if np.isfinite(heights).any():
        axes.hlines(heights, shown - 0.35, shown + 0.35, BLUE, label="fitted mean", zorder=3)
    _set_ticks(axes.xaxis, values[:_MAX_LEVELS])
    title = f"Data by level{_describe_limit(len(values))}"
    axes.set(title=title, xlabel=format_name(label), ylabel=format_name(variable))


def plot_classes(objective: FitObjective, factor: Factor, axes: Axes) -> None:
    """Draw the first two columns of multivariate normal data, and an ellipse for each level."""
    label, points = find_label(factor), objective.fit.data[factor.variable.base]
    assert label
    values, positions = _index_levels(objective, label)
    rows = _sample_rows(positions, len(_COLORS))
    for position, color in zip(np.unique(positions[rows]), cycle(_COLORS)):
        own = rows[positions[rows] == position]
        name = _escape(values[position])
        axes.plot(*points[own, :2].T, ".", color=color, alpha=0.5, label=name)
        axes.plot(*trace_ellipse(objective, factor, 0.95, own[0]), color=color)
    name = format_name(factor.variable)
    title = f"Data and fitted 95% regions{_describe_limit(len(values), len(_COLORS))}"
    axes.set(title=title, xlabel=f"{name}[0]", ylabel=f"{name}[1]")


def iter_estimate_panels(objective: FitObjective) -> Iterator[Panel]:
    """Yield a panel for each vector or matrix of estimates that is indexed by a label."""
    model, program = objective.model, objective.functions.program
    arrays = (
        parameter
        for parameter in model.parameters
        if 1 <= len(get_axes(parameter)) <= 2
        and any(map(program.find_label_group, get_axes(parameter)))
    )
    for parameter, _ in zip(arrays, range(_MAX_PANELS), strict=False):
        draw = _plot_intervals if len(parameter.axes) == 1 else _plot_matrix
        yield partial(draw, objective, parameter)


def _plot_intervals(objective: FitObjective, parameter: Gather, axes: Axes) -> None:
    name, (labels,) = parameter.base, _list_axis_labels(objective, parameter)
    estimates = objective.fit.params[name][:_MAX_LEVELS]
    low, high = (end[:_MAX_LEVELS] for end in objective.fit.intervals()[name])
    heights = np.arange(len(estimates))
    axes.hlines(heights, low, high, BLUE, label="95% interval")
    axes.plot(estimates, heights, "o", color=RED, label="estimate")
    _set_ticks(axes.yaxis, labels[:_MAX_LEVELS])
    axes.set_ylim(len(estimates) - 0.5, -0.5)
    axes.set(title=f"Estimates{_describe_limit(len(labels))}", xlabel=format_name(parameter))


def _plot_matrix(objective: FitObjective, parameter: Gather, axes: Axes) -> None:
    row_labels, column_labels = _list_axis_labels(objective, parameter)
    estimates = objective.fit.params[parameter.base][:_MAX_LEVELS, :_MAX_LEVELS]
    axes.figure.colorbar(axes.imshow(estimates, cmap="Blues", aspect="auto"), ax=axes)
    _set_ticks(axes.yaxis, row_labels[:_MAX_LEVELS])
    _set_ticks(axes.xaxis, column_labels[:_MAX_LEVELS])
    limit = _describe_limit(max(len(row_labels), len(column_labels)))
    axes.set_title(f"Estimates of {format_label(Symbol(parameter.base))}{limit}")


def _list_axis_labels(objective: FitObjective, parameter: Gather) -> list[Sequence[Any]]:
    fit, program = objective.fit, objective.functions.program
    sizes = np.shape(fit.params[get_name(parameter)])
    return [
        find_axis_labels(program, fit.constants, {}, axis) or range(size)
        for axis, size in zip(parameter.axes, sizes, strict=True)
    ]


def _index_levels(objective: FitObjective, label: Gather) -> tuple[Sequence[Any], Any]:
    """Return the levels of `label`, and for each row the position of its level."""
    codes = objective.fit.data[label.base]
    if levels := objective.fit.levels.get(label.base):
        return levels, codes.astype(int)
    values, positions = np.unique(codes, return_inverse=True)
    return [f"{value:g}" for value in values], positions


def _sample_rows(positions: Any, level_count: int) -> Any:
    rows = np.flatnonzero(positions < level_count)
    return rows[:: len(rows) // MAX_POINTS + 1]


def _set_ticks(axis: Any, labels: Sequence[Any]) -> None:
    texts = list(map(_escape, labels))
    is_crowded = axis.axis_name == "x" and sum(map(len, texts)) > 40
    axis.set_ticks(range(len(texts)), texts, rotation=90 * is_crowded)


def _escape(level: Any) -> str:
    """Matplotlib reads $…$ as mathematics, and hides a legend entry that starts with _."""
    return "\u200b" + str(level)[:24].replace("$", r"\$")


def _describe_limit(count: int, limit: int = _MAX_LEVELS) -> str:
    return f" (first {limit} of {count:,})" if count > limit else ""
