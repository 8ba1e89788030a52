"""Points of the search space: the distinct minima, and how any points are drawn."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gpu_anneal.problem.discrete import space_from
from gpu_anneal.results.minima import Minima, positions, sign_of
from gpu_anneal.results.plots.charts import NO_VALUE, Chart, NothingToDraw, set_title
from gpu_anneal.results.plots.request import Request
from gpu_anneal.results.plots.scales import (
    ValueScale,
    drawable,
    fit_variable_axis,
    largest_tolerance,
    plain_label,
    varies,
)
from gpu_anneal.results.records import Floats

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# The area of a minimum's dot, in square points: the least, and what the most chains add.
LEAST_AREA, AREA_OF_CHAINS = 12, 200
# A minimum needs at least so many chains to get all of that.
FULL_COUNT = 10
MOST_INTERVALS = 6


def minima(result: Result, request: Request) -> list[Chart]:
    """The best minima, by default over the two variables in which they differ most."""
    found = result.minima()
    if not len(found):
        raise NothingToDraw(NO_VALUE)
    noun, plural = ("maximum", "maxima") if result.maximize else ("minimum", "minima")
    title = f"The {len(found)} best {plural}" if len(found) > 1 else f"The one {noun}"
    if space_from(result.settings):
        refuse_slice(request)
        return [Chart(partial(draw_columns, found.x, f"{noun}, best first", title), len(found) > 1)]
    spreads = positions(result, found.x).std(axis=0)
    widest = sorted(np.argsort(-spreads, kind="stable")[:2].tolist())
    variables = request.chosen_variables(result) or widest
    return [Chart(partial(_draw_minima, result, found, variables, title), len(found) > 1)]


def _draw_minima(
    result: Result, found: Minima, variables: list[int], title: str, axes: Axes
) -> None:
    scale = ValueScale.for_values(result, found.fun)
    sizes = LEAST_AREA + AREA_OF_CHAINS * found.count / found.count.max(initial=FULL_COUNT)
    draw_dots(axes, result, variables, found.x, found.fun, scale, sizes)
    best = [*drawable(found.x[0, variables]), scale(found.fun[0])][:2]
    axes.plot(*best, "+", color="red", markersize=20)
    set_title(axes, f"{title}, sized by chains; + is the best" if len(found) > 1 else title)


def draw_dots(
    axes: Axes,
    result: Result,
    variables: list[int],
    x: Floats,
    fun: Floats,
    scale: ValueScale,
    sizes: ArrayLike,
    others: Floats | None = None,
) -> None:
    """Draw points over two variables, coloured by value, or their values over one variable.

    The axes also leave room for some `others`.
    """
    everything = x if others is None else np.concatenate([x, others])
    axes.set_xlabel(plain_label(result.names[variables[0]]))
    fit_variable_axis(axes, "x", result, variables[0], everything[:, variables[0]])
    if len(variables) == 2:
        axes.set_ylabel(plain_label(result.names[variables[1]]))
        fit_variable_axis(axes, "y", result, variables[1], everything[:, variables[1]])
    else:
        axes.set(ylabel=scale.label(), yscale=scale.name)

    if axes.get_xscale() == "linear":
        axes.locator_params("x", nbins=MOST_INTERVALS)  # more labels collide beside a colour bar

    best_on_top = np.argsort(-sign_of(result) * fun)
    across, up = [*drawable(x[:, variables]).T, scale(fun)][:2]
    is_coloured = len(variables) == 2 and varies(fun, largest_tolerance(result))
    dots = axes.scatter(
        across[best_on_top],
        up[best_on_top],
        s=np.broadcast_to(sizes, len(fun))[best_on_top],
        c=scale(fun)[best_on_top] if is_coloured else None,
        norm=scale.name if is_coloured else None,
        edgecolors="dimgray",
        linewidths=0.3,
    )
    if is_coloured:
        axes.figure.colorbar(dots, ax=axes, label=scale.label())


def draw_columns(x: Floats, label: str, title: str, axes: Axes) -> None:
    """Draw each point of a discrete space as a column of colours."""
    image = axes.imshow(x.T, aspect="auto", interpolation="nearest", origin="lower")
    axes.figure.colorbar(image, ax=axes, label="entry", ticks=MaxNLocator("auto", integer=True))
    axes.set(xlabel=label, ylabel="variable")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    set_title(axes, title)


def refuse_slice(request: Request) -> None:
    if request.variables is not None or request.func is not None:
        raise ValueError("A discrete space has no slices: leave out the variables and the function")
