"""The kinds of figure that have a number for each cell of a sweep."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpu_anneal.results.minima import chain_costs, sign_of
from gpu_anneal.results.plots.charts import Chart
from gpu_anneal.results.plots.panels import Cells
from gpu_anneal.results.plots.quantities import Quantity, chart_of
from gpu_anneal.results.plots.request import Request
from gpu_anneal.results.plots.scales import (
    ValueScale,
    count_scale,
    drawable,
    largest_tolerance,
    plain_label,
    scale_name,
    spans_decades,
    varies,
)
from gpu_anneal.results.plots.targets import (
    is_one_problem,
    out_of_reach,
    target_or_default,
    wording,
)
from gpu_anneal.results.records import Floats, is_fit
from gpu_anneal.status import Status

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

INTERVAL = "95% interval"


def fun(result: Result, request: Request) -> list[Chart]:
    """The best value."""
    cells, values = Cells.of(result, request.where), drawable(result.fun)
    scale = _value_scale(result, cells.pick(values))
    quantity = Quantity("Best value", scale.label(), scale(values), scale=scale.name)
    return [chart_of(quantity, cells, varies(cells.pick(values), largest_tolerance(result)))]


def median(result: Result, request: Request) -> list[Chart]:
    """The median of the chains' best values, between their quartiles."""
    cells, tolerance = Cells.of(result, request.where), largest_tolerance(result)
    costs = np.fmin(chain_costs(result), np.inf)  # a chain without a value is the worst
    low, high = drawable(np.quantile(costs, [0.25, 0.75], axis=-1, method="nearest"))
    low, middle, high = sign_of(result) * drawable([low, np.median(costs, axis=-1), high])
    scale = _value_scale(result, np.array([cells.pick(values) for values in (low, middle, high)]))
    band = list(np.sort([scale(low), scale(high)], axis=0))
    title = "Median of the chains' best values"
    quantity = Quantity(title, scale.label(), scale(middle), band, "quartiles", scale.name)
    repeats_best = not (abs(cells.pick(middle - drawable(result.fun))) > tolerance).any()
    return [chart_of(quantity, cells, varies(cells.pick(middle), tolerance) and not repeats_best)]


def _value_scale(result: Result, values: Floats) -> ValueScale:
    # Each cell counts, so a linear axis may flatten none.
    scale = ValueScale.for_values(result, values, flattened=0)
    # The distance from the best of another problem means nothing.
    is_of_values = scale.origin == 0 and (not scale.is_clipped or spans_decades(values[values > 0]))
    return scale if is_of_values or is_one_problem(result) else ValueScale()


def hits(result: Result, request: Request) -> list[Chart]:
    """The share of chains that reached the target, or else their own cell's best."""
    rate = result.hit_rate(request.target)
    goal = "their cell's best" if request.target is None else wording(result, request.target)
    share, low, high = (_if_begun(result, values) for values in rate[:3])
    title = f"Chains that reached {goal}"
    quantity = Quantity(title, "share of chains", share, (low, high), INTERVAL, "share")
    return [_chart(result, request, quantity)]


def time_to_solution(result: Result, request: Request) -> list[Chart]:
    """The evaluations that reach the target with 99% probability, at the best length of chain."""
    target = target_or_default(result, request.target)
    time = result.time_to_solution(target)
    values, band = _if_begun(result, time.evaluations), (time.low, time.high)
    scale = count_scale(np.array([values, *band])[:, np.isfinite(values)])
    title = f"Time to solution for {_reached(result, target, values)}"
    quantity = Quantity(title, "evaluations", values, band, INTERVAL, scale)
    # A cell's own best is a goal only if several chains agree on it.
    return [_chart(result, request, quantity, not np.ndim(target) or np.median(result.hits) > 1)]


def best_steps(result: Result, request: Request) -> list[Chart]:
    """The length of chain at which the time to solution is least."""
    target = target_or_default(result, request.target)
    steps = result.time_to_solution(target).steps
    title = f"Best length for {_reached(result, target, steps)}"
    return [_chart(result, request, Quantity(title, "steps", steps, scale=count_scale(steps)))]


def _reached(result: Result, target: Floats, by_cell: Floats) -> str:
    """Return a target in words, if any cell has reached it."""
    if not np.isfinite(by_cell).any():
        raise out_of_reach(result, target)
    return wording(result, target)


def success(result: Result, request: Request) -> list[Chart]:
    """Whether each cell met its stop rule."""
    quantity = Quantity("Success", "met its stop rule", drawable(result.success), scale="truth")
    return [_chart(result, request, quantity)]


def evaluations(result: Result, request: Request) -> list[Chart]:
    """The number of points evaluated."""
    values = _if_begun(result, result.nfev)
    quantity = Quantity("Evaluations", "evaluations", values, scale=count_scale(values))
    # A fixed number of steps has a count that the user chose.
    return [_chart(result, request, quantity, (result.status != Status.STEPS_DONE).any())]


def parameters(result: Result, request: Request) -> list[Chart]:
    """Each variable at the best point; of a fit, with its standard error."""
    chosen = request.chosen_variables(result, most=None)
    is_free = (result.low < result.high).reshape(-1, len(result.names)).any(axis=0)
    charts = []
    for variable in chosen or np.flatnonzero(is_free).tolist() or [0]:
        name, values = plain_label(result.names[variable]), drawable(result.x[..., variable])
        band, scale = None, scale_name(values)
        if is_fit(result):
            errors = drawable(result.stderr[..., variable])
            band = values - errors, values + errors
        quantity = Quantity(name, name, values, band, "standard error" if band else "", scale)
        charts.append(_chart(result, request, quantity))
    return charts


def _chart(result: Result, request: Request, quantity: Quantity, may_inform: bool = True) -> Chart:
    cells = Cells.of(result, request.where)
    values = cells.pick(quantity.values)
    return chart_of(quantity, cells, may_inform and (varies(values) or np.isinf(values).any()))


def _if_begun(result: Result, by_cell: Floats) -> Floats:
    """Return the values, with NaN for the cells whose turn has not come."""
    return np.where(result.nfev > 0, by_cell, np.nan)
