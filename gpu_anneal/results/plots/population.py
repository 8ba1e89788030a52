"""Figures of all chains together."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import SubFigure
from matplotlib.ticker import PercentFormatter

from gpu_anneal.results.minima import positions
from gpu_anneal.results.plots.scales import (
    ValueScale,
    drawable,
    fit_variable_axis,
    plain_label,
    show_message,
    spans_decades,
)

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

HISTOGRAM_BINS = 50
NARROWEST_HISTOGRAM = 1e-9


def draw_progress(panel: SubFigure, result: Result) -> None:
    """Draw the best value, the chains' quantiles, temperature and acceptance over the run."""
    progress = result.progress
    unpadded = progress.step >= 0
    if not unpadded.any():
        show_message(panel, "The run took no sample of its progress")
        return
    step, best, quantiles = (
        progress.step[unpadded],
        progress.best[unpadded],
        progress.quantiles[unpadded],
    )
    scale = ValueScale.for_values(result, np.append(quantiles, best))
    values, cooling, accepting = panel.subplots(3, sharex=True, height_ratios=(3, 1, 1))

    shades = np.linspace(0.9, 0.35, len(progress.levels))
    for level, curve, shade in zip(progress.levels, quantiles.T, shades, strict=True):
        values.plot(step, scale(curve), color="tab:blue", alpha=shade, label=f"{level:.0%}")
    values.plot(step, scale(best), ".-", color="black", markersize=3, label="best")
    values.set(title="Best value and quantiles of chains", ylabel=scale.label, yscale=scale.name)
    values.legend(fontsize="small", ncols=2, loc="best")

    temperature = drawable(progress.temperature[unpadded])
    cooling.plot(step, temperature, ".-", markersize=3, color="tab:red")
    logarithmic = spans_decades(temperature[temperature > 0])
    cooling.set(ylabel="temp.", yscale="log" if logarithmic else "linear")
    accepting.plot(step, progress.acceptance[unpadded], ".-", markersize=3, color="tab:green")
    accepting.set(xlabel="step", ylabel="accepted", ylim=(0, 1))
    accepting.yaxis.set_major_formatter(PercentFormatter(1))


def draw_distribution(panel: SubFigure, result: Result) -> None:
    """Draw histograms of the best and the last value of each chain."""
    samples = {"best of chain": result.chains.fun, "last of chain": result.chains.last_fun}
    everything = np.concatenate(list(samples.values()))
    if not np.isfinite(everything).any():
        show_message(panel, "No chain found a finite value")
        return
    scale = ValueScale.for_values(result, everything)
    low, high = np.nanmin(scale(everything)), np.nanmax(scale(everything))
    # Values that are all alike still need bins of some width.
    high = max(high, low + NARROWEST_HISTOGRAM * abs(low))
    if high == low:
        high = low + NARROWEST_HISTOGRAM
    count = HISTOGRAM_BINS + 1
    edges = np.geomspace(low, high, count) if scale.name == "log" else np.linspace(low, high, count)

    axes = panel.add_subplot(xscale=scale.name, yscale="log", xlabel=scale.label, ylabel="chains")
    for (label, values), filled in zip(samples.items(), (True, False), strict=True):
        counts, _ = np.histogram(scale(values[np.isfinite(values)]), edges)
        axes.stairs(counts, edges, fill=filled, linewidth=1.5, label=label)
    axes.set_ylim(bottom=0.5)
    axes.set_title(f"Final values of {len(result.chains.fun):,} chains")
    axes.legend(fontsize="small")


def draw_minima(panel: SubFigure, result: Result) -> None:
    """Draw the best minima, over the two variables in which they differ most."""
    minima = result.minima()
    if not len(minima):
        show_message(panel, "No chain found a finite, feasible value")
        return
    scale = ValueScale.for_values(result, minima.fun)
    spreads = positions(result, minima.x).std(axis=0)
    variables = np.sort(np.argsort(-spreads, kind="stable")[:2])
    across, points = variables[0], drawable(minima.x)

    axes = panel.add_subplot(xlabel=plain_label(result.names[across]))
    fit_variable_axis(axes, "x", result, across, points[:, across])
    if len(variables) == 2:
        heights = points[:, variables[1]]
        axes.set_ylabel(plain_label(result.names[variables[1]]))
        fit_variable_axis(axes, "y", result, variables[1], heights)
    else:
        heights = scale(minima.fun)
        axes.set(ylabel=scale.label, yscale=scale.name)

    better_on_top = slice(None, None, -1)
    dots = axes.scatter(
        points[better_on_top, across],
        heights[better_on_top],
        s=12 + 200 * minima.count[better_on_top] / minima.count.max(initial=10),
        c=scale(minima.fun)[better_on_top],
        norm=scale.norm(),
        edgecolors="dimgray",
        linewidths=0.5,
    )
    axes.plot(points[0, across], heights[0], "+", color="red", markersize=20)
    if np.ptp(drawable(minima.fun)) > result.tolerance:
        panel.colorbar(dots, ax=axes, label=scale.label)
    kind = "Maxima" if result.maximize else "Minima"
    axes.set_title(f"{kind} ({len(minima)}), sized by chains; + is the best")
