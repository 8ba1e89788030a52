"""Figures of a sweep: a curve over one axis, a heat map over two."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from gpu_anneal.results.plots.scales import drawable, plain_label, spans_decades
from gpu_anneal.results.records import Axis, Floats

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

QUANTITIES = {
    "fun": "Best value",
    "median": "Best value of the median chain",
    "hits": "Share of chains at the cell's best",
    "success": "Success",
    "nfev": "Evaluations",
}
MOST_TICKS = 10
MOST_JOINED_POINTS = 100


def draw_sweep(panel: SubFigure, result: Result, quantity: str) -> None:
    """Draw one of the `QUANTITIES`."""
    is_share = quantity in ("hits", "success")
    rate = result.hit_rate()
    band = (rate.low, rate.high) if quantity == "hits" else None
    values = _by_cell(result, quantity)
    _draw(panel, result, QUANTITIES[quantity], values, band, is_share, quantity == "success")


def draw_parameter(panel: SubFigure, result: Result, name: str) -> None:
    """Draw one parameter of a sweep of fits, with a band of one standard error."""
    variable = result.names.index(name)
    values, errors = drawable(result.x[..., variable]), drawable(result.stderr[..., variable])
    _draw(panel, result, plain_label(name), values, (values - errors, values + errors))


def _draw(
    panel: SubFigure,
    result: Result,
    title: str,
    by_cell: Floats,
    band: tuple[Floats, Floats] | None,
    is_linear: bool = False,
    spans_0_to_1: bool = False,
) -> None:
    """Draw a value of each cell over the first two axes, averaged over any others."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # cells of NaN
        values = np.nanmean(by_cell, axis=tuple(range(2, len(result.axes))))
    if len(result.axes) > 2:
        title += f", mean over {', '.join(plain_label(axis.name) for axis in result.axes[2:])}"
    scale = "log" if not is_linear and spans_decades(values) else "linear"
    axes = panel.add_subplot(title=title)

    if len(result.axes) > 1:
        low, high = (0, 1) if spans_0_to_1 else (None, None)
        image = axes.imshow(values, origin="lower", aspect="auto", norm=scale, vmin=low, vmax=high)
        panel.colorbar(image, ax=axes)
        _label_positions(axes.yaxis, result.axes[0])
        _label_positions(axes.xaxis, result.axes[1])
        return

    (axis,) = result.axes
    if axis.values.dtype.kind in "iuf" and np.isfinite(axis.values).all():
        across = axis.values
        axes.set(xlabel=plain_label(axis.name), xscale="log" if spans_decades(across) else "linear")
    else:
        across = np.arange(len(axis))
        _label_positions(axes.xaxis, axis)
    order = np.argsort(across)
    few = len(axis) <= MOST_JOINED_POINTS
    axes.plot(across[order], values[order], "o-" if few else ".", markersize=5 if few else 2)
    axes.set_yscale(scale)
    if spans_0_to_1:
        axes.set_ylim(-0.05, 1.05)
    if band is not None and few:
        axes.fill_between(across[order], band[0][order], band[1][order], alpha=0.25)


def _by_cell(result: Result, quantity: str) -> Floats:
    if quantity == "median":
        return np.nanmedian(drawable(result.chains.fun), axis=-1)
    return drawable(result.hit_rate().share if quantity == "hits" else result[quantity])


def _label_positions(drawn: DrawnAxis, axis: Axis) -> None:
    """Label evenly spaced cells with the axis's values, which may be uneven or text."""
    ticks = MaxNLocator(MOST_TICKS, integer=True).tick_values(0, max(len(axis) - 1, 1))
    positions = [int(tick) for tick in ticks if 0 <= tick < len(axis)]
    drawn.set_ticks(positions, [plain_label(axis.label(position)) for position in positions])
    drawn.set_label_text(plain_label(axis.name))
