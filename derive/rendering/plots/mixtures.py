"""The components of a mixture or the states of a hidden chain, and the trace of EM."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from derive.fitting.em import EmFunctions
from derive.ir.variables import get_name
from derive.rendering.plots.evaluation import MAX_POINTS
from derive.rendering.plots.figure import BLUE, GREEN, GREY, ORANGE, PALE, PINK, RED, Panel
from derive.rendering.plots.objective import Fitted

_COLOURS = (BLUE, ORANGE, GREEN, RED, PINK)
_GRID_POINTS = 400


def iter_mixture_panels(fit: Fitted) -> Iterator[Panel]:
    stage = fit.derivation.fixed_point
    assert stage
    response = stage.update.model.likelihood[0]
    column, *others = fit.data.values()
    is_plain = not (stage.chain or others or response.lagged or fit.levels) and column.ndim == 1
    yield partial(_plot_components if is_plain else _plot_assignments, fit)
    yield partial(_plot_trace, fit)


def _plot_components(fit: Fitted, axes: Axes) -> None:
    ((name, observed),) = fit.data.items()
    support = next(
        f.support for f in fit.derivation.model.likelihood if get_name(f.variable) == name
    )
    low, high = float(observed.min()), float(observed.max())
    count = int(np.clip(3 * len(observed) ** (1 / 3), 5, 60))
    points, edges = np.linspace(low, high, _GRID_POINTS), np.linspace(low, high, count + 1)
    if support.discrete:  # Every bar must hold equally many whole numbers.
        points, width = np.unique(points.round()), np.ceil((high - low + 1) / 60)
        edges = np.arange(low - 0.5, high + width, width)
    heights = np.histogram(observed, edges, weights=fit.weights, density=True)[0]
    axes.stairs(heights, edges, fill=True, color=PALE, label="data")
    values = fit.constants | fit.params | {name: points}
    posterior = EmFunctions(fit.derivation).run_e_step(None, values).posterior
    total = np.exp(posterior.row_logliks)
    for index, share in enumerate(posterior.responsibilities.T):
        axes.plot(points, total * share, **_get_style(index))
    axes.plot(points, total, "--", color=GREY, linewidth=1.2, label="mixture")
    axes.set(title="Data and fitted components", xlabel=name)
    axes.set_ylim(0, min(axes.get_ylim()[1], 3 * heights.max()))


def _plot_assignments(fit: Fitted, axes: Axes) -> None:
    """Plot the first two data columns that vary, or a series against time."""
    stage, (responsibilities,) = fit.derivation.fixed_point, fit.latent.values()
    assert stage
    count = len(responsibilities)
    columns = [
        (f"{name}[{index}]" if array.ndim > 1 else name, column[-count:])
        for name, array in fit.data.items()
        for index, column in enumerate(array.reshape(len(array), -1).T)
        if np.ptp(column)
    ]
    time = ("row", np.arange(count))
    vertical, horizontal = [*columns[: 1 if stage.chain else 2], time, time][:2]
    shown = slice(MAX_POINTS) if stage.chain else slice(None, None, count // MAX_POINTS + 1)
    classes = responsibilities[shown].argmax(axis=1)
    for index in np.unique(classes):
        points = (values[shown][classes == index] for _, values in (horizontal, vertical))
        axes.plot(*points, ".", alpha=0.7, **_get_style(index))
    axes.set(title="Data by most probable class", xlabel=horizontal[0], ylabel=vertical[0])


def _plot_trace(fit: Fitted, axes: Axes) -> None:
    axes.plot(fit.loglik_trace, ".-", color=BLUE)
    axes.set(title="Convergence of EM", xlabel="iteration", ylabel="log-likelihood")
    axes.locator_params(axis="x", integer=True)


def _get_style(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "label": f"class {index}"}
