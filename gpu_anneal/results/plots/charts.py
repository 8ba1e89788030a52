"""The class `Chart`, and the room that charts get: a new figure, or a part of the user's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec, SubplotSpec
from matplotlib.legend import Legend

from gpu_anneal.results.plots.scales import plain_label

# The size of a chart is that of its panels, and a margin for labels and a legend.
PANEL_INCHES, MARGIN_INCHES = (3.4, 2.8), (2.2, 1.3)
# The gaps between axes, across and down, as shares of their size, in a figure that does not lay
# itself out. Axes that share their scales have no labels between them.
CHART_GAPS, SHARED_GAPS = (0.45, 0.5), (0.08, 0.18)
# The room for a legend between axes and their title.
LEGEND_POINTS = 22
WIDEST_ROW_INCHES, ROUNDING_INCHES = 25, 0.01
NO_VALUE = "No chain found a finite, feasible value"


class NothingToDraw(ValueError):
    """Raised when a result lacks what a kind of figure shows. An overview then leaves that out."""


@dataclass(frozen=True)
class Chart:
    """Something that is ready to be drawn.

    `draw` takes one axes, which it may `split`. `informs` is false if an overview is better without
    it, as when all that it shows is alike. `shape` is its rows and columns of panels.
    """

    draw: Callable[[Axes], None]
    informs: bool = True
    shape: tuple[int, int] = (1, 1)
    is_3d: bool = False

    @property
    def inches(self) -> np.ndarray:
        return np.multiply(PANEL_INCHES, self.shape[::-1]) + MARGIN_INCHES


def draw_in_new_figure(charts: Sequence[Chart]) -> Figure:
    """Return a figure with the charts in rows."""
    rows = _rows(charts)
    widths = [[chart.inches[0] for chart in row] for row in rows]
    heights = [max(chart.inches[1] for chart in row) for row in rows]
    width = max(map(sum, widths))
    figure = pyplot.figure(figsize=(width, sum(heights)), layout="constrained")
    if len(charts) == 1:
        places: list[Any] = [figure]
    else:
        # Subfigures have margins of their own, so one chart's legend takes no room from another.
        strips = figure.add_gridspec(len(rows), height_ratios=heights)
        places = []
        for number, own in enumerate(widths):
            ratios = own if math.isclose(sum(own), width) else [*own, width - sum(own)]
            strip = figure.add_subfigure(strips[number])
            grid = strip.add_gridspec(1, len(ratios), width_ratios=ratios)
            places += [strip.add_subfigure(grid[column]) for column in range(len(own))]
    try:
        for chart, place in zip(charts, places, strict=True):
            chart.draw(place.add_subplot(projection="3d" if chart.is_3d else None))
    except BaseException:
        pyplot.close(figure)
        raise
    return figure


def _rows(charts: Sequence[Chart]) -> list[list[Chart]]:
    """Fill rows with the charts, in order, so that the whole is about square."""
    inches = [chart.inches[0] for chart in charts]
    room = min(_columns(len(charts)) * min(inches), WIDEST_ROW_INCHES)
    room = max(room, *inches) + ROUNDING_INCHES
    rows: list[list[Chart]] = [[]]
    for chart in charts:
        if sum(other.inches[0] for other in [*rows[-1], chart]) > room:
            rows.append([])
        rows[-1].append(chart)
    return rows


def _columns(count: int) -> int:
    return count if count <= 3 else math.ceil(math.sqrt(count))


def draw_in_axes(charts: Sequence[Chart], axes: Axes) -> Figure:
    """Draw the charts in the room that the axes take up, and return their figure."""
    columns = _columns(len(charts))
    for chart, part in zip(charts, split(axes, len(charts), columns), strict=True):
        chart.draw(part)
    return _figure_of(axes)


def split(
    axes: Axes,
    count: int,
    columns: int = 1,
    gaps: tuple[float, float] = CHART_GAPS,
    heights: Sequence[float] | None = None,
) -> list[Axes]:
    """Share the room of some axes between so many, in rows. The given ones become the first."""
    if count == 1:
        return [axes]
    across, down = (None, None) if _lays_itself_out(axes) else gaps
    rows = math.ceil(count / columns)
    grid = _room(axes).subgridspec(rows, columns, height_ratios=heights, wspace=across, hspace=down)
    axes.set_subplotspec(grid[0])
    return [axes, *(axes.figure.add_subplot(grid[place]) for place in range(1, count))]


def stack(axes: Axes, heights: Sequence[float]) -> list[Axes]:
    """Split some axes into several, one above the other, which share their x axis."""
    parts = split(axes, len(heights), gaps=SHARED_GAPS, heights=heights)
    for part in parts[1:]:
        part.sharex(axes)
    for part in parts[:-1]:
        part.tick_params(axis="x", which="both", labelbottom=False)
    return parts


def _room(axes: Axes) -> SubplotSpec:
    """Return the place of some axes in their grid, or in a new one if they were placed by hand."""
    left, bottom, right, top = axes.get_position().extents
    by_hand = GridSpec(1, 1, left=left, bottom=bottom, right=right, top=top)
    return axes.get_subplotspec() or by_hand[0]


def draw_message(text: str, axes: Axes) -> None:
    """Fill axes that have nothing to show with the reason."""
    axes.set_axis_off()
    axes.text(0.5, 0.5, text, ha="center", va="center", color="dimgray", wrap=True)


def set_title(axes: Axes, title: str) -> None:
    axes.set_title(title, fontsize="medium")


def legend_above(axes: Axes, title: str = "") -> None:
    """Put a few entries in one row between the axes and their title, where they hide no data."""
    _, labels = axes.get_legend_handles_labels()
    style: dict[str, Any] = {"columnspacing": 1.0, "handletextpad": 0.4, "borderaxespad": 0}
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    if labels:
        axes.legend(ncols=len(labels), fontsize="small", frameon=False, **place, **style)
    axes.set_title(title, fontsize="medium", pad=LEGEND_POINTS if labels else None)


def legend_beside(axes: Axes, entries: Sequence[Artist], title: str) -> Legend:
    """Put a legend to the right of the axes, where it hides no data."""
    return axes.legend(
        entries,
        [str(entry.get_label()) for entry in entries],
        title=plain_label(title),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize="small",
        title_fontsize="small",
        frameon=False,
    )


def make_room_beside(axes: Axes, entries: Sequence[Artist], title: str) -> None:
    """Narrow the axes by the width of a legend, unless their figure will see to that."""
    if _lays_itself_out(axes):
        return
    legend = legend_beside(axes, entries, title)
    share = min(legend.get_window_extent().width / axes.get_window_extent().width, 0.5)
    legend.remove()
    grid = _room(axes).subgridspec(1, 2, width_ratios=(1 - share, share), wspace=0)
    axes.set_subplotspec(grid[0])


def show_once(figure: Figure) -> None:
    """Keep a notebook from showing the figure twice: as a cell's value, and as an open figure."""
    if "inline" in matplotlib.get_backend():
        # IPython calls this whenever it shows the figure, and then draws it in the usual way.
        vars(figure)["_repr_mimebundle_"] = partial(_close, figure)


def _close(figure: Figure, **_: Any) -> None:
    pyplot.close(figure)


def _figure_of(axes: Axes) -> Figure:
    return cast(Figure, axes.figure.figure)  # the first may be a subfigure


def _lays_itself_out(axes: Axes) -> bool:
    return _figure_of(axes).get_constrained_layout()
