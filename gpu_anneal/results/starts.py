"""An earlier result as the `x0` of a new run."""

import reprlib
from typing import Any

import numpy as np

from gpu_anneal.problem.bounds import default_names
from gpu_anneal.problem.discrete import DiscreteBox, space_from
from gpu_anneal.problem.space import Box
from gpu_anneal.problem.sweep import Sweep
from gpu_anneal.results.records import Floats, Integers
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
    costs = np.ravel(-earlier.fun if earlier.maximize else earlier.fun)
    violations = np.zeros(len(costs)) if earlier.maxcv is None else np.ravel(earlier.maxcv)
    ranked = np.lexsort([costs, np.where(violations > FEASIBLE, violations, 0)])
    ranked = ranked[~np.isnan(costs[ranked])]
    if not len(ranked):
        raise ValueError("x0 is a result without a best point, as its run found no finite value")

    old_keys, new_keys = _shared_positions(earlier, sweep)
    best_by_key = dict(zip(old_keys[ranked[::-1]].tolist(), ranked[::-1].tolist(), strict=True))
    starts = points[[best_by_key.get(key, ranked[0]) for key in new_keys.tolist()], None]
    starts = starts.astype(np.float64)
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


def _shared_positions(earlier: Result, sweep: Sweep) -> tuple[Integers, Integers]:
    """A number for each earlier and each new cell, equal if their labels are on all shared axes."""
    old_keys, new_keys = np.zeros(earlier.shape, np.int64), np.zeros(sweep.shape, np.int64)
    new_axes = list(sweep.labels)
    for number, axis in enumerate(earlier.axes):
        if axis.name not in sweep.labels:
            continue
        position = {label: k for k, label in enumerate(axis.values.tolist())}
        found = np.array(
            [position.get(label, len(axis)) for label in sweep.labels[axis.name].tolist()]
        )
        own = np.array([position[label] for label in axis.values.tolist()])
        old_at, new_at = (
            np.indices(earlier.shape, sparse=True),
            np.indices(sweep.shape, sparse=True),
        )
        old_keys = old_keys * (len(axis) + 1) + own[old_at[number]]
        new_keys = new_keys * (len(axis) + 1) + found[new_at[new_axes.index(axis.name)]]
    return old_keys.ravel(), new_keys.ravel()
