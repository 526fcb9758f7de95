"""The frame and the colours that all pictures share."""

import io
import os
from collections.abc import Callable, Sequence
from math import ceil

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from derive import files
from derive.rendering.extras import require_extra
from derive.rendering.formats import get_suffix

type Panel = Callable[[Axes], None]

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PINK = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
GREY, PALE = "#5c6570", "#c9d3dd"

_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")
_PANEL_INCHES = (4.6, 4.1)
_STYLE = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.fontsize": 9,
    "lines.linewidth": 2,
}


def compose(panels: Sequence[Panel], path: str | os.PathLike[str] | None) -> Figure:
    """Draw the panels side by side. pyplot is not used, so no window opens and no state stays."""
    matplotlib = require_extra("matplotlib", "plot", "a plot")
    suffix = None if path is None else get_suffix(path, _SUFFIXES)
    rows = ceil(len(panels) / 3)
    columns = ceil(len(panels) / rows)
    with matplotlib.rc_context(_STYLE):
        figure = _create_figure(columns * _PANEL_INCHES[0], rows * _PANEL_INCHES[1])
        for index, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, index)
            panel(axes)
            if axes.get_legend_handles_labels()[0]:
                axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=3)
        if path is not None and suffix:
            files.write_whole(path, _render_image(figure, suffix[1:]))
    return figure


def _create_figure(width: float, height: float) -> Figure:
    class Picture(Figure):
        def _repr_png_(self) -> bytes:
            """Notebooks show a plain figure only once pyplot is loaded."""
            return _render_image(self, "png", dpi=100)

    return Picture((width, height), layout="constrained")


def _render_image(figure: Figure, format: str, dpi: int = 150) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, dpi=dpi)
    return buffer.getvalue()
