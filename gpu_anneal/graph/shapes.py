"""Constructors that move elements without changing them.

The views are defined in `node.py`, because indexing and broadcasting operators need them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .node import Node, Shape, broadcast, constant, make, rearrange, reshape
from .operations import Kind, Op


def full(shape: Shape, value: Any, kind: Kind = Kind.REAL) -> Node:
    """`np.full` for nodes."""
    return broadcast(constant(value, kind), shape)


def concatenate(parts: Sequence[Node]) -> Node:
    """A vector of the flattened parts, end to end."""
    filled = tuple(part for part in parts if part.size) or (parts[0],)
    size = sum(part.size for part in filled)
    if len(filled) == 1:
        return reshape(filled[0], (size,))
    return make(Op.CONCATENATE, filled[0].kind, (size,), filled)


def stack(parts: Sequence[Node]) -> Node:
    """`np.stack` for nodes: parts of one shape, along a new first axis."""
    return reshape(concatenate(parts), (len(parts), *parts[0].shape))


def moved(array: Node, source: int, destination: int) -> Node:
    """`np.moveaxis` for nodes."""
    return rearrange(array, lambda positions: np.moveaxis(positions, source, destination))


def scatter(shape: Shape, parts: Sequence[tuple[Node, Node]]) -> Node:
    """An array of zeros, to which each (flat positions, values) pair adds its values."""
    return make(Op.SCATTER, Kind.REAL, shape, tuple(node for part in parts for node in part))
