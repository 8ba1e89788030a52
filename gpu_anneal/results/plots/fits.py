"""The figure of a fit: its data and fitted curve, above its residuals."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from gpu_anneal.results.plots.charts import Chart, NothingToDraw, legend_above, set_title, stack
from gpu_anneal.results.plots.panels import Cells, describe
from gpu_anneal.results.plots.request import Request
from gpu_anneal.results.plots.scales import drawable, plain_label, scale_name
from gpu_anneal.results.records import Floats

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

MOST_CELLS = 9
# More points than this are drawn as small dots, without error bars.
MOST_LARGE_POINTS = 300
HEIGHT_RATIOS = (3, 1)


def fit(result: Result, request: Request) -> list[Chart]:
    """The data, curve and residuals of a fit, or of each of the first cells of a sweep."""
    if not np.any(result.points):
        raise NothingToDraw("The fit has no data")
    if not result.axes:
        return [Chart(partial(_draw, result, ""))]
    chosen = Cells.of(result, request.where).numbers.ravel()
    numbers = chosen[result.points.ravel()[chosen] > 0][:MOST_CELLS]
    if not numbers.size:
        raise NothingToDraw("These data sets have no points")
    charts = []
    for number in numbers:
        cell = [int(at) for at in np.unravel_index(number, result.shape)]
        title = ", ".join(map(describe, result.axes, cell))
        if len(numbers) < len(chosen):
            title += f" ({number + 1} of {result.fun.size:,})"
        charts.append(Chart(partial(_draw, result.cell(*cell), plain_label(title))))
    return charts


def _draw(fit: Result, title: str, axes: Axes) -> None:
    across, label = _abscissa(fit)
    if fit.data.y is None:
        lower = axes
        set_title(axes, title)
    else:
        _, lower = stack(axes, HEIGHT_RATIOS)
        _draw_data(axes, fit, across)
        legend_above(axes, title)
    lower.axhline(0, color="dimgray", linewidth=0.8)
    for _, residuals in _parts(fit.data.residual):
        lower.plot(across, residuals, **_dots(fit))
    lower.set(
        xlabel=plain_label(label),
        xscale="linear" if label == "point" else scale_name(across),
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
    if np.isrealobj(data.y):
        axes.set_yscale(scale_name(np.append(drawable(data.y), drawable(curve))))


def _parts(values: np.ndarray) -> list[tuple[str, Floats]]:
    """Return real values as they are, or the two parts of complex ones, with words for a legend."""
    if np.isrealobj(values):
        return [("", drawable(values))]
    return [(", real", drawable(values.real)), (", imaginary", drawable(values.imag))]


def _dots(fit: Result) -> dict[str, Any]:
    size = 4 if fit.points <= MOST_LARGE_POINTS else 1
    return {"linestyle": "none", "marker": "o", "markersize": size}
