"""The target of a figure, where the user gave none, and its wording."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_anneal.results.minima import chain_costs, sign_of
from gpu_anneal.results.plots.charts import NO_VALUE, NothingToDraw
from gpu_anneal.results.plots.scales import is_round, largest_tolerance
from gpu_anneal.results.settings import swept_settings

if TYPE_CHECKING:
    from gpu_anneal.results.result import Result

# The classic method's chains do not settle, so hardly any come within the tolerance of the best.
# Its target is what a share of them reached in a share of the cells: the very best cell of many is
# mostly lucky.
CLASSIC_SHARE, GOOD_CELLS = 0.25, 0.1


def target_or_default(result: Result, given: Any) -> Any:
    """Return the user's target, or the run's own, or else one near the best value.

    Cells that are different problems each get their own.
    """
    if given is not None:
        return given
    # An infinite target only keeps a run going.
    if (own := result.settings.get("target")) is not None and np.isfinite(own):
        return own
    costs = np.fmin(chain_costs(result), np.inf)
    best = costs.min(axis=-1)
    if not np.isfinite(best).any():
        raise NothingToDraw(NO_VALUE)
    reached = np.where(np.isfinite(best), best + np.fmax(result.tolerance, 0.0), np.nan)
    if not is_one_problem(result):
        return sign_of(result) * reached
    if result.settings.get("method") != "classic":
        return sign_of(result) * float(np.nanmin(reached))
    usual = np.quantile(costs, CLASSIC_SHARE, axis=-1, method="lower")
    reached = np.where(np.isfinite(usual), np.maximum(usual, reached), reached)
    cost = float(np.nanquantile(reached, GOOD_CELLS, method="lower"))
    if (distance := cost - best[np.isfinite(best)].min()) > _nearness(result):
        unit = 10 ** (np.floor(np.log10(distance)) - 1)
        cost = float(np.ceil(cost / unit) * unit)  # a round number is easier to quote
    return sign_of(result) * cost


def _nearness(result: Result) -> float:
    """The distance up to which a target counts as the best value, as a default one does."""
    return 2 * largest_tolerance(result)


def out_of_reach(result: Result, target: Any) -> NothingToDraw:
    return NothingToDraw(f"No chain reached {wording(result, target)}: try an easier target")


def is_one_problem(result: Result) -> bool:
    """Whether the cells differ only in how they search, so that their values can be compared."""
    of_settings = swept_settings(result.settings, result.axes).values()
    return all(k in of_settings or axis.name == "x0" for k, axis in enumerate(result.axes))


def wording(result: Result, target: Any) -> str:
    """Return a target in words, for a title."""
    bests = np.fmin.reduce(chain_costs(result), axis=-1)
    best = bests if np.ndim(target) else np.fmin.reduce(bests, axis=None)
    distances = abs(sign_of(result) * np.asarray(target) - best)
    is_near_best = not (distances > _nearness(result)).any()
    if np.ndim(target):
        return "each cell's best" if is_near_best else "each cell's own target"
    return (
        "the best value" if is_near_best and not is_round(target) else f"the target {target:.10g}"
    )
