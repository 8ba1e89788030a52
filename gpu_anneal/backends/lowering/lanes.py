"""The assignment of loop iterations to lanes, the GPU threads that work on one chain.

The lanes share the outermost loops. In each *round*, every lane runs one iteration.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gpu_anneal.backends.layout import long_axes
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import Data, Node, as_ramp, in_order, is_swept
from gpu_anneal.graph.operations import Op


def conflict_free_orders(materialized: Iterable[Node], lanes: int) -> dict[int, Data]:
    """Tables of the iteration (or -1) by round and lane, for the loop lengths that need one.

    Lanes that add to one element at the same moment would need atomics, whose order varies from
    run to run. So iterations that scatter to the same place go into different rounds.
    """
    targets: dict[int, list[np.ndarray]] = defaultdict(list)
    for node in materialized:
        if node.op is not Op.SCATTER:
            continue
        for positions in node.sources[::2]:
            if (axes := long_axes(positions.shape)) and not _never_collides(positions, axes[0]):
                targets[positions.shape[axes[0]]].append(_targets_by_iteration(positions, axes[0]))
    return {
        extent: Data(_first_fit(np.hstack(columns), lanes)) for extent, columns in targets.items()
    }


def _never_collides(positions: Node, axis: int) -> bool:
    """Whether the positions are certain to differ between iterations along an axis."""
    if positions.op is Op.ADD:
        arrays = [source for source in positions.sources if source.shape]
        return len(arrays) == 1 and _never_collides(arrays[0], axis)
    return (strided := as_ramp(positions)) is not None and strided[1][axis] != 0


def _targets_by_iteration(positions: Node, axis: int) -> np.ndarray:
    """The positions that each iteration writes. Those known only at run time count as equal."""
    extent = positions.shape[axis]
    for node in in_order([positions]):
        if node.op in (Op.READ, Op.GIVEN) or is_swept(node):
            return np.zeros((extent, 1), int)
    return np.moveaxis(evaluate([positions], {})[0], axis, 0).reshape(extent, -1)


def _first_fit(targets: np.ndarray, lanes: int) -> np.ndarray:
    """Put each iteration in the first round with a free lane and none of its targets."""
    rounds: list[list[int]] = []
    # Sets of rounds, as bit masks: those with no free lane, and those that write to a target.
    full = 0
    busy: dict[tuple[int, int], int] = defaultdict(int)
    for iteration, row in enumerate(targets.tolist()):
        taken = full
        for key in enumerate(row):
            taken |= busy[key]
        chosen = (~taken & (taken + 1)).bit_length() - 1  # the lowest bit that is clear
        if chosen == len(rounds):
            rounds.append([])
        rounds[chosen].append(iteration)
        if len(rounds[chosen]) == lanes:
            full |= 1 << chosen
        for key in enumerate(row):
            busy[key] |= 1 << chosen
    return np.array([members + [-1] * (lanes - len(members)) for members in rounds], np.int32)
