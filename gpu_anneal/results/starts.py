"""An earlier result as the `x0` of a new run."""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from gpu_anneal.problem.bounds import default_names
from gpu_anneal.problem.discrete import DiscreteBox, space_from
from gpu_anneal.problem.space import Box
from gpu_anneal.problem.sweep import Sweep
from gpu_anneal.results.minima import sign_of
from gpu_anneal.results.records import Floats
from gpu_anneal.results.result import Result
from gpu_anneal.status import FEASIBLE


def earlier_bounds(earlier: Result) -> Any:
    """Return the space of a result, or by name the bounds that hold those of all its cells."""
    if space := space_from(earlier.settings):
        return space
    low, high = (edge.reshape(-1, len(earlier.names)) for edge in (earlier.low, earlier.high))
    return dict(
        zip(earlier.names, zip(low.min(axis=0), high.max(axis=0), strict=True), strict=True)
    )


def earlier_starts(earlier: Result, box: Box, sweep: Sweep) -> Floats:
    """Return a start in the box for the first chain of each cell, as (cell, chain, variable).

    A cell gets the best point among the earlier cells with its labels, on the axes that both runs
    have. If none of those found a point, it gets the best of all.
    """
    points = earlier.x.reshape(-1, len(earlier.names))[:, _variable_order(earlier, box)]
    costs = np.ravel(sign_of(earlier) * earlier.fun)
    violations = np.zeros(len(costs)) if earlier.maxcv is None else np.ravel(earlier.maxcv)
    ranked = np.lexsort([costs, np.where(violations > FEASIBLE, violations, 0)])
    ranked = ranked[~np.isnan(costs[ranked])]
    if not len(ranked):
        raise ValueError("x0 is a result without a best point, as its run found no finite value")

    old_labels = {axis.name: axis.values for axis in earlier.axes}
    shared = [name for name in old_labels if name in sweep.labels]
    old_places = _places(old_labels, shared)
    best_at: dict[tuple[Any, ...], int] = {}
    for cell in ranked.tolist():
        best_at.setdefault(old_places[cell], cell)
    chosen = [best_at.get(place, ranked[0]) for place in _places(sweep.labels, shared)]
    starts = points[chosen, None].astype(np.float64)
    if isinstance(box, DiscreteBox):
        box.require_points("x0", starts)
    return box.clipped(box.rounded(starts), np.arange(sweep.cells))


def _variable_order(earlier: Result, box: Box) -> list[int]:
    """For each variable of the box, its position in the earlier result."""
    old, new = list(earlier.names), list(box.names)
    if set(old) == set(new):
        return [old.index(name) for name in new]
    if len(old) == len(new) and default_names(len(new)) in (old, new):
        return list(range(len(new)))
    raise ValueError(
        f"x0 is a result in the {len(old)} variables {reprlib.repr(old)}, but this problem has "
        f"the {len(new)} variables {reprlib.repr(new)}"
    )


def _places(labels: Mapping[str, np.ndarray], names: Sequence[str]) -> list[tuple[Any, ...]]:
    """For each cell of a sweep with these `labels`, its own on the axes that have some names."""
    axes = [list(labels).index(name) for name in names]
    cells = product(*(values.tolist() for values in labels.values()))
    return [tuple(cell[k] for k in axes) for cell in cells]
