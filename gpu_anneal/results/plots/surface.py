"""The objective over one variable or two, with the points of a recorded chain on it."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from gpu_anneal.calling import call_objective
from gpu_anneal.problem.constraints import as_arguments
from gpu_anneal.problem.discrete import space_from
from gpu_anneal.results.minima import result_box
from gpu_anneal.results.plots import course, points
from gpu_anneal.results.plots.charts import Chart, NothingToDraw, legend_above
from gpu_anneal.results.plots.request import Request
from gpu_anneal.results.plots.scales import ValueScale, drawable, plain_label, varies
from gpu_anneal.results.records import Floats, Surface
from gpu_anneal.results.slices import FEWEST_POINTS, free_variables, slice_through

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# A slow function gets a coarser slice, which takes about this long.
SLICE_SECONDS = 5.0
# A function is not the run's if its value at the best point is off by more than this share.
SAME_VALUE = 1e-5
MOST_DRAWN_CHAINS = 5000
# In square points: the area of all chains' dots, and the least and the most for one.
AREA_OF_ALL, AREAS = 4000, (12, 160)


def surface(result: Result, request: Request) -> list[Chart]:
    """The objective on a slice, or else the chains' best points; and one chain's path."""
    x, fun, _ = course.moves(result, request.chain)
    if space_from(result.settings):
        return [_discrete_chart(x, request)]
    chosen = request.chosen_variables(result)
    variables = chosen or free_variables(result_box(result)) or [0]
    if request.func is None:
        grid = _stored_slice(result.surface, chosen)
    else:
        args = () if request.args is None else as_arguments(request.args)
        grid = _fresh_slice(result, variables, request.func, args)
    if grid is not None and np.isfinite(grid.fun).any():
        is_whole = len(grid.variables) == len(result.names) == 2
        is_3d = is_whole and ValueScale.for_values(result, grid.fun).name == "linear"
        draw = partial(_draw_slice, result, grid, request.chain)
        return [Chart(draw, varies(grid.fun), is_3d=is_3d)]

    ends = result.chains.x[:MOST_DRAWN_CHAINS, variables]
    if not np.isfinite(result.chains.fun).any():
        raise NothingToDraw("The run stored no surface, and no chain found a finite value")
    draw = partial(_draw_ends, result, variables, request.chain)
    return [Chart(draw, len(fun) > 1 or varies(ends[:, 0]))]


def _discrete_chart(x: Floats, request: Request) -> Chart:
    points.refuse_slice(request)
    if not len(x):
        raise NothingToDraw("A discrete space has no surface, and the run recorded no chain")
    title = f"Points of chain {request.chain}"
    return Chart(partial(points.draw_columns, x, "accepted move", title), len(x) > 1)


def _stored_slice(stored: Surface | None, variables: list[int] | None) -> Surface | None:
    """Return the result's own slice, if it is over these variables."""
    if stored is None or variables in (None, stored.variables.tolist()):
        return stored
    if stored.columns is not None and variables == stored.variables[::-1].tolist():
        return Surface(stored.variables[::-1], stored.fun.T, stored.columns, stored.rows)
    return None


def _fresh_slice(
    result: Result, variables: list[int], func: Callable[..., Any], args: tuple[Any, ...]
) -> Surface:
    if not np.isfinite(result.x).all():
        raise NothingToDraw("The run has no best point to slice through")
    for variable in variables:
        if result.low[variable] == result.high[variable]:
            raise ValueError(f"{result.names[variable]!r} is fixed, so there is no slice along it")

    def values_at(grid: Floats) -> Floats:
        return np.array([call_objective(func, point, args) for point in grid])

    value = call_objective(func, result.x, args)
    if abs(value - result.fun) > np.fmax(result.tolerance, SAME_VALUE * max(abs(result.fun), 1)):
        warnings.warn(
            f"The function is {value:.6g} at the best point, where the run found "
            f"{result.fun:.6g}: is it the same function, with the same args?",
            stacklevel=2,
        )
    start = time.perf_counter()
    call_objective(func, result.x, args)  # the first call may have had to compile
    affordable = int(SLICE_SECONDS / max(time.perf_counter() - start, 1e-6))
    most_points = max(affordable, FEWEST_POINTS)
    return slice_through(result.x, result_box(result), variables, values_at, most_points)


