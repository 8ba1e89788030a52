"""Figures of a result. Each kind is a function from a result and a `Request` to some `Chart`s."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpu_anneal.results.plots import course, curves, fits, histograms, points, surface, sweeps
from gpu_anneal.results.plots.charts import (
    Chart,
    NothingToDraw,
    draw_in_axes,
    draw_in_new_figure,
    draw_message,
    show_once,
)
from gpu_anneal.results.plots.request import Request
from gpu_anneal.results.plots.targets import is_one_problem, target_or_default
from gpu_anneal.results.records import is_fit

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result


class FigureKind(NamedTuple):
    """A kind of figure, and the fields of a `Request` that it heeds."""

    charts: Callable[[Result, Request], list[Chart]]
    keywords: tuple[str, ...] = ()
    is_in_overview: bool = True


KINDS_OF_RUN = {
    "surface": FigureKind(surface.surface, ("variables", "func", "args")),
    "path": FigureKind(course.path),
    "progress": FigureKind(course.progress),
    "distribution": FigureKind(histograms.distribution),
    "waterfall": FigureKind(curves.waterfall),
    "minima": FigureKind(points.minima, ("variables",)),
    "ecdf": FigureKind(curves.ecdf, ("target",)),
    "tts": FigureKind(curves.time_by_length, ("target",)),
    "length": FigureKind(curves.time_by_length, ("target",), is_in_overview=False),
}
KINDS_OF_SWEEP = {
    "fun": FigureKind(sweeps.fun),
    "median": FigureKind(sweeps.median),
    "hits": FigureKind(sweeps.hits, ("target",)),
    "tts": FigureKind(sweeps.time_to_solution, ("target",)),
    "length": FigureKind(curves.time_by_length, ("target",)),
    "ecdf": FigureKind(curves.ecdf, ("target",)),
    "success": FigureKind(sweeps.success),
    "nfev": FigureKind(sweeps.evaluations),
    "steps": FigureKind(sweeps.best_steps, ("target",), is_in_overview=False),
    "waterfall": FigureKind(curves.waterfall, is_in_overview=False),
    "params": FigureKind(sweeps.parameters, ("variables",), is_in_overview=False),
}


def plot(result: Result, kind: str, request: Request, axes: Axes | None = None) -> Figure:
    """Draw one kind of figure, in the user's axes or a new figure; see `Result.plot`."""
    if axes is not None and not isinstance(axes, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, not {type(axes).__name__}")
    kinds = _kinds(result)
    if kind not in kinds:
        is_of_cell = result.axes and kind in KINDS_OF_RUN
        hint = f". One cell has {kind}: choose it with cell() or --cell" if is_of_cell else ""
        raise ValueError(f"kind={kind!r}: this result has {', '.join(kinds)}{hint}")
    _refuse_unheeded(result, kind, kinds[kind], request)
    charts = kinds[kind].charts(result, request)
    figure = draw_in_new_figure(charts) if axes is None else draw_in_axes(charts, axes)
    show_once(figure)
    return figure


def _kinds(result: Result) -> dict[str, FigureKind]:
    kinds = KINDS_OF_SWEEP if result.axes else KINDS_OF_RUN
    shown = [kind for kind in kinds.values() if kind.is_in_overview]
    keywords = tuple(keyword for kind in shown for keyword in kind.keywords)
    of_fit = {"fit": FigureKind(fits.fit)} if is_fit(result) else {}
    return {**of_fit, "overview": FigureKind(partial(_overview, shown), keywords), **kinds}


def _overview(kinds: list[FigureKind], result: Result, request: Request) -> list[Chart]:
    """The charts that inform; or else the first that can be drawn, or the reason why none can."""
    charts, reasons = [], []
    if result.axes and is_one_problem(result):
        # Hits can only be compared if all cells have the same target.
        with suppress(NothingToDraw):
            request = replace(request, target=target_or_default(result, request.target))
    for kind in kinds:
        try:
            is_over_length = kind.charts in (curves.ecdf, curves.time_by_length)
            own = curves.only_longest(result, request) if is_over_length else request
            charts += kind.charts(result, own)
        except NothingToDraw as reason:
            reasons.append(str(reason))
    informative = [chart for chart in charts if chart.informs]
    return informative or charts[:1] or [Chart(partial(draw_message, reasons[0]))]


def _refuse_unheeded(result: Result, name: str, kind: FigureKind, request: Request) -> None:
    """Raise an error for a keyword that would have no effect."""
    heeded = ("chain", *kind.keywords, *(["where"] if result.axes else []))
    for field in fields(request):
        if field.name not in heeded and getattr(request, field.name) is not None:
            of_what = "a sweep" if result.axes else "a plain run"
            raise ValueError(f"The figure {name!r} of {of_what} takes no {field.name}")
    if request.args is not None and request.func is None:
        raise ValueError("args are for func, which is missing")
