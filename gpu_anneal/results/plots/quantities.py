"""A number for each cell of a sweep: curves over one axis or two, or else a heat map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from gpu_anneal.results.plots.charts import Chart, NothingToDraw
from gpu_anneal.results.plots.panels import (
    MOST_CURVES,
    MOST_JOINED_POINTS,
    MOST_PANELS,
    Cells,
    Panels,
    draw_interval,
    is_numeric,
    labels_along,
    styles_along,
)
from gpu_anneal.results.plots.scales import (
    as_percent,
    drawable,
    label_positions,
    plain_label,
    set_even_scale,
    set_labels,
)
from gpu_anneal.results.records import Axis, Floats, Integers

# The most labels along an axis. A number that is left out can be guessed, but a category cannot.
MOST_NUMBERS, MOST_CATEGORIES = 12, 20
TRUTHS = ("no", "yes")
MARKERS = "osD^vPX*"
# The points of one category lie side by side, over this share of the way to the next.
SIDE_BY_SIDE = 0.5
# The crosses of several curves lie this share of the panel's height apart.
CROSS_GAP = 0.025
# Ticks at an axis's own values need at least this share of it between them.
LEAST_TICK_GAP = 0.1


@dataclass(frozen=True)
class Quantity:
    """A number for each cell, with any interval around it, as arrays over the whole sweep.

    `scale` is "linear", "log", "share" for numbers from 0 to 1, or "truth" for just those two. A
    value that is infinite is marked as out of reach.
    """

    title: str
    label: str
    values: Floats
    band: Sequence[Floats] | None = None
    band_name: str = ""
    scale: str = "linear"


def chart_of(quantity: Quantity, cells: Cells, informs: bool) -> Chart:
    """Return the chart of a quantity in some cells."""
    if not np.isfinite(cells.pick(quantity.values)).any():
        raise NothingToDraw(f"{quantity.title}: no cell has a finite value")
    inner, is_map = _inner_axes(cells)
    has_data = np.isfinite(quantity.values) if is_map else ~np.isnan(quantity.values)
    panels = Panels.of(cells, inner, has_data)
    draw = _draw_maps if is_map else _draw_curves
    return Chart(partial(draw, quantity, panels), informs, panels.shape)


def _inner_axes(cells: Cells) -> tuple[list[int], bool]:
    """Return the axes within a panel, with the horizontal one last, and whether they form a map."""
    axes, inner = cells.axes, list(range(len(cells.axes)))
    if np.prod(cells.numbers.shape[2:]) > MOST_PANELS:
        inner.sort(key=lambda k: -len(axes[k]))
    inner = sorted(inner[:2])
    short = [k for k in inner if len(axes[k]) <= MOST_CURVES]
    if len(inner) == 1 or not short:
        return inner, len(inner) == 2
    by_curve = min(reversed(short), key=lambda k: (is_numeric(axes[k]), len(axes[k])))
    return sorted(inner, key=lambda k: k != by_curve), False


def _draw_curves(quantity: Quantity, panels: Panels, axes: Axes) -> None:
    entries, title = [], ""
    if len(panels.inner) == 2:
        line = _line_style(quantity, panels.inner[1])
        entries = [Line2D([], [], linestyle=line, **style) for style in _styles(panels)]
        title = panels.inner[0].name
    if np.isinf(np.ravel(quantity.values)[panels.numbers]).any():
        entries.append(Line2D([], [], color="dimgray", marker="x", ls="none", label="not reached"))
    draw_panel = partial(_draw_curves_of_panel, quantity, panels)
    panels.draw(axes, quantity.title, draw_panel, entries, title)


def _line_style(quantity: Quantity, along: Axis) -> Literal["solid", "none"]:
    """Join points only if there could be others between them, and they are few."""
    is_continuous = is_numeric(along) and quantity.scale != "truth"
    return "solid" if is_continuous and len(along) <= MOST_JOINED_POINTS else "none"


def _styles(panels: Panels) -> list[dict[str, Any]]:
    """Return the colour, label and marker of each curve."""
    size = 4.5 if len(panels.inner[-1]) <= MOST_CATEGORIES else 2
    styles = styles_along(panels.inner[0]) if len(panels.inner) == 2 else [{}]
    return [style | {"marker": MARKERS[k], "markersize": size} for k, style in enumerate(styles)]


def _draw_curves_of_panel(
    quantity: Quantity, panels: Panels, axes: Axes, numbers: Integers
) -> None:
    along, styles = panels.inner[-1], _styles(panels)
    places = _lay_along(axes, along)
    order = np.argsort(places)
    line_style = _line_style(quantity, along)
    label = quantity.label + (f", with {quantity.band_name}" if quantity.band_name else "")
    axes.set(ylabel=label, yscale="log" if quantity.scale == "log" else "linear")

    for k, (row, style) in enumerate(zip(np.atleast_2d(numbers), styles, strict=True)):
        shift = 0 if is_numeric(along) else SIDE_BY_SIDE * ((k + 0.5) / len(styles) - 0.5)
        across, cells = places[order] + shift, row[order]
        values = np.ravel(quantity.values)[cells]
        (line,) = axes.plot(across, drawable(values), linestyle=line_style, **style)
        colour = line.get_color()
        if quantity.band is not None:
            band = [np.ravel(end)[cells] for end in quantity.band]
            draw_interval(axes, line, band, len(styles))
        if np.isinf(values).any():
            top = np.where(np.isinf(values), 1 - k * CROSS_GAP, np.nan)
            edge: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
            axes.plot(across, top, "x", color=colour, markersize=style["markersize"] + 1, **edge)
    if quantity.scale == "share":
        axes.yaxis.set_major_formatter(FuncFormatter(as_percent))
        axes.update_datalim([(places[0], 0)])
    elif quantity.scale == "truth":
        axes.set_yticks([0, 1], TRUTHS)
        axes.set_ylim(-0.2, 1.2)


def _lay_along(axes: Axes, along: Axis) -> Floats:
    """Make a sweep's axis the horizontal one, and return the place of each of its positions."""
    axes.set_xlabel(plain_label(along.name))
    if not is_numeric(along):
        label_positions(axes.xaxis, labels_along(along), MOST_CATEGORIES)
        axes.set_xlim(-0.5, len(along) - 0.5)
        return np.arange(len(along), dtype=float)
    places = drawable(along.values)
    set_even_scale(axes, places)
    # Cells without a value keep their place.
    axes.update_datalim(np.column_stack([places, places]), updatey=False)
    spaced = np.sort(axes.xaxis.get_transform().transform(places))
    if (np.diff(spaced) >= LEAST_TICK_GAP * np.ptp(spaced)).all():
        set_labels(axes.xaxis, places, labels_along(along))
    elif axes.get_xscale() == "logit":
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    elif along.values.dtype.kind in "iu" and axes.get_xscale() == "linear":
        axes.locator_params("x", integer=True)
    return places


