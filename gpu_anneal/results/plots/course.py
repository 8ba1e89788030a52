"""The course of a run: one chain's path, and the progress of all chains."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gpu_anneal.results.plots.charts import Chart, NothingToDraw, legend_above, set_title, stack
from gpu_anneal.results.plots.request import Request
from gpu_anneal.results.plots.scales import (
    ValueScale,
    as_percent,
    drawable,
    scale_name,
    set_even_scale,
    varies,
)
from gpu_anneal.results.records import Floats

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

LINE: dict[str, Any] = {"marker": ".", "markersize": 3, "linewidth": 1}


def moves(result: Result, chain: int) -> tuple[Floats, Floats, Floats]:
    """Return a chain's points, values and temperatures; empty if the run recorded none."""
    history, recorded = result.history, len(result.history.length)
    if not 0 <= chain < max(recorded, 1):
        raise ValueError(f"chain={chain}: the run recorded {recorded} chains, numbered from 0")
    if not recorded:
        return np.empty((0, len(result.names))), np.empty(0), np.empty(0)
    unpadded = (chain, slice(history.length[chain]))
    return history.x[unpadded], history.fun[unpadded], history.temperature[unpadded]


def path(result: Result, request: Request) -> list[Chart]:
    """A chain's value and temperature over its accepted moves."""
    _, fun, _ = moves(result, request.chain)
    if not np.isfinite(fun).any():
        raise NothingToDraw("The run recorded no finite value of this chain; see `record`")
    return [Chart(partial(_draw_path, result, request.chain), varies(fun))]


def _draw_path(result: Result, chain: int, axes: Axes) -> None:
    _, fun, temperature = moves(result, chain)
    scale = ValueScale.for_values(result, fun)
    parts = stack(axes, (3, 2) if varies(temperature) else (1,))
    axes.plot(scale(fun), **LINE)
    axes.set(ylabel=scale.label(), yscale=scale.name)
    set_title(axes, f"Accepted moves of chain {chain}")
    if varies(temperature):
        _draw_temperature(parts[1], np.arange(len(fun)), temperature, "temperature")
    stride = int(result.history.stride)
    thinned = f" (at most one in {stride:,} steps)" if stride > 1 else ""
    parts[-1].set_xlabel(f"accepted move{thinned}")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def progress(result: Result, request: Request) -> list[Chart]:
    """The best value, the chains' quantiles, temperature and acceptance over the run."""
    samples = result.progress
    if not np.isfinite(_sampled_values(result)).any():
        raise NothingToDraw("The run has no sample of its progress with a finite value")
    informs = np.count_nonzero(samples.step >= 0) > 1 and varies(_sampled_values(result))
    return [Chart(partial(_draw_progress, result), bool(informs))]


def _sampled_values(result: Result) -> Floats:
    return np.append(result.progress.quantiles, result.progress.best)


def _draw_progress(result: Result, axes: Axes) -> None:
    samples, unpadded = result.progress, result.progress.step >= 0
    step, levels = samples.step[unpadded], samples.levels
    temperature, acceptance = samples.temperature[unpadded], samples.acceptance[unpadded]
    acceptance = np.where(step > 0, acceptance, np.nan)  # a start is no proposal
    lower_heights = [1 for values in (temperature, acceptance) if varies(values)]
    parts = stack(axes, [3, *lower_heights])
    set_even_scale(axes, step)  # the default method's rounds double in length

    scale = ValueScale.for_values(result, _sampled_values(result))
    quantiles = scale(samples.quantiles[unpadded]).T
    axes.plot(step, scale(samples.best[unpadded]), color="black", label="best", zorder=3, **LINE)
    if len(levels) % 2:
        axes.plot(step, quantiles[len(levels) // 2], color="C0", label="median")
    for k in reversed(range(len(levels) // 2)):
        label = f"{100 * levels[k]:.0f}\N{EN DASH}{levels[-1 - k]:.0%}"
        band = quantiles[k], quantiles[-1 - k]
        axes.fill_between(step, *band, color="C0", alpha=0.15 * (k + 1), linewidth=0, label=label)
    axes.set(ylabel=scale.label(), yscale=scale.name)
    legend_above(axes, "Values of the chains over the run")

    if varies(temperature):
        _draw_temperature(parts[1], step, temperature, "temp.")
    if varies(acceptance):
        parts[-1].plot(step, acceptance, color="tab:green", **LINE)
        parts[-1].set_ylabel("accepted")
        parts[-1].update_datalim([(0, 0)], updatex=False)
        parts[-1].yaxis.set_major_formatter(FuncFormatter(as_percent))
    parts[-1].set_xlabel("step")


def _draw_temperature(axes: Axes, across: np.ndarray, temperature: Floats, label: str) -> None:
    scale = scale_name(temperature[temperature > 0])
    # A chain that only descends has no temperature, which a log scale cannot show.
    shown = np.where(temperature > 0, temperature, np.nan) if scale == "log" else temperature
    axes.plot(across, drawable(shown), color="tab:red", **LINE)
    axes.set(ylabel=label, yscale=scale)
