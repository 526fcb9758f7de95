"""Why it is the log of the likelihood that gets optimised."""

import numpy as np
lazy from matplotlib.axes import Axes

from derive.rendering.plots.figure import BLUE, ORANGE, RED
from derive.rendering.plots.likelihood import mark_point

_AXIS = "p, the probability given to the true label"
_PROBABILITY, _MAX_SIZE = 0.1, 500


def _plot_losses(axes: Axes) -> None:
    p = np.linspace(0.005, 1, 400)
    axes.plot(p, -np.log(p), color=BLUE, label="−log p")
    axes.plot(p, -p, color=ORANGE, label="−p")
    axes.set(title="The log punishes confident errors", xlabel=_AXIS, ylabel="loss")


def _plot_gradients(axes: Axes) -> None:
    p = np.linspace(0.05, 1, 400)
    axes.plot(p, -1 / p, color=BLUE, label="of −log p:  −1/p")
    axes.plot(p, -np.ones_like(p), color=ORANGE, label="of −p:  −1")
    axes.set(title="Its gradient grows with the error", xlabel=_AXIS, ylabel="gradient in p")
    axes.set_xlim(left=0)


@np.errstate(under="ignore", divide="ignore")
def _plot_underflow(axes: Axes) -> None:
    sizes, factors = np.arange(1, _MAX_SIZE + 1), np.full(_MAX_SIZE, _PROBABILITY)
    products, sums = np.cumprod(factors), np.cumsum(np.log(factors))
    first_zero = int(np.argmin(products > 0))
    axes.plot(sizes, np.log(products), color=ORANGE, lw=6, label="log of the product")
    axes.plot(sizes, sums, color=BLUE, label="sum of the logs")
    point = int(sizes[first_zero]), sums[first_zero]
    mark_point(axes, *point, RED, None)
    note = f"the product is 0\nfrom n = {point[0]}"
    axes.annotate(note, point, xytext=(8, 8), textcoords="offset points", color=RED)
    axes.set(title="A product underflows; a sum does not", ylabel="log-likelihood, in float64")
    axes.set_xlabel(f"n observations, each of probability {_PROBABILITY}")


LOG_PANELS = (_plot_losses, _plot_gradients, _plot_underflow)