def _draw_maps(quantity: Quantity, panels: Panels, axes: Axes) -> None:
    shown = drawable(np.ravel(quantity.values)[panels.numbers])
    norm = LogNorm() if quantity.scale == "log" else Normalize()
    norm.autoscale([0, 1] if quantity.scale == "truth" else shown[np.isfinite(shown)])
    title = quantity.title + ("; grey: none" if np.isnan(shown).any() else "")
    parts = panels.draw(axes, title, partial(_draw_map, quantity, panels, norm))
    ticks = FuncFormatter(as_percent) if quantity.scale == "share" else None
    bar = axes.figure.colorbar(axes.images[-1], ax=parts, label=quantity.label, format=ticks)
    if quantity.scale == "truth":
        bar.set_ticks([0, 1], labels=TRUTHS)


def _draw_map(
    quantity: Quantity, panels: Panels, norm: Normalize, axes: Axes, numbers: Integers
) -> None:
    up, across = panels.inner
    order = np.ix_(_label_cells(axes.yaxis, up), _label_cells(axes.xaxis, across))
    values = drawable(np.ravel(quantity.values)[numbers[order]])
    axes.set_facecolor("lightgray")
    axes.imshow(values, origin="lower", aspect="auto", interpolation="nearest", norm=norm)


def _label_cells(drawn: DrawnAxis, axis: Axis) -> Integers:
    """Label evenly spaced cells with an axis's values, and return their order: numbers rise."""
    order = np.argsort(axis.values) if is_numeric(axis) else np.arange(len(axis))
    most = MOST_NUMBERS if is_numeric(axis) else MOST_CATEGORIES
    label_positions(drawn, labels_along(Axis(axis.name, axis.values[order])), most)
    drawn.set_label_text(plain_label(axis.name))
    return order
