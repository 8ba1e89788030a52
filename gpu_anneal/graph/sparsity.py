"""The sparsity pattern of a Jacobian, from the structure of a graph and the zeros in its data."""

from __future__ import annotations

import numpy as np

from .node import Node, in_order
from .operations import OPERATIONS, Kind, Op
from .reductions import terms_by_result
from .unrolling import fixed_positions

# Each element has a bit mask: this bit if it may differ from 0, and one for each variable it needs.
_NOT_ZERO = 1
# These are 0 wherever all their real operands are.
_KEEP_ZEROS = (Op.ADD, Op.SUBTRACT, Op.NEGATIVE, Op.WHERE, Op.SURROGATE)


def sparsity(vector: Node, point: Node) -> np.ndarray:
    """A matrix that is true where an element of `vector` may change with one of `point`."""
    bits = np.array([_NOT_ZERO << (k + 1) for k in range(point.size)], object)
    masks = {point: bits | _NOT_ZERO}
    for node in in_order([vector], masks.__contains__):
        found = _masks_of(node, [masks[source] for source in node.sources])
        masks[node] = np.broadcast_to(np.array(found, object).ravel(), node.size)
    return (masks[vector][:, None] & bits) != 0


def _masks_of(node: Node, operands: list[np.ndarray]) -> np.ndarray | int:
    if node.kind is not Kind.REAL or (node.op is Op.CONSTANT and node.arg == 0):
        return 0
    if node.op is Op.DATA and node.arg.rows is None:
        return (node.arg.values != 0).astype(int)
    if node.op is Op.MULTIPLY:
        return np.where((operands[0] != 0) & (operands[1] != 0), operands[0] | operands[1], 0)
    if node.op is Op.DIVIDE:
        return np.where(operands[0] != 0, operands[0] | operands[1], 0)
    if node.op in OPERATIONS:
        joined = np.bitwise_or.reduce(np.broadcast_arrays(*operands))
        return joined if node.op in _KEEP_ZEROS else joined | _NOT_ZERO
    if node.op is Op.CONCATENATE:
        return np.concatenate(operands)
    if node.op is Op.GATHER and (positions := fixed_positions(node)) is not None:
        return operands[0][positions]
    if node.op is Op.REDUCE:
        return np.bitwise_or.reduce(terms_by_result(node, operands[0]), axis=1)
    return np.bitwise_or.reduce(np.concatenate([np.array([_NOT_ZERO], object), *operands]))
