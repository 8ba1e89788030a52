"""Histograms of the values at which the chains ended."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from gpu_anneal.results.plots.charts import Chart, NothingToDraw, legend_above
from gpu_anneal.results.plots.request import Request
from gpu_anneal.results.plots.scales import ValueScale, largest_tolerance, varies

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

HISTOGRAM_BINS = 50
NARROWEST_HISTOGRAM = 1e-9
MOST_CHAINS_ON_LINEAR_AXIS = 100


def distribution(result: Result, request: Request) -> list[Chart]:
    """Histograms of the best and the last value of each chain."""
    values = np.append(result.chains.fun, result.chains.last_fun)
    if not np.isfinite(values).any():
        raise NothingToDraw("No chain found a finite value")
    informs = len(result.chains.fun) > 1 and varies(values, largest_tolerance(result))
    return [Chart(partial(_draw, result), informs)]


def _draw(result: Result, axes: Axes) -> None:
    samples = {"best of chain": result.chains.fun, "last of chain": result.chains.last_fun}
    everything = np.concatenate(list(samples.values()))
    scale = ValueScale.for_values(result, everything)
    low, high = np.nanmin(scale(everything)), np.nanmax(scale(everything))
    # Values that are all alike still need bins of some width.
    high = max(high, low + NARROWEST_HISTOGRAM * abs(low))
    if high == low:
        high = low + NARROWEST_HISTOGRAM
    count = HISTOGRAM_BINS + 1
    edges = np.geomspace(low, high, count) if scale.name == "log" else np.linspace(low, high, count)

    axes.set(xscale=scale.name, xlabel=scale.label(), ylabel="chains")
    for (label, values), filled in zip(samples.items(), (True, False), strict=True):
        counts, _ = np.histogram(scale(values[np.isfinite(values)]), edges)
        axes.stairs(counts, edges, fill=filled, linewidth=1.5, label=label)
    if len(result.chains.fun) > MOST_CHAINS_ON_LINEAR_AXIS:
        axes.set(yscale="log", ylim=(0.5, None))
    else:
        axes.locator_params("y", integer=True)
    legend_above(axes, f"Final values of {len(result.chains.fun):,} chains")
