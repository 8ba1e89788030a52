"""The kinds of figure that have a curve for a plain run, or for each cell of a sweep."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from gpu_anneal.results.minima import chain_costs, sign_of
from gpu_anneal.results.plots.charts import NO_VALUE, Chart, NothingToDraw
from gpu_anneal.results.plots.panels import (
    MOST_CURVES,
    Cells,
    Panels,
    draw_interval,
    evenly_spaced,
    is_numeric,
    styles_along,
)
from gpu_anneal.results.plots.request import Request
from gpu_anneal.results.plots.scales import (
    ValueScale,
    as_percent,
    count_scale,
    drawable,
    largest_tolerance,
    set_x_scale,
    varies,
)
from gpu_anneal.results.plots.sweeps import INTERVAL
from gpu_anneal.results.plots.targets import (
    is_one_problem,
    out_of_reach,
    target_or_default,
    wording,
)
from gpu_anneal.results.records import Axis, Floats, Integers

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# An overview has room for so many panels of curves.
MOST_OVERVIEW_PANELS = 4
# A waterfall of more chains has a logarithmic axis, as the first ranks matter most.
MOST_RANKS = 5000
# A curve of more points than this has no dots.
MOST_DOTS = 100
STAR: dict[str, Any] = {"marker": "*", "markersize": 12, "mec": "black", "mew": 0.5, "zorder": 3}


class Line(NamedTuple):
    """Points, with any 95% interval of `y` and the `x` of one that is marked."""

    x: Floats
    y: Floats
    band: tuple[Floats, Floats] | None = None
    marked: float = np.nan


@dataclass(frozen=True)
class Family:
    """The curves of some cells, by each cell's number. `settings` are for `Axes.set`."""

    title: str
    curves: dict[int, Line]
    settings: dict[str, Any]
    is_share: bool = False


def ecdf(result: Result, request: Request) -> list[Chart]:
    """The share of chains that have reached the target, over their evaluations."""
    target = target_or_default(result, request.target)
    has_begun = (result.nfev > 0) & np.isfinite(result.hit_rate(target).share)
    reason = NO_VALUE if np.all(has_begun) else "No chain has begun"
    panels = _panels(result, request, has_begun & ~np.isnan(target), NothingToDraw(reason))

    def curve(cell: Result, own_target: float) -> Line:
        lengths = cell.run_lengths(own_target)
        return Line(lengths.nfev, lengths.share, (lengths.low, lengths.high))

    curves = _curves(result, panels, curve, target)
    unit = "chain" if result.group_size == 1 else "group of chains"
    settings = {"xlabel": f"evaluations per {unit}", "ylabel": f"share of chains, with {INTERVAL}"}
    settings["xscale"] = count_scale(np.concatenate([curve.x for curve in curves.values()]))
    title = f"Chains that have reached {wording(result, target)}"
    return [_chart(result, Family(title, curves, settings, is_share=True), panels)]


def time_by_length(result: Result, request: Request) -> list[Chart]:
    """The time to solution of chains that end after so many steps, with the best length marked."""
    target = target_or_default(result, request.target)
    has_hit = result.hit_rate(target).share > 0
    panels = _panels(result, request, has_hit, out_of_reach(result, target))

    def curve(cell: Result, own_target: float) -> Line:
        times = cell.run_lengths(own_target).time_to_solution()
        best = cell.time_to_solution(own_target).steps
        return Line(times.steps, drawable(times.evaluations), (times.low, times.high), best)

    curves = _curves(result, panels, curve, target)
    steps = np.concatenate([curve.x[np.isfinite(curve.y)] for curve in curves.values()])
    times = np.concatenate([[curve.y, *curve.band] for curve in curves.values() if curve.band], 1)
    settings = {"xlabel": "steps per chain", "xscale": count_scale(steps)}
    settings["ylabel"] = f"evaluations, with {INTERVAL}"
    settings["yscale"] = count_scale(times[:, np.isfinite(times[0])])
    title = f"Time to solution for {wording(result, target)}; \N{BLACK STAR} best length"
    return [_chart(result, Family(title, curves, settings), panels)]


def waterfall(result: Result, request: Request) -> list[Chart]:
    """The chains' best values in order. A minimum that many found is a plateau."""
    has_value = np.isfinite(chain_costs(result)).any(axis=-1)
    panels = _panels(result, request, has_value, NothingToDraw(NO_VALUE))
    count = result.chains.fun.shape[-1]
    is_thinned = count > MOST_RANKS
    ranks = np.arange(count)
    if is_thinned:
        ranks = np.unique(np.geomspace(1, count, MOST_RANKS).round().astype(int)) - 1

    def curve(cell: Result, _: float) -> Line:
        return Line(ranks + 1.0, drawable(sign_of(cell) * np.sort(chain_costs(cell))[ranks]))

    curves = _curves(result, panels, curve)
    values = np.concatenate([curve.y for curve in curves.values()])
    scale = ValueScale.for_values(result, values, flattened=0)
    informs = varies(values, largest_tolerance(result))
    curves = {number: curve._replace(y=scale(curve.y)) for number, curve in curves.items()}
    settings = {"xlabel": "chain, best first", "ylabel": scale.label(), "yscale": scale.name}
    settings["xscale"] = "log" if is_thinned else "linear"
    family = Family(f"Best value of each of {count:,} chains", curves, settings)
    return [replace(_chart(result, family, panels), informs=informs)]


