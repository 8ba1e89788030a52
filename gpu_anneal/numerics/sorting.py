"""Sorting, by Batcher's bitonic network (1968), whose comparisons are the same in every chain."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpu_anneal.graph.node import (
    Node,
    apply,
    broadcast,
    data,
    differentiated_as,
    equal,
    ramp,
    where,
)
from gpu_anneal.graph.operations import Kind, Op

from .routines import fold, routine
from .tensors import along, counting

# Up to this length, it is faster to compare all pairs.
_LONGEST_RANKED = 40


def _partners(length: int) -> np.ndarray:
    """For each stage, the position with which each is compared. The lower gets the lesser value.

    A position is its own partner where the network for the next power of two reaches past the end.
    """
    masks = []
    for level in range(1, max(length - 1, 1).bit_length() + 1):
        masks += [2**level - 1, *(2**k for k in reversed(range(level - 1)))]
    positions = np.arange(length)
    partners = positions ^ np.array(masks)[:, None]
    return np.where(partners < length, partners, positions)


def _sorted_together(keys: Node, *tags: Node) -> list[Node]:
    """Sort along the last axis, with NaN last. A tag moves with its key, and breaks ties."""
    positions = ramp(keys.shape[-1:])

    def stage(*arguments: Node) -> Any:
        *own, partners = arguments
        others = [along(each, partners, -1) for each in own]
        is_lower = positions < partners
        early = [where(is_lower, *pair) for pair in zip(own, others, strict=True)]
        late = [where(is_lower, *pair) for pair in zip(others, own, strict=True)]
        swaps = _precedes(late[0], early[0])
        if tags:
            swaps |= ~_precedes(early[0], late[0]) & (late[1] < early[1])
        return [where(swaps, *pair) for pair in zip(others, own, strict=True)], []

    return fold(stage, [keys, *tags], [data(_partners(positions.size), Kind.INT)])[0]


def _precedes(first: Node, second: Node) -> Node:
    return equal(first, first) & ~(first >= second)


def _rank_masks(values: Node) -> Node:
    """A mask whose entry `[..., k, i]` says that element `i` is at position `k` when sorted."""
    length = values.shape[-1]
    own, other = values[..., :, None], values[..., None, :]
    is_earlier = ramp((length,)) < ramp((length, 1))
    comes_first = where(is_earlier, ~_precedes(own, other), _precedes(other, own))
    return equal(where(comes_first, 1.0, 0.0).sum(-1)[..., None, :], counting((length, 1)))


@routine
def argsort(values: Node) -> Node:
    """The positions, as reals, that sort the last axis. Equal values keep their order."""
    positions = counting(values.shape[-1:])
    if positions.size <= _LONGEST_RANKED:
        return where(_rank_masks(values), positions, 0.0).sum(-1)
    return _sorted_together(values, broadcast(positions, values.shape))[1]


@routine
def sort(values: Node) -> Node:
    """The values in ascending order along the last axis, with NaN last."""
    if values.shape[-1] <= _LONGEST_RANKED:
        return where(_rank_masks(values), values[..., None, :], 0.0).sum(-1)
    picked = along(values, apply(Op.REAL_TO_INT, argsort(values)), -1)
    return differentiated_as(_sorted_together(values)[0], picked)
