"""Which lane takes which iteration, when several lanes share the outermost loops of a chain."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import Data, Node, in_order
from gpu_anneal.graph.shapes import as_ramp

from .layout import long_axes


def special_orders(stored: Iterable[Node], lanes: int) -> dict[int, Data]:
    """For each loop length that needs one, the iteration (or -1) by round and lane.

    Lanes that add to one element at the same moment would need atomics, whose order varies from
    run to run. So iterations that scatter to the same place go into different rounds.
    """
    targets: dict[int, list[np.ndarray]] = defaultdict(list)
    for node in stored:
        for positions in node.sources[::2] if node.op == "scatter" else ():
            if (axes := long_axes(positions.shape)) and not _never_collides(positions, axes[0]):
                targets[positions.shape[axes[0]]].append(_by_iteration(positions, axes[0]))
    return {extent: Data(_rounds(np.hstack(columns), lanes)) for extent, columns in targets.items()}


def _never_collides(positions: Node, axis: int) -> bool:
    if positions.op == "add":
        arrays = [source for source in positions.sources if source.shape]
        return len(arrays) == 1 and _never_collides(arrays[0], axis)
    return (regular := as_ramp(positions)) is not None and regular[1][axis] != 0


def _by_iteration(positions: Node, axis: int) -> np.ndarray:
    """Where each iteration writes. If that is not known yet, any two may collide."""
    extent = positions.shape[axis]
    for node in in_order([positions]):
        if node.op in ("read", "given") or (node.op == "data" and node.arg.rows is not None):
            return np.zeros((extent, 1), int)
    return np.moveaxis(evaluate([positions], {})[0], axis, 0).reshape(extent, -1)


def _rounds(targets: np.ndarray, lanes: int) -> np.ndarray:
    """Put each iteration in the first round with a free lane and none of its targets."""
    rounds: list[list[int]] = []
    full = 0
    busy: dict[tuple[int, int], int] = defaultdict(int)  # sets of rounds, as bits
    for iteration, row in enumerate(targets.tolist()):
        taken = full
        for key in enumerate(row):
            taken |= busy[key]
        chosen = (~taken & (taken + 1)).bit_length() - 1
        if chosen == len(rounds):
            rounds.append([])
        rounds[chosen].append(iteration)
        full |= (len(rounds[chosen]) == lanes) << chosen
        for key in enumerate(row):
            busy[key] |= 1 << chosen
    return np.array([members + [-1] * (lanes - len(members)) for members in rounds], np.int32)