def _draw_slice(result: Result, grid: Surface, chain: int, axes: Any) -> None:
    x, fun, _ = course.moves(result, chain)
    scale = ValueScale.for_values(result, grid.fun)
    names = [plain_label(result.names[variable]) for variable in grid.variables]
    # In wide bounds the slice covers only the best point's surroundings.
    sides = [grid.rows] if grid.columns is None else [grid.rows, grid.columns]
    path = drawable(x[:, grid.variables])
    low, high = np.array([(side[0], side[-1]) for side in sides]).T
    is_inside = ((low <= path) & (path <= high)).all(axis=1)
    coordinates = list(np.where(is_inside, path.T, np.nan))
    heights = scale(np.where(is_inside, fun, np.nan))

    if grid.columns is None:
        axes.plot(grid.rows, scale(grid.fun[:, 0]))
        axes.set(xlabel=names[0], ylabel=scale.label(), yscale=scale.name)
        if len(result.names) > 1:
            # The chain's other variables differ from the slice's, so its values do not belong here.
            heights = np.interp(coordinates[0], grid.rows, scale(grid.fun[:, 0]))
        coordinates.append(heights)
    elif axes.name == "3d":
        axes.computed_zorder = False
        axes.set(xlabel=names[0], ylabel=names[1], zlabel=scale.label())
        axes.view_init(elev=30, azim=-125)
        axes.set_box_aspect(None, zoom=0.92)
        mesh = np.meshgrid(grid.rows, grid.columns, indexing="ij")
        fine = {"rstride": 1, "cstride": 1, "linewidth": 0, "rasterized": True}
        axes.plot_surface(*mesh, scale(grid.fun), cmap="viridis", alpha=0.75, **fine)
        coordinates.append(heights)
    else:
        axes.set(xlabel=names[0], ylabel=names[1])
        colours = scale(grid.fun).T
        mesh = axes.pcolormesh(grid.rows, grid.columns, colours, norm=scale.name, rasterized=True)
        axes.figure.colorbar(mesh, ax=axes, label=scale.label())

    title = "Slice through the best point" if len(result.names) > len(names) else "The objective"
    if not is_inside.all():
        title += f"\n{np.count_nonzero(~is_inside):,} of the chain's {len(x):,} points lie outside"
    best = [*result.x[grid.variables], scale(result.fun)][: len(coordinates)]
    star = {"color": "white", "markeredgecolor": "black", "markersize": 15, "zorder": 4}
    axes.plot(*drawable(best)[:, None], "*", label="best", **star)
    _mark_path(axes, coordinates, chain, title)


def _draw_ends(result: Result, variables: list[int], chain: int, axes: Axes) -> None:
    """Draw the chains' best points, where there is no slice. The first chains stand for all."""
    x, fun, _ = course.moves(result, chain)
    chains, count = result.chains, len(result.chains.fun)
    ends, values = chains.x[:MOST_DRAWN_CHAINS], chains.fun[:MOST_DRAWN_CHAINS]
    scale = ValueScale.for_values(result, values if len(variables) == 2 else np.append(values, fun))
    size = np.clip(AREA_OF_ALL / len(ends), *AREAS)
    points.draw_dots(axes, result, variables, ends, values, scale, size, others=x)
    shown = f"{len(ends):,} of " if len(ends) < count else ""
    path = [*drawable(x[:, variables]).T, scale(fun)][:2]
    _mark_path(axes, path, chain, f"Best points of {shown}{count:,} chains")


def _mark_path(axes: Axes, path: list[Floats], chain: int, title: str) -> None:
    outlined = {"markersize": 8, "markeredgecolor": "black", "zorder": 5}
    styles: list[tuple[str, slice, dict[str, Any]]] = [
        (
            f"accepted by chain {chain}",
            slice(1, None),
            {"color": "red", "markersize": 2.5, "zorder": 3},
        ),
        ("start", slice(1), {"color": "limegreen", **outlined}),
        ("last", slice(-1, None), {"color": "yellow", **outlined}),
    ]
    for label, part, style in styles if len(path[0]) else []:
        axes.plot(*(coordinate[part] for coordinate in path), "o", label=label, **style)
    legend_above(axes, title)
