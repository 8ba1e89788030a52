"""Figures of a result. Each kind is a function that draws on a panel of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from matplotlib import pyplot
from matplotlib.figure import Figure, SubFigure

from gpu_anneal.results.plots import fits, one_chain, population, sweeps

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

PANEL_INCHES = (6.0, 4.6)

Panels = Mapping[str, Callable[[SubFigure, "Result"], None]]


def plot(result: Result, kind: str, chain: int) -> Figure:
    """Return a figure with one kind of panel, or for "overview" with every kind."""
    panels = _panels_of_kind(result, kind, chain)
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    width, height = PANEL_INCHES
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    for place, draw in enumerate(panels.values()):
        draw(figure.add_subfigure(grid[place]), result)
    return figure


def _panels_of_kind(result: Result, kind: str, chain: int) -> Panels:
    if kind == "fit" and "stderr" in result:
        return fits.panels(result)
    if kind == "params" and "stderr" in result and result.axes:
        return {name: partial(sweeps.draw_parameter, name=name) for name in result.names}
    panels = _panels(result, chain)
    if kind == "overview":
        return panels
    if kind not in panels:
        of_fit = ["fit", "params"][: 1 + bool(result.axes)] if "stderr" in result else []
        raise ValueError(
            f"kind={kind!r}: this result has {', '.join([*of_fit, 'overview', *panels])}"
        )
    return {kind: panels[kind]}


def _panels(result: Result, chain: int) -> Panels:
    """Return the function that draws each kind of panel about the search."""
    if result.axes:
        return {name: partial(sweeps.draw_sweep, quantity=name) for name in sweeps.QUANTITIES}
    recorded = len(result.history.length)
    if not 0 <= chain < max(recorded, 1):
        raise ValueError(f"chain={chain}: the run recorded {recorded} chains, numbered from 0")
    return {
        "surface": partial(one_chain.draw_surface, chain=chain),
        "path": partial(one_chain.draw_path, chain=chain),
        "progress": population.draw_progress,
        "distribution": population.draw_distribution,
        "minima": population.draw_minima,
    }
