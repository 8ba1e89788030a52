"""Figures of a result. Each kind is a function that draws on a panel of its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from matplotlib import pyplot
from matplotlib.figure import Figure, SubFigure

from gpu_anneal.results.plots import one_chain, population, sweeps

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

PANEL_INCHES = (6.0, 4.6)


def plot(result: Result, kind: str, chain: int) -> Figure:
    """Return a figure with one kind of panel, or for "overview" with every kind."""
    panels = _panels(result, chain)
    if kind != "overview":
        if kind not in panels:
            raise ValueError(f"kind={kind!r}: this result has overview, {', '.join(panels)}")
        panels = {kind: panels[kind]}

    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    width, height = PANEL_INCHES
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    for place, draw in enumerate(panels.values()):
        draw(figure.add_subfigure(grid[place]), result)
    return figure


def _panels(result: Result, chain: int) -> dict[str, Callable[[SubFigure, Result], None]]:
    """Return the function that draws each kind of panel that this result has."""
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
