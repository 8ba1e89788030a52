"""Figures of one recorded chain: its points on the objective's surface, and its path."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from gpu_anneal.problem.discrete import space_from
from gpu_anneal.results.plots.scales import (
    ValueScale,
    drawable,
    fit_variable_axis,
    plain_label,
    show_message,
    spans_decades,
)
from gpu_anneal.results.records import Floats, Surface

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result


def draw_surface(panel: SubFigure, result: Result, chain: int) -> None:
    """Draw the objective, with the chain's start, accepted points and last point on it."""
    x, fun, _ = _moves(result, chain)
    surface = result.surface
    if surface is None and not len(fun):
        show_message(panel, "The run stored no surface and recorded no chain")
        return
    if space_from(result.settings):
        _draw_discrete_points(panel, x, chain)
        return
    variables = range(min(2, len(result.names))) if surface is None else surface.variables
    names = [plain_label(result.names[variable]) for variable in variables]
    path = [drawable(x[:, variable]) for variable in variables]
    legend_title = f"chain {chain}"
    if surface is not None:
        # In wide bounds the surface covers only the best point's surroundings.
        is_inside = _is_over(surface, path)
        path = [np.where(is_inside, coordinate, np.nan) for coordinate in path]
        if not is_inside.all():
            legend_title += f": {np.count_nonzero(~is_inside)} of {len(fun)} points lie outside"
        fun = np.where(is_inside, fun, np.nan)
    scale = ValueScale.for_values(result, fun if surface is None else surface.fun)

    axes: Any
    if len(names) == 1:
        axes = panel.add_subplot(xlabel=names[0], ylabel=scale.label, yscale=scale.name)
        if surface is not None:
            axes.plot(surface.rows, scale(surface.fun[:, 0]))
        path.append(scale(fun))
    elif surface is not None and len(result.names) == 2 and scale.name == "linear":
        # Only with two variables do the chain's points lie on the surface.
        axes = panel.add_subplot(projection="3d", computed_zorder=False)
        axes.set(xlabel=names[0], ylabel=names[1], zlabel=scale.label)
        axes.view_init(elev=30, azim=-125)
        axes.set_box_aspect(None, zoom=0.9)
        grid = np.meshgrid(surface.rows, surface.columns, indexing="ij")
        axes.plot_surface(*grid, scale(surface.fun), cmap="viridis", alpha=0.75, linewidth=0)
        path.append(scale(fun))
    else:
        axes = panel.add_subplot(xlabel=names[0], ylabel=names[1])
        if surface is not None:
            heights = scale(surface.fun).T
            mesh = axes.pcolormesh(surface.rows, surface.columns, heights, norm=scale.norm())
            panel.colorbar(mesh, ax=axes, label=scale.label)

    if surface is None:
        axes.set_title(f"Points of chain {chain}")
        fit_variable_axis(axes, "x", result, variables[0], path[0])
        if len(variables) == 2:
            fit_variable_axis(axes, "y", result, variables[1], path[1])
    else:
        sliced = len(result.names) > len(names)
        axes.set_title("Slice through the best point" if sliced else "The objective")
    if len(fun):
        _mark_path(axes, path)
        # Inside the axes, the legend's dots would pass for points.
        panel.legend(title=legend_title, loc="outside lower center", ncols=3, fontsize="small")


def _draw_discrete_points(panel: SubFigure, x: Floats, chain: int) -> None:
    """Draw each accepted point as a column of colours, as a discrete space has no surface."""
    axes = panel.add_subplot(xlabel="accepted move", ylabel="variable")
    axes.set_title(f"Points of chain {chain}")
    image = axes.imshow(x.T, aspect="auto", interpolation="nearest", origin="lower")
    panel.colorbar(image, ax=axes, label="value", ticks=MaxNLocator(integer=True))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))


def _is_over(surface: Surface, path: list[Floats]) -> np.ndarray:
    """Return, for each point of a path, whether it lies within the surface's grid."""
    sides = [surface.rows] if surface.columns is None else [surface.rows, surface.columns]
    return np.logical_and.reduce(
        [(side[0] <= at) & (at <= side[-1]) for side, at in zip(sides, path, strict=True)]
    )


def _mark_path(axes: Any, path: list[Floats]) -> None:
    outlined = {"markersize": 10, "markeredgecolor": "black"}
    for label, part, colour, style in (
        ("accepted", slice(1, None), "red", {"markersize": 3}),
        ("start", slice(1), "limegreen", outlined),
        ("last", slice(-1, None), "yellow", outlined),
    ):
        points = (coordinate[part] for coordinate in path)
        axes.plot(*points, "o", color=colour, label=label, zorder=3, **style)


def draw_path(panel: SubFigure, result: Result, chain: int) -> None:
    """Draw the chain's value and temperature over its accepted moves."""
    _, fun, temperature = _moves(result, chain)
    if not len(fun):
        show_message(panel, "The run recorded no chain")
        return
    scale = ValueScale.for_values(result, fun)
    upper, lower = panel.subplots(2, sharex=True)
    upper.plot(scale(fun), ".-", markersize=3, linewidth=1)
    upper.set(title=f"Accepted moves of chain {chain}", ylabel=scale.label, yscale=scale.name)
    lower.plot(drawable(temperature), ".-", markersize=3, linewidth=1, color="tab:red")
    stride = int(result.history.stride)
    lower.set(
        xlabel="accepted move" + (f" (at most one in {stride} steps)" if stride > 1 else ""),
        ylabel="temperature",
        yscale="log" if spans_decades(temperature[temperature > 0]) else "linear",
    )
    lower.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _moves(result: Result, chain: int) -> tuple[Floats, Floats, Floats]:
    """Return the chain's points, values and temperatures; empty if none was recorded."""
    history = result.history
    if not len(history.length):
        return np.empty((0, len(result.names))), np.empty(0), np.empty(0)
    unpadded = (chain, slice(history.length[chain]))
    return history.x[unpadded], history.fun[unpadded], history.temperature[unpadded]
