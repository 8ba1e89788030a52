"""How a reduction depends on its operand: the elements that it combines, and its derivatives."""

import numpy as np

from .node import Node, broadcast, equal, reduce, reshape, where
from .operations import Op


def slopes_of_reduction(node: Node) -> Node:
    """The derivative of a product, maximum or minimum by each element that it combines."""
    (array,), (op, axes) = node.sources, node.arg
    if op is not Op.MULTIPLY:
        chosen, ties = extremes(node)
        return where(chosen, expanded(1.0 / ties, node), 0.0)
    # The product of the others, also where some factors are zero.
    zero = equal(array, 0.0)
    zeros = expanded(reduce(Op.ADD, where(zero, 1.0, 0.0), axes), node)
    factors = where(zero, 1.0, array)
    others = expanded(reduce(Op.MULTIPLY, factors, axes), node) / factors
    return where(zeros > where(zero, 1.0, 0.0), 0.0, others)


def extremes(node: Node) -> tuple[Node, Node]:
    """The elements that equal their maximum or minimum, and how many there are of each."""
    chosen = equal(node.sources[0], expanded(node, node))
    return chosen, reduce(Op.ADD, where(chosen, 1.0, 0.0), node.arg[1])


def expanded(values: Node, reduction: Node) -> Node:
    """Values in the shape of a reduction, repeated along the axes that it removed."""
    shape, axes = reduction.sources[0].shape, reduction.arg[1]
    kept = tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return broadcast(reshape(values, kept), shape)


def terms_by_result(reduction: Node, items: np.ndarray) -> np.ndarray:
    """An item for each element of a reduction's operand, in a row for each of its result."""
    axes = reduction.arg[1]
    moved = np.moveaxis(items.reshape(reduction.sources[0].shape), axes, range(-len(axes), 0))
    return moved.reshape(reduction.size, -1)
