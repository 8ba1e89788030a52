"""Unrolling: the graph of a short array, as a graph of scalars.

A scalar depends on few others, so its derivatives are sparse, and it needs no loop and no memory.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from .interpreter import evaluate
from .node import Node, apply, depending_on, gather, in_order, is_swept, ramp, rebuild, reshape
from .operations import OPERATIONS, Op
from .reductions import terms_by_result
from .shapes import concatenate


def elements(array: Node) -> list[Node]:
    """The elements of an array, in row-major order."""
    return [gather(array, ramp((), position)) for position in range(array.size)]


def unrolled(roots: list[Node], vector: Node, most_operations: int) -> list[list[Node]] | None:
    """The elements of each root, as graphs that read `vector` only through its `elements`.

    It is `None` if that takes more than `most_operations`.
    """
    order = in_order(roots)
    varying = depending_on([vector], order)
    computed = (node for node in order if node in varying and node.op in OPERATIONS)
    if sum(node.size for node in computed) > most_operations:
        return None
    scalars: dict[Node, list[Node]] = {vector: elements(vector)}
    arrays: dict[Node, Node] = {}

    def scalars_of(node: Node) -> Any:
        return np.fromiter(scalars.get(node) or elements(arrays.get(node, node)), object)

    def array_of(node: Node) -> Node:
        if scalars.get(node):
            return reshape(concatenate(scalars[node]), node.shape)
        return arrays.get(node, node)

    for node in order:
        if node not in varying or node is vector:
            continue
        if node.size <= most_operations and _can_unroll(node):
            scalars[node] = list(_unrolled_operation(node, scalars_of))
        else:
            arrays[node] = rebuild(node, tuple(map(array_of, node.sources)))
    return [list(scalars_of(root)) for root in roots]


def _can_unroll(node: Node) -> bool:
    if node.op is Op.GATHER:
        return fixed_positions(node) is not None
    return node.op in OPERATIONS or node.op in (Op.CONCATENATE, Op.REDUCE)


def fixed_positions(view: Node) -> np.ndarray | None:
    """The flat positions that a gather reads, unless they differ between chains."""
    if any(node.op is Op.SYMBOL or is_swept(node) for node in in_order(view.sources[1:])):
        return None
    return evaluate(view.sources[1:], {})[0].ravel()


def _unrolled_operation(node: Node, scalars_of: Any) -> Any:
    first = node.sources[0]
    if node.op is Op.GATHER:
        return scalars_of(first)[fixed_positions(node)]
    if node.op is Op.CONCATENATE:
        return np.concatenate([scalars_of(part) for part in node.sources])
    if node.op is Op.REDUCE:
        combine = partial(apply, node.arg[0])
        return [reduce(combine, row) for row in terms_by_result(node, scalars_of(first))]
    operands = [np.broadcast_to(scalars_of(source), node.size) for source in node.sources]
    return map(partial(apply, node.op), *operands)