def only_longest(result: Result, request: Request) -> Request:
    """Narrow a request to the most steps of a sweep, whose curves hold those of fewer steps."""
    longest = {axis.name: axis.values.max() for axis in result.axes if _is_of_steps(axis)}
    return replace(request, where={**longest, **(request.where or {})})


def _is_of_steps(axis: Axis) -> bool:
    return axis.name == "steps" and is_numeric(axis)


def _panels(result: Result, request: Request, has_data: Any, if_empty: NothingToDraw) -> Panels:
    """Give a curve to each position along one axis, or to a few, and panels to the other axes."""
    cells, inner, count = Cells.of(result, request.where), [], 1

    def preference(k: int) -> tuple[bool, bool, int]:
        # Chains that differ only in their steps lie on one curve.
        axis = cells.axes[k]
        return _is_of_steps(axis), is_numeric(axis), -len(axis) if is_numeric(axis) else len(axis)

    if cells.axes:
        k = min(reversed(range(len(cells.axes))), key=preference)
        inner, count = [k], len(cells.axes[k])
        cells = cells.taken(k, evenly_spaced(count, MOST_CURVES))
    if not cells.pick(has_data).any():
        raise if_empty
    panels = Panels.of(cells, inner, has_data)
    if count <= MOST_CURVES:
        return panels
    notes = [*panels.notes, f"{MOST_CURVES} of {count:,} curves"]
    return replace(panels, notes=notes, is_complete=False)


def _curves(
    result: Result, panels: Panels, curve_of: Callable[[Result, float], Line], target: Any = 0.0
) -> dict[int, Line]:
    """Return the curve of each cell in the panels that has begun, from the cell and its target."""
    curves = {}
    for number in panels.numbers.ravel().tolist():
        at = np.unravel_index(number, result.shape)
        own_target = np.broadcast_to(target, result.shape)[at]
        cell = result.cell(*map(int, at)) if result.axes else result
        if cell.nfev > 0 and not np.isnan(own_target):
            curves[number] = curve_of(cell, own_target)
    return curves


def _chart(result: Result, family: Family, panels: Panels) -> Chart:
    if all(curve.band and len(curve.x) == 1 for curve in family.curves.values()):
        panels = replace(panels, notes=[*panels.notes, "only the end of the run was recorded"])
    has_room = panels.is_complete and len(panels.titles) <= MOST_OVERVIEW_PANELS
    has_slope = any(varies(curve.y) for curve in family.curves.values())
    informs = has_room and has_slope and is_one_problem(result)
    return Chart(partial(_draw, family, panels), informs, panels.shape)


def _draw(family: Family, panels: Panels, axes: Axes) -> None:
    if not panels.inner:
        panels.draw(axes, family.title, partial(_draw_panel, family, [{}]))
        return
    styles = styles_along(panels.inner[0])
    legend = [Line2D([], [], **style) for style in styles]
    draw_panel = partial(_draw_panel, family, styles)
    panels.draw(axes, family.title, draw_panel, legend, panels.inner[0].name)


def _draw_panel(
    family: Family, styles: list[dict[str, Any]], axes: Axes, numbers: Integers
) -> None:
    axes.set(**family.settings)
    set_x_scale(axes, family.settings["xscale"])
    for number, style in zip(np.ravel(numbers).tolist(), styles, strict=True):
        if number not in family.curves:
            continue
        x, y, band, marked = family.curves[number]
        if axes.get_xscale() == "log":
            y = np.where(x > 0, y, np.nan)
        count = np.count_nonzero(np.isfinite(y))
        marker, size = "o" if count <= MOST_DOTS else "none", 2 if count > 1 else 5
        (line,) = axes.plot(x, y, linewidth=1.2, marker=marker, markersize=size, **style)
        if band is not None:
            draw_interval(axes, line, band, len(styles))
        if (x == marked).any():
            axes.plot(marked, y[x == marked][0], color=line.get_color(), **STAR)
    if axes.get_xscale() == "linear":
        axes.locator_params("x", integer=True)
    if family.is_share:
        axes.yaxis.set_major_formatter(FuncFormatter(as_percent))
        axes.update_datalim([(1, 0)], updatex=False)
