"""The figure of a fit: its data and fitted curve, above its residuals."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from gpu_anneal.results.plots.scales import drawable, plain_label, show_message, spans_decades
from gpu_anneal.results.records import Floats

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

MOST_CELLS = 9
# More points than this are drawn as small dots, without error bars.
MOST_LARGE_POINTS = 300
HEIGHT_RATIOS = (3, 1)


def panels(fit: Result) -> dict[str, Callable[[SubFigure, Result], None]]:
    """Return the function that draws the fit, or one for each of a sweep's first cells."""
    cells = islice(np.ndindex(fit.shape), MOST_CELLS)
    return {str(cell): partial(_draw_cell, cell=cell) for cell in cells}


def _draw_cell(panel: SubFigure, fit: Result, cell: tuple[int, ...]) -> None:
    if fit.axes:
        labels = (
            f"{axis.name} = {axis.label(at)}" for axis, at in zip(fit.axes, cell, strict=True)
        )
        number = np.ravel_multi_index(cell, fit.shape) + 1
        panel.suptitle(plain_label(f"{', '.join(labels)} ({number} of {fit.fun.size:,})"))
        fit = fit.cell(*cell)
    if not fit.points:
        show_message(panel, "No data")
        return
    across, label = _abscissa(fit)
    if fit.data.y is None:
        lower = panel.add_subplot()
    else:
        upper, lower = panel.subplots(2, sharex=True, height_ratios=HEIGHT_RATIOS)
        _draw_data(upper, fit, across)
    lower.axhline(0, color="dimgray", linewidth=0.8)
    for _, residuals in _parts(fit.data.residual):
        lower.plot(across, residuals, **_dots(fit))
    lower.set(
        xlabel=plain_label(label),
        xscale="log" if label != "point" and spans_decades(across) else "linear",
        ylabel="residual" if fit.data.sigma is None else "residual / sigma",
    )


def _abscissa(fit: Result) -> tuple[Floats, str]:
    """Return what the points are drawn over, and its name: their x, if they have just one."""
    data = fit.data
    if data.x is not None and len(data.x) == 1:
        return drawable(data.x[0]), fit.settings["predictors"][0]
    if data.x is not None and np.isrealobj(data.y):
        return drawable(data.fitted), f"fitted {fit.settings['response']}"
    return np.arange(fit.points, dtype=float), "point"


def _draw_data(axes: Axes, fit: Result, across: Floats) -> None:
    data, order = fit.data, np.argsort(across)
    grid, curve = (fit.curve.x, fit.curve.y) if fit.curve else (across[order], data.fitted[order])
    errors = data.sigma if fit.points <= MOST_LARGE_POINTS else None
    pairs = list(zip(_parts(data.y), _parts(curve), strict=True))
    for number, ((part, measured), (_, fitted)) in enumerate(pairs):
        style = {"color": f"C{number}", "elinewidth": 0.8, **_dots(fit)}
        axes.errorbar(across, measured, errors, label=f"data{part}", **style)
        axes.plot(grid, fitted, color=f"C{number if part else 1}", label=f"fit{part}", zorder=3)
    axes.set_ylabel(plain_label(fit.settings["response"]))
    # Looking for the best place takes time in proportion to the points.
    axes.legend(loc="best" if fit.points <= MOST_LARGE_POINTS else "upper right")


def _parts(values: np.ndarray) -> list[tuple[str, Floats]]:
    """Return real values as they are, or the two parts of complex ones, with words for a legend."""
    if np.isrealobj(values):
        return [("", drawable(values))]
    return [(", real", drawable(values.real)), (", imaginary", drawable(values.imag))]


def _dots(fit: Result) -> dict[str, Any]:
    size = 4 if fit.points <= MOST_LARGE_POINTS else 1
    return {"linestyle": "none", "marker": "o", "markersize": size}
